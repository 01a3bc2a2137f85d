"""What `watch` needs of a source that may never end."""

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


class Feed(Protocol):
    def poll(self) -> list[Block]:
        """The next whole lines, about one block's worth at most. Never waits."""

    def status(self) -> FeedStatus: ...

    def close(self) -> None: ...
