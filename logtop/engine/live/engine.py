"""The state of a watch: what it has read, and what it keeps of that."""

import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace

from aggregators.columns.dictionaries import Dictionaries
from aggregators.columns.moments import Moment
from aggregators.columns.per_key import Derivation
from aggregators.columns.rows import Rows
from aggregators.measures.spans import Extremes
from aggregators.query.query import Lines
from aggregators.query.schema import Schema
from aggregators.query.selection import Selection
from logtop.client.notices import warnings
from logtop.client.protocol import RecentStats
from logtop.duplicates.counted import Range
from logtop.engine.intake import Intake
from logtop.engine.live.answers import Answers
from logtop.engine.live.coverage import Coverage
from logtop.engine.live.recent_stats import RecentStatsMeter
from logtop.engine.live.rejections import Rejections
from logtop.engine.live.view import View
from logtop.engine.options import Options
from logtop.engine.plan import SelectedBatch
from logtop.engine.report import IngestReport
from logtop.engine.stats import IngestStats
from logtop.engine.summary import Summary
from logtop.engine.variety import Variety
from logtop.errors import UsageError
from logtop.parse.batches import RecordBatch
from logtop.sources.blocks import Origin, Provenance
from logtop.store.retention import KeepRecent, KeepRows
from logtop.store.row_buffer import Budget, RowBuffer

#: Old rows are forgotten in this many steps per --keep, since each step counts the rest afresh.
_FORGETTING_STEPS = 12
#: Loading ends with one such step; but not on a live log that had one within so many seconds.
_RECENT = 10


