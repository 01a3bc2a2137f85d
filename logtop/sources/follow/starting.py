"""Decides where reading begins in a file: at a checkpoint, at the top, where --tail says, or not at all."""

import logging

from logtop.client.display import plural
from logtop.hadoop.layout import is_hadoop_part
from logtop.sources.blocks import LineCutter, Provenance
from logtop.sources.checkpoints import Checkpoint
from logtop.sources.follow.fingerprint import Fingerprint
from logtop.sources.follow.followed import FollowedFile
from logtop.sources.follow.handle import Handle
from logtop.sources.follow.names import is_backup
from logtop.sources.follow.reading import FileReader
from logtop.sources.follow.scan import ScannedFile
from logtop.sources.follow.tail import skip_to, skip_to_tail
from logtop.sources.follow.tracker import CheckpointTracker
from logtop.sources.paths import absolute

_log = logging.getLogger(__name__)


class StartPolicy:
    """Begins to follow files, giving each its start position, its checkpoint and its `Provenance`."""

    def __init__(self, reader: FileReader, tracker: CheckpointTracker, tail_lines: int | None) -> None:
        self._reader, self._tracker, self._tail_lines = reader, tracker, tail_lines
        #: The files of the first scan are still being matched.
        self.is_at_start = True
        #: Rotations from before the watch are to be read too.
        self.wants_history = False
        self.tail_notes: dict[str, None] = {}

    def is_named(self, scanned: ScannedFile) -> bool:
        """Tells whether the user has asked for a file to be read, even if it is an old rotation."""
        return self.wants_history or (scanned.is_asked and (scanned.is_live or self._tail_lines is None))

    def is_wanted(self, scanned: ScannedFile) -> bool:
        """Tells whether a path covers a file, or it is a rotation that was written after counting began."""
        is_history = self._tracker.is_history(scanned, is_at_start=self.is_at_start)
        return scanned.is_asked or self.wants_history or not is_history

    def resume(self, scanned: ScannedFile, handle: Handle, checkpoint: Checkpoint) -> FollowedFile:
        """Follows a file that matches a checkpoint, from where that says reading stopped."""
        followed, encoding = self._begin(scanned), self._reader.encoding
        origin, reads_again = followed.origin, self._tracker.reads_again
        is_stored_whole = checkpoint.is_whole_archive and checkpoint.file == handle.identity() and not reads_again
        if checkpoint.is_left_out or is_stored_whole:
            followed.cutter, followed.read = None, handle.beginning()
        elif reads_again:
            origin.provenance = Provenance.REREAD
        elif offset := self._tracker.resume_at(checkpoint):
            origin.provenance, origin.resume_at = Provenance.CONTINUED, offset
            if handle.is_archive or encoding != "utf-8":
                followed.cutter = LineCutter(origin, encoding)
            else:
                skip_to(followed, handle.file, min(offset - 1, handle.signature().size), encoding)
            if checkpoint.header:
                origin.header, origin.preamble = checkpoint.header, f"{checkpoint.header}\n".encode()
        else:
            origin.provenance = Provenance.UNKNOWN
        if is_hadoop_part(scanned.path) and not reads_again:
            origin.provenance = Provenance.NEW
        _log.info("%s matches a checkpoint at byte %d", scanned.path, checkpoint.offset)
        self._tracker.follow(followed, checkpoint)
        return followed

    def start(
        self, scanned: ScannedFile, handle: Handle, beginning: Fingerprint, alike: list[Checkpoint]
    ) -> FollowedFile:
        """Follows a file that matches no checkpoint. `alike` are the checkpoints of its log that begin as it does."""
        followed, tail_lines = self._begin(scanned), self._tail_lines if self.is_at_start else None
        is_before_tail = tail_lines is not None and (handle.is_archive or not scanned.is_live)
        is_copy_of_history = any(each.is_left_out for each in alike) and not self.is_named(scanned)
        if is_before_tail or is_copy_of_history or not self.is_wanted(scanned):
            followed.cutter, followed.read = None, beginning
            if scanned.is_asked:
                self.tail_notes["rotated and compressed files are left out (--tail)"] = None
        elif tail_lines is not None and skip_to_tail(followed, handle.file, tail_lines, self._reader.encoding):
            self._reader.backlog -= followed.read.length
            where = f"{plural(tail_lines, 'line')} from the end" if tail_lines else "at the end"
            self.tail_notes[f"counting began {where} (--tail)"] = None
        _log.info("%s is new, and is %s", scanned.path, "followed" if followed.cutter else "left out as history")
        tracker, path = self._tracker, absolute(scanned.path)
        followed.origin.provenance = self._provenance(scanned, beginning, is_like_a_relative=bool(alike))
        checkpoint = Checkpoint(log=path, path=path, file=handle.identity(), is_left_out=not followed.cutter)
        tracker.follow(followed, checkpoint, [] if is_backup(path) else tracker.of_same_log(scanned, tracker.lost))
        return followed

    def _begin(self, scanned: ScannedFile) -> FollowedFile:
        return self._reader.begin(scanned.path, is_required=scanned.is_required and self.is_at_start)

    def _provenance(self, scanned: ScannedFile, beginning: Fingerprint, *, is_like_a_relative: bool) -> Provenance:
        earlier = self._tracker.last_at(path := absolute(scanned.path))
        if is_hadoop_part(path) and not (earlier and earlier.begins_like(beginning)):
            return Provenance.NEW
        if earlier and not earlier.is_left_out:
            is_gone = earlier.path == path and not self._tracker.has_file(earlier)
            if is_gone or is_backup(earlier.path):  # `sed -i.bak` keeps the old text
                return Provenance.REPLACEMENT
        if not self._tracker.knows_the_log(scanned) or is_backup(path) or is_like_a_relative:
            return Provenance.UNKNOWN
        return Provenance.CONTINUED if scanned.is_live and earlier else Provenance.ROTATION
