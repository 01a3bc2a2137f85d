"""Batch runs: beside ClickHouse, DuckDB and GoAccess, and unusual inputs beside the combined format."""

import json
import shutil
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks import logs
from benchmarks.timing import LOGTOP, Command, Timed, once, race

MILLION = 1_000_000
TABLES = "page,ip,status,method,referrer,agent,hour"
MEASURES = ("--measures", "pv,uv,bytes")
LAYOUTS = (
    *("combined", "ingress", "cri", "docker", "alb", "nginx-json", "caddy", "shuffled-json"),
    *("csv", "haproxy", "w3c", "inferred", "pasted", "gzip", "parquet"),
)
_FEWER_TABLES = {"alb": "page,ip,status,method,agent,hour", "haproxy": "page,ip,status,method,hour"}


def seven_tables(path: str | Path, *more: str, by: str = TABLES) -> Command:
    return [LOGTOP, "batch", path, "--by", by, "--top", "20", "--output", "json", *more]


class Layout:
    """A log in one of the `LAYOUTS`. "inferred" and "pasted" are the same file, without and with --format."""

    def __init__(self, name: str, lines: int) -> None:
        kind = "labelled" if name in ("inferred", "pasted") else name
        self.path, self.by = logs.log(kind, lines), _FEWER_TABLES.get(name, TABLES)
        self.options = ("--format", logs.LABELLED) if name == "pasted" else ()
        self.clickhouse: Command = [sys.executable, Path(__file__).with_name("clickhouse.py"), self.path, kind, self.by]

    def batch(self, *more: str) -> Command:
        return seven_tables(self.path, *self.options, *more, by=self.by)


def _check(ours: Timed, peer: str, theirs: Timed) -> None:
    report = json.loads(ours.output)
    tables = {"totals": [report["totals"]], **report["tables"]}
    figures = {name: [[row["pv"], row["uv"], row["bytes"]] for row in rows] for name, rows in tables.items()}
    for name, rows in json.loads(theirs.output).items():
        if figures[name] != rows:
            sys.exit(f"logtop and {peer} disagree on {name}: {figures[name]} and {rows}")


def peers() -> Iterator[tuple[str, str]]:
    for kind, lines, runs in (("combined", MILLION, 7), ("wide", MILLION, 5), ("combined", 10 * MILLION, 3)):
        path = (log := Layout(kind, lines)).path
        duck: Command = [sys.executable, Path(__file__).with_name("duck.py"), path, TABLES]
        times = race({"logtop": log.batch(), "ClickHouse": log.clickhouse, "DuckDB": duck}, runs)
        for peer in ("ClickHouse", "DuckDB"):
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


def layouts(layouts: Sequence[str] = LAYOUTS, lines: int = 3 * MILLION, runs: int = 3) -> Iterator[tuple[str, str]]:
    """The same requests in each layout. A ratio under 1 means that logtop is ahead of ClickHouse."""
    for name in layouts:
        log = Layout(name, lines)
        ours, theirs = race({"logtop": log.batch(*MEASURES), "ClickHouse": log.clickhouse}, runs).values()
        _check(ours, f"ClickHouse, reading {name},", theirs)
        yield f"{lines:,} lines, {name}", f"{ours.beside(theirs)} of ClickHouse; {ours} against {theirs}"


def visits() -> Iterator[tuple[str, str]]:
    path, every = logs.log("combined", 10 * MILLION), "pv,uv,bytes,views,visits,bounces,bounce_pct,visit_s"
    times = race({"seven tables": seven_tables(path), "with visits": seven_tables(path, "--measures", every)}, 3)
    for name, timed in times.items():
        yield name, f"{timed}, {timed.seconds / times['seven tables'].seconds:.2f}×"


def formats() -> Iterator[tuple[str, str]]:
    plain = logs.log("combined", MILLION)
    texts = {name: logs.log(name, MILLION) for name in ("odd", "flow", "track")}
    commands: dict[str, Command] = {
        "combined": seven_tables(plain),
        "default report, with geo": [LOGTOP, "batch", plain, "--geoip", logs.city_database()],
        "10,000 parts": seven_tables(logs.parts(MILLION, 10_000)),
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
