"""How many requests fell in each stretch of time."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from aggregators.columns.arrays import LOW_HALF, Ints, extent, pack
from aggregators.columns.fields import BUCKET_PREFIX, CLIENT_ERROR, NO_TIME, OTHER, SERVER_ERROR
from aggregators.columns.rows import Rows
from aggregators.columns.timestamps import DAY, HOUR, MINUTE
from aggregators.measures.contract import Aggregator
from aggregators.measures.histogram import Histogram, Run
from aggregators.measures.spans import Span

#: The first Monday of Unix time.
_MONDAY = 4 * DAY
ROUND_STEPS = (
    *(1, 2, 5, 10, 15, 30),
    *(MINUTE * n for n in (1, 2, 3, 5, 10, 15, 20, 30)),
    *(HOUR * n for n in (1, 2, 3, 4, 6, 12)),
    *(DAY * n for n in (1, 2, 7, 14, 30, 90, 365, 3650, 36_500)),
)


class Timeline(Aggregator[Histogram]):
    """Counts the requests of each second, with their outcome as the key."""

    reads = ("time", "outcome")
    can_subtract = True

    def empty(self) -> Histogram:
        """Gives a histogram with nothing in it."""
        return Histogram()

    def columns(self, state: Histogram, *, is_final: bool = False) -> dict[str, Ints]:
        """Lists each outcome and second, with its number of requests."""
        return state.columns()

    def of_columns(self, columns: Mapping[str, Ints]) -> Histogram:
        """Rebuilds the histogram from that list."""
        return Histogram.of_columns(columns)

    def without(self, whole: Histogram, part: Histogram) -> Histogram:
        """Subtracts one histogram from another."""
        return whole.without(part)

    def map(self, rows: Rows) -> Histogram:
        """Counts the rows that have a time, by outcome and second."""
        if "time" not in rows.names:
            return Histogram()
        time, outcome = rows["time"], rows["outcome"]
        if rows.height and (first := int(time.min())) != NO_TIME and (length := extent(time) - first) < rows.height:
            # With many requests to a second, counting them is far quicker than sorting them.
            counts = np.bincount(outcome.astype(np.int64) * length + time - first)
            outcomes, seconds = np.divmod(cells := np.flatnonzero(counts), length)
            return Histogram(runs=[Run(pack(outcomes, seconds + first), np.append(0, np.cumsum(counts[cells])))])
        return Histogram([pack(outcome, time)[time != NO_TIME]])

    def result(self, state: Histogram, keys: Ints) -> Ints:
        """Counts the requests between each two neighbouring times in `keys`, with a row for each outcome."""
        outcomes = np.array([OTHER, CLIENT_ERROR, SERVER_ERROR], np.int64)[:, None]
        return np.diff(state.count_below(outcomes << 32 | np.clip(keys, 0, LOW_HALF)))


@dataclass(frozen=True)
class Buckets:
    """Equal stretches of time, the first of which begins at `start`."""

    start: int
    step: int
    count: int
    utc_offset: int

    @classmethod
    def covering(cls, span: Span, most: int) -> "Buckets":
        """Divides a span into at most `most` buckets, of the finest round length, aligned to round local times."""
        for step in ROUND_STEPS:
            start = span.first - (span.first + span.utc_offset - (_MONDAY if step % (7 * DAY) == 0 else 0)) % step
            if (span.last - start) // step < most:
                break
        return cls(start, step, (span.last - start) // step + 1, span.utc_offset)

    @property
    def name(self) -> str:
        """The name of the field that numbers these buckets from 1. It stays the same as a live chart gains buckets."""
        return f"{BUCKET_PREFIX}{self.start}/{self.step}"


@dataclass(frozen=True)
class Chart(Buckets):
    """The data of a chart: each bucket's requests, 5xx and 4xx, and the figure of a measure if one was asked for."""

    requests: tuple[int, ...]
    errors: tuple[int, ...]
    client_errors: tuple[int, ...]
    figures: tuple[float | None, ...] = ()

    @classmethod
    def of(cls, state: Histogram, buckets: Buckets) -> "Chart":
        """Counts the state of a `Timeline` into these buckets."""
        counts = Timeline().result(state, buckets.start + buckets.step * np.arange(buckets.count + 1))
        series = counts.sum(axis=0), counts[SERVER_ERROR], counts[CLIENT_ERROR]
        requests, errors, client_errors = (tuple(each.tolist()) for each in series)
        return cls(**vars(buckets), requests=requests, errors=errors, client_errors=client_errors)
