"""How many distinct visits each key has, how long they lasted, and how many of them bounced."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np

from aggregators.columns.arrays import LOW_HALF, Ints, Mask, constant, pack
from aggregators.columns.rows import Rows
from aggregators.measures.contract import Aggregator
from aggregators.measures.histogram import Histogram, Run
from aggregators.measures.sums import Tallies

#: The columns of the result.
VISITS, SECONDS, BOUNCES = range(3)
_Lengths = Callable[[Ints], tuple[Ints, Ints]]


@dataclass
class VisitSet:
    """Holds the page views of each visit and key, and sums up those visits for each key when it is asked."""

    #: By visit number and key.
    views: Histogram = field(default_factory=Histogram)
    #: The sums of visits that were counted in another process.
    counted: Tallies = field(default_factory=Tallies)
    #: Set until `views` are summed up: gives the seconds and the page views of visits.
    lengths_of: _Lengths | None = None
    _sums: Tallies = field(default_factory=Tallies)

    def merge(self, other: "VisitSet") -> "VisitSet":
        """Adds the visits of another state, which is used up."""
        self.views.merge(other.views)
        self.counted.merge(other.counted)
        self.lengths_of = other.lengths_of or self.lengths_of
        return self

    def sums(self) -> Tallies:
        """Gives the visits, their seconds and the bounces of each key in `views`."""
        if self.lengths_of:
            self._sums, self.lengths_of = _sums_of(self.views.whole(), self.lengths_of), None
        return self._sums


def _sums_of(views: Run, lengths_of: _Lengths, sign: int = 1) -> Tallies:
    pairs = views.values[views.counts > 0]
    seconds, page_views = lengths_of(pairs >> 32)
    amounts = constant(sign, len(pairs)), sign * seconds.astype(np.int64), sign * (page_views == 1)
    return Tallies.of_amounts(pairs & LOW_HALF, amounts)


@dataclass(frozen=True)
class VisitCount(Aggregator[VisitSet]):
    """Counts the visits that have a page view of each key, their seconds, and those that are bounces.

    All rows of one visit must be counted in one process, since a visit's number means nothing in another.
    """

    reads = ("_visit",)

    def empty(self) -> VisitSet:
        """Gives a state with no visits."""
        return VisitSet()

    def counts(self, rows: Rows) -> Mask:
        """Marks the page views that are in a visit."""
        return np.not_equal(rows["_visit"], 0)

    def map(self, rows: Rows) -> VisitSet:
        """Records the visits that these rows belong to. There are none until the visits have been formed."""
        if not (visits := rows.dictionaries.visits):
            return VisitSet()
        places = np.flatnonzero(self.counts(rows))
        pairs = pack(rows["_visit"][places], self.keys_of(rows)[places])
        return VisitSet(Histogram([pairs]), lengths_of=visits.lengths_of)

    def revised(self, state: VisitSet, gone: Rows, come: Rows) -> VisitSet:
        """Takes the visits that may have changed out of the sums, and puts them back as they are now."""
        before, after, sums = gone.dictionaries.visits, come.dictionaries.visits, state.sums()
        assert before and after

        def views_of(numbers: Ints) -> Run:
            lows = np.sort(numbers).astype(np.int64) << 32
            return state.views.within(lows, lows + (1 << 32))

        sums.merge(_sums_of(views_of(before.numbers), before.lengths_of, -1))
        state.views = state.views.without(self.map(gone).views).merge(self.map(come).views)
        sums.merge(_sums_of(views_of(after.numbers), after.lengths_of))
        return state

    def result(self, state: VisitSet, keys: Ints) -> Ints:
        """Gives a row for each key, with the columns VISITS, SECONDS and BOUNCES."""
        return state.sums().of(keys, 3) + state.counted.of(keys, 3)

    def columns(self, state: VisitSet, *, is_final: bool = False) -> dict[str, Ints]:
        """Lists each key with its three sums."""
        return Tallies().merge(state.sums()).merge(state.counted).columns()

    def of_columns(self, columns: Mapping[str, Ints]) -> VisitSet:
        """Rebuilds a state from that list."""
        return VisitSet(counted=Tallies.of_columns(columns))
