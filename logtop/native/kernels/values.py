"""Reads the usual spellings of times and numbers."""

import math

import numpy as np

from logtop.native.kernels.machine import Floats, Int32s, Int64s, helper, kernel, load1, load4
from logtop.native.kernels.views import are_equal, prefetch_row, put, put_null, text_at
from logtop.native.records import Input, Shape

_ZERO, _POINT, _COMMA, _MINUS, _SPACE = b"0.,- "
_COLON = int.from_bytes(b" : ", "little")
_POWERS = 10 ** np.arange(10)
_MONTHS = tuple(int.from_bytes(name, "little") for name in b"jan feb mar apr may jun jul aug sep oct nov dec".split())


@helper
def _digits(at: int, end: int) -> tuple[int, int]:
    """Gives the address after some digits, and their value. That is right for up to 18 of them."""
    value = 0
    while at < end and _ZERO <= load1(at) <= _ZERO + 9:
        at, value = at + 1, 10 * value + load1(at) - _ZERO
    return at, value


@helper
def _thousandths(at: int, end: int) -> int:
    """Reads the first three digits of a fraction."""
    after, value = _digits(at, min(end, at + 3))
    return value * (1 if after == at + 3 else 10 if after == at + 2 else 100)


@helper
def _days_before(year: int, month: int) -> int:
    """Counts the days from 1970 to the first of a month. Its years begin in March, so that leap days come last."""
    year, month = year - (month < 3), (month + 9) % 12
    return 365 * year + year // 4 - year // 100 + year // 400 + (153 * month + 2) // 5 - 719_468


@helper
def _seconds(start: int, shape: int, parts: Int64s) -> int:
    """Reads a date and a time of one shape, as seconds from 1970. Gives -1 if they do not fit it."""
    for part in range(Shape.MONTH_NAME):
        parts[part] = 0
    for step in range(load1(shape)):
        code, byte = load1(shape + 1 + step), load1(start + step)
        if code < Shape.MONTH_NAME and _ZERO <= byte <= _ZERO + 9:
            parts[code] = 10 * parts[code] + byte - _ZERO
        elif code == Shape.MONTH_NAME:
            for month, name in enumerate(_MONTHS):
                parts[1] = month + 1 if load4(start + step) & 0xFFFFFF | 0x202020 == name else parts[1]
        elif code < Shape.MONTH_NAME or (code != Shape.ANY and byte != code):
            return -1
    year, month, day, hour, minute, second = parts[0], parts[1], parts[2], parts[3], parts[4], parts[5]
    days = _days_before(year, month) + day - 1
    is_a_date = 1 <= month <= 12 and day >= 1 and 0 <= days < _days_before(year + month // 12, month % 12 + 1)
    is_a_time = hour < 24 and minute < 60 and second < 60
    return ((days * 24 + hour) * 60 + minute) * 60 + second if is_a_date and is_a_time else -1


@helper
def _unix_time(start: int, end: int) -> tuple[int, int]:
    """Reads a count of seconds, or of their thousandths, millionths or billionths. Gives -1 for other text."""
    point = _digits(start, end)[0]
    is_whole = point == end or (load1(point) == _POINT and _digits(point + 1, end)[0] == end)
    if not is_whole or not 9 <= point - start <= 19 or (point - start) % 3 == 2:
        return -1, 0
    after, seconds = _digits(start, start + 9 + (point - start) % 3)
    return seconds, _thousandths(after + (after == point), end)


@kernel
def read_stamps(
    column: Int64s,
    shapes: int,
    shape_count: int,
    parts: Int64s,
    milliseconds: Int32s,
    firsts: Int32s,
    readings: Int64s,
    rests: Int64s,
) -> int:
    """Writes each stamp's milliseconds, and finds the runs of stamps that differ in nothing else. Counts the runs.

    Of each run it writes the first row, the seconds or -1, and the text that was not read, or null for a Unix time.
    """
    height, runs = column[Input.HEIGHT], 0
    last_start = last_rest = width = reading = last_reading = 0
    last_size = last_rest_size = -2
    for row in range(height):
        prefetch_row(column, row + 8)
        start, size, place = text_at(column, row)
        size = max(size, 0)
        if size == last_size and are_equal(start, last_start, size):
            milliseconds[row] = milliseconds[row - 1]
            continue
        if not (0 < width <= size and are_equal(start, last_start, width)):
            reading, width = -1, 0
            for shape in range(shapes, shapes + Shape.SIZE * shape_count, Shape.SIZE):
                if not width and load1(shape) <= size:
                    reading = _seconds(start, shape, parts)
                    width = load1(shape) if reading >= 0 else 0
        last_start, last_size, rest, end = start, size, start + width, start + size
        milliseconds[row] = 0
        if not width:
            reading, milliseconds[row] = _unix_time(start, end)
        elif rest + 1 < end and load1(rest) in (_POINT, _COMMA) and _ZERO <= load1(rest + 1) <= _ZERO + 9:
            milliseconds[row] = _thousandths(rest + 1, end)
            rest = _digits(rest + 1, end)[0]
        rest_size = -1 if reading >= 0 and not width else end - rest
        is_new = reading != last_reading or rest_size != last_rest_size
        for step in range(0 if is_new else rest_size):
            is_new |= load1(rest + step) != load1(last_rest + step)
        if is_new:
            firsts[runs], readings[runs] = row, reading
            if rest_size < 0:
                put_null(rests, 0, runs)
            else:
                put(rests, 0, runs, rest, rest_size, place + (rest - start << 32))
            runs, last_reading, last_rest, last_rest_size = runs + 1, reading, rest, rest_size
    return runs


@helper
def _stage(at: int, end: int, is_first: int) -> tuple[int, float]:
    """Reads `-` as 0, or a number. Gives the address after it, or 0 if it is no stage."""
    start = at + (at < end and load1(at) == _MINUS)
    point, whole = _digits(start, end)
    after, fraction = _digits(point + 1, min(end, point + 10)) if point < end and load1(point) == _POINT else (point, 0)
    scale = int(_POWERS[max(after - point - 1, 0)])
    after = _digits(after, end)[0]  # nine decimals are enough
    value = (whole * scale + fraction) / scale * (1 if start == at else -1)
    if after == start:
        return after if start > at else 0, 0.0
    # After the first, a whole number may as well be the thousands of one: 1 234.
    is_valid = (
        start < point != after - 1
        and point - start + min(after - point, 10) < 19
        and (is_first or after > point or value == -1)
    )
    return after if is_valid else 0, value


@kernel
def add_stages(column: Int64s, sums: Floats) -> int:
    """Adds up the numbers of each text such as `0.1, 0.2 : 0.3`. It is -1 if one is below 0, and NaN for other text."""
    height = column[Input.HEIGHT]
    for row in range(height):
        prefetch_row(column, row + 8)
        at, size, _ = text_at(column, row)
        end, total, count, has_number, has_failed = at + size, 0.0, 0, False, False
        while at and at < end:
            if count:
                is_colon = at + 3 <= end and load4(at - 1) >> 8 == _COLON
                is_comma = at + 2 <= end and load1(at) == _COMMA and load1(at + 1) == _SPACE
                at = at + 3 if is_colon else at + 2 if is_comma else at + 1 if load1(at) == _SPACE else end
            at, value = _stage(at, end, count == 0)
            has_number |= at > 0 and load1(at - 1) != _MINUS
            total, count, has_failed = total + value, count + 1, has_failed or value < 0
        sums[row] = math.nan if not at or size <= 0 else -1.0 if has_failed or not has_number else total
    return 0
