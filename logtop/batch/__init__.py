"""One pass over files that have an end, or over a store."""

from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from itertools import chain

from logtop.batch.passes import Onlooker, OnRead, Pass, TextPass
from logtop.ingest.files import kind_to_read, pieces_of
from logtop.ingest.formats.reader import Piece, Reader
from logtop.ingest.pipeline import WORKERS
from logtop.ingest.sources.paths import Listing
from logtop.planning.holdings import Holdings
from logtop.planning.plan import Plan
from logtop.planning.report import Report


def pass_over(listing: Listing, plan: Plan, pool: Executor, on_read: OnRead = lambda size: None) -> Pass:
    """Over whole files or a whole store, whose first requests settle the plan."""
    if isinstance(listing, Holdings):
        from logtop.batch.store_pass import StorePass

        return StorePass(listing, listing.settle(plan), pool, on_read)
    reader = Reader(plan.options.hints, kind_to_read(listing.inputs, plan.options.hints))
    pieces: Iterator[Piece] = chain.from_iterable(pieces_of(item, reader, on_read) for item in listing.inputs)
    if first := next(pieces, None):
        plan, pieces = plan.settled_by(first), chain([first], pieces)
    return TextPass(pieces, reader, plan, pool, listing.notices)


def run(listing: Listing, plan: Plan, on_read: OnRead = lambda size: None, onlooker: Onlooker | None = None) -> Report:
    """Counts on this machine."""
    with ThreadPoolExecutor(WORKERS) as pool:
        files = pass_over(listing, plan, pool, on_read)
        files.onlooker = onlooker
        return files.report()
