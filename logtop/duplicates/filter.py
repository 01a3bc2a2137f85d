"""Takes the requests that are already counted out of each batch, before anything else sees it."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import groupby, pairwise
from weakref import WeakKeyDictionary

import numpy as np

from aggregators.columns.arrays import Ints, Mask
from aggregators.columns.fields import NO_TIME
from aggregators.columns.keys import valid_text
from aggregators.columns.rows import Rows
from aggregators.columns.timestamps import DAY
from logtop.client.display import plural
from logtop.client.notices import Notice, warnings
from logtop.duplicates.comparison import DISORDER, Comparison, Finding
from logtop.duplicates.counted import Counted, Lookup, Range, Spans, ranges_of
from logtop.duplicates.health_checks import health_checks
from logtop.duplicates.matching import frame_of
from logtop.duplicates.screening import with_shared_requests
from logtop.errors import InputError
from logtop.formats.reader import Chunk
from logtop.parse.batches import Position, RecordBatch
from logtop.sources.blocks import Origin, Provenance
from logtop.sources.follow.names import is_backup, is_named_as_a_log, is_rotated, log_of

#: Once a text has had so many requests of its own within another input's span, the two are compared no more.
_PROOF = 5
#: But a store's file has the requests of many inputs, so a stretch of this many rows is always compared with that.
_LONG_STRETCH = 1000
#: Where time jumps back by half of the text so far, and by a few seconds at least, another log may begin.
#: More jumps in one batch are just disorder.
_LEAST_JUMP, _MOST_JUMPS = 2, 64
#: A text that is too short to judge waits for more lines, up to so many.
_MOST_HELD = 10_000
_MOST_NOTICES = 3
_OF_KNOWN_TEXT = (Provenance.REREAD, Provenance.REPLACEMENT)


@dataclass
class _Text:
    """One origin, as far as it has been parsed."""

    comparison: Comparison
    #: The range of time whose requests had been removed from the count when it began.
    removed: Range | None
    #: The numbers of its ranges in `Spans`, by whether they are of requests that have a time.
    spans: dict[bool, int] = field(default_factory=dict)
    #: For the other ranges, how many requests of its own it has had in each.
    proof: Counter[int] = field(default_factory=Counter)
    last_time: int = NO_TIME
    #: Its lines so far, while they are too few to judge.
    held: list[Chunk] = field(default_factory=list)


@dataclass(frozen=True)
class _Stretch:
    """Some of a batch's rows that must be compared: those of one origin, up to where its time jumps back."""

    origin: Origin
    places: Ints
    #: The numbers of the ranges in `Spans` that they lie in.
    overlaps: list[int]
    is_after_a_jump: bool


