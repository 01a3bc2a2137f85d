"""The ways in which an attempt to deliver an event fails."""

from enum import Enum, auto


class FailureKind(Enum):
    #: The destination takes nothing just now.
    UNAVAILABLE = auto()
    #: It may be this event or the destination that is at fault, and it may pass, as a 404 does after a deploy.
    REFUSED = auto()
    #: This event will most likely fail again.
    INVALID = auto()


class DeliveryError(Exception):
    """An attempt failed. The destination has asked for no other in the next `retry_after` seconds.

    A URL is a secret, so `reason` never holds one, nor a library's or a server's words, which may quote it.
    """

    def __init__(self, reason: str, kind: FailureKind = FailureKind.UNAVAILABLE, retry_after: float = 0) -> None:
        super().__init__(reason)
        self.kind, self.retry_after = kind, retry_after
