"""Cleans the bytes of a block, cuts them into lines, and has fast operations on columns of text."""

import io
import re
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from aggregators.columns.arrays import Ints
from logtop.sources.blocks import LINE_LIMIT

BLANK = r"^[\s\x1a]*$"
BOM = b"\xef\xbb\xbf"
#: One of a terminal's colour codes.
COLOUR_CODE = r"(?:\x1b\[[0-9;]*m)"
_COLOUR_AROUND_A_LINE = re.compile(rf"(?m)^{COLOUR_CODE}+|\x1b\[0?m$".encode())
#: A search goes through this many bytes at a time, so that its work stays in the processor's cache.
_CACHED_BYTES = 1 << 19


class Cleaned(NamedTuple):
    """Text that a format can take, and what had to be done to it."""

    #: Valid UTF-8 with LF endings, and as many lines as there were.
    text: bytes
    #: The lines that were emptied for being too long.
    too_long: list[int]
    #: Some bytes were not UTF-8, and now read as \xe9.
    is_mended: bool


def clean(data: bytes) -> Cleaned:
    """Makes a block valid UTF-8 with LF endings, without NULs, surrounding colour codes or overlong lines."""
    is_plain = len(data) > _CACHED_BYTES and _is_plain(data)
    if not is_plain:
        data = _without_controls(data)
    too_long = []
    # A quick test: a line over the limit must cover a whole half-limit stretch with no line end in it.
    half = LINE_LIMIT // 2
    if any(data.find(b"\n", start, start + half) < 0 for start in range(0, len(data) - half, half)):
        lines = data.split(b"\n")
        too_long = [number for number, line in enumerate(lines) if len(line) > LINE_LIMIT]
        data = b"\n".join(b"" if len(line) > LINE_LIMIT else line for line in lines)
    if is_plain or data.isascii():
        return Cleaned(data, too_long, False)
    valid = data.decode(errors="backslashreplace").encode()
    return Cleaned(valid.removeprefix(BOM).replace(b"\n" + BOM, b"\n"), too_long, len(valid) != len(data))


def clean_all(blocks: list[bytes]) -> tuple[list[Cleaned], bytes]:
    """Cleans each block, and also gives their texts joined. Many small blocks are checked far faster together."""
    if len(blocks) > 1 and clean(whole := b"".join(blocks)).text == whole:
        return [Cleaned(data, [], False) for data in blocks], whole
    cleaned = list(map(clean, blocks))
    return cleaned, b"".join(each.text for each in cleaned)


def _is_plain(data: bytes) -> bool:
    """Whether it is ASCII with no CR, NUL or escape. One pass tells that, and other threads can run meanwhile."""
    # XOR with 21 takes those three below 28, and leaves tab and LF above. As signed bytes, all but ASCII are negative.
    codes = np.frombuffer(data, np.int8)
    return all((codes[start : start + _CACHED_BYTES] ^ 21).min() >= 28 for start in range(0, len(codes), _CACHED_BYTES))


def _without_controls(data: bytes) -> bytes:
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if b"\0" in data:
        data = data.replace(b"\0", b"")
    return _COLOUR_AROUND_A_LINE.sub(b"", data) if b"\x1b" in data else data


def line_starts(data: bytes) -> Ints:
    """Gives the offset at which each line begins, and last of all the offset after the last line ending."""
    codes = np.frombuffer(data, np.uint8)

    def places_of(mark: str) -> Ints:
        steps = range(0, len(codes), _CACHED_BYTES)
        found = (np.flatnonzero(codes[start : start + _CACHED_BYTES] == ord(mark)) + start for start in steps)
        return np.concatenate([np.zeros(0, np.intp), *found])

    ends = places_of("\n")
    if b"\r" in data:
        returns = places_of("\r")
        ends = np.sort(np.append(ends, returns[codes.take(returns + 1, mode="clip") != ord("\n")]))
    return np.concatenate([[0], ends + 1])


