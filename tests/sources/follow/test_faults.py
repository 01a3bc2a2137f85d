import errno
import gzip
import os
import shutil
import time
from pathlib import Path

import pytest
from support import wait_until

from logtop.errors import InputError
from logtop.sources.follow import matching, registry
from logtop.sources.follow.watcher import FolderWatcher


@pytest.mark.parametrize(
    "name", ["access.log.1", "access.log-20240305", "access-2024-03-05T10-00-00.000.log", "access.1.log"]
)
def test_a_rotation_that_came_and_was_compressed_unseen(started, name):
    started.write(5)
    started.log.rename(started.older(".old"))
    (started.folder / f"{name}.gz").write_bytes(gzip.compress(started.lines(7)))
    started.write(9)
    started.assert_exact()
    assert not started.gaps


def test_a_late_writer_is_read_even_after_the_handle_was_closed(started):
    started.log.rename(started.folder / "anything")
    for seconds in (1, 100, 100):
        started.poll(seconds)
        started.write(5, started.folder / "anything")
    started.assert_exact()


def test_copytruncate_with_regrowth_and_a_compressed_copy(started):
    started.write(200)
    started.copytruncate()
    started.compress(".1")
    started.write(900)
    started.assert_exact()
    assert not started.gaps


def test_lines_between_copy_and_truncation_count_once_if_we_were_there(started):
    started.copy()
    started.write(5)
    started.poll()
    os.truncate(started.log, 0)
    started.write(5)
    started.assert_exact()


def test_a_copy_written_over_the_last_one(started):
    for _ in range(3):
        started.write(50)
        shutil.copy(started.log, started.older(".1"))
        os.truncate(started.log, 0)
        started.poll()
    started.assert_exact()


def test_nul_padding_from_a_writer_that_does_not_append(started):
    with open(started.log, "r+b", buffering=0) as log:
        log.seek(0, os.SEEK_END)
        for _ in range(3):
            started.copytruncate()
            log.write(started.lines(20))
            started.poll()
    started.assert_exact()


def test_the_folder_is_deleted_and_made_again(started):
    started.write(5)
    shutil.rmtree(started.folder)
    started.poll()
    assert [note.text for note in started.told()] == [f"waiting for {started.log} to appear"]
    started.folder.mkdir()
    started.write(5)
    started.assert_exact()


def test_a_symlink_moves_on_and_its_target_rotates(scene, tmp_path):
    first, second = tmp_path / "0.log", tmp_path / "1.log"
    scene.write(5, first)
    scene.log.symlink_to(first)
    scene.start()
    for stamp in ("20240305-100000", "20240305-110000"):
        scene.write(5, first)
        first.rename(f"{first}.{stamp}")
    scene.write(5, first)
    scene.poll()
    scene.write(5, first)
    scene.write(5, second)
    scene.log.unlink()
    scene.log.symlink_to(second)
    scene.assert_exact()


def test_unreadable_for_a_while_and_then_for_good(scene, monkeypatch):
    def refuse(path):
        raise PermissionError(errno.EACCES, "Permission denied")

    scene.write(5)
    with monkeypatch.context() as patch:  # permissions do not stop root, which CI is
        patch.setattr(matching, "Handle", refuse)
        scene.start()
        assert "permission denied" in scene.told()[0].text
    scene.assert_exact()
    monkeypatch.setattr(matching, "Handle", refuse)
    scene.rotate()
    scene.poll()
    scene.log.unlink()
    scene.poll()
    scene.poll()
    assert scene.gaps == ["it was removed while it could not be read"]


def test_files_that_begin_alike_are_both_counted(scene):
    same = b"the same request\n"
    scene.append(same * 500)
    scene.append(same * 500, scene.folder / "other.log")
    scene.start(scene.folder)
    scene.rotate()
    scene.append(same * 500)
    scene.rotate()
    scene.append(same * 499 + b"another\n" + same)
    scene.compress(".1")
    scene.compress(".2")
    scene.poll()
    scene.poll(6)
    assert scene.seen[same.strip()] == 2000


def test_old_rotations_stay_out_through_compression_and_unpacking(scene):
    scene.older(".1").write_bytes(b"old\n" * 9)
    scene.older(".2.gz").write_bytes(gzip.compress(b"older\n" * 9))
    scene.write(5)
    scene.start()
    scene.rotate()
    scene.compress(".2")
    scene.older(".3").write_bytes(b"older\n" * 9)
    scene.older(".3.gz").unlink()
    scene.assert_exact()


