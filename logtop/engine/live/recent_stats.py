"""How things are just now, as opposed to the totals."""

from collections import deque

from aggregators.columns.moments import Moment
from aggregators.columns.rows import Rows
from aggregators.query.query import Query
from aggregators.query.reduction import Reduction, map_rows
from aggregators.query.selection import Selection
from logtop.client.protocol import RecentStats
from logtop.engine.live.coverage import Coverage
from logtop.store.row_buffer import RowBuffer

_SECONDS = 60
_MEASURES = ("pv", "error_pct", "p95_ms")


class RecentStatsMeter:
    """Measures the last minute: by the log's times, or where it has none, by when its lines arrived."""

    def __init__(self, coverage: Coverage) -> None:
        self._coverage = coverage
        #: For the last minute: when a step ended, and the end of the buffer then.
        self._arrivals: deque[tuple[float, int]] = deque()

    def note_arrivals(self, buffer: RowBuffer) -> None:
        """Records how many rows have arrived by now, and forgets records that are too old to matter."""
        now = self._coverage.now()
        self._arrivals.append((now, buffer.end_row))
        while len(self._arrivals) > 1 and self._arrivals[1][0] <= now - _SECONDS:
            self._arrivals.popleft()

    def begin_again(self) -> None:
        """Forgets when the rows so far arrived."""
        self._arrivals.clear()

    def take(self, buffer: RowBuffer, selection: Selection, *, has_minutes: bool) -> RecentStats:
        """Measures the last minute of the requests that pass a selection's conditions, whatever its window."""
        coverage = self._coverage
        if has_minutes and coverage.counted:
            end = coverage.last_moment + 1
            seconds = float(min(_SECONDS, end - coverage.counted.first))
            parts = list(
                buffer.replay(Selection(selection.conditions, Moment(end - _SECONDS), Moment(end), selection.outer))
            )
        else:
            since, first_row = self._arrivals[0] if self._arrivals else (0.0, buffer.end_row)
            seconds, parts = coverage.now() - since, list(buffer.replay(selection, first_row))
        reduction = Reduction(buffer.dictionaries)
        if parts:
            reduction.merge(map_rows(Query(_MEASURES).aggregators(), Rows.concat(parts)))
        requests, error_pct, p95_ms = reduction.totals(_MEASURES).values()
        return RecentStats((requests or 0) / max(seconds, 1), error_pct, p95_ms)
