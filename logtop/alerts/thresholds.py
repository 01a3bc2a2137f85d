"""Evaluates a rule with a limit, such as `error_pct>5 over 5m`."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from aggregators.query.conditions import Condition
from aggregators.query.measures import measure_named
from aggregators.query.selection import Selection
from logtop.alerts.events import MOST_LISTED, MOST_NAMED, AlertId, State, Transition, escaped_key, plain_key
from logtop.alerts.skew import ClockSkew
from logtop.client.alerts import Alert
from logtop.client.display import figure, measure_title, span_text
from logtop.engine.report import QueryResult
from logtop.engine.rules import Rule

Key = str | None
#: Up to so many keys of a rule get an event each in a minute. Others share an event, sent at most this often.
_SINGLES_A_MINUTE, _GROUP_SECONDS = 10, 30
_MOST_SHOWN = 1000
_WORDS = {">": "above", ">=": "at least", "<": "below", "<=": "at most", "=": "exactly", "!=": "other than"}
_TITLES = {"errors": "5xx count", "error_pct": "5xx share"}


@dataclass
class _Firing:
    """A firing key: its latest value, since when it has not held, and since when it has been far from the limit."""

    value: float | None
    clear_since: float | None = None
    far_since: float | None = None


class ThresholdEvaluator:
    """Fires for each key that passes a rule's limit, and resolves once the key has stayed clear of it.

    A rule with no `per` has the one key None. `is_once` says that this process evaluates it a single time.
    """

    def __init__(self, rule: Rule, saved: dict[str, Any], *, is_once: bool = False) -> None:
        assert rule.test
        self.rule, self._test, self._is_once = rule, rule.test, is_once
        self._firing: dict[Key, _Firing] = {key: _Firing(*rest) for key, *rest in saved.get("firing", ())}
        #: The keys that began or stopped firing, and have had no event for it yet.
        self._pending: dict[State, dict[Key, float | None]] = {
            "firing": dict(saved.get("untold firing", ())),
            "resolved": dict(saved.get("untold resolved", ())),
        }
        self._announced_at: list[float] = []
        self._grouped_at = float("-inf")
        self._selection = Selection(rule.conditions)
        #: The keys that were past the limit at the last evaluation.
        self.holding: dict[Key, float | None] = {}
        #: Why the rule cannot be evaluated, if it cannot.
        self.doubt = ""

    @property
    def remark(self) -> str:
        """What the user should know about the rule, as the end of a sentence. It is usually empty."""
        if self.doubt:
            return f"is not judged: {self.doubt}"
        count = 0 if self._is_once else len(self._firing)
        return f"holds for {count:,} keys, of which the worst {_MOST_SHOWN:,} are listed" if count > _MOST_SHOWN else ""

    def saved(self) -> dict[str, Any]:
        """Returns the state to keep in a store, as JSON values."""
        firing = [[key, each.value, each.clear_since, each.far_since] for key, each in self._firing.items()]
        return {"firing": firing, **{f"untold {state}": list(keys.items()) for state, keys in self._pending.items()}}

    def firing_ids(self) -> set[AlertId]:
        """Returns the alerts that have had a firing event, and no resolved one yet."""
        return (self._firing.keys() | self._pending["resolved"].keys()) - self._pending["firing"].keys()

    def alerts(self) -> Iterator[Alert]:
        """Yields the firing alerts, the worst first. If the rule is evaluated once, those are the keys that hold."""
        values = self.holding if self._is_once else {key: each.value for key, each in self._firing.items()}
        keys = self._worst_first(values)[: None if self._is_once else _MOST_SHOWN]
        for key in keys:
            text = self._sentence(key, values[key], plain_key, is_holding=key in self.holding)
            count = len(values) - len(keys) + 1 if key == keys[-1] else 1
            yield Alert(self.rule.text, key, values[key], text, self._requests_of(key), self.rule.seconds, count)

    def evaluate(self, report: QueryResult, now: float, known_from: int, skew: ClockSkew) -> None:
        """Tests each key against the limit, and queues the transitions.

        The log is known to have every request since the Unix time `known_from`.
        """
        snapshot, rule = report.snapshot, self.rule
        self._selection = selection = snapshot.query.selection
        assert selection.since
        is_known = snapshot.whole_after is None and known_from <= selection.since.seconds
        doubt = "the lines are not stamped with this time" if skew.hides(rule.seconds, now) else ""
        self.doubt = (
            "" if rule.is_ceiling or rule.least_requests else doubt if is_known else "the log does not cover its span"
        )
        if self.doubt:
            return
        values, near = self._figures(report), rule.near
        self.holding = {key: value for key, value in values.items() if self._test.passes(value)}
        if rule.holds_in_silence and rule.per:  # a key that stays silent drops out of the report
            silent = self._firing.keys() - values.keys()
            self.holding |= dict.fromkeys(silent, 0)
        for key, value in self.holding.items():
            if key in self._pending["resolved"]:  # no event has said that it resolved
                del self._pending["resolved"][key]
            elif key not in self._firing:
                self._pending["firing"][key] = value
            self._firing[key] = _Firing(value)
        for key in self._firing.keys() - self.holding.keys():
            if self._has_settled(self._firing[key], values.get(key), now, is_near=near.passes(values.get(key))):
                self._pending["resolved"][key] = self._firing.pop(key).value

    def transitions(self, now: float, *, is_last: bool = False) -> Iterator[Transition]:
        """Yields the queued transitions that are due. When there are many, they are grouped into one."""
        self._announced_at = [time for time in self._announced_at if time > now - 60]
        count = sum(map(len, self._pending.values()))
        are_few = not self.rule.per or count + len(self._announced_at) <= _SINGLES_A_MINUTE
        if not count or not (are_few or is_last or now >= self._grouped_at + _GROUP_SECONDS):
            return
        self._grouped_at = self._grouped_at if are_few else now
        self._announced_at += [now] * min(count, _SINGLES_A_MINUTE)
        for state, values in self._pending.items():
            keys, self._pending[state] = self._worst_first(values), {}
            if are_few or len(keys) < 2:
                yield from (self._one(state, key, values[key]) for key in keys)
            else:
                yield self._many(state, keys, values)

    def _figures(self, report: QueryResult) -> dict[Key, float | None]:
        """Returns each key's value.

        A key with too few requests is left out, unless it is firing: an outage that drives traffic away is not over.
        """
        totals, measure, least = report.snapshot.totals, self._test.measure, self.rule.least_requests
        if not self.rule.per:
            return (
                {None: totals[measure]} if (totals.get("pv") or 0) >= (min(least, 1) if self._firing else least) else {}
            )
        rows = report.snapshot.rankings[0].rows
        if least:
            is_firing = pl.col("key").is_in(pl.Series(list(self._firing), dtype=pl.String).implode(), nulls_equal=True)
            rows = rows.filter((pl.col("pv") >= least) | is_firing)
        return dict(zip(rows["key"], rows[measure], strict=True))

    def _has_settled(self, firing: _Firing, value: float | None, now: float, *, is_near: bool) -> bool:
        """Tells whether a key may resolve. One near the limit must stay clear far longer than one well off it."""
        firing.value, firing.clear_since = value, firing.clear_since or now
        firing.far_since = None if is_near else firing.far_since or now
        if firing.far_since and (self._is_once or now - firing.far_since >= min(max(self.rule.seconds / 2, 5), 15)):
            return True
        return now - firing.clear_since >= min(max(5 * self.rule.seconds, 30), 900)

    def _worst_first(self, values: dict[Key, float | None]) -> list[Key]:
        sign = -1 if self.rule.is_ceiling else 1
        return sorted(values, key=lambda key: (sign * (values[key] or 0), key or ""))

    def _requests_of(self, key: Key) -> Selection:
        own = [Condition.for_key(self.rule.per, key)] if self.rule.per else []
        return replace(self._selection, conditions=(*self._selection.conditions, *own))

    def _one(self, state: State, key: Key, value: float | None) -> Transition:
        text = self._sentence(key, value, escaped_key, is_holding=state == "firing")
        return Transition(
            self.rule.text, state, key, value, text, self._requests_of(key), self._test.measure, ids=[key]
        )

    def _many(self, state: State, keys: list[Key], values: dict[Key, float | None]) -> Transition:
        named = ", ".join(
            escaped_key(key) + (f" ({figure(self._test.measure, values[key])})" if state == "firing" else "")
            for key in keys[:MOST_NAMED]
        )
        verb, others = "is" if state == "firing" else "is no longer", " and others" if len(keys) > MOST_NAMED else ""
        scope = self._scope(f" for {len(keys):,} keys of {self.rule.per}")
        text = f"{self._title} {verb} {self._limit()}{scope}: {named}{others}."
        listed = [{"key": key, "value": values[key]} for key in keys[:MOST_LISTED]]
        more = {"count": len(keys), "keys": listed}
        rule, measure = self.rule, self._test.measure
        return Transition(rule.text, state, None, values[keys[0]], text, self._selection, measure, rule.per, more, keys)

    def _sentence(self, key: Key, value: float | None, spell: Callable[[Key], str], *, is_holding: bool) -> str:
        """Describes one key's state. The figure and the key come first, since a screen may cut the rest."""
        scope = self._scope(f" for {self.rule.per} {spell(key)}" if self.rule.per else "")
        if value is not None:
            limit = self._limit() if is_holding else f"no longer {self._limit()}"
            return f"{self._title} is {figure(self._test.measure, value)}{scope}, {limit}."
        if self.rule.per:
            return f"{self._title} is no longer {self._limit()}{scope}."
        return f"{self._title}{scope} can no longer be judged: there are no requests."

    @property
    def _title(self) -> str:
        return _TITLES.get(self._test.measure, measure_title(self._test.measure))

    def _scope(self, whose: str) -> str:
        where = f" where {' '.join(map(str, self.rule.conditions))}" if self.rule.conditions else ""
        return f"{whose}{where} over the last {span_text(self.rule.seconds)}"

    def _limit(self) -> str:
        unit = {"percent": "%", "ms": " ms", "bytes": " bytes", "seconds": " s"}.get(
            measure_named(self._test.measure).style.unit, ""
        )
        return f"{_WORDS[self._test.op]} {self._test.limit}{unit}"
