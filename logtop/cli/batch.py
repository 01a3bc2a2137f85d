"""Prints the answers of `logtop batch`, `rows`, `funnel`, `sql` and `changes`."""

import os
import sys
from collections.abc import Sequence
from dataclasses import replace

from logtop.api.dataset import Dataset
from logtop.api.results import Report
from logtop.cli.output import emit, progress_bar, tell, tell_about, terminal_width
from logtop.client.alerts import Alert
from logtop.client.display import visible
from logtop.client.notices import Topic
from logtop.engine.report import QueryResult
from logtop.errors import UsageError
from logtop.hadoop import hive
from logtop.outputs import data, folder, html, terminal
from logtop.sources.paths import is_url

_SPARKLINE_BUCKETS, _MOST_ALERTS = 56, 20
#: Exit statuses.
_A_RULE_HOLDS, _A_RULE_IS_UNJUDGED = 3, 1
#: These forms hold one table, and all its rows unless --top says otherwise.
ONE_TABLE = ("csv", "tsv", "parquet", "keys")


def print_report(dataset: Dataset, form: str, title: str | None, output_dir: str | None) -> int:
    """Counts a dataset, prints or writes its report, and returns the exit status."""
    options = dataset.options
    if form in ONE_TABLE and len(options.by) > 1:
        raise UsageError(f"{form} holds one table. Give --by one dimension, or use --output-dir or --output json.")
    _refuse_parquet_on_screen(form, "table")
    if output_dir:
        folder.check_free(output_dir)
    is_for_a_person = form == "table" and not output_dir
    width = terminal_width() if is_for_a_person else None
    bars = html.CHART_BUCKETS if form == "html" else max(8, min(_SPARKLINE_BUCKETS, width - 26)) if width else 0
    asks_for_tables = options.by or options.per or options.measures or options.sort or options.having or output_dir
    check = None
    if options.rules:
        from logtop.alerts.check import AlertCheck

        check = AlertCheck(dataset)
    with dataset.read(progress_bar) as run:
        is_overview = form == "html" and not asks_for_tables
        report = run.report(bars, is_overview=is_overview, observer=check.keep if check else None)
        alerts = check.judge(run, report.result) if check else None
    result = report.result
    keys = data.as_keys(result, result.snapshot.rankings[0], options.definitions) if form == "keys" else None
    if output_dir:
        _write_folder(result, output_dir)
    if check and form == "json":  # other forms need not wait for the delivery
        report.result = replace(result, notices=[*result.notices, *check.finish()])
    text = (
        ""
        if form == "table" and output_dir
        else _rendered(report, form, title, width, alerts)
        if keys is None
        else keys
    )
    if (form in ONE_TABLE or output_dir) and (options.selection.since or options.selection.until):
        compared = result.baseline_text and f", compared with the span {result.baseline_text}"
        tell(f"counted {result.selection}{compared}")
    if width:
        emit(text)
    # Said first where the report may be cut off by `| head`, and last where it would scroll this away.
    tell_about(report.result, Topic.GAP, Topic.WARNING, *([] if is_for_a_person else [Topic.NOTE]))
    for alert in alerts[:_MOST_ALERTS] if alerts else ():
        tell(f"alert: {alert.text}")
    for trouble in check.finish() if check and form != "json" else ():
        tell(trouble.text)
    status = _A_RULE_HOLDS if alerts else _A_RULE_IS_UNJUDGED if check and check.has_doubts else 0
    if not width:
        emit(text, status_if_unread=status)
    return status


