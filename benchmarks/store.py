"""The store, against reading the text in the same run."""

import json
import sys
import tempfile
from collections.abc import Iterator
from contextlib import closing
from datetime import timedelta
from pathlib import Path

import polars as pl

from benchmarks import logs
from benchmarks.batch import MILLION, seven_tables
from benchmarks.live import resident_mib
from benchmarks.terminal import Dashboard, total_text
from benchmarks.timing import LOGTOP, once, race
from logtop.store.folder import Folder
from logtop.store.parts import Part

_LINES = 10 * MILLION


def _on_screen(count: int, *arguments: str | Path) -> Iterator[str]:
    screen = Dashboard(*arguments)
    try:
        seconds = screen.seconds_until(total_text(count))
        screen.idle(6)
        yield f"{seconds:.1f} s, {resident_mib(screen.process.pid, 'VmHWM'):,.0f} MiB"
        yield f"{screen.share_of_a_core(10):.1%} of a core"
    finally:
        screen.process.kill()


def ten_million() -> Iterator[tuple[str, str]]:
    path = logs.log("combined", _LINES)
    with tempfile.TemporaryDirectory(dir=logs.FOLDER) as store:
        errors = ("--store", store, "--where", "status=5xx")
        times = race({"text": seven_tables(path), "text, 5xx": seven_tables(path, *errors[2:])}, 1)
        filling = once([LOGTOP, "batch", path, "--store", store, "--by", "status", "--measures", "pv"])
        yield "filling", f"{filling}, {filling.cpu_seconds / times['text'].cpu_seconds:.2f}× the text's CPU time"
        info = json.loads(once([LOGTOP, "store", "info", store, "--output", "json"]).output)
        yield "size", f"{info['bytes'] / info['requests']:.1f} bytes a request"
        again = race({"text": seven_tables(path, *errors[:2]), "text, 5xx": seven_tables(path, *errors)}, 3)
        for name, timed in again.items():
            if timed.output != times[name].output:
                sys.exit("the store and the text disagree")
            speed = times[name].seconds / timed.seconds
            yield name.replace("text", "seven tables"), f"{timed}, {speed:.1f} times as fast as {times[name]}"
        yield from zip(("the dashboard, whole", "idle"), _on_screen(_LINES, path, "--store", store), strict=True)


def month() -> Iterator[tuple[str, str]]:
    """The three days of the 10M log, ten times over."""
    with tempfile.TemporaryDirectory(dir=logs.FOLDER) as store:
        once([LOGTOP, "batch", logs.log("combined", _LINES), "--store", store, "--by", "status"])
        with closing(Folder(store)) as folder:
            for part in contents.parts if (contents := folder.begin_writing()) else ():
                frame = pl.read_parquet(part.read(store), columns=list(part.columns))
                frame = frame.with_columns(pl.col(pl.String).cast(pl.Categorical))
                copies = (frame.with_columns(pl.col("time") - timedelta(days=3 * turn)) for turn in range(1, 10))
                folder.commit([folder.stage(Part.of(copy, part.fields, part.formats)) for copy in copies])
        yield "100M requests, by month", str(once([LOGTOP, "batch", "--store", store, "--by", "month"]))
        since = ("--since", f"{pl.from_epoch(pl.Series([logs.START + 2 * 86_400]))[0]:%Y-%m-%dT%H:%M:%SZ}")
        last_day = once([LOGTOP, "batch", "--store", store, *since, "--output", "json"])
        yield "the last day's report", str(last_day)
        count = json.loads(last_day.output)["totals"]["pv"]
        yield "the last day's dashboard", next(_on_screen(count, "--store", store, "--keep", "24h"))
