"""Weeks of traffic under `--alert changes`, with incidents and restarts, on a simulated clock."""

import json
import statistics
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
import polars as pl

from aggregators.columns.dictionaries import Dictionaries
from aggregators.columns.fields import DERIVATIONS
from aggregators.columns.timestamps import DAY, HOUR
from aggregators.measures.spans import Span
from aggregators.query.schema import Schema
from aggregators.query.selection import Selection
from benchmarks.incidents.traffic import as_rows
from logtop.alerts.episodes import EpisodeEvaluator, is_worth_an_alert
from logtop.client.changes import whole_text
from logtop.engine.live.view import View
from logtop.engine.rules import Rule
from logtop.store.row_buffer import Budget, RowBuffer

#: Midnight before a Saturday, so that the first weekday follows a weekend with nothing else to go by.
SATURDAY = 1_740_182_400
_ROUTES, _PAGES_PER_VISIT, _ASSETS_PER_VISIT = 30, 4, 4
#: While an incident begins, logtop is asked as often as a watch asks at the least.
_PROMPT_STEP, _PROMPT_SECONDS = 6, 120
_PAGES = pl.Series([*(f"/p{number}" for number in range(_ROUTES)), "/static/app.js", "/feed", "/login"])
_ASSET, _FEED, _LOGIN = range(_ROUTES, _ROUTES + 3)
KINDS = (
    "a failing route",
    "a failing upstream",
    "a slow upstream",
    "a dead machine",
    "a bad deploy on one machine",
    "guessed logins",
    "missing assets",
    "a flood",
    "an outage",
)


@dataclass
class Incident:
    kind: str
    start: int
    end: int
    #: When its events were sent.
    firing: list[int] = field(default_factory=list)
    resolved: list[int] = field(default_factory=list)


