"""`logtop rows`."""

import sys
from collections.abc import Iterator, Mapping
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from aggregators.columns.moments import is_time_of_day
from aggregators.columns.rows import Rows
from aggregators.columns.visits import Visits
from logtop.cli.arguments import on_the_last_day, options_from
from logtop.cli.material import material_for
from logtop.cli.output import emit, tell, tell_about
from logtop.client.display import visible
from logtop.client.notices import Topic
from logtop.engine.one_pass import pass_over
from logtop.engine.options import Options, require_fields
from logtop.engine.passes import Pass
from logtop.engine.plan import Plan
from logtop.engine.store_snapshot import Material, StoreSnapshot
from logtop.errors import UsageError
from logtop.formats.values.secrets import is_credential
from logtop.outputs.lines import logged_lines
from logtop.outputs.rows import VISIT, as_frame, usual_columns, write_frames
from logtop.parse.files import fields_at_top
from logtop.parse.pipeline import WORKERS


def run_rows(given: Mapping[str, Any]) -> None:
    options = options_from(given)
    form = given["output"] or ("csv" if options.is_anonymous or options.select or given["store"] else "lines")
    if form == "lines" and given["store"]:
        raise UsageError("a store keeps no lines. Choose another --output, or read the logs without --store.")
    if form == "lines" and (options.is_anonymous or options.select):
        raise UsageError(
            "lines are written as they were logged. With --anonymize or --select, choose another --output."
        )
    if pair := next((name for name in options.select if "+" in name), None):
        raise UsageError(f"--select takes single fields. Use {pair.replace('+', ',')}.")
    if form == "parquet" and sys.stdout.isatty():
        raise UsageError("Parquet is not for a terminal. Send it to a file: > requests.parquet")
    with material_for(given, options) as material, ThreadPoolExecutor(WORKERS) as pool:
        files = _prepared(material, options, given, form, pool)
        if form == "lines":
            for text in files.each(lambda batch, rows: logged_lines(batch, _in_order(files, rows)["line"])):
                lines = text.decode(errors="backslashreplace").splitlines() if sys.stdout.isatty() else None
                emit("".join(f"{visible(line)}\n" for line in lines) if lines else text)
        else:
            write_frames(_frames(files, material), form, sys.stdout.buffer, lambda: files.stats.ends.only_utc_offset)
        tell_about(files.ingest_report(), Topic.GAP, Topic.WARNING, Topic.NOTE)


def _prepared(material: Material, options: Options, given: Mapping[str, Any], form: str, pool: Executor) -> Pass:
    """Visits, and the day that a time of day is on, are known only after a first reading."""
    options = replace(options, by=("file",))
    plan = Plan(options, is_open_ended=form != "lines" and not options.select)
    has_pipes = material.size is None
    if plan.needs_visits and has_pipes:
        raise UsageError("visits need the log read twice, which a pipe cannot be. Save it to a file first.")
    if has_pipes or not (plan.needs_visits or any(is_time_of_day(given[name] or "") for name in ("since", "until"))):
        return pass_over(material, plan, pool)
    first, gap = pass_over(material, replace(plan, is_open_ended=False), pool), options.visit_gap
    parts = list(
        first.each(lambda batch, rows: Visits.of(batch.rows if plan.needs_visits else rows.take(slice(0)), gap))
    )
    if log := first.ingest_report().log:
        plan = replace(plan, options=replace(options, selection=on_the_last_day(options.selection, given, log)))
    second = pass_over(material, plan, pool)
    second.dictionaries = first.dictionaries
    second.dictionaries.visits = Visits.joined(parts, gap, first.dictionaries)
    return second


def _in_order(files: Pass, rows: Rows) -> Rows:
    """With the filters on visits applied, and lines of several formats as they were read."""
    rows = files.plan.options.late_selection.apply(rows)
    return rows if (np.diff(rows["line"]) >= 0).all() else rows.take(np.argsort(rows["line"], kind="stable"))


def _frames(files: Pass, material: Material) -> Iterator[pl.DataFrame]:
    """A table's columns cannot change, so they are those that the top of any file has."""
    options, columns = files.plan.options, list[str]()
    at_top = material.fields if isinstance(material, StoreSnapshot) else fields_at_top(material.inputs, options.hints)
    for fields, rows in files.each(lambda batch, rows: (batch.fields, _in_order(files, rows))):
        columns = columns or _columns(files, {*at_top, *fields})
        yield as_frame(rows, columns)
    schema = files.ingest_report().schema
    if not columns:
        yield as_frame(Rows.of(files.dictionaries, 0, {}), options.select or usual_columns(schema))
    elif not options.select and (missed := [name for name in usual_columns(schema) if name not in columns]):
        tell(f"left out, since only later lines have them: {', '.join(missed)}. Name the columns with --select.")


def _columns(files: Pass, fields: set[str]) -> list[str]:
    options = files.plan.options
    fields = {name for name in fields if name in options.named_fields or not is_credential(name)}
    schema = options.schema_of(fields, files.dictionaries.derivations, ())
    lacks = {"time": not schema.has_time, VISIT: "visits" not in schema.measures and VISIT not in fields}
    require_fields((name for name in options.select if lacks.get(name, True)), schema, allow_amounts=True)
    require_fields(options.filtered_fields, schema, allow_amounts=True)
    return list(options.select or usual_columns(schema))
