"""Takes the envelopes off a block, and keeps the sources and times that they give. Lines keep their numbers."""

import re
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
import polars as pl

from aggregators.columns.arrays import Ints
from aggregators.columns.series import patch
from logtop.formats.envelopes.documents import open_record_at, unfolded
from logtop.formats.envelopes.kinds import Indented, Layer, Prefix, Quotes, SeveralRequests, Wrapper
from logtop.formats.envelopes.run_together import MAY_BE_SEVERAL, requests_in
from logtop.formats.objects import values_at
from logtop.formats.text import null_as_false
from logtop.native.regexes import extract, matches

#: A line that a runtime has cut is at least this long.
_FRAGMENT = 16_000
_MOST_HELD = 2 << 20


@dataclass(frozen=True)
class Unwrapped:
    """Lines without their envelopes, and the source and the time of each if the envelopes give them."""

    lines: pl.Series
    sources: pl.Series | None = None
    times: pl.Series | None = None
    #: If some lines held several requests: for each of `lines`, the line of the block that it is from.
    numbers: Ints | None = None

    def then(self, lines: pl.Series, sources: pl.Series | None, times: pl.Series | None) -> "Unwrapped":
        """Gives the result of taking off one more layer, with its sources joined to the outer ones."""
        return Unwrapped(
            lines, joined_names(self.sources, sources), self.times if times is None else times, self.numbers
        )

    def numbered(self, places: Ints) -> Ints:
        """Maps indexes in `lines` to the numbers of the block's lines that they came from."""
        return places if self.numbers is None else self.numbers[places]


@dataclass(frozen=True)
class Envelope:
    """The layers around the lines of a log, outermost first. A line that lacks a layer is left as it is."""

    layers: tuple[Layer, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.layers)

    def open(self, lines: pl.Series) -> Unwrapped:
        """Takes every layer off each line."""
        opened = Unwrapped(lines)
        for layer in self.layers:
            opened = remove(layer, opened)
        return opened

    @property
    def splits_lines(self) -> bool:
        """Whether one record may be spread over several lines."""
        splits = (layer.name == "CRI" or (isinstance(layer, Wrapper) and layer.splits) for layer in self.layers)
        return self.is_indented or (any(splits) and SeveralRequests() not in self.layers)

    @property
    def is_indented(self) -> bool:
        """Whether the records are JSON that is indented over many lines."""
        return any(isinstance(layer, Indented) for layer in self.layers)

    def unfinished_from(self, data: bytes) -> int:
        """Finds where a record begins whose last line has not come yet. Otherwise the length of `data`."""
        outermost = self.layers[0]
        cut = open_record_at(data, outermost.indent) if isinstance(outermost, Indented) else _fragments_at(data)
        return cut if len(data) - cut < _MOST_HELD else len(data)


def _fragments_at(data: bytes) -> int:
    start = cut = len(data)
    finished: set[bytes] = set()
    for _ in range(200):
        end, start = start, data.rfind(b"\n", 0, max(0, start - 1)) + 1
        line = data[start:end]
        is_error = b"stderr" in line and re.search(rb'^.{0,200} stderr [PF] |"stream": ?"stderr"', line)
        stream = b"stderr" if is_error else b"stdout"
        if stream not in finished and _is_fragment(line):
            cut = start
        else:
            finished.add(stream)
        if not start or cut - start > 4 * _FRAGMENT or len(finished) == 2:
            break
    return cut


def _is_fragment(line: bytes) -> bool:
    if (
        b" P " in line and re.match(rb'[^"]{0,200}? std(?:out|err) P ', line)
    ) or b'"CONTAINER_PARTIAL_MESSAGE"' in line:
        return b'"CONTAINER_PARTIAL_LAST":"true"' not in line
    return len(line) > _FRAGMENT and bool(re.search(rb'(?<!\\n)", ?"stream"', line[-400:])) and b'"log"' in line[:200]


def joined_names(outer: pl.Series | None, inner: pl.Series | None) -> pl.Series | None:
    """Joins two columns of sources as `outer/inner`, or gives whichever one is there."""
    if outer is None or inner is None:
        return inner if outer is None else outer
    return (outer + "/" + inner).fill_null(outer).fill_null(inner)


def remove(layer: Layer, opened: Unwrapped) -> Unwrapped:
    """Takes one layer off the lines."""
    if isinstance(layer, Indented):
        return replace(opened, lines=unfolded(opened.lines, layer.indent))
    if isinstance(layer, SeveralRequests):
        return _parted(opened)
    if isinstance(layer, Quotes):
        return replace(opened, lines=patch(opened.lines, opened.lines.str.contains(layer.pattern), _unquoted))
    return _remove_prefix(layer, opened) if isinstance(layer, Prefix) else _unwrap(layer, opened)


