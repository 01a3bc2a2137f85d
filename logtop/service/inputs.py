"""The feed for a watch's paths, and the waiting between its polls."""

import os
import stat
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from threading import Event

from logtop.errors import InputError
from logtop.ingest.sources.feed import Feed, Feeds, OneRound
from logtop.ingest.sources.follow.follower import Follower
from logtop.ingest.sources.follow.waker import Waker
from logtop.ingest.sources.journal import Journal
from logtop.ingest.sources.listing import list_inputs
from logtop.ingest.sources.paths import STDIN, STDIN_NAME, Input, is_hdfs
from logtop.ingest.sources.pipe import PipeFeed, fifo_writers, pipe_input

#: Seconds between polls. On a busy log nothing shortens it, so that the cost of ticks stays small.
TICK = 0.25
#: Soon after a line, when no change on disk wakes the reader.
BRISK_TICK = 0.1
_QUIET_SECONDS = 2.0


class Inputs:
    """Files, pipes and HDFS as one `feed`. Only `interrupt` may be called from other threads.

    With `is_one_off`, the feed ends once it has read what is there.
    """

    def __init__(
        self,
        paths: Sequence[str],
        encoding: str,
        tail_lines: int | None,
        stdin: int = 0,
        journal: Journal | None = None,
        *,
        is_one_off: bool = False,
    ) -> None:
        self.paths = paths
        self._has_news, self._is_wanted = Event(), Event()
        self._waker = Waker(self._has_news.set)
        self._read_at = time.monotonic()
        pipes = [path for path in dict.fromkeys(paths) if is_pipe(path)]
        files = [path for path in paths if path not in pipes and not is_hdfs(path)]
        exports = list_inputs(filter(is_hdfs, paths))
        self.has_pipes = bool(pipes)
        self._files, self._exports = files, exports.inputs
        self.follower = Follower(files, encoding, tail_lines, journal=journal) if files else None
        feeds: list[Feed] = [OneRound(self.follower) if is_one_off else self.follower] if self.follower else []
        for path in pipes:
            opener: Callable[[], int] = (lambda: stdin) if path == STDIN else partial(os.open, path, os.O_RDONLY)
            name = STDIN_NAME if path == STDIN else path
            writers = fifo_writers(path) if _is_fifo(path) and not is_one_off else [pipe_input(name, opener)]
            feeds.append(PipeFeed(name, writers, encoding, self._has_news.set))
        if unread := list(journal.resumed(exports.inputs)) if journal else exports.inputs:
            feeds.append(PipeFeed("reading from HDFS", unread, encoding, self._has_news.set))
        self.feed = Feeds(feeds, exports.notices)

    def files_at_start(self) -> list[Input]:
        """Those that can be listed now. What is wrong with the others is said once they are followed."""
        files = list(self._exports)
        for path in self._files:
            with suppress(InputError):
                files += list_inputs([path]).inputs
        return files

    def to_read_again(self, *, is_stored: bool) -> tuple[list[str], bool]:
        """The paths that a batch run would need for the same lines, and whether some are no longer in any."""
        if is_stored:  # the store holds them all, or gets them from the logs
            return [path for path in self.paths if not is_pipe(path)], False
        rotated, is_some_lost = self.follower.other_files if self.follower else ([], False)
        return [*self.paths, *rotated], is_some_lost

    def wait(self, has_read: bool, is_behind: bool, longest: float = TICK) -> None:
        if has_read:
            self._read_at = time.monotonic()
        is_quiet = time.monotonic() - self._read_at > _QUIET_SECONDS
        self._waker.watch(self.follower.folders if self.follower and is_quiet else ())
        tick = TICK if is_quiet else BRISK_TICK
        if is_behind:
            self._has_news.wait(0 if has_read or self.follower else 0.02)
        elif has_read and not self.feed.status().ended:
            self._is_wanted.wait(longest)
        elif not has_read and self._has_news.wait(min(longest, tick)) and not self._is_wanted.is_set():
            self._is_wanted.wait(0.02)  # a neighbour's busy log must not keep us polling
        self._has_news.clear()
        self._is_wanted.clear()

    def interrupt(self) -> None:
        """Ends a wait, from any thread."""
        self._is_wanted.set()
        self._has_news.set()

    def close(self) -> None:
        self._waker.watch(())
        self.feed.close()


def _is_fifo(path: str) -> bool:
    """A pipe with a name, which one writer after another can open; unlike the /dev/fd/63 of `<(…)`."""
    return path != STDIN and not path.startswith(("/dev/", "/proc/")) and stat.S_ISFIFO(os.stat(path).st_mode)


def is_pipe(path: str) -> bool:
    if path == STDIN:
        return True
    try:
        mode = os.stat(path).st_mode
    except (OSError, ValueError):
        return False
    return stat.S_ISFIFO(mode) or stat.S_ISCHR(mode)
