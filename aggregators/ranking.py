"""The order of a table's rows, and the top N of a table that keeps growing."""

import heapq
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import polars as pl

from aggregators.arrays import Ints, distinct
from aggregators.dictionary import Dictionary

NUMBER = r"^-?[0-9]{1,30}(?:\.[0-9]+)?$"
#: With more candidates than this, one vectorised sort beats a heap in Python.
_HEAP_LIMIT = 2000


def scores_of(figures: pl.Series) -> Ints:
    """A row with no figure comes last."""
    return (figures.fill_null(-(2**62)) if figures.has_nulls() else figures).to_numpy()


def ranked(keys: pl.Series, scores: Ints, top: int) -> Ints:
    """The places of the first `top` rows (0: all): highest score first, ties by key.

    Keys that are numbers come first, in numeric order; then text; then the unknown key.
    """
    numbers = keys.cast(pl.Float64, strict=False)
    values = np.full(len(keys), np.inf)
    if numbers.null_count() < len(keys):
        is_number = keys.str.contains(NUMBER).fill_null(False).to_numpy()
        values[is_number] = numbers.to_numpy()[is_number]
    falling, unknown = -scores, keys.is_null()
    if top and len(keys) <= _HEAP_LIMIT:
        columns = falling.tolist(), unknown.to_list(), values.tolist(), keys.to_list(), range(len(keys))
        return np.array([row[-1] for row in heapq.nsmallest(top, zip(*columns, strict=True))], np.int64)
    frame = pl.DataFrame({"falling": falling, "unknown": unknown, "value": values, "key": keys})
    order = frame.columns
    frame = frame.with_row_index()
    return (frame.bottom_k(top, by=order) if top else frame).sort(order)["index"].to_numpy()


def leading(ids: Ints, scores: Ints, dictionary: Dictionary, top: int) -> Ints:
    """The first `top` of these ids in table order. Only keys that could be among them are decoded."""
    if 0 < top < len(ids):
        in_reach = scores >= np.partition(scores, -top)[-top]
        ids, scores = ids[in_reach], scores[in_reach]
    return ids[ranked(dictionary.decode(ids), scores, top)]


@dataclass
class Leaders:
    """The top N by a score that never falls: the next top N lies within the last and the keys touched since."""

    sort: str
    top: int
    ids: Ints

    def update(self, touched: Ints, score: Callable[[Ints], Ints], dictionary: Dictionary) -> Ints:
        if len(touched):
            candidates = distinct(np.concatenate([self.ids, touched]))
            self.ids = leading(candidates, score(candidates), dictionary, self.top)
        return self.ids
