"""Counts requests over time, by outcome and duration, for the main keys of a dimension."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from aggregators.changes.retries import first_tried
from aggregators.columns.arrays import Ints, constant, grown
from aggregators.columns.fields import CLIENT_ERROR, NO_DURATION, OTHER, SERVER_ERROR
from aggregators.columns.rows import Rows
from aggregators.measures.sums import Sum, Tally

#: The durations, in ms, from which a request can be called slow.
LIMITS = (*(digit * scale for scale in (1, 10, 100) for digit in (10, 15, 20, 30, 40, 50, 70)), 10_000, 15_000, 30_000)
#: A request is in one class: the number of LIMITS that it reaches, or one of these. An error's duration is ignored.
UNTIMED, CLIENT_ERRORS, SERVER_ERRORS, CLASSES = range(len(LIMITS) + 1, len(LIMITS) + 5)
#: Later times are left out, so that one outlier cannot make the state huge.
_MOST_BUCKETS = 6000
_CLASS_OF_DURATION = np.append(np.searchsorted(LIMITS, np.arange(LIMITS[-1] + 1), "right"), UNTIMED).astype(np.uint8)
_CLASS_OF_OUTCOME = {CLIENT_ERROR: CLIENT_ERRORS, SERVER_ERROR: SERVER_ERRORS}


@dataclass(frozen=True)
class Grid:
    """Divides time into buckets of `step` seconds, numbered from `start`."""

    start: int
    step: int

    def bucket(self, time: int) -> int:
        """Gives the number of the bucket that holds a time."""
        return (time - self.start) // self.step

    def time(self, bucket: int) -> int:
        """Gives the time at which a bucket begins."""
        return self.start + bucket * self.step


@dataclass(frozen=True, kw_only=True)
class BucketCounts(Sum):
    """Counts the requests of each bucket, key and class. All keys but `keys` are counted together."""

    keys: tuple[str, ...]
    grid: Grid

    def map(self, rows: Rows) -> Tally:
        """Counts each row in the cell for its bucket, key and class."""
        assert self.dimension
        if rows["time"].max(initial=0) < self.grid.start:
            return Tally()
        cells = (rows["time"].astype(np.int64) - self.grid.start) // self.grid.step
        is_on_grid = (cells >= 0) & (cells < _MOST_BUCKETS)
        cells *= len(self.keys) + 1
        cells += rows.dictionaries.per_key(self.dimension, self.keys, self._places)(rows[self.dimension])
        cells *= CLASSES
        cells += _classes(rows)
        cells = cells if is_on_grid.all() else cells[is_on_grid]
        return Tally([(cells, constant(1, len(cells)))], magnitude=len(cells))

    def table(self, state: Tally, first: int, end: int) -> Ints:
        """Gives the counts of these buckets, indexed by key, bucket and class. The last key stands for all others."""
        width = (len(self.keys) + 1) * CLASSES
        state.sums = grown(state.compact().sums, end * width)
        return state.sums[first * width : end * width].reshape(end - first, -1, CLASSES).swapaxes(0, 1)

    def dictionaries(self) -> dict[str, str]:
        """Names no dictionary, since its keys are the numbers of cells."""
        return {}

    def _places(self, keys: pl.Series) -> Ints:
        places = {key: place for place, key in enumerate(self.keys)}
        return (
            first_tried(str(self.dimension), keys)
            .replace_strict(places, default=len(places), return_dtype=pl.Int32)
            .to_numpy()
        )


def _classes(rows: Rows) -> Ints:
    assert NO_DURATION == -1  # and so it finds the last class in the table
    classes = _CLASS_OF_DURATION[np.minimum(rows["duration_ms"], LIMITS[-1], dtype=np.int64)]
    outcomes = rows["outcome"]
    failed = np.flatnonzero(outcomes != OTHER)
    for outcome, of_outcome in _CLASS_OF_OUTCOME.items():
        classes[failed[outcomes[failed] == outcome]] = of_outcome
    return classes
