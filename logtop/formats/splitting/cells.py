"""Cuts lines into the cells between separators, quoted or not."""

import re
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import polars as pl

from aggregators.columns.series import patch
from logtop.formats.splitting.layout import escape
from logtop.formats.text import cut_at, joined, line_starts, lines_of

SEPARATORS = ("\t", "\x01", ",", ";", "|")
HIVE_NULL = "\\N"
BLANKS = ("-", "", HIVE_NULL, "NULL", "null")
#: Stand-ins for a separator outside quotes, and for a line break inside them.
_UNQUOTED_SEPARATOR, QUOTED_BREAK = "\x1f", "\x1e"
#: A quote that stays open for longer than this is taken for a line that was cut.
_MOST_LINES_IN_A_ROW = 100


@dataclass(frozen=True)
class Cells:
    """The first cells of every line of a block."""

    #: Null where a cell is empty or missing.
    columns: list[pl.Series]
    _text: bytes
    _separator: str

    @classmethod
    def of(cls, text: bytes, separator: str, width: int, *, may_quote: bool = True) -> "Cells":
        """Cuts each line into its first `width` cells, and takes off their quotes unless `may_quote` is false."""
        openings = (b'\n"', f'{separator}"'.encode(), f'{separator} "'.encode())
        if may_quote and b'"' in text and (text.startswith(b'"') or any(opening in text for opening in openings)):
            text, separator = joined(_unquoted(lines_of(text), separator)), _UNQUOTED_SEPARATOR
        return cls(cut_at(text, separator, width), text, separator)

    def counts(self) -> pl.Series:
        """Counts the cells of each line, including empty ones."""
        marks = np.flatnonzero(np.frombuffer(self._text, np.uint8) == ord(self._separator))
        return pl.Series(np.diff(marks.searchsorted(line_starts(self._text))) + 1)

    def are_blank(self, among: pl.Series) -> pl.Series:
        """Marks those of the lines in `among` that hold nothing but separators."""
        blank = among.fill_null(True)
        places = blank.arg_true()
        for column in self.columns:
            if len(places):
                places = places.filter(column.gather(places).str.strip_chars(" \t\x1a").fill_null("") == "")
        return (blank & False).scatter(places, True)


def _unquoted(lines: pl.Series, separator: str) -> pl.Series:
    mark = escape(separator)
    # Tab-separated logs are mostly raw, where a stray quote must not swallow the cells after it.
    inside = f'[^"{mark}]' if separator in "\t\x01" else '[^"]'
    cell = f'(?: *"((?:{inside}|"")*)" *|([^{mark}]*)){mark}' if separator != " " else '(?:"((?:[^"]|"")*)"|([^ ]*)) '

    def unquote(quoted: pl.Series) -> pl.Series:
        cut = (quoted + separator).str.replace_all(cell, f"${{1}}${{2}}{_UNQUOTED_SEPARATOR}")
        return cut.str.head(-1).str.replace_all('""', '"', literal=True)

    has_quoted_cell = lines.str.contains(f'(?:^|{mark}) *"')
    plain = patch(
        lines, ~has_quoted_cell, lambda raw: raw.str.replace_all(separator, _UNQUOTED_SEPARATOR, literal=True)
    )
    return patch(plain, has_quoted_cell, unquote)


def _cell_pattern(separator: str) -> str:
    return f'(?: *"(?:[^"]|"")*" *|[^"{escape(separator)}\n]*)'


def rows_on_one_line(text: bytes, separator: str, width: int) -> bytes:
    """Puts each row that spans several lines on the first of them, and leaves the others blank."""
    if b'"' not in text:
        return text
    lines = lines_of(text)
    unpaired = (lines.str.count_matches('"', literal=True) % 2).cast(pl.Boolean).arg_true().to_list()
    cell = _cell_pattern(separator)
    whole_row = re.compile(f"(?:{cell}{re.escape(separator)}){{{width - 1}}}{cell}")
    changed: dict[int, str] = {}
    for first, last in pairwise(unpaired):
        if first not in changed and last - first < _MOST_LINES_IN_A_ROW:
            row = "\n".join(lines[first : last + 1])
            if whole_row.fullmatch(row):
                changed |= dict.fromkeys(range(first, last + 1), "") | {first: row.replace("\n", QUOTED_BREAK)}
    return joined(lines.scatter(list(changed), list(changed.values()))) if changed else text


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
    return str(_unquoted(pl.Series([line]), separator).item()).split(_UNQUOTED_SEPARATOR)
