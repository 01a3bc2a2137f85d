"""`logtop batch`."""

import os
import shutil
import sys
from collections.abc import Mapping
from contextlib import closing
from dataclasses import replace
from typing import Any

from logtop import batch
from logtop.cli.arguments import on_the_last_day, options_from
from logtop.cli.output import Progress, emit, tell, tell_about
from logtop.client.display import plural
from logtop.client.notices import Topic
from logtop.errors import UsageError
from logtop.ingest.sources.listing import list_inputs
from logtop.ingest.sources.paths import Listing
from logtop.outputs import data, folder, page, terminal
from logtop.planning.options import Options
from logtop.planning.plan import Plan
from logtop.planning.report import Report

_SPARKLINE_BUCKETS = 56


def run_batch(given: Mapping[str, Any]) -> None:
    options, output, output_dir = options_from(given), given["output"], given["output_dir"]
    is_delimited = output in ("csv", "tsv")
    if is_delimited and len(options.by) > 1:
        raise UsageError(f"{output} holds one table. Give --by one dimension, or use --output-dir or --output json.")
    if given["master"] and given["engine"] != "spark":
        raise UsageError("--master needs --engine spark.")
    if options.top is None and (is_delimited or output_dir):
        options = replace(options, top=0)
    if output_dir:
        folder.check_free(output_dir)
    is_for_a_person = output == "table" and not output_dir
    width = shutil.get_terminal_size().columns if is_for_a_person and sys.stdout.isatty() else None
    chart_buckets = (
        page.CHART_BUCKETS if output == "html" else max(8, min(_SPARKLINE_BUCKETS, width - 26)) if width else 0
    )
    listing = list_inputs(given["paths"])
    report = _count(listing, given, options, chart_buckets)
    unread = {notice.file for notice in report.about(Topic.SKIPPED)}
    names = [item.name for item in listing.inputs]
    source = names[0] if len(names) == 1 else plural(sum(name not in unread for name in names), "file")
    if output_dir:
        folder.write_folder(output_dir, data.as_hadoop_parts(report))
        tell(f"wrote {output_dir}: {report.lines_text}")
    if is_for_a_person:
        has_colour = bool(width) and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
        text = terminal.as_text(report, source, width, has_colour)
    elif is_delimited:
        ranking = report.snapshot.rankings[0]
        text = data.as_delimited(report.labelled(ranking), ranking.table.dimension, "," if output == "csv" else "\t")
    elif output == "html":
        is_db_ip = any("dbip" in os.path.basename(path) for path in options.geoip)
        text = page.as_html(report, source, "IP Geolocation by DB-IP (db-ip.com)." if is_db_ip else "")
    else:
        text = data.as_json(report) if output == "json" else ""
    if (is_delimited or output_dir) and (options.selection.since or options.selection.until):
        tell(f"counted {report.selection}")
    if width:
        emit(text)
    # Said first where the report may be cut off by `| head`, and last where it would scroll this away.
    tell_about(report, Topic.WARNING, *([] if is_for_a_person else [Topic.NOTE]))
    if not width:
        emit(text)


def _count(listing: Listing, given: Mapping[str, Any], options: Options, chart_buckets: int) -> Report:
    report = _count_once(listing, given, options, chart_buckets)
    if report.log and all(item.size is not None for item in listing.inputs):
        selection = on_the_last_day(report.selection, given, report.log)
        if selection != report.selection:
            return _count_once(listing, given, replace(options, selection=selection), chart_buckets)
    return report


def _count_once(listing: Listing, given: Mapping[str, Any], options: Options, chart_buckets: int) -> Report:
    if given["engine"] == "spark":
        from logtop.spark.driver import run

        return run(listing, Plan(options, chart_buckets), given["master"] or "local[*]")
    with closing(Progress.over(listing)) as progress:
        return batch.run(listing, Plan(options, chart_buckets), progress.advance)
