"""The thread that owns a watch's engine, and serves its subscribers."""

import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import replace
from queue import SimpleQueue
from threading import Thread
from typing import TypeVar

from aggregators.query import Query
from aggregators.schema import Schema
from logtop.client.protocol import Pulse
from logtop.errors import explained
from logtop.planning.report import Report
from logtop.service.engine import Engine
from logtop.service.inputs import TICK, Inputs
from logtop.service.status import status_of

Result = TypeVar("Result")
#: A replay gives way to reading, and to other subscribers, this often.
_SLICE_SECONDS = 0.2
#: A standing query waits this many times its last cost before it is answered again.
_REST_FACTOR, _REST_FACTOR_LOADING, _LONGEST_REST = 3, 12, 5.0
#: What nobody is waiting for rests far longer; but a look for changes, between these many seconds.
_BACKGROUND_FACTOR, _REVIEW_REST = 40, (2.0, 15.0)
#: The chart's axis moves with the clock even when nothing arrives.
_AXIS_SECONDS = 10


class Subscription:
    """A standing query, or a way to make one for the log's schema. Only the service writes to it; anyone may read.

    It is answered whenever its figures may have changed, or else `every` so many seconds. `on_news` is called on
    the service's thread after each answer, and if it fails, after which it is answered no more. With `is_impatient`,
    an answer that is pending may come first.
    """

    def __init__(
        self,
        query: Query | Callable[[Schema], Query],
        on_news: Callable[["Subscription"], object] = lambda subscription: None,
        every: float | None = None,
        *,
        is_impatient: bool = False,
    ) -> None:
        self.query, self.on_news, self.every, self.is_impatient = query, on_news, every, is_impatient
        self.report: Report | None = None
        self.failure: Exception | None = None
        #: How much of the replay behind it is done, while one is under way.
        self.progress: float | None = None
        #: The last minute of its selection, if its query has totals.
        self.pulse = Pulse()
        self.is_cancelled = False
        #: When its answer and its pulse may next be worked out, and the state of the watch that it last saw.
        self.due = self.pulse_due = 0.0
        #: When the replay behind its latest answer began.
        self.begun = 0.0
        self.seen: tuple[object, ...] = ()

    def cancel(self) -> None:
        self.is_cancelled = True


class Service:
    """Reads, and answers any number of subscriptions. Other threads see only frozen values.

    `read` and `give_way` are for jobs, which run on its own thread.
    """

    def __init__(self, engine: Engine, inputs: Inputs, name: str) -> None:
        self._engine, self._inputs, self._name = engine, inputs, name
        self.now = engine.coverage.now
        #: Why reading has stopped. What has been counted can still be asked about.
        self.failure: Exception | None = None
        self.status = status_of(engine, name, None)
        self._subscriptions: list[Subscription] = []
        self._joining: SimpleQueue[Subscription] = SimpleQueue()
        self._jobs: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self._is_stopping = False
        self._thread = Thread(target=self._run, name="service", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self, patience: float = 0.5) -> None:
        self._is_stopping = True
        self._inputs.interrupt()
        self._thread.join(patience)

    def subscribe(self, subscription: Subscription) -> Subscription:
        """Its first answer comes before any other replay goes on."""
        self._joining.put(subscription)
        self._inputs.interrupt()
        return subscription

    def answer_once(self, query: Query | Callable[[Schema], Query]) -> Future[Report]:
        future: Future[Report] = Future()

        def take(subscription: Subscription) -> None:
            subscription.cancel()
            if subscription.report:
                future.set_result(subscription.report)
            else:
                future.set_exception(subscription.failure)

        self.subscribe(Subscription(query, take))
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
        self._inputs.interrupt()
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
        while not self._is_stopping:
            has_read = self.read()
            while not self._jobs.empty():
                self._jobs.get()()
            while not self._joining.empty():
                self._subscriptions.insert(0, self._joining.get())
            self._subscriptions = [each for each in self._subscriptions if not each.is_cancelled]
            is_replaying = sum(map(self._serve, self._subscriptions))
            if not is_replaying and self._joining.empty() and self._jobs.empty():
                waits = (each.due - time.monotonic() for each in self._subscriptions if each.every and not each.failure)
                self._inputs.wait(
                    has_read, self._engine.intake.is_busy and not self.failure, max(0, min(waits, default=TICK))
                )
        self._inputs.close()

    def _serve(self, subscription: Subscription) -> bool:
        """True while its replay is under way."""
        if subscription.is_cancelled or subscription.failure:
            return False
        earlier = subscription.report
        try:
            self._answer(subscription)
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
        if subscription.report and started >= subscription.pulse_due:
            self._take_pulse(subscription, subscription.report)
        state = engine.has_loaded, engine.ledger.lines, engine.coverage.log_end or self.now() // _AXIS_SECONDS
        # The answer that follows the end of loading does not wait: it is the first that is whole.
        is_due = started >= subscription.due or (state[:1] != subscription.seen[:1] and not subscription.every)
        if not is_due or (state == subscription.seen and not subscription.every):
            return
        account = engine.account()
        subscription.begun = started if subscription.progress is None else subscription.begun
        query = subscription.query if isinstance(subscription.query, Query) else subscription.query(account.schema)
        may_pend = subscription.is_impatient and (not subscription.report or engine.is_opening_a_store)
        lean = engine.ranks_first(query) if may_pend else None
        snapshot = engine.answer(
            lean or query, lambda: not self._joining.empty() or time.monotonic() > started + _SLICE_SECONDS
        )
        subscription.progress = None if snapshot else engine.progress(lean or query)
        if snapshot and lean and not engine.is_opening_a_store:  # the rest follows at once
            report, subscription.progress = Report.of(account, snapshot.ahead_of(query)), 0
            self._take_pulse(subscription, report)
            subscription.report = report
        elif snapshot:
            snapshot = snapshot.ahead_of(query) if lean else snapshot
            cost = time.monotonic() - started
            rest = min(_LONGEST_REST, cost * (_REST_FACTOR if engine.has_loaded else _REST_FACTOR_LOADING))
            rest = min(max(cost * _BACKGROUND_FACTOR, _REVIEW_REST[0]), _REVIEW_REST[1]) if query.wants_review else rest
            if engine.needs_visits(query):  # it is counted afresh each time, over several slices
                cost = time.monotonic() - subscription.begun
                rest = cost * _REST_FACTOR
            subscription.due = started + (max(subscription.every, 2 * cost) if subscription.every else cost + rest)
            report = Report.of(account, snapshot)
            if not subscription.report:
                self._take_pulse(subscription, report)
            subscription.report, subscription.seen = report, state

    def _take_pulse(self, subscription: Subscription, report: Report) -> None:
        query, started = report.snapshot.query, time.monotonic()
        if query.totals and not subscription.every:
            subscription.pulse = self._engine.pulse(query.selection, report.schema)
        subscription.pulse_due = started + min(_LONGEST_REST, max(1, _BACKGROUND_FACTOR * (time.monotonic() - started)))
