"""Every dimension and measure. The command line, the reports and the dashboard all read this."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import polars as pl

from aggregators.contract import Aggregator
from aggregators.dictionary import Derivation
from aggregators.distinct import Distinct
from aggregators.quantiles import PERCENTS, Quantiles
from aggregators.sums import Sum


@dataclass(frozen=True)
class Dimension:
    name: str
    title: str
    #: The field that it is worked out from, unless the log has it outright.
    source: str | None = None
    #: None with a `source` means that outside data is needed, and the application supplies the derivation.
    derive: Callable[[pl.Series], pl.Series] | None = None
    is_time: bool = False


@dataclass(frozen=True)
class Measure:
    name: str
    title: str
    #: The field that a log must have for it.
    field: str
    aggregator: Callable[[str | None], Aggregator[Any]]
    unit: Literal["count", "bytes", "ms"] = "count"
    #: Its column in the aggregator's result, where that has several.
    part: int | None = None
    #: Reports carry it unasked; the others appear when sorted by.
    is_standard: bool = True

    @property
    def is_sum(self) -> bool:
        return isinstance(self.aggregator(None), Sum)


_ID_SEGMENT = r"^(?:[0-9]+|[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}|[0-9a-fA-F]{16,})$"
_STATIC = (
    r"(?i)\.(?:css|m?js|map|png|jpe?g|gif|svg|ico|webp|avif|bmp|tiff?|woff2?|ttf|otf|eot"
    r"|mp[34]|webm|og[gv]|wav|flv|swf|wasm|webmanifest)$"
)


def _routes(pages: pl.Series) -> pl.Series:
    return pages.str.split("/").list.eval(pl.element().str.replace(_ID_SEGMENT, ":id")).list.join("/")


def _sites(referrers: pl.Series) -> pl.Series:
    host = r"^(?:[A-Za-z][A-Za-z0-9+.-]*://)?(?:[^/@]*@)?(\[[^\]]+\]|[^/:#]+)"
    return referrers.str.extract(host).str.to_lowercase()


DIMENSIONS = {
    dimension.name: dimension
    for dimension in (
        Dimension("page", "Pages"),
        Dimension("route", "Routes", "page", _routes),
        Dimension("ip", "IPs"),
        Dimension("status", "Status"),
        Dimension("method", "Methods"),
        Dimension("host", "Hosts"),
        Dimension("referrer", "Referrers"),
        Dimension("referrer_site", "Referring sites", "referrer", _sites),
        Dimension("agent", "Agents"),
        Dimension("browser", "Browsers", "agent"),
        Dimension("os", "Systems", "agent"),
        Dimension("bot", "Bots", "agent"),
        Dimension("static", "Static files", "page", lambda pages: pages.str.contains(_STATIC).cast(pl.String)),
        Dimension("country", "Countries", "ip"),
        Dimension("province", "Provinces", "ip"),
        Dimension("city", "Cities", "ip"),
        Dimension("asn", "Networks", "ip"),
        Dimension("minute", "Minutes", is_time=True),
        Dimension("hour", "Hours", "minute", lambda minutes: minutes.str.head(13), is_time=True),
        Dimension("day", "Days", "minute", lambda minutes: minutes.str.head(10), is_time=True),
        Dimension("file", "Files"),
        Dimension("source", "Sources"),
        Dimension("phone", "Phones"),
        Dimension("key", "Keys"),
        Dimension("word", "Words"),
    )
}

MEASURES = {
    measure.name: measure
    for measure in (
        Measure("pv", "PV", "pv", Sum),
        Measure("uv", "UV", "visitor", Distinct),
        Measure("bytes", "Bytes", "bytes", partial(Sum, column="bytes"), "bytes"),
        Measure("p50_ms", "p50", "duration_ms", Quantiles, "ms", PERCENTS.index(50)),
        Measure("p95_ms", "p95", "duration_ms", Quantiles, "ms", PERCENTS.index(95)),
        Measure("p99_ms", "p99", "duration_ms", Quantiles, "ms", PERCENTS.index(99)),
        Measure("max_ms", "Max", "duration_ms", Quantiles, "ms", PERCENTS.index(100)),
        Measure("up", "Up", "up", partial(Sum, column="up"), "bytes"),
        Measure("down", "Down", "down", partial(Sum, column="down"), "bytes"),
        Measure("total", "Total", "total", partial(Sum, column="total"), "bytes"),
        Measure("count", "Count", "count", partial(Sum, column="count")),
        Measure("errors", "5xx", "status", partial(Sum, column="errors"), is_standard=False),
    )
}

#: Fields that are numbers of a request: they can be compared in a filter, but make no table.
AMOUNTS = ("bytes", "duration_ms", "up", "down", "total", "count")
_NOT_DIMENSIONS = {*AMOUNTS, "pv", "visitor", "time"}
DERIVATIONS = {
    name: Derivation(dimension.source, dimension.derive)
    for name, dimension in DIMENSIONS.items()
    if dimension.source and dimension.derive
}


def dimension(name: str) -> Dimension:
    """Any named field of a log is a dimension, listed here or not."""
    return DIMENSIONS.get(name) or Dimension(name, name)


@dataclass(frozen=True)
class Schema:
    """What can be asked of the logs at hand."""

    dimensions: tuple[str, ...]
    measures: tuple[str, ...]
    amounts: tuple[str, ...]
    #: The dimensions to show unasked, most telling first.
    main: tuple[str, ...]

    @classmethod
    def of(cls, fields: Iterable[str], derivations: Mapping[str, Derivation], main: Iterable[str]) -> "Schema":
        present = {*fields, "file"}
        if "time" in present and "day" not in present:  # a log of dates alone names `day` itself
            present.add("minute")
        while derived := {name for name, rule in derivations.items() if rule.source in present} - present:
            present |= derived
        # A name that begins with _ is a step on the way to other dimensions.
        named = sorted(name for name in present - set(DIMENSIONS) - _NOT_DIMENSIONS if not name.startswith("_"))
        return cls(
            (*(name for name in DIMENSIONS if name in present), *named),
            tuple(name for name, measure in MEASURES.items() if measure.field in present),
            tuple(name for name in AMOUNTS if name in present),
            tuple(name for name in main if name in present),
        )

    @property
    def has_time(self) -> bool:
        return "day" in self.dimensions

    @property
    def standard_measures(self) -> tuple[str, ...]:
        return tuple(name for name in self.measures if MEASURES[name].is_standard)

    @property
    def lead_measure(self) -> str:
        return next(name for name in ("total", "pv", "count") if name in self.measures)

    def default_sort(self, name: str) -> str:
        return "key" if dimension(name).is_time else self.lead_measure
