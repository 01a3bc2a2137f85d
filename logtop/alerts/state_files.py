"""Keeps each rule's firing alerts and undelivered events in a store, so that they outlast a restart."""

import hashlib
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any

from logtop.alerts.events import AlertId, Event
from logtop.alerts.notifier import Notifier
from logtop.store.alert_files import AlertFile

Saved = dict[str, Any]


class StateFiles:
    """Holds one file for each rule in `names`. Only the process that has a file's lock sends that rule's events.

    A file's name depends on the rule, the destinations and the filter `where`.
    """

    def __init__(
        self, store: str | None, names: Iterable[str], notifiers: Sequence[Notifier], where: list[str]
    ) -> None:
        self._notifiers = {_digest(notifier.destination.address): notifier for notifier in notifiers}
        self._files: dict[str, AlertFile] = {}
        #: The files whose lock this process does not have yet.
        self.awaited: dict[str, AlertFile] = {}
        if store and notifiers:
            self.awaited = {
                name: AlertFile(store, _digest(repr((sorted(self._notifiers), where, name)))) for name in names
            }
        self.trouble = ""

    def acquire(self, resume: Callable[[str, Saved], Collection[AlertId]]) -> None:
        """Locks the files that no other process has, and hands their undelivered events to the notifiers.

        `resume` is called with each file's rule and state. It returns the alerts that were firing in that state.
        """
        outboxes: dict[str, dict[str, Saved]] = {address: {} for address in self._notifiers}
        for name, file in list(self.awaited.items()):
            try:
                if (saved := file.take()) is None:
                    continue
                self._files[name] = file
            except OSError as error:
                self.trouble, saved = _not_remembered(error), {}
            del self.awaited[name]
            firing = resume(name, saved.get("state", {}))
            for address, of_rules in outboxes.items():
                outbox = saved.get("outboxes", {}).get(address)
                of_rules[name] = outbox or _outbox_of_version_1(saved.get("waiting", {}).get(address, []), firing)
        for address, of_rules in outboxes.items():
            if of_rules:
                self._notifiers[address].restore(of_rules)

    def save(self, states: Mapping[str, Callable[[], Saved]]) -> None:
        """Writes each rule's state and queued events to its file. A failure is reported in `trouble`."""
        try:
            for name, file in self._files.items():
                outboxes = {address: notifier.saved(name) for address, notifier in self._notifiers.items()}
                file.save({"state": states[name](), "outboxes": outboxes})
                self.trouble = ""
        except OSError as error:
            self.trouble = _not_remembered(error)


def _outbox_of_version_1(events: list[Event], firing: Collection[AlertId]) -> Saved:
    """Converts a file of version 1, which kept only waiting events. Earlier ones count as delivered."""
    waiting, told = [], set(firing)
    for event in reversed(events):
        ids = [each["key"] for each in event.get("keys", [event])]
        told = told - {*ids} if event["state"] == "firing" else told | {*ids}
        waiting.append({"event": event, "ids": ids})
    return {"waiting": waiting[::-1], "told": list(told)}


def _digest(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="surrogateescape")).hexdigest()[:16]


def _not_remembered(error: OSError) -> str:
    return f"the store cannot remember alerts ({(error.strerror or '').lower()}), so a restart may repeat them"
