"""The thread that owns a watch's engine, and serves its subscribers."""

import time
import weakref
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import replace
from queue import SimpleQueue
from threading import Thread
from typing import TypeVar

from aggregators.query.query import Query, Snapshot
from logtop.client.notices import Topic, about
from logtop.engine.inputs import Inputs
from logtop.engine.live.answers import Session
from logtop.engine.live.engine import Engine
from logtop.engine.live.status import status_of
from logtop.engine.live.subscription import Question, Subscription
from logtop.engine.memory import give_back_free_memory
from logtop.engine.pace import TICK
from logtop.engine.report import QueryResult
from logtop.errors import InputError, explained

Result = TypeVar("Result")
#: A replay gives way to reading, and to other subscribers, this often.
_SLICE_SECONDS = 0.2
#: A standing query waits this many times its last cost before it is answered again.
_REST_FACTOR, _REST_FACTOR_LOADING, _LONGEST_REST = 3, 12, 5.0
#: What nobody is waiting for rests far longer; but a look for changes, between these many seconds.
_BACKGROUND_FACTOR, _REVIEW_REST = 40, (2.0, 6.0)
#: The chart's axis moves with the clock even when nothing arrives.
_AXIS_SECONDS = 10
#: After working this long without a rest, it has freed enough memory to be worth giving back.
_BURST_SECONDS = 0.2


