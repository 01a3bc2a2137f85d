"""One pass over files that have an end, or over a store."""

from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from itertools import chain

from logtop.batch.passes import Onlooker, OnRead, Pass, TextPass
from logtop.ingest.files import kind_to_read, pieces_of
from logtop.ingest.formats.reader import Piece, Reader
from logtop.ingest.pipeline import WORKERS
from logtop.planning.holdings import Holdings, Material
from logtop.planning.plan import Plan
from logtop.planning.report import Report


def pass_over(material: Material, plan: Plan, pool: Executor, on_read: OnRead = lambda size: None) -> Pass:
    """Over whole files or a whole store, whose first requests settle the plan."""
    if isinstance(material, Holdings):
        from logtop.batch.store_pass import StorePass

        return StorePass(material, material.settle(plan), pool, on_read)
    reader = Reader(plan.options.hints, kind_to_read(material.inputs, plan.options.hints))
    pieces: Iterator[Piece] = chain.from_iterable(pieces_of(item, reader, on_read) for item in material.inputs)
    if first := next(pieces, None):
        plan, pieces = plan.settled_by(first), chain([first], pieces)
    return TextPass(pieces, reader, plan, pool, material.notices)


def run(
    material: Material, plan: Plan, on_read: OnRead = lambda size: None, onlooker: Onlooker | None = None
) -> Report:
    """Counts on this machine."""
    with ThreadPoolExecutor(WORKERS) as pool:
        files = pass_over(material, plan, pool, on_read)
        files.onlooker = onlooker
        return files.report()
