"""Finds the files that are there now: those that the user's paths cover, and their rotations."""

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from logtop.client.notices import Notice, outages
from logtop.hadoop.layout import is_hadoop_part
from logtop.sources.follow.file_ids import NO_INODE, FileId, FileIds, Signature
from logtop.sources.follow.fingerprint import Fingerprint
from logtop.sources.follow.names import earlier_names, family_of
from logtop.sources.listing import files_of, is_pattern, normalized
from logtop.sources.paths import is_url, split_path, split_url, unreadable
from logtop.sources.schemes import source_of
from logtop.sources.source import ABSENT, UNREACHABLE, Kind, OpenFile, Stat

#: The more entries the folders have, the longer the pause between scans, so that an idle watch stays idle.
_SECONDS_PER_ENTRY, _FREE_ENTRIES = 0.002, 50
#: On another machine a scan is costly. It is due when a folder has changed, and then ever more rarely, up to this.
_LONGEST_REMOTE_PAUSE = 15.0


class ScannedFile(NamedTuple):
    """One file, as a scan found it."""

    path: str
    id: FileId
    signature: Signature
    #: One of the user's paths, globs or folders covers it.
    is_asked: bool = False
    #: It has the name that a server writes to, and not one that rotation gives.
    is_live: bool = False
    #: As in `Origin.required`.
    is_required: bool = False
    #: Only its inode led to it: it is a followed file under a new name, or an unrelated one that reuses the inode.
    is_found_by_inode: bool = False
    #: For a file with no inode, the bytes by which it was identified.
    fingerprint: Fingerprint | None = None


@dataclass
class Scan:
    """What one look at the folders found."""

    files: dict[FileId, ScannedFile] = field(default_factory=dict)
    notices: list[Notice] = field(default_factory=list)
    folders: set[str] = field(default_factory=set)
    #: The hosts that did not answer, as in `ssh://web1`, and why. Their `files` are those of the scan before.
    unreachable: dict[str, str] = field(default_factory=dict)
    entry_count: int = 0

    @cached_property
    def by_family(self) -> dict[str, list[ScannedFile]]:
        """The files by the name of their log, in whichever folder they are."""
        families: dict[str, list[ScannedFile]] = {}
        for scanned in self.files.values():
            families.setdefault(family_of(os.path.basename(scanned.path)), []).append(scanned)
        return families

    def note_failure(self, path: str, error: OSError) -> None:
        """Adds the notice that a path cannot be looked at."""
        is_absent = isinstance(error, ABSENT)
        text = f"waiting for {path} to appear" if is_absent else str(unreadable(error.filename or path, error))
        if isinstance(error, UNREACHABLE):
            self.unreachable[split_url(path)[0]] = text
        self.notices += outages([text])