class Service:
    """Reads, and answers any number of subscriptions. Other threads see only frozen values.

    `read` and `give_way` are for jobs, which run on its own thread.
    """

    def __init__(self, engine: Engine, inputs: Inputs, name: str) -> None:
        self._engine, self._inputs, self._pace, self._name = engine, inputs, inputs.pace, name
        self.now = engine.coverage.now
        engine.rejections.expect(each.path for each in inputs.locations)
        #: Why reading has stopped. What has been counted can still be asked about.
        self.failure: Exception | None = None
        self.status = status_of(engine, name, None)
        self._subscriptions: list[Subscription] = []
        self._joining: SimpleQueue[Subscription] = SimpleQueue()
        self._jobs: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self._is_stopping, self._is_within_budget = False, True
        #: When its thread last went round.
        self.heard_at = time.monotonic()
        self._thread = Thread(target=self._run, name="service", daemon=True)

    @property
    def any_failure(self) -> Exception | None:
        """Why reading has stopped, for all inputs or for just one."""
        of_inputs = (InputError(each.text, each.excerpt) for each in about(self.status.notices, Topic.FAILURE))
        return self.failure or next(of_inputs, None)

    def start(self) -> None:
        """Starts the thread."""
        self._thread.start()

    def stop(self, patience: float = 0.5) -> None:
        """Asks the thread to end, and waits up to `patience` seconds for that."""
        self._is_stopping = True
        self._pace.interrupt()
        self._thread.join(patience)

    def subscribe(self, subscription: Subscription) -> Subscription:
        """Starts answering a subscription. Its first answer comes before any other replay goes on."""
        self._joining.put(subscription)
        self._pace.interrupt()
        return subscription

    def answer_once(
        self, query: Question, session: Session | None = None, *, is_of_a_click: bool = False
    ) -> Future[QueryResult]:
        """Returns the future answer to one query. For a click it may be pending. Cancelling it stops the counting."""
        future: Future[QueryResult] = Future()

        def take(subscription: Subscription) -> None:
            subscription.cancel()
            if not future.set_running_or_notify_cancel():
                return
            if subscription.report:
                future.set_result(subscription.report)
            else:
                future.set_exception(subscription.failure)

        # Weakly, or the future and the subscription would keep each other, and the session's views, for long.
        subscribed = weakref.ref(
            self.subscribe(Subscription(query, take, is_of_a_click=is_of_a_click, session=session))
        )

        def unsubscribe(done: Future[QueryResult]) -> None:
            if subscription := subscribed():
                subscription.cancel()

        future.add_done_callback(unsubscribe)
        return future

    def submit(self, work: Callable[[Engine], Result]) -> Future[Result]:
        """Runs `work` on the service's thread. If it is long, it should call `give_way` now and then."""
        future: Future[Result] = Future()

        def job() -> None:
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(work(self._engine))
                except BaseException as error:  # Polars' panics are not Exceptions
                    future.set_exception(explained(error))

        self._jobs.put(job)
        self._pace.interrupt()
        return future

    def give_way(self) -> None:
        """Answers new subscriptions in the midst of a job. No rows are read meanwhile, so the job can go on after."""
        while not self._joining.empty():
            self._subscriptions.insert(0, subscription := self._joining.get())
            while self._serve(subscription) and self._joining.empty():
                pass

    def read(self) -> bool:
        """One step, on the service's thread. True if there was anything to read."""
        has_read, failure = False, self.failure
        try:
            has_read = not failure and self._engine.step()
        except BaseException as error:
            failure = explained(error)
        try:
            self.status = status_of(self._engine, self._name, failure)
        except BaseException as error:
            self.status = replace(self.status, failure=str(failure := explained(error)), loading=None)
        self.failure = failure  # last, so that whoever sees it finds the status that goes with it
        return has_read

    def _run(self) -> None:
        read_due, has_read, rested_at = 0.0, False, time.monotonic()
        while not self._is_stopping:
            self.heard_at = time.monotonic()
            if self.heard_at >= read_due:  # however often it is woken
                if not (has_read := self.read()):
                    self._pace.note_a_lull()
                read_due = time.monotonic() + self._rest() if has_read else 0
            while not self._jobs.empty():
                self._jobs.get()()
            while not self._joining.empty():
                self._subscriptions.insert(0, self._joining.get())
            self._subscriptions = [each for each in self._subscriptions if not each.is_cancelled]
            is_replaying = self._serve_all()
            if not is_replaying and self._joining.empty() and self._jobs.empty():
                dues = [each.due for each in self._subscriptions if each.every and not each.failure]
                longest = min([read_due if has_read else time.monotonic() + TICK, *dues]) - time.monotonic()
                is_behind, longest = self._engine.loop.is_busy and not self.failure, max(0, longest)
                if not is_behind and time.monotonic() - rested_at > _BURST_SECONDS:
                    give_back_free_memory()
                self._pace.wait(longest, has_read=has_read, is_behind=is_behind, has_ended=self.status.has_ended)
                rested_at = rested_at if is_behind else time.monotonic()
        self._inputs.close()

    def _rest(self) -> float:
        if self._engine.loop.is_busy or self._engine.loop.status.ended:
            return 0
        tick = self._pace.rest_after(self.status.lines.read)
        return min([tick, *(each.every for each in self._subscriptions if each.every)])

    def _serve_all(self) -> bool:
        """True while some replay is under way."""
        # The oldest is last. Each needs memory, so while that is short they are counted one after another.
        questions = [
            each for each in self._subscriptions if each.session and not each.every and each.progress is not None
        ]
        waiting = [] if self._is_within_budget else questions[:-1]
        return sum(each in waiting or self._serve(each) for each in self._subscriptions) > 0

    def _serve(self, subscription: Subscription) -> bool:
        """True while its replay is under way."""
        if subscription.is_cancelled or subscription.failure:
            return False
        earlier = subscription.report
        try:
            self._answer(subscription)
            if subscription.progress is not None or subscription.report is not earlier:
                asked = [(each.asked, each.session) for each in self._subscriptions if not each.is_cancelled]
                self._is_within_budget = self._engine.answers.keep_to_budget(asked)
        except BaseException as error:
            subscription.failure, subscription.progress = explained(error), None
        if subscription.failure or subscription.report is not earlier:
            try:
                subscription.on_news(subscription)
            except Exception as error:
                subscription.failure = explained(error)
        return subscription.progress is not None

    def _answer(self, subscription: Subscription) -> None:
        engine, started = self._engine, time.monotonic()
        if subscription.is_patient and self.status.loading is not None:
            return
        if subscription.report and started >= subscription.recent_stats_due:
            self._take_recent_stats(subscription, subscription.report)
        state = engine.has_loaded, engine.stats.lines, engine.coverage.log_end or self.now() // _AXIS_SECONDS
        # The answer that follows the end of loading does not wait: it is the first that is whole.
        is_due = started >= subscription.due or (state[:1] != subscription.seen[:1] and not subscription.every)
        if not is_due or (state == subscription.seen and not subscription.every):
            return
        ingest_report, answers, earlier = engine.ingest_report(), engine.answers, subscription.report
        if subscription.progress is None:  # a window that slides is not moved on before it has been counted
            query, subscription.begun = subscription.query, started
            subscription.asked = query if isinstance(query, Query) else query(ingest_report.schema)
        query, is_hurried = subscription.asked, engine.is_opening_a_store and subscription.is_on_screen
        lean = None
        if subscription.is_of_a_click or is_hurried or (subscription.is_on_screen and not earlier):
            lean = answers.ranks_first(
                query, subscription.session, is_hurried=is_hurried, may_skip_tables=subscription.is_of_a_click
            )
        if earlier and state == subscription.seen and query == earlier.snapshot.query:
            snapshot: Snapshot | None = earlier.snapshot
        else:
            snapshot = answers.to(
                lean or query,
                lambda: not self._joining.empty() or time.monotonic() > started + _SLICE_SECONDS,
                subscription.session,
            )
        if not snapshot:
            subscription.progress = answers.progress(lean or query)
            return
        report = QueryResult.of(ingest_report, snapshot.ahead_of(query) if lean else snapshot)
        if not earlier:
            self._take_recent_stats(subscription, report)
        if lean and not is_hurried:  # the rest follows at once
            subscription.progress, subscription.report = 0, report
        else:
            subscription.due = self._next_due(subscription, started)
            subscription.progress, subscription.report, subscription.seen = None, report, state

    def _next_due(self, subscription: Subscription, started: float) -> float:
        engine, query, cost = self._engine, subscription.asked, time.monotonic() - started
        usual, subscription.cost = min(cost, subscription.cost), cost  # one slow answer says little of the next
        rest = min(_LONGEST_REST, usual * (_REST_FACTOR if engine.has_loaded else _REST_FACTOR_LOADING))
        if query.wants_review:
            rest = min(max(cost * _BACKGROUND_FACTOR, _REVIEW_REST[0]), _REVIEW_REST[1])
        elif engine.answers.needs_visits(query):  # it may have been counted afresh, over several slices
            cost = time.monotonic() - subscription.begun
            rest = cost * _REST_FACTOR
        if every := subscription.every:  # on round times, so that one waking serves many
            return max((started // every + 1) * every, started + cost + (rest if subscription.session else cost))
        return started + cost + rest

    def _take_recent_stats(self, subscription: Subscription, report: QueryResult) -> None:
        query, started = report.snapshot.query, time.monotonic()
        if query.totals and subscription.is_on_screen:
            subscription.recent_stats = self._engine.recent_stats(query.selection, report.schema)
        subscription.recent_stats_due = started + min(
            _LONGEST_REST, max(1, _BACKGROUND_FACTOR * (time.monotonic() - started))
        )
