"""The driver: plans the tasks, and joins the few rows that come back."""

import json
import os
import re
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import polars as pl

from aggregators.query import Query, Ranking, Snapshot
from aggregators.ranking import ranked
from aggregators.rows import NO_DURATION
from aggregators.spans import Ends, Span
from logtop.batch import checked_schema, kind_to_read
from logtop.errors import InputError, UsageError
from logtop.formats.base import WEB_TABLES
from logtop.formats.reader import Reader
from logtop.formats.servers import configured_logs
from logtop.ledger import Ledger
from logtop.options import Options
from logtop.reports.report import Report
from logtop.sources.paths import Listing
from logtop.spark import stages
from logtop.spark.splits import Split, plan_tasks

_LARGEST_SPLIT, _SMALLEST_SPLIT = 128 << 20, 16 << 20
_TASKS_PER_BUCKET = 4
_ON_THIS_MACHINE = {
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.ui.enabled": "false",
}


def run(listing: Listing, options: Options, chart_buckets: int, master: str) -> Report:
    if any(item.size is None for item in listing.inputs):
        raise UsageError("Spark's executors cannot read a pipe. Give files that they can all reach.")
    vocabulary, kind = options.vocabulary(), kind_to_read(listing.inputs, options)
    reader = Reader(options.hints, kind)
    first = next(chain.from_iterable(Split(item).pieces(options.encoding, reader) for item in listing.inputs), None)
    options = options.knowing(first.fields if first else ())
    shipped = replace(
        options,
        by=options.by or (first.format.main if first else WEB_TABLES),
        labels={},
        hints=replace(options.hints, configured=configured_logs(None))
        if options.hints.configured is None
        else options.hints,
        geoip=tuple(map(os.path.abspath, options.geoip)),
    )
    with _spark(master) as context:
        total = sum(item.size or 0 for item in listing.inputs)
        even_share = max(_SMALLEST_SPLIT, min(_LARGEST_SPLIT, total // context.defaultParallelism + 1))
        tasks = plan_tasks(
            listing.inputs, int(context.getConf().get("spark.logtop.splitBytes", str(even_share))), options
        )
        buckets = max(context.defaultParallelism, len(tasks) // _TASKS_PER_BUCKET)
        counted = context.parallelize(list(enumerate(tasks)), max(1, len(tasks))).flatMap(
            partial(stages.count_task, options=shipped, kind=kind, buckets=buckets, chart_buckets=chart_buckets)
        )
        # Both jobs read this one shuffle, so the input is read once.
        shuffled = counted.partitionBy(buckets + 1, int)
        accounts = sorted(
            (account for _, account in context.runJob(shuffled, iter, [buckets])), key=lambda account: account.number
        )
        ledger = _joined_ledger(accounts, tasks)
        refused = [entry for account in accounts for entry in account.refused]
        schema = checked_schema(ledger, refused, options, vocabulary)
        query = options.query(schema, chart_buckets)
        span = sum((account.ends for account in accounts), Ends()).span(ledger.span)
        by_key = shuffled.mapPartitions(partial(stages.count_visitors, buckets=buckets)).partitionBy(buckets, int)
        shares = by_key.mapPartitionsWithIndex(partial(stages.rank_keys, query=query, span=span)).collect()
    notes = list(dict.fromkeys(note for account in accounts for note in account.notes))
    return Report.of(listing, options, schema, _joined_snapshot(query, shares, span), ledger, refused, notes)


def _joined_ledger(accounts: list[stages.Account], tasks: list[list[Split]]) -> Ledger:
    ledger, lines_before = Ledger(), 0
    for account, (split, *_) in zip(accounts, tasks, strict=True):
        lines_before = lines_before if split.bounds and split.bounds[0] else 0
        ledger.join(account.ledger, lines_before)
        lines_before += account.ledger.lines_passed
    return ledger


def _joined_snapshot(query: Query, shares: list[Snapshot], span: Span | None) -> Snapshot:
    """Each key is whole in one share, so the top rows of all lie within the top rows of each."""
    rankings = []
    for table, parts in zip(query.tables, zip(*(share.rankings for share in shares), strict=True), strict=True):
        rows = pl.concat([part.rows for part in parts])
        scores = (
            np.zeros(len(rows), np.int64) if table.sort == "key" else rows[table.sort].fill_null(NO_DURATION).to_numpy()
        )
        rankings.append(
            Ranking(table, rows[ranked(rows["key"], scores, table.top)], sum(part.key_count for part in parts))
        )
    return replace(shares[0], rankings=tuple(rankings), span=span)


@contextmanager
def _spark(master: str) -> Iterator[Any]:
    try:
        from py4j.protocol import Py4JError
        from pyspark.errors import PySparkException
    except ImportError:
        raise UsageError(
            "--engine spark needs the spark extra. In logtop's checkout, run: pip install '.[spark]'"
        ) from None
    if not shutil.which("java") and not os.environ.get("JAVA_HOME"):
        raise UsageError("Spark needs Java 17 or later. Install it, or set JAVA_HOME.")
    try:
        with _started(master) as context:
            yield context
    except (Py4JError, PySparkException) as error:
        raise InputError(_cause(str(error))) from None


def _started(master: str) -> Any:
    from pyspark import SparkConf, SparkContext

    settings = SparkConf().setAppName("logtop").setExecutorEnv("POLARS_MAX_THREADS", "1")
    # Times with no zone are this machine's, wherever they are read.
    settings.setExecutorEnv("TZ", os.environ.get("TZ") or os.path.realpath("/etc/localtime").rpartition("zoneinfo/")[2])
    if master.startswith("local"):
        for name, value in {
            "SPARK_LOCAL_IP": "127.0.0.1",
            "SPARK_LOCAL_HOSTNAME": "localhost",
            "PYSPARK_PYTHON": sys.executable,
        }.items():
            os.environ.setdefault(name, value)
        settings.setAll(list(_ON_THIS_MACHINE.items()))
    context = SparkContext(conf=settings.setMaster(master))
    context.setLogLevel("OFF")  # a failure comes back as an exception, and is told in a line
    return context


def _cause(trace: str) -> str:
    if ours := re.search(rf'{stages.FAILURE_MARK}(".*")', trace):
        return str(json.loads(ours[1]))
    if "ModuleNotFoundError" in trace:
        return "Spark's executors lack logtop. Ship its environment with spark.archives, as docs/hadoop.md shows."
    causes = re.findall(r"^(?:: )?[\w.]*(?:Error|Exception): (.+)", trace, re.MULTILINE)
    return (
        f"Spark failed: {(causes[-1] if causes else trace.strip())[:300].rstrip('.')}. Check --master and Spark's logs."
    )
