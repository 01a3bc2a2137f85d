"""Times whole commands, in turn, so that a slow minute falls on all of them alike."""

import json
import os
import statistics
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

LOGTOP = str(Path(sys.executable).with_name("logtop"))
Command = Sequence[str | Path]
#: A child inherits its parent's peak memory, so a small process stands between.
_STOPWATCH = """
import json, resource, subprocess, sys, time
start = time.perf_counter()
output = subprocess.run(sys.argv[1:], check=True, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL).stdout
seconds = time.perf_counter() - start
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(json.dumps([seconds, used.ru_maxrss / 1024, output.decode()[:1 << 20], used.ru_utime + used.ru_stime]))
"""


@dataclass(frozen=True)
class Timed:
    seconds: float
    peak_mib: float
    output: str
    cpu_seconds: float

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.peak_mib:,.0f} MiB"

    def beside(self, other: "Timed") -> str:
        return f"{self.seconds / other.seconds:.2f}× the time and {self.cpu_seconds / other.cpu_seconds:.2f}× the CPU"


def once(command: Command) -> Timed:
    env = {name: value for name, value in os.environ.items() if name != "POLARS_MAX_THREADS"}  # it sets its own
    return Timed(*json.loads(subprocess.check_output([sys.executable, "-c", _STOPWATCH, *command], env=env)))


def race(commands: Mapping[str, Command | Callable[[], Timed]], runs: int = 5) -> dict[str, Timed]:
    """Median time and highest memory, after a run that warms the page cache. A function times itself."""
    rounds = [{name: run() if callable(run) else once(run) for name, run in commands.items()} for _ in range(runs + 1)][
        1:
    ]
    return {
        name: Timed(
            statistics.median(times[name].seconds for times in rounds),
            max(times[name].peak_mib for times in rounds),
            rounds[0][name].output,
            statistics.median(times[name].cpu_seconds for times in rounds),
        )
        for name in commands
    }


def percentile(values: Sequence[float], percent: int) -> float:
    return sorted(values)[(len(values) * percent + 99) // 100 - 1]
