"""Raw rows as the plain columns of a store's files, and back."""

from collections.abc import Callable, Iterable
from functools import cache, partial

import numpy as np
import polars as pl

from aggregators.arrays import Ints, constant
from aggregators.fields import FIELDS, NO_DURATION, NO_TIME, Kind, field_named
from aggregators.rows import Column, Rows
from aggregators.vocabulary import Vocabulary

#: A stored row has no line to lead back to.
NO_ORIGIN = -1
_OF_THE_TEXT = frozenset({"line", "origin", "position"})
#: Other tools may count on these, whatever the log has.
_ALWAYS = {"ip": pl.String, "page": pl.String, "status": pl.Int16, "bytes": pl.Int64}
_STATUSES = (None, *map(str, range(1000)))


def as_frame(rows: Rows) -> pl.DataFrame:
    names = sorted(rows.names - _OF_THE_TEXT - {"time", "clock"})
    return pl.DataFrame({name: _written(rows, name) for name in ("time", "clock", *names)})


def with_the_usual_columns(frame: pl.DataFrame) -> pl.DataFrame:
    return frame.with_columns(pl.lit(None, kind).alias(name) for name, kind in _ALWAYS.items() if name not in frame)


def shape_of(columns: Iterable[str]) -> frozenset[str]:
    """Rows may share a file only if these agree. Where such a column is absent, something else stands in for it."""
    fields = map(field_named, set(columns) - {"query", "search_term"})
    return frozenset(each.name for each in fields if each.source or each.kind is Kind.AMOUNT)


def _written(rows: Rows, name: str) -> pl.Series:
    if (text := rows.unencoded(name)) is not None:
        return text
    values, field = rows.raw(name), field_named(name)
    if name == "status":
        numbers = rows.vocabulary.per_key(name, "number", lambda keys: keys.cast(pl.Int32).fill_null(1000).to_numpy())
        return pl.Series(numbers(values), dtype=pl.Int16).replace(1000, None)
    if field.holds_keys:
        return rows.vocabulary.dictionary(name).categories(values)
    if name == "time":
        return (pl.Series(values.astype(np.int64)).replace(NO_TIME, None) * 1000).cast(pl.Datetime("ms", "UTC"))
    if field.kind is Kind.MARK:
        return pl.Series(values != 0)
    column = pl.Series(values.astype(np.int32 if name == "clock" else np.int64))
    return column.replace(NO_DURATION, None) if name == "duration_ms" else column


class StoredRows(Rows):
    """Rows of a Parquet file. Keys are encoded last, so that the rows which a filter drops never are."""

    def __init__(
        self, vocabulary: Vocabulary, height: int, names: frozenset[str], read: Callable[[str], pl.Series]
    ) -> None:
        super().__init__(vocabulary, height, names, cache(partial(_column, vocabulary, height, read)))
        self._read = read

    @classmethod
    def in_file(cls, vocabulary: Vocabulary, height: int, columns: Iterable[str], data: bytes) -> "StoredRows":
        def read(name: str) -> pl.Series:
            if name in ("line", "position"):
                return pl.int_range(height, dtype=pl.UInt32, eager=True)
            return pl.read_parquet(data, columns=[name]).to_series()

        return cls(vocabulary, height, _OF_THE_TEXT.union(columns), read)

    def take(self, places: Ints | slice) -> Rows:
        if isinstance(places, slice) or 2 * len(places) > self.height:
            return super().take(places)
        read = self._read
        return StoredRows(self.vocabulary, len(places), self.names, lambda name: read(name)[places])


def _column(vocabulary: Vocabulary, height: int, read: Callable[[str], pl.Series], name: str) -> Column:
    if name == "origin":
        return constant(NO_ORIGIN, height)
    column, field = read(name), field_named(name)
    if name == "status":
        return vocabulary.dictionary(name).ids_of(_STATUSES).take((column + 1).fill_null(0).to_numpy())
    if field.holds_keys:
        stays_text = name not in FIELDS or name in ("query", "search_term")  # as when it was parsed
        return column if stays_text else vocabulary.dictionary(name).encode(column)
    if name == "time":
        return (column.to_physical() // 1000).fill_null(NO_TIME).cast(pl.UInt32).to_numpy()
    return (column.cast(pl.Int8) if field.kind is Kind.MARK else column).fill_null(field.missing).to_numpy()
