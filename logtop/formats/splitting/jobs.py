"""The inputs of the classic MapReduce jobs, whose columns are known by position."""

import re
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from aggregators.columns.series import patch
from logtop.formats.base import Format, Records, Wants
from logtop.formats.splitting.cells import BLANKS, HIVE_NULL, Cells, blank_row, cells_of
from logtop.formats.text import null_as_false, without
from logtop.formats.values.names import provided_by
from logtop.formats.values.numbers import integers
from logtop.formats.values.shapes import IPV4, IPV6
from logtop.native.records import Row

_ADDRESS = f"^ *(?:{IPV4}|{IPV6}) *$"
_ROUNDED = r"^[0-9][.,][0-9]{0,6}[eE]\+?[0-9]+$"


@dataclass(frozen=True, kw_only=True)
class FlowFormat(Format):
    """Reads a phone traffic log. Columns in the middle come and go, so the amounts are found from the end."""

    FEWEST, MOST = 7, 11
    separator: str = "\t"
    name: str = "flow"
    main: tuple[str, ...] = ("phone", "host", "ip", "status")
    provides: frozenset[str] = frozenset({"pv", "phone", "ip", "host", "status", "up", "down", "total"})
    blanks: tuple[str, ...] = BLANKS

    def split(self, lines: pl.Series, wants: Wants) -> Records:
        """Takes the time and the phone from the start of each row, and the amounts and the status from its end."""
        cells = Cells.of(lines, self.separator, range(self.MOST + 1))
        columns, counts = cells.columns, self._counts(cells)
        up, down, status = (_pick(columns, counts - back) for back in (3, 2, 1))
        read = partial(integers, decimal_comma=self.has_decimal_comma)
        up, down, phone, stamps = read(up), read(down), columns[1].str.strip_chars(), read(columns[0].str.strip_chars())
        accepted = pl.Series((counts >= self.FEWEST) & (counts <= self.MOST)) & (up >= 0) & (down >= 0)
        accepted &= phone.is_not_null() | columns[0].is_not_null()
        if (is_respelled := phone.str.contains(r"[^0-9 +-]")).any():  # by a spreadsheet, which took it for a number
            accepted &= ~null_as_false(phone.str.contains(_ROUNDED))
            phone = patch(phone, is_respelled, lambda odd: read(odd).cast(pl.String).fill_null(odd))
        fields = {"phone": phone, "up": up, "down": down, "status": status}
        fields["time"] = stamps.set(~null_as_false((stamps >= 10**12) & (stamps < 10**13)), None).cast(pl.String)
        if wants("ip") or wants("host"):
            place = np.full(len(counts), -2)
            for number in range(2, self.MOST - 3):
                if (unfound := (place < 0) & (number < counts - 3)).any():
                    is_address = null_as_false(columns[number].str.contains(_ADDRESS))
                    place[unfound & is_address.to_numpy()] = number
            fields["ip"] = _pick(columns, place)
            fields["host"] = _pick(columns, np.where(place + 1 < counts - 3, place + 1, -1))
        return Records.select(fields, lines, null_as_false(accepted).to_numpy(), blank_row(self.separator))

    def _counts(self, cells: Cells) -> np.ndarray:
        """Counts each row's cells, without the empty ones that a spreadsheet adds after the status."""
        filled = np.zeros(len(cells.columns[0]), np.int64)
        for number, column in enumerate(cells.columns, 1):
            if column.null_count() < len(column):
                filled[column.is_not_null().to_numpy()] = number
        codes = integers(_pick(cells.columns, filled - 1))
        is_status = null_as_false((codes >= 100) & (codes < 600))
        return filled if is_status.all() else np.where(is_status.to_numpy(), filled, cells.counts)

    def why_rejected(self, line: str) -> str:
        """Blames the number of columns, a rounded phone number, or the amounts."""
        cells = cells_of(line, self.separator)
        if not self.FEWEST <= len(cells) <= self.MOST:
            return f"{len(cells)} columns, and flow has {self.FEWEST} to {self.MOST}"
        if re.match(_ROUNDED, cells[1]):
            return "a spreadsheet has rounded the phone number; export that column as text"
        return "the upload or the download is not a whole number"


