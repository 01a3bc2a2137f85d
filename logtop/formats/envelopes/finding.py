"""Detects the envelopes around a sample of lines."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

import polars as pl

from logtop.formats.envelopes.kinds import (
    LINE_NUMBER,
    PREFIXES,
    WRAPPERS,
    Layer,
    Prefix,
    Quotes,
    SeveralRequests,
    Wrapper,
)
from logtop.formats.envelopes.opening import Envelope, Unwrapped, remove
from logtop.formats.envelopes.run_together import MAY_BE_SEVERAL, requests_in
from logtop.formats.objects import leaves
from logtop.formats.values.names import is_label, roles_in
from logtop.formats.values.shapes import IPV4, KNOWN_DOMAIN, LIKE_A_REQUEST, METHOD, TIME
from logtop.formats.values.times import are_in_order

_DEEPEST, _MOST_LINES = 6, 300
#: Words that begin the lines of some layouts, and name no server.
_NO_SOURCE = re.compile(
    r"https?|on|off|info|debug|warn(?:ing)?|error|notice|localhost|default|[0-9a-f]{16,}", re.IGNORECASE
)
_OWN_TIME = re.compile(rf'{TIME}|\b1[0-9]{{9}}(?:[0-9]{{3}})?\b|^\{{ ?"')


def peel(lines: list[str], least_share: float, layers: tuple[Layer, ...]) -> Iterator[tuple[Envelope, list[str]]]:
    """Yields the envelope and the lines within it: first for `layers`, then for each further layer that it finds.

    Taking a layer off costs time for every line, so one that is around less than `least_share` of them is left on.
    """
    yield Envelope(layers), lines
    while len(layers) < _DEEPEST and (layer := _outermost([line for line in lines if line], layers, least_share)):
        layers += (layer,)
        inner = remove(layer, Unwrapped(pl.Series(lines, dtype=pl.String))).lines
        lines = inner.gather_every(len(inner) // _MOST_LINES + 1).to_list()
        yield Envelope(layers), lines


def _outermost(lines: list[str], outer: tuple[Layer, ...], least_share: float) -> Layer | None:
    if SeveralRequests() not in outer and not Envelope(outer).splits_lines and _are_batches(lines):
        return SeveralRequests()
    if wrapper := _wrapper(lines):
        return None if wrapper in outer else wrapper
    # What may as well be the first columns of a table is an envelope only around requests.
    requests = [line for line in lines if re.search(LIKE_A_REQUEST, line)]
    if requests and sum(bool(re.match(Quotes.pattern, line)) for line in requests) > len(requests) / 2:
        return Quotes()
    after_grep = (LINE_NUMBER,) if outer and outer[-1].name == "grep" else ()
    for prefix in (*after_grep, *PREFIXES):
        if prefix in outer or not (lines if prefix.is_sure else requests):
            continue
        matches = list(filter(None, map(re.compile(prefix.pattern).match, lines if prefix.is_sure else requests)))
        is_common = len(matches) > least_share * len(lines) if prefix.is_sure else len(matches) >= 0.9 * len(requests)
        if is_common and (prefix.is_sure or _is_no_column(prefix, matches)):
            return prefix
    return None


def _are_batches(lines: list[str]) -> bool:
    """Whether so many requests share their lines that the format cannot be told from the rest."""
    series = pl.Series(lines, dtype=pl.String)
    likely = series.filter(series.str.contains(MAY_BE_SEVERAL))[:21]
    return sum(len(parts) for line in likely if (parts := requests_in(line)) != [line]) > min(len(lines) / 5, 20)


def _is_no_column(prefix: Prefix, matches: list[re.Match[str]]) -> bool:
    rests = [match.string[match.end() :] for match in matches]
    names = {name for match in matches for name in map(match.groupdict().get, ("source", "container")) if name}

    def mostly(pattern: re.Pattern[str] | str) -> bool:
        return sum(bool(re.search(pattern, rest)) for rest in rests) > len(rests) / 2

    if prefix.name == "timestamps":  # runtimes write nanoseconds, and servers do not
        if any(re.search(r"\.[0-9]{7,}", match["time"]) for match in matches):
            return True
        return mostly(_OWN_TIME) and are_in_order(found[0] for found in map(_OWN_TIME.search, rests) if found)
    if prefix.name == "line numbers":  # not the start of an IPv6 address, or of a time
        are_distinct = len({match[0] for match in matches}) > max(1, 0.3 * len(matches))
        return not mostly(r"^\d\d:\d\d") and (are_distinct or not mostly(r"^(?::|\w+:\w*:)"))
    if prefix.name == "grep -n":  # of one file, so they only ever rise
        is_rising = all(earlier < later for earlier, later in pairwise(int(match[0][:-1]) for match in matches))
        return is_rising and not mostly(r"^\d\d[: ]") and (len(matches) >= 10 or not mostly(r"^(?::|\w+:\w*:)"))
    if prefix.name == "pdsh" and all(re.fullmatch(IPV4, name) for name in names) and not mostly(f'{IPV4}[ :"]'):
        return False  # the client
    if prefix.name in ("Compose", "stern") and any(re.search(KNOWN_DOMAIN, name.split("@")[0]) for name in names):
        return False  # the site
    if prefix.name == "Compose" and mostly(r" \| .* \| "):
        return all(re.search(r"[-_.][0-9]", name) for name in names)
    if prefix.name == "stern" and mostly(r"^- |^\[[0-9]{2}/"):  # a host or a client, then an identity or a user
        return False
    if prefix.name == "grep":
        return not mostly(r"^(?:80|443|8080|8443) ")
    return not any(
        _NO_SOURCE.fullmatch(name) or (is_label(name) and name not in ("app", "proxy", "server", "backend"))
        for name in names
    )


def _wrapper(lines: list[str]) -> Wrapper | None:
    votes: Counter[Wrapper] = Counter()
    for line in lines[:: len(lines) // 20 + 1]:
        try:
            record = json.loads(line) if line.startswith("{") else {}
        except (ValueError, RecursionError):
            continue
        wrapper = next((wrapper for wrapper in WRAPPERS if isinstance(record.get(wrapper.line), str | list)), None)
        keys = {".".join(path) for path, _ in leaves(record)} if wrapper else set()
        roles = roles_in(keys)
        if wrapper and not (roles & {"url", "request"} and "status" in roles):
            is_its_own = wrapper.splits and ("stream" in record or "__REALTIME_TIMESTAMP" in record)
            wrapper = replace(wrapper, sources=tuple(key for key in wrapper.sources if key in keys)[:1])
            inner = str(record[wrapper.line])
            is_a_request = not roles & {"url", "request"} and re.search(rf"\b{METHOD}\s/.*\s[1-5][0-9]{{2}}\b", inner)
            votes[wrapper] += bool(is_its_own or is_a_request or re.search(r'HTTP/[0-9]|^\{ ?"', inner))
    return next((wrapper for wrapper, count in votes.most_common(1) if count), None)
