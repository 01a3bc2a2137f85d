"""The list of measures. One entry here makes a measure work in batch, live and on Spark."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal

import numpy as np
import polars as pl

from aggregators.columns.arrays import Ints
from aggregators.columns.fields import MORE_COUNTS
from aggregators.measures.contract import Aggregator
from aggregators.measures.distinct import Distinct, Viewers
from aggregators.measures.quantiles import PERCENTS, Quantiles, are_too_few
from aggregators.measures.sums import Sum
from aggregators.measures.visit_counts import BOUNCES, SECONDS, VISITS, VisitCount

#: What each measure means, for the reader of a report.
_MEANINGS = {
    "pv": "Every request, including those of crawlers and for images, styles and scripts",
    "uv": "Distinct visitors among all requests. Each row has its own, so rows do not add up to the total",
    "bytes": "The size of all responses",
    "p50_ms": "Half of the requests took this long or less",
    "p95_ms": "95 in 100 requests took this long or less",
    "p99_ms": "99 in 100 requests took this long or less",
    "max_ms": "The longest that a request took",
    "up": "The bytes that were uploaded",
    "down": "The bytes that were downloaded",
    "total": "The bytes that were uploaded and downloaded together",
    "errors": "Requests that failed on the server's side, with a 5xx status",
    "error_pct": "The share of requests that failed on the server's side, with a 5xx status",
    "views": "Pages that were fetched with success. Assets, API calls, downloads and known bots are left out",
    "viewers": "Distinct visitors, by default addresses, with a page view. Rows do not add up to the total",
    "visits": "Runs of one visitor's page views, by default each within 30 minutes of the one before",
    "bounces": "Visits with a single page view",
    "bounce_pct": "The share of visits with a single page view",
    "visit_s": "The mean time from a visit's first page view to its last, in minutes and seconds",
}
Inputs = tuple[Callable[[str | None], Aggregator[Any]], ...]


@dataclass(frozen=True)
class Style:
    """How a measure is shown."""

    unit: Literal["count", "bytes", "ms", "seconds", "percent", "number"] = "count"
    #: The keyboard key that sorts by it.
    key: str = ""
    #: Its position in the dashboard's header, if it is there by default.
    rank: int | None = None
    #: The width that a panel needs to show it by default.
    min_width: int = 9999
    #: The dimension in whose table it would say nothing, as UV does for addresses.
    omitted_in: str = ""
    #: It counts failures: it is red, and a header gives it as a share of all requests.
    is_bad: bool = False
    #: A description for menus, if its name does not say enough.
    about: str = ""


@dataclass(frozen=True)
class Measure:
    """Defines a figure for each key: the aggregators to run, and a step that turns their results into the figure."""

    name: str
    title: str
    #: The field that a log must have for it.
    needs: str
    #: Each makes an aggregator for a dimension, or with None for the totals.
    inputs: Inputs
    #: Takes the result of each input, and gives the figures. Null means that there is none.
    finish: Callable[..., pl.Series] = pl.Series
    #: More rows never lower it, so the top rows need not be looked for afresh.
    only_grows: bool = False
    #: The figures of all keys add up to the total.
    adds_up: bool = False
    #: Reports include it by default.
    is_standard: bool = False
    style: Style = field(default_factory=Style)
    #: It costs enough that the dashboard counts it only when it is shown.
    is_costly: bool = False
    #: It is a share, a mean or a percentile, and so says little of a few requests.
    is_typical: bool = False
    #: The fields that the user named in it.
    named_fields: tuple[str, ...] = ()
    #: What it means, if it is not in the catalog.
    about: str = ""

    @property
    def meaning(self) -> str:
        """A sentence that explains the measure to the reader of a report."""
        return (
            self.about or _MEANINGS.get(self.name) or "The sum of the counts in the input, or the number of its words"
        )

    def aggregators(self, dimension: str | None) -> list[Aggregator[Any]]:
        """Gives the aggregators that it needs for a dimension, or with None for the totals."""
        return [make(dimension) for make in self.inputs]


def _sum(name: str, title: str, style: Style, needs: str = "", *, is_standard: bool = True) -> Measure:
    inputs = (partial(Sum, column=None if name == "pv" else name),)
    return Measure(
        name, title, needs or name, inputs, only_grows=True, adds_up=True, is_standard=is_standard, style=style
    )


def _percentile(name: str, title: str, percent: int, style: Style) -> Measure:
    def finish(percentiles: Ints, requests: Ints) -> pl.Series:
        durations, timed = percentiles[:, PERCENTS.index(percent)], percentiles[:, -1]
        # The longest is that of a real request, however few have a duration.
        is_untold = (timed == 0) | (are_too_few(timed, requests) & (percent < 100))
        return pl.Series(durations, dtype=pl.Int64).scatter(np.flatnonzero(is_untold), None)

    inputs = Quantiles, Sum
    return Measure(name, title, "duration_ms", inputs, finish, is_standard=True, style=style, is_typical=percent < 100)


def percentage(part: Ints, whole: Ints) -> pl.Series:
    """Gives `part` as a percentage of `whole`, to two decimals, with halves rounded up exactly. Null for 0 of 0."""
    hundredths = (20_000 * part + whole) // np.maximum(2 * whole, 1)
    return pl.Series(hundredths / 100).scatter(np.flatnonzero(whole == 0), None)


def _mean_length(visits: Ints) -> pl.Series:
    count, seconds = visits[:, VISITS], visits[:, SECONDS]
    return pl.Series((2 * seconds + count) // np.maximum(2 * count, 1)).scatter(np.flatnonzero(count == 0), None)


def _of_views(name: str, title: str, needs: str, inputs: Inputs, style: Style, **more: Any) -> Measure:
    return Measure(name, title, needs, inputs, style=style, is_costly=True, **more)


def _of_visits(name: str, title: str, style: Style, finish: Callable[[Ints], pl.Series], **more: Any) -> Measure:
    inputs = (partial(VisitCount, has_seconds=style.unit == "seconds"),)
    return _of_views(name, title, "_visit", inputs, style, finish=finish, **more)


_ALL = (
    _sum("pv", "PV", Style(key="p", rank=0, min_width=70)),
    Measure(
        "uv", "UV", "visitor", (Distinct,), only_grows=True, is_standard=True, style=Style("count", "u", 2, 42, "ip")
    ),
    _sum("bytes", "Bytes", Style("bytes", "b", 6, 90)),
    _percentile("p50_ms", "p50", 50, Style("ms", "5", 10, 120)),
    _percentile("p95_ms", "p95", 95, Style("ms", "9", 9, 78)),
    _percentile("p99_ms", "p99", 99, Style("ms", "n", 11, 130)),
    _percentile("max_ms", "Max", 100, Style("ms", "m", 12, 140)),
    _sum("up", "Up", Style("bytes", "o", 7, 56)),
    _sum("down", "Down", Style("bytes", "d", 8, 56)),
    _sum("total", "Total", Style("bytes", "t", 3, 70)),
    _sum("count", "Count", Style(key="c", rank=1, min_width=70)),
    *(_sum(name, name.replace("count_", "Count "), Style(rank=1, min_width=70)) for name in MORE_COUNTS),
    _sum(
        "errors",
        "5xx",
        Style("count", "e", 5, 30, "status", is_bad=True, about="5xx responses"),
        needs="status",
        is_standard=False,
    ),
    Measure(
        "error_pct",
        "5xx %",
        "status",
        (partial(Sum, column="errors"), Sum),
        percentage,
        style=Style("percent", "%", about="5xx, as a share"),
        is_typical=True,
    ),
    _of_views(
        "views",
        "Views",
        "_is_view",
        (partial(Sum, column="_is_view"),),
        Style(key="w", about="page views"),
        only_grows=True,
        adds_up=True,
    ),
    _of_views(
        "viewers", "Visitors", "_viewer", (Viewers,), Style(key="r", about="visitors with a page view"), only_grows=True
    ),
    _of_visits("visits", "Visits", Style(key="v", rank=13), lambda sums: pl.Series(sums[:, VISITS])),
    _of_visits(
        "bounces",
        "Bounces",
        Style(key="x", about="visits of one page view"),
        lambda sums: pl.Series(sums[:, BOUNCES]),
        adds_up=True,
    ),
    _of_visits(
        "bounce_pct",
        "Bounce %",
        Style("percent", "X"),
        lambda sums: percentage(sums[:, BOUNCES], sums[:, VISITS]),
        is_typical=True,
    ),
    _of_visits(
        "visit_s", "Length", Style("seconds", "l", about="of a visit, on average"), _mean_length, is_typical=True
    ),
)
MEASURES = {measure.name: measure for measure in _ALL}
