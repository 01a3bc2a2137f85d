"""Evaluates the rule `changes`. Each episode fires once, even though its times and causes shift as it goes on."""

from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, replace
from math import inf
from typing import Any
from uuid import uuid4

from aggregators.columns.moments import Moment
from aggregators.query.findings import Episode, Review
from aggregators.query.selection import Selection
from logtop.alerts.events import AlertId, State, Transition, escape_markup, escaped_key
from logtop.alerts.skew import ClockSkew
from logtop.client.alerts import Alert
from logtop.client.changes import brief_text, episode_bounds, quoted, scope_conditions, whole_text
from logtop.client.notices import HostState
from logtop.engine.report import QueryResult
from logtop.engine.rules import Rule
from logtop.outputs.changes import json_episode

#: An episode resolves once it has been over for so many seconds, in case it comes back.
_GAP = 60
#: If the detector loses sight of an episode without seeing its end, it resolves after so many seconds.
_LOST = 300
#: A log that ended more than this many seconds ago fires nothing.
_RECENT = 900
_LEAST_4XX = 60


@dataclass
class _Announced:
    """An incident that has had a firing event. The names of its fields are keys in a store's alert files."""

    kind: str
    #: Its scopes and its main causes so far, each as `dimension=key`.
    marks: list[str]
    start: int
    #: The last time that it is known to have reached.
    reach: int
    key: str | None
    value: float
    id: AlertId
    is_over: bool = False
    #: How far the log had got when it fired.
    fired: int = 0

    def likeness(self, episode: Episode, review: Review) -> int:
        """Scores how sure it is that an episode of a later review is this incident. 0 says that it is another."""
        start = min(each.start for each in (episode, *episode.effects))
        if start > self.reach + (0 if self.is_over else _GAP) or (episode.end or review.end) <= self.start:
            return 0
        if {*_marks(episode)} & {*self.marks}:
            return 3
        # Causes and starts shift as requests come, most of all in the first minutes.
        if episode.kind == self.kind and (start <= self.fired or not _marks(episode) or not self.marks):
            return 2
        is_graver = episode.kind == "5xx" and self.kind in ("4xx", "surge")
        return int(self.start - _GAP <= start <= self.fired and not is_graver)


def is_worth_an_alert(episode: Episode) -> bool:
    """A gradual surge shows only hours after it began, and a few visitors with broken links make a small run of 4xx."""
    return not episode.is_gradual and (episode.kind != "4xx" or episode.excess >= _LEAST_4XX)


def _marks(episode: Episode) -> list[str]:
    keys = (key for each in (episode, *episode.effects) for key in (each.scope, *sorted(each.main_causes, key=str)))
    return [f"{dimension}={key}" for dimension, key in filter(None, keys)]


def _key(episode: Episode) -> str | None:
    return episode.causes[0].key if episode.causes else episode.scope[1] if episode.scope else None


