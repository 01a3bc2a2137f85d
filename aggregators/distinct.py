"""Exact UV: the set of (key, visitor) pairs, kept as a few sorted runs of 64-bit numbers."""

from dataclasses import dataclass, field

import numpy as np

from aggregators.arrays import LOW_HALF, Ints, constant, extent, grown, pack, run_starts
from aggregators.contract import ALL
from aggregators.dictionary import UNKNOWN
from aggregators.rows import Rows
from aggregators.sums import Tally

#: Runs are merged until each is this many times the next, so there are few and a pair is seldom moved.
RUN_RATIO = 4
_LEAST_BATCH = 1 << 20


@dataclass
class PairSet:
    loose: list[tuple[Ints, Ints]] = field(default_factory=list)
    #: Sorted, and no pair is in two of them.
    runs: list[Ints] = field(default_factory=list)
    sizes: Tally = field(default_factory=Tally)
    _unsorted: list[Ints] = field(default_factory=list)
    #: Per visitor, one more than the key it was last paired with. Most repeats stop here, unsorted.
    _last_key: Ints = field(default_factory=lambda: np.zeros(0, np.uint32))

    def absorb(self, other: "PairSet") -> "PairSet":
        self.loose += other.loose
        self.loose += [(pairs >> 32, pairs & LOW_HALF) for pairs in other.runs + other._unsorted]
        self._sift()
        if sum(map(len, self._unsorted)) > max(_LEAST_BATCH, sum(map(len, self.runs)) // 2):
            self.settle()
        return self

    def settle(self) -> "PairSet":
        self._sift()
        if not self._unsorted:
            return self
        new, self._unsorted = np.concatenate(self._unsorted), []
        new.sort()
        new = new[run_starts(new)]
        for run in self.runs:
            new = new[run.take(run.searchsorted(new), mode="clip") != new]
        if len(new):
            keys = new >> 32
            starts = np.flatnonzero(run_starts(keys))
            self.sizes.loose.append((keys[starts], np.diff(starts, append=len(new))))
            del keys
            while self.runs and len(self.runs[-1]) <= RUN_RATIO * len(new):
                new = np.concatenate([self.runs.pop(), new])
                new.sort(kind="stable")  # finds the two sorted halves, and only merges them
            self.runs.append(new)
            self.sizes.settle()
        return self

    def _sift(self) -> None:
        for keys, visitors in self.loose:
            self._last_key = grown(self._last_key, extent(visitors))
            marks = keys.astype(np.uint32) + np.uint32(1)
            fresh = np.flatnonzero((self._last_key.take(visitors) != marks) & (visitors != UNKNOWN))
            if len(fresh):
                marks, visitors = marks.take(fresh), visitors.take(fresh)
                self._last_key.put(visitors, marks)
                self._unsorted.append(pack(marks - np.uint32(1), visitors))
        self.loose = []


@dataclass(frozen=True)
class Distinct:
    """Counts the distinct visitors of each key."""

    dimension: str | None

    def empty(self) -> PairSet:
        return PairSet()

    def map(self, rows: Rows) -> PairSet:
        keys = rows[self.dimension] if self.dimension else constant(ALL, rows.height)
        return PairSet([(keys, rows["visitor"])])

    def merge(self, left: PairSet, right: PairSet) -> PairSet:
        return left.absorb(right)

    def result(self, state: PairSet, keys: Ints) -> Ints:
        return state.settle().sizes.of(keys)
