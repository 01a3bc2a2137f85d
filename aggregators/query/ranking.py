"""The order of a table's rows, and the top N of a table that keeps growing."""

import heapq
import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import polars as pl

from aggregators.columns.arrays import Ints, distinct, run_starts
from aggregators.columns.calendars import WEEKDAYS
from aggregators.columns.dictionary import Dictionary
from aggregators.columns.fields import base_of
from aggregators.columns.keys import NUMBER
from aggregators.columns.pairs import PairDictionary, split_keys
from aggregators.query.query import Table

#: With more candidates than this, one vectorised sort beats a heap in Python.
_HEAP_LIMIT, _LONG_KEY = 2000, 200
#: More candidates than this are ranked a part at a time, to save memory.
_MOST_DECODED = 100_000
_NUMBER = re.compile(NUMBER)


def scores_of(figures: pl.Series) -> Ints:
    """Turns figures into scores to rank by, in which a missing figure comes last."""
    return (figures.fill_null(-(2**62)) if figures.has_nulls() else figures).to_numpy()


def _key_order(keys: pl.Series) -> list[pl.Series]:
    """Gives columns that sort keys: numbers and weekdays first, in their order, then text, then the unknown key."""
    numbers = keys.cast(pl.Float64, strict=False)
    values = np.full(len(keys), np.inf)
    if numbers.null_count() < len(keys):
        is_number = keys.str.contains(NUMBER).fill_null(False).to_numpy()
        values[is_number] = numbers.to_numpy()[is_number]
    for place, day in enumerate(WEEKDAYS if base_of(keys.name) == "weekday" else ()):
        values[keys.eq_missing(day).to_numpy()] = place
    # A sort by several columns copies them, so long keys go in by their rank.
    is_long = keys.str.len_bytes().sum() > _LONG_KEY * len(keys)
    return [keys.is_null(), pl.Series(values), keys.rank("dense") if is_long else keys]


def _order_of(key: str | None) -> tuple[bool, float, str]:
    """Gives the same order for one key, which spares a small table the cost of calling Polars."""
    return key is None, float(key) if key and _NUMBER.fullmatch(key) else np.inf, key or ""


def ranked(keys: pl.Series, scores: Ints, table: Table) -> Ints:
    """Gives the indexes of the keys that the table shows, with the highest score first and ties in order of key."""
    is_small = len(keys) <= _HEAP_LIMIT and keys.estimated_size() <= _HEAP_LIMIT * _LONG_KEY
    if table.top and is_small and "+" not in table.dimension and base_of(table.dimension) != "weekday":
        rows = zip((-scores).tolist(), map(_order_of, keys.to_list()), range(len(keys)), strict=True)
        return np.array([row[-1] for row in heapq.nsmallest(table.top, rows)], np.int64)
    parts = [_key_order(part) for part in split_keys(keys, table.dimension)]
    group = parts.pop(0) if table.has_per else []
    columns, top = [*group, pl.Series(-scores), *(column for part in parts for column in part)], table.top
    order = [str(place) for place in range(len(columns))]
    frame = pl.DataFrame(dict(zip(order, columns, strict=True))).with_row_index()
    frame = (frame.bottom_k(top, by=order) if top and not group else frame).sort(order)
    if top and group:
        frame = frame.filter(pl.int_range(pl.len()).over(order[len(group) - 1]) < top)
    return frame["index"].to_numpy()


def top_rows(rows: pl.DataFrame, table: Table) -> pl.DataFrame:
    """Picks and orders the rows that the table shows, from rows that already have their figures."""
    if table.sort == "key":
        return rows[ranked(rows["key"], np.zeros(len(rows), np.int64), table)]
    if (before := rows.get_column(f"before_{table.sort}", default=None)) is not None:
        rows = rows[ranked(rows["key"], np.maximum(scores_of(rows[table.sort]), scores_of(before)), table)]
    return rows[ranked(rows["key"], scores_of(rows[table.sort]), table)]


def leading(ids: Ints, scores: Ints, dictionary: Dictionary, table: Table) -> Ints:
    """Picks and orders the ids that the table shows. Only keys that could be among them are decoded."""
    if 0 < (top := table.top) < len(ids):
        if table.has_per and isinstance(dictionary, PairDictionary):
            order = np.lexsort((-scores, groups := dictionary.part_ids(ids)[0]))
            ids, scores, starts = ids[order], scores[order], np.flatnonzero(run_starts(groups[order]))
            sizes = np.diff(starts, append=len(ids))
            in_reach = scores >= np.repeat(scores[starts + np.minimum(sizes, top) - 1], sizes)
        else:
            in_reach = scores >= np.partition(scores, -top)[-top]
        ids, scores = ids[in_reach], scores[in_reach]
        if len(ids) > _MOST_DECODED > 2 * top and not table.has_per:  # many keys are tied
            parts = np.array_split(np.arange(len(ids)), len(ids) // _MOST_DECODED + 1)
            best = np.concatenate([part[ranked(dictionary.decode(ids[part]), scores[part], table)] for part in parts])
            ids, scores = ids[best], scores[best]
    return ids[ranked(dictionary.decode(ids), scores, table)]


@dataclass
class TopN:
    """Keeps the top N by a score that never falls. The next top N is among the last one and the keys touched since."""

    table: Table
    ids: Ints

    def update(self, touched: Ints, score: Callable[[Ints], Ints], dictionary: Dictionary) -> Ints:
        """Ranks the last top N together with the `touched` ids, and gives the new top N."""
        if len(touched):
            candidates = distinct(np.concatenate([self.ids, touched]))
            self.ids = leading(candidates, score(candidates), dictionary, self.table)
        return self.ids
