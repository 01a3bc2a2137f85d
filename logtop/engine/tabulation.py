"""The counting of a run that has an end. Requests wait, if they must, until their visits are known."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from aggregators.columns.dictionaries import Dictionaries
from aggregators.columns.fields import MILLISECOND, ROW, field_named
from aggregators.columns.pairs import parts_of
from aggregators.columns.rows import Rows
from aggregators.columns.timestamps import LATEST
from aggregators.columns.visits import Visits
from aggregators.measures.contract import Aggregator
from aggregators.measures.spans import Span
from aggregators.query.query import Query, Snapshot
from aggregators.query.reduction import Mapper, Partials, Reduction, map_rows
from logtop.engine.plan import Plan
from logtop.errors import InputError
from logtop.parse.batches import RecordBatch
from logtop.store.row_buffer import Budget, RowBuffer

_NO_LIMIT = 1 << 62


@dataclass(frozen=True)
class Mapped:
    """What a worker made of one batch. The lists have an entry for the selection, and one for any baseline."""

    counts: list[Partials]
    waiting: list[Rows]
    visits: Visits | None


class Tabulation:
    """Counts a run that has an end: its selection, and the earlier span of --compare."""

    def __init__(self, plan: Plan, dictionaries: Dictionaries) -> None:
        self.plan, self.dictionaries = plan, dictionaries
        self.sides = [Reduction(dictionaries) for _ in range(2 if plan.baseline else 1)]
        #: The waiting rows have been through the transforms.
        self._plain = dictionaries.without_transforms()
        self.waiting = [RowBuffer(self._plain, Budget(spill=_NO_LIMIT)) for _ in self.sides]
        self.visits: list[Visits] = []

    def map(self, batch: RecordBatch, selected: Rows) -> Mapped:
        """Counts one batch by itself. Several threads may call it at once."""
        options, aggregators = self.plan.options, self.plan.aggregators(batch.fields)
        sides = [selected, *([options.early(baseline).apply(batch.rows)] if (baseline := self.plan.baseline) else [])]
        if not self.plan.needs_visits:
            return Mapped([map_rows(aggregators, rows) for rows in sides], [], None)
        late = self._late(aggregators)
        counts, waiting = list[Partials](), []
        for rows in sides:
            waits = self.plan.may_be_in_a_visit(rows)
            others = options.late_selection.apply(rows.take(np.flatnonzero(~waits)))
            counts.append({**map_rows(set(aggregators) - set(late), rows), **map_rows(late, others)})
            waiting.append(self._needed_columns(rows, np.flatnonzero(waits), late))
        return Mapped(counts, waiting, Visits.of(batch.rows, self.plan.visit_rule))

    def merge(self, mapped: Mapped) -> None:
        """Adds what `map` made of one batch."""
        for reduction, counts in zip(self.sides, mapped.counts, strict=True):
            reduction.merge(counts)
        for side, rows in enumerate(mapped.waiting):
            self.hold(side, rows)
        self.visits += [mapped.visits] if mapped.visits else []

    def hold(self, side: int, rows: Rows) -> None:
        """Keeps rows until the visits are known. Raises InputError if there is no room for them."""
        (buffer := self.waiting[side]).append(Rows(self._plain, rows.height, rows.names, rows.stored))
        buffer.keep_to_budget(None)
        if buffer.dropped:
            raise InputError(f"{buffer.budget.folder} has no room for the requests of these visits. Set TMPDIR.")

    def joined_visits(self) -> Visits:
        """Forms the visits of all that has been merged."""
        return Visits.joined([Visits.none(self.plan.visit_rule), *self.visits], self.dictionaries)

    def finish_visits(self, query: Query, spread: Mapper) -> None:
        """Forms the visits and counts the rows that waited for them. Every page view must have been merged."""
        if not self.plan.needs_visits:
            return
        self._plain.visits, self.visits = replace(self.joined_visits(), closed_before=LATEST), []
        work = partial(self._count_waiting, self._late(query.aggregators()))
        for side, buffer in zip(self.sides, self.waiting, strict=True):
            segments = buffer.drain()
            while some := [rows for _, rows in zip(range(4), segments, strict=False)]:
                side.merge_all(list(spread(work, some)), spread)

    def snapshot(self, query: Query, log: Span | None, spread: Mapper) -> Snapshot:
        """Returns the figures for a query, once everything has been merged."""
        return self.sides[0].snapshot(query, next(iter(self.sides[1:]), None), spread=spread, log=log)

    def _count_waiting(self, aggregators: Sequence[Aggregator[Any]], rows: Rows) -> Partials:
        return map_rows(aggregators, self.plan.options.late_selection.apply(rows))

    def _late(self, aggregators: Iterable[Aggregator[Any]]) -> list[Aggregator[Any]]:
        options = self.plan.options
        return [each for each in aggregators if options.late_selection.conditions or options.needs_visits(each.fields)]

    def _needed_columns(self, rows: Rows, places: np.ndarray, aggregators: Iterable[Aggregator[Any]]) -> Rows:
        """Some rows, with what these aggregators read, but for what follows from the visits."""
        options = self.plan.options
        read = (name for each in aggregators for field in each.fields for name in parts_of(field))
        names = {"visitor", "time", MILLISECOND, "_is_view", ROW, *read, *options.late_selection.fields} - {"_viewer"}
        names = {name for name in names if name in rows.names or not options.needs_visits([name])}
        # An amount that the log lacks must stay absent.
        names = {
            name for name in names if name in rows.names or field_named(name).holds_keys or field_named(name).from_rows
        }
        return Rows.of(self._plain, len(places), {name: rows.plain(name)[places] for name in names})