def _pick(columns: list[pl.Series], places: np.ndarray) -> pl.Series:
    """Takes one cell from each line, from the column that `places` gives for that line."""
    if len(places) and 0 <= places.min() == places.max() < len(columns):
        return columns[int(places[0])]
    picked = columns[0].clear(len(places))
    for place in np.flatnonzero(np.bincount(places[(places >= 0) & (places < len(columns))])).tolist():
        picked = columns[place].zip_with(pl.Series(places == place), picked)
    return picked


@dataclass(frozen=True, kw_only=True)
class TrackFormat(Format):
    """Reads a shop's page-tracking log, of 30 or more columns."""

    FEWEST = 30
    URL, GUID, IP, TIME, PROVINCE = 1, 5, 13, 17, 23
    NO_PROVINCE = 2_147_483_647
    separator: str = "\t"
    name: str = "track"
    is_positional: bool = True
    main: tuple[str, ...] = ("province", "page", "ip", "hour")
    provides: frozenset[str] = provided_by(["whole_url", "ip", "time", "province"])
    blanks: tuple[str, ...] = BLANKS

    def split(self, lines: pl.Series, wants: Wants) -> Records:
        """Takes the URL, the visitor, the address, the time and the province from their fixed columns."""
        places = self.URL, self.GUID, self.IP, self.TIME, self.PROVINCE
        cells = Cells.of(lines, self.separator, places)
        columns = dict(zip(places, cells.columns, strict=True))
        url = without(columns[self.URL].str.strip_chars(), ("", HIVE_NULL))
        accepted = url.is_not_null() & pl.Series(cells.counts >= self.FEWEST)
        province = integers(columns[self.PROVINCE])
        address = columns[self.IP].str.strip_chars()
        fields = {
            "whole_url": url,
            "visitor": columns[self.GUID].str.strip_chars(),
            "ip": address.set(~address.str.contains(_ADDRESS).fill_null(True), None),
            "time": columns[self.TIME],
        }
        if "province" in self.provides:
            fields["province"] = province.set(province.eq_missing(self.NO_PROVINCE), None).cast(pl.String)
        return Records.select(fields, lines, null_as_false(accepted).to_numpy(), blank_row(self.separator))

    def why_rejected(self, line: str) -> str:
        """Blames the number of columns, or a blank URL."""
        count = len(cells_of(line, self.separator))
        return f"{count} columns, and track has {self.FEWEST} or more" if count < self.FEWEST else "the URL is blank"


PACKED_COUNTS = r"^([^\t]*?)[\t ]+(-?[0-9]+(?:[, ]+-?[0-9]+)+)\s*$"
_ESCAPE = r"(\\\\)|\\\t"
#: Another job's key may end in a backslash, so there it escapes no tab that only numbers follow.
_LIKELY_ESCAPE = _ESCAPE + r"(?!(?:[-+\d.,\t\r ]|\\N)+$)"


