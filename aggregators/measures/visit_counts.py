"""How many distinct visits each key has, how long they lasted, and how many of them bounced."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from aggregators.columns.arrays import LOW_HALF, Ints, Mask, as_uint32, constant, distinct, gathered, pack
from aggregators.columns.rows import Rows
from aggregators.columns.visit_table import VisitLookup, VisitTable
from aggregators.measures.contract import Aggregator
from aggregators.measures.histogram import Histogram, Run
from aggregators.measures.sums import Tallies
from logtop.native.library import call

#: The columns of the result.
VISITS, SECONDS, BOUNCES = range(3)
#: Rows are grouped among about so many visits at a time.
_MOST_SLOTS = 1 << 16


@dataclass
class VisitSet:
    """Holds the page views of each visit and key, and sums up those visits for each key when it is asked."""

    #: The page views of the visits that may still change, by visit number and key.
    views: Histogram = field(default_factory=Histogram)
    #: The same pairs without their counts, for visits that ended before the time `closed_before`. They may repeat.
    closed: list[Ints] = field(default_factory=list)
    #: The sums of visits that need no pairs. They were counted in another process, or are closed and came in one batch
    #: with one key.
    counted: Tallies = field(default_factory=Tallies)
    #: Set until the pairs are summed up: gives the sums of some pairs.
    sums_of: Callable[[Ints], Tallies] | None = None
    closed_before: int = 0
    _sums: Tallies = field(default_factory=Tallies)

    def merge(self, other: "VisitSet") -> "VisitSet":
        """Adds the visits of another state, which is used up."""
        self.views.merge(other.views)
        self.closed += other.closed
        self.counted.merge(other.counted)
        self.sums_of = other.sums_of or self.sums_of
        self.closed_before = max(self.closed_before, other.closed_before)
        return self

    def sums(self) -> Tallies:
        """Gives the visits, their seconds and the bounces of each key, but for those in `counted`."""
        if sums_of := self.sums_of:
            self.closed, self.sums_of = [distinct(np.concatenate(self.closed))], None
            self._sums = sums_of(_pairs(self.views.whole())).merge(sums_of(self.closed[0]))
        return self._sums


def _pairs(views: Run) -> Ints:
    return views.values[views.counts > 0]


class _Groups:
    """The page views among some rows, grouped by visit. A visit is nearly always one group, but may be several.

    Most dimensions have one key for a whole visit. They are counted from the groups, which all of them share.
    """

    def __init__(self, rows: Rows) -> None:
        visits, numbers = rows.dictionaries.visits, as_uint32(rows["_visit"])
        assert visits
        slots = np.zeros(min(_MOST_SLOTS, 1 << rows.height.bit_length()), np.int64)
        self.of_rows, firsts, sizes = (np.empty(rows.height + spare, np.int64) for spare in (0, 2, 2))
        count = call("group_visits", numbers, rows.height, slots, len(slots), self.of_rows, firsts, sizes)
        #: For each group: its first row, how many rows it has, and its visit. Group 0 only stands for the other rows.
        self.firsts, self.sizes = firsts[:count], sizes[:count]
        self.firsts[0], self.sizes[0] = 0, -1  # which is never whole
        self.visits = numbers.take(self.firsts)
        self.is_closed = visits.at("end", self.visits) < visits.closed_before
        #: It is closed and has all its visit's page views, so that nothing more can come for it.
        self.is_whole = self.is_closed & (self.sizes == visits.at("views", self.visits))


@dataclass(frozen=True)
class VisitCount(Aggregator[VisitSet]):
    """Counts the visits that have a page view of each key, their seconds, and those that are bounces.

    All rows of one visit must be counted in one process, since a visit's number means nothing in another.
    """

    #: Without the seconds, a watch need not go through all the keys of a visit each time that the visit grows.
    has_seconds: bool = False
    reads = ("_visit",)

    def empty(self) -> VisitSet:
        """Gives a state with no visits."""
        return VisitSet()

    def counts(self, rows: Rows) -> Mask:
        """Marks the page views that are in a visit."""
        return np.not_equal(rows["_visit"], 0)

    def map(self, rows: Rows) -> VisitSet:
        """Records the visits that these rows belong to. There are none until the visits have been formed."""
        if not (visits := rows.dictionaries.visits) or not rows.height:
            return VisitSet()
        groups, keys = rows.shared(_Groups), self.keys_of(rows)
        first_keys, sizes, is_whole = gathered(keys, groups.firsts), groups.sizes, groups.is_whole
        # A row whose key is not that of its group's first row is counted by itself.
        is_odd = (keys != first_keys.take(groups.of_rows)) & self.counts(rows) if self.dimension else []
        if len(odd := np.flatnonzero(is_odd)):
            sizes = sizes - np.bincount(groups.of_rows[odd], minlength=len(sizes))
            is_whole = is_whole & (sizes == groups.sizes)

        # Whole visits go straight into the sums. For the rest we keep pairs of visit and key, since those may recur.
        whole, rest = np.flatnonzero(is_whole), np.flatnonzero(~is_whole)[1:]
        counted = self._sums_of(visits, groups.visits.take(whole), gathered(first_keys, whole))
        of_groups, is_closed = pack(groups.visits[rest], first_keys[rest]), groups.is_closed[rest]
        of_rows, is_row_closed = pack(rows["_visit"][odd], keys[odd]), groups.is_closed[groups.of_rows[odd]]
        views = Histogram([of_rows[~is_row_closed]], [Run.of(of_groups[~is_closed], sizes[rest[~is_closed]])])
        closed = distinct(np.append(of_groups[is_closed], of_rows[is_row_closed]))
        return VisitSet(views, [closed], counted, partial(self._sums_of_pairs, visits), visits.closed_before)

    def revised(self, state: VisitSet, gone: Rows, come: Rows) -> VisitSet | None:
        """Takes the visits that may have changed out of the sums, and puts them back as they are now."""
        before, after = gone.dictionaries.visits, come.dictionaries.visits
        assert isinstance(before, VisitTable) and isinstance(after, VisitTable)
        assert before.changed is not None and after.changed is not None
        if state.sums_of:  # its pairs were not summed up in time, and their visits have changed since
            return None
        if (before.at("end", np.append(before.changed, gone["_visit"])) < state.closed_before).any():
            return None

        # A visit that has got longer, or is no bounce any more, changes the sums of all its keys.
        kept = np.intersect1d(before.changed, after.changed, assume_unique=True)
        is_same = (before.at("views", kept) == 1) == (after.at("views", kept) == 1)
        is_same &= (before.at("seconds", kept) == after.at("seconds", kept)) | (not self.has_seconds)
        visits = distinct(np.append(before.changed, after.changed)).astype(np.int64)
        visits = visits[~np.isin(visits, kept[is_same])]
        less, more = self.map(gone).views, self.map(come).views
        pairs = distinct(np.append(less.whole().values, more.whole().values))
        pairs = pairs[~np.isin(pairs >> 32, visits)]
        ranges = np.append(visits << 32, pairs), np.append(visits + 1 << 32, pairs + 1)
        state.sums().merge(self._sums_of_pairs(before, _pairs(state.views.within(*ranges)), -1))
        state.views = state.views.without(less).merge(more)
        state.sums().merge(self._sums_of_pairs(after, _pairs(state.views.within(*ranges))))
        return state

    def _sums_of_pairs(self, visits: VisitLookup, pairs: Ints, sign: int = 1) -> Tallies:
        return self._sums_of(visits, pairs >> 32, pairs & LOW_HALF, sign)

    def _sums_of(self, visits: VisitLookup, numbers: Ints, keys: Ints, sign: int = 1) -> Tallies:
        seconds = sign * visits.at("seconds", numbers).astype(np.int64) if self.has_seconds else constant(0, 0)
        bounces = np.int8(sign) * (visits.at("views", numbers) == 1)
        return Tallies.of_amounts(keys, [constant(sign, len(keys)), seconds, bounces])

    def result(self, state: VisitSet, keys: Ints) -> Ints:
        """Gives a row for each key, with the columns VISITS, SECONDS and BOUNCES."""
        return state.sums().of(keys, 3) + state.counted.of(keys, 3)

    def columns(self, state: VisitSet, *, is_final: bool = False) -> dict[str, Ints]:
        """Lists each key with its three sums."""
        return Tallies().merge(state.sums()).merge(state.counted).columns()

    def of_columns(self, columns: Mapping[str, Ints]) -> VisitSet:
        """Rebuilds a state from that list."""
        return VisitSet(counted=Tallies.of_columns(columns))
