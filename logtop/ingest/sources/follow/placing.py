"""Decides what each file of a scan holds: more of a known generation, a copy of one, or new text."""

import os
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from logtop.client.display import plural
from logtop.errors import InputError
from logtop.ingest.sources.blocks import Block
from logtop.ingest.sources.follow import lineage
from logtop.ingest.sources.follow.checksums import Checksums
from logtop.ingest.sources.follow.fingerprint import EDGE, Fingerprint, Likeness
from logtop.ingest.sources.follow.gaps import Gaps
from logtop.ingest.sources.follow.generation import Generation
from logtop.ingest.sources.follow.handle import Handle
from logtop.ingest.sources.follow.lineage import Relation, Verdict
from logtop.ingest.sources.follow.names import is_draft_of
from logtop.ingest.sources.follow.reading import SETTLE, GenerationReader, Steps
from logtop.ingest.sources.follow.registry import Family, Registry, families_of
from logtop.ingest.sources.follow.scan import Inode, Scans, Sighting, Signature
from logtop.ingest.sources.follow.tail import skip_shared, skip_to_tail
from logtop.ingest.sources.journal import Journal
from logtop.ingest.sources.paths import unreadable


@dataclass(eq=False)
class _Undecided:
    """A file that is not being read, because it is not yet clear what it holds."""

    signature: Signature
    since: float
    #: The generation that it resembles. It is judged again once that one's own files are gone.
    waits_on: Generation | None = None
    #: How many of its first bytes were that generation's, if it is a plain file under another name.
    shared: int = 0
    #: The file has been opened again since, so any damage noted in it may be mended.
    is_outdated: bool = False


