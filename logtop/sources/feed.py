"""What `watch` needs of a source that may never end."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol

from logtop.client.notices import Notice, Topic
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
    #: Those that hold right now, such as "waiting for access.log to appear".
    notices: tuple[Notice, ...] = ()
    #: Some input is being followed, or has a writer.
    is_live: bool = True
    #: Rotations from before the watch that could be read too.
    older_files: int = 0


class Feed(Protocol):
    """Text that arrives over time."""

    def poll(self) -> list[Block]:
        """The next whole lines, about one block's worth at most. Never waits."""

    def status(self) -> FeedStatus: ...

    def close(self) -> None: ...


class OneRound:
    """A feed that would go on for ever, until it has first caught up."""

    def __init__(self, feed: Feed) -> None:
        self._feed = feed

    def poll(self) -> list[Block]:
        return [] if self.status().ended else self._feed.poll()

    def status(self) -> FeedStatus:
        status = self._feed.status()
        return replace(status, ended=not status.backlog)

    def close(self) -> None:
        self._feed.close()


class Feeds:
    """Several feeds as one. One that fails has ended, and the others go on. `notices` are from before they began."""

    def __init__(self, feeds: Sequence[Feed], notices: Sequence[Notice] = ()) -> None:
        self._feeds, self._notices = list(feeds), list(notices)

    def poll(self) -> list[Block]:
        blocks = []
        for feed in list(self._feeds):
            try:
                blocks += feed.poll()
            except Exception as error:
                self._notices.append(Notice(Topic.FAILURE, str(explained(error))))
                self._feeds.remove(feed)
                feed.close()
        return blocks

    def status(self) -> FeedStatus:
        statuses = [feed.status() for feed in self._feeds]
        return FeedStatus(
            sum(status.backlog for status in statuses),
            sum(status.consumed for status in statuses),
            all(status.ended for status in statuses),
            (*self._notices, *(notice for status in statuses for notice in status.notices)),
            any(status.is_live for status in statuses),
            sum(status.older_files for status in statuses),
        )

    def close(self) -> None:
        for feed in self._feeds:
            feed.close()
