"""Lays out the messages of error logs as a table, for the dashboard and the command line."""

import textwrap
from collections.abc import Sequence

from aggregators.columns.moments import reading, zone_name
from aggregators.query.findings import Message
from logtop.client.display import visible

_LEAST_TEXT_WIDTH = 50


def message_table(messages: Sequence[Message], utc_offset: int, width: int | None) -> list[str]:
    """Returns a heading and the lines of each message. Where there is little room, the text goes below its figures."""
    days = {reading(time, utc_offset).date() for each in messages for time in (each.first, each.last)}
    layout = "%H:%M:%S" if len(days) == 1 else "%b %d %H:%M:%S"
    rows = [("Count", "Level", "First", "Last")] + [
        (f"{each.count:,}", each.level, *(f"{reading(time, utc_offset):{layout}}" for time in (each.first, each.last)))
        for each in messages
    ]
    count, level, first, last = (max(map(len, column)) for column in zip(*rows, strict=True))
    heading = (
        f"Message ({min(days):%b %d}, {zone_name(utc_offset)})"
        if len(days) == 1
        else f"Message ({zone_name(utc_offset)})"
    )
    lines: list[str] = []
    for row, text in zip(rows, [heading, *(visible(each.text) for each in messages)], strict=True):
        figures = f"{row[0]:>{count}}  {row[1]:{level}}  {row[2]:{first}}  {row[3]:{last}}  "
        if not width or not lines:
            lines.append(figures + text)
        elif width - len(figures) >= _LEAST_TEXT_WIDTH:
            lines += textwrap.wrap(text, width, initial_indent=figures, subsequent_indent=" " * len(figures)) or [
                figures
            ]
        else:
            indent = " " * (count + 2)
            lines += [figures.rstrip(), *textwrap.wrap(text, width, initial_indent=indent, subsequent_indent=indent)]
    return lines
