"""The state of a watch, and the answers to queries about it. Only one thread may use it; it never sleeps."""

import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import replace

from aggregators.catalog import Schema
from aggregators.moments import Moment
from aggregators.query import Lines, Query, Snapshot
from aggregators.selection import Selection
from aggregators.spans import IDLE, Ends, Extremes, Span
from aggregators.stamps import LATEST
from aggregators.sums import Sum
from logtop.errors import UsageError
from logtop.ledger import Ledger
from logtop.live.forgetting import recent_store
from logtop.live.intake import Intake
from logtop.live.store import Budget, Store
from logtop.live.view import ROWS_TO_SPREAD, View
from logtop.options import Options
from logtop.parsing import Parsed
from logtop.sources.feed import Feed

EVERYTHING = Selection()
_VIEWS_KEPT = 5
_RATE_SECONDS = 5
#: Old rows are forgotten in this many steps per `keep`, since each step counts the rest afresh.
_FORGETTING_STEPS = 12


class Engine:
    """With no `budget` rows are not kept; without `keeps_all_fields`, only the report of `options` can be had."""

    def __init__(
        self,
        feed: Feed,
        options: Options,
        pool: Executor,
        budget: Budget | None,
        keep: int | None = None,
        clock: Callable[[], float] = time.time,
        *,
        keeps_all_fields: bool = True,
        kind: str | None = None,
    ) -> None:
        self.clock = clock
        self.intake = Intake(feed, options, pool, kind, keeps_all=keeps_all_fields)
        self.ledger = Ledger()
        self.store = Store(options.vocabulary(), budget or Budget())
        #: Without stray times: the span of all requests, and that of the rows that count.
        self.log: Span | None = None
        self.span: Span | None = None
        self._ends = Ends()
        #: With `keep`, the time before which rows have been forgotten.
        self.horizon: int | None = None
        self._pool, self._keeps_rows, self._keep = pool, budget is not None, keep
        self._keeps_all_fields = keeps_all_fields
        self._views: dict[Selection, View] = {}
        self._started = clock()
        self._arrivals: deque[tuple[float, int]] = deque()
        self.has_loaded = False

    @property
    def options(self) -> Options:
        return self.intake.options

    @property
    def notes(self) -> list[str]:
        """What bears on the figures."""
        return list(self.ledger.notes(self.options, self.log))

    @property
    def warnings(self) -> list[str]:
        """What bears on the inputs."""
        return list(dict.fromkeys([*self.intake.reader.notes[-20:], *self.store.vocabulary.troubles]))

    @property
    def schema(self) -> Schema:
        return self.ledger.schema(self.store.vocabulary.derivations, self.options.named_fields)

    @property
    def log_end(self) -> int | None:
        """The moment just after the last line, if windows count back from that and not from now."""
        return self.span.last + 1 if self.span and self.span.last < self._started - IDLE else None

    @property
    def last_moment(self) -> int:
        """Now, so that silence shows; but the last line's time in a log that is history."""
        return max(self.span.last if self.span else 0, 0 if self.log_end else int(self.clock()))

    def step(self) -> bool:
        """Reads on a little. True if there was anything to read."""
        has_read = False
        for parsed in self.intake.step(self.store.vocabulary):
            self._absorb(parsed)
            has_read = True
        is_loading = self.intake.is_busy
        has_just_loaded = bool(self.ledger.formats) and not is_loading and not self.has_loaded
        if has_just_loaded:
            self.has_loaded = True
            self._check_options()
        if self._keep and self.span:
            slack = 0 if has_just_loaded else self._keep // _FORGETTING_STEPS if self.has_loaded else self._keep
            self._forget_old_rows((self.log_end or int(self.clock())) - self._keep, self.span.first + slack)
        now = self.clock()
        if has_just_loaded or not self.has_loaded:
            self._arrivals.clear()
        self._arrivals.append((now, self.store.end_row))
        while len(self._arrivals) > 1 and self._arrivals[1][0] <= now - _RATE_SECONDS:
            self._arrivals.popleft()
        return has_read

    def answer(self, query: Query, should_pause: Callable[[], bool] = lambda: False) -> Snapshot | None:
        """None if it paused before the replay was complete; asking again goes on with it."""
        aggregators = query.aggregators()
        is_uncovered = query.baseline is not None and not self._covers_alike(query.selection, query.baseline)
        baseline = self._view(query.baseline) if query.baseline and not is_uncovered else None
        view = self._view(query.selection)
        if not view.catch_up(aggregators, should_pause):
            return None
        if baseline and not baseline.catch_up(replace(query, chart_buckets=0).aggregators(), should_pause):
            return None
        is_much = self.store.end_row - view.answered_at > ROWS_TO_SPREAD
        spread, view.answered_at = self._pool.map if is_much else map, self.store.end_row
        snapshot = view.reduction.snapshot(
            query, baseline.reduction if baseline else None, self.axis(query.selection), spread, self.log
        )
        is_partial = any(
            part.is_partial(aggregators) and self._reaches_dropped_rows(part.selection)
            for part in (view, baseline)
            if part
        )
        notes = ["Nothing is compared: the log does not cover as much of both windows"] if is_uncovered else []
        if query.selection.conditions and not view.reduction.state(Sum(None)).sums.any():
            notes += view.misses().advice(query.selection, self.options.labels)
        return replace(snapshot, whole_after=self.store.whole_after if is_partial else None, notes=tuple(notes))

    def _covers_alike(self, window: Selection, before: Selection) -> bool:
        if not self.log:
            return False
        clock, base = self.log.clock, self.options.selection
        first = max(
            self.log.first, self.horizon or 0, self.store.whole_after or 0, base.since.utc(clock) if base.since else 0
        )
        end = min(self.log_end or int(self.clock()), base.until.utc(clock) if base.until else LATEST)

        def covered(part: Selection) -> int:
            since, until = part.since.utc(clock) if part.since else 0, part.until.utc(clock) if part.until else end
            return int(max(0, min(until, end) - max(since, first)))

        # A live window moves in steps, and a day is compared to the minute.
        slack = max(covered(window) // 30, 60 if window.since and window.since.on_log_clock else 10)
        return covered(before) > 0 and abs(covered(window) - covered(before)) <= slack

    def progress(self, query: Query) -> float:
        return 1 - self._view(query.selection).rows_behind(query.aggregators()) / max(self.store.end_row, 1)

    def rate(self, selection: Selection) -> float:
        """Selected requests that arrived per second, over the last few seconds."""
        if not self._arrivals:
            return 0.0
        since, first_row = self._arrivals[0]
        count = sum(rows.height for rows in self.store.replay(selection, first_row))
        return count / max(self.clock() - since, 1)

    def _view(self, selection: Selection) -> View:
        view = self._views.pop(selection, None) or View(selection, self.store, self._pool.map)
        self._views[selection] = view
        for stale in [other for other in self._views if other != EVERYTHING][:-_VIEWS_KEPT]:
            del self._views[stale]
        return view

    def _absorb(self, parsed: Parsed) -> None:
        if self.horizon:
            recent = Selection(since=Moment(self.horizon)).apply(parsed.rows)
            too_old = parsed.rows.height - recent.height
            parsed = replace(parsed, rows=recent, lines=parsed.lines + Lines(-too_old, too_old))
        self.ledger.add(parsed)
        self._ends += Ends.of(parsed.rows)
        self.log = self.ledger.ends.bulk(int(self.clock()), int(self._started) - IDLE)
        self.span = self._ends.span(self.log)
        self.store.append(parsed.rows)
        # The running totals never wait for a query: they must outlive the rows, and Esc must find them ready.
        root = self._views.get(EVERYTHING) or self._view(EVERYTHING)
        if not self._keeps_all_fields:
            # Tables whose field has not turned up yet count too, so that their unknown rows are right if it does.
            root.need(self.options.query(replace(self.schema, main=self.ledger.main)).aggregators())
        elif not root.aggregators:
            root.need(Query(self.schema.measures, chart_buckets=1).aggregators())
        root.catch_up(root.aggregators)
        if self._keeps_rows:
            self.store.keep_to_budget(self.log)
        else:
            self.store.clear()

    def _check_options(self) -> None:
        self.options.check_against(self.schema)
        if self._keep and not self.schema.has_time:
            raise UsageError("--keep needs times, and this log has none.")

    def _forget_old_rows(self, horizon: int, due: int) -> None:
        if horizon <= due:
            return
        for parsed in self.intake.finish():  # these were encoded with the dictionaries that are about to go
            self._absorb(parsed)
        aggregators = self._view(EVERYTHING).aggregators
        self._views.clear()
        self.horizon = max(horizon, (self.store.whole_after or 0) + 1)
        self.store = recent_store(self.store, self.horizon, self.log)
        self._arrivals.clear()
        forgotten = self.ledger.lines.counted - self.store.height
        self.ledger.lines += Lines(-forgotten, forgotten)
        root = self._view(EVERYTHING)
        root.catch_up(aggregators)
        self._ends = root.reduction.state(Extremes())
        self.span = self._ends.span(self.log)

    def _reaches_dropped_rows(self, selection: Selection) -> bool:
        clock = self.span.clock if self.span else 0
        return not selection.since or selection.since.utc(clock) <= (self.store.whole_after or 0)

    def axis(self, selection: Selection) -> Span | None:
        """The window if there is one, else the whole log, so that a drill-down shows when its requests began."""
        if not self.span:
            return None
        clock = self.span.clock
        first = selection.since.utc(clock) if selection.since else min(self.span.first, self.last_moment - 59)
        last = selection.until.utc(clock) - 1 if selection.until else self.last_moment
        return Span(max(first, 0), max(first, last, 0), clock)
