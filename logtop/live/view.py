"""The running aggregators of one selection. Each keeps its place in the store, and reads on from there."""

from collections.abc import Callable, Iterable
from typing import Any

from aggregators.contract import Aggregator
from aggregators.misses import Misses
from aggregators.reduction import Reduction, Spread, map_rows
from aggregators.rows import Rows
from aggregators.selection import Selection
from logtop.live.store import Store

_MOST_AGGREGATORS = 80
#: Fewer rows than this are not worth handing to other threads.
ROWS_TO_SPREAD = 20_000
_BATCH_ROWS = 1 << 20


class View:
    def __init__(self, selection: Selection, store: Store, spread: Spread) -> None:
        self.selection = selection
        self.reduction = Reduction(store.vocabulary)
        #: The end of the store when a snapshot was last read.
        self.answered_at = 0
        self._store, self._spread = store, spread
        #: The next row for each aggregator, the least recently needed first.
        self._cursors: dict[Aggregator[Any], int] = {}
        #: Those that began after rows had been dropped.
        self._partial: set[Aggregator[Any]] = set()
        #: How many of the store's dropped segments the cursors allow for.
        self._drops_seen = 0
        self._misses, self._missed_until = Misses(), 0

    @property
    def aggregators(self) -> list[Aggregator[Any]]:
        return list(self._cursors)

    def need(self, aggregators: Iterable[Aggregator[Any]]) -> None:
        lost_until, self._drops_seen = max(self._store.dropped[self._drops_seen :], default=0), len(self._store.dropped)
        for aggregator in [aggregator for aggregator, cursor in self._cursors.items() if cursor < lost_until]:
            del self._cursors[aggregator]  # it can no longer be made whole, so it begins again on what is kept
            self.reduction.forget(aggregator)
        for aggregator in aggregators:
            if aggregator not in self._cursors and self._store.dropped:
                self._partial.add(aggregator)
            self._cursors[aggregator] = self._cursors.pop(aggregator, 0)
        for aggregator in self.aggregators[:-_MOST_AGGREGATORS]:
            del self._cursors[aggregator]
            self.reduction.forget(aggregator)

    def misses(self) -> Misses:
        """What its conditions pass, each by itself and at any time. For a view that is empty."""
        for rows in self._store.replay(Selection(), self._missed_until):
            self._misses += Misses.of(self.selection, rows)
        self._missed_until = self._store.end_row
        return self._misses

    def is_partial(self, aggregators: Iterable[Aggregator[Any]]) -> bool:
        return not self._partial.isdisjoint(aggregators)

    def rows_behind(self, aggregators: Iterable[Aggregator[Any]]) -> int:
        return self._store.end_row - min(
            (self._cursors.get(aggregator, 0) for aggregator in aggregators), default=self._store.end_row
        )

    def catch_up(self, aggregators: list[Aggregator[Any]], should_pause: Callable[[], bool] = lambda: False) -> bool:
        """True once they have all read the whole store. After a pause, the next call goes on where this one stopped."""
        self.need(aggregators)
        for cursor in sorted(
            {self._cursors[aggregator] for aggregator in aggregators} - {self._store.end_row}, reverse=True
        ):
            group = [aggregator for aggregator in aggregators if self._cursors[aggregator] == cursor]
            batch: list[Rows] = []
            for rows, end_row in self._store.selected(self.selection, cursor):
                batch += [rows] if rows else []
                is_last, is_pausing = end_row == self._store.segments[-1].end_row, should_pause()
                if is_last or is_pausing or sum(part.height for part in batch) >= _BATCH_ROWS:
                    if batch:
                        self._count(group, batch)
                    batch = []
                    self._cursors |= dict.fromkeys(group, end_row)
                    if is_pausing and not is_last:
                        return False
            self._cursors |= dict.fromkeys(group, self._store.end_row)
        return True

    def _count(self, aggregators: list[Aggregator[Any]], batch: list[Rows]) -> None:
        height = sum(rows.height for rows in batch)
        if height < ROWS_TO_SPREAD * len(batch):
            batch = [Rows.concat(batch)]
        by_dimension: dict[str | None, list[Aggregator[Any]]] = {}
        for aggregator in aggregators:
            by_dimension.setdefault(getattr(aggregator, "dimension", None), []).append(aggregator)

        def count(group: list[Aggregator[Any]]) -> None:
            for rows in batch:
                self.reduction.merge(map_rows(group, rows))

        list((self._spread if height >= ROWS_TO_SPREAD else map)(count, by_dimension.values()))
