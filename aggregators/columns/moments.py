"""Points and spans of time, as they are typed and shown."""

import re
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any

from aggregators.columns.timestamps import DAY, EPOCH, LATEST, AmbiguousDate, read_stamp, seconds_of

_UNITS = {"w": 7 * DAY, "d": DAY, "h": 3600, "m": 60, "s": 1}
_SPAN_PART = r"(\d{1,12}(?:\.\d+)?) ?(w|d|h|min|m|s)"
_TIME_OF_DAY = re.compile(r"([01]?\d|2[0-3]):([0-5]\d)(?::([0-5]\d))?")
_DAYS_AGO = {"today": 0, "yesterday": 1}


@dataclass(frozen=True)
class Moment:
    """A point in time: Unix seconds, or with `is_local` a local time, which each line's own offset turns into UTC."""

    seconds: int
    is_local: bool = False
    #: If set, `seconds` count from the local midnight before this Unix time, which depends on the log's offset.
    from_day_of: int | None = None

    def utc(self, utc_offset: Any) -> Any:
        """Gives the Unix time for a log with this offset from UTC, which may be an array of offsets."""
        midnight = 0 if self.from_day_of is None else (self.from_day_of + utc_offset) // DAY * DAY
        return midnight + self.seconds - utc_offset if self.is_local else self.seconds

    def on(self, utc_offset: int) -> "Moment":
        """Resolves `today` and the like to a fixed date, for a log with this offset from UTC."""
        return Moment(self.utc(utc_offset) + utc_offset, True) if self.is_local else self

    def shifted(self, seconds: int) -> "Moment":
        """Gives the moment that is this many seconds later."""
        return replace(self, seconds=self.seconds + seconds)


@dataclass(frozen=True)
class Period:
    """The stretch that a date or a time names: 2024-03 is a month, and 2024-03-05T10:30 a minute."""

    start: Moment
    seconds: int


def parse_span(text: str) -> int | None:
    """Gives the seconds in a span such as `15m` or `1h30m`, or None for other text."""
    if not re.fullmatch(f"(?:{_SPAN_PART} ?)+", text.strip()):
        return None
    return min(LATEST, round(sum(float(count) * _UNITS[unit[0]] for count, unit in re.findall(_SPAN_PART, text))))


def parse_period(text: str) -> Period | None:
    """Reads a year, quarter, month, week, date, or date and time, as local time unless it names a zone.

    Gives None for other text. Raises ValueError if day and month could be swapped, or there is no such week.
    """
    text = text.strip()
    if match := re.fullmatch(r"(19[7-9]\d|2[01]\d\d)(?:[-/.年](0?[1-9]|1[0-2])月?)?", text):
        return _months(int(match[1]), int(match[2] or 1), 1 if match[2] else 12)
    if match := re.fullmatch(r"(19[7-9]\d|2[01]\d\d)-?(?:[Ww](\d\d?)|[Qq]([1-4]))", text):
        return _week(int(match[1]), int(match[2])) if match[2] else _months(int(match[1]), 3 * int(match[3]) - 2, 3)
    hour_only = re.fullmatch(r"(.{6,}\d[T ]\d\d?)(Z|[+-][\d:]+)?", text)
    try:
        stamp = read_stamp(f"{hour_only[1]}:00{hour_only[2] or ''}" if hour_only else text)
    except AmbiguousDate:
        raise ValueError(f"{text} may be day/month or month/day. Write the year first, as in 2024-03-05") from None
    if not stamp:
        return None
    seconds = min(max(stamp.reading - (stamp.offset or 0), 0), LATEST)
    return Period(Moment(seconds, stamp.offset is None), 3600 if hour_only else stamp.precision)


def _months(year: int, month: int, count: int) -> Period:
    start = month_start(number := (year - 1970) * 12 + month - 1)
    return Period(Moment(start, True), month_start(number + count) - start)


def _week(year: int, week: int) -> Period:
    if not 1 <= week <= datetime(year, 12, 28).isocalendar().week:
        raise ValueError(f"{year} has no week {week}")
    return Period(Moment(max(0, seconds_of(datetime.fromisocalendar(year, week, 1))), True), 7 * DAY)


def month_number(seconds: int) -> int:
    """Gives the month in which a time lies, counted from January 1970 as 0."""
    return (when := reading(seconds)).year * 12 + when.month - 1 - 1970 * 12


def month_start(number: int) -> int:
    """Gives the time at which a month begins, from its `month_number`."""
    years, month = divmod(number, 12)
    return seconds_of(datetime(1970 + years, month + 1, 1))


def begins_a_month(seconds: int) -> bool:
    """Whether a time is midnight on the first day of a month."""
    return month_start(month_number(seconds)) == seconds


def is_time_of_day(text: str) -> bool:
    """Whether the text is a time with no date, such as 10:30."""
    return bool(_TIME_OF_DAY.fullmatch(text.strip()))


def parse_when(text: str, now: int) -> Period:
    """Reads the value of --since or --until, or raises ValueError.

    It takes all that `parse_period` does, `today`, `yesterday`, a time of today, and a span back from `now`.
    """
    text = text.strip()
    if (span := parse_span(text)) is not None:
        return Period(Moment(max(0, now - span)), 0)
    if text.lower() in _DAYS_AGO:
        return Period(Moment(-DAY * _DAYS_AGO[text.lower()], True, now), DAY)
    if match := _TIME_OF_DAY.fullmatch(text):
        return Period(Moment(int(match[1]) * 3600 + int(match[2]) * 60 + int(match[3] or 0), True, now), 0)
    if period := parse_period(text):
        return period
    raise ValueError(
        f"'{text}' is not a time. Write 2024-03-05, 2024-03-05T10:30, 2024-W10, 10:30, yesterday or a span such as 15m"
    )


def reading(seconds: int, utc_offset: int = 0) -> datetime:
    """Gives the local date and time of a Unix time, at this offset from UTC."""
    return EPOCH + timedelta(seconds=seconds + utc_offset)


def zone_name(utc_offset: int) -> str:
    """Spells an offset from UTC as `+08:00` or `UTC`."""
    return (
        f"{'-' if utc_offset < 0 else '+'}{abs(utc_offset) // 3600:02}:{abs(utc_offset) % 3600 // 60:02}"
        if utc_offset
        else "UTC"
    )


def spell(moment: Moment, utc_offset: int = 0) -> str:
    """Writes a moment so that `parse_when` can read it back."""
    return reading(moment.on(utc_offset).seconds).isoformat() + ("" if moment.is_local else "Z")
