"""How a file is recognised from one scan to the next: by its inode, or by its bytes where a source has no inodes."""

import time
from collections.abc import Collection, Mapping
from contextlib import closing, suppress
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple

from logtop.sources.follow.fingerprint import Fingerprint
from logtop.sources.follow.names import is_backup, is_rotated, log_of
from logtop.sources.schemes import source_of
from logtop.sources.source import ABSENT, OpenFile, Stat

#: A file's device and inode. A file with no inode has a serial number and NO_INODE, which hold for this run only.
FileId = tuple[int, int]
NO_INODE = 0
#: Where times are in whole seconds, a file may be replaced by one of the same size and time for this long.
_AMBIGUOUS_SECONDS = 1.1


class Signature(NamedTuple):
    """A file's size and modification time, which show when it has changed."""

    size: int
    modified: int

    @classmethod
    def of(cls, stat: Stat) -> "Signature":
        """Takes the signature from a source's description of a file."""
        return cls(stat.size, stat.modified)


@dataclass(frozen=True)
class Identified:
    """A file with no inode, as it was when its bytes were last looked at."""

    id: FileId
    signature: Signature
    #: Of its stored bytes, compressed or not. None if they could not be read.
    fingerprint: Fingerprint | None
    #: Until when its signature proves nothing, by `time.monotonic`. None once it has been looked at after that.
    ambiguous_until: float | None


class FileIds:
    """Gives ids to files that have no inode, such that a file keeps its id when it grows or is rotated.

    Only files that may have changed are read, and of those only the first and the last bytes. When in doubt a file
    gets a new id. That is safe, since it is then matched against the checkpoints, as a copy would be.
    """

    def __init__(self) -> None:
        self._by_path: dict[str, Identified] = {}
        self._serials = count(1)
        #: The files that are held open, each with its signature from before the scan.
        self._open: dict[FileId, tuple[OpenFile, Signature]] = {}
        self._distrusted: set[str] = set()

    def begin_scan(self, open_files: Mapping[FileId, OpenFile]) -> None:
        """Notes the state of the open files. It must be called before the folders are listed."""
        self._open = {}
        for file_id, file in open_files.items():
            if file_id[1] == NO_INODE:
                with suppress(OSError):  # reading it will say why
                    self._open[file_id] = file, Signature.of(file.stat())

    def distrust(self, path: str) -> None:
        """Has the file at a path looked at in the next scan, even if its signature is the same."""
        self._distrusted.add(path)

    def identify(self, found: Mapping[str, Signature], known: Collection[FileId]) -> dict[str, Identified]:
        """Identifies the files that a scan found, by path. Ids that are `known` are remembered while out of sight."""
        now, earlier, in_doubt = time.monotonic(), self._by_path, self._in_doubt(found)
        files = {path: earlier[path] for path in found.keys() - in_doubt}
        unclaimed = {path: old for path, old in earlier.items() if path not in files}
        fingerprints = _fingerprints({path: found[path] for path in in_doubt})
        # For each path, the path that its file had before: first the files that have stayed, then those that moved.
        was_at: dict[str, str] = {}
        for path, fingerprint in fingerprints.items():
            if path in unclaimed and (not fingerprint or self._is_same(unclaimed[path], found[path], fingerprint)):
                was_at[path] = path
                del unclaimed[path]
        for path, fingerprint in fingerprints.items():
            # Bytes cannot tell a renamed file from someone's copy of it, so only a rotation's name is believed.
            for old_path in unclaimed if path not in was_at and is_rotated(path) and not is_backup(path) else ():
                if (
                    log_of(old_path) == log_of(path)
                    and fingerprint
                    and self._is_same(unclaimed[old_path], found[path], fingerprint)
                ):
                    was_at[path] = old_path
                    del unclaimed[old_path]
                    break
        for path, fingerprint in fingerprints.items():
            old, signature = earlier.get(was_at.get(path, "")), found[path]
            # A closed file that has changed keeps its id, as it would its inode. The matcher checks what it holds now.
            rewritten = unclaimed.pop(path, None)
            if not old and rewritten and rewritten.id not in self._open and rewritten.signature != signature:
                old = rewritten
            until = old.ambiguous_until if old and old.signature == signature else now + _AMBIGUOUS_SECONDS
            file_id = old.id if old else (next(self._serials), NO_INODE)
            files[path] = Identified(file_id, signature, fingerprint, until if until and until > now else None)
        self._by_path = files | {path: old for path, old in unclaimed.items() if old.id in known}
        self._distrusted = set(unclaimed)
        return files

    def _in_doubt(self, found: Mapping[str, Signature]) -> list[str]:
        """The paths that may have another file than before."""
        earlier = self._by_path
        changed = {path for path in found if path not in earlier or earlier[path].signature != found[path]}
        # A rotation moves all of a log's files, and two of them may well have the same signature.
        rotating = {log_of(path) for path in changed if is_rotated(path)}

        def is_in_doubt(path: str, old: Identified) -> bool:
            has_diverged = old.id in self._open and self._open[old.id][1] != old.signature
            is_unsettled = bool(old.ambiguous_until) or not old.fingerprint or path in self._distrusted
            return has_diverged or is_unsettled or (bool(rotating) and log_of(path) in rotating)

        return [path for path in found if path in changed or is_in_doubt(path, earlier[path])]

    def _is_same(self, old: Identified, signature: Signature, fingerprint: Fingerprint) -> bool:
        """Whether the file that a scan found is one that was identified earlier."""
        if old.id in self._open:
            file, before = self._open[old.id]
            with suppress(OSError):  # the server may be writing, so the scan must fit between two looks at the file
                bounds = zip(before, signature, Signature.of(file.stat()), strict=True)
                return all(low <= value <= high for low, value, high in bounds) and fingerprint.is_still_in(file)
        return (old.signature, old.fingerprint) == (signature, fingerprint)


def _fingerprints(files: Mapping[str, Signature]) -> dict[str, Fingerprint | None]:
    """By path. A file that cannot be read has None, and one that has gone is left out."""
    fingerprints: dict[str, Fingerprint | None] = {}
    for path, signature in files.items():
        try:
            with closing(source_of(path).open(path)) as file:
                fingerprints[path] = Fingerprint.of_file(file, signature.size)
        except ABSENT:
            pass
        except OSError:
            fingerprints[path] = None
    return fingerprints
