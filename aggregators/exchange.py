"""States as tables of values, cut into buckets, for merging in another process. Ids mean nothing there.

Visitor sets are cut by visitor, so that each bucket can be counted alone; all else is cut by key.
"""

from collections.abc import Iterator
from typing import Any
from zlib import crc32

import numpy as np
import polars as pl

from aggregators.arrays import LOW_HALF, Ints, constant, pack
from aggregators.contract import ALL, Aggregator
from aggregators.dictionary import Vocabulary
from aggregators.distinct import Distinct, PairSet
from aggregators.histogram import Histogram, Run
from aggregators.reduction import Reduction
from aggregators.sums import Tally
from aggregators.timeline import Timeline

#: Where the totals and the timeline go.
FIRST_BUCKET = 0


def export(
    reduction: Reduction, buckets: int, *, sets_are_whole: bool
) -> Iterator[tuple[int, Aggregator[Any], pl.DataFrame]]:
    """With `sets_are_whole`, no other state has any of these visitors, and only the sets' sizes need to travel."""
    vocabulary = reduction.vocabulary
    for aggregator, state in reduction.states.items():
        dimension = getattr(aggregator, "dimension", None)
        if isinstance(state, PairSet) and not sets_are_whole:
            pairs = np.concatenate([np.zeros(0, np.int64), *state.settle().runs])
            keys, visitors = pairs >> 32, pairs & LOW_HALF
            places = _buckets(vocabulary, "visitor", visitors, buckets)
            columns: dict[str, Any] = {"visitor": vocabulary.dictionary("visitor").decode(visitors)}
        elif isinstance(state, PairSet | Tally):
            tally = state.settle().sizes if isinstance(state, PairSet) else state
            keys = tally.present()
            places, columns = _buckets(vocabulary, dimension, keys, buckets), {"amount": tally.of(keys)}
        elif isinstance(state, Histogram):
            run = state.within(np.array([0]), np.array([np.iinfo(np.int64).max]))
            keys, values = run.values >> 32, run.values if isinstance(aggregator, Timeline) else run.values & LOW_HALF
            places, columns = _buckets(vocabulary, dimension, keys, buckets), {"value": values, "amount": run.counts}
        else:  # the first and last time, which travel with the line counts
            continue
        if dimension:
            columns["key"] = vocabulary.dictionary(dimension).decode(keys)
        parts = pl.DataFrame({**columns, "bucket": places}).partition_by("bucket", as_dict=True, include_key=False)
        yield from ((bucket, aggregator, part) for (bucket,), part in parts.items())


def absorb(reduction: Reduction, aggregator: Aggregator[Any], part: pl.DataFrame) -> None:
    vocabulary, dimension = reduction.vocabulary, getattr(aggregator, "dimension", None)
    keys = vocabulary.dictionary(dimension).encode(part["key"]) if dimension else constant(ALL, len(part))
    if "visitor" in part.columns:
        reduction.merge({aggregator: PairSet([(keys, vocabulary.dictionary("visitor").encode(part["visitor"]))])})
        return
    amounts = part["amount"].to_numpy()
    if "value" in part.columns:
        reduction.merge({aggregator: Histogram(runs=[Run.of(pack(keys, part["value"].to_numpy()), amounts)])})
    elif isinstance(aggregator, Distinct):
        reduction.state(aggregator).sizes.absorb(Tally.of_amounts(keys, amounts))
    else:
        reduction.merge({aggregator: Tally.of_amounts(keys, amounts)})


def _buckets(vocabulary: Vocabulary, dimension: str | None, ids: Ints, buckets: int) -> Ints:
    def choose(keys: pl.Series) -> Ints:
        # Polars' own hash may differ from one machine to the next.
        return np.fromiter((crc32(key or b"") % buckets for key in keys.cast(pl.Binary).to_list()), np.int32, len(keys))

    return vocabulary.per_key(dimension, buckets, choose)(ids) if dimension else np.full(len(ids), FIRST_BUCKET)
