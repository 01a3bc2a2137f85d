"""Formats that are read with regexes whose groups are named after roles."""

import re
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from aggregators.columns.arrays import Mask
from logtop.formats.base import Format, Records, Wants
from logtop.formats.envelopes.run_together import RUN_TOGETHER, have_two_methods, hold_several, requests_in
from logtop.formats.regexes import extract
from logtop.formats.splitting.layout import Layout, Tolerance
from logtop.formats.values.names import DURATIONS, provided_by

_EMPTY_ROW = r'^[\s\x1a,;|"]*$'


@dataclass(frozen=True, kw_only=True)
class PatternFormat(Format):
    """Reads lines of text in which each field has a fixed place."""

    #: Tried in turn, each on the lines that the earlier ones left.
    patterns: tuple[str, ...]
    #: The usual shape of a line, to say where a bad one departs from it.
    layout: Layout | None = None
    #: What a line should hold, for a format with no layout.
    expected: str = ""
    #: A shorter layout that lines begin with, for those whose further fields are in no layout at all.
    beginning: Layout | None = None
    #: (name, field) pairs. The field is also read under that name, which may be a role that the user gave it.
    aliases: tuple[tuple[str, str], ...] = ()

    @classmethod
    def of(cls, name: str, layout: Layout) -> "PatternFormat":
        """Compiles a layout into a format."""
        return cls(
            name=name,
            patterns=(layout.whole_pattern(), layout.cut_pattern()),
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
        return replace(self, patterns=untried)

    def _split(self, lines: pl.Series, wants: Wants) -> Records:
        fields: dict[str, pl.Series] = {}
        is_record, is_several = np.zeros(len(lines), np.bool_), self._hold_several(lines)
        left = np.flatnonzero(~is_several)
        for pattern in self.patterns:
            if not len(left):
                break
            is_all = len(left) == len(lines)
            is_record[left], groups = extract(lines if is_all else lines.gather(left), _capturing(pattern, wants))
            for name, group in groups.items():
                if is_all:
                    fields[name] = group
                elif group.null_count() < len(group):
                    fields[name] = fields.get(name, group.clear(len(lines))).scatter(left, group)
            left = left[~is_record[left]]
        return Records.select(fields, lines, is_record, _EMPTY_ROW)

    def _hold_several(self, lines: pl.Series) -> Mask:
        """Marks the lines with several requests, of which a last field could swallow all but the first."""
        is_several = have_two_methods(lines)
        if len(places := np.flatnonzero(is_several)) and self.layout:
            mark, count = self.layout.punctuation
            is_several[places] = lines.gather(places).str.count_matches(mark, literal=True) != count
        if len(places := np.flatnonzero(is_several)):
            is_several[places] = hold_several(lines.gather(places))
        return is_several

    def why_rejected(self, line: str) -> str:
        """Says where the line departs from the layout, and what was expected there."""
        if not requests_in(line):
            return RUN_TOGETHER
        if not self.layout:
            return f"expected {self.expected}"
        fitted, expected = self.layout.where_it_stops(line)
        return f"expected {expected} at column {fitted + 1}"


def _capturing(pattern: str, wants: Wants) -> str:
    """Stops capturing the fields that nobody wants."""
    return re.sub(r"(?<!\\)\(\?P<(\w+)>", lambda match: match[0] if wants(match[1]) else "(?:", pattern)
