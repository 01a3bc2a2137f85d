"""`logtop changes`."""

import shutil
import sys
import time
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from typing import Any

from aggregators.measures.spans import IDLE
from aggregators.query.findings import Review
from aggregators.query.selection import Selection
from logtop.cli.arguments import on_the_last_day, options_from
from logtop.cli.material import material_for
from logtop.cli.output import Progress, emit, tell_about
from logtop.client.changes import length_text
from logtop.client.notices import Topic, about
from logtop.engine.live.view import View
from logtop.engine.one_pass import pass_over
from logtop.engine.plan import Plan
from logtop.errors import UsageError
from logtop.outputs.changes import changes_as_json, changes_as_text
from logtop.parse.pipeline import WORKERS
from logtop.store.row_buffer import Budget, RowBuffer

_NOTABLE_SILENCE = 120


def run_changes(given: Mapping[str, Any]) -> None:
    options = options_from(given)
    if options.late_selection.conditions:
        raise UsageError("changes cannot be narrowed by a field of visits.")
    # What is usual is learnt from outside the window too.
    plan = Plan(replace(options, selection=Selection(options.selection.conditions)), is_open_ended=True)
    with (
        material_for(given, options) as material,
        ThreadPoolExecutor(WORKERS) as pool,
        closing(Progress.over(material)) as progress,
    ):
        files = pass_over(material, plan, pool, progress.advance)
        buffer = RowBuffer(files.dictionaries, Budget())
        for rows in files.each(lambda batch, rows: rows):
            buffer.append(rows)
            buffer.keep_to_budget(files.stats.ends.without_outliers(int(time.time())))
        ingest_report, review = files.ingest_report(), Review()
        if ingest_report.formats and "minute" not in ingest_report.schema.dimensions:
            raise UsageError("changes are found by the time of day, and this log has none.")
        if ingest_report.log:
            log = replace(ingest_report.log, first=max(ingest_report.log.first, buffer.whole_after or 0))
            window = on_the_last_day(options.selection, given, log)
            review = View(Selection(), buffer, pool.map).detector.review(log, window, ingest_report.schema) or review
    notes = [notice.text for notice in about(ingest_report.notices, Topic.NOTE)]
    if ingest_report.log and _NOTABLE_SILENCE < (silence := int(time.time()) - ingest_report.log.last) < IDLE:
        notes.insert(0, f"The last line is {length_text(silence)} old. If this log is live, traffic has stopped.")
    tell_about(ingest_report, Topic.GAP, Topic.WARNING)
    width = shutil.get_terminal_size().columns if sys.stdout.isatty() else None
    emit(changes_as_json(review, notes) if given["output"] == "json" else changes_as_text(review, notes, width))
