"""Gives each distinct text an id, in a hash table with open addressing.

A slot is 0, or 24 bits of a key's hash above the offset of its text in the arena. The key's id and size take the eight
bytes before that text. The hash only proposes a key: the text decides.
"""

from logtop.native.kernels.machine import (
    Int32s,
    Int64s,
    choose,
    copy,
    first_bytes,
    folded_product,
    helper,
    kernel,
    load4,
    load8,
    prefetch,
    store8,
)
from logtop.native.kernels.views import are_equal, place_in, prefetch_row, put, put_null, text_at
from logtop.native.records import Input, Keys, Output

_OFFSET = (1 << 40) - 1
_FEW_KEYS = 8


@helper
def _hash(keys: Int64s, start: int, size: int) -> int:
    """Both factors of each product hold a secret, so nobody can choose texts that collide."""
    state, secret = keys[Keys.SEED], keys[Keys.OTHER_SEED]
    other_state = state + secret  # a second chain of products, which need not wait for the first
    for offset in range(0, size - 16, 32):
        at, ahead = start + offset, start + min(offset + 16, size - 16)
        state = folded_product(load8(at) ^ secret, load8(at + 8) ^ state)
        other_state = folded_product(load8(ahead) ^ secret, load8(ahead + 8) ^ other_state)
    first, last = (
        first_bytes(load8(start + max(size - 16, 0)), size),
        first_bytes(load8(start + max(size - 8, 0)), size),
    )
    return folded_product(folded_product(first ^ other_state, last ^ state) ^ size, secret)


@helper
def _prefetch_text(start: int, size: int) -> None:
    prefetch(start)
    prefetch(start + (size >> 1))
    prefetch(start + size)


@helper
def _slot_of(keys: Int64s, start: int, size: int, hashed: int) -> int:
    """Gives the address of the slot that has this text, or else of the free slot that it would take."""
    mask, number = keys[Keys.SLOTS] - 1, hashed
    while True:
        slot = keys[Keys.TABLE] + 8 * (number & mask)
        entry = load8(slot)
        text = keys[Keys.ARENA] + (entry & _OFFSET)
        if not entry or (not (entry ^ hashed) >> 40 and load4(text - 4) == size and are_equal(text, start, size)):
            return slot
        number += 1


@helper
def id_of(keys: Int64s, start: int, size: int) -> int:
    """Gives the id of a text, or 0 if it has none. Eight bytes must be readable at `start`."""
    entry = load8(_slot_of(keys, start, size, _hash(keys, start, size)))
    return load4(keys[Keys.ARENA] + (entry & _OFFSET) - 8) if entry else 0


@helper
def _encode_repeats(keys: Int64s, column: Int64s, first_row: int, ids: Int32s) -> int:
    """Is quicker for a column in which most texts repeat the last. It stops at the row of the first new key."""
    height, last_start, last_size, number = column[Input.HEIGHT], 0, -1, 0
    for row in range(first_row, height):
        prefetch_row(column, row + 16)
        start, size, _ = text_at(column, row)
        if size != last_size or (size > 0 and not are_equal(start, last_start, size)):
            last_start, last_size, number = start, size, id_of(keys, start, size) if size >= 0 else 0
            if size >= 0 and not number:
                return row
        ids[row] = number
    return height


@helper
def _gather(column: Int64s, first: int, last: int, ids: Int32s, batch: Int64s, recent: Int64s, recent_mask: int) -> int:
    """Lists in `batch` the rows that must be looked up, and counts them. Nulls and recent texts get their ids here."""
    count = 0
    for row in range(first, last):
        start, size, _ = text_at(column, row)
        place = 2 * (start >> 3 & recent_mask)
        if size < 0 or (recent[place] == start and recent[place + 1] >> 32 == size):
            ids[row] = recent[place + 1] if size >= 0 else 0
        else:
            batch[4 * count], batch[4 * count + 1], batch[4 * count + 3] = start, size, row
            _prefetch_text(start, size)
            count += 1
    return count


