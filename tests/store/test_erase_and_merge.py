"""`store erase` and `store merge`, also when they are cut short."""

import os
import shutil
import subprocess
from collections import Counter
from contextlib import closing

import polars as pl
import pytest
from serving import lately
from storing import crashing_after, stored_pages
from support import LOGTOP, ROOT, append, batch, command, hit, printed, stamp, traffic, wait_until

from logtop.store.store import Store

PERSON, NOON = "192.0.2.37", 1_709_640_000
WHERE = ("--where", f"ip={PERSON}")


def probes(count):
    return "".join(
        hit("/healthz", "10.0.0.5", time=stamp(NOON + second), agent="ELB-HealthChecker") for second in range(count)
    )


def traces(store):
    files = [each for each in store.rglob("*") if each.is_file()]
    parquet = [each for each in files if each.suffix == ".parquet" and PERSON in pl.read_parquet(each).write_json()]
    return parquet + [each for each in files if PERSON.encode() in each.read_bytes() or "summaries" in each.parts]


@pytest.fixture
def filled(save, tmp_path):
    days = "".join(traffic(0, 500).replace("05/Mar", f"0{day}/Mar") for day in (5, 6, 7))
    batch(path := save(days), "--store", store := tmp_path / "store")
    return path, store


def count(store, *more):
    return batch("--store", store, *more)["totals"]["pv"]


def test_a_dry_run_changes_nothing(filled):
    _, store = filled
    assert printed("store", "erase", store, *WHERE, "--dry-run") == "would erase 30 requests\n"
    assert printed("store", "prune", store, "--until", "2024-03-06T12:01", "--dry-run") == "would remove 800 requests\n"
    assert count(store) == 1500


def test_erased_requests_do_not_come_back(filled, save):
    path, store = filled
    (store / "summaries").mkdir()
    (store / "summaries" / "old.zip").write_text("anything")
    with closing(Store(str(store))) as reader:
        reader.start_reading()
        assert printed("store", "erase", store, *WHERE) == "erased 30 requests\n"
    assert not traces(store) and count(store, *WHERE) == 0
    command("store", "repair", store)
    extract = "".join(line for line in path.read_text().splitlines(True) if PERSON in line)
    assert count(store, path, save(path.read_text(), "copy.log"), save(extract, "extract.txt")) == 1470
    append(path, hit("/later", PERSON, time="07/Mar/2024:12:30:00 +0000"))
    assert count(store, path, *WHERE) == 1


def test_a_copy_is_still_known_when_most_of_it_was_erased(filled, save):
    path, store = filled
    printed("store", "erase", store, "--where", "page!~0$")
    assert count(store, save(path.read_text(), "copy.txt")) == 150


@pytest.mark.quick_cases(4)
@pytest.mark.parametrize("steps", range(20))
def test_an_erase_that_is_cut_short_can_be_finished(filled, steps):
    path, store = filled
    with crashing_after(steps):
        printed("store", "erase", store, *WHERE)
    assert count(store, "--where", f"ip!={PERSON}") == 1470
    printed("store", "erase", store, *WHERE)
    command("store", "repair", store)
    assert count(store, path) == 1470 and not traces(store)


@pytest.mark.parametrize(
    ("options", "message"),
    [((), "say which requests"), (("--where", "pgae!=/"), "unknown field"), (("--where", "first.day=2024"), "visits")],
)
def test_a_doubtful_erase_is_refused(filled, own_home, options, message):
    (config := own_home / "config" / "logtop").mkdir(parents=True)
    (config / "config.toml").write_text('where = "status=200"\n')
    done = command("store", "erase", filled[1], *options)
    assert (done.returncode, message in done.stderr, count(filled[1])) == (2, True, 1500)


@pytest.mark.thorough
def test_beside_a_server_and_with_a_waiting_alert(save, tmp_path, serve, hook):
    hook.statuses += [500] * 1000
    path, store = save(lately(30, ip=PERSON) + lately(30, ip=f"{PERSON[:-1]}")), tmp_path / "store"
    server = serve(path, "--store", store, "--alert", "pv>20 over 5m per ip", "--notify", hook.url)
    assert wait_until(lambda: any(PERSON in each.read_text() for each in store.glob("alerts/*.json")), 60)
    for words in (("erase", store, *WHERE), ("merge", store, ROOT / "tests/store/format-2")):
        done = command("store", *words)
        assert done.returncode == 1 and "another logtop is writing to it" in done.stderr
    server.stop()
    assert printed("store", "erase", store, *WHERE) == "erased 30 requests\n" and not traces(store)
    hook.statuses.clear()
    serve(path, "--store", store, "--alert", "pv>20 over 5m per ip", "--notify", hook.url)
    assert [each["key"] for each in hook.hears(1)] == [PERSON[:-1]]


def pages(*texts):
    return Counter(line.split()[6] for text in texts for line in text.splitlines())