class EpisodeEvaluator:
    """Fires when the change detector finds a new incident that is going on, and resolves when that is over.

    If it `is_once`, no other run may have seen an incident that is over. So one that ended after the Unix time `since`
    fires too.
    """

    def __init__(self, rule: Rule, saved: dict[str, Any], since: int, *, is_once: bool = False) -> None:
        self.rule, self._since, self._is_once = rule, saved.get("judged", since), is_once
        #: Why the rule could not be evaluated. It is set only if this process will not try again.
        self.doubt = ""
        # Version 1 of the store's files knew an episode by its key alone.
        self._announced = [_Announced(**{"id": each["key"], **each}) for each in saved.get("told", ())]
        self._pending: list[Transition] = []
        self._going: list[Alert] = []
        #: Each input that cannot be read just now, and since when.
        self._unread: dict[str, float] = {}

    @property
    def remark(self) -> str:
        """What the user should know about the rule, as the end of a sentence. It is usually empty."""
        return self.doubt and f"is not judged: {self.doubt}"

    def saved(self) -> dict[str, Any]:
        """Returns the state to keep in a store, as JSON values."""
        return {"judged": self._since, "told": list(map(asdict, self._announced))}

    def firing_ids(self) -> set[AlertId]:
        """Returns the alerts that have had a firing event, and no resolved one yet."""
        return {announced.id for announced in self._announced if not announced.is_over}

    def alerts(self) -> Iterator[Alert]:
        """Returns an alert for each episode that is still going."""
        return iter(self._going)

    def evaluate(self, report: QueryResult, now: float, known_from: int, skew: ClockSkew) -> None:
        """Judges a report's review. No drop fires that may be due to lines that were not read."""
        review = report.snapshot.review or Review()
        self.doubt = "there is too little to tell what is usual" if self._is_once and not review.kinds else ""
        unread = {each.text for each in report.notices if each.is_outage}
        unread |= {host for host, state in report.hosts if state is not HostState.LIVE}
        self._unread = {name: self._unread.get(name, now) for name in unread}
        self.judge(
            review,
            now,
            lambda start: start < known_from or any(abs(start - since) < 2 * _GAP for since in self._unread.values()),
        )

    def judge(self, review: Review, now: float, is_unread_at: Callable[[int], bool] = lambda start: False) -> None:
        """Matches a review's episodes with the incidents that have been announced, and queues the transitions."""
        matched: dict[AlertId, list[Episode]] = {}
        self._going = []
        for episode in review.episodes if review.end > now - _RECENT else ():
            if not (announced := self._announced_as(episode, review)):
                is_news = not episode.end or (self._is_once and episode.end >= max(self._since, now - _RECENT))
                if (
                    not is_news
                    or not is_worth_an_alert(episode)
                    or (episode.kind == "drop" and is_unread_at(episode.start))
                ):
                    continue
                announced = self._announce(episode, review)
            matched.setdefault(announced.id, []).append(episode)
            if not episode.end:
                announced.marks = list(dict.fromkeys([*announced.marks, *_marks(episode)]))[:20]
                announced.reach = review.end
                self._going.append(self._alert(episode, review))
        for announced in (each for each in self._announced if not each.is_over):
            last = max(matched.get(announced.id, ()), key=lambda each: each.end or inf, default=None)
            is_lost = not last and max(review.end, now - _RECENT) - announced.reach >= _LOST
            if is_lost or (last and last.end and review.end - last.end >= _GAP):
                announced.is_over, announced.reach = True, (last and last.end) or announced.reach
                self._pending.append(self._transition("resolved", announced, last, review))
        self._announced = [each for each in self._announced if not each.is_over or each.reach > now - 2 * _RECENT]

    def _announced_as(self, episode: Episode, review: Review) -> _Announced | None:
        """An episode that is going on is never an incident that has been resolved: it has come back."""
        known = (each for each in self._announced if episode.end or not each.is_over)
        likeliest = max(known, key=lambda each: (each.likeness(episode, review), each.start), default=None)
        return likeliest if likeliest and likeliest.likeness(episode, review) else None

    def _announce(self, episode: Episode, review: Review) -> _Announced:
        reach, name = episode.end or review.end, uuid4().hex
        announced = _Announced(
            episode.kind, _marks(episode), episode.start, reach, _key(episode), episode.excess, name, fired=reach
        )
        self._announced.append(announced)
        self._pending.append(self._transition("firing", announced, episode, review))
        return announced

    def transitions(self, now: float, *, is_last: bool = False) -> Iterator[Transition]:
        """Returns the queued transitions, and empties the queue."""
        pending, self._pending = self._pending, []
        return iter(pending)

    def _alert(self, episode: Episode, review: Review) -> Alert:
        text, gist = whole_text(episode, review), brief_text(episode, review)
        return Alert(self.rule.text, _key(episode), episode.excess, text, self._requests_of(episode), gist=gist)

    def _requests_of(self, episode: Episode) -> Selection:
        return Selection((*self.rule.conditions, *scope_conditions(episode)), *episode_bounds(episode))

    def _transition(self, state: State, announced: _Announced, episode: Episode | None, review: Review) -> Transition:
        if not episode:
            about = f" at {escaped_key(announced.key)}" if announced.key else ""
            window = Selection(self.rule.conditions, Moment(announced.start), Moment(announced.reach))
            text = f"the {announced.kind} episode{about} no longer stands out."
            return Transition(self.rule.text, state, announced.key, announced.value, text, window, ids=[announced.id])
        text = whole_text(quoted(replace(episode, messages=episode.messages[:2]), escape_markup), review)
        if state == "firing" and episode.end:
            text = f"since the last check there was an incident, {text.removeprefix('Over, ')}"
        facts = {
            name: value for name, value in json_episode(episode, review).items() if name not in ("text", "requests")
        }
        requests = self._requests_of(episode)
        return Transition(
            self.rule.text, state, announced.key, episode.excess, text, requests, more=facts, ids=[announced.id]
        )
