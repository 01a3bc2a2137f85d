"""One pass over files that have an end, or over a store."""

from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from itertools import chain

from logtop.engine.passes import Observer, OnRead, Pass, TextPass
from logtop.engine.plan import Plan
from logtop.engine.report import Report
from logtop.engine.store_snapshot import Material, StoreSnapshot
from logtop.formats.reader import Chunk, Reader
from logtop.parse.files import chunks_of, kind_to_read
from logtop.parse.pipeline import WORKERS


def pass_over(material: Material, plan: Plan, pool: Executor, on_read: OnRead = lambda size: None) -> Pass:
    """Over whole files or a whole store, whose first requests settle the plan."""
    if isinstance(material, StoreSnapshot):
        from logtop.engine.store_pass import StorePass

        return StorePass(material, material.settle(plan), pool, on_read)
    reader = Reader(plan.options.hints, kind_to_read(material.inputs, plan.options.hints))
    chunks: Iterator[Chunk] = chain.from_iterable(chunks_of(item, reader, on_read) for item in material.inputs)
    if first := next(chunks, None):
        plan, chunks = plan.settled_by(first), chain([first], chunks)
    return TextPass(chunks, reader, plan, pool, material.notices)


def run(
    material: Material, plan: Plan, on_read: OnRead = lambda size: None, observer: Observer | None = None
) -> Report:
    """Counts on this machine."""
    with ThreadPoolExecutor(WORKERS) as pool:
        files = pass_over(material, plan, pool, on_read)
        files.observer = observer
        return files.report()
