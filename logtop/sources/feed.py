"""What `watch` needs of a source that may never end."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from logtop.sources.blocks import Block


@dataclass(frozen=True)
class Gap:
    """Lines that are known to be missing from the count."""

    file: str
    reason: str


@dataclass(frozen=True)
class FeedStatus:
    #: Bytes known to be there and not yet handed out; 0 once caught up.
    backlog: int = 0
    #: Bytes handed out so far, in the same unit (as stored, so compressed for an archive).
    consumed: int = 0
    #: Nothing more can come: every input was a pipe or a one-off read, and has ended.
    ended: bool = False
    gaps: tuple[Gap, ...] = ()
    #: Sentences that hold right now, such as "waiting for access.log to appear".
    notes: tuple[str, ...] = ()
    #: For each input that has ended, a sentence that says when.
    endings: tuple[str, ...] = ()
    #: Some input is being followed, or has a writer.
    is_live: bool = True
    #: What could not be looked into, each with the reason.
    skipped: tuple[tuple[str, str], ...] = ()


class Feed(Protocol):
    def poll(self) -> list[Block]:
        """The next whole lines, about one block's worth at most. Never waits."""

    def status(self) -> FeedStatus: ...

    def close(self) -> None: ...


class Feeds:
    """Several feeds as one."""

    def __init__(self, feeds: Sequence[Feed]) -> None:
        self._feeds = feeds

    def poll(self) -> list[Block]:
        return [block for feed in self._feeds for block in feed.poll()]

    def status(self) -> FeedStatus:
        statuses = [feed.status() for feed in self._feeds]
        return FeedStatus(
            sum(status.backlog for status in statuses),
            sum(status.consumed for status in statuses),
            all(status.ended for status in statuses),
            tuple(gap for status in statuses for gap in status.gaps),
            tuple(note for status in statuses for note in status.notes),
            tuple(ending for status in statuses for ending in status.endings),
            any(status.is_live for status in statuses),
            tuple(entry for status in statuses for entry in status.skipped),
        )

    def close(self) -> None:
        for feed in self._feeds:
            feed.close()
