"""The state of a watch: what it has read, and what it keeps of that."""

import random
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import filterfalse

from aggregators.columns.dictionaries import Dictionaries
from aggregators.columns.fields import FIELDS
from aggregators.columns.moments import Moment
from aggregators.columns.per_key import Derivation
from aggregators.columns.rows import Rows
from aggregators.measures.spans import Extremes
from aggregators.query.findings import Message
from aggregators.query.query import Lines
from aggregators.query.schema import Schema
from aggregators.query.selection import Selection
from logtop.client.notices import Notice, warnings
from logtop.client.protocol import RecentStats
from logtop.duplicates.counted import Range
from logtop.duplicates.filter import DuplicateFilter
from logtop.engine.explaining import Explainer, logged_offset, servers_offset
from logtop.engine.live.answers import Answers
from logtop.engine.live.coverage import Coverage
from logtop.engine.live.recent_stats import RecentStatsMeter
from logtop.engine.live.rejections import Rejections
from logtop.engine.live.view import View
from logtop.engine.options import Options
from logtop.engine.plan import Plan, SelectedBatch
from logtop.engine.read_loop import ReadLoop
from logtop.engine.recording import Recording
from logtop.engine.report import IngestReport
from logtop.engine.stats import IngestStats
from logtop.engine.store_snapshot import StoreSnapshot
from logtop.engine.summary import OPENING, Summaries, Summary, for_the_opening
from logtop.engine.text_inputs import FeedInput
from logtop.engine.variety import Variety
from logtop.errors import UsageError
from logtop.formats.reader import REQUESTS
from logtop.parse.batches import RecordBatch
from logtop.parse.pipeline import WORKERS
from logtop.sources.blocks import Origin, Provenance
from logtop.sources.feed import Feed
from logtop.store.columns import StoredRows, stays_text
from logtop.store.follower import StoreFollower
from logtop.store.recorder import Recorder
from logtop.store.retention import KeepRecent, KeepRows
from logtop.store.row_buffer import Budget, RowBuffer

#: Old rows are forgotten in this many steps per --keep, since each step counts the rest afresh.
_FORGETTING_STEPS = 12
#: Loading ends with one such step; but not on a live log that had one within so many seconds.
_RECENT = 10
_ON_THE_FIRST_SCREEN = frozenset(filterfalse(stays_text, FIELDS)) - {"file"}


