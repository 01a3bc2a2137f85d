"""`logtop batch`."""

import os
import shutil
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any

from aggregators.columns.fields import with_sources
from aggregators.columns.moments import Moment, begins_a_month, month_number, month_start
from aggregators.measures.spans import IDLE
from aggregators.query.selection import Selection
from logtop.cli.arguments import on_the_last_day, options_from
from logtop.cli.material import material_for
from logtop.cli.output import Progress, emit, tell, tell_about
from logtop.client.alerts import FORGEABLE, Alert
from logtop.client.display import plural
from logtop.client.notices import Topic
from logtop.engine import one_pass as batch
from logtop.engine.anonymizer import without_folders
from logtop.engine.options import Options
from logtop.engine.passes import Observer
from logtop.engine.plan import Plan
from logtop.engine.report import Report
from logtop.engine.store_snapshot import Material, StoreSnapshot
from logtop.enrich.geo import credit_for
from logtop.errors import UsageError
from logtop.hadoop import hive
from logtop.outputs import data, folder, html, terminal
from logtop.sources.paths import is_url

_SPARKLINE_BUCKETS, _MOST_ALERTS = 56, 20
#: Exit statuses.
_A_RULE_HOLDS, _A_RULE_IS_UNJUDGED = 3, 1
#: These hold one table, and all its rows unless --top says otherwise.
_ONE_TABLE = ("csv", "tsv", "parquet", "keys")


def run_batch(given: Mapping[str, Any]) -> int:
    """Gives the exit status."""
    options, output, output_dir = _checked(options_from(given), given), given["output"], given["output_dir"]
    is_for_a_person = output == "table" and not output_dir
    width = shutil.get_terminal_size().columns if is_for_a_person and sys.stdout.isatty() else None
    chart_buckets = (
        html.CHART_BUCKETS if output == "html" else max(8, min(_SPARKLINE_BUCKETS, width - 26)) if width else 0
    )
    is_open = not (options.by or options.per or options.measures or options.sort or options.having or output_dir)
    plan = Plan(options, chart_buckets, is_overview=output == "html" and is_open, end=int(time.time()))
    verdict = None
    if options.rules:
        from logtop.cli.verdict import AlertCheck

        verdict = AlertCheck(options, given)
    with material_for(given, options) as material:
        report = _count(material, given, plan, verdict.keep if verdict else None)
        alerts = verdict.judge(material, report) if verdict else None
    listed = [ranking.table.dimension for ranking in report.snapshot.rankings[:1] if output == "keys"]
    if report.is_trust_assumed and "ip" in with_sources(listed, options.definitions):
        raise UsageError(FORGEABLE.format("a list"))
    if output_dir:
        _write_folder(report, output_dir)
    if verdict and output == "json":  # other forms need not wait for the delivery
        report = replace(report, notices=[*report.notices, *verdict.finish()])
    text = "" if output == "table" and output_dir else _rendered(report, material, options, given, width, alerts)
    if (output in _ONE_TABLE or output_dir) and (options.selection.since or options.selection.until):
        compared = report.baseline_text and f", compared with the span {report.baseline_text}"
        tell(f"counted {report.selection}{compared}")
    if width:
        emit(text)
    # Said first where the report may be cut off by `| head`, and last where it would scroll this away.
    tell_about(report, Topic.GAP, Topic.WARNING, *([] if is_for_a_person else [Topic.NOTE]))
    for alert in alerts[:_MOST_ALERTS] if alerts else ():
        tell(f"alert: {alert.text}")
    for trouble in verdict.finish() if verdict and output != "json" else ():
        tell(trouble.text)
    status = _A_RULE_HOLDS if alerts else _A_RULE_IS_UNJUDGED if verdict and verdict.has_doubts else 0
    if not width:
        emit(text, status_if_unread=status)
    return status


