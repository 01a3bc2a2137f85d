"""Writes single requests as the rows of a table, a batch at a time."""

import io
import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import IO

import numpy as np
import polars as pl
from polars.io.plugins import register_io_source

from aggregators.columns.fields import AMOUNTS, MILLISECOND, NO_DURATION, base_of, field_named
from aggregators.columns.rows import Rows
from aggregators.query.schema import Schema
from logtop.outputs.data import for_a_spreadsheet
from logtop.outputs.numbers import with_numbers, write_with_numbers
from logtop.sources.parquet import UTC_OFFSET_KEY
from logtop.store.columns import timestamps

#: The number of a request's visit, which --select may name.
VISIT = "visit"
_TIME, _PRECISE_TIME = "%Y-%m-%dT%H:%M:%SZ", "%Y-%m-%dT%H:%M:%S%.3fZ"


def usual_columns(schema: Schema) -> list[str]:
    """Returns the columns to write by default: the fields that the log has, and not those derived from them."""
    outright = {*schema.logged, "query"} - {"file", "search_term"} | ({"search_term"} & schema.own)
    return [*(["time"] if schema.has_time else []), *filter(outright.__contains__, schema.dimensions), *schema.amounts]


def _column(rows: Rows, name: str) -> pl.Series:
    if name == "time":
        return timestamps(rows[name], rows[MILLISECOND])
    if name == VISIT and name not in rows.names:
        return pl.Series(rows["_visit"].astype(np.int64)).replace(0, None)
    if name != base_of(name) and base_of(name) in AMOUNTS and name not in rows.names:
        return rows.text(name).cast(pl.Int64)
    if field_named(name).holds_keys:
        return rows.text(name)
    amounts = pl.Series(rows[name].astype(np.int64))
    return amounts.replace(NO_DURATION, None) if name == "duration_ms" else amounts


def as_frame(rows: Rows, columns: Sequence[str]) -> pl.DataFrame:
    """Returns these columns of some rows, with keys as text and missing values as nulls."""
    return pl.DataFrame({name: _column(rows, name) for name in columns})


def with_numeric_status(frame: pl.DataFrame) -> pl.DataFrame:
    """Turns the column `status`, if there is one, from text into numbers."""
    return frame.with_columns(pl.col("^status$").cast(pl.Int16, strict=False))


def write_frames(
    frames: Iterable[pl.DataFrame], form: str, file: IO[bytes], utc_offset: Callable[[], int | None]
) -> int:
    """Writes frames to a file as csv, tsv, json or parquet, and returns the number of rows.

    There must be at least one frame, which may be empty. `utc_offset` is called at the end, and returns the log's
    offset from UTC if it has only one.
    """
    count, frames = 0, with_numbers(frames, is_for_json=True) if form == "json" else frames

    def counted() -> Iterator[pl.DataFrame]:
        nonlocal count
        for frame in frames:
            count += len(frame)
            yield frame

    if form == "parquet":
        write_with_numbers(counted(), partial(_write_parquet, utc_offset=utc_offset), file)
        return count
    spelling = _TIME
    for number, frame in enumerate(counted()):
        # Once a log has shown milliseconds, all its times have them, so that they sort and parse alike.
        if any(times.dt.millisecond().max() for times in frame.select(pl.col(pl.Datetime))):
            spelling = _PRECISE_TIME
        frame, text = frame.with_columns(pl.col(pl.Datetime).dt.strftime(spelling)), io.BytesIO()
        if form == "json":
            frame.write_ndjson(text)
        else:
            for_a_spreadsheet(frame).write_csv(
                text, include_header=not number, separator="\t" if form == "tsv" else ","
            )
        file.write(_in_ascii(text.getvalue()) if form == "json" else text.getvalue())
    return count


def _in_ascii(objects: bytes) -> bytes:
    """Escapes all but ASCII in lines of JSON, so that no character can command a terminal."""
    if objects.isascii() and b"\x7f" not in objects:
        return objects
    return re.sub(
        "[\x7f-\U0010ffff]+", lambda run: json.dumps(run[0])[1:-1].replace("\x7f", "\\u007f"), objects.decode()
    ).encode()


def _write_parquet(frames: Iterator[pl.DataFrame], file: IO[bytes], utc_offset: Callable[[], int | None]) -> None:
    failures: list[BaseException] = []

    first = next(frames)

    def source(*pushed_down: object) -> Iterator[pl.DataFrame]:
        try:
            yield from map(with_numeric_status, chain([first], frames))
        except BaseException as error:  # Polars would wrap it in one of its own
            failures.append(error)
            raise

    def about(context: object) -> dict[str, str]:
        return {} if (offset := utc_offset()) is None else {UTC_OFFSET_KEY: str(offset)}

    try:
        register_io_source(source, schema=with_numeric_status(first).schema).sink_parquet(file, metadata=about)
    except pl.exceptions.PolarsError:
        if failures:
            raise failures[0] from None
        raise
