"""Runs `logtop serve` as a service, which must outlive its terminal."""

import io
import os
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from logtop.api.dataset import Dataset
from logtop.cli.output import tell
from logtop.serve.server import Server


class _LossyFile(io.FileIO):
    """Drops what cannot be written."""

    def write(self, data: Any) -> int:
        with suppress(OSError):
            return super().write(data) or len(data)
        return len(data)


def run_server(dataset: Dataset, address: str, title: str | None, should_stop: Callable[[], bool]) -> None:
    """Serves a dataset until it should stop, and tells its alerts and troubles on stderr."""
    # A service manager takes death by SIGHUP for a clean exit, and would not start it again.
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    # stderr may be a terminal that has closed, or a file on a full disk. Alerts must still be sent.
    sys.stderr = io.TextIOWrapper(io.BufferedWriter(_LossyFile(2, "w", closefd=False)), errors="backslashreplace")
    server = Server(dataset, address, os.environ.get("LOGTOP_TOKEN", "").strip(), title)
    if server.monitor:
        server.monitor.alerter.on_news = lambda transition: tell(f"{transition.state}: {transition.text}")
    tell(f"serving on {server.link}")
    if not server.is_loopback:
        tell("this is plain HTTP, so the token and the logs cross the network in the clear. Put TLS in front")
    server.run(should_stop, lambda notice: tell(str(notice)))
