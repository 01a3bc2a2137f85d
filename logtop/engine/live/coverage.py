"""Where a watched log stands in time."""

from collections.abc import Callable

from aggregators.columns.moments import Moment
from aggregators.columns.timestamps import HOUR, LATEST
from aggregators.measures.spans import IDLE, Span, TimeBounds, slack
from aggregators.query.selection import Selection
from logtop.store.row_buffer import RowBuffer


class Coverage:
    """The times that a watch covers, without stray ones. `now` gives the Unix time."""

    def __init__(self, now: Callable[[], float]) -> None:
        self.now = now
        #: The span of all requests, and that of the ones that count.
        self.log: Span | None = None
        self.counted: Span | None = None
        #: With --keep, the time before which rows have been forgotten.
        self.horizon: int | None = None
        #: As in `FeedStatus`.
        self.is_prompt = True
        self._started, self._mean_gap = int(now()), 0.0

    def update(self, every: TimeBounds, counted: TimeBounds) -> None:
        """Takes in the times of all requests, and of those that pass the filters."""
        self.log = every.without_outliers(int(self.now()), self._started - IDLE)
        self.counted = counted.span(self.log)
        self._mean_gap = (self.log.last - self.log.first) / every.count if self.log else 0

    @property
    def utc_offset(self) -> int:
        """The log's offset from UTC, in seconds."""
        return self.counted.utc_offset if self.counted else 0

    @property
    def log_end(self) -> int | None:
        """The moment just after the last line, if windows count back from that and not from now."""
        if self.counted and (not self.is_prompt or self.counted.last < self._started - IDLE):
            return self.counted.last + 1
        return None

    @property
    def has_reached_the_start(self) -> bool:
        """Whether some request has been read that came after the watch began."""
        return bool(self.log and self.log.last >= self._started)

    @property
    def end(self) -> int:
        """The Unix time at which the log ends, or now if that is unknown."""
        return self.log_end or int(self.now())

    @property
    def last_moment(self) -> int:
        """The present, so that silence shows. For a log that has ended, it is the last line's time."""
        return max(self.counted.last if self.counted else 0, 0 if self.log_end else int(self.now()))

    def axis(self, selection: Selection, buffer: RowBuffer) -> Span | None:
        """Returns the span to chart: the window, or else the whole log, so that a drill-down shows when it began."""
        if not self.counted:
            return None

        def offset_at(time: int) -> int:
            return int(row["clock"][0]) if (row := buffer.nearest(time)) else self.utc_offset

        def times_of(moment: Moment) -> list[int]:
            """The clocks may have changed since then, and on the night that they do, a local time can mean two."""
            roughly = moment.utc(self.utc_offset)
            return [moment.utc(offset_at(roughly + more)) for more in (-HOUR, HOUR)] if moment.is_local else [roughly]

        first = min(times_of(selection.since) if selection.since else [self.counted.first, self.last_moment - 59])
        last = max(times_of(selection.until)) - 1 if selection.until else self.last_moment
        return Span(max(first, 0), max(first, last, 0), offset_at(last) if selection.until else self.utc_offset)

    def covers_alike(self, window: Selection, before: Selection, base: Selection, whole_after: int) -> bool:
        """Whether there is as much of the log, within `base`, in one window as in the other."""
        if not self.log:
            return False
        utc_offset = self.log.utc_offset
        # Windows are measured by the log's last clock, so its start must be too.
        start = self.log.first + (self.log.opening_utc_offset - utc_offset) * bool(
            window.since and window.since.is_local
        )
        first = max(start, self.horizon or 0, whole_after, base.since.utc(utc_offset) if base.since else 0)
        end = min(self.end, base.until.utc(utc_offset) if base.until else LATEST)

        def covered(part: Selection) -> int:
            since, until = (
                part.since.utc(utc_offset) if part.since else 0,
                part.until.utc(utc_offset) if part.until else end,
            )
            return int(max(0, min(until, end) - max(since, first)))

        lack = covered(window) - covered(before)
        if before.months and window.since and window.until:  # they differ in length, so both must be whole
            lack = (
                window.until.utc(utc_offset)
                - window.since.utc(utc_offset)
                + before.shift
                - covered(window)
                - covered(before)
            )
        if window.since and window.since.is_local:
            return covered(before) > 0 and abs(lack) <= slack(covered(window), self._mean_gap)
        # A live window moves in steps.
        return covered(before) > 0 and abs(lack) <= max(covered(window) // 30, 10)
