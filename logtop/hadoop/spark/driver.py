"""The driver: plans the tasks, and joins the few rows that come back."""

import json
import os
import re
import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

import polars as pl

from aggregators.query.query import Query, Ranking, Snapshot
from aggregators.query.ranking import top_rows
from logtop.engine.plan import Plan
from logtop.engine.report import QueryResult
from logtop.engine.stats import IngestStats
from logtop.engine.store_snapshot import BatchInput, StoreSnapshot
from logtop.errors import InputError, UsageError
from logtop.formats.reader import Reader
from logtop.formats.servers import configured_logs
from logtop.hadoop.spark import stages
from logtop.hadoop.spark.splits import Split, plan_tasks
from logtop.parse.files import kind_to_read

_LARGEST_SPLIT, _SMALLEST_SPLIT = 128 << 20, 16 << 20
_TASKS_PER_BUCKET = 4
#: A task takes about as many stored requests as it would lines of text.
_BYTES_PER_LINE = 128
_ON_THIS_MACHINE = {
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.ui.enabled": "false",
}


def run(data: BatchInput, plan: Plan, master: str) -> QueryResult:
    """Counts files or a store on Spark, and answers the plan's question."""
    if (total := data.size) is None:
        raise UsageError("Spark's executors cannot read a pipe. Give files that they can all reach.")
    hints = plan.options.hints
    if isinstance(data, StoreSnapshot):
        kind, plan = None, data.settle(plan)
    else:
        reader = Reader(hints, kind := kind_to_read(data.inputs, hints))
        first = next(chain.from_iterable(Split(item).chunks(reader) for item in data.inputs), None)
        plan = plan.settled_by(first) if first else plan
    options = plan.options
    derivations = options.dictionaries().derivations
    hints = replace(hints, configured=configured_logs(None)) if hints.configured is None else hints
    shipped = replace(options, labels={}, hints=hints, geoip=tuple(map(os.path.abspath, options.geoip)))
    theirs = replace(plan, options=shipped)
    with _spark(master) as context:
        even_share = max(_SMALLEST_SPLIT, min(_LARGEST_SPLIT, total // context.defaultParallelism + 1))
        split_size = int(context.getConf().get("spark.logtop.splitBytes", str(even_share)))
        tasks: Sequence[list[Split] | StoreSnapshot] = (
            list(data.shares(split_size // _BYTES_PER_LINE))
            if isinstance(data, StoreSnapshot)
            else plan_tasks(data.inputs, split_size, hints)
        )
        buckets = max(context.defaultParallelism, len(tasks) // _TASKS_PER_BUCKET)
        counted = context.parallelize(list(enumerate(tasks)), max(1, len(tasks))).flatMap(
            partial(stages.count_task, plan=theirs, kind=kind, buckets=buckets)
        )
        # Both jobs read this one shuffle, so the input is read once.
        shuffled = counted.partitionBy(buckets + 1, int)
        receipts = sorted((each for _, each in context.runJob(shuffled, iter, [buckets])), key=lambda each: each.number)
        notices = list(dict.fromkeys([*data.notices, *(notice for each in receipts for notice in each.notices)]))
        ingest_report = _joined_stats(receipts, tasks).final_report(plan, derivations, notices)
        query = plan.query(ingest_report.schema)
        by_key = shuffled.mapPartitions(
            partial(stages.count_visitors, plan=theirs, query=query, buckets=buckets)
        ).partitionBy(buckets, int)
        shares = by_key.mapPartitionsWithIndex(
            partial(stages.rank_keys, plan=theirs, query=query, log=ingest_report.log)
        ).collect()
    return QueryResult.of(ingest_report, _joined_snapshot(query, shares))


def _joined_stats(receipts: list[stages.Receipt], tasks: Sequence[list[Split] | StoreSnapshot]) -> IngestStats:
    stats, lines_before = IngestStats(), 0
    for receipt, task in zip(receipts, tasks, strict=True):
        bounds = None if isinstance(task, StoreSnapshot) else task[0].bounds
        lines_before = lines_before if bounds and bounds[0] else 0
        stats.join(receipt.stats, lines_before)
        lines_before += receipt.stats.lines_passed
    return stats


def _joined_snapshot(query: Query, shares: list[Snapshot]) -> Snapshot:
    """Each key is whole in one share, so the top rows of all lie within the top rows of each."""
    rankings = []
    for table, parts in zip(query.tables, zip(*(share.rankings for share in shares), strict=True), strict=True):
        rows = top_rows(pl.concat([part.rows for part in parts], how="vertical_relaxed"), table)
        rankings.append(Ranking(table, rows, sum(part.key_count for part in parts)))
    return replace(shares[0], rankings=tuple(rankings))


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
        os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
        os.environ.setdefault("SPARK_LOCAL_HOSTNAME", "localhost")
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
        settings.setAll(list(_ON_THIS_MACHINE.items()))
    try:
        context = SparkContext(conf=settings.setMaster(master))
    except ValueError:  # a process can have only one
        raise UsageError("this program has a Spark context, and logtop must start its own. Stop it first.") from None
    context.setLogLevel("OFF")  # a failure comes back as an exception, and is told in a line
    return context


def _cause(trace: str) -> str:
    if ours := re.search(rf'{stages.FAILURE_MARK}(".*")', trace):
        return str(json.loads(ours[1]))
    if "ModuleNotFoundError" in trace:
        return "Spark's executors lack logtop. Ship its environment with spark.archives, as docs/hadoop.md shows."
    causes = re.findall(r"^(?:: )?[\w.]*(?:Error|Exception): (.+)", trace, re.MULTILINE)
    cause = (causes[-1] if causes else trace.strip())[:300].rstrip(".")
    return f"Spark failed: {cause}. Check --master and Spark's logs."
