"""Takes the requests that are already counted out of each batch, before anything else sees it."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from weakref import WeakKeyDictionary

import numpy as np

from aggregators.columns.arrays import Ints, Mask
from aggregators.columns.keys import valid_text
from aggregators.columns.rows import Rows
from aggregators.columns.timestamps import DAY
from logtop.client.display import plural
from logtop.client.notices import Notice, warnings
from logtop.duplicates.comparison import Comparison, Finding
from logtop.duplicates.copies import KnownCopies
from logtop.duplicates.counted import Counted, Lookup, Range, ranges_of
from logtop.duplicates.health_checks import health_checks
from logtop.duplicates.matching import frame_of
from logtop.duplicates.replays import Replays
from logtop.duplicates.screening import with_shared_requests
from logtop.duplicates.stretches import Spans, Stretch, StretchFinder
from logtop.duplicates.tombstones import Tombstones, were_erased
from logtop.errors import InputError
from logtop.formats.reader import Chunk
from logtop.parse.batches import Position, RecordBatch
from logtop.sources.blocks import Origin, Provenance
from logtop.sources.follow.names import is_named_as_a_log, is_rotated, log_of

#: A text that is too short to judge waits for more lines, up to so many.
_MOST_HELD = 10_000
_MOST_NOTICES = 3
_FEW_STRETCHES = 3
_OF_KNOWN_TEXT = (Provenance.REREAD, Provenance.REPLACEMENT)
_REPEATING = (Provenance.REREAD, Provenance.REPLAY)


@dataclass
class _Text:
    """One origin, as far as it has been parsed."""

    comparison: Comparison
    finder: StretchFinder
    #: The range of time whose requests had been removed from the count when it began.
    removed: Range | None
    #: Its lines so far, while they are too few to judge.
    held: list[Chunk] = field(default_factory=list)


class DuplicateFilter:
    """Compares text that is not plainly new with what is counted over the same span of time. For one thread.

    `lookup` gives the counted requests. A store also has the ranges of time that it has `stored`, and the pairs of
    files that earlier runs found to be `copies` of each other.
    """

    def __init__(self, lookup: Lookup, stored: Iterable[Range] = (), copies: Iterable[tuple[str, str]] = ()) -> None:
        self.lookup, self._spans = lookup, Spans(stored)
        #: For an origin, a range of time whose requests were counted and then removed. They must not come back.
        self.removed: Callable[[Origin], Range | None] = lambda origin: None
        #: Those of the requests that were erased, which must not come back either.
        self.tombstones: Sequence[Tombstones] = ()
        self._copies, self.replays = KnownCopies(copies), Replays()
        self._texts: WeakKeyDictionary[Origin, _Text] = WeakKeyDictionary()
        self._too_old: Counter[str] = Counter()

    @property
    def copies(self) -> tuple[tuple[str, str], ...]:
        """The pairs of files that are known to be copies of each other, for a store to keep."""
        return self._copies.pairs

    @property
    def notices(self) -> list[Notice]:
        """Gaps between the runs of commands, and warnings about requests whose time has been pruned."""
        return self.replays.notices + warnings(
            f"{name}: left out {plural(count, 'request')} from a time whose requests have been removed"
            for name, count in self._too_old.most_common(_MOST_NOTICES)
        )

    def apply(self, batch: RecordBatch, parse: Callable[[list[Chunk]], RecordBatch]) -> RecordBatch:
        """Returns the batch without its duplicates. By now `lookup` must know the requests of every earlier batch.

        `parse` is used when lines that were held back from an earlier batch have to be parsed again.
        """
        chunks: list[Chunk] = []
        for outcome in batch.chunks:
            if not (text := self._texts.get(origin := outcome.chunk.block.origin)):
                comparison = Comparison(valid_text(origin.name), origin.provenance)
                text = self._texts[origin] = _Text(
                    comparison, StretchFinder(self._spans, comparison), self.removed(origin)
                )
            chunks += [*text.held, outcome.chunk]
            text.held = []
        if len(chunks) > len(batch.chunks):
            batch = replace(parse(chunks), positions=batch.positions, rejects=batch.rejects)
        rows = Rows.concat([rows for rows, _ in batch.by_format])
        by_origin, is_new = _places_by_origin(batch, rows), np.ones(rows.height, np.bool_)
        for origin, places in by_origin.items():
            is_first_batch = not self._texts[origin].finder.own_ranges
            if origin.provenance is Provenance.REREAD and is_first_batch and not batch.rejected:
                _check_time_zone(origin, int(rows.raw("time")[places].min()))
        stretches = [each for origin in by_origin for each in self._stretches(origin, rows, by_origin[origin], is_new)]
        if stretches:
            self._compare(stretches, rows, by_origin, is_new, batch)
        self._mark_replays(rows, by_origin, is_new)
        for origin, places in by_origin.items():
            self._note_outcome(origin, rows.raw("time")[places], is_new[places])
        # The lines that cannot be read in a copy were rejected in its original too.
        repeated = {
            origin
            for origin in batch.positions
            if origin.provenance is Provenance.REREAD
            or (not is_new[by_origin[origin]].all() if origin in by_origin else origin.is_copy)
        }
        if is_new.all() and not (repeated and batch.rejected):
            return batch
        waiting = {origin: Position() for origin in batch.positions if self._texts[origin].held}
        return replace(batch.without(~is_new, repeated), positions=batch.positions | waiting)

    def _stretches(self, origin: Origin, rows: Rows, places: Ints, is_new: Mask) -> Iterator[Stretch]:
        """Yields an origin's stretches to compare, and marks its requests that were pruned or erased as not new."""
        text, times = self._texts[origin], rows.raw("time")[places]
        text.finder.note_times(origin, times)
        if (is_erased := were_erased(rows, places, self.tombstones)).any():
            is_new[places[is_erased]], places, times = False, places[~is_erased], times[~is_erased]
        if origin.provenance is Provenance.NEW:
            return
        text.comparison.originals |= self._copies.files.get(text.comparison.name, set())
        text.comparison.related_logs = self._copies.logs.get(log_of(text.comparison.name), set())
        if (removed := text.removed) and (is_old := (times >= max(1, removed[0])) & (times <= removed[1])).any():
            self._too_old += {origin.name: int(is_old.sum()) * (origin.provenance not in _REPEATING)}
            is_new[places[is_old]], places, times = False, places[~is_old], times[~is_old]
        if origin.provenance is not Provenance.REPLAY:
            yield from text.finder.find(origin, places, times)

    def _mark_replays(self, rows: Rows, by_origin: dict[Origin, Ints], is_new: Mask) -> None:
        """Marks as not new what commands repeat. Each is compared only with itself, and so needs no evidence."""
        is_earlier = np.zeros(rows.height, np.bool_)
        for origin, places in by_origin.items():
            if origin.provenance is Provenance.REPLAY:
                earlier = rows.take(np.flatnonzero(is_earlier & is_new))
                is_new[places] = ~self.replays.repeated(origin, rows, places, ~is_new[places], self.lookup, earlier)
                is_earlier[places] = True

    def _compare(
        self, stretches: list[Stretch], rows: Rows, by_origin: dict[Origin, Ints], is_new: Mask, batch: RecordBatch
    ) -> None:
        """Marks the duplicates in each stretch as not new."""
        order, is_searched = np.zeros(rows.height, np.int64), np.zeros(rows.height, np.bool_)
        for number, (origin, places) in enumerate(by_origin.items()):
            order[places] = number
            # Health checks count as evidence of a copy only in a file whose name suggests one too.
            is_searched[places] = is_rotated(origin.name) or not is_named_as_a_log(origin.name)
        is_evidence, times = ~health_checks(rows, order), rows.raw("time")
        is_searched |= is_evidence
        unknown = [each for each in stretches if not self._skips_screening(each.origin)]
        found = with_shared_requests([each.places for each in unknown], rows, order, is_searched, self.lookup)
        candidates = {unknown[number].origin for number in found}
        for origin, group in groupby(stretches, lambda each: each.origin):
            text, own, places = self._texts[origin], list(group), by_origin[origin]
            if origin in candidates or self._skips_screening(origin):
                earlier = rows.take(np.flatnonzero(is_new & (order < order[places[0]])))
                chunks = [each.chunk for each in batch.chunks if each.chunk.block.origin is origin]
                may_wait = sum(len(each.places) for each in own) == len(places) <= _MOST_HELD
                self._mark_duplicates(own, rows, earlier, chunks, is_new, ~is_evidence, may_wait=may_wait)
            if not text.comparison.originals and not text.held:
                text.finder.note_no_copy(own[-1], times[own[-1].places[is_evidence[own[-1].places]]])

    def _skips_screening(self, origin: Origin) -> bool:
        """Whether an origin is so likely to have duplicates that a sample could not clear it."""
        return bool(self._texts[origin].comparison.originals) or origin.provenance in _OF_KNOWN_TEXT

    def _mark_duplicates(
        self,
        stretches: list[Stretch],
        rows: Rows,
        earlier: Rows,
        chunks: list[Chunk],
        is_new: Mask,
        is_check: Mask,
        *,
        may_wait: bool,
    ) -> None:
        """Compares the stretches of one origin. `earlier` are the new rows of the origins before it in the batch."""
        text = self._texts[stretches[0].origin]
        comparison, before = text.comparison, set(text.comparison.originals)
        counted = [Counted(self.lookup, ranges_of(rows.raw("time")[each.places]), [earlier]) for each in stretches]
        findings, originals = [], []
        for stretch, others in zip(stretches, counted, strict=True):
            finding = comparison.judge(rows, stretch.places, is_check, others, is_after_a_jump=stretch.is_after_a_jump)
            findings.append(finding)
            originals.append(set(comparison.originals))
        for other in comparison.originals ^ before:
            self._note_copy(comparison.name, other, is_copy=other in comparison.originals)
        if Finding.PERHAPS_A_COPY in findings and {Finding.COPY, Finding.OWN_REQUESTS}.isdisjoint(findings):
            text.held = chunks if may_wait else []
        # Among many stretches that are no copy, as in a shuffled file, a short one may match by chance.
        if findings.count(Finding.OWN_REQUESTS) > _FEW_STRETCHES and not (before or any(originals)):
            return
        # In a join of several logs, a stretch that proves nothing by itself is a copy like the others.
        is_join = any(each.is_after_a_jump for each in stretches) and comparison.provenance is not Provenance.REREAD
        is_join &= bool(before) or not {Finding.COPY, Finding.PERHAPS_A_COPY}.isdisjoint(findings)
        for stretch, others, finding, among in zip(stretches, counted, findings, originals, strict=True):
            is_of_any = finding is Finding.PERHAPS_A_COPY or (finding is Finding.HEALTH_CHECKS and is_join)
            if text.held:
                is_new[stretch.places] = False
            elif is_of_any or among:
                is_new[stretch.places] = ~comparison.duplicates(
                    frame_of(rows, stretch.places),
                    others,
                    () if is_of_any else among,
                    is_after_a_jump=stretch.is_after_a_jump,
                    may_be_cut=stretch is stretches[-1] and chunks[-1].block.omitted < 0,
                )

    def _note_copy(self, name: str, other: str, *, is_copy: bool) -> None:
        """Records a pair. The original must know of it too, since it may yet get lines that the copy had first."""
        change = set.add if is_copy else set.discard
        for text in self._texts.values():
            if text.comparison.name == other:
                change(text.comparison.originals, name)
        self._copies.note(name, other, is_copy=is_copy)

    def _note_outcome(self, origin: Origin, times: Ints, is_new: Mask) -> None:
        text, comparison = self._texts[origin], self._texts[origin].comparison
        origin.has_duplicates |= not is_new.all()
        origin.is_copy = not is_new[-1] and bool(text.held or comparison.originals - {comparison.name})
        if is_new.any():
            comparison.added_until = max(comparison.added_until or 0, int(times[is_new].max()))


def _check_time_zone(origin: Origin, first: int) -> None:
    """Raises InputError if a text that is read again now begins in another time zone. None of it would be known."""
    shift = abs(first - origin.times[0]) if origin.times else 0
    if 0 < shift <= DAY and shift % 900 == 0:
        raise InputError(f"{origin.name}: it was stored in another time zone. Run this with the same TZ as then.")


def _places_by_origin(batch: RecordBatch, rows: Rows) -> dict[Origin, Ints]:
    """Each origin's rows in the order of its lines, if it has any."""
    origins = list(dict.fromkeys(outcome.chunk.block.origin for outcome in batch.chunks))
    places = np.arange(rows.height) if len(batch.by_format) == 1 else np.argsort(rows["line"], kind="stable")
    if len(origins) == 1:
        return {origins[0]: places} if rows.height else {}
    ends = rows["line"][places].searchsorted(np.cumsum([outcome.line_count for outcome in batch.chunks]))
    parts: dict[Origin, list[Ints]] = {}
    for outcome, part in zip(batch.chunks, np.split(places, ends[:-1]), strict=True):
        if len(part):
            parts.setdefault(outcome.chunk.block.origin, []).append(part)
    return {origin: np.concatenate(each) for origin, each in parts.items()}
