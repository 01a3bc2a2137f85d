"""The interface between the dashboard and the backend that reads the logs. No call blocks."""

import os
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, Protocol

from aggregators.columns.moments import Moment
from aggregators.measures.spans import Span
from aggregators.query.conditions import Condition
from aggregators.query.findings import Mark, Message, Review
from aggregators.query.having import Having
from aggregators.query.query import Lines, Query, Snapshot, Table
from aggregators.query.schema import Schema
from aggregators.query.search import SearchHit
from aggregators.query.selection import Selection
from logtop.client.alerts import Alert
from logtop.client.display import plural
from logtop.client.notices import HostState, Notice, Topic, about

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
    views: tuple["NamedView", ...] = ()


@dataclass(frozen=True)
class NamedView:
    """A view that the user has given a name."""

    name: str
    #: The parameters of its address on the served page.
    pairs: tuple[tuple[str, str], ...]
    tables: Opening
    conditions: tuple[Condition, ...]
    #: As they were typed.
    since: str | None
    until: str | None


@dataclass(frozen=True)
class RecentStats:
    """The rate, the 5xx rate and the p95 of the last minute's requests."""

    per_second: float = 0.0
    error_pct: float | None = None
    p95_ms: float | None = None


@dataclass(frozen=True)
class Status:
    """The state of a watch at one moment: what it has read, its progress, its notices and its alerts."""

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
    #: The share of the existing lines that has been read. None once all have been.
    loading: float | None = None
    #: The share of the rows that has been counted for the latest query. None once all have been.
    counting: float | None = None
    #: For the requests that pass the latest query's filters.
    recent_stats: RecentStats = RecentStats()
    #: What changed in all requests, once that has been looked for.
    review: Review | None = None
    #: The dimensions that may get a panel by default, and have more than one key.
    varied: frozenset[str] = frozenset()
    #: How many rotated files from before the watch have not been read.
    older_files: int = 0
    notices: tuple[Notice, ...] = ()
    #: Why reading has stopped.
    failure: str | None = None
    #: False once every input has ended.
    is_live: bool = True
    #: The lines that existed at the start have been read.
    has_loaded: bool = False
    #: Nothing more can come, and all has been counted.
    has_ended: bool = False
    #: Each machine that is read over ssh, and how that stands.
    hosts: tuple[tuple[str, HostState], ...] = ()
    #: The alerts that are firing.
    alerts: tuple[Alert, ...] = ()
    marks: tuple[Mark, ...] = ()

    @property
    def unread_inputs(self) -> list[str]:
        """The reasons why inputs are not being read. It is empty if all are."""
        notices = (each for each in self.notices if each.is_outage or each.topic in (Topic.FAILURE, Topic.ENDED))
        return list(dict.fromkeys([*filter(None, [self.failure]), *(each.text for each in notices)]))

    @property
    def gaps(self) -> list[str]:
        """A sentence for each stretch of lines that is known to be missing."""
        return [f"{os.path.basename(gap.file)}: {gap.text}" for gap in about(self.notices, Topic.GAP)]

    @property
    def notes(self) -> list[str]:
        """The notices other than gaps and `failure`, in brief, the most urgent first."""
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
    """Asks for the newest or the oldest requests of a selection."""

    selection: Selection
    limit: int
    #: Only those that have this text in some field.
    search: str = ""
    is_oldest_first: bool = False


@dataclass(frozen=True)
class Request:
    """One row of the list of requests."""

    #: Lets the backend find the line again.
    place: tuple[int, int]
    fields: Mapping[str, Any]


@dataclass(frozen=True)
class RejectedLine:
    """A line that could not be read, where it is and why."""

    place: str
    reason: str
    text: RawLine


class Backend(Protocol):
    """Reads the logs, and answers the dashboard's queries."""

    @property
    def labels(self) -> Mapping[str, Mapping[str, str]]:
        """For each dimension, the names to show beside its keys."""

    def now(self) -> int:
        """Returns the current Unix time."""

    def status(self) -> Status:
        """Returns the latest state of the watch."""

    def ask(self, query: Query, on_answer: Callable[[], object]) -> None:
        """Replaces the query that is kept up to date.

        `on_answer` is called, from any thread, for each of its snapshots until one is complete.
        """

    def snapshot(self) -> Snapshot | None:
        """Returns the latest figures, which may still be those of an earlier query."""

    def requests(self, asked: RequestQuery) -> Future[list[Request]]:
        """Fetches single requests, for the list of requests."""

    def search_hits(self, selection: Selection, text: str, unless_in: str) -> Future[list[SearchHit]]:
        """Finds the fields in which selected requests have this text. It finds none if `unless_in` has it."""

    def load_older_files(self) -> None:
        """Starts reading the rotated files from before the watch began."""

    def original_line(self, request: Request) -> Future[RawLine | None]:
        """Fetches the line that a request was read from, or None if that can no longer be read."""

    def rejected_lines(self) -> Future[list[RejectedLine]]:
        """Fetches the latest lines that could not be parsed."""

    def changes(self, selection: Selection) -> Future[Review]:
        """Runs the change detector on the selected requests."""

    def messages(self, selection: Selection) -> Future[list[Message]]:
        """Lists the error logs' messages in the selection's range of time, the most frequent first."""

    def mark(self, text: str) -> Future[str]:
        """Marks the present moment. The result says what was done."""

    def silence(self, rule: str, span: str) -> Future[str]:
        """Silences a rule, or `all`, for a span such as 30m. The result says what was done."""

    def export(self, query: Query, path: str, *, may_replace: bool) -> Future[tuple[int, str]]:
        """Writes the query's one table to a file. The result is its row count, and why it is partial if it is."""

    def export_requests(self, asked: RequestQuery, path: str, *, may_replace: bool) -> Future[tuple[int, str]]:
        """Writes all matching requests to a file in the order read, ignoring the limit. See `export`."""

    def command(self, selection: Selection, table: Table) -> Future[tuple[str, list[str]]]:
        """Builds the batch command for a view, with any reasons why its figures would differ."""
