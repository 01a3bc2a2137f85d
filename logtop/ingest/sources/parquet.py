"""A Parquet file as CSV, so that its columns get their roles as any table's do."""

import io
import tempfile
from collections.abc import Iterator
from datetime import timedelta
from typing import IO

import polars as pl

from aggregators.moments import zone_name

#: In a file that logtop wrote: how many seconds the log's clock was ahead of UTC.
CLOCK_KEY = "logtop.clock"
_ROWS_AT_ONCE = 50_000


def parquet_text(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """Raises ValueError for damaged rows. A file with no usable footer is handed on as it is, to be refused."""
    # The file must be read from its end, which a pipe cannot be. A copy also cannot be truncated under Polars.
    with tempfile.TemporaryFile() as copy:
        copy.writelines(chunks)
        copy.seek(0)
        try:
            table = _as_text(copy)
        except (pl.exceptions.PolarsError, OSError):
            copy.seek(0)
            yield copy.read(64) + b"\n"
            return
        try:
            for number, rows in enumerate(table.collect_batches(chunk_size=_ROWS_AT_ONCE)):
                rows.write_csv(text := io.BytesIO(), include_header=not number)
                yield text.getvalue()
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
            raise ValueError(str(error).partition("\n")[0]) from None


def _as_text(file: IO[bytes]) -> pl.LazyFrame:
    about = pl.read_parquet_metadata(file)
    file.seek(0)
    table = pl.scan_parquet(file)
    while nested := [name for name, kind in table.collect_schema().items() if isinstance(kind, pl.Struct)]:
        table = table.unnest(nested, separator=".")
    return table.select(
        _column(place, name, kind, about) for place, (name, kind) in enumerate(table.collect_schema().items())
    )


def _column(place: int, name: str, kind: pl.DataType, about: dict[str, str]) -> pl.Expr:
    column = pl.nth(place)
    if isinstance(kind, pl.Datetime):
        if kind.time_zone and CLOCK_KEY in about:
            clock = int(about[CLOCK_KEY])
            return (column + timedelta(seconds=clock)).dt.strftime(
                f"%Y-%m-%dT%H:%M:%S{zone_name(clock).replace('UTC', 'Z')}"
            )
        # Spark's and Hive's timestamps name no zone, and are in UTC.
        is_utc = any(key.startswith(("org.apache.spark", "writer.time.zone")) for key in about)
        return column.dt.strftime("%Y-%m-%dT%H:%M:%S" + ("%:z" if kind.time_zone else "Z" if is_utc else ""))
    if isinstance(kind, pl.Duration):
        return column.dt.total_microseconds().alias(f"{name.removesuffix('_ms')}_us")
    if isinstance(kind, pl.List) and not kind.inner.is_nested():
        return column.cast(pl.List(pl.String)).list.join(", ")
    if kind.is_nested():
        return pl.lit(None, pl.String).alias(name)
    return column.cast(pl.String, strict=False) if kind == pl.Binary else column
