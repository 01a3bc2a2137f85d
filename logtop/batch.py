"""One pass over files that have an end."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice
from typing import TypeVar

from aggregators.catalog import MEASURES, Schema
from aggregators.dictionary import Vocabulary
from aggregators.query import Query
from aggregators.reduction import Partials, Reduction, map_rows
from logtop.errors import InputError
from logtop.formats.base import Format
from logtop.formats.reader import ANY_KIND, REQUESTS, RESULTS, Piece, Reader, Refusal, kind_of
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
_TOP = 1 << 16


@dataclass
class Tallied:
    """The counts of one pass, and the options as they were understood."""

    reduction: Reduction
    ledger: Ledger
    options: Options


def run(
    listing: Listing, options: Options, chart_buckets: int = 0, on_read: Callable[[int], None] = lambda size: None
) -> Report:
    reader = Reader(options.hints, kind_to_read(listing.inputs, options))
    vocabulary = options.vocabulary()
    pieces = chain.from_iterable(
        pieces_of(item.origin(), blocks_of(item, options.encoding, on_read), reader) for item in listing.inputs
    )
    with ThreadPoolExecutor(WORKERS) as pool:
        tallied = tally(pieces, options, vocabulary, pool, chart_buckets)
        refused = [(origin.name, refusal) for origin, refusal in reader.refusals.items()]
        schema = checked_schema(tallied.ledger, refused, tallied.options, vocabulary)
        query = options.query(schema, chart_buckets)
        snapshot = tallied.reduction.snapshot(query, spread=pool.map, log=tallied.ledger.span)
    return Report.of(
        listing, tallied.options, schema, snapshot, tallied.ledger, refused, [*reader.notes, *vocabulary.troubles]
    )


def kind_to_read(inputs: Sequence[Input], options: Options) -> str | None:
    """Requests if any of these files holds some; else their results. None if that must be seen as they are read."""
    kinds: dict[str, str] = {}
    reader = Reader(options.hints, ANY_KIND)
    for item in inputs if len(inputs) > 1 else ():
        if item.size and (found := format_at_top(item, options, reader)):
            kinds.setdefault(kind_of(item.origin(), found), os.path.dirname(item.name))
        if REQUESTS in kinds:
            return REQUESTS
    tables = {
        kind: folder for kind, folder in kinds.items() if kind != RESULTS and os.path.basename(folder) != "totals"
    }
    if len(tables) > 1:
        raise InputError(
            f"{' and '.join(tables.values())} are tables of one report, which do not add up. Name one of them."
        )
    return next(iter(tables or kinds), None)


def format_at_top(item: Input, options: Options, reader: Reader) -> Format | None:
    """From the file's first lines alone. What is wrong with it is told when it is read."""
    origin = item.origin()
    chunks = (chunk[:_TOP] for chunk in decompress(item.name, item.read(0, _TOP)) if chunk)
    blocks = cut_blocks(origin, islice(chunks, 1), options.encoding)
    with suppress(InputError):
        return next((piece.format for piece in pieces_of(origin, lambda _: blocks, reader)), None)
    return None


def checked_schema(
    ledger: Ledger, refused: list[tuple[str, Refusal]], options: Options, vocabulary: Vocabulary
) -> Schema:
    if refused and not ledger.formats:
        (name, refusal), others = (
            refused[0],
            f" Nor can any of {len(refused) - 1} more files be read." * (len(refused) > 1),
        )
        raise InputError(f"{name}: {refusal.reason}{others}", refusal.excerpt)
    if ledger.lines.rejected == ledger.lines.read and ledger.first_rejects:
        raise InputError(f"{ledger.first_rejects[0].place}: {ledger.first_rejects[0].reason}. No line could be read.")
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
    has_pieces = False
    for block in blocks(origin):
        for piece in reader.read(block):
            has_pieces = True
            yield piece
        if reader.has_abandoned(origin):
            break
    yield from reader.finish(origin)
    # A file is refused as a whole, so once some of it has been counted it cannot be skipped.
    if (refusal := reader.refusals.get(origin)) and (refusal.is_fatal or has_pieces):
        raise InputError(f"{origin.name}: {refusal.reason}", refusal.excerpt)


def jobs_of(pieces: Iterable[Piece]) -> Iterator[list[Piece]]:
    """Small neighbours are parsed together, since each call into Polars has its price."""
    job: list[Piece] = []
    fullness = 0.0
    for piece in pieces:
        job.append(piece)
        if (fullness := fullness + piece.block.fullness) >= 0.5:
            yield job
            job, fullness = [], 0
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
) -> Tallied:
    if not (first := next(pieces, None)):
        return Tallied(Reduction(vocabulary), Ledger(), options)
    options = options.knowing(first.fields)
    tallied, dimensions = Tallied(Reduction(vocabulary), Ledger(), options), options.by or first.format.main
    parser = Parser(options, dimensions)

    def work(job: list[Piece]) -> tuple[Parsed, Partials]:
        parsed = parser.parse(job, vocabulary)
        return parsed, map_rows(_counting_query(parsed, options, dimensions, chart_buckets).aggregators(), parsed.rows)

    def accounted() -> Iterator[Partials]:
        for parsed, partials in in_order(pool, work, jobs_of(chain([first], pieces)), WORKERS + 1):
            tallied.ledger.add(parsed)
            yield partials

    # Now and then a merge sorts millions of pairs. On a thread of its own, it does not starve the parsers meanwhile.
    with ThreadPoolExecutor(1) as merger:
        deque(in_order(merger, tallied.reduction.merge, accounted(), _MERGES_AHEAD), maxlen=0)
    return tallied


def _counting_query(parsed: Parsed, options: Options, dimensions: tuple[str, ...], chart_buckets: int) -> Query:
    """Every table is counted for every block, so that rows which lack its field still add to its unknown key."""
    measures = tuple(name for name, measure in MEASURES.items() if measure.field in parsed.fields)
    return options.query(Schema(dimensions, measures, (), dimensions), chart_buckets)
