"""The steps of counting that go through every row."""

from logtop.native.kernels.machine import (
    Int32s,
    Int64s,
    choose,
    helper,
    kernel,
    load1,
    load2,
    load4,
    load8,
    prefetch,
    store1,
)
from logtop.native.records import Numbers


@helper
def _number(address: int, size: int, is_signed: int) -> int:
    if size == 8:
        return load8(address)
    value, sign = (
        load4(address) if size == 4 else load2(address) if size == 2 else load1(address),
        is_signed << 8 * size - 1,
    )
    return (value ^ sign) - sign


@helper
def _add_at(sums: Int64s, room: int, ids: Int64s, id_size: int, amounts: Int64s, amount_size: int, first: int) -> int:
    id_at, id_step = ids[Numbers.START] + first * ids[Numbers.STRIDE], ids[Numbers.STRIDE]
    amount_at, amount_step = amounts[Numbers.START] + first * amounts[Numbers.STRIDE], amounts[Numbers.STRIDE]
    height, is_signed = ids[Numbers.HEIGHT], amounts[Numbers.IS_SIGNED]
    for row in range(first, height):
        number = _number(id_at, id_size, 0)
        if not 0 <= number < room:
            return row
        sums[number] += _number(amount_at, amount_size, is_signed)
        id_at, amount_at = id_at + id_step, amount_at + amount_step
    return height


@kernel
def add_at(sums: Int64s, room: int, ids: Int64s, amounts: Int64s, first_row: int) -> int:
    """Adds each amount to the sum of its id. Returns the first row whose id is not below `room`, or the height."""
    id_size, amount_size = ids[Numbers.SIZE], amounts[Numbers.SIZE]
    if id_size == 4 and amount_size == 8:  # the usual sizes get a loop of their own, which tests neither
        return _add_at(sums, room, ids, 4, amounts, 8, first_row)
    return _add_at(sums, room, ids, id_size, amounts, amount_size, first_row)


@helper
def _select(rows_of_keys: Int32s, key_count: int, keys: Int64s, size: int, first: int, last: int, found: Int64s) -> int:
    """Lists the rows whose key has a bitmap, each with that bitmap's number. It has no branch to guess wrongly."""
    start, step, count = keys[Numbers.START], keys[Numbers.STRIDE], 0
    for row in range(first, last):
        number = rows_of_keys[min(max(_number(start + row * step, size, 0), 0), key_count - 1)]
        found[count] = row << 32 | number
        count += number != 0
    return count


@kernel
def mark_visitors(
    bits: int,
    width: int,
    rows_of_keys: Int32s,
    key_count: int,
    keys: Int64s,
    visitors: Int64s,
    found: Int64s,
    sizes: Int64s,
) -> int:
    """Sets each visitor's bit in the bitmap of its key, if the key has one, and counts the bits that are new.

    The bitmaps are `width` bytes each, and are numbered from 1. The last of `rows_of_keys` is for all keys beyond it.
    Returns 1 at a visitor that is beyond the bitmaps.
    """
    start, step, size = visitors[Numbers.START], visitors[Numbers.STRIDE], visitors[Numbers.SIZE]
    for first in range(0, keys[Numbers.HEIGHT], Numbers.BATCH):
        last = min(first + Numbers.BATCH, keys[Numbers.HEIGHT])
        for place in range(_select(rows_of_keys, key_count, keys, keys[Numbers.SIZE], first, last, found)):
            bitmap, visitor = (found[place] & 0xFFFFFFFF) - 1, _number(start + (found[place] >> 32) * step, size, 0)
            if not 0 <= visitor < 8 * width:
                return 1
            address = bits + bitmap * width + (visitor >> 3)
            old = load1(address)
            new = old | (visitor > 0) << (visitor & 7)
            store1(address, new)
            sizes[bitmap] += new != old
    return 0


@kernel
def count_pairs(
    counts: Int64s, width: int, rows_of_keys: Int32s, key_count: int, keys: Int64s, values: Int64s, others: Int64s
) -> int:
    """Adds 1 for each pair, in its key's row of `counts` and its value's column. Row 0 is for keys that are not wanted.

    Wanted pairs whose value is beyond the width are packed into `others`, and it returns how many those are.
    """
    key_at, key_step, key_size = keys[Numbers.START], keys[Numbers.STRIDE], keys[Numbers.SIZE]
    value_at, value_step, value_size = values[Numbers.START], values[Numbers.STRIDE], values[Numbers.SIZE]
    count = 0
    for row in range(min(keys[Numbers.HEIGHT], values[Numbers.HEIGHT])):
        key, value = _number(key_at + row * key_step, key_size, 0), _number(value_at + row * value_step, value_size, 0)
        number = rows_of_keys[min(max(key, 0), key_count - 1)]
        if 0 <= value < width:
            counts[number * width + value] += 1
        else:
            others[count] = key << 32 | value
            count += number != 0
    return count


@helper
def _last_not_above(ordered: int, size: int, low: int, high: int, value: int) -> int:
    """Searches ascending numbers of this size. Gives `low` if even the first of them is above the value."""
    count = high - low
    while count > 1:
        half = count >> 1
        low, count = choose(_number(ordered + size * (low + half), size, 0) <= value, low + half, low), count - half
    return low


@kernel
def search_ranges(ordered: int, lows: Int64s, highs: Int64s, values: Int64s, count: int) -> int:
    """Moves each low up to the last place before its high whose number is not above its value, if there is one.

    `ordered` is the address of 64-bit numbers, which ascend within each such range.
    """
    for row in range(count):
        lows[row] = _last_not_above(ordered, 8, lows[row], highs[row], values[row])
    return 0


@kernel
def find_visits(
    starts: int, ends: int, start_ms: int, gap: int, lows: Int32s, highs: Int32s, times: Int64s, milliseconds: Int64s
) -> int:
    """Replaces each low with the place of the visit that its time is in, or with 0. Those up to its high are tried.

    `starts` and `ends` are the addresses of unsigned 32-bit numbers, and `start_ms` that of 16-bit ones.
    """
    height = times[Numbers.HEIGHT]
    for row in range(height):
        later = lows[min(row + 16, height - 1)]
        prefetch(starts + 4 * later)
        prefetch(ends + 4 * later)
        time = _number(times[Numbers.START] + row * times[Numbers.STRIDE], times[Numbers.SIZE], 0)
        place = 0
        if lows[row] < highs[row]:
            visit = _last_not_above(starts, 4, lows[row], highs[row], time)
            start = load4(starts + 4 * visit)
            place = choose((start <= time) & (time - gap <= load4(ends + 4 * visit)), visit + 1, 0)
            at = milliseconds[Numbers.START] + row * milliseconds[Numbers.STRIDE]
            if start == time and _number(at, milliseconds[Numbers.SIZE], 0) < load2(start_ms + 2 * visit):
                place = 0
        lows[row] = place
    return 0
