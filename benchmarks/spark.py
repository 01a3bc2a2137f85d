"""What a Spark run shuffles, by Spark's own event log."""

import importlib.util
import json
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks import logs
from benchmarks.batch import MILLION, seven_tables
from benchmarks.timing import once


def shuffle() -> Iterator[tuple[str, str]]:
    if not importlib.util.find_spec("pyspark"):
        yield "not measured", "the spark extra is not installed"
        return
    for kind, millions in (("combined", 10), ("wide", 1)):
        with tempfile.TemporaryDirectory() as folder:
            settings = {"enabled": "true", "dir": folder, "compress": "false"}
            os.environ["PYSPARK_SUBMIT_ARGS"] = (
                "".join(f"--conf spark.eventLog.{name}={value} " for name, value in settings.items()) + "pyspark-shell"
            )
            timed = once(
                seven_tables(
                    logs.log(kind, millions * MILLION), "--engine", "spark", "--master", "local-cluster[2,1,1024]"
                )
            )
            events = [
                json.loads(line) for log in Path(folder).rglob("events_*") for line in log.read_text().splitlines()
            ]
        written = sum(
            event["Task Metrics"]["Shuffle Write Metrics"]["Shuffle Bytes Written"]
            for event in events
            if "Task Metrics" in event
        )
        yield (
            f"{millions}M {kind} lines",
            f"{timed.seconds:.0f} s, {written / millions / 1e6:.1f} MB shuffled per million lines",
        )
