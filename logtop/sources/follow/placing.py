"""Decides for each file of a scan whether it is the rest of a known text, or is to be read from the top.

Only a log's own files go on from its checkpoints. Any other may be a copy, or a second server's log that begins alike.
Bytes cannot tell those apart, so it is read whole, and `logtop.duplicates` compares its requests.
"""

import os
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace

from logtop.errors import InputError
from logtop.sources.blocks import Block, Provenance
from logtop.sources.checkpoints import Checkpoint, Mark, ending_of
from logtop.sources.follow.checksums import Checksums
from logtop.sources.follow.fingerprint import Fingerprint
from logtop.sources.follow.gaps import Gaps
from logtop.sources.follow.generation import Generation
from logtop.sources.follow.handle import Handle
from logtop.sources.follow.names import is_backup, is_named_as_a_log, without_archive_suffix
from logtop.sources.follow.reading import SETTLE, GenerationReader, Steps
from logtop.sources.follow.registry import Registry
from logtop.sources.follow.scan import Inode, ScannedFile, Scans, Signature
from logtop.sources.follow.starting import Starter
from logtop.sources.follow.tracker import CheckpointTracker
from logtop.sources.paths import unreadable

#: Steps that end with an answer.
Test = Generator[list[Block] | None, None, bool]


@dataclass(eq=False)
class _Waiting:
    """A file that is not being read: it is empty or damaged, or a rotation may be at work on it."""

    signature: Signature
    #: The generation that it begins like. It is looked at again once that has lost its file, or at `due`.
    original: Generation | None = None
    due: float = float("inf")


