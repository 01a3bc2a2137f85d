"""Exact percentiles, by nearest rank, from the count of each logged duration."""

import numpy as np

from aggregators.columns.arrays import LOW_HALF, Ints, Mask, pack
from aggregators.columns.fields import NO_DURATION
from aggregators.columns.rows import Rows
from aggregators.measures.histogram import Histogram, HistogramAggregator

PERCENTS = (50, 95, 99, 100)
#: A percentile needs so many requests with a duration, or else this share of all the requests.
_LEAST_TIMED, _LEAST_SHARE = 20, 0.1


def are_too_few(timed: Ints | int, requests: Ints | int) -> Mask:
    """Whether the requests with a duration are only a few odd ones, which must not give the percentiles of all."""
    return np.asarray(timed < np.minimum(_LEAST_TIMED, _LEAST_SHARE * requests))


class Quantiles(HistogramAggregator):
    """Counts how often each duration occurred for each key."""

    reads = ("duration_ms",)

    def map(self, rows: Rows) -> Histogram:
        """Records the (key, duration) pair of each row that has a duration."""
        if "duration_ms" not in rows.names:
            return Histogram()
        durations = rows["duration_ms"]
        return Histogram([pack(self.keys_of(rows), durations)[durations != NO_DURATION]])

    def result(self, state: Histogram, keys: Ints) -> Ints:
        """Gives a row for each key: a column for each of PERCENTS, and last how many durations the key has."""
        lows = keys.astype(np.int64) << 32
        run = state.within(lows, lows + (1 << 32))
        if not len(run.values):
            return np.zeros((len(keys), len(PERCENTS) + 1), np.int64)
        before = run.before[run.values.searchsorted(lows)][:, None]
        sizes = run.before[run.values.searchsorted(lows + (1 << 32))][:, None] - before
        ranks = (sizes * np.array(PERCENTS) + 99) // 100
        places = run.before.searchsorted(before + ranks) - 1
        return np.hstack([np.where(sizes > 0, run.values[places] & LOW_HALF, 0), sizes])
