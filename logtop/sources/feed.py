"""Feeds: text that a watch reads as it arrives, and that may never end."""

from dataclasses import dataclass, replace
from typing import Protocol

from typing_extensions import override

from logtop.client.notices import HostState, Notice, Topic
from logtop.errors import explained
from logtop.sources.blocks import Block


@dataclass(frozen=True)
class FeedStatus:
    """How the reading of a feed stands."""

    #: Bytes known to be there and not yet handed out; 0 once caught up.
    backlog: int = 0
    #: Bytes handed out so far, in the same unit (as stored, so compressed for an archive).
    consumed: int = 0
    #: Nothing more can come: every input was a pipe or a one-off read, and has ended.
    ended: bool = False
    #: The notices that hold right now, such as "waiting for access.log to appear".
    notices: tuple[Notice, ...] = ()
    #: Some input is being followed, or has a writer.
    is_live: bool = True
    #: How many rotations from before the watch could be read too.
    older_files: int = 0
    #: The part of the backlog that may never clear: that of a busy pipe, or of a slow host.
    unawaited: int = 0
    #: Lines come as they are written, so that silence means no traffic. A bucket's come minutes later.
    is_prompt: bool = True
    hosts: tuple[tuple[str, HostState], ...] = ()

    @property
    def is_behind(self) -> bool:
        """Whether there is a backlog that is worth waiting for."""
        return self.backlog > self.unawaited


class Feed(Protocol):
    """Text that arrives over time."""

    def poll(self) -> list[Block]:
        """Returns the next whole lines, about one block's worth at most. It never waits for more."""

    def status(self) -> FeedStatus:
        """Says how far the reading has got, and what the user should be told."""

    def close(self) -> None:
        """Stops reading, and closes whatever is open."""


class OneRound(Feed):
    """Ends an endless feed as soon as it has caught up."""

    def __init__(self, feed: Feed) -> None:
        self._feed = feed

    @override
    def poll(self) -> list[Block]:
        return [] if self.status().ended else self._feed.poll()

    @override
    def status(self) -> FeedStatus:
        status = self._feed.status()
        return replace(status, ended=not status.backlog)

    @override
    def close(self) -> None:
        self._feed.close()


class Feeds(Feed):
    """Joins several feeds into one. If one fails, the others go on."""

    def __init__(self) -> None:
        self._feeds: list[Feed] = []
        self._notices: list[Notice] = []
        self._failed_hosts: dict[str, HostState] = {}

    def add(self, feed: Feed) -> None:
        """Adds one more feed."""
        self._feeds.append(feed)

    @override
    def poll(self) -> list[Block]:
        blocks = []
        for feed in list(self._feeds):
            try:
                blocks += feed.poll()
            except Exception as error:
                self._notices.append(Notice(Topic.FAILURE, str(explained(error))))
                self._failed_hosts |= {host: HostState.DOWN for host, _ in feed.status().hosts}
                self._feeds.remove(feed)
                feed.close()
        return blocks

    @override
    def status(self) -> FeedStatus:
        statuses = [feed.status() for feed in self._feeds]
        return FeedStatus(
            sum(status.backlog for status in statuses),
            sum(status.consumed for status in statuses),
            all(status.ended for status in statuses),
            (*self._notices, *dict.fromkeys(notice for status in statuses for notice in status.notices)),
            any(status.is_live for status in statuses),
            sum(status.older_files for status in statuses),
            sum(status.unawaited for status in statuses),
            any(status.is_prompt for status in statuses),
            tuple((dict(host for status in statuses for host in status.hosts) | self._failed_hosts).items()),
        )

    @override
    def close(self) -> None:
        for feed in self._feeds:
            feed.close()
