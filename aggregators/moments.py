"""Points and spans of time, as they are typed and shown."""

import re
from datetime import UTC, datetime, timedelta

from aggregators.selection import Moment, Selection

_UNITS = {"w": 604_800, "d": 86_400, "h": 3600, "m": 60, "s": 1}
_SPAN_PART = r"(\d+(?:\.\d+)?) ?(w|d|h|min|m|s)"
_EPOCH = datetime(1970, 1, 1)


def parse_span(text: str) -> int | None:
    """The seconds in `15m` or `1h30m`."""
    if not re.fullmatch(f"(?:{_SPAN_PART} ?)+", text.strip()):
        return None
    return round(sum(float(count) * _UNITS[unit[0]] for count, unit in re.findall(_SPAN_PART, text)))


def parse_moment(text: str, now: int) -> Moment:
    """A date, or a date and time, on the log's clock unless it names a zone; or a span back from `now`."""
    if (span := parse_span(text)) is not None:
        return Moment(max(0, now - span))
    try:
        stamp = datetime.fromisoformat(text.strip().replace("/", "-"))
    except ValueError:
        raise ValueError(f"'{text}' is not a time. Write 2024-03-05, 2024-03-05T10:30 or a span such as 15m") from None
    if stamp.tzinfo:
        return Moment((stamp - _EPOCH.replace(tzinfo=UTC)) // timedelta(seconds=1))
    return Moment((stamp - _EPOCH) // timedelta(seconds=1), on_log_clock=True)


def reading(seconds: int, clock: int = 0) -> datetime:
    """What a clock this far ahead of UTC showed."""
    return _EPOCH + timedelta(seconds=seconds + clock)


def zone_name(clock: int) -> str:
    return f"{'-' if clock < 0 else '+'}{abs(clock) // 3600:02}:{abs(clock) % 3600 // 60:02}" if clock else "UTC"


def spell(moment: Moment) -> str:
    """As `parse_moment` reads it back."""
    return reading(moment.seconds).isoformat() + "Z" * (not moment.on_log_clock)


def describe(selection: Selection) -> str:
    bounds = (("since", selection.since), ("until", selection.until))
    return " ".join(
        [*map(str, selection.conditions), *(f"{word} {spell(moment)}" for word, moment in bounds if moment)]
    )
