"""Decides for each file of a scan whether it is the rest of a known text, or is to be read from the top.

Only a log's own files go on from its checkpoints. Any other may be a copy, or a second server's log that begins alike.
Bytes cannot tell those apart, so it is read whole, and `logtop.duplicates` compares its requests.
"""

import time
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace

from logtop.errors import InputError
from logtop.sources.blocks import Block, Provenance
from logtop.sources.checkpoints import Checkpoint, Mark, ending_of
from logtop.sources.follow.file_ids import FileId, Signature
from logtop.sources.follow.fingerprint import Fingerprint
from logtop.sources.follow.followed import FollowedFile
from logtop.sources.follow.gaps import GapDetector
from logtop.sources.follow.handle import Handle
from logtop.sources.follow.names import is_backup, is_named_as_a_log, without_archive_suffix
from logtop.sources.follow.parts import PartChecker
from logtop.sources.follow.reading import SETTLE, FileReader, Steps
from logtop.sources.follow.registry import Registry
from logtop.sources.follow.scan import ScannedFile, Scanner
from logtop.sources.follow.starting import StartPolicy
from logtop.sources.follow.tracker import CheckpointTracker
from logtop.sources.paths import absolute, unreadable
from logtop.sources.schemes import is_file

#: Steps that end with an answer.
Test = Generator[list[Block] | None, None, bool]


@dataclass(eq=False)
class _Waiting:
    """A file that is not being read: it is empty or damaged, or a rotation may be at work on it."""

    signature: Signature
    #: The followed file that it begins like. It is looked at again once that has lost its file, or at `due`.
    original: FollowedFile | None = None
    due: float = float("inf")


