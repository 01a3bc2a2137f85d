"""`logtop changes`."""

import shutil
import sys
import time
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from typing import Any

from aggregators.changes.findings import Review
from aggregators.selection import Selection
from aggregators.spans import IDLE
from logtop.batch import pass_over
from logtop.cli.arguments import on_the_last_day, options_from
from logtop.cli.material import material_for
from logtop.cli.output import Progress, emit, tell_about
from logtop.client.changes import length_text
from logtop.client.notices import Topic, about
from logtop.errors import UsageError
from logtop.ingest.pipeline import WORKERS
from logtop.outputs.changes import changes_as_json, changes_as_text
from logtop.planning.plan import Plan
from logtop.service.view import View
from logtop.store.store import Budget, Store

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
        store = Store(files.vocabulary, Budget())
        for rows in files.each(lambda commit, rows: rows):
            store.append(rows)
            store.keep_to_budget(files.ledger.ends.bulk(int(time.time())))
        account, review = files.account(), Review()
        if account.formats and "minute" not in account.schema.dimensions:
            raise UsageError("changes are found by the time of day, and this log has none.")
        if account.log:
            log = replace(account.log, first=max(account.log.first, store.whole_after or 0))
            window = on_the_last_day(options.selection, given, log)
            review = View(Selection(), store, pool.map).lookout.review(log, window, account.schema) or review
    notes = [notice.text for notice in about(account.notices, Topic.NOTE)]
    if account.log and _NOTABLE_SILENCE < (silence := int(time.time()) - account.log.last) < IDLE:
        notes.insert(0, f"The last line is {length_text(silence)} old. If this log is live, traffic has stopped.")
    tell_about(account, Topic.GAP, Topic.WARNING)
    width = shutil.get_terminal_size().columns if sys.stdout.isatty() else None
    emit(changes_as_json(review, notes) if given["output"] == "json" else changes_as_text(review, notes, width))
