"""Cuts states into buckets, to be merged in other processes: by visitor if they have visitors, or else by key."""

from collections.abc import Iterator
from typing import Any
from zlib import crc32

import numpy as np
import polars as pl

from aggregators.columns.arrays import Ints
from aggregators.columns.dictionaries import Dictionaries
from aggregators.measures.contract import Aggregator
from aggregators.query.reduction import Reduction

#: Where the states with no dimension go.
FIRST_BUCKET = 0


def in_buckets(
    frame: pl.DataFrame, dictionaries: Dictionaries, dimension: str, ids: Ints, buckets: int
) -> Iterator[tuple[int, pl.DataFrame]]:
    """Partitions a frame by a hash of each row's key. `ids` holds those keys, in the dictionary of `dimension`."""

    def choose(keys: pl.Series) -> Ints:
        # Polars' own hash may differ from one machine to the next.
        return np.fromiter((crc32(key or b"") % buckets for key in keys.cast(pl.Binary).to_list()), np.int32, len(keys))

    frame = frame.with_columns(_bucket=dictionaries.per_key(dimension, buckets, choose)(ids))
    return (
        (bucket, part) for (bucket,), part in frame.partition_by("_bucket", as_dict=True, include_key=False).items()
    )


def export(
    reduction: Reduction, buckets: int, *, is_final: bool
) -> Iterator[tuple[int, Aggregator[Any], pl.DataFrame]]:
    """Yields each state as frames, with the bucket that each goes to. `is_final` is as for `Aggregator.columns`."""
    for aggregator, state in reduction.states.items():
        columns = aggregator.columns(state, is_final=is_final)
        frame = aggregator.to_frame(columns, reduction.dictionaries)
        cut_by = "visitor" if "visitor" in columns else "key"
        if owner := aggregator.dictionaries().get(cut_by):
            parts = in_buckets(frame, reduction.dictionaries, owner, columns[cut_by], buckets)
            yield from ((bucket, aggregator, part) for bucket, part in parts)
        else:
            yield FIRST_BUCKET, aggregator, frame
