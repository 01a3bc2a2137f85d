"""Cuts rows into cells at a separator, as CSV and its relatives have them."""

from logtop.native.kernels.machine import (
    Int32s,
    Int64s,
    copy,
    find,
    helper,
    kernel,
    load1,
    load2,
    marks_between,
    overhang,
)
from logtop.native.kernels.views import keep_spare, prefetch_row, put, put_null, spare_end, text_at
from logtop.native.records import Input, Row

_SPACE, _QUOTE, _CR, _NO_BREAK_SPACE = ord(" "), ord('"'), ord("\r"), 0xA0C2


@helper
def _quoted(start: int, end: int, separator: int) -> tuple[int, int, int, int]:
    """Gives the bounds of a quoted cell's text, how many quotes are doubled in it, and the cell's end.

    The end is 0 if the cell is not wholly in quotes, and so is the start if it does not begin with one.
    """
    may_pad = separator != _SPACE
    while may_pad and start < end and load1(start) == _SPACE:
        start += 1
    if start == end or load1(start) != _QUOTE:
        return 0, 0, 0, 0
    # Tab-separated logs are mostly raw, where a stray quote must not swallow the cells after it.
    barrier = separator if separator < _SPACE else _QUOTE
    closing, doubled = find(start + 1, end, _QUOTE, barrier), 0
    while closing + 1 < end and load1(closing) == load1(closing + 1) == _QUOTE:
        closing, doubled = find(closing + 2, end, _QUOTE, barrier), doubled + 1
    if closing == end or load1(closing) != _QUOTE:
        return start + 1, 0, 0, 0
    after = closing + 1
    while may_pad and after < end and load1(after) == _SPACE:
        after += 1
    return start + 1, closing, doubled, after if after == end or load1(after) == separator else 0


@helper
def _trimmed(start: int, end: int) -> tuple[int, int]:
    while start < end and (load1(start) == _SPACE or (start + 1 < end and load2(start) == _NO_BREAK_SPACE)):
        start += 1 + (load1(start) != _SPACE)
    while start < end and (load1(end - 1) == _SPACE or (start + 1 < end and load2(end - 2) == _NO_BREAK_SPACE)):
        end -= 1 + (load1(end - 1) != _SPACE)
    return start, end


@helper
def _undouble(start: int, end: int, target: int) -> None:
    while start < end:
        size = min(find(start, end, _QUOTE, _QUOTE) + 1, end) - start
        copy(target, start, size)
        start, target = start + size + 1, target + size


@kernel
def cut_cells(
    column: Int64s, separator: int, options: int, wanted: Int32s, width: int, output: Int64s, counts: Int32s
) -> int:
    """Writes the cells of each row, or null for an empty or a missing one, and counts them.

    `wanted` has the output's column for each of the first `width` cells, or -1. Returns the number of cells that begin
    with a quote but are not wholly in quotes.
    """
    height, strays = column[Input.HEIGHT], 0
    for row in range(height):
        prefetch_row(column, row + 8)
        line, size, place = text_at(column, row)
        at, end, count = line, line + size, 0
        while at <= end:
            while options & Row.LINES_UP and at < end and load1(at) == separator:
                at += 1
            start = stop = doubled = after = 0
            if options & Row.MAY_QUOTE and at < end and load1(at) | 2 == _QUOTE:  # a quote or a space
                start, stop, doubled, after = _quoted(at, end, separator)
            if not after:
                start, doubled, strays = at, 0, strays + (start > 0)
                stop = after = find(at, end, separator, separator)
            if count < width and wanted[count] >= 0:
                is_empty = start == stop
                if options & Row.TRIMS:
                    start, stop = _trimmed(start, stop)
                if is_empty:
                    put_null(output, wanted[count], row)
                elif doubled:
                    target, size = spare_end(output), stop - start - doubled
                    _undouble(start, stop, target)
                    put(output, wanted[count], row, target, size, keep_spare(output, size))
                else:
                    put(output, wanted[count], row, start, stop - start, place + (start - line << 32))
            at, count = after + 1, count + 1
        counts[row] = count
        for missing in range(count, width):
            if wanted[missing] >= 0:
                put_null(output, wanted[missing], row)
    return strays


@kernel
def trim(column: Int64s, output: Int64s) -> int:
    """Writes each text as a trimmed cell, or null if it is empty. Returns 1 if any has a byte from NUL to CR."""
    marks = 0
    for row in range(column[Input.HEIGHT]):
        prefetch_row(column, row + 8)
        text, size, place = text_at(column, row)
        at, end = text, text + size
        while at < end:
            back = overhang(at)
            marks |= marks_between(at - back, 0, _CR) >> 4 * back & ~(-2 << 4 * min(end - at, 16 - back) - 1)
            at += 16 - back
        if size > 0:
            start, stop = _trimmed(text, end)
            put(output, 0, row, start, stop - start, place + (start - text << 32))
        else:
            put_null(output, 0, row)
    return int(marks != 0)
