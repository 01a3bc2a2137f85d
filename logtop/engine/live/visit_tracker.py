"""The visits of a watch. They are formed only once something asks about them."""

from collections.abc import Callable

from aggregators.columns.visits import Visits
from aggregators.query.selection import Selection
from logtop.store.row_buffer import RowBuffer


class VisitTracker:
    """Adds a buffer's new page views to the table of visits in its dictionaries."""

    def __init__(self, buffer: RowBuffer, gap: int) -> None:
        self.buffer, self._gap = buffer, gap
        self._next_row = 0
        self._parts: list[Visits] = []
        buffer.dictionaries.visits = None

    def read_on(self, should_pause: Callable[[], bool]) -> bool:
        """Collects the new page views. Returns False if it paused."""
        for rows, end_row in self.buffer.selected(Selection(), self._next_row):
            self._next_row = end_row
            if rows and len((part := Visits.of(rows, self._gap)).views):
                self._parts.append(part)
            if self._next_row < self.buffer.end_row and should_pause():
                return False
        return True

    def settle(self) -> bool:
        """Joins the collected page views to the visits, and tells whether any visit has changed."""
        dictionaries, parts, self._parts = self.buffer.dictionaries, self._parts, []
        if parts:
            dictionaries.visits = Visits.joined([*filter(None, [dictionaries.visits]), *parts], self._gap, dictionaries)
        return bool(parts)
