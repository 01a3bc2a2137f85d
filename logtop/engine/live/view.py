"""The running aggregators of one selection."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from itertools import filterfalse
from typing import Any

import numpy as np

from aggregators.changes.detector import ChangeDetector
from aggregators.columns.fields import needs_visits, with_sources
from aggregators.columns.pairs import parts_of
from aggregators.columns.rows import Rows
from aggregators.measures.contract import Aggregator
from aggregators.query.diagnosis import FilterDiagnosis
from aggregators.query.reduction import Mapper, Reduction
from aggregators.query.selection import Complement, Selection
from logtop.engine.live.visit_tracker import VisitChange
from logtop.engine.memory import size_of_arrays
from logtop.engine.summary import Summary
from logtop.parse.pipeline import WORKERS
from logtop.store.columns import stays_text
from logtop.store.row_buffer import RowBuffer

_MOST_AGGREGATORS = 80
#: Fewer rows than this are not worth handing to other threads.
ROWS_TO_SPREAD = 20_000
_BATCH_ROWS = 1 << 20


class View:
    """The counts of the kept rows that a selection lets through. Each aggregator reads on from its own place."""

    def __init__(self, selection: Selection, buffer: RowBuffer, spread: Mapper) -> None:
        self.selection = selection
        self.reduction = Reduction(buffer.dictionaries)
        #: The end of the buffer when a snapshot with these totals was last read.
        self.answered_at: dict[tuple[str, ...], int] = {}
        self._buffer, self._spread = buffer, spread
        #: The next row for each aggregator, the least recently needed first.
        self._cursors: dict[Aggregator[Any], int] = {}
        #: Those that are fed every row as it comes, and never let go.
        self._standing: set[Aggregator[Any]] = set()
        self._is_about_visits: dict[Aggregator[Any], bool] = {}
        self._failures: dict[Aggregator[Any], Exception] = {}
        #: Those that began after rows had been dropped, each with how many segments had been.
        self._partial: dict[Aggregator[Any], int] = {}
        #: How many of the buffer's dropped segments the cursors allow for.
        self._drops_seen = 0
        self._misses, self._missed_until = FilterDiagnosis(), 0
        #: What has been counted of the buffer's first rows, and the aggregators that have had their turn at it.
        self._summary: Summary | None = None
        self._summarised: set[Aggregator[Any]] = set()
        #: The rows that it leaves out, while those are being counted.
        self._rest: View | None = None
        #: Its size when that was last measured, and the rows counted since; or enough of them, if it has new states.
        self._size = self._unmeasured_rows = 0
        #: Its last replay paused, so someone may be back for the rest.
        self.is_unfinished = False

    @property
    def size(self) -> int:
        """Roughly how many bytes its counts take. Measuring is slow, so it is not done again for a few new rows."""
        if self._unmeasured_rows >= ROWS_TO_SPREAD:
            self._size, self._unmeasured_rows = size_of_arrays(list(self.reduction.states.values())), 0
        return self._size + (self._rest.size if self._rest else 0)

    def close(self) -> None:
        """Frees its counts now. It may be part of a cycle, which would keep them until the next full collection."""
        self.reduction.states.clear()
        self._failures.clear()
        self._rest = None

    @cached_property
    def detector(self) -> ChangeDetector:
        """Its change detector. It is made only when needed, since the two refer to each other and are freed late."""
        return ChangeDetector(self, lambda part: self._buffer.replay(replace(part, outer=self.selection)))

    def begin_with(self, summary: Summary, standing: list[Aggregator[Any]]) -> None:
        """Takes its first counts from a summary. The buffer must hold just the rows that the summary covers."""
        self._summary, standing = summary, list(filterfalse(self._needs_visits, standing))
        self.catch_up(standing)
        self._standing.update(standing)

    def need(self, aggregators: list[Aggregator[Any]]) -> None:
        """Gives each a place in the buffer, and lets go of those that have long been unused."""
        lost_until, self._drops_seen = (
            max(self._buffer.dropped[self._drops_seen :], default=0),
            len(self._buffer.dropped),
        )
        for aggregator in [aggregator for aggregator, cursor in self._cursors.items() if cursor < lost_until]:
            self.release(aggregator)  # it can no longer be made whole, so it begins again on what is kept
        self._take_from_the_summary([each for each in aggregators if each not in self._cursors])
        for aggregator in aggregators:
            self._unmeasured_rows += 0 if self._cursors.get(aggregator) else ROWS_TO_SPREAD
            if aggregator not in self._cursors and self._buffer.dropped:
                self._partial[aggregator] = len(self._buffer.dropped)
            self._cursors[aggregator] = self._cursors.pop(aggregator, 0)
        for aggregator in list(self._cursors)[: -max(_MOST_AGGREGATORS, len(aggregators))]:
            if aggregator not in self._standing:
                self.release(aggregator)

    def align(self, aggregators: list[Aggregator[Any]]) -> None:
        """All figures of one table must be of the same rows, so if some have begun on fewer, all begin again."""
        self.need(aggregators)
        for dimension in {each.dimension for each in aggregators if each in self._partial}:
            group = [
                each
                for each in aggregators
                if each.dimension == dimension and (dimension or each not in self._standing)
            ]
            if len({self._partial.get(each) for each in group}) > 1:
                self._summarised.update(group)
                for each in group:
                    self.release(each)

    def _take_from_the_summary(self, aggregators: list[Aggregator[Any]]) -> None:
        if not (summary := self._summary) or max(self._buffer.dropped, default=0) > summary.height:
            return
        new = [each for each in aggregators if each not in self._summarised]
        self._summarised.update(new)
        for aggregator, state in zip(new, self._spread(summary.state, new), strict=True):
            if state is not None:
                self.reduction.states[aggregator], self._cursors[aggregator] = state, summary.height

    def release(self, aggregator: Aggregator[Any]) -> None:
        """Stops counting for it, and frees its state."""
        self._cursors.pop(aggregator, None)
        self._is_about_visits.pop(aggregator, None)
        self._partial.pop(aggregator, None)
        self.reduction.forget(aggregator)
        self._unmeasured_rows += ROWS_TO_SPREAD

    def revise_visits(self, change: VisitChange | None) -> None:
        """Counts new rows in the aggregators that depend on visits, and mends what those rows changed in earlier ones.

        An aggregator that cannot be mended so is released, and counts afresh when it is next needed.
        """
        derivations = self._buffer.dictionaries.derivations
        if needs_visits(self.selection.fields, derivations):
            self._misses, self._missed_until = FilterDiagnosis(), 0
        for aggregator in (theirs := list(filter(self._needs_visits, self._cursors))):
            if not change or self._cursors[aggregator] != change.first_row or aggregator in self._failures:
                self.release(aggregator)
        groups: dict[frozenset[str], list[Aggregator[Any]]] = {}
        for aggregator in filter(self._cursors.__contains__, theirs):
            names = (part for name in (*aggregator.fields, *self.selection.fields) for part in parts_of(name))
            read = frozenset(name for name in names if needs_visits([name], derivations))
            groups.setdefault(read, []).append(aggregator)
        for read, group in groups.items():
            assert change
            rows = change.gone_and_come(self.selection, read)
            for aggregator in group:
                state = None
                with suppress(OverflowError):  # counting afresh will tell of it
                    state = rows and aggregator.revised(
                        self.reduction.state(aggregator),
                        *(each.take(np.flatnonzero(aggregator.counts(each))) for each in rows),
                    )
                if state is None:
                    self.release(aggregator)
                else:
                    self.reduction.states[aggregator], self._cursors[aggregator] = state, self._buffer.end_row
        self._unmeasured_rows += change.new_rows.height if change and groups else 0

    def _needs_visits(self, aggregator: Aggregator[Any]) -> bool:
        if aggregator not in self._is_about_visits:
            fields = (*aggregator.fields, *self.selection.fields)
            self._is_about_visits[aggregator] = needs_visits(fields, self._buffer.dictionaries.derivations)
        return self._is_about_visits[aggregator]

    def keep_up(self, standing: list[Aggregator[Any]], first_row: int) -> None:
        """Counts the rows from `first_row` on, in `standing` and in all others that had got that far.

        A field that turns up late brings new ones, which must have the earlier rows too.
        """
        new = [each for each in filterfalse(self._needs_visits, standing) if each not in self._standing]
        if new and not self._buffer.dropped:
            self.need(new)
            self._standing.update(new)
            self._replay(new, lambda: False)
        elif totals := [each for each in new if not each.dimension]:
            # Rows that lacked a field add nothing to its total. They would have a row in a table.
            self._standing.update(totals)
            self._cursors |= dict.fromkeys(totals, first_row)
        in_step = [aggregator for aggregator, cursor in self._cursors.items() if cursor == first_row]
        self._replay(list(filterfalse(self._needs_visits, in_step)), lambda: False)

    def misses(self, should_pause: Callable[[], bool]) -> FilterDiagnosis | None:
        """Counts what each condition passes by itself, to explain an empty view. Returns None if it paused."""
        for rows, end_row in self._buffer.selected(Selection(outer=self.selection.outer), self._missed_until):
            self._missed_until = end_row
            self._misses += FilterDiagnosis.of(self.selection, rows) if rows else FilterDiagnosis()
            if self._missed_until < self._buffer.end_row and should_pause():
                return None
        return self._misses

    def is_partial(self, aggregators: Iterable[Aggregator[Any]], utc_offset: int) -> bool:
        """Whether some began after rows had been dropped that the selection may have let through."""
        since = self.selection.since
        return not self._partial.keys().isdisjoint(aggregators) and (
            not since or since.utc(utc_offset) <= (self._buffer.whole_after or 0)
        )

    def rows_behind(self, aggregators: Iterable[Aggregator[Any]]) -> int:
        """Returns how many rows the least advanced of these aggregators has yet to count."""
        return self._buffer.end_row - min(
            (self._cursors.get(aggregator, 0) for aggregator in aggregators), default=self._buffer.end_row
        )

    def catch_up(self, aggregators: list[Aggregator[Any]], should_pause: Callable[[], bool] = lambda: False) -> bool:
        """Counts the rows that these aggregators lack. Returns False if it paused, and the next call then goes on.

        Raises what any of them has failed with, now or earlier.
        """
        self.need(aggregators)
        is_done = self._replay(aggregators, should_pause)
        self.is_unfinished = not is_done
        if failed := next((each for each in aggregators if each in self._failures), None):
            raise self._failures[failed]
        return is_done

    def subtract_from(
        self, whole: "View", aggregators: list[Aggregator[Any]], should_pause: Callable[[], bool]
    ) -> bool:
        """Begins new sums as those of `whole` less the rows that this view leaves out, if those are the fewer.

        `whole` must select what this view's `outer` does. False if it paused.
        """
        buffer, selection = self._buffer, self.selection
        wanted = [each for each in aggregators if each.can_subtract and not self._cursors.get(each)]
        wanted = [each for each in wanted if whole.is_up_to_date(each) and not self._needs_visits(each)]
        if not wanted or buffer.dropped or selection.since or selection.until or not selection.conditions:
            return True
        if not self._rest:
            if self.likely_rows * 2 <= self._likely(Selection(outer=selection.outer)):
                return True
            self._rest = View(Complement(selection.conditions, outer=selection.outer), buffer, self._spread)
        if not self._rest.catch_up(wanted, should_pause):
            return False
        self.need(wanted)
        for each in wanted:
            self.reduction.states[each] = each.without(whole.reduction.state(each), self._rest.reduction.state(each))
            self._cursors[each] = buffer.end_row
        self._rest = None
        return True

    @cached_property
    def likely_rows(self) -> float:
        """Estimates how many rows it selects. This only chooses how to count them."""
        return self._likely(self.selection)

    def _likely(self, selection: Selection) -> float:
        segments = self._buffer.segments
        samples = [each.rows().take(slice(None, None, 101)) for each in segments[::-1][:: len(segments) // 3 + 1]]
        share = sum(selection.apply(rows).height for rows in samples) / max(1, sum(rows.height for rows in samples))
        return share * self._buffer.end_row

    def stay_within(self, rows: int) -> None:
        """Catches up if it has fallen this many rows behind, while nobody is asking about it."""
        aggregators = list(filterfalse(self._needs_visits, self._cursors))
        if rows < self.rows_behind(aggregators) < 4 * rows:  # more is a replay, which must be able to pause
            self.need(aggregators)
            self._replay(aggregators, lambda: False)

    def is_up_to_date(self, aggregator: Aggregator[Any]) -> bool:
        """Whether this aggregator has counted every row without failing."""
        return self._cursors.get(aggregator) == self._buffer.end_row and aggregator not in self._failures

    def _replay(self, aggregators: list[Aggregator[Any]], should_pause: Callable[[], bool]) -> bool:
        for cursor in sorted(
            {self._cursors[aggregator] for aggregator in aggregators} - {self._buffer.end_row}, reverse=True
        ):
            group = [aggregator for aggregator in aggregators if self._cursors[aggregator] == cursor]
            spread = self._spread if self._buffer.end_row - cursor >= _BATCH_ROWS else map
            batch: list[Rows] = []
            for rows, end_row in self._buffer.selected(self.selection, cursor, spread):
                batch += [rows] if rows else []
                is_last, is_pausing = end_row == self._buffer.segments[-1].end_row, should_pause()
                if is_last or is_pausing or sum(part.height for part in batch) >= _BATCH_ROWS:
                    if batch:
                        self._count(group, batch)
                    batch = []
                    self._cursors |= dict.fromkeys(group, end_row)
                    if is_pausing and not is_last:
                        return False
            self._cursors |= dict.fromkeys(group, self._buffer.end_row)
        return True

    def _count(self, aggregators: list[Aggregator[Any]], batch: list[Rows]) -> None:
        height = sum(rows.height for rows in batch)
        self._unmeasured_rows += height
        spread = self._spread if height >= ROWS_TO_SPREAD else map
        if len(batch) > 1 and height < ROWS_TO_SPREAD * len(batch):
            # Small parts are quicker to count together. But text may be huge, and would be unpacked all at once.
            if of_text := [each for each in aggregators if self._may_read_text(each, batch)]:
                self._map_and_merge(of_text, batch, spread)
            step = -(-len(batch) // WORKERS) if height >= ROWS_TO_SPREAD else len(batch)
            batch = [Rows.concat(batch[start : start + step]) for start in range(0, len(batch), step)]
            aggregators = [each for each in aggregators if each not in of_text]
        self._map_and_merge(aggregators, batch, spread)

    def _map_and_merge(self, aggregators: list[Aggregator[Any]], batch: list[Rows], spread: Mapper) -> None:
        def mapped(rows: Rows) -> dict[Aggregator[Any], Any]:
            states = {}
            for aggregator in filterfalse(self._failures.__contains__, aggregators):
                with self._noting_failure(aggregator):
                    states[aggregator] = aggregator.map(rows)
            return states

        def merge(aggregator: Aggregator[Any]) -> None:
            with self._noting_failure(aggregator):
                for states in parts if aggregator not in self._failures else ():
                    self.reduction.merge({aggregator: states.pop(aggregator)})

        # All aggregators map some rows on one thread, while the columns that they share are in its cache.
        parts = list(spread(mapped, batch))
        list(spread(merge, aggregators))

    def _may_read_text(self, aggregator: Aggregator[Any], batch: list[Rows]) -> bool:
        dictionaries = self._buffer.dictionaries
        names = {part for name in aggregator.fields for part in parts_of(name)}
        # A field of visits is looked up, and a segment keeps which rows are page views, so neither needs its sources.
        names = {"_visit" if needs_visits([name], dictionaries.derivations) else name for name in names}
        is_known = "_is_view" not in dictionaries.transforms and all("_is_view" in rows.names for rows in batch)
        read = with_sources(names, dictionaries.derivations, known=["_is_view"] * is_known)
        return any(map(stays_text, read & batch[0].names))

    @contextmanager
    def _noting_failure(self, aggregator: Aggregator[Any]) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # such as a sum past 64 bits, which spoils only the queries that ask for it
            self._failures[aggregator] = error
