"""Formats that are read with regexes whose groups are named after roles."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from logtop.formats.base import Format, Records, Wants
from logtop.formats.envelopes.run_together import RUN_TOGETHER, count_methods, hold_several, requests_in
from logtop.formats.splitting.layout import Layout, Tolerance
from logtop.formats.values.names import DURATIONS, provided_by
from logtop.native.regexes import capturing, extract

_EMPTY_ROW = r'^[\s\x1a,;|"]*$'


@dataclass(frozen=True, kw_only=True)
class PatternFormat(Format):
    """Reads lines of text in which each field has a fixed place."""

    #: Tried in turn, each on the lines that the earlier ones left.
    patterns: tuple[str, ...]
    #: Is tried first, and spares the lines that it takes a search for further requests. As `Layout.plain_pattern`.
    plain_pattern: str = ""
    #: The usual shape of a line, to say where a bad one departs from it.
    layout: Layout | None = None
    #: What a line should hold, for a format with no layout.
    expected: str = ""
    #: A shorter layout that lines begin with, for those whose further fields are in no layout at all.
    beginning: Layout | None = None
    #: (name, field) pairs. The field is also read under that name, which may be a role that the user gave it.
    aliases: tuple[tuple[str, str], ...] = ()

    @classmethod
    def of(cls, name: str, layout: Layout, *, may_go_on: bool = False) -> "PatternFormat":
        """Compiles a layout into a format. With `may_go_on`, more fields may follow the layout's own."""
        return cls(
            name=name,
            patterns=(layout.whole_pattern(may_go_on=may_go_on), layout.cut_pattern()),
            plain_pattern=layout.plain_pattern(may_go_on=may_go_on),
            layout=layout,
            aliases=layout.aliases,
            provides=provided_by([*layout.targets, *dict(layout.aliases)]),
        )

    def with_role(self, role: str, name: str) -> "PatternFormat":
        """Gives a format in which the named field also plays this role."""
        alias = role, dict(self.aliases).get(name, name)
        return replace(self, aliases=(*self.aliases, alias), provides=self.provides | provided_by([role]))

    def without_duration(self) -> "PatternFormat":
        """Gives a format in which no field is read as the duration."""
        return replace(self.with_role("duration_ms", ""), provides=self.provides - {"duration_ms"})

    def split(self, lines: pl.Series, wants: Wants) -> Records:
        """Matches each line against the regexes, and adds the wanted aliases."""
        aliases = [(alias, name) for alias, name in self.aliases if wants(alias)]
        borrowed = {name for _, name in aliases}
        records = self._split(lines, lambda name: wants(name) or name in borrowed)
        own = dict(records.fields)
        for alias, name in aliases:
            for replaced in DURATIONS if alias in DURATIONS else [alias]:
                records.fields.pop(replaced, None)
            if name in own:
                records.fields[alias] = own[name]
        for name in borrowed - dict(aliases).keys():
            if not wants(name):
                records.fields.pop(name, None)
        return records

    def lenient(self) -> Format | None:
        """Gives a format that allows unescaped quotes and extra fields, if this one has a layout."""
        return self._lenient

    @cached_property
    def _lenient(self) -> Format | None:
        if not (layout := self.layout):
            return None
        patterns = [*map(layout.whole_pattern, (Tolerance.LABELLED, Tolerance.ANY))]
        patterns += [layout.whole_pattern(Tolerance.ANY, may_go_on=True), layout.cut_pattern(Tolerance.ANY)]
        if self.beginning:
            patterns.append(self.beginning.whole_pattern(Tolerance.ANY, may_go_on=True))
        untried = tuple(pattern for pattern in patterns if pattern not in self.patterns)
        return replace(self, patterns=untried, plain_pattern="")

    def _split(self, lines: pl.Series, wants: Wants) -> Records:
        fields: dict[str, pl.Series] = {}
        is_record, left = np.zeros(len(lines), np.bool_), np.arange(len(lines))
        if self.plain_pattern:
            is_record, fields = extract(
                lines, capturing(self.plain_pattern, lambda name: name == "_more" or wants(name))
            )
            if (more := fields.pop("_more", None)) is not None and more.count():
                is_record &= count_methods(more) == 0
            left = np.flatnonzero(~is_record)
        if len(left):  # a last field could swallow the requests that follow it
            others = lines if len(left) == len(lines) else lines.gather(left)
            is_single = count_methods(others) < 2
            is_single[~is_single] = ~hold_several(others.filter(~is_single))
            left = left[is_single]
        for pattern in self.patterns:
            if not len(left):
                break
            is_all = len(left) == len(lines)
            is_record[left], groups = extract(lines if is_all else lines.gather(left), capturing(pattern, wants))
            for name, group in groups.items():
                fields[name] = group if is_all else fields.get(name, group.clear(len(lines))).scatter(left, group)
            left = left[~is_record[left]]
        return Records.select(fields, lines, is_record, _EMPTY_ROW)

    def why_rejected(self, line: str) -> str:
        """Says where the line departs from the layout, and what was expected there."""
        if not requests_in(line):
            return RUN_TOGETHER
        if not self.layout:
            return f"expected {self.expected}"
        fitted, expected = self.layout.where_it_stops(line)
        return f"expected {expected} at column {fitted + 1}"
