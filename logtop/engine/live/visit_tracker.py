"""The visits of a watch. They are formed only once something asks about them, and are then kept up to date."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, replace
from threading import Lock

import numpy as np

from aggregators.columns.arrays import LOW_HALF, Ints, distinct, extent, grown, run_starts
from aggregators.columns.fields import NEIGHBOURS, field_named, with_sources
from aggregators.columns.moments import Moment
from aggregators.columns.rows import Rows
from aggregators.columns.visit_table import Paths
from aggregators.columns.visits import VisitRule, Visits
from aggregators.measures.pair_sets import RUN_RATIO
from aggregators.query.selection import Selection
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

    def gone_and_come(self, selection: Selection, fields: Collection[str]) -> tuple[Rows, Rows] | None:
        """Gives the selected rows to take out of a count that reads these fields of visits, and those to put in.

        A row in which they have changed is among both. It gives None if it cannot tell which those are.
        """
        if (old := self._old_rows(with_sources(fields, self.buffer.dictionaries.derivations))) is None:
            return None
        was, now = old.with_visits(self.before), old.with_visits(self.after)
        is_changed = np.logical_or.reduce([was.plain(name) != now.plain(name) for name in fields])
        gone, come = (selection.apply(rows.take(np.flatnonzero(is_changed))) for rows in (was, now))
        return gone, Rows.concat([come, selection.apply(self.new_rows.with_visits(self.after))])

    def _old_rows(self, fields: Collection[str]) -> Rows | None:
        """Finds the earlier rows in which these fields may have changed."""
        before, after, new = self.before, self.after, self.new_visits
        if len(new.views) and not NEIGHBOURS.keys().isdisjoint(fields):
            return None
        if not len(new.views):
            return self.new_rows.take(slice(0))
        # For each visitor, the time from which its rows may have changed. That is usually its first new page view's.
        visitors, since = new.visitors[is_first := run_starts(new.visitors)], new.starts[is_first].astype(np.int64)
        now = after.places_of(before.visitors, before.starts, before.start_ms, np.ones(len(before.views), np.bool_))
        was, is_altered = np.arange(len(now)) + 1, np.zeros(len(now), np.bool_)
        for name in {"number", *(field_named(each).attribute for each in fields), *({"returning"} & {*fields})} - {""}:
            is_altered |= before.at(name, was) != after.at(name, now)
        np.minimum.at(since, visitors.searchsorted(before.visitors[is_altered]), before.starts[is_altered])
        if "_first_place" in fields:  # which is of all of a visitor's rows
            old, now = before.first_places(visitors), after.first_places(visitors)
            names = (name for each in fields if (name := field_named(each).attribute).startswith("entry."))
            is_altered = np.logical_or.reduce([before.at(name, old) != after.at(name, now) for name in names])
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
    """Adds a buffer's new page views to its visits, at a cost that depends on their visitors and not on all.

    The buffer's dictionaries get the whole table from it when they need that, as when a new query counts all rows.
    """

    def __init__(self, buffer: RowBuffer, rule: VisitRule) -> None:
        self.buffer, self.rule = buffer, rule
        #: The tables get shorter and newer. A visitor's visits are those in the last one that has the visitor.
        self._tables, self._lock = [Visits.none(rule)], Lock()
        self._is_whole = False
        self._paths: Paths | None = None
        self._last_number = self._next_row = self._settled_row = 0
        self._parts: list[Visits] = []
        #: For each visitor, how far the time of its oldest request is below LOW_HALF.
        self._oldest: Ints = np.zeros(0, np.uint32)
        buffer.dictionaries.find_visits, buffer.numbers_rows = self._whole, rule.has_paths

    def read_on(self, should_pause: Callable[[], bool]) -> bool:
        """Collects the new page views. Returns False if it paused."""
        for rows, end_row in self.buffer.selected(Selection(), self._next_row):
            self._next_row = end_row
            if rows:
                self._parts.append(Visits.of(rows, self.rule))
                self._note_times(rows)
            if self._next_row < self.buffer.end_row and should_pause():
                return False
        return True

    @property
    def has_news(self) -> bool:
        """Whether rows have been collected since the last `settle`."""
        return self._next_row > self._settled_row

    def settle(self) -> VisitChange | None:
        """Joins the collected page views to the visits. Returns what that changed, unless it was too much to follow."""
        buffer, first_row, self._settled_row = self.buffer, self._settled_row, self._next_row
        new, self._parts = Visits.joined([Visits.none(self.rule), *self._parts], buffer.dictionaries, None), []
        if new.paths:
            self._paths = new.paths.after(self._paths)
        is_revised = first_row and buffer.end_row - first_row <= _MOST_REVISED
        rows = Rows.concat(parts) if is_revised and (parts := list(buffer.replay(Selection(), first_row))) else None
        new, before = replace(new, paths=None), self._of_visitors(distinct(rows["visitor"] if rows else new.visitors))
        after = Visits.joined([before, new], buffer.dictionaries, self._last_number)
        self._last_number = max(self._last_number, int(after.numbers.max(initial=0)))
        self._add(after.of_visitors(distinct(new.visitors)) if rows else after)
        if not rows or rows.height < buffer.end_row - first_row:  # some were dropped already
            return None
        return VisitChange(buffer, first_row, rows, before, after, new, self._oldest)

    def _note_times(self, rows: Rows) -> None:
        if self.rule.attributes:
            self._oldest = grown(self._oldest, extent(rows["visitor"]))
            np.maximum.at(self._oldest, rows["visitor"], ~rows["time"].astype(np.uint32))

    def _of_visitors(self, visitors: Ints) -> Visits:
        return _newest(table.of_visitors(visitors) for table in self._tables)

    def _add(self, table: Visits) -> None:
        self._is_whole &= not len(table.views)
        while self._tables and len(self._tables[-1].views) <= RUN_RATIO * len(table.views):
            table = self._tables.pop().updated(table)
        self._tables += [table] if len(table.views) or not self._tables else []

    def _whole(self) -> Visits:
        with self._lock:
            if not self._is_whole:
                table = _newest(self._tables)
                # Lines are seldom late by a whole gap. The latest few visits may be dated wrongly.
                latest = int(np.quantile(table.ends, 0.999, method="lower")) if len(table.ends) else 0
                self._tables = [replace(table, paths=self._paths, closed_before=latest - 2 * table.gap)]
                self._is_whole = True
            return self._tables[0]


def _newest(tables: Iterable[Visits]) -> Visits:
    """Makes one table of some that get newer."""
    *older, table = tables
    for each in reversed(older):
        table = each.updated(table)
    return table
