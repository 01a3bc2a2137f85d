"""Finds when a log begins and ends. A few lines with a wildly wrong time are outliers, and do not stretch that."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from aggregators.columns.arrays import LOW_HALF, Ints, Mask, pack
from aggregators.columns.fields import NO_TIME
from aggregators.columns.rows import Rows
from aggregators.columns.timestamps import DAY
from aggregators.measures.contract import Aggregator

#: At each end of a log, at most 1 request in 50 can be an outlier, up to 1,000. A log of 20 requests can have one.
MOST_OUTLIERS, ONE_OUTLIER_IN, _SHORTEST_LOG = 1000, 50, 20
#: An outlier is set apart by a silence of over half an hour, which is also 5 times any gap in the next 200 requests.
_LEAST_SILENCE, _TIMES_THE_USUAL, _NEIGHBOURS = 1800, 5, 200
#: More requests than this are ordinary traffic around a pause, unless they lie this many seconds from the rest.
_HANDFUL, _FAR = 4, 366 * DAY
_KEPT = MOST_OUTLIERS + _NEIGHBOURS + 1
#: A silence as long as this many usual gaps is not due to chance.
_MISSED = 12
#: A log whose last line is this many seconds old is history, and time counts back from its end.
IDLE = 3600
#: No web log is older: 1990.
_DAWN = 631_152_000


@dataclass(frozen=True)
class Span:
    """A range of Unix times, with both ends included."""

    first: int
    last: int
    #: The log's offset from UTC at `last`.
    utc_offset: int
    #: The offset at `first`, if that is known.
    first_utc_offset: int | None = field(default=None, compare=False)

    @property
    def opening_utc_offset(self) -> int:
        """The log's offset from UTC at `first`, or at `last` if only that is known."""
        return self.utc_offset if self.first_utc_offset is None else self.first_utc_offset


