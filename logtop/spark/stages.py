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
from aggregators.spans import Ends, Extremes, Span
from logtop.batch import tally
from logtop.errors import InputError
from logtop.formats.reader import Reader, Refusal
from logtop.ledger import Ledger
from logtop.options import Options
from logtop.spark.splits import Split

#: Marks our own message within the Java stack trace that reaches the driver.
FAILURE_MARK = "logtop-input-error:"
Part = tuple[Aggregator[Any], bytes]


@dataclass(frozen=True)
class Account:
    """What a task read, apart from the counts per key."""

    number: int
    ledger: Ledger
    #: Of the selected requests.
    ends: Ends
    refused: list[tuple[str, Refusal]]
    notes: list[str]


def count_task(
    task: tuple[int, list[Split]], options: Options, kind: str | None, buckets: int, chart_buckets: int
) -> Iterator[tuple[int, Part | Account]]:
    """The account goes to a bucket of its own, after the last."""
    number, splits = task
    reader = Reader(options.hints, kind)
    try:
        pieces = chain.from_iterable(split.pieces(options.encoding, reader) for split in splits)
        with ThreadPoolExecutor(1) as pool:
            tallied = tally(pieces, options, options.vocabulary(), pool, chart_buckets)
    except (InputError, OverflowError) as error:
        raise RuntimeError(FAILURE_MARK + json.dumps(str(error))) from None
    yield from _parts(tallied.reduction, buckets, sets_are_whole=False)
    is_top_of_file = not splits[0].bounds or splits[0].bounds[0] == 0
    refused = [(origin.name, refusal) for origin, refusal in reader.refusals.items() if is_top_of_file]
    notes = [*reader.notes, *tallied.reduction.vocabulary.troubles]
    yield buckets, Account(number, tallied.ledger, tallied.reduction.state(Extremes()), refused, notes)


def count_visitors(received: Iterable[tuple[int, Part | Account]], buckets: int) -> Iterator[tuple[int, Part]]:
    return _parts(_merged(received), buckets, sets_are_whole=True)


def rank_keys(bucket: int, received: Iterable[tuple[int, Part]], query: Query, span: Span | None) -> Iterator[Snapshot]:
    yield _merged(received).snapshot(query if bucket == exchange.FIRST_BUCKET else Query((), query.tables), axis=span)


def _merged(received: Iterable[tuple[int, Part | Account]]) -> Reduction:
    reduction = Reduction(Vocabulary({}))
    for _, part in received:
        if not isinstance(part, Account):
            exchange.absorb(reduction, part[0], pl.read_ipc(part[1]))
    return reduction


def _parts(reduction: Reduction, buckets: int, *, sets_are_whole: bool) -> Iterator[tuple[int, Part]]:
    for bucket, aggregator, frame in exchange.export(reduction, buckets, sets_are_whole=sets_are_whole):
        buffer = io.BytesIO()
        frame.write_ipc(buffer, compression="zstd", compat_level=pl.CompatLevel.oldest())
        yield bucket, (aggregator, buffer.getvalue())
