"""The keys of weeks, months, weekdays and hours of the day, and how they compare with typed values."""

import re

import polars as pl

from aggregators.columns.moments import parse_period

WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
_WEEKDAY_NAMES = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")


def spelled(layout: str, days: pl.Series) -> pl.Series:
    """Formats the keys of days, such as 2024-03-05, with a strftime layout."""
    return days.str.to_date("%Y-%m-%d", strict=False).dt.strftime(layout)


def extent_of(calendar: str, text: str | None) -> tuple[int, int] | None:
    """Gives the start and the end of a key or a typed value, or None if it cannot be read.

    The unit is the day of the week for `weekday`, the hour for `hour_of_day`, and otherwise seconds.
    """
    text = (text or "").strip().lower()
    if calendar == "weekday":
        days = (day for day, name in enumerate(_WEEKDAY_NAMES) if len(text) >= 3 and name.startswith(text))
        return next(((day, day + 1) for day in days), None)
    if calendar == "hour_of_day":
        return (int(hour[1]), int(hour[1]) + 1) if (hour := re.fullmatch(r"([0-9]{1,2})(?::00)?", text)) else None
    try:
        period = parse_period(text)
    except ValueError:
        return None
    return (period.start.seconds, period.start.seconds + period.seconds) if period else None
