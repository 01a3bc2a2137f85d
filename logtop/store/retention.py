"""Which rows a watch holds on to, once they have been counted."""

import time
from dataclasses import dataclass, field

from aggregators.measures.spans import Span
from logtop.store.row_buffer import Budget, RowBuffer


@dataclass(frozen=True)
class KeepRows:
    """As many as the budget allows."""

    budget: Budget = field(default_factory=Budget)

    def trim(self, buffer: RowBuffer, log: Span | None) -> None:
        buffer.keep_to_budget(log)


class KeepNothing(KeepRows):
    """For a watch whose questions are all known at the start."""

    def trim(self, buffer: RowBuffer, log: Span | None) -> None:
        buffer.clear()


@dataclass(frozen=True, kw_only=True)
class KeepForRules(KeepRows):
    """For such a watch with alerts: only what lies within `seconds` of now. The running figures lose nothing."""

    seconds: int

    def trim(self, buffer: RowBuffer, log: Span | None) -> None:
        buffer.drop_before(int(time.time()) - self.seconds)
        super().trim(buffer, log)


@dataclass(frozen=True, kw_only=True)
class KeepRecent(KeepRows):
    """`--keep`: only those of the last `seconds`. Older ones are taken out of every figure too."""

    seconds: int
