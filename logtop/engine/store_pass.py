"""One pass over a store, or over as much of it as no summary covers."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace

from aggregators.columns.rows import Rows
from aggregators.measures.contract import BeyondSummary
from aggregators.query.schema import Schema
from logtop.client.notices import Notice
from logtop.client.protocol import FIRST_DEPTH
from logtop.engine.options import Options
from logtop.engine.passes import OnRead, Pass, Result
from logtop.engine.plan import Plan, SelectedBatch
from logtop.engine.report import Report
from logtop.engine.store_snapshot import StoreSnapshot
from logtop.engine.summary import OPENING, Summaries, Summary, for_the_opening
from logtop.engine.tabulation import Tabulation
from logtop.engine.variety import Variety, candidates
from logtop.parse.batches import RecordBatch
from logtop.parse.pipeline import WORKERS
from logtop.store.parts import Part


class StorePass(Pass):
    """A pass over the parts of a store."""

    def __init__(
        self, store_snapshot: StoreSnapshot, plan: Plan, pool: Executor, on_read: OnRead = lambda size: None
    ) -> None:
        super().__init__(plan, pool)
        self._store_snapshot, self._on_read, self._parts = store_snapshot, on_read, store_snapshot.parts
        self._variety: Variety | None = None
        self.stats.join(store_snapshot.stats, 0)

    @property
    def notices(self) -> list[Notice]:
        return list(self._store_snapshot.notices)

    def report(self) -> Report:
        """With the help of this question's summary, which it also keeps up to date."""
        if not self._store_snapshot.parts:  # then it has no fields to ask about
            return super().report()
        options = self.plan.options
        summaries = Summaries(self._store_snapshot, options, (self.plan.query(self._schema()), options.sites))
        if self.plan.needs_visits or not summaries.is_worth_having:
            return super().report()
        if found := summaries.find():
            with suppress(BeyondSummary):
                return self._report_of(self._tabulate_the_rest(summaries, found))
            return StorePass(self._store_snapshot, self.plan, self._pool)._report_afresh(summaries)
        return self._report_afresh(summaries)

    def _report_afresh(self, summaries: Summaries) -> Report:
        return self._report_of(self._tabulate_the_rest(summaries, None))

    def _tabulate_the_rest(self, summaries: Summaries, found: Summary | None) -> Tabulation:
        tabulation, counted = self.summarise(summaries, found)
        self._parts = [part for part in self._store_snapshot.parts if part.name not in counted]
        return self.tabulate(tabulation)

    def summarise(
        self, summaries: Summaries, found: Summary | None, variety: Variety | None = None
    ) -> tuple[Tabulation, set[str]]:
        """Counts the lasting parts, beginning with those of `found`, and saves that if it is due. Gives their names."""
        tabulation, query = Tabulation(self.plan, self.dictionaries), self.plan.query(self._schema())
        covered, reduction = list(found.parts if found else ()), tabulation.sides[0]
        if found:
            self.stats.join(found.restore(self.dictionaries), 0)
            states = zip(query.aggregators(), self._pool.map(found.state, query.aggregators()), strict=True)
            reduction.states |= {aggregator: state for aggregator, state in states if state is not None}
            list(
                self._pool.map(lambda part: len(part.read(self._store_snapshot.folder)), covered)
            )  # damage must be told
            self._on_read(sum(part.size for part in covered))
        names = {part.name for part in covered}
        self._parts, self._variety = [part for part in summaries.lasting if part.name not in names], variety
        self.tabulate(tabulation)
        if summaries.is_due(found):
            summaries.save(covered + self._parts, reduction, query, variety.varied if variety else (), self._pool.map)
        return tabulation, names.union(part.name for part in self._parts)

    def _schema(self) -> Schema:
        return self.plan.options.schema_of(self._store_snapshot.fields, self.dictionaries.derivations, self.plan.main)

    def _batches(
        self, work: Callable[[RecordBatch, Rows], Result]
    ) -> Iterator[tuple[RecordBatch, tuple[SelectedBatch, Result]]]:
        def recall(part: Part) -> tuple[RecordBatch, tuple[SelectedBatch, Result]]:
            batch, selected = self._store_snapshot.recall(part, self.plan, self.dictionaries)
            if self._variety:
                self._variety.add(selected.rows, self._schema())
            return batch, (selected, work(batch, selected.rows))

        running: deque[Future[tuple[RecordBatch, tuple[SelectedBatch, Result]]]] = deque()
        for part in self._parts:
            running.append(self._pool.submit(recall, part))
            if len(running) > WORKERS:
                yield running.popleft().result()
            self._on_read(part.size)
        while running:
            yield running.popleft().result()


def summarise_the_opening(store_snapshot: StoreSnapshot, options: Options, workers: int = WORKERS) -> None:
    """Saves what a dashboard first shows of a store, if much of that is new."""
    options = for_the_opening(options)
    summaries = Summaries(store_snapshot, options, OPENING)
    if not summaries.is_due(found := summaries.find()):
        return
    schema = options.schema_of(
        store_snapshot.fields, options.dictionaries().derivations, store_snapshot.parts[0].formats[0].main
    )
    tables = tuple(dict.fromkeys(filter(schema.has, (*schema.main, *candidates(schema), "static"))))
    plan = Plan(replace(options, by=tables, measures=schema.always_counted, top=FIRST_DEPTH), chart_buckets=1)
    with ThreadPoolExecutor(workers) as pool:
        variety = Variety()
        variety.varied = found.varied if found else frozenset()
        try:
            tabulation, _ = StorePass(store_snapshot, plan, pool).summarise(summaries, found, variety)
            tabulation.snapshot(plan.query(replace(schema, chosen=schema.always_counted)), None, pool.map)
        except BeyondSummary:  # keys that it had not followed have risen
            StorePass(store_snapshot, plan, pool).summarise(summaries, None, variety)
