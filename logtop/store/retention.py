"""Which rows a watch holds on to, once they have been counted."""

from dataclasses import dataclass, field

from aggregators.spans import Span
from logtop.store.store import Budget, Store


@dataclass(frozen=True)
class KeepRows:
    """As many as the budget allows."""

    budget: Budget = field(default_factory=Budget)

    def trim(self, store: Store, log: Span | None) -> None:
        store.keep_to_budget(log)


class KeepNothing(KeepRows):
    """For a watch whose questions are all known at the start."""

    def trim(self, store: Store, log: Span | None) -> None:
        store.clear()


@dataclass(frozen=True, kw_only=True)
class KeepRecent(KeepRows):
    """`--keep`: only those of the last `seconds`. Older ones are taken out of every figure too."""

    seconds: int