class Scanner:
    """Scans for the files that some paths cover and for their rotations, and says when the next scan is due.

    With `follows_links`, the dated files beside a link's target count as its rotations, as they are under cronolog.
    """

    def __init__(self, paths: Sequence[str], now: Callable[[], float], *, follows_links: bool = False) -> None:
        self._paths, self._now, self._follows_links = dict.fromkeys(map(normalized, paths)), now, follows_links
        #: By folder, the names asked for. One is remembered while absent, since its rotations may outlive it.
        self._names: dict[str, set[str]] = {}
        self._due = float("-inf")
        #: The hosts of the paths, as in `ssh://web1`. This machine is "".
        self.hosts = {split_url(path)[0] for path in self._paths}
        #: For other machines: when each folder was last written, and when one of those times last changed.
        self._folder_times: dict[str, int | None] = {}
        self._changed_at = now()
        self.ids = FileIds()
        self.latest = Scan()
        #: The files that were found but could not be read, each with the reason.
        self.unreadable: dict[FileId, str] = {}

    @property
    def is_due(self) -> bool:
        """Whether it is time for another scan."""
        times = {folder: _modified(folder) for folder in self.latest.folders if is_url(folder)}
        if times != self._folder_times:
            self._folder_times = times
            self.hurry()
        return self._now() >= self._due

    def hurry(self) -> None:
        """Makes the next scan due at once."""
        self._due, self._changed_at = float("-inf"), self._now()

    def scan(self, known: Collection[FileId], open_files: Mapping[FileId, OpenFile]) -> None:
        """Replaces the `latest` scan. A `known` file that has an inode is found under any name in its folder."""
        scan = Scan()
        self.ids.begin_scan(open_files)
        found = self._asked_files(scan)
        found += self._rotations(scan, {scanned.path for scanned in found}, {inode for _, inode in known})
        if scan.unreachable:
            found = [each for each in found if split_url(each.path)[0] not in scan.unreachable]
            scan.files = {
                each.id: each for each in self.latest.files.values() if split_url(each.path)[0] in scan.unreachable
            }
            known = {*known, *scan.files}
        identified = self.ids.identify({each.path: each.signature for each in found if each.id[1] == NO_INODE}, known)
        for scanned in found:
            if file := identified.get(scanned.path):
                scan.files[file.id] = scanned._replace(id=file.id, fingerprint=file.fingerprint)
            elif scanned.id[1] != NO_INODE:
                scan.files.setdefault(scanned.id, scanned)
        pause = (scan.entry_count - _FREE_ENTRIES) * _SECONDS_PER_ENTRY
        if "" not in self.hosts and scan.folders and not scan.unreachable:
            pause = max(pause, min(_LONGEST_REMOTE_PAUSE, (self._now() - self._changed_at) / 2))
        self.latest, self._due = scan, self._now() + pause

    def _asked_files(self, scan: Scan) -> list[ScannedFile]:
        """Those that the paths cover, the live ones first."""
        stats: dict[str, Stat] = {}
        for path in self._paths:
            try:
                files = dict(files_of(path, scan.notices))
                for file in files:
                    self._remember(file)
            except OSError as error:
                scan.note_failure(path, error)
                if isinstance(error, ABSENT):
                    self._remember(path)
                continue
            if not files:
                scan.notices += outages([f"waiting for a file {'that matches' if is_pattern(path) else 'in'} {path}"])
            if path not in files and not is_pattern(path):
                scan.folders.add(path)
            stats |= files
        asked = (self._scanned(path, stat, is_asked=True) for path, stat in stats.items() if stat.kind is Kind.FILE)
        return sorted(asked, key=lambda scanned: not scanned.is_live)

    def _remember(self, path: str) -> None:
        """Notes a name whose rotations are to be looked for."""
        for alias in {path, source_of(path).link_target(path)}:
            folder, name = split_path(alias)
            self._names.setdefault(folder, set()).add(name)
            if self._follows_links and alias != path:
                self._names[folder].add(family_of(name))

    def _rotations(self, scan: Scan, asked: set[str], inodes: set[int]) -> list[ScannedFile]:
        """The other files in the same folders that are named as rotations, or have one of these inodes."""
        found = []
        for folder, names in list(self._names.items()):
            source, prefix = source_of(folder), os.path.join(folder, "")
            if split_url(folder)[0] in scan.unreachable:
                continue
            try:
                entries = list(source.list(folder or "."))
            except UNREACHABLE as error:
                scan.note_failure(folder, error)
                continue
            except OSError:
                del self._names[folder]
                continue
            scan.folders.add(folder or ".")
            scan.entry_count += len(entries)
            for name, stat, inode in entries:
                is_rotation = not names.isdisjoint(earlier_names(name))
                if (is_rotation or inode in inodes) and (path := prefix + name) not in asked:
                    try:
                        if (stat := stat or source.stat(path)).kind is Kind.FILE:
                            found.append(self._scanned(path, stat, is_found_by_inode=not is_rotation))
                    except UNREACHABLE as error:
                        scan.note_failure(path, error)
                    except OSError:  # it has just been rotated again
                        pass
        return found

    def _is_rotation(self, path: str) -> bool:
        folder, name = split_path(path)
        if not (earlier := earlier_names(name)):
            return False
        homes = folder, split_path(folder)[0]  # the parent too, for logrotate's olddir
        return any(not self._names.get(home, set()).isdisjoint(earlier) for home in homes)

    def _scanned(
        self, path: str, stat: Stat, *, is_asked: bool = False, is_found_by_inode: bool = False
    ) -> ScannedFile:
        is_live, is_required = is_asked and not self._is_rotation(path), path in self._paths or is_hadoop_part(path)
        file_id = stat.inode or (0, NO_INODE)  # `FileIds` gives it a number
        return ScannedFile(path, file_id, Signature.of(stat), is_asked, is_live, is_required, is_found_by_inode)


def _modified(folder: str) -> int | None:
    try:
        return source_of(folder).stat(folder).modified
    except OSError:  # the scan will say why
        return None
