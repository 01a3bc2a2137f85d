"""Follows the files of one host on a thread of its own, so that a slow or dead host holds up nothing else."""

import time
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import replace

from typing_extensions import override

from logtop.client.notices import HostState
from logtop.errors import InputError
from logtop.sources.background import BackgroundFeed
from logtop.sources.blocks import Block
from logtop.sources.feed import FeedStatus
from logtop.sources.follow.follower import Follower
from logtop.sources.listing import check_readable

#: Seconds between polls: while lines came within _QUIET_SECONDS, and after that.
_BUSY_TICK, _QUIET_TICK, _QUIET_SECONDS = 0.4, 1.0, 5.0
#: After the first so many seconds, a host is slow if it would need more than so many to catch up.
_GRACE_SECONDS, _SLOW_SECONDS = 5.0, 120.0


class RemoteFollower(BackgroundFeed):
    """Drives a follower whose files are on `host`. If it `is_one_off`, it ends once it has caught up."""

    def __init__(self, follower: Follower, host: str, on_data: Callable[[], None], *, is_one_off: bool) -> None:
        self._follower, self._host, self._is_one_off = follower, host, is_one_off
        #: When it last had nothing to read, and how many bytes it had read by then.
        self._caught_up = time.monotonic(), 0
        super().__init__(on_data, FeedStatus(backlog=1, hosts=((host, HostState.CONNECTING),)), most_waiting=1 << 20)

    @override
    def status(self) -> FeedStatus:
        status, (since, consumed) = super().status(), self._caught_up
        if status.ended:  # `conclude` may have found more gaps
            return replace(status, notices=self._follower.status().notices)
        seconds, done = time.monotonic() - since, status.consumed - consumed
        if not self._status.backlog or seconds < _GRACE_SECONDS or status.backlog * seconds < done * _SLOW_SECONDS:
            return status
        hosts = ((self._host, HostState.BEHIND),) if status.consumed else status.hosts
        return replace(status, unawaited=status.backlog, hosts=hosts)

    @override
    def _blocks(self) -> Iterator[Block]:
        read_at = 0.0
        if self._is_one_off:
            check_readable(self._follower.paths)
        with closing(follower := self._follower):
            while not self._closed.is_set():
                yield from (blocks := follower.poll())
                status, outage, now = follower.status(), follower.outage, time.monotonic()
                if outage and self._is_one_off:
                    raise InputError(outage)
                if outage or not status.backlog:
                    self._caught_up = now, status.consumed
                state = HostState.DOWN if outage else HostState.LIVE
                backlog, hosts = 0 if outage else status.backlog, ((self._host, state),)
                self._status = replace(status, backlog=backlog, is_live=not outage, hosts=hosts)
                if backlog:
                    continue
                self._wait_until_polled()  # the follower judges gaps by the times of the lines that have been parsed
                if self._is_one_off:
                    return
                read_at = now if blocks else read_at
                self._closed.wait(_BUSY_TICK if now < read_at + _QUIET_SECONDS else _QUIET_TICK)
