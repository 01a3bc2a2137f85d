"""Which requests a question is about: conditions on fields, and a range of time."""

import operator
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from aggregators.columns.arrays import Ints, Mask
from aggregators.columns.fields import NO_TIME
from aggregators.columns.moments import Moment, begins_a_month, month_number, month_start, reading, spell
from aggregators.columns.rows import Column, Rows
from aggregators.columns.timestamps import DAY
from aggregators.query.conditions import Condition

PERIODS = frozenset({"minute", "hour", "day", "week", "month", "quarter", "year"})


@dataclass(frozen=True)
class Selection:
    """Selects the requests that pass every condition and fall in a range of time."""

    conditions: tuple[Condition, ...] = ()
    since: Moment | None = None
    #: Exclusive.
    until: Moment | None = None
    #: Another selection that the requests must pass as well.
    outer: "Selection | None" = None
    #: In tables of time, its rows are moved this many seconds later, to line up with those that they are compared with.
    shift: int = 0
    #: It has the command line's conditions already, and takes no `outer`.
    is_whole: bool = False
    #: If it spans whole calendar months, how many. Its rows are then moved by months in place of `shift`.
    months: int = 0

    @property
    def fields(self) -> tuple[str, ...]:
        """The fields that its conditions test."""
        return (
            *(part.field for each in self.conditions for part in each.parts),
            *(self.outer.fields if self.outer else ()),
        )

    def __str__(self) -> str:
        bounds = (("since", self.since), ("until", self.until))
        return " ".join([*map(str, self.conditions), *(f"{word} {spell(moment)}" for word, moment in bounds if moment)])

    def in_words(self, utc_offset: int) -> str:
        """Describes it for a reader, with its times on the log's clock. It is empty if it selects every request."""
        bounds = ((word, moment) for word, moment in (("from", self.since), ("until", self.until)) if moment)
        times = (
            f"{word} {reading(moment.utc(utc_offset), utc_offset)}".removesuffix(" 00:00:00") for word, moment in bounds
        )
        return f"only {' '.join([*map(str, self.conditions), *times])}" if str(self) else ""

    def apply(self, rows: Rows) -> Rows:
        """Keeps the rows that it selects."""
        rows = self.outer.apply(rows) if self.outer else rows
        if self.since or self.until:
            rows = _keep(rows, self._are_in_range(rows))
        for condition in self.conditions:
            rows = _keep(rows, condition.mask(rows))
        return _shifted(rows, self.shift, self.months) if self.shift else rows

    def _are_in_range(self, rows: Rows) -> Mask:
        time, is_in_range = rows["time"], np.not_equal(rows["time"], NO_TIME)
        for moment, compare in ((self.since, operator.ge), (self.until, operator.lt)):
            if moment:
                is_in_range &= compare(time, moment.utc(_utc_offsets(rows) if moment.is_local else 0))
        return is_in_range

    def before(self, end: int, utc_offset: int) -> "Selection":
        """Gives the selection to compare with: the equal span just before, or as many calendar months.

        With no `until`, this selection is taken to last until the Unix time `end`.
        """
        assert self.since
        since = self.since.on(utc_offset)
        length, months = max(1, int((self.until.utc(utc_offset) if self.until else end) - since.utc(utc_offset))), 0
        for offset in (0,) if since.is_local else (0, utc_offset):
            start = since.seconds + offset
            if self.until and begins_a_month(start) and begins_a_month(start + length):
                months = month_number(start + length) - month_number(start)
                length = start - month_start(month_number(start) - months)
                break
        return Selection(self.conditions, since.shifted(-length), since, shift=length, is_whole=True, months=months)

    def reparsed(self, own_fields: Collection[str]) -> "Selection":
        """Parses the conditions again, now that the log's own fields are known.

        `page=/a cache=HIT` becomes two conditions once the log is known to have a field `cache`.
        """
        parts = (
            Condition.parse_all(str(each), own_fields) if each.keys is None else [each] for each in self.conditions
        )
        return replace(self, conditions=tuple(chain.from_iterable(parts)))

    def with_exact_pages(self, is_a_key: Callable[[Condition], bool]) -> "Selection":
        """Makes each list of pages, such as `/cart,/pay`, one key if some page has just that name."""
        meant = tuple(
            each.as_one_key() if each.is_list_of_pages and is_a_key(each) else each for each in self.conditions
        )
        return replace(self, conditions=meant)

    def on(self, utc_offset: int) -> "Selection":
        """Resolves `today` and the like to fixed dates, for a log with this offset from UTC."""
        return replace(
            self, since=self.since and self.since.on(utc_offset), until=self.until and self.until.on(utc_offset)
        )

    def within(self, since: Moment | None, until: Moment | None, utc_offset: int) -> "Selection":
        """Narrows the range of time to these bounds, where they are tighter than its own."""

        def when(moment: Moment) -> int:
            return int(moment.utc(utc_offset))

        since = max(filter(None, (self.since, since)), key=when, default=None)
        return Selection(self.conditions, since, min(filter(None, (self.until, until)), key=when, default=None))

    def may_overlap(self, first: int, last: int) -> bool:
        """Whether it could select a row between these Unix times, at any offset from UTC."""
        too_old = self.since is not None and last < self.since.utc(0) - (DAY if self.since.is_local else 0)
        too_new = self.until is not None and first >= self.until.utc(0) + (DAY if self.until.is_local else 0)
        return not too_old and not too_new and (not self.outer or self.outer.may_overlap(first, last))


class Complement(Selection):
    """Selects the requests of `outer` that fail at least one condition. It has no range of time."""

    def apply(self, rows: Rows) -> Rows:
        """Keeps the rows that a plain selection with these conditions would drop."""
        rows = self.outer.apply(rows) if self.outer else rows
        return _keep(rows, ~np.logical_and.reduce([condition.mask(rows) for condition in self.conditions]))


def _utc_offsets(rows: Rows) -> int | Ints:
    """Gives each row's offset from UTC, or one number if the column is constant, which is quicker to compare with."""
    clock = rows["clock"]
    return int(clock[0]) if rows.height and clock.strides == (0,) else clock.astype(np.int64)


def _keep(rows: Rows, mask: Mask) -> Rows:
    return rows if mask.all() else rows.take(np.flatnonzero(mask))


def _months_later(time: Ints, utc_offset: Ints, months: int) -> tuple[Ints, Ints]:
    """Moves times to the same day of a later month (NO_TIME if it is too short). Also gives that month's start."""
    month = (time + utc_offset).astype("datetime64[s]").astype("datetime64[M]")
    old, new, end = ((month + more).astype("datetime64[s]").astype(np.int64) for more in (0, months, months + 1))
    moved = time + new - old
    return np.where(moved + utc_offset < end, moved, NO_TIME), new - utc_offset


def _shifted(rows: Rows, seconds: int, months: int) -> Rows:
    time, utc_offset, periods = rows["time"].astype(np.int64), rows["clock"], PERIODS - rows.names
    later, later_month = (
        Rows.of(rows.dictionaries.without_transforms(), rows.height, {"time": times, "clock": utc_offset})
        for times in (_months_later(time, utc_offset, months) if months else (time + seconds,) * 2)
    )

    def load(name: str) -> Column:
        if name in periods:
            return (later_month if name in ("month", "quarter", "year") else later)[name]
        return rows.stored(name) if name in rows.names else rows.plain(name)

    # Weekdays and hours of the day keep their own values, and are not derived from the moved times.
    return Rows(rows.dictionaries, rows.height, rows.names | periods | {"weekday", "hour_of_day"}, load)
