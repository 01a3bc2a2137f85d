"""How things are just now, as opposed to the totals."""

from collections import deque

from aggregators.moments import Moment
from aggregators.query import Query
from aggregators.reduction import Reduction, map_rows
from aggregators.rows import Rows
from aggregators.selection import Selection
from logtop.client.protocol import Pulse
from logtop.service.coverage import Coverage
from logtop.store.store import Store

_SECONDS = 60
_MEASURES = ("pv", "error_pct", "p95_ms")


class PulseTaker:
    """Measures the last minute: by the log's times, or where it has none, by when its lines arrived."""

    def __init__(self, coverage: Coverage) -> None:
        self._coverage = coverage
        #: For the last minute: when a step ended, and the end of the store then.
        self._arrivals: deque[tuple[float, int]] = deque()

    def note_arrivals(self, store: Store) -> None:
        now = self._coverage.now()
        self._arrivals.append((now, store.end_row))
        while len(self._arrivals) > 1 and self._arrivals[1][0] <= now - _SECONDS:
            self._arrivals.popleft()

    def begin_again(self) -> None:
        self._arrivals.clear()

    def take(self, store: Store, selection: Selection, *, has_minutes: bool) -> Pulse:
        """Of the selection's conditions, whatever its window."""
        coverage = self._coverage
        if has_minutes and coverage.counted:
            end = coverage.last_moment + 1
            seconds = float(min(_SECONDS, end - coverage.counted.first))
            parts = list(
                store.replay(Selection(selection.conditions, Moment(end - _SECONDS), Moment(end), selection.outer))
            )
        else:
            since, first_row = self._arrivals[0] if self._arrivals else (0.0, store.end_row)
            seconds, parts = coverage.now() - since, list(store.replay(selection, first_row))
        reduction = Reduction(store.vocabulary)
        if parts:
            reduction.merge(map_rows(Query(_MEASURES).aggregators(), Rows.concat(parts)))
        requests, error_pct, p95_ms = reduction.totals(_MEASURES).values()
        return Pulse((requests or 0) / max(seconds, 1), error_pct, p95_ms)
