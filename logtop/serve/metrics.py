"""The metrics for Prometheus. Each line is counted once as it is read, so no counter falls when old rows go."""

import re
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING

from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector
from typing_extensions import override

from aggregators.columns.moments import Moment, parse_span
from aggregators.query.query import Lines, Query
from aggregators.query.schema import Schema
from aggregators.query.selection import Selection
from logtop.client.alerts import key_counts
from logtop.client.display import visible
from logtop.client.notices import Notice, Topic, about
from logtop.engine.live.answers import Session
from logtop.engine.live.service import Service
from logtop.engine.live.subscription import Subscription
from logtop.engine.plan import SelectedBatch
from logtop.serve.counters import BOUNDS_MS, RequestCounters

if TYPE_CHECKING:
    from logtop.alerts.monitor import AlertMonitor

_WINDOWS, _WINDOW_SECONDS = ("5m", "1h", "24h"), 5


def label_name(dimension: str) -> str:
    """Returns a dimension's name in the characters that Prometheus allows in a label."""
    return re.sub("[^A-Za-z0-9_]", "_", dimension)


class Metrics(Collector):
    """Collects the metrics of a watch. `keep` is how many seconds of requests the watch keeps, if not all."""

    def __init__(
        self, service: Service, dimensions: Sequence[str], keep: int | None, monitor: "AlertMonitor | None"
    ) -> None:
        self._service, self._monitor, self._counters = service, monitor, RequestCounters(dimensions)
        self._lines, self._gaps, self._keep = Lines() if keep else service.status.lines, set[Notice](), keep
        spans = {window: parse_span(window) or 0 for window in _WINDOWS}
        self._visitors = {
            window: service.subscribe(
                Subscription(partial(_visitors, span), every=_WINDOW_SECONDS, is_patient=True, session=Session())
            )
            for window, span in spans.items()
            if span <= (keep or span)
        }

    def count(self, selected: SelectedBatch) -> None:
        """Adds a batch of requests to the counters."""
        # After a restart, the rows loaded from a store add up to less than before. Prometheus would take that for a
        # reset, and count them all as new.
        if selected.is_stored and self._keep and not self._service.status.has_loaded:
            return
        self._lines += selected.lines
        if selected.rows.height:
            self._counters.add(selected.rows)

    @override
    def collect(self) -> Iterator[Metric]:
        yield from self._of_requests()
        yield _filled(
            CounterMetricFamily("logtop_lines", "Lines read, by what became of them.", labels=["outcome"]),
            vars(self._lines),
        )
        self._gaps.update(about(self._service.status.notices, Topic.GAP))
        yield CounterMetricFamily("logtop_gaps", "Stretches of lines that are known to be missing.", len(self._gaps))
        snapshots = {
            window: each.report.snapshot for window, each in self._visitors.items() if each.report and not each.failure
        }
        visitors = {
            window: each.totals["uv"] or 0
            for window, each in snapshots.items()
            if each.totals and each.whole_after is None
        }
        yield _filled(
            GaugeMetricFamily("logtop_visitors", "Distinct visitors in a window back from now.", labels=["window"]),
            visitors,
        )
        if monitor := self._monitor:
            firing = {rule.text: 0 for rule in monitor.alerter.rules} | key_counts(monitor.alerts)
            yield _filled(
                GaugeMetricFamily("logtop_alerts", "Keys of each rule that are firing.", labels=["rule"]), firing
            )
            failures = sum(notifier.failures for notifier in monitor.alerter.notifiers)
            yield CounterMetricFamily("logtop_delivery_failures", "Failed attempts to deliver an event.", failures)

    def _of_requests(self) -> Iterator[Metric]:
        names, schema = list(map(label_name, self._counters.dimensions)), self._service.status.schema
        requests = CounterMetricFamily("logtop_requests", "Requests counted.", labels=names)
        sizes = CounterMetricFamily("logtop_response_bytes", "The size of their responses.", labels=names)
        durations = HistogramMetricFamily(
            "logtop_request_duration_seconds", "How long they took, as logged.", labels=names
        )
        # Until a line has been read, the log may yet prove to have both.
        amounts, by_status = schema.amounts if schema else ("bytes", "duration_ms"), Counter[str]()
        for labels, (count, size, timed, milliseconds, *within) in self._counters.sums():
            # A backslash is doubled, so that no two keys read alike once control characters are spelled out.
            labels = [visible(label.replace("\\", "\\\\")) for label in labels]
            requests.add_metric(labels, count)
            by_status[labels[0]] += count
            if "bytes" in amounts:
                sizes.add_metric(labels, size)
            if timed or "duration_ms" in amounts:
                buckets = [(str(bound / 1000), float(some)) for bound, some in zip(BOUNDS_MS, within, strict=True)]
                durations.add_metric(labels, [*buckets, ("+Inf", timed)], milliseconds / 1000)
        yield from (requests, sizes, durations)
        if len(names) > 1:  # a key's first requests make a new series, whose start Prometheus does not see
            text = "Requests counted, with no other label."
            yield _filled(CounterMetricFamily("logtop_requests_by_status", text, labels=["status"]), by_status)


def _filled(family: CounterMetricFamily | GaugeMetricFamily, values: dict[str, float] | dict[str, int]) -> Metric:
    for label, value in values.items():
        family.add_metric([label], value)
    return family


def _visitors(span: int, schema: Schema) -> Query:
    """Returns the query for the visitors of a window, whose start moves in steps of a sixtieth of its length."""
    since = int(time.time()) - span
    can_tell = "uv" in schema.measures and "minute" in schema.dimensions
    window = Selection(since=Moment(since - since % (span // 60)))
    return Query(("uv",) if can_tell else (), selection=window, wants_advice=False)
