"""The store, against reading the text in the same run."""

import io
import json
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import closing
from datetime import timedelta
from itertools import islice
from pathlib import Path

import polars as pl

from aggregators.query.query import Query, Table
from benchmarks import logs
from benchmarks.batch import MILLION, seven_tables
from benchmarks.live import resident_mib
from benchmarks.terminal import Dashboard, total_text
from benchmarks.timing import LOGTOP, Command, once, race
from logtop.engine.inputs import Inputs
from logtop.engine.live.engine import Engine
from logtop.engine.options import Options
from logtop.engine.plan import Plan
from logtop.store.manifest import Contents
from logtop.store.parts import Part
from logtop.store.recorder import Recorder
from logtop.store.retention import KeepRecent
from logtop.store.store import Store

_LINES = 10 * MILLION


def filling(path: Path, store: str | Path, *more: str) -> Command:
    """Its report is as small as can be, and leaves no summary that the seven tables could use."""
    return [LOGTOP, "batch", path, "--store", store, "--by", "status", "--measures", "pv", "--output", "json", *more]


def _on_screen(count: int, *arguments: str | Path) -> Iterator[str]:
    """`count` is the UV, which is the last figure to show."""
    screen = Dashboard(*arguments)
    try:
        seconds = screen.seconds_until(total_text(count))
        yield f"{seconds:.1f} s, {resident_mib(screen.process.pid, 'VmHWM'):,.0f} MiB"
        screen.idle(15)
        yield f"{screen.share_of_a_core(10):.1%} of a core"
    finally:
        screen.process.kill()


def ten_million() -> Iterator[tuple[str, str]]:
    path = logs.log("combined", _LINES)
    with tempfile.TemporaryDirectory(dir=logs.FOLDER) as store:
        errors = ("--store", store, "--where", "status=5xx")
        times = race({"text": seven_tables(path), "text, 5xx": seven_tables(path, *errors[2:])}, 1)
        once(filling(path, store))
        yield "seven tables, the first time", str(once(seven_tables(path, *errors[:2])))
        again = race({"text": seven_tables(path, *errors[:2]), "text, 5xx": seven_tables(path, *errors)}, 3)
        for name, timed in again.items():
            if timed.output != times[name].output:
                sys.exit("the store and the text disagree")
            speed = times[name].seconds / timed.seconds
            yield name.replace("text", "seven tables"), f"{timed}, {speed:.1f} times as fast as {times[name]}"
        opening = (json.loads(times["text"].output)["totals"]["uv"], path, "--store", store)
        yield from zip(("the dashboard, the first time", "idle"), _on_screen(*opening), strict=True)
        for _ in range(3):
            yield "the dashboard again", next(_on_screen(*opening))
        size = sum(file.stat().st_size for file in Path(store).rglob("*") if file.is_file())
        yield "size, with both summaries", f"{size / _LINES:.1f} bytes a request"
        more = Path(store).with_suffix(".log")
        more.write_bytes(next(logs.chunks("combined", _LINES, seed=2, start=logs.START + 259_200)))
        try:
            once([LOGTOP, "batch", more, "--store", store, "--by", "status"])
        finally:
            more.unlink()
        yield "seven tables, after 250,000 more", str(last := once(seven_tables(path, *errors[:2])))
        yield "the dashboard, after those", next(_on_screen(json.loads(last.output)["totals"]["uv"], *opening[1:]))


def copies() -> Iterator[tuple[str, str]]:
    """What comparing requests costs: where it finds other servers, and where it finds an edited log."""
    lines = logs.log("combined", 3 * MILLION).read_bytes().splitlines(keepends=True)
    with tempfile.TemporaryDirectory(dir=logs.FOLDER) as home:

        def cpu_seconds(name: str, files: list[list[bytes]]) -> float:
            (folder := Path(home, name)).mkdir(exist_ok=True)
            for number, own in enumerate(files):
                (folder / f"web{number}.log").write_bytes(b"".join(own))
            timed = once([LOGTOP, "batch", folder, "--store", f"{folder}.store", "--by", "status", "--output", "json"])
            if json.loads(timed.output)["totals"]["pv"] != len(lines):
                sys.exit("a request was lost or doubled")
            return timed.cpu_seconds

        usual = cpu_seconds("one", [lines])
        yield "filling from ten servers", f"{cpu_seconds('ten', [lines[n::10] for n in range(10)]) / usual:.2f}×"
        yield "after its first line is deleted", f"{cpu_seconds('one', [lines[1:]]) / usual:.2f}×"


def month() -> Iterator[tuple[str, str]]:
    """The three days of the 10M log, ten times over."""
    with tempfile.TemporaryDirectory(dir=logs.FOLDER) as store:
        once([LOGTOP, "batch", logs.log("combined", _LINES), "--store", store, "--by", "status"])
        with closing(Store(store)) as folder:
            for part in contents.parts if (contents := folder.begin_writing()) else ():
                frame = pl.read_parquet(part.read(store), columns=list(part.columns))
                frame = frame.with_columns(pl.col(pl.String).cast(pl.Categorical))
                copies = (frame.with_columns(pl.col("time") - timedelta(days=3 * turn)) for turn in range(1, 10))
                folder.apply([folder.stage(Part.joining(copy, [part])) for copy in copies])
        yield "100M requests, by month", str(once([LOGTOP, "batch", "--store", store, "--by", "month"]))
        since = ("--since", f"{pl.from_epoch(pl.Series([logs.START + 2 * 86_400]))[0]:%Y-%m-%dT%H:%M:%SZ}")
        last_day = once([LOGTOP, "batch", "--store", store, *since, "--output", "json"])
        yield "the last day's report", str(last_day)
        count = json.loads(last_day.output)["totals"]["uv"]
        for _ in range(5):
            yield "the last day's dashboard", next(_on_screen(count, "--store", store, "--keep", "24h"))


def retained() -> Iterator[tuple[str, str]]:
    """A month of requests, 3 a second, through the engine of a watch with --retain 3d. Each hour comes at once."""
    span, now = 3 * 86_400, float(logs.START)
    with tempfile.TemporaryDirectory(dir=logs.FOLDER) as home:
        (log := Path(home, "access.log")).touch()
        folder = Store(f"{home}/store")
        recorder = Recorder(folder, folder.begin_writing() or Contents(), span, lambda: now)
        inputs, plan = Inputs([str(log)], "utf-8", None, tracker=recorder.tracker), Plan(Options(), is_open_ended=True)
        engine = Engine(inputs.feed, plan, KeepRecent(seconds=span), recorder=recorder, now=lambda: now)
        lines = (line for chunk in logs.chunks("combined", 8_000_000, per_second=3) for line in io.BytesIO(chunk))
        for hour in range(1, 30 * 24 + 1):
            with log.open("ab") as file:
                file.writelines(islice(lines, 3 * 3600))
            now = logs.START + hour * 3600
            while engine.step() or engine.loop.is_busy:
                pass
            engine.answers.to(Query(("pv", "uv"), (Table("page", ("pv", "uv"), "pv", 60),)))
            if hour % (5 * 24) == 0:
                files = list(Path(folder.path).rglob("*.parquet"))
                size = sum(file.stat().st_size for file in files) / 2**20
                yield f"day {hour // 24}", f"{len(files)} files of {size:.0f} MiB; {resident_mib(os.getpid()):,.0f} MiB"
