"""`--verbose`: shows the records of Python's `logging` on stderr."""

import logging
import os
import sys
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from typing_extensions import override

from logtop.cli import output

_LOGGER = logging.getLogger("logtop")
_MOST_HELD_BACK = 1000


class _Handler(logging.Handler):
    """Writes each record as one line, in which log text cannot command the terminal."""

    def __init__(self) -> None:
        super().__init__()
        self.setFormatter(logging.Formatter("%(asctime)s.%(msecs)03d", "%H:%M:%S"))
        self.write: Callable[[str], None] = lambda line: print(line, file=sys.stderr, flush=True)

    @override
    def emit(self, record: logging.LogRecord) -> None:
        from logtop.client.display import visible  # it imports Polars, whose threads must not start before the command

        message = (output.mask or str)(record.getMessage())
        with suppress(OSError):
            self.write(f"logtop: {self.format(record)} {visible(message)}")


_HANDLER = _Handler()


@contextmanager
def shown() -> Iterator[None]:
    """Shows what logtop does. Other libraries' records stay hidden, since they may quote a secret URL."""
    level = _LOGGER.level
    _LOGGER.setLevel(logging.INFO)
    _LOGGER.addHandler(_HANDLER)
    try:
        yield
    finally:
        _LOGGER.removeHandler(_HANDLER)
        _LOGGER.setLevel(level)


@contextmanager
def beside_the_dashboard(stderr: int) -> Iterator[None]:
    """Sends the lines to this descriptor. If that is a terminal, the last of them wait until the dashboard closes."""
    write, held = _HANDLER.write, deque[str](maxlen=_MOST_HELD_BACK)

    def hold_or_write(line: str) -> None:
        if os.isatty(stderr):
            held.append(line)
        else:
            os.write(stderr, f"{line}\n".encode(errors="backslashreplace"))

    _HANDLER.write = hold_or_write
    try:
        yield
    finally:
        _HANDLER.write = write
        for line in list(held):
            write(line)