class Placer:
    """Gives each sighted file its generation, and has what is new in it read."""

    def __init__(
        self,
        reader: GenerationReader,
        known: Registry,
        scans: Scans,
        gaps: Gaps,
        journal: Journal | None,
        tail_lines: int | None,
        now: Callable[[], float],
    ) -> None:
        self._reader, self._known, self._scans, self._gaps, self._journal = reader, known, scans, gaps, journal
        self._tail_lines, self._now = tail_lines, now
        self._checksums = Checksums(gaps)
        self._undecided: dict[Inode, _Undecided] = {}
        #: When each log had last been written at the start, by its file system's clock. What is older is history.
        self._began_ns: dict[Family, int] = {}
        self.is_at_start = True
        #: Rotations from before the watch are to be read too.
        self.wants_history = False
        self.tail_notes: dict[str, None] = {}

    def forget_the_vanished(self) -> None:
        sightings = self._scans.latest.sightings
        self._undecided = {inode: state for inode, state in self._undecided.items() if inode in sightings}

    def unread_size(self, sighting: Sighting) -> int:
        if known := self._known.by_inode.get(sighting.inode):
            return max(0, sighting.signature[0] - known.read.length) if known.handle else 0
        return (
            sighting.signature[0]
            if (sighting.is_asked or self.wants_history) and sighting.inode not in self._undecided
            else 0
        )

    def place_all(self) -> Steps:
        """Those of the latest scan."""
        yield from self._checksums.check(self._scans.latest.sightings.values(), is_at_start=self.is_at_start)
        yield from self._take_in_sightings()
        self.is_at_start = False

    def _take_in_sightings(self) -> Steps:
        # Live names before rotations, and plain files before their archives.
        sightings = sorted(self._scans.latest.sightings.values(), key=lambda seen: (not seen.is_live, len(seen.path)))
        # Inodes are reused, so first check that each known file that changed still holds what was read from it.
        for sighting in filter(self._has_changed_while_closed, sightings):
            with self._opened(sighting) as handle:
                yield from self._resume(sighting, handle) if handle else ()
        if journal := self._journal:
            yield from journal.assign(list(filter(self._is_to_be_judged, sightings)), self._known)
            if self.is_at_start:
                yield from journal.look_for_edits(sightings if self._reader.encoding == "utf-8" else ())
                journal.note_the_start(sightings)
            sightings.sort(key=journal.turn_of)
        put_off: list[Sighting] = []  # filled by the first pass, for the second
        for batch, second_chances in ((sightings, put_off), (put_off, None)):
            for sighting in filter(self._is_to_be_judged, batch):
                state = self._undecided.get(sighting.inode)
                with self._opened(sighting) as handle:
                    yield from self._place(sighting, handle, state, second_chances) if handle else ()

    def _has_changed_while_closed(self, sighting: Sighting) -> bool:
        known = self._known.by_inode.get(sighting.inode)
        if not known or (known.handle and known.handle.inode == sighting.inode):
            return False
        return known.holders[sighting.inode] != sighting.signature or (known.is_live and not known.was_live)

    def _is_to_be_judged(self, sighting: Sighting) -> bool:
        if sighting.inode in self._checksums.damaged:
            return False
        if not (undecided := self._undecided.get(sighting.inode)):
            return sighting.inode not in self._known.by_inode and not sighting.is_stray
        if sighting.is_live and not undecided.signature[0]:
            return True
        if not undecided.waits_on:
            return undecided.signature != sighting.signature
        # A large copy under way is not compared again at every poll.
        has_changed = undecided.signature != sighting.signature and self._now() - undecided.since >= 1
        return has_changed or not undecided.waits_on.own_paths

    @contextmanager
    def _opened(self, sighting: Sighting) -> Iterator[Handle | None]:
        handle = None
        try:
            try:
                handle = Handle(sighting.path)
            except FileNotFoundError:
                pass
            except OSError as error:
                if sighting.is_asked or sighting.inode in self._known.by_inode or not self._is_history(sighting):
                    self._scans.unreadable[sighting.inode] = str(unreadable(sighting.path, error))
            else:
                self._scans.unreadable.pop(sighting.inode, None)
                if state := self._undecided.pop(sighting.inode, None):
                    state.is_outdated = True
            yield handle if handle and handle.inode == sighting.inode else None
        except OSError as error:
            self._scans.unreadable[sighting.inode] = str(unreadable(sighting.path, error))
        finally:
            if handle and not any(generation.handle is handle for generation in self._known.open):
                handle.close()

    def _resume(self, sighting: Sighting, handle: Handle) -> Steps:
        """Reads on in a known file that changed while closed, or lets go of it if it now holds other text."""
        known = self._known.by_inode[sighting.inode]
        is_plain = not handle.is_archive
        has_come_into_use = sighting.is_live and not known.cutter
        if sighting.inode in known.copies and is_plain:  # someone has written to a copy
            state = _Undecided((-1, 0), 0, known, min(known.read.length, (known.holders[sighting.inode] or (0,))[0]))
            self._known.unlink(known, sighting.inode)
            yield from self._place(sighting, handle, state, None)
            return
        # With sequels, what follows our bytes may have been counted: a later version may have reused the inode.
        may_read_on = is_plain and known.read.length and not has_come_into_use and not known.sequels
        if may_read_on and known.read.is_still_in(handle.descriptor):
            yield from self._adopt(known, sighting, handle, has_more=True)
        else:
            is_truncated = is_plain and known.was_live and sighting.is_live and known.read.length > 0
            self._reader.lose(known, sighting.inode, is_truncated=is_truncated)

    def _place(
        self, sighting: Sighting, handle: Handle, earlier: _Undecided | None, put_off: list[Sighting] | None
    ) -> Steps:
        """Finds the generation that a file holds, or begins one, and reads what is new in it."""
        beginning = handle.beginning()
        if not beginning.head and not (sighting.is_live and handle.is_plain_for_sure):
            self._undecided[sighting.inode] = _Undecided(sighting.signature, self._now())
            try:
                yield from ([] for _ in handle.text())
            except InputError as error:
                self._note_damage(sighting, error)
            return
        claim = self._journal and self._journal.claim(sighting, handle)
        if self._journal and claim and not self._journal.has_rival(claim):
            yield from self._start(sighting, handle, beginning)
            return
        verdict = yield from self._judge(sighting, handle, beginning.head)
        if not (original := verdict.of):
            if earlier and earlier.waits_on and earlier.waits_on.read.begins_like(beginning.head):  # a copy, added to
                yield from self._start(sighting, handle, beginning, earlier.waits_on, earlier.shared)
            else:
                yield from self._start(sighting, handle, beginning)
            return
        is_successor = lineage.takes_the_place_of(sighting, handle, original, self._known)
        is_stranger = lineage.is_stranger_to(sighting, original, self._known)
        # Only the start of a skipped rotation was read, so every copy of it would seem longer.
        has_more = verdict.likeness is Likeness.LONGER and bool(original.cutter)
        if put_off is not None and (is_successor or verdict.relation is Relation.PART):
            put_off.append(sighting)  # another file of this scan may have a better claim
            self._undecided |= {sighting.inode: replace(earlier, signature=(-1, 0), since=-1)} if earlier else {}
        elif has_more and (original.handle or (is_stranger and original.own_paths)) and original.survives:
            # The original may still grow, so the longer file becomes a generation of its own.
            yield from self._start(sighting, handle, beginning, original, original.read.length if is_stranger else 0)
        elif verdict.relation is Relation.UNSURE or (is_successor and verdict.relation is Relation.PART):
            waits_on = original if original.own_paths else None
            shared = sighting.signature[0] if is_stranger and not handle.is_archive else 0
            self._undecided[sighting.inode] = _Undecided(sighting.signature, self._now(), waits_on, shared)
        else:
            if (is_successor or has_more) and original.handle:
                self._known.unlink(original, original.handle.inode)
                self._known.release(original).close()
            if is_stranger and not has_more:
                original.copies.add(sighting.inode)
            yield from self._adopt(original, sighting, handle, has_more=has_more or is_successor)

    def _judge(self, sighting: Sighting, handle: Handle, head: bytes) -> Generator[list[Block] | None, None, Verdict]:
        is_at_start = self.is_at_start and not (self._journal and self._journal.may_be_a_copy(sighting, head))
        while True:
            originals = lineage.possible_originals(sighting, handle, head, self._known, is_at_start=is_at_start)
            verdict = yield from lineage.judge(handle, originals if head else ())
            if is_at_start and not verdict.is_unfinished and sighting.is_asked:
                return Verdict(Relation.NEW)  # as in batch, equal or not
            if not verdict.of or not verdict.of.handle or verdict.likeness is not Likeness.LONGER:
                return verdict
            # It has more than we read from the original, which may have grown meanwhile.
            length = verdict.of.read.length
            yield from self._reader.read_on(verdict.of)
            if verdict.of.handle and verdict.of.read.length == length:
                return verdict

    def _is_history(self, sighting: Sighting) -> bool:
        """Whether the file was last written before the watch, or its store, began."""
        if self._journal and self._journal.is_newer_than_the_store(sighting):
            return False
        return self.is_at_start or sighting.signature[1] < self._began_ns.get(families_of(sighting.path)[0], 0)

    def _start(
        self,
        sighting: Sighting,
        handle: Handle,
        beginning: Fingerprint,
        original: Generation | None = None,
        shared: int = 0,
    ) -> Steps:
        """Begins a generation. Its first `shared` bytes have been counted in `original`."""
        tail_lines = self._tail_lines if self.is_at_start else None
        if self.is_at_start and sighting.is_live:
            self._began_ns |= dict.fromkeys(families_of(sighting.path), sighting.signature[1])
        elif not sighting.is_live and not self._is_history(sighting):
            self._gaps.suspect_deleted_rotations(self._known.relatives(sighting.path))
        generation = self._reader.begin(sighting.path, is_required=sighting.is_required and self.is_at_start)
        is_before_tail = tail_lines is not None and (handle.is_archive or not sighting.is_live)
        claim = self._journal.claim(sighting, handle) if self._journal else None
        is_history = claim.bookmark.is_left_out if claim else self._is_history(sighting)
        if is_before_tail or (not sighting.is_asked and is_history and not self.wants_history):
            generation.cutter, generation.read = None, beginning
            if sighting.is_asked:
                self.tail_notes["rotated and compressed files are left out (--tail)"] = None
        elif tail_lines is not None and skip_to_tail(generation, handle.descriptor, tail_lines, self._reader.encoding):
            self._reader.backlog -= generation.read.length
            where = f"{plural(tail_lines, 'line')} from the end" if tail_lines else "at the end"
            self.tail_notes[f"counting began {where} (--tail)"] = None
        elif not claim and original and shared >= (1 if is_draft_of(sighting.path, original.log_name) else EDGE):
            # Between unrelated names a short likeness may be chance, as with two servers' first health checks.
            self._known.add_sequel(original, generation)
            yield from skip_shared(generation, handle, shared)
        if self._journal and claim:
            shared = min(shared, original.cutter.whole_lines_end) if original and original.cutter else 0
            self._journal.resume(generation, handle, claim, shared, self._reader.encoding)
        elif self._journal:
            self._journal.follow(generation, sighting.path, original)
        yield from self._adopt(generation, sighting, handle, has_more=True, is_judged=bool(beginning.head))
        if claim and claim.is_kin and claim.bookmark.is_open and claim.bookmark.path != os.path.abspath(sighting.path):
            self._gaps.suspect_lost_rotation(generation, lambda: self._scans.latest.sightings.values(), delay=0)
        if self.is_at_start and generation.read.length == sighting.signature[0]:
            generation.changed_at -= max(0.0, time.time() - sighting.signature[1] / 1e9)

    def _adopt(
        self, generation: Generation, sighting: Sighting, handle: Handle, *, has_more: bool, is_judged: bool = True
    ) -> Steps:
        """Records that a file holds the generation, and reads whatever more it has."""
        self._known.link(generation, sighting)
        generation.was_live |= generation.is_live
        if not generation.cutter or generation.handle or not has_more:
            return
        if not handle.is_archive:
            self._known.hold(generation, handle)
            yield from self._reader.read_on(generation, is_judged=is_judged)
            return
        try:
            yield from self._reader.read_archive(generation, handle)
        except InputError as error:
            self._known.unlink(generation, sighting.inode)
            self._undecided[sighting.inode] = _Undecided(sighting.signature, self._now())
            self._note_damage(sighting, error, generation)

    def _note_damage(self, sighting: Sighting, error: InputError, begun: Generation | None = None) -> None:
        """An archive that is still being written looks the same, so this is a gap only if it stays as it is."""
        if self.is_at_start and sighting.is_required:
            raise error
        reason = str(error).removeprefix(f"{sighting.path}: ").partition(". ")[0]
        state = self._undecided[sighting.inode]

        def is_read_after_all() -> bool:
            return state.is_outdated or (begun is not None and not begun.has_no_holder())

        if sighting.is_asked or not self._is_history(sighting):
            self._gaps.suspect(
                sighting.path, reason, lambda: self._undecided.get(sighting.inode) is state, is_read_after_all, SETTLE
            )
