"""The queue of events for one destination, and the alerts that the destination knows to be firing."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from logtop.alerts.events import AlertId, Event, summary_for

_MOST_WAITING = 1000


@dataclass(frozen=True)
class Delivery:
    """A queued event, with the ids of the alerts that it is about. Its fields are keys in a store's alert files."""

    event: Event
    ids: list[AlertId]
    #: The Unix time of its first failure.
    failing_since: float | None = None

    @property
    def is_firing(self) -> bool:
        """Whether the event says that alerts began, and not that they resolved."""
        return bool(self.event["state"] == "firing")

    @property
    def alerts(self) -> set[tuple[str, AlertId]]:
        """The rule and the id of each alert that the event is about."""
        return {(self.event["rule"], each) for each in self.ids}


class Outbox:
    """A queue that gives out a resolved event only for the alerts whose firing event was delivered."""

    def __init__(self) -> None:
        self.waiting: list[Delivery] = []
        self._delivered: set[tuple[str, AlertId]] = set()

    def add(self, deliveries: Iterable[Delivery]) -> int:
        """Queues events, and returns the number of old ones that were dropped to make room."""
        self.waiting += deliveries
        dropped = self.waiting[1 : max(1, 1 + len(self.waiting) - _MOST_WAITING)]  # the first is under way
        del self.waiting[1 : 1 + len(dropped)]
        for delivery in dropped:
            self._settle(delivery, is_delivered=False)
        return len(dropped)

    def first(self) -> Delivery | None:
        """Returns the event to send now. It stays first until `remove_first` or `move_first_back`."""
        while self.waiting and not (head := self.waiting[0]).is_firing:
            if ids := [each for each in head.ids if (head.event["rule"], each) in self._delivered]:
                if ids != head.ids:
                    self.waiting[0] = replace(head, event=summary_for(head.event, ids), ids=ids)
                break
            del self.waiting[0]
        return self.waiting[0] if self.waiting else None

    def note_failure(self, now: float) -> float:
        """Records that the first event failed, and returns for how many seconds it has been failing."""
        since = self.waiting[0].failing_since or now
        self.waiting[0] = replace(self.waiting[0], failing_since=since)
        return now - since

    def remove_first(self, *, is_delivered: bool) -> None:
        """Takes the first event off the queue, once it has been delivered or given up."""
        self._settle(self.waiting.pop(0), is_delivered=is_delivered)

    def move_first_back(self) -> bool:
        """Moves the first event to the back, with later ones of the same alerts. False if there is no other."""
        held, others, alerts = self.waiting[:1], [], self.waiting[0].alerts
        for delivery in self.waiting[1:]:
            if alerts.isdisjoint(own := delivery.alerts):
                others.append(delivery)
            else:
                held.append(delivery)
                alerts |= own
        self.waiting = others + held
        return bool(others)

    def saved(self, rule: str) -> dict[str, Any]:
        """Returns one rule's part of the outbox, as JSON values."""
        return {
            "waiting": [vars(each) for each in self.waiting if each.event["rule"] == rule],
            "told": [each for name, each in self._delivered if name == rule],
        }

    def restore(self, rule: str, saved: dict[str, Any]) -> Iterator[Delivery]:
        """Restores the delivered alerts from what `saved` returned, and returns the events to queue again."""
        self._delivered |= {(rule, each) for each in saved["told"]}
        return (Delivery(**each) for each in saved["waiting"])

    def _settle(self, delivery: Delivery, *, is_delivered: bool) -> None:
        if not delivery.is_firing:
            self._delivered -= delivery.alerts
        elif is_delivered:
            self._delivered |= delivery.alerts
