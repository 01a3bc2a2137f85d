"""From a feed to parsed rows, a few blocks at a time, on the pool's threads."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import Executor, Future

from aggregators.dictionary import Vocabulary
from logtop.batch import WORKERS, jobs_of
from logtop.errors import InputError
from logtop.formats.base import Format
from logtop.formats.reader import Piece, Reader
from logtop.options import Options
from logtop.parsing import Parsed, Parser
from logtop.sources.blocks import Origin
from logtop.sources.feed import Feed


class Intake:
    """Its `options` are settled by the first lines. Files of another `kind` are skipped."""

    def __init__(self, feed: Feed, options: Options, pool: Executor, kind: str | None, *, keeps_all: bool) -> None:
        self.feed, self.reader = feed, Reader(options.hints, kind, is_patient=True)
        self.options, self._pool, self._keeps_all = options, pool, keeps_all
        self._parser: Parser | None = None
        #: The latest format of each origin, by its number.
        self.formats: dict[int, Format] = {}
        self._running: deque[Future[Parsed]] = deque()
        self._has_caught_up = False
        self.origins: dict[int, Origin] = {}
        self._numbers: dict[Origin, int] = {}

    @property
    def is_busy(self) -> bool:
        return bool(self._running) or self.feed.status().backlog > 0

    @property
    def skipped(self) -> list[tuple[str, str]]:
        refused = {origin.name: refusal.reason for origin, refusal in self.reader.refusals.items()}
        return [*self.feed.status().skipped, *refused.items()]

    def step(self, vocabulary: Vocabulary) -> Iterator[Parsed]:
        blocks, status = self.feed.poll(), self.feed.status()
        pieces = [piece for block in blocks for piece in self.reader.read(block)]
        for job in jobs_of(pieces + (self.reader.finish() if status.ended else [])):
            if not self._parser:
                self.options = self.options.knowing(job[0].fields)
                self._parser = Parser(self.options, None if self._keeps_all else self.options.by or job[0].format.main)
            self._running.append(self._pool.submit(self._parser.parse, job, vocabulary, self._origin_numbers(job)))
        self._refuse_unrecognised(status.backlog == 0, status.ended)
        yield from self.finish(WORKERS if status.backlog and blocks else 0)

    def finish(self, may_go_on: int = 0) -> Iterator[Parsed]:
        while len(self._running) > may_go_on or (self._running and self._running[0].done()):
            yield self._running.popleft().result()

    def _origin_numbers(self, job: list[Piece]) -> list[int]:
        if not self._keeps_all:
            return []
        for piece in job:
            number = self._numbers.setdefault(piece.block.origin, len(self._numbers))
            self.origins[number], self.formats[number] = piece.block.origin, piece.format
        return [self._numbers[piece.block.origin] for piece in job]

    def _refuse_unrecognised(self, is_caught_up: bool, has_ended: bool) -> None:
        """A file is judged by what it held at the start, and a pipe when it ends."""
        is_first_time, self._has_caught_up = not self._has_caught_up, self._has_caught_up or is_caught_up
        for origin, refusal in self.reader.refusals.items():
            is_due = has_ended or (is_first_time and (is_caught_up or refusal.is_evident) and not origin.is_pipe)
            is_hopeless = origin.is_pipe and self.reader.has_abandoned(origin) and not self._parser
            if origin.required and refusal.is_fatal and (is_due or is_hopeless):
                raise InputError(f"{origin.name}: {refusal.reason}", refusal.excerpt)
