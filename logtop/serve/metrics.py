"""Counters for Prometheus. They are fed every line once, and so never fall, whatever the watch forgets."""

import re
import time
from collections.abc import Iterator, Sequence
from functools import partial
from threading import Lock
from typing import TYPE_CHECKING

import numpy as np
import polars as pl
from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector

from aggregators.conditions import UNKNOWN_TEXT
from aggregators.fields import NO_DURATION
from aggregators.moments import Moment, parse_span
from aggregators.query import Lines, Query
from aggregators.rows import Rows
from aggregators.schema import Schema
from aggregators.selection import Selection
from logtop.client.alerts import key_counts
from logtop.client.display import visible
from logtop.client.notices import Notice, Topic, about
from logtop.planning.plan import Sifted
from logtop.service.answers import Asker
from logtop.service.service import Service
from logtop.service.subscription import Subscription

if TYPE_CHECKING:
    from logtop.alerts.sentry import Sentry

OTHER = "other"
#: Of all the series, some are held back for the statuses of `other`, so that an error rate stays right.
MOST_SERIES, _MOST_WITH_KEYS = 500, 450
_LONGEST_VALUE = 200
_BOUNDS_MS = (5, 10, 25, 50, 100, 250, 500, 1000, 2500, 5000, 10_000)
_WINDOWS, _WINDOW_SECONDS = ("5m", "1h", "24h"), 5
#: Rows wait to be counted until so many have come, or so many commits, or a scrape.
_MOST_ROWS, _MOST_COMMITS = 50_000, 100


def label_name(dimension: str) -> str:
    return re.sub("[^A-Za-z0-9_]", "_", dimension)


class Series:
    """The sums of each set of labels. The first is `status`. Any thread may use it."""

    def __init__(self, dimensions: Sequence[str]) -> None:
        self.dimensions = dimensions
        self._columns = [f"label {place}" for place in range(len(dimensions))]
        self._sums: pl.DataFrame | None = None
        self._waiting: list[pl.DataFrame] = []
        self._lock = Lock()

    def add(self, rows: Rows) -> None:
        labels = {column: rows.text(name) for column, name in zip(self._columns, self.dimensions, strict=True)}
        amounts = {name: rows[name].astype(np.int64) for name in ("bytes", "duration_ms")}
        with self._lock:
            self._waiting.append(pl.DataFrame(labels | amounts))
            if len(self._waiting) > _MOST_COMMITS or sum(map(len, self._waiting)) > _MOST_ROWS:
                self._count()

    def sums(self) -> list[tuple[list[str], list[int]]]:
        """Labels; and requests, bytes, timed requests, their milliseconds, and those within each bound."""
        with self._lock:
            self._count()
            rows, width = () if self._sums is None else self._sums.rows(), len(self._columns)
            return [(list(row[:width]), list(row[width:])) for row in rows]

    def _count(self) -> None:
        if not self._waiting:
            return
        duration, is_timed = pl.col("duration_ms"), pl.col("duration_ms") != NO_DURATION
        labels = pl.col(self._columns).str.head(_LONGEST_VALUE).fill_null(UNKNOWN_TEXT)
        frame, self._waiting = pl.concat(self._waiting), []
        new = frame.select(
            labels,
            requests=1,
            bytes="bytes",
            timed=is_timed,
            milliseconds=duration.clip(0),
            **{str(bound): is_timed & (duration <= bound) for bound in _BOUNDS_MS},
        )
        new = self._summed(new.with_columns(pl.exclude(self._columns).cast(pl.Int64)))
        sums = new.clear() if self._sums is None else self._sums
        for most, merged in ((_MOST_WITH_KEYS, self._columns[1:]), (MOST_SERIES - 1, self._columns)):
            strangers = new.join(sums, self._columns, "anti").sort("requests", descending=True)
            room = max(0, most - len(sums))
            sums = self._summed(pl.concat([sums, new.join(sums, self._columns, "semi"), strangers[:room]]))
            new = self._summed(strangers[room:].with_columns(pl.lit(OTHER).alias(name) for name in merged))
        self._sums = self._summed(pl.concat([sums, new]))

    def _summed(self, frame: pl.DataFrame) -> pl.DataFrame:
        return frame.group_by(self._columns, maintain_order=True).sum()


class Metrics(Collector):
    """`keep` is how many seconds of requests the watch has, if it forgets any."""

    def __init__(self, service: Service, dimensions: Sequence[str], keep: int | None, sentry: "Sentry | None") -> None:
        self._service, self._sentry, self._series = service, sentry, Series(dimensions)
        self._lines, self._gaps, self._keep = Lines(), set[Notice](), keep
        spans = {window: parse_span(window) or 0 for window in _WINDOWS}
        self._visitors = {
            window: service.subscribe(
                Subscription(partial(_visitors, span), every=_WINDOW_SECONDS, is_patient=True, asker=Asker())
            )
            for window, span in spans.items()
            if span <= (keep or span)
        }

    def count(self, sifted: Sifted) -> None:
        if sifted.is_recalled and self._keep:  # they would be fewer than last time, which Prometheus reads as all new
            return
        self._lines += sifted.lines
        if sifted.rows.height:
            self._series.add(sifted.rows)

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
        if sentry := self._sentry:
            firing = {rule.text: 0 for rule in sentry.alerter.rules} | key_counts(sentry.alerts)
            yield _filled(
                GaugeMetricFamily("logtop_alerts", "Keys of each rule that are firing.", labels=["rule"]), firing
            )
            failures = sum(courier.failures for courier in sentry.alerter.couriers)
            yield CounterMetricFamily("logtop_delivery_failures", "Failed attempts to deliver an event.", failures)

    def _of_requests(self) -> Iterator[Metric]:
        names, schema = list(map(label_name, self._series.dimensions)), self._service.status.schema
        requests = CounterMetricFamily("logtop_requests", "Requests counted.", labels=names)
        sizes = CounterMetricFamily("logtop_response_bytes", "The size of their responses.", labels=names)
        durations = HistogramMetricFamily(
            "logtop_request_duration_seconds", "How long they took, as logged.", labels=names
        )
        for labels, (count, size, timed, milliseconds, *within) in self._series.sums():
            # A backslash is doubled, so that no two keys read alike once control characters are spelled out.
            labels = [visible(label.replace("\\", "\\\\")) for label in labels]
            requests.add_metric(labels, count)
            if schema and "bytes" in schema.amounts:
                sizes.add_metric(labels, size)
            if timed:
                buckets = [(str(bound / 1000), float(some)) for bound, some in zip(_BOUNDS_MS, within, strict=True)]
                durations.add_metric(labels, [*buckets, ("+Inf", timed)], milliseconds / 1000)
        yield from (requests, sizes, durations)


def _filled(family: CounterMetricFamily | GaugeMetricFamily, values: dict[str, float] | dict[str, int]) -> Metric:
    for label, value in values.items():
        family.add_metric([label], value)
    return family


def _visitors(span: int, schema: Schema) -> Query:
    """The window's start moves in steps of a sixtieth, as on the dashboard."""
    since = int(time.time()) - span
    can_tell = "uv" in schema.measures and "minute" in schema.dimensions
    window = Selection(since=Moment(since - since % (span // 60)))
    return Query(("uv",) if can_tell else (), selection=window, wants_advice=False)
