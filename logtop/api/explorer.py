"""Gets from a watch all that the dashboard asks for."""

import os
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import chain

from typing_extensions import override

from aggregators.columns.moments import Moment
from aggregators.columns.rows import Rows
from aggregators.query.findings import Message, Review
from aggregators.query.query import Query, Snapshot, Table
from aggregators.query.search import SearchHit, found_in, search_hits, with_text
from aggregators.query.selection import Selection
from logtop.api.annotations import add_mark, silence
from logtop.api.arguments import Arguments
from logtop.api.command import batch_command
from logtop.api.watch import Monitor
from logtop.client.notices import Notice, Topic
from logtop.client.protocol import Backend, RawLine, RejectedLine, Request, RequestQuery, Status
from logtop.engine.anonymizer import masked
from logtop.engine.inputs import Inputs
from logtop.engine.live.engine import Engine
from logtop.engine.live.requests import fields_of, listed, raw_line
from logtop.engine.live.service import Service
from logtop.engine.live.subscription import Subscription
from logtop.engine.options import Options
from logtop.errors import UsageError
from logtop.formats.values.secrets import hidden_in
from logtop.outputs.export import export_table, form_of, lack_text
from logtop.outputs.folder import new_file
from logtop.outputs.rows import as_frame, usual_columns, write_frames
from logtop.parse.batches import Reject
from logtop.store.columns import NO_ORIGIN

_LEFT_OUT = RawLine(*["(lines are left out by --anonymize)"] * 2)
_NOT_STORED = RawLine(*["(a store keeps no lines)"] * 2)


