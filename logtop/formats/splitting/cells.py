"""Cuts lines into the cells between separators, quoted or not."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import polars as pl

from aggregators.columns.arrays import Ints
from logtop.formats.splitting.layout import escape
from logtop.native.arrow import Columns, Texts
from logtop.native.library import call
from logtop.native.records import Row

SEPARATORS = ("\t", "\x01", ",", ";", "|")
HIVE_NULL = "\\N"
BLANKS = ("-", "", HIVE_NULL, "NULL", "null")
#: A quote that stays open for longer than this is taken for a line that was cut.
_MOST_LINES_IN_A_ROW = 100


@dataclass(frozen=True)
class Cells:
    """Some cells of every line of a block."""

    #: Null where a cell is empty or missing.
    columns: list[pl.Series]
    #: How many cells each line has, including empty ones.
    counts: Ints
    #: Some cell begins with a quote and does not end with one, as when it goes on in the next line.
    has_open_quotes: bool

    @classmethod
    def of(cls, lines: pl.Series, separator: str, places: Sequence[int], options: int = Row.MAY_QUOTE) -> "Cells":
        """Cuts out the cells at these distinct places of each line, from 0. The `options` are those of `Row`."""
        texts, counts = Texts(lines), np.empty(len(lines), np.int32)
        wanted = np.full(max(places, default=0) + 1, -1, np.int32)
        wanted[list(places)] = range(len(places))
        output = Columns(len(lines), len(places), texts.buffers, spare=texts.size if options & Row.MAY_QUOTE else 0)
        strays = call("cut_cells", texts.record, ord(separator), options, wanted, len(wanted), output.record, counts)
        return cls(output.finished(), counts, strays > 0)


def trimmed(column: pl.Series) -> tuple[pl.Series, bool]:
    """Trims each text as `Row.TRIMS` does a cell. Also says whether any may have a NUL or a line break."""
    texts = Texts(column)
    output = Columns(len(column), 1, texts.buffers)
    has_controls = call("trim", texts.record, output.record)
    return output.finished()[0], bool(has_controls)


def blank_row(separator: str) -> str:
    """Gives a regex for a row that holds nothing but separators."""
    return rf'^[ \t\x1a"{escape(separator)}]*$'


def _cell_pattern(separator: str) -> str:
    return f'(?: *"(?:[^"]|"")*" *|[^"{escape(separator)}\n]*)'


def rows_on_one_line(lines: pl.Series, separator: str, width: int) -> pl.Series:
    """Puts each row that spans several lines on the first of them, and leaves the others blank."""
    unpaired = (lines.str.count_matches('"', literal=True) % 2).cast(pl.Boolean).arg_true().to_list()
    cell = _cell_pattern(separator)
    whole_row = re.compile(f"(?:{cell}{re.escape(separator)}){{{width - 1}}}{cell}")
    changed: dict[int, str] = {}
    for first, last in pairwise(unpaired):
        if first not in changed and last - first < _MOST_LINES_IN_A_ROW:
            row = "\n".join(lines[first : last + 1])
            if whole_row.fullmatch(row):
                changed |= dict.fromkeys(range(first, last + 1), "") | {first: row}
    return lines.clone().scatter(list(changed), list(changed.values())) if changed else lines


def open_row_at(data: bytes, separator: str) -> int:
    """Finds where the last row begins, if one of its quotes is still open. Otherwise the length of `data`."""
    lines, start = data[-(1 << 16) :].splitlines(keepends=True)[-_MOST_LINES_IN_A_ROW:], len(data)
    opens_a_row = f'^(?:{_cell_pattern(separator)}{escape(separator)})* *"(?:[^"]|"")*$'
    for line in reversed(lines):
        start -= len(line)
        if line.count(b'"') % 2:
            is_whole_line = not start or data[start - 1] in b"\r\n"
            is_open = is_whole_line and re.match(opens_a_row, line.decode(errors="replace"))
            return start if is_open and line.strip() != b'"' else len(data)
    return len(data)


def cells_of(line: str, separator: str) -> list[str]:
    """Cuts one line into its cells, without their quotes."""
    cells = Cells.of(pl.Series([line]), separator, range(line.count(separator) + 1))
    return [column[0] or "" for column in cells.columns[: cells.counts[0]]]
