"""Which format a file is in, from a sample of its lines."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import polars as pl

from logtop.errors import UsageError
from logtop.formats import builtin
from logtop.formats.base import Format, everything, nothing
from logtop.formats.cells import SEPARATORS, cells_of
from logtop.formats.docker import DOCKER_LINE, InDocker, unwrapped
from logtop.formats.jobs import CountsFormat, FlowFormat, TrackFormat, WordsFormat
from logtop.formats.jsonlines import json_format
from logtop.formats.layout import Layout
from logtop.formats.pasted import is_pasted, pasted_format
from logtop.formats.patterns import PatternFormat
from logtop.formats.records import anchors_in, is_about_requests
from logtop.formats.roles import ROLES, dimension_name, provided_by, role_of
from logtop.formats.shortcut import Shortcut
from logtop.formats.tables import FIELDS_DIRECTIVE, table_format, w3c_format
from logtop.formats.tail import tail_keys

_HEAD_LINES, _SPREAD_LINES, _SAMPLE_BYTES = 60, 140, 1 << 20
_MOST_TITLE_ROWS = 12
_PHONE = r"^\+?(?:[0-9]{5,15}|[0-9]{1,3}(?:[ -][0-9]{3,11}){1,3})$"
_PHONE_HEADER = re.compile("phone|mobile|msisdn|tel|手机|电话", re.IGNORECASE)
_TALLIES = {"pv", "count", "hits", "views", "pageviews", "requests", "visits"}


class Ambiguous(ValueError):
    """The lines can be read in two ways that give different counts."""


@dataclass(frozen=True)
class Hints:
    """What the user said about the format."""

    format: str | None = None
    columns: tuple[str, ...] = ()
    #: (role, column or key) pairs.
    fields: tuple[tuple[str, str], ...] = ()
    date_order: str | None = None
    #: Asked for by name, so worth looking for even if the sample lacks them.
    dimensions: tuple[str, ...] = ()

    def check(self) -> None:
        if self.format and self.format not in NAMES:
            if not is_pasted(self.format):
                names = ", ".join(NAMES)
                raise UsageError(
                    f"unknown format '{self.format}'. Paste a log_format or LogFormat, or pick from: {names}"
                )
            pasted_format(self.format)


@dataclass(frozen=True)
class Detected:
    format: Format
    #: How many lines at the top are titles and headers.
    header_lines: int = 0
    #: How many of those are titles, which no format asks for.
    titles: int = 0


def is_filled(line: str) -> bool:
    return bool(line.strip(' \t,;|"\x01\x1a'))


class Sample:
    """The first lines of a block, blank ones too, then some from all over it."""

    def __init__(self, text: bytes, hints: Hints) -> None:
        self.hints = hints
        self.head: list[str] = []
        rest = 0
        while len(self.head) < _HEAD_LINES and rest < min(len(text), _SAMPLE_BYTES):
            start, rest = rest, text.index(b"\n", rest) + 1
            self.head.append(text[start : rest - 1].decode())
        places = range(rest, len(text), (len(text) - rest) // _SPREAD_LINES + 1)
        starts = sorted({text.rfind(b"\n", 0, place) + 1 for place in places})
        spread = (text[start : text.index(b"\n", start)] for start in starts)
        every = (*self.head, *(line.decode() for line in spread if len(line) < _SAMPLE_BYTES // 16))
        self.lines = list(filter(is_filled, every))

    @cached_property
    def text(self) -> bytes:
        return "".join(f"{line}\n" for line in self.lines).encode()

    @cached_property
    def series(self) -> pl.Series:
        return pl.Series(self.lines, dtype=pl.String)

    def accepted_by(self, candidate: Format) -> int:
        return len(candidate.split(self.text, nothing).lines)

    def matching(self, pattern: str) -> int:
        return int(self.series.str.contains(pattern).sum())

    def is_most(self, count: int) -> bool:
        return count > 0 and (2 * count >= len(self.lines) or bool(self.hints.format))

    def separators(self, least: int) -> Iterator[str]:
        return (mark for mark in SEPARATORS if any(line.count(mark) >= least for line in self.lines))


def _layout(sample: Sample) -> Detected | None:
    name = sample.hints.format
    candidates = [found for sign, found in builtin.LAYOUTS if (found.name == name if name else sign in sample.text)]
    counts = [sample.matching(found.patterns[0]) for found in candidates]
    if name in ("combined", "common") or not (name or any(counts)):
        return _combined(sample)
    best = candidates[counts.index(max(counts))]
    if not name and 2 * max(counts) < sample.accepted_by(builtin.COMBINED):
        return _combined(sample)
    return Detected(best) if max(counts) or sample.accepted_by(best) else None


def _combined(sample: Sample) -> Detected | None:
    if b"] " not in sample.text:
        return None
    found = builtin.COMBINED
    tails = [
        match[1] for line in sample.lines if (match := re.search(r'" [0-9-]+ [0-9-]+(?: "[^"]*" "[^"]*")?(.*)', line))
    ]
    quotes = max((tail.count('"') for tail in tails), default=0)
    for shape in builtin.COMBINED_SHAPES:
        has_tail = shape.endswith('"') and 2 * sum(map(bool, tails)) > len(tails)
        shortcut = (
            Shortcut(Layout.parse(shape + "$tail"), min(quotes, 40)) if has_tail else Shortcut(Layout.parse(shape))
        )
        if 2 * shortcut.split(sample.text, nothing)[1].sum() >= len(sample.lines):
            found = replace(found, shortcut=shortcut)
            break
    is_plain = found.shortcut and "host" not in found.shortcut.layout.targets
    if (
        not is_plain
        and sample.matching(r"^[^ ,]+(?:, ?[^ ,]+)+ [^ ,]+ - ")
        and not sample.matching(r"^[^ ,]*[g-z][^ ,]* [^ ,]+ - ")
    ):
        found = builtin.FORWARDED_FIRST
    found = replace(found, tail_keys=tail_keys(tails))
    records = found.split(sample.text, everything)
    seen = [name for name, column in records.fields.items() if column.null_count() < len(column)]
    found = replace(
        found, name="combined" if "agent" in seen else "common", provides=provided_by(seen) | found.provides
    )
    return Detected(found) if len(records.lines) else None


def _w3c(sample: Sample) -> Detected | None:
    directive = next((line for line in sample.head if line.startswith(FIELDS_DIRECTIVE.decode())), "")
    if len(directive.split()) < 2:
        return None
    return Detected(w3c_format(directive, sample.head, sample.hints.fields))


def _json(sample: Sample) -> Detected | None:
    if b'{"' not in sample.text and b'{ "' not in sample.text:
        return None
    found = json_format(sample.lines, sample.hints.fields, sample.hints.dimensions)
    if not found or not is_about_requests(found.binding):
        return None
    # A web log may hold JSON too, in a logged request body.
    to_beat = 0 if sample.hints.format else sample.accepted_by(builtin.COMBINED)
    return Detected(found) if sample.accepted_by(found) > to_beat else None


def _titled(sample: Sample, found: Format) -> Detected:
    """Lines above the first record are titles if they look like nothing that the format could have written."""
    top = sample.head[:_MOST_TITLE_ROWS]
    records = found.split("".join(f"{line}\n" for line in top).encode(), nothing)
    above = top[: records.lines[0]] if len(records.lines) else []
    titles = list(filter(is_filled, above))
    is_like_a_record = any(re.match(r'[" ]*[0-9]|(?:[^\t\x01]+[\t\x01]+){3}.*[0-9]{3}', title) for title in titles)
    return Detected(found) if is_like_a_record else Detected(found, len(above), len(titles))


def _track(sample: Sample) -> Detected | None:
    for mark in sample.separators(TrackFormat.FEWEST - 1):
        found = TrackFormat(separator=mark)
        urls = found.split(sample.text, nothing).fields["whole_url"]
        if sample.is_most(len(urls)) and (sample.hints.format or urls.str.contains("[/.]").any()):
            has_header = re.fullmatch(r"\w+", urls[0]) and len(urls) > 1 and not re.search(r"\d{4}", sample.lines[0])
            return Detected(found, sample.head.index(sample.lines[0]) + 1) if has_header else _titled(sample, found)
    return None


def _flow(sample: Sample) -> Detected | None:
    for mark in sample.separators(FlowFormat.FEWEST - 1):
        found = FlowFormat(separator=mark)
        phones = found.split(sample.text, nothing).fields["phone"]
        if sample.is_most(len(phones) if sample.hints.format else int(phones.str.contains(_PHONE).sum())):
            detected = _titled(sample, found)
            header = "".join(sample.head[: detected.header_lines])
            is_another_table = (
                header and not sample.hints.format and not _PHONE_HEADER.search(header) and _table(sample)
            )
            return None if is_another_table else detected
    return None


def _two_columns(sample: Sample, found: PatternFormat = builtin.IP_PAGE) -> Detected | None:
    is_counts = not sample.hints.format and sample.is_most(sample.matching(r"^[^\t]*(?:\t-?[0-9]+)+\s*$"))
    if is_counts or not sample.is_most(sample.accepted_by(found)):
        return None
    detected = _titled(sample, found)
    # Its other columns may merely be empty so far.
    is_wider = detected.header_lines and len(re.findall(r"[^,;|\t]+", sample.head[detected.header_lines - 1])) > 2
    return None if is_wider and not sample.hints.format and _table(sample) else detected


def _date_url(sample: Sample) -> Detected | None:
    if not (detected := _two_columns(sample, builtin.DATE_URL)):
        return None
    fields, lacking = detected.format.split(sample.text, everything).fields, set()
    if fields["date"].str.contains(r":[0-9]*[1-9]|(?:[1-9][0-9]|[ T]0?[1-9]):").any():
        lacking.add("day")  # it has times of day, and not just a spreadsheet's midnights
    if fields["whole_url"].str.starts_with("/").all():
        lacking.add("host")
    return replace(detected, format=replace(detected.format, provides=detected.format.provides - lacking))


def _counts(sample: Sample) -> Detected | None:
    for mark in sample.separators(1):
        found = CountsFormat(separator=mark)
        if sample.is_most(sample.matching(found.line_pattern())) and sample.is_most(sample.accepted_by(found)):
            detected = _titled(sample, found)
            # Jobs write tabs. With commas, several numbers are as likely a log that has lost its header.
            is_sure = (
                mark in "\t\x01" or detected.header_lines or len(cells_of(sample.lines[0].rstrip(mark), mark)) == 2
            )
            return detected if is_sure or sample.hints.format else None
    return None


def _table(sample: Sample, least_roles: int = 2) -> Detected | None:
    hints = sample.hints
    is_told = bool(hints.format or hints.columns or hints.fields)
    for place, line in enumerate(sample.head[:_MOST_TITLE_ROWS]):
        mark = max(SEPARATORS, key=line.count)
        if hints.columns and mark not in line and len(hints.columns) > 1:
            continue
        header = cells_of(line, mark) if mark in line else [line]
        is_header = any(role_of(name.strip()) or name.strip() in dict(hints.fields).values() for name in header)
        is_header &= not any(re.match(r" *(?:[/{]|[0-9][0-9.:/ -]*$)", name) for name in header)
        if not is_header and not (hints.columns and len(header) >= len(hints.columns)):
            continue
        skipped = place + is_header
        rows = [row for row in sample.lines if row not in sample.head[:skipped]]
        found = table_format(hints.columns or header, mark, rows, hints.fields)
        anchors = len(anchors_in(found.binding))
        tallies = [name for name in found.columns if name.lower() in _TALLIES]
        evidence = anchors if tallies else sum(role in ROLES for role, _ in found.binding)
        if anchors and (is_told or (is_about_requests(found.binding) and evidence >= least_roles)):
            if tallies and not is_told:
                raise Ambiguous(
                    f"its column '{tallies[0]}' suggests that each row stands for many requests. "
                    "Use --format csv to count rows, or --format counts if the second column is the count."
                )
            if not rows or sample.accepted_by(found):
                return Detected(found, skipped, sum(map(is_filled, sample.head[:place])))
    return None


def _table_of_urls(sample: Sample) -> Detected | None:
    return _table(sample, least_roles=1)


#: Surest first. Each has the names that --format knows it by.
_DETECTORS: tuple[tuple[tuple[str, ...], Callable[[Sample], Detected | None]], ...] = (
    (("w3c", "cloudfront"), _w3c),
    (("json",), _json),
    (("combined", "common", *(found.name for _, found in builtin.LAYOUTS)), _layout),
    (("flow",), _flow),
    (("date-url",), _date_url),
    (("ip-page",), _two_columns),
    (("csv", "tsv", "hive"), _table),
    (("track",), _track),
    (("counts",), _counts),
    ((), _table_of_urls),
)
NAMES = (*(name for names, _ in _DETECTORS for name in names), "words")


def detect(sample: Sample) -> Detected | None:
    asked = sample.hints.format
    if asked == "words":
        return Detected(WordsFormat())
    if sample.text.startswith(DOCKER_LINE) and (inner := unwrapped(sample.text)) != sample.text:
        detected = detect(Sample(inner, sample.hints))
        return detected and Detected(InDocker.around(detected.format))
    if asked and asked not in NAMES:
        found = pasted_format(asked)
        return Detected(_with_roles(found, sample.hints)) if sample.accepted_by(found) else None
    if sample.hints.columns:
        return _table(sample)
    # A container's output mixes kinds of line, so a format that fits only a few must let the others try.
    minorities = []
    for names, detector in _DETECTORS:
        if (not asked or asked in names) and (detected := detector(sample)):
            detected = replace(detected, format=_with_roles(detected.format, sample.hints))
            if detector not in (_json, _layout):
                return detected
            count = sample.accepted_by(detected.format)
            if 2 * count > len(sample.lines):
                return detected
            minorities.append((count, detected))
    return max(minorities, key=lambda candidate: candidate[0])[1] if minorities else None


def _with_roles(found: Format, hints: Hints) -> Format:
    """--field, for the named fields of a layout. Tables and JSON take it as their fields are bound."""
    if not isinstance(found, PatternFormat) or not hints.fields:
        return found
    named = (("url" if role == "page" else role, dimension_name(name)) for role, name in hints.fields)
    roles = tuple((role, name) for role, name in named if name in found.provides)
    return replace(found, roles=roles, provides=found.provides | provided_by(dict(roles)))


def unknown_fields(found: Format, sample: Sample) -> list[str]:
    """The names given to --field that this file does not seem to have."""
    if isinstance(found, PatternFormat):
        return [name for _, name in sample.hints.fields if dimension_name(name) not in dict(found.roles).values()]
    return [name for _, name in sample.hints.fields if name.rpartition(".")[2].encode() not in sample.text]
