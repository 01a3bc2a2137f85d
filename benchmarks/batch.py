"""Batch runs: beside ClickHouse, DuckDB and GoAccess, and each format beside the combined one."""

import json
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks import logs
from benchmarks.timing import LOGTOP, Command, Timed, once, race

MILLION = 1_000_000
TABLES = "page,ip,status,method,referrer,agent,hour"
_PEERS = {"ClickHouse": "clickhouse.py", "DuckDB": "duck.py"}


def seven_tables(path: Path, *more: str) -> Command:
    return [LOGTOP, "batch", path, "--by", TABLES, "--top", "20", "--output", "json", *more]


def _check(ours: Timed, peer: str, theirs: Timed) -> None:
    report = json.loads(ours.output)
    tables = {"totals": [report["totals"]], **report["tables"]}
    figures = {name: [[row["pv"], row["uv"], row["bytes"]] for row in rows] for name, rows in tables.items()}
    if figures != json.loads(theirs.output):
        sys.exit(f"logtop and {peer} disagree")


def peers() -> Iterator[tuple[str, str]]:
    for kind, lines, runs in (("combined", MILLION, 7), ("wide", MILLION, 5), ("combined", 10 * MILLION, 3)):
        path = logs.log(kind, lines)
        scripts: dict[str, Command] = {
            peer: [sys.executable, Path(__file__).with_name(name), path, TABLES] for peer, name in _PEERS.items()
        }
        times = race({"logtop": seven_tables(path), **scripts}, runs)
        for peer in _PEERS:
            _check(times["logtop"], peer, times[peer])
        if (kind, lines) == ("combined", MILLION) and shutil.which("goaccess"):
            times["GoAccess"] = once(
                ["goaccess", path, "--no-global-config", "--log-format=COMBINED", "--no-progress", "-o", "json"]
            )
        for name, timed in times.items():
            yield (
                f"{lines:,} {kind} lines, {name}",
                f"{timed}, {timed.seconds / times['logtop'].seconds:.2f}× logtop's time,"
                f" {timed.cpu_seconds / times['logtop'].cpu_seconds:.2f}× its CPU time",
            )


def visits() -> Iterator[tuple[str, str]]:
    path, every = logs.log("combined", 10 * MILLION), "pv,uv,bytes,views,visits,bounces,bounce_pct,visit_s"
    times = race({"seven tables": seven_tables(path), "with visits": seven_tables(path, "--measures", every)}, 3)
    for name, timed in times.items():
        yield name, f"{timed}, {timed.seconds / times['seven tables'].seconds:.2f}×"


def formats() -> Iterator[tuple[str, str]]:
    plain = logs.log("combined", MILLION)
    texts = {name: logs.log(name, MILLION) for name in ("json", "pasted", "odd", "flow", "track")}
    commands: dict[str, Command] = {
        "combined": seven_tables(plain),
        "default report, with geo": [LOGTOP, "batch", plain, "--geoip", logs.city_database()],
        "10,000 parts": seven_tables(logs.parts(MILLION, 10_000)),
        "gzip": seven_tables(logs.gzipped(MILLION)),
        "json": seven_tables(texts["json"]),
        "pasted": seven_tables(texts["pasted"], "--format", logs.PASTED),
        "odd": seven_tables(texts["odd"]),
        "flow": [LOGTOP, "batch", texts["flow"]],
        "track": [LOGTOP, "batch", texts["track"]],
    }
    times = race(commands, 3)
    for name, timed in times.items():
        size = texts.get(name, plain).stat().st_size
        per_byte = timed.seconds / size / (times["combined"].seconds / plain.stat().st_size)
        yield name, f"{timed}, {size / MILLION:.0f} bytes a line, {per_byte:.2f}× combined per byte"


def start() -> Iterator[tuple[str, str]]:
    sample = Path(__file__).parent.parent / "sample_logs" / "request.dat"
    commands: dict[str, Command] = {
        "import polars": [sys.executable, "-c", "import polars"],
        "batch request.dat --top 5": [LOGTOP, "batch", sample, "--top", "5"],
        "--help": [LOGTOP, "--help"],
    }
    yield from ((name, f"{timed.seconds:.2f} s") for name, timed in race(commands, 11).items())
