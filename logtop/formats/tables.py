"""Formats whose columns are named: CSV, TSV and Hive text with a header, and W3C."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import polars as pl

from logtop.formats.base import Format, Records, Wants
from logtop.formats.cells import HIVE_NULL, Cells, cells_of
from logtop.formats.records import NO_REQUEST, bound_fields
from logtop.formats.roles import Binding, bind, provided_by
from logtop.formats.text import patch

FIELDS_DIRECTIVE = b"#Fields:"
_NAMES = {"\t": "tsv", "\x01": "hive"}


@dataclass(frozen=True, kw_only=True)
class TableFormat(Format):
    columns: tuple[str, ...]
    binding: Binding
    blanks: tuple[str, ...] = ("-", "", HIVE_NULL, "NULL", "null")
    #: W3C has comment lines, and writes the spaces of an agent as this.
    agent_space: str | None = None

    def split(self, text: bytes, wants: Wants) -> Records:
        cells = Cells.of(text, self.separator, len(self.columns) + 1)
        *columns, surplus = cells.columns
        if not self.agent_space:
            columns = [column.str.strip_chars(" \xa0") for column in columns]
        by_name = dict(zip(self.columns, columns, strict=True))
        fields, holds = bound_fields(self.binding, by_name.__getitem__, self.blanks, wants)
        # With a cell too many, any of them may have moved.
        accepted = holds & (surplus.str.strip_chars().fill_null("") == "")
        if self.agent_space:
            is_header = columns[0].str.starts_with("#")
            accepted &= columns[-1].is_not_null() | ~self._is_ragged(columns)
            if "agent" in fields:
                fields["agent"] = fields["agent"].str.replace_all(self.agent_space, " ")
        else:
            is_header = (columns[0] == self.columns[0]) & (columns[-1] == self.columns[-1])
        return Records.sift(fields, accepted, is_header.fill_null(False) | cells.are_blank(~accepted))

    def _is_ragged(self, columns: Sequence[pl.Series]) -> pl.Series:
        """A line cut before its status is not yet known to be a request."""
        status = dict(self.binding).get("status")
        return columns[self.columns.index(status[0]) if status else -1].is_null()

    def why_rejected(self, line: str) -> str:
        count = len(cells_of(line, self.separator))
        return NO_REQUEST if count == len(self.columns) else f"{count} columns, and the header has {len(self.columns)}"


def _examples(columns: Sequence[str], lines: Iterable[str], separator: str) -> dict[str, str | None]:
    text = "".join(f"{line}\n" for line in lines).encode()
    found = Cells.of(text, separator, len(columns)).columns
    values = (patch(column, column.is_not_null(), lambda cells: cells.str.strip_chars()) for column in found)
    known = (column.filter(~column.is_in(TableFormat.blanks)) for column in values)
    return {
        name: column[len(column) // 2] if len(column) else None for name, column in zip(columns, known, strict=True)
    }


def _distinct_names(header: Iterable[str]) -> tuple[str, ...]:
    names: list[str] = []
    for place, name in enumerate(map(str.strip, header), 1):
        names.append(name if name and name not in names else f"{name or 'column'}_{place}")
    return tuple(names)


def table_format(
    header: Iterable[str], separator: str, lines: Sequence[str], chosen: Iterable[tuple[str, str]]
) -> TableFormat:
    columns = _distinct_names(header)
    examples = _examples(columns, lines, separator)
    binding = bind(examples, chosen)
    return TableFormat(
        name=_NAMES.get(separator, "csv"),
        separator=separator,
        columns=columns,
        binding=binding,
        provides=provides_for(binding, examples),
    )


def provides_for(binding: Binding, examples: dict[str, str | None]) -> frozenset[str]:
    sources = dict(binding)
    has_whole_urls = "url" in sources and re.match(r"\w+://", examples[sources["url"][0]] or "")
    return provided_by([*sources, *(["host"] if has_whole_urls else [])])


def w3c_format(directive: str, lines: Sequence[str], chosen: Iterable[tuple[str, str]]) -> TableFormat:
    """`lines` are some that follow the `#Fields:` directive."""
    columns = _distinct_names(directive.split()[1:])
    records = [line for line in lines if not line.startswith("#")]
    is_cloudfront = "x-edge-location" in columns
    separator = "\t" if is_cloudfront or any("\t" in line for line in records[:1]) else " "
    # The standard says seconds, and IIS writes milliseconds.
    taken = _examples(columns, records, separator).get("time-taken") or ""
    unit = "duration_s" if is_cloudfront or "." in taken else "duration_ms"
    binding = bind(dict.fromkeys(columns), [(unit, "time-taken"), *chosen])
    layout = TableFormat(name="w3c", separator=separator, columns=columns, binding=binding, is_utc=True)
    return replace(
        layout,
        name="cloudfront" if is_cloudfront else "w3c",
        agent_space="%2520|%20" if is_cloudfront else r"\+",
        provides=provided_by(dict(binding)),
    )
