"""The steps of counting that go through every row. Their columns come from `arrays.as_uint32`."""

from logtop.native.kernels.machine import (
    Int32s,
    Int64s,
    UInt32s,
    choose,
    helper,
    kernel,
    load1,
    load2,
    load4,
    load8,
    prefetch,
    store1,
    store8,
)


@kernel
def add_at(sums: Int64s, room: int, ids: UInt32s, amounts: Int64s, step: int, first_row: int, height: int) -> int:
    """Adds each amount to the sum of its id. Returns the first row whose id is not below `room`, or the height.

    With a `step` of 0 in place of 1, the first amount is that of every row.
    """
    for row in range(first_row, height):
        if ids[row] >= room:
            return row
        sums[ids[row]] += amounts[row * step]
    return height


@kernel
def mark_visitors(
    bits: int,
    width: int,
    rows_of_keys: Int32s,
    key_count: int,
    keys: UInt32s,
    visitors: UInt32s,
    height: int,
    sizes: int,
) -> int:
    """Sets each visitor's bit in the bitmap of its key. Returns 1 at a visitor that is beyond the bitmaps.

    The bitmaps are `width` bytes each. The last of `rows_of_keys` is for all keys beyond it. Unless `sizes` is 0, it is
    the address of a 64-bit number for each bitmap, which counts the bits that are new.
    """
    for row in range(height):
        bitmap, visitor = rows_of_keys[min(keys[row], key_count - 1)], visitors[row]
        if visitor >> 3 >= width:
            return 1
        address = bits + bitmap * width + (visitor >> 3)
        old = load1(address)
        store1(address, old | 1 << (visitor & 7))
        if sizes:
            store8(sizes + 8 * bitmap, load8(sizes + 8 * bitmap) + (~old >> (visitor & 7) & 1))
    return 0


@kernel
def count_pairs(
    counts: Int64s,
    width: int,
    rows_of_keys: Int32s,
    key_count: int,
    keys: UInt32s,
    values: UInt32s,
    height: int,
    others: Int64s,
) -> int:
    """Adds 1 for each pair, in its key's row of `counts` and its value's column. Row 0 is for keys that are not wanted.

    Wanted pairs whose value is beyond the width are packed into `others`, and it returns how many those are.
    """
    count = 0
    for row in range(height):
        number = rows_of_keys[min(keys[row], key_count - 1)]
        if values[row] < width:
            counts[number * width + values[row]] += 1
        else:
            others[count] = keys[row] * (1 << 32) + values[row]
            count += number != 0
    return count


@helper
def _last_not_above(ordered: int, size: int, low: int, high: int, value: int) -> int:
    """Searches ascending numbers of 4 or 8 bytes. Gives `low` if even the first of them is above the value."""
    count = high - low
    while count > 1:
        half = count >> 1
        address = ordered + size * (low + half)
        middle = load8(address) if size == 8 else load4(address)
        low, count = choose(middle <= value, low + half, low), count - half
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
    starts: int,
    ends: int,
    numbers: int,
    start_ms: int,
    gap: int,
    lows: UInt32s,
    highs: UInt32s,
    times: UInt32s,
    milliseconds: UInt32s,
    height: int,
) -> int:
    """Replaces each low with the number of the visit that its time is in, or with 0. Those up to its high are tried.

    `starts`, `ends` and `numbers` are the addresses of unsigned 32-bit numbers, and `start_ms` that of 16-bit ones.
    """
    for row in range(height):
        later = 4 * lows[min(row + 16, height - 1)]
        prefetch(starts + later)
        prefetch(ends + later)
        prefetch(numbers + later)
        time, number = times[row], 0
        if lows[row] < highs[row]:
            visit = _last_not_above(starts, 4, lows[row], highs[row], time)
            start = load4(starts + 4 * visit)
            number = choose((start <= time) & (time - gap <= load4(ends + 4 * visit)), load4(numbers + 4 * visit), 0)
            if start == time and milliseconds[row] < load2(start_ms + 2 * visit):
                number = 0
        lows[row] = number
    return 0


@kernel
def group_visits(
    visits: UInt32s, height: int, slots: Int64s, slot_count: int, groups: Int64s, firsts: Int64s, sizes: Int64s
) -> int:
    """Gives each row its group, and each group its first row and its size. Returns how many groups there are.

    A group is of one visit. Each visit has a slot that holds it and its group, and begins another group if another
    visit has had that slot meanwhile. The slots must be zero, and as many as a power of 2. Group 0 is for visit 0, and
    so `firsts` and `sizes` need one place more than there are rows, and another to spare.
    """
    count = 1
    for row in range(height):
        visit = visits[row] + 0  # which makes it 64 bits wide
        slot = slots[visit & slot_count - 1]
        is_new = (slot >> 32 != visit) & (visit != 0)
        firsts[count], sizes[count] = row, 0
        group = groups[row] = choose(is_new, count, choose(visit, slot & 0xFFFFFFFF, 0))
        slots[visit & slot_count - 1] = visit << 32 | group
        sizes[group] += 1
        count += is_new
    return count
