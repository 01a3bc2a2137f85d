"""The visits of a watch. They are formed only once something asks about them."""

from collections.abc import Callable

from aggregators.selection import Selection
from aggregators.visits import Visits
from logtop.store.store import Store


class VisitBook:
    """Adds a store's new page views to the visits in its vocabulary."""

    def __init__(self, store: Store, gap: int) -> None:
        self.store, self._gap = store, gap
        self._next_row = 0
        self._parts: list[Visits] = []
        store.vocabulary.visits = None

    def read_on(self, should_pause: Callable[[], bool]) -> bool:
        """False if it paused."""
        for rows, end_row in self.store.selected(Selection(), self._next_row):
            self._next_row = end_row
            if rows and len((part := Visits.of(rows, self._gap)).views):
                self._parts.append(part)
            if self._next_row < self.store.end_row and should_pause():
                return False
        return True

    def settle(self) -> bool:
        """True if any visit has changed."""
        vocabulary, parts, self._parts = self.store.vocabulary, self._parts, []
        if parts:
            vocabulary.visits = Visits.joined([*filter(None, [vocabulary.visits]), *parts], self._gap, vocabulary)
        return bool(parts)
