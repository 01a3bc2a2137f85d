"""Counts distinct visitors (UV) exactly.

We buffer (key, visitor) pairs, and build a bitmap of visitors only for the keys that are asked for. When that would
cost more, all pairs are sorted into one set.
"""

import random
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from aggregators.columns.arrays import LOW_HALF, Ints, Mask, constant, extent, narrowed
from aggregators.columns.dictionary import UNKNOWN
from aggregators.columns.rows import Rows
from aggregators.measures.bitmaps import Bitmaps, VisitorPairs
from aggregators.measures.contract import Aggregator, BeyondSummary
from aggregators.measures.pair_sets import PairSet
from aggregators.measures.sums import Sum, Tally

#: Past this many buffered pairs, or arrays of them, all are sorted into the set, which drops repeats.
_MOST_WAITING, _MOST_ARRAYS = 12_000_000, 4096
#: Bitmaps are worth making for at least this many pairs, if they need at most this many bits for each pair.
_LEAST_FOR_BITMAPS, _BITS_PER_PAIR = 200_000, 64
_MOST_BITS, _MOST_KEYS = 1 << 30, 2048


@dataclass
class VisitorSets:
    """The visitors of each key. All are in `pairs` or `waiting`, unless the state was restored from a summary."""

    waiting: list[VisitorPairs] = field(default_factory=list)
    #: How many pairs are waiting, and the limits of the ids of their keys and visitors.
    height: int = 0
    key_extent: int = 0
    visitor_extent: int = 0
    pairs: PairSet = field(default_factory=PairSet)
    #: For each key, how many more visitors it has that were counted in another of Spark's tasks.
    counted: Tally = field(default_factory=Tally)
    #: The visitors of the keys that were asked for. They lack only the pairs in `waiting[_in_bitmaps:]`.
    bitmaps: Bitmaps = field(default_factory=Bitmaps)
    #: Set if it came from a summary: whether each key has visitors that are not in `pairs`. The last entry is False.
    summarised: Mask | None = None
    _in_bitmaps: int = 0
    #: Scales the buffer's limit. Tables fill at the same rate, and sorting all at once would stall a watch.
    _jitter: float = field(default_factory=lambda: random.uniform(1, 1.3), compare=False)

    @classmethod
    def of(cls, keys: Ints, visitors: Ints) -> "VisitorSets":
        """Makes a state that buffers these pairs."""
        key_extent = extent(keys)
        return cls([(narrowed(keys, key_extent), visitors)], len(keys), key_extent, extent(visitors))

    def merge(self, other: "VisitorSets") -> "VisitorSets":
        """Adds the visitors of another state, which is used up."""
        self.waiting += other.waiting
        self.height += other.height
        self.key_extent = max(self.key_extent, other.key_extent)
        self.visitor_extent = max(self.visitor_extent, other.visitor_extent)
        if other.counted.magnitude:
            self.counted.merge(other.counted)
        if other.pairs.compact().runs:
            self.flush()
            self.pairs.merge(other.pairs)
        most = self._jitter * (_MOST_WAITING // 4 if self.pairs.runs else _MOST_WAITING)
        if self.height > most or len(self.waiting) > _MOST_ARRAYS:
            self.flush()
        return self

    def sizes(self, keys: Ints) -> Ints:
        """Counts the visitors of each of these keys, by bitmaps or by sorting, whichever is cheaper."""
        if len(self.bitmaps.keys) > 2 * len(keys) and self.summarised is None and not self.bitmaps.rows_of(keys).all():
            self.bitmaps = Bitmaps()  # most of its keys have left the table
        is_cheap = self.height >= _LEAST_FOR_BITMAPS and self._fits(keys, _BITS_PER_PAIR * self.height)
        if not len(keys) or self.summarised is not None or is_cheap or self.bitmaps.rows_of(keys).all():
            return self.tracking(keys).sizes(keys)
        return self.flush().compact().sizes.of(keys)

    def tracking(self, keys: Ints) -> Bitmaps:
        """Brings the bitmaps up to date, and makes them track these keys too. May raise BeyondSummary."""
        new = np.unique(keys[self.bitmaps.rows_of(keys) == 0])
        if len(new) and (not self._fits(keys, _MOST_BITS) or self.lacks(new).any()):
            raise BeyondSummary
        self.bitmaps.add(self.waiting[self._in_bitmaps :])
        self._in_bitmaps = len(self.waiting)
        if len(new):
            earlier = [(constant(key, len(some)), some) for key in new.tolist() for some in self.pairs.visitors_of(key)]
            self.bitmaps.track(new, earlier + self.waiting)
        return self.bitmaps

    def flush(self) -> PairSet:
        """Moves the buffered pairs into the set of pairs, and gives that set."""
        if self.summarised is not None:  # no set of pairs could be complete
            self.bitmaps.add(self.waiting[self._in_bitmaps :])
            self.summarised = np.pad(self.summarised, (0, max(0, self.key_extent + 1 - len(self.summarised))))
            while self.waiting:
                self.summarised[self.waiting.pop()[0]] = True
        elif len(self.bitmaps.keys):
            self.bitmaps = Bitmaps()
        while self.waiting:
            self.pairs.merge(PairSet([self.waiting.pop()]))
        self.height = self._in_bitmaps = 0
        return self.pairs

    def lacks(self, keys: Ints) -> Mask:
        """Marks the keys whose visitors cannot all be listed, because a summary left them out."""
        return np.zeros(len(keys), np.bool_) if self.summarised is None else self.summarised.take(keys, mode="clip")

    def _fits(self, keys: Ints, bits: int) -> bool:
        count = len(self.bitmaps.keys) + int(np.count_nonzero(self.bitmaps.rows_of(keys) == 0))
        return count <= _MOST_KEYS and count * self.visitor_extent <= min(bits, _MOST_BITS)


@dataclass(frozen=True)
class Distinct(Aggregator[VisitorSets]):
    """Counts the distinct visitors of each key."""

    reads = ("visitor",)

    def empty(self) -> VisitorSets:
        """Gives a state with no visitors."""
        return VisitorSets()

    def counts(self, rows: Rows) -> Mask:
        """Marks the rows that have a visitor."""
        return np.not_equal(rows.plain(self.fields[0]), UNKNOWN)

    def map(self, rows: Rows) -> VisitorSets:
        """Buffers the (key, visitor) pair of each row."""
        return VisitorSets.of(self.keys_of(rows), rows.plain(self.fields[0]))

    def result(self, state: VisitorSets, keys: Ints) -> Ints:
        """Gives the number of distinct visitors of each key."""
        return state.sizes(keys) + (state.counted.of(keys) if state.counted.magnitude else 0)

    def columns(self, state: VisitorSets, *, is_final: bool = False) -> dict[str, Ints]:
        """Lists the distinct (key, visitor) pairs, or with `is_final` only each key's number of visitors."""
        pairs = state.flush().compact()
        if is_final:
            return Sum().columns(Tally().merge(pairs.sizes).merge(state.counted))
        packed = np.concatenate([np.zeros(0, np.int64), *pairs.runs])
        return {"key": packed >> 32, "visitor": packed & LOW_HALF}

    def of_columns(self, columns: Mapping[str, Ints]) -> VisitorSets:
        """Rebuilds a state from either kind of table that `columns` gives."""
        if "visitor" in columns:
            return VisitorSets.of(columns["key"], columns["visitor"])
        return VisitorSets(counted=Sum().of_columns(columns))

    def summary(self, state: VisitorSets, keys: Ints, present: Ints) -> dict[str, Ints]:
        """Gives the bitmaps of `keys`, and marks which keys have been seen at all."""
        bitmaps, is_present = state.tracking(keys[~state.lacks(keys)]), np.zeros(extent(present) + 1, np.uint8)
        is_present[present] = 1
        return {"key": bitmaps.keys, "bits": bitmaps.bits, "present": is_present}

    def of_summary(self, arrays: Mapping[str, Ints]) -> VisitorSets:
        """Rebuilds a state that can count only the keys with saved bitmaps, and keys that are new."""
        bitmaps, present = Bitmaps(arrays["key"], arrays["bits"]), arrays["present"] != 0
        return VisitorSets([], 0, len(present) - 1, 8 * arrays["bits"].shape[1], bitmaps=bitmaps, summarised=present)


class Viewers(Distinct):
    """Counts the distinct visitors of each key who viewed a page."""

    reads = ("_viewer",)
