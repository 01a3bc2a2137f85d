"""Reports go to stdout; all else goes to stderr."""

import os
import shutil
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

from logtop.client.notices import Topic

if TYPE_CHECKING:
    from rich.progress import Progress

    from logtop.api.progress import OnRead
    from logtop.engine.report import IngestReport

_QUIET_SECONDS = 0.6
_MOST_WARNINGS = 20
#: Under --anonymize, masks what is said outside a report: the error that ends a run, and the lines of --verbose.
mask: Callable[[str], str] | None = None


def emit(text: str | bytes, status_if_unread: int = 0) -> None:
    """Writes to stdout in UTF-8, whatever the locale. Ends the run quietly if the reader has gone, as with `| head`."""
    try:
        sys.stdout.buffer.write(text.encode(errors="backslashreplace") if isinstance(text, str) else text)
        sys.stdout.buffer.flush()
    except BrokenPipeError:
        os._exit(status_if_unread)


def tell(message: str, *below: str) -> None:
    """Writes a message to stderr, and any lines below it. Control characters in them are spelled out."""
    from logtop.client.display import visible

    print("\n  ".join(map(visible, [f"logtop: {message}", *filter(None, below)])), file=sys.stderr, flush=True)


def tell_about(report: "IngestReport", *topics: Topic) -> None:
    """Tells the notices of these topics, and then the skipped files and the rejected lines."""
    for topic in topics:
        for notice in report.about(topic)[:_MOST_WARNINGS]:
            tell(str(notice))
    for notice in report.about(Topic.SKIPPED):
        tell(str(notice))
    if report.lines.rejected:
        tell(report.rejects_text, *(f"{reject.place}: {reject.reason}" for reject in report.rejects))


def terminal_width() -> int | None:
    """Returns the columns of stdout, if that is a terminal."""
    return shutil.get_terminal_size().columns if sys.stdout.isatty() else None


@contextmanager
def progress_bar(title: str, total: int | None) -> Iterator["OnRead"]:
    """Draws a bar on stderr, if that is a terminal, once the work has proved long."""
    due = time.monotonic() + _QUIET_SECONDS if sys.stderr.isatty() else float("inf")
    bar: Progress | None = None
    done = 0

    def advance(size: int, new_total: int | None = None) -> None:
        nonlocal bar, done, total
        done, total = done + size, new_total or total
        if time.monotonic() >= due:
            bar = bar or stack.enter_context(_new_bar(title))
            bar.update(bar.task_ids[0], completed=done, total=total)

    with ExitStack() as stack:
        yield advance


def _new_bar(title: str) -> "Progress":
    from rich import progress
    from rich.console import Console

    columns = progress.BarColumn(), progress.DownloadColumn(), progress.TimeRemainingColumn()
    bar = progress.Progress(title, *columns, console=Console(stderr=True), transient=True, refresh_per_second=5)
    bar.add_task("")
    return bar
