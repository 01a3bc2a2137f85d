"""Gives a watch's report every so often, as `watch --output json` prints it."""

import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from threading import Event

from aggregators.query.query import Query
from aggregators.query.schema import Schema
from logtop.api.watch import Monitor, Watch
from logtop.client.notices import Notice, Topic
from logtop.engine.live.subscription import Subscription
from logtop.engine.report import QueryResult
from logtop.errors import InputError

#: Seconds for delivering the last events once the input has ended, and between looks for the signal to stop.
_LAST_DELIVERY, _GLANCE = 20, 0.05
_LOADING = Notice(Topic.NOTE, "still reading what was already there")


def reports(
    watch: Watch, monitor: Monitor | None, interval: float, should_stop: Callable[[], bool]
) -> Iterator[QueryResult]:
    """Yields reports until it should stop, or every pipe has ended. Raises what stopped the reading or the counting."""
    service, inputs = watch.service, watch.inputs

    def ask(schema: Schema) -> Query:
        return watch.engine.loop.plan.query(schema)

    def goes_on() -> bool:
        return not (
            should_stop()
            or service.failure
            or (monitor and monitor.refusal)
            or (service.status.has_ended and inputs.has_pipes)
        )

    def annotated(report: QueryResult) -> QueryResult:
        notices = [each for each in report.notices if each.topic is not Topic.ENDED or not service.status.has_ended]
        loading = [_LOADING] if report.is_loading else []
        return replace(report, notices=[*(monitor.notices if monitor else ()), *loading, *notices])

    # The first is held back a moment, so that a small log's first report is already its whole count.
    due = time.monotonic() + min(interval, 1.0)
    while goes_on() and time.monotonic() < due and (inputs.has_pipes or service.status.loading is not None):
        time.sleep(_GLANCE / 5)
    has_news = Event()
    subscription = service.subscribe(Subscription(ask, lambda _: has_news.set(), interval))
    while goes_on() and not subscription.failure:
        if has_news.wait(_GLANCE) and goes_on() and not subscription.failure:
            has_news.clear()
            assert subscription.report
            yield annotated(subscription.report)
    subscription.cancel()
    watch.read_the_rest()
    if monitor:
        monitor.finish(2 if should_stop() else _LAST_DELIVERY)
    failure, status = (monitor and monitor.refusal) or service.failure, service.status
    # One input's failure does not take away the count of the others.
    if not failure or (
        isinstance(failure, InputError) and len(inputs.locations) > 1 and status.has_ended and status.lines.read
    ):
        yield (report := annotated(service.answer_once(ask).result()))
        failure = None if report.about(Topic.FAILURE) else failure  # the report has told it
    if failure:
        raise failure
