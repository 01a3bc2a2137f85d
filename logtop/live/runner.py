"""The thread that owns a watch's engine, as the dashboard's source."""

import json
import os
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from dataclasses import replace
from queue import SimpleQueue
from threading import Thread
from typing import Any, TypeVar

import polars as pl

from aggregators.changes import Finding, find_changes
from aggregators.moments import Moment, reading, spell
from aggregators.query import Query, Snapshot, Table
from aggregators.selection import Selection
from logtop.errors import InputError, UsageError
from logtop.formats.detection.others import OtherFormats
from logtop.formats.mixed import read_text
from logtop.formats.text import clean
from logtop.formats.values.secrets import hidden_in, is_credential
from logtop.live.command import batch_command
from logtop.live.engine import Engine
from logtop.live.inputs import Inputs
from logtop.live.requests import fields_of, newest
from logtop.reports.data import as_delimited, json_rows
from logtop.reports.folder import write_file
from logtop.reports.report import with_labels
from logtop.sources.blocks import LINE_LIMIT
from tui.display import plural
from tui.source import RawLine, RejectedLine, Request, Status

Result = TypeVar("Result")
#: A replay gives way to reading, and to a newer query, this often.
_SLICE_SECONDS = 0.2
#: A standing query waits this many times its last cost before it is answered again.
_REST_FACTOR, _REST_FACTOR_LOADING = 3, 12
#: The chart's axis moves with the clock even when nothing arrives.
_AXIS_SECONDS = 10


