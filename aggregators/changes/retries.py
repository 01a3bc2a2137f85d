"""A request that was tried on several upstreams is held against the first, since that is the one that failed."""

import re
from functools import partial

import polars as pl

from aggregators.columns.arrays import Ints
from aggregators.columns.fields import FIELDS
from aggregators.columns.rows import Rows
from aggregators.query.conditions import Condition

_ADDRESS = r"[\w.\[\]:/-]*:[\w./-]+"


def first_tried(dimension: str, keys: pl.Series) -> pl.Series:
    """Cuts each list of upstreams down to its first address. Built-in dimensions are left as they are."""
    return keys if dimension in FIELDS else keys.str.replace(f'^"?({_ADDRESS})(?:, | : ).*', "${1}")


def first_tried_ids(rows: Rows, dimension: str) -> Ints:
    """Gives the ids of a dimension's keys, with each list of upstreams cut down to its first address."""
    if dimension in FIELDS:
        return rows[dimension]
    return rows.dictionaries.map_keys(dimension, "first tried", partial(first_tried, dimension), rows[dimension])


def is_upstream(dimension: str, key: str | None) -> bool:
    """Whether this is the address of an upstream, in one of the log's own fields."""
    return dimension not in FIELDS and bool(re.fullmatch(_ADDRESS, key or ""))


def with_first(dimension: str, key: str, *, is_anonymized: bool, exclude: bool = False) -> Condition:
    """Makes the condition that selects this key, and the lists of upstreams that begin with it.

    An anonymized key is matched exactly, because a regex is tested on the keys before they are anonymized.
    """
    negation = "!" if exclude else ""
    if is_upstream(dimension, key) and not is_anonymized:
        return Condition(dimension, f"{negation}~", f'^"?{re.escape(key)}(?:$|, | : )')
    return Condition(dimension, f"{negation}==", key)
