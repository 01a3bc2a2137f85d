"""`--keep`: moves the recent rows into new dictionaries, so that old keys and visitors are freed with their rows."""

import polars as pl

from aggregators.dictionary import Vocabulary
from aggregators.moments import Moment
from aggregators.rows import NUMBERS, Column, Rows
from aggregators.selection import Selection
from aggregators.spans import Span
from logtop.live.store import Store


def recent_store(old: Store, horizon: int, log: Span | None) -> Store:
    """Empties `old`."""
    new = Store(Vocabulary(old.vocabulary.derivations), old.budget)
    for rows in old.drain():
        rows = Selection(since=Moment(horizon)).apply(rows)
        columns = {name: _translated(rows, name, new.vocabulary) for name in rows.names if rows.height}
        new.append(Rows.of(new.vocabulary, rows.height, columns))
        new.keep_to_budget(log)
    return new


def _translated(rows: Rows, name: str, vocabulary: Vocabulary) -> Column:
    column = rows.stored(name)
    if name in NUMBERS or isinstance(column, pl.Series):
        return column
    return rows.vocabulary.per_key(name, vocabulary, vocabulary.dictionary(name).encode)(rows[name])
