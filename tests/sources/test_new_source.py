"""A source that can only list, stat and read gets globs, rotation, checkpoints and the store."""

import glob
import gzip
import os
import pickle

import pytest
from remote import Remote, url
from storing import StoreScene, WatchScene, stored_pages
from support import SAMPLES, append, batch, command, hit, printed, table

from logtop.errors import InputError, UsageError
from logtop.sources.follow.scan import Scanner
from logtop.sources.listing import list_inputs
from logtop.sources.paths import absolute
from logtop.sources.schemes import SCHEMES


@pytest.fixture(autouse=True)
def schemes(monkeypatch):
    monkeypatch.setitem(SCHEMES, "test", "remote:Remote")
    monkeypatch.setitem(SCHEMES, "bucket", "remote:WrittenOnce")
    monkeypatch.setattr(Remote, "is_down", False)


@pytest.fixture
def watched(scene):
    """A bare follower, so that a line that is read twice is not hidden by the removal of duplicates."""
    scene.write(300)
    scene.start(url(scene.log))
    return scene


def hits(first, count):
    return "".join(hit(f"/{number}") for number in range(first, first + count))


def test_batch_gives_what_the_local_file_gives():
    assert batch(url(SAMPLES / "access.log"), "--top", "0") == batch(SAMPLES / "access.log", "--top", "0")


def test_folders_and_globs_follow_hadoops_rules(save, tmp_path):
    save(hits(0, 2), "export/dt=1/part-00000")
    save(gzip.compress(hits(2, 3).encode()), "export/dt=2/part-00000.gz")
    save(hits(5, 9), "export/_temporary/part-00000")
    for path in ("export", "export/", "export/*/part-*", "**/part-0000[0-9]*"):
        assert table(batch(f"{url(tmp_path)}/{path}", "--by", "dt", "--sort", "key"), "dt") == [("1", 2), ("2", 3)]


def test_an_input_can_be_sent_to_another_process_and_read_from_an_offset(save):
    [item] = list_inputs([url(save("first\nsecond\n"))]).inputs
    assert b"".join(pickle.loads(pickle.dumps(item)).read(6, 2)) == b"second\n"


def test_a_missing_path_and_a_dead_link_are_errors_in_batch(save, tmp_path):
    with pytest.raises(InputError, match="absent: no such file"):
        batch(url(tmp_path / "absent"))
    Remote.is_down = True
    with pytest.raises(InputError, match="the link is down"):
        batch(url(save(hit()).parent / "*.log"))


@pytest.mark.parametrize("rotation", ["rotate", "copytruncate"])
@pytest.mark.parametrize("is_compressed", [False, True])
@pytest.mark.parametrize("rotations_per_poll", [1, 3])
def test_a_watch_reads_each_line_once_through_rotations(watched, rotation, is_compressed, rotations_per_poll):
    # Every file gets the same size, and most the same second, so that only their bytes tell them apart.
    for number in range(1, 7):
        getattr(watched, rotation)()
        if is_compressed:
            watched.compress(".1")
        watched.write(300)
        if number % rotations_per_poll == 0:
            watched.poll()
    watched.poll(6)
    watched.assert_exact()
    assert not watched.gaps


def test_a_server_goes_on_writing_to_a_renamed_or_deleted_file(watched):
    with open(watched.log, "ab", buffering=0) as old:
        for change in (watched.rotate, watched.older(".1").unlink):
            change()
            watched.poll()
            old.write(watched.lines(5))
            watched.write(5)
    watched.assert_exact()


def test_a_log_is_replaced_by_one_of_the_same_size_in_the_same_second(watched):
    written = watched.log.stat().st_mtime
    watched.log.unlink()
    watched.write(300)
    os.utime(watched.log, (written, written))
    watched.assert_exact()


@pytest.mark.parametrize("rotation", ["rotate", "copytruncate"])
def test_a_rotation_while_the_link_is_down_loses_nothing(watched, rotation):
    Remote.is_down = True
    watched.write(5)
    watched.poll()
    getattr(watched, rotation)()
    watched.compress(".1")
    watched.write(400)
    watched.poll(70)
    assert [notice.text for notice in watched.told()] == [f"{url(watched.log)}: the link is down."]
    Remote.is_down = False
    watched.assert_exact()
    assert not watched.gaps and not watched.told()


def test_a_truncation_while_the_link_is_down_is_a_gap(watched):
    Remote.is_down = True
    watched.poll()
    os.truncate(watched.log, 0)
    watched.write(5)
    watched.poll()
    Remote.is_down = False
    watched.assert_exact()
    assert ["no copy was found" in gap for gap in watched.gaps] == [True]


