"""What comes out of the pipeline."""

from collections.abc import Callable, Container
from dataclasses import dataclass, field, replace
from hashlib import blake2b

import numpy as np
import polars as pl

from aggregators.columns.arrays import Ints, Mask
from aggregators.columns.rows import Rows
from logtop.formats.base import Format
from logtop.formats.following import opened
from logtop.formats.reader import Chunk
from logtop.sources.blocks import Origin


@dataclass(frozen=True)
class Position:
    """How far an origin has been read: to this offset in its text, and over so many lines, blank ones too."""

    offset: int = 0
    lines: int = 0


@dataclass(frozen=True)
class Reject:
    """A line that could not be read."""

    file: str
    #: From 1; None where reading began mid-file.
    line: int | None
    #: None if it was too long to keep.
    text: str | None
    format: Format

    @property
    def place(self) -> str:
        """The file, with the line's number if that is known."""
        return f"{self.file}:{self.line}" if self.line else self.file

    @property
    def reason(self) -> str:
        """Why the line was rejected, in words."""
        if self.text is None:
            return "the line is over 1 MiB. If it is JSON, spread it over lines first, with: jq ."
        return self.format.why_rejected(opened(self.format, f"{self.text}\n".encode()).decode()[:-1])


@dataclass(frozen=True)
class ChunkOutcome:
    """What became of the lines of one chunk."""

    chunk: Chunk
    line_count: int
    #: Each one's line within the chunk, from 0, and its text; None if it was too long.
    rejects: list[tuple[int, str | None]]
    #: Some of its bytes were not UTF-8.
    is_mended: bool
    #: How many records it gave; and for every rejected line, listed or not, how many of those came before it.
    accepted: int
    accepted_before_rejects: Ints
    #: The text of all rejected lines, among which may be those of the server's error log.
    rejected_lines: pl.Series | None = None

    @property
    def rejected(self) -> int:
        """How many lines were rejected."""
        return len(self.accepted_before_rejects) + self.chunk.rejected_before


@dataclass(frozen=True)
class StoredFormat:
    """What a report must still say of the format that some stored requests were logged in."""

    name: str
    main: tuple[str, ...]
    doubts: tuple[str, ...]
    is_proxied: bool


@dataclass
class RecordBatch:
    """The raw rows of some chunks, how far they reach in each input, and all else that was learnt from them.

    Every line before those positions is in this batch or an earlier one, and no line after them is.
    """

    rows: Rows
    positions: dict[Origin, Position] = field(default_factory=dict)
    rejected: int = 0
    #: The first few of those.
    rejects: list[Reject] = field(default_factory=list)
    #: Those that some line was in, the main one first.
    formats: list[Format] = field(default_factory=list)
    #: Each one's own rows and fields. In `rows`, what one format lacks has been filled in to suit the options.
    by_format: list[tuple[Rows, set[str]]] = field(default_factory=list)
    #: In the place of `formats` and `chunks`, if the rows come from a store: their formats and their file.
    stored_formats: tuple[StoredFormat, ...] = ()
    part: str = ""
    fields: set[str] = field(default_factory=set)
    chunks: list[ChunkOutcome] = field(default_factory=list)
    #: As in `Columns`.
    unread: list[tuple[str, pl.Series]] = field(default_factory=list)

    def row_numbers(self) -> Callable[[], Ints]:
        """Gives a way to number its rows. The numbers rise through each file or part, however that was cut up."""
        blocks = [each.chunk.block for each in self.chunks]
        places = [(each.origin.name, each.offset + each.rows_before) for each in blocks] or [(self.part, 0)]
        starts = [
            int.from_bytes(blake2b(name.encode(errors="surrogateescape"), digest_size=7).digest()) + place
            for name, place in places
        ]
        counts, lines = [each.line_count for each in self.chunks] or [self.rows.height], self.rows["line"]
        firsts = np.array(starts) - np.cumsum([0, *counts[:-1]])
        return lambda: np.repeat(firsts, counts)[lines] + lines

    def without(self, is_dropped: Mask, repeated: Container[Origin]) -> "RecordBatch":
        """Less some rows, marked in the order of `by_format`, and less the rejected lines of `repeated` origins."""
        marks = np.split(is_dropped, np.cumsum([rows.height for rows, _ in self.by_format])[:-1])
        by_format = [
            (rows.take(np.flatnonzero(~dropped)), fields)
            for (rows, fields), dropped in zip(self.by_format, marks, strict=True)
        ]
        rows = Rows.concat([rows for rows, _ in by_format])
        again = [each for each in self.chunks if each.chunk.block.origin in repeated]
        names = {each.chunk.block.origin.name for each in again}
        return replace(
            self,
            rows=rows.take(np.argsort(rows["line"], kind="stable")) if len(by_format) > 1 else rows,
            by_format=by_format,
            rejected=self.rejected - sum(each.rejected for each in again),
            rejects=[each for each in self.rejects if each.file not in names],
            unread=self.unread if rows.height else [],
        )
