"""Which rows a watch holds on to, once they have been counted."""

import time
from dataclasses import dataclass, field

from aggregators.measures.spans import Span
from logtop.store.row_buffer import Budget, RowBuffer


@dataclass(frozen=True)
class KeepRows:
    """Keeps as many rows as the budget allows."""

    budget: Budget = field(default_factory=Budget)

    def trim(self, buffer: RowBuffer, log: Span | None) -> None:
        """Spills or drops rows until the buffer is within its budget."""
        buffer.keep_to_budget(log)


class KeepNothing(KeepRows):
    """Keeps no rows, for a watch whose queries are all known at the start."""

    def trim(self, buffer: RowBuffer, log: Span | None) -> None:
        """Empties the buffer."""
        buffer.clear()


@dataclass(frozen=True, kw_only=True)
class KeepForRules(KeepRows):
    """Keeps only the last `seconds` of rows, which alerts need. The running figures lose nothing."""

    seconds: int

    def trim(self, buffer: RowBuffer, log: Span | None) -> None:
        """Drops the rows that are too old for any alert, and then applies the budget."""
        buffer.drop_before(int(time.time()) - self.seconds)
        super().trim(buffer, log)


@dataclass(frozen=True, kw_only=True)
class KeepRecent(KeepRows):
    """Keeps the last `seconds` of rows, for --keep. The engine takes older rows out of every figure too."""

    seconds: int
