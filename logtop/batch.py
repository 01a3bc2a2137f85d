"""One pass over files that have an end, or over a store."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from itertools import chain
from typing import TypeVar

from aggregators.rows import Rows
from logtop.client.notices import Notice, warnings
from logtop.ingest.commits import Commit
from logtop.ingest.files import kind_to_read, pieces_of
from logtop.ingest.formats.reader import Piece, Reader
from logtop.ingest.parsing import Parser
from logtop.ingest.pipeline import WORKERS, Pipeline
from logtop.ingest.sources.paths import Listing
from logtop.planning.holdings import Holdings
from logtop.planning.ledger import Ledger
from logtop.planning.plan import Plan, Sifted
from logtop.planning.report import Account, Report
from logtop.planning.tabulation import Tabulation
from logtop.store.parts import Part

Result = TypeVar("Result")
#: Is told how many more bytes have been read.
OnRead = Callable[[int], None]
_MERGES_AHEAD = 10


class Pass(ABC):
    """Reads some input once, and keeps its ledger. Its methods raise InputError or UsageError."""

    def __init__(self, plan: Plan, pool: Executor) -> None:
        self.plan, self.vocabulary, self.ledger = plan, plan.options.vocabulary(), Ledger()
        self._pool = pool

    @property
    @abstractmethod
    def notices(self) -> list[Notice]: ...

    @abstractmethod
    def _commits(self, work: Callable[[Commit, Rows], Result]) -> Iterator[tuple[Commit, tuple[Sifted, Result]]]: ...

    def each(self, work: Callable[[Commit, Rows], Result]) -> Iterator[Result]:
        """What `work` makes of each commit and its selected rows, in the order of the input. It runs in the pool."""
        for commit, (sifted, result) in self._commits(work):
            self.ledger.add(commit, sifted)
            yield result

    def account(self) -> Account:
        """Once all has been read."""
        notices = [*self.notices, *warnings(self.vocabulary.troubles)]
        return self.ledger.final_account(self.plan, self.vocabulary.derivations, notices)

    def tabulate(self) -> Tabulation:
        tabulation = Tabulation(self.plan, self.vocabulary)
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
    """A pass over the pieces that a reader gives. `notices` are from before that."""

    def __init__(
        self, pieces: Iterator[Piece], reader: Reader, plan: Plan, pool: Executor, notices: Sequence[Notice] = ()
    ) -> None:
        super().__init__(plan, pool)
        self._pieces, self._reader, self._notices = pieces, reader, notices

    @property
    def notices(self) -> list[Notice]:
        return [*self._notices, *self._reader.notices]

    def _commits(self, work: Callable[[Commit, Rows], Result]) -> Iterator[tuple[Commit, tuple[Sifted, Result]]]:
        parser, pipeline = Parser(self.plan.options.hints, self.plan.wants), Pipeline[tuple[Sifted, Result]](self._pool)

        def parse(job: list[Piece]) -> tuple[Commit, tuple[Sifted, Result]]:
            sifted = self.plan.sift(commit := parser.parse(job, self.vocabulary))
            return commit, (sifted, work(commit, sifted.rows))

        return chain(pipeline.feed(self._pieces, parse), pipeline.drain())


class StorePass(Pass):
    """A pass over the parts of a store."""

    def __init__(self, holdings: Holdings, plan: Plan, pool: Executor, on_read: OnRead = lambda size: None) -> None:
        super().__init__(plan, pool)
        self._holdings, self._on_read = holdings, on_read
        self.ledger.join(holdings.ledger, 0)

    @property
    def notices(self) -> list[Notice]:
        return self._holdings.notices

    def _commits(self, work: Callable[[Commit, Rows], Result]) -> Iterator[tuple[Commit, tuple[Sifted, Result]]]:
        def recall(part: Part) -> tuple[Commit, tuple[Sifted, Result]]:
            commit, sifted = self._holdings.recall(part, self.plan, self.vocabulary)
            return commit, (sifted, work(commit, sifted.rows))

        running: deque[Future[tuple[Commit, tuple[Sifted, Result]]]] = deque()
        for part in self._holdings.parts:
            running.append(self._pool.submit(recall, part))
            if len(running) > WORKERS:
                yield running.popleft().result()
            self._on_read(part.size)
        while running:
            yield running.popleft().result()


def pass_over(listing: Listing, plan: Plan, pool: Executor, on_read: OnRead = lambda size: None) -> Pass:
    """Over whole files or a whole store, whose first requests settle the plan."""
    if isinstance(listing, Holdings):
        return StorePass(listing, listing.settle(plan), pool, on_read)
    reader = Reader(plan.options.hints, kind_to_read(listing.inputs, plan.options.hints))
    pieces: Iterator[Piece] = chain.from_iterable(pieces_of(item, reader, on_read) for item in listing.inputs)
    if first := next(pieces, None):
        plan, pieces = plan.settled_by(first), chain([first], pieces)
    return TextPass(pieces, reader, plan, pool, listing.notices)


def run(listing: Listing, plan: Plan, on_read: OnRead = lambda size: None) -> Report:
    """Counts on this machine."""
    with ThreadPoolExecutor(WORKERS) as pool:
        files = pass_over(listing, plan, pool, on_read)
        tabulation, account = files.tabulate(), files.account()
        tabulation.finish_visits(query := files.plan.query(account.schema), pool.map)
        return Report.of(account, tabulation.snapshot(query, account.log, pool.map))
