"""The results of change detection: episodes, their causes, and the messages and marks that go with them."""

from dataclasses import dataclass, field
from typing import Literal

from aggregators.query.conditions import Condition

ChangeKind = Literal["5xx", "4xx", "surge", "drop", "slow"]
#: How much one request of each kind of episode counts as harm. A failed or lost request is the worst.
_GRAVITY = {"5xx": 1, "drop": 1, "slow": 0.5, "4xx": 0.25, "surge": 0.05}
#: Most requests with these statuses are connections that a browser opened and never used.
_IDLE_STATUSES, _IDLE_GRAVITY = ("400", "408"), 0.02
LATELY = 300
#: The dimensions that say who sent a request.
ADDRESSES, CLIENTS = ("ip", "network", "asn"), ("ip", "network", "asn", "agent", "crawler")


@dataclass(frozen=True)
class Cause:
    """A key that accounts for much of an episode."""

    dimension: str
    key: str | None
    #: Its part of the rise or fall.
    share: float
    #: Its part of the requests in a quiet time.
    usual: float = 0


@dataclass(frozen=True)
class Message:
    """The lines of an error log that say the same thing, in some stretch of time."""

    text: str
    level: str
    count: int
    #: The Unix times of the first line and the last.
    first: int
    last: int


@dataclass(frozen=True)
class Mark:
    """A note that the user has put on a moment, such as a deploy."""

    time: int
    text: str


@dataclass(frozen=True)
class Episode:
    """One unbroken stretch of trouble: what it was, when, and its likely causes."""

    kind: ChangeKind
    #: The one key that it was seen in, as a dimension and its key; None for all traffic.
    scope: tuple[str, str] | None
    start: int
    #: None if it lasts to the end of the log.
    end: int | None
    #: A share of the scope's requests; for a surge or a drop, requests per second. None if it was never otherwise.
    usual: float | None
    level: float
    #: How many more requests than usual failed, were slow or came, or how many fewer came.
    excess: int
    #: Selects its kind of request, in any key and at any time.
    conditions: tuple[Condition, ...] = ()
    #: The strongest first.
    causes: tuple[Cause, ...] = ()
    #: The status that most of its errors had.
    status: str | None = None
    #: If it is slow: the median duration in a quiet stretch, and in the episode.
    medians: tuple[int, int] | None = None
    #: If it is a share and is still going on: the share in the last LATELY seconds.
    latest: float | None = None
    #: It is a server that fell silent, and others got its traffic.
    is_taken_over: bool = False
    #: Chance could explain it. It is never reported, but its cause is worth a closer look.
    is_doubtful: bool = False
    #: It is a surge with no sharp start, and `usual` is the most that the same hours have had on other days.
    is_gradual: bool = False
    #: The log has many runs of 4xx of its size. It is reported only if its client keeps coming back.
    is_common: bool = False
    #: The other episodes that had its cause at its time, such as the 5xx that came with a scan.
    effects: tuple["Episode", ...] = ()
    #: If it keeps coming back: the cause that it has each time, and the earlier times, the oldest first.
    recurring: Cause | None = None
    earlier: tuple["Episode", ...] = ()
    #: The messages that rose with it, the most frequent first, and the marks from just before it.
    messages: tuple[Message, ...] = ()
    marks: tuple[Mark, ...] = ()
    #: The end of the stretch that was looked at.
    seen_until: int | None = field(default=None, compare=False)

    @property
    def rank(self) -> tuple[bool, bool, float]:
        """A sort key: ongoing episodes first, then the gravest.

        Those that were always so or cost nothing come later.
        """
        return self.end is not None, self.usual is None or self.is_taken_over, -self.harm

    @property
    def harm(self) -> float:
        """Weighs the requests that it has affected, with those of its effects and its earlier times."""
        gravity = _IDLE_GRAVITY if self.status in _IDLE_STATUSES else _GRAVITY[self.kind]
        return self.excess * gravity + sum(each.harm for each in (*self.effects, *self.earlier))

    @property
    def main_causes(self) -> set[tuple[str, str | None]]:
        """The dimension and the key of each cause that explains about as much as any does."""
        most = max((cause.share for cause in self.causes), default=0)
        return {(cause.dimension, cause.key) for cause in self.causes if cause.share >= 0.8 * most}

    def is_part_of(self, other: "Episode") -> bool:
        """Whether this episode only shows, in some other key, the same problem as that greater one."""
        if self.kind == "drop" and other.kind in ("surge", "4xx"):  # the intruder has left
            return abs(self.start - (other.end or 0)) <= 300 and bool(self.main_causes & other.main_causes)
        if self.kind == "surge" and other.kind == "4xx":  # a scan is traffic too
            is_same = 3 * other.excess >= self.excess and bool(self.main_causes & other.main_causes)
        else:
            is_about = other.scope in self.main_causes if other.scope else bool(self.main_causes & other.main_causes)
            is_greater = (other.excess, other.level, other.usual or 0) > (self.excess, self.level, self.usual or 0)
            is_same = self.kind == other.kind and is_greater and is_about
        if self.end is None:
            return is_same and other.end is None and other.start <= self.start + 120
        overlap = min(self.end, other.end or self.end) - max(self.start, other.start)
        return is_same and overlap >= 0.7 * (self.end - self.start)


@dataclass(frozen=True)
class Review:
    """The episodes in a stretch of the log, and what was looked at to find them."""

    episodes: tuple[Episode, ...] = ()
    #: The stretch looked at, its end excluded, and the log's offset from UTC.
    start: int = 0
    end: int = 0
    utc_offset: int = 0
    requests: int = 0
    #: The part of that stretch that was asked about. The rest served only to learn what is usual.
    window: tuple[int, int] = (0, 0)
    #: The kinds of change that were looked for. Empty if there was too little traffic to tell what is usual.
    kinds: tuple[ChangeKind, ...] = ()
    #: Each dimension whose keys were checked one by one, and how many of them were.
    inside: tuple[tuple[str, int], ...] = ()
    #: How many bursts or lulls were passed over because this log always has them.
    routine: int = 0
    #: How many lesser episodes are not listed.
    unlisted: int = 0
