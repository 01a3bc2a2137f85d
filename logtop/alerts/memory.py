"""What a store remembers for each rule: what has been told, and the events that wait to be delivered."""

import hashlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from operator import itemgetter
from typing import Any

from logtop.alerts.courier import Courier
from logtop.store.alert_files import AlertFile

State = dict[str, Any]


class Memory:
    """A file for each rule in `names`, as sent by these couriers for this `where`. Whoever has the file sends."""

    def __init__(self, store: str | None, names: Iterable[str], couriers: Sequence[Courier], where: list[str]) -> None:
        self._couriers = {_digest(courier.destination.address): courier for courier in couriers}
        self._files: dict[str, AlertFile] = {}
        #: The files that this process has yet to get.
        self.awaited: dict[str, AlertFile] = {}
        if store and couriers:
            self.awaited = {
                name: AlertFile(store, _digest(repr((sorted(self._couriers), where, name)))) for name in names
            }
        self.trouble = ""

    def take(self) -> dict[str, State]:
        """Takes the files that no other process has, and hands their events to the couriers. Gives their states."""
        taken = {}
        for name, file in list(self.awaited.items()):
            try:
                if (saved := file.take()) is None:
                    continue
                self._files[name], taken[name] = file, saved
            except OSError as error:
                self.trouble = _not_remembered(error)
            del self.awaited[name]
        for address, courier in self._couriers.items() if taken else ():
            events = (event for saved in taken.values() for event in saved.get("waiting", {}).get(address, ()))
            courier.take(sorted(events, key=itemgetter("time")))
        return {name: saved.get("state", {}) for name, saved in taken.items()}

    def save(self, states: Mapping[str, Callable[[], State]]) -> None:
        waiting = {address: courier.waiting for address, courier in self._couriers.items()}
        try:
            for name, file in self._files.items():
                own = {to: [each for each in events if each["rule"] == name] for to, events in waiting.items()}
                file.save({"state": states[name](), "waiting": own})
                self.trouble = ""
        except OSError as error:
            self.trouble = _not_remembered(error)


def _digest(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="surrogateescape")).hexdigest()[:16]


def _not_remembered(error: OSError) -> str:
    return f"the store cannot remember alerts ({(error.strerror or '').lower()}), so a restart may repeat them"
