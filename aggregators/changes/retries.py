"""A request that was tried on several upstreams is held against the first, since that is the one that failed."""

import re

import polars as pl

from aggregators.arrays import Ints
from aggregators.conditions import Condition
from aggregators.fields import FIELDS
from aggregators.rows import Rows

_ADDRESS = r"[\w.\[\]:/-]*:[\w./-]+"


def first_tried(dimension: str, keys: pl.Series) -> pl.Series:
    return keys if dimension in FIELDS else keys.str.replace(f'^"?({_ADDRESS})(?:, | : ).*', "${1}")


def first_tried_ids(rows: Rows, dimension: str) -> Ints:
    if dimension in FIELDS:
        return rows[dimension]
    encode = rows.vocabulary.dictionary(dimension).encode
    return rows.vocabulary.per_key(dimension, "first tried", lambda keys: encode(first_tried(dimension, keys)))(
        rows[dimension]
    )


def is_upstream(dimension: str, key: str | None) -> bool:
    return dimension not in FIELDS and bool(re.fullmatch(_ADDRESS, key or ""))


def with_first(dimension: str, key: str, *, is_disguised: bool, exclude: bool = False) -> Condition:
    """A regex is tested on the plain keys, so it cannot find a disguised one."""
    negation = "!" if exclude else ""
    if is_upstream(dimension, key) and not is_disguised:
        return Condition(dimension, f"{negation}~", f'^"?{re.escape(key)}(?:$|, | : )')
    return Condition(dimension, f"{negation}==", key)