class Engine:
    """Reads a feed and any store, and keeps their rows for `answers`. One thread drives it, and it never sleeps.

    Files that hold another `kind` of record are skipped. A `recorder` brings its store, of which the first screen may
    come from a summary if the watch `is_summarised`. If the feed is a `StoreFollower`, that store's new rows come too.
    """

    def __init__(
        self,
        feed: Feed,
        plan: Plan,
        retention: KeepRows,
        *,
        kind: str | None = None,
        recorder: Recorder | None = None,
        is_summarised: bool = False,
        explainer: Explainer | None = None,
        now: Callable[[], float] = time.time,
    ) -> None:
        self.coverage, self.rejections = Coverage(now), Rejections(now)
        self.explainer = explainer or Explainer()
        self.stats, self.variety = IngestStats(), Variety()
        #: Each is shown every batch's selected rows and its lines once, whatever becomes of them later.
        self.observers: list[Callable[[SelectedBatch], None]] = []
        #: What was there at the start has been read.
        self.has_loaded = False
        #: What must be said of the store itself. Another thread may replace it.
        self.store_notices: Sequence[Notice] = ()
        self._retention, self._recorder, self._recent_stats = retention, recorder, RecentStatsMeter(self.coverage)
        self._store_follower = feed if isinstance(feed, StoreFollower) else None
        plan = replace(plan, is_stored=bool(recorder), numbers_rows=False)
        self.text = FeedInput(feed, plan.hints, REQUESTS if recorder else kind, self.rejections.note_blocks)
        self.loop = self._new_loop(plan)
        self.answers = self._answers_from(RowBuffer(self._new_dictionaries(retention.budget), retention.budget))
        self._summary: Summary | None = None
        if stored := self.loop.stored:
            self.stats.join(stored.stats, 0)
            if is_summarised:
                self._summary = Summaries(stored, for_the_opening(plan.options), OPENING).find()
            covered = {part.name for part in self._summary.parts} if self._summary else ()
            self.loop.parts = deque(part for part in reversed(stored.parts) if part.name not in covered)

    def _new_loop(self, plan: Plan) -> ReadLoop:
        recorder = self._recorder
        recording = Recording(recorder) if recorder and recorder.writer.store.is_ours_to_write else None
        if recording:
            duplicates = recording.duplicates
        else:  # new text is compared with the rows that are kept here
            known = (recorder.ranges, recorder.writer.facts.copies) if recorder else ((), ())
            duplicates = DuplicateFilter(lambda first, last: self.buffer.rows_between(first, last), *known)
            duplicates.removed, duplicates.tombstones = self._removed_for, recorder.tombstones if recorder else ()
        stored = StoreSnapshot.of(recorder) if recorder else None
        loop = ReadLoop(plan, ThreadPoolExecutor(WORKERS), self.text, stored, duplicates, recording)
        loop.work, loop.on_parsed = _decode_stored_columns, self.explainer.counter.add_rejected
        return loop

    @property
    def options(self) -> Options:
        """The user's options, as far as the log has completed them."""
        return self.loop.plan.options

    @property
    def buffer(self) -> RowBuffer:
        """The rows that are kept."""
        return self.answers.buffer

    @property
    def is_opening_a_store(self) -> bool:
        """Whether a store is still being loaded."""
        return self.loop.plan.is_stored and not self.has_loaded

    @property
    def is_behind(self) -> bool:
        """Whether lines that were there have yet to be read. A busy pipe always has some, so it is judged by times."""
        status = self.loop.status
        return self.loop.is_busy and (status.is_behind or not self.coverage.has_reached_the_start)

    def ingest_report(self) -> IngestReport:
        """Says what has been read so far."""
        dictionaries, horizon = self.buffer.dictionaries, self.coverage.horizon
        marks = self.explainer.marks
        gaps = self._recorder.notices if self._recorder else []
        notices = [
            *self.store_notices,
            *self.loop.notices,
            *gaps,
            *self.rejections.notices,
            *self.explainer.notices,
            *warnings(dictionaries.troubles),
        ]
        ingest_report = self.stats.ingest_report(self.options, dictionaries.derivations, notices, self.coverage.log)
        selection = ingest_report.selection.within(Moment(horizon) if horizon else None, None, self.coverage.utc_offset)
        activity = ingest_report.activity[ingest_report.activity >= (horizon or 0)]
        is_loading = self.is_behind and not self.has_loaded
        is_cut = bool(horizon or self.buffer.dropped) or ingest_report.is_history_cut
        hosts = self.loop.status.hosts
        return replace(
            ingest_report,
            selection=selection,
            activity=activity,
            is_loading=is_loading,
            hosts=hosts,
            marks=marks,
            is_history_cut=is_cut,
            horizon=horizon or 0,
        )

    def step(self) -> bool:
        """Reads on a little. True if there was anything to read. Raises InputError or UsageError if no more can be."""
        if self.answers.holds_reading():
            return False
        has_read = False
        if self._summary and self.loop.stored:
            summary, self._summary, has_read = self._summary, None, True
            self._begin_with(summary, self.loop.stored)
        if self._store_follower and not self.loop.is_reading_parts:
            parts, rejected = self._store_follower.take()
            self.loop.add_parts(parts)
            self.stats.lines += Lines(rejected=rejected)
        self.coverage.is_prompt = self.loop.status.is_prompt
        for batch, selected, _ in self.loop.step(self.buffer.dictionaries, self.coverage.horizon):
            self._absorb(batch, selected)
            has_read = True
        if self._recorder and not self.loop.is_reading_parts:
            self._recorder.writer.store.stop_reading()
        self.rejections.judge(self.loop.notices, is_behind=self.is_behind)
        has_just_loaded = bool(self.stats.formats) and not self.is_behind and not self.has_loaded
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

    def skip_stored_before(self, horizon: int) -> None:
        """Leaves out the stored requests from before this Unix time. Call it before the first step."""
        self.coverage.horizon = horizon
        # A part that must be cut takes longest, so it is begun first.
        self.loop.parts = deque(
            sorted(self.loop.parts, key=lambda part: not (part.first or 0) < horizon <= (part.last or 0))
        )

    def save(self) -> None:
        """Adds all that has been read to the store, if there is one. It is called before the end."""
        for batch, selected, _ in self.loop.save():
            self._absorb(batch, selected)

    def recent_stats(self, selection: Selection, schema: Schema) -> RecentStats:
        """Measures the last minute of a selection."""
        return self._recent_stats.take(
            self.buffer, self.answers.narrowed(selection), has_minutes="minute" in schema.dimensions
        )

    def messages(self, selection: Selection) -> list[Message]:
        """Lists the error messages in a selection's range of time, the most frequent first. Raises InputError."""
        whole = self.ingest_report().selection.within(
            selection.since, selection.until, offset := self.coverage.utc_offset
        )
        since, until = (
            int(each.utc(offset)) if each else usual for each, usual in ((whole.since, 0), (whole.until, 2**32))
        )
        logged = logged_offset(self.buffer, min(until, self.coverage.end))
        return self.explainer.messages(since, until, servers_offset(self.explainer.annotations, logged))

    def _removed_for(self, origin: Origin) -> Range | None:
        return self._forgotten_for(origin) or (self._recorder.pruned_for(origin) if self._recorder else None)

    def _forgotten_for(self, origin: Origin) -> Range | None:
        """The times whose rows are no longer kept, if a text may well repeat them."""
        if not self.has_loaded or origin.provenance is Provenance.CONTINUED:
            return None
        # Requests before the horizon are in no figure anyway. But dropped rows are, and so must be another server's.
        dropped = self.buffer.whole_after if origin.provenance in (Provenance.REPLACEMENT, Provenance.REPLAY) else None
        return (0, end - 1) if (end := max(self.coverage.horizon or 0, dropped or 0)) else None

    def _new_dictionaries(self, budget: Budget, derivations: Mapping[str, Derivation] | None = None) -> Dictionaries:
        dictionaries = self.options.dictionaries(derivations)
        dictionaries.long_keys.limit = max(dictionaries.long_keys.limit, budget.memory * 3 // 4)
        return dictionaries

    def _answers_from(self, buffer: RowBuffer) -> Answers:
        return Answers(
            buffer,
            self.coverage,
            self.loop.pool.map,
            lambda: self.options,
            lambda: self.ingest_report().schema,
            self.explainer,
        )

    def _begin_with(self, summary: Summary, stored: StoreSnapshot) -> None:
        self.stats.join(summary.restore(self.buffer.dictionaries), 0)
        self.variety.varied = summary.varied
        for part in summary.parts:
            self.buffer.append(stored.rows(part, self.buffer.dictionaries))
            self._retention.trim(self.buffer, None)
        self.answers.root.begin_with(summary, self.loop.plan.aggregators(self.stats.fields))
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
        if self.loop.plan.is_open_ended:
            self.variety.add(selected.rows, self.options.schema_of(batch.fields, rows.dictionaries.derivations, ()))
        self._retention.trim(self.buffer, self.coverage.log)

    def _count_from(self, first_row: int) -> View:
        """The running totals never wait for a query: they must outlive the rows, and Esc must find them ready."""
        root = self.answers.root
        root.keep_up(self.loop.plan.aggregators(self.stats.fields), first_row)
        self.coverage.update(self.stats.ends, root.reduction.state(Extremes()))
        return root

    def _forget_before(self, horizon: int) -> None:
        for batch, selected, _ in self.loop.drain():  # these were encoded with the dictionaries that are about to go
            self._absorb(batch, selected)
        self.answers.forget()
        self._recent_stats.begin_again()
        self.coverage.horizon = horizon = max(horizon, (self.buffer.whole_after or 0) + 1)
        dictionaries = self._new_dictionaries(self.buffer.budget, self.buffer.dictionaries.derivations)
        self.answers = self._answers_from(self.buffer.since(horizon, dictionaries, self.coverage.log))
        forgotten = self.stats.lines.counted - self._count_from(0).reduction.row_count
        self.stats.lines += Lines(-forgotten, forgotten)


def _decode_stored_columns(batch: RecordBatch, selected: Rows) -> None:
    """Does in the pool what would otherwise hold up the watch's one thread."""
    if not batch.stored_formats:
        return
    is_a_file = isinstance(batch.rows, StoredRows) and batch.rows.file  # its other columns can be read later
    names = list(batch.rows.names & _ON_THE_FIRST_SCREEN if is_a_file else batch.rows.names)
    for name in random.sample(names, len(names)):  # in one order, all workers would wait for the same dictionary
        batch.rows.stored(name)
