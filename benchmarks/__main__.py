"""Runs the benchmarks named, or all of them, each in a process of its own."""

import argparse
import inspect
import subprocess
import sys
from collections.abc import Callable, Iterable

from benchmarks import (
    analysis,
    batch,
    fleet,
    incidents,
    interfaces,
    live,
    long_keys,
    places,
    serve,
    spark,
    store,
    terminal,
)
from benchmarks.incidents import paging

BENCHMARKS: dict[str, Callable[..., Iterable[tuple[str, str]]]] = {
    "peers": batch.peers,
    "layouts": batch.layouts,
    "interfaces": interfaces.beside_batch,
    "formats": batch.formats,
    "visits": batch.visits,
    "questions": analysis.questions,
    "visit-ticks": analysis.ticks,
    "start": batch.start,
    "keys": long_keys.memory,
    "places": places.look_ups,
    "engine": live.ticks_and_drills,
    "drills": live.drills,
    "dashboard": terminal.dashboard,
    "store": store.ten_million,
    "copies": store.copies,
    "month": store.month,
    "retained": store.retained,
    "serve": serve.under_load,
    "serve-memory": serve.new_keys,
    "clicks": serve.clicks,
    "ssh": fleet.ssh,
    "s3": fleet.s3,
    "syslog": fleet.syslog,
    "weeks": live.weeks,
    "incidents": incidents.measure,
    "paging": paging.weeks,
    "spark": spark.shuffle,
}

parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__, argument_default=argparse.SUPPRESS)
parser.add_argument("names", nargs="*", default=list(BENCHMARKS), help=", ".join(BENCHMARKS))
parser.add_argument("--layouts", nargs="+", choices=batch.LAYOUTS, metavar="LAYOUT", help="%(choices)s")
parser.add_argument("--lines", type=int, help="the length of the log")
parser.add_argument("--runs", type=int, help="how many timed runs follow the one that warms up")
options = vars(parser.parse_args())
names = options.pop("names")
if unknown := set(names) - set(BENCHMARKS):
    sys.exit(f"no benchmark called {', '.join(unknown)}. Pick from: {', '.join(BENCHMARKS)}")
if options and (len(names) > 1 or options.keys() - inspect.signature(BENCHMARKS[names[0]]).parameters.keys()):
    sys.exit(f"name one benchmark that takes --{' and --'.join(options)}")
if len(names) > 1:
    sys.exit(max(subprocess.run([sys.executable, "-m", "benchmarks", name]).returncode for name in names))
print(f"\n{names[0]}")
for case, figure in BENCHMARKS[names[0]](**options):
    print(f"  {case:46}{figure}", flush=True)
