"""Finds the requests that one stream has twice: from a router or a proxy, and again from the application behind it."""

from collections import defaultdict
from dataclasses import replace
from itertools import combinations, permutations, starmap
from math import inf
from statistics import mean
from typing import NamedTuple

import polars as pl

from aggregators.columns.page_kinds import are_served_apart
from logtop.formats.base import Format, Writer
from logtop.formats.detection.detect import detect
from logtop.formats.detection.others import OtherFormats
from logtop.formats.detection.sample import Detected, Hints
from logtop.formats.mixed import read_lines, writers_of
from logtop.formats.text import joined, lines_of
from logtop.formats.values.names import DURATIONS
from logtop.formats.values.shapes import LIKE_A_REQUEST
from logtop.formats.values.texts import PRIVATE, addresses, paths, request_parts

_HEAD_BYTES, _HEAD_LINES = 1 << 18, 400
#: How many lines apart the two for one request may be, in a quiet stream and in a busy one.
_NEAR = (1, 12)
_FEWEST, _NEARLY_ALL, _IN_FLIGHT = 5, 0.9, 3
#: The seconds that a request's second line may take to come; and the most requests that wait for proof.
_TWIN_SECONDS, _MOST_HELD = 0.5, 40
_UNPROVEN = "Two programs may have logged the same requests. The log does not prove it, so the lines of both count"
_COMPARED = ("request", "url", "status", "ip", "forwarded")


class _Logged(NamedTuple):
    """One request, as one writer logged it."""

    line: int
    url: str
    status: str
    client: str
    is_from_outside: bool
    is_served_apart: bool
    has_duration: bool


def without_repeats(detected: Detected, text: bytes, hints: Hints, *, is_pipe: bool) -> Detected:
    """Gives a format that skips the lines of each writer whose requests another one logs too."""
    format, is_mixed = detected.format, detected.misfits >= (1 if len(text) < _HEAD_BYTES else _FEWEST)
    if hints.format or hints.columns or "page" not in format.provides or not (is_mixed or format.envelope or is_pipe):
        return detected
    lines = lines_of(text[: text.rfind(b"\n", 0, _HEAD_BYTES) + 1])[:_HEAD_LINES]
    last = lines_of(text[text.rfind(b"\n", 0, max(0, len(text) - _HEAD_BYTES)) + 1 :])[-_HEAD_LINES:]
    sources = format.envelope.open(pl.concat([lines, last])).sources
    has_writers = is_mixed or (sources is not None and writers_of(sources).n_unique() > 1)
    logged = _by_writer(format, lines, hints) if has_writers else {}
    if not (repeating := _repeating(format, logged)):
        # One of the two may have begun to log later.
        later = _by_writer(format, last, hints) if has_writers and not last.equals(lines) else {}
        if not (repeating := _repeating(format, later)):
            is_doubtful = any(starmap(_may_be_behind, permutations([*logged.values(), *later.values()], 2)))
            undecided = _undecided(detected, lines, logged)
            return replace(undecided, format=_noted(format, _UNPROVEN)) if is_doubtful else undecided
        if not repeating.isdisjoint(logged):  # its first lines have no twins
            return replace(detected, format=_noted(format, _UNPROVEN))
        lines, logged = last, later
    if all(writer in repeating for writer in logged if writer[1]):  # the main format is theirs alone
        kept = sorted(each.line for writer in logged.keys() - repeating for each in logged[writer])
        if not (front := detect(joined(lines.gather(kept)), hints, only_requests=True)):
            return detected
        format = front.format
        repeating = _repeating(format, _by_writer(format, lines, hints))
    names = ", ".join(sorted({f"'{source}'" if source else "another format" for source, _ in repeating}))
    note = f"Each request is logged twice, and counts once: the lines of {names} are passed over"
    passing_over = replace(_noted(format, note), repeating=frozenset(repeating))
    return replace(detected, format=passing_over if repeating else format)


def _undecided(detected: Detected, lines: pl.Series, logged: dict[Writer, list[_Logged]]) -> Detected:
    """A new line waits a moment for its twin. Lines that have twins wait until that is proven, or disproven."""
    format, is_beginning = detected.format, lines.str.contains(LIKE_A_REQUEST).sum() < _FEWEST
    if is_beginning and _is_heroku(format) and lines.str.contains(" app[web.", literal=True).any():
        return replace(detected, wait=inf)  # the router's lines take another way, and may be seconds late
    for one, other in combinations(map(_passed_on, logged.values()), 2):
        if (share := _share_in_pairs(one, other)) > 0.5:
            may_be_proven = len(one) < (_MOST_HELD if len({each.url for each in one}) > 1 else _FEWEST)
            format = _noted(format, _UNPROVEN) if share >= _NEARLY_ALL else format
            return replace(detected, format=format, wait=inf if may_be_proven else _TWIN_SECONDS)
    return replace(detected, wait=_TWIN_SECONDS if is_beginning or len(logged) > 1 else 0)


def _noted(format: Format, note: str) -> Format:
    return replace(format, explanation=replace(format.explanation, doubts=(note, *format.explanation.doubts)))


