"""What the dashboard needs of whoever has the logs. No call waits."""

from collections.abc import Callable, Mapping
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, Protocol

from aggregators.catalog import Schema
from aggregators.changes import Finding
from aggregators.query import Lines, Query, Snapshot, Table
from aggregators.selection import Selection
from aggregators.spans import Span


@dataclass(frozen=True)
class Status:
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
    #: Requests per second that join the latest query's selection.
    rate: float = 0.0
    notes: tuple[str, ...] = ()
    #: Lines that are known to be missing.
    gaps: tuple[str, ...] = ()
    #: Why reading has stopped.
    failure: str | None = None
    #: False once every input has ended.
    is_live: bool = True


@dataclass(frozen=True)
class RawLine:
    """A line of the log as it was written, and the same with its credentials hidden."""

    whole: str
    hidden: str


@dataclass(frozen=True)
class Request:
    #: Leads the source back to the line.
    place: tuple[int, int]
    fields: Mapping[str, Any]


@dataclass(frozen=True)
class RejectedLine:
    place: str
    reason: str
    text: RawLine


class Source(Protocol):
    @property
    def labels(self) -> Mapping[str, Mapping[str, str]]: ...

    def now(self) -> int: ...

    def status(self) -> Status: ...

    def ask(self, query: Query, on_answer: Callable[[], object]) -> None:
        """Replaces the standing query. `on_answer` is called, from any thread, when its first snapshot is ready."""

    def snapshot(self) -> Snapshot | None:
        """The latest, which may still answer an earlier query."""

    def requests(self, selection: Selection, limit: int) -> Future[list[Request]]:
        """Newest first."""

    def original_line(self, request: Request) -> Future[RawLine | None]: ...

    def rejected_lines(self) -> Future[list[RejectedLine]]: ...

    def changes(self, selection: Selection) -> Future[list[Finding]]: ...

    def export(self, query: Query, path: str, *, may_replace: bool) -> Future[tuple[int, str]]:
        """Writes the query's one table. Gives its row count, and what it lacks if it is partial."""

    def command(self, selection: Selection, table: Table) -> tuple[str, list[str]]:
        """The batch command for this view, and any reasons why its numbers would differ."""
