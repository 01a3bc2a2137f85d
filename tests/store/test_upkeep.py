"""Pruning, merging, damage, a full disk, and other people's folders."""

import errno
import json
import resource
import shutil
import sqlite3
import subprocess
from contextlib import closing
from unittest import mock

import pytest
from live import engine_on, read_all
from storing import crashing_after, stored_pages
from support import LOGTOP, SAMPLES, append, batch, command, hit, printed, stamp, table, wait_until

from aggregators.columns.moments import Moment
from logtop.engine.filling import open_store
from logtop.errors import InputError, UsageError
from logtop.store.manifest import FORMAT_VERSION
from logtop.store.store import Store
from logtop.store.writer import StoreWriter

DAY, MARCH_5 = 86_400, 1_709_596_800


@pytest.fixture
def store(tmp_path):
    return tmp_path / "store"


def hourly(first, count):
    return "".join(hit(f"/{hour}", time=stamp(MARCH_5 + hour * 3600)) for hour in range(first, first + count))


def files(store):
    return {path: path.read_bytes() for path in store.rglob("*") if path.is_file()}


def test_a_date_is_pruned_at_the_logs_utc_offset_and_stays_pruned(save, store):
    path = save("".join(hit(time=f"0{day}/Mar/2024:0{hour}:00:00 +0800") for day in (5, 6) for hour in (0, 9)))
    batch(path, "--store", store)
    printed("store", "prune", store, "--until", "2024-03-06")
    assert table(batch(path, "--store", store, "--by", "day"), "day") == [("2024-03-06", 2)]
    assert json.loads(printed("store", "info", store, "--output", "json"))["first"] == "2024-03-05T16:00:00Z"


@pytest.mark.quick_cases(3)
@pytest.mark.parametrize("steps", range(10))
def test_a_prune_that_crashes_is_done_wholly_or_not_at_all(save, store, steps):
    path = save(hourly(0, 72))
    batch(path, "--store", store)
    with closing(Store(str(store))) as folder:
        contents = folder.begin_writing()
        with crashing_after(steps):
            StoreWriter(folder, contents.parts, contents.facts).prune(Moment(MARCH_5 + 36 * 3600))
    count = batch("--store", store)["totals"]["pv"]
    assert count in (72, 36)
    assert batch(path, "--store", store)["totals"]["pv"] == count
    assert batch(shutil.copytree(store / "requests", store.with_name("copy")))["totals"]["pv"] == count
    assert not list((store / "work").iterdir())


@pytest.mark.thorough
def test_files_level_off_under_retain(save, store):
    path, counts = save(""), []
    for turn in range(40):
        append(path, hourly(turn * 3, 3))
        counts.append((batch(path, "--store", store, "--retain", "2d")["totals"]["pv"], len(files(store))))
    assert {pv for pv, _ in counts[16:]} == {48}
    assert max(count for _, count in counts) <= 3 + 2 + 7


@pytest.mark.parametrize("year", [2025, 2099])
def test_an_outlier_empties_nothing(save, store, year):
    path = save(hourly(0, 30) + hit(time=f"05/Mar/{year}:10:00:00 +0000"))
    assert batch(path, "--store", store, "--retain", "2d")["totals"]["pv"] == 31


def test_a_reader_keeps_the_files_that_it_began_with(save, store):
    batch(save(hourly(0, 48)), "--store", store)
    with closing(Store(str(store))) as reader:
        parts = reader.read().parts
        printed("store", "prune", store, "--until", "2030-01-01")
        assert [len(part.read(reader.path)) for part in parts] == [part.size for part in parts]
    assert (len(parts), stored_pages(store).total()) == (2, 0)


def test_one_changed_byte_is_an_error_with_a_way_out(save, store):
    batch(path := save(hourly(0, 48)), "--store", store)
    path.unlink()
    part = next(store.glob("requests/date=2024-03-05/*"))
    data = bytearray(part.read_bytes())
    data[50] ^= 1
    part.write_bytes(data)
    with pytest.raises(InputError, match=f"{part.name}: damaged.*logtop store repair"):
        batch("--store", store)
    printed("store", "repair", store)
    report = batch("--store", store)
    assert (report["totals"]["pv"], report["gaps"][0]["reason"][:18]) == (24, "24 stored requests")


