"""Decides when an alert rings the bell, and when Enter opens the alert instead of the selected row."""

import time

from logtop.client.alerts import Alert

#: Someone who has pressed a key within so many seconds is at work, and Enter must still do what they expect.
_AT_WORK_SECONDS = 3
_LEAST_SECONDS_BETWEEN_BELLS = 5


class AlertState:
    """Holds the firing alerts, the newest first, and knows whether the user has seen the latest."""

    def __init__(self) -> None:
        self.alerts: tuple[Alert, ...] = ()
        #: An alert has begun since the user last did anything.
        self.takes_enter = False
        self._last_input_at = self._rung_at = float("-inf")

    def update(self, alerts: tuple[Alert, ...]) -> bool:
        """Takes the alerts that are firing now, and tells whether the bell should ring."""
        indexes, now = {(each.rule, each.key): index for index, each in enumerate(self.alerts)}, time.monotonic()
        self.alerts = tuple(sorted(alerts, key=lambda each: indexes.get((each.rule, each.key), -1)))
        is_new = any((each.rule, each.key) not in indexes for each in alerts)
        self.takes_enter = bool(alerts) and (
            self.takes_enter or (is_new and now > self._last_input_at + _AT_WORK_SECONDS)
        )
        if rings := is_new and now > self._rung_at + _LEAST_SECONDS_BETWEEN_BELLS:
            self._rung_at = now
        return rings

    def note_input(self) -> Alert | None:
        """Records a key or a click, and returns the alert that Enter would have opened, if any."""
        chosen, self.takes_enter, self._last_input_at = self.takes_enter, False, time.monotonic()
        return self.alerts[0] if chosen else None
