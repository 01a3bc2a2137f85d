"""A watch says what it knows, keeps going past one bad thing, and leaks and destroys nothing."""

import csv
import errno
import json
import os
import signal
import subprocess
import time
from unittest import mock

import pytest
from examples import EXAMPLES, line_of
from live import dashboard, engine_on, read_all
from support import LOGTOP, append, hit, stamp, wait_until

from aggregators.columns.moments import Moment
from aggregators.query.conditions import Condition
from aggregators.query.query import Query
from aggregators.query.selection import Selection
from logtop.outputs.folder import new_file
from logtop.store.row_buffer import Budget

NOON = 1_709_640_000
PV = Query(("pv",))


def write_file(path, content, *, may_replace):
    with new_file(path, may_replace=may_replace) as file:
        file.write(content)


def steady(start, count, page="/a"):
    return "".join(hit(page, time=stamp(start + second)) for second in range(count))


@pytest.mark.quick_cases(2)
@pytest.mark.parametrize(
    "stray",
    [
        hit().encode("utf-16"),
        b"PAR1\x15\n\x00\nPAR1",
        b"time,url\n01/03/2024,/a\n",
        b"page,pv,uv\n/a,7,1\n",
        b"day,pv\n2024-03-05,7\n",
    ],
)
def test_a_stray_file_is_skipped_and_named(save, tmp_path, stray):
    log = save(hit())
    engine = read_all(engine_on(tmp_path)[0])
    save(stray, "stray")
    read_all(engine)
    append(log, hit(time="01/02/2024:10:00:00 +0000") + hit())
    assert (read_all(engine).stats.lines.read, engine.answers.to(PV).totals["pv"]) == (3, 3)
    assert [os.path.basename(each.file) for each in engine.loop.notices] == ["stray"]


def test_a_new_file_may_begin_with_the_servers_messages(save):
    log = save(hit(more=" 81000") * 200)
    engine = read_all(engine_on(log)[0])
    log.rename(f"{log}.1")
    for text in ("2024/03/05 10:00:00 [notice] 1#1: reopening logs\n", hit("/b", more=" 81000"), EXAMPLES["caddy"][0]):
        append(log, text)
        read_all(engine)
    wait_until(lambda: read_all(engine).answers.to(PV).totals["pv"] > 201)  # a second format's line may have a twin
    assert (engine.answers.to(Query(("pv", "bytes"))).totals, engine.loop.notices) == ({"pv": 202, "bytes": 2522}, [])


def test_one_line_from_the_future_does_not_make_keep_forget(save):
    engine = read_all(engine_on(save(steady(NOON, 900) + hit(time=stamp(NOON + 8 * 3600))), keep=600)[0])
    snapshot = engine.answers.to(Query(("pv",), chart_buckets=60))
    assert (snapshot.totals["pv"], snapshot.chart.step) == (601, 10)


def test_a_request_after_a_long_silence_is_no_outlier_while_watching(save):
    now = int(time.time())
    engine = read_all(engine_on(save(steady(now - 9 * 3600, 300) + hit(time=stamp(now))))[0])
    assert (engine.coverage.counted.last, engine.coverage.log_end, engine.ingest_report().notices) == (now, None, ())


@pytest.fixture
def over_the_cap(save, tmp_path, monkeypatch):
    monkeypatch.setattr("logtop.sources.source.Source.block_size", 50_000)
    monkeypatch.setattr("logtop.sources.follow.follower.BLOCK_SIZE", 50_000)
    for age, name in enumerate(["access.log", "access.log.1", "access.log.2"]):
        save(steady(NOON - 6000 * age, 6000) + hit(time=stamp(4_070_908_800)) * bool(age), f"logs/{name}")
    return tmp_path / "logs", Budget(20_000, 80_000, str(tmp_path))


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize("keep", [None, 3000])
def test_at_the_cap_the_oldest_go_whichever_was_read_first(over_the_cap, keep):
    engine = read_all(engine_on(over_the_cap[0], budget=over_the_cap[1], keep=keep)[0])
    last = engine.answers.to(Query(("pv",), selection=Selection(since=Moment(NOON + 3000), until=Moment(NOON + 6000))))
    assert (last.totals["pv"], last.whole_after) == (3000, None)
    assert keep or engine.answers.to(Query(("pv",), selection=Selection((Condition("page", "=", "/a"),)))).whole_after


