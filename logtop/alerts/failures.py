"""The ways in which an attempt to deliver an event fails."""

from enum import Enum, auto


class FailureKind(Enum):
    """Why a delivery failed, which decides whether and when it is tried again."""

    #: The destination is down or busy.
    UNAVAILABLE = auto()
    #: Either the event or the destination is at fault. It may be temporary, as a 404 during a deploy is.
    REFUSED = auto()
    #: This event will most likely fail again.
    INVALID = auto()


class DeliveryError(Exception):
    """An attempt to deliver an event failed. The next must wait at least `retry_after` seconds.

    A URL is a secret, so `reason` never includes one, nor a library's or a server's message, which may quote it.
    """

    def __init__(self, reason: str, kind: FailureKind = FailureKind.UNAVAILABLE, retry_after: float = 0) -> None:
        super().__init__(reason)
        self.kind, self.retry_after = kind, retry_after
