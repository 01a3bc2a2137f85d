"""The requests that have been counted so far, looked up by time."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence

import numpy as np
import polars as pl

from aggregators.columns.arrays import Ints, distinct, run_starts
from aggregators.columns.fields import NO_TIME
from aggregators.columns.rows import Rows
from logtop.duplicates.matching import frame_of, joined

#: From one Unix time to another, both included. Requests with no time are in the range from NO_TIME to NO_TIME.
Range = tuple[int, int]
#: Gives at least all the counted requests of a range.
Lookup = Callable[[int, int], Iterable[Rows]]


def ranges_of(times: Ints) -> list[Range]:
    """Returns the range of the times that are known, and a second range if some are missing."""
    if not len(times):
        return []
    first, last = int(times.min()), int(times.max())
    return (
        [(first, last)]
        if first != NO_TIME or last == NO_TIME
        else [*ranges_of(times[times != NO_TIME]), (first, first)]
    )


def evenly(groups: Ints, count: int) -> Ints:
    """Picks up to `count` members of each group, evenly spaced from its first to its last, and returns their places."""
    order = np.argsort(groups, kind="stable")
    starts = np.flatnonzero(run_starts(groups[order]))
    lengths = np.diff(starts, append=len(order))
    return order[distinct((starts[:, None] + (lengths[:, None] - 1) * np.arange(count) // (count - 1)).ravel())]


class Counted:
    """The counted requests of some ranges of time. `newest` are rows that `lookup` does not know yet."""

    def __init__(self, lookup: Lookup, ranges: Sequence[Range], newest: Sequence[Rows] = ()) -> None:
        self._lookup, self._ranges, self._newest = lookup, ranges, newest

    def some_seconds(self, count: int) -> Ints:
        """Picks the times of up to `count` requests of each file, so that even a small file is in a sample."""
        times = [rows.raw("time")[places[evenly(rows.raw("file")[places], count)]] for rows, places in self._found()]
        return np.concatenate([np.zeros(0, np.int64), *times])

    def in_seconds(
        self, seconds: Ints, names: Sequence[str] | None = None, files: Collection[str] = ()
    ) -> pl.DataFrame:
        """Returns the counted requests of these seconds, with the fields in `names`, from these files or else all."""
        frames = []
        for rows, places in self._found():
            places = places[np.isin(rows.raw("time")[places], seconds)]
            if files:
                ids = rows.dictionaries.dictionary("file").encode(pl.Series(list(files)))
                places = places[np.isin(rows.raw("file")[places], ids)]
            frames += [frame_of(rows, places, names)] if len(places) else []
        return joined(frames)

    def _found(self) -> Iterator[tuple[Rows, Ints]]:
        for first, last in self._ranges:
            for source in (self._lookup(first, last), self._newest):
                for rows in source:
                    if len(places := np.flatnonzero((rows.raw("time") >= first) & (rows.raw("time") <= last))):
                        yield rows, places
