"""What detection goes by: what the user said, and some lines."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from itertools import chain

import polars as pl

from aggregators.columns.fields import PARAMETER_PREFIX
from logtop.formats.base import Format, nothing
from logtop.formats.envelopes.opening import Envelope
from logtop.formats.splitting.cells import SEPARATORS
from logtop.formats.text import joined, lines_of, text_of
from logtop.formats.values.shapes import ERROR_LINE, LIKE_A_REQUEST

_HEAD_LINES, _SPREAD_LINES, _SAMPLE_BYTES = 60, 140, 1 << 20
_OPENED_WHOLE = 4 << 20


@dataclass(frozen=True)
class Hints:
    """What the user, or the server's configuration, said about the format."""

    format: str | None = None
    columns: tuple[str, ...] = ()
    #: (role, column or key) pairs.
    fields: tuple[tuple[str, str], ...] = ()
    date_order: str | None = None
    encoding: str = "utf-8"
    #: Asked for by name, so worth looking for even if the sample lacks them.
    dimensions: tuple[str, ...] = ()
    #: (real path, format) pairs for the logs that a server's configuration names. None if the usual ones are unread.
    configured: tuple[tuple[str, Format], ...] | None = ()
    #: A `track` log's provinces are to come from its addresses, and not from its ids.
    places_by_address: bool = False
    #: Every JSON key is to be found, even one that no sample has.
    wants_rare_keys: bool = False

    def for_a_store(self) -> "Hints":
        """Gives the hints for filling a store, whose contents must not depend on what this run asks."""
        return replace(self, dimensions=tuple(self.own_dimensions), places_by_address=False, wants_rare_keys=True)

    @property
    def own_dimensions(self) -> list[str]:
        """The dimensions that were asked for by name, other than parameters of the query string."""
        return [name for name in self.dimensions if not name.startswith(PARAMETER_PREFIX)]


@dataclass(frozen=True)
class Detected:
    """A format, and where its records begin."""

    format: Format
    #: How many lines at the top are titles and headers.
    header_lines: int = 0
    #: How many of those are titles, which no format asks for.
    titles: int = 0
    #: How many lines of the sample may be requests, and are in some other format.
    misfits: int = 0
    #: For how many seconds a watch holds its lines back, since more may show that each request is logged twice.
    wait: float = 0


def _decoded(line: bytes) -> str:
    return line.decode(errors="backslashreplace").replace("\0", "").replace("\r", "")


def _sampled(text: bytes) -> tuple[list[bytes], list[bytes]]:
    head: list[bytes] = []
    rest = 0
    while len(head) < _HEAD_LINES and rest < min(len(text), _SAMPLE_BYTES):
        start, rest = rest, text.index(b"\n", rest) + 1
        head.append(text[start : rest - 1])
    places = [*range(rest, len(text), (len(text) - rest) // _SPREAD_LINES + 1)]
    if rest < len(text):
        places.append(len(text) - 1)
    starts = sorted({text.rfind(b"\n", 0, place) + 1 for place in places})
    spread = (text[start : text.index(b"\n", start)] for start in starts)
    return head, [line for line in spread if len(line) < _SAMPLE_BYTES // 16]


def some_lines(text: bytes) -> pl.Series:
    """Gives the lines that `Sample.of` would take as a column, which is far cheaper."""
    return lines_of(b"\n".join(chain(*_sampled(text), [b""])))


def is_filled(line: str) -> bool:
    """Whether a line has anything besides spaces, separators and quotes."""
    return bool(line.strip(' \t,;|"\x01\x1a'))


@dataclass(frozen=True)
class Sample:
    """The first lines of a block, blank ones too, and some from all over the rest of it."""

    head: list[str]
    spread: list[str]
    hints: Hints
    #: The envelope that has been taken off them.
    envelope: Envelope = field(default_factory=Envelope)

    @classmethod
    def of(cls, text: bytes, hints: Hints) -> "Sample":
        """Samples the lines of some text, which must end with LF but need not be clean."""
        head, spread = _sampled(text)
        return cls(list(map(_decoded, head)), list(map(_decoded, spread)), hints)

    @classmethod
    def within(cls, envelope: Envelope, text: bytes, hints: Hints) -> "Sample":
        """Samples the records in an envelope that spreads them over several lines, by opening the text first."""
        lines = envelope.open(lines_of(text[: text.rfind(b"\n", 0, _OPENED_WHOLE) + 1])).lines
        inner = lines.filter(lines != "") if envelope.is_indented else lines
        return replace(cls.of(joined(inner), hints), envelope=envelope)

    @cached_property
    def filled(self) -> list[str]:
        """The lines that are not blank."""
        return list(filter(is_filled, self.head + self.spread))

    @cached_property
    def lines(self) -> list[str]:
        """The filled lines, without the server's error log, which shares a stream with requests in a container."""
        return [line for line in self.filled if not re.search(ERROR_LINE, line[:200])]

    @cached_property
    def requests(self) -> list[str]:
        """The lines that may be requests, by a cheap test."""
        return [line for line in self.lines if re.search(LIKE_A_REQUEST, line)]

    @cached_property
    def text(self) -> bytes:
        """Its `lines` as one text."""
        return text_of(self.lines)

    @cached_property
    def column(self) -> pl.Series:
        """Its `lines` as a column, which a format can split."""
        return pl.Series(self.lines, dtype=pl.String)

    @cached_property
    def accepted_by(self) -> Callable[[Format], int]:
        """A cached function that counts the lines which a format accepts."""
        column = self.column
        return cache(lambda format: len(format.split(column, nothing).lines))

    def matching(self, pattern: str) -> int:
        """Counts the lines that a regex matches."""
        return int(self.column.str.contains(pattern).sum())

    def is_most(self, count: int) -> bool:
        """Whether this many lines are enough to accept a format: half of them, or any if --format was given."""
        return count > 0 and (2 * count >= len(self.lines) or bool(self.hints.format))

    def separators(self, least: int) -> Iterator[str]:
        """Yields the separators that some line has at least this many of."""
        return (mark for mark in SEPARATORS if any(line.count(mark) >= least for line in self.lines))
