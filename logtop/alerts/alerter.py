"""Evaluates the rules on their latest reports, and hands the resulting events to the notifiers."""

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from itertools import chain, zip_longest
from threading import RLock
from typing import Any

from aggregators.columns.fields import with_sources
from aggregators.columns.moments import Moment, spell
from logtop.alerts.destinations import Destination
from logtop.alerts.episodes import EpisodeEvaluator
from logtop.alerts.events import AlertId, Event, Transition, as_events
from logtop.alerts.inputs import INPUT, InputEvaluator
from logtop.alerts.notifier import Notifier
from logtop.alerts.outbox import Delivery
from logtop.alerts.skew import ClockSkew
from logtop.alerts.state_files import StateFiles
from logtop.alerts.thresholds import ThresholdEvaluator
from logtop.client.alerts import FORGEABLE, Alert
from logtop.engine.options import Options
from logtop.engine.report import QueryResult
from logtop.engine.rules import Rule
from logtop.errors import InputError, UsageError
from logtop.store.annotations import Annotations

_SHORTEST_EPISODE = 60


class Alerter:
    """Keeps track of which alerts are firing, and sends an event to every destination when that changes.

    `source` names the log in an event, and `pointers` returns the fields that lead to an event's requests. With a
    `store`, each rule resumes from where it was last left with the same destinations and filter. `is_once` says that
    the rules are evaluated a single time, as in a batch run.
    """

    def __init__(
        self,
        options: Options,
        destinations: Sequence[Destination],
        source: str,
        pointers: Callable[[Transition], Event],
        annotations: Annotations,
        store: str | None = None,
        *,
        is_once: bool = False,
    ) -> None:
        self.rules, self._options, self._source, self._pointers = options.rules, options, source, pointers
        self.notifiers = [Notifier(destination, self._save) for destination in destinations]
        self.on_news: Callable[[Transition], None] = lambda transition: None
        #: The input went unread for some time before the start, so the store lacks some requests.
        self.has_missed_lines = False
        self._started, self._lock, self._is_once, self._skew = int(time.time()), RLock(), is_once, ClockSkew()
        self._inputs, self._evaluators = InputEvaluator({}), {rule: self._evaluator_of(rule, {}) for rule in self.rules}
        names = [*(rule.text for rule in self.rules), *([] if is_once else [INPUT])]
        self._state_files = StateFiles(store, names, self.notifiers, list(map(str, options.selection.conditions)))
        #: The rules whose events another process sends.
        self._sent_by_another: list[str] = []
        self._are_addresses_forgeable = False
        self._annotations = annotations
        #: The rules that are silenced, each with the Unix time until which it is.
        self._silenced: dict[str, int] = {}
        self._unrecorded = names

    @property
    def troubles(self) -> list[str]:
        """Warnings for the user about failed deliveries, and about rules that cannot be evaluated."""
        with self._lock:
            remarks = [
                f"'{rule.text}' {evaluator.remark}" for rule, evaluator in self._evaluators.items() if evaluator.remark
            ]
        taken = (name for name in self._sent_by_another if name != INPUT)
        remarks += (f"another logtop is sending '{name}', so this one only shows it" for name in taken)
        withheld = [f"--exec gets no events about addresses: {FORGEABLE.format('it')}"] * self._are_addresses_forgeable
        of_notifiers = (trouble for notifier in self.notifiers for trouble in notifier.troubles)
        shown = (each for each in self._silenced.items() if each[0] != INPUT)
        remarks += (f"'{name}' is silenced until {spell(Moment(until))}" for name, until in shown)
        return [*of_notifiers, *withheld, *filter(None, [self._state_files.trouble, self._skew_warning]), *remarks]

    @property
    def has_doubts(self) -> bool:
        """Whether some rule could not be evaluated, and so may hold without firing."""
        return bool(self._skew_warning) or any(evaluator.doubt for evaluator in self._evaluators.values())

    @property
    def _skew_warning(self) -> str:
        return self._skew.warning(min(rule.seconds or _SHORTEST_EPISODE for rule in self.rules))

    def alerts(self) -> tuple[Alert, ...]:
        """Returns the firing alerts. The worst of each rule comes first, so that a short list has every rule."""
        with self._lock:
            rounds = zip_longest(*(evaluator.alerts() for evaluator in self._unsilenced.values()))
            return tuple(filter(None, chain.from_iterable(rounds)))

    def check_trust(self, is_trust_assumed: bool) -> None:
        """Raises UsageError if a command would be given addresses that anyone can forge."""
        has_commands = any(notifier.destination.is_command for notifier in self.notifiers)
        self._are_addresses_forgeable = (
            is_trust_assumed and has_commands and any(map(self._names_addresses, self.rules))
        )
        if self._are_addresses_forgeable:
            raise UsageError(FORGEABLE.format("--exec"))

    def judge(
        self, reports: Mapping[Rule, QueryResult], unread: Sequence[str] | None, *, is_last: bool = False
    ) -> None:
        """Evaluates each rule on its report, and queues an event for every alert that began or ended.

        `unread` says why some inputs are not being read. It is None if the inputs were expected to end.
        """
        now = time.time()
        with self._lock:
            self._state_files.acquire(self._resume)
            self._sent_by_another = list(self._state_files.awaited)
            self._look_for_silences(now)
            for rule, report in ((rule, reports[rule]) for rule in self._unsilenced if rule in reports):
                # An empty log means no traffic. A watch can be sure of that only for the time since it began.
                first = report.log.first if report.log else 0 if self._is_once else self._started
                known_from = self._started if self.has_missed_lines else min(first, self._started)
                self._skew.observe(report, now)
                self._evaluators[rule].evaluate(report, now, known_from, self._skew)
            transitions = [
                each for evaluator in self._unsilenced.values() for each in evaluator.transitions(now, is_last=is_last)
            ]
            if unread is not None and INPUT not in self._silenced:
                transitions += self._inputs.transitions(unread, now, is_last=is_last)
            for each in transitions:
                self.on_news(each)
            if self.notifiers and (transitions or is_last):
                self._send([each for each in transitions if each.rule not in self._sent_by_another], int(now))

    def finish(self, seconds: float) -> None:
        """Waits up to `seconds` for queued events to be delivered, and then saves the state."""
        deadline = time.monotonic() + seconds
        for notifier in self.notifiers:
            notifier.wait_until_done(max(0, deadline - time.monotonic()))
        self._save()

    @property
    def _unsilenced(self) -> dict[Rule, ThresholdEvaluator | EpisodeEvaluator]:
        """A silenced rule is not evaluated, so afterwards it sends only what is different by then."""
        return {rule: each for rule, each in self._evaluators.items() if rule.text not in self._silenced}

    def _look_for_silences(self, now: float) -> None:
        self._silenced = {}
        with suppress(InputError):  # it is better to send an alert than to miss one
            self._silenced = self._annotations.silences([*(rule.text for rule in self.rules), INPUT], now)
            if names := self._unrecorded:  # not at the start, when the store may not exist yet
                self._unrecorded = []
                self._annotations.note_rules(names)

    def _evaluator_of(self, rule: Rule, saved: dict[str, Any]) -> ThresholdEvaluator | EpisodeEvaluator:
        if rule.test:
            return ThresholdEvaluator(rule, saved, is_once=self._is_once)
        return EpisodeEvaluator(rule, saved, self._started - 60, is_once=self._is_once)

    def _resume(self, name: str, saved: dict[str, Any]) -> set[AlertId]:
        """Restores a rule's saved state, and returns the alerts that were firing in it."""
        if name == INPUT:
            self._inputs = InputEvaluator(saved)
            return {None} if saved.get("told") else set()
        evaluators = {rule: self._evaluator_of(rule, saved) for rule in self.rules if rule.text == name}
        self._evaluators |= evaluators
        return {each for evaluator in evaluators.values() for each in evaluator.firing_ids()}

    def _send(self, transitions: Sequence[Transition], now: int) -> None:
        events = as_events(transitions, self._source, now, self._pointers)
        deliveries = [Delivery(event, list(each.ids)) for event, each in zip(events, transitions, strict=True)]
        of_addresses = {
            rule.text for rule in self.rules if self._are_addresses_forgeable and self._names_addresses(rule)
        }
        for notifier in self.notifiers:
            withheld = of_addresses if notifier.destination.is_command else ()
            notifier.enqueue(each for each in deliveries if each.event["rule"] not in withheld)
        self._save()

    def _save(self) -> None:
        with self._lock:
            of_rules = {rule.text: evaluator.saved for rule, evaluator in self._evaluators.items()}
            self._state_files.save({INPUT: self._inputs.saved, **of_rules})

    def _names_addresses(self, rule: Rule) -> bool:
        return not rule.test or "ip" in with_sources(filter(None, [rule.per]), self._options.definitions)
