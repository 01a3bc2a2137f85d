"""Each line once: what the model of the follower does not try."""

import gzip
import json
import os
import shutil
import subprocess
import time
from unittest import mock

import pytest
from storing import stored_pages
from support import LOGTOP, append, batch, command, hit, printed, stamp, table, wait_until

from logtop.errors import InputError
from logtop.sources.follow.followed import FollowedFile
from logtop.store.store import Store

MARCH_1 = 1_709_251_200


@pytest.fixture
def store(tmp_path):
    return tmp_path / "store"


def hits(first, count):
    return "".join(hit(f"/{number}") for number in range(first, first + count))


def stored(store, *paths):
    report = batch(*paths, "--store", store)
    return report["totals"]["pv"], [gap["reason"].partition(";")[0] for gap in report.get("gaps", ())]


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize("count", [3, 200])
@pytest.mark.parametrize("method", ["rename", "copytruncate", "compress"])
def test_identical_lines_are_new_after_a_rotation(save, store, method, count):
    path = save(hit() * count)
    for turn in range(1, 4):
        assert stored(store, path) == (turn * count, [])
        old = path.with_name(f"access.log-2024030{turn}")
        if method == "compress":
            save(gzip.compress(path.read_bytes()), f"{old.name}.gz")
            path.unlink()
        else:
            (os.rename if method == "rename" else shutil.copy)(path, old)
        save(hit() * count)


def test_rotations_from_before_the_store_stay_out_until_they_are_named(save, store, tmp_path):
    old, path = save(hits(0, 50), "access.log.1"), save(hits(50, 5))
    assert stored(store, path) == (5, [])
    save(gzip.compress(old.read_bytes()), "access.log.2.gz")
    old.unlink()
    assert stored(store, path) == (5, [])
    assert stored(store, f"{path}*") == (55, [])


def test_an_archive_that_is_stored_is_not_unpacked_again(save, store):
    path = save(gzip.compress(hits(0, 50).encode()), "access.log.1.gz")
    stored(store, path)
    with mock.patch.object(FollowedFile, "read_archive", side_effect=AssertionError):
        assert stored(store, path) == (50, [])


def test_a_lost_rotation_is_a_gap_until_it_turns_up(save, store, tmp_path):
    path = save(hits(0, 50))
    stored(store, path)
    elsewhere = save(hits(0, 60), "archive/2024/march.txt")
    save(hits(100, 5))
    gap = ["it was rotated away or replaced while logtop was not running"]
    assert stored(store, path) == stored(store) == (55, gap)
    assert len(json.loads(printed("store", "info", store, "--output", "json"))["gaps"]) == 1
    assert stored(store, elsewhere) == stored(store, path) == (65, [])


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize(
    "kept", [hits(1, 199), hits(0, 100) + hits(150, 50), hits(197, 3)], ids=["head", "middle", "most"]
)
def test_a_log_that_lost_lines_goes_on_after_the_last_stored(save, store, kept):
    stored(store, path := save(hits(0, 200)))
    save(kept + hits(200, 10))
    assert stored(store, path) == (210, [])
    append(path, hits(210, 1))
    assert stored(store, path) == (211, [])


def test_an_edit_of_its_last_lines_adds_only_the_new_ones(save, store):
    stored(store, path := save(hits(0, 200)))
    save(hits(0, 199) + hits(200, 10))
    assert stored(store, path) == (210, [])
    assert max(stored_pages(store).values()) == 1


def test_a_gap_lasts_until_its_time_is_pruned(save, store):
    stored(store, path := save(hits(0, 200)))
    assert len(stored(store, save(hits(200, 10)))[1]) == 1
    printed("store", "prune", store, "--until", "2100-01-01")
    assert stored(store, path) == (0, [])


def test_a_missing_number_is_a_gap(save, store):
    stored(store, path := save(hits(0, 50)))
    path.rename(f"{path}.3")
    save(hits(100, 5), "access.log.1")
    assert (
        stored(store, save(hits(200, 5)))
        == stored(store)
        == (60, ["one of its rotations was removed before it was read"])
    )


def days(*numbers):
    """A request every minute."""
    times = (MARCH_1 + (day - 1) * 86_400 + minute * 60 for day in numbers for minute in range(1440))
    return "".join(hit(f"/{time}", time=stamp(time)) for time in times)


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize(
    ("rotations", "live", "is_a_gap"),
    [
        ({2: [1], 4: [3]}, [4], True),
        ({2: [1]}, [3], True),
        ({2: [1], 3: [2]}, [3], False),
        ({2: [1], 4: [2, 3]}, [4], False),
    ],
    ids=["between two", "the latest", "none missing", "rotated by size"],
)
def test_a_missing_date_is_a_gap(save, store, rotations, live, is_a_gap):
    stored(store, save(days(1)))
    for date, held in rotations.items():
        save(days(*held), f"access.log-2024030{date}")
    count = 1440 * sum(map(len, [*rotations.values(), live]))
    gaps = ["one of its rotations was removed before it was read"] * is_a_gap
    assert stored(store, save(days(*live))) == stored(store) == (count, gaps)


