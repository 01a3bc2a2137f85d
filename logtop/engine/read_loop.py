"""The one loop that turns text and stored requests into batches of rows, for batch runs, watches and Spark's tasks."""

import logging
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple
from weakref import WeakKeyDictionary

from aggregators.columns.dictionaries import Dictionaries
from aggregators.columns.rows import Rows
from logtop.client.notices import Notice, Topic, about
from logtop.engine.plan import Plan, SelectedBatch
from logtop.engine.store_snapshot import StoreSnapshot
from logtop.engine.text_inputs import FeedInput, TextInput
from logtop.errors import InputError, explained
from logtop.formats.base import Format
from logtop.formats.reader import Chunk, Reader
from logtop.parse.batches import RecordBatch
from logtop.parse.parser import Parser
from logtop.parse.pipeline import Pipeline
from logtop.sources.blocks import Origin
from logtop.sources.feed import FeedStatus
from logtop.store.parts import Part

if TYPE_CHECKING:  # a plain batch run need not wait for these imports
    from logtop.duplicates.filter import DuplicateFilter
    from logtop.engine.recording import Recording

_log = logging.getLogger(__name__)
#: What a job in the pool returns: its batch, the selected rows, and the result of `work`.
_Done = tuple[RecordBatch, tuple[SelectedBatch, object]]


class Loaded(NamedTuple):
    """One batch as the loop hands it out."""

    batch: RecordBatch
    selected: SelectedBatch
    #: What the loop's `work` made of the two.
    result: Any


