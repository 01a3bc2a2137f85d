"""Reads back the tables that --output-dir wrote, of whose columns only some may be summed."""

import json
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from aggregators.columns.fields import MORE_COUNTS
from aggregators.measures.catalog import MEASURES
from logtop.errors import InputError
from logtop.formats.base import Explanation
from logtop.formats.splitting.jobs import CountsFormat
from logtop.hadoop.layout import SUCCESS
from logtop.sources.listing import list_inputs
from logtop.sources.paths import absolute
from logtop.sources.schemes import is_file

_TABLE_AND_PART = re.compile(r"[^/]+/(?:[^/]*=[^/]*/)?[^/]+$")
_UNNAMED = "This folder does not name its columns, and some may not add up, so only the first is summed"


def success_text(columns: Sequence[str]) -> bytes:
    """Returns the text of a report's _SUCCESS file, which names the columns that follow a row's key.

    Hive and Spark never read that file, whereas they would take a header for a row.
    """
    return f"{json.dumps({'columns': columns})}\n".encode()


def report_table(path: str) -> str | None:
    """Returns the name of the table that a file belongs to, if --output-dir wrote it."""
    if not path.endswith("part-r-00000"):
        return None
    folder, name = os.path.split(re.sub(r"/[^/]*=[^/]*(?=/[^/]*$)", "", path))  # with --per, each has partitions
    report, table = os.path.split(absolute(folder))
    return table if is_file(os.path.join(report, "totals", name)) else None


def format_of_report(path: str) -> CountsFormat | None:
    """Gives the format of a file that --output-dir wrote, or else None. Raises InputError if no column adds up."""
    if not report_table(path):
        return None
    if not (columns := _columns_of(path)):
        return CountsFormat(is_own=True, explanation=Explanation(doubts=(_UNNAMED,)))
    if columns == ["up", "down", "total"]:
        return CountsFormat(is_own=True, amounts=("up", "down"), provides=frozenset({"key", *columns}))
    if not any(map(_adds_up, columns)):
        raise InputError(f"{path}: its {' and '.join(columns)} would not add up. Count the log itself.")
    return replace(summing(CountsFormat(), columns), is_own=True)


def summing(format: CountsFormat, columns: Sequence[str]) -> CountsFormat:
    """Gives the format that sums those of these measures that add up. At least one of them must."""
    summed = list(filter(_adds_up, columns))
    # A column is named for its place, but that the first to be summed is always `count`.
    names = dict(zip(columns[1:], MORE_COUNTS, strict=False)) | {summed[0]: "count"}
    amounts = tuple(names.get(column, "") if column in summed else "" for column in columns)
    left_out = ", ".join(column for column, name in zip(columns, amounts, strict=True) if not name)
    taken = ", ".join(f"{name} is {column}" for column, name in zip(columns, amounts, strict=True) if name)
    return replace(
        format,
        amounts=amounts,
        provides=frozenset({"key", *filter(None, amounts)}),
        explanation=Explanation(doubts=(f"Not summed, so left out: {left_out}. Here {taken}",) if left_out else ()),
    )


def _adds_up(column: str) -> bool:
    return bool((measure := MEASURES.get(column.removeprefix("before_"))) and measure.adds_up)


def _columns_of(part: str) -> list[str]:
    mark = _TABLE_AND_PART.sub(SUCCESS, absolute(part))
    with suppress(InputError, ValueError, LookupError, TypeError):
        text = b"".join(list_inputs([mark]).inputs[0].read(0, 1 << 16))
        return list(map(str, json.loads(text)["columns"]))
    return []