def _parted(opened: Unwrapped) -> Unwrapped:
    likely = opened.lines.str.contains(MAY_BE_SEVERAL)
    parts = [(is_likely and requests_in(line)) or [line] for line, is_likely in zip(opened.lines, likely, strict=True)]
    places = np.repeat(np.arange(len(parts)), list(map(len, parts)))
    sources, times = (None if each is None else each.gather(places) for each in (opened.sources, opened.times))
    lines = pl.Series([part for each in parts for part in each], dtype=pl.String)
    return Unwrapped(lines, sources, times, opened.numbered(places))


def _unquoted(lines: pl.Series) -> pl.Series:
    inner = lines.str.strip_chars_end(",;\t").str.slice(1).str.strip_suffix('"')
    return patch(inner, inner.str.contains(r'^(?:[^"]|"")*$'), lambda line: line.str.replace_all('""', '"'))


def _remove_prefix(prefix: Prefix, opened: Unwrapped) -> Unwrapped:
    has_prefix, groups = extract(opened.lines, f"^(?:{prefix.pattern})(?P<rest>.*)")
    lines = groups["rest"] if has_prefix.all() else groups["rest"].fill_null(opened.lines)
    sources = joined_names(groups.get("source"), groups.get("container"))
    inner = opened.then(lines, sources, groups.get("time"))
    return _rejoined(inner, groups["partial"].is_not_null(), groups["stream"]) if "partial" in groups else inner


def _unwrap(wrapper: Wrapper, opened: Unwrapped) -> Unwrapped:
    marks = ("stream", "CONTAINER_PARTIAL_MESSAGE", "CONTAINER_PARTIAL_LAST")
    names = (wrapper.line, wrapper.container, *wrapper.sources, *wrapper.times, *marks)
    found = values_at(opened.lines, {name: tuple(name.split(".")) for name in names})
    text, streams = found[wrapper.line], found["stream"]
    text = patch(text, matches(text, r"^\[[0-9, ]+\]$"), _from_byte_list)
    if wrapper.line == "log":
        is_partial = ~text.str.ends_with("\n") & (text.str.len_bytes() > _FRAGMENT) & streams.is_not_null()
    else:
        is_partial = (found[marks[1]] == "true") & found[marks[2]].ne_missing("true")
    is_one_line, groups = extract(text, r"^(?P<line>[^\r\n\x00]*)[\r\n]*$")
    lines = groups["line"]
    if not is_one_line.all():
        mended = patch(
            text, ~is_one_line, lambda odd: odd.str.strip_chars_end("\r\n").str.replace_all(r"[\r\n\x00]", " ")
        )
        lines = lines.fill_null(mended).fill_null(opened.lines)
    sources, times = (
        reduce(pl.Series.fill_null, map(found.__getitem__, keys)) if keys else None
        for keys in (wrapper.sources, wrapper.times)
    )
    inner = opened.then(lines, joined_names(sources, found[wrapper.container]), times)
    return _rejoined(inner, null_as_false(is_partial), streams)


def _from_byte_list(lists: pl.Series) -> pl.Series:
    """Decodes the list of bytes that journald writes for a message that is not plain text."""
    texts = (bytes(int(code) & 255 for code in re.findall("[0-9]{1,3}", text)) for text in lists)
    return pl.Series([text.decode(errors="backslashreplace") for text in texts], dtype=pl.String)


def _rejoined(opened: Unwrapped, is_partial: pl.Series, streams: pl.Series) -> Unwrapped:
    """Joins the fragments of each long line in the place of its last one. The others become blank lines."""
    if not is_partial.any():
        return opened
    names = streams.fill_null("") + ("" if opened.sources is None else opened.sources.fill_null(""))
    changed: dict[int, str] = {}
    for name in names.filter(is_partial).unique():
        places = np.flatnonzero((names == name).to_numpy())
        for fragment in np.flatnonzero(is_partial.gather(places).to_numpy()[:-1]).tolist():
            place, following = int(places[fragment]), int(places[fragment + 1])
            changed[following] = changed.get(place, opened.lines[place]) + opened.lines[following]
            changed[place] = ""
    places = np.array(sorted(changed), np.int64)
    texts = pl.Series([changed[place] for place in places.tolist()], dtype=pl.String)
    return replace(opened, lines=opened.lines.clone().scatter(places, texts))
