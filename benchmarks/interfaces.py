"""The other ways to read a log, each beside `batch` on the same log."""

import json
import shlex
import shutil
import statistics
import sys
import tempfile
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path

import polars as pl

from benchmarks import logs
from benchmarks.batch import MEASURES, MILLION, Layout
from benchmarks.live import resident_mib
from benchmarks.store import filling
from benchmarks.terminal import Dashboard, cpu_seconds, total_text
from benchmarks.timing import LOGTOP, Command, Timed, once, race

_LAST_HOUR = datetime.fromtimestamp(logs.START + logs.SPAN - 3600, UTC).isoformat()
_PYTHON = """
import sys, logtop
path, by, measures, *options = sys.argv[1:]
log = logtop.open(path, format=options[1] if options else None)
print(log.report(by=by.split(","), measures=measures.split(","), top=20).to_json())
"""


def _shell(template: str, *commands: Command) -> Command:
    return ["bash", "-o", "pipefail", "-c", template.format(*(shlex.join(map(str, each)) for each in commands))]


def _measure(name: str, log: Layout, lines: int, runs: int, folder: str) -> Iterator[tuple[str, str]]:
    store, rows, first_screens = Path(folder, "store"), Path(folder, "rows.parquet"), list[float]()
    totals = json.loads(once(log.batch(*MEASURES)).output)["totals"]

    def load() -> Timed:
        screen = Dashboard(log.path, *log.options)
        try:
            first_screens.append(screen.seconds_until("read"))
            seconds = first_screens[-1] + screen.seconds_until(total_text(totals["pv"]), total_text(totals["uv"]))
            return Timed(seconds, resident_mib(screen.process.pid, "VmHWM"), "", cpu_seconds(screen.process.pid))
        finally:
            screen.process.kill()
            screen.process.wait()

    def fill() -> Timed:
        shutil.rmtree(store, ignore_errors=True)
        return once(filling(log.path, store, *log.options))

    watch = [LOGTOP, "watch", "-", *log.batch(*MEASURES)[3:]]
    export: Command = [LOGTOP, "rows", log.path, *log.options, "--output", "parquet"]
    times = race(
        {
            "batch": log.batch(*MEASURES),
            "the default measures": log.batch(),
            "loading the dashboard": load,
            "a piped watch": _shell("{} | {} | tail -n 1", ["cat", log.path], watch),
            "rows to Parquet": _shell("{} > {}", export, [rows]),
            "filling a store": fill,
            "its first question": log.batch(*MEASURES, "--store", str(store)),
            "the last hour": log.batch(*MEASURES, "--since", _LAST_HOUR),
            "the Python API": [sys.executable, "-c", _PYTHON, log.path, log.by, MEASURES[1], *log.options],
        },
        runs,
    )
    if not pl.scan_parquet(rows).select(pl.len()).collect().item() == totals["pv"] == lines:
        sys.exit(f"{name}: a request was lost or doubled")
    earlier = bisect_left(range(lines), logs.SPAN - 3600.0, key=lambda number: number / (lines / logs.SPAN))
    for case, timed in times.items():
        found = json.loads(timed.output)["totals"] if timed.output else {}
        expected = {"pv": lines - earlier} if case == "the last hour" else totals
        if any(found[measure] != expected[measure] for measure in found.keys() & expected.keys()):
            sys.exit(f"{name}, {case}: the totals are {found}, and should be {expected}")
        yield f"{name}, {case}", f"{timed.beside(times['batch'])} of batch; {timed}"
    yield f"{name}, the dashboard's first screen", f"{statistics.median(first_screens[1:]):.2f} s"


def beside_batch(
    layouts: Sequence[str] = ("combined", "alb", "caddy"), lines: int = 3 * MILLION, runs: int = 1
) -> Iterator[tuple[str, str]]:
    """The default measures include percentiles only if the layout has durations, which the combined one lacks."""
    for name in layouts:
        log = Layout(name, lines)
        with tempfile.TemporaryDirectory(dir=logs.FOLDER) as folder:
            yield from _measure(name, log, lines, runs, folder)
