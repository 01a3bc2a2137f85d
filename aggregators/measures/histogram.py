"""Counts how often each 64-bit number occurs, for numbers too far apart to index an array."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction

import numpy as np

from aggregators.columns.arrays import LOW_HALF, Ints, pack, run_starts, spans_of
from aggregators.measures.pair_sets import MOST_WAITING, RUN_RATIO
from logtop.native.library import call

_LEAST_BATCH = 1 << 20


def _nearest_rank(sizes: Ints, percent: Fraction | int) -> Ints:
    """Gives how many of so many occurrences lie before a percentile."""
    ranks: Ints = np.maximum(0, (sizes * percent.numerator - 1) // (100 * percent.denominator))
    return ranks


@dataclass(frozen=True)
class Run:
    """Some distinct numbers, and how often each occurred."""

    #: Sorted and distinct.
    values: Ints
    #: How many occurrences lie before each value, and last of all their total.
    before: Ints

    @classmethod
    def of(cls, values: Ints, counts: Ints) -> "Run":
        """Makes a run from values that may repeat. It is fastest if they come as a few sorted stretches."""
        order = np.argsort(values, kind="stable")
        values, before = values[order], np.concatenate([[0], np.cumsum(counts[order], dtype=np.int64)])
        starts = np.flatnonzero(run_starts(values))
        return cls(values[starts], before[np.append(starts, len(values))])

    @property
    def counts(self) -> Ints:
        """How often each value occurred."""
        return np.diff(self.before)

    def percentiles(self, keys: Ints, percents: Sequence[Fraction | int]) -> tuple[list[Ints], Ints]:
        """Finds the low halves at the nearest ranks of some ascending percentages, for keys in the high halves.

        Gives a column for each percentage, and how many occurrences each key has. A key with none gets zeros.
        """
        lows, totals = keys.astype(np.int64) << 32, np.ascontiguousarray(self.before, np.int64)
        places, ends = self.values.searchsorted(lows), self.values.searchsorted(lows + (1 << 32))
        sizes, columns = totals[ends] - (before := totals[places]), list[Ints]()
        if not len(self.values):
            return [sizes] * len(percents), sizes
        for percent in percents:  # each search goes on from the last
            ranks = before + _nearest_rank(sizes, percent)
            call("search_ranges", totals, places, ends, ranks, len(keys))
            columns.append(self.values.take(places, mode="clip") & LOW_HALF * (sizes > 0))
        return columns, sizes


@dataclass
class Histogram:
    """Counts numbers. New ones are buffered, and are sorted into a few runs when there are many or on a read."""

    pending: list[Ints] = field(default_factory=list)
    #: A value may be in several runs.
    runs: list[Run] = field(default_factory=list)

    def merge(self, other: "Histogram") -> "Histogram":
        """Adds the counts of another histogram, which is used up."""
        self.pending += other.pending
        for run in other.runs:
            self._add(run)
        return (
            self.compact() if len(self.pending) > MOST_WAITING or sum(map(len, self.pending)) > _LEAST_BATCH else self
        )

    def compact(self) -> "Histogram":
        """Sorts the buffered numbers into a run."""
        if self.pending:
            values, self.pending = np.concatenate(self.pending), []
            values.sort()
            starts = np.flatnonzero(run_starts(values))
            self._add(Run(values[starts], np.append(starts, len(values))))
        return self

    def count_below(self, limits: Ints) -> Ints:
        """Counts the occurrences of all values below each limit."""
        below = np.zeros(limits.shape, np.int64)
        for run in self.compact().runs:
            below += run.before[run.values.searchsorted(limits)]
        return below

    def percentiles(self, keys: Ints, percents: Sequence[int]) -> tuple[list[Ints], Ints]:
        """Gives what `Run.percentiles` does, for ascending keys. It finds each bit in turn, and so merges no runs."""
        lows = keys.astype(np.int64)[:, None] << 32
        before, after = self.count_below(lows), self.count_below(lows + (1 << 32))
        ranks = before + np.hstack([_nearest_rank(after - before, each) for each in percents])
        bits = next(each for each in range(8, 33, 4) if (self.count_below(lows + (1 << each)) == after).all())
        found = np.zeros_like(ranks)
        for bit in reversed(range(bits)):
            found |= (self.count_below(lows + (found | 1 << bit)) <= ranks) << bit
        return list((found * (after > before)).T), (after - before)[:, 0]

    def within(self, lows: Ints, highs: Ints) -> Run:
        """Gathers the values from each low up to its high into one run. The ranges must not overlap."""
        values: list[Ints] = [np.zeros(0, np.int64)]
        counts: list[Ints] = [np.zeros(0, np.int64)]
        for run in self.compact().runs:
            places = spans_of(run.values.searchsorted(lows), run.values.searchsorted(highs))
            values.append(run.values[places])
            counts.append(run.before[places + 1] - run.before[places])
        if len(values) == 2 and (lows[:-1] <= lows[1:]).all():  # they are in order, and distinct
            return Run(values[1], np.append(0, np.cumsum(counts[1])))
        return Run.of(np.concatenate(values), np.concatenate(counts))

    def whole(self) -> Run:
        """Gathers all values into one run."""
        runs = self.compact().runs
        return runs[0] if len(runs) == 1 else self.within(np.array([0]), np.array([np.iinfo(np.int64).max]))

    def without(self, part: "Histogram") -> "Histogram":
        """Subtracts another histogram, into a new one, by adding its runs with negative counts."""
        taken = [Run(run.values, -run.before) for run in part.compact().runs if len(run.values)]
        return Histogram(runs=[*self.compact().runs, *taken])

    def columns(self) -> dict[str, Ints]:
        """Lists each packed key and value, with how often the two occurred together."""
        run = self.whole()
        return {"key": run.values >> 32, "value": run.values & LOW_HALF, "amount": run.counts}

    @classmethod
    def of_columns(cls, columns: Mapping[str, Ints]) -> "Histogram":
        """Rebuilds a histogram from that list."""
        return cls(runs=[Run.of(pack(columns["key"], columns["value"]), columns["amount"])])

    def _add(self, new: Run) -> None:
        while self.runs and len(self.runs[-1].values) <= RUN_RATIO * len(new.values):
            old = self.runs.pop()
            new = Run.of(np.concatenate([old.values, new.values]), np.concatenate([old.counts, new.counts]))
        self.runs.append(new)
