"""What executors run: count a share of the input, count a share of the visitors, rank a share of the keys."""

import io
import json
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import chain
from typing import Any

import polars as pl

from aggregators import exchange
from aggregators.contract import Aggregator
from aggregators.dictionary import Vocabulary
from aggregators.query import Query, Snapshot
from aggregators.reduction import Reduction
from aggregators.spans import Span
from logtop.batch import Pass
from logtop.client.notices import Notice, warnings
from logtop.errors import InputError
from logtop.ingest.formats.reader import Reader
from logtop.planning.ledger import Ledger
from logtop.planning.plan import Plan
from logtop.spark.splits import Split

#: Marks our own message within the Java stack trace that reaches the driver.
FAILURE_MARK = "logtop-input-error:"
Part = tuple[Aggregator[Any], bytes]


@dataclass(frozen=True)
class Receipt:
    """What a task read, apart from its counts."""

    number: int
    ledger: Ledger
    notices: list[Notice]


def count_task(
    task: tuple[int, list[Split]], plan: Plan, kind: str | None, buckets: int
) -> Iterator[tuple[int, Part | Receipt]]:
    """The receipt goes to a bucket of its own, after the last."""
    number, splits = task
    reader = Reader(plan.options.hints, kind)
    try:
        with ThreadPoolExecutor(1) as pool:
            share = Pass(chain.from_iterable(split.pieces(reader) for split in splits), plan, pool)
            reduction = share.tally()
    except (InputError, OverflowError) as error:
        raise RuntimeError(FAILURE_MARK + json.dumps(str(error))) from None
    yield from _parts(reduction, buckets, is_final=False)
    yield buckets, Receipt(number, share.ledger, [*reader.notices, *warnings(reduction.vocabulary.troubles)])


def count_visitors(received: Iterable[tuple[int, Part | Receipt]], buckets: int) -> Iterator[tuple[int, Part]]:
    return _parts(_merged(received), buckets, is_final=True)


def rank_keys(bucket: int, received: Iterable[tuple[int, Part]], query: Query, log: Span | None) -> Iterator[Snapshot]:
    yield _merged(received).snapshot(query if bucket == exchange.FIRST_BUCKET else Query((), query.tables), log=log)


def _merged(received: Iterable[tuple[int, Part | Receipt]]) -> Reduction:
    reduction = Reduction(Vocabulary({}))
    for _, part in received:
        if not isinstance(part, Receipt):
            reduction.merge({part[0]: part[0].from_frame(pl.read_ipc(part[1]), reduction.vocabulary)})
    return reduction


def _parts(reduction: Reduction, buckets: int, *, is_final: bool) -> Iterator[tuple[int, Part]]:
    for bucket, aggregator, frame in exchange.export(reduction, buckets, is_final=is_final):
        buffer = io.BytesIO()
        frame.write_ipc(buffer, compression="zstd", compat_level=pl.CompatLevel.oldest())
        yield bucket, (aggregator, buffer.getvalue())
