"""The state of a watch, and the answers to queries about it."""

import time
from collections.abc import Callable, Iterable
from dataclasses import replace

from aggregators.changes.findings import Review
from aggregators.conditions import NO_ASSETS, NO_BOTS
from aggregators.contract import BeyondSummary
from aggregators.moments import Moment
from aggregators.query import Lines, Query, Snapshot
from aggregators.rows import Rows
from aggregators.schema import Schema
from aggregators.selection import Selection
from aggregators.spans import Extremes, Span
from logtop.client.notices import warnings
from logtop.client.protocol import Pulse
from logtop.errors import UsageError
from logtop.ingest.commits import Commit
from logtop.planning.ledger import Ledger
from logtop.planning.options import Options
from logtop.planning.plan import Sifted
from logtop.planning.report import Account
from logtop.planning.summary import Summary
from logtop.planning.variety import Variety
from logtop.service.coverage import Coverage
from logtop.service.intake import Intake
from logtop.service.pulse import PulseTaker
from logtop.service.view import ROWS_TO_SPREAD, View
from logtop.service.visit_book import VisitBook
from logtop.store.retention import KeepRecent, KeepRows
from logtop.store.store import Store

_VIEWS_KEPT = 5
#: Old rows are forgotten in this many steps per --keep, since each step counts the rest afresh.
_FORGETTING_STEPS = 12
#: Loading ends with one such step; but not on a live log that had one within so many seconds.
_RECENT = 10
_ROWS_TO_WAIT_FOR = 500_000


