"""The analyst's questions on 10M requests: functions, funnels, SQL, and the visits of a watch."""

import json
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from aggregators.query.query import Query, Table
from benchmarks import logs
from benchmarks.batch import MILLION
from benchmarks.live import Watch
from benchmarks.store import filling
from benchmarks.timing import LOGTOP, Command, once, race
from logtop.store.retention import KeepRows

_FUNCTIONS = "pv,sum(bytes),avg(bytes),p90(bytes),distinct(ip)"
_STEPS = ("/catalog/1", "/catalog/2", "/catalog/3")
#: `visit` numbers each address's runs of requests, which is nearly what logtop's visits are.
_CLICKHOUSE = """
import sys
from chdb.session import Session
session, (path, groups, *starts) = Session(), sys.argv[1:]
session.query("set format_csv_delimiter = ' ', input_format_csv_allow_whitespace_or_tab_as_delimiter = 1")
steps = ", ".join(f"startsWith(page, '{each}')" for each in starts)
requests = f'''select ip, splitByChar(' ', request)[2] as page,
    parseDateTime(substring(stamp, 2), '%d/%b/%Y:%H:%i:%s') as time from file('{path}', CSV,
    'ip String, a String, b String, stamp String, c String, request String, d String, e String, f String, g String')'''
if "visit" in groups:
    requests = f'''select *, sum(begins) over (partition by ip order by time) as visit from (select *,
    time - lagInFrame(time) over (partition by ip order by time) > 1800 as begins from ({requests}))'''
print(session.query(f'''select level, count() from (select windowFunnel({10**6 if "visit" in groups else 1800})
    (time, {steps}) as level from ({requests}) group by {groups}) group by level'''))
"""
_DUCKDB = """
import duckdb, json, sys
duckdb.sql(f"set enable_progress_bar = false; create view requests as from '{sys.argv[2]}/requests/*/*.parquet'")
print(json.dumps(duckdb.sql(sys.argv[1]).fetchall()))
"""
_QUERIES = {
    "by page": "select page, count(*), count(distinct ip) from requests group by 1 order by 2 desc, 1 limit 9",
    "by status": "select status, count(*) from requests group by 1 order by 1",
}


def questions(lines: int = 10 * MILLION, runs: int = 3) -> Iterator[tuple[str, str]]:
    path = logs.log("combined", lines)
    table: Command = [LOGTOP, "batch", path, "--by", "page"]
    functions: Command = [*table, "--measures", _FUNCTIONS]
    tables = race({"plain": table, "functions": functions, "sorted by p90": [*functions, "--sort", "p90(bytes)"]}, runs)
    yield from ((f"a table, {name}", f"{timed.beside(tables['plain'])}; {timed}") for name, timed in tables.items())

    funnels: dict[str, Command] = {
        "logtop": [LOGTOP, "funnel", path, *(f"--step=page~^{each}" for each in _STEPS)],
        "ClickHouse, by visit": [sys.executable, "-c", _CLICKHOUSE, path, "ip, visit", *_STEPS],
        "ClickHouse, by address": [sys.executable, "-c", _CLICKHOUSE, path, "ip", *_STEPS],
    }
    yield from ((f"a funnel, {name}", str(timed)) for name, timed in race(funnels, runs).items())

    with tempfile.TemporaryDirectory(dir=logs.FOLDER) as folder:
        once(filling(path, store := Path(folder, "store")))
        sql: Command = [LOGTOP, "sql", "--store", store, "--output", "json"]
        for name, query in _QUERIES.items():
            duck: Command = [sys.executable, "-c", _DUCKDB, query, store]
            ours, theirs = race({"logtop": [*sql, query], "DuckDB": duck}, runs).values()
            if [list(row.values()) for row in json.loads(ours.output)] != json.loads(theirs.output):
                sys.exit(f"logtop and DuckDB disagree on: {query}")
            yield f"sql on a store, {name}", f"{ours.beside(theirs)} of DuckDB; {ours} against {theirs}"
        yield "sql on a store, by route", str(once([*sql, _QUERIES["by page"].replace("page", "route")]))


def ticks(lines: int = 10 * MILLION) -> Iterator[tuple[str, str]]:
    """Each tick brings 1,000 lines."""
    with logs.log("combined", lines).open("rb") as file:
        watch = Watch(KeepRows())
        watch.read(b"".join(islice(file, 100_000)) for _ in range(lines // 100_000 - 1))
        for name, dimensions, measures in (
            ("PV and UV", ("page", "status"), ("pv", "uv")),
            ("visits and bounces", ("page", "status"), ("pv", "visits", "bounce_pct")),
            ("their lengths", ("page", "status"), ("pv", "visit_s")),
            ("by entry.channel", ("entry.channel",), ("pv", "visits", "sum(bytes)")),
            ("by exit.page", ("exit.page",), ("pv", "visits")),
        ):
            query, seconds = Query(measures, tuple(Table(each, measures, "pv", 20) for each in dimensions)), []
            for _ in range(20):
                watch.read([b"".join(islice(file, 1000))])
                start = time.perf_counter()
                watch.engine.answers.to(query)
                seconds.append(time.perf_counter() - start)
            yield name, f"{seconds[0]:.2f} s at first, then {1000 * statistics.median(seconds[1:]):.0f} ms a tick"
