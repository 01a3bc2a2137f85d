"""Requests as frames of plain values, and which of them two such frames share."""

from collections.abc import Iterable

import numpy as np
import polars as pl

from aggregators.columns.arrays import Ints, Mask, run_starts
from aggregators.columns.fields import FIELDS, field_named
from aggregators.columns.rows import Rows

#: Two requests are the same if they agree in their time, and in these and the logs' own fields, where both have them.
_IDENTITY = (
    *("ip", "forwarded", "agent", "page", "query", "method", "host", "referrer", "status", "bytes", "duration_ms"),
    *("phone", "up", "down", "key", "word", "count"),
)
#: The column that marks health checks.
IS_CHECK = "is a check"


def _identifies(name: str) -> bool:
    """Whether a field helps to identify a request. A numbered column does not: an extract may number it otherwise."""
    return name in _IDENTITY or (name not in FIELDS and name.isidentifier() and not name.startswith("column_"))


def identifying(names: Iterable[str]) -> list[str]:
    """Picks the fields that help to identify a request."""
    return list(filter(_identifies, names))


def frame_of(rows: Rows, places: Ints, names: Iterable[str] | None = None) -> pl.DataFrame:
    """Makes a frame of some rows' `time`, `file` and these fields, or else all that identify a request.

    A missing value is null.
    """
    some = rows.take(places)

    def column(name: str) -> pl.Series:
        if not (field := field_named(name)).holds_keys:
            return pl.Series(some.raw(name), dtype=pl.Int64).replace(field.missing, None)
        text = some.unencoded(name)
        return rows.dictionaries.dictionary(name).decode(some.raw(name)) if text is None else text.cast(pl.String)

    names = identifying(rows.names) if names is None else names
    columns = {name: column(name) for name in ("file", *names) if name in rows.names}
    return pl.DataFrame({"time": some.raw("time").astype(np.int64), **columns})


def joined(frames: list[pl.DataFrame]) -> pl.DataFrame:
    """Stacks frames of requests, which may have different fields."""
    return pl.concat([pl.DataFrame(schema={"time": pl.Int64, "file": pl.String}), *frames], how="diagonal")


def repeats_in(ours: pl.DataFrame, theirs: pl.DataFrame, names: Iterable[str] | None = None) -> tuple[Ints, Ints]:
    """Returns, for each of our requests, a number that it shares with its equals, and how often `theirs` has it.

    Those that `theirs` lacks all get the number 0.
    """
    names = identifying(ours.columns) if names is None else names
    fields = ["time", *(name for name in names if all(name in each and each[name].count() for each in (ours, theirs)))]
    counts = theirs.group_by(fields).len().with_row_index("number", 1)
    found = ours.select(fields).join(counts, fields, "left", nulls_equal=True, maintain_order="left")
    return found["number"].fill_null(0).to_numpy(), found["len"].fill_null(0).to_numpy()


def shared(ours: pl.DataFrame, theirs: pl.DataFrame) -> Mask:
    """Marks our requests that `theirs` has too. If we have one five times and they twice, the first two are marked."""
    numbers, counts = repeats_in(ours, theirs)
    order, places = np.argsort(numbers, kind="stable"), np.arange(len(numbers))
    earlier_equals = np.empty_like(places)
    earlier_equals[order] = places - np.maximum.accumulate(places * run_starts(numbers[order]))
    is_shared: Mask = earlier_equals < counts
    return is_shared


def as_many_in_their_second(ours: pl.DataFrame, theirs: pl.DataFrame) -> Mask:
    """Marks our requests that are in a second for which both frames have the same number of requests."""
    numbers, counts = repeats_in(ours, theirs, ())
    is_as_many: Mask = np.bincount(numbers)[numbers] == counts
    return is_as_many
