"""Follows a file's format as it changes: a new header, new JSON keys, a new proxy, or dates that settle their order."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache

import polars as pl

from logtop.formats.base import Format, Records
from logtop.formats.detection.fitting import fitted, is_proxied
from logtop.formats.detection.headers import is_header, table_format, w3c_format
from logtop.formats.detection.keys import json_format, lines_with_new_keys
from logtop.formats.detection.sample import Hints, Sample, some_lines
from logtop.formats.splitting.cells import cells_of
from logtop.formats.splitting.jsonlines import JsonFormat
from logtop.formats.splitting.records import is_about_requests
from logtop.formats.splitting.tables import TableFormat, W3cFormat
from logtop.formats.text import BOM, clean, joined, lines_in, lines_of, text_of, without
from logtop.formats.values.names import role_of
from logtop.formats.values.proxies import are_proxies
from logtop.formats.values.texts import addresses
from logtop.formats.values.times import date_order_of
from logtop.native.regexes import matches
from logtop.sources.blocks import Block, software_line

_DIRECTIVE = re.compile(rb"#Fields:[ \t]*[^\r\n\t ][^\r\n]*")
#: A row has a digit or a slash somewhere, and a comment begins with #.
_WORDS_ALONE = rb"(?!#)[^0-9/\r\n]{3,2000}(?=\r?\n)"
#: In bytes. A smaller block is searched for a new proxy together with the lines before it.
_RECENT = 1 << 16
_DAY_OR_MONTH_FIRST = r"\b\d\d?[-/]\d\d?[-/]\d\d"


def opened(format: Format, text: bytes) -> bytes:
    """Gives the text with the format's envelope taken off each line."""
    return joined(format.envelope.open(lines_of(text)).lines) if format.envelope else text


def sample_inside(format: Format, text: bytes, hints: Hints) -> pl.Series:
    """Samples the lines within the format's envelope. Where it can, it unwraps only the sampled lines."""
    if format.envelope.is_indented:
        return Sample.within(format.envelope, clean(text).text, hints).column
    return format.envelope.open(some_lines(text)).lines


def with_proxies(format: Format, text: bytes, hints: Hints) -> Format:
    """Gives the format, marked with whether the requests of this text come through proxies."""
    if "forwarded" not in format.provides:
        return format
    text = text if text.endswith(b"\n") else clean(text).text
    # The sample is enough to rule it out, and most logs are ruled out.
    is_likely = is_proxied(format, sample_inside(format, text, hints), is_a_sample=True)
    is_shown = is_likely and is_proxied(format, format.envelope.open(lines_of(text)).lines)
    return format if is_shown == format.is_proxied else replace(format, is_proxied=is_shown)


def with_a_rare_proxy(format: Format, lines: pl.Series, records: Records) -> Format:
    """Marks the format as proxied if a proxy that a sample has missed shows in the records of the whole text."""
    if format.is_proxied or lines.estimated_size() < _RECENT or not {"ip", "forwarded"} <= records.fields.keys():
        return format
    senders = records.fields["ip"].filter(without(records.fields["forwarded"], format.blanks).is_not_null()).unique()
    is_possible = len(senders) and are_proxies(addresses(senders)).any()
    is_shown = is_possible and is_proxied(format, format.envelope.open(lines).lines, is_a_part=True)
    return replace(format, is_proxied=True) if is_shown else format


def with_date_order(format: Format, text: bytes, hints: Hints) -> Format:
    """Gives the format with the order of day and month that the hints or the dates show.

    Raises Ambiguous if most dates of the text need an order, and none of them tells it.
    """
    order = hints.date_order or format.date_order
    if not order and _may_need_an_order(format, Sample.of(text, hints).text):
        orders = map(date_order_of, _stamps(format, text))
        order = next((order for order in orders if order is not None), order)
    return format if order == format.date_order else replace(format, date_order=order)


def _may_need_an_order(format: Format, sample: bytes) -> bool:
    """Whether the times look like 01/02/24. A MAC address or a path may too, so the time fields are checked."""
    if not re.search(_DAY_OR_MONTH_FIRST.encode(), sample):
        return False
    stamps = _stamps(format, sample)
    return not any(map(len, stamps)) or any(each.str.contains(_DAY_OR_MONTH_FIRST).any() for each in stamps)


def _stamps(format: Format, text: bytes) -> list[pl.Series]:
    fields = format.split(format.envelope.open(lines_of(text)).lines, lambda name: name in ("date", "time")).fields
    return [fields[name] for name in ("date", "time") if name in fields]


def before_a_new_header(text: bytes, separator: str, columns: Sequence[str], hints: Hints) -> bytes:
    """Cuts a table's text where a different header begins, since the rows below that have other columns."""
    for match in re.finditer(b"\n" + _WORDS_ALONE, text):
        if separator.encode() in match[0]:
            cells = [cell.strip() for cell in cells_of(match[0].decode(errors="replace").strip(), separator)]
            if cells != list(columns) and sum(map(bool, map(role_of, cells))) > 1 and is_header(cells, hints):
                return text[: match.start() + 1]
    return text