class Runner:
    """`given` are the command line's options."""

    def __init__(self, engine: Engine, inputs: Inputs, given: Mapping[str, Any], name: str | None = None) -> None:
        self._engine, self._inputs, self._given = engine, inputs, given
        self.labels = engine.options.labels
        self.failure: Exception | None = None
        #: The input or the options proved unusable at the start, so there is nothing to explore.
        self.has_refused = False
        self._was_loading = True
        paths = inputs.paths
        self._status = Status(
            name or ("(stdin)" if paths[0] == "-" else paths[0]) + f" +{len(paths) - 1}" * (len(paths) > 1),
            base_filter=str(engine.options.selection.on(time.localtime().tm_gmtoff)),
            loading=0.0,
        )
        self._snapshot: Snapshot | None = None
        self._asked: tuple[Query, Callable[[], object]] | None = None
        self._answered: object = None
        self._answered_state: object = None
        self._refresh_due = self._rate_due = 0.0
        self._jobs: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self._is_stopping = False
        self._thread = Thread(target=self._run, name="engine", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self, patience: float = 0.5) -> None:
        self._is_stopping = True
        self._inputs.interrupt()
        self._thread.join(patience)

    def now(self) -> int:
        return int(self._engine.clock())

    def status(self) -> Status:
        return self._status

    def snapshot(self) -> Snapshot | None:
        return self._snapshot

    def ask(self, query: Query, on_answer: Callable[[], object]) -> None:
        self._asked = query, on_answer
        self._inputs.interrupt()

    def requests(self, selection: Selection, limit: int) -> Future[list[Request]]:
        def find() -> list[Request]:
            if not (rows := newest(self._engine.store, selection, limit)):
                return []
            places = zip(rows["origin"].tolist(), rows["position"].tolist(), strict=True)
            return list(map(Request, places, fields_of(rows, self._engine.schema)))

        return self._submit(find)

    def original_line(self, request: Request) -> Future[RawLine | None]:
        def read() -> RawLine | None:
            reread = self._engine.intake.origins[request.place[0]].reread
            data = reread(request.place[1], LINE_LIMIT) if reread else b""
            if not data:
                return None
            text, found = clean(data.splitlines()[0] + b"\n").text, self._engine.intake.formats[request.place[0]]
            readings, _ = read_text(found, text, is_credential, OtherFormats(found, self._engine.options.hints))
            columns = (texts for each in readings for name, texts in each.records.fields.items() if is_credential(name))
            line = text.decode()[:-1][:20_000]
            return RawLine(line, hidden_in(line, [secret for texts in columns for secret in texts.drop_nulls()]))

        return self._submit(read)

    def rejected_lines(self) -> Future[list[RejectedLine]]:
        ledger = self._engine.ledger
        return self._submit(
            lambda: [
                RejectedLine(line.place, line.reason, RawLine(line.text or "", hidden_in(line.text or "")))
                for line in reversed(ledger.last_rejects)
            ]
        )

    def changes(self, selection: Selection) -> Future[list[Finding]]:
        def find() -> list[Finding]:
            engine, store = self._engine, self._engine.store
            if not engine.span or not (span := engine.axis(Selection(until=selection.until))):
                return []
            span = replace(
                span, first=max(engine.span.first, store.whole_after or 0), last=min(span.last, engine.last_moment)
            )
            return find_changes(store.replay, selection, span, engine.schema, store.vocabulary)

        return self._submit(find)

    def export(self, query: Query, path: str, *, may_replace: bool) -> Future[tuple[int, str]]:
        def write() -> tuple[int, str]:
            engine, name = self._engine, query.tables[0].dimension
            snapshot = engine.answer(query)
            assert snapshot
            rows, lack = with_labels(snapshot.rankings[0].rows, self.labels.get(name)), ""
            if snapshot.whole_after is not None:
                lack = f"requests up to {spell(Moment(snapshot.whole_after))} were dropped to stay within --spill"
            elif self._status.loading is not None:
                lack = "the log was still being read"
            rows = rows.with_columns(partial=pl.lit(lack)) if lack else rows
            is_json, separator = path.endswith(".json"), "\t" if path.endswith(".tsv") else ","
            text = json.dumps(json_rows(rows)) + "\n" if is_json else as_delimited(rows, name, separator)
            write_file(path, text.encode(), may_replace=may_replace)
            return len(rows), lack

        return self._submit(write)

    def command(self, selection: Selection, table: Table) -> tuple[str, list[str]]:
        engine, span, follower = self._engine, self._status.span, self._inputs.follower
        clock, until = span.clock if span else 0, selection.until
        if selection.since and span and not until:
            until = Moment(max(span.last + 1, selection.since.utc(clock)))
        whole = engine.options.selection.within(selection.since, until, clock)
        whole = whole.within(Moment(engine.horizon) if engine.horizon else None, None, clock)
        whole = replace(whole, conditions=whole.conditions + selection.conditions)
        rotated, lost = follower.other_files if follower else ((), False)
        caveats = {
            "Pipe the same lines into it.": self._inputs.has_pipes,
            "It reads whole files, where this watch began with --tail.": self._given.get("tail") is not None,
            "Some of the lines counted here are no longer on disk.": lost,
            "It lists every key; the search is not carried over.": bool(table.search),
        }
        command = batch_command([*self._inputs.paths, *rotated], self._given, whole.on(clock), table)
        return command, [caveat for caveat, holds in caveats.items() if holds]

    def _submit(self, work: Callable[[], Result]) -> Future[Result]:
        future: Future[Result] = Future()

        def job() -> None:
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(work())
                except Exception as error:  # handed to whoever asked
                    future.set_exception(error)

        self._jobs.put(job)
        self._inputs.interrupt()
        return future

    def _run(self) -> None:
        while not self._is_stopping:
            has_read = is_replaying = False
            try:
                has_read = not self.failure and self._engine.step()
                while not self._jobs.empty():
                    self._jobs.get()()
                self._publish_status()
                is_replaying = self._answer()
            except BaseException as error:  # Polars' panics are not Exceptions
                self._fail(error)
            if not is_replaying and self._asked is self._answered and self._jobs.empty():
                self._inputs.wait(has_read, self._engine.intake.is_busy and not self.failure)
        self._inputs.close()

    def _fail(self, error: BaseException) -> None:
        """What has been counted can still be explored."""
        is_known = isinstance(error, InputError | UsageError | OverflowError)
        self.failure = (
            error
            if isinstance(error, InputError | UsageError)
            else InputError(str(error) if is_known else f"internal error: {error!r}")
        )
        self._status = replace(self._status, failure=str(self.failure), loading=None, counting=None)
        self._answered, self._refresh_due = self._asked, float("inf")
        self.has_refused = isinstance(error, UsageError) or (is_known and not self._engine.has_loaded)

    def _answer(self) -> bool:
        """True while a replay is under way."""
        if not (asked := self._asked):
            return False
        engine, started = self._engine, time.monotonic()
        state = engine.ledger.lines, engine.log_end or self.now() // _AXIS_SECONDS
        is_new = asked is not self._answered
        is_last_word = engine.has_loaded and self._was_loading
        if not is_new and (state == self._answered_state or (started < self._refresh_due and not is_last_word)):
            return False
        snapshot = engine.answer(
            asked[0], lambda: self._asked is not asked or time.monotonic() > started + _SLICE_SECONDS
        )
        if not snapshot:
            self._status = replace(self._status, counting=engine.progress(asked[0]))
            return True
        self._was_loading = not engine.has_loaded
        cost = time.monotonic() - started
        self._refresh_due = time.monotonic() + min(
            5.0, cost * (_REST_FACTOR_LOADING if self._was_loading else _REST_FACTOR)
        )
        self._snapshot, self._answered, self._answered_state = snapshot, asked, state
        self._status = replace(self._status, counting=None)
        if is_new:
            self._rate_due = 0
            self._publish_status()
            asked[1]()
        return False

    def _publish_status(self) -> None:
        engine, feed, status = self._engine, self._inputs.feed.status(), self._status
        if self._asked and time.monotonic() >= self._rate_due:
            self._rate_due, status = time.monotonic() + 1, replace(status, rate=engine.rate(self._asked[0].selection))
        skipped = [
            f"skipped {os.path.basename(file)}: {reason.partition('. ')[0]}" for file, reason in engine.intake.skipped
        ]
        if len(skipped) > 2:
            skipped[1:] = [f"and {plural(len(skipped) - 1, 'more file')} that no format fits"]
        clock = engine.span.clock if engine.span else 0
        kept = [f"counting since {reading(engine.horizon, clock):%b %d %H:%M:%S} (--keep)"] if engine.horizon else []
        is_loading = engine.intake.is_busy and not self.failure and (not engine.has_loaded or feed.backlog > 64 << 20)
        self._status = replace(
            status,
            schema=engine.schema if engine.ledger.formats else None,
            formats=tuple(engine.ledger.formats),
            lines=engine.ledger.lines,
            span=engine.span,
            log_end=engine.log_end,
            loading=feed.consumed / max(1, feed.consumed + feed.backlog) if is_loading else None,
            notes=(
                *feed.endings,
                *self._inputs.warnings,
                *feed.notes,
                *engine.notes,
                *kept,
                *skipped,
                *engine.warnings,
            ),
            is_live=feed.is_live,
            gaps=tuple(f"{os.path.basename(gap.file)}: {gap.reason}" for gap in feed.gaps),
        )
