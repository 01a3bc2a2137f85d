"""From the bytes of a block to clean lines."""

from collections.abc import Callable

import numpy as np
import polars as pl

from aggregators.arrays import Ints
from logtop.sources.blocks import LINE_LIMIT

BLANK = r"^[\s\x1a]*$"
_BOM = b"\xef\xbb\xbf"


def clean(data: bytes) -> tuple[bytes, list[int]]:
    """Valid UTF-8 with LF endings and the same number of lines; and which lines were emptied for being too long."""
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if b"\0" in data:
        data = data.replace(b"\0", b"")
    too_long = []
    # A line over the limit holds a whole one of these stretches.
    half = LINE_LIMIT // 2
    if any(data.find(b"\n", start, start + half) < 0 for start in range(0, len(data) - half, half)):
        lines = data.split(b"\n")
        too_long = [number for number, line in enumerate(lines) if len(line) > LINE_LIMIT]
        data = b"\n".join(b"" if len(line) > LINE_LIMIT else line for line in lines)
    if not data.isascii():
        data = data.decode(errors="backslashreplace").encode().removeprefix(_BOM).replace(b"\n" + _BOM, b"\n")
    return data, too_long


def line_starts(data: bytes) -> Ints:
    """Where each line begins, and last of all the length of `data`."""
    codes = np.frombuffer(data, np.uint8)
    is_end = codes == ord("\n")
    if b"\r" in data:
        is_end |= (codes == ord("\r")) & np.append(~is_end[1:], True)
    return np.concatenate([[0], np.flatnonzero(is_end) + 1])


def lines_of(text: bytes) -> pl.Series:
    # The leading newline keeps Polars from taking the first bytes for those of an archive.
    return pl.read_lines(b"\n" + text).to_series()[1:]


def lines_at(text: bytes, numbers: Ints) -> pl.Series:
    if not len(numbers):
        return pl.Series([], dtype=pl.String)
    starts = line_starts(text)
    bounds = zip(starts[numbers].tolist(), (starts[numbers + 1] - 1).tolist(), strict=True)
    return pl.Series([text[start:end] for start, end in bounds], dtype=pl.Binary).cast(pl.String)


def joined(lines: pl.Series) -> bytes:
    return bytes(lines.str.join("\n").cast(pl.Binary).item()) + b"\n" if len(lines) else b""


def cut_at(text: bytes, separator: str, width: int) -> list[pl.Series]:
    """The first `width` parts of every line; a missing or empty part is null."""
    # A header of our own fixes the width, whatever the first line holds.
    header = separator.join(f"c{number}" for number in range(max(width, 2))).encode() + b"\n"
    frame = pl.read_csv(
        header + text, separator=separator, quote_char=None, infer_schema=False, truncate_ragged_lines=True
    )
    return frame.get_columns()[:width]


def patch(column: pl.Series, where: pl.Series, mend: Callable[[pl.Series], pl.Series]) -> pl.Series:
    """Spends `mend` only on the few values that need it."""
    places = where.arg_true()
    if not len(places):
        return column
    if len(places) == len(column):
        return mend(column)
    return column.clone().scatter(places, mend(column.gather(places)))


def before(column: pl.Series, mark: str) -> pl.Series:
    return column.str.splitn(mark, 2).struct[0]


def without(column: pl.Series, blanks: tuple[str, ...]) -> pl.Series:
    return column.set(column.is_in(blanks).fill_null(False), None)
