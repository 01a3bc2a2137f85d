"""Finds the requests that one stream has twice: from a router or a proxy, and again from the application behind it."""

from collections import defaultdict
from dataclasses import dataclass, replace
from itertools import permutations
from statistics import mean

import polars as pl

from logtop.formats.base import Format, Writer
from logtop.formats.detection.detect import detect
from logtop.formats.detection.others import OtherFormats
from logtop.formats.detection.sample import Detected, Hints
from logtop.formats.mixed import read_text, writers_of
from logtop.formats.text import joined, lines_of
from logtop.formats.values.names import DURATIONS
from logtop.formats.values.shapes import LIKE_A_REQUEST
from logtop.formats.values.texts import PRIVATE, addresses, request_parts

_HEAD_BYTES, _HEAD_LINES = 1 << 18, 400
#: How many lines apart the two for one request may be, in a quiet stream and in a busy one.
_NEAR = (1, 12)
_FEWEST, _NEARLY_ALL = 5, 0.9
_COMPARED = ("request", "url", "status", "ip", "forwarded")


@dataclass(frozen=True)
class _Logged:
    """One request, as one writer logged it."""

    line: int
    url: str
    status: str
    is_from_outside: bool
    has_duration: bool


def without_repeats(detected: Detected, text: bytes, hints: Hints) -> Format:
    """The format that passes over each writer whose requests another one logs too."""
    format, is_mixed = detected.format, detected.misfits >= _FEWEST
    if hints.format or hints.columns or "page" not in format.provides or not (is_mixed or format.envelope):
        return format
    lines = lines_of(text[: text.rfind(b"\n", 0, _HEAD_BYTES) + 1])[:_HEAD_LINES]
    sources = format.envelope.open(head := joined(lines)).sources
    if not is_mixed and (sources is None or writers_of(sources).n_unique() < 2):
        return format
    logged = _by_writer(format, head, hints)
    if not (repeating := _repeating(format, logged)):
        return format
    if all(writer in repeating for writer in logged if writer[1]):  # the main format is theirs alone
        kept = sorted(each.line for writer in logged.keys() - repeating for each in logged[writer])
        if not (front := detect(joined(lines.gather(kept)), hints, only_requests=True)):
            return format
        format = front.format
        repeating = _repeating(format, _by_writer(format, head, hints))
    names = ", ".join(sorted({f"'{source}'" if source else "another format" for source, _ in repeating}))
    note = f"Each request is logged twice, and counts once: the lines of {names} are passed over"
    explanation = replace(format.explanation, doubts=(note, *format.explanation.doubts))
    return replace(format, repeating=frozenset(repeating), explanation=explanation) if repeating else format


def awaits_router(format: Format, text: bytes) -> bool:
    """Whether Heroku's router may yet repeat a stream's first few requests. It logs each after the dyno has."""
    if not _is_heroku(format) or b" heroku[router]: " in text or b" app[web." not in text:
        return False
    return int(lines_of(text).str.contains(LIKE_A_REQUEST).sum()) < _FEWEST


def _is_heroku(format: Format) -> bool:
    return any(layer.name == "Heroku" for layer in format.envelope.layers)


def _by_writer(format: Format, text: bytes, hints: Hints) -> dict[Writer, list[_Logged]]:
    logged = defaultdict(list)
    for reading in read_text(format, text, lambda name: name in _COMPARED, OtherFormats(format, hints))[0]:
        fields, lines = reading.records.fields, reading.records.lines.tolist()
        blank = pl.Series([""] * len(lines), dtype=pl.String)
        urls = request_parts(fields["request"])[1] if "request" in fields else fields.get("url", blank)
        is_public = ~addresses(fields.get("ip", blank)).str.contains(f"{PRIVATE}|^-?$")
        has_duration = not reading.format.provides.isdisjoint(DURATIONS)
        columns = writers_of(fields.get("source", blank)), urls, fields.get("status", blank), is_public
        for line, source, url, status, is_from_outside in zip(lines, *columns, strict=True):
            writer = source, reading.format in (format, format.lenient())
            logged[writer].append(_Logged(line, url, status, bool(is_from_outside), has_duration))
    return logged


def _repeating(format: Format, logged: dict[Writer, list[_Logged]]) -> set[Writer]:
    if "router" in dict(logged.keys()) and _is_heroku(format):
        return {writer for writer in logged if writer[0] == "web"}  # the router logs every request

    def rank(writer: Writer) -> tuple[object, ...]:
        """The one in front sees the clients, and the requests that go no further."""
        own = logged[writer]
        return any(each.is_from_outside for each in own), own[0].has_duration, len(own), writer

    pairs = [(inner, outer) for inner, outer in permutations(logged, 2) if _repeats(logged[inner], logged[outer])]
    return {inner for inner, outer in pairs if (outer, inner) not in pairs or rank(inner) < rank(outer)}


def _repeats(inner: list[_Logged], outer: list[_Logged]) -> bool:
    """Two servers behind a balancer share their URLs too, but no more on neighbouring lines than on distant ones."""
    span = max(inner[-1].line, outer[-1].line) + 1

    def share_with_twins(near: int, shift: int) -> float:
        unpaired = {each.line: (each.url, each.status) for each in outer}
        for each in inner:
            around = ((each.line + shift + step) % span for step in sorted(range(-near, near + 1), key=abs))
            unpaired.pop(next((line for line in around if unpaired.get(line) == (each.url, each.status)), -1), None)
        return (len(outer) - len(unpaired)) / len(inner)

    def is_proven(near: int) -> bool:
        by_chance = max(0.05, mean(share_with_twins(near, span * fifths // 5) for fifths in range(1, 5)))
        return share_with_twins(near, 0) >= _NEARLY_ALL and by_chance < 0.6 and by_chance ** len(inner) < 1e-6

    return any(map(is_proven, _NEAR))