@dataclass(frozen=True, kw_only=True)
class CountsFormat(Format):
    """Reads the output of an earlier job: a key and then numbers, with the escapes that --output-dir writes."""

    separator: str = "\t"
    name: str = "counts"
    main: tuple[str, ...] = ("key",)
    provides: frozenset[str] = frozenset({"key", "count"})
    blanks: tuple[str, ...] = ("",)
    #: What each column after the key is read as; "" if it is not.
    amounts: tuple[str, ...] = ("count",)
    #: The job's value is one object, which prints its numbers with commas or spaces between them.
    is_packed: bool = False
    #: --output-dir is known to have written it.
    is_own: bool = False

    def cells(self, lines: pl.Series, width: int) -> list[pl.Series]:
        """Cuts lines into their first cells."""
        # Hadoop does not quote, so between tabs a quote is part of the key, unless the count has them too.
        options = Row.MAY_QUOTE * (self.separator != "\t")
        return Cells.of(self._unpacked(lines), self.separator, range(width), options).columns

    def _unpacked(self, lines: pl.Series) -> pl.Series:
        """Rewrites lines so that there is a separator between each two cells, and nowhere else."""

        def without_escaped_tabs(odd: pl.Series) -> pl.Series:
            escape = _ESCAPE if self.is_own else _LIKELY_ESCAPE
            return pl.Series([re.sub(escape, lambda found: found[1] or r"\t", line) for line in odd], dtype=pl.String)

        if self.separator == "\t":
            lines = patch(lines, lines.str.contains("\\\t", literal=True), without_escaped_tabs)
        if not self.is_packed:
            return lines
        key, numbers = (lines.str.extract(PACKED_COUNTS, group) for group in (1, 2))
        return (key + "\t" + numbers.str.replace_all("[, ]+", "\t")).fill_null(lines)

    def split(self, lines: pl.Series, wants: Wants) -> Records:
        """Takes the key and the amounts of each row."""
        keys, *numbers = self.cells(lines, 1 + len(self.amounts))
        (first, counts), *others = ((name, texts) for name, texts in zip(self.amounts, numbers, strict=True) if name)
        keys = patch(
            keys, counts.str.starts_with('"'), lambda quoted: quoted.str.strip_prefix('"').str.strip_suffix('"')
        )
        keys, counts = without(keys, (HIVE_NULL,)), integers(counts, decimal_comma=self.has_decimal_comma)
        escapes = {"\\\\": "\\", "\\t": "\t", "\\n": "\n", "\\r": "\r"}
        keys = patch(keys, keys.str.contains("\\", literal=True), lambda odd: odd.str.replace_many(escapes))
        fields, accepted = {"key": keys, first: counts}, counts.is_not_null()
        for name, texts in others:
            fields[name] = integers(texts, decimal_comma=self.has_decimal_comma)
            # A later number may be missing, but one that cannot be read must not count as 0.
            accepted &= fields[name].is_not_null() | (without(texts, BLANKS).is_null() & (name != "down"))
        return Records.select(fields, lines, null_as_false(accepted).to_numpy(), blank_row(self.separator))

    def why_rejected(self, line: str) -> str:
        """Says what a row should hold."""
        return "expected a key and " + ("whole numbers" if len(self.amounts) > 1 else "a whole number")

    def line_pattern(self) -> str:
        """Gives a regex for a row. It is stricter than `split`, to tell this format from others."""
        mark = f"\\x{ord(self.separator):02x}"
        number = rf'(?:"[-+\d.,\s\'eE]+"|[-+]?\d[[-+\d.,\s\'eE]--{mark}]*)'
        return rf'^(?:"(?:[^"]|"")*"|(?:[^{mark}]|\\\t)*){mark} *{number}(?:{mark} *(?:{number}|\\N)?)*$'


@dataclass(frozen=True, kw_only=True)
class WordsFormat(Format):
    """Reads any text as words, for a word count."""

    name: str = "words"
    main: tuple[str, ...] = ("word",)
    provides: frozenset[str] = frozenset({"word", "count"})
    blanks: tuple[str, ...] = ()

    def split(self, lines: pl.Series, wants: Wants) -> Records:
        """Makes a record of each word, with a count of 1."""
        words = lines.str.extract_all(r"\S+")
        numbers = np.repeat(np.arange(len(words)), words.list.len().to_numpy())
        fields = {"word": words.explode().drop_nulls(), "count": pl.Series(np.ones(len(numbers), np.int64))}
        return Records(fields, numbers, numbers[:0], len(words))

    def why_rejected(self, line: str) -> str:
        """Gives the only reason that there can be, since `split` takes every line of text."""
        return "it is not text"
