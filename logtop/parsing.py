"""The one way from pieces of text to selected rows, for live, batch and Spark runs alike."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby

import numpy as np
import polars as pl

from aggregators.arrays import Ints, constant, run_starts
from aggregators.catalog import dimension
from aggregators.dictionary import UNKNOWN, Vocabulary
from aggregators.keys import valid_text
from aggregators.misses import Misses
from aggregators.query import Lines
from aggregators.rows import Column, Rows
from aggregators.spans import Ends
from logtop.formats.base import Format
from logtop.formats.detection.others import OtherFormats
from logtop.formats.mixed import Reading, read_text
from logtop.formats.reader import Piece
from logtop.formats.text import clean, line_starts, lines_at
from logtop.formats.values.columns import make_columns
from logtop.formats.values.names import dimension_name, gives
from logtop.formats.values.secrets import is_credential
from logtop.options import Options
from logtop.sources.blocks import Origin

#: At most this many of a job's rejected lines are kept to be shown, cut to this length.
REJECTS_KEPT, _REJECT_WIDTH = 200, 2000
_ALWAYS = ("time", "ip", "forwarded", "visitor", "bytes", "duration_ms")


@dataclass(frozen=True)
class PieceOutcome:
    """What became of the lines of one piece."""

    piece: Piece
    line_count: int
    #: Each one's line within the piece, from 0, and its text; None if it was too long.
    rejects: list[tuple[int, str | None]]
    #: Some of its bytes were not UTF-8.
    is_mended: bool


@dataclass
class Parsed:
    """The selected rows of some pieces, and all else that was learnt from them."""

    rows: Rows
    lines: Lines = field(default_factory=Lines)
    #: Those that some line was in, the main one first.
    formats: list[Format] = field(default_factory=list)
    fields: set[str] = field(default_factory=set)
    pieces: list[PieceOutcome] = field(default_factory=list)
    #: Of all requests, selected or not.
    ends: Ends = field(default_factory=Ends)
    #: Set if the selection let none through.
    misses: Misses | None = None
    proxies: list[pl.Series] = field(default_factory=list)
    unread: list[tuple[str, pl.Series]] = field(default_factory=list)


class Parser:
    """Safe to call from several threads. `dimensions` are those to be counted; None keeps all, for drilling down."""

    def __init__(self, options: Options, dimensions: Iterable[str] | None) -> None:
        self._options = options
        self._keeps_all = dimensions is None
        self._needed = {*_ALWAYS, *options.named_fields, *(dimensions or ())}
        if options.sort == "errors":
            self._needed.add("status")
        while sources := {source for name in self._needed if (source := dimension(name).source)} - self._needed:
            self._needed |= sources
        self._others: dict[Format, OtherFormats] = {}

    def wants(self, name: str) -> bool:
        if self._keeps_all and not is_credential(name):
            return True
        return not self._needed.isdisjoint(gives(name)) or ("host" in self._needed and "page" in gives(name))

    def parse(self, pieces: Sequence[Piece], vocabulary: Vocabulary, origin_numbers: Sequence[int] = ()) -> Parsed:
        """With `origin_numbers`, each row also says where its line is."""
        cleaned = [clean(piece.block.data) for piece in pieces]
        texts = [each.text for each in cleaned]
        readings, rejected, first_lines = self._read(pieces, texts)
        parsed = Parsed(Rows.of(vocabulary, 0, {}), formats=[reading.format for reading in readings])
        every = Rows.concat([self._rows(reading, pieces, first_lines, origin_numbers, parsed) for reading in readings])
        if len(readings) > 1 and origin_numbers:
            every = every.take(np.argsort(every["line"], kind="stable"))
        rows = self._options.selection.apply(every)
        parsed.ends = Ends.of(every)
        parsed.misses = Misses.of(self._options.selection, every) if every.height and not rows.height else None
        parsed.rows = Rows(vocabulary, rows.height, rows.names - {"line"}, rows.stored)

        accepted, counted = (
            int(run_starts(part["line"]).sum()) for part in (every, rows)
        )  # a line may hold many words
        unlisted = sum(len(each.too_long) for each in cleaned) + sum(piece.rejected_before for piece in pieces)
        parsed.lines = Lines(counted, accepted - counted, len(rejected) + unlisted)
        shown = rejected[:REJECTS_KEPT]
        bounds = shown.searchsorted(first_lines).tolist()
        for place, (piece, each) in enumerate(zip(pieces, cleaned, strict=True)):
            lines = shown[bounds[place] : bounds[place + 1]] - first_lines[place]
            rejects: list[tuple[int, str | None]] = [(line, None) for line in each.too_long]
            if len(lines):
                rejects += zip(lines.tolist(), lines_at(each.text, lines).str.head(_REJECT_WIDTH), strict=True)
            parsed.pieces.append(
                PieceOutcome(piece, int(first_lines[place + 1] - first_lines[place]), rejects, each.is_mended)
            )
        return parsed

    def _read(self, pieces: Sequence[Piece], texts: list[bytes]) -> tuple[list[Reading], Ints, Ints]:
        """The readings, the rejected lines, and each piece's first line. Lines are numbered through all pieces."""
        if len(pieces) == 1:
            readings, rejected = self._read_text(pieces[0].format, texts[0])
            return readings, rejected, np.array([0, readings[0].records.line_count])
        first_lines = np.cumsum([0, *(text.count(b"\n") for text in texts)])
        by_format: dict[Format, list[int]] = {}
        for _, run in groupby(range(len(pieces)), lambda place: id(pieces[place].format)):
            places = list(run)
            by_format.setdefault(pieces[places[0]].format, []).extend(places)
        readings, all_rejected = [], []
        for found, places in by_format.items():
            numbers = np.concatenate([np.arange(first_lines[place], first_lines[place + 1]) for place in places])
            own, rejected = self._read_text(found, b"".join(texts[place] for place in places))
            readings += [Reading(each.format, replace(each.records, lines=numbers[each.records.lines])) for each in own]
            all_rejected.append(numbers[rejected])
        return readings, np.sort(np.concatenate(all_rejected)), first_lines

    def _read_text(self, found: Format, text: bytes) -> tuple[list[Reading], Ints]:
        hints = self._options.hints
        may_mix = "page" in found.provides and not hints.format and not hints.columns
        others = self._others.setdefault(found, OtherFormats(found, hints)) if may_mix else None
        return read_text(found, text, self.wants, others)

    def _rows(
        self,
        reading: Reading,
        pieces: Sequence[Piece],
        first_lines: Ints,
        origin_numbers: Sequence[int],
        parsed: Parsed,
    ) -> Rows:
        found, lines, options, vocabulary = reading.format, reading.records.lines, self._options, parsed.rows.vocabulary
        made = make_columns(reading.records, found, vocabulary, self.wants, options.zone, options.trusted_proxies)
        parsed.proxies += [] if made.proxies is None else [made.proxies]
        parsed.unread += made.unread.items()
        fields, heights = made.present | found.provides, np.diff(lines.searchsorted(first_lines))
        of_pieces = _of_pieces(pieces, heights, fields, vocabulary)
        columns: dict[str, Column] = {**of_pieces, **made.columns, "line": lines}
        if "source" in of_pieces and "source" in made.columns and "source" not in found.provides:
            outer, inner = (
                vocabulary.dictionary("source").decode(np.asarray(part["source"])) for part in (of_pieces, made.columns)
            )
            columns["source"] = vocabulary.dictionary("source").encode(
                (outer + "/" + inner).fill_null(outer).fill_null(inner)
            )
        if origin_numbers:
            starts = np.concatenate([line_starts(piece.block.data)[:-1] + piece.block.offset for piece in pieces])
            columns |= {"origin": _spread(np.array(origin_numbers), heights), "position": starts[lines]}
        if options.visitor:
            columns["visitor"] = self._visitors(Rows.of(vocabulary, len(lines), dict(columns)))
            fields.add("visitor")
        elif "visitor" not in columns and ("visitor" not in found.provides or found.name == "track"):
            columns["visitor"] = constant(UNKNOWN, len(lines))
        parsed.fields |= fields | of_pieces.keys()
        return Rows.of(vocabulary, len(lines), columns)

    def _visitors(self, rows: Rows) -> Ints:
        parts = [rows.text(name) for name in self._options.visitor]
        keys = parts[0]
        if len(parts) > 1:
            keys = pl.select(pl.concat_str([pl.lit(part.fill_null("")) for part in parts], separator="\0")).to_series()
            keys = keys.set(keys == "\0" * (len(parts) - 1), None)
        return rows.vocabulary.dictionary("visitor").encode(keys)


def _of_pieces(pieces: Sequence[Piece], heights: Ints, taken: set[str], vocabulary: Vocabulary) -> dict[str, Column]:
    """The file's name, the source that `tail` or a pipe's name gives, and a dimension for each `key=value` folder."""
    origins: list[Origin] = [piece.block.origin for piece in pieces]
    values: dict[str, list[str | None]] = {"file": [origin.name for origin in origins]}
    sources = [piece.block.heading or piece.block.origin.source for piece in pieces]
    if any(sources):
        values["source"] = [source or None for source in sources]
    for place, origin in enumerate(origins):
        for key, value in origin.partitions:
            name = dimension_name(key)
            if name in taken or name != key.lower():
                name = f"partition_{key.lower()}"
            values.setdefault(name, [None] * len(origins))[place] = value or None
    return {name: _spread(vocabulary.dictionary(name).encode(_texts(keys)), heights) for name, keys in values.items()}


def _texts(keys: list[str | None]) -> pl.Series:
    """File names need not be valid UTF-8."""
    return pl.Series([key and valid_text(key) for key in keys], dtype=pl.String)


def _spread(values: Ints, heights: Ints) -> Ints:
    return constant(int(values[0]), int(heights[0])) if len(values) == 1 else np.repeat(values, heights)
