"""A store answers as its logs do, and keeps nothing that it should not."""

import gc
import json
import re
import shutil
import stat
import subprocess
import sys
from contextlib import closing
from dataclasses import replace

import duckdb
import polars as pl
import pytest
from examples import EXAMPLES
from live import dashboard, read_all
from support import ROOT, SAMPLES, append, batch, command, hit, printed, stamp, table

from logtop.engine.filling import open_store
from logtop.engine.inputs import Inputs
from logtop.engine.live.engine import Engine
from logtop.engine.options import Options
from logtop.engine.plan import Plan
from logtop.engine.transforms import Transforms
from logtop.errors import InputError, UsageError
from logtop.store.columns import StoredRows
from logtop.store.retention import KeepRows
from logtop.store.store import Store

LOG = SAMPLES / "access.log"
VISITS = "pv,uv,bytes,p95_ms,views,visits,bounce_pct"
DAY, MARCH_5 = 86_400, 1_709_596_800


@pytest.fixture
def store(tmp_path):
    return tmp_path / "store"


def figures(*arguments):
    report = batch(*arguments, "--top", "0")
    return report["lines"], report["totals"], report["tables"]


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize(
    "options",
    [
        (),
        ("--by", "page,ip,status,method,referrer,agent,minute,query,search_term,channel,device"),
        ("--by", "entry_page,route+status", "--measures", VISITS, "--where", "bot=false", "--visitor", "ip+agent"),
        ("--by", "hour,network", "--tz", "America/New_York", "--where", "status=5xx", "--anonymize"),
        ("--by", "page", "--since", "19:00", "--compare"),
    ],
)
def test_the_answer_is_the_logs(store, options):
    batch(LOG, "--store", store, "--where", "status=404", "--tz", "UTC", "--visitor", "agent", "--anonymize")
    assert figures("--store", store, *options) == figures(LOG, *options)


def test_rows_and_changes(store):
    assert printed("rows", LOG, "--store", store) == printed("rows", LOG, "--output", "csv")
    assert printed("changes", "--store", store) == printed("changes", LOG)


@pytest.mark.quick_cases(3)
@pytest.mark.parametrize("name", [*EXAMPLES, "request.dat", "ip-page.txt", "flow.dat", "track.log", "hits.csv"])
def test_every_format_resumes_in_the_middle(save, store, name):
    text = EXAMPLES[name][0] if name in EXAMPLES else (SAMPLES / name).read_text()
    first = text.rstrip("\n") + "\n"
    path = save(first)
    batch(path, "--store", store)
    save(first + first.splitlines(keepends=True)[-1] * 3)
    assert figures(path, "--store", store) == figures(path)


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize(
    ("encoding", "ending"), [("utf-16", "\r\n"), ("gbk", "\n"), ("utf-8", "\r\n"), ("utf-8", "\r")]
)
def test_a_table_is_resumed_at_any_byte(save, store, encoding, ending):
    lines = ["time,ip,url", *(f"2024-03-05T10:00:0{number}Z,192.0.2.1,/茶{number}" for number in range(3))]
    data = "".join(line + ending for line in lines).encode(encoding)
    start = len("".join(line + ending for line in lines[:2]).encode(encoding))
    for size in [*range(start - 1, len(data), 7), len(data)]:
        report = batch(save(data[:size] if size > start else data[:start]), "--store", store, "--encoding", encoding)
    assert (report["lines"]["read"], table(report, "page")) == (3, [("/茶0", 1), ("/茶1", 1), ("/茶2", 1)])


@pytest.mark.thorough
def test_logs_of_different_kinds_keep_their_own_visitors(store):
    paths = (SAMPLES / "track.log", LOG, SAMPLES / "ip-page.txt")
    for path in paths:
        batch(path, "--store", store)
    apart = [batch(path)["totals"] for path in paths]
    assert batch("--store", store)["totals"]["pv"] == sum(totals["pv"] for totals in apart)
    assert batch("--store", store, "--where", f"file={paths[0]}")["totals"]["uv"] == apart[0]["uv"]


def test_a_watchs_options_are_not_stored_with_mixed_formats(save, store):
    logs = (
        save(hit(ip="10.0.0.1", more=' "203.0.113.1"') + hit(ip="10.0.0.1", more=' "203.0.113.2"')),
        SAMPLES / "track.log",
    )
    options = Options(transforms=Transforms(trusted_proxies=()))
    with closing((recorder := open_store(Store(str(store)), logs, None)).writer.store):
        inputs = Inputs(list(map(str, logs)), "utf-8", None, tracker=recorder.tracker)
        read_all(Engine(inputs.feed, Plan(options), KeepRows(), recorder=recorder)).save()
        inputs.close()
    assert batch("--store", store, "--trust-proxy", "10.0.0.1", "--where", "page=/a")["totals"]["uv"] == 2


async def test_the_dashboard_opens_on_the_store_and_goes_on(save, store):
    batch(path := save(hit("/stored") * 3), "--store", store)
    append(path, hit("/new"))
    with closing((recorder := open_store(Store(str(store)), [str(path)], None)).writer.store):
        async with dashboard(path, (120, 30), recorder=recorder) as user:
            await user.sees("PV 4 ", "/stored", "/new")
            await user.press("enter", "l")
            await user.sees("192.0.2.1")
            await user.press("enter")
            await user.sees("a store keeps no lines")


@pytest.mark.thorough
def test_keep_shapes_only_what_a_watch_counts(save, store):
    path = save("".join(hit(time=stamp(MARCH_5 + day * DAY)) * 10_000 for day in range(3)))
    batch(path, "--store", store)
    report = json.loads(
        command("watch", "-", "--store", store, "--keep", "1h", "--output", "json").stdout.splitlines()[-1]
    )
    assert (report["lines"]["filtered"], report["totals"]["pv"]) == (20_000, 10_000)
    assert batch("--store", store)["totals"]["pv"] == 30_000


