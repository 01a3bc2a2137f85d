"""Reads columns of timestamps in any common spelling, as Unix seconds and offsets from UTC."""

import re
from collections.abc import Callable, Iterable
from datetime import UTC, timedelta, tzinfo
from functools import cache
from itertools import pairwise

import numpy as np
import polars as pl

from aggregators.columns.arrays import Ints, distinct, run_starts
from aggregators.columns.fields import NO_TIME
from aggregators.columns.timestamps import DAY, EARLIEST, EPOCH, LATEST, AmbiguousDate, read_offset, read_stamp
from logtop.formats.base import Ambiguous
from logtop.formats.text import before
from logtop.formats.values.shapes import UNCLEAR_ZONE

_NO_ZONE = 1 << 20
#: Spellings that Polars parses fast: how one begins, its width, and its format.
_FIXED = (
    (re.compile(r"\d\d/\w{3}/\d{4}:\d\d:\d\d:\d\d"), 20, "%d/%b/%Y:%H:%M:%S"),
    (re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d"), 19, "%Y-%m-%dT%H:%M:%S"),
    (re.compile(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d"), 19, "%Y-%m-%d %H:%M:%S"),
    (re.compile(r"\d{4}/\d\d/\d\d \d\d:\d\d:\d\d"), 19, "%Y/%m/%d %H:%M:%S"),
)
_SERIAL_OF_1970 = 25_569
_MONTH_LENGTHS = (31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31)
#: Seconds. Slow requests are logged late, and so less than this is no disorder.
_OUT_OF_ORDER = 3600
_FRACTION = "0123456789.,"
_EPOCH_NUMBER = r"^(?:[0-9]{9,10}|[0-9]{12,13}|[0-9]{15,16}|[0-9]{18,19})(?:\.[0-9]*)?$"
#: A spreadsheet's count of days, with the time as its fraction.
SERIAL_DATE = r"[3-6][0-9]{4}(?:[.,][0-9]+)?"
#: The digits after the seconds of a clock, or of an epoch; or those that an epoch in smaller units has beyond them.
_MILLISECONDS = (
    r"(?:[0-9]:[0-9]{2}[.,]|T[0-9]{6}[.,]|^[0-9]{9,10}\.)([0-9]{1,3})|^[0-9]{9,10}([0-9]{3})(?:[0-9]{3}){0,2}(?:\.|$)"
)
_EITHER_ORDER = r"^\[? *([0-9]{1,2})[-/]([0-9]{1,2})[-/](?:[0-9]{4}|[0-9]{2})(?:[^0-9]|$)"


def date_order_of(stamps: pl.Series) -> str | None:
    """Tells "dmy" from "mdy" for stamps like 01/02/2024, by those that can be read only one way.

    It gives "" if the order makes no difference so far, and None for other stamps. It may raise Ambiguous.
    """
    first, second = (part.cast(pl.Int32) for part in stamps.str.extract_groups(_EITHER_ORDER).struct.unnest())
    if 2 * first.count() <= stamps.count():
        return None
    if (is_day_first := _proves_a_day(first, second)) != _proves_a_day(second, first):
        return "dmy" if is_day_first else "mdy"
    if len(unclear := stamps.filter((first != second) & (first <= 12) & (second <= 12))):
        raise Ambiguous(f"the date {unclear[0]} may be day/month or month/day. Say which with --date-order dmy or mdy.")
    return ""


def _proves_a_day(days: pl.Series, months: pl.Series) -> bool:
    """Whether some date shows that `days` are days. One that does not exist, such as 31 February, shows nothing."""
    lengths = months.replace_strict(range(1, 13), _MONTH_LENGTHS, default=0)
    return bool(((days > 12) & (days <= lengths)).any())


def are_in_order(stamps: Iterable[str]) -> bool:
    """Whether times nearly always rise, or nearly always fall, as a log's own do and a Last-Modified does not."""
    seconds = (int(text[:10]) if text[:10].isdigit() else _read_one(text, None)[0] for text in stamps)
    steps = [later - earlier for earlier, later in pairwise(each for each in seconds if each >= 0)]
    back, forth = (sum(sign * step > _OUT_OF_ORDER for step in steps) for sign in (-1, 1))
    return min(back, forth) <= max(1, len(steps) // 10)


def _read_one(text: str, date_order: str | None) -> tuple[int, int]:
    if re.fullmatch(SERIAL_DATE, text):
        return round((float(text.replace(",", ".")) - _SERIAL_OF_1970) * DAY), _NO_ZONE
    try:
        stamp = read_stamp(re.sub(f" {UNCLEAR_ZONE}", "", text[:80]).replace(" - ", " "), date_order)
    except AmbiguousDate:
        stamp = None
    return (stamp.reading, _NO_ZONE if stamp.offset is None else stamp.offset) if stamp else (-1, _NO_ZONE)


def _offset(zone: str) -> int | None:
    try:
        offset = read_offset(re.sub(f" {UNCLEAR_ZONE}", "", zone))
    except ValueError:
        return None
    return _NO_ZONE if offset is None else offset


def parse_times(stamps: pl.Series, date_order: str | None, zone: tzinfo | None) -> dict[str, Ints]:
    """Reads stamps into the columns `time`, `clock` and perhaps `is_local_time`.

    A stamp that names no zone is taken to be in `zone`, or with None in this machine's.
    """
    runs = stamps.rle().struct.unnest()
    readings, offsets = _read_all(runs["value"].fill_null("") if stamps.has_nulls() else runs["value"], date_order)
    is_known = (readings >= EARLIEST) & (readings < LATEST)
    is_unzoned = offsets == _NO_ZONE
    readings, offsets = np.where(is_known, readings, EARLIEST), np.where(is_unzoned, 0, offsets)
    columns = {}
    if is_unzoned.any():
        offsets = np.where(is_unzoned, offsets_in(zone, readings, are_utc=False), offsets)
        columns = {} if zone else {"is_local_time": is_unzoned.astype(np.int8)}
    columns["time"] = np.where(is_known, readings - offsets, NO_TIME).astype(np.uint32)
    columns["clock"] = offsets.astype(np.int32)
    return {name: np.repeat(values, runs["len"].to_numpy()) for name, values in columns.items()}


def milliseconds_in(stamps: pl.Series) -> Ints | None:
    """Extracts the milliseconds of each stamp. Gives None if no stamp has any."""
    if not stamps.has_nulls() and stamps.str.contains(r"^[0-9-]{10}.[0-9:]{8}\.[0-9]{3}").all():
        return stamps.str.slice(20, 3).cast(pl.UInt16).to_numpy()  # ISO 8601, which needs no search
    runs = stamps.rle().struct.unnest()
    fractions, rests = runs["value"].str.extract_groups(_MILLISECONDS).struct.unnest()
    if (digits := fractions.fill_null(rests)).null_count() == len(digits):
        return None
    return np.repeat(digits.str.pad_end(3, "0").cast(pl.UInt16).fill_null(0).to_numpy(), runs["len"].to_numpy())


def _read_all(stamps: pl.Series, date_order: str | None) -> tuple[Ints, Ints]:
    readings, offsets = np.full(len(stamps), -1), np.zeros(len(stamps), np.int64)
    left = np.arange(len(stamps))
    examples = [stamps[place] for place in range(0, len(stamps), len(stamps) // 8 + 1)]

    def keep(reading: pl.Series, offset: Ints | int) -> None:
        nonlocal left, stamps
        readings[left], offsets[left] = (reading.fill_null(-1) if reading.has_nulls() else reading).to_numpy(), offset
        unread = (readings[left] < 0) | (offsets[left] == -_NO_ZONE)
        readings[left[unread]] = -1
        left, stamps = left[unread], stamps.filter(pl.Series(unread))

    for beginning, width, layout in _FIXED:
        if len(left) and any(map(beginning.match, examples)):
            reading = stamps.str.head(width).str.to_datetime(layout, time_unit="ms", strict=False, cache=False)
            zones = stamps.str.slice(width)
            if not (zones == zones[0]).all():
                zones = zones.str.strip_chars_start(_FRACTION)
            keep(reading.to_physical() // 1000, _per_distinct(zones, lambda zone: _offset(zone.lstrip(_FRACTION))))
    if len(left):
        whole = before(stamps, ".").cast(pl.Int64, strict=False)
        whole = whole.set(~stamps.str.contains(_EPOCH_NUMBER), None)
        for _ in range(3):  # milli-, micro- and nanoseconds
            whole = (whole // 1000).zip_with(whole > LATEST, whole)
        keep(whole, 0)
    if len(left):
        read = cache(lambda stamp: _read_one(stamp.strip(), date_order))
        readings[left] = _per_distinct(stamps, lambda stamp: read(stamp)[0])
        offsets[left] = _per_distinct(stamps, lambda stamp: read(stamp)[1])
    return readings, np.where(readings < 0, 0, offsets)


def _per_distinct(column: pl.Series, answer: Callable[[str], int | None]) -> Ints:
    values = column[:1] if (column == column[0]).all() else column.unique()
    answers = [-_NO_ZONE if found is None else found for found in map(answer, values)]
    if len(answers) == 1:
        return np.full(len(column), answers[0])
    return column.replace_strict(values, answers, return_dtype=pl.Int64).to_numpy()


def offsets_in(zone: tzinfo | None, seconds: Ints, *, are_utc: bool) -> Ints:
    """Gives a zone's offset from UTC at each of these times, which are Unix times or else its own local times."""
    quarters = seconds // 900  # clocks change only on a quarter of an hour
    starts = np.flatnonzero(run_starts(quarters))
    known = distinct(quarters[starts])
    moments = (EPOCH + timedelta(seconds=quarter * 900) for quarter in known.tolist())
    local = (moment.replace(tzinfo=UTC if are_utc else zone).astimezone(zone) for moment in moments)
    offsets = [(moment.utcoffset() or timedelta()) // timedelta(seconds=1) for moment in local]
    of_runs = np.array(offsets, np.int64)[known.searchsorted(quarters[starts])]
    return np.repeat(of_runs, np.diff(starts, append=len(seconds)))
