"""One pass of the read loop over input that has an end."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from typing import TypeVar

from aggregators.columns.rows import Rows
from logtop.client.notices import warnings
from logtop.engine.plan import Plan
from logtop.engine.read_loop import ReadLoop
from logtop.engine.report import IngestReport, QueryResult, SkippedText
from logtop.engine.stats import IngestStats
from logtop.engine.store_snapshot import StoreSnapshot
from logtop.engine.tabulation import Tabulation
from logtop.engine.text_inputs import FileInput
from logtop.parse.batches import RecordBatch
from logtop.sources.paths import Listing

Result = TypeVar("Result")
_MERGES_AHEAD = 10


class OnePass:
    """Reads files or a store once, and keeps count of the lines. Its methods raise InputError or UsageError.

    `on_read` is told how many more bytes have been read. `observer` is shown each batch, in the order of the input.
    """

    def __init__(
        self,
        data: Listing | FileInput | StoreSnapshot,
        plan: Plan,
        pool: Executor,
        on_read: Callable[[int], None] = lambda size: None,
        observer: Callable[[RecordBatch], None] | None = None,
    ) -> None:
        self.stats, self._size, self._skipped = IngestStats(), 0, dict[str, int]()
        if isinstance(data, StoreSnapshot):
            self.loop = ReadLoop(plan, pool, stored=data)
            self.stats.join(data.stats, 0)
        else:
            self.loop = ReadLoop(plan, pool, self._open(data, plan) if isinstance(data, Listing) else data)
            self.loop.settle()
        self.plan, self.dictionaries = self.loop.plan, self.loop.plan.options.dictionaries()
        self.on_read, self._observer, self._bytes_told = on_read, observer, 0

    def _open(self, listing: Listing, plan: Plan) -> FileInput:
        if not plan.options.selection.since and not plan.options.selection.until:
            return FileInput.of(listing, plan.hints)
        from logtop.engine.seeking import Seeker  # a run with no period need not wait for this import

        seeker = Seeker(listing.inputs, plan)
        self._size, self._skipped = sum(item.size or 0 for item in listing.inputs), seeker.skipped
        return FileInput.of(listing, plan.hints, seeker.chunks_of)

    def each(self, work: Callable[[RecordBatch, Rows], Result]) -> Iterator[Result]:
        """Runs `work` in the pool on each batch and its selected rows, and yields the results in order."""
        self.loop.work = work
        for batch, selected, result in self.loop.run(self.dictionaries):
            self.stats.add(batch, selected)
            if self._observer:
                self._observer(batch)
            self.on_read((bytes_read := self.loop.status.consumed) - self._bytes_told)
            self._bytes_told = bytes_read
            yield result

    def tabulate(self, tabulation: Tabulation | None = None) -> Tabulation:
        """Counts the rest of the input, into a new tabulation or the one that is given."""
        tabulation = tabulation or Tabulation(self.plan, self.dictionaries)
        # Now and then a merge sorts millions of pairs. On a thread of its own, it does not starve the parsers.
        with ThreadPoolExecutor(1) as merger:
            merges: deque[Future[None]] = deque()
            for mapped in self.each(tabulation.map):
                merges.append(merger.submit(tabulation.merge, mapped))
                if len(merges) > _MERGES_AHEAD:
                    merges.popleft().result()
            for merge in merges:
                merge.result()
        return tabulation

    def ingest_report(self) -> IngestReport:
        """Says what was read, once all of it has been."""
        notices = [*self.loop.notices, *warnings(self.dictionaries.troubles)]
        if size := sum(self._skipped.values()):
            self.stats.skipped = SkippedText(size, len(self._skipped), size / self._size)
        return self.stats.final_report(self.plan, self.dictionaries.derivations, notices)

    def report(self, tabulation: Tabulation | None = None) -> QueryResult:
        """Counts the rest of the input, as `tabulate` does, and answers the plan's question."""
        tabulation, spread = self.tabulate(tabulation), self.loop.pool.map
        ingest_report = self.ingest_report()
        tabulation.finish_visits(query := self.plan.query(ingest_report.schema), spread)
        return QueryResult.of(ingest_report, tabulation.snapshot(query, ingest_report.log, spread))
