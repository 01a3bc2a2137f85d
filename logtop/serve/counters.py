"""The sums behind the metrics of requests, for a bounded number of sets of labels."""

from collections.abc import Sequence
from threading import Lock

import numpy as np
import polars as pl

from aggregators.columns.fields import NO_DURATION
from aggregators.columns.rows import Rows
from aggregators.query.conditions import UNKNOWN_TEXT

OTHER = "other"
BOUNDS_MS = (5, 10, 25, 50, 100, 250, 500, 1000, 2500, 5000, 10_000)
#: Prometheus sees no increase in a series that first appears above zero, so these statuses are there from the start.
_SERVER_ERRORS = ("500", "502", "503", "504")
_COMMON_STATUSES = (
    *("200", "201", "204", "206", "301", "302", "303", "304", "307", "308"),
    *("400", "401", "403", "404", "405", "408", "409", "410", "413", "422", "429", "499", "501"),
    *_SERVER_ERRORS,
)
#: Of all the series, some are held back for the statuses of `other`, so that an error rate stays right.
_MOST_SERIES, _MOST_WITH_KEYS = 500, 480
#: Past 200 series, a new one needs a minimum of requests, which doubles with every 20 more series.
_FREE_SERIES, _SERIES_PER_DOUBLING = 200, 20
#: The requests of so many sets of labels are tallied while they are counted as `other`.
_MOST_CANDIDATES = 5000
#: The first 20 keys to have 20 requests of one status also get series for server errors, at zero.
_MOST_PREPARED, _REQUESTS_TO_PREPARE = 20, 20
_LONGEST_VALUE = 200
#: Rows wait to be counted until so many have come, or so many batches, or a scrape.
_MOST_ROWS, _MOST_BATCHES = 50_000, 100
_SUMS = ("requests", "bytes", "timed", "milliseconds", *map(str, BOUNDS_MS))
Labels = tuple[str, ...]


class RequestCounters:
    """Sums requests, bytes and durations for each set of labels, called a series.

    The first label is `status`. Past a limit on series, requests are counted under `other`. A request is added to one
    series and stays there, so no sum falls and together they have every request. Any thread may use it.
    """

    def __init__(self, dimensions: Sequence[str]) -> None:
        self.dimensions = dimensions
        self._columns = [f"label {place}" for place in range(len(dimensions))]
        self._schema = dict.fromkeys(self._columns, pl.String) | dict.fromkeys(_SUMS, pl.Int64)
        self._sums = self._at_zero([(status, *[OTHER] * (len(dimensions) - 1)) for status in _COMMON_STATUSES])
        self._candidates = self._sums.select(*self._columns, "requests").clear()
        self._prepared: set[Labels] = set()
        self._waiting: list[pl.DataFrame] = []
        self._lock = Lock()

    def add(self, rows: Rows) -> None:
        """Buffers some rows, which are counted when enough have come or when `sums` is called."""
        labels = {column: rows.text(name) for column, name in zip(self._columns, self.dimensions, strict=True)}
        amounts = {name: rows[name].astype(np.int64) for name in ("bytes", "duration_ms")}
        with self._lock:
            self._waiting.append(pl.DataFrame(labels | amounts))
            if len(self._waiting) > _MOST_BATCHES or sum(map(len, self._waiting)) > _MOST_ROWS:
                self._count()

    def sums(self) -> list[tuple[list[str], list[int]]]:
        """Returns each series' labels and sums.

        The sums are of requests, bytes, timed requests, their milliseconds, and the requests within each of BOUNDS_MS.
        """
        with self._lock:
            self._count()
            return [(list(row[: -len(_SUMS)]), list(row[-len(_SUMS) :])) for row in self._sums.rows()]

    def _count(self) -> None:
        if not self._waiting:
            return
        duration, is_timed = pl.col("duration_ms"), pl.col("duration_ms") != NO_DURATION
        frame, self._waiting = pl.concat(self._waiting), []
        new = frame.select(
            pl.col(self._columns).str.head(_LONGEST_VALUE).fill_null(UNKNOWN_TEXT),
            requests=1,
            bytes="bytes",
            timed=is_timed,
            milliseconds=duration.clip(0),
            **{str(bound): is_timed & (duration <= bound) for bound in BOUNDS_MS},
        )
        new = self._summed(new.with_columns(pl.col(_SUMS).cast(pl.Int64)))
        self._add_busy_series(self._lacking(new))
        new = self._add_or_fold(new, self._columns[1:])
        statuses = self._lacking(new).sort("requests", descending=True).select(self._columns)
        self._begin(statuses.rows(), _MOST_SERIES - 1)
        self._add(self._add_or_fold(new, self._columns))
        self._prepare_for_errors()

    def _add_busy_series(self, unseen: pl.DataFrame) -> None:
        """Starts a series for each new set of labels that has had enough requests, the busiest first."""
        candidates = self._summed(pl.concat([self._candidates, unseen.select(self._candidates.columns)]))
        candidates, admitted = self._lacking(candidates).sort("requests", descending=True, maintain_order=True), []
        for place, (*labels, requests) in enumerate(candidates.head(_MOST_WITH_KEYS).rows(), len(self._sums)):
            if requests >= 2 ** ((place - _FREE_SERIES) / _SERIES_PER_DOUBLING):
                admitted.append(tuple(labels))
        self._begin(admitted, _MOST_WITH_KEYS)
        if len(candidates) > _MOST_CANDIDATES:  # Misra-Gries: lower every tally alike, which keeps the frequent keys
            candidates = candidates.with_columns(pl.col("requests") - candidates["requests"][_MOST_CANDIDATES])
        self._candidates = candidates.filter(pl.col("requests") > 0)

    def _prepare_for_errors(self) -> None:
        busy = self._sums.filter(pl.col("requests") >= _REQUESTS_TO_PREPARE).sort("requests", descending=True)
        for _, *key in busy.select(self._columns).rows():
            if len(self._prepared) < _MOST_PREPARED and tuple(key) not in self._prepared:
                self._prepared.add(tuple(key))
                self._begin([(status, *key) for status in _SERVER_ERRORS], _MOST_WITH_KEYS)

    def _begin(self, series: list[Labels], most: int) -> None:
        """Starts these series at zero, as long as there are fewer than `most` in all."""
        if series:
            self._add(self._lacking(self._at_zero(series)).head(max(0, most - len(self._sums))))

    def _add_or_fold(self, new: pl.DataFrame, columns: list[str]) -> pl.DataFrame:
        """Adds the sums that have a series, and returns the rest with `other` in these columns."""
        self._add(new.join(self._sums, self._columns, "semi"))
        return self._summed(self._lacking(new).with_columns(pl.lit(OTHER).alias(name) for name in columns))

    def _add(self, new: pl.DataFrame) -> None:
        self._sums = self._summed(pl.concat([self._sums, new]))

    def _lacking(self, frame: pl.DataFrame) -> pl.DataFrame:
        """Returns the rows of a frame that have no series yet."""
        return frame.join(self._sums, self._columns, "anti", maintain_order="left")

    def _at_zero(self, series: list[Labels]) -> pl.DataFrame:
        return pl.DataFrame([(*labels, *[0] * len(_SUMS)) for labels in series], self._schema, orient="row")

    def _summed(self, frame: pl.DataFrame) -> pl.DataFrame:
        return frame.group_by(self._columns, maintain_order=True).sum()
