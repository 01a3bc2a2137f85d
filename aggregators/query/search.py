"""Searches for plain text, ignoring case, in the keys of one dimension or in every field of a request."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from aggregators.columns.arrays import Ints, Mask
from aggregators.columns.dictionaries import Dictionaries
from aggregators.columns.keys import readable
from aggregators.columns.per_key import PerKey
from aggregators.columns.rows import Rows
from aggregators.columns.series import as_flags


@dataclass(frozen=True)
class SearchHit:
    """A field in which the text was found, and in how many requests."""

    field: str
    requests: int
    #: The key that equals the text, or else the only key that contains it, or else None.
    key: str | None


def _holds(text: str, keys: pl.Series) -> Ints:
    spellings = list({text.lower(), readable(text).lower()})
    return as_flags(keys.str.to_lowercase().str.contains_any(spellings))


def key_matcher(dictionaries: Dictionaries, dimension: str, text: str) -> PerKey:
    """Gives a function that maps ids to 1 where the key contains the text, and to 0 elsewhere."""
    return dictionaries.per_key(dimension, ("search", text), partial(_holds, text))


def found_in(rows: Rows, dimension: str, text: str) -> Mask:
    """Marks the rows whose key in this dimension contains the text."""
    if rows.unencoded(dimension) is not None:
        return np.not_equal(_holds(text, rows.text(dimension)), 0)
    return np.not_equal(key_matcher(rows.dictionaries, dimension, text)(rows[dimension]), 0)


def with_text(rows: Rows, dimensions: Iterable[str], text: str) -> Rows:
    """Keeps the rows that contain the text in any of the dimensions."""
    is_found = np.zeros(rows.height, np.bool_)
    for dimension in dimensions:
        is_found |= found_in(rows, dimension, text)
    return rows.take(np.flatnonzero(is_found))


def search_hits(parts: Iterable[Rows], dimensions: Iterable[str], text: str) -> list[SearchHit]:
    """Finds the dimensions that contain the text, the one with the most requests first."""
    counts = dict.fromkeys(dimensions, 0)
    keys: dict[str, set[str]] = {name: set() for name in counts}
    for rows in parts:
        for name in counts:
            if len(places := np.flatnonzero(found_in(rows, name, text))):
                counts[name] += len(places)
                found = rows.take(places).text(name).unique()
                keys[name] |= {*found.head(2), *found.filter(found == text)}
    only = {name: text if text in some else min(some) if len(some) == 1 else None for name, some in keys.items()}
    return sorted(
        (SearchHit(name, count, only[name]) for name, count in counts.items() if count), key=lambda each: -each.requests
    )
