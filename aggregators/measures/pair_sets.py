"""A set of (key, visitor) pairs, kept as a few sorted runs of 64-bit numbers."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from aggregators.columns.arrays import LOW_HALF, Ints, extent, grown, pack, run_starts
from aggregators.columns.dictionary import UNKNOWN
from aggregators.measures.sums import Tally

#: Runs are merged until each is this many times as long as the next, so there are few and a pair is seldom moved.
RUN_RATIO = 4
#: New pairs are sorted in when the state is read, or else once this many arrays of them are waiting.
MOST_WAITING = 512
_LEAST_BATCH = 1 << 21
_STRIDE = 1 << 16


@dataclass
class PairSet:
    """Holds distinct (key, visitor) pairs, and counts them for each key."""

    #: Keys and visitors that have not been looked at yet.
    pending: list[tuple[Ints, Ints]] = field(default_factory=list)
    #: Sorted arrays of packed pairs. No pair is in two of them.
    runs: list[Ints] = field(default_factory=list)
    sizes: Tally = field(default_factory=Tally)
    _unsorted: list[Ints] = field(default_factory=list)
    #: A quick test that stops most repeats before they are sorted. For each visitor it has one bit per key that the
    #: visitor was seen with. Once there are more keys than bits, it has only the visitor's latest key, plus 1.
    _paired: Ints = field(default_factory=lambda: np.zeros(0, np.uint32))
    _has_few_keys: bool = True

    def merge(self, other: "PairSet") -> "PairSet":
        """Adds the pairs of another set, which is used up."""
        self.pending += other.pending
        self.pending += [(pairs >> 32, pairs & LOW_HALF) for pairs in other.runs + other._unsorted]
        self._select()
        is_much = sum(map(len, self._unsorted)) > max(_LEAST_BATCH, sum(map(len, self.runs)))
        if is_much or len(self._unsorted) > MOST_WAITING:
            self.compact()
        return self

    def compact(self) -> "PairSet":
        """Sorts all new pairs into the runs, which brings `sizes` up to date."""
        self._select()
        if not self._unsorted:
            return self
        count, settled = sum(map(len, self._unsorted)), sum(map(len, self.runs))
        if settled <= RUN_RATIO * count:
            # With this many new pairs, merging everything and counting again is faster than looking each one up.
            new, self.sizes = _moved_together(self.runs, self._unsorted), Tally()
            new[settled:].sort()
            new.sort(kind="stable")  # finds the sorted stretches, and only merges them
        else:
            new = _moved_together(self._unsorted)
            new.sort()
        _drop_repeats(new)
        for run in self.runs:
            new = new[run.take(run.searchsorted(new), mode="clip") != new]
        if len(new):
            self.sizes.merge(_sizes(new))
            while self.runs and len(self.runs[-1]) <= RUN_RATIO * len(new):
                new = np.concatenate([self.runs.pop(), new])
                new.sort(kind="stable")
            self.runs.append(new)
        return self

    def visitors_of(self, key: int) -> Iterator[Ints]:
        """Yields the visitors of one key, as an array from each run."""
        for run in self.compact().runs:
            yield run[slice(*run.searchsorted([key << 32, key + 1 << 32]))] & LOW_HALF

    def _select(self) -> None:
        for keys, visitors in self.pending:
            if self._has_few_keys and extent(keys) > 32:
                self._has_few_keys, self._paired = False, np.zeros(0, np.uint32)
            self._paired = grown(self._paired, extent(visitors))
            visitors = visitors.astype(np.intp, copy=False)
            known = self._paired.take(visitors)
            if self._has_few_keys:
                marks = known | np.left_shift(1, keys, dtype=np.uint32, casting="unsafe")
            else:
                marks = np.add(keys, 1, dtype=np.uint32, casting="unsafe")
            is_fresh = known != marks
            self._paired[visitors] = marks
            if len(visitors) and visitors.min() == UNKNOWN:
                is_fresh &= visitors != UNKNOWN
            if len(fresh := np.flatnonzero(is_fresh)):
                self._unsorted.append(pack(keys[fresh], visitors.take(fresh)))
        self.pending = []


def _moved_together(*lists: list[Ints]) -> Ints:
    """Concatenates arrays and empties their lists as it goes, so that large sets are never in memory twice."""
    whole, filled = np.empty(sum(len(part) for parts in lists for part in parts), np.int64), 0
    for parts in lists:
        while parts:
            part = parts.pop()
            whole[filled : filled + len(part)] = part
            filled += len(part)
    return whole


def _drop_repeats(ordered: Ints) -> None:
    is_first, kept = run_starts(ordered), 0
    for start in range(0, len(ordered), _STRIDE):
        firsts = ordered[start : start + _STRIDE][is_first[start : start + _STRIDE]]
        ordered[kept : kept + len(firsts)] = firsts
        kept += len(firsts)
    ordered.resize(kept, refcheck=False)


def _sizes(pairs: Ints) -> Tally:
    keys = pairs.view(np.uint32)[int(np.little_endian) :: 2]
    starts = np.flatnonzero(run_starts(keys))
    return Tally([(keys[starts], np.diff(starts, append=len(pairs)))])
