"""Delivers events to one destination, in order and within its rate limits."""

import logging
import time
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future
from threading import Condition, Thread
from typing import Any

from logtop.alerts.destinations import Destination
from logtop.alerts.events import Event
from logtop.alerts.failures import DeliveryError, FailureKind
from logtop.alerts.outbox import Delivery, Outbox
from logtop.client.display import plural

_log = logging.getLogger(__name__)
#: The wait after a failure doubles from the first of these seconds to the second.
_FIRST_WAIT, _LONGEST_WAIT = 1, 60
#: An event is given up when it has been failing for so many seconds, or has been found invalid this often.
_GIVE_UP_SECONDS, _MOST_INVALID = 3600, 4
#: After so many refusals, which take half a minute, other alerts' events go ahead of it.
_MOST_REFUSALS = 6


class Notifier:
    """Sends queued events on a thread of its own, and retries those that fail.

    `on_done` is called on that thread each time an event is delivered, given up, or moved to the back.
    """

    def __init__(self, destination: Destination, on_done: Callable[[], None]) -> None:
        self.destination, self._on_done = destination, on_done
        #: How many attempts have failed, and how many events have been given up.
        self.failures = self.lost = 0
        self._reason = self._reason_for_loss = ""
        self._outbox, self._changed = Outbox(), Condition()
        #: By the monotonic clock, when the latest attempts ended, and when the destination's Retry-After is over.
        self._attempted_at = deque[float](maxlen=max((count for count, _ in destination.rates), default=0))
        self._not_before = 0.0
        Thread(target=self._run, daemon=True).start()

    @property
    def troubles(self) -> list[str]:
        """Warnings for the user about an event that is failing, and about those that were given up."""
        name, reason = self.destination.name, self._reason
        lost = [f"{name}: gave up {plural(self.lost, 'event')}, since {self._reason_for_loss}"] if self.lost else []
        return [*([f"{name}: an event has not been delivered, since {reason}"] if reason else []), *lost]

    def enqueue(self, deliveries: Iterable[Delivery]) -> None:
        """Adds events to the queue. If it is full, the oldest are dropped."""
        with self._changed:
            if dropped := self._outbox.add(deliveries):
                self._lose(dropped, "too many were waiting")
            self._changed.notify_all()

    def saved(self, rule: str) -> dict[str, Any]:
        """Returns one rule's part of the queue, as JSON values."""
        with self._changed:
            return self._outbox.saved(rule)

    def restore(self, saved: Mapping[str, dict[str, Any]]) -> None:
        """Queues again what `saved` returned, for each of some rules."""
        with self._changed:
            waiting = [each for rule, part in saved.items() for each in self._outbox.restore(rule, part)]
            self.enqueue(sorted(waiting, key=lambda each: each.event["time"]))

    def wait_until_done(self, seconds: float) -> bool:
        """Waits up to `seconds` for the queue to empty, and tells whether it did."""
        with self._changed:
            if not (is_done := self._changed.wait_for(lambda: not self._outbox.waiting, seconds)):
                self._reason = self._reason or "time ran out before its turn"
            return is_done

    def _run(self) -> None:
        while True:
            with self._changed:
                while not (delivery := self._outbox.first()):
                    self._changed.notify_all()
                    self._changed.wait()
            self._deliver(delivery.event)
            self._on_done()

    def _deliver(self, event: Event) -> None:
        """Tries the outbox's first event until it is delivered, given up, or moved to the back."""
        kinds: list[FailureKind] = []
        while failure := self._attempt_in_turn(event):
            self._reason, self.failures = str(failure), self.failures + 1
            kinds.append(failure.kind)
            with self._changed:
                # After a long shutdown an event is overdue at once. It gets a few tries, as the network may be down.
                is_late = self._outbox.note_failure(time.time()) >= _GIVE_UP_SECONDS and len(kinds) >= _MOST_INVALID
                if is_late or kinds.count(FailureKind.INVALID) >= _MOST_INVALID:
                    self._lose(1, self._reason)
                    break
                wait = min(_FIRST_WAIT * 2 ** (len(kinds) - 1), _LONGEST_WAIT)
                is_in_the_way = failure.kind is FailureKind.REFUSED and kinds.count(failure.kind) >= _MOST_REFUSALS
                if is_in_the_way and self._changed.wait_for(self._outbox.move_first_back, wait):
                    return
            time.sleep(0 if is_in_the_way else wait)
        with self._changed:
            self._outbox.remove_first(is_delivered=not failure)
            self._reason = ""

    def _attempt_in_turn(self, event: Event) -> DeliveryError | None:
        """Waits for as long as the destination's rates and its last Retry-After ask, and then makes an attempt."""
        times = self._attempted_at
        turns = (times[-count] + seconds for count, seconds in self.destination.rates if len(times) >= count)
        time.sleep(max(0, max([self._not_before, *turns]) - time.monotonic()))
        failure = self._attempt(event)
        _log.info("%s: an event was %s", self.destination.name, f"not sent, since {failure}" if failure else "sent")
        times.append(time.monotonic())
        self._not_before = time.monotonic() + min(failure.retry_after if failure else 0, _GIVE_UP_SECONDS)
        return failure

    def _attempt(self, event: Event) -> DeliveryError | None:
        """Sends once. It uses another thread, since a server that answers very slowly outlasts a socket's timeout."""
        outcome: Future[DeliveryError | None] = Future()

        def send() -> None:
            try:
                self.destination.send(event)
                outcome.set_result(None)
            except Exception as error:  # another library's message may quote the URL
                unforeseen = DeliveryError(f"of a {type(error).__name__}", FailureKind.REFUSED)
                outcome.set_result(error if isinstance(error, DeliveryError) else unforeseen)

        Thread(target=send, daemon=True).start()
        try:
            return outcome.result(self.destination.deadline)
        except TimeoutError:
            return DeliveryError(f"no answer came in {self.destination.deadline:.0f} s")

    def _lose(self, count: int, reason: str) -> None:
        self.lost, self._reason_for_loss = self.lost + count, reason
