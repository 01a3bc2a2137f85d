"""Reads what is new in the followed files."""

import logging
from collections.abc import Callable, Iterable, Iterator

from logtop.hadoop.layout import partitions_of
from logtop.sources.blocks import Block, LineCutter, Origin
from logtop.sources.follow.file_ids import FileId, Signature
from logtop.sources.follow.followed import FollowedFile, Overwritten
from logtop.sources.follow.gaps import GapDetector
from logtop.sources.follow.handle import Handle
from logtop.sources.follow.registry import Registry
from logtop.sources.follow.scan import ScannedFile, Scanner
from logtop.sources.paths import unreadable

_log = logging.getLogger(__name__)
#: Seconds without change after which a file is at rest: its last line counts, and if rotated it is closed.
REST = 60.0
#: Seconds that a server is given to finish its line in a rotated file, and a rotation to finish its work.
SETTLE = 5.0
#: Work that can be paused between its steps. A step gives blocks, or None if it took long and gave none.
Steps = Iterator[list[Block] | None]


class FileReader:
    """Reads the new lines of followed files, notices when one is overwritten, and counts the bytes.

    `name` gives a new origin its source.
    """

    def __init__(
        self,
        known: Registry,
        scanner: Scanner,
        gaps: GapDetector,
        encoding: str,
        now: Callable[[], float],
        name: Callable[[Origin], None],
    ) -> None:
        self._known, self._scanner, self._gaps, self._name = known, scanner, gaps, name
        self.encoding, self._now = encoding, now
        self.backlog = self.consumed = 0

    def begin(self, path: str, *, is_required: bool = False) -> FollowedFile:
        """Makes and registers a followed file that is to be read from its start."""
        self._name(origin := Origin(path, is_required, partitions_of(path), may_grow=True))
        followed = FollowedFile(origin, LineCutter(origin, self.encoding), self._now(), self._now())
        if self.encoding == "utf-8":
            origin.reread = followed.reread
        self._known.add(followed)
        return followed

    def hold_until_matched(self, scanned: ScannedFile, handle: Handle) -> None:
        """Keeps a live file open while its text is unknown, so that its lines can be read even if it is deleted."""
        self._known.link(followed := self.begin(scanned.path), scanned)
        self._known.hold(followed, handle)

    def read_on(self, followed: FollowedFile, signature: Signature | None = None) -> Steps:
        """Reads an open file to its end, or only to the size in `signature`."""
        if not (handle := followed.handle) or not followed.is_matched:
            return
        try:
            length = followed.read.length
            for blocks in followed.read_on(signature or handle.signature()):
                self._advance(followed.read.length - length)
                length, followed.changed_at = followed.read.length, self._now()
                yield blocks or None
        except Overwritten:
            is_own_file = followed.is_live or followed.was_live or not followed.paths
            self._known.release(followed)
            self.lose(followed, handle.id, is_truncated=is_own_file)
            if not is_own_file:  # a rotated file was overwritten; the next scan takes it for a new file
                handle.close()
                return
            gone = ScannedFile(handle.path, handle.id, Signature(0, 0))
            self.hold_until_matched(self._scanner.latest.files.get(handle.id, gone), handle)
        except OSError as error:  # such as a stale NFS handle or a lost connection; the next scan opens it again
            self._scanner.unreadable[handle.id] = str(unreadable(handle.path, error))
            self._scanner.hurry()
            followed.holders[handle.id] = None
            self._known.release(followed).close()

    def read_archive(self, followed: FollowedFile, handle: Handle) -> Steps:
        """Reads what an archive holds beyond the lines already read. Raises InputError if it is damaged."""
        position = 0
        for blocks in followed.read_archive(handle):
            self._advance(handle.position - position)
            position = handle.position
            yield blocks or None

    def lose(self, followed: FollowedFile, file_id: FileId, *, is_truncated: bool) -> None:
        """Records that a file no longer holds a followed text. If it was truncated, that may be a gap."""
        self._known.unlink(followed, file_id)
        if is_truncated:
            _log.info("%s has been truncated or overwritten", followed.origin.name)
            self._scanner.hurry()
            self._gaps.note_truncation(followed)

    def finish_idle(self, followed_files: Iterable[FollowedFile]) -> list[Block]:
        """Returns the unfinished last lines of files that have stopped changing, and closes the rotated ones."""
        blocks = []
        for followed in followed_files:
            rest = self._now() - followed.changed_at
            if followed.cutter and rest >= (REST if followed.is_live else SETTLE):
                blocks += followed.cutter.finish()
            if followed.handle and not followed.is_live and rest >= REST:
                self._known.release(followed).close()
        return blocks

    def _advance(self, size: int) -> None:
        self.consumed += size
        self.backlog -= size
