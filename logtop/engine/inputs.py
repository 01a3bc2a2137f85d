"""The feed for a watch's paths."""

import os
import stat
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

from logtop.engine.pace import PollTimer
from logtop.errors import InputError
from logtop.sources.feed import Feed, Feeds, OneRound
from logtop.sources.follow.follower import Follower
from logtop.sources.follow.tracker import CheckpointTracker
from logtop.sources.listing import list_inputs
from logtop.sources.paths import STDIN, STDIN_NAME, Input, is_url
from logtop.sources.pipe import PipeFeed, fifo_writers, pipe_input
from logtop.sources.schemes import source_of


class Inputs:
    """Opens a watch's paths as one `feed`. Files are followed; pipes and immutable files are read once.

    With `is_one_off`, the feed ends once it has read what is there. An unknown scheme is a UsageError.
    """

    def __init__(
        self,
        paths: Sequence[str],
        encoding: str,
        tail_lines: int | None,
        stdin: int = 0,
        tracker: CheckpointTracker | None = None,
        *,
        is_one_off: bool = False,
    ) -> None:
        self.paths = paths
        pipes = [path for path in dict.fromkeys(paths) if is_pipe(path)]
        files = [path for path in paths if path not in pipes and not source_of(path).is_immutable]
        immutable = list_inputs(path for path in paths if source_of(path).is_immutable)
        self.has_pipes = bool(pipes)
        self._files, self._immutable = files, immutable.inputs
        self.follower = Follower(files, encoding, tail_lines, tracker=tracker) if files else None
        self.pace = PollTimer(self.follower)
        feeds: list[Feed] = [OneRound(self.follower) if is_one_off else self.follower] if self.follower else []
        for path in pipes:
            opener: Callable[[], int] = (lambda: stdin) if path == STDIN else partial(os.open, path, os.O_RDONLY)
            name = STDIN_NAME if path == STDIN else path
            writers = fifo_writers(path) if _is_fifo(path) and not is_one_off else [pipe_input(name, opener)]
            feeds.append(PipeFeed(name, writers, encoding, self.pace.announce))
        unread = list((tracker or CheckpointTracker()).unread_immutable_files(immutable.inputs))
        for source in dict.fromkeys(source_of(item.name) for item in unread):
            items = [item for item in unread if source_of(item.name) is source]
            feeds.append(PipeFeed(f"reading from {source.name}", items, encoding, self.pace.announce))
        self.feed = Feeds(feeds, immutable.notices)

    def files_at_start(self) -> list[Input]:
        """Lists the files that can be listed now. What is wrong with the others is said once they are followed."""
        files = list(self._immutable)
        for path in self._files:
            with suppress(InputError):
                files += list_inputs([path]).inputs
        return files

    def to_read_again(self, *, is_stored: bool) -> tuple[list[str], bool]:
        """Returns the paths that a batch run would need for the same lines, and whether some lines are in none."""
        if is_stored:  # the store holds them all, or gets them from the logs
            return [path for path in self.paths if not is_pipe(path)], False
        rotated, is_some_lost = self.follower.other_files if self.follower else ([], False)
        return [*self.paths, *rotated], is_some_lost

    def close(self) -> None:
        """Stops reading, and closes all files."""
        self.pace.close()
        self.feed.close()


def _is_fifo(path: str) -> bool:
    """A pipe with a name, which one writer after another can open; unlike the /dev/fd/63 of `<(…)`."""
    return path != STDIN and not path.startswith(("/dev/", "/proc/")) and stat.S_ISFIFO(os.stat(path).st_mode)


def is_pipe(path: str) -> bool:
    """Tells whether a path is standard input, a pipe or a device, and so can be read only once."""
    if path == STDIN or is_url(path):
        return path == STDIN
    try:
        mode = os.stat(path).st_mode
    except (OSError, ValueError):
        return False
    return stat.S_ISFIFO(mode) or stat.S_ISCHR(mode)
