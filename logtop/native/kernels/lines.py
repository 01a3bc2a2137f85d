"""Finds the lines of a block, and what in them needs a closer look."""

from logtop.native.kernels.machine import (
    Int32s,
    Int64s,
    helper,
    kernel,
    load1,
    load4,
    marks_after_capitals,
    marks_between,
    prefetch,
    trailing_zeros,
)
from logtop.native.kernels.views import place_in, prefetch_row, put, text_at
from logtop.native.records import Input, Output

_LF, _CR, _ESCAPE, _BYTE_ORDER_MARK = 10, 13, 27, 0xFEFF
_EVERY_FOURTH_BIT = 0x1111111111111111


@helper
def _character_size(start: int, end: int) -> int:
    """Gives the size of the UTF-8 character that begins with a byte beyond ASCII, or 0 if it is not valid."""
    lead = load1(start)
    size = 2 + (lead >= 0xE0) + (lead >= 0xF0)
    if not 0xC2 <= lead <= 0xF4 or start + size > end:
        return 0
    code = lead & 0xFF >> size + 1
    for step in range(1, size):
        if load1(start + step) >> 6 != 2:
            return 0
        code = code << 6 | load1(start + step) & 0x3F
    is_shortest = size == 2 or code >= (0x800 if size == 3 else 0x10000)
    return size if is_shortest and code <= 0x10FFFF and not 0xD800 <= code < 0xE000 and code != _BYTE_ORDER_MARK else 0


@kernel
def find_line_ends(text: int, size: int, ends: Int64s, room: int) -> int:
    """Lists the offsets after the first `room` line endings, which are LF, CRLF or CR, and counts all of them.

    The count is inverted (~) if the text has a NUL, an escape, a byte order mark, or bytes that are not UTF-8.
    """
    count, checked, is_clean = 0, 0, True
    for block in range(0, size, 16):
        # The range goes round from 128 through 255 to the escape.
        marks = marks_between(text + block, 0x80, _ESCAPE) if block + 16 <= size else (1 << 4 * (size - block)) - 1
        marks &= _EVERY_FOURTH_BIT
        while marks:
            offset = block + (trailing_zeros(marks) >> 2)
            marks, byte = marks & marks - 1, load1(text + offset)
            if byte == _LF or (byte == _CR and (offset + 1 == size or load1(text + offset + 1) != _LF)):
                if count < room:
                    ends[count] = offset + 1
                count += 1
            elif byte >= 0x80 and offset >= checked:
                checked = offset + _character_size(text + offset, text + size)
                is_clean &= checked > offset
            elif byte == 0 or byte == _ESCAPE:
                is_clean = False
    return count if is_clean else ~count


@kernel
def view_lines(text: int, starts: Int64s, output: Int64s) -> int:
    """Writes the view of each line, without its ending. `starts` also has the offset after the last line."""
    for row in range(output[Output.HEIGHT]):
        prefetch(text + starts[min(row + 16, output[Output.HEIGHT])])
        start, size = starts[row], starts[row + 1] - 1 - starts[row]
        size -= size > 0 and load1(text + start + size - 1) == _CR
        put(output, 0, row, text + start, size, place_in(0, start))
    return 0


@kernel
def count_methods(column: Int64s, endings: Int32s, ending_count: int, counts: Int32s) -> int:
    """Counts the words in each text that end in one of these three capitals, before a blank, a quote or a bar."""
    for row in range(column[Input.HEIGHT]):
        prefetch_row(column, row + 8)
        start, size, _ = text_at(column, row)
        count = 0
        for offset in range(0, size - 3, 16):
            if size >= 19:
                block = min(offset, size - 19)  # the last block overlaps the one before it
                marks = marks_after_capitals(start + block) & -1 << 4 * (offset - block)
            else:
                block, marks = 0, (1 << 4 * (size - 3)) - 1
            marks &= _EVERY_FOURTH_BIT
            while marks:
                letters = load4(start + block + (trailing_zeros(marks) >> 2)) & 0xFFFFFF
                marks &= marks - 1
                for place in range(ending_count):
                    count += endings[place] == letters
        counts[row] = count
    return 0
