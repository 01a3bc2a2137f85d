"""Feeds of text that is read as it comes, and only once: the base of them all, and the one for pipes."""

import fcntl
import os
import select
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain

from typing_extensions import override

from logtop.client.notices import Notice, Topic
from logtop.sources.background import BackgroundFeed
from logtop.sources.blocks import BLOCK_SIZE, Block, stream_blocks
from logtop.sources.codecs import decompress
from logtop.sources.feed import FeedStatus
from logtop.sources.paths import Input

_PIPE_READ = 1 << 20
#: A pipe is pouring while reads of this size follow each other within so many milliseconds.
_LARGE_READ, _POURING_MILLISECONDS = 4096, 1
_MOST_AT_ONCE = BLOCK_SIZE // 2
#: In seconds: how long a trickle is left to gather, and the pause between looks for a named pipe's next writer.
_GATHERING_SECONDS, _NEXT_WRITER_SECONDS = 0.02, 0.1


def _widened(descriptor: int) -> int:
    """Lets a pipe hold more, so that its writer and its reader take turns less often. Only Linux can."""
    with suppress(AttributeError, OSError):
        fcntl.fcntl(descriptor, fcntl.F_SETPIPE_SZ, _PIPE_READ)
    return descriptor


def read_pipe(descriptor: int) -> Iterator[bytes]:
    """Yields a pipe's bytes as they come. It gathers what comes close together, since each block has a fixed cost."""
    pipe = select.poll()
    pipe.register(_widened(descriptor), select.POLLIN)
    while first := os.read(descriptor, _PIPE_READ):
        parts, size = [first], len(first)
        while len(parts[-1]) >= _LARGE_READ and size < _MOST_AT_ONCE and pipe.poll(_POURING_MILLISECONDS):
            parts.append(os.read(descriptor, _PIPE_READ))
            size += len(parts[-1])
        yield b"".join(parts)
        if size < _LARGE_READ:
            time.sleep(_GATHERING_SECONDS)


def pipe_input(name: str, open_it: Callable[[], int]) -> Input:
    """Makes an input that passes on a pipe's bytes as they come, without waiting for a whole block."""
    return Input(name, None, lambda offset, step: read_pipe(open_it()))


def fifo_writers(path: str) -> Iterator[Input]:
    """Yields an input for each writer to a named pipe, one after another, for ever."""
    # Opening it again for each writer would miss one that came and went in between.
    descriptor = _widened(os.open(path, os.O_RDONLY))

    def read(first: bytes, offset: int, step: int) -> Iterator[bytes]:
        return chain([first], read_pipe(descriptor))

    while True:
        if first := os.read(descriptor, _PIPE_READ):
            yield Input(path, None, partial(read, first))
        else:
            time.sleep(_NEXT_WRITER_SECONDS)


def ending_notice(name: str, sequel: str = "") -> Notice:
    """Says that an input has just ended."""
    return Notice(Topic.ENDED, f"{name} ended at {time.strftime('%b %d %H:%M:%S')}{sequel}")


class StreamFeed(BackgroundFeed):
    """A feed whose writer may always be a little ahead, so only its lines' times show when it has caught up."""

    def __init__(self, encoding: str, on_data: Callable[[], None], status: FeedStatus | None = None) -> None:
        self._encoding = encoding
        super().__init__(on_data, status or FeedStatus())

    @override
    def status(self) -> FeedStatus:
        status = super().status()
        return replace(status, unawaited=status.backlog)

    def _blocks_of(self, item: Input) -> Iterator[Block]:
        def counted() -> Iterator[bytes]:
            for data in item.read(0, BLOCK_SIZE):
                self._status = replace(self._status, consumed=self._status.consumed + len(data))
                yield data

        return stream_blocks(item.origin(), decompress(item.name, counted()), self._encoding)


class PipeFeed(StreamFeed):
    """Reads inputs one after another. They may go on without end, unless they are a list.

    `name` is used in the notice that it has ended.
    """

    def __init__(self, name: str, inputs: Iterable[Input], encoding: str, on_data: Callable[[], None]) -> None:
        self._name, self._inputs = name, inputs
        super().__init__(encoding, on_data)

    @override
    def status(self) -> FeedStatus:
        status = super().status()
        is_early = isinstance(self._inputs, Sequence) and not status.ended  # its last lines have yet to be polled
        return replace(status, notices=(), is_live=True) if is_early else status

    @override
    def _blocks(self) -> Iterator[Block]:
        sequel = "" if isinstance(self._inputs, Sequence) else "; waiting for its next writer"
        for item in self._inputs:
            self._status = replace(self._status, notices=(), is_live=True)
            yield from self._blocks_of(item)
            self._status = replace(self._status, notices=(ending_notice(self._name, sequel),), is_live=False)
