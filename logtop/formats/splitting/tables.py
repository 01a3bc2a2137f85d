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
    """Rows of cells between separators, as a spreadsheet or a database writes them."""

    columns: tuple[str, ...]
    binding: Binding
    #: The file names its columns, and may name others further down.
    has_header: bool = True
    blanks: tuple[str, ...] = BLANKS

    @classmethod
    def of(cls, separator: str, columns: Sequence[str], binding: Binding) -> "TableFormat":
        name, provides = {"\t": "tsv", "\x01": "hive"}.get(separator, "csv"), provided_by(dict(binding))
        return cls(name=name, separator=separator, columns=tuple(columns), binding=binding, provides=provides)

    @property
    def lines_stand_alone(self) -> bool:
        return self.separator in "\t\x01" and not self.has_header and not self.envelope.splits_lines

    def unfinished_from(self, data: bytes) -> int:
        return min(super().unfinished_from(data), open_row_at(data, self.separator))

    def split(self, text: bytes, wants: Wants) -> Records:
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
        fields, holds = bound_fields(self.binding, by_name.__getitem__, self.blanks, wants)
        # With a cell too many, any of them may have moved.
        return fields, holds & (columns[-1].str.strip_chars().fill_null("") == "")

    def why_rejected(self, line: str) -> str:
        count = len(cells_of(line, self.separator))
        return NO_REQUEST if count == len(self.columns) else f"{count} columns, and the header has {len(self.columns)}"


@dataclass(frozen=True, kw_only=True)
class W3cFormat(TableFormat):
    """The columns that a `#Fields:` line names, with other comments among the rows."""

    @property
    def lines_stand_alone(self) -> bool:
        return not self.has_header and not self.envelope.splits_lines

    def unfinished_from(self, data: bytes) -> int:
        return len(data)

    def split(self, text: bytes, wants: Wants) -> Records:
        cells = Cells.of(single_spaced(text) if self.separator == " " else text, self.separator, len(self.columns) + 1)
        columns = cells.columns
        fields, accepted = self._fields(columns, wants)
        # A line cut before its status is not yet known to be a request.
        status = dict(self.binding).get("status")
        accepted &= columns[self.columns.index(status[0]) if status else -2].is_not_null() | columns[-2].is_not_null()
        return Records.select(fields, accepted, columns[0].str.starts_with("#") | cells.are_blank(~accepted))


def single_spaced(text: bytes) -> bytes:
    """Without the runs of spaces that line columns up. Those within quotes stay."""
    if b"  " not in text and not re.search(rb"(?:^|\n) ", text[:4096]):
        return text
    return joined(lines_of(text).str.strip_chars_start(" ").str.replace_all(r'("[^"]*")|( ) +', "${1}${2}"))
