"""Formats that are read with regexes whose groups are named after roles."""

import re
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from aggregators.columns.arrays import Ints
from logtop.formats.base import Format, Records, Wants
from logtop.formats.envelopes.run_together import RUN_TOGETHER, hold_several, requests_in
from logtop.formats.splitting.layout import Layout, Tolerance
from logtop.formats.splitting.shortcut import Shortcut
from logtop.formats.text import lines_at, lines_of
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
    shortcut: Shortcut | None = None
    #: A shorter layout that lines begin with, for those whose further fields are in no layout at all.
    beginning: Layout | None = None
    #: (name, field) pairs. The field is also read under that name, which may be a role that the user gave it.
    aliases: tuple[tuple[str, str], ...] = ()

    @classmethod
    def of(cls, name: str, layout: Layout) -> "PatternFormat":
        """Compiles a layout into a format, with a shortcut if the layout allows one."""
        shortcut = Shortcut(layout)
        return cls(
            name=name,
            patterns=(layout.whole_pattern(), layout.cut_pattern()),
            layout=layout,
            shortcut=shortcut if shortcut.is_possible else None,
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

    def split(self, text: bytes, wants: Wants) -> Records:
        """Matches each line against the shortcut and then the regexes, and adds the wanted aliases."""
        aliases = [(alias, name) for alias, name in self.aliases if wants(alias)]
        borrowed = {name for _, name in aliases}
        records = self._split(text, lambda name: wants(name) or name in borrowed)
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
        return replace(self, patterns=untried, shortcut=None)

    def _split(self, text: bytes, wants: Wants) -> Records:
        if self.shortcut:
            fields, fits = self.shortcut.split(text, wants)
            is_record = fits.to_numpy(writable=True)
            left: Ints = np.flatnonzero(~is_record)
            lines = lines_at(text, left)
        else:
            lines = lines_of(text)
            fields, is_record, left = {}, np.zeros(len(lines), np.bool_), np.arange(len(lines))
        # A last field could swallow the requests that follow it. The shortcut takes no such line.
        is_single = ~hold_several(lines)
        for number, pattern in enumerate(self.patterns):
            if not len(left):
                break
            matched, *groups = lines.str.extract_groups(_capturing(pattern, wants)).struct.unnest()
            fits = matched.is_not_null() & is_single
            for group in groups:
                if len(left) == len(is_record):
                    fields[group.name] = group
                # The first pattern also overwrites what the shortcut made of the lines that did not fit it.
                elif (not number and group.name in fields) or group.null_count() < len(group):
                    column = fields.get(group.name, group.clear(len(is_record)))
                    fields[group.name] = column.scatter(left, group)
            is_record[left] = fits.to_numpy()
            left, lines, is_single = left[~is_record[left]], lines.filter(~fits), is_single.filter(~fits)
        if len(left):
            fields = {name: column.filter(is_record) for name, column in fields.items()}
            is_filled = ~lines.str.contains(_EMPTY_ROW)
            left, lines = left[is_filled.to_numpy()], lines.filter(is_filled)
        return Records(fields, np.flatnonzero(is_record), left, len(is_record), lines)

    def why_rejected(self, line: str) -> str:
        """Says where the line departs from the layout, and what was expected there."""
        if not requests_in(line):
            return RUN_TOGETHER
        if not self.layout:
            return f"expected {self.expected}"
        fitted, expected = self.layout.where_it_stops(line)
        return f"expected {expected} at column {fitted + 1}"


def _capturing(pattern: str, wants: Wants) -> str:
    """Adds a first group that shows whether a line matched, and stops capturing fields that nobody wants."""
    return "(?P<_matched>)" + re.sub(
        r"(?<!\\)\(\?P<(\w+)>", lambda match: match[0] if wants(match[1]) else "(?:", pattern
    )