class Engine:
    """Stores what an intake reads, for `answers` to be given from. For one thread; it never sleeps."""

    def __init__(self, intake: Intake, retention: KeepRows, now: Callable[[], float] = time.time) -> None:
        self.intake, self.coverage, self.stats = intake, Coverage(now), IngestStats()
        self.answers = self._answers_from(RowBuffer(self._new_dictionaries(retention.budget), retention.budget))
        #: Each is shown every batch's selected rows and its lines once, whatever becomes of them later.
        self.observers: list[Callable[[SelectedBatch], None]] = []
        #: What was there at the start has been read.
        self.has_loaded = False
        self._retention = retention
        self._recent_stats = RecentStatsMeter(self.coverage)
        self.variety, self.rejections = Variety(), Rejections(now)
        intake.on_blocks = self.rejections.note_blocks
        intake.compare_with(lambda first, last: self.buffer.rows_between(first, last), self._forgotten_for)

    @property
    def options(self) -> Options:
        return self.intake.plan.options

    @property
    def buffer(self) -> RowBuffer:
        return self.answers.buffer

    @property
    def is_opening_a_store(self) -> bool:
        return self.intake.plan.is_stored and not self.has_loaded

    def ingest_report(self) -> IngestReport:
        dictionaries, horizon = self.buffer.dictionaries, self.coverage.horizon
        notices = [*self.intake.notices, *self.rejections.notices, *warnings(dictionaries.troubles)]
        ingest_report = self.stats.ingest_report(self.options, dictionaries.derivations, notices, self.coverage.log)
        selection = ingest_report.selection.within(Moment(horizon) if horizon else None, None, self.coverage.utc_offset)
        activity = ingest_report.activity[ingest_report.activity >= (horizon or 0)]
        is_loading = self.intake.is_busy and not self.has_loaded
        return replace(ingest_report, selection=selection, activity=activity, is_loading=is_loading)

    def step(self) -> bool:
        """Reads on a little. True if there was anything to read. Raises InputError or UsageError if no more can be."""
        if self.answers.holds_reading():
            return False
        has_read = False
        if head_start := self.intake.head_start(self.buffer.dictionaries):
            self._begin_with(*head_start)
            has_read = True
        for batch, selected in self.intake.step(self.buffer.dictionaries, self.coverage.horizon):
            self._absorb(batch, selected)
            has_read = True
        self.rejections.judge(self.intake.notices, is_behind=self.intake.is_busy)
        has_just_loaded = bool(self.stats.formats) and not self.intake.is_busy and not self.has_loaded
        if has_just_loaded:
            self.has_loaded = True
            self.options.check_against(schema := self.ingest_report().schema)
            if isinstance(self._retention, KeepRecent) and not schema.has_time:
                raise UsageError("--keep needs times, and this log has none.")
        if isinstance(self._retention, KeepRecent) and self.coverage.counted and self.coverage.log:
            keep = self._retention.seconds
            is_recent = not self.coverage.log_end and self.coverage.end - keep < (self.coverage.horizon or 0) + _RECENT
            slack = 0 if has_just_loaded and not is_recent else keep // _FORGETTING_STEPS if self.has_loaded else keep
            oldest = min(self.coverage.counted.first, self.buffer.first_time(self.coverage.log))
            if self.coverage.end - keep > oldest + slack:
                self._forget_before(self.coverage.end - keep)
        if has_just_loaded or not self.has_loaded:
            self._recent_stats.begin_again()
        self._recent_stats.note_arrivals(self.buffer)
        if has_read and self.has_loaded:
            self.answers.stay_near()
        return has_read

    def save(self) -> None:
        """Before the end: a store gets all that has been read."""
        for batch, selected in self.intake.save():
            self._absorb(batch, selected)

    def recent_stats(self, selection: Selection, schema: Schema) -> RecentStats:
        return self._recent_stats.take(
            self.buffer, self.answers.narrowed(selection), has_minutes="minute" in schema.dimensions
        )

    def _forgotten_for(self, origin: Origin) -> Range | None:
        """The times whose rows are no longer kept, if a text may well repeat them."""
        if not self.has_loaded or origin.provenance is Provenance.CONTINUED:
            return None
        # Requests before the horizon are in no figure anyway. But dropped rows are, and so must be another server's.
        dropped = self.buffer.whole_after if origin.provenance is Provenance.REPLACEMENT else None
        return (0, end - 1) if (end := max(self.coverage.horizon or 0, dropped or 0)) else None

    def _new_dictionaries(self, budget: Budget, derivations: Mapping[str, Derivation] | None = None) -> Dictionaries:
        dictionaries = self.options.dictionaries(derivations)
        dictionaries.long_keys.limit = max(dictionaries.long_keys.limit, budget.memory * 3 // 4)
        return dictionaries

    def _answers_from(self, buffer: RowBuffer) -> Answers:
        return Answers(
            buffer, self.coverage, self.intake.pool.map, lambda: self.options, lambda: self.ingest_report().schema
        )

    def _begin_with(self, summary: Summary, parts: Iterable[Rows]) -> None:
        self.stats, self.variety.varied = summary.restore(self.buffer.dictionaries), summary.varied
        for rows in parts:
            self.buffer.append(rows)
            self._retention.trim(self.buffer, None)
        self.answers.root.begin_with(summary, self.intake.plan.aggregators(self.stats.fields))
        self._count_from(self.buffer.end_row)

    def _absorb(self, batch: RecordBatch, selected: SelectedBatch) -> None:
        if self.stats.fields and "pv" in batch.fields - self.stats.fields:  # requests take the place of results
            self.stats, self.answers = (
                IngestStats(),
                self._answers_from(RowBuffer(self.buffer.dictionaries, self.buffer.budget)),
            )
            self._recent_stats.begin_again()
        self.rejections.add(batch)
        for observer in self.observers:
            observer(selected)
        rows, first_row = batch.rows, self.buffer.end_row
        if self.coverage.horizon:
            recent = Selection(since=Moment(self.coverage.horizon))
            rows, selected = recent.apply(rows), selected.within(recent)
        self.stats.add(batch, selected)
        self.buffer.append(rows)
        self._count_from(first_row)
        if self.intake.plan.is_open_ended:
            self.variety.add(selected.rows, self.options.schema_of(batch.fields, rows.dictionaries.derivations, ()))
        self._retention.trim(self.buffer, self.coverage.log)

    def _count_from(self, first_row: int) -> View:
        """The running totals never wait for a query: they must outlive the rows, and Esc must find them ready."""
        root = self.answers.root
        root.keep_up(self.intake.plan.aggregators(self.stats.fields), first_row)
        self.coverage.update(self.stats.ends, root.reduction.state(Extremes()))
        return root

    def _forget_before(self, horizon: int) -> None:
        for batch, selected in self.intake.drain():  # these were encoded with the dictionaries that are about to go
            self._absorb(batch, selected)
        self.answers.forget()
        self._recent_stats.begin_again()
        self.coverage.horizon = horizon = max(horizon, (self.buffer.whole_after or 0) + 1)
        dictionaries = self._new_dictionaries(self.buffer.budget, self.buffer.dictionaries.derivations)
        self.answers = self._answers_from(self.buffer.since(horizon, dictionaries, self.coverage.log))
        forgotten = self.stats.lines.counted - self._count_from(0).reduction.row_count
        self.stats.lines += Lines(-forgotten, forgotten)
