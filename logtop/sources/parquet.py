"""Reads a Parquet file in slices: as CSV, so that its columns get their roles as any table's do, or as columns."""

import io
import tempfile
from collections.abc import Callable, Container, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property
from itertools import pairwise
from typing import IO

import numpy as np
import polars as pl

from aggregators.columns.moments import zone_name
from logtop.errors import damaged

#: In a file that logtop wrote: how many seconds the log's clock was ahead of UTC.
UTC_OFFSET_KEY = "logtop.clock"
#: The first slice is smaller, since it is read as text to find the roles.
_FIRST_ROWS, _ROWS_AT_ONCE = 50_000, 200_000
#: How these are spelled in a value, so that each row is one line of text.
CONTROLS = {"\n": "\\n", "\r": "\\r", "\0": ""}
_PER_SECOND = {"ms": 10**3, "us": 10**6, "ns": 10**9}
#: In days from 1970: about the year 2240.
_LAST_DAY = 100_000


@dataclass(frozen=True, eq=False)
class ParquetSlice:
    """Some rows of a Parquet file, which are read when they are asked for. Damaged ones raise InputError."""

    _name: str
    #: The copy of the file, which must stay open, and its metadata.
    _file: IO[bytes]
    _about: dict[str, str]
    _rows: pl.LazyFrame
    start: int
    height: int

    def text(self) -> bytes:
        """Gives the rows as CSV, with a header if they are the first."""
        columns = (self._as_text(place, pl.nth(place)) for place in range(len(self._schema)))
        self._collect(columns).write_csv(text := io.BytesIO(), include_header=not self.start)
        return text.getvalue()

    def columns(
        self, places: Sequence[int], in_seconds: Container[int], tidy: Callable[[pl.Series], pl.Series]
    ) -> list[pl.Series]:
        """Gives the text of some columns, after `tidy` unless they are numbers or times.

        Times at the places `in_seconds` lose their fractions, which is faster.
        """
        frame, texts = self._collect(map(pl.nth, places)), []
        for place, column in zip(places, frame, strict=True):
            repeats, is_text = None, not column.dtype.is_numeric() and not column.dtype.is_temporal()
            if isinstance(column.dtype, pl.Datetime):  # each is slow to spell, and is often the same as the last
                unit = _PER_SECOND[column.dtype.time_unit] if place in in_seconds else 1
                runs = (column.to_physical() // unit * unit).rle().struct.unnest()
                column, repeats = runs["value"].cast(column.dtype), runs["len"].to_numpy()
            if column.dtype != pl.String:
                column = column.to_frame().select(self._as_text(place, pl.nth(0)).cast(pl.String)).to_series()
            column = tidy(column) if is_text else column
            texts.append(
                column if repeats is None else column[np.repeat(np.arange(len(column), dtype=np.uint32), repeats)]
            )
        return texts

    @cached_property
    def _schema(self) -> list[tuple[str, pl.DataType]]:
        return list(self._rows.collect_schema().items())

    def _as_text(self, place: int, column: pl.Expr) -> pl.Expr:
        return _as_text(column, *self._schema[place], self._about)

    def _collect(self, columns: Iterable[pl.Expr]) -> pl.DataFrame:
        try:
            return self._rows.slice(self.start, self.height).select(columns).collect()
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
            raise damaged(self._name, "Parquet", str(error).partition("\n")[0]) from None


def parquet_slices(name: str, stored: Iterable[bytes]) -> list[ParquetSlice]:
    """Cuts a Parquet file into slices. Gives none if it has no usable footer."""
    # The file must be read from its end, which a pipe cannot be. A copy also cannot be truncated under Polars.
    copy = tempfile.TemporaryFile()  # noqa: SIM115 - it lives as long as its slices
    copy.writelines(stored)
    copy.seek(0)
    try:
        about = pl.read_parquet_metadata(copy)
        copy.seek(0)
        rows = _flattened(pl.scan_parquet(copy))
        height = rows.select(pl.len()).collect().item()
    except pl.exceptions.PanicException:
        raise damaged(name, "Parquet", "a column has a type that cannot be read") from None
    except (pl.exceptions.PolarsError, OSError):
        return []
    starts = [0, *range(_FIRST_ROWS, height, _ROWS_AT_ONCE), height]
    return [ParquetSlice(name, copy, about, rows, start, end - start) for start, end in pairwise(starts)]


def _flattened(table: pl.LazyFrame) -> pl.LazyFrame:
    # Polars lists an INTERVAL column as a struct, but cannot read it.
    table = table.drop(name for name, kind in table.collect_schema().items() if _is_interval(kind))
    while nested := [name for name, kind in table.collect_schema().items() if isinstance(kind, pl.Struct)]:
        table = table.unnest(nested, separator=".")
    return table


def _is_interval(kind: pl.DataType) -> bool:
    return isinstance(kind, pl.Struct) and [field.name for field in kind.fields][:2] == ["months", "days"]


def _as_text(column: pl.Expr, name: str, kind: pl.DataType, about: dict[str, str]) -> pl.Expr:
    if isinstance(kind, pl.Datetime | pl.Date):
        per_day = 86_400 * _PER_SECOND[kind.time_unit] if isinstance(kind, pl.Datetime) else 1
        column = pl.when((column.to_physical() // per_day).abs() < _LAST_DAY).then(column)  # not `infinity`
    if isinstance(kind, pl.Datetime):
        if kind.time_zone and UTC_OFFSET_KEY in about:
            utc_offset = int(about[UTC_OFFSET_KEY])
            return (column + timedelta(seconds=utc_offset)).dt.strftime(
                f"%Y-%m-%dT%H:%M:%S%.f{zone_name(utc_offset).replace('UTC', 'Z')}"
            )
        # Spark's and Hive's timestamps name no zone, and are in UTC.
        is_utc = any(key.startswith(("org.apache.spark", "writer.time.zone")) for key in about)
        return column.dt.strftime("%Y-%m-%dT%H:%M:%S%.f" + ("%:z" if kind.time_zone else "Z" if is_utc else ""))
    if isinstance(kind, pl.Duration):
        return column.dt.total_microseconds().alias(f"{name.removesuffix('_ms')}_us")
    if isinstance(kind, pl.List) and not kind.inner.is_nested():
        column, kind = column.cast(pl.List(pl.String)).list.join(", "), pl.String()
    if kind.is_nested():
        return pl.repeat(None, pl.len(), dtype=pl.String).alias(name)
    if kind == pl.Binary:
        column = column.map_batches(_spelled_out, pl.String, is_elementwise=True)
    is_text = kind in (pl.String, pl.Binary) or isinstance(kind, pl.Categorical | pl.Enum)
    return column.cast(pl.String).str.replace_many(CONTROLS) if is_text else column


def _spelled_out(values: pl.Series) -> pl.Series:
    """Hive writes its strings as bytes, and DuckDB its UUIDs."""
    with suppress(pl.exceptions.PolarsError):
        return values.cast(pl.String)
    if (values.bin.size() == 16).all():
        return values.bin.encode("hex").str.replace("^(.{8})(.{4})(.{4})(.{4})", "$1-$2-$3-$4-")
    return values.map_elements(lambda value: value.decode(errors="backslashreplace"), pl.String)
