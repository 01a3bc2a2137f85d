"""Turns the reports of some rules into events, and sees them delivered."""

import hashlib
import time
from collections.abc import Callable, Mapping, Sequence
from threading import RLock
from typing import Any

from aggregators.fields import with_sources
from logtop.alerts.courier import Courier
from logtop.alerts.destinations import Destination
from logtop.alerts.episodes import Episodes
from logtop.alerts.events import News, as_events
from logtop.alerts.inputs import InputWatch
from logtop.alerts.thresholds import Threshold
from logtop.client.alerts import FORGEABLE, Alert
from logtop.errors import UsageError
from logtop.planning.options import Options
from logtop.planning.report import Report
from logtop.planning.rules import Rule
from logtop.store.alert_files import AlertFile


class Alerter:
    """`source` names the log in an event, and `command` gives the one that shows its requests.

    With a `store`, it goes on from where the last alerter with these destinations and this filter stopped.
    """

    def __init__(
        self,
        options: Options,
        destinations: Sequence[Destination],
        source: str,
        command: Callable[[News], str],
        store: str | None = None,
    ) -> None:
        self.rules, self._options, self._source, self._command = options.rules, options, source, command
        self.couriers = [Courier(destination, self._save) for destination in destinations]
        self._started, self._lock = int(time.time()), RLock()
        self._begin({})
        sending = sorted(each.address for each in destinations), list(map(str, options.selection.conditions))
        self._file = AlertFile(store, _digest(repr(sending))) if store and destinations else None
        self._has_file, self._file_trouble = False, ""
        self._are_addresses_forgeable = False

    @property
    def troubles(self) -> list[str]:
        doubts = (f"'{rule.text}' is not judged: {judge.doubt}" for rule, judge in self._judges.items() if judge.doubt)
        withheld = [f"--exec gets no events about addresses: {FORGEABLE.format('it')}"] * self._are_addresses_forgeable
        of_couriers = (trouble for courier in self.couriers for trouble in courier.troubles)
        return [*of_couriers, *withheld, *filter(None, [self._file_trouble]), *doubts]

    def alerts(self, *, is_once: bool = False) -> tuple[Alert, ...]:
        with self._lock:
            return tuple(alert for judge in self._judges.values() for alert in judge.alerts(is_once=is_once))

    def check_trust(self, is_trust_assumed: bool) -> None:
        """Raises UsageError if a command would be given addresses that anyone can forge."""
        has_commands = any(courier.destination.is_command for courier in self.couriers)
        self._are_addresses_forgeable = (
            is_trust_assumed and has_commands and any(map(self._names_addresses, self.rules))
        )
        if self._are_addresses_forgeable:
            raise UsageError(FORGEABLE.format("--exec"))

    def judge(self, reports: Mapping[Rule, Report], unread: Sequence[str] | None, *, is_last: bool = False) -> None:
        """`unread` says why some inputs are not being read; None if they were never meant to go on."""
        now = time.time()
        with self._lock:
            is_ours = self._take_file()
            for rule, report in reports.items():
                # A log with no line in it is known to be silent, but a watch knows that only since it began.
                known_from = report.log.first if report.log else 0 if unread is None else self._started
                self._judges[rule].judge(report, now, min(known_from, self._started))
            news = [each for judge in self._judges.values() for each in judge.news(now, is_last=is_last)]
            news += self._inputs.news(unread, now, is_last=is_last) if unread is not None else ()
            if is_ours and self.couriers and (news or is_last):
                self._send(news, int(now))

    def finish(self, seconds: float) -> None:
        """Gives what is still waiting so long to be delivered."""
        deadline = time.monotonic() + seconds
        for courier in self.couriers:
            courier.wait_until_done(max(0, deadline - time.monotonic()))
        self._save()

    def _begin(self, saved: dict[str, Any]) -> None:
        of_rules = saved.get("rules", {})
        self._inputs = InputWatch(saved.get("inputs", {}))
        self._judges: dict[Rule, Threshold | Episodes] = {
            rule: Threshold(rule, of_rules.get(rule.text, {}))
            if rule.test
            else Episodes(rule, of_rules.get(rule.text, {}), self._started - 60)
            for rule in self.rules
        }
        #: Another command may have rules of its own, and the same destinations.
        self._of_other_rules = dict(of_rules)
        for courier in self.couriers:
            courier.take(saved.get("waiting", {}).get(_digest(courier.destination.address), ()))

    def _take_file(self) -> bool:
        """False while another process is sending these alerts."""
        if not self._file or self._has_file:
            return True
        try:
            saved = self._file.take()
        except OSError as error:
            self._file, self._file_trouble = None, _not_remembered(error)
            return True
        self._has_file = saved is not None
        self._file_trouble = (
            "" if self._has_file else "another logtop is sending these alerts, so this one only shows them"
        )
        if saved is not None:
            self._begin(saved)
        return self._has_file

    def _send(self, news: Sequence[News], now: int) -> None:
        events = as_events(news, self._source, now, self._command)
        of_addresses = {
            rule.text for rule in self.rules if self._are_addresses_forgeable and self._names_addresses(rule)
        }
        for courier in self.couriers:
            courier.take(
                each for each in events if not (courier.destination.is_command and each["rule"] in of_addresses)
            )
        self._save()

    def _save(self) -> None:
        with self._lock:
            if not self._file or not self._has_file:
                return
            rules = self._of_other_rules | {rule.text: judge.saved() for rule, judge in self._judges.items()}
            waiting = {_digest(courier.destination.address): courier.waiting for courier in self.couriers}
            try:
                self._file.save({"rules": rules, "inputs": self._inputs.saved(), "waiting": waiting})
                self._file_trouble = ""
            except OSError as error:
                self._file_trouble = _not_remembered(error)

    def _names_addresses(self, rule: Rule) -> bool:
        return not rule.test or "ip" in with_sources(filter(None, [rule.per]), self._options.definitions)


def _digest(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="surrogateescape")).hexdigest()[:16]


def _not_remembered(error: OSError) -> str:
    return f"the store cannot remember alerts ({(error.strerror or '').lower()}), so a restart may repeat them"
