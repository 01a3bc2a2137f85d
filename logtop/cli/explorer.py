"""The dashboard's subscriber: what it needs, got from the service."""

from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from typing import Any

from aggregators.changes import Finding, find_changes
from aggregators.moments import Moment
from aggregators.query import Query, Snapshot, Table
from aggregators.rows import Rows
from aggregators.selection import Selection
from logtop.client.notices import Notice, Topic, about
from logtop.client.protocol import RawLine, RejectedLine, Request, Status
from logtop.errors import InputError, UsageError
from logtop.ingest.formats.values.secrets import hidden_in
from logtop.outputs.command import batch_command
from logtop.outputs.export import export_table
from logtop.service.engine import Engine
from logtop.service.inputs import Inputs
from logtop.service.requests import fields_of, newest, raw_line
from logtop.service.service import Service, Subscription


class Explorer:
    """A `Source` with one subscription at a time. `given` are the command line's options."""

    def __init__(
        self, service: Service, inputs: Inputs, labels: Mapping[str, Mapping[str, str]], given: Mapping[str, Any]
    ) -> None:
        self._service, self._inputs, self.labels, self._given = service, inputs, labels, given
        self._subscription = Subscription(Query())
        self._writer = ThreadPoolExecutor(1)

    @property
    def failure(self) -> Exception | None:
        of_inputs = (InputError(notice.text) for notice in about(self._service.status.notices, Topic.FAILURE))
        return self._service.failure or self._subscription.failure or next(of_inputs, None)

    @property
    def has_refused(self) -> bool:
        """The input or the options proved unusable at the start, so there is nothing to explore."""
        failure, status = self._service.failure, self._service.status
        return isinstance(failure, UsageError) or bool(status.failure and not status.has_loaded)

    def now(self) -> int:
        return int(self._service.now())

    def status(self) -> Status:
        status, own = self._service.status, self._subscription
        failed = [Notice(Topic.FAILURE, f"this view cannot be counted: {own.failure}")] if own.failure else []
        return replace(status, counting=own.progress, rate=own.rate, notices=(*failed, *status.notices))

    def snapshot(self) -> Snapshot | None:
        return report.snapshot if (report := self._subscription.report) else None

    def ask(self, query: Query, on_answer: Callable[[], object]) -> None:
        first = [on_answer]
        self._subscription.cancel()
        rate, self._subscription = self._subscription.rate, Subscription(query, lambda _: first and first.pop()())
        self._subscription.rate = rate  # until the new one is known, so that the header does not flash to 0
        self._service.subscribe(self._subscription)

    def requests(self, selection: Selection, limit: int) -> Future[list[Request]]:
        def find(engine: Engine) -> list[Request]:
            if not (rows := newest(engine.store, engine.narrowed(selection), limit, self._service.give_way)):
                return []
            places = zip(rows["origin"].tolist(), rows["position"].tolist(), strict=True)
            return list(map(Request, places, fields_of(rows, engine.account().schema)))

        return self._service.submit(find)

    def original_line(self, request: Request) -> Future[RawLine | None]:
        number, position = request.place
        return self._service.submit(
            lambda engine: raw_line(*engine.intake.origins[number], position, engine.options.hints)
        )

    def rejected_lines(self) -> Future[list[RejectedLine]]:
        return self._service.submit(
            lambda engine: [
                RejectedLine(line.place, line.reason, RawLine(line.text or "", hidden_in(line.text or "")))
                for line in reversed(engine.ledger.last_rejects)
            ]
        )

    def changes(self, selection: Selection) -> Future[list[Finding]]:
        def find(engine: Engine) -> list[Finding]:
            def replay(part: Selection) -> Iterator[Rows]:
                return engine.store.replay(engine.narrowed(part), between=self._service.give_way)

            coverage, store = engine.coverage, engine.store
            if not coverage.counted or not (axis := coverage.axis(Selection(until=selection.until))):
                return []
            first, last = max(coverage.counted.first, store.whole_after or 0), min(axis.last, coverage.last_moment)
            span = replace(axis, first=first, last=last)
            return find_changes(replay, selection, span, engine.account().schema, store.vocabulary)

        return self._service.submit(find)

    def export(self, query: Query, path: str, *, may_replace: bool) -> Future[tuple[int, str]]:
        report = self._service.answer_once(query)
        return self._writer.submit(lambda: export_table(report.result(), path, may_replace=may_replace))

    def command(self, selection: Selection, table: Table) -> Future[tuple[str, list[str]]]:
        def build(engine: Engine) -> tuple[str, list[str]]:
            span, clock, until = engine.coverage.counted, engine.coverage.clock, selection.until
            if selection.since and span and not until:
                until = Moment(max(span.last + 1, selection.since.utc(clock)))
            whole = engine.account().selection.within(selection.since, until, clock)
            whole = replace(whole, conditions=whole.conditions + selection.conditions)
            rotated, is_some_lost = self._inputs.follower.other_files if self._inputs.follower else ((), False)
            caveats = {
                "Pipe the same lines into it.": self._inputs.has_pipes,
                "It reads whole files, where this watch began with --tail.": self._given.get("tail") is not None,
                "Some of the lines counted here are no longer on disk.": is_some_lost,
                "It lists every key; the search is not carried over.": bool(table.search),
            }
            command = batch_command([*self._inputs.paths, *rotated], self._given, whole.on(clock), table)
            return command, [caveat for caveat, holds in caveats.items() if holds]

        return self._service.submit(build)
