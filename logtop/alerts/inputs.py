"""Fires when an input ends or fails, since no rule can see the lines that are no longer read."""

from collections.abc import Iterator, Sequence
from typing import Any

from logtop.alerts.events import Transition, escaped_input
from logtop.client.display import visible
from logtop.formats.values.secrets import hidden_in

INPUT = "input"
#: A rotation leaves a log missing for a moment.
_GRACE_SECONDS = 3
_MOST_NAMED = 3


class InputEvaluator:
    """Fires when an input stops being read, and resolves when all of them are read again."""

    def __init__(self, saved: dict[str, Any]) -> None:
        self._announced: list[str] = saved.get("told", [])
        self._seen: list[str] = []
        self._seen_since = 0.0

    def saved(self) -> dict[str, Any]:
        """Returns the state to keep in a store, as JSON values."""
        return {"told": self._announced}

    def transitions(self, reasons: Sequence[str], now: float, *, is_last: bool) -> Iterator[Transition]:
        """Yields a transition if the `reasons` why inputs are unread have changed, and stayed so for a moment."""
        if list(reasons) != self._seen:
            self._seen, self._seen_since = list(reasons), now
        if not is_last and now - self._seen_since < _GRACE_SECONDS:
            return
        if new := [reason for reason in reasons if reason not in self._announced]:
            # A reason may quote what a command has printed.
            text = escaped_input(visible("; ".join(hidden_in(each.removesuffix(".")) for each in new[:_MOST_NAMED])))
            yield Transition(INPUT, "firing", None, len(reasons), f"not every input is being read: {text}.")
        elif self._announced and not reasons:
            yield Transition(INPUT, "resolved", None, 0, "every input is being read again.")
        self._announced = list(reasons)