class DuplicateFilter:
    """Compares text that is not plainly new with what is counted over the same span of time. For one thread.

    `lookup` gives the counted requests. A store also has the ranges of time that it has `stored`, and the pairs of
    files that earlier runs found to be `copies` of each other.
    """

    def __init__(self, lookup: Lookup, stored: Iterable[Range] = (), copies: Iterable[tuple[str, str]] = ()) -> None:
        self.lookup, self._spans = lookup, Spans(stored)
        #: For an origin, a range of time whose requests were counted and then removed. They must not come back.
        self.removed: Callable[[Origin], Range | None] = lambda origin: None
        self._copies: dict[str, set[str]] = {}
        #: The same for the logs that those files belong to, whose rotations have other names.
        self._related_logs: dict[str, set[str]] = {}
        self._texts: WeakKeyDictionary[Origin, _Text] = WeakKeyDictionary()
        for name, other in copies:
            self._note_copy(name, other, is_copy=True)
        self._too_old: Counter[str] = Counter()

    @property
    def copies(self) -> tuple[tuple[str, str], ...]:
        return tuple(sorted((name, other) for name, others in self._copies.items() for other in others if name < other))

    @property
    def notices(self) -> list[Notice]:
        return warnings(
            f"{name}: left out {plural(count, 'request')} from a time whose requests have been removed"
            for name, count in self._too_old.most_common(_MOST_NOTICES)
        )

    def apply(self, batch: RecordBatch, parse: Callable[[list[Chunk]], RecordBatch]) -> RecordBatch:
        """Gives the batch itself if all of it is new. `lookup` must know every earlier batch by now."""
        chunks: list[Chunk] = []
        for outcome in batch.chunks:
            if not (text := self._texts.get(origin := outcome.chunk.block.origin)):
                comparison = Comparison(valid_text(origin.name), origin.provenance)
                text = self._texts[origin] = _Text(comparison, self.removed(origin))
            chunks += [*text.held, outcome.chunk]
            text.held = []
        if len(chunks) > len(batch.chunks):
            batch = replace(parse(chunks), positions=batch.positions, rejects=batch.rejects)
        rows = Rows.concat([rows for rows, _ in batch.by_format])
        by_origin, is_new = _places_by_origin(batch, rows), np.ones(rows.height, np.bool_)
        for origin, places in by_origin.items():
            if origin.provenance is Provenance.REREAD and not self._texts[origin].spans and not batch.rejected:
                _check_the_zone(origin, int(rows.raw("time")[places].min()))
        stretches = [each for origin in by_origin for each in self._stretches(origin, rows, by_origin[origin], is_new)]
        if stretches:
            self._compare(stretches, rows, by_origin, is_new, batch)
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

    def _stretches(self, origin: Origin, rows: Rows, places: Ints, is_new: Mask) -> Iterator[_Stretch]:
        """Also notes the origin's times, and marks those of its requests that have been removed as not new."""
        text, times = self._texts[origin], rows.raw("time")[places]
        earlier_time, text.last_time = text.last_time, int(times[-1])
        for each in (ranges := ranges_of(times)):
            self._note_times(origin, each)
        if origin.provenance is Provenance.NEW:
            return
        text.comparison.originals |= self._copies.get(text.comparison.name, set())
        text.comparison.related_logs = self._related_logs.get(log_of(text.comparison.name), set())
        if (removed := text.removed) and (is_old := (times >= max(1, removed[0])) & (times <= removed[1])).any():
            self._too_old += {origin.name: int(is_old.sum()) * (origin.provenance is not Provenance.REREAD)}
            is_new[places[is_old]], places, times = False, places[~is_old], times[~is_old]
        if not len(places) or not any(set(self._spans.overlapping(each)) - {*text.spans.values()} for each in ranges):
            return
        steps = np.diff(times.astype(np.int64), prepend=earlier_time)
        jumps = np.flatnonzero((steps < -_LEAST_JUMP) & (times != NO_TIME))
        lengths = times[jumps] - steps[jumps] - (origin.times[0] if origin.times else 0)
        jumps = jumps[-steps[jumps] > np.minimum(DISORDER, lengths / 2)]
        starts = set(jumps.tolist()) if len(jumps) <= _MOST_JUMPS else set()
        for start, end in pairwise(sorted({0, *starts, len(places)})):
            if start in starts or len(jumps) > _MOST_JUMPS:
                text.proof.clear()
            if overlaps := self._overlaps(text, times[start:end]):
                yield _Stretch(origin, places[start:end], overlaps, start in starts)

    def _note_times(self, origin: Origin, times: Range) -> None:
        text, is_timed = self._texts[origin], times[0] != NO_TIME
        if is_timed in text.spans:
            self._spans.widen(text.spans[is_timed], times)
        else:
            text.spans[is_timed] = self._spans.add(text.comparison.name, times)
        if is_timed:
            first, last = origin.times or times
            origin.times = min(first, times[0]), max(last, times[1])

    def _overlaps(self, text: _Text, times: Ints) -> list[int]:
        """The ranges of other inputs that requests of these times must be compared with."""
        originals, first = text.comparison.originals, min(text.spans.values())
        is_continued = text.comparison.provenance is Provenance.CONTINUED

        def matters(number: int, is_timed: bool) -> bool:
            name = self._spans.names[number]
            if number >= first:  # it began later, and so has been compared with this one
                return name in originals and number not in text.spans.values()
            if originals and (name is None or name in originals):
                return True
            if is_continued and not text.comparison.related_logs:  # it has been its own log so far
                return (
                    is_timed
                    and (name is None or log_of(name) == log_of(text.comparison.name))
                    and not text.proof[number]
                )
            return text.proof[number] < _PROOF or (name is None and len(times) >= _LONG_STRETCH)

        ranges = ranges_of(times)
        return [
            number for each in ranges for number in self._spans.overlapping(each) if matters(number, each[0] != NO_TIME)
        ]

    def _compare(
        self, stretches: list[_Stretch], rows: Rows, by_origin: dict[Origin, Ints], is_new: Mask, batch: RecordBatch
    ) -> None:
        """Marks the duplicates in each stretch as not new."""
        order, is_sought = np.zeros(rows.height, np.int64), np.zeros(rows.height, np.bool_)
        for number, (origin, places) in enumerate(by_origin.items()):
            order[places] = number
            # Health checks can show a file to be a copy only where its name says the same.
            is_sought[places] = is_rotated(origin.name) or not is_named_as_a_log(origin.name)
        is_telling, times = ~health_checks(rows, order), rows.raw("time")
        is_sought |= is_telling
        unknown = [each for each in stretches if not self._needs_a_close_look(each.origin)]
        found = with_shared_requests([each.places for each in unknown], rows, order, is_sought, self.lookup)
        candidates = {unknown[number].origin for number in found}
        for origin, group in groupby(stretches, lambda each: each.origin):
            text, own, places = self._texts[origin], list(group), by_origin[origin]
            if origin in candidates or self._needs_a_close_look(origin):
                earlier = rows.take(np.flatnonzero(is_new & (order < order[places[0]])))
                chunks = [each.chunk for each in batch.chunks if each.chunk.block.origin is origin]
                may_wait = sum(len(each.places) for each in own) == len(places) <= _MOST_HELD
                self._mark_duplicates(own, rows, earlier, chunks, is_new, ~is_telling, may_wait=may_wait)
            if not text.comparison.originals and not text.held:
                telling = np.sort(times[own[-1].places[is_telling[own[-1].places]]])
                firsts, lasts = self._spans.ranges[own[-1].overlaps].T
                counts = np.maximum(1, telling.searchsorted(lasts, "right") - telling.searchsorted(firsts))
                text.proof.update(dict(zip(own[-1].overlaps, counts.tolist(), strict=True)))

    def _needs_a_close_look(self, origin: Origin) -> bool:
        return bool(self._texts[origin].comparison.originals) or origin.provenance in _OF_KNOWN_TEXT

    def _mark_duplicates(
        self,
        stretches: list[_Stretch],
        rows: Rows,
        earlier: Rows,
        chunks: list[Chunk],
        is_new: Mask,
        is_check: Mask,
        *,
        may_wait: bool,
    ) -> None:
        """For the stretches of one origin. `earlier` are the new rows of those before it in the batch."""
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
        """The original must know too, since it may yet get lines that the copy had first."""
        change = set.add if is_copy else set.discard
        for text in self._texts.values():
            if text.comparison.name == other:
                change(text.comparison.originals, name)
        if log_of(other) != log_of(name) or is_backup(other) != is_backup(name):  # a rotation's name does not last
            for one, two in ((name, other), (other, name)):
                change(self._copies.setdefault(one, set()), two)
                change(self._related_logs.setdefault(log_of(one), set()), log_of(two))

    def _note_outcome(self, origin: Origin, times: Ints, is_new: Mask) -> None:
        text, comparison = self._texts[origin], self._texts[origin].comparison
        origin.has_duplicates |= not is_new.all()
        origin.is_copy = not is_new[-1] and bool(text.held or comparison.originals - {comparison.name})
        if is_new.any():
            comparison.added_until = max(comparison.added_until or 0, int(times[is_new].max()))


def _check_the_zone(origin: Origin, first: int) -> None:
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
