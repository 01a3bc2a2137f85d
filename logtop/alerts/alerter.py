"""Turns the reports of some rules into events, and sees them delivered."""

import time
from collections.abc import Callable, Mapping, Sequence
from itertools import chain, zip_longest
from threading import RLock
from typing import Any

from aggregators.columns.fields import with_sources
from logtop.alerts.destinations import Destination
from logtop.alerts.episodes import Episodes
from logtop.alerts.events import AlertId, Transition, as_events
from logtop.alerts.inputs import INPUT, InputWatch
from logtop.alerts.memory import Memory
from logtop.alerts.notifier import Notifier
from logtop.alerts.outbox import Delivery
from logtop.alerts.skew import Skew
from logtop.alerts.thresholds import Threshold
from logtop.client.alerts import FORGEABLE, Alert
from logtop.engine.options import Options
from logtop.engine.report import Report
from logtop.engine.rules import Rule
from logtop.errors import UsageError

_SHORTEST_EPISODE = 60


class Alerter:
    """`source` names the log in an event, and `command` gives the one that shows its requests.

    With a `store`, each rule goes on from where the last alerter with it, these destinations and this filter stopped.
    """

    def __init__(
        self,
        options: Options,
        destinations: Sequence[Destination],
        source: str,
        command: Callable[[Transition], str],
        store: str | None = None,
        *,
        is_once: bool = False,
    ) -> None:
        self.rules, self._options, self._source, self._command = options.rules, options, source, command
        self.notifiers = [Notifier(destination, self._save) for destination in destinations]
        self.on_news: Callable[[Transition], None] = lambda news: None
        #: Nobody read the input for some time before the start, so the requests that a store has are not all.
        self.has_missed_lines = False
        self._started, self._lock, self._is_once, self._skew = int(time.time()), RLock(), is_once, Skew()
        self._inputs, self._judges = InputWatch({}), {rule: self._judge_of(rule, {}) for rule in self.rules}
        names = [*(rule.text for rule in self.rules), *([] if is_once else [INPUT])]
        self._memory = Memory(store, names, self.notifiers, list(map(str, options.selection.conditions)))
        #: The rules whose events another process sends.
        self._sent_by_another: list[str] = []
        self._are_addresses_forgeable = False

    @property
    def troubles(self) -> list[str]:
        with self._lock:
            remarks = [f"'{rule.text}' {judge.remark}" for rule, judge in self._judges.items() if judge.remark]
        taken = (name for name in self._sent_by_another if name != INPUT)
        remarks += (f"another logtop is sending '{name}', so this one only shows it" for name in taken)
        withheld = [f"--exec gets no events about addresses: {FORGEABLE.format('it')}"] * self._are_addresses_forgeable
        of_notifiers = (trouble for notifier in self.notifiers for trouble in notifier.troubles)
        return [*of_notifiers, *withheld, *filter(None, [self._memory.trouble, self._skew_warning]), *remarks]

    @property
    def has_doubts(self) -> bool:
        """Whether some rule may hold unseen."""
        return bool(self._skew_warning) or any(judge.doubt for judge in self._judges.values())

    @property
    def _skew_warning(self) -> str:
        return self._skew.warning(min(rule.seconds or _SHORTEST_EPISODE for rule in self.rules))

    def alerts(self) -> tuple[Alert, ...]:
        """The worst of each rule first, so that a short list lacks no rule."""
        with self._lock:
            rounds = zip_longest(*(judge.alerts() for judge in self._judges.values()))
            return tuple(filter(None, chain.from_iterable(rounds)))

    def check_trust(self, is_trust_assumed: bool) -> None:
        """Raises UsageError if a command would be given addresses that anyone can forge."""
        has_commands = any(notifier.destination.is_command for notifier in self.notifiers)
        self._are_addresses_forgeable = (
            is_trust_assumed and has_commands and any(map(self._names_addresses, self.rules))
        )
        if self._are_addresses_forgeable:
            raise UsageError(FORGEABLE.format("--exec"))

    def judge(self, reports: Mapping[Rule, Report], unread: Sequence[str] | None, *, is_last: bool = False) -> None:
        """`unread` says why some inputs are not being read; None if they were never meant to go on."""
        now = time.time()
        with self._lock:
            self._memory.take(self._resume)
            self._sent_by_another = list(self._memory.awaited)
            for rule, report in reports.items():
                # A log with no line in it is known to be silent, but a watch knows that only since it began.
                first = report.log.first if report.log else 0 if self._is_once else self._started
                known_from = self._started if self.has_missed_lines else min(first, self._started)
                self._skew.note(report, now)
                self._judges[rule].judge(report, now, known_from, self._skew)
            news = [each for judge in self._judges.values() for each in judge.news(now, is_last=is_last)]
            news += self._inputs.news(unread, now, is_last=is_last) if unread is not None else ()
            for each in news:
                self.on_news(each)
            if self.notifiers and (news or is_last):
                self._send([each for each in news if each.rule not in self._sent_by_another], int(now))

    def finish(self, seconds: float) -> None:
        """Gives what is still waiting so long to be delivered."""
        deadline = time.monotonic() + seconds
        for notifier in self.notifiers:
            notifier.wait_until_done(max(0, deadline - time.monotonic()))
        self._save()

    def _judge_of(self, rule: Rule, saved: dict[str, Any]) -> Threshold | Episodes:
        if rule.test:
            return Threshold(rule, saved, is_once=self._is_once)
        return Episodes(rule, saved, self._started - 60, is_once=self._is_once)

    def _resume(self, name: str, saved: dict[str, Any]) -> set[AlertId]:
        """Goes on from a rule's saved state, and gives the alerts that are firing by it."""
        if name == INPUT:
            self._inputs = InputWatch(saved)
            return {None} if saved.get("told") else set()
        judges = {rule: self._judge_of(rule, saved) for rule in self.rules if rule.text == name}
        self._judges |= judges
        return {each for judge in judges.values() for each in judge.announced()}

    def _send(self, news: Sequence[Transition], now: int) -> None:
        events = as_events(news, self._source, now, self._command)
        deliveries = [Delivery(event, list(each.ids)) for event, each in zip(events, news, strict=True)]
        of_addresses = {
            rule.text for rule in self.rules if self._are_addresses_forgeable and self._names_addresses(rule)
        }
        for notifier in self.notifiers:
            withheld = of_addresses if notifier.destination.is_command else ()
            notifier.take(each for each in deliveries if each.event["rule"] not in withheld)
        self._save()

    def _save(self) -> None:
        with self._lock:
            of_rules = {rule.text: judge.saved for rule, judge in self._judges.items()}
            self._memory.save({INPUT: self._inputs.saved, **of_rules})

    def _names_addresses(self, rule: Rule) -> bool:
        return not rule.test or "ip" in with_sources(filter(None, [rule.per]), self._options.definitions)
