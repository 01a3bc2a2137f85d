"""A feed of inputs that are read once: pipes, and the files of an immutable source."""

import fcntl
import os
import select
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain
from queue import Empty, Queue
from threading import Event, Thread

from typing_extensions import override

from logtop.client.notices import Notice, Topic
from logtop.sources.blocks import BLOCK_SIZE, Block, cut_blocks
from logtop.sources.codecs import decompress
from logtop.sources.feed import Feed, FeedStatus
from logtop.sources.paths import Input

_PIPE_READ = 1 << 20
#: A pipe is pouring while reads of this size follow each other within so many milliseconds.
_LARGE_READ, _POURING_MILLISECONDS = 4096, 1
_MOST_AT_ONCE = BLOCK_SIZE // 2
#: In bytes: how much text may wait to be polled, and how much shows that the reading is behind.
_MOST_WAITING, _BEHIND = 3 * BLOCK_SIZE, 1 << 17
_NEXT_WRITER_SECONDS = 0.1


def _widened(descriptor: int) -> int:
    """Lets a pipe hold more, so that its writer and its reader take turns less often. Only Linux can."""
    with suppress(AttributeError, OSError):
        fcntl.fcntl(descriptor, fcntl.F_SETPIPE_SZ, _PIPE_READ)
    return descriptor


def _read_what_came(descriptor: int) -> bytes:
    """Waits for some bytes. While more pour in, it takes those too, since each block has a fixed cost."""
    parts, pipe = [os.read(descriptor, _PIPE_READ)], select.poll()
    pipe.register(descriptor, select.POLLIN)
    size = len(parts[0])
    while len(parts[-1]) >= _LARGE_READ and size < _MOST_AT_ONCE and pipe.poll(_POURING_MILLISECONDS):
        parts.append(os.read(descriptor, _PIPE_READ))
        size += len(parts[-1])
    return b"".join(parts)


def pipe_input(name: str, open_it: Callable[[], int]) -> Input:
    """Makes an input that passes on a pipe's bytes as they come, without waiting for a whole block."""

    def read(offset: int, step: int) -> Iterator[bytes]:
        return iter(partial(_read_what_came, _widened(open_it())), b"")

    return Input(name, None, read)


def fifo_writers(path: str) -> Iterator[Input]:
    """Yields an input for each writer to a named pipe, one after another, for ever."""
    # Opening it again for each writer would miss one that came and went in between.
    descriptor = _widened(os.open(path, os.O_RDONLY))

    def read(first: bytes, offset: int, step: int) -> Iterator[bytes]:
        return chain([first], iter(partial(_read_what_came, descriptor), b""))

    while True:
        if first := os.read(descriptor, _PIPE_READ):
            yield Input(path, None, partial(read, first))
        else:
            time.sleep(_NEXT_WRITER_SECONDS)


class PipeFeed(Feed):
    """Reads inputs one after another, in a thread of its own. `inputs` may go on without end, unless they are a list.

    `name` is used in the notice that it has ended. The thread calls `on_data` when there is something to poll.
    """

    def __init__(self, name: str, inputs: Iterable[Input], encoding: str, on_data: Callable[[], None]) -> None:
        self._name, self._may_go_on = name, not isinstance(inputs, Sequence)
        self._size = sum(item.size or 0 for item in inputs) if isinstance(inputs, Sequence) else 0
        self._ended_at: float | None = None
        self._queue: Queue[Block | Exception | None] = Queue(128)
        #: The bytes that were read, that were put in the queue as text, and that were taken out of it.
        self._consumed = self._queued = self._taken = 0
        self._was_polled = Event()
        self._has_ended = self._is_closed = False
        Thread(target=self._read, args=(inputs, encoding, on_data), daemon=True).start()

    @override
    def poll(self) -> list[Block]:
        blocks: list[Block] = []
        size = 0
        while size < 2 * BLOCK_SIZE and not self._has_ended:
            try:
                item = self._queue.get_nowait()
            except Empty:
                break
            if isinstance(item, Exception):
                if not blocks:
                    raise item
                self._queue.put(item)  # what came before it is handed on first
                break
            if item:
                blocks.append(item)
                size += len(item.data)
            self._has_ended = item is None
        self._taken += size
        self._was_polled.set()
        return blocks

    @override
    def status(self) -> FeedStatus:
        is_behind = self._queue.qsize() > 2 or self._queued - self._taken > _BEHIND
        backlog = 0 if self._has_ended else max(self._size - self._consumed, int(is_behind))
        if not self._ended_at or not (self._has_ended or self._may_go_on):
            return FeedStatus(backlog, self._consumed, self._has_ended)
        text = f"{self._name} ended at {time.strftime('%b %d %H:%M:%S', time.localtime(self._ended_at))}"
        ending = Notice(Topic.ENDED, f"{text}; waiting for its next writer" if self._may_go_on else text)
        return FeedStatus(backlog, self._consumed, self._has_ended, (ending,), is_live=False)

    @override
    def close(self) -> None:
        self._is_closed = True

    def _read(self, inputs: Iterable[Input], encoding: str, on_data: Callable[[], None]) -> None:
        try:
            for item in inputs:
                self._ended_at = None
                for block in cut_blocks(item.origin(), decompress(item.name, self._counted(item)), encoding):
                    if self._is_closed:
                        return
                    self._queue.put(block)
                    self._queued += len(block.data)
                    on_data()
                    while self._queued - self._taken > _MOST_WAITING and self._was_polled.wait():
                        self._was_polled.clear()
                self._ended_at = time.time()
            self._queue.put(None)
        except Exception as error:  # raised again in the thread that polls
            self._queue.put(error)
        on_data()

    def _counted(self, item: Input) -> Iterator[bytes]:
        for data in item.read(0, BLOCK_SIZE):
            self._consumed += len(data)
            yield data
