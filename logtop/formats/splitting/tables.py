"""Formats whose columns are named: CSV, TSV and Hive text, and W3C."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from logtop.formats.base import Format, Records, Wants
from logtop.formats.splitting.cells import BLANKS, QUOTED_BREAK, Cells, cells_of, open_row_at, rows_on_one_line
from logtop.formats.splitting.records import NO_REQUEST, bound_fields
from logtop.formats.text import joined, lines_of
from logtop.formats.values.names import Binding, provided_by

FIELDS_DIRECTIVE = b"#Fields:"


@dataclass(frozen=True, kw_only=True)
class TableFormat(Format):
    """Reads rows of cells between separators, as a spreadsheet or a database writes them."""

    columns: tuple[str, ...]
    binding: Binding
    #: The file names its columns, and may name others further down.
    has_header: bool = True
    blanks: tuple[str, ...] = BLANKS

    @classmethod
    def of(cls, separator: str, columns: Sequence[str], binding: Binding) -> "TableFormat":
        """Makes the format for these columns, named csv, tsv or hive after its separator."""
        name, provides = {"\t": "tsv", "\x01": "hive"}.get(separator, "csv"), provided_by(dict(binding))
        return cls(name=name, separator=separator, columns=tuple(columns), binding=binding, provides=provides)

    @property
    def lines_stand_alone(self) -> bool:
        """True only if no header can change the columns, and no quoted cell can span lines."""
        return self.separator in "\t\x01" and not self.has_header and not self.envelope.splits_lines

    def unfinished_from(self, data: bytes) -> int:
        """Finds where an unfinished record begins, which may be a row with a quote still open."""
        return min(super().unfinished_from(data), open_row_at(data, self.separator))

    def split(self, text: bytes, wants: Wants) -> Records:
        """Takes the wanted cells of each row, and skips blank rows and repeats of the header."""
        rows = rows_on_one_line(text, self.separator, len(self.columns))
        cells = Cells.of(rows, self.separator, len(self.columns) + 1)
        columns = [column.str.strip_chars(" \xa0") for column in cells.columns]
        if rows is not text:
            columns = [column.str.replace_all(QUOTED_BREAK, "\n", literal=True) for column in columns]
        fields, accepted = self._fields(columns, wants)
        is_header = (columns[0] == self.columns[0]) & (columns[-2] == self.columns[-1])
        return Records.select(fields, accepted, is_header | cells.are_blank(~accepted))

    def _fields(self, columns: Sequence[pl.Series], wants: Wants) -> tuple[dict[str, pl.Series], pl.Series]:
        by_name = dict(zip(self.columns, columns, strict=False))
        fields, holds = bound_fields(self.binding, by_name.__getitem__, len(columns[0]), self.blanks, wants)
        # With a cell too many, any of them may have moved.
        return fields, holds & (columns[-1].str.strip_chars().fill_null("") == "")

    def why_rejected(self, line: str) -> str:
        """Says whether the row has the wrong number of columns, or holds no request."""
        count = len(cells_of(line, self.separator))
        return NO_REQUEST if count == len(self.columns) else f"{count} columns, and the header has {len(self.columns)}"


@dataclass(frozen=True, kw_only=True)
class W3cFormat(TableFormat):
    """Reads a W3C extended log, whose columns a `#Fields:` line names."""

    @property
    def lines_stand_alone(self) -> bool:
        """True only if the log has no `#Fields:` lines, which could change the columns."""
        return not self.has_header and not self.envelope.splits_lines

    def unfinished_from(self, data: bytes) -> int:
        """Gives the length of `data`, since a row never spans lines."""
        return len(data)

    def split(self, text: bytes, wants: Wants) -> Records:
        """Takes the wanted cells of each row, and skips blank rows and comments."""
        cells = Cells.of(single_spaced(text) if self.separator == " " else text, self.separator, len(self.columns) + 1)
        columns = cells.columns
        fields, accepted = self._fields(columns, wants)
        # A line cut before its status is not yet known to be a request.
        status = dict(self.binding).get("status")
        accepted &= columns[self.columns.index(status[0]) if status else -2].is_not_null() | columns[-2].is_not_null()
        return Records.select(fields, accepted, columns[0].str.starts_with("#") | cells.are_blank(~accepted))


def single_spaced(text: bytes) -> bytes:
    """Shortens the runs of spaces that line columns up to one space. Those within quotes stay."""
    if b"  " not in text and not re.search(rb"(?:^|\n) ", text[:4096]):
        return text
    return joined(lines_of(text).str.strip_chars_start(" ").str.replace_all(r'("[^"]*")|( ) +', "${1}${2}"))
