"""Blocks of whole lines: the one thing that every source hands on."""

import codecs
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import cached_property
from itertools import count, pairwise
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from logtop.sources.parquet import ParquetSlice

BLOCK_SIZE = 16 << 20
#: Parsing takes memory for each line as well as for each byte.
BLOCK_LINES = 200_000
LINE_LIMIT = 1 << 20
PREAMBLE_SIZE = 1 << 16


class Provenance(Enum):
    """What a source can tell of some text, which decides how it is compared with the requests already counted."""

    #: It counts whatever it holds: a pipe, a Hadoop part, or any file of a plain batch run.
    NEW = auto()
    #: It is the rest of a known log: of one file, or the new live file after a rotation.
    CONTINUED = auto()
    #: It is named as another file of a known log, such as a rotation, and has not been seen before.
    ROTATION = auto()
    #: It may be anything, such as a copy or another server's log.
    UNKNOWN = auto()
    #: It has taken the place of a file that is gone, as an edited log does.
    REPLACEMENT = auto()
    #: It is known text, which is being read again from the top.
    REREAD = auto()
    #: It is one run of a command, and may begin with what earlier runs gave.
    REPLAY = auto()


@dataclass(eq=False)
class Origin:
    """Where some lines come from: a file, a pipe, or what a log got between two rotations."""

    name: str
    #: The user named it, or it is a Hadoop part. If it fits no format, that is an error and not a reason to skip it.
    required: bool = True
    #: The `key=value` folders above the file.
    partitions: tuple[tuple[str, str], ...] = ()
    is_pipe: bool = False
    #: The field `source` of its lines: of all of them if the user has given it, or else of those that name none.
    source: str = ""
    is_source_given: bool = False
    #: When reading starts mid-file: whole lines from before that point, in which to look for a header.
    preamble: bytes = b""
    #: Reads `size` bytes at `offset` again, from any thread; gives b"" once they are gone.
    reread: Callable[[int, int], bytes] | None = None
    #: Why its bytes cannot be turned into text, once that has happened.
    undecodable: str | None = None
    #: It is a followed file, so a record that its last line begins may yet be finished.
    may_grow: bool = False
    provenance: Provenance = Provenance.NEW
    #: Its requests go into a store.
    is_stored: bool = False
    #: The id of its checkpoint, and how many bytes of its text had been dealt with before.
    checkpoint: str = ""
    resume_at: int = 0
    #: The Unix times of its first and last request. This and the next two are set once its lines are parsed.
    times: tuple[int, int] | None = None
    #: Some of its requests had been counted already.
    has_duplicates: bool = False
    #: Its latest requests had been counted already, from a file of another name.
    is_copy: bool = False
    #: The latest header, if it is a table whose header has changed.
    header: str = ""
    #: The length of its text, once `stream_blocks` has come to its end.
    length: int | None = None
    #: The offset of the first text that was skipped for its time. The lines from there on have no known number.
    skipped_from: int = 1 << 62
    #: Unique in this process. A row that says where its line is has this as its `origin`.
    number: int = field(default_factory=count().__next__)

    @property
    def is_mid_file(self) -> bool:
        """Whether reading began after the first line."""
        return bool(self.preamble)

    def pass_over(self, lines: bytes) -> None:
        """Keeps what the parser needs of lines that are skipped: the first ones, or the last W3C directive."""
        if (place := lines.rfind(b"#Fields:")) >= 0 or not self.preamble:
            software = software_line(self.preamble + lines[: max(0, place)])
            lines = software + lines[max(0, place) :][:PREAMBLE_SIZE]
            self.preamble = lines[: max(map(lines.rfind, b"\r\n")) + 1] or b"\n"


@dataclass(frozen=True)
class Block:
    """Some whole lines of one origin."""

    origin: Origin
    #: UTF-8 that may hold invalid bytes, ending with LF or CR.
    data: bytes
    #: Where `data` begins in the origin's text.
    offset: int
    #: The file that `tail` said these lines are from.
    heading: str = ""
    #: How many more bytes of the origin it covers than it holds: for a single line that was shortened or given an end.
    omitted: int = 0
    #: Rows that are to be read as columns. They stand in for `data`, which is then empty.
    table: "ParquetSlice | None" = None
    #: The rows that come before such a table. Tables take up no text, so they all have the same `offset`.
    rows_before: int = 0
    #: It has no lines, and only says that its origin has ended, in a feed that goes on.
    is_end: bool = False
    #: What a later stage has worked out from `data`, so that the next one need not.
    memo: dict[str, Any] = field(default_factory=dict, init=False, compare=False, repr=False)

    @property
    def end(self) -> int:
        """The offset in the origin's text just after these lines."""
        return self.offset + len(self.data) + self.omitted

    @cached_property
    def line_estimate(self) -> int:
        """Roughly how many lines the block has."""
        if self.table:
            return self.table.height
        step = 8191 if len(self.data) > 1 << 22 else 61  # primes, so that no rhythm of short lines is missed
        return step * max(map(self.data[::step].count, b"\n\r"))

    @property
    def fullness(self) -> float:
        """Roughly how full the block is, by bytes or by lines. 1 is as much as should be parsed at once."""
        return max(len(self.data) / BLOCK_SIZE, self.line_estimate / BLOCK_LINES)

    def as_text(self) -> "Block":
        """Gives a block whose `data` holds its lines, even if this one has a `table`."""
        return replace(self, data=(data := self.table.text()), omitted=-len(data), table=None) if self.table else self

    def in_parts(self) -> list["Block"]:
        """Splits the block if it has too many lines to be parsed at once."""
        if len(self.data) < BLOCK_LINES or self.fullness < 1.5:
            return [self]
        step = int(len(self.data) / self.fullness)
        ends = {place + _first_line_end(self.data[place : place + step]) for place in range(step, len(self.data), step)}
        cuts = sorted(end for end in {0, *ends, len(self.data)} if self._is_line_start(end))
        return [Block(self.origin, self.data[start:end], self.offset + start) for start, end in pairwise(cuts)]

    def _is_line_start(self, place: int) -> bool:
        return not place or (self.data[place - 1] in b"\r\n" and self.data[place - 1 : place + 1] != b"\r\n")