def _as_plain_text(text: bytes) -> tuple[bytes, int]:
    """Puts a blank line before text that Polars would take for an archive. Also gives how many it put."""
    return (b"\n" + text, 1) if not text or text[0] in b"x(\x1f\xef" else (text, 0)


def lines_of(text: bytes) -> pl.Series:
    """Splits clean text into a column of lines."""
    plain, added = _as_plain_text(text)
    return pl.read_lines(plain).to_series()[added:]


def lines_at(text: bytes, numbers: Ints) -> pl.Series:
    """Gives only the lines with these numbers."""
    if not len(numbers):
        return pl.Series([], dtype=pl.String)
    starts = line_starts(text)
    bounds = zip(starts[numbers].tolist(), (starts[numbers + 1] - 1).tolist(), strict=True)
    return pl.Series([text[start:end] for start, end in bounds], dtype=pl.Binary).cast(pl.String)


def text_of(lines: Iterable[str]) -> bytes:
    """Joins a list of lines into text, with LF after each."""
    return "".join(f"{line}\n" for line in lines).encode()


def joined(lines: pl.Series) -> bytes:
    """Joins a column of lines into text, with LF after each."""
    text = io.BytesIO()
    lines.to_frame().write_csv(text, include_header=False, quote_style="never")
    return text.getvalue()


def cut_at(text: bytes, separator: str, width: int) -> list[pl.Series]:
    """Cuts every line at a separator, and gives the first `width` columns. A missing or empty part is null."""
    plain, added = _as_plain_text(text)
    frame = pl.read_csv(
        plain,
        has_header=False,
        schema={f"c{number}": pl.String for number in range(width)},
        separator=separator,
        quote_char=None,
        truncate_ragged_lines=True,
        missing_columns="insert",
        extra_columns="ignore",
    )
    return frame[added:].get_columns()


def holds_any(column: pl.Series, marks: str) -> bool:
    """Whether any value has one of these characters. For short values that is far faster than testing each."""
    text: str = column.str.join("").item()
    return any(mark in text for mark in marks)


def split_at(column: pl.Series, mark: str) -> tuple[pl.Series, pl.Series]:
    """Gives the text before the first mark, and the text from it on, without copying. Both are null with no mark."""
    places: Any = (data := column.cast(pl.Binary)).bin.find(mark.encode())  # Polars' types allow only one number
    return data.bin.head(places).cast(pl.String), data.bin.slice(places).cast(pl.String)


def before(column: pl.Series, mark: str) -> pl.Series:
    """Gives the text before the first mark, or all of a value that has none."""
    places: Any = (data := column.cast(pl.Binary)).bin.find(mark.encode())
    if places.null_count() == len(places):
        return column
    return data.bin.head(places.fill_null(1 << 30) if places.has_nulls() else places).cast(pl.String)


def without(column: pl.Series, blanks: tuple[str, ...]) -> pl.Series:
    """Replaces the values that are among `blanks` with null."""
    is_blank = is_among(column, blanks)
    return column.set(null_as_false(is_blank), None) if is_blank.any() else column


# Most calls into Polars wait for its thread pool. The functions below avoid such a call in the common case.


def null_as_false(condition: pl.Series) -> pl.Series:
    """Replaces the nulls of a Boolean column with False."""
    return condition.fill_null(False) if condition.has_nulls() else condition


def is_missing(column: pl.Series) -> pl.Series:
    """Marks the nulls, as `is_null` does."""
    nulls = column.null_count()
    return pl.Series([bool(nulls)]).new_from_index(0, len(column)) if nulls in (0, len(column)) else column.is_null()


def is_among(column: pl.Series, usual: tuple[str, ...]) -> pl.Series:
    """Marks the values that are among a few, as `is_in` does. It is fastest with the commonest first."""
    found = column == usual[0]
    for value in usual[1:]:
        if found.all():
            break
        found |= column == value
    return found