def _is_heroku(format: Format) -> bool:
    return any(layer.name == "Heroku" for layer in format.envelope.layers)


def _by_writer(format: Format, lines: pl.Series, hints: Hints) -> dict[Writer, list[_Logged]]:
    logged = defaultdict(list)
    for reading in read_lines(format, lines, lambda name: name in _COMPARED, OtherFormats(format, hints))[0]:
        fields, numbers = reading.records.fields, reading.records.lines.tolist()
        blank = pl.Series([""] * len(numbers), dtype=pl.String)
        urls = request_parts(fields["request"])[1] if "request" in fields else fields.get("url", blank)
        clients = addresses(fields.get("ip", blank)).fill_null("")
        is_public, is_apart = ~clients.str.contains(f"{PRIVATE}|^-?$"), are_served_apart(paths(urls)).tolist()
        has_duration = not reading.format.provides.isdisjoint(DURATIONS)
        columns = numbers, urls, fields.get("status", blank), clients, is_public, is_apart
        for source, *cells in zip(writers_of(fields.get("source", blank)), *columns, strict=True):
            logged[source, reading.format in (format, format.lenient())].append(_Logged._make([*cells, has_duration]))
    return logged


def _repeating(format: Format, logged: dict[Writer, list[_Logged]]) -> set[Writer]:
    if "router" in dict(logged.keys()) and _is_heroku(format):
        return {writer for writer in logged if writer[0] == "web"}  # the router logs every request

    def rank(writer: Writer, rival: Writer) -> tuple[object, ...]:
        """The one in front sees the clients, and the requests that go no further. It logs each request later."""
        own = logged[writer]
        has_more = len(own) > len(logged[rival]) + _IN_FLIGHT
        return any(each.is_from_outside for each in own), own[0].has_duration, has_more, own[0].line

    def behind(inner: Writer, outer: Writer) -> Writer:
        is_mutual = _have_twins(logged[outer], logged[inner], _NEAR[-1])
        return outer if is_mutual and rank(outer, inner) < rank(inner, outer) else inner

    return {behind(inner, outer) for inner, outer in permutations(logged, 2) if _repeats(logged[inner], logged[outer])}


def _repeats(inner: list[_Logged], outer: list[_Logged]) -> bool:
    """Two servers behind a balancer share their URLs too, but no more on neighbouring lines than on distant ones."""

    def is_proven(near: int) -> bool:
        by_chance = max(0.05, mean(_twins(inner, outer, near, fifths) for fifths in range(1, 5)) / len(inner))
        return _have_twins(inner, outer, near) and by_chance < 0.6 and by_chance ** _twins(inner, outer, near) < 1e-6

    return any(map(is_proven, _NEAR)) or _is_behind(_passed_on(inner), _passed_on(outer))


def _have_twins(inner: list[_Logged], outer: list[_Logged], near: int) -> bool:
    """Nearly all of them. In a stream, those of the last few may be still to come."""
    pending = sum(each.line > outer[-1].line for each in inner[-_IN_FLIGHT:])
    return _twins(inner, outer, near) >= _NEARLY_ALL * (len(inner) - pending)


def _is_behind(inner: list[_Logged], outer: list[_Logged]) -> bool:
    """Two servers behind a balancer see the same clients. One that sees only the proxy needs no more proof."""
    clients = {each.client for each in outer}
    sees_a_proxy = not any(each.is_from_outside or each.client in clients for each in inner)
    return sees_a_proxy and clients != {""} and _share_in_pairs(inner, outer) >= _NEARLY_ALL


def _may_be_behind(inner: list[_Logged], outer: list[_Logged]) -> bool:
    """Whether one sees only a proxy, and mostly the URLs that visitors ask the other for, wherever their lines are."""
    urls, own = {each.url for each in outer if each.is_from_outside}, _passed_on(inner)
    shared = sum(each.url in urls for each in own)
    return shared >= max(_FEWEST, len(own) / 2) and not any(each.is_from_outside for each in own)


def _passed_on(logged: list[_Logged]) -> list[_Logged]:
    return [each for each in logged if not each.is_served_apart]


def _share_in_pairs(one: list[_Logged], other: list[_Logged]) -> float:
    """Of the writer that has more lines."""
    return _twins(one, other, _NEAR[0]) / max(len(one), len(other)) if one and other else 0


def _twins(inner: list[_Logged], outer: list[_Logged], near: int, fifths: int = 0) -> int:
    """How many have a line with their URL and status near them, or near a place so many fifths of the text on."""
    span, unpaired = max(inner[-1].line, outer[-1].line) + 1, {each.line: (each.url, each.status) for each in outer}
    span += 0 if fifths else near  # or the first line would take the last one for its neighbour
    for each in inner:
        around = ((each.line + span * fifths // 5 + step) % span for step in sorted(range(-near, near + 1), key=abs))
        unpaired.pop(next((line for line in around if unpaired.get(line) == (each.url, each.status)), -1), None)
    return len(outer) - len(unpaired)
