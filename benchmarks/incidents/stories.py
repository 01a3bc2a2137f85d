"""Incidents to plant in a log, each with what should be said of it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import polars as pl

from aggregators.columns.fields import DERIVATIONS

#: An episode has at least this many requests more or less than usual, or the next seed is tried.
LEAST_AFFECTED = {"5xx": 20, "slow": 40, "4xx": 60, "surge": 200, "drop": 200}


@dataclass(frozen=True)
class Planted:
    """A log with an incident in it."""

    log: pl.DataFrame
    kind: str
    #: Any of these fields and keys names the cause. With none, no cause is needed.
    causes: set[tuple[str, str]]
    #: The times of the requests that it changed, added or took away.
    times: np.ndarray


Spans = list[tuple[int, int]]
Story = Callable[[pl.DataFrame, Spans, np.random.Generator], Planted]


def _is_on(log: pl.DataFrame, spans: Spans) -> np.ndarray:
    return np.asarray(np.searchsorted(np.ravel(spans), log["time"].to_numpy(), "right") % 2 == 1)


def _is_page(log: pl.DataFrame) -> np.ndarray:
    return ~DERIVATIONS["static"].compute(log["page"]).eq_missing("true").to_numpy()


def _victim(
    log: pl.DataFrame, field: str, shares: tuple[float, float], chance: np.random.Generator
) -> tuple[np.ndarray, set[tuple[str, str]]]:
    """The requests of one key that has about such a share of all."""
    keys = DERIVATIONS["route"].compute(log["page"]) if field == "route" else log[field]
    counts = keys.filter(~keys.str.contains(r"\.(?:js|css|png|gif|jpg|ico)$")).alias("key").value_counts().sort("key")
    wanted = np.exp(chance.uniform(*np.log(shares))) * len(log)
    key = counts["key"][int(np.abs(np.log(counts["count"].to_numpy() / wanted)).argmin())]
    is_its = (keys == key).fill_null(False)
    pages = log["page"].filter(is_its).unique()
    return is_its.to_numpy(), {(field, key), *([("page", pages[0])] if field == "route" and len(pages) == 1 else [])}


def _failing(field: str, shares: tuple[float, float], least_part: float = 0.3) -> Story:
    def plant(log: pl.DataFrame, spans: Spans, chance: np.random.Generator) -> Planted:
        is_its, causes = _victim(log, field, shares, chance)
        fails = (
            is_its & _is_on(log, spans) & (chance.random(len(log)) < chance.uniform(least_part, min(1, 4 * least_part)))
        )
        statuses = np.where(fails, "502", log["status"])
        return Planted(
            log.with_columns(status=pl.Series(statuses, dtype=pl.String)), "5xx", causes, log["time"].to_numpy()[fails]
        )

    return plant


def _slow(field: str, shares: tuple[float, float], factors: tuple[float, float], part: float = 1) -> Story:
    def plant(log: pl.DataFrame, spans: Spans, chance: np.random.Generator) -> Planted:
        is_its, causes = _victim(log, field, shares, chance)
        lags = is_its & _is_on(log, spans) & (chance.random(len(log)) < part)
        durations = (log["duration_ms"].to_numpy() * np.where(lags, chance.uniform(*factors), 1)).astype(int)
        return Planted(log.with_columns(duration_ms=durations), "slow", causes, log["time"].to_numpy()[lags])

    return plant


def _intruder(kind: str, cause: tuple[str, str], amounts: tuple[float, float], **fields: str) -> Story:
    """`{}` in a field is a number drawn for each request."""

    def plant(log: pl.DataFrame, spans: Spans, chance: np.random.Generator) -> Planted:
        amount = chance.uniform(*amounts)
        counts = (int(amount * (_is_on(log, [span]) & _is_page(log)).sum()) for span in spans)
        times = np.concatenate([chance.integers(*span, count) for span, count in zip(spans, counts, strict=True)])
        added = log[chance.choice(np.flatnonzero(_is_page(log)), len(times))].with_columns(time=times)
        for name, text in fields.items():
            numbers = (pl.lit(pl.Series(chance.integers(1, 250, len(added)))) for _ in range(text.count("{}")))
            added = added.with_columns(pl.format(text, *numbers).alias(name))
        return Planted(pl.concat([log, added]).sort("time"), kind, {cause}, added["time"].to_numpy())

    return plant


def _outage(field: str | None) -> Story:
    def plant(log: pl.DataFrame, spans: Spans, chance: np.random.Generator) -> Planted:
        is_its, causes = _victim(log, field, (0.2, 0.4), chance) if field else (True, set())
        is_lost = is_its & _is_on(log, spans) & (chance.random(len(log)) < chance.uniform(0.9, 1))
        return Planted(log.filter(~is_lost), "drop", causes, log["time"].to_numpy()[is_lost & _is_page(log)])

    return plant


#: Those that need no more than a combined log has.
PLAIN: dict[str, Story] = {
    "a failing route": _failing("route", (0.02, 0.15)),
    "logins tried from one /24": _intruder(
        "4xx", ("network", "198.51.100.0/24"), (0.15, 1), ip="198.51.100.{}", page="/login", status="401"
    ),
    "a scan from one address": _intruder(
        "4xx", ("ip", "203.0.113.9"), (0.15, 1), ip="203.0.113.9", page="/x{}.php", status="404"
    ),
    "a scraper on many addresses": _intruder(
        "surge", ("agent", "harvest/2"), (0.6, 3), ip="172.16.{}.{}", agent="harvest/2", status="200"
    ),
    "a flood from one address": _intruder("surge", ("ip", "203.0.113.9"), (1, 8), ip="203.0.113.9", status="200"),
    "an outage": _outage(None),
}
STORIES = PLAIN | {
    "a failing route, under 1% of traffic": _failing("route", (0.003, 0.01)),
    "a failing upstream": _failing("upstream_addr", (0.1, 0.5)),
    "an upstream that fails 5 to 20%": _failing("upstream_addr", (0.1, 0.5), 0.05),
    "a failing value of the log's own field": _failing("client_version", (0.04, 0.2)),
    "a route 3 to 8 times slower": _slow("route", (0.01, 0.15), (3, 8)),
    "a route of which a fifth times out": _slow("route", (0.03, 0.15), (30, 100), 0.2),
    "an upstream 3 to 8 times slower": _slow("upstream_addr", (0.1, 0.5), (3, 8)),
    "a host that falls silent": _outage("host"),
}