def test_a_quiet_log_is_not_opened_again(watched, monkeypatch):
    monkeypatch.setattr("logtop.sources.follow.file_ids._AMBIGUOUS_SECONDS", 0)
    watched.write(1)
    watched.poll()
    monkeypatch.setattr(Remote, "open", lambda source, path: pytest.fail(f"{path} was opened"))
    watched.assert_exact()


@pytest.mark.parametrize("make_scene", [WatchScene, StoreScene])
def test_requests_count_once_in_a_watched_folder(tmp_path, make_scene):
    scene = make_scene(tmp_path)
    scene.write(50)
    scene.start(url(tmp_path))
    for rotation in (scene.rotate, scene.copytruncate):
        scene.write(20)
        rotation()
        scene.compress(".1")
        scene.write(20)
        scene.poll()
    scene.assert_exact()
    assert not scene.gaps
    scene.close()


def test_a_store_resumes_after_rotations_between_runs(save, tmp_path):
    log, store = save(hits(0, 50), "logs/access.log"), tmp_path / "store"
    batch(url(log), "--store", store)
    append(log, hits(50, 10))
    save(gzip.compress(log.read_bytes()), "logs/access.log.2.gz")
    save(hits(60, 10), "logs/access.log.1")
    log.write_text(hits(70, 10))
    for _ in range(2):
        assert not batch(url(log), "--store", store).get("gaps")
    printed("store", "repair", store)
    assert stored_pages(store) == {f"/{number}": 1 for number in range(80)}


def test_a_store_takes_each_file_of_an_immutable_source_once(save, tmp_path):
    bucket, store = f"bucket://host{tmp_path}/logs", tmp_path / "store"
    first = save(hits(0, 5), "logs/a.log")
    batch(bucket, "--store", store)
    save(gzip.compress(hits(5, 5).encode()), "logs/b.log.gz")
    assert [batch(bucket, "--store", store)["totals"]["pv"] for _ in range(2)] == [10, 10]
    first.unlink()
    printed("store", "repair", store)
    assert stored_pages(store) == {f"/{number}": 1 for number in range(10)}


@pytest.mark.parametrize("verb", ["batch", "watch"])
def test_an_unknown_scheme_is_a_usage_error_that_names_the_known_ones(verb, tmp_path):
    done = command(verb, "ftp://user:secret@127.0.0.1/a.log", "--output", "json", "--store", tmp_path / "store")
    assert done.returncode == 2
    assert "ftp://" in done.stderr and "hdfs://, viewfs://" in done.stderr and "secret" not in done.stderr
    assert not (tmp_path / "store").exists()


def test_a_report_is_not_written_to_a_source_that_only_reads(save, tmp_path):
    with pytest.raises(UsageError, match="cannot write"):
        batch(save(hit()), "--output-dir", url(tmp_path / "out"))


def test_a_log_at_the_root_of_a_host_has_its_rotations(save, tmp_path, monkeypatch):
    monkeypatch.setattr("remote._reach", lambda path: tmp_path / path.removeprefix("test://").lstrip("/"))
    save(hit(), "access.log"), save(hit(), "access.log.1")
    (scanner := Scanner(["test:///access.log"], lambda: 0)).scan((), {})
    assert [each.path for each in scanner.latest.files.values()] == ["test:///access.log", "test:///access.log.1"]


def test_absolute_paths(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    paths = ["-", "a/../b", "hdfs://host:1/a//b/../c/", "hdfs:///a?b#c"]
    assert list(map(absolute, paths)) == ["-", f"{tmp_path}/b", "hdfs://host:1/a/c", "hdfs:///a?b#c"]


@pytest.mark.parametrize(
    "pattern",
    ["*", "*/", "**", "**/", "**/*.log", "a/**", "*/b/*", "?/x.log", "[!a]/*", "./*/../*.log", "a//*", "**/b/**"],
)
def test_globs_match_as_pythons_do(save, tmp_path, monkeypatch, pattern):
    for name in ("x.log", "a/x.log", "a/y.txt", "a/b/x.log", "a/b/c/z.log", "c/x.log"):
        save(hit(), name)
    monkeypatch.chdir(tmp_path)
    matches = [os.path.realpath(match) for match in glob.glob(pattern, recursive=True)]
    expected = {str(file) for file in tmp_path.rglob("*.*") if any(map(file.is_relative_to, matches))}
    assert {os.path.realpath(item.name) for item in list_inputs([pattern]).inputs} == expected
