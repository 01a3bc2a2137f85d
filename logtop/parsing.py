"""The one way from pieces of text to selected rows, for live, batch and Spark runs alike."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from aggregators.arrays import Ints, constant, run_starts
from aggregators.dictionary import UNKNOWN, Vocabulary
from aggregators.query import Lines
from aggregators.rows import Column, Rows
from logtop.errors import InputError
from logtop.formats.base import Format
from logtop.formats.columns import make_columns
from logtop.formats.reader import Piece
from logtop.formats.roles import dimension_name, gives, is_credential
from logtop.formats.text import clean, line_starts, lines_at
from logtop.formats.times import AmbiguousDate
from logtop.options import Options
from logtop.sources.blocks import Origin

#: At most this many of a job's rejected lines are kept to be shown, cut to this length.
REJECTS_KEPT, _REJECT_WIDTH = 200, 2000
_ALWAYS = ("time", "ip", "forwarded", "visitor", "bytes", "duration_ms")


@dataclass(frozen=True)
class PieceOutcome:
    origin: Origin
    lines_before: int
    line_count: int
    #: Each one's line within the piece, from 0, and its text; None if it was too long.
    rejects: list[tuple[int, str | None]]


@dataclass
class Parsed:
    rows: Rows
    format: Format
    lines: Lines
    fields: frozenset[str]
    pieces: list[PieceOutcome] = field(default_factory=list)
    proxies: pl.Series | None = None
    unread: dict[str, pl.Series] = field(default_factory=dict)


class Parser:
    """Safe to call from several threads. `dimensions` are those to be counted; None keeps all, for drilling down."""

    def __init__(self, options: Options, vocabulary: Vocabulary, dimensions: Iterable[str] | None) -> None:
        self._options = options
        self._vocabulary = vocabulary
        self._keeps_all = dimensions is None
        self._needed = {*_ALWAYS, *options.named_fields, *(dimensions or ())}
        if options.sort == "errors":
            self._needed.add("status")
        derivations = vocabulary.derivations
        while sources := {derivations[name].source for name in self._needed & derivations.keys()} - self._needed:
            self._needed |= sources

    def wants(self, name: str) -> bool:
        if self._keeps_all and not is_credential(name):
            return True
        return not self._needed.isdisjoint(gives(name)) or ("host" in self._needed and "page" in gives(name))

    def parse(self, pieces: Sequence[Piece], origin_numbers: Sequence[int] = ()) -> Parsed:
        """The pieces share one format. With `origin_numbers`, each row also says where its line is."""
        found, options = pieces[0].format, self._options
        cleaned = [clean(piece.block.data) for piece in pieces]
        text = b"".join(piece_text for piece_text, _ in cleaned)
        records = found.split(text, self.wants)
        line_counts = [records.line_count] if len(pieces) == 1 else [part.count(b"\n") for part, _ in cleaned]
        first_lines = np.cumsum([0, *line_counts])
        heights = np.diff(records.lines.searchsorted(first_lines))
        try:
            made = make_columns(records, found, self._vocabulary, self.wants, options.zone, options.trusted_proxies)
        except AmbiguousDate as doubt:
            raise InputError(f"{pieces[0].block.origin.name}: {doubt}") from None
        fields = made.present | found.provides
        of_origins = self._of_origins([piece.block.origin for piece in pieces], heights, fields)
        columns = made.columns | of_origins
        fields |= of_origins.keys()
        if origin_numbers:
            starts = np.concatenate([line_starts(piece.block.data)[:-1] + piece.block.offset for piece in pieces])
            columns |= {"origin": _spread(np.array(origin_numbers), heights), "position": starts[records.lines]}
        height, is_one_per_line = len(records.lines), "word" not in found.provides
        if not is_one_per_line:
            columns["line"] = records.lines
        if options.visitor:
            columns["visitor"] = self._visitors(Rows.of(self._vocabulary, height, dict(columns)))
            fields.add("visitor")
        elif "visitor" not in columns and ("visitor" not in found.provides or found.name == "track"):
            columns["visitor"] = constant(UNKNOWN, height)
        rows = options.selection.apply(Rows.of(self._vocabulary, height, columns))

        accepted = height if is_one_per_line else int(run_starts(records.lines).sum())
        counted = rows.height if is_one_per_line or not rows.height else int(run_starts(rows["line"]).sum())
        rejected = len(records.rejected) + sum(len(too_long) for _, too_long in cleaned)
        rejected += sum(piece.rejected_before for piece in pieces)
        shown = records.rejected[:REJECTS_KEPT]
        texts = [line[:_REJECT_WIDTH] for line in lines_at(text, shown)]
        outcomes = [
            PieceOutcome(piece.block.origin, piece.lines_before, count, [(line, None) for line in too_long])
            for piece, count, (_, too_long) in zip(pieces, line_counts, cleaned, strict=True)
        ]
        for line, place, line_text in zip(shown, first_lines.searchsorted(shown, "right") - 1, texts, strict=True):
            outcomes[place].rejects.append((int(line - first_lines[place]), line_text))
        lines = Lines(counted, accepted - counted, rejected)
        return Parsed(rows, found, lines, frozenset(fields), outcomes, made.proxies, made.unread)

    def _of_origins(self, origins: list[Origin], heights: Ints, taken: set[str]) -> dict[str, Column]:
        """The file's name, and a dimension for each `key=value` folder above it."""
        values: dict[str, list[str | None]] = {"file": [origin.name for origin in origins]}
        for place, origin in enumerate(origins):
            for key, value in origin.partitions:
                name = dimension_name(key)
                if name in taken or name != key.lower():
                    name = f"partition_{key.lower()}"
                values.setdefault(name, [None] * len(origins))[place] = value or None
        return {
            name: _spread(self._vocabulary.dictionary(name).encode(_texts(keys)), heights)
            for name, keys in values.items()
        }

    def _visitors(self, rows: Rows) -> Ints:
        parts = [rows.text(name) for name in self._options.visitor]
        keys = parts[0]
        if len(parts) > 1:
            keys = pl.select(pl.concat_str([pl.lit(part.fill_null("")) for part in parts], separator="\0")).to_series()
            keys = keys.set(keys == "\0" * (len(parts) - 1), None)
        return self._vocabulary.dictionary("visitor").encode(keys)


def _texts(keys: list[str | None]) -> pl.Series:
    """File names need not be valid UTF-8."""
    valid = (key and key.encode(errors="surrogateescape").decode(errors="backslashreplace") for key in keys)
    return pl.Series(list(valid), dtype=pl.String)


def _spread(values: Ints, heights: Ints) -> Ints:
    return constant(int(values[0]), int(heights[0])) if len(values) == 1 else np.repeat(values, heights)
