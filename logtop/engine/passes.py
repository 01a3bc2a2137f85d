"""One pass over some input that has an end."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from itertools import chain
from typing import TypeVar

from aggregators.columns.rows import Rows
from logtop.client.notices import Notice, warnings
from logtop.engine.plan import Plan, SelectedBatch
from logtop.engine.report import IngestReport, Report
from logtop.engine.stats import IngestStats
from logtop.engine.tabulation import Tabulation
from logtop.formats.reader import Chunk, Reader
from logtop.parse.batches import RecordBatch
from logtop.parse.parser import Parser
from logtop.parse.pipeline import Pipeline

Result = TypeVar("Result")
#: Is told how many more bytes have been read.
OnRead = Callable[[int], None]
Observer = Callable[[RecordBatch], None]
_MERGES_AHEAD = 10


class Pass(ABC):
    """Reads some input once, and keeps its ledger. Its methods raise InputError or UsageError."""

    def __init__(self, plan: Plan, pool: Executor) -> None:
        self.plan, self.dictionaries, self.stats = plan, plan.options.dictionaries(), IngestStats()
        self._pool = pool
        #: Is shown each batch, in the order of the input.
        self.observer: Observer | None = None

    @property
    @abstractmethod
    def notices(self) -> list[Notice]: ...

    @abstractmethod
    def _batches(
        self, work: Callable[[RecordBatch, Rows], Result]
    ) -> Iterator[tuple[RecordBatch, tuple[SelectedBatch, Result]]]: ...

    def each(self, work: Callable[[RecordBatch, Rows], Result]) -> Iterator[Result]:
        """What `work` makes of each batch and its selected rows, in the order of the input. It runs in the pool."""
        for batch, (selected, result) in self._batches(work):
            self.stats.add(batch, selected)
            if self.observer:
                self.observer(batch)
            yield result

    def ingest_report(self) -> IngestReport:
        """Once all has been read."""
        notices = [*self.notices, *warnings(self.dictionaries.troubles)]
        return self.stats.final_report(self.plan, self.dictionaries.derivations, notices)

    def report(self) -> Report:
        return self._report_of(self.tabulate())

    def _report_of(self, tabulation: Tabulation) -> Report:
        ingest_report = self.ingest_report()
        tabulation.finish_visits(query := self.plan.query(ingest_report.schema), self._pool.map)
        return Report.of(ingest_report, tabulation.snapshot(query, ingest_report.log, self._pool.map))

    def tabulate(self, tabulation: Tabulation | None = None) -> Tabulation:
        """Goes on with the one that is given."""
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


class TextPass(Pass):
    """A pass over the chunks that a reader gives. `notices` are from before that."""

    def __init__(
        self, chunks: Iterator[Chunk], reader: Reader, plan: Plan, pool: Executor, notices: Sequence[Notice] = ()
    ) -> None:
        super().__init__(plan, pool)
        self._chunks, self._reader, self._notices = chunks, reader, notices

    @property
    def notices(self) -> list[Notice]:
        return [*self._notices, *self._reader.notices]

    def _batches(
        self, work: Callable[[RecordBatch, Rows], Result]
    ) -> Iterator[tuple[RecordBatch, tuple[SelectedBatch, Result]]]:
        parser, pipeline = (
            Parser(self.plan.options.hints, self.plan.wants),
            Pipeline[tuple[SelectedBatch, Result]](self._pool),
        )

        def parse(job: list[Chunk]) -> tuple[RecordBatch, tuple[SelectedBatch, Result]]:
            selected = self.plan.select(batch := parser.parse(job, self.dictionaries))
            return batch, (selected, work(batch, selected.rows))

        return chain(pipeline.feed(self._chunks, parse), pipeline.drain())
