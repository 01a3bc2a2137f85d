"""Converts raw rows to the plain columns of Parquet files, and back."""

import io
from collections.abc import Callable, Collection, Iterable
from functools import partial
from typing import cast

import numpy as np
import polars as pl

from aggregators.columns.arrays import Ints, Mask, constant, extent
from aggregators.columns.credentials import HIDDEN
from aggregators.columns.dictionaries import Dictionaries
from aggregators.columns.fields import FIELDS, MILLISECOND, NO_DURATION, NO_TIME, Kind, field_named
from aggregators.columns.keys import NORMALIZERS, normalized
from aggregators.columns.rows import Column, Rows
from aggregators.measures.spans import Span
from logtop.formats.values.proxies import is_behind_a_cdn
from logtop.formats.values.secrets import without_secrets

#: The origin of a stored row, whose line of text is not kept.
NO_ORIGIN = -1
_OF_THE_TEXT = frozenset({"line", "origin", "position"})
#: Every file has these columns, whatever the log has, so that other tools can rely on them.
_ALWAYS = {"ip": pl.String, "page": pl.String, "status": pl.Int16, "bytes": pl.Int64}
#: Columns that a file need not have, and those that they are then worked out from.
_IMPLIED = {MILLISECOND: {"time"}, "is_via_proxies": {"ip", "forwarded"}}
_STATUSES = (None, *map(str, range(1000)))


def as_frame(rows: Rows) -> pl.DataFrame:
    """Converts rows to the columns of a store's file, with types that other tools can read."""
    names = sorted(rows.names - _OF_THE_TEXT - {"time", MILLISECOND, "clock"})
    return pl.DataFrame({name: _written(rows, name) for name in ("time", "clock", *names)})


def as_passing_frame(rows: Rows) -> pl.DataFrame:
    """Converts rows to a frame for a spill file. Only this process reads it, so numbers stay as they are."""

    def written(name: str) -> Column:
        column = rows.stored(name)
        is_ids = field_named(name).holds_keys and not isinstance(column, pl.Series)
        return _categories(rows, name) if is_ids else column

    return pl.DataFrame({name: written(name) for name in rows.names})


def as_parquet(frame: pl.DataFrame) -> bytes:
    """Writes a frame as the bytes of a Parquet file with one row group."""
    # The file's schema declares categorical columns as plain strings, which every reader understands.
    frame.clear().cast({pl.Categorical: pl.String}).write_parquet(empty := io.BytesIO())
    schema = {"ARROW:schema": pl.read_parquet_metadata(io.BytesIO(empty.getvalue()))["ARROW:schema"]}
    frame.write_parquet(file := io.BytesIO(), compression_level=1, row_group_size=len(frame), metadata=schema)
    return file.getvalue()


def with_the_usual_columns(frame: pl.DataFrame) -> pl.DataFrame:
    """Adds a null column for each one that every file must have and this frame lacks."""
    return frame.with_columns(pl.lit(None, kind).alias(name) for name, kind in _ALWAYS.items() if name not in frame)


def shape_of(columns: Iterable[str]) -> frozenset[str]:
    """Gives the columns on which rows must agree to share a file.

    They are those that would be derived or given a default if they were absent, so that null is not the same as absent.
    """
    fields = map(field_named, set(columns) - {"query", "search_term"})
    return frozenset(each.name for each in fields if each.source or each.kind is Kind.AMOUNT)


def _written(rows: Rows, name: str) -> pl.Series:
    if (text := rows.unencoded(name)) is not None:
        return text
    values, field = rows.raw(name), field_named(name)
    if name == "status":
        numbers = rows.dictionaries.per_key(name, "number", lambda keys: keys.cast(pl.Int32).fill_null(1000).to_numpy())
        return pl.Series(numbers(values), dtype=pl.Int16).replace(1000, None)
    if field.holds_keys:
        return _categories(rows, name)
    if name == "time":
        return timestamps(values, rows.raw(MILLISECOND))
    if field.kind is Kind.MARK:
        return pl.Series(values != 0)
    column = pl.Series(values.astype(np.int32 if name == "clock" else np.int64))
    return column.replace(NO_DURATION, None) if name == "duration_ms" else column


def timestamps(seconds: Ints, milliseconds: Ints) -> pl.Series:
    """Combines Unix seconds and milliseconds into a column of UTC times, null where there is no time."""
    known = pl.Series(seconds.astype(np.int64)).replace(NO_TIME, None)
    return (known * 1000 + pl.Series(milliseconds.astype(np.int64))).cast(pl.Datetime("ms", "UTC"))


def _categories(rows: Rows, name: str) -> pl.Series:
    """Gives a dimension as a categorical column, which Polars writes far faster than text."""
    ids = rows.raw(name)
    codes = np.zeros(extent(ids), np.uint32)
    codes[ids] = 1
    present = np.flatnonzero(codes)
    codes[present] = np.arange(len(present))
    keys = rows.dictionaries.dictionary(name).decode(present)
    return keys.cast(pl.Categorical(pl.Categories.random())).gather(codes.take(ids))