class ReadLoop:
    """Reads a store's parts and some text in a pool of threads, and hands out their batches in order.

    The first requests complete the `plan`. With `duplicates`, text loses the requests that are already counted. With
    a `recording`, the rest is added to a store. One thread drives it. Its methods raise InputError or UsageError.
    """

    def __init__(
        self,
        plan: Plan,
        pool: Executor,
        text: TextInput | None = None,
        stored: StoreSnapshot | None = None,
        duplicates: "DuplicateFilter | None" = None,
        recording: "Recording | None" = None,
    ) -> None:
        self.plan = self._first_plan = stored.settle(plan) if stored and not plan.is_settled else plan
        self.pool, self.stored = pool, stored
        self._text, self._duplicates, self._recording = text, duplicates, recording
        #: The stored parts that are still to be read, in order. The caller may change them between steps.
        self.parts = deque(stored.parts if stored else ())
        #: Runs in the pool, on each batch and its selected rows.
        self.work: Callable[[RecordBatch, Rows], object] = lambda batch, rows: None
        #: Is shown each batch of text as it was parsed, before any of it is saved.
        self.on_parsed: Callable[[RecordBatch], None] = lambda batch: None
        #: Each origin and its latest format, by the number that its rows have in the column `origin`.
        self.origins: dict[int, tuple[Origin, Format]] = {}
        # A watch goes on without an input that cannot be parsed, where a batch run must fail.
        self._is_watch = isinstance(text, FeedInput)
        self._pipeline = Pipeline[tuple[SelectedBatch, object]](pool, self._give_up if self._is_watch else None)
        self._parser: Parser | None = None
        self._polled: list[Chunk] = []
        self._formats: WeakKeyDictionary[Origin, str] = WeakKeyDictionary()
        self._parts_in_work: deque[Part] = deque()
        self._stored_bytes_read = 0
        self._failures: list[Notice] = []

    @property
    def is_reading_parts(self) -> bool:
        """Whether some stored part has yet to be handed out."""
        return bool(self.parts or self._parts_in_work)

    @property
    def status(self) -> FeedStatus:
        """How the reading stands, with text and stored parts taken together."""
        status = self._text_status
        backlog = status.backlog + sum(part.size for part in (*self.parts, *self._parts_in_work))
        return replace(status, backlog=backlog, consumed=status.consumed + self._stored_bytes_read)

    @property
    def is_busy(self) -> bool:
        """Whether more can be handed out without waiting for new lines."""
        return self._pipeline.is_busy or self.is_reading_parts or self._text_status.backlog > 0

    @property
    def notices(self) -> list[Notice]:
        """All that the user must be told about the reading so far."""
        stages = (self._text, self._duplicates, self._recording, self.stored)
        return [*self._failures, *(notice for stage in stages if stage for notice in stage.notices)]

    def add_parts(self, parts: Sequence[Part]) -> None:
        """Has more stored parts read, which the store has gained since it was opened."""
        self.parts += parts
        if self.stored and not self.plan.is_settled:
            self.plan = self._first_plan = replace(self.stored, parts=parts).settle(self.plan)

    def settle(self) -> None:
        """Reads the first text, so that the plan is complete before anything is counted."""
        self._polled = self._poll()

    def run(self, dictionaries: Dictionaries) -> Iterator[Loaded]:
        """Reads inputs that have an end, to that end."""
        yield from self.step(dictionaries)
        while self.is_busy:
            yield from self.step(dictionaries)

    def step(self, dictionaries: Dictionaries, horizon: int | None = None) -> Iterator[Loaded]:
        """Reads on a little. Stored requests from before the Unix time `horizon` come out as filtered."""
        dictionaries.own_sites = self.plan.options.sites or ()
        yield from self._handed_out(self._read_parts(dictionaries, horizon))
        if self.parts and not self._recording:
            return  # with no store to add to, new lines are compared with the rows handed out, so those come first
        try:
            yield from self._read_text(dictionaries)
        except InputError:
            if self._recording:
                yield from self.save()  # the lines that a pipe gave before it failed cannot be read again
            raise
        if self._recording and self._recording.is_due(is_behind=self._text_status.is_behind):
            yield from self.drain()
            self._recording.save_or_wait(self._text_status)

    def drain(self) -> Iterator[Loaded]:
        """Hands out all the batches that are being worked on."""
        return self._handed_out(self._pipeline.drain())

    def save(self) -> Iterator[Loaded]:
        """Hands out the same, and saves everything that has been read, if there is a store to add to."""
        yield from self.drain()
        if self._recording:
            self._recording.save(self._text_status)

    @property
    def _text_status(self) -> FeedStatus:
        return self._text.status if self._text else FeedStatus(ended=True)

    def _read_parts(self, dictionaries: Dictionaries, horizon: int | None) -> Iterator[_Done]:
        def read(stored: StoreSnapshot, part: Part) -> _Done:
            batch, selected = stored.read(part, self.plan, dictionaries, horizon)
            return batch, (selected, self.work(batch, selected.rows))

        while self.stored and self.parts and not self._pipeline.is_full:
            self._parts_in_work.append(part := self.parts.popleft())
            self._pipeline.submit(partial(read, self.stored, part))
        return self._pipeline.make_room()

    def _read_text(self, dictionaries: Dictionaries) -> Iterator[Loaded]:
        chunks, self._polled = self._polled or self._poll(), []
        status = self._text_status
        if chunks and (parser := self._parser):
            dictionaries.own_sites = self.plan.options.sites or ()
            plan = self.plan

            def parse(job: list[Chunk]) -> _Done:
                selected = plan.select(batch := parser.parse(job, dictionaries))
                return batch, (selected, self.work(batch, selected.rows))

            yield from self._handed_out(self._pipeline.feed(chunks, parse))
        if not (chunks and status.backlog) and not self.parts:
            yield from self.drain()
        if dictionaries.long_keys.is_exceeded and self._failures:  # all inputs share the limit, so none can go on
            raise InputError(self._failures[0].text)
        if self._text and status.ended and not self._pipeline.is_busy:
            self._raise_failures(self._text.reader)

    def _poll(self) -> list[Chunk]:
        if not (text := self._text):
            return []
        kind, chunks = text.reader.kind, text.poll()
        if text.reader.kind != kind:  # requests have taken the place of an earlier count's results
            self._parser = None
        locates_lines = self._is_watch and self.plan.is_open_ended
        if chunks and not self._parser:
            self.plan = self._first_plan if self._first_plan.is_settled else self._first_plan.settled_by(chunks[0])
            self._parser = Parser(text.reader.hints, self.plan.wants, locates_lines=locates_lines)
        for chunk in chunks:
            origin = chunk.block.origin
            if self._formats.get(origin) != chunk.format.name:
                self._formats[origin] = chunk.format.name
                _log.info("reading %s as %s, from byte %d", origin.name, chunk.format.name, chunk.block.offset)
            if locates_lines:
                self.origins[origin.number] = origin, chunk.format
        return chunks

    def _handed_out(self, done: Iterator[_Done]) -> Iterator[Loaded]:
        for batch, (selected, result) in done:
            if selected.is_stored:
                self._stored_bytes_read += self._parts_in_work.popleft().size
                yield Loaded(batch, selected, result)
                continue
            self.on_parsed(batch)
            if self._duplicates and self._parser:
                new = self._duplicates.apply(batch, partial(self._parser.parse, dictionaries=batch.rows.dictionaries))
                if new is not batch:
                    batch, selected = new, self.plan.select(new)
                    result = self.work(batch, selected.rows)
            if self._recording:
                self._recording.recorder.add(batch)
            yield Loaded(batch, selected, result)

    def _give_up(self, origin: Origin, error: BaseException) -> None:
        self._failures.append(Notice(Topic.FAILURE, f"{origin.name}: {explained(error)}"))

    def _raise_failures(self, reader: Reader) -> None:
        """Only after the last lines have been counted, so that one input's fault does not cost the others theirs."""
        if failures := about(self.notices, Topic.FAILURE):
            raise InputError(failures[0].text, failures[0].excerpt)
        for origin in reader.refusals:
            if origin.required:
                reader.insist_on(origin)