class Explorer(Backend):
    """Answers the dashboard from a watch. `Backend` says what each method does."""

    def __init__(
        self,
        service: Service,
        inputs: Inputs,
        arguments: Arguments,
        options: Options,
        monitor: Monitor | None = None,
    ) -> None:
        self._service, self._inputs, self._arguments, self._monitor = service, inputs, arguments, monitor
        self._options = options
        self._subscription = Subscription(Query())
        self._detector: Subscription | None = None
        self._writer = ThreadPoolExecutor(1)

    @property
    def failure(self) -> Exception | None:
        """What went wrong, to be told once the dashboard has closed."""
        refusal = self._monitor.refusal if self._monitor else None
        return refusal or self._service.any_failure or self._subscription.failure

    @property
    def has_refused(self) -> bool:
        """The input or the options proved unusable at the start, so there is nothing to explore."""
        failure, status = (self._monitor and self._monitor.refusal) or self._service.failure, self._service.status
        return isinstance(failure, UsageError) or bool(status.failure and not status.has_loaded)

    @property
    @override
    def labels(self) -> Mapping[str, Mapping[str, str]]:
        return self._options.labels

    @override
    def now(self) -> int:
        return int(self._service.now())

    @override
    def status(self) -> Status:
        status, own = self._service.status, self._subscription
        failed = [Notice(Topic.FAILURE, f"this view cannot be counted: {own.failure}")] if own.failure else []
        if not self._detector and own.report and not own.report.is_loading and status.has_loaded:
            self._detector = self._service.subscribe(Subscription(Query(wants_review=True)))
        if self._detector and self._detector.failure:
            failed.append(Notice(Topic.FAILURE, f"changes are no longer looked for: {self._detector.failure}"))
        review = report.snapshot.review if self._detector and (report := self._detector.report) else None
        status = self._monitor.added_to(status) if self._monitor else status
        return replace(
            status,
            counting=own.progress,
            recent_stats=own.recent_stats,
            review=review,
            notices=(*failed, *status.notices),
        )

    @override
    def snapshot(self) -> Snapshot | None:
        return report.snapshot if (report := self._subscription.report) else None

    @override
    def ask(self, query: Query, on_answer: Callable[[], object]) -> None:
        unanswered = True

        def on_news(subscription: Subscription) -> None:
            nonlocal unanswered
            if unanswered:
                unanswered = bool(subscription.report and subscription.report.snapshot.is_pending)
                on_answer()

        self._subscription.cancel()
        earlier, self._subscription = self._subscription, Subscription(query, on_news, is_on_screen=True)
        self._subscription.recent_stats = earlier.recent_stats  # or the header would flash to 0
        self._service.subscribe(self._subscription)

    @override
    def requests(self, asked: RequestQuery) -> Future[list[Request]]:
        def find(engine: Engine) -> list[Request]:
            schema, narrowed = (
                engine.ingest_report().schema,
                replace(asked, selection=engine.answers.narrowed(asked.selection)),
            )
            if not (rows := listed(engine.buffer, narrowed, schema, self._service.give_way)):
                return []
            places = zip(rows["origin"].tolist(), rows["position"].tolist(), strict=True)
            return list(map(Request, places, fields_of(rows, schema)))

        return self._service.submit(find)

    @override
    def search_hits(self, selection: Selection, text: str, unless_in: str) -> Future[list[SearchHit]]:
        def find(engine: Engine) -> list[SearchHit]:
            replay = partial(engine.buffer.replay, engine.answers.narrowed(selection), between=self._service.give_way)
            if any(found_in(rows, unless_in, text).any() for rows in replay()):
                return []
            return search_hits(replay(), engine.ingest_report().schema.logged, text)

        return self._service.submit(find)

    @override
    def load_older_files(self) -> None:
        self._service.submit(lambda engine: [each.take_in_older_files() for each in self._inputs.followers])

    @override
    def original_line(self, request: Request) -> Future[RawLine | None]:
        number, position = request.place

        def find() -> RawLine | None:
            engine = self._service.submit(lambda engine: engine).result()
            if engine.options.is_anonymous:
                return _LEFT_OUT
            if number == NO_ORIGIN:
                return _NOT_STORED
            return raw_line(*engine.loop.origins[number], position, engine.options.hints)

        return ThreadPoolExecutor(1).submit(find)  # the file may be on a host that is slow to answer

    @override
    def rejected_lines(self) -> Future[list[RejectedLine]]:
        def shown(line: Reject, *, is_anonymous: bool) -> RejectedLine:
            if is_anonymous:
                return RejectedLine(masked(os.path.basename(line.place)), line.reason, _LEFT_OUT)
            return RejectedLine(line.place, line.reason, RawLine(line.text or "", hidden_in(line.text or "")))

        return self._service.submit(
            lambda engine: [
                shown(line, is_anonymous=engine.options.is_anonymous) for line in reversed(engine.stats.last_rejects)
            ]
        )

    @override
    def changes(self, selection: Selection) -> Future[Review]:
        report = self._service.answer_once(Query(selection=selection, wants_review=True))
        return self._writer.submit(lambda: report.result().snapshot.review or Review())

    @override
    def messages(self, selection: Selection) -> Future[list[Message]]:
        return self._service.submit(lambda engine: engine.messages(selection))

    @override
    def mark(self, text: str) -> Future[str]:
        return self._service.submit(
            lambda engine: add_mark(engine.explainer, text, self.now(), engine.coverage.utc_offset)
        )

    @override
    def silence(self, rule: str, span: str) -> Future[str]:
        return self._service.submit(
            lambda engine: silence(engine.explainer.annotations, rule, span, engine.coverage.utc_offset)
        )

    @override
    def export(self, query: Query, path: str, *, may_replace: bool) -> Future[tuple[int, str]]:
        report = self._service.answer_once(query)
        defined = self._options.definitions
        return self._writer.submit(lambda: export_table(report.result(), path, defined, may_replace=may_replace))

    @override
    def export_requests(self, asked: RequestQuery, path: str, *, may_replace: bool) -> Future[tuple[int, str]]:
        def write(engine: Engine) -> tuple[int, str]:
            ingest_report, buffer = engine.ingest_report(), engine.buffer
            parts = buffer.replay(engine.answers.narrowed(asked.selection), between=self._service.give_way)
            found = (
                with_text(rows, ingest_report.schema.logged, asked.search) if asked.search else rows for rows in parts
            )
            frames = (
                as_frame(rows, usual_columns(ingest_report.schema))
                for rows in chain([Rows.of(buffer.dictionaries, 0, {})], found)
            )
            with new_file(path, may_replace=may_replace) as file:
                count = write_frames(frames, form_of(path), file, lambda: engine.stats.ends.only_utc_offset)
            return count, lack_text(buffer.whole_after, is_loading=ingest_report.is_loading)

        return self._service.submit(write)

    @override
    def command(self, selection: Selection, table: Table) -> Future[tuple[str, list[str]]]:
        def build(engine: Engine) -> tuple[str, list[str]]:
            span, utc_offset, until = engine.coverage.counted, engine.coverage.utc_offset, selection.until
            if selection.since and span and not until:
                until = Moment(max(span.last + 1, selection.since.utc(utc_offset)))
            whole = engine.ingest_report().selection.within(selection.since, until, utc_offset)
            whole = replace(whole, conditions=whole.conditions + selection.conditions)
            paths, is_some_lost = self._inputs.to_read_again(is_stored=(is_stored := bool(self._arguments.store)))
            caveats = {
                "Messages from syslog are kept nowhere. To ask again, watch with --store.": any(
                    each.is_syslog for each in paths
                ),
                "Pipe the same lines into it.": self._inputs.has_pipes and not is_stored,
                "It reads whole files, where this watch began with --tail.": self._arguments.tail is not None,
                "Some of the lines counted here are no longer on disk, or their host is down.": is_some_lost,
                "It lists every key; the search is not carried over.": bool(table.search),
                "Run it in the log's folder.": self._arguments.anonymize,
            }
            command = batch_command(paths, self._arguments, whole.on(utc_offset), table)
            return command, [caveat for caveat, holds in caveats.items() if holds]

        return self._service.submit(build)
