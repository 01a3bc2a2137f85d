"""The windows of time that the dashboard and the served page show."""

import re
from dataclasses import dataclass

from aggregators.columns.moments import Moment, is_time_of_day, parse_span, parse_when, reading
from aggregators.columns.timestamps import DAY, LATEST
from logtop.client.display import span_text

Bounds = tuple[Moment | None, Moment | None]
_LONGEST_STEP = 300


@dataclass(frozen=True)
class Now:
    """The moment that windows count back from, and the log's offset from UTC."""

    seconds: int
    utc_offset: int
    is_log_end: bool


@dataclass(frozen=True)
class Last:
    """A window of so many seconds back from now."""

    seconds: int

    def bounds(self, now: Now) -> Bounds:
        """Returns the window's start. It has no end."""
        # Each move of the start means counting the window afresh, so on a live log it moves in steps.
        step = 1 if now.is_log_end else max(1, min(self.seconds // 60, _LONGEST_STEP))
        return Moment(max(0, now.seconds - now.seconds % step - self.seconds)), None

    def before(self, now: Now) -> Bounds:
        """Returns the start and the end of an equally long window just before this one."""
        start = self.bounds(now)[0]
        assert start
        return Moment(max(0, start.seconds - self.seconds)), start

    def label(self, now: Now) -> str:
        """Names the window, as in "last 15 min"."""
        return f"last {span_text(self.seconds)}" + (" of the log" if now.is_log_end else "")


@dataclass(frozen=True)
class Day:
    """A window of one calendar day on the log's clock: today, or so many days before."""

    days_ago: int

    def bounds(self, now: Now) -> Bounds:
        """Returns the midnights at which the day begins and ends."""
        midnight = Moment((self._reading(now) // DAY - self.days_ago) * DAY, is_local=True)
        return midnight, midnight.shifted(DAY)

    def before(self, now: Now) -> Bounds:
        """Returns the bounds of the day before. For today, it ends at the present time of day."""
        since, until = Day(self.days_ago + 1).bounds(now)
        so_far = Moment(self._reading(now) // 60 * 60 + 60 - DAY, is_local=True)
        return since, until if self.days_ago else so_far

    def label(self, now: Now) -> str:
        """Names the window, as in "today, Mar 05"."""
        day = reading(self._reading(now) - self.days_ago * DAY)
        return f"{'yesterday' if self.days_ago else 'today'}{' in the log' if now.is_log_end else ''}, {day:%b %d}"

    @staticmethod
    def _reading(now: Now) -> int:
        return now.seconds - now.is_log_end + now.utc_offset


@dataclass(frozen=True)
class Between:
    """A window from one moment to another, or with no end."""

    since: Moment
    until: Moment | None = None

    def bounds(self, now: Now) -> Bounds:
        """Returns the window's start and end."""
        return self.since, self.until

    def end(self, now: Now) -> int:
        """Returns the Unix time up to which a window with no `until` is compared."""
        return now.seconds + -now.seconds % 10 * (not now.is_log_end)

    def label(self, now: Now) -> str:
        """Names the window, as in "Mar 05 19:15 to 19:40"."""
        since = reading(self.since.utc(now.utc_offset), now.utc_offset)
        if not self.until:
            return f"since {since:%b %d %H:%M:%S}".removesuffix(":00")
        until = reading(self.until.utc(now.utc_offset), now.utc_offset)
        pattern = "%H:%M:%S" if since.second or until.second else "%H:%M"
        return f"{since:%b %d {pattern}} to {until:{'' if until.date() == since.date() else '%b %d '}{pattern}}"


Window = Last | Day | Between


def parse_bound(text: str | None, now: Now) -> Moment | None:
    """Parses the `since` or the `until` of a view, if it has one. Raises ValueError."""
    if text and (seconds := parse_span(text)) is not None:
        return Last(seconds).bounds(now)[0]
    return parse_when(text, now.seconds - now.is_log_end).start.on(now.utc_offset) if text else None


def parse_window(text: str, now: Now) -> Window:
    """Parses a span, a date, a time, or two of those around `..`, the second optional. Raises ValueError."""
    if seconds := parse_span(text):
        return Last(seconds)
    moments: list[Moment] = []
    parts = re.split(r" *(?:\.\.| to ) *", text.strip(), maxsplit=1)
    for part in parts if parts[-1] else parts[:1]:
        # A time of day is on the day that the window begins, which at first is the last of the log.
        is_on_that_day = bool(moments) and is_time_of_day(part)
        today = (
            moments[0].utc(now.utc_offset)
            if is_on_that_day
            else now.seconds - (now.is_log_end and not parse_span(part))
        )
        period = parse_when(part, today)
        moments.append(period.start.on(now.utc_offset))
        if len(parts) == 1 and period.seconds >= DAY:
            moments.append(moments[0].shifted(period.seconds))
    if is_time_of_day(parts[0]) and moments[0].utc(now.utc_offset) > now.seconds:  # at 01:00, 22:10 means yesterday
        moments = [
            moment.shifted(-DAY) if is_time_of_day(part) else moment
            for moment, part in zip(moments, parts, strict=False)
        ]
    if (
        len(moments) == 2
        and is_time_of_day(parts[-1])
        and moments[1].utc(now.utc_offset) < moments[0].utc(now.utc_offset)
    ):
        moments[1] = moments[1].shifted(DAY)
    if moments[0].seconds >= LATEST:
        raise ValueError("logtop knows times from 1970 to 2105")
    if len(moments) == 2 and moments[1].utc(now.utc_offset) <= moments[0].utc(now.utc_offset):
        raise ValueError("the window ends before it begins")
    return Between(*moments)
