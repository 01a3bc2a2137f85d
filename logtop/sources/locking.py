"""The lock on what the threads of a watch share: the checkpoints, and the state of the files that they follow."""

import threading
from collections.abc import Iterator
from contextlib import ContextDecorator, contextmanager


class _YieldingLock(ContextDecorator):
    """A reentrant lock that is given up while its holder waits for the network, so a slow host holds up no other."""

    def __init__(self) -> None:
        self._lock, self._own = threading.Lock(), threading.local()

    def __enter__(self) -> None:
        if not (depth := getattr(self._own, "depth", 0)):
            self._lock.acquire()
        self._own.depth = depth + 1

    def __exit__(self, *error: object) -> None:
        self._own.depth -= 1
        if not self._own.depth:
            self._lock.release()

    @contextmanager
    def released(self) -> Iterator[None]:
        """Lets other threads have the lock for a while, if this one holds it."""
        if is_held := getattr(self._own, "depth", 0):
            self._lock.release()
        try:
            yield
        finally:
            if is_held:
                self._lock.acquire()


TRACKING = _YieldingLock()
