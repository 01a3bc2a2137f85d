"""Evaluates the rule `changes`. Each episode fires once, even though its times and causes shift as it goes on."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from typing import Any
from uuid import uuid4

from aggregators.columns.moments import Moment
from aggregators.query.findings import Episode, Review
from aggregators.query.selection import Selection
from logtop.alerts.events import AlertId, State, Transition, escaped_key
from logtop.alerts.skew import ClockSkew
from logtop.client.alerts import Alert
from logtop.client.changes import episode_bounds, scope_conditions, whole_text
from logtop.engine.report import QueryResult
from logtop.engine.rules import Rule
from logtop.outputs.changes import json_episode

#: Episodes up to this many seconds apart count as one, so an episode resolves only after this long.
_GAP = 60
#: An episode that ended more than this many seconds ago no longer fires.
_RECENT = 900


@dataclass
class _Announced:
    """An episode that has had a firing event. The names of its fields are keys in a store's alert files."""

    kind: str
    #: Its scope and its main causes, each as `dimension=key`.
    marks: list[str]
    start: int
    #: The last time that it is known to have reached.
    reach: int
    key: str | None
    value: float
    id: AlertId
    is_over: bool = False

    def is_same_as(self, episode: Episode, review: Review) -> bool:
        """Tells whether an episode of a later review is this one, by its times and its causes."""
        if episode.start > self.reach + (0 if self.is_over else _GAP) or (episode.end or review.end) < self.start:
            return False
        marks = _marks(episode)
        # A failing server also answers slowly and loses its traffic, which is the same incident.
        if {*marks} & {*self.marks}:
            return self.kind in (episode.kind, "5xx")
        return episode.kind == self.kind and not (marks and self.marks)


def _marks(episode: Episode) -> list[str]:
    causes = [(each.dimension, each.key) for each in episode.causes if each.share >= 0.8 * episode.causes[0].share]
    return [f"{dimension}={key}" for dimension, key in (*filter(None, [episode.scope]), *causes)]


def _key(episode: Episode) -> str | None:
    return episode.causes[0].key if episode.causes else episode.scope[1] if episode.scope else None


class EpisodeEvaluator:
    """Fires when the change detector finds a new episode, and resolves when that is over.

    Episodes that ended before the Unix time `since` never fire.
    """

    def __init__(self, rule: Rule, saved: dict[str, Any], since: int, *, is_once: bool = False) -> None:
        self.rule, self._since, self._is_once = rule, saved.get("judged", since), is_once
        #: Why the rule could not be evaluated. It is set only if this process will not try again.
        self.doubt = ""
        # Version 1 of the store's files knew an episode by its key alone.
        self._announced = [_Announced(**{"id": each["key"], **each}) for each in saved.get("told", ())]
        self._pending: list[Transition] = []
        self._going: list[Alert] = []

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
        """Matches the report's episodes with those already announced, and queues the transitions."""
        review, since = report.snapshot.review or Review(), max(self._since, now - _RECENT)
        self.doubt = "there is too little to tell what is usual" if self._is_once and not review.kinds else ""
        recent = [each for each in review.episodes if (each.end or review.end) >= since]
        latest: dict[int, Episode] = {}
        for episode in recent:
            announced = next((each for each in self._announced if each.is_same_as(episode, review)), None)
            if not announced or (announced.is_over and not episode.end):
                self._announced = [each for each in self._announced if each is not announced]
                self._announced.append(
                    announced := _Announced(
                        episode.kind, [], episode.start, 0, _key(episode), episode.excess, uuid4().hex
                    )
                )
                self._pending.append(self._transition("firing", announced, episode, review))
            announced.marks = list(dict.fromkeys([*announced.marks, *_marks(episode)]))[:20]
            announced.reach = max(announced.reach, episode.end or review.end)
            latest.setdefault(id(announced), episode)
        for announced in self._announced:
            if not announced.is_over and now - announced.reach >= _GAP:
                announced.is_over = True
                self._pending.append(self._transition("resolved", announced, latest.get(id(announced)), review))
        self._announced = [announced for announced in self._announced if announced.reach > now - 2 * _RECENT]
        self._going = [
            Alert(self.rule.text, _key(each), each.excess, whole_text(each, review), self._requests_of(each))
            for each in recent
            if not each.end and review.end > now - _GAP
        ]

    def transitions(self, now: float, *, is_last: bool = False) -> Iterator[Transition]:
        """Returns the queued transitions, and empties the queue."""
        pending, self._pending = self._pending, []
        return iter(pending)

    def _requests_of(self, episode: Episode) -> Selection:
        return Selection((*self.rule.conditions, *scope_conditions(episode)), *episode_bounds(episode))

    def _transition(self, state: State, announced: _Announced, episode: Episode | None, review: Review) -> Transition:
        if not episode:
            about = f" at {escaped_key(announced.key)}" if announced.key else ""
            window = Selection(self.rule.conditions, Moment(announced.start), Moment(announced.reach))
            text = f"the {announced.kind} episode{about} no longer stands out."
            return Transition(self.rule.text, state, announced.key, announced.value, text, window, ids=[announced.id])
        causes = tuple(replace(each, key=each.key and escaped_key(each.key)) for each in episode.causes)
        scope = episode.scope and (episode.scope[0], escaped_key(episode.scope[1]))
        text = whole_text(replace(episode, causes=causes, scope=scope), review)
        facts = {
            name: value for name, value in json_episode(episode, review).items() if name not in ("text", "requests")
        }
        requests = self._requests_of(episode)
        return Transition(
            self.rule.text, state, announced.key, episode.excess, text, requests, more=facts, ids=[announced.id]
        )