def stores_of(save, tmp_path, monkeypatch, **texts):
    """Each store reads a file of the same name, as those of several machines do."""
    for name, text in texts.items():
        monkeypatch.chdir(save(text, f"{name}-logs/access.log").parent)
        batch("access.log", "--store", tmp_path / name)
    return [tmp_path / name for name in texts]


def in_order(*texts):
    return "".join(sorted("".join(texts).splitlines(True), key=lambda line: line.split()[3]))


def test_two_servers_keep_their_health_checks_however_often_they_are_merged(save, tmp_path, monkeypatch):
    one, two = (in_order(traffic(0, 600, server), probes(150)).splitlines(True) for server in (1, 2))
    a, b = stores_of(save, tmp_path, monkeypatch, a="".join(one), b="".join(two[:300]))
    assert printed("store", "merge", a, b) == "added 300 requests; 0 were there already\n"
    append(tmp_path / "b-logs/access.log", "".join(two[300:]))
    batch("access.log", "--store", b)
    shutil.move(b, b := tmp_path / "moved")
    assert printed("store", "merge", a, b) == "added 450 requests; 300 were there already\n"
    for first, second in ((a, b), (b, a), (a, b)):
        printed("store", "merge", first, second)
    assert stored_pages(a) == stored_pages(b) == pages(*one, *two)
    assert count(a, "access.log") == 1500


def test_two_stores_of_one_log_share_its_requests(save, tmp_path, monkeypatch):
    lines = in_order(traffic(0, 900), probes(180), traffic(400, 5)).splitlines(True)
    a, b = stores_of(save, tmp_path, monkeypatch, a="".join(lines[:700]), b="".join(lines[300:]))
    for _ in range(2):
        printed("store", "merge", a, b)
        assert stored_pages(a) == pages(*lines)


def test_what_was_removed_is_not_merged_back(filled, tmp_path):
    _, store = filled
    shutil.copytree(store, backup := tmp_path / "backup")
    printed("store", "erase", store, *WHERE), command("store", "prune", store, "--until", "2024-03-06")
    told = "added 0 requests; 980 were there already, and 520 had been pruned or erased here\n"
    assert printed("store", "merge", store, backup) == told
    printed("store", "merge", new := tmp_path / "new", store)
    assert count(new, filled[0], "--since", "2024-03-06") == 980


@pytest.mark.quick_cases(4)
@pytest.mark.parametrize("steps", range(26))
def test_a_merge_that_is_cut_short_can_be_finished(filled, save, tmp_path, steps):
    path, store = filled
    other = save(path.read_text().replace("GET /0/", "GET /1/"), "other.log")
    batch(other, "--store", tmp_path / "other")
    with crashing_after(steps):
        printed("store", "merge", store, tmp_path / "other")
    assert max(stored_pages(store).values()) == 3
    printed("store", "merge", store, tmp_path / "other")
    assert stored_pages(store) == pages(path.read_text(), other.read_text())


def test_a_store_of_the_first_format_is_merged_whole(tmp_path):
    old, question = ROOT / "tests/store/format-1", ("--by", "day,page,status,ip", "--top", 0)
    for _ in range(2):
        printed("store", "merge", tmp_path / "new", old)
    merged, original = (batch("--store", each, *question) for each in (tmp_path / "new", old))
    assert (merged["totals"], merged["tables"], merged.get("gaps")) == (
        original["totals"],
        original["tables"],
        original.get("gaps"),
    )


def test_erased_requests_do_not_come_back_with_fewer_fields_or_through_a_pipe(save, tmp_path):
    store, plain = tmp_path / "store", save(traffic(0, 500), "plain.log")
    batch(save(traffic(0, 500).replace("\n", " plan=pro\n")), "--store", store)
    printed("store", "erase", store, *WHERE)
    batch(plain, "--store", other := tmp_path / "other")
    printed("store", "merge", store, other)
    assert count(store, plain) == 490
    with plain.open() as lines:
        subprocess.run([LOGTOP, "batch", "-", "--store", store], stdin=lines, capture_output=True, check=True)
    assert count(store) == 980 and count(store, *WHERE) == 0


def test_one_log_that_was_stored_in_two_zones_is_not_doubled(save, tmp_path):
    rows = "".join(f"2024-03-05 10:00:{n},203.0.113.{n},/p{n},200\n" for n in range(10, 60))
    path = save(f"time,ip,url,status\n{rows}", "a.csv")
    for name, zone in (("a", "UTC"), ("b", "Asia/Shanghai")):
        arguments = [LOGTOP, "batch", path, "--store", tmp_path / name]
        subprocess.run(arguments, env=os.environ | {"TZ": zone}, capture_output=True, check=True)
    assert "different TZ" in command("store", "merge", tmp_path / "a", tmp_path / "b").stderr
    assert count(tmp_path / "a") == 50