def _checked(options: Options, given: Mapping[str, Any]) -> Options:
    output = given["output"]
    if output in _ONE_TABLE and len(options.by) > 1:
        raise UsageError(f"{output} holds one table. Give --by one dimension, or use --output-dir or --output json.")
    if output == "parquet" and sys.stdout.isatty():
        raise UsageError("Parquet is not for a terminal. Send it to a file: > table.parquet")
    if given["master"] and given["engine"] != "spark":
        raise UsageError("--master needs --engine spark.")
    if given["output_dir"]:
        folder.check_free(given["output_dir"])
    return replace(options, top=0) if options.top is None and (output in _ONE_TABLE or given["output_dir"]) else options


def _write_folder(report: Report, path: str) -> None:
    folder.write_folder(path, hive.as_hadoop_parts(report))
    location, is_compared = (
        path if is_url(path) else f"file://{os.path.abspath(path)}",
        bool(report.snapshot.totals_before),
    )
    tables = (ranking.table for ranking in report.snapshot.rankings if ranking.table.per)
    statements = (line for table in tables for line in hive.create_table(table, location, is_compared=is_compared))
    tell(f"wrote {path}: {report.lines_text}", *statements)


def _rendered(
    report: Report,
    material: Material,
    options: Options,
    given: Mapping[str, Any],
    width: int | None,
    alerts: Sequence[Alert] | None,
) -> str | bytes:
    output, names = (
        given["output"],
        [material.folder] if isinstance(material, StoreSnapshot) else [item.name for item in material.inputs],
    )
    source = names[0] if len(names) == 1 else plural(len(names) - len(report.about(Topic.SKIPPED)), "file")
    source = without_folders(source, names) if options.is_anonymous else source
    if output == "table":
        has_colour = bool(width) and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
        return terminal.as_text(report, source, width, has_colour)
    if output == "html":
        from logtop.outputs.html import page

        return page.as_html(report, source, given["title"], credit_for(options.geoip))
    if output == "json":
        return data.as_json(report, alerts=alerts)
    ranking = report.snapshot.rankings[0]
    if output == "parquet":
        return data.as_parquet(report, ranking)
    return (
        data.as_keys(ranking)
        if output == "keys"
        else data.as_delimited(report, ranking, "," if output == "csv" else "\t")
    )


def _count(material: Material, given: Mapping[str, Any], plan: Plan, observer: Observer | None) -> Report:
    """Counts again if the log proves to be history, and a time depends on where it ends."""
    report, asked = _count_once(material, given, plan, observer), plan.options.selection
    if not report.log or material.size is None:
        return report
    selection = on_the_last_day(asked, given, report.log)
    if plan.options.is_comparing and not selection.until and report.log.last < time.time() - IDLE:
        selection = replace(selection, until=_end_of_the_log(selection, report))
    if selection == asked.on(report.log.utc_offset):
        return report
    return _count_once(material, given, replace(plan, options=replace(plan.options, selection=selection)), observer)


def _end_of_the_log(selection: Selection, report: Report) -> Moment | None:
    """Where a comparison with no --until ends. If the log ends with a month, whole months stay whole."""
    if not (log := report.log) or not (since := selection.since) or since.utc(log.utc_offset) > log.last:
        return None
    end, start = log.last + 1 + log.utc_offset, since.utc(log.utc_offset) + log.utc_offset
    month_end = month_start(month_number(end - 1) + 1)
    is_whole = begins_a_month(start) and month_end - end <= report.slack(month_end - start)
    return Moment(month_end, is_local=True) if is_whole else Moment(log.last + 1)


def _count_once(material: Material, given: Mapping[str, Any], plan: Plan, observer: Observer | None) -> Report:
    if given["engine"] == "spark":
        from logtop.hadoop.spark.driver import run

        return run(material, plan, given["master"] or "local[*]")
    with closing(Progress.over(material)) as progress:
        return batch.run(material, plan, progress.advance, observer)