class Site:
    """Three machines and three upstreams. Weekdays average `rate` requests a second, and weekends 40% of that."""

    def __init__(self, seed: int, rate: float) -> None:
        self._chance, self._rate = np.random.default_rng(seed), rate
        self._usual_ms = self._chance.lognormal(np.log(60), 0.6, len(_PAGES))
        self._usual_ms[_ASSET] = 2
        self._days = self._chance.uniform(0.85, 1.15, 400)
        #: The later pages of the visits that began in the hour before.
        self._late: pl.DataFrame | None = None

    def hour(self, start: int, incidents: list[Incident]) -> pl.DataFrame:
        chance, seconds = self._chance, np.arange(start, start + HOUR)
        days = (seconds - SATURDAY) / DAY
        middles = np.arange(len(self._days)) + 0.5
        level = np.interp(days, middles, self._days * np.where(np.arange(len(self._days)) % 7 < 2, 0.4, 1))
        level *= self._rate * (1 - 0.6 * np.cos(2 * np.pi * (days - 3 / 24))) / (_PAGES_PER_VISIT + _ASSETS_PER_VISIT)
        visits = np.repeat(seconds, chance.poisson(level))
        sizes = chance.geometric(1 / _PAGES_PER_VISIT, len(visits))
        visit = np.repeat(np.arange(len(visits)), sizes)
        assets = np.repeat(np.arange(len(visits)), chance.integers(0, 2 * _ASSETS_PER_VISIT + 1, len(visits)))
        job = start + 420 + chance.integers(0, 50, int(40 * self._rate))
        clients = chance.integers(256, 100_000, len(visits))
        times = visits[visit] + (chance.random(len(visit)) * sizes[visit] * 15).astype(int)
        log = pl.DataFrame(
            {
                "time": np.concatenate([times, visits[assets], job]),
                "page": np.concatenate(
                    [
                        chance.geometric(0.12, len(visit)) % _ROUTES,
                        np.full(len(assets), _ASSET),
                        np.full(len(job), _FEED),
                    ]
                ),
                "client": np.concatenate([clients[visit], clients[assets], np.full(len(job), 7)]),
            }
        )
        log = pl.concat([log, *([] if self._late is None else [self._late])])
        log, self._late = log.filter(pl.col("time") < start + HOUR), log.filter(pl.col("time") >= start + HOUR)
        intruders = (
            self._intruder(each, start, log) for each in incidents if each.kind in ("guessed logins", "a flood")
        )
        return self._answered(pl.concat([log, *intruders]).sort("time"), incidents)

    def _intruder(self, incident: Incident, start: int, log: pl.DataFrame) -> pl.DataFrame:
        is_a_flood = incident.kind == "a flood"
        seconds = np.arange(max(start, incident.start), min(start + HOUR, incident.end))
        times = np.repeat(seconds, self._chance.poisson(len(log) / HOUR * (2 if is_a_flood else 0.3), len(seconds)))
        return pl.DataFrame(
            {
                "time": times,
                "page": np.full(len(times), 1 if is_a_flood else _LOGIN),
                "client": np.full(len(times), 9 + is_a_flood),
            }
        )

    def _answered(self, log: pl.DataFrame, incidents: list[Incident]) -> pl.DataFrame:
        chance, (time, page, client) = self._chance, (column.to_numpy() for column in log)
        machine, upstream, luck = (
            chance.integers(1, 4, len(log)),
            chance.integers(1, 4, len(log)),
            chance.random(len(log)),
        )
        status = np.select([page == _LOGIN, luck < 0.001, luck < 0.012, client % 400 == 0], [401, 500, 404, 404], 200)
        duration, is_logged = self._usual_ms[page] * chance.lognormal(0, 0.5, len(log)), np.ones(len(log), np.bool_)
        for incident in incidents:
            is_on = (time >= incident.start) & (time < incident.end)
            match incident.kind:
                case "a failing route":
                    status[is_on & (page == 1) & (luck < 0.9)] = 500
                case "a failing upstream":
                    status[is_on & (upstream == 3)] = 502
                case "a slow upstream":
                    duration[is_on & (upstream == 2)] *= 10
                case "a dead machine":
                    machine = np.where(is_on & (machine == 3), 1 + client % 2, machine)
                case "a bad deploy on one machine":
                    status[is_on & (machine == 2) & (page == _ASSET)] = 404
                case "missing assets":
                    status[is_on & (page == _ASSET)] = 404
                case "an outage":
                    is_logged &= ~is_on
        texts = {"status": status, "source": machine, "upstream_addr": upstream, "agent": client % 9}
        layouts = {
            "status": "{}",
            "source": "web{}",
            "upstream_addr": "10.9.0.{}:80",
            "agent": "Mozilla/5.0 Browser/{}",
        }
        columns = pl.DataFrame(
            {"time": time, "page": _PAGES.gather(page), "duration_ms": duration.astype(int), "client": client, **texts}
        )
        address = pl.format("10.{}.{}.{}", *(pl.col("client") // 256**place % 256 for place in (2, 1, 0)))
        columns = columns.with_columns(
            ip=address, **{name: pl.format(layout, name) for name, layout in layouts.items()}
        )
        return columns.drop("client").filter(is_logged)


def planned(days: int, chance: np.random.Generator) -> list[Incident]:
    """Three incidents on each weekday, in the hours that have about the average traffic or more."""
    incidents: list[Incident] = []
    for day in (day for day in range(days) if day % 7 >= 2):
        for hour in (9, 13, 17):
            kind, start = (
                KINDS[len(incidents) % len(KINDS)],
                SATURDAY + day * DAY + hour * HOUR + int(chance.integers(2 * HOUR)),
            )
            incidents.append(Incident(kind, start, start + int(chance.uniform(180, 2400))))
    # Missing assets begin 70 s after the guessed logins end.
    for before, incident in pairwise(incidents):
        if incident.kind == "missing assets":
            incident.start, incident.end = before.end + 70, before.end + 70 + incident.end - incident.start
    return incidents


class Pager:
    """The change detector and the rule `changes`, with nothing between them but a clock."""

    def __init__(self, incidents: list[Incident]) -> None:
        self._incidents, self._buffer = incidents, RowBuffer(Dictionaries(DERIVATIONS), Budget(memory=8 << 30))
        self._first: int | None = None
        self._owners: dict[str | None, Incident] = {}
        self._evaluator = EpisodeEvaluator(Rule.parse("changes"), {}, 0)
        self.false_pages: list[str] = []
        #: Episodes that were over when they were seen, and so might have fired had it been asked more often.
        self.unplanted: dict[int, str] = {}
        self.restart()

    def restart(self) -> None:
        """Forgets all that a store does not keep."""
        self._detector = View(Selection(), self._buffer, map).detector
        self._evaluator = EpisodeEvaluator(self._evaluator.rule, json.loads(json.dumps(self._evaluator.saved())), 0)

    def add(self, log: pl.DataFrame) -> None:
        if len(log):
            self._buffer.append(rows := as_rows(log, self._buffer.dictionaries))
            self._first, self._schema = self._first or log["time"][0], Schema.of({"pv", *rows.names}, DERIVATIONS, ())
            self._buffer.keep_to_budget(None)

    def look(self, now: int) -> None:
        assert self._first
        review = self._detector.review(Span(self._first, now - 1, 0), Selection(), self._schema)
        assert review
        self._evaluator.judge(review, now)
        for each in filter(is_worth_an_alert, review.episodes):
            start, end = each.start - 120, (each.end or 0) + 120
            if end > now - 600 and not any(planted.start < end and start < planted.end for planted in self._incidents):
                self.unplanted.setdefault(each.start // 600, whole_text(each, review))
        for event in self._evaluator.transitions(now):
            if event.state == "resolved":
                if incident := self._owners.get(event.ids[0]):
                    incident.resolved.append(now)
            elif on := [each for each in self._incidents if each.start <= now < each.end + 60]:
                self._owners[event.ids[0]] = on[-1]
                on[-1].firing.append(now)
            else:
                self.false_pages.append(event.text)


def simulate(
    start: int,
    end: int,
    incidents: list[Incident],
    *,
    seed: int,
    rate: float = 20,
    step: int = 300,
    watched_from: int = 0,
) -> Pager:
    """Asks every `step` seconds, and restarts twice a day and within every third incident."""
    site, pager, chance = Site(seed, rate), Pager(incidents), np.random.default_rng(seed)
    restarts = [
        *chance.integers(start, end, 2 * (end - start) // DAY),
        *((each.start + each.end) // 2 + 60 for each in incidents[::3]),
    ]
    prompt = [
        time
        for each in incidents
        for time in range(
            each.start + int(chance.integers(1, _PROMPT_STEP + 1)), each.start + _PROMPT_SECONDS, _PROMPT_STEP
        )
    ]
    for hour in range(start, end, HOUR):
        log, read = site.hour(hour, [each for each in incidents if each.start < hour + HOUR and each.end > hour]), 0
        regular = np.arange(hour + step, hour + HOUR + 1, step) - chance.integers(0, step, HOUR // step)
        for now in sorted({*regular.tolist(), *(time for time in prompt if hour < time <= hour + HOUR)}):
            if now > max(start + 600, watched_from):
                pager.add(log[read : (read := log["time"].search_sorted(now))])
                if due := [time for time in restarts if time <= now]:
                    restarts = [time for time in restarts if time not in due]
                    pager.restart()
                pager.look(now)
        pager.add(log[read:])
    return pager


def weeks(days: int = 16, seed: int = 1_000_000, step: int = 300) -> Iterator[tuple[str, str]]:
    incidents = planned(days, np.random.default_rng(seed))
    pager = simulate(SATURDAY, SATURDAY + days * DAY, incidents, seed=seed, step=step)
    for kind in KINDS:
        own = [each for each in incidents if each.kind == kind]
        if delays := sorted(each.firing[0] - each.start for each in own if each.firing):
            yield kind, f"{len(delays)} of {len(own)} fired, after {', '.join(map(str, delays))} s"
    yield "fired exactly once", f"{sum(len(each.firing) == 1 for each in incidents)} of {len(incidents)}"
    yield "fired within 30 s", f"{sum(bool(each.firing) and each.firing[0] <= each.start + 30 for each in incidents)}"
    lags = [
        each.resolved[0] - each.end for each in incidents if len(each.resolved) == 1 and each.resolved[0] >= each.end
    ]
    yield (
        "resolved once, after the end",
        f"{len(lags)}; by {statistics.median(lags):.0f} s as a rule, and {max(lags)} s at most",
    )
    yield f"false pages in {days} days", str(len(pager.false_pages))
    yield "other episodes that were not planted", str(len(pager.unplanted))
    yield from (("", text) for text in (*pager.false_pages, *pager.unplanted.values()))
