"""The answers to queries about the rows that a watch keeps."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import compress
from weakref import WeakKeyDictionary

import numpy as np

from aggregators.columns.fields import with_sources
from aggregators.columns.keys import as_key
from aggregators.columns.series import as_flags
from aggregators.columns.visits import VisitRule
from aggregators.measures.contract import BeyondSummary
from aggregators.measures.spans import Span
from aggregators.query.conditions import NO_ASSETS, NO_BOTS, Condition
from aggregators.query.findings import Review
from aggregators.query.measures import measure_named
from aggregators.query.query import Query, Snapshot
from aggregators.query.reduction import Mapper
from aggregators.query.schema import Schema
from aggregators.query.selection import Selection
from logtop.engine.explaining import Explainer
from logtop.engine.live.coverage import Coverage
from logtop.engine.live.view import ROWS_TO_SPREAD, View
from logtop.engine.live.visit_tracker import VisitTracker
from logtop.engine.options import Options
from logtop.store.row_buffer import RowBuffer

_VIEWS_KEPT = 5
#: Rows give up at most one such part of the memory to views, since they never come back from the disk.
_VIEWS_SHARE = 4
#: How late a load balancer may deliver its logs to a bucket.
_DELIVERY_SECONDS = 900
_ROWS_TO_WAIT_FOR = 500_000
Pause = Callable[[], bool]
Views = dict[Selection, View]


class Session:
    """One client's own views, which push out nobody else's. They last as long as this object."""

    def __init__(self, *, has_own_window: bool = False) -> None:
        #: The command line's --since and --until do not cut its questions.
        self.has_own_window = has_own_window


class Answers:
    """Keeps a view for each selection that was asked about lately. For one thread.

    `options` and `schema` give those of the moment, since both are settled by what is read.
    """

    def __init__(
        self,
        buffer: RowBuffer,
        coverage: Coverage,
        spread: Mapper,
        options: Callable[[], Options],
        schema: Callable[[], Schema],
        explainer: Explainer | None,
    ) -> None:
        self._explainer = explainer
        self.buffer, self._coverage, self._spread, self._options, self._schema = (
            buffer,
            coverage,
            spread,
            options,
            schema,
        )
        #: The queries about visits that have paused since the last step, and those that reading waits for.
        self._paused: set[Query] = set()
        self._holding: set[Query] = set()
        self._shared: Views = {}
        self._own: WeakKeyDictionary[Session, Views] = WeakKeyDictionary()
        self._visits: VisitTracker | None = None

    @property
    def root(self) -> View:
        """The view of the requests that the watch's own options select."""
        return self._view(self._root_selection, None)

    def narrowed(self, selection: Selection, session: Session | None = None, fields: Iterable[str] = ()) -> Selection:
        """Returns a selection with the watch's own filter added. The kept rows are raw, so readers must apply it.

        It forms the visits, if the selection or these other `fields` need them.
        """
        selection = self._with_outer(selection, session)
        if self._options().needs_visits(read := (*selection.fields, *fields)):
            self._form_visits(read)
        return selection

    def needs_visits(self, query: Query) -> bool:
        """Whether answering this query needs the table of visits."""
        return self._options().needs_visits(self._fields_of(query))

    def to(self, query: Query, should_pause: Pause = lambda: False, session: Session | None = None) -> Snapshot | None:
        """Answers a query. Returns None if it paused before it was done, and asking again then goes on from there."""
        needs_visits = self.needs_visits(query)
        is_ready = not needs_visits or self._form_visits(self._fields_of(query), should_pause)
        snapshot = self._answer(query, should_pause, session) if is_ready else None
        if needs_visits and not snapshot:
            self._paused.add(query)
        return snapshot

    def holds_reading(self) -> bool:
        """Whether this step should read nothing, since new rows would make a replay about visits begin again.

        Replays that began during the wait do not prolong it, or a stream of questions could stop reading for good.
        """
        self._holding, self._paused = self._paused & self._holding if self._holding else self._paused, set()
        return bool(self._holding)

    def ranks_first(
        self, query: Query, session: Session | None = None, *, is_hurried: bool = False, may_skip_tables: bool = False
    ) -> Query | None:
        """What to answer meanwhile, if the whole answer would take long. If it `is_hurried`, any would."""
        lean = query.ranks_only()
        if may_skip_tables and self.needs_visits(lean):
            lean = self._without_visits(query)
        if self.buffer.end_row < _ROWS_TO_WAIT_FOR or query.wants_review:
            return None
        if self.needs_visits(lean) and not (may_skip_tables and self._has_visits_for(lean)):
            return None
        view = self._view(self.narrowed(query.selection, session), session)
        if is_hurried:
            view.need(query.aggregators())  # so that they miss no rows
        is_much = query.selection.since or self.needs_visits(lean) or view.likely_rows >= _ROWS_TO_WAIT_FOR // 2
        is_slow = is_hurried or (
            (is_much and view.rows_behind(query.aggregators()) >= _ROWS_TO_WAIT_FOR)
            or (query.baseline and self.narrowed(query.baseline, session) not in self._views(session))
            or (self.needs_visits(query) and not self._has_visits_for(query))
        )
        return lean if is_slow and lean != query else None

    def _without_visits(self, query: Query) -> Query:
        """Gives the part of a query that is quickest to count: the ranks by a sum, and totals that need no visits."""
        lean = query.ranks_only()
        tables = (each for each in lean.tables if each.sort == "key" or measure_named(each.sort).adds_up)
        return replace(
            lean,
            totals=tuple(name for name in query.totals if not self.needs_visits(Query((name,)))),
            tables=tuple(each for each in tables if not self.needs_visits(Query(tables=(each,)))),
        )

    def progress(self, query: Query) -> float:
        """Returns the share of the rows, from 0 to 1, that have been counted for this query."""
        view = self._shared.get(self._with_outer(query.selection, None))
        return 1 - (view.rows_behind(query.aggregators()) if view else self.buffer.end_row) / max(
            self.buffer.end_row, 1
        )

    def stay_near(self) -> None:
        """Lets none of the views that are always kept fall far behind."""
        for view in filter(self._is_always_kept, self._shared.values()):
            view.stay_within(_ROWS_TO_WAIT_FOR // 4)

    def reserve_memory(self) -> None:
        """Keeps room for views from the start, so that no question has to wait for rows to be spilled."""
        self.buffer.reserved = self.buffer.budget.memory // _VIEWS_SHARE

    def keep_to_budget(self, asked: Iterable[tuple[Query, Session | None]]) -> bool:
        """Keeps the views and the rows within --memory, by spilling rows and then closing views.

        The views of the queries that are being `asked` stay. False if that leaves them over the budget.
        """
        buffer, memory = self.buffer, self.buffer.budget.memory
        sizes = {view: view.size for view in self._all_views() if not self._is_always_kept(view)}

        def size() -> int:
            return sum(sizes.values()) + buffer.dictionaries.size_for_questions

        if size() + buffer.size <= memory:
            return True
        self._free_pairs()
        buffer.dictionaries.forget_old_filters()
        buffer.spill_down_to(memory - min(size(), memory // _VIEWS_SHARE))
        room, in_use = memory - min(buffer.size, memory), self._views_of(asked)
        # The largest go first. Tabs ask in turn, so the least recently used would be the very next one needed.
        for view in sorted(sizes.keys() - in_use, key=lambda view: (view.is_unfinished, -sizes[view])):
            if size() > room:
                self._close(view)
                del sizes[view]
        return size() <= room

    def forget(self) -> None:
        """Drops every view, so that each query is counted afresh."""
        self._shared.clear()
        self._own.clear()

    def _with_outer(self, selection: Selection, session: Session | None) -> Selection:
        outer, selection = self._as_meant(self._options().selection), self._as_meant(selection)
        outer = Selection(outer.conditions) if session and session.has_own_window else outer
        return selection if selection.is_whole else replace(selection, outer=outer)

    def _as_meant(self, selection: Selection) -> Selection:
        dictionaries = self.buffer.dictionaries

        def is_a_key(condition: Condition) -> bool:
            key, purpose = as_key(condition.field, condition.value), ("is", condition.value)
            equal = dictionaries.per_key("page", purpose, lambda keys: as_flags(keys == key), is_cheap=True)
            return not equal.is_zero_up_to(np.arange(dictionaries.dictionary("page").count))

        return selection.with_exact_pages(is_a_key)

    def _form_visits(self, fields: Iterable[str], should_pause: Pause = lambda: False) -> bool:
        """Brings the visits up to date, with all that these fields need of them. False if it paused."""
        tracker, rule = self._visits, self._visit_rule(fields)
        if not tracker or tracker.rule != rule:
            tracker = self._visits = VisitTracker(self.buffer, rule, self._spread)
        if not tracker.read_on(should_pause):
            return False
        if tracker.has_news:
            change = tracker.settle()
            for view in self._all_views():
                view.revise_visits(change)
        return True

    def _visit_rule(self, fields: Iterable[str]) -> VisitRule:
        options = self._options()
        rule = self._visits.rule if self._visits else VisitRule(options.visit_gap)
        rule = rule.serving(with_sources(fields, options.definitions))
        # A new attribute has all visits formed again, and whoever asks for entries is likely to ask for exits next.
        return rule.serving(["exit_page"]) if rule.attributes else rule

    def _has_visits_for(self, query: Query) -> bool:
        """Whether the visits have been formed with all that it needs of them, but for a few new rows."""
        tracker = self._visits
        return bool(tracker and tracker.is_near and tracker.rule == self._visit_rule(self._fields_of(query)))

    def _fields_of(self, query: Query) -> set[str]:
        read = (name for aggregator in query.aggregators() for name in aggregator.fields)
        return {*read, *query.selection.fields, *self._options().selection.fields}

    def _answer(self, query: Query, should_pause: Pause, session: Session | None) -> Snapshot | None:
        if query.wants_review:
            review = self._review(query.selection, should_pause, session)
            return Snapshot(query, {}, (), review=review) if review else None
        whole_after, coverage, options = self.buffer.whole_after, self._coverage, self._options()
        aggregators = query.aggregators(axis := coverage.axis(query.selection, self.buffer))
        is_uncovered = (
            query.baseline is not None
            and not query.baseline.is_whole
            and not coverage.covers_alike(query.selection, query.baseline, options.selection, whole_after or 0)
        )
        before = query.baseline
        baseline = self._view(self.narrowed(before, session), session) if before and not is_uncovered else None
        view = self._view(self.narrowed(query.selection, session), session, 2 if baseline else 1)
        is_large = self.buffer.end_row >= _ROWS_TO_WAIT_FOR and view.selection.outer == self._root_selection.outer
        if is_large and not view.subtract_from(self.root, aggregators, should_pause):
            return None
        view.align(aggregators)
        if not view.catch_up(aggregators, should_pause):
            return None
        if baseline and not baseline.catch_up(replace(query, chart_buckets=0).aggregators(), should_pause):
            return None
        notes = ["Nothing is compared: the log does not cover as much of both windows"] if is_uncovered else []
        if baseline and view.reduction.is_unequal_to(baseline.reduction, query):
            baseline, notes = None, ["Nothing is compared: the clocks changed, so the two windows differ in length"]
        if query.wants_advice and query.selection.conditions and not view.reduction.row_count:
            if (misses := view.misses(should_pause)) is None:
                return None
            notes += misses.advice(query.selection, options.labels)
        is_much = self.buffer.end_row - view.answered_at.get(query.totals, 0) > ROWS_TO_SPREAD
        spread, view.answered_at[query.totals] = self._spread if is_much else map, self.buffer.end_row
        try:
            snapshot = view.reduction.snapshot(
                query, baseline.reduction if baseline else None, axis, spread, coverage.log
            )
        except BeyondSummary as lack:
            view.release(lack.aggregator)
            return self._answer(query, should_pause, session)
        is_partial = any(part.is_partial(aggregators, coverage.utc_offset) for part in (view, baseline) if part)
        return replace(snapshot, whole_after=whole_after if is_partial else None, notes=tuple(notes))

    def _review(self, selection: Selection, should_pause: Pause, session: Session | None) -> Review | None:
        """A window only chooses among the episodes: what is usual is learnt from the whole log."""
        coverage, schema = self._coverage, self._schema()
        if not coverage.counted or "minute" not in schema.dimensions:
            return Review()
        first = max(coverage.counted.first, self.buffer.whole_after or 0)
        span = Span(first, max(first, coverage.last_moment), coverage.utc_offset)
        view = self._view(self.narrowed(Selection(selection.conditions)), session)
        review = view.detector.review(span, selection, schema, should_pause)
        if review and not coverage.is_prompt:  # the last minutes have come from only some of the machines
            is_whole = (each.kind != "drop" or each.start < review.end - _DELIVERY_SECONDS for each in review.episodes)
            review = replace(review, episodes=tuple(compress(review.episodes, is_whole)))
        return self._explainer.explain(review, self.buffer) if review and self._explainer else review

    @property
    def _root_selection(self) -> Selection:
        return Selection(outer=self._as_meant(self._options().early_selection))

    def _view(self, whole: Selection, session: Session | None, kept: int = 2) -> View:
        """A session has only its last few `kept`."""
        if session and session not in self._own:
            self._free_pairs()
        # Views are keyed with the command line's filter too, since that is re-read once the log's fields are known.
        views = self._views(session)
        views[whole] = view = views.pop(whole, None) or View(whole, self.buffer, self._spread)
        others = [selection for selection, each in views.items() if not self._is_always_kept(each)]
        for stale in others[: -kept if session else -_VIEWS_KEPT]:
            del views[stale]
        return view

    def _views(self, session: Session | None) -> Views:
        return self._own.setdefault(session, {}) if session else self._shared

    def _is_always_kept(self, view: View) -> bool:
        """The whole log, and that without its bots or its assets, which are never more than a key or two away."""
        if self._shared.get(selection := view.selection) is not view:
            return False
        is_whole_log = not (selection.since or selection.until) and selection.outer == self._root_selection.outer
        return is_whole_log and {*selection.conditions} <= {NO_BOTS, NO_ASSETS}

    def _views_of(self, asked: Iterable[tuple[Query, Session | None]]) -> set[View | None]:
        views: set[View | None] = set()
        for query, session in asked:
            selection = Selection(query.selection.conditions) if query.wants_review else query.selection
            shared = (self._shared.get(self._with_outer(each, None)) for each in (selection, query.baseline) if each)
            views.update(self._own.get(session, {}).values() if session else shared)
        return views

    def _close(self, view: View) -> None:
        for views in (self._shared, *self._own.values()):
            if views.get(view.selection) is view:
                del views[view.selection]
        view.close()
        self._free_pairs()

    def _all_views(self) -> list[View]:
        return [view for views in (self._shared, *self._own.values()) for view in views.values()]

    def _free_pairs(self) -> None:
        """Each pair that anyone has asked for has a dictionary, which may be large."""
        self.buffer.dictionaries.keep_only_pairs(
            {each.dimension for view in self._all_views() for each in view.reduction.states}
        )
