"""Which rows a watch holds on to, once they have been counted."""

from dataclasses import dataclass, field

import polars as pl

from aggregators.fields import field_named
from aggregators.moments import Moment
from aggregators.rows import Column, Rows
from aggregators.selection import Selection
from aggregators.spans import Span
from aggregators.vocabulary import Vocabulary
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

    def move(self, old: Store, vocabulary: Vocabulary, horizon: int, log: Span | None) -> Store:
        """Empties `old` into a store with new dictionaries, so that old keys and visitors are freed with their rows."""
        new = Store(vocabulary, self.budget)
        for rows in old.drain():
            rows = Selection(since=Moment(horizon)).apply(rows)
            columns = {name: _translated(rows, name, vocabulary) for name in rows.names if rows.height}
            new.append(Rows.of(vocabulary, rows.height, columns))
            self.trim(new, log)
        return new


def _translated(rows: Rows, name: str, vocabulary: Vocabulary) -> Column:
    column = rows.stored(name)
    if not field_named(name).holds_keys or isinstance(column, pl.Series):
        return column
    return rows.vocabulary.per_key(name, vocabulary, vocabulary.dictionary(name).encode)(column)
