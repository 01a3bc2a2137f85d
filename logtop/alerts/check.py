"""`--alert` in a run that has an end: the rules are evaluated once, as of now."""

import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from aggregators.columns.moments import Moment
from aggregators.query.selection import Selection
from logtop.alerts.destinations import destinations_of
from logtop.alerts.wiring import alerter_for
from logtop.api.batch import BatchRun
from logtop.api.dataset import Dataset
from logtop.client.alerts import Alert
from logtop.client.notices import Notice, Topic
from logtop.engine.live.answers import Answers
from logtop.engine.live.coverage import Coverage
from logtop.engine.one_pass import OnePass
from logtop.engine.plan import Plan
from logtop.engine.report import QueryResult
from logtop.engine.store_snapshot import StoreSnapshot
from logtop.parse.batches import RecordBatch
from logtop.parse.pipeline import WORKERS
from logtop.store.annotations import Annotations
from logtop.store.row_buffer import Budget, RowBuffer

_DELIVERY_SECONDS = 35


class AlertCheck:
    """Keeps the requests that the rules look at while the report is counted, since a pipe can be read only once."""

    def __init__(self, dataset: Dataset) -> None:
        arguments, options = dataset.arguments, dataset.options
        self._options, self._is_on_spark, self._now = options, arguments.engine == "spark", int(time.time())
        destinations = destinations_of(arguments.notify, arguments.exec)
        self._alerter = alerter_for(
            dataset,
            destinations,
            lambda: [each for each in arguments.inputs if not (arguments.store and each.is_stream)],
            Annotations(arguments.store),
            is_once=True,
        )
        reach = options.rules_reach
        self._recent = Selection() if reach is None else Selection(since=Moment(max(0, self._now - reach)))
        self._buffer = RowBuffer(options.dictionaries(), Budget())
        self._is_keeping = not arguments.store

    @property
    def has_doubts(self) -> bool:
        """Whether some rule could not be evaluated. `finish` says why."""
        return self._alerter.has_doubts

    def keep(self, batch: RecordBatch) -> None:
        """Keeps those requests of a batch that the rules look at."""
        if not self._is_keeping:
            return
        if batch.rows.dictionaries is not self._buffer.dictionaries:  # the input is being read anew
            self._buffer = RowBuffer(batch.rows.dictionaries, Budget())
        self._buffer.append(self._recent.apply(batch.rows))
        self._buffer.keep_to_budget(None)

    def judge(self, run: BatchRun, report: QueryResult) -> tuple[Alert, ...]:
        """Evaluates the rules, sends their events, and returns the alerts that fire. Raises UsageError."""
        self._alerter.check_trust(report.is_trust_assumed)
        coverage, options, data = Coverage(lambda: self._now), self._options, run.data
        coverage.log = coverage.counted = report.log
        with ThreadPoolExecutor(WORKERS) as pool:
            if self._is_on_spark or isinstance(data, StoreSnapshot):  # the report's rows did not all pass by here
                self._is_keeping = True
                plan = Plan(replace(options, selection=self._recent, is_comparing=False))
                for batch in OnePass(data, plan, pool).each(lambda batch, rows: batch):
                    self.keep(batch)
            options = replace(options, selection=Selection(options.selection.conditions).reparsed(report.schema.own))
            answers = Answers(self._buffer, coverage, pool.map, lambda: options, lambda: report.schema, run.explainer)
            snapshots = {
                rule: answers.to(rule.query(report.schema, self._now, is_sliding=False)) for rule in options.rules
            }
        reports = {rule: replace(report, snapshot=snapshot) for rule, snapshot in snapshots.items() if snapshot}
        self._alerter.judge(reports, None, is_last=True)
        return self._alerter.alerts()

    def finish(self) -> list[Notice]:
        """Waits for the events to be delivered, and gives what went wrong."""
        self._alerter.finish(_DELIVERY_SECONDS)
        return [Notice(Topic.NOTE, trouble) for trouble in self._alerter.troubles]
