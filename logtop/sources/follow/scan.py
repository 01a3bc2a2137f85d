"""What is on disk now: the files asked for, and their rotations."""

import os
import stat
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from logtop.client.notices import Notice, outages
from logtop.sources.follow.names import earlier_names, family_of
from logtop.sources.paths import is_hadoop_part, is_pattern, local_files, unreadable

Inode = tuple[int, int]
#: Size and modification time.
Signature = tuple[int, int]
#: A scan of a large folder is repeated seldom enough to keep an idle watch idle.
_SECONDS_PER_ENTRY, _FREE_ENTRIES = 0.002, 50


def inode_of(status: os.stat_result) -> Inode:
    return status.st_dev, status.st_ino


def signature_of(status: os.stat_result) -> Signature:
    return status.st_size, status.st_mtime_ns


@dataclass(frozen=True)
class ScannedFile:
    """One file, as a scan found it."""

    path: str
    inode: Inode
    signature: Signature
    #: A path, glob or folder of the user's covers it.
    is_asked: bool
    #: It has the name that a server writes to, and not one that rotation gives.
    is_live: bool
    is_required: bool
    #: It was found only by its inode: a followed file under a new name, or an unrelated one that reuses the inode.
    is_stray: bool = False


@dataclass
class Scan:
    """What one look at the disk found."""

    scanned_files: dict[Inode, ScannedFile] = field(default_factory=dict)
    notices: list[Notice] = field(default_factory=list)
    folders: set[str] = field(default_factory=set)
    #: How many directory entries it looked at.
    effort: int = 0

    @cached_property
    def by_family(self) -> dict[str, list[ScannedFile]]:
        """By the name of their log, in whichever folder."""
        families: dict[str, list[ScannedFile]] = {}
        for scanned in self.scanned_files.values():
            families.setdefault(family_of(os.path.basename(scanned.path)), []).append(scanned)
        return families


class Scanner:
    """Lists the files that the user's paths cover, and their rotations."""

    def __init__(self, paths: Sequence[str], *, follows_links: bool = False) -> None:
        """With `follows_links`, the dated files beside a link's target are its rotations, as under cronolog."""
        self._paths, self._follows_links = paths, follows_links
        #: By folder, the names asked for. One is remembered while absent, since its rotations may outlive it.
        self._names: dict[str, set[str]] = {}

    def scan(self, known: Collection[Inode]) -> Scan:
        """`known` files are found under any name."""
        scan = Scan()
        asked = list(self._asked(scan))
        for path in asked:
            for alias in {path, os.path.realpath(path) if os.path.islink(path) else path}:
                folder, name = os.path.split(alias)
                self._names.setdefault(folder, set()).add(name)
                if self._follows_links and alias != path:
                    self._names[folder].add(family_of(name))
        for path in sorted(asked, key=self._is_rotation):
            self._sight(scan, path, is_asked=True)
        numbers, seen = {number for _, number in known}, set(asked)
        for folder, names in list(self._names.items()):
            try:
                entries = list(os.scandir(folder or "."))
            except OSError:
                del self._names[folder]
                continue
            scan.folders.add(folder or ".")
            scan.effort += len(entries)
            for entry in entries:
                is_rotation = not names.isdisjoint(earlier_names(entry.name))
                if (is_rotation or entry.inode() in numbers) and (path := os.path.join(folder, entry.name)) not in seen:
                    self._sight(scan, path, is_asked=False, is_stray=not is_rotation)
        return scan

    def _asked(self, scan: Scan) -> Iterator[str]:
        for path in self._paths:
            try:
                files = list(local_files(path, scan.notices))
            except OSError as error:
                scan.notices += outages([str(unreadable(error.filename or path, error))])
                continue
            if not files:
                scan.notices += outages([f"waiting for a file {'that matches' if is_pattern(path) else 'in'} {path}"])
            if os.path.isdir(path):
                scan.folders.add(path)
            yield from files

    def _is_rotation(self, path: str) -> bool:
        folder, name = os.path.split(path)
        # The parent too, for logrotate's olddir.
        homes = (self._names.get(home, set()) for home in (folder, os.path.dirname(folder)))
        return any(not names.isdisjoint(earlier_names(name)) for names in homes)

    def _sight(self, scan: Scan, path: str, *, is_asked: bool, is_stray: bool = False) -> None:
        try:
            status = os.stat(path)
        except OSError as error:
            if path in self._paths:
                is_absent = isinstance(error, FileNotFoundError | NotADirectoryError)
                scan.notices += outages(
                    [f"waiting for {path} to appear" if is_absent else str(unreadable(path, error))]
                )
            return
        if stat.S_ISREG(status.st_mode):
            is_live = is_asked and not self._is_rotation(path)
            is_required = path in self._paths or is_hadoop_part(path)
            scanned = ScannedFile(
                path, inode_of(status), signature_of(status), is_asked, is_live, is_required, is_stray
            )
            scan.scanned_files.setdefault(scanned.inode, scanned)


class Scans:
    """The latest scan, when the next is due, and which of its files could not be read."""

    def __init__(self, scanner: Scanner, now: Callable[[], float]) -> None:
        self._scanner, self._now = scanner, now
        self.latest, self._due = Scan(), float("-inf")
        #: Why, for each.
        self.unreadable: dict[Inode, str] = {}

    @property
    def is_due(self) -> bool:
        return self._now() >= self._due

    def hurry(self) -> None:
        self._due = float("-inf")

    def renew(self, known: Collection[Inode]) -> None:
        self.latest = self._scanner.scan(known)
        self._due = self._now() + (self.latest.effort - _FREE_ENTRIES) * _SECONDS_PER_ENTRY
