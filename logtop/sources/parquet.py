"""A Parquet file as CSV, so that its columns get their roles as any table's do."""

import io
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from datetime import timedelta
from typing import IO

import polars as pl

from aggregators.columns.moments import zone_name

#: In a file that logtop wrote: how many seconds the log's clock was ahead of UTC.
UTC_OFFSET_KEY = "logtop.clock"
_ROWS_AT_ONCE = 50_000
_PER_SECOND = {"ms": 10**3, "us": 10**6, "ns": 10**9}
#: In days from 1970: about the year 2240.
_LAST_DAY = 100_000


def parquet_text(stored: Iterator[bytes]) -> Iterator[bytes]:
    """Yields a Parquet file's rows as CSV. Raises ValueError for damaged rows.

    The start of a file with no usable footer is passed on as it is, for the reader to refuse.
    """
    # The file must be read from its end, which a pipe cannot be. A copy also cannot be truncated under Polars.
    with tempfile.TemporaryFile() as copy:
        copy.writelines(stored)
        copy.seek(0)
        try:
            table = _as_text(copy)
            unread = table.select(pl.len()).collect().item()
        except pl.exceptions.PanicException:
            raise ValueError("a column has a type that cannot be read") from None
        except (pl.exceptions.PolarsError, OSError):
            copy.seek(0)
            yield copy.read(64) + b"\n"
            return
        try:
            for number, rows in enumerate(table.collect_batches(chunk_size=_ROWS_AT_ONCE)):
                rows.write_csv(text := io.BytesIO(), include_header=not number)
                unread -= len(rows)
                yield text.getvalue()
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
            raise ValueError(str(error).partition("\n")[0]) from None
        if unread:  # a fault in one of Polars' threads merely ends the batches
            raise ValueError(f"its last {unread:,} rows cannot be read")


def _as_text(file: IO[bytes]) -> pl.LazyFrame:
    about = pl.read_parquet_metadata(file)
    file.seek(0)
    table = pl.scan_parquet(file)
    # Polars lists an INTERVAL column as a struct, but cannot read it.
    table = table.drop(name for name, kind in table.collect_schema().items() if _is_interval(kind))
    while nested := [name for name, kind in table.collect_schema().items() if isinstance(kind, pl.Struct)]:
        table = table.unnest(nested, separator=".")
    return table.select(
        _column(place, name, kind, about) for place, (name, kind) in enumerate(table.collect_schema().items())
    )


def _is_interval(kind: pl.DataType) -> bool:
    return isinstance(kind, pl.Struct) and [field.name for field in kind.fields][:2] == ["months", "days"]


def _column(place: int, name: str, kind: pl.DataType, about: dict[str, str]) -> pl.Expr:
    column = pl.nth(place)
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
        return pl.lit(None, pl.String).alias(name)
    if kind == pl.Binary:
        column = column.map_batches(_spelled_out, pl.String, is_elementwise=True)
    is_text = kind in (pl.String, pl.Binary) or isinstance(kind, pl.Categorical | pl.Enum)
    return column.cast(pl.String).str.replace_many({"\n": "\\n", "\r": "\\r"}) if is_text else column


def _spelled_out(values: pl.Series) -> pl.Series:
    """Hive writes its strings as bytes, and DuckDB its UUIDs."""
    with suppress(pl.exceptions.PolarsError):
        return values.cast(pl.String)
    if (values.bin.size() == 16).all():
        return values.bin.encode("hex").str.replace("^(.{8})(.{4})(.{4})(.{4})", "$1-$2-$3-$4-")
    return values.map_elements(lambda value: value.decode(errors="backslashreplace"), pl.String)
