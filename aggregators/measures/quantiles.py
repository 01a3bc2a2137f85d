"""Exact percentiles, by nearest rank, from the count of each logged duration."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from aggregators.columns.arrays import Ints, Mask, as_uint32, distinct, extent, grown, narrowed, pack
from aggregators.columns.fields import NO_DURATION
from aggregators.columns.rows import Rows
from aggregators.measures.contract import Aggregator
from aggregators.measures.histogram import Histogram, Run
from logtop.native.library import call

PERCENTS = (50, 95, 99, 100)
#: A percentile needs so many requests with a duration, or else this share of all the requests.
_LEAST_TIMED, _LEAST_SHARE = 20, 0.1
#: Pairs are buffered only if at least so many come at once, and until there are so many.
_LEAST_WAITING, _MOST_WAITING = 10_000, 12_000_000
_MOST_KEYS, _LONGEST_IN_TABLE = 2048, 4096
#: If more keys than this have changed, it is quicker to work out the percentiles of all.
_MOST_TOUCHED = 50_000


def are_too_few(timed: Ints | int, requests: Ints | int) -> Mask:
    """Whether the requests with a duration are only a few odd ones, which must not give the percentiles of all."""
    return np.asarray(timed < np.minimum(_LEAST_TIMED, _LEAST_SHARE * requests))


@dataclass
class Durations:
    """The durations of each key. New pairs are buffered, since a report asks only about the few keys that it shows."""

    waiting: list[tuple[Ints, Ints]] = field(default_factory=list)
    height: int = 0
    sorted_pairs: Histogram = field(default_factory=Histogram)
    #: The keys that were last asked about, and their pairs among `waiting[:_picked_from]`.
    _keys: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    _picked: Histogram = field(default_factory=Histogram)
    _picked_from: int = 0
    #: Once many keys have been asked about: a row of `figures` for every key, and the keys that have had pairs since.
    _figures: Ints | None = None
    _touched: Mask = field(default_factory=lambda: np.zeros(0, np.bool_))

    def merge(self, other: "Durations") -> "Durations":
        """Adds the durations of another state, which is used up."""
        if other.sorted_pairs.runs or other.sorted_pairs.pending:
            self._figures = None
        for keys, _ in other.waiting if self._figures is not None else ():
            self._touched = grown(self._touched, extent(keys))
            self._touched[keys] = True
        self.sorted_pairs.merge(other.flush() if other.height < _LEAST_WAITING else other.sorted_pairs)
        self.waiting += other.waiting
        self.height += other.height
        if self.height > _MOST_WAITING:
            self.flush()
        return self

    def flush(self) -> Histogram:
        """Moves the buffered pairs in with the others, and gives all of them."""
        self.sorted_pairs.merge(Histogram([pack(*self.waiting.pop()) for _ in range(len(self.waiting))]))
        self.height, self._picked, self._picked_from = 0, Histogram(), 0
        return self.sorted_pairs

    def figures(self, keys: Ints) -> Ints:
        """Gives a row for each key: a column for each of PERCENTS, and last how many durations the key has."""
        if len(keys) <= _MOST_KEYS:
            return _as_rows(*self.of_keys(keys).percentiles(keys, PERCENTS))
        # A live table that is sorted by a percentile asks about all its keys each time, of which few have changed.
        pairs, touched, self._touched = self.flush(), np.flatnonzero(self._touched), np.zeros(0, np.bool_)
        if self._figures is None or len(touched) > _MOST_TOUCHED:
            pairs.runs = [whole := pairs.whole()]
            self._figures = _as_rows(*whole.percentiles(np.arange(extent(whole.values[-1:] >> 32)), PERCENTS))
            touched = touched[:0]
        if (lacking := max(extent(keys), extent(touched)) - len(self._figures)) > 0:
            self._figures = np.pad(self._figures, ((0, lacking + len(self._figures) // 16), (0, 0)))
        self._figures[touched] = _as_rows(*pairs.percentiles(touched, PERCENTS))
        return self._figures.take(keys, axis=0)

    def of_keys(self, keys: Ints) -> Run:
        """Gives at least the packed pairs of some keys. If those are few, it picks them out rather than sort all."""
        if len(keys) > _MOST_KEYS:
            self.flush().compact()
            if len(self.sorted_pairs.runs) == 1:
                return self.sorted_pairs.runs[0]
        keys = distinct(keys).astype(np.int64)
        if self.waiting:
            if not np.isin(keys, self._keys).all():
                self._keys, self._picked, self._picked_from = keys, Histogram(), 0
            self._picked.merge(_pairs_of(self._keys, self.waiting[self._picked_from :]))
            self._picked_from = len(self.waiting)
        both = Histogram(runs=[*self.sorted_pairs.compact().runs, *self._picked.compact().runs])
        return both.within(keys << 32, keys + 1 << 32)


def _as_rows(percentiles: list[Ints], sizes: Ints) -> Ints:
    return np.column_stack([*percentiles, sizes])


def _pairs_of(keys: Ints, pairs: list[tuple[Ints, Ints]]) -> Histogram:
    """Counts the pairs of some sorted keys. Short durations are counted in a table, and only the others are sorted."""
    if not pairs or not len(keys):
        return Histogram()
    width = min(_LONGEST_IN_TABLE, sum(len(seen) for seen, _ in pairs) // len(keys))
    counts, rows_of_keys, others = np.zeros((len(keys) + 1, width), np.int64), np.zeros(extent(keys) + 1, np.int32), []
    rows_of_keys[keys] = np.arange(1, len(keys) + 1)
    for seen, durations in pairs:
        long, table = np.empty(len(seen), np.int64), (counts, width, rows_of_keys, len(rows_of_keys))
        others.append(
            long[: call("count_pairs", *table, as_uint32(seen), as_uint32(durations), len(seen), long)].copy()
        )
    rows, short = np.nonzero(counts[1:])
    return Histogram([*others], [Run(pack(keys[rows], short), np.append(0, np.cumsum(counts[rows + 1, short])))])


class Quantiles(Aggregator[Durations]):
    """Counts how often each duration occurred for each key."""

    reads = ("duration_ms",)

    def empty(self) -> Durations:
        """Gives a state with no durations."""
        return Durations()

    def map(self, rows: Rows) -> Durations:
        """Buffers the (key, duration) pair of each row that has a duration."""
        if "duration_ms" not in rows.names or not rows.height:
            return Durations()
        keys, durations = self.keys_of(rows), rows["duration_ms"]
        if durations.min() == NO_DURATION:
            keys, durations = keys[is_timed := durations != NO_DURATION], durations[is_timed]
        return Durations([(narrowed(keys, extent(keys)), narrowed(durations, extent(durations)))], len(keys))

    def result(self, state: Durations, keys: Ints) -> Ints:
        """Gives a row for each key: a column for each of PERCENTS, and last how many durations the key has."""
        return state.figures(keys)

    def columns(self, state: Durations, *, is_final: bool = False) -> dict[str, Ints]:
        """Lists each key and duration, with how often the two occurred together."""
        return state.flush().columns()

    def of_columns(self, columns: Mapping[str, Ints]) -> Durations:
        """Rebuilds the state from that list."""
        return Durations(sorted_pairs=Histogram.of_columns(columns))