@pytest.mark.thorough
async def test_an_export_of_a_partial_view_says_so(over_the_cap, tmp_path):
    async with dashboard(over_the_cap[0], budget=over_the_cap[1]) as user:
        await user.press("enter", "e", "ctrl+u", *str(tmp_path / "p.csv"), "enter")
        await user.until((tmp_path / "p.csv").exists)
    assert "were dropped" in next(csv.DictReader((tmp_path / "p.csv").read_text().splitlines()))["partial"]


def test_a_failed_export_leaves_what_was_there(save, tmp_path):
    path = save("mine", "p.csv")
    with mock.patch("os.replace", side_effect=OSError(errno.ENOSPC, "full")), pytest.raises(OSError):
        write_file(str(path), b"new", may_replace=True)
    os.mkfifo(tmp_path / "fifo.csv")
    with pytest.raises(OSError, match="not a plain file"):
        write_file(str(tmp_path / "fifo.csv"), b"new", may_replace=True)
    assert (path.read_text(), sorted(os.listdir(tmp_path))) == ("mine", ["fifo.csv", "p.csv"])


async def test_a_window_that_the_log_does_not_cover_is_not_compared(save):
    async with dashboard(save(steady(NOON, 4200)), size=(120, 30)) as user:
        await user.press("c")
        await user.sees("Nothing is compared", "PV 3,600 ")
        assert "Change" not in user.screen
        await user.press("t", "5")
        await user.sees("Change", "PV 300 =")


@pytest.mark.thorough
async def test_far_dates_and_filters_that_nothing_passes(save):
    async with dashboard(save(steady(NOON, 60)), size=(120, 30)) as user:
        await user.press("t", "t", *"9999-12-31", "enter")
        await user.sees("1970 to 2105")
        await user.press("ctrl+u", *"0001-01-01..9999-12-31", "enter", "c", "slash", *"status=200 method=get", "enter")
        await user.sees("Nearest: method=GET")


@pytest.mark.parametrize(
    "line",
    [
        hit("/reset?token=S3CRET", more=' "theme=dark; id=S3CRET"'),
        line_of(uri="/a?x=1&api_key=S3CRET", status=200, headers={"Cookie": ['a="S3CRET"'], "X-Jwt": "S3CRET"}),
    ],
)
async def test_the_raw_line_hides_credentials_until_a_key_asks(save, line):
    async with dashboard(save(line * 3 + "junk password=S3CRET\n"), size=(160, 48)) as user:
        await user.press("r")
        await user.sees("password=(hidden)")
        await user.press("escape", "l")
        await user.sees("200")
        await user.press("enter")
        await user.sees("=(hidden)")
        assert "S3CRET" not in user.screen
        await user.press("v")
        await user.sees("S3CRET")


@pytest.mark.thorough
async def test_a_fifo_says_when_it_ended_and_takes_its_next_writer(tmp_path):
    os.mkfifo(fifo := tmp_path / "fifo")
    async with dashboard(fifo, size=(160, 30)) as user:
        for count in (1, 2):
            fifo.write_text(hit())
            await user.sees(f"PV {count} ", "○ ended", "fifo ended at", "next writer")
        with fifo.open("w", buffering=1) as writer:
            writer.write(hit())
            await user.sees("PV 3 ", "● live")


@pytest.mark.thorough
def test_an_interrupt_while_loading_gives_a_last_report_and_the_readers_warnings(save, tmp_path):
    log, out = save(line_of(path="/a", status=200) * 1_500_000), tmp_path / "out"
    arguments = [LOGTOP, "watch", log, "--output", "json", "--interval", "0.01", "--field", "ip=typo"]
    with out.open("w") as file, subprocess.Popen(arguments, stdout=file) as watch:
        assert wait_until(out.read_text)
        watch.send_signal(signal.SIGINT)
    assert watch.returncode == 0 and "'typo'" in " ".join(json.loads(out.read_text().splitlines()[-1])["notes"])
