"""Formats whose columns are named: CSV, TSV and Hive text, and W3C."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from aggregators.columns.arrays import Mask
from aggregators.columns.fields import MILLISECOND
from logtop.formats.base import Format, Records, Wants
from logtop.formats.splitting.cells import BLANKS, Cells, blank_row, cells_of, open_row_at, rows_on_one_line, trimmed
from logtop.formats.splitting.records import NO_REQUEST, bound_fields, sources_needed
from logtop.formats.text import are_given, null_as_false
from logtop.formats.values.names import Binding, provided_by
from logtop.native.records import Row
from logtop.native.regexes import matches
from logtop.sources.parquet import CONTROLS, ParquetSlice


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

    @property
    def is_final(self) -> bool:
        """Whether no later row can show a proxy or the order of dates, and each row is nothing but its cells."""
        may_be_proxied = "forwarded" in self.provides and not self.is_proxied
        return self.has_header and not (may_be_proxied or self.date_order == "" or self.envelope or self.repeating)

    def unfinished_from(self, data: bytes) -> int:
        """Finds where an unfinished record begins, which may be a row with a quote still open."""
        return min(super().unfinished_from(data), open_row_at(data, self.separator))

    def split(self, lines: pl.Series, wants: Wants) -> Records:
        """Takes the wanted cells of each row, and skips blank rows and repeats of the header."""
        places, options = self._places(wants), Row.MAY_QUOTE | Row.TRIMS
        cells = Cells.of(lines, self.separator, places, options)
        if cells.has_open_quotes and (rows := rows_on_one_line(lines, self.separator, len(self.columns))) is not lines:
            lines, cells = rows, Cells.of(rows, self.separator, places, options)
        columns = dict(zip(places, cells.columns, strict=True))
        fields, is_accepted = self._fields(columns, wants)
        if (is_header := columns[0] == self.columns[0]).any():
            is_header = null_as_false(is_header & (columns[len(self.columns) - 1] == self.columns[-1]))
            lines, is_accepted = lines.set(is_header, ""), is_accepted & ~is_header.to_numpy()
        return Records.select(fields, lines, is_accepted, blank_row(self.separator))

    def split_columns(self, table: ParquetSlice, wants: Wants) -> Records | None:
        """Does the same for rows that are stored as columns. Gives None unless every row is a request."""
        names = sources_needed(self.binding, wants)
        places = [place for place, name in enumerate(self.columns) if name in names]
        times = () if wants(MILLISECOND) else dict(self.binding).get("time", ())[:1]
        columns = table.columns(places, [place for place in places if self.columns[place] in times], _as_cells)
        by_name = {self.columns[place]: column for place, column in zip(places, columns, strict=True)}
        fields, holds = bound_fields(self.binding, by_name.__getitem__, table.height, self.blanks, wants)
        lines = np.arange(table.height)
        return Records(fields, lines, lines[:0], table.height) if holds.all() else None

    def _places(self, wants: Wants) -> list[int]:
        """Lists the cells to cut out: the first, the last, one beyond that, and those of the fields that are needed."""
        names, count = sources_needed(self.binding, wants), len(self.columns)
        return sorted({0, count - 1, count, *(place for place, name in enumerate(self.columns) if name in names)})

    def _fields(self, columns: dict[int, pl.Series], wants: Wants) -> tuple[dict[str, pl.Series], Mask]:
        *own, (_, surplus) = columns.items()
        by_name = {self.columns[place]: column for place, column in own}
        fields, holds = bound_fields(self.binding, by_name.__getitem__, len(surplus), self.blanks, wants)
        # With a cell too many, any of them may have moved.
        return fields, holds & ~matches(surplus, r"\S") if surplus.null_count() < len(surplus) else holds

    def why_rejected(self, line: str) -> str:
        """Says whether the row has the wrong number of columns, or holds no request."""
        count = len(cells_of(line, self.separator))
        return NO_REQUEST if count == len(self.columns) else f"{count} columns, and the header has {len(self.columns)}"


def _as_cells(column: pl.Series) -> pl.Series:
    """Gives a column's values as they would come out of CSV: trimmed, on one line, and null if empty."""
    cells, has_controls = trimmed(column)
    return trimmed(column.str.replace_many(CONTROLS))[0] if has_controls else cells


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

    def split(self, lines: pl.Series, wants: Wants) -> Records:
        """Takes the wanted cells of each row, and skips blank rows and comments."""
        places, last = self._places(wants), len(self.columns) - 1
        cells = Cells.of(lines, self.separator, places, Row.MAY_QUOTE | Row.LINES_UP * (self.separator == " "))
        columns = dict(zip(places, cells.columns, strict=True))
        fields, is_accepted = self._fields(columns, wants)
        # A line cut before its status is not yet known to be a request.
        status = dict(self.binding).get("status")
        is_accepted &= are_given(columns[self.columns.index(status[0]) if status else last]) | are_given(columns[last])
        is_accepted &= ~matches(columns[0], "^#")
        return Records.select(fields, lines, is_accepted, f'^ *"?#|{blank_row(self.separator)}')