def damage(store, day):
    next(store.glob(f"requests/date={day}/*")).write_bytes(b"PAR1")


def test_repair_takes_from_the_logs_what_they_still_have(save, store):
    batch(path := save(hourly(0, 48)), "--store", store)
    backup = save(hourly(0, 48), "elsewhere/backup.txt")
    save(hourly(10, 40))
    damage(store, "2024-03-05")

    printed("store", "repair", store)
    report = batch("--store", store)
    assert (report["totals"]["pv"], [gap["reason"][:18] for gap in report["gaps"]]) == (40, ["10 stored requests"])

    printed("store", "repair", store, backup)
    assert (batch(path, "--store", store).get("gaps"), set(stored_pages(store).values())) == (None, {1})
    assert stored_pages(store).total() == 50


@pytest.mark.thorough
def test_repair_restores_health_checks_that_another_server_has_too(save, store):
    checks = "".join(hit("/healthz", time=stamp(MARCH_5 + second)) for second in range(50))
    batch(save(checks, "web1/access.log"), "--store", store)
    part = next(store.glob("requests/*/*"))
    batch(save(checks + hit(more=" 0.1") * 9, "web2/access.log"), "--store", store)
    part.unlink()
    printed("store", "repair", store)
    assert stored_pages(store) == {"/healthz": 100, "/a": 9}


@pytest.mark.thorough
def test_repair_adds_the_lines_that_were_rejected_until_a_format_was_given(save, store):
    later = "".join(f"{MARCH_5 + 9 * DAY + number}^^192.0.2.1^^p{number}\n" for number in range(30))
    path = save(hourly(0, 200) + later)
    assert batch(path, "--store", store)["lines"]["rejected"] == 30

    for _ in range(2):
        printed("store", "repair", store, "--format", "$msec^^$remote_addr^^$uri")
        assert batch(path, "--store", store)["lines"] == {"read": 230, "counted": 230, "filtered": 0, "rejected": 0}


def test_repair_in_another_time_zone_adds_nothing(save, store):
    batch(save(hourly(0, 48).replace(" +0000", "")), "--store", store)
    done = command("store", "repair", store, env={"TZ": "Asia/Shanghai"})
    assert (done.returncode, "another time zone" in done.stderr, stored_pages(store).total()) == (1, True, 48)


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize("chore", ["repair", "edit", "copy"])
def test_what_was_pruned_never_returns(save, store, chore):
    batch(path := save(hourly(0, 72)), "--store", store)
    printed("store", "prune", store, "--until", "2024-03-07")
    if chore == "repair":
        printed("store", "repair", store)
    else:
        path = save(hourly(1, 71), "access.log" if chore == "edit" else "copy.txt")
    assert batch(path, "--store", store)["totals"]["pv"] == 24


@pytest.mark.parametrize("span", ["6m", "6min", "1h30m"])
def test_minutes_delete_nothing(save, store, span):
    batch(save(hourly(0, 48)), "--store", store)
    for arguments in (("batch", "--store", store, "--retain", span), ("store", "prune", store, "--until", span)):
        with pytest.raises(UsageError, match="180d"):
            printed(*arguments)
    assert stored_pages(store).total() == 48


@pytest.mark.parametrize("lines", [0, 5], ids=["new", "pruned"])
def test_an_empty_store_answers_any_question(save, store, lines):
    batch(save(hourly(0, lines)), "--store", store)
    printed("store", "prune", store, "--until", "2100-01-01")
    for options in (["--by", "status"], ["--by", "page+ip", "--sort", "uv"], ["--measures", "visits"]):
        assert not any(batch("--store", store, *options)["tables"].values())
    for arguments in (["batch", "--output", "html"], ["batch", "--output", "csv", "--by", "ip"], ["rows"], ["changes"]):
        assert "/0" not in printed(*arguments, "--store", store).replace("/0.", "")


def test_a_batch_is_on_disk_before_the_files_that_it_replaces_go(save, store):
    statements = []

    def connect(*arguments, real=sqlite3.connect, **options):
        (database := real(*arguments, **options)).set_trace_callback(statements.append)
        return database

    with mock.patch("sqlite3.connect", connect):
        batch(save(hit()), "--store", store)
    writes = [place for place, statement in enumerate(statements) if statement == "BEGIN IMMEDIATE"]
    assert {statements[place - 1] for place in writes} == {"PRAGMA synchronous = EXTRA"}


