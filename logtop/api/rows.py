"""Lists single requests, a batch at a time."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import TypeVar

import numpy as np
import polars as pl

from aggregators.columns.moments import is_time_of_day
from aggregators.columns.rows import Rows
from aggregators.columns.visits import Visits
from aggregators.query.query import Lines
from aggregators.query.schema import Schema
from logtop.api.arguments import Arguments
from logtop.api.question import on_the_last_day
from logtop.client.notices import Notice, warnings
from logtop.engine.one_pass import OnePass
from logtop.engine.options import Options, require_fields
from logtop.engine.plan import Plan
from logtop.engine.report import IngestReport
from logtop.engine.store_snapshot import BatchInput, StoreSnapshot
from logtop.errors import UsageError
from logtop.formats.values.secrets import is_credential
from logtop.outputs.lines import logged_lines
from logtop.outputs.rows import VISIT, as_frame, usual_columns
from logtop.parse.batches import RecordBatch
from logtop.parse.files import fields_at_top
from logtop.parse.pipeline import WORKERS

Result = TypeVar("Result")


class RowListing:
    """One reading of the requests that pass the filters: through `lines` if it is made `as_lines`, or else `frames`."""

    def __init__(
        self,
        data: BatchInput,
        arguments: Arguments,
        options: Options,
        *,
        as_lines: bool = False,
        reads_every_field: bool = False,
    ) -> None:
        if pair := next((name for name in options.select if "+" in name), None):
            raise UsageError(f"--select takes single fields. Use {pair.replace('+', ',')}.")
        self._data, self._pool, self._notices = data, ThreadPoolExecutor(WORKERS), list[Notice]()
        plan = Plan(replace(options, by=("file",)), is_open_ended=reads_every_field or not (as_lines or options.select))
        self._pass = self._prepared(plan, arguments)

    def lines(self) -> Iterator[bytes]:
        """Yields the requests' lines, as they were logged."""
        return self._each(lambda batch, rows: logged_lines(batch, rows["line"]))

    def frames(self, choose: Callable[[Schema], list[str]] | None = None) -> Iterator[pl.DataFrame]:
        """Yields at least one frame. All have the same columns: by default, those that the top of any file has.

        `choose` picks the columns from those instead.
        """
        data, options, columns = self._data, self._pass.plan.options, list[str]()
        at_top = data.fields if isinstance(data, StoreSnapshot) else fields_at_top(data.inputs, options.hints)

        def work(batch: RecordBatch, rows: Rows) -> tuple[set[str], Rows | pl.DataFrame]:
            return batch.fields, as_frame(rows, columns) if columns else rows

        for fields, rows in self._each(work):
            columns = columns or self._columns({*at_top, *fields}, choose)
            yield rows if isinstance(rows, pl.DataFrame) else as_frame(rows, columns)
        if choose:
            yield from [] if columns else [as_frame(Rows.of(self._pass.dictionaries, 0, {}), choose(self.schema))]
            return
        usual = usual_columns(self.schema)
        if not columns:
            yield as_frame(Rows.of(self._pass.dictionaries, 0, {}), options.select or usual)
        elif not options.select and (missed := ", ".join(name for name in usual if name not in columns)):
            self._notices = warnings(
                [f"left out, since only later lines have them: {missed}. Name the columns with --select."]
            )

    @property
    def schema(self) -> Schema:
        """What the requests so far have."""
        return self.ingest_report().schema

    def utc_offset(self) -> int | None:
        """Returns the offset from UTC of the requests so far, if they have only one."""
        return self._pass.stats.ends.only_utc_offset

    def ingest_report(self) -> IngestReport:
        """Says what was read, once all of it has been."""
        read = self._pass.ingest_report()
        return replace(read, notices=[*self._notices, *read.notices])

    def unread_report(self) -> IngestReport:
        """Says what must be said of a store whose files another program has read."""
        for part in self._data.parts if isinstance(self._data, StoreSnapshot) else ():
            self._pass.stats.add_stored(part.fields, part.formats)
            self._pass.stats.lines += Lines(part.height)
        return self.ingest_report()

    def _prepared(self, plan: Plan, arguments: Arguments) -> OnePass:
        """Visits, and the day that a time of day is on, are known only after a first reading."""
        options, has_pipes = plan.options, self._data.size is None
        if plan.needs_visits and has_pipes:
            raise UsageError("visits need the log read twice, which a pipe cannot be. Save it to a file first.")
        has_time_of_day = any(is_time_of_day(text or "") for text in (arguments.since, arguments.until))
        if has_pipes or not (plan.needs_visits or has_time_of_day):
            return OnePass(self._data, plan, self._pool)
        first, rule = OnePass(self._data, replace(plan, is_open_ended=False), self._pool), plan.visit_rule
        visits = list(first.each(lambda batch, rows: Visits.of(batch.rows, rule) if plan.needs_visits else None))
        if log := first.ingest_report().log:
            plan = replace(plan, options=replace(options, selection=on_the_last_day(options.selection, arguments, log)))
        second = OnePass(self._data, plan, self._pool)
        second.dictionaries = first.dictionaries
        second.dictionaries.visits = Visits.joined([Visits.none(rule), *filter(None, visits)], first.dictionaries)
        return second

    def _each(self, work: Callable[[RecordBatch, Rows], Result]) -> Iterator[Result]:
        def in_order(rows: Rows) -> Rows:
            """Applies the filters on visits, and puts lines of several formats back as they were read."""
            rows = self._pass.plan.options.late_selection.apply(rows)
            return rows if (np.diff(rows["line"]) >= 0).all() else rows.take(np.argsort(rows["line"], kind="stable"))

        with self._pool:
            yield from self._pass.each(lambda batch, rows: work(batch, in_order(rows)))

    def _columns(self, fields: set[str], choose: Callable[[Schema], list[str]] | None) -> list[str]:
        options = self._pass.plan.options
        fields = {name for name in fields if name in options.named_fields or not is_credential(name)}
        schema = options.schema_of(fields, self._pass.dictionaries.derivations, ())
        lacks = {"time": not schema.has_time, VISIT: "visits" not in schema.measures and VISIT not in fields}
        require_fields(options.filtered_fields, schema, allow_amounts=True)
        if choose:
            return choose(schema)
        require_fields((name for name in options.select if lacks.get(name, True)), schema, allow_amounts=True)
        return list(options.select or usual_columns(schema))
