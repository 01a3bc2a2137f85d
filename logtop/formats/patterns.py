"""Formats that are read with regexes whose groups are named after roles."""

import re
from dataclasses import dataclass

import numpy as np
import polars as pl

from aggregators.arrays import Ints
from logtop.formats.base import Format, Records, Wants
from logtop.formats.layout import Layout
from logtop.formats.roles import DURATIONS
from logtop.formats.shortcut import Shortcut
from logtop.formats.tail import tail_fields
from logtop.formats.text import lines_at, lines_of, patch

_EMPTY_ROW = r'^[\s\x1a,;|"]*$'


@dataclass(frozen=True, kw_only=True)
class PatternFormat(Format):
    #: Tried in turn, each on the lines that the earlier ones left.
    patterns: tuple[str, ...]
    #: The usual shape of a line, to say where a bad one departs from it.
    layout: Layout | None = None
    #: What a line should hold, for a format with no layout.
    expected: str = ""
    shortcut: Shortcut | None = None
    #: The `key=value` fields to look for in a group named `tail`.
    tail_keys: tuple[str, ...] = ()
    #: (role, field) pairs that the user chose.
    roles: tuple[tuple[str, str], ...] = ()

    def split(self, text: bytes, wants: Wants) -> Records:
        if not self.roles:
            return self._split(text, wants)
        records = self._split(text, lambda name: wants(name) or name in dict(self.roles).values())
        for role, name in self.roles:
            for replaced in DURATIONS if role in DURATIONS else [role]:
                records.fields.pop(replaced, None)
            if name in records.fields:
                records.fields[role] = records.fields[name]
        return records

    def _split(self, text: bytes, wants: Wants) -> Records:
        if self.shortcut:
            fields, fits = self.shortcut.split(text, wants)
            is_record = fits.to_numpy(writable=True)
            left: Ints = np.flatnonzero(~is_record)
            lines = lines_at(text, left)
        else:
            lines = lines_of(text)
            fields, is_record, left = {}, np.zeros(len(lines), np.bool_), np.arange(len(lines))
        if len(left):
            fields = {name: column.scatter(left, None) for name, column in fields.items()}
            lines = self._unwrapped(lines)
        for pattern in self.patterns:
            if not len(left):
                break
            matched, *groups = lines.str.extract_groups(_capturing(pattern, wants)).struct.unnest()
            fits = matched.is_not_null()
            for group in groups:
                if len(left) == len(is_record):
                    fields[group.name] = group
                elif group.null_count() < len(group):
                    column = fields.get(group.name, group.clear(len(is_record)))
                    fields[group.name] = column.scatter(left, group)
            is_record[left] = fits.to_numpy()
            left, lines = left[~is_record[left]], lines.filter(~fits)
        if len(left):
            fields = {name: column.filter(is_record) for name, column in fields.items()}
            left = left[~lines.str.contains(_EMPTY_ROW).to_numpy()]
        if "tail" in fields:
            fields = tail_fields(fields.pop("tail"), self.tail_keys, wants) | fields
        return Records(fields, np.flatnonzero(is_record), left, len(is_record))

    def why_rejected(self, line: str) -> str:
        if not self.layout:
            return f"expected {self.expected}"
        fitted, expected = self.layout.where_it_stops(line)
        return f"expected {expected} at column {fitted + 1}"

    def _unwrapped(self, lines: pl.Series) -> pl.Series:
        """Without the quotes that some servers and all spreadsheets put around a whole line."""
        if not self.layout or str(self.layout.tokens[0]).startswith('"'):
            return lines

        def unwrap(wrapped: pl.Series) -> pl.Series:
            inner = wrapped.str.slice(1).str.strip_suffix('"')
            return patch(inner, inner.str.contains(r'^(?:[^"]|"")*$'), lambda line: line.str.replace_all('""', '"'))

        return patch(lines, lines.str.contains(r'^"[^"]*[\[/][^"]*(?:".*)?"$'), unwrap)


def _capturing(pattern: str, wants: Wants) -> str:
    """With a first group that tells a match, and no groups for fields that nobody wants."""

    def group(match: re.Match[str]) -> str:
        return match[0] if match[1] == "tail" or wants(match[1]) else "(?:"

    return "(?P<_matched>)" + re.sub(r"(?<!\\)\(\?P<(\w+)>", group, pattern)