@pytest.mark.thorough
@pytest.mark.parametrize("step", ["fsync", "rename"], ids=["before the commit", "after it"])
def test_a_watch_reads_on_while_the_disk_is_full_and_then_saves_it_all(save, store, step, monkeypatch):
    monkeypatch.setattr("logtop.engine.recording._RETRY_SECONDS", 0)
    path = save(hourly(0, 5))
    recorder = open_store(Store(str(store)), [str(path)], None)
    engine, inputs = engine_on(path, recorder=recorder)
    read_all(engine).save()

    with mock.patch(f"os.{step}", side_effect=OSError(errno.ENOSPC, "No space left on device")):
        append(path, hourly(5, 5))
        assert wait_until(lambda: any(each.is_outage for each in read_all(engine).loop.notices))
        append(path, hourly(10, 5))
        assert read_all(engine).stats.lines.counted == 15
    assert wait_until(lambda: not read_all(engine).loop.notices)

    inputs.close()
    recorder.writer.store.close()
    assert stored_pages(store).total() == batch(path, "--store", store)["totals"]["pv"] == 15


@pytest.mark.parametrize("size", [0, 5000, None])
def test_a_damaged_manifest_is_never_an_empty_store(save, store, size):
    batch(path := save(hourly(0, 48)), "--store", store)
    manifest = store / "manifest.sqlite"
    manifest.unlink() if size is None else manifest.write_bytes(manifest.read_bytes()[:size])
    before = files(store)
    with pytest.raises(InputError, match=r"manifest\.sqlite: (damaged|missing).*backup"):
        batch(path, "--store", store)
    assert files(store) == before


def test_a_later_format_is_refused_untouched(save, store):
    batch(path := save(hit()), "--store", store)
    with closing(sqlite3.connect(store / "manifest.sqlite")) as database:
        database.execute(f"PRAGMA user_version = {FORMAT_VERSION + 1}")
    before = files(store)
    for arguments in (("batch", path, "--store", store), ("store", "prune", store, "--until", "2030-01-01")):
        with pytest.raises(InputError, match="Upgrade logtop"):
            printed(*arguments)
    assert files(store) == before


@pytest.mark.thorough
@pytest.mark.parametrize("room", [4096, 40_000])
def test_a_write_that_fails_loses_nothing(save, store, room):
    lines = (SAMPLES / "access.log").read_text().splitlines(keepends=True)
    batch(path := save("".join(lines[:10])), "--store", store)
    append(path, "".join(lines[10:]) * 5)
    done = subprocess.run(
        [LOGTOP, "batch", path, "--store", store],
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room)),
    )
    assert (done.returncode, done.stdout, str(store) in done.stderr, "room" in done.stderr) == (1, "", True, True)
    assert batch(path, "--store", store)["totals"] == batch(path)["totals"]


def test_a_store_that_is_only_readable_even_after_a_crash(save, store, tmp_path):
    batch(path := save(hourly(0, 5)), "--store", store)
    with closing(sqlite3.connect(store / "manifest.sqlite", isolation_level=None)) as database:
        database.executescript("PRAGMA cache_size = 1; BEGIN; DELETE FROM parts;")
        database.execute("INSERT INTO facts VALUES ('spills the change to disk', zeroblob(1000000))")
        crashed = shutil.copytree(store, tmp_path / "crashed")
    append(path, hourly(5, 2))
    before = files(crashed)
    # Root may write anywhere, whatever the mode.
    with mock.patch("os.access", lambda path, mode: not str(path).startswith(str(crashed))):
        assert batch(path, "--store", crashed)["totals"]["pv"] == 7
    assert files(crashed) == before


def test_a_log_that_cannot_be_read_is_an_error(save, store):
    path = save(hit())
    with (
        mock.patch("os.pread", side_effect=PermissionError(13, "Permission denied")),
        pytest.raises(InputError, match=r"access\.log"),
    ):
        batch(path, "--store", store)


def test_a_folder_of_other_things_is_left_alone(save, tmp_path):
    path, other = save(hit()), save("mine", "other/notes.txt")
    with pytest.raises(InputError, match="holds other things"):
        batch(path, "--store", other.parent)
    assert list(other.parent.iterdir()) == [other]