@kernel
def encode(
    keys: Int64s, column: Int64s, first_row: int, ids: Int32s, batch: Int64s, recent: Int64s, recent_mask: int
) -> int:
    """Gives each text its id, and adds those that are new. Returns the row at which room ran out, or the height.

    `recent` keeps the sizes and ids of texts by their addresses, for a column whose rows share their texts.
    """
    height, mask = column[Input.HEIGHT], keys[Keys.SLOTS] - 1
    if keys[Keys.COUNT] <= _FEW_KEYS:
        first_row = _encode_repeats(keys, column, first_row, ids)
    for first in range(first_row, height, Keys.BATCH):
        count = _gather(column, first, min(first + Keys.BATCH, height), ids, batch, recent, recent_mask)
        for step in range(count):
            batch[4 * step + 2] = hashed = _hash(keys, batch[4 * step], batch[4 * step + 1])
            prefetch(keys[Keys.TABLE] + 8 * (hashed & mask))
        for step in range(count if mask > 4096 else 0):
            hashed = batch[4 * step + 2]
            entry = load8(keys[Keys.TABLE] + 8 * (hashed & mask))
            entry = choose((entry ^ hashed) >> 40, load8(keys[Keys.TABLE] + 8 * (hashed + 1 & mask)), entry)
            _prefetch_text(keys[Keys.ARENA] + (entry & _OFFSET) - 8, batch[4 * step + 1] + 8)
        for step in range(count):
            start, size, hashed, row = batch[4 * step], batch[4 * step + 1], batch[4 * step + 2], batch[4 * step + 3]
            slot = _slot_of(keys, start, size, hashed)
            if not load8(slot):
                number, offset = keys[Keys.COUNT], keys[Keys.ARENA_USED] + 8
                if number == keys[Keys.MOST] or offset + size + 16 > keys[Keys.ARENA_SIZE]:
                    return row
                store8(keys[Keys.ARENA] + offset - 8, number | size << 32)
                copy(keys[Keys.ARENA] + offset, start, size)
                store8(keys[Keys.STARTS] + 8 * number, offset)
                store8(slot, hashed & ~_OFFSET | offset)
                keys[Keys.COUNT], keys[Keys.ARENA_USED] = number + 1, offset + size
            ids[row] = size_and_id = load8(keys[Keys.ARENA] + (load8(slot) & _OFFSET) - 8)
            if recent_mask:
                recent[2 * (start >> 3 & recent_mask)], recent[2 * (start >> 3 & recent_mask) + 1] = start, size_and_id
    return height


@kernel
def fill_table(keys: Int64s, batch: Int64s) -> int:
    """Enters every key of the arena in an empty table."""
    mask = keys[Keys.SLOTS] - 1
    for first in range(1, keys[Keys.COUNT], Keys.BATCH):
        count = min(Keys.BATCH, keys[Keys.COUNT] - first)
        for step in range(count):
            text = keys[Keys.ARENA] + load8(keys[Keys.STARTS] + 8 * (first + step))
            batch[step] = hashed = _hash(keys, text, load4(text - 4))
            prefetch(keys[Keys.TABLE] + 8 * (hashed & mask))
        for step in range(count):
            number = batch[step]
            while load8(keys[Keys.TABLE] + 8 * (number & mask)):
                number += 1
            entry = batch[step] & ~_OFFSET | load8(keys[Keys.STARTS] + 8 * (first + step))
            store8(keys[Keys.TABLE] + 8 * (number & mask), entry)
    return 0


@kernel
def decode(arena: int, starts: Int64s, count: int, ids: Int32s, output: Int64s) -> int:
    """Writes the view of each id's key. Returns 1 if some id is not below `count`."""
    for row in range(output[Output.HEIGHT]):
        number = ids[row] & 0xFFFFFFFF
        if number >= count:
            return 1
        if number:
            offset = starts[number]
            put(output, 0, row, arena + offset, load4(arena + offset - 4), place_in(0, offset))
        else:
            put_null(output, 0, row)
    return 0
