"""One pass over files that have an end."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from itertools import chain
from typing import TypeVar

from aggregators.rows import Rows
from logtop.client.notices import warnings
from logtop.ingest.commits import Commit
from logtop.ingest.files import kind_to_read, pieces_of
from logtop.ingest.formats.reader import Piece, Reader
from logtop.ingest.parsing import Parser
from logtop.ingest.pipeline import WORKERS, Pipeline
from logtop.ingest.sources.paths import Listing
from logtop.planning.ledger import Ledger
from logtop.planning.plan import Plan, Sifted
from logtop.planning.report import Account, Report
from logtop.planning.tabulation import Tabulation

Result = TypeVar("Result")
_MERGES_AHEAD = 10


class Pass:
    """Reads some pieces once, and keeps their ledger. Its methods raise InputError or UsageError."""

    def __init__(self, pieces: Iterator[Piece], plan: Plan, pool: Executor) -> None:
        self.plan, self.vocabulary, self.ledger = plan, plan.options.vocabulary(), Ledger()
        self._pieces, self._pool = pieces, pool

    def each(self, work: Callable[[Commit, Rows], Result]) -> Iterator[Result]:
        """What `work` makes of each commit and its selected rows, in the order of the input. It runs in the pool."""
        parser, pipeline = Parser(self.plan.options.hints, self.plan.wants), Pipeline[tuple[Sifted, Result]](self._pool)

        def parse(job: list[Piece]) -> tuple[Commit, tuple[Sifted, Result]]:
            sifted = self.plan.sift(commit := parser.parse(job, self.vocabulary))
            return commit, (sifted, work(commit, sifted.rows))

        for commit, (sifted, result) in chain(pipeline.feed(self._pieces, parse), pipeline.drain()):
            self.ledger.add(commit, sifted)
            yield result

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


class FilePass(Pass):
    """A pass over whole files, whose first lines settle the plan."""

    def __init__(
        self, listing: Listing, plan: Plan, pool: Executor, on_read: Callable[[int], None] = lambda size: None
    ) -> None:
        self._listing = listing
        self._reader = Reader(plan.options.hints, kind_to_read(listing.inputs, plan.options.hints))
        pieces: Iterator[Piece] = chain.from_iterable(pieces_of(item, self._reader, on_read) for item in listing.inputs)
        if first := next(pieces, None):
            plan, pieces = plan.settled_by(first), chain([first], pieces)
        super().__init__(pieces, plan, pool)

    def account(self) -> Account:
        """Once all has been read."""
        notices = [*self._listing.notices, *self._reader.notices, *warnings(self.vocabulary.troubles)]
        return self.ledger.final_account(self.plan, self.vocabulary.derivations, notices)


def run(listing: Listing, plan: Plan, on_read: Callable[[int], None] = lambda size: None) -> Report:
    """Counts on this machine."""
    with ThreadPoolExecutor(WORKERS) as pool:
        files = FilePass(listing, plan, pool, on_read)
        tabulation, account = files.tabulate(), files.account()
        tabulation.finish_visits(query := files.plan.query(account.schema), pool.map)
        return Report.of(account, tabulation.snapshot(query, account.log, pool.map))
