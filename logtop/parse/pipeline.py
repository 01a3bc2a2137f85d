"""Runs jobs that make batches in a pool of threads, and keeps the batches in order."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future
from typing import Generic, TypeVar
from weakref import WeakKeyDictionary

from logtop.cores import usable_cores
from logtop.formats.reader import Chunk
from logtop.parse.batches import Position, RecordBatch, Reject
from logtop.sources.blocks import BLOCK_SIZE, Origin

Result = TypeVar("Result")
#: Parses some chunks, and does whatever else with their rows is best done on the same thread.
Work = Callable[[list[Chunk]], tuple[RecordBatch, Result]]
WORKERS = min(8, usable_cores())
#: With one job more than there are workers, a worker that finishes need not wait for its next.
_MOST_RUNNING = WORKERS + 1
#: A job ends once it has about this many lines, or this many bytes.
_JOB_LINES, _JOB_BYTES = 40_000, 5 * BLOCK_SIZE // 2


class Pipeline(Generic[Result]):
    """Works on a few jobs at once in a pool, and hands out their batches in the order of the input.

    If work fails, the error is raised; or, with `on_failure`, only the origin that caused it is given up.
    """

    def __init__(self, pool: Executor, on_failure: Callable[[Origin, BaseException], None] | None = None) -> None:
        self._pool, self._on_failure = pool, on_failure
        self._running: deque[tuple[Work[Result], list[Chunk], Future[tuple[RecordBatch, Result]]]] = deque()
        self._positions: WeakKeyDictionary[Origin, Position] = WeakKeyDictionary()
        self._failed: set[Origin] = set()

    @property
    def is_busy(self) -> bool:
        """Whether some job has yet to be handed out."""
        return bool(self._running)

    @property
    def is_full(self) -> bool:
        """Whether a job should be handed out before another is submitted."""
        return len(self._running) > _MOST_RUNNING

    def submit(self, work: Callable[[], tuple[RecordBatch, Result]]) -> None:
        """Adds a job that parses no text. If it fails, the error is always raised."""
        self._running.append((lambda job: work(), [], self._pool.submit(work)))

    def feed(self, chunks: Iterable[Chunk], work: Work[Result]) -> Iterator[tuple[RecordBatch, Result]]:
        """Adds jobs for these chunks, and hands out batches to make room for them. Some are left for `drain`."""
        for job in jobs_of(chunks):
            self._running.append((work, job, self._pool.submit(work, job)))
            yield from self.make_room()

    def make_room(self) -> Iterator[tuple[RecordBatch, Result]]:
        """Hands out the batches that are ready, and waits for more if the pipeline is full."""
        return self.drain(_MOST_RUNNING)

    def drain(self, may_go_on: int = 0) -> Iterator[tuple[RecordBatch, Result]]:
        """Hands out batches until at most so many jobs are left."""
        while len(self._running) > may_go_on or (self._running and self._running[0][2].done()):
            work, job, future = self._running.popleft()
            is_spoilt = (
                job and self._on_failure and (future.exception() or any(p.block.origin in self._failed for p in job))
            )
            for batch, result in self._one_by_one(work, job) if is_spoilt else [future.result()]:
                self._place(batch)
                yield batch, result

    def _one_by_one(self, work: Work[Result], job: list[Chunk]) -> Iterator[tuple[RecordBatch, Result]]:
        for chunk in job:
            if (origin := chunk.block.origin) not in self._failed:
                future = self._pool.submit(work, [chunk])
                if self._on_failure and (error := future.exception()):
                    self._failed.add(origin)
                    self._on_failure(origin, error)
                else:
                    yield future.result()

    def _place(self, batch: RecordBatch) -> None:
        """Line numbers depend on all earlier batches, so no worker can know them."""
        for outcome in batch.chunks:
            chunk, origin = outcome.chunk, outcome.chunk.block.origin
            passed = self._positions.get(origin, Position()).lines + chunk.lines_before
            batch.positions[origin] = self._positions[origin] = Position(chunk.block.end, passed + outcome.line_count)
            is_numbered = not origin.is_mid_file and chunk.block.offset < origin.skipped_from
            batch.rejects += [
                Reject(origin.name, passed + line + 1 if is_numbered else None, text, chunk.format)
                for line, text in sorted(outcome.rejects, key=lambda reject: reject[0])
            ]


def share_of_a_job(chunk: Chunk) -> float:
    """How much of a job a chunk fills, by its lines or its bytes."""
    block = chunk.block
    return 1 if block.table else max(block.line_estimate / _JOB_LINES, len(block.data) / _JOB_BYTES)


def jobs_of(chunks: Iterable[Chunk]) -> Iterator[list[Chunk]]:
    """Groups small chunks into jobs, since each job has a fixed cost. A chunk of columns is a job by itself."""
    job: list[Chunk] = []
    fullness = 0.0
    for chunk in chunks:
        if job and chunk.block.table:
            yield job
            job, fullness = [], 0
        job.append(chunk)
        if (fullness := fullness + share_of_a_job(chunk)) >= 1:
            yield job
            job, fullness = [], 0
    if job:
        yield job
