"""The subscriber that keeps a watch's rules judged."""

import time
from contextlib import suppress
from dataclasses import replace
from functools import partial
from threading import Event, Lock, Thread

from aggregators.query.query import Query
from aggregators.query.schema import Schema
from logtop.alerts.alerter import Alerter
from logtop.client.alerts import Alert
from logtop.client.notices import Notice, warnings
from logtop.client.protocol import Status
from logtop.engine.live.answers import Session
from logtop.engine.live.service import Service
from logtop.engine.live.subscription import Subscription
from logtop.engine.report import QueryResult
from logtop.engine.rules import Rule
from logtop.errors import UsageError, explained

_EVERY = 0.5
#: Seconds before a rule that could not be counted is tried again.
_RETRY = 30


class AlertMonitor:
    """Judges and sends on a thread of its own, so that the counting never waits. Anyone may read its attributes."""

    def __init__(self, service: Service, alerter: Alerter) -> None:
        self._service, self.alerter = service, alerter
        self.alerts: tuple[Alert, ...] = ()
        #: Why the watch must not go on.
        self.refusal: UsageError | None = None
        self._has_news, self._lock, self._is_finished = Event(), Lock(), False
        self._subscriptions = {rule: self._subscribe(rule) for rule in alerter.rules}
        self._judged: dict[Rule, QueryResult] = {}
        self._failures: dict[str, str] = {}
        Thread(target=self._run, name="alerts", daemon=True).start()

    @property
    def notices(self) -> list[Notice]:
        """Warnings about rules that failed and events that were not delivered."""
        return warnings([*self._failures.values(), *self.alerter.troubles])

    @property
    def detector(self) -> Subscription | None:
        """The one that looks for changes in all requests, if a rule needs that."""
        return next((each for rule, each in self._subscriptions.items() if not rule.test and not rule.conditions), None)

    def added_to(self, status: Status) -> Status:
        """Returns a status with the firing alerts and those warnings added."""
        return replace(status, alerts=self.alerts, notices=(*self.notices, *status.notices))

    def finish(self, seconds: float) -> None:
        """Judges what was read last, and gives the events so long to be delivered."""
        self._is_finished, reports = True, {}
        for rule in self.alerter.rules if self._is_caught_up and not self.refusal else ():
            with suppress(Exception):  # it has been told already
                reports[rule] = self._service.answer_once(partial(_query, rule), Session(has_own_window=True)).result(
                    seconds
                )
        self._judge(reports, is_last=True)
        self.alerter.finish(seconds)

    @property
    def _is_caught_up(self) -> bool:
        """Until then, a window lacks lines that are there."""
        return self._service.status.loading is None and not self._service.failure

    def _subscribe(self, rule: Rule) -> Subscription:
        every, session = (
            _EVERY if rule.test else None,
            Session(has_own_window=True) if rule.test or rule.conditions else None,
        )
        return self._service.subscribe(
            Subscription(partial(_query, rule), lambda _: self._has_news.set(), every, session=session, is_patient=True)
        )

    def _run(self) -> None:
        retry_at = 0.0
        while not self._is_finished:
            self._has_news.wait(_EVERY)
            self._has_news.clear()
            latest = {rule: each.report for rule, each in self._subscriptions.items() if each.report}
            fresh = {rule: report for rule, report in latest.items() if report is not self._judged.get(rule)}
            failures = {rule.text: each.failure for rule, each in self._subscriptions.items() if each.failure}
            try:
                self._judge(fresh if self._is_caught_up else {})
            except Exception as error:  # one bad round must not end all alerts
                failures["alerts"] = explained(error)
            self._failures = {name: f"'{name}' is not judged: {failure}" for name, failure in failures.items()}
            if not failures:
                retry_at = time.monotonic() + _RETRY
            elif time.monotonic() > retry_at:
                self._subscriptions |= {
                    rule: self._subscribe(rule) for rule, each in self._subscriptions.items() if each.failure
                }
                retry_at = time.monotonic() + _RETRY

    def _judge(self, reports: dict[Rule, QueryResult], *, is_last: bool = False) -> None:
        with self._lock:
            if self.refusal or (self._is_finished and not is_last):
                return
            try:
                if reports:
                    self.alerter.check_trust(any(report.is_trust_assumed for report in reports.values()))
            except UsageError as refusal:
                if not self._judged:  # later, it is only the command that goes without
                    self.refusal = refusal
                    return
            status = self._service.status
            is_refused = isinstance(self._service.failure, UsageError)
            self.alerter.judge(reports, None if is_refused else status.unread_inputs, is_last=is_last)
            self._judged |= reports
            self.alerts = self.alerter.alerts()


def _query(rule: Rule, schema: Schema) -> Query:
    return rule.query(schema, int(time.time()), is_sliding=True)
