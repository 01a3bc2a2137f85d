"""A first look at all the new text in a batch. Most of it shares no request with any other file, and needs no more."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from aggregators.columns.arrays import Ints, Mask
from aggregators.columns.fields import NO_TIME
from aggregators.columns.rows import Rows
from logtop.duplicates.counted import Counted, Lookup, evenly, ranges_of
from logtop.duplicates.matching import frame_of, joined

#: How many seconds of each stretch, and of each counted file, are looked at; and which fields.
_SECONDS, _FIELDS = 5, ("ip", "page")
_OPENING = 100


def with_shared_requests(
    stretches: Sequence[Ints], rows: Rows, order: Ints, is_searched: Mask, lookup: Lookup
) -> set[int]:
    """Picks, by number, the stretches that seem to share a request with the counted ones or an earlier input.

    For each row, `order` has the number of its input, and `is_searched` says whether finding it would mean anything.
    """
    if not stretches:
        return set()
    places = np.concatenate(stretches)
    numbers = np.repeat(np.arange(len(stretches)), list(map(len, stretches)))[is_searched[places]]
    if not len(places := places[is_searched[places]]):
        return set()
    times = rows.raw("time")
    counted = Counted(lookup, ranges_of(times[places]))
    is_sampled = np.isin(
        times, seconds := np.union1d(times[places[evenly(numbers, _SECONDS)]], counted.some_seconds(_SECONDS))
    )
    own, every = places[is_sampled[places]], np.flatnonzero(is_sampled)
    ours = frame_of(rows, own, _FIELDS).with_columns(stretch=numbers[is_sampled[places]], order=order[own])
    theirs = joined(
        [counted.in_seconds(seconds, _FIELDS), frame_of(rows, every, _FIELDS).with_columns(first=order[every])]
    )
    fields = [name for name in ("time", *_FIELDS) if name in ours]
    firsts = theirs.group_by(fields).agg(pl.col("first").fill_null(-1).min())
    found = ours.join(firsts, fields, nulls_equal=True, maintain_order="left").group_by("stretch")
    is_earlier = pl.col("first") < pl.col("order")
    # With no times, any two logs of one site have many requests in common, but only a copy begins with nothing else.
    is_candidate = (
        pl.when(pl.col("time").max() == NO_TIME).then(is_earlier.head(_OPENING).all()).otherwise(is_earlier.any())
    )
    return set(found.agg(is_candidate=is_candidate).filter("is_candidate")["stretch"])
