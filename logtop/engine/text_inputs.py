"""The two ways in which text reaches the read loop: from files that are read to their end, and from a feed."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from itertools import chain

from typing_extensions import override

from logtop.client.notices import Notice
from logtop.formats.detection.sample import Hints
from logtop.formats.reader import Chunk, Reader
from logtop.parse.files import chunks_of, kind_to_read
from logtop.parse.pipeline import jobs_of, share_of_a_job
from logtop.sources.blocks import Block
from logtop.sources.feed import Feed, FeedStatus
from logtop.sources.paths import Input, Listing
from logtop.sources.prefetch import prefetched

#: Yields the chunks of a file, and tells a function how many more of its bytes are done.
ReadFile = Callable[[Input, Reader, Callable[[int], None]], Iterable[Chunk]]

_WORTH_GATHERING = 0.1


class TextInput(ABC):
    """Text that comes a few chunks at a time. The `reader` finds each chunk's format."""

    def __init__(self, reader: Reader) -> None:
        self.reader = reader

    @abstractmethod
    def poll(self) -> list[Chunk]:
        """Returns the next chunks, which may be none. Raises InputError if an input is unusable."""

    @property
    @abstractmethod
    def status(self) -> FeedStatus:
        """How much has been read, and whether more can come."""

    @property
    def notices(self) -> list[Notice]:
        """What the user must be told about the inputs, such as files that were skipped."""
        return [*self.status.notices, *self.reader.notices]


class FileInput(TextInput):
    """Chunks that have an end. A poll waits until the next ones have been read."""

    def __init__(self, reader: Reader, chunks: Iterable[Chunk], notices: Iterable[Notice] = ()) -> None:
        super().__init__(reader)
        self._jobs, self._notices = jobs_of(chunks), tuple(notices)
        self._bytes_read, self._has_ended = 0, False

    @classmethod
    def of(cls, listing: Listing, hints: Hints, read: ReadFile = chunks_of) -> "FileInput":
        """Reads files to their ends, one after another."""

        def count(size: int) -> None:
            text._bytes_read += size

        reader, inputs = Reader(hints, kind_to_read(listing.inputs, hints)), prefetched(listing.inputs)
        text = cls(reader, chain.from_iterable(read(item, reader, count) for item in inputs), listing.notices)
        return text

    @override
    def poll(self) -> list[Chunk]:
        chunks = next(self._jobs, [])
        self._has_ended = not chunks
        return chunks

    @property
    @override
    def status(self) -> FeedStatus:
        return FeedStatus(int(not self._has_ended), self._bytes_read, self._has_ended, self._notices)


class FeedInput(TextInput):
    """A feed that may never end. A poll never waits. Files that hold another `kind` of record are skipped."""

    def __init__(
        self, feed: Feed, hints: Hints, kind: str | None, on_blocks: Callable[[list[Block]], None] = lambda blocks: None
    ) -> None:
        super().__init__(Reader(hints, kind, is_patient=True))
        self._feed, self._on_blocks = feed, on_blocks
        #: Lines that are held back, in case the same request is logged again, need wait no longer.
        self.is_stopping = False
        self._has_caught_up = self._has_given_chunks = False

    @override
    def poll(self) -> list[Chunk]:
        chunks = self._poll_once()
        fullness = sum(map(share_of_a_job, chunks))
        # While it is behind, the blocks of long lines are gathered until they fill a job.
        while _WORTH_GATHERING < fullness < 1 and self._feed.status().backlog and (more := self._poll_once()):
            chunks, fullness = chunks + more, fullness + sum(map(share_of_a_job, more))
        return chunks

    def _poll_once(self) -> list[Chunk]:
        blocks, status, reader, kind = self._feed.poll(), self._feed.status(), self.reader, self.reader.kind
        self._on_blocks(blocks)
        chunks = [
            chunk for block in blocks for chunk in (reader.finish(block.origin) if block.is_end else reader.read(block))
        ]
        chunks += reader.release(is_last=status.ended or self.is_stopping)
        chunks += reader.finish() if status.ended else []
        if reader.kind != kind:
            chunks = [chunk for chunk in chunks if chunk.block.origin not in reader.refusals]
        self._has_given_chunks |= bool(chunks)
        self._check_named_inputs(is_caught_up=not status.backlog)
        return chunks

    @property
    @override
    def status(self) -> FeedStatus:
        return self._feed.status()

    def _check_named_inputs(self, *, is_caught_up: bool) -> None:
        """A file is judged by what it held at the start. A pipe may yet bring requests, so it has until its end."""
        is_at_start, self._has_caught_up = not self._has_caught_up, self._has_caught_up or is_caught_up
        for origin, refusal in self.reader.refusals.items():
            is_due = is_at_start and (is_caught_up or refusal.is_evident) and not origin.is_pipe
            is_hopeless = origin.is_pipe and self.reader.has_abandoned(origin) and not self._has_given_chunks
            if origin.required and (is_due or is_hopeless):
                self.reader.insist_on(origin)