def test_a_key_that_one_line_has_is_stored(save, store):
    usual = {"time": "2024-03-05T10:00:00Z", "ip": "192.0.2.1", "path": '/a"b', "status": 200}
    lines = (json.dumps(usual | ({"plan": "gold"} if number == 12_345 else {})) + "\n" for number in range(20_000))
    batch(save("".join(lines)), "--store", store)
    assert table(batch("--store", store, "--by", "plan"), "plan") == [(None, 19_999), ("gold", 1)]


def test_days_outside_the_question_are_not_read(save, store):
    path = save("".join(hit(time=stamp(MARCH_5 + day * DAY)) * 10_000 for day in (0, 4)))
    expected = figures(path, "--store", store, "--since", "2024-03-09")
    assert expected == figures(path, "--since", "2024-03-09")
    next(store.glob("requests/date=2024-03-05/*")).unlink()
    assert figures("--store", store, "--since", "2024-03-09") == expected
    with pytest.raises(InputError, match=r"date=2024-03-05/\w+\.parquet: missing"):
        batch("--store", store)


def test_only_the_owner_can_read_it_and_it_has_no_credentials(save, store):
    line = hit("/reset?token=S3CRET&code=S3CRET&id=1", more=' http_cookie="S3CRET"')
    batch(save(line * 20 + "junk password=S3CRET\n"), "--store", store, "--by", "query.id")
    paths = [store, *store.rglob("*")]
    assert {stat.S_IMODE(path.stat().st_mode) for path in paths} == {0o700, 0o600}
    assert "S3CRET" not in str(duckdb.sql(f"select columns(*)::text from '{store}/requests/*/*.parquet'").fetchall())
    assert b"S3CRET" not in (store / "manifest.sqlite").read_bytes()
    assert batch("--store", store)["lines"] == {"read": 21, "counted": 20, "filtered": 0, "rejected": 1}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("batch", "--by", "query.code"), "credential"),
        (("batch", "--visitor", "http_cookie"), "credential"),
        (("batch", "--field", "host=session_id"), "credential"),
        (("rows", "--output", "lines"), "keeps no lines"),
        (("batch", "--retain", "soon"), "not a span"),
    ],
)
def test_what_a_store_cannot_do_is_refused_before_it_is_made(store, arguments, message):
    with pytest.raises(UsageError, match=message):
        printed(*arguments, LOG, "--store", store)
    assert not store.exists()


def test_a_store_among_its_logs_is_refused(save, tmp_path):
    save(hit())
    for path in (tmp_path, f"{tmp_path}/*"):
        with pytest.raises(UsageError, match="apart"):
            batch(path, "--store", tmp_path / "store")


def test_a_store_of_format_1_opens_whole(store, tmp_path):
    shutil.copytree(ROOT / "tests" / "store" / "format-1", store)
    expected = json.loads((ROOT / "tests" / "store" / "format-1.json").read_text())
    as_then = "static=false method=GET,(unknown) status=2xx,304,(unknown) bot=false page!=(unknown)"
    report = batch("--store", store, *expected["options"], "--pageview", as_then)
    assert {name: report[name] for name in expected["report"]} == expected["report"]
    # Its requests are known, under any name.
    (tmp_path / "copy.log").write_bytes(b"".join(LOG.read_bytes().splitlines(keepends=True)[:301]))
    assert batch(tmp_path / "copy.log", "--store", store)["totals"]["pv"] == report["totals"]["pv"] + 1


def test_a_store_of_format_2_opens_whole(store):
    shutil.copytree(ROOT / "tests" / "store" / "format-2", store)
    expected = json.loads((ROOT / "tests" / "store" / "format-2.json").read_text())
    report = batch("--store", store, *expected["options"])
    assert {name: report[name] for name in expected["report"]} == expected["report"]


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize("signal", ["", "SIGKILL"], ids=["whole", "killed"])
def test_format_1_is_upgraded_wholly_or_not_at_all(store, signal):
    shutil.copytree(ROOT / "tests" / "store" / "format-1", store)
    with closing(Store(str(store))) as folder:
        before = folder.read()
    script = f"""
import os, signal
from logtop.store import manifest, store

def save(database, *arguments, real=manifest._save):
    database.execute("PRAGMA cache_size = 1")  # so that the change reaches the file before its commit
    real(database, *arguments)
    {f"os.kill(os.getpid(), signal.{signal})" if signal else ""}

manifest._save = save
store.Store({str(store)!r}).begin_writing()
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == (-9 if signal else 0)
    with closing(Store(str(store))) as folder:
        assert folder.read() == replace(before, version=1 if signal else 2)
        assert folder.begin_writing() == folder.read() == replace(before, version=2)


def test_a_file_is_freed_once_read_with_no_help_from_the_garbage_collector(store):
    """A batch run seldom collects garbage, so its memory would grow with the store."""
    batch(LOG, "--store", store)
    data = next(store.rglob("*.parquet")).read_bytes()
    before = sys.getrefcount(data)
    gc.disable()
    try:
        StoredRows.in_file(Options().dictionaries(), len(pl.read_parquet(data)), ["time", "ip"], data)["ip"]
        assert sys.getrefcount(data) == before
    finally:
        gc.enable()


def test_the_manuals_query(store, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    report = batch(LOG, "--store", "site", "--by", "day", "--tz", "UTC", "--trust-proxy", "none")
    query = re.search("(?s)```sql(.*?)```", (ROOT / "docs" / "store.md").read_text())[1]
    assert [(str(day), *rest) for day, *rest in duckdb.sql(query).fetchall()] == table(report, "day", "pv", "uv")
