"""Reports go to stdout; all else goes to stderr."""

import os
import sys
import time
from typing import TYPE_CHECKING, Any

from logtop.client.notices import Notice, Topic

if TYPE_CHECKING:
    from logtop.engine.report import IngestReport
    from logtop.engine.store_snapshot import Material

_QUIET_SECONDS = 0.6
_MOST_WARNINGS = 20
#: Set by --anonymize, since the error that ends a run may be raised before there is a report to mask.
is_anonymous = False


def emit(text: str | bytes, status_if_unread: int = 0) -> None:
    """In UTF-8, whatever the locale. Ends the run quietly once the reader has gone, as under `| head`."""
    try:
        sys.stdout.buffer.write(text.encode(errors="backslashreplace") if isinstance(text, str) else text)
        sys.stdout.buffer.flush()
    except BrokenPipeError:
        os._exit(status_if_unread)


def tell(message: str, *below: str) -> None:
    """A line break within any of these is log text or a file's name, and must not forge a line."""
    from logtop.client.display import visible

    print("\n  ".join(map(visible, [f"logtop: {message}", *filter(None, below)])), file=sys.stderr, flush=True)


def tell_notice(notice: Notice) -> None:
    tell(f"gap in {notice.file}: {notice.text}" if notice.topic is Topic.GAP else notice.text)


def tell_about(report: "IngestReport", *topics: Topic) -> None:
    """Skipped files and rejected lines, after the notices of these topics."""
    for topic in topics:
        for notice in report.about(topic)[:_MOST_WARNINGS]:
            tell_notice(notice)
    for notice in report.about(Topic.SKIPPED):
        reason = notice.text if len(notice.text) < 130 else notice.text.partition(". ")[0]
        tell(f"skipped {notice.file}: {reason}".removesuffix("."))
    if report.lines.rejected:
        examples = (f"{reject.place}: {reject.reason}" for reject in report.rejects)
        tell(f"{report.lines.rejected:,} of {report.lines.read:,} lines rejected", *examples)


class Progress:
    """A bar on stderr, drawn only on a terminal, and only once the work has proved long."""

    def __init__(self, title: str, total: int | None) -> None:
        self._title, self._total, self._done = title, total, 0
        self._due = time.monotonic() + _QUIET_SECONDS if sys.stderr.isatty() else float("inf")
        self._bar: Any = None

    @classmethod
    def over(cls, material: "Material") -> "Progress":
        return cls("Reading", material.size)

    def advance(self, size: int, total: int | None = None) -> None:
        self._done += size
        self._total = total or self._total
        if not self._bar and time.monotonic() >= self._due:
            from rich import progress
            from rich.console import Console

            columns = progress.BarColumn(), progress.DownloadColumn(), progress.TimeRemainingColumn()
            self._bar = progress.Progress(
                self._title, *columns, console=Console(stderr=True), transient=True, refresh_per_second=5
            )
            self._bar.add_task("")
            self._bar.start()
        if self._bar:
            self._bar.update(self._bar.task_ids[0], completed=self._done, total=self._total)

    def close(self) -> None:
        if self._bar:
            self._bar.stop()
