"""Small operations on Polars columns of text."""

from collections.abc import Callable, Iterable

import numpy as np
import polars as pl

from aggregators.columns.arrays import Ints, Mask
from aggregators.columns.dictionary import Dictionary


def patch(column: pl.Series, where: pl.Series | Mask, mend: Callable[[pl.Series], pl.Series]) -> pl.Series:
    """Replaces the values marked in `where` with what `mend` makes of them, so the others cost nothing."""
    if not where.any():
        return column
    places = where.arg_true() if isinstance(where, pl.Series) else np.flatnonzero(where)
    if len(places) == len(column):
        return mend(column)
    return column.clone().scatter(places, mend(column.gather(places)))


def per_distinct(column: pl.Series, compute: Callable[[pl.Series], pl.Series]) -> pl.Series:
    """Gives what `compute` makes of a column of text, though it sees each distinct value, and null, only once."""
    dictionary = Dictionary()
    ids = dictionary.encode(column)
    return compute(dictionary.saved()).gather(ids)


def as_flags(condition: pl.Series, *, if_null: bool = False) -> Ints:
    """Turns a Boolean column into an array of 0s and 1s."""
    return condition.fill_null(if_null).cast(pl.Int8).to_numpy()


def first_match(texts: pl.Series, rules: Iterable[tuple[int, str]], default: int) -> Ints:
    """Gives each text the number of the first (number, regex) rule that matches it."""
    numbers, patterns = zip(*rules, strict=True)
    matches = [texts.str.contains(pattern).fill_null(False).to_numpy() for pattern in patterns]
    return np.select(matches, list(numbers), default)
