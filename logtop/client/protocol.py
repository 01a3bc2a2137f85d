"""What the dashboard needs of whoever has the logs. No call waits."""

import os
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, Protocol

from aggregators.changes.findings import Review
from aggregators.columns.moments import Moment
from aggregators.measures.spans import Span
from aggregators.query.having import Having
from aggregators.query.query import Lines, Query, Snapshot, Table
from aggregators.query.schema import Schema
from aggregators.query.search import Holder
from aggregators.query.selection import Selection
from logtop.client.alerts import Alert
from logtop.client.display import plural
from logtop.client.notices import Notice, Topic, about

#: The rows that a panel asks for at first; more follow when the cursor needs them.
FIRST_DEPTH = 60


@dataclass(frozen=True)
class Opening:
    """What the command line asks the dashboard to show at first."""

    by: tuple[str, ...] = ()
    sort: str | None = None
    per: str | None = None
    #: Rows for each key of `per`.
    top: int | None = None
    having: tuple[Having, ...] = ()
    #: The start and the end of a window that is compared with the one before.
    compared: tuple[Moment, Moment | None] | None = None


@dataclass(frozen=True)
class RecentStats:
    """The last minute of some requests."""

    per_second: float = 0.0
    error_pct: float | None = None
    p95_ms: float | None = None


@dataclass(frozen=True)
class Status:
    """How a watch stands."""

    name: str
    #: What the command line has already narrowed the log to.
    base_filter: str = ""
    #: None until a line has been read.
    schema: Schema | None = None
    formats: tuple[str, ...] = ()
    lines: Lines = field(default_factory=Lines)
    span: Span | None = None
    #: Set when windows count back from the log's end, and not from now.
    log_end: int | None = None
    #: How much of what was there has been read, while that is not all.
    loading: float | None = None
    #: The same for the replay behind the latest query.
    counting: float | None = None
    #: Of the latest query's conditions.
    recent_stats: RecentStats = RecentStats()
    #: What changed in all requests, once that has been looked for.
    review: Review | None = None
    #: Of the dimensions that may get a panel unasked, those with more than one key.
    varied: frozenset[str] = frozenset()
    #: How many rotations from before the watch lie beside the logs, unread.
    older_files: int = 0
    notices: tuple[Notice, ...] = ()
    #: Why reading has stopped.
    failure: str | None = None
    #: False once every input has ended.
    is_live: bool = True
    #: What was there at the start has been read.
    has_loaded: bool = False
    #: Nothing more can come, and all has been counted.
    has_ended: bool = False
    #: The rules that hold.
    alerts: tuple[Alert, ...] = ()

    @property
    def unread_inputs(self) -> list[str]:
        """Why some input is not being read, if any is not."""
        notices = (each for each in self.notices if each.is_outage or each.topic in (Topic.FAILURE, Topic.ENDED))
        return list(dict.fromkeys([*filter(None, [self.failure]), *(each.text for each in notices)]))

    @property
    def gaps(self) -> list[str]:
        return [f"{os.path.basename(gap.file)}: {gap.text}" for gap in about(self.notices, Topic.GAP)]

    @property
    def notes(self) -> list[str]:
        """All other notices, in brief, the most urgent first."""
        skipped = [
            f"skipped {os.path.basename(each.file)}: {each.text.partition('. ')[0]}"
            for each in about(self.notices, Topic.SKIPPED)
        ]
        if len(skipped) > 2:
            skipped[1:] = [f"and {plural(len(skipped) - 1, 'more file')} that no format fits"]
        topics = (Topic.FAILURE, Topic.ENDED, Topic.WARNING, Topic.NOTE)
        texts = (each.text for topic in topics for each in about(self.notices, topic))
        return [*(text for text in texts if text != self.failure), *skipped]


@dataclass(frozen=True)
class RawLine:
    """A line of the log as it was written, and the same with its credentials hidden."""

    whole: str
    hidden: str


@dataclass(frozen=True)
class RequestQuery:
    """Asks for the newest of some requests, or the oldest."""

    selection: Selection
    limit: int
    #: Only those that have this text in some field.
    search: str = ""
    is_oldest_first: bool = False


@dataclass(frozen=True)
class Request:
    """One row of the list of requests."""

    #: Leads the source back to the line.
    place: tuple[int, int]
    fields: Mapping[str, Any]


@dataclass(frozen=True)
class RejectedLine:
    """A line that could not be read, where it is and why."""

    place: str
    reason: str
    text: RawLine


class Backend(Protocol):
    """Whoever has the logs."""

    @property
    def labels(self) -> Mapping[str, Mapping[str, str]]: ...

    def now(self) -> int: ...

    def status(self) -> Status: ...

    def ask(self, query: Query, on_answer: Callable[[], object]) -> None:
        """Replaces the standing query. `on_answer` is called, from any thread, for its snapshots until one is whole."""

    def snapshot(self) -> Snapshot | None:
        """The latest, which may still answer an earlier query."""

    def requests(self, asked: RequestQuery) -> Future[list[Request]]: ...

    def holders(self, selection: Selection, text: str, unless_in: str) -> Future[list[Holder]]:
        """The fields in which the selected requests have this text; none, if they have it in `unless_in`."""

    def load_older_files(self) -> None: ...

    def original_line(self, request: Request) -> Future[RawLine | None]: ...

    def rejected_lines(self) -> Future[list[RejectedLine]]: ...

    def changes(self, selection: Selection) -> Future[Review]: ...

    def export(self, query: Query, path: str, *, may_replace: bool) -> Future[tuple[int, str]]:
        """Writes the query's one table. Gives its row count, and what it lacks if it is partial."""

    def export_requests(self, asked: RequestQuery, path: str, *, may_replace: bool) -> Future[tuple[int, str]]:
        """The same for all the requests asked for, whatever their limit, in the order that they were read."""

    def command(self, selection: Selection, table: Table) -> Future[tuple[str, list[str]]]:
        """The batch command for this view, and any reasons why its numbers would differ."""