def print_rows(dataset: Dataset, form: str | None) -> None:
    """Prints the requests that pass the filters. By default they are printed as they were logged, if that can be."""
    from logtop.outputs.rows import write_frames

    options = dataset.options
    form = form or ("csv" if options.is_anonymous or options.select or options.has_store else "lines")
    if form == "lines" and options.has_store:
        raise UsageError("a store keeps no lines. Choose another --output, or read the logs without --store.")
    if form == "lines" and (options.is_anonymous or options.select):
        raise UsageError(
            "lines are written as they were logged. With --anonymize or --select, choose another --output."
        )
    _refuse_parquet_on_screen(form, "requests")
    with dataset.read(progress_bar) as run:
        rows = run.rows(as_lines=form == "lines")
        if form == "lines":
            for text in rows.lines():
                lines = text.decode(errors="backslashreplace").splitlines() if sys.stdout.isatty() else None
                emit("".join(f"{visible(line)}\n" for line in lines) if lines else text)
        else:
            write_frames(rows.frames(), form, sys.stdout.buffer, rows.utc_offset)
        tell_about(rows.ingest_report(), Topic.GAP, Topic.WARNING, Topic.NOTE)


def print_funnel(dataset: Dataset, form: str, title: str | None) -> None:
    """Prints a funnel."""
    from logtop.outputs.frames import frame_as
    from logtop.outputs.funnel import flat_funnel_frame, funnel_as_json

    _refuse_parquet_on_screen(form, "funnel")
    with dataset.read(progress_bar) as run:
        report = run.report()
    if form in ("table", "html"):
        emit(_rendered(report, form, title, terminal_width(), None))
    else:
        emit(funnel_as_json(report.result) if form == "json" else frame_as(form, flat_funnel_frame(report.result)))
    tell_about(report.result, Topic.GAP, Topic.WARNING, *([] if form == "table" else [Topic.NOTE]))


def print_result(dataset: Dataset, query: str, form: str) -> None:
    """Prints the result of a query in SQL."""
    from logtop.outputs.frames import frame_as

    _refuse_parquet_on_screen(form, "result")
    with dataset.read(progress_bar) as run:
        frame, read = run.sql(query)
    emit(frame_as(form, frame, terminal_width()))
    tell_about(read, Topic.GAP, Topic.WARNING, Topic.NOTE)


def print_changes(dataset: Dataset, form: str) -> None:
    """Prints the episodes in a dataset."""
    from logtop.outputs.changes import changes_as_json, changes_as_markdown, changes_as_text

    with dataset.read(progress_bar, finds_changes=True) as run:
        changes = run.changes()
    tell_about(changes.read, Topic.GAP, Topic.FAILURE, Topic.WARNING)
    review, notes = changes.review, changes.notes_on_the_log
    if form == "table":
        emit(changes_as_text(review, notes, terminal_width()))
    else:
        emit((changes_as_json if form == "json" else changes_as_markdown)(review, notes))


def _refuse_parquet_on_screen(form: str, name: str) -> None:
    if form == "parquet" and sys.stdout.isatty():
        raise UsageError(f"Parquet is not for a terminal. Send it to a file: > {name}.parquet")


def _write_folder(result: QueryResult, path: str) -> None:
    folder.write_folder(path, hive.as_hadoop_parts(result))
    location = path if is_url(path) else f"file://{os.path.abspath(path)}"
    is_compared = bool(result.snapshot.totals_before)
    tables = (ranking.table for ranking in result.snapshot.rankings if ranking.table.per)
    statements = (line for table in tables for line in hive.create_table(table, location, is_compared=is_compared))
    tell(f"wrote {path}: {result.lines_text}", *statements)


def _rendered(
    report: Report, form: str, title: str | None, width: int | None, alerts: Sequence[Alert] | None
) -> str | bytes:
    result = report.result
    if form == "table":
        has_colour = bool(width) and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
        return terminal.as_text(result, report.source, width, has_colour)
    if form == "html":
        return report.to_html(title)
    if form == "json":
        return data.as_json(result, alerts=alerts)
    ranking = result.snapshot.rankings[0]
    if form == "parquet":
        return data.as_parquet(result, ranking)
    return data.as_delimited(result, ranking, "," if form == "csv" else "\t")
