import gzip
import json
import signal
import subprocess

import pytest
from support import LOGTOP, SAMPLES, batch, free_ports, hit, installed, printed, table, wait_until

from logtop.errors import InputError, UsageError
from logtop.sources.listing import list_inputs

pytestmark = pytest.mark.cluster
ACCESS = (SAMPLES / "access.log").read_bytes()
LINES = ACCESS.count(b"\n")


def test_a_file_of_several_blocks_equals_its_local_copy(hdfs, save):
    url = hdfs.put("/big/access.log", ACCESS * 8)
    assert batch(url, "--top", "0") == batch(save(ACCESS * 8), "--top", "0")


def test_folders_follow_hadoops_rules(hdfs):
    hdfs.put("/export/dt=1/part-00000", hit() * 2)
    hdfs.put("/export/dt=2/part-00000.gz", gzip.compress(hit().encode() * 3))
    hdfs.put("/export/dt=2/part-00001", "")
    for hidden in ("_temporary/0/part-00000", "dt=2/.part-00000.crc", "dt=2/more._COPYING_"):
        hdfs.put(f"/export/{hidden}", hit())
    done = installed("batch", f"{hdfs.url}/export/", "--by", "dt", "--sort", "key", "--output", "json")
    assert table(json.loads(done.stdout), "dt") == [("1", 2), ("2", 3)]
    assert "has not finished" in done.stderr
    assert batch(f"{hdfs.url}/export/*/part-*")["totals"]["pv"] == 5


def test_a_name_may_hold_what_urls_reserve(hdfs):
    assert batch(hdfs.put("/odd/a?b#c d.log", hit()))["totals"]["pv"] == 1


def test_the_default_cluster_comes_from_hadoop_conf_dir(hdfs):
    hdfs.put("/default/access.log", hit())
    done = installed("batch", "hdfs:///default", "--output", "json", env={"HADOOP_CONF_DIR": str(hdfs.conf)})
    assert json.loads(done.stdout)["totals"]["pv"] == 1


def test_watch_opens_an_export(hdfs, tmp_path):
    url = hdfs.put("/watched/part-00000", ACCESS)
    with (
        open(tmp_path / "out", "w") as out,
        subprocess.Popen([LOGTOP, "watch", url, "--output", "json"], stdout=out) as watch,
    ):
        has_all = wait_until(lambda: f'"read": {LINES}' in (tmp_path / "out").read_text())
        watch.terminate()
    assert has_all
    assert json.loads((tmp_path / "out").read_text().splitlines()[-1])["totals"] == batch(url)["totals"]


def test_output_is_whole_and_never_replaces(hdfs):
    source, out = hdfs.put("/in/access.log", hit() * 2), f"{hdfs.url}/results/run1"
    batch(source, "--by", "page", "--output-dir", out)
    files = {entry.path: entry for entry in hdfs.client.list_status("/results", recursive=True) if not entry.isdir}
    assert sorted(files) == [
        f"/results/run1/{name}" for name in ("_SUCCESS", "page/part-r-00000", "totals/part-r-00000")
    ]
    assert files["/results/run1/_SUCCESS"].modification_time == max(entry.modification_time for entry in files.values())
    assert hdfs.client.read("/results/run1/page/part-r-00000").read() == b"/a\t2\t1\t20\n"
    for taken in (out, source):
        with pytest.raises(UsageError, match="not an empty folder"):
            batch(source, "--output-dir", taken)
    hdfs.client.mkdirs("/results/empty")
    batch(source, "--output-dir", f"{hdfs.url}/results/empty")
    assert hdfs.client.read("/results/empty/_SUCCESS").read() == b'{"columns": ["pv", "uv", "bytes"]}\n'


def test_a_write_that_a_busy_datanode_fails_is_tried_again(hdfs, monkeypatch):
    from hdfs_native import Client

    failures, create = [RuntimeError("NotReplicatedYetException: Not replicated yet")], Client.create

    def create_or_fail(client, *arguments):
        file = create(client, *arguments)
        if failures:
            file.close()
            raise failures.pop()
        return file

    monkeypatch.setattr(Client, "create", create_or_fail)
    printed("batch", SAMPLES / "common.log", "--by", "page", "--output-dir", f"{hdfs.url}/retried")
    assert not failures and batch(f"{hdfs.url}/retried")["totals"]["count"] == 40


def test_missing_and_denied_paths_are_named(hdfs):
    hdfs.put("/private/access.log", hit())
    hdfs.client.set_permission("/private", 0o700)
    for path, cause in (
        ("/nowhere", "no such file"),
        ("/nowhere/*.log", "no such file"),
        ("/private", "permission denied"),
    ):
        done = installed("batch", hdfs.url + path, env={"HADOOP_USER_NAME": "guest"})
        assert (done.returncode, done.stdout) == (1, "")
        assert path in done.stderr and cause in done.stderr


def test_a_dead_namenode_is_reported():
    done = installed("batch", f"hdfs://127.0.0.1:{free_ports(1)[0]}/logs")
    assert (done.returncode, done.stdout) == (1, "")
    assert "NameNode cannot be reached" in done.stderr


def test_a_frozen_namenode_meets_the_deadline(hdfs):
    hdfs.namenode.send_signal(signal.SIGSTOP)
    try:
        done = installed("batch", f"{hdfs.url}/logs", env={"LOGTOP_HDFS_TIMEOUT": "2"})
    finally:
        hdfs.namenode.send_signal(signal.SIGCONT)
    assert (done.returncode, done.stdout) == (1, "")
    assert "no answer in 2 s" in done.stderr


def test_a_datanode_lost_mid_read_is_an_error(hdfs):
    chunks = list_inputs([hdfs.put("/lost/access.log", ACCESS * 4)]).inputs[0].read(0, 1 << 20)
    assert next(chunks) == ACCESS[: ACCESS.index(b"\n", 1 << 20) + 1]
    hdfs.datanode.kill()
    hdfs.datanode.wait()
    try:
        with pytest.raises(InputError, match=r"/lost/access\.log: .*DataNode"):
            list(chunks)
    finally:
        hdfs.start_datanode()


def test_a_hive_folder_of_parquet(hdfs):
    rows = installed("rows", SAMPLES / "access.log", "--output", "parquet", binary=True).stdout
    for day in (1, 2):
        hdfs.put(f"/warehouse/dt={day}/part-00000.snappy.parquet", rows)
    assert table(batch(f"{hdfs.url}/warehouse", "--by", "dt", "--sort", "key"), "dt") == [("1", LINES), ("2", LINES)]


def test_a_store_takes_each_file_once(hdfs, tmp_path):
    def stored():
        return batch(f"{hdfs.url}/nightly", "--store", tmp_path / "store")["totals"]["pv"]

    hdfs.put("/nightly/dt=1/part-00000", ACCESS)
    assert [stored(), stored()] == [LINES, LINES]
    hdfs.put("/nightly/dt=2/part-00000.gz", gzip.compress(ACCESS))
    hdfs.put("/nightly/dt=1/part-00000", ACCESS + hit().encode())
    assert [stored(), stored()] == [2 * LINES + 1] * 2