class LineCutter:
    """Cuts a stream into blocks of whole lines, in bounded memory.

    NUL padding before a line is dropped. Of a line over the limit only enough is kept for the parser to reject it.
    """

    def __init__(self, origin: Origin, encoding: str = "utf-8", offset: int = 0) -> None:
        self._origin = origin
        is_utf8 = codecs.lookup(encoding).name in ("utf-8", "utf-8-sig")
        self._decoder = None if is_utf8 else codecs.getincrementaldecoder(encoding)("backslashreplace")
        self._fed = offset
        self._unfinished = b""
        self._unfinished_at = offset
        self._after_cr = False
        # Resuming goes on after the first line end at or past the last stored byte: a stored line may have lacked one.
        self._skipping = origin.resume_at > 0
        self._passed = LineCutter(Origin("")) if origin.resume_at > offset + 1 else None

    @property
    def position(self) -> int:
        """The offset just after the last byte that was fed."""
        return self._fed

    @property
    def whole_lines_end(self) -> int:
        """The offset just after the last whole line."""
        return self._unfinished_at if self._unfinished else self._fed

    def feed(self, data: bytes) -> list[Block]:
        """Takes the next bytes of the stream, and returns the lines that they complete."""
        if self._decoder:
            try:
                data = self._decoder.decode(data).encode(errors="backslashreplace")
            except UnicodeError as error:  # such as UTF-16 with no byte order mark
                self._origin.undecodable = str(error)
                return [Block(self._origin, b"\n", self._fed)]
        if self._passed and (stored := data[: max(0, self._origin.resume_at - 1 - self._fed)]):
            self._fed, data = self._fed + len(stored), data[len(stored) :]
            for block in self._passed.feed(stored) + (self._passed.finish() if data else []):
                self._origin.pass_over(block.data)
        if not data:
            return []
        self._fed += len(data)
        if self._after_cr:
            data = data.removeprefix(b"\n")
        self._after_cr = data.endswith(b"\r")
        blocks = []
        if self._unfinished or self._skipping:
            end = _first_line_end(data)
            rest_of_line = (data[:end] if end else data).replace(b"\0", b"")
            if not self._skipping:
                self._unfinished += rest_of_line[: LINE_LIMIT + 1 - len(self._unfinished)]
            if not end:
                return []
            line_end = self._fed - len(data) + end
            if (
                self._skipping
                or len(self._unfinished) > LINE_LIMIT
                or self._unfinished_at + len(self._unfinished) < line_end
            ):
                blocks += self.finish(line_end)
                self._skipping = False
                data = data[end:]
            else:
                self._unfinished = self._unfinished[: -len(rest_of_line)]
        if not self._unfinished:
            data = data.lstrip(b"\0")
            self._unfinished_at = self._fed - len(data)
        last_lf = data.rfind(b"\n")
        end = max(last_lf, data.rfind(b"\r", last_lf + 1)) + 1
        if end:
            lines = self._unfinished + memoryview(data)[:end] if self._unfinished else data[:end]
            blocks += Block(self._origin, lines, self._unfinished_at).in_parts()
        self._unfinished = data[end:].replace(b"\0", b"")[: LINE_LIMIT + 1]
        self._unfinished_at = self._fed - (len(data) - end)
        return blocks

    def finish(self, line_end: int | None = None) -> list[Block]:
        """Gives up waiting for the last line's end. Should that line grow after all, the rest of it is dropped."""
        if not self._unfinished:
            return []
        line, self._unfinished, self._skipping = self._unfinished.rstrip(b"\r\n"), b"", True
        omitted = (line_end or self._fed) - self._unfinished_at - len(line) - 1
        return [Block(self._origin, line + b"\n", self._unfinished_at, omitted=omitted)]


def software_line(lines: bytes) -> bytes:
    """Finds the W3C directive that names the server, on which the unit of `time-taken` depends."""
    return match[0] if (match := re.search(rb"#Software:[^\r\n]*[\r\n]", lines)) else b""


def _first_line_end(data: bytes) -> int:
    """The position after the first line ending, or 0 when there is none."""
    lf = data.find(b"\n")
    cr = data.find(b"\r", 0, max(lf - 1, 0) if lf >= 0 else len(data))
    return (cr if cr >= 0 else lf) + 1


def cut_blocks(origin: Origin, text: Iterable[bytes], encoding: str = "utf-8", offset: int = 0) -> Iterator[Block]:
    """Cuts a whole text into blocks. Its last line needs no line end."""
    cutter = LineCutter(origin, encoding, offset)
    for data in text:
        yield from cutter.feed(data)
    yield from cutter.finish()


def stream_blocks(origin: Origin, text: Iterable[bytes], encoding: str) -> Iterator[Block]:
    """Cuts a text into blocks, of which the last `is_end`. If the text fails, its unfinished line is dropped."""
    end = 0
    try:
        for block in cut_blocks(origin, text, encoding):
            end = block.end
            yield block
        origin.length = end
    except Exception:
        yield Block(origin, b"", end, is_end=True)
        raise
    yield Block(origin, b"", end, is_end=True)
