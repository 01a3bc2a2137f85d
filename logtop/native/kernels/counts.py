"""The steps of counting that go through every row."""

from logtop.native.kernels.machine import Int32s, Int64s, helper, kernel, load1, load2, load4, load8, store1
from logtop.native.records import Numbers


@helper
def _number_at(column: Int64s, row: int) -> int:
    address, size = column[Numbers.START] + row * column[Numbers.STRIDE], column[Numbers.SIZE]
    if size == 8:
        return load8(address)
    value = load4(address) if size == 4 else load2(address) if size == 2 else load1(address)
    sign = column[Numbers.IS_SIGNED] << 8 * size - 1
    return (value ^ sign) - sign


@kernel
def add_at(sums: Int64s, room: int, ids: Int64s, amounts: Int64s) -> int:
    """Adds each amount to the sum of its id. Returns 1 at an id that is not below `room`."""
    for row in range(ids[Numbers.HEIGHT]):
        number = _number_at(ids, row)
        if not 0 <= number < room:
            return 1
        sums[number] += _number_at(amounts, row)
    return 0


@kernel
def mark_visitors(
    bits: int, width: int, sizes: Int64s, rows_of_keys: Int32s, key_count: int, keys: Int64s, visitors: Int64s
) -> int:
    """Sets each visitor's bit in the bitmap of its key, if the key has one, and counts the bits that are new.

    The bitmaps are `width` bytes each, and are numbered from 1. Returns 1 at a visitor that is beyond them.
    """
    for row in range(keys[Numbers.HEIGHT]):
        key = _number_at(keys, row)
        if 0 <= key < key_count and rows_of_keys[key]:
            bitmap, visitor = rows_of_keys[key] - 1, _number_at(visitors, row)
            if not 0 <= visitor < 8 * width:
                return 1
            address = bits + bitmap * width + (visitor >> 3)
            new = (visitor > 0) << (visitor & 7) & ~load1(address)
            store1(address, load1(address) | new)
            sizes[bitmap] += new > 0
    return 0