class Placer:
    """Gives each sighted file its generation, and has what is new in it read."""

    def __init__(
        self,
        reader: GenerationReader,
        known: Registry,
        scans: Scans,
        gaps: Gaps,
        tracker: CheckpointTracker,
        starter: Starter,
        now: Callable[[], float],
    ) -> None:
        self._reader, self._known, self._scans, self._gaps, self._tracker = reader, known, scans, gaps, tracker
        self._starter, self._now = starter, now
        self._checksums = Checksums(gaps)
        self._waiting: dict[Inode, _Waiting] = {}
        #: In this scan: the checkpoints that each file has not matched, and the generations that are new or rotated.
        self._misfits: set[tuple[Inode, str]] = set()
        self._fresh: set[Generation] = set()

    def unread_size(self, scanned: ScannedFile) -> int:
        if known := self._known.by_inode.get(scanned.inode):
            return max(0, scanned.signature[0] - known.read.length) if known.handle else 0
        is_wanted = (scanned.is_asked or self._starter.wants_history) and scanned.inode not in self._waiting
        return scanned.signature[0] if is_wanted else 0

    def place_all(self) -> Steps:
        """Those of the latest scan."""
        seen, known = self._scans.latest.scanned_files, self._known.by_inode
        self._waiting = {inode: state for inode, state in self._waiting.items() if inode in seen}
        self._misfits, self._fresh = set(), {each for each in self._known if each.was_live and not each.is_live}
        yield from self._checksums.check(seen.values(), is_at_start=self._starter.is_at_start)
        scanned_files = sorted(
            seen.values(),
            key=lambda each: _rank(each, is_known=each.inode in known or self._tracker.knows_the_log(each)),
        )
        if self._tracker.reads_again:  # or lines that a log repeats across a rotation would pass for restored
            scanned_files.sort(key=lambda each: each.signature[1])
        if self._starter.is_at_start:
            self._tracker.note_the_start(scanned_files)
        for generation in [each for each in self._fresh if each.is_placed]:
            self._gaps.candidate_missing_number(generation)
        yield from self._take_up_filled_files()
        # Inodes are reused, so first check that each known file that changed still holds what was read from it.
        for scanned in filter(self._has_changed_while_closed, scanned_files):
            with self._opened(scanned) as handle:
                yield from self._reopen(scanned, handle) if handle else ()
        # Known texts are read to their ends first, so that a copy is compared with all that its original has.
        new = list(filter(self._is_to_be_placed, scanned_files))
        of_known_logs = list(filter(self._tracker.knows_the_log, new))
        for scanned in dict.fromkeys([*filter(self._tracker.of_the_same_inode, new), *of_known_logs]):
            with self._opened(scanned) as handle:
                yield from self._continue(scanned, handle, handle.beginning()) if handle else ()
        if self._starter.is_at_start:
            self._note_missing_texts(scanned_files)
        unseen = list(filter(self._is_to_be_placed, of_known_logs))
        for scanned in filter(self._is_to_be_placed, new):
            with self._opened(scanned) as handle:
                yield from self._place(scanned, handle) if handle else ()
        for scanned in unseen:
            self._candidate_missing_rotations(scanned)
        self._starter.is_at_start = False

    def _take_up_filled_files(self) -> Steps:
        """The empty files that were being held open, once they have text."""
        for generation in [each for each in self._known.open if not each.is_placed]:
            if not (handle := generation.handle) or not handle.has_text:
                continue
            scanned = self._scans.latest.scanned_files.get(handle.inode)
            if scanned and not scanned.is_stray and not handle.is_deleted:
                self._known.forget(generation)  # it is placed below, like any new file
            else:
                path, generation.origin.provenance = os.path.abspath(handle.path), Provenance.UNKNOWN
                self._tracker.follow(generation, Checkpoint(log=path, path=path))
                yield from self._reader.read_on(generation)

    def _has_changed_while_closed(self, scanned: ScannedFile) -> bool:
        known = self._known.by_inode.get(scanned.inode)
        if not known or (known.handle and known.handle.inode == scanned.inode):
            return False
        return known.holders[scanned.inode] != scanned.signature or (known.is_live and not known.was_live)

    def _is_to_be_placed(self, scanned: ScannedFile) -> bool:
        if scanned.inode in self._checksums.damaged or scanned.inode in self._known.by_inode or scanned.is_stray:
            return False
        if not (waiting := self._waiting.get(scanned.inode)) or waiting.signature != scanned.signature:
            return True
        if waiting.original:
            return not waiting.original.paths or self._now() >= waiting.due
        return scanned.is_live and not waiting.signature[0]

    @contextmanager
    def _opened(self, scanned: ScannedFile) -> Iterator[Handle | None]:
        handle = None
        try:
            try:
                handle = Handle(scanned.path)
            except FileNotFoundError:
                pass
            except OSError as error:
                if scanned.inode in self._known.by_inode or self._starter.is_wanted(scanned):
                    self._scans.unreadable[scanned.inode] = str(unreadable(scanned.path, error))
            else:
                self._scans.unreadable.pop(scanned.inode, None)
            yield handle if handle and handle.inode == scanned.inode else None
        except OSError as error:
            self._scans.unreadable[scanned.inode] = str(unreadable(scanned.path, error))
        finally:
            if handle and not any(generation.handle is handle for generation in self._known.open):
                handle.close()

    def _reopen(self, scanned: ScannedFile, handle: Handle) -> Steps:
        """Reads on in a known file that changed while closed, or lets go of it if it now holds other text."""
        known = self._known.by_inode[scanned.inode]
        is_plain = bool(known.cutter and known.read.length) and not handle.is_archive
        if not known.is_placed:
            self._known.forget(known)
        elif is_plain and known.read.is_still_in(handle.descriptor):
            yield from self._read(known, scanned, handle)
        else:
            self._reader.lose(known, scanned.inode, is_truncated=is_plain and known.was_live and scanned.is_live)

    def _place(self, scanned: ScannedFile, handle: Handle) -> Steps:
        beginning = handle.beginning()
        if not beginning.head:
            yield from self._wait_for_text(scanned, handle)
        elif not (yield from self._continue(scanned, handle, beginning)):
            alike = [] if scanned.is_live else self._tracker.beginning_like(scanned, beginning)
            # Until copytruncate empties the log, its copy cannot be told from someone's backup.
            originals = filter(None, map(self._tracker.generation_of, alike))
            if not any(each.is_live and self._waits_for(each, scanned) for each in originals):
                yield from self._start(scanned, handle, beginning, alike)

    def _candidates(self, scanned: ScannedFile, beginning: Fingerprint) -> list[Checkpoint]:
        """The checkpoints that a file may go on from, the longest first. No rotation becomes the live log again."""
        tracker, path = self._tracker, os.path.abspath(scanned.path)
        moved = (each for each in tracker.of_the_same_inode(scanned) if each.begins_like(beginning))
        named = (
            each for each in tracker.beginning_like(scanned, beginning) if each.path == path or not scanned.is_live
        )
        return [
            each
            for each in sorted(dict.fromkeys([*moved, *named]), key=lambda each: each.ending or (0,), reverse=True)
            if (scanned.inode, each.id) not in self._misfits
            and not (each.is_left_out and self._starter.is_named(scanned))
            if not tracker.has_file(each) or without_archive_suffix(each.path) == without_archive_suffix(path)
        ]

    def _continue(self, scanned: ScannedFile, handle: Handle, beginning: Fingerprint) -> Test:
        """Reads on from a checkpoint that the file matches. False if there is none, and nothing to wait for."""
        for checkpoint in self._candidates(scanned, beginning):
            generation = self._tracker.generation_of(checkpoint)
            original = generation if generation and generation.paths else None
            if original and self._waits_for(original, scanned):  # gzip may be at work on it
                return True
            try:
                ending, has_more = yield from _ending_in(handle, checkpoint)
            except InputError as error:  # an archive that is cut before it has anything new
                self._wait_out_damage(scanned, error, original)
                if checkpoint.is_open and not original and not (generation and generation.handle):
                    self._gaps.note_loss(replace(checkpoint, path=os.path.abspath(scanned.path)), "damaged", SETTLE)
                return True
            # copytruncate's copy lacks the lines that were written while it was being made, which we may have read.
            is_short_copy = checkpoint.loss == "truncated" and not scanned.is_live and not is_backup(scanned.path)
            is_short_copy &= bool(ending and checkpoint.ending and ending[1] < checkpoint.ending[1])
            if (ending != checkpoint.ending and not is_short_copy) or (original and has_more):
                self._misfits.add((scanned.inode, checkpoint.id))
                continue
            if generation and not original and (is_short_copy or not generation.cutter):
                self._tracker.leave(generation)
                self._known.forget(generation)
                generation = None
            if generation:
                self._tracker.set_loss(checkpoint, "")
                yield from self._take_over(generation, scanned, handle, has_more=has_more)
            else:
                yield from self._resume(scanned, handle, replace(checkpoint, ending=ending, loss=""))
            return True
        return False

    def _take_over(self, generation: Generation, scanned: ScannedFile, handle: Handle, *, has_more: bool) -> Steps:
        """For another file that has all that was read of a generation."""
        if not has_more and (generation.paths or handle.is_archive):
            self._known.link(generation, scanned)
            return
        if generation.handle:  # that file is deleted, and has been read to its end
            self._known.unlink(generation, generation.handle.inode)
            self._known.release(generation).close()
        yield from self._read(generation, scanned, handle)

    def _waits_for(self, original: Generation, scanned: ScannedFile) -> bool:
        """Gives a rotation some time to finish, from when it last wrote to the file."""
        waiting = self._waiting.get(scanned.inode)
        if not waiting or waiting.signature != scanned.signature:
            waiting = self._waiting[scanned.inode] = _Waiting(scanned.signature, original, self._now() + SETTLE)
        return not self._starter.is_at_start and self._now() < waiting.due

    def _wait_for_text(self, scanned: ScannedFile, handle: Handle) -> Steps:
        if scanned.is_live and handle.is_plain_for_sure:
            self._reader.hold_until_placed(scanned, handle)
            return
        self._waiting[scanned.inode] = _Waiting(scanned.signature)
        try:
            yield from ([] for _ in handle.text())
        except InputError as error:
            waiting, plain_path = self._wait_out_damage(scanned, error), without_archive_suffix(scanned.path)
            if self._starter.is_wanted(scanned) and (plain_path == scanned.path or not os.path.exists(plain_path)):
                reason = str(error).removeprefix(f"{scanned.path}: ").partition(". ")[0]
                self._gaps.candidate(
                    scanned.path,
                    reason,
                    lambda: self._waiting.get(scanned.inode) is waiting,
                    lambda: scanned.inode in self._known.by_inode,
                    SETTLE,
                )

    def _wait_out_damage(self, scanned: ScannedFile, error: InputError, original: Generation | None = None) -> _Waiting:
        """An archive that is still being written looks damaged too, so it is tried again whenever it changes."""
        if self._starter.is_at_start and scanned.is_required:
            raise error
        waiting = self._waiting[scanned.inode] = _Waiting(scanned.signature, original)
        return waiting

    def _candidate_missing_rotations(self, scanned: ScannedFile) -> None:
        """For a file that a known log has got since the last look."""
        generation = self._known.by_inode.get(scanned.inode)
        if generation and generation in self._fresh and not self._tracker.is_history(scanned, is_at_start=False):
            self._gaps.candidate_missing_date(generation, scanned, self._fresh)
            if not scanned.is_live and not is_backup(scanned.path):
                self._gaps.candidate_deleted_rotations(scanned)

    def _note_missing_texts(self, scanned_files: list[ScannedFile]) -> None:
        """Those that an earlier run left open, and that no file of their log holds now."""
        asked = {os.path.abspath(scanned.path) for scanned in scanned_files if scanned.is_asked}
        for each in self._tracker:
            if each.is_open and each.offset and each.log in asked and not self._tracker.generation_of(each):
                self._gaps.note_missing(each, "gone")

    def _start(self, scanned: ScannedFile, handle: Handle, beginning: Fingerprint, alike: list[Checkpoint]) -> Steps:
        for each in self._tracker.lost:  # it may have turned up here, under any name
            with suppress(InputError):
                if each.begins_like(beginning) and (yield from _ending_in(handle, each))[0] == each.ending:
                    self._tracker.set_loss(each, "")
        self._fresh.add(generation := self._starter.start(scanned, handle, beginning, alike))
        yield from self._read(generation, scanned, handle)

    def _resume(self, scanned: ScannedFile, handle: Handle, checkpoint: Checkpoint) -> Steps:
        self._known.link(generation := self._starter.resume(scanned, handle, checkpoint), scanned)
        if checkpoint.is_open and checkpoint.path != os.path.abspath(scanned.path):
            self._fresh.add(generation)
            self._gaps.candidate_missing_number(generation)
        yield from self._read(generation, scanned, handle)

    def _read(self, generation: Generation, scanned: ScannedFile, handle: Handle) -> Steps:
        """Records that a file holds the generation, and reads whatever more it has."""
        self._waiting.pop(scanned.inode, None)
        self._known.link(generation, scanned)
        generation.was_live |= generation.is_live
        if not generation.cutter or generation.handle:
            return
        if not handle.is_archive:
            self._known.hold(generation, handle)
            yield from self._reader.read_on(generation, scanned.signature if scanned.is_live else None)
            if self._starter.is_at_start and generation.read.length == scanned.signature[0]:  # it may be at rest
                generation.changed_at -= max(0.0, time.time() - scanned.signature[1] / 1e9)
            return
        try:
            yield from self._reader.read_archive(generation, handle)
        except InputError as error:
            self._wait_out_damage(scanned, error)
            self._gaps.note_loss(self._tracker.of(generation), "damaged", SETTLE)
            self._known.unlink(generation, scanned.inode)


def _rank(scanned: ScannedFile, *, is_known: bool) -> tuple[int, ...]:
    """Originals come before their likely copies."""
    is_packed = without_archive_suffix(scanned.path) != scanned.path
    size = scanned.signature[0] if scanned.is_live else -len(scanned.path)
    return not is_known, not scanned.is_live, not is_named_as_a_log(scanned.path), is_packed, -size


def _ending_in(handle: Handle, checkpoint: Checkpoint) -> Generator[None, None, tuple[Mark | None, bool]]:
    """What a file has where the checkpoint's text ends, or at its own end if sooner; and whether it has more."""
    if not checkpoint.ending:
        return None, not checkpoint.is_left_out
    if checkpoint.is_whole_archive and checkpoint.file == handle.identity():
        return checkpoint.ending, False
    read, has_more = yield from handle.up_to(checkpoint.ending[1])
    return ending_of(read), has_more
