"""The one way from pieces of text to commits, for live, batch and Spark runs alike."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future
from typing import Generic, TypeVar
from weakref import WeakKeyDictionary

from logtop.cores import usable_cores
from logtop.ingest.commits import Commit, Position, Reject
from logtop.ingest.formats.reader import Piece
from logtop.ingest.sources.blocks import Origin

Result = TypeVar("Result")
#: Parses some pieces, and does whatever else with their rows is best done on the same thread.
Work = Callable[[list[Piece]], tuple[Commit, Result]]
WORKERS = min(8, usable_cores())


class Pipeline(Generic[Result]):
    """Works on a few pieces at once in a pool, and hands out their commits in the order of the input.

    If work fails, the error is raised; or, with `on_failure`, only the origin that caused it is given up.
    """

    def __init__(self, pool: Executor, on_failure: Callable[[Origin, BaseException], None] | None = None) -> None:
        self._pool, self._on_failure = pool, on_failure
        self._running: deque[tuple[Work[Result], list[Piece], Future[tuple[Commit, Result]]]] = deque()
        self._positions: WeakKeyDictionary[Origin, Position] = WeakKeyDictionary()
        self._failed: set[Origin] = set()

    @property
    def is_busy(self) -> bool:
        return bool(self._running)

    def feed(self, pieces: Iterable[Piece], work: Work[Result]) -> Iterator[tuple[Commit, Result]]:
        """Some commits may be left for `drain`."""
        for job in _jobs_of(pieces):
            self._running.append((work, job, self._pool.submit(work, job)))
            yield from self.drain(WORKERS + 1)

    def drain(self, may_go_on: int = 0) -> Iterator[tuple[Commit, Result]]:
        """Waits until at most so many jobs are left."""
        while len(self._running) > may_go_on or (self._running and self._running[0][2].done()):
            work, job, future = self._running.popleft()
            is_spoilt = self._on_failure and (future.exception() or any(p.block.origin in self._failed for p in job))
            for commit, result in self._one_by_one(work, job) if is_spoilt else [future.result()]:
                self._place(commit)
                yield commit, result

    def _one_by_one(self, work: Work[Result], job: list[Piece]) -> Iterator[tuple[Commit, Result]]:
        for piece in job:
            if (origin := piece.block.origin) not in self._failed:
                future = self._pool.submit(work, [piece])
                if self._on_failure and (error := future.exception()):
                    self._failed.add(origin)
                    self._on_failure(origin, error)
                else:
                    yield future.result()

    def _place(self, commit: Commit) -> None:
        """Line numbers depend on all earlier commits, so no worker can know them."""
        for outcome in commit.pieces:
            piece, origin = outcome.piece, outcome.piece.block.origin
            passed = self._positions.get(origin, Position()).lines + piece.lines_before
            commit.positions[origin] = self._positions[origin] = Position(piece.block.end, passed + outcome.line_count)
            commit.rejects += [
                Reject(origin.name, None if origin.is_mid_file else passed + line + 1, text, piece.format)
                for line, text in sorted(outcome.rejects, key=lambda reject: reject[0])
            ]


def _jobs_of(pieces: Iterable[Piece]) -> Iterator[list[Piece]]:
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
