"""Every measure. Each is one entry here, and is then right in batch, live and on Spark."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal

import numpy as np
import polars as pl

from aggregators.arrays import Ints
from aggregators.contract import Aggregator
from aggregators.distinct import Distinct
from aggregators.fields import NO_DURATION
from aggregators.quantiles import PERCENTS, Quantiles
from aggregators.sums import Sum


@dataclass(frozen=True)
class Look:
    """How a measure is shown."""

    unit: Literal["count", "bytes", "ms", "percent"] = "count"
    #: The key that sorts by it.
    key: str = ""
    #: Its place in the dashboard's header, if it has one unasked.
    rank: int | None = None
    #: The width that a panel needs before it shows this unasked.
    room: int = 9999
    #: The dimension in whose table it says nothing.
    idle_in: str = ""
    #: It counts failures: it is red, and a header gives it as a share of all requests.
    is_bad: bool = False
    #: For a menu, where its name does not say enough.
    about: str = ""


@dataclass(frozen=True)
class Measure:
    """A figure for each key: some aggregators, and a step that finishes their results."""

    name: str
    title: str
    #: What a log must have for it.
    needs: str
    #: Each makes an aggregator for a dimension, or with None for the totals.
    inputs: tuple[Callable[[str | None], Aggregator[Any]], ...]
    #: Takes the result of each input. Null is no figure.
    finish: Callable[..., pl.Series] = pl.Series
    #: More rows never lower it, so the top rows need not be looked for afresh.
    only_grows: bool = False
    #: The figures of all keys add up to the total.
    adds_up: bool = False
    #: Reports carry it unasked.
    is_standard: bool = False
    look: Look = field(default_factory=Look)

    def aggregators(self, dimension: str | None) -> list[Aggregator[Any]]:
        return [make(dimension) for make in self.inputs]


def _sum(name: str, title: str, look: Look, needs: str = "", *, is_standard: bool = True) -> Measure:
    inputs = (partial(Sum, column=None if name == "pv" else name),)
    return Measure(
        name, title, needs or name, inputs, only_grows=True, adds_up=True, is_standard=is_standard, look=look
    )


def _percentile(name: str, title: str, percent: int, look: Look) -> Measure:
    def finish(percentiles: Ints) -> pl.Series:
        durations = percentiles[:, PERCENTS.index(percent)]
        return pl.Series(durations, dtype=pl.Int64).scatter(np.flatnonzero(durations == NO_DURATION), None)

    return Measure(name, title, "duration_ms", (Quantiles,), finish, is_standard=True, look=look)


def percentage(part: Ints, whole: Ints) -> pl.Series:
    """To two decimals, with halves rounded up. Whole numbers do the rounding, so that it is exact."""
    hundredths = (20_000 * part + whole) // np.maximum(2 * whole, 1)
    return pl.Series(hundredths / 100).scatter(np.flatnonzero(whole == 0), None)


_ALL = (
    _sum("pv", "PV", Look(key="p", rank=0, room=70)),
    Measure(
        "uv", "UV", "visitor", (Distinct,), only_grows=True, is_standard=True, look=Look("count", "u", 2, 42, "ip")
    ),
    _sum("bytes", "Bytes", Look("bytes", "b", 6, 90)),
    _percentile("p50_ms", "p50", 50, Look("ms", "5", 10, 120)),
    _percentile("p95_ms", "p95", 95, Look("ms", "9", 9, 78)),
    _percentile("p99_ms", "p99", 99, Look("ms", "n", 11, 130)),
    _percentile("max_ms", "Max", 100, Look("ms", "m", 12, 140)),
    _sum("up", "Up", Look("bytes", "o", 7, 56)),
    _sum("down", "Down", Look("bytes", "d", 8, 56)),
    _sum("total", "Total", Look("bytes", "t", 3, 70)),
    _sum("count", "Count", Look(key="c", rank=1, room=70)),
    _sum(
        "errors",
        "5xx",
        Look("count", "e", 5, 30, "status", is_bad=True, about="5xx responses"),
        needs="status",
        is_standard=False,
    ),
    Measure(
        "error_pct",
        "5xx %",
        "status",
        (partial(Sum, column="errors"), Sum),
        percentage,
        look=Look("percent", "%", about="5xx, as a share"),
    ),
)
MEASURES = {measure.name: measure for measure in _ALL}
