"""How many distinct visits each key has, how long they lasted, and how many of them bounced."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np

from aggregators.columns.arrays import LOW_HALF, Ints, Mask, constant, distinct, pack
from aggregators.columns.rows import Rows
from aggregators.columns.visit_table import CLOSED, CLOSED_BOUNCE, OPEN, VisitTable
from aggregators.measures.contract import Aggregator
from aggregators.measures.histogram import Histogram, Run
from aggregators.measures.sums import Tallies

#: The columns of the result.
VISITS, SECONDS, BOUNCES = range(3)
_Lengths = Callable[[Ints], tuple[Ints, Ints]]


@dataclass
class VisitSet:
    """Holds the page views of each visit and key, and sums up those visits for each key when it is asked."""

    #: The page views of the visits that may still change, by visit number and key.
    views: Histogram = field(default_factory=Histogram)
    #: The same pairs without their counts, for visits that ended before the time `closed_before`. They may repeat.
    closed: list[Ints] = field(default_factory=list)
    #: The sums of visits that need no pairs: those that were counted in another process, and closed bounces.
    counted: Tallies = field(default_factory=Tallies)
    #: Set until the pairs are summed up: gives the seconds and the page views of visits.
    lengths_of: _Lengths | None = None
    closed_before: int = 0
    _sums: Tallies = field(default_factory=Tallies)

    def merge(self, other: "VisitSet") -> "VisitSet":
        """Adds the visits of another state, which is used up."""
        self.views.merge(other.views)
        self.closed += other.closed
        self.counted.merge(other.counted)
        self.lengths_of = other.lengths_of or self.lengths_of
        self.closed_before = max(self.closed_before, other.closed_before)
        return self

    def sums(self) -> Tallies:
        """Gives the visits, their seconds and the bounces of each key, but for those in `counted`."""
        if lengths_of := self.lengths_of:
            self.closed, self.lengths_of = [distinct(np.concatenate(self.closed))], None
            self._sums = _sums_of(_pairs(self.views.whole()), lengths_of).merge(_sums_of(self.closed[0], lengths_of))
        return self._sums


def _pairs(views: Run) -> Ints:
    return views.values[views.counts > 0]


def _sums_of(pairs: Ints, lengths_of: _Lengths, sign: int = 1) -> Tallies:
    seconds, page_views = lengths_of(pairs >> 32)
    amounts = constant(sign, len(pairs)), sign * seconds.astype(np.int64), sign * (page_views == 1)
    return Tallies.of_amounts(pairs & LOW_HALF, amounts)


@dataclass(frozen=True)
class VisitCount(Aggregator[VisitSet]):
    """Counts the visits that have a page view of each key, their seconds, and those that are bounces.

    All rows of one visit must be counted in one process, since a visit's number means nothing in another.
    """

    #: Without the seconds, a watch need not go through all the keys of a visit each time that the visit grows.
    has_seconds: bool = False
    reads = ("_visit", "_visit_state")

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
        keys, states = self.keys_of(rows)[places], rows["_visit_state"][places]
        ones = constant(1, len(bounces := keys[states == CLOSED_BOUNCE]))
        counted = Tallies.of_amounts(bounces, [ones, constant(0, len(bounces)), ones])
        pairs = pack(rows["_visit"][places], keys)
        views, closed = Histogram([pairs[states == OPEN]]), [distinct(pairs[states == CLOSED])]
        return VisitSet(views, closed, counted, self._lengths(visits), visits.closed_before)

    def revised(self, state: VisitSet, gone: Rows, come: Rows) -> VisitSet | None:
        """Takes the visits that may have changed out of the sums, and puts them back as they are now."""
        before, after, sums = gone.dictionaries.visits, come.dictionaries.visits, state.sums()
        assert before and after
        closed = pack(before.numbers, before.views)[before.ends < state.closed_before]
        if np.isin(closed >> 32, gone["_visit"]).any() or not np.isin(closed, pack(after.numbers, after.views)).all():
            return None

        # A visit that has got longer, or is no bounce any more, changes the sums of all its keys.
        now = np.flatnonzero(np.isin(after.numbers, before.numbers))
        (seconds, views), is_same = before.lengths_of(after.numbers[now]), np.zeros(len(after.numbers), np.bool_)
        is_same[now] = (views == 1) == (after.views[now] == 1)
        is_same[now] &= (seconds == (after.ends - after.starts)[now]) | (not self.has_seconds)
        visits = np.setdiff1d(np.union1d(before.numbers, after.numbers), after.numbers[is_same]).astype(np.int64)
        less, more = self.map(gone).views, self.map(come).views
        pairs = np.union1d(less.whole().values, more.whole().values)
        pairs = pairs[~np.isin(pairs >> 32, visits)]
        ranges = np.append(visits << 32, pairs), np.append(visits + 1 << 32, pairs + 1)
        sums.merge(_sums_of(_pairs(state.views.within(*ranges)), self._lengths(before), -1))
        state.views = state.views.without(less).merge(more)
        sums.merge(_sums_of(_pairs(state.views.within(*ranges)), self._lengths(after)))
        return state

    def _lengths(self, visits: VisitTable) -> _Lengths:
        def views_alone(numbers: Ints) -> tuple[Ints, Ints]:
            return constant(0, len(numbers)), visits.lengths_of(numbers)[1]

        return visits.lengths_of if self.has_seconds else views_alone

    def result(self, state: VisitSet, keys: Ints) -> Ints:
        """Gives a row for each key, with the columns VISITS, SECONDS and BOUNCES."""
        return state.sums().of(keys, 3) + state.counted.of(keys, 3)

    def columns(self, state: VisitSet, *, is_final: bool = False) -> dict[str, Ints]:
        """Lists each key with its three sums."""
        return Tallies().merge(state.sums()).merge(state.counted).columns()

    def of_columns(self, columns: Mapping[str, Ints]) -> VisitSet:
        """Rebuilds a state from that list."""
        return VisitSet(counted=Tallies.of_columns(columns))
