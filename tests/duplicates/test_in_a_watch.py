"""Files that turn up during a watch, and add only the requests that it has not counted."""

import gzip
import os
import shutil
import zlib

import pytest
from storing import NOON, WatchScene, request

from logtop.client.notices import Topic
from logtop.errors import InputError

HEALTH_CHECK = request("/", "10.0.0.5", NOON) + b"\n"


@pytest.fixture
def scene(tmp_path):
    (tmp_path / "logs").mkdir()
    yield (scene := WatchScene(tmp_path / "logs"))
    scene.close()


@pytest.fixture
def folder(scene):
    scene.write(300)
    scene.start(scene.folder)
    return scene


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize("is_compressed", [False, True])
def test_several_copytruncates_unseen_with_a_writer_that_does_not_append(started, is_compressed):
    with open(started.log, "r+b", buffering=0) as log:
        log.seek(0, os.SEEK_END)
        for _ in range(3):
            started.copytruncate()
            if is_compressed:
                started.compress(".1")
            log.write(started.lines(300))
    started.assert_exact()
    assert not started.gaps


@pytest.mark.quick_cases(2)
@pytest.mark.parametrize("seen_at", [(), (0,), (0, 5), (0.5,)])
@pytest.mark.parametrize("name", ["incident.log", "deep/er/x", "kept.gz"])
def test_a_copy_under_any_name_however_slowly_it_is_made(folder, name, seen_at):
    copy, text = folder.folder / name, folder.log.read_bytes()
    text = gzip.compress(text) if name.endswith(".gz") else text
    copy.parent.mkdir(parents=True, exist_ok=True)
    for size in (*seen_at, len(text)):
        copy.write_bytes(text[: int(size * len(text)) if size < 1 else size])
        folder.poll()
    folder.write(5)
    folder.assert_exact()
    folder.rotate()
    folder.poll()
    folder.older(".1").unlink()
    folder.poll(100)
    folder.assert_exact()
    assert not folder.gaps


@pytest.mark.quick_cases(2)
@pytest.mark.parametrize("is_seen_first", [False, True])
@pytest.mark.parametrize("original_stays", [False, True])
def test_of_a_copy_that_is_added_to_only_the_rest_counts(folder, is_seen_first, original_stays):
    copy = shutil.copy(folder.log, folder.folder / "incident.log")
    if not original_stays:
        folder.log.unlink()
    if is_seen_first:
        folder.poll()
    folder.write(5, copy)
    folder.assert_exact()


@pytest.mark.parametrize("polls", [0, 1])
def test_moved_to_a_dated_name_and_then_compressed(folder, polls):
    (folder.folder / "2024").mkdir()
    folder.write(5)
    moved = folder.log.rename(folder.folder / "2024/05-03.log")
    for step in (lambda: folder.write(5), lambda: os.system(f"gzip -k {moved}"), moved.unlink):
        step()
        for _ in range(polls):
            folder.poll()
    folder.assert_exact()


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize("way", ["renamed over", "rewritten", "deleted first"])
def test_replaced_by_longer_versions_of_itself(started, way):
    for _ in range(3):
        text = started.log.read_bytes() + started.lines(50)
        if way == "renamed over":
            (started.folder / ".tmp").write_bytes(text)
            (started.folder / ".tmp").replace(started.log)
        else:
            started.log.unlink() if way == "deleted first" else os.truncate(started.log, 0)
            started.poll(100)
            for part in (text[:999], text[999:]):
                started.append(part)
                started.poll()
        started.assert_exact()
    assert not started.gaps


@pytest.mark.thorough
@pytest.mark.parametrize("rotation", ["rotate", "copytruncate"])
@pytest.mark.parametrize("is_slow", [False, True])
@pytest.mark.parametrize(("name", "count"), [("access.log.tmp", 300), ("access.log.new", 3), ("download", 300)])
def test_replaced_again_and_again_through_a_visible_name(scene, name, count, is_slow, rotation):
    scene.write(count)
    scene.start(scene.folder)
    draft = scene.folder / name
    for _ in range(4):
        text = scene.log.read_bytes() + scene.lines(count)
        step = len(text) // 7 if is_slow else len(text)
        for start in range(0, len(text), step):
            scene.append(text[start : start + step], draft)
            scene.poll()
        draft.replace(scene.log)
        scene.assert_exact()
    (scene.folder / "kept.gz").write_bytes(gzip.compress(scene.log.read_bytes()))
    scene.write(5)
    scene.assert_exact()
    scene.write(5)
    getattr(scene, rotation)()
    scene.write(5)
    scene.assert_exact()
    assert not scene.gaps


def test_a_log_that_first_came_under_a_temporary_name(scene):
    scene.start(scene.folder)
    text = b""
    for _ in range(5):
        scene.append(text := text + scene.lines(300), scene.older(".tmp"))
        scene.poll()
        scene.older(".tmp").replace(scene.log)
        scene.poll()
        scene.poll(100)  # the old file is closed, so the next may get its inode
        scene.assert_exact()


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize("names", [("dl.gz", "dl.gz"), ("dl.gz", "more.gz"), ("dl.gz", "dl2"), ("dl", "more.gz")])
@pytest.mark.parametrize("share", [0.2, 0.9, 1])
def test_longer_copies_compressed_or_not(folder, names, share):
    text = folder.log.read_bytes()
    for name in names:
        text += folder.lines(300)
        stored = gzip.compress(text) if name.endswith(".gz") else text
        for size in (int(len(stored) * share), len(stored)):
            (folder.folder / name).write_bytes(stored[:size])
            folder.poll()
        folder.assert_exact()


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_two_copies_that_go_on_differently(folder, pack):
    for name, count in (("one", 900), ("two", 5)):
        (folder.folder / name).write_bytes(pack(folder.log.read_bytes() + folder.lines(count)))
        folder.assert_exact()


