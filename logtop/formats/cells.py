"""Lines as cells between separators, quoted or not."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from logtop.formats.layout import escape
from logtop.formats.text import cut_at, joined, line_starts, lines_of, patch

SEPARATORS = ("\t", "\x01", ",", ";", "|")
HIVE_NULL = "\\N"
_UNQUOTED_SEPARATOR = "\x1f"


@dataclass(frozen=True)
class Cells:
    #: Null where a cell is empty or missing.
    columns: list[pl.Series]
    _text: bytes
    _separator: str

    @classmethod
    def of(cls, text: bytes, separator: str, width: int, *, may_quote: bool = True) -> "Cells":
        openings = (b'\n"', f'{separator}"'.encode(), f'{separator} "'.encode())
        if may_quote and b'"' in text and (text.startswith(b'"') or any(opening in text for opening in openings)):
            text, separator = joined(_unquoted(lines_of(text), separator)), _UNQUOTED_SEPARATOR
        return cls(cut_at(text, separator, width), text, separator)

    def counts(self) -> pl.Series:
        """How many cells each line has, empty ones too."""
        marks = np.flatnonzero(np.frombuffer(self._text, np.uint8) == ord(self._separator))
        return pl.Series(np.diff(marks.searchsorted(line_starts(self._text))) + 1)

    def are_blank(self, among: pl.Series) -> pl.Series:
        """Which of the lines marked in `among` hold nothing but separators."""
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
    cell = f'(?: *"((?:{inside}|"")*)" *|([^{mark}]*)){mark}' if separator != " " else '(?:"([^"]*)"|([^ ]*)) '

    def unquote(quoted: pl.Series) -> pl.Series:
        cut = (quoted + separator).str.replace_all(cell, f"${{1}}${{2}}{_UNQUOTED_SEPARATOR}")
        return cut.str.head(-1).str.replace_all('""', '"', literal=True)

    has_quoted_cell = lines.str.contains(f'(?:^|{mark}) *"')
    plain = patch(
        lines, ~has_quoted_cell, lambda raw: raw.str.replace_all(separator, _UNQUOTED_SEPARATOR, literal=True)
    )
    return patch(plain, has_quoted_cell, unquote)


def cells_of(line: str, separator: str) -> list[str]:
    return str(_unquoted(pl.Series([line]), separator).item()).split(_UNQUOTED_SEPARATOR)
