"""How many requests fell in each stretch of time."""

from dataclasses import dataclass

import numpy as np

from aggregators.arrays import LOW_HALF, Ints, pack
from aggregators.fields import CLIENT_ERROR, NO_TIME, OTHER, SERVER_ERROR
from aggregators.histogram import Counting, Histogram
from aggregators.rows import Rows
from aggregators.spans import Span

_MINUTE, _HOUR, _DAY = 60, 3600, 86_400
ROUND_STEPS = (
    *(1, 2, 5, 10, 15, 30),
    *(_MINUTE * n for n in (1, 2, 3, 5, 10, 15, 20, 30)),
    *(_HOUR * n for n in (1, 2, 3, 4, 6, 12)),
    *(_DAY * n for n in (1, 2, 7, 14, 30, 90, 365, 3650, 36_500)),
)


class Timeline(Counting):
    """Counts the requests of each second, with their outcome as the key."""

    def map(self, rows: Rows) -> Histogram:
        if "time" not in rows.names:
            return Histogram()
        return Histogram([pack(rows["outcome"], rows["time"])[rows["time"] != NO_TIME]])

    def result(self, state: Histogram, keys: Ints) -> Ints:
        """A row per outcome, with the requests between each two neighbouring times of `keys`."""
        outcomes = np.array([OTHER, CLIENT_ERROR, SERVER_ERROR], np.int64)[:, None]
        return np.diff(state.count_below(outcomes << 32 | np.clip(keys, 0, LOW_HALF)))


@dataclass(frozen=True)
class Chart:
    """Requests in equal buckets, the first of which begins at `start`."""

    start: int
    step: int
    clock: int
    requests: tuple[int, ...]
    errors: tuple[int, ...]

    @classmethod
    def of(cls, state: Histogram, span: Span, most_buckets: int) -> "Chart":
        """With the finest round step that fits, and buckets that begin on round times of the log's clock."""
        for step in ROUND_STEPS:
            start = span.first - (span.first + span.clock) % step
            if (span.last - start) // step < most_buckets:
                break
        counts = Timeline().result(state, np.arange(start, span.last + step + 1, step))
        return cls(start, step, span.clock, tuple(counts.sum(axis=0).tolist()), tuple(counts[SERVER_ERROR].tolist()))
