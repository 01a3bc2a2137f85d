"""The base of the feeds that must wait for their lines, and so read on a thread of their own."""

from abc import abstractmethod
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import replace
from threading import Condition, Event, Thread

from typing_extensions import override

from logtop.sources.blocks import BLOCK_SIZE, Block
from logtop.sources.feed import Feed, FeedStatus

#: In bytes: how much text shows that the reading is behind, and what each block counts for besides its text.
_BEHIND, _BLOCK_COST = 1 << 20, 4096
_MOST_WAITING = 3 * BLOCK_SIZE


class BackOff:
    """The pauses between tries at something that keeps failing. They double, from a second up to `longest` seconds."""

    def __init__(self, longest: float) -> None:
        self._longest, self._next = longest, 1.0

    def next(self) -> float:
        """Returns the seconds to wait after one more failure."""
        pause, self._next = self._next, min(self._longest, 2 * self._next)
        return pause

    def reset(self) -> None:
        """Begins again with a short pause."""
        self._next = 1.0


class BackgroundFeed(Feed):
    """Runs `_blocks` on a thread, and keeps what it yields for `poll`. An error in it is raised there, in its turn.

    The thread calls `on_data` when there is something to poll. It waits while `most_waiting` bytes are not yet polled.
    """

    def __init__(self, on_data: Callable[[], None], status: FeedStatus, most_waiting: int = 0) -> None:
        self._on_data, self._most_waiting = on_data, most_waiting or _MOST_WAITING
        #: How the thread's own reading stands. It is set after the blocks that it speaks of are yielded.
        self._status = status
        self._queue: deque[Block | Exception | None] = deque()
        self._waiting, self._was_polled, self._closed = 0, Condition(), Event()
        self._has_ended, self._is_loading = False, bool(status.backlog)
        Thread(target=self._run, daemon=True).start()

    @abstractmethod
    def _blocks(self) -> Iterator[Block]:
        """Yields blocks as they come. If it returns, the feed has ended."""

    @override
    def poll(self) -> list[Block]:
        blocks: list[Block] = []
        with self._was_polled:
            least_left = self._waiting - 2 * BLOCK_SIZE
            while self._queue and self._waiting > least_left and isinstance(block := self._queue[0], Block):
                blocks.append(block)
                self._queue.popleft()
                self._waiting -= len(block.data) + _BLOCK_COST
            if self._queue and isinstance(error := self._queue[0], Exception) and not blocks:
                raise error
            self._has_ended = bool(self._queue) and self._queue[0] is None
            self._is_loading &= bool(self._status.backlog or self._waiting)
            self._was_polled.notify()
        return blocks

    @override
    def status(self) -> FeedStatus:
        status = self._status
        if self._has_ended:
            return replace(status, backlog=0, ended=True)
        is_behind = self._waiting > _BEHIND or self._is_loading
        return replace(status, backlog=max(status.backlog, int(is_behind)))

    @override
    def close(self) -> None:
        with self._was_polled:
            self._closed.set()
            self._was_polled.notify()

    def _wait_until_polled(self, most_left: int = 0) -> None:
        with self._was_polled:
            self._was_polled.wait_for(lambda: self._waiting <= most_left or self._closed.is_set())

    def _run(self) -> None:
        try:
            for block in self._blocks():
                if self._closed.is_set():
                    return
                with self._was_polled:
                    self._queue.append(block)
                    self._waiting += len(block.data) + _BLOCK_COST
                self._on_data()
                self._wait_until_polled(self._most_waiting)
            self._queue.append(None)
        except Exception as error:  # raised again in the thread that polls
            self._queue.append(error)
        self._on_data()
