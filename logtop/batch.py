"""One pass over files that have an end."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import chain
from typing import TypeVar

from aggregators.catalog import DIMENSIONS, MEASURES, Schema
from aggregators.dictionary import Vocabulary
from aggregators.query import Query
from aggregators.reduction import Partials, Reduction, map_rows
from logtop.enrich import derivations_for
from logtop.errors import InputError, UsageError
from logtop.formats.reader import Piece, Reader
from logtop.ledger import Ledger
from logtop.options import Options
from logtop.parsing import Parsed, Parser
from logtop.reports.report import Report
from logtop.sources.blocks import BLOCK_SIZE, Block, Origin, cut_blocks
from logtop.sources.codecs import decompress
from logtop.sources.paths import Input, Listing

Job = TypeVar("Job")
Result = TypeVar("Result")
WORKERS = min(8, len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1)
_MERGES_AHEAD = 10


@dataclass
class Tallied:
    reduction: Reduction
    ledger: Ledger


def run(
    listing: Listing, options: Options, chart_buckets: int = 0, on_read: Callable[[int], None] = lambda size: None
) -> Report:
    reader = Reader(options.hints)
    vocabulary = Vocabulary(derivations_for(options.geoip))
    pieces = chain.from_iterable(
        pieces_of(item.origin(), blocks_of(item, options.encoding, on_read), reader) for item in listing.inputs
    )
    with ThreadPoolExecutor(WORKERS) as pool:
        tallied = tally(pieces, options, vocabulary, pool, chart_buckets, is_one_file=len(listing.inputs) == 1)
        skipped = [(origin.name, reason) for origin, (reason, _) in reader.unrecognised.items()]
        schema = checked_schema(tallied.ledger, skipped, options, vocabulary)
        snapshot = tallied.reduction.snapshot(options.query(schema, chart_buckets), spread=pool.map)
    return Report.of(listing, options, schema, snapshot, tallied.ledger, skipped, reader.notes)


def checked_schema(ledger: Ledger, skipped: list[tuple[str, str]], options: Options, vocabulary: Vocabulary) -> Schema:
    if skipped and not ledger.formats:
        others = f" Nor does any of {len(skipped) - 1} more files fit a format." * (len(skipped) > 1)
        first_line, _, shown = skipped[0][1].partition("\n")
        raise InputError(f"{skipped[0][0]}: {first_line}{others}\n{shown}".rstrip())
    schema = ledger.schema(vocabulary.derivations, options.named_fields)
    if ledger.formats:
        options.check_against(schema)
    return schema


def blocks_of(item: Input, encoding: str, on_read: Callable[[int], None]) -> Callable[[Origin], Iterator[Block]]:
    def stored() -> Iterator[bytes]:
        for chunk in item.read(0, BLOCK_SIZE):
            on_read(len(chunk))
            yield chunk

    return lambda origin: cut_blocks(origin, decompress(item.name, stored()), encoding)


def pieces_of(origin: Origin, blocks: Callable[[Origin], Iterator[Block]], reader: Reader) -> Iterator[Piece]:
    for block in blocks(origin):
        yield from reader.read(block)
        if reader.has_abandoned(origin):
            break
    if origin.required and origin in reader.unrecognised:
        raise InputError(f"{origin.name}: {reader.unrecognised[origin][0]}")


def jobs_of(pieces: Iterable[Piece]) -> Iterator[list[Piece]]:
    """Small neighbours of one format are parsed together, since each call into Polars has its price."""
    job: list[Piece] = []
    size = 0
    for piece in pieces:
        if job and piece.format is not job[0].format and piece.format != job[0].format:
            yield job
            job, size = [], 0
        job.append(piece)
        size += len(piece.block.data)
        if size >= BLOCK_SIZE // 2:
            yield job
            job, size = [], 0
    if job:
        yield job


def in_order(pool: Executor, work: Callable[[Job], Result], jobs: Iterable[Job], ahead: int) -> Iterator[Result]:
    """Like `pool.map`, but takes only `ahead` jobs more than it has finished."""
    running: deque[Future[Result]] = deque()
    for job in jobs:
        running.append(pool.submit(work, job))
        if len(running) > ahead:
            yield running.popleft().result()
    while running:
        yield running.popleft().result()


def tally(
    pieces: Iterator[Piece],
    options: Options,
    vocabulary: Vocabulary,
    pool: Executor,
    chart_buckets: int,
    *,
    is_one_file: bool = False,
) -> Tallied:
    tallied = Tallied(Reduction(vocabulary), Ledger())
    if not (first := next(pieces, None)):
        return tallied
    dimensions = options.by or first.format.main
    parser = Parser(options, vocabulary, dimensions)

    def work(job: list[Piece]) -> tuple[Parsed, Partials]:
        parsed = parser.parse(job)
        return parsed, map_rows(_counting_query(parsed, options, dimensions, chart_buckets).aggregators(), parsed.rows)

    def accounted() -> Iterator[Partials]:
        for parsed, partials in in_order(pool, work, jobs_of(chain([first], pieces)), WORKERS + 1):
            tallied.ledger.add(parsed)
            if is_one_file:
                _refuse_misspellings(options, tallied.ledger.schema(vocabulary.derivations))
            yield partials

    # Now and then a merge sorts millions of pairs. On a thread of its own, it does not starve the parsers meanwhile.
    with ThreadPoolExecutor(1) as merger:
        deque(in_order(merger, tallied.reduction.merge, accounted(), _MERGES_AHEAD), maxlen=0)
    return tallied


def _counting_query(parsed: Parsed, options: Options, dimensions: tuple[str, ...], chart_buckets: int) -> Query:
    """Every table is counted for every block, so that rows which lack its field still add to its unknown key."""
    measures = tuple(name for name, measure in MEASURES.items() if measure.field in parsed.fields)
    return options.query(Schema(dimensions, measures, (), dimensions), chart_buckets)


def _refuse_misspellings(options: Options, schema: Schema) -> None:
    """Without waiting for the end. A field of the catalog is given its chance to turn up in later lines."""
    hopeful = Schema((*schema.dimensions, *DIMENSIONS), tuple(MEASURES), (*schema.amounts, "duration_ms"), ())
    try:
        options.check_against(hopeful)
    except UsageError:
        options.check_against(schema)