@pytest.mark.parametrize("rotation", ["rotate", "copytruncate"])
def test_after_a_rotation_the_requests_of_its_last_second_may_come_again(started, rotation):
    last_second = b"".join(started.log.read_bytes().splitlines(keepends=True)[-5:])
    getattr(started, rotation)()
    started.append(last_second)
    started.poll()
    assert started.seen.total() == 305


def test_a_log_that_begins_with_the_end_of_its_rotation(started):
    started.rotate()
    started.append(b"".join(started.older(".1").read_bytes().splitlines(keepends=True)[-100:]))
    started.write(5)
    started.assert_exact()


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize("home", ["", "old/"])
@pytest.mark.parametrize("name", ["backup/access.log.1", "backup/access.log.1.gz", "access.log.1.bak"])
def test_a_backup_of_a_rotation(scene, home, name):
    for each in ("old", "backup"):
        (scene.folder / each).mkdir()
    scene.append(text := scene.lines(300), scene.folder / f"{home}access.log.1")
    scene.write(300)
    scene.start(scene.folder)
    shutil.copy(scene.log, scene.folder / "backup")
    text = gzip.compress(text) if name.endswith(".gz") else text
    for part in (text[:500], text[500:]):
        scene.append(part, scene.folder / name)
        scene.assert_exact()


def test_a_backup_of_a_rotation_that_is_left_out(scene):
    scene.older(".1").write_bytes(b"history\n" * 900)
    scene.write(5)
    scene.start()
    shutil.copy(scene.older(".1"), scene.older(".1.bak"))
    scene.assert_exact()


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize("count", [3, 900])
def test_equal_rotations_of_health_checks_all_count(scene, count):
    text, other = HEALTH_CHECK * count, scene.folder / "web2"
    other.mkdir()
    (other / "access.log").touch()
    scene.log.touch()
    scene.start(scene.folder)
    for _ in range(3):
        scene.shift()
        scene.append(text, scene.older(".1"))
        scene.poll()
    scene.append(text, other / "access.log.1")
    scene.poll()
    assert scene.seen.total() == 4 * count


def test_copies_that_were_there_count_once_and_equal_parts_in_full(scene):
    text = scene.lines(300)
    for name, content in (("a.log", text), ("a.log.gz", gzip.compress(text)), ("b.log", text)):
        scene.append(content, scene.folder / name)
    scene.start(scene.folder)
    for name in ("part-00000", "part-00001"):
        scene.append(text, scene.folder / name)
        scene.poll()
    assert set(scene.seen.values()) == {3}


def test_an_extract_that_grows_with_its_log(folder):
    for count in (1, 2, 1, 9):
        folder.append(lines := folder.lines(count))
        folder.append(lines, folder.folder / "errors.log")
        folder.assert_exact()


def test_two_servers_that_begin_with_the_same_line(folder):
    first = folder.log.read_bytes().splitlines(keepends=True)[0]
    folder.written[first.strip()] += 1
    folder.append(first, folder.folder / "other.log")
    folder.poll()
    folder.write(5, folder.folder / "other.log")
    folder.assert_exact()


def test_a_gap_goes_away_whenever_the_copy_turns_up(started):
    started.write(5)
    text = started.log.read_bytes()
    os.truncate(started.log, 0)
    for _ in range(3):
        started.poll(100)
    assert len(started.gaps) == 1
    started.append(text, started.older(".1"))
    started.assert_exact()
    assert not started.gaps


def test_a_long_read_during_a_rotation_leaves_no_gap(started):
    started.copytruncate()
    started.rotate()
    started.write(1)
    started.now += 1
    started.follower._round = started.follower._go_round()
    next(started.follower._round)
    started.poll(70)
    assert not started.gaps


def test_a_true_gap_outlives_its_signs(started):
    started.older(".9.gz").write_bytes(gzip.compress(started.lines(900))[:-50])
    for _ in range(3):
        started.poll(100)
    started.older(".9.gz").unlink()
    started.poll()
    assert "damaged archive" in started.gaps[0]


def side_file(text):
    return (
        b"crc\0"
        + (512).to_bytes(4)
        + b"".join(zlib.crc32(text[at : at + 512]).to_bytes(4) for at in range(0, len(text), 512))
    )


def test_a_part_is_read_only_while_it_matches_its_checksums(folder):
    text, part = folder.lines(200), folder.folder / "part-00000"
    (folder.folder / ".part-00000.crc").write_bytes(side_file(text))
    part.write_bytes(text[512:1024] + text[:512] + text[1024:])  # two faults that cancel when XORed
    folder.poll()
    folder.poll(6)
    assert folder.seen.total() == 300 and "checksums" in folder.gaps[0]
    with pytest.raises(InputError, match="part-00000: it does not match"):
        type(folder)(folder.folder).start(folder.folder)
    part.write_bytes(text)
    folder.assert_exact()
    assert not folder.gaps


def test_what_cannot_be_listed_hides_nothing_else(scene, monkeypatch):
    def scandir(path, real=os.scandir):  # permissions do not stop root, which CI is
        if str(path).endswith("lost+found"):
            raise PermissionError(13, "Permission denied")
        return real(path)

    monkeypatch.setattr(os, "scandir", scandir)
    (scene.folder / "lost+found").mkdir()
    (scene.folder / "a-loop").symlink_to("a-loop")
    scene.write(5, scene.folder / "z.log")
    scene.start(scene.folder)
    scene.assert_exact()
    assert [os.path.basename(each.file) for each in scene.told(Topic.SKIPPED)] == ["a-loop", "lost+found"]
