"""Single requests, back from their columns."""

from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl

from aggregators.fields import NO_DURATION, NO_TIME, field_named
from aggregators.moments import reading, zone_name
from aggregators.rows import Rows
from aggregators.schema import Schema
from aggregators.selection import Selection
from logtop.client.protocol import RawLine
from logtop.ingest.formats.base import Format
from logtop.ingest.formats.detection.others import OtherFormats
from logtop.ingest.formats.detection.sample import Hints
from logtop.ingest.formats.mixed import read_text
from logtop.ingest.formats.text import clean
from logtop.ingest.formats.values.secrets import hidden_in, is_credential
from logtop.ingest.sources.blocks import LINE_LIMIT, Origin
from logtop.store.store import Store


def newest(store: Store, selection: Selection, limit: int, between: Callable[[], None] = lambda: None) -> Rows | None:
    """By time, and among equal times by arrival. Files are not read in time order, so neither alone will do."""
    found: list[tuple[int, Rows]] = []
    times = np.zeros(0, np.int64)
    for segment in sorted(
        store.segments, key=lambda kept: (kept.span.last if kept.span else 0, kept.first_row), reverse=True
    ):
        if len(times) >= limit and (not segment.span or segment.span.last < times[-limit]):
            break
        between()
        if rows := store.select(segment, selection):
            rows = rows.take(np.sort(np.argsort(rows["time"], kind="stable")[-limit:]))
            found.append((segment.first_row, rows))
            times = np.sort(np.concatenate([times, rows["time"]]))
    if not found:
        return None
    rows = Rows.concat([rows for _, rows in sorted(found, key=lambda pair: pair[0])])
    return rows.take(np.argsort(rows["time"], kind="stable")[: -limit - 1 : -1])


def fields_of(rows: Rows, schema: Schema) -> list[dict[str, Any]]:
    """For each row its time, dimensions and amounts."""
    columns: dict[str, list[Any]] = {}
    if schema.has_time:
        shown = "%Y-%m-%d %H:%M:%S" if "minute" in schema.dimensions else "%Y-%m-%d"
        columns["time"] = [
            None if time == NO_TIME else f"{reading(time, clock):{shown}} {zone_name(clock)}"
            for time, clock in zip(rows["time"].tolist(), rows["clock"].tolist(), strict=True)
        ]
    for name in schema.dimensions:
        if not field_named(name).seconds:
            columns[name] = rows.text(name).to_list()
    for name in schema.amounts:
        amounts = pl.Series(rows[name], dtype=pl.Int64)
        columns[name] = (amounts.replace(NO_DURATION, None) if name == "duration_ms" else amounts).to_list()
    return [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]


def raw_line(origin: Origin, format: Format, position: int, hints: Hints) -> RawLine | None:
    """The line at a position, if a file still holds it."""
    if not origin.reread or not (data := origin.reread(position, LINE_LIMIT)):
        return None
    text = clean(data.splitlines()[0] + b"\n").text
    readings, _ = read_text(format, text, is_credential, OtherFormats(format, hints))
    columns = (texts for each in readings for name, texts in each.records.fields.items() if is_credential(name))
    line = text.decode()[:-1][:20_000]
    return RawLine(line, hidden_in(line, [secret for texts in columns for secret in texts.drop_nulls()]))
