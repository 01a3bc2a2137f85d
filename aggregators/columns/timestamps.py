"""Reads one timestamp in any common spelling, whether a log or a person wrote it."""

import re
from dataclasses import dataclass
from datetime import datetime, timedelta

EPOCH = datetime(1970, 1, 1)
MINUTE, HOUR, DAY = 60, 3600, 86_400
#: Times are kept in 32 bits, which reach from 1970 to 2106.
EARLIEST, LATEST = 2 * DAY, 4_290_000_000

#: Hours ahead of UTC, for the names of zones that are not ambiguous.
ZONES = {
    "Z": 0, "UTC": 0, "GMT": 0, "WET": 0, "WEST": 1, "BST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "MSK": 3,
    "WAT": 1, "CAT": 2, "SAST": 2, "EAT": 3, "PKT": 5, "WIB": 7, "ICT": 7, "HKT": 8, "SGT": 8, "JST": 9, "KST": 9,
    "AWST": 8, "ACST": 9.5, "ACDT": 10.5, "AEST": 10, "AEDT": 11, "NZST": 12, "NZDT": 13, "BRT": -3, "ADT": -3,
    "NST": -3.5, "NDT": -2.5, "EST": -5, "EDT": -4, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7,
    "AKST": -9, "AKDT": -8, "HST": -10,
}  # fmt: skip
#: Go prints the zone's name after its offset, and then the reading of a clock that began with the program.
_ZONE = r" ?(?:Z|UTC|GMT)? ?(?:([+-])(\d\d?):?(\d\d)?)?(?: [A-Z]{3,5}| [+-]\d{2,4})??(?: m=[+-][\d.]+)?"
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
_SPELLINGS = (
    *(f"(?i){_WEEKDAY}{date}{_CLOCK}(?P<zone>.*)" for date in _DATES),
    # C's ctime, and the date command
    rf"(?i){_WEEKDAY}(?P<month>[a-z]{{3}}) +(?P<day>\d\d?){_CLOCK}(?P<zone>.*?) ?(?P<year>\d{{4}})",
)
#: Any of the dates above, for the patterns of formats.
DATE = "(?i:{})".format("|".join(re.sub(r"\(\?P<\w+>", "(?:", date).replace(r"\d", "[0-9]") for date in _DATES))


class AmbiguousDate(ValueError):
    """Raised for a date such as 01/02/2024, whose day and month could be swapped."""


@dataclass(frozen=True)
class Stamp:
    """A timestamp as it was written: its local time, and its offset from UTC if it names one."""

    #: The local time, as seconds since 1970.
    reading: int
    #: The offset from UTC in seconds, or None if the text names no zone.
    offset: int | None
    #: The seconds in the smallest unit that the text names: a day, a minute or a second.
    precision: int


def read_stamp(text: str, date_order: str | None = None) -> Stamp | None:
    """Reads a timestamp, or gives None for other text.

    `date_order` is "dmy" or "mdy". Without it, 01/02/2024 raises AmbiguousDate.
    """
    match = next(filter(None, (re.fullmatch(spelling, text.strip("[] ")) for spelling in _SPELLINGS)), None)
    if not match:
        return None
    parts = match.groupdict()
    if "either" in parts:
        either, other = int(parts["either"]), int(parts["other"])
        if not date_order and either != other and max(either, other) <= 12:
            raise AmbiguousDate(text)
        is_day_first = date_order == "dmy" if date_order else either > 12
        parts["day"], parts["month"] = map(str, (either, other) if is_day_first else (other, either))
    year, hour, second = int(parts["year"]), int(parts["hour"] or 0), int(parts["second"] or 0)
    if parts["half"]:
        hour = hour % 12 + 12 * (parts["half"].lower() == "pm")
    try:
        offset = read_offset(parts["zone"])
        month = int(parts["month"]) if parts["month"].isdigit() else _MONTHS.index(parts["month"][:3].lower()) + 1
        year += 0 if year >= 100 else 2000 if year < 70 else 1900
        reading = datetime(year, month, int(parts["day"]), hour, int(parts["minute"] or 0))
    except ValueError:
        return None
    precision = 1 if parts["second"] else 60 if parts["minute"] else DAY
    return Stamp(seconds_of(reading) + second, offset, precision) if second <= 60 else None


def read_offset(zone: str) -> int | None:
    """Reads a zone such as `+08:00`, `Z` or `CET` as seconds from UTC. None if blank; ValueError if unknown."""
    if not zone.strip():
        return None
    if (name := zone.strip().upper()) in ZONES:
        return round(ZONES[name] * 3600)
    match = re.fullmatch(_ZONE, zone, re.IGNORECASE)
    if not match or not match[1] or (seconds := int(match[2]) * 3600 + int(match[3] or 0) * 60) >= DAY:
        raise ValueError(zone)
    return -seconds if match[1] == "-" else seconds


def seconds_of(reading: datetime) -> int:
    """Gives the seconds from 1970 to a date and time that has no zone."""
    return (reading - EPOCH) // timedelta(seconds=1)
