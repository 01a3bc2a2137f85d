"""The followed files of this run, and which of them are open."""

import logging
import os
from collections.abc import Iterator, Mapping

from logtop.sources.follow.file_ids import FileId
from logtop.sources.follow.followed import FollowedFile
from logtop.sources.follow.handle import Handle
from logtop.sources.follow.names import have_the_same_log_name
from logtop.sources.follow.scan import ScannedFile

_log = logging.getLogger(__name__)
_MOST_OPEN = max(1, min(200, (os.sysconf("SC_OPEN_MAX") - 32) // 2))


class Registry:
    """Holds all followed files, and finds them by the ids of the files that hold their text."""

    def __init__(self) -> None:
        self.by_id: dict[FileId, FollowedFile] = {}
        self.open: list[FollowedFile] = []
        self._all: dict[FollowedFile, None] = {}
        self._scanned_files: Mapping[FileId, ScannedFile] = {}

    def __iter__(self) -> Iterator[FollowedFile]:
        return iter(list(self._all))

    def add(self, followed: FollowedFile) -> None:
        """Adds a followed file that no file on disk is linked to yet."""
        self._all[followed] = None

    def see(self, scanned_files: Mapping[FileId, ScannedFile], now: float) -> None:
        """Notes where a new scan has found the text of each followed file."""
        self._scanned_files = scanned_files
        for followed in self:
            followed.was_live = followed.is_live
            for file_id in [] if followed.handle else list(followed.holders):
                if (seen := scanned_files.get(file_id)) and _reuses_the_id(seen, followed):
                    self.unlink(followed, file_id)
            self._locate(followed)
            if followed.was_live and not followed.is_live:
                followed.changed_at = now
                _log.info("%s has been rotated or removed", followed.origin.name)
            if followed.paths or followed.handle:
                followed.seen_at = now

    def link(self, followed: FollowedFile, scanned: ScannedFile) -> None:
        """Records that a scanned file holds the text of a followed one."""
        self.by_id[scanned.id] = followed
        followed.holders[scanned.id] = scanned.signature
        self._locate(followed)

    def unlink(self, followed: FollowedFile, file_id: FileId) -> None:
        """Records that a file no longer holds the text of a followed one."""
        del followed.holders[file_id], self.by_id[file_id]
        self._locate(followed)

    def hold(self, followed: FollowedFile, handle: Handle) -> None:
        """Keeps a file open. If too many are, the one that has been idle longest is closed."""
        if len(self.open) >= _MOST_OPEN:
            self.release(min(self.open, key=lambda held: held.changed_at)).close()
        followed.handle = handle
        self.open.append(followed)

    def release(self, followed: FollowedFile) -> Handle:
        """Takes the handle from a followed file, and returns it still open."""
        handle, followed.handle = followed.handle, None
        assert handle
        self.open.remove(followed)
        return handle

    def forget(self, followed: FollowedFile) -> None:
        """Closes a followed file, and removes all record of it."""
        if followed.handle:
            self.release(followed).close()
        for file_id in list(followed.holders):
            self.unlink(followed, file_id)
        del self._all[followed]

    def _locate(self, followed: FollowedFile) -> None:
        seen = [self._scanned_files[file_id] for file_id in followed.holders if file_id in self._scanned_files]
        followed.paths = [scanned.path for scanned in seen]
        followed.is_live = any(scanned.is_live for scanned in seen)


def _reuses_the_id(scanned: ScannedFile, followed: FollowedFile) -> bool:
    """Whether a new file has got a deleted one's inode. Bytes cannot tell: both may begin with the same checks."""
    has_changed = scanned.signature != followed.holders[scanned.id]
    return (
        has_changed
        and scanned.is_asked
        and not any(have_the_same_log_name(scanned.path, path) for path in followed.paths)
    )