def test_an_offices_idle_weekend_is_no_gap(save, store):
    friday, monday = ("".join(days(day).splitlines(keepends=True)[540:1020]) for day in (1, 4))
    stored(store, save(friday))
    save(friday, "access.log-20240302")
    save(monday, "access.log-20240305")
    assert stored(store, save("")) == (960, [])


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize("kept", [0.3, 0.8], ids=["before the checkpoint", "after it"])
def test_a_cut_archive_is_a_gap_until_it_is_whole(save, store, kept):
    stored(store, path := save(days(1)))
    packed = gzip.compress(days(1, 2).encode())
    archive = save(packed[: int(len(packed) * kept)], "access.log.1.gz")
    save(days(3))
    gap = ["it is a damaged archive, and the lines after the damage are lost"]
    assert stored(store, path)[1] == stored(store)[1] == stored(store, path)[1] == gap
    archive.write_bytes(packed)
    assert stored(store, path) == (3 * 1440, [])


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize("is_compressed", [False, True])
def test_a_folder_that_is_moved_and_then_rotated_twice(save, store, tmp_path, is_compressed):
    os.utime(save(hits(0, 7), "old/access.log.1"), (1, 1))
    stored(store, path := save(days(1), "old/access.log"))
    append(path, days(2))
    moved = path.parent.rename(tmp_path / "new")
    (moved / "access.log.1").rename(moved / "access.log.3")
    (moved / "access.log").rename(moved / "access.log.2")
    save(days(3), "new/access.log.1")
    if is_compressed:
        subprocess.run(["gzip", moved / "access.log.2"], check=True)
    assert stored(store, save(days(4), "new/access.log")) == (4 * 1440, [])


def test_a_link_that_moves_from_day_to_day(save, store, tmp_path):
    link, first = tmp_path / "current", save(hits(0, 50), "days/access-20240305.log")
    save(hits(900, 7), "days/access-20240304.log")
    link.symlink_to(first)
    assert stored(store, link) == (50, [])
    append(first, hits(50, 5))
    save(hits(100, 5), "days/access-20240306.log")
    link.unlink()
    link.symlink_to(save(hits(200, 5), "days/access-20240307.log"))
    assert stored(store, link) == (65, [])


def test_a_table_goes_on_under_its_latest_header(save, store):
    rows = "".join(f"2024-03-05T10:00:00Z,192.0.2.1,/{number},200\n" for number in range(300))
    later = "192.0.2.1,2024-03-05T11:00:00Z,404,/z\n"
    path = save(f"time,ip,url,status\n{rows}ip,time,status,url\n{later}")
    for _ in range(3):
        report = batch(path, "--store", store, "--where", "status=404", "--by", "page+hour")
        append(path, later)
    assert table(report, "page+hour") == [(["/z", "2024-03-05T11"], 3)]


def test_a_first_run_that_fails_still_marks_where_the_store_begins(save, store):
    path = save(hits(0, 100))
    with mock.patch.object(Store, "stage", side_effect=InputError("full")), pytest.raises(InputError):
        stored(store, path)
    path.rename(f"{path}.1")
    assert stored(store, save(hits(100, 10))) == (110, [])


def test_a_copy_adds_only_what_is_new_and_the_store_can_move(save, store, tmp_path):
    path = save(hits(0, 100))
    stored(store, path)
    assert stored(store, save(hits(0, 120), "elsewhere/snapshot.txt")) == (120, [])
    append(path, hits(100, 30))
    assert stored(store.rename(tmp_path / "moved"), path) == (130, [])


def test_equal_parts_are_separate(save, store, tmp_path):
    save(hits(0, 100), "export/part-00000")
    assert stored(store, tmp_path / "export") == (100, [])
    save(hits(0, 100), "export/part-00001")
    assert stored(store, tmp_path / "export") == stored(store, tmp_path / "export") == (200, [])
    assert stored(store, (tmp_path / "export").rename(tmp_path / "moved")) == (200, [])


def test_an_unfinished_line_waits_until_its_file_rests(save, store):
    path = save(hit() + hit("/late")[:-8])
    assert "waits for the next run" in batch(path, "--store", store)["notes"][0]
    os.utime(path, (time.time() - 100,) * 2)
    assert stored(store, path) == (2, [])
    append(path, hit("/late")[-8:] + hit())
    assert batch(path, "--store", store)["lines"] == {"read": 3, "counted": 3, "filtered": 0, "rejected": 0}


def watching(store, path, **more):
    return subprocess.Popen(
        [LOGTOP, "watch", path, "--store", store, "--output", "json"], stdout=subprocess.PIPE, **more
    )


@pytest.mark.thorough
@pytest.mark.parametrize("name", ["watch", "batch"])
def test_piped_lines_are_saved_while_the_pipe_is_open(store, name):
    arguments = [LOGTOP, name, "-", "--store", store, "--output", "json"]
    with subprocess.Popen(arguments, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, bufsize=0) as writer:
        try:
            writer.stdin.write(hits(0, 3).encode())
            assert wait_until(lambda: stored_pages(store).total() == 3)
            second = command("batch", "-", "--store", store, stdin=hit().encode())
            assert (second.returncode, "piped lines cannot be stored" in second.stderr) == (1, True)
        finally:
            writer.kill()
    assert stored(store) == (3, [])


@pytest.mark.thorough
def test_a_second_watch_counts_for_itself_and_then_takes_over(save, store):
    path = save(hits(0, 10))
    with watching(store, path) as first:
        try:
            first.stdout.readline()
            with watching(store, path) as second:
                try:
                    assert "not adding to it" in json.loads(second.stdout.readline())["notes"][0]
                    first.terminate()
                    first.wait()
                    append(path, hits(10, 5))
                    assert wait_until(lambda: stored_pages(store).total() == 15)
                    assert wait_until(lambda: json.loads(second.stdout.readline())["totals"]["pv"] == 15)
                finally:
                    second.kill()
        finally:
            first.kill()
    assert stored(store, path) == (15, [])