class StoredRows(Rows):
    """Rows that are read from a Parquet file a column at a time, so rows that a filter drops are never encoded.

    Keys are normalized and secrets hidden just as when a log is parsed, whichever version of logtop wrote the file.
    """

    #: Set if these are all the rows of a file: its bytes, its columns, and its span if the manifest gave that.
    file: bytes | None = None
    names_in_file: frozenset[str] = frozenset()
    span: Span | None = None

    def __init__(
        self, dictionaries: Dictionaries, height: int, names: frozenset[str], read: Callable[[str], pl.Series | None]
    ) -> None:
        #: The columns that have been read so far.
        self.loaded: dict[str, Column] = {}
        super().__init__(dictionaries, height, names, partial(_loaded, self.loaded, dictionaries, height, read))
        self._read = read

    @classmethod
    def in_file(cls, dictionaries: Dictionaries, height: int, columns: Collection[str], data: bytes) -> "StoredRows":
        """Makes the rows of a whole Parquet file, from its bytes."""
        implied = {name for name, sources in _IMPLIED.items() if sources.issubset(columns)}

        def stored(name: str) -> pl.Series:
            return pl.read_parquet(data, columns=[name]).to_series()

        # If this called itself, the file's bytes would stay in memory until the garbage collector ran.
        def read(name: str) -> pl.Series | None:
            if name == MILLISECOND and name not in columns:
                times = stored("time")
                return times.dt.millisecond() if times.dtype.is_temporal() else pl.zeros(height, pl.Int16, eager=True)
            column = stored(name) if name in columns else None
            if name == "is_via_proxies" and name in implied and (column is None or column.has_nulls()):
                marks = _came_via_a_cdn(stored("ip"), stored("forwarded"))
                return marks if column is None else column.fill_null(marks)
            return column

        rows = cls(dictionaries, height, _OF_THE_TEXT.union(columns, implied), read)
        rows.file, rows.names_in_file = data, frozenset(columns)
        return rows

    def has_key(self, dimension: str, key: str | None) -> Mask:
        """Marks the rows with this key.

        Where it can, it compares the stored text, which is cheaper than encoding it.
        """
        is_plain = dimension not in self.dictionaries.transforms or (
            dimension == "ip" and "forwarded" not in self.names
        )
        if is_plain and dimension not in self.loaded and dimension in self.names - {"status", "country"}:
            if stays_text(dimension):
                return np.array(cast(pl.Series, self.stored(dimension)).eq_missing(key))
            column = cast(pl.Series, self._read(dimension)).cast(pl.String)
            if _has_one_spelling(dimension, key, column):
                return np.array(column.eq_missing(key))
        return super().has_key(dimension, key)

    def take(self, places: Ints | slice) -> Rows:
        """Gives the rows at these indexes. If they are at most half of all, only their own keys are encoded."""
        if 2 * (height := self._count(places)) > self.height:
            return super().take(places)
        read = self._read

        def read_some(name: str) -> pl.Series | None:
            return None if (column := read(name)) is None else column[places]

        some = StoredRows(self.dictionaries, height, self.names, read_some)
        some.loaded |= {name: column[places] for name, column in list(self.loaded.items())}
        return some


def _came_via_a_cdn(peers: pl.Series, forwarded: pl.Series) -> pl.Series:
    """Works out `is_via_proxies` for requests that were stored without it, from the others in their file."""
    is_forwarded = forwarded.is_not_null()
    return is_forwarded & is_behind_a_cdn(peers.cast(pl.String), is_forwarded)


def _has_one_spelling(dimension: str, key: str | None, column: pl.Series) -> bool:
    """Whether the stored texts that read as this key are just those that equal it."""
    if not (normalize := NORMALIZERS.get(dimension)):
        return True
    if key is None or HIDDEN in key or normalize(pl.Series([key]))[0] != key:
        return False
    # An IPv4 address may be written as IPv6 too, after ffff.
    return dimension != "ip" or (":" not in key and not column.str.contains("(?i)ffff:").any())


def _loaded(
    loaded: dict[str, Column],
    dictionaries: Dictionaries,
    height: int,
    read: Callable[[str], pl.Series | None],
    name: str,
) -> Column:
    if name not in loaded:
        loaded[name] = _column(dictionaries, height, read(name), name)
    return loaded[name]


def stays_text(name: str) -> bool:
    """Whether a column is kept as text, and not encoded until a query needs it."""
    return name not in FIELDS or name in ("query", "search_term")


def _column(dictionaries: Dictionaries, height: int, column: pl.Series | None, name: str) -> Column:
    if column is None:
        return np.arange(height, dtype=np.uint32) if name == "line" else constant(NO_ORIGIN, height)
    if (field := field_named(name)).holds_keys and column.dtype.is_integer():
        return dictionaries.dictionary(name).ids_of(_STATUSES).take((column + 1).fill_null(0).to_numpy())
    if field.holds_keys and stays_text(name):
        return without_secrets(name, column.cast(pl.String))
    if field.holds_keys:
        is_constant = height > 0 and column[0] == column[-1] and column.eq_missing(column[0]).all()
        ids = dictionaries.dictionary(name).encode(column[:1] if is_constant else column)
        ids = normalized(dictionaries, name, ids)
        return constant(int(ids[0]), height) if is_constant else ids
    if column.dtype.is_temporal():
        return np.asarray(column.to_physical().fill_null(1000 * NO_TIME).to_numpy() // 1000, np.uint32)
    return (column.cast(pl.Int8) if field.kind is Kind.MARK else column).fill_null(field.missing).to_numpy()
