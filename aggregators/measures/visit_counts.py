"""How many distinct visits each key has, and how long they lasted."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from aggregators.columns.arrays import LOW_HALF, Ints, constant
from aggregators.columns.rows import Rows
from aggregators.measures.contract import Aggregator
from aggregators.measures.pair_sets import PairSet
from aggregators.measures.sums import Tally


@dataclass
class VisitSet:
    """Holds the distinct visits of each key, and their lengths."""

    #: Visits that cannot turn up twice, and so need only a count: bounces, and those counted in another process.
    counted: Tally = field(default_factory=Tally)
    counted_seconds: Tally = field(default_factory=Tally)
    #: The (key, visit number) pairs of all other visits, and the length of each visit by its number.
    pairs: PairSet = field(default_factory=PairSet)
    lengths: Ints | None = None
    _seconds: Tally | None = None

    def merge(self, other: "VisitSet") -> "VisitSet":
        """Adds the visits of another state, which is used up."""
        self.counted.merge(other.counted)
        self.counted_seconds.merge(other.counted_seconds)
        self.pairs.merge(other.pairs)
        self.lengths, self._seconds = self.lengths if other.lengths is None else other.lengths, None
        return self

    def seconds(self) -> Tally:
        """Sums the lengths of the visits in `pairs`, for each key."""
        if self._seconds is None:
            runs, lengths = self.pairs.compact().runs, self.lengths
            self._seconds = Tally([] if lengths is None else [(run >> 32, lengths[run & LOW_HALF]) for run in runs])
        return self._seconds


@dataclass(frozen=True)
class VisitCount(Aggregator[VisitSet]):
    """Counts the visits of each key, and sums their lengths.

    All rows of one visit must be counted in one process, since a visit's number means nothing in another.
    """

    reads = ("_visit",)

    def empty(self) -> VisitSet:
        """Gives a state with no visits."""
        return VisitSet()

    def map(self, rows: Rows) -> VisitSet:
        """Records the visits that these rows belong to. There are none until the visits have been formed."""
        if not (visits := rows.dictionaries.visits):
            return VisitSet()
        keys, is_bounce = self.keys_of(rows), rows["_is_bounce"] != 0
        bounces, others = keys[is_bounce], np.flatnonzero((rows["_visit"] != 0) & ~is_bounce)
        counted = Tally([(bounces, constant(1, len(bounces)))], magnitude=len(bounces))
        return VisitSet(
            counted, Tally(), PairSet([(keys[others], rows["_visit"][others])]), visits.by_number["seconds"]
        )

    def result(self, state: VisitSet, keys: Ints) -> Ints:
        """Gives a row for each key: its number of visits, and their total seconds."""
        visits = state.pairs.compact().sizes.of(keys) + state.counted.of(keys)
        return np.column_stack([visits, state.seconds().of(keys) + state.counted_seconds.of(keys)])

    def columns(self, state: VisitSet, *, is_final: bool = False) -> dict[str, Ints]:
        """Lists each key with its number of visits and their total seconds."""
        keys = np.union1d(state.counted.present(), state.pairs.compact().sizes.present())
        visits, seconds = self.result(state, keys).T
        return {"key": keys, "amount": visits, "seconds": seconds}

    def of_columns(self, columns: Mapping[str, Ints]) -> VisitSet:
        """Rebuilds a state from that list."""
        visits, seconds = (Tally.of_amounts(columns["key"], columns[name]) for name in ("amount", "seconds"))
        return VisitSet(visits, seconds)
