"""From a feed to parsed rows, a few blocks at a time, on the pool's threads."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import Executor, Future

from aggregators.dictionary import Vocabulary
from logtop.batch import WORKERS, jobs_of
from logtop.errors import InputError
from logtop.formats.reader import ENOUGH_LINES, Piece, Reader
from logtop.options import Options
from logtop.parsing import Parsed, Parser
from logtop.sources.blocks import Origin
from logtop.sources.feed import Feed


class Intake:
    def __init__(self, feed: Feed, options: Options, pool: Executor, *, keeps_all: bool) -> None:
        self.feed, self.reader = feed, Reader(options.hints, is_patient=True)
        self._options, self._pool, self._keeps_all = options, pool, keeps_all
        self._dimensions: tuple[str, ...] | None = None
        self._running: deque[Future[Parsed]] = deque()
        self._has_caught_up = False
        self.origins: dict[int, Origin] = {}
        self._numbers: dict[Origin, int] = {}

    @property
    def is_busy(self) -> bool:
        return bool(self._running) or self.feed.status().backlog > 0

    @property
    def skipped(self) -> list[tuple[str, str]]:
        return list({origin.name: reason for origin, (reason, _) in self.reader.unrecognised.items()}.items())

    def step(self, vocabulary: Vocabulary) -> Iterator[Parsed]:
        blocks = self.feed.poll()
        pieces = [piece for block in blocks for piece in self.reader.read(block)]
        for job in jobs_of(pieces):
            if not self._keeps_all:
                self._dimensions = self._dimensions or self._options.by or job[0].format.main
            parser = Parser(self._options, vocabulary, self._dimensions)
            self._running.append(self._pool.submit(parser.parse, job, self._origin_numbers(job)))
        status = self.feed.status()
        self._refuse_unrecognised(status.backlog == 0, status.ended)
        yield from self.finish(WORKERS if status.backlog and blocks else 0)

    def finish(self, may_go_on: int = 0) -> Iterator[Parsed]:
        while len(self._running) > may_go_on or (self._running and self._running[0].done()):
            yield self._running.popleft().result()

    def _origin_numbers(self, job: list[Piece]) -> list[int]:
        if not self._keeps_all:
            return []
        for piece in job:
            self.origins[self._numbers.setdefault(piece.block.origin, len(self._numbers))] = piece.block.origin
        return [self._numbers[piece.block.origin] for piece in job]

    def _refuse_unrecognised(self, is_caught_up: bool, has_ended: bool) -> None:
        """A file is judged by what it held at the start, and a pipe when it ends."""
        is_first_time, self._has_caught_up = not self._has_caught_up, self._has_caught_up or is_caught_up
        for origin, (reason, lines) in self.reader.unrecognised.items():
            is_evident = is_caught_up or lines >= ENOUGH_LINES
            if origin.required and (has_ended or (is_first_time and is_evident and not origin.is_pipe)):
                raise InputError(f"{origin.name}: {reason}")
