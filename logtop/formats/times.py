"""Timestamps in any common spelling, as Unix seconds and the offset of the clock that they were written on."""

import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta, tzinfo
from functools import cache

import numpy as np
import polars as pl

from aggregators.arrays import Ints, distinct
from aggregators.rows import NO_TIME
from logtop.formats.text import before

_NO_ZONE = 1 << 20
_EPOCH = datetime(1970, 1, 1)
#: Times are kept in 32 bits, which reach from 1970 to 2106.
_EARLIEST, _LATEST = 2 * 86_400, 4_290_000_000
#: Spellings that Polars parses fast: how one begins, its width, and its format.
_FIXED = (
    (re.compile(r"\d\d/\w{3}/\d{4}:\d\d:\d\d:\d\d"), 20, "%d/%b/%Y:%H:%M:%S"),
    (re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d"), 19, "%Y-%m-%dT%H:%M:%S"),
    (re.compile(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d"), 19, "%Y-%m-%d %H:%M:%S"),
    (re.compile(r"\d{4}/\d\d/\d\d \d\d:\d\d:\d\d"), 19, "%Y/%m/%d %H:%M:%S"),
)
_SERIAL_OF_1970 = 25_569
_FRACTION = "0123456789.,"
_EPOCH_NUMBER = r"^(?:[0-9]{9,10}|[0-9]{12,13}|[0-9]{15,16}|[0-9]{18,19})(?:\.[0-9]*)?$"
_ZONE = r" ?(?:Z|UTC|GMT)? ?(?:([+-])(\d\d?):?(\d\d)?)?(?: [A-Z]{3,5})??"
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_DATES = (
    r"(?P<year>\d{4}) ?[-/.年] ?(?P<month>\d\d?|[a-z]{3}) ?[-/.月] ?(?P<day>\d\d?)日?",
    r"(?P<year>\d{4})(?P<month>\d\d)(?P<day>\d\d)",
    r"(?P<day>\d\d?)[-/. ]+(?P<month>[a-z]{3,9})[-/., ]+(?P<year>\d{4}|\d\d)",
    r"(?P<month>[a-z]{3,9})[-/. ]+(?P<day>\d\d?)[-/, ]+(?P<year>\d{4})",
    r"(?P<day>\d\d?)\.(?P<month>\d\d?)\.(?P<year>\d{4}|\d\d)",
    r"(?P<either>\d\d?)[-/](?P<other>\d\d?)[-/](?P<year>\d{4}|\d\d)",
)
_CLOCK = r"(?:(?:[T:_]|,? +|)(?P<hour>\d\d?):?(?P<minute>\d\d)(?::?(?P<second>\d\d)(?:[.,]\d+)?)? ?(?P<half>[ap]m)?)?"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? +)?"
_SPELLINGS = tuple(f"(?i){_WEEKDAY}{date}{_CLOCK}(?P<zone>.*)" for date in _DATES)
#: Any of the dates above, for the patterns of formats.
DATE = "(?i:{})".format("|".join(re.sub(r"\(\?P<\w+>", "(?:", date).replace(r"\d", "[0-9]") for date in _DATES))
#: A spreadsheet's count of days, with the time as its fraction.
SERIAL_DATE = r"[3-6][0-9]{4}[.,][0-9]{4,}$"
EITHER_ORDER = r"^([0-9]{1,2})[-/]([0-9]{1,2})[-/](?:[0-9]{4}|[0-9]{2})(?:[^0-9]|$)"


class AmbiguousDate(ValueError):
    def __init__(self, stamp: str) -> None:
        super().__init__(f"the date {stamp} may be day/month or month/day. Say which with --date-order dmy or mdy.")


def read_stamp(stamp: str, date_order: str | None = None) -> tuple[int, int | None] | None:
    """The reading of the clock, as seconds since 1970, and its offset from UTC if the stamp names one."""
    stamp = stamp.strip("[] ")
    if re.fullmatch(r"[3-6][0-9]{4}(?:[.,][0-9]+)?", stamp):
        return round((float(stamp.replace(",", ".")) - _SERIAL_OF_1970) * 86_400), None
    match = next(filter(None, (re.fullmatch(spelling, stamp) for spelling in _SPELLINGS)), None)
    if not match or (zone := _offset(match["zone"])) is None:
        return None
    parts = match.groupdict()
    if "either" in parts:
        either, other = int(parts["either"]), int(parts["other"])
        if not date_order and either != other and max(either, other) <= 12:
            raise AmbiguousDate(stamp)
        is_day_first = date_order == "dmy" if date_order else either > 12
        parts["day"], parts["month"] = map(str, (either, other) if is_day_first else (other, either))
    year, hour = int(parts["year"]), int(parts["hour"] or 0)
    if parts["half"]:
        hour = hour % 12 + 12 * (parts["half"].lower() == "pm")
    try:
        month = int(parts["month"]) if parts["month"].isdigit() else _MONTHS.index(parts["month"][:3].lower()) + 1
        year += 0 if year >= 100 else 2000 if year < 70 else 1900
        reading = datetime(year, month, int(parts["day"]), hour, int(parts["minute"] or 0))
    except ValueError:
        return None
    if (second := int(parts["second"] or 0)) > 60:
        return None
    return (reading - _EPOCH) // timedelta(seconds=1) + second, None if zone == _NO_ZONE else zone


def _offset(zone: str) -> int | None:
    if not zone.strip():
        return _NO_ZONE
    if not (match := re.fullmatch(_ZONE, zone, re.IGNORECASE)):
        return None
    sign, hours, minutes = match.groups()
    if not sign:
        return 0 if zone.strip().upper() in ("Z", "UTC", "GMT") else None
    seconds = int(hours) * 3600 + int(minutes or 0) * 60
    return None if seconds >= 86_400 else -seconds if sign == "-" else seconds


def infer_date_order(stamps: pl.Series) -> str | None:
    """From the dates that can be read only one way."""
    parts = stamps.str.strip_chars("[ ").str.extract_groups(EITHER_ORDER).struct.unnest()
    first, second = ((column.cast(pl.Int32) > 12).any() for column in parts)
    return "dmy" if first and not second else "mdy" if second and not first else None


def parse_times(stamps: pl.Series, date_order: str | None, is_utc: bool, zone: tzinfo | None) -> tuple[Ints, Ints]:
    """The `time` and `clock` columns. A stamp that names no zone is on `zone`'s clock, unless `is_utc`."""
    runs = stamps.rle().struct.unnest()
    readings, offsets = _read_all(runs["value"].fill_null("") if stamps.has_nulls() else runs["value"], date_order)
    is_known = (readings >= _EARLIEST) & (readings < _LATEST)
    is_unzoned = offsets == _NO_ZONE
    readings, offsets = np.where(is_known, readings, _EARLIEST), np.where(is_unzoned, 0, offsets)
    if zone and not is_utc and is_unzoned.any():
        offsets = np.where(is_unzoned, _offsets_in(zone, readings, are_utc=False), offsets)
    times = readings - offsets
    clocks = _offsets_in(zone, times, are_utc=True) if zone else offsets
    lengths = runs["len"].to_numpy()
    return (
        np.repeat(np.where(is_known, times, NO_TIME).astype(np.uint32), lengths),
        np.repeat(clocks.astype(np.int32), lengths),
    )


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
            whole = (whole // 1000).zip_with(whole > _LATEST, whole)
        keep(whole, 0)
    if len(left):
        read = cache(lambda stamp: read_stamp(stamp[:80], date_order) or (-1, None))
        readings[left] = _per_distinct(stamps, lambda stamp: read(stamp)[0])
        offsets[left] = _per_distinct(stamps, lambda stamp: _NO_ZONE if read(stamp)[1] is None else read(stamp)[1])
    return readings, np.where(readings < 0, 0, offsets)


def _per_distinct(column: pl.Series, answer: Callable[[str], int | None]) -> Ints:
    values = column[:1] if (column == column[0]).all() else column.unique()
    answers = [-_NO_ZONE if found is None else found for found in map(answer, values)]
    if len(answers) == 1:
        return np.full(len(column), answers[0])
    return column.replace_strict(values, answers, return_dtype=pl.Int64).to_numpy()


def _offsets_in(zone: tzinfo, seconds: Ints, *, are_utc: bool) -> Ints:
    quarters = seconds // 900  # clocks change only on a quarter of an hour
    known = distinct(quarters)
    moments = (_EPOCH + timedelta(seconds=quarter * 900) for quarter in known.tolist())
    local = (
        moment.replace(tzinfo=UTC).astimezone(zone) if are_utc else moment.replace(tzinfo=zone) for moment in moments
    )
    offsets = [(moment.utcoffset() or timedelta()) // timedelta(seconds=1) for moment in local]
    return np.array(offsets, np.int64)[known.searchsorted(quarters)]
