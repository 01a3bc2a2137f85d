"""One pass over files that have an end."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from itertools import chain

from aggregators.reduction import Partials, Reduction, map_rows
from logtop.client.notices import warnings
from logtop.ingest.commits import Commit
from logtop.ingest.files import kind_to_read, pieces_of
from logtop.ingest.formats.reader import Piece, Reader
from logtop.ingest.parsing import Parser
from logtop.ingest.pipeline import WORKERS, Pipeline
from logtop.ingest.sources.paths import Listing
from logtop.planning.ledger import Ledger
from logtop.planning.plan import Plan, Sifted
from logtop.planning.report import Report

_MERGES_AHEAD = 10


def run(listing: Listing, plan: Plan, on_read: Callable[[int], None]) -> Report:
    """Counts on this machine. Raises InputError or UsageError."""
    reader = Reader(plan.options.hints, kind_to_read(listing.inputs, plan.options.hints))
    pieces = chain.from_iterable(pieces_of(item, reader, on_read) for item in listing.inputs)
    if first := next(pieces, None):
        plan, pieces = plan.settled_by(first), chain([first], pieces)
    with ThreadPoolExecutor(WORKERS) as pool:
        reduction, ledger = tally(pieces, plan, pool)
        notices = [*listing.notices, *reader.notices, *warnings(reduction.vocabulary.troubles)]
        account = ledger.final_account(plan.options, reduction.vocabulary.derivations, notices)
        return Report.of(account, reduction.snapshot(plan.query(account.schema), spread=pool.map, log=account.log))


def tally(pieces: Iterator[Piece], plan: Plan, pool: Executor) -> tuple[Reduction, Ledger]:
    """Counts the selected rows of these pieces, and keeps none."""
    reduction, ledger = Reduction(plan.options.vocabulary()), Ledger()
    parser, pipeline = Parser(plan.options.hints, plan.wants), Pipeline[tuple[Sifted, Partials]](pool)

    def work(job: list[Piece]) -> tuple[Commit, tuple[Sifted, Partials]]:
        sifted = plan.sift(commit := parser.parse(job, reduction.vocabulary))
        return commit, (sifted, map_rows(plan.aggregators(commit.fields), sifted.rows))

    # Now and then a merge sorts millions of pairs. On a thread of its own, it does not starve the parsers meanwhile.
    with ThreadPoolExecutor(1) as merger:
        merges: deque[Future[None]] = deque()
        for commit, (sifted, partials) in chain(pipeline.feed(pieces, work), pipeline.drain()):
            ledger.add(commit, sifted)
            merges.append(merger.submit(reduction.merge, partials))
            if len(merges) > _MERGES_AHEAD:
                merges.popleft().result()
        for merge in merges:
            merge.result()
    return reduction, ledger
