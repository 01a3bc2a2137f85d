"""What a store remembers for each rule: what has been told, and the events that wait to be delivered."""

import hashlib
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any

from logtop.alerts.events import AlertId, Event
from logtop.alerts.notifier import Notifier
from logtop.store.alert_files import AlertFile

Saved = dict[str, Any]


class StateFiles:
    """A file for each rule in `names`, as sent by these notifiers for this `where`. Whoever has the file sends."""

    def __init__(
        self, store: str | None, names: Iterable[str], notifiers: Sequence[Notifier], where: list[str]
    ) -> None:
        self._notifiers = {_digest(notifier.destination.address): notifier for notifier in notifiers}
        self._files: dict[str, AlertFile] = {}
        #: The files that this process has yet to get.
        self.awaited: dict[str, AlertFile] = {}
        if store and notifiers:
            self.awaited = {
                name: AlertFile(store, _digest(repr((sorted(self._notifiers), where, name)))) for name in names
            }
        self.trouble = ""

    def acquire(self, resume: Callable[[str, Saved], Collection[AlertId]]) -> None:
        """Takes the files that no other process has, and hands their events to the notifiers.

        `resume` is given each one's rule and state, and gives the alerts that are firing by that state.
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
        try:
            for name, file in self._files.items():
                outboxes = {address: notifier.saved(name) for address, notifier in self._notifiers.items()}
                file.save({"state": states[name](), "outboxes": outboxes})
                self.trouble = ""
        except OSError as error:
            self.trouble = _not_remembered(error)


def _outbox_of_version_1(events: list[Event], firing: Collection[AlertId]) -> Saved:
    """That version kept only the waiting events, so every earlier one is taken to have been delivered."""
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
