"""From a feed that may never end to batches."""

from collections.abc import Callable, Iterator
from concurrent.futures import Executor

from aggregators.columns.dictionaries import Dictionaries
from aggregators.columns.rows import Rows
from logtop.client.notices import Notice, Topic, about
from logtop.duplicates.counted import Lookup, Range
from logtop.duplicates.filter import DuplicateFilter
from logtop.engine.plan import Plan, SelectedBatch
from logtop.engine.summary import Summary
from logtop.errors import InputError, explained
from logtop.formats.base import Format, Wants
from logtop.formats.reader import Chunk, Reader
from logtop.formats.values.names import gives
from logtop.parse.batches import RecordBatch
from logtop.parse.parser import Parser
from logtop.parse.pipeline import WORKERS, Pipeline
from logtop.sources.blocks import Block, Origin
from logtop.sources.feed import Feed, FeedStatus

#: Requests cannot be told apart without these, so a followed file has them read whatever the tables are.
_FOR_COMPARING = frozenset({"ip", "page", "agent"})


class Intake:
    """Reads a feed a little at a time. Its first lines settle the `plan`. Files of another `kind` are skipped."""

    def __init__(self, feed: Feed, plan: Plan, pool: Executor, kind: str | None = None) -> None:
        self.feed, self.plan, self.pool = feed, plan, pool
        #: By the number that rows have as their `origin`: it, and its latest format.
        self.origins: dict[int, tuple[Origin, Format]] = {}
        self._hints = plan.options.hints.for_a_store() if plan.is_stored else plan.options.hints
        self._reader = Reader(self._hints, kind, is_patient=True)
        self._parser: Parser | None = None
        self._pipeline = Pipeline[SelectedBatch](pool, self._give_up)
        #: Is shown all text before it is parsed.
        self.on_blocks: Callable[[list[Block]], None] = lambda blocks: None
        self.duplicates = DuplicateFilter(lambda first, last: ())
        #: No more lines will be waited for.
        self.is_stopping = False
        self._failures: list[Notice] = []
        self._has_caught_up = self._is_settled = False

    @property
    def status(self) -> FeedStatus:
        return self.feed.status()

    @property
    def is_busy(self) -> bool:
        return self._pipeline.is_busy or self.status.backlog > 0

    @property
    def notices(self) -> list[Notice]:
        return [*self._failures, *self.feed.status().notices, *self._reader.notices, *self.duplicates.notices]

    def compare_with(self, lookup: Lookup, removed: Callable[[Origin], Range | None]) -> None:
        """Says where the requests that have come out of it are kept, as `DuplicateFilter` takes that."""
        self.duplicates.lookup, self.duplicates.removed = lookup, removed

    def head_start(self, dictionaries: Dictionaries) -> tuple[Summary, Iterator[Rows]] | None:
        """Once, before the first step: what has been counted already, if anything, and the rows of that."""
        return None

    def step(
        self, dictionaries: Dictionaries, horizon: int | None = None
    ) -> Iterator[tuple[RecordBatch, SelectedBatch]]:
        """Rows from before the Unix time `horizon` are of no use.

        Raises InputError if a file named at the start is unusable, or if inputs have failed and none is left.
        """
        blocks, status, kind = self.feed.poll(), self.feed.status(), self._reader.kind
        self.on_blocks(blocks)
        chunks = [chunk for block in blocks for chunk in self._reader.read(block)]
        chunks += self._reader.release(is_last=status.ended or self.is_stopping)
        chunks += self._reader.finish() if status.ended else []
        if self._reader.kind != kind:
            chunks, self._parser = [chunk for chunk in chunks if chunk.block.origin not in self._reader.refusals], None
        if chunks and not self._parser:
            self.plan = self.plan if self._is_settled else self.plan.settled_by(chunks[0])
            dictionaries.own_sites = self.plan.options.sites or ()
            self._parser = Parser(
                self._hints, self._wants(chunks[0].block.origin), locates_lines=self.plan.is_open_ended
            )
        self._judge_refusals(is_caught_up=not status.backlog)
        for chunk in chunks if self.plan.is_open_ended else ():
            self.origins[chunk.block.origin.number] = chunk.block.origin, chunk.format
        parser, plan = self._parser, self.plan

        def work(job: list[Chunk]) -> tuple[RecordBatch, SelectedBatch]:
            assert parser
            batch = parser.parse(job, dictionaries)
            return batch, plan.select(batch)

        yield from map(self._without_duplicates, self._pipeline.feed(chunks, work))
        yield from map(self._without_duplicates, self._pipeline.drain(WORKERS if status.backlog and blocks else 0))
        if dictionaries.long_keys.is_exceeded and self._failures:  # all inputs share the limit, so none can go on
            raise InputError(self._failures[0].text)
        if status.ended:
            self._judge_ending()

    def drain(self) -> Iterator[tuple[RecordBatch, SelectedBatch]]:
        return map(self._without_duplicates, self._pipeline.drain())

    def save(self) -> Iterator[tuple[RecordBatch, SelectedBatch]]:
        """Finishes with all that has been read."""
        return self.drain()

    def _wants(self, first: Origin) -> Wants:
        if first.is_pipe:
            return self.plan.wants
        return lambda name: self.plan.wants(name) or not _FOR_COMPARING.isdisjoint(gives(name))

    def _without_duplicates(self, parsed: tuple[RecordBatch, SelectedBatch]) -> tuple[RecordBatch, SelectedBatch]:
        batch, parser = parsed[0], self._parser
        assert parser
        new = self.duplicates.apply(batch, lambda chunks: parser.parse(chunks, batch.rows.dictionaries))
        return parsed if new is batch else (new, self.plan.select(new))

    def _give_up(self, origin: Origin, error: BaseException) -> None:
        self._failures.append(Notice(Topic.FAILURE, f"{origin.name}: {explained(error)}"))

    def _judge_refusals(self, *, is_caught_up: bool) -> None:
        """A file is judged by what it held at the start. A pipe may yet bring requests, so it has until its end."""
        is_at_start, self._has_caught_up = not self._has_caught_up, self._has_caught_up or is_caught_up
        for origin, refusal in self._reader.refusals.items():
            is_due = is_at_start and (is_caught_up or refusal.is_evident) and not origin.is_pipe
            is_hopeless = origin.is_pipe and self._reader.has_abandoned(origin) and not self._parser
            if origin.required and (is_due or is_hopeless):
                self._reader.insist_on(origin)

    def _judge_ending(self) -> None:
        """Only after the last lines have been counted, so that one input's fault does not cost the others theirs."""
        if failures := about(self.notices, Topic.FAILURE):
            raise InputError(failures[0].text, failures[0].excerpt)
        for origin in self._reader.refusals:
            if origin.required:
                self._reader.insist_on(origin)