class Engine:
    """Stores what an intake reads, and answers queries from views of that. For one thread; it never sleeps."""

    def __init__(self, intake: Intake, retention: KeepRows, now: Callable[[], float] = time.time) -> None:
        self.intake, self.coverage, self.ledger = intake, Coverage(now), Ledger()
        self.store = Store(self.options.vocabulary(), retention.budget)
        #: What was there at the start has been read.
        self.has_loaded = False
        self._retention = retention
        self._views: dict[Selection, View] = {}
        self._pulse = PulseTaker(self.coverage)
        self.variety = Variety()
        self._visits: VisitBook | None = None
        #: A replay about visits is under way. New rows would make it begin again, so they wait for a step.
        self._is_reading_held = False

    @property
    def options(self) -> Options:
        return self.intake.plan.options

    def account(self) -> Account:
        vocabulary, horizon = self.store.vocabulary, self.coverage.horizon
        notices = [*self.intake.notices, *warnings(vocabulary.troubles)]
        account = self.ledger.account(self.options, vocabulary.derivations, notices, self.coverage.log)
        selection = account.selection.within(Moment(horizon) if horizon else None, None, self.coverage.clock)
        return replace(account, selection=selection, is_loading=self.intake.is_busy and not self.has_loaded)

    def narrowed(self, selection: Selection) -> Selection:
        """Stored rows are raw, so whatever reads them must apply the command line's filter too."""
        selection = selection if selection.is_whole else replace(selection, outer=self.options.selection)
        if self.options.needs_visits(selection.fields):
            self.form_visits()
        return selection

    def needs_visits(self, query: Query) -> bool:
        read = (name for aggregator in query.aggregators() for name in aggregator.fields)
        return self.options.needs_visits({*read, *query.selection.fields, *self.options.selection.fields})

    def form_visits(self, should_pause: Callable[[], bool] = lambda: False) -> bool:
        """False if it paused."""
        if not self._visits or self._visits.store is not self.store:
            self._visits = VisitBook(self.store, self.options.visit_gap)
        if not self._visits.read_on(should_pause):
            return False
        for view in self._views.values() if self._visits.settle() else ():
            view.release_visits()
        return True

    def step(self) -> bool:
        """Reads on a little. True if there was anything to read. Raises InputError or UsageError if no more can be."""
        has_read, is_held, self._is_reading_held = False, self._is_reading_held, False
        if is_held:
            return False
        if head_start := self.intake.head_start(self.store.vocabulary):
            self._begin_with(*head_start)
            has_read = True
        for commit, sifted in self.intake.step(self.store.vocabulary, self.coverage.horizon):
            self._absorb(commit, sifted)
            has_read = True
        has_just_loaded = bool(self.ledger.formats) and not self.intake.is_busy and not self.has_loaded
        if has_just_loaded:
            self.has_loaded = True
            self.options.check_against(schema := self.account().schema)
            if isinstance(self._retention, KeepRecent) and not schema.has_time:
                raise UsageError("--keep needs times, and this log has none.")
        if isinstance(self._retention, KeepRecent) and self.coverage.counted and self.coverage.log:
            keep = self._retention.seconds
            is_recent = not self.coverage.log_end and self.coverage.end - keep < (self.coverage.horizon or 0) + _RECENT
            slack = 0 if has_just_loaded and not is_recent else keep // _FORGETTING_STEPS if self.has_loaded else keep
            oldest = min(self.coverage.counted.first, self.store.first_time(self.coverage.log))
            if self.coverage.end - keep > oldest + slack:
                self._forget_before(self.coverage.end - keep)
        if has_just_loaded or not self.has_loaded:
            self._pulse.begin_again()
        self._pulse.note_arrivals(self.store)
        for selection in filter(self._is_always_kept, self._views) if has_read and self.has_loaded else ():
            self._views[selection].stay_within(_ROWS_TO_WAIT_FOR // 4)
        return has_read

    def save(self) -> None:
        """Before the end: a store gets all that has been read."""
        for commit, sifted in self.intake.save():
            self._absorb(commit, sifted)

    def answer(self, query: Query, should_pause: Callable[[], bool] = lambda: False) -> Snapshot | None:
        """None if it paused before the replay was complete; asking again goes on with it."""
        needs_visits = self.needs_visits(query)
        snapshot = self._answer(query, should_pause) if not needs_visits or self.form_visits(should_pause) else None
        self._is_reading_held |= needs_visits and not snapshot
        return snapshot

    def ranks_first(self, query: Query) -> Query | None:
        """What to answer meanwhile, if the whole answer would take long, or hold up the reading of a store."""
        if query.wants_review or query.baseline or self.needs_visits(query) or (lean := query.ranks_only()) == query:
            return None
        if self.store.end_row < _ROWS_TO_WAIT_FOR:
            return None
        view = self._view(self.narrowed(query.selection))
        if self.is_opening_a_store:
            view.need(query.aggregators())
        is_slow = self.is_opening_a_store or view.rows_behind(query.aggregators()) >= _ROWS_TO_WAIT_FOR
        return lean if is_slow else None

    @property
    def is_opening_a_store(self) -> bool:
        return self.intake.plan.is_stored and not self.has_loaded

    def _answer(self, query: Query, should_pause: Callable[[], bool]) -> Snapshot | None:
        if query.wants_review:
            review = self._review(query.selection, should_pause)
            return Snapshot(query, {}, (), review=review) if review else None
        whole_after, coverage = self.store.whole_after, self.coverage
        aggregators = query.aggregators(axis := coverage.axis(query.selection))
        is_uncovered = (
            query.baseline is not None
            and not query.baseline.is_whole
            and not coverage.covers_alike(query.selection, query.baseline, self.options.selection, whole_after or 0)
        )
        baseline = self._view(self.narrowed(query.baseline)) if query.baseline and not is_uncovered else None
        view = self._view(self.narrowed(query.selection))
        is_large = self.store.end_row >= _ROWS_TO_WAIT_FOR and view.selection.outer == self._root.outer
        if is_large and not view.subtract_from(self._view(self._root), aggregators, should_pause):
            return None
        if not view.catch_up(aggregators, should_pause):
            return None
        if baseline and not baseline.catch_up(replace(query, chart_buckets=0).aggregators(), should_pause):
            return None
        notes = ["Nothing is compared: the log does not cover as much of both windows"] if is_uncovered else []
        if query.selection.conditions and not view.reduction.row_count:
            if (misses := view.misses(should_pause)) is None:
                return None
            notes += misses.advice(query.selection, self.options.labels)
        is_much = self.store.end_row - view.answered_at.get(query.totals, 0) > ROWS_TO_SPREAD
        spread, view.answered_at[query.totals] = self.intake.pool.map if is_much else map, self.store.end_row
        before = baseline.reduction if baseline else None
        try:
            snapshot = view.reduction.snapshot(query, before, axis, spread, coverage.log)
        except BeyondSummary as lack:
            view.release(lack.aggregator)
            return self._answer(query, should_pause)
        is_partial = any(part.is_partial(aggregators, coverage.clock) for part in (view, baseline) if part)
        return replace(snapshot, whole_after=whole_after if is_partial else None, notes=tuple(notes))

    def progress(self, query: Query) -> float:
        view = self._views.get(replace(query.selection, outer=self.options.selection))
        return 1 - (view.rows_behind(query.aggregators()) if view else self.store.end_row) / max(self.store.end_row, 1)

    def pulse(self, selection: Selection, schema: Schema) -> Pulse:
        return self._pulse.take(self.store, self.narrowed(selection), has_minutes="minute" in schema.dimensions)

    def _review(self, selection: Selection, should_pause: Callable[[], bool]) -> Review | None:
        """A window only chooses among the episodes: what is usual is learnt from the whole log."""
        coverage, schema = self.coverage, self.account().schema
        if not coverage.counted or "minute" not in schema.dimensions:
            return Review()
        first = max(coverage.counted.first, self.store.whole_after or 0)
        span = Span(first, max(first, coverage.last_moment), coverage.clock)
        return self._view(self.narrowed(Selection(selection.conditions))).lookout.review(
            span, selection, schema, should_pause
        )

    @property
    def _root(self) -> Selection:
        return Selection(outer=self.options.early_selection)

    def _view(self, whole: Selection) -> View:
        # Views are keyed with the command line's filter too, since that is re-read once the log's fields are known.
        view = self._views.pop(whole, None) or View(whole, self.store, self.intake.pool.map)
        self._views[whole] = view
        for stale in [other for other in self._views if not self._is_always_kept(other)][:-_VIEWS_KEPT]:
            del self._views[stale]
        return view

    def _is_always_kept(self, selection: Selection) -> bool:
        """The whole log, and that without its bots or its assets, which are never more than a key or two away."""
        is_whole_log = not (selection.since or selection.until) and selection.outer == self._root.outer
        return is_whole_log and {*selection.conditions} <= {NO_BOTS, NO_ASSETS}

    def _begin_with(self, summary: Summary, parts: Iterable[Rows]) -> None:
        self.ledger, self.variety.varied = summary.restore(self.store.vocabulary), summary.varied
        for rows in parts:
            self.store.append(rows)
            self._retention.trim(self.store, None)
        self._view(self._root).begin_with(summary, self.intake.plan.aggregators(self.ledger.fields))
        self._count_from(self.store.end_row)

    def _absorb(self, commit: Commit, sifted: Sifted) -> None:
        if self.ledger.fields and "pv" in commit.fields - self.ledger.fields:  # requests take the place of results
            self.ledger, self.store, self._views = Ledger(), Store(self.store.vocabulary, self.store.budget), {}
            self._pulse.begin_again()
        rows, first_row = commit.rows, self.store.end_row
        if self.coverage.horizon:
            recent = Selection(since=Moment(self.coverage.horizon))
            rows, sifted = recent.apply(rows), sifted.within(recent)
        self.ledger.add(commit, sifted)
        self.store.append(rows)
        self._count_from(first_row)
        if self.intake.plan.is_open_ended:
            self.variety.add(sifted.rows, self.options.schema_of(commit.fields, rows.vocabulary.derivations, ()))
        self._retention.trim(self.store, self.coverage.log)

    def _count_from(self, first_row: int) -> View:
        """The running totals never wait for a query: they must outlive the rows, and Esc must find them ready."""
        root = self._view(self._root)
        root.keep_up(self.intake.plan.aggregators(self.ledger.fields), first_row)
        self.coverage.update(self.ledger.ends, root.reduction.state(Extremes()))
        return root

    def _forget_before(self, horizon: int) -> None:
        for commit, sifted in self.intake.drain():  # these were encoded with the dictionaries that are about to go
            self._absorb(commit, sifted)
        self._views.clear()
        self._pulse.begin_again()
        self.coverage.horizon = horizon = max(horizon, (self.store.whole_after or 0) + 1)
        vocabulary = self.options.vocabulary(self.store.vocabulary.derivations)
        self.store = self.store.since(horizon, vocabulary, self.coverage.log)
        forgotten = self.ledger.lines.counted - self._count_from(0).reduction.row_count
        self.ledger.lines += Lines(-forgotten, forgotten)
