"""What executors run: count a share of the input, count a share of the visitors, rank a share of the keys."""

import io
import json
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any, Literal

import numpy as np
import polars as pl

from aggregators.columns.fields import DERIVATIONS, field_named
from aggregators.columns.rows import Rows
from aggregators.columns.visits import Visits
from aggregators.measures.contract import Aggregator
from aggregators.measures.spans import Span
from aggregators.query import exchange
from aggregators.query.query import Query, Snapshot
from logtop.client.notices import Notice, warnings
from logtop.engine.one_pass import OnePass
from logtop.engine.plan import Plan
from logtop.engine.stats import IngestStats
from logtop.engine.store_snapshot import StoreSnapshot
from logtop.engine.tabulation import Tabulation
from logtop.engine.text_inputs import FileInput
from logtop.errors import InputError
from logtop.formats.reader import Reader
from logtop.hadoop.spark.splits import Split

#: Marks our own message within the Java stack trace that reaches the driver.
FAILURE_MARK = "logtop-input-error:"


@dataclass(frozen=True)
class Part:
    """A frame of values on its way to another task."""

    #: 0 for the selection, and 1 for the baseline.
    side: int
    #: The state of an aggregator; requests that wait for their visits; or stretches of visits.
    content: Aggregator[Any] | Literal["views", "visits"]
    data: bytes

    @classmethod
    def of(cls, side: int, content: Aggregator[Any] | Literal["views", "visits"], frame: pl.DataFrame) -> "Part":
        """Packs a frame to be sent to another task."""
        frame.write_ipc(buffer := io.BytesIO(), compression="zstd", compat_level=pl.CompatLevel.oldest())
        return cls(side, content, buffer.getvalue())


@dataclass(frozen=True)
class Receipt:
    """What a task read, apart from its counts."""

    number: int
    stats: IngestStats
    notices: list[Notice]


def count_task(
    task: tuple[int, list[Split] | StoreSnapshot], plan: Plan, kind: str | None, buckets: int
) -> Iterator[tuple[int, Part | Receipt]]:
    """The receipt goes to a bucket of its own, after the last."""
    number, splits = task
    reader = Reader(plan.options.hints, kind)
    with _told(), ThreadPoolExecutor(1) as pool:
        if isinstance(splits, StoreSnapshot):
            share = OnePass(splits, plan, pool)
        else:
            share = OnePass(FileInput(reader, chain.from_iterable(each.chunks(reader) for each in splits)), plan, pool)
        tabulation = share.tabulate()
    yield from _states(tabulation, buckets, is_final=False)
    yield from _visit_parts(tabulation, buckets)
    yield buckets, Receipt(number, share.stats, [*reader.notices, *warnings(share.dictionaries.troubles)])


def count_visitors(
    received: Iterable[tuple[int, Part | Receipt]], plan: Plan, query: Query, buckets: int
) -> Iterator[tuple[int, Part]]:
    """Each visitor is whole here, and so is each visit."""
    with _told():
        tabulation = _merged(received, plan)
        tabulation.finish_visits(query, map)
    return _states(tabulation, buckets, is_final=True)


def rank_keys(
    bucket: int, received: Iterable[tuple[int, Part]], plan: Plan, query: Query, log: Span | None
) -> Iterator[Snapshot]:
    """Merges the counts of one bucket of keys, and yields its top rows."""
    with _told():
        asked = query if bucket == exchange.FIRST_BUCKET else Query((), query.tables)
        yield _merged(received, plan).snapshot(asked, log, map)


@contextmanager
def _told() -> Iterator[None]:
    try:
        yield
    except (InputError, OverflowError) as error:
        raise RuntimeError(FAILURE_MARK + json.dumps(str(error))) from None


def _merged(received: Iterable[tuple[int, Part | Receipt]], plan: Plan) -> Tabulation:
    dictionaries = plan.options.dictionaries({**DERIVATIONS, **plan.options.definitions}).without_transforms()
    tabulation = Tabulation(plan, dictionaries)
    for part in (part for _, part in received if isinstance(part, Part)):
        frame = pl.read_ipc(part.data)
        if isinstance(aggregator := part.content, Aggregator):
            tabulation.sides[part.side].merge({aggregator: aggregator.from_frame(frame, dictionaries)})
        elif part.content == "visits":
            tabulation.visits.append(Visits.from_frame(frame, plan.visit_rule, dictionaries))
        else:
            columns = {
                each.name: dictionaries.dictionary(each.name).encode(each)
                if each.dtype == pl.String
                else each.to_numpy()
                for each in frame
            }
            tabulation.hold(part.side, Rows.of(dictionaries, len(frame), columns))
    return tabulation


def _states(tabulation: Tabulation, buckets: int, *, is_final: bool) -> Iterator[tuple[int, Part]]:
    for side, reduction in enumerate(tabulation.sides):
        for bucket, aggregator, frame in exchange.export(reduction, buckets, is_final=is_final):
            yield bucket, Part.of(side, aggregator, frame)


def _visit_parts(tabulation: Tabulation, buckets: int) -> Iterator[tuple[int, Part]]:
    if not tabulation.visits:
        return
    dictionaries = tabulation.dictionaries
    by_visitor = partial(exchange.in_buckets, dictionaries=dictionaries, dimension="visitor", buckets=buckets)
    for whole in tabulation.joined_visits().to_frames(dictionaries):
        for bucket, frame in by_visitor(whole, ids=dictionaries.dictionary("visitor").encode(whole.to_series())):
            yield bucket, Part.of(0, "visits", frame)
    for side, store in enumerate(tabulation.waiting):
        for rows in store.drain():
            columns = {
                name: rows.plain_text(name) if field_named(name).holds_keys else rows[name].astype(np.int64)
                for name in rows.names
            }
            for bucket, frame in by_visitor(pl.DataFrame(columns), ids=rows["visitor"]):
                yield bucket, Part.of(side, "views", frame)