class FormatTracker:
    """Tracks the format of one file, as new headers, keys, proxies and dates turn up in it."""

    def __init__(self, hints: Hints) -> None:
        self._hints = hints
        self.has_new_header = False
        #: The header in force, if it is not the one that the format was detected with, and whether rows have confirmed
        #: it.
        self._header, self._has_rows = b"", True
        self._formats: dict[bytes, Format] = {}
        self._software: list[str] = []
        self._recent = b""

    def follow(self, block: Block, format: Format, *, is_settled: bool) -> Iterator[tuple[Block, Format]]:
        """Cuts a block where its format changes, and yields each part with its format. `format` is the last one."""
        if is_settled and format.date_order == "":
            format = with_date_order(format, clean(block.data).text, self._hints)
        if is_settled and isinstance(format, JsonFormat) and format.examples:
            format = self._with_new_keys(format, block)
        if "forwarded" in format.provides and not format.is_proxied:
            text = self._recent + block.data if len(block.data) < _RECENT else block.data
            self._recent = text[-_RECENT:].partition(b"\n")[2] if len(text) > _RECENT else text
            format = with_proxies(format, text, self._hints) if is_settled else format
        if not isinstance(format, TableFormat) or not (format.has_header or isinstance(format, W3cFormat)):
            yield block, format
            return
        if not self._header and (directives := _DIRECTIVE.findall(block.origin.preamble)):
            self._header, self._has_rows = directives[-1], False
            self._software = software_line(block.origin.preamble).decode(errors="replace").splitlines()
        start, headers = 0, self._headers(block, format)
        if not self._has_rows:
            format = self._under(self._header, block.data[:8192], format)
        for match in headers:
            header = match[0].strip().removeprefix(BOM)
            following = block.data[match.end() : match.end() + 8192]
            if header != self._header and (new := self._under(header, following, format)) != format:
                end = match.start() + match[0].startswith(b"\n")
                if data := block.data[start:end].removesuffix(BOM):
                    yield replace(block, data=data, offset=block.offset + start), format
                start, format, self.has_new_header = end, new, True
                block.origin.header = "" if isinstance(new, W3cFormat) else header.decode(errors="replace")
        yield replace(block, data=block.data[start:], offset=block.offset + start) if start else block, format

    def _headers(self, block: Block, format: TableFormat) -> list[re.Match[bytes]]:
        data = block.data
        # Most blocks have no header, and the scanner shows that far faster than Python's search of the text.
        if not matches(
            lines_in(block).texts, "^#Fields:" if isinstance(format, W3cFormat) else "^[^0-9/]{2}[^0-9/]*$"
        ).any():
            return []
        if isinstance(format, W3cFormat):
            self._software = self._software or [
                line.decode(errors="replace") for line in re.findall(rb"#Software:[^\r\n]*", data[:8192])
            ]
            directives = _DIRECTIVE.finditer(data)
            return [match for match in directives if not match.start() or data[match.start() - 1] in b"\r\n\xbf"]
        mark = format.separator.encode()
        found = filter(None, [re.match(_WORDS_ALONE, data), *re.finditer(b"\n" + _WORDS_ALONE, data)])
        return [match for match in found if mark in match[0] and re.search(rb"[\w\x80-\xff]", match[0])]

    def _under(self, header: bytes, following: bytes, format: Format) -> Format:
        """Gives the format of the rows under a header, or `format` if the line is no header after all."""
        if header in self._formats:
            self._header, self._has_rows = header, True
            return self._formats[header]
        line, lines = clean(header).text.decode(), clean(following).text.decode().split("\n")[:-1]
        if isinstance(format, W3cFormat):
            new = w3c_format(line, self._software + lines, self._hints)
        elif is_header(cells := cells_of(line, format.separator), self._hints):
            rows = before_a_new_header(text_of(lines), format.separator, cells, self._hints).decode().split("\n")
            new = table_format(TableFormat, cells, format.separator, list(filter(None, rows)), self._hints)
        else:
            return format
        if not is_about_requests(new.binding):
            return format
        is_same = isinstance(format, TableFormat) and new.columns == format.columns and self._has_rows
        kept = format if is_same else _in_place_of(format, new)
        self._header, self._has_rows = header, is_same or any(line[:1] not in "#" for line in lines)
        if self._has_rows and len(self._formats) < 100:
            self._formats[header] = kept
        return kept

    def _with_new_keys(self, format: JsonFormat, block: Block) -> Format:
        text = block.data if block.data.endswith(b"\n") else clean(block.data).text
        every_line = cache(lambda: format.envelope.open(lines_in(block).texts).lines)
        some = sample_inside(format, text, self._hints)
        if not (fresh := lines_with_new_keys(format, self._hints, some, every_line)):
            return format
        examples = [*format.examples, *fresh]
        if not (new := json_format(examples, self._hints)) or new.name != format.name:
            return replace(format, examples=tuple(examples))  # another server's lines are read as another format
        return fitted(_in_place_of(format, new), Sample(examples, [], self._hints))


def _in_place_of(old: Format, new: Format) -> Format:
    """Gives the new format, with what has been settled for the whole file."""
    return replace(
        new, envelope=old.envelope, date_order=old.date_order, is_proxied=old.is_proxied, repeating=old.repeating
    )
