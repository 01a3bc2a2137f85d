"""Exact percentiles, by nearest rank, from the count of each logged duration."""

from dataclasses import dataclass

import numpy as np

from aggregators.arrays import LOW_HALF, Ints, constant, pack
from aggregators.contract import ALL
from aggregators.histogram import Histogram
from aggregators.rows import NO_DURATION, Rows

PERCENTS = (50, 95, 99, 100)


@dataclass(frozen=True)
class Quantiles:
    dimension: str | None

    def empty(self) -> Histogram:
        return Histogram()

    def map(self, rows: Rows) -> Histogram:
        if "duration_ms" not in rows.names:
            return Histogram()
        keys = rows[self.dimension] if self.dimension else constant(ALL, rows.height)
        durations = rows["duration_ms"]
        return Histogram([pack(keys, durations)[durations != NO_DURATION]])

    def merge(self, left: Histogram, right: Histogram) -> Histogram:
        return left.absorb(right)

    def result(self, state: Histogram, keys: Ints) -> Ints:
        """A row per key and a column per entry of PERCENTS; NO_DURATION for a key with none."""
        lows = keys.astype(np.int64) << 32
        run = state.within(lows, lows + (1 << 32))
        if not len(run.values):
            return np.full((len(keys), len(PERCENTS)), NO_DURATION)
        before = run.before[run.values.searchsorted(lows)][:, None]
        sizes = run.before[run.values.searchsorted(lows + (1 << 32))][:, None] - before
        ranks = (sizes * np.array(PERCENTS) + 99) // 100
        places = run.before.searchsorted(before + ranks) - 1
        return np.where(sizes > 0, run.values[places] & LOW_HALF, NO_DURATION)
