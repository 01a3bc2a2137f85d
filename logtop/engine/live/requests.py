"""Single requests, back from their columns."""

from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl

from aggregators.columns.arrays import Ints
from aggregators.columns.fields import NO_DURATION, NO_TIME, field_named, needs_visits
from aggregators.columns.moments import reading, zone_name
from aggregators.columns.rows import Rows
from aggregators.columns.timestamps import LATEST
from aggregators.query.schema import Schema
from aggregators.query.search import with_text
from logtop.client.protocol import RawLine, RequestQuery
from logtop.formats.base import Format
from logtop.formats.detection.others import OtherFormats
from logtop.formats.detection.sample import Hints
from logtop.formats.mixed import read_lines
from logtop.formats.text import clean, lines_of
from logtop.formats.values.secrets import hidden_in, is_credential
from logtop.sources.blocks import LINE_LIMIT, Origin
from logtop.store.row_buffer import RowBuffer
from logtop.store.segment import Segment


def listed(
    buffer: RowBuffer, asked: RequestQuery, schema: Schema, between: Callable[[], None] = lambda: None
) -> Rows | None:
    """Returns the requests to list, ordered by time and then by arrival, since files are not read in time order."""
    sign = 1 if asked.is_oldest_first else -1

    def ranks(rows: Rows) -> Ints:
        """The lowest is listed first. A request with no time comes last."""
        times = rows["time"].astype(np.int64)
        return np.where(times == NO_TIME, LATEST, sign * times)

    def best_rank(segment: Segment) -> int:
        return min(sign * segment.span.first, sign * segment.span.last) if segment.span else LATEST

    def leading(rows: Rows) -> Ints:
        return np.lexsort((sign * np.arange(rows.height), ranks(rows)))[: asked.limit]

    found: list[tuple[int, Rows]] = []
    seen = np.zeros(0, np.int64)
    for segment in sorted(buffer.segments, key=lambda kept: (best_rank(kept), sign * kept.first_row)):
        if len(seen) >= asked.limit and (not segment.span or best_rank(segment) > seen[asked.limit - 1]):
            break
        between()
        if rows := buffer.select(segment, asked.selection):
            rows = with_text(rows, schema.logged, asked.search) if asked.search else rows
            found.append((segment.first_row, rows := rows.take(np.sort(leading(rows)))))
            seen = np.sort(np.concatenate([seen, ranks(rows)]))
    if not len(seen):
        return None
    rows = Rows.concat([rows for _, rows in sorted(found, key=lambda pair: pair[0]) if rows.height])
    return rows.take(leading(rows))


def fields_of(rows: Rows, schema: Schema) -> list[dict[str, Any]]:
    """Returns each row's time, dimensions and amounts."""
    columns: dict[str, list[Any]] = {}
    if schema.has_time:
        shown = "%Y-%m-%d %H:%M:%S" if "minute" in schema.dimensions else "%Y-%m-%d"
        columns["time"] = [
            None if time == NO_TIME else f"{reading(time, utc_offset):{shown}} {zone_name(utc_offset)}"
            for time, utc_offset in zip(rows["time"].tolist(), rows["clock"].tolist(), strict=True)
        ]
    for name in schema.dimensions:
        if (name in schema.own and name != "day") or not (
            field_named(name).is_time or needs_visits([name], rows.dictionaries.derivations)
        ):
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
    readings, _ = read_lines(format, lines_of(text), is_credential, OtherFormats(format, hints))
    columns = (texts for each in readings for name, texts in each.records.fields.items() if is_credential(name))
    line = text.decode()[:-1][:20_000]
    return RawLine(line, hidden_in(line, [secret for texts in columns for secret in texts.drop_nulls()]))
