"""Reads and writes Arrow's string views, which is how Polars holds text.

A view is 16 bytes. The first four are the size. A text of up to 12 bytes follows in the view itself. Of a longer one,
the first four bytes follow, and then its place: the number of a buffer, and an offset in that.
"""

from logtop.native.kernels.machine import (
    PAGE,
    Int64s,
    choose,
    differences,
    first_bytes,
    helper,
    kernel,
    load1,
    load4,
    load8,
    prefetch,
    store1,
    store8,
)
from logtop.native.records import WINDOW_BITS, Array, Input, Output

_INLINE = 12


@helper
def text_at(column: Int64s, row: int) -> tuple[int, int, int]:
    """Gives the address, the size and the place of a row's text. The size of a null is -1."""
    view, bit = column[Input.VIEWS] + 16 * row, column[Input.FIRST_BIT] + row
    if column[Input.VALIDITY] and not load1(column[Input.VALIDITY] + (bit >> 3)) >> (bit & 7) & 1:
        return view, -1, 0
    size, place = load4(view), load8(view + 8)
    buffer = load8(column[Input.BUFFERS] + 8 * choose(size > _INLINE, place & 0xFFFFFFFF, 0))
    return choose(size > _INLINE, buffer + (place >> 32 & 0xFFFFFFFF), view + 4), size, place


@helper
def prefetch_row(column: Int64s, row: int) -> None:
    """Asks for the text of a row that will soon be read, or of the last row. The block is too large for the cache."""
    start, size, _ = text_at(column, min(row, column[Input.HEIGHT] - 1))
    prefetch(start)
    prefetch(start + size)
    for step in range(64, min(size & -128, 1024), 64):
        prefetch(start + step)


@helper
def are_equal(one: int, other: int, size: int) -> bool:
    """Compares two texts of one size. Eight bytes must be readable at each, as they are at any from `text_at`."""
    if size <= 16:
        last = max(size - 8, 0)
        return not first_bytes(load8(one) ^ load8(other) | load8(one + last) ^ load8(other + last), size)
    for offset in range(0, size, 32):
        near, far = min(offset, size - 16), min(offset + 16, size - 16)
        if differences(one + near, other + near) | differences(one + far, other + far):
            return False
    return True


@helper
def place_in(first_buffer: int, offset: int) -> int:
    """Gives the place of an offset in an array that `arrow.windows` has shown as several buffers."""
    return first_buffer + (offset >> WINDOW_BITS) | (offset & (1 << WINDOW_BITS) - 1) << 32


@helper
def put(output: Int64s, column: int, row: int, start: int, size: int, place: int) -> None:
    """Writes the view of a text."""
    view = output[Output.VIEWS] + 16 * (column * output[Output.HEIGHT] + row)
    if start - 1 & PAGE - 1 < PAGE - _INLINE:  # 12 bytes can be read, even after an empty text at a buffer's end
        head, tail = first_bytes(load4(start), size), first_bytes(load8(start + 4), size - 4)
    else:
        store8(view, 0)
        store8(view + 8, 0)
        for step in range(min(size, _INLINE)):
            store1(view + 4 + step, load1(start + step))
        head, tail = load4(view + 4), load8(view + 8)
    store8(view, size | head << 32)
    store8(view + 8, choose(size > _INLINE, place, tail))


@helper
def put_null(output: Int64s, column: int, row: int) -> None:
    """Makes a row of a column null. Each row is valid until then."""
    view = output[Output.VIEWS] + 16 * (column * output[Output.HEIGHT] + row)
    store8(view, 0)
    store8(view + 8, 0)
    flags = output[Output.VALIDITY] + column * (output[Output.HEIGHT] + 7 >> 3) + (row >> 3)
    store1(flags, load1(flags) & ~(1 << (row & 7)))


@helper
def spare_end(output: Int64s) -> int:
    """Gives the address at which to write a text that is not in the input as it stands, such as one with escapes."""
    return output[Output.SPARE] + output[Output.SPARE_USED]


@helper
def keep_spare(output: Int64s, size: int) -> int:
    """Keeps the text that was written at `spare_end`, and gives its place."""
    place = place_in(output[Output.SPARE_BUFFER], output[Output.SPARE_USED])
    output[Output.SPARE_USED] += size
    return place


@kernel
def release_array(array: Int64s) -> int:
    """Is called by Polars when it is done with one of our columns. It sets the flag that the column points to."""
    store8(array[Array.PRIVATE_DATA], 1)
    array[Array.RELEASE] = 0
    return 0


@kernel
def release_schema(schema: Int64s) -> int:
    """Is called by Polars when it is done with a column's type, which needs no freeing."""
    schema[Array.SCHEMA_RELEASE] = 0
    return 0


@kernel
def total_size(column: Int64s) -> int:
    """Adds up the sizes of the texts."""
    total = 0
    for row in range(column[Input.HEIGHT]):
        total += max(text_at(column, row)[1], 0)
    return total


@kernel
def mark_equal(column: Int64s, others: Int64s, marks: int) -> int:
    """Writes a byte for each text, which is 1 if it equals one of the others. None of those is null."""
    longest = 0
    for other in range(others[Input.HEIGHT]):
        longest = max(longest, text_at(others, other)[1])
    for row in range(column[Input.HEIGHT]):
        start, size, _ = text_at(column, row)
        is_equal = False
        for other in range(others[Input.HEIGHT] if size <= longest else 0):
            other_start, other_size, _ = text_at(others, other)
            is_equal |= size == other_size and are_equal(start, other_start, size)
        store1(marks + row, is_equal)
    return 0
