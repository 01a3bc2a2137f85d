"""Writes any small frame, such as the result of a query, for a person or for a program."""

import io
import json
import math

import polars as pl
from rich.cells import cell_len

from logtop.client.display import fit, visible
from logtop.outputs.data import for_a_spreadsheet

_WIDEST_CELL = 80


def frame_as(form: str, frame: pl.DataFrame, width: int | None = None) -> str | bytes:
    """Returns a frame as a table, json, csv, tsv or parquet. A table is cut to fit only if there is a `width`."""
    if form == "parquet":
        frame.write_parquet(file := io.BytesIO())
        return file.getvalue()
    frame = pl.DataFrame(list(map(_spelled, frame)))
    if form == "json":
        return json.dumps([{name: _finite(value) for name, value in row.items()} for row in frame.to_dicts()]) + "\n"
    if form == "table":
        return _as_text(frame, width)
    names = for_a_spreadsheet(pl.DataFrame({"names": frame.columns}))["names"]
    return (
        for_a_spreadsheet(frame)
        .rename(dict(zip(frame.columns, names, strict=True)))
        .write_csv(separator="," if form == "csv" else "\t")
    )


def _spelled(column: pl.Series) -> pl.Series:
    """Spells times as `logtop rows` does."""
    if isinstance(column.dtype, pl.Datetime):
        zone = {None: "", "UTC": "Z"}.get(column.dtype.time_zone, "%:z")
        return column.dt.strftime(f"%Y-%m-%dT%H:%M:%S{'%.3f' if column.dt.millisecond().max() else ''}{zone}")
    return column.cast(pl.String) if column.dtype == pl.Date else column


def _finite(value: object) -> object:
    """JSON has no infinity."""
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _as_text(frame: pl.DataFrame, width: int | None) -> str:
    def text(value: object) -> str:
        return "" if value is None else str(value).lower() if isinstance(value, bool) else visible(str(value))

    columns = []
    for column in frame:
        cells = [visible(column.name), *map(text, column)]
        size = min(max(map(cell_len, cells)), min(width, _WIDEST_CELL) if width and frame.width > 1 else 1 << 30)
        columns.append(
            [fit(cell, size).rstrip().rjust(size) if column.dtype.is_numeric() else fit(cell, size) for cell in cells]
        )
    return "".join("  ".join(row).rstrip() + "\n" for row in zip(*columns, strict=True))
