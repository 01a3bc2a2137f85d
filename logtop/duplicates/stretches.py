"""Finds the rows that need comparing: those whose times overlap with another input's. Usually there are none."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from aggregators.columns.arrays import Ints
from aggregators.columns.fields import NO_TIME
from logtop.duplicates.comparison import DISORDER, Comparison
from logtop.duplicates.counted import Range, ranges_of
from logtop.sources.blocks import Origin, Provenance
from logtop.sources.follow.names import log_of

#: Once a text has had so many requests of its own within another input's span, the two are compared no more.
_ENOUGH_OWN = 5
#: But a store's file has the requests of many inputs, so a stretch of this many rows is always compared with that.
_LONG_STRETCH = 1000
#: Where time jumps back by half of the text so far, and by a few seconds at least, another log may begin.
#: More jumps in one batch are just disorder.
_LEAST_JUMP, _MOST_JUMPS = 2, 64


@dataclass(frozen=True)
class Stretch:
    """Some of a batch's rows that must be compared: those of one origin, up to where its time jumps back."""

    origin: Origin
    places: Ints
    #: The numbers of the ranges in `Spans` that they lie in.
    overlaps: list[int]
    is_after_a_jump: bool


class Spans:
    """The range of times in each input so far, numbered in the order that they began.

    It starts with the ranges of a store's files. Those have no name, since they may hold requests of any input.
    """

    def __init__(self, stored: Iterable[Range] = ()) -> None:
        self.ranges = np.array(list(stored), np.int64).reshape(-1, 2)
        self.names: list[str | None] = [None] * len(self.ranges)

    def add(self, name: str, times: Range) -> int:
        """Adds an input's range, and returns its number."""
        if (number := len(self.names)) == len(self.ranges):
            self.ranges = np.pad(self.ranges, ((0, number + 1), (0, 0)))
        self.ranges[number] = times
        self.names.append(name)
        return number

    def widen(self, number: int, times: Range) -> None:
        """Extends a range to cover some more times."""
        first, last = self.ranges[number].tolist()
        self.ranges[number] = min(first, times[0]), max(last, times[1])

    def overlapping(self, times: Range) -> list[int]:
        """Returns the numbers of the ranges that share a second with this one."""
        ranges = self.ranges[: len(self.names)]
        numbers: list[int] = np.flatnonzero((ranges[:, 0] <= times[1]) & (ranges[:, 1] >= times[0])).tolist()
        return numbers


class StretchFinder:
    """Follows the times of one text, batch by batch, and picks the stretches of it that must be compared."""

    def __init__(self, spans: Spans, comparison: Comparison) -> None:
        self._spans, self._comparison = spans, comparison
        #: The numbers of its own ranges, by whether they are of requests that have a time.
        self.own_ranges: dict[bool, int] = {}
        #: For the other ranges, how many requests it has had within each that were no duplicates.
        self._own_requests: Counter[int] = Counter()
        #: The ranges of its latest batch, and its last time before that batch and in it.
        self._latest: list[Range] = []
        self._time_before = self._last_time = NO_TIME

    def note_times(self, origin: Origin, times: Ints) -> None:
        """Takes in the times of the text's next rows, and brings `origin.times` up to date."""
        self._time_before, self._last_time, self._latest = self._last_time, int(times[-1]), ranges_of(times)
        for each in self._latest:
            if (is_timed := each[0] != NO_TIME) in self.own_ranges:
                self._spans.widen(self.own_ranges[is_timed], each)
            else:
                self.own_ranges[is_timed] = self._spans.add(self._comparison.name, each)
            if is_timed:
                first, last = origin.times or each
                origin.times = min(first, each[0]), max(last, each[1])

    def find(self, origin: Origin, places: Ints, times: Ints) -> Iterator[Stretch]:
        """Yields the stretches to compare, among some of the rows that `note_times` was last given."""
        own = set(self.own_ranges.values())
        if not len(places) or not any(set(self._spans.overlapping(each)) - own for each in self._latest):
            return
        steps = np.diff(times.astype(np.int64), prepend=self._time_before)
        jumps = np.flatnonzero((steps < -_LEAST_JUMP) & (times != NO_TIME))
        lengths = times[jumps] - steps[jumps] - (origin.times[0] if origin.times else 0)
        jumps = jumps[-steps[jumps] > np.minimum(DISORDER, lengths / 2)]
        starts = set(jumps.tolist()) if len(jumps) <= _MOST_JUMPS else set()
        for start, end in pairwise(sorted({0, *starts, len(places)})):
            if start in starts or len(jumps) > _MOST_JUMPS:
                self._own_requests.clear()
            if overlaps := self._overlaps(times[start:end]):
                yield Stretch(origin, places[start:end], overlaps, start in starts)

    def note_no_copy(self, stretch: Stretch, times: Ints) -> None:
        """Records that a stretch was no copy. `times` are those of its requests that are not health checks."""
        times = np.sort(times)
        firsts, lasts = self._spans.ranges[stretch.overlaps].T
        counts = np.maximum(1, times.searchsorted(lasts, "right") - times.searchsorted(firsts))
        self._own_requests.update(dict(zip(stretch.overlaps, counts.tolist(), strict=True)))

    def _overlaps(self, times: Ints) -> list[int]:
        """The ranges of other inputs that requests of these times must be compared with."""
        comparison, own = self._comparison, self.own_ranges.values()

        def matters(number: int, is_timed: bool) -> bool:
            name = self._spans.names[number]
            if number >= min(own):  # it began later, and so has been compared with this one
                return name in comparison.originals and number not in own
            if comparison.originals and (name is None or name in comparison.originals):
                return True
            if comparison.provenance is Provenance.CONTINUED and not comparison.related_logs:  # so far no one's copy
                is_same_log = name is None or log_of(name) == log_of(comparison.name)
                return is_timed and is_same_log and not self._own_requests[number]
            return self._own_requests[number] < _ENOUGH_OWN or (name is None and len(times) >= _LONG_STRETCH)

        ranges = ranges_of(times)
        return [
            number for each in ranges for number in self._spans.overlapping(each) if matters(number, each[0] != NO_TIME)
        ]
