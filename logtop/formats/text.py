"""Cleans the bytes of a block, and cuts them into a column of lines."""

import io
import re
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import polars as pl

from aggregators.columns.arrays import Ints, Mask
from logtop.native.arrow import Buffers, Columns, Texts
from logtop.native.library import call
from logtop.sources.blocks import LINE_LIMIT, Block

BLANK = r"^[\s\x1a]*$"
BOM = b"\xef\xbb\xbf"
#: One of a terminal's colour codes.
COLOUR_CODE = r"(?:\x1b\[[0-9;]*m)"
_COLOUR_AROUND_A_LINE = re.compile(rf"(?m)^{COLOUR_CODE}+|\x1b\[0?m$".encode())
#: The offsets of lines are given room as if lines were this short. Shorter ones take a second search.
_SHORT_LINE = 32


class Cleaned(NamedTuple):
    """Text that a format can take, and what had to be done to it."""

    #: Valid UTF-8 with LF endings, and as many lines as there were.
    text: bytes
    #: The lines that were emptied for being too long.
    too_long: list[int]
    #: Some bytes were not UTF-8, and now read as \xe9.
    is_mended: bool


class Lines(NamedTuple):
    """The lines of a block as a column, and what had to be done to them, as in `Cleaned`."""

    texts: pl.Series
    #: The offset of each in the block as it was, and last of all the block's size.
    starts: Ints
    too_long: list[int]
    is_mended: bool


def clean(data: bytes) -> Cleaned:
    """Makes a block valid UTF-8 with LF endings, without NULs, surrounding colour codes or overlong lines."""
    data, too_long = _without_controls(data), []
    # A quick test: a line over the limit must cover a whole half-limit stretch with no line end in it.
    half = LINE_LIMIT // 2
    if any(data.find(b"\n", start, start + half) < 0 for start in range(0, len(data) - half, half)):
        lines = data.split(b"\n")
        too_long = [number for number, line in enumerate(lines) if len(line) > LINE_LIMIT]
        data = b"\n".join(b"" if len(line) > LINE_LIMIT else line for line in lines)
    if data.isascii():
        return Cleaned(data, too_long, False)
    valid = data.decode(errors="backslashreplace").encode()
    return Cleaned(valid.removeprefix(BOM).replace(b"\n" + BOM, b"\n"), too_long, len(valid) != len(data))


def _without_controls(data: bytes) -> bytes:
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if b"\0" in data:
        data = data.replace(b"\0", b"")
    return _COLOUR_AROUND_A_LINE.sub(b"", data) if b"\x1b" in data else data


def _line_starts(data: bytes) -> tuple[Ints, bool]:
    """Also says whether the text is clean, apart from its line endings and the lengths of its lines."""
    room, count = 0, len(data) // _SHORT_LINE + 1
    while max(count, ~count) > room:
        starts = np.empty(1 + (room := max(count, ~count)), np.int64)
        starts[0], count = 0, call("find_line_ends", data, len(data), starts[1:], room)
    return starts[: max(count, ~count) + 1], count >= 0


def line_starts(data: bytes) -> Ints:
    """Gives the offset at which each line begins, and last of all the offset after the last line ending."""
    return _line_starts(data)[0]


def cut_lines(data: bytes) -> Lines:
    """Cuts a block into its lines, as `clean` would make them. Text that needs no cleaning is not copied."""
    (starts, is_clean), cleaned = _line_starts(data), Cleaned(data, [], False)
    clean_starts = starts
    if not is_clean or np.diff(starts).max(initial=0) > LINE_LIMIT:
        clean_starts = line_starts((cleaned := clean(data)).text)
    lines = Columns(len(clean_starts) - 1, 1, Buffers.of(cleaned.text))
    call("view_lines", cleaned.text, clean_starts, lines.record)
    return Lines(lines.finished()[0], starts, cleaned.too_long, cleaned.is_mended)


def lines_in(block: Block) -> Lines:
    """Cuts a block into its lines, only once however often it is asked."""
    if "lines" not in block.memo:
        block.memo["lines"] = cut_lines(block.data)
    lines: Lines = block.memo["lines"]
    return lines


def lines_of(text: bytes) -> pl.Series:
    """Gives only the column of `cut_lines`."""
    return cut_lines(text).texts


def text_of(lines: Iterable[str]) -> bytes:
    """Joins a list of lines into text, with LF after each."""
    return "".join(f"{line}\n" for line in lines).encode()


def joined(lines: pl.Series) -> bytes:
    """Joins a column of lines into text, with LF after each."""
    text = io.BytesIO()
    lines.to_frame().write_csv(text, include_header=False, quote_style="never")
    return text.getvalue()


def without(column: pl.Series, blanks: tuple[str, ...]) -> pl.Series:
    """Replaces the values that are among `blanks` with null."""
    is_blank = Texts(column).are_among(blanks)
    return column.clone().scatter(np.flatnonzero(is_blank), None) if is_blank.any() else column


def null_as_false(condition: pl.Series) -> pl.Series:
    """Replaces the nulls of a Boolean column with False. Without any, it spares a call into Polars' thread pool."""
    return condition.fill_null(False) if condition.has_nulls() else condition


def are_given(column: pl.Series) -> Mask:
    """Marks the values that are not null."""
    nulls = column.null_count()
    return (
        np.full(len(column), not nulls) if nulls in (0, len(column)) else column.is_not_null().to_numpy(writable=True)
    )