@dataclass(frozen=True)
class TimeBounds:
    """Keeps the earliest and the latest times of some requests, enough of each to tell the outliers among them."""

    count: int = 0
    #: Both are ascending. Each entry is a time packed with its offset from UTC.
    earliest: Ints = field(default_factory=lambda: np.zeros(0, np.uint64))
    latest: Ints = field(default_factory=lambda: np.zeros(0, np.uint64))

    @classmethod
    def of(cls, rows: Rows) -> "TimeBounds":
        """Collects the earliest and the latest times of these rows."""
        if "time" not in rows.names or not rows.height:
            return cls()
        time, utc_offset = rows["time"], rows["clock"]
        if time.min() == NO_TIME:
            time, utc_offset = time[time != NO_TIME], utc_offset[time != NO_TIME]

        def packed(places: Ints | slice) -> Ints:
            return np.sort(pack(time[places], utc_offset[places].astype(np.int64) + DAY).view(np.uint64))

        if len(time) <= 4 * _KEPT:
            every = packed(slice(None))
            return cls(len(time), every[:_KEPT].copy(), every[-_KEPT:].copy())
        # To avoid sorting all: the earliest N times cannot be later than the latest of any N. Likewise for the last.
        low, high = min(time[:_KEPT].max(), time[-_KEPT:].max()), max(time[:_KEPT].min(), time[-_KEPT:].min())
        if np.count_nonzero(time >= high) + np.count_nonzero(time <= low) > 8 * _KEPT:  # they are out of order
            low, high = np.partition(time, _KEPT)[_KEPT], np.partition(time, -_KEPT)[-_KEPT]
        earliest, latest = packed(np.flatnonzero(time <= low)), packed(np.flatnonzero(time >= high))
        return cls(len(time), earliest[:_KEPT].copy(), latest[-_KEPT:].copy())

    def __add__(self, other: "TimeBounds") -> "TimeBounds":
        if not self.count or not other.count:
            return self if self.count else other
        earliest = np.sort(np.concatenate([self.earliest, other.earliest]))[:_KEPT]
        return TimeBounds(
            self.count + other.count, earliest, np.sort(np.concatenate([self.latest, other.latest]))[-_KEPT:]
        )

    def span(self, within: Span | None = None) -> Span | None:
        """Gives the span from the first time to the last. Times outside `within` are ignored, if there are others."""
        if not self.count:
            return None
        firsts, lasts = _times(self.earliest), _times(self.latest)
        first, last = 0, -1
        if within:
            early = np.flatnonzero((firsts >= within.first) & (firsts <= within.last))
            late = np.flatnonzero((lasts >= within.first) & (lasts <= within.last))
            first, last = early[0] if len(early) else 0, late[-1] if len(late) else -1
        first_utc_offset, utc_offset = (
            (int(each) & LOW_HALF) - DAY for each in (self.earliest[first], self.latest[last])
        )
        return Span(int(firsts[first]), int(lasts[last]), utc_offset, first_utc_offset)

    def without_outliers(self, now: int, watched_from: int | None = None) -> Span | None:
        """Gives the span without its outliers. A time between `watched_from` and `now` is never an outlier."""
        if not self.count:
            return None
        firsts, lasts = _times(self.earliest), _times(self.latest)
        # In a quiet log long silences are usual, so one near an end does not mark an outlier.
        few = self._most_outliers
        usual = max(int(np.diff(inwards)[few : self.count // 2].max(initial=0)) for inwards in (firsts, -lasts[::-1]))
        first = firsts[self._outliers(firsts, firsts < _DAWN, usual)]
        last = lasts[-1 - self._outliers(-lasts[::-1], lasts[::-1] > now + DAY, usual)]
        if watched_from is not None:
            last = lasts[(lasts >= watched_from) & (lasts <= now + 60)].max(initial=last)
        return self.span(Span(int(first), int(last), 0))

    @property
    def only_utc_offset(self) -> int | None:
        """The offset from UTC, if the earliest and the latest requests all have the same."""
        utc_offsets = np.unique(np.concatenate([self.earliest, self.latest]) & LOW_HALF)
        return int(utc_offsets[0]) - DAY if len(utc_offsets) == 1 else None

    @property
    def has_a_clock_change(self) -> bool:
        """Whether the offset from UTC changes just once. Servers in several zones would take turns."""
        utc_offsets = np.sort(np.concatenate([self.earliest, self.latest])) & LOW_HALF
        return int(np.count_nonzero(np.diff(utc_offsets))) == 1

    def outside(self, span: Span) -> Ints:
        """Gives the times of the outliers, which a span from `without_outliers` leaves out."""
        firsts, lasts = _times(self.earliest), _times(self.latest)
        return np.concatenate([firsts[firsts < span.first], lasts[lasts > span.last]])

    @property
    def _most_outliers(self) -> int:
        return min(MOST_OUTLIERS, max(self.count // ONE_OUTLIER_IN, int(self.count >= _SHORTEST_LOG)))

    def _outliers(self, inwards: Ints, is_impossible: Mask, usual_silence: int) -> int:
        """Counts the outliers at one end. `inwards` holds the times from that end on, made to ascend."""
        impossible = int(np.count_nonzero(is_impossible))
        outliers = impossible if impossible <= MOST_OUTLIERS and 2 * impossible < self.count else 0
        silences = np.diff(inwards)
        for place in np.flatnonzero(silences[: self._most_outliers] > _LEAST_SILENCE).tolist():
            # Stop at the middle, so as not to meet the other end's outliers.
            neighbours = silences[place + 1 : min(place + 1 + _NEIGHBOURS, self.count // 2)]
            is_cut_off = silences[place] > max(2 * usual_silence, _TIMES_THE_USUAL * neighbours.max(initial=0))
            if is_cut_off and (place < _HANDFUL or silences[place] > _FAR):
                outliers = max(outliers, place + 1)
        return outliers


def slack(seconds: int, mean_gap: float = 0) -> float:
    """Gives the seconds of a span that a log may lack and still be said to cover it.

    That is too little to show in a percentage, or the time that a few requests take to arrive.
    """
    return max(60, seconds / 500, min(3 * mean_gap, seconds / 50))


def unusual_silence(times: Ints, others: Ints, least: float) -> tuple[int, int] | None:
    """Finds the longest gap in ascending `times`. None if their usual pace or the gaps in `others` explain it."""
    gaps, other_gaps = np.diff(times), np.diff(others)
    if len(other_gaps) < _MISSED:
        return None
    place = int(gaps.argmax())
    # A gap that runs from one span into the other does not explain itself.
    other_gaps = other_gaps[int(times[place + 1] == others[0]) : -1 if times[place] == others[-1] else None]
    usual = (gaps.sum() - gaps[place]) / max(1, len(gaps) - 1)
    if gaps[place] <= max(least, _LEAST_SILENCE, _MISSED * usual, 2 * other_gaps.max()):
        return None
    return int(times[place]), int(times[place + 1])


def _times(packed: Ints) -> Ints:
    return (packed >> 32).astype(np.int64)


class Extremes(Aggregator[TimeBounds]):
    """Finds the first and last times."""

    reads = ("time", "clock")

    def empty(self) -> TimeBounds:
        """Gives a state with no times."""
        return TimeBounds()

    def map(self, rows: Rows) -> TimeBounds:
        """Collects the earliest and the latest times of the rows."""
        return TimeBounds.of(rows)

    def merge(self, left: TimeBounds, right: TimeBounds) -> TimeBounds:
        """Keeps the earliest and the latest times of both states."""
        return left + right

    def result(self, state: TimeBounds, keys: Ints) -> Ints:
        """Gives the first and the last time, whatever the keys."""
        span = state.span()
        return np.array([span.first, span.last] if span else [NO_TIME, NO_TIME])

    def columns(self, state: TimeBounds, *, is_final: bool = False) -> dict[str, Ints]:
        """Lists the kept times, with the count of requests repeated on each row."""
        return {"count": np.full(len(state.latest), state.count), "earliest": state.earliest, "latest": state.latest}

    def of_columns(self, columns: Mapping[str, Ints]) -> TimeBounds:
        """Rebuilds the state from that list."""
        return TimeBounds(int(columns["count"].max(initial=0)), columns["earliest"], columns["latest"])