def test_an_archive_that_is_written_slowly_and_one_that_grows(started):
    started.write(4000)
    started.rotate()
    packed = gzip.compress(started.older(".1").read_bytes())
    for part in (packed[:1], packed[1:3000], packed[3000:]):
        started.append(part, started.older(".1.gz"))
        started.poll()
    started.older(".1").unlink()
    for _ in range(2):
        started.append(gzip.compress(started.lines(5)), started.older(".0.gz"))
        started.poll()
    started.assert_exact()
    assert not started.gaps


def test_half_a_line_waits_then_counts_once(started):
    line = started.lines(1)
    started.append(line[:9])  # within the é
    started.poll(30)
    started.append(line[9:-1])
    started.poll(1)
    started.poll(58)
    assert started.seen.total() == 300
    started.poll(3)
    started.append(b" and more\n")
    started.write(1)
    started.assert_exact()


def test_a_last_line_counts_in_a_file_at_rest_and_in_a_rotated_one(scene):
    scene.append(scene.lines(2).rstrip())
    os.utime(scene.log, (time.time() - 61,) * 2)
    scene.start()
    assert scene.seen == scene.written
    scene.append(b"\n" + scene.lines(2).rstrip())
    scene.rotate()
    scene.poll()
    scene.poll(5)
    assert scene.seen == scene.written


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize(("count", "expected"), [(0, "d"), (2, "bcd"), (9, "abcd")])
def test_tail(scene, encoding, count, expected):
    text = "a\r\nb\r\nc\r\nd\r\n".encode(encoding)
    scene.append(text[:-2])
    scene.start(tail_lines=count, encoding=encoding)
    scene.append(text[-2:])
    scene.poll()
    assert b"".join(scene.seen).decode() == expected
    assert any("--tail" in note.text for note in scene.told()) == (count < 9)


def test_gaps_that_can_be_told(started):
    os.truncate(started.log, 0)
    started.write(5)
    started.assert_exact()
    assert "no copy was found" in started.gaps[0]
    for _ in range(3):
        started.rotate()
        started.write(5)
    started.older(".2").unlink()
    started.poll()
    started.poll()
    assert "removed before it was read" in started.gaps[1]
    started.older(".9.gz").write_bytes(gzip.compress(started.lines(900))[:-50])
    started.poll()
    started.poll(6)
    assert "damaged archive" in started.gaps[1]


def test_a_damaged_archive_named_at_the_start_is_an_error(scene):
    scene.older(".gz").write_bytes(gzip.compress(scene.lines(900))[:-50])
    with pytest.raises(InputError, match="damaged"):
        scene.start(scene.older(".gz"))


def test_handles_are_closed_in_the_end(started):
    def held():
        return [path for path in map(os.path.realpath, Path("/proc/self/fd").iterdir()) if str(started.folder) in path]

    if not Path("/proc/self/fd").is_dir():
        pytest.skip("needs /proc")
    started.rotate()
    started.older(".1").unlink()
    started.poll()
    assert len(held()) == 2
    started.poll(61)
    assert held() == [str(started.log)]


def test_more_files_than_handles(scene, monkeypatch):
    monkeypatch.setattr(registry, "_MOST_OPEN", 2)
    logs = [scene.folder / f"site{letter}.log" for letter in "abcde"]
    scene.start(scene.folder / "*.log")
    for _ in range(2):
        for log in logs:
            scene.write(3, log)
        scene.poll()
    scene.write(3, logs[0])
    shutil.copy(logs[0], f"{logs[0]}.1")
    os.truncate(logs[0], 0)
    scene.assert_exact()


def test_watchdog_wakes_us_and_its_failure_is_harmless(scene):
    woken = []
    watcher = FolderWatcher(lambda: woken.append(True))
    watcher.watch([str(scene.folder), str(scene.folder / "absent")])
    scene.write(1)
    assert wait_until(lambda: woken)
    watcher.watch(())


def test_a_stranger_that_reuses_an_inode_stays_out(started):
    started.rotate()
    started.poll()
    started.poll(61)
    started.older(".1").rename(stranger := started.folder / "other.log")
    stranger.write_bytes(b"not ours\n" * 900)
    started.assert_exact()


def test_numbers_that_count_upwards_leave_no_gap(scene):
    scene.older(".6").write_bytes(b"old\n")
    os.utime(scene.older(".6"), (1, 1))
    scene.write(5)
    scene.start()
    scene.log.rename(scene.older(".7"))
    scene.write(5)
    scene.assert_exact()
    assert not scene.gaps
