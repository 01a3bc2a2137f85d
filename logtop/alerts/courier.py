"""Takes events to one destination, in order, on a thread of its own."""

import time
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from threading import Condition, Thread

from logtop.alerts.destinations import Destination, Undelivered
from logtop.alerts.events import Event
from logtop.client.display import plural

#: The wait after a failure doubles from the first of these seconds to the second.
_FIRST_WAIT, _LONGEST_WAIT = 1, 60
#: An event is given up after so many attempts, which take an hour; or after fewer, if each was a refusal.
_MOST_ATTEMPTS, _MOST_REFUSALS = 65, 4
_MOST_WAITING = 1000


class Courier:
    """`on_done` is called, on its thread, whenever an event has been delivered or given up."""

    def __init__(self, destination: Destination, on_done: Callable[[], None]) -> None:
        self.destination, self._on_done = destination, on_done
        #: How many attempts have failed, and how many events have been given up.
        self.failures = self.lost = 0
        self._reason = self._reason_for_loss = ""
        self._events: deque[Event] = deque()
        self._changed = Condition()
        Thread(target=self._run, daemon=True).start()

    @property
    def waiting(self) -> list[Event]:
        with self._changed:
            return list(self._events)

    @property
    def troubles(self) -> list[str]:
        name, reason = self.destination.name, self._reason
        lost = [f"{name}: gave up {plural(self.lost, 'event')}, since {self._reason_for_loss}"] if self.lost else []
        return [*([f"{name}: an event has not been delivered, since {reason}"] if reason else []), *lost]

    def take(self, events: Iterable[Event]) -> None:
        with self._changed:
            self._events += events
            while len(self._events) > _MOST_WAITING:
                del self._events[1]  # the first is under way
                self._lose("too many were waiting")
            self._changed.notify_all()

    def wait_until_done(self, seconds: float) -> bool:
        with self._changed:
            return self._changed.wait_for(lambda: not self._events, seconds)

    def _run(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._events)
                event = self._events[0]
            self._deliver(event)
            with self._changed:
                self._events.popleft()
                self._changed.notify_all()
            self._on_done()

    def _deliver(self, event: Event) -> None:
        refusals = 0
        for attempt in range(_MOST_ATTEMPTS):
            if not (failure := self._attempt(event)):
                self._reason = ""
                return
            self._reason, self.failures, refusals = str(failure), self.failures + 1, refusals + failure.is_refusal
            if refusals >= _MOST_REFUSALS:
                break
            time.sleep(min(_FIRST_WAIT * 2**attempt, _LONGEST_WAIT))
        self._lose(self._reason)
        self._reason = ""

    def _attempt(self, event: Event) -> Undelivered | None:
        """On another thread, since a server that drips its answer outlasts any timeout of a socket."""
        outcome: Future[Undelivered | None] = Future()

        def send() -> None:
            try:
                self.destination.send(event)
                outcome.set_result(None)
            except Exception as error:  # another library's message may quote the URL
                outcome.set_result(
                    error if isinstance(error, Undelivered) else Undelivered(f"of a {type(error).__name__}")
                )

        Thread(target=send, daemon=True).start()
        try:
            return outcome.result(self.destination.deadline)
        except TimeoutError:
            return Undelivered(f"no answer came in {self.destination.deadline:.0f} s")

    def _lose(self, reason: str) -> None:
        self.lost, self._reason_for_loss = self.lost + 1, reason
