"""The visits of a watch. They are formed only once something asks about them, and are then kept up to date."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import islice

import numpy as np

from aggregators.columns.arrays import LOW_HALF, Ints, distinct, extent, grown, run_starts
from aggregators.columns.fields import FIRST_VISIT, NEIGHBOURS, field_named, with_sources
from aggregators.columns.moments import Moment
from aggregators.columns.rows import Rows
from aggregators.columns.visit_table import Paths
from aggregators.columns.visits import VisitRule, Visits
from aggregators.measures.pair_sets import RUN_RATIO
from aggregators.query.reduction import Mapper
from aggregators.query.selection import Selection
from logtop.parse.pipeline import WORKERS
from logtop.store.row_buffer import RowBuffer

#: With more new or changed rows than this, counting afresh is as quick as revising the counts, and it can pause.
_MOST_REVISED = 200_000


@dataclass(frozen=True)
class VisitChange:
    """The rows that a watch has gained, and what they did to the visits of their visitors."""

    buffer: RowBuffer
    #: The number of the first new row.
    first_row: int
    new_rows: Rows
    #: All visits of those visitors, without and with the new rows; and those that the new rows make by themselves.
    before: Visits
    after: Visits
    new_visits: Visits
    #: As in `VisitTracker`.
    oldest: Ints
    #: Kept for all the views that read the same fields.
    _changed_rows: dict[frozenset[str], list[Rows] | None] = field(default_factory=dict)

    def gone_and_come(self, selection: Selection, fields: frozenset[str]) -> tuple[Rows, Rows] | None:
        """Gives the selected rows to take out of a count that reads these fields of visits, and those to put in.

        A row in which they have changed is among both. It gives None if it cannot tell which those are.
        """
        if fields not in self._changed_rows:
            self._changed_rows[fields] = self._rows_that_changed(fields)
        if (changed := self._changed_rows[fields]) is None:
            return None
        gone, come = map(selection.apply, changed)
        return gone, Rows.concat([come, selection.apply(self.new_rows.with_visits(self.after))])

    def _rows_that_changed(self, fields: Collection[str]) -> list[Rows] | None:
        """Gives the earlier rows in which these fields have changed, as they were and as they are."""
        if (old := self._old_rows(with_sources(fields, self.buffer.dictionaries.derivations))) is None:
            return None
        was, now = old.with_visits(self.before), old.with_visits(self.after)
        changed = np.flatnonzero(np.logical_or.reduce([was.plain(name) != now.plain(name) for name in fields]))
        return [was.take(changed), now.take(changed)]

    def _old_rows(self, fields: Collection[str]) -> Rows | None:
        """Finds the earlier rows in which these fields may have changed."""
        before, after, new = self.before, self.after, self.new_visits
        if len(new.views) and not NEIGHBOURS.keys().isdisjoint(fields):
            return None
        if not len(new.views):
            return self.new_rows.take(slice(0))
        assert before.changed is not None
        # For each visitor, the time from which its rows may have changed. That is usually its first new page view's.
        visitors, since = new.visitors[is_first := run_starts(new.visitors)], new.starts[is_first].astype(np.int64)
        old = np.flatnonzero(np.isin(before.numbers, before.changed, kind="table") | run_starts(before.visitors))
        was, now = before.numbers[old], after.numbers_of(before.visitors[old], before.starts[old], before.start_ms[old])
        is_altered = was != now
        for name in {*(field_named(each).attribute for each in fields), *({"returning"} & {*fields})} - {""}:
            is_altered |= before.at(name, was) != after.at(name, now)
        np.minimum.at(since, visitors.searchsorted(before.visitors[old[is_altered]]), before.starts[old[is_altered]])
        if FIRST_VISIT in fields:  # which is of all of a visitor's rows
            was, now = before.first_numbers(visitors), after.first_numbers(visitors)
            names = (name for each in fields if (name := field_named(each).attribute).startswith("entry."))
            is_altered = np.logical_or.reduce([before.at(name, was) != after.at(name, now) for name in names])
            since[is_altered] = LOW_HALF - self.oldest[visitors[is_altered]].astype(np.int64)
        return self._rows_since(visitors, since)

    def _rows_since(self, visitors: Ints, since: Ints) -> Rows | None:
        buffer, earliest, parts = self.buffer, int(since.min()), []
        if buffer.whole_after is not None and buffer.whole_after >= earliest:
            return None
        limits = np.full(extent(visitors) + 1, LOW_HALF, np.uint32)
        limits[visitors] = since
        period = Selection(since=Moment(earliest))
        for segment in buffer.segments:
            is_in_reach = not earliest or (segment.span and period.may_overlap(segment.span.first, segment.span.last))
            if is_in_reach and segment.first_row < self.first_row:
                rows = segment.rows_to_count().take(slice(self.first_row - segment.first_row))
                parts.append(rows.take(np.flatnonzero(rows["time"] >= limits.take(rows["visitor"], mode="clip"))))
        rows = Rows.concat([each for each in parts if each.height] or [self.new_rows.take(slice(0))])
        return rows if rows.height <= _MOST_REVISED else None


class VisitTracker:
    """The `VisitLookup` of a buffer. It adds new page views at a cost that depends only on their visitors."""

    def __init__(self, buffer: RowBuffer, rule: VisitRule, spread: Mapper) -> None:
        self.buffer, self.rule, self._spread = buffer, rule, spread
        self.paths: Paths | None = None
        self.closed_before = 0
        #: The tables get shorter and newer. A visitor's visits are those in the last one that has the visitor.
        self._tables = [Visits.none(rule)]
        #: Each of these columns is indexed by a visit's number.
        self._facts: dict[str, Ints] = {name: grown(each, 1) for name, each in self._tables[0].facts().items()}
        self._last_number = self._next_row = self._settled_row = 0
        self._parts: list[Visits] = []
        #: For each visitor, how far the time of its oldest request is below LOW_HALF.
        self._oldest: Ints = np.zeros(0, np.uint32)
        buffer.dictionaries.visits, buffer.numbers_rows = self, rule.has_paths
        self._forget_from(0)

    def numbers_of(self, visitors: Ints, times: Ints, milliseconds: Ints) -> Ints:
        """Finds the visit of each request."""
        return reduce(_overlaid, (table.numbers_of(visitors, times, milliseconds) for table in self._tables))

    def first_numbers(self, visitors: Ints) -> Ints:
        """Finds the first visit of each visitor."""
        return reduce(_overlaid, (table.first_numbers(visitors) for table in self._tables))

    def at(self, name: str, numbers: Ints) -> Ints:
        """Gives one of the facts of these visits."""
        return self._facts[name].take(numbers)

    def read_on(self, should_pause: Callable[[], bool]) -> bool:
        """Collects the new page views. Returns False if it paused."""
        unread = self.buffer.selected(Selection(), self._next_row)
        while some := list(islice(unread, WORKERS)):
            batches = [rows for rows, _ in some if rows]
            spread = self._spread if some[-1][1] - self._next_row > _MOST_REVISED else map
            self._parts += spread(lambda rows: Visits.of(rows, self.rule), batches)
            for rows in batches if self.rule.attributes else ():
                self._oldest = grown(self._oldest, extent(rows["visitor"]))
                np.maximum.at(self._oldest, rows["visitor"], ~rows["time"].astype(np.uint32))
            self._next_row = some[-1][1]
            if self._next_row < self.buffer.end_row and should_pause():
                return False
        return True

    @property
    def has_news(self) -> bool:
        """Whether rows have been collected since the last `settle`."""
        return self._next_row > self._settled_row

    @property
    def is_near(self) -> bool:
        """Whether it would be quick to bring it up to date."""
        return self.buffer.end_row - self._settled_row <= _MOST_REVISED

    def settle(self) -> VisitChange | None:
        """Joins the collected page views to the visits. Returns what that changed, unless it was too much to follow."""
        buffer, first_row, self._settled_row = self.buffer, self._settled_row, self._next_row
        new, self._parts = Visits.stacked([Visits.none(self.rule), *self._parts]), []
        if new.paths:
            self.paths = new.paths.after(self.paths)
        is_revised = first_row and buffer.end_row - first_row <= _MOST_REVISED
        rows = Rows.concat(parts) if is_revised and (parts := list(buffer.replay(Selection(), first_row))) else None
        new, before = replace(new, paths=None), self._of_visitors(distinct(rows["visitor"] if rows else new.visitors))
        after = Visits.joined([before, new], buffer.dictionaries, self._last_number)
        if len(new.views):
            self._add(after.of_visitors(distinct(new.visitors)) if rows else after)
            # A request can only join a visit through an earlier page view, or see its visit take another's number.
            renumbered = before.starts[~np.isin(before.numbers, after.numbers, kind="table")]
            self._forget_from(int(np.append(new.starts, renumbered).min()))
        if not rows or rows.height < buffer.end_row - first_row:  # some were dropped already
            return None
        new = Visits.joined([new], buffer.dictionaries, None)
        changed = distinct(after.numbers_of(new.visitors, new.starts, new.start_ms))
        is_changed = np.isin(after.numbers_of(before.visitors, before.starts, before.start_ms), changed, kind="table")
        before, after = replace(before, changed=before.numbers[is_changed]), replace(after, changed=changed)
        return VisitChange(buffer, first_row, rows, before, after, new, self._oldest)

    def _of_visitors(self, visitors: Ints) -> Visits:
        return _newest(table.of_visitors(visitors) for table in self._tables)

    def _add(self, table: Visits) -> None:
        self._last_number = max(self._last_number, int(table.numbers.max()))
        for name, column in table.facts().items():
            self._facts[name] = grown(self._facts[name], self._last_number + 1)
            self._facts[name][table.numbers] = column
        # Lines are seldom late by a whole gap. The latest few visits may be dated wrongly.
        ends = self._facts["end"][self._last_number : 0 : -(self._last_number // 10_000 + 1)]
        self.closed_before = max(0, int(np.quantile(ends, 0.999, method="lower")) - 2 * table.gap)
        while self._tables and len(self._tables[-1].views) <= RUN_RATIO * len(table.views):
            table = older.updated(table) if len((older := self._tables.pop()).views) else table
        self._tables.append(table)

    def _forget_from(self, time: int) -> None:
        """Makes the requests from this time on look up their visits again."""
        for segment in self.buffer.segments:
            if not segment.span or segment.span.last >= time:
                segment.forget_visits()


def _overlaid(older: Ints, newer: Ints) -> Ints:
    """A request that is in a visit stays in one, so a newer table that has none for it does not have its visitor."""
    return np.where(newer, newer, older)


def _newest(tables: Iterable[Visits]) -> Visits:
    """Makes one table of some that get newer."""
    *older, table = tables
    for each in reversed(older):
        table = each.updated(table)
    return table
