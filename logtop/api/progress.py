"""How a long read tells its caller how far it has got."""

from contextlib import AbstractContextManager, nullcontext
from typing import Protocol


class OnRead(Protocol):
    """Is told how many more bytes have been read, and how many there are in all if that has changed."""

    def __call__(self, size: int, total: int | None = None, /) -> None:
        """Reports that `size` more bytes have been read."""


class Progress(Protocol):
    """Shows one stage of the work, such as "Reading", for as long as its context lasts."""

    def __call__(self, title: str, total: int | None, /) -> AbstractContextManager[OnRead]:
        """Begins a stage of `total` bytes, if that is known."""


def no_progress(title: str, total: int | None) -> AbstractContextManager[OnRead]:
    """Shows nothing."""
    return nullcontext(lambda size, total=None: None)