class FileMatcher:
    """Matches each scanned file to a checkpoint, or begins a new one, and has its new lines read."""

    def __init__(
        self,
        reader: FileReader,
        known: Registry,
        scanner: Scanner,
        gaps: GapDetector,
        tracker: CheckpointTracker,
        policy: StartPolicy,
        now: Callable[[], float],
    ) -> None:
        self._reader, self._known, self._scanner, self._gaps, self._tracker = reader, known, scanner, gaps, tracker
        self._policy, self._now = policy, now
        self._parts = PartChecker(gaps)
        self._waiting: dict[FileId, _Waiting] = {}
        #: In this scan: the checkpoints that each file has not matched, and the files that are new or rotated.
        self._mismatches: set[tuple[FileId, str]] = set()
        self._fresh: set[FollowedFile] = set()

    def unread_size(self, scanned: ScannedFile) -> int:
        """Estimates how many bytes of a file are still to be read."""
        if known := self._known.by_id.get(scanned.id):
            return max(0, scanned.signature.size - known.read.length) if known.handle else 0
        is_wanted = (scanned.is_asked or self._policy.wants_history) and scanned.id not in self._waiting
        return scanned.signature.size if is_wanted else 0

    def match_all(self) -> Steps:
        """Matches and reads the files of the latest scan that are new or have changed."""
        seen, known = self._scanner.latest.files, self._known.by_id
        self._waiting = {file_id: state for file_id, state in self._waiting.items() if file_id in seen}
        self._mismatches, self._fresh = set(), {each for each in self._known if each.was_live and not each.is_live}
        yield from self._parts.check(seen.values(), is_at_start=self._policy.is_at_start)
        scanned_files = sorted(
            seen.values(),
            key=lambda each: _rank(each, is_known=each.id in known or self._tracker.knows_the_log(each)),
        )
        if self._tracker.reads_again:  # oldest first, or lines repeated across a rotation would pass for restored
            scanned_files.sort(key=lambda each: (each.signature.modified, each.is_live))
        if self._policy.is_at_start:
            self._tracker.note_start(scanned_files)
        for followed in [each for each in self._fresh if each.is_matched]:
            self._gaps.check_for_missing_number(followed)
        yield from self._match_filled_files()
        # Inodes are reused, so first check that each known file that changed still holds what was read from it.
        for scanned in filter(self._has_changed_while_closed, scanned_files):
            with self._opened(scanned) as handle:
                yield from self._reopen(scanned, handle) if handle else ()
        # Known texts are read to their ends first, so that a copy is compared with all that its original has.
        new = list(filter(self._is_unmatched, scanned_files))
        of_known_logs = list(filter(self._tracker.knows_the_log, new))
        for scanned in {each.id: each for each in (*filter(self._tracker.of_same_inode, new), *of_known_logs)}.values():
            with self._opened(scanned) as handle:
                yield from self._continue(scanned, handle, handle.beginning()) if handle else ()
        if self._policy.is_at_start:
            self._note_missing_texts(scanned_files)
        unseen = list(filter(self._is_unmatched, of_known_logs))
        for scanned in filter(self._is_unmatched, new):
            with self._opened(scanned) as handle:
                yield from self._match(scanned, handle) if handle else ()
        for scanned in unseen:
            self._check_for_missing_rotations(scanned)
        self._policy.is_at_start = False

    def _match_filled_files(self) -> Steps:
        """Deals with the empty files that were being held open, once they have text."""
        for followed in [each for each in self._known.open if not each.is_matched]:
            if not (handle := followed.handle) or not handle.has_text:
                continue
            scanned = self._scanner.latest.files.get(handle.id)
            if scanned and not scanned.is_found_by_inode and not handle.is_deleted:
                self._known.forget(followed)  # it is matched below, like any new file
            else:
                path, followed.origin.provenance = absolute(handle.path), Provenance.UNKNOWN
                self._tracker.follow(followed, Checkpoint(log=path, path=path))
                yield from self._reader.read_on(followed)

    def _has_changed_while_closed(self, scanned: ScannedFile) -> bool:
        known = self._known.by_id.get(scanned.id)
        if not known or (known.handle and known.handle.id == scanned.id):
            return False
        return known.holders[scanned.id] != scanned.signature or (known.is_live and not known.was_live)

    def _is_unmatched(self, scanned: ScannedFile) -> bool:
        if scanned.id in self._parts.damaged or scanned.id in self._known.by_id or scanned.is_found_by_inode:
            return False
        if not (waiting := self._waiting.get(scanned.id)) or waiting.signature != scanned.signature:
            return True
        if waiting.original:
            return not waiting.original.paths or self._now() >= waiting.due
        return scanned.is_live and not waiting.signature.size

    @contextmanager
    def _opened(self, scanned: ScannedFile) -> Iterator[Handle | None]:
        """Gives None for a file that has moved on or cannot be opened. A failure to read it is noted, not raised."""
        handle = None
        try:
            try:
                handle = Handle(scanned)
                self._scanner.unreadable.pop(scanned.id, None)
                if not (is_usable := handle.is_as_scanned()):
                    self._scanner.ids.distrust(scanned.path)
            except OSError as error:
                is_usable, is_wanted = False, scanned.id in self._known.by_id or self._policy.is_wanted(scanned)
                if is_wanted and not isinstance(error, FileNotFoundError):
                    self._scanner.unreadable[scanned.id] = str(unreadable(scanned.path, error))
            yield handle if is_usable else None
        except OSError as error:
            self._scanner.unreadable[scanned.id] = str(unreadable(scanned.path, error))
            if known := self._known.by_id.get(scanned.id):
                known.holders[scanned.id] = None  # so that the next scan opens it again
        finally:
            if handle and not any(followed.handle is handle for followed in self._known.open):
                handle.close()

    def _reopen(self, scanned: ScannedFile, handle: Handle) -> Steps:
        """Reads on in a known file that changed while closed, or lets go of it if it now holds other text."""
        known = self._known.by_id[scanned.id]
        is_plain = bool(known.cutter and known.read.length) and not handle.is_archive
        if not known.is_matched:
            self._known.forget(known)
        elif is_plain and known.read.is_still_in(handle.file):
            yield from self._read(known, scanned, handle)
        else:
            self._reader.lose(known, scanned.id, is_truncated=is_plain and known.was_live and scanned.is_live)

    def _match(self, scanned: ScannedFile, handle: Handle) -> Steps:
        beginning = handle.beginning()
        if not beginning.head:
            yield from self._wait_for_text(scanned, handle)
        elif not (yield from self._continue(scanned, handle, beginning)):
            alike = [] if scanned.is_live else self._tracker.beginning_like(scanned, beginning)
            # Until copytruncate empties the log, its copy cannot be told from someone's backup.
            originals = filter(None, map(self._tracker.followed_file_of, alike))
            if not any(each.is_live and self._waits_for(each, scanned) for each in originals):
                yield from self._start(scanned, handle, beginning, alike)

    def _candidates(self, scanned: ScannedFile, beginning: Fingerprint) -> list[Checkpoint]:
        """The checkpoints that a file may go on from, the longest first. No rotation becomes the live log again."""
        tracker, path = self._tracker, absolute(scanned.path)
        moved = (each for each in tracker.of_same_inode(scanned) if each.begins_like(beginning))
        named = (
            each for each in tracker.beginning_like(scanned, beginning) if each.path == path or not scanned.is_live
        )
        return [
            each
            for each in sorted(dict.fromkeys([*moved, *named]), key=lambda each: each.ending or (0,), reverse=True)
            if (scanned.id, each.id) not in self._mismatches
            and not (each.is_left_out and self._policy.is_named(scanned))
            if not tracker.has_file(each) or without_archive_suffix(each.path) == without_archive_suffix(path)
        ]

    def _continue(self, scanned: ScannedFile, handle: Handle, beginning: Fingerprint) -> Test:
        """Reads on from a checkpoint that the file matches. False if there is none, and nothing to wait for."""
        for checkpoint in self._candidates(scanned, beginning):
            followed = self._tracker.followed_file_of(checkpoint)
            original = followed if followed and followed.paths else None
            if original and self._waits_for(original, scanned):  # gzip may be at work on it
                return True
            try:
                ending, has_more = yield from _ending_in(handle, checkpoint)
            except InputError as error:  # an archive that is cut before it has anything new
                self._wait_out_damage(scanned, error, original)
                if checkpoint.is_open and not original and not (followed and followed.handle):
                    self._gaps.note_loss(replace(checkpoint, path=absolute(scanned.path)), "damaged", SETTLE)
                return True
            # copytruncate's copy lacks the lines that were written while it was being made, which we may have read.
            is_short_copy = checkpoint.loss == "truncated" and not scanned.is_live and not is_backup(scanned.path)
            is_short_copy &= bool(ending and checkpoint.ending and ending[1] < checkpoint.ending[1])
            if (ending != checkpoint.ending and not is_short_copy) or (original and has_more):
                self._mismatches.add((scanned.id, checkpoint.id))
                continue
            if followed and not original and (is_short_copy or not followed.cutter):
                self._tracker.leave(followed)
                self._known.forget(followed)
                followed = None
            if followed:
                self._tracker.set_loss(checkpoint, "")
                yield from self._take_over(followed, scanned, handle, has_more=has_more)
            else:
                yield from self._resume(scanned, handle, replace(checkpoint, ending=ending, loss=""))
            return True
        return False

    def _take_over(self, followed: FollowedFile, scanned: ScannedFile, handle: Handle, *, has_more: bool) -> Steps:
        """Goes on in another file that has all that was read of a followed one."""
        if not has_more and (followed.paths or handle.is_archive):
            self._known.link(followed, scanned)
            return
        if followed.handle:  # that file is deleted, and has been read to its end
            self._known.unlink(followed, followed.handle.id)
            self._known.release(followed).close()
        yield from self._read(followed, scanned, handle)

    def _waits_for(self, original: FollowedFile, scanned: ScannedFile) -> bool:
        """Gives a rotation some time to finish, from when it last wrote to the file."""
        waiting = self._waiting.get(scanned.id)
        if not waiting or waiting.signature != scanned.signature:
            waiting = self._waiting[scanned.id] = _Waiting(scanned.signature, original, self._now() + SETTLE)
        return not self._policy.is_at_start and self._now() < waiting.due

    def _wait_for_text(self, scanned: ScannedFile, handle: Handle) -> Steps:
        if scanned.is_live and handle.is_plain_for_sure:
            self._reader.hold_until_matched(scanned, handle)
            return
        self._waiting[scanned.id] = _Waiting(scanned.signature)
        try:
            yield from ([] for _ in handle.text())
        except InputError as error:
            waiting, plain_path = self._wait_out_damage(scanned, error), without_archive_suffix(scanned.path)
            if self._policy.is_wanted(scanned) and (plain_path == scanned.path or not is_file(plain_path)):
                reason = str(error).removeprefix(f"{scanned.path}: ").partition(". ")[0]
                self._gaps.add_candidate(
                    scanned.path,
                    reason,
                    lambda: self._waiting.get(scanned.id) is waiting,
                    lambda: scanned.id in self._known.by_id,
                    SETTLE,
                )

    def _wait_out_damage(
        self, scanned: ScannedFile, error: InputError, original: FollowedFile | None = None
    ) -> _Waiting:
        """An archive that is still being written looks damaged too, so it is tried again whenever it changes."""
        if self._policy.is_at_start and scanned.is_required:
            raise error
        waiting = self._waiting[scanned.id] = _Waiting(scanned.signature, original)
        return waiting

    def _check_for_missing_rotations(self, scanned: ScannedFile) -> None:
        """Looks for a gap before a file that a known log has got since the last scan."""
        followed = self._known.by_id.get(scanned.id)
        if followed and followed in self._fresh and not self._tracker.is_history(scanned, is_at_start=False):
            self._gaps.check_for_missing_date(followed, scanned, self._fresh)
            if not scanned.is_live and not is_backup(scanned.path):
                self._gaps.check_for_deleted_rotations(scanned)

    def _note_missing_texts(self, scanned_files: list[ScannedFile]) -> None:
        """Records a loss for each text that an earlier run left open, and that no file of its log holds now."""
        asked = {absolute(scanned.path) for scanned in scanned_files if scanned.is_asked}
        for each in self._tracker:
            if each.is_open and each.offset and each.log in asked and not self._tracker.followed_file_of(each):
                self._gaps.note_missing(each, "gone")

    def _start(self, scanned: ScannedFile, handle: Handle, beginning: Fingerprint, alike: list[Checkpoint]) -> Steps:
        for each in self._tracker.lost:  # it may have turned up here, under any name
            with suppress(InputError):
                if each.begins_like(beginning) and (yield from _ending_in(handle, each))[0] == each.ending:
                    self._tracker.set_loss(each, "")
        self._fresh.add(followed := self._policy.start(scanned, handle, beginning, alike))
        yield from self._read(followed, scanned, handle)

    def _resume(self, scanned: ScannedFile, handle: Handle, checkpoint: Checkpoint) -> Steps:
        self._known.link(followed := self._policy.resume(scanned, handle, checkpoint), scanned)
        if checkpoint.is_open and checkpoint.path != absolute(scanned.path):
            self._fresh.add(followed)
            self._gaps.check_for_missing_number(followed)
        yield from self._read(followed, scanned, handle)

    def _read(self, followed: FollowedFile, scanned: ScannedFile, handle: Handle) -> Steps:
        """Records that a scanned file holds a followed text, and reads whatever more it has."""
        self._waiting.pop(scanned.id, None)
        self._known.link(followed, scanned)
        followed.was_live |= followed.is_live
        if not followed.cutter or followed.handle:
            return
        if not handle.is_archive:
            self._known.hold(followed, handle)
            yield from self._reader.read_on(followed, scanned.signature if scanned.is_live else None)
            if self._policy.is_at_start and followed.read.length == scanned.signature.size:  # it may be at rest
                followed.changed_at -= max(0.0, time.time() - scanned.signature.modified / 1e9)
            return
        try:
            yield from self._reader.read_archive(followed, handle)
        except InputError as error:
            self._wait_out_damage(scanned, error)
            self._gaps.note_loss(self._tracker.of(followed), "damaged", SETTLE)
            self._known.unlink(followed, scanned.id)


def _rank(scanned: ScannedFile, *, is_known: bool) -> tuple[int, ...]:
    """The order in which files are matched: originals come before their likely copies."""
    is_packed = without_archive_suffix(scanned.path) != scanned.path
    size = scanned.signature.size if scanned.is_live else -len(scanned.path)
    return not is_known, not is_named_as_a_log(scanned.path), not scanned.is_live, is_packed, -size


def _ending_in(handle: Handle, checkpoint: Checkpoint) -> Generator[None, None, tuple[Mark | None, bool]]:
    """What a file has where the checkpoint's text ends, or at its own end if sooner; and whether it has more."""
    if not checkpoint.ending:
        return None, not checkpoint.is_left_out
    if checkpoint.is_whole_archive and checkpoint.file == handle.identity():
        return checkpoint.ending, False
    read, has_more = yield from handle.up_to(checkpoint.ending[1])
    return ending_of(read), has_more
