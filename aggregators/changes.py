"""What changed: when an incident began, and which keys account for it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from aggregators.arrays import Ints, distinct
from aggregators.conditions import Condition
from aggregators.contract import ALL
from aggregators.dictionary import UNKNOWN, Vocabulary
from aggregators.incidents import Departure, Floats, Rule, departures
from aggregators.moments import Moment
from aggregators.quantiles import Quantiles
from aggregators.reduction import Reduction, map_rows
from aggregators.rows import Rows
from aggregators.schema import Schema
from aggregators.selection import Selection
from aggregators.spans import Span
from aggregators.sums import Sum

ChangeKind = Literal["5xx", "surge", "drop", "4xx", "slow"]
Replay = Callable[[Selection], Iterable[Rows]]

#: In order of urgency. Each with its rule, and the dimensions most likely to explain it.
_KINDS: dict[ChangeKind, tuple[Rule, tuple[str, ...]]] = {
    "5xx": (Rule(3, 0.02), ("page", "route", "ip", "host", "agent")),
    "surge": (Rule(2), ("ip", "page", "route", "referrer_site", "agent", "phone", "province")),
    "drop": (Rule(0.25), ("host", "route", "province")),
    "4xx": (Rule(2.5, 0.1), ("ip", "page", "route", "agent")),
    "slow": (Rule(3, 0.08), ("page", "route", "host", "ip")),
}
_MOST_MINUTES = 14 * 24 * 60
_SLOW_LIMITS = (50, 100, 200, 500, 1000, 2000, 5000, 10_000, 30_000)
_KEYS_PER_DIMENSION = 3


@dataclass(frozen=True)
class Cause:
    """A key that accounts for much of a change."""

    dimension: str
    key: str | None
    #: Its part of the rise or fall.
    share: float


@dataclass(frozen=True)
class Finding:
    """One change: what it was, when, and its likely causes."""

    kind: ChangeKind
    #: Selects the requests that it is about, at any time.
    conditions: tuple[Condition, ...]
    start: int
    #: None if it still goes on.
    end: int | None
    #: A share of all requests, or requests per second.
    usual: float
    level: float
    #: The leading one first.
    causes: tuple[Cause, ...] = ()
    #: How many clients made nine tenths of its requests.
    clients: int = 0


def find_changes(
    replay: Replay, selection: Selection, span: Span, schema: Schema, vocabulary: Vocabulary
) -> list[Finding]:
    """Incidents that reach into `span`. Earlier rows still serve as their baseline."""
    length = span.last - span.first + 1
    step = 60 if length > 7200 else 10 if length > 600 else 2
    unbounded = Selection(selection.conditions)
    first = max(span.first, span.last - _MOST_MINUTES * 60)
    start = first - first % step + step
    count = (span.last - start) // step + 1
    if count < 8:
        return []
    scope = replace(unbounded, since=Moment(start), until=Moment(span.last + 1))
    events = _events(replay(scope), schema)
    series = {kind: np.zeros(count) for kind in ("all", *events)}
    for rows in replay(scope):
        buckets = (rows["time"].astype(np.int64) - start) // step
        series["all"] += np.bincount(buckets, minlength=count)
        for kind, condition in events.items():
            series[kind] += np.bincount(buckets[condition.mask(rows)], minlength=count)
    seconds = np.minimum(step, span.last + 1 - start - step * np.arange(count)).astype(float)
    since = selection.since.utc(span.clock) if selection.since else 0
    findings: list[Finding] = []
    for kind, (rule, suspects) in _KINDS.items():
        if rule.least_rise and kind not in events:
            continue
        hits, exposure = (series[kind], series["all"]) if rule.least_rise else (series["all"], seconds)
        for found in sorted(departures(hits, exposure, rule), key=lambda found: -found.start):
            before, began, ended = (start + step * bucket for bucket in (found.before, found.start, found.end))
            is_told = any(began < (other.end or ended) and other.start < ended for other in findings)
            if ended > since and not is_told:
                conditions = (events[kind],) if kind in events else ()
                usual, level, scale = _levels(hits, exposure, found)
                finding = Finding(kind, conditions, began, ended if found.end < count - 1 else None, usual, level)
                blamed = [name for name in suspects if name in schema.dimensions]
                findings.append(
                    _explained(finding, replay, unbounded, (before, began, ended), scale, blamed, vocabulary)
                )
    return findings


def _events(replayed: Iterable[Rows], schema: Schema) -> dict[str, Condition]:
    events = {kind: Condition("status", "=", kind) for kind in ("5xx", "4xx") if "status" in schema.dimensions}
    if "duration_ms" in schema.amounts:
        quantiles = Quantiles(None)
        state = quantiles.empty()
        for rows in replayed:
            state = quantiles.merge(state, quantiles.map(rows))
        median, high, *_ = quantiles.result(state, np.array([ALL]))[0]
        # A long incident drags the 95th percentile up with it.
        usual_limit = min(max(high, 4 * median), 20 * median)
        limit = next((limit for limit in _SLOW_LIMITS if limit >= usual_limit), _SLOW_LIMITS[-1])
        events["slow"] = Condition("duration_ms", ">", str(limit))
    return events


def _levels(hits: Floats, exposure: Floats, found: Departure) -> tuple[float, float, float]:
    """Before, during, and how much more exposure there was during."""
    earlier, inside = slice(found.before, found.start), slice(found.start, found.end)
    earlier_of, inside_of = max(exposure[earlier].sum(), 1e-9), max(exposure[inside].sum(), 1e-9)
    return float(hits[earlier].sum() / earlier_of), float(hits[inside].sum() / inside_of), float(inside_of / earlier_of)


def _explained(
    finding: Finding,
    replay: Replay,
    selection: Selection,
    times: tuple[int, int, int],
    scale: float,
    dimensions: list[str],
    vocabulary: Vocabulary,
) -> Finding:
    counters = [Sum(name) for name in dict.fromkeys([*dimensions, "ip"])]

    def count(conditions: tuple[Condition, ...], since: int, until: int) -> Reduction:
        reduction = Reduction(vocabulary)
        for rows in replay(Selection(selection.conditions + conditions, Moment(since), Moment(until))):
            reduction.merge(map_rows(counters, rows))
        return reduction

    earlier, inside = count(finding.conditions, *times[:2]), count(finding.conditions, *times[1:])
    traffic = count((), *times[:2]) if finding.conditions else earlier
    causes: list[list[Cause]] = []
    for counter in counters[: len(dimensions)]:
        ids = distinct(np.concatenate([side.state(counter).present() for side in (earlier, inside)]))
        change = inside.state(counter).of(ids) - scale * earlier.state(counter).of(ids)
        shares = change / (change.sum() or 1)
        usual_shares = traffic.state(counter).of(ids) / max(1, traffic.state(counter).sums.sum())
        # A key that has most of the traffic will have most of any change, and that explains nothing.
        telling = np.flatnonzero((shares >= 0.15) & (shares >= usual_shares + 0.15) & (ids != UNKNOWN))
        telling = telling[np.argsort(-shares[telling], kind="stable")][:_KEYS_PER_DIMENSION]
        keys = vocabulary.dictionary(str(counter.dimension)).decode(ids[telling])
        found = [
            Cause(str(counter.dimension), key, min(1.0, float(share)))
            for key, share in zip(keys, shares[telling], strict=True)
        ]
        is_repeat = counter.dimension == "route" and any(
            cause.key == other.key for cause in found for known in causes for other in known
        )
        causes += [found] if found and not is_repeat else []
    causes.sort(key=lambda found: found[0].share < 0.5)
    return replace(
        finding,
        causes=tuple(cause for found in causes for cause in found),
        clients=_main_clients(inside.state(Sum("ip")).sums),
    )


def _main_clients(counts: Ints) -> int:
    ranked = np.cumsum(np.sort(counts[UNKNOWN + 1 :])[::-1])
    return int(ranked.searchsorted(0.9 * ranked[-1])) + 1 if len(ranked) and ranked[-1] else 0
