"""The feed for a watch's inputs."""

import os
import stat
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial

from logtop.client.notices import HostState
from logtop.engine.pace import PollTimer
from logtop.errors import InputError
from logtop.sources.feed import Feed, Feeds, OneRound
from logtop.sources.follow.follower import Follower
from logtop.sources.follow.remote import RemoteFollower
from logtop.sources.follow.tracker import CheckpointTracker
from logtop.sources.immutable import ImmutableFeed
from logtop.sources.listing import list_inputs
from logtop.sources.locations import Location, locations_of
from logtop.sources.naming import SourceNames, host_of
from logtop.sources.paths import STDIN, STDIN_NAME, Input, is_url, split_url
from logtop.sources.pipe import PipeFeed, fifo_writers, pipe_input
from logtop.sources.schemes import source_of
from logtop.sources.source import ObjectStore


class Inputs:
    """Opens a watch's inputs as one `feed`. Nothing here waits for another machine. Raises UsageError or InputError.

    With `is_one_off`, the feed ends once it has read what is there. Objects in a bucket that are dated before the Unix
    time that `since` gives are not read.
    """

    def __init__(
        self,
        paths: Iterable[str | Location],
        encoding: str,
        tail_lines: int | None,
        stdin: int = 0,
        tracker: CheckpointTracker | None = None,
        *,
        is_one_off: bool = False,
        since: Callable[[], float | None] = lambda: None,
    ) -> None:
        self.locations = locations_of(paths)
        self._encoding, self._is_one_off, self._tracker = encoding, is_one_off, tracker or CheckpointTracker()
        self.pace = PollTimer()
        #: Each follower, and the name that the user gave its files.
        self.followers: dict[Follower, str] = {}
        self._streams = [each for each in self.locations if each.is_stream]
        self.has_pipes = any(each.is_pipe for each in self._streams)
        groups = defaultdict[tuple[str, str], list[Location]](list)
        for each in self.locations:
            if each not in self._streams:
                groups[split_url(each.path)[0], each.name].append(each)
        self.feed = Feeds()
        try:
            for each in self._streams:
                self.feed.add(self._stream_feed(each, stdin))
            for group in groups.values():
                names = SourceNames(has_other_inputs=len(groups) + len(self._streams) > 1)
                self.feed.add(self._file_feed(group, names, tail_lines, since))
        except BaseException:
            self.close()
            raise

    def files_at_start(self) -> list[Input]:
        """Lists the local and HDFS files that can be listed now. What is wrong with the others is said later."""
        files = []
        for each in self.locations:
            if (
                each not in self._streams
                and not host_of(each.path)
                and not isinstance(source_of(each.path), ObjectStore)
            ):
                with suppress(InputError):
                    files += list_inputs([each]).inputs
        return files

    def to_read_again(self, *, is_stored: bool) -> tuple[list[Location], bool]:
        """Returns the inputs that another run would need for the same lines, and whether some lines are in none."""
        if is_stored:  # the store holds them all, or gets them from the logs
            return [each for each in self.locations if each not in self._streams and not is_url(each.path)], False
        locations, is_some_lost = list(self.locations), False
        for follower, name in self.followers.items():
            rotated, is_lost = follower.other_files
            locations, is_some_lost = [*locations, *(Location(path, name) for path in rotated)], is_some_lost or is_lost
        # One host that cannot be reached would fail the whole run.
        down = {host for host, state in self.feed.status().hosts if state is HostState.DOWN}
        within_reach = [each for each in locations if host_of(each.path) not in down] or locations
        return within_reach, is_some_lost or within_reach != locations

    def close(self) -> None:
        """Stops reading, and closes all files."""
        self.pace.close()
        self.feed.close()

    def _stream_feed(self, location: Location, stdin: int) -> Feed:
        if location.command:
            from logtop.sources.commands import CommandFeed

            return CommandFeed(location, self._encoding, self.pace.announce, is_one_off=self._is_one_off)
        if location.is_syslog:
            from logtop.sources.syslog.feed import SyslogFeed

            return SyslogFeed(location, self._encoding, self.pace.announce, self._tracker)
        path, name = location.path, STDIN_NAME if location.path == STDIN else location.path
        opener: Callable[[], int] = (lambda: stdin) if path == STDIN else partial(os.open, path, os.O_RDONLY)
        if _is_fifo(path) and not self._is_one_off:
            writers: Iterable[Input] = (item.named(location.name) for item in fifo_writers(path))
        else:
            writers = [pipe_input(name, opener).named(location.name)]
        return PipeFeed(location.name or name, writers, self._encoding, self.pace.announce)

    def _file_feed(
        self, group: Sequence[Location], names: SourceNames, tail_lines: int | None, since: Callable[[], float | None]
    ) -> Feed:
        """The feed for some paths that have one host and one name."""
        first, announce, is_one_off = group[0], self.pace.announce, self._is_one_off
        if source_of(first.path).is_immutable:
            return ImmutableFeed(group, self._encoding, announce, self._tracker, names, since, is_one_off=is_one_off)
        paths = [each.path for each in group]
        follower = Follower(paths, self._encoding, tail_lines, tracker=self._tracker, names=first.name or names)
        self.followers[follower] = first.name
        if is_url(first.path):
            host = host_of(first.path) or split_url(first.path)[0]
            return RemoteFollower(follower, host, announce, is_one_off=is_one_off)
        self.pace.followers.append(follower)
        return OneRound(follower) if is_one_off else follower


def _is_fifo(path: str) -> bool:
    """A pipe with a name, which one writer after another can open; unlike the /dev/fd/63 of `<(…)`."""
    return path != STDIN and not path.startswith(("/dev/", "/proc/")) and stat.S_ISFIFO(os.stat(path).st_mode)
