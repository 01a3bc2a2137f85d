"""A run over input that has an end."""

import time
from collections.abc import Callable
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, TypeVar

import polars as pl

from aggregators.columns.moments import Moment, begins_a_month, month_number, month_start
from aggregators.measures.spans import IDLE
from aggregators.query.conditions import Condition
from aggregators.query.findings import Review
from aggregators.query.selection import Selection
from logtop.api.arguments import Arguments
from logtop.api.progress import Progress
from logtop.api.question import on_the_last_day
from logtop.api.results import Changes, Report
from logtop.client.display import plural
from logtop.client.notices import Topic
from logtop.engine.anonymizer import without_folders
from logtop.engine.one_pass import OnePass
from logtop.engine.options import Options
from logtop.engine.plan import Plan
from logtop.engine.report import IngestReport, QueryResult
from logtop.engine.store_snapshot import BatchInput, StoreSnapshot
from logtop.errors import UsageError
from logtop.parse.batches import RecordBatch
from logtop.parse.pipeline import WORKERS

if TYPE_CHECKING:
    from logtop.api.rows import RowListing
    from logtop.engine.explaining import Explainer

Observer = Callable[[RecordBatch], None]
_Read = TypeVar("_Read", bound=IngestReport)


@dataclass(frozen=True)
class BatchRun:
    """Answers a dataset's question from its files or its store. `Dataset.read` makes it."""

    data: BatchInput
    arguments: Arguments
    options: Options
    progress: Progress
    #: Only a run that has a store, or looks for changes, has one.
    explainer: "Explainer | None" = None

    def report(self, chart_buckets: int = 0, *, is_overview: bool = False, observer: Observer | None = None) -> Report:
        """Counts the tables, and a chart of so many bars. `observer` is shown each batch that is counted here."""
        plan = Plan(self.options, chart_buckets, is_overview=is_overview, end=int(time.time()))
        result = self._corrected(self._count(plan, observer), plan, observer)
        return Report(self._annotated(result), self._source(result), self.options.geoip)

    def rows(self, *, as_lines: bool = False) -> "RowListing":
        """Prepares to list the requests: as frames, or as the lines that were logged."""
        from logtop.api.rows import RowListing

        return RowListing(self.data, self.arguments, self.options, as_lines=as_lines)

    def sql(self, text: str) -> tuple[pl.DataFrame, IngestReport]:
        """Runs a query of DuckDB's over the requests. Also says what was read."""
        from logtop.api.sql import run_sql

        return run_sql(text, self.data, self.arguments, self.options)

    def with_exact_pages(self) -> "BatchRun":
        """Returns a run in which a list of pages, such as `/cart,/pay`, is one key if some page has just that name."""

        def is_a_key(condition: Condition) -> bool:
            if self.data.size is None:  # a pipe cannot be read twice, so there the list passes both
                return False
            selection = Selection((replace(condition, op="=="),))
            options = replace(self.options, by=(condition.field,), per=None, sort=None, having=(), steps=(), select=())
            options = replace(options, selection=selection, measures=("pv",), rules=(), is_comparing=False)
            return bool(replace(self, explainer=None)._count(Plan(options), None).snapshot.requests)

        return replace(self, options=replace(self.options, selection=self.options.selection.with_exact_pages(is_a_key)))

    def changes(self) -> Changes:
        """Looks for episodes. What is usual is learnt from outside --since and --until too."""
        from logtop.engine.live.view import View
        from logtop.store.row_buffer import Budget, RowBuffer

        options = self.options
        if options.late_selection.conditions:
            raise UsageError("changes cannot be narrowed by a field of visits.")
        plan = Plan(replace(options, selection=Selection(options.selection.conditions)), is_open_ended=True)
        with ThreadPoolExecutor(WORKERS) as pool, self.progress("Reading", self.data.size) as on_read:
            one_pass = self._new_pass(plan, pool, on_read)
            buffer = RowBuffer(one_pass.dictionaries, Budget())
            for rows in one_pass.each(lambda batch, rows: rows):
                buffer.append(rows)
                buffer.keep_to_budget(one_pass.stats.ends.without_outliers(int(time.time())))
            read, review = one_pass.ingest_report(), None
            if read.formats and "minute" not in read.schema.dimensions:
                raise UsageError("changes are found by the time of day, and this log has none.")
            if read.log:
                log = replace(read.log, first=max(read.log.first, buffer.whole_after or 0))
                window = on_the_last_day(options.selection, self.arguments, log)
                review = View(Selection(), buffer, pool.map).detector.review(log, window, read.schema)
                review = self.explainer.explain(review, buffer) if review and self.explainer else review
        return Changes(review or Review(), self._annotated(read))

    def _annotated(self, report: _Read) -> _Read:
        if not (explainer := self.explainer):
            return report
        marks, hide = explainer.marks, partial(without_folders, paths=self.arguments.files)
        notices = (
            replace(each, text=hide(each.text)) if self.options.is_anonymous else each for each in explainer.notices
        )
        return replace(report, marks=marks, notices=[*report.notices, *notices])

    def _new_pass(
        self, plan: Plan, pool: Executor, on_read: Callable[[int], None], observer: Observer | None = None
    ) -> OnePass:
        one_pass = OnePass(self.data, plan, pool, on_read, observer)
        if self.explainer:
            one_pass.loop.on_parsed = self.explainer.counter.add_rejected
        return one_pass

    def _corrected(self, result: QueryResult, plan: Plan, observer: Observer | None) -> QueryResult:
        """A time may depend on where the log ends, or on its clock there. If so, the log is counted again."""
        if not (log := result.log):
            return result
        selection = counted = self.options.selection.on(log.utc_offset)
        if can_reread := self.data.size is not None:
            selection = on_the_last_day(self.options.selection, self.arguments, log)
            if self.options.is_comparing and not selection.until and log.last < time.time() - IDLE:
                selection = replace(selection, until=_end_of_the_log(selection, result))
        utc_offset = (result.snapshot.span or log).utc_offset
        plan = replace(plan, options=replace(self.options, selection=selection), utc_offset=utc_offset)
        was, meant = (each and each.shift for each in (result.snapshot.query.baseline, plan.baseline))
        if selection == counted and was == meant:
            return result
        return self._count(plan, observer) if can_reread else result.as_unequal()

    def _count(self, plan: Plan, observer: Observer | None) -> QueryResult:
        if self.arguments.engine == "spark":
            from logtop.hadoop.spark.driver import run

            return run(self.data, plan, self.arguments.master or "local[*]")
        with ThreadPoolExecutor(WORKERS) as pool, self.progress("Reading", self.data.size) as on_read:
            new_pass = partial(self._new_pass, plan, pool, on_read, observer)
            if not isinstance(self.data, StoreSnapshot):
                return new_pass().report()
            from logtop.engine.summarising import report_with_summary

            return report_with_summary(self.data, new_pass)

    def _source(self, result: QueryResult) -> str:
        """What a report calls its input."""
        names = [self.data.folder] if isinstance(self.data, StoreSnapshot) else [each.name for each in self.data.inputs]
        source = names[0] if len(names) == 1 else plural(len(names) - len(result.about(Topic.SKIPPED)), "file")
        return without_folders(source, names) if self.options.is_anonymous else source


def _end_of_the_log(selection: Selection, result: QueryResult) -> Moment | None:
    """Where a comparison with no --until ends. If the log ends with a month, whole months stay whole."""
    if not (log := result.log) or not (since := selection.since) or since.utc(log.utc_offset) > log.last:
        return None
    end, start = log.last + 1 + log.utc_offset, since.utc(log.utc_offset) + log.utc_offset
    month_end = month_start(month_number(end - 1) + 1)
    is_whole = begins_a_month(start) and month_end - end <= result.slack(month_end - start)
    return Moment(month_end, is_local=True) if is_whole else Moment(log.last + 1)
