import gzip
import json
import os
import re
import signal
import subprocess
from contextlib import nullcontext
from pathlib import Path

import pytest
from examples import EXAMPLES
from orders import STEPS, as_log, random_requests
from support import LOGTOP, SAMPLES, batch, hit, installed, printed, program, wait_until

import logtop
from logtop.errors import InputError
from logtop.hadoop.spark import driver

pytestmark = pytest.mark.cluster
MASTER = "local-cluster[2,1,1024]"
SPARK = ("--engine", "spark", "--master", MASTER)
VISITS = "pv,uv,bytes,p95_ms,views,viewers,visits,bounces,bounce_pct,visit_s"
ACCESS = (SAMPLES / "access.log").read_bytes()
LINES = ACCESS.count(b"\n")


@pytest.fixture(scope="module")
def context():
    program("java")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYSPARK_SUBMIT_ARGS", "--conf spark.logtop.splitBytes=400000 pyspark-shell")
        with driver._spark(MASTER) as started:
            yield started


@pytest.fixture
def on_spark(context, monkeypatch):
    """One cluster serves many runs, since each start takes a quarter of a minute."""
    monkeypatch.setattr(driver, "_started", lambda master: nullcontext(context))
    return lambda *arguments: batch(*arguments, *SPARK)


@pytest.mark.parametrize(
    "options",
    [
        (),
        ("--by", "route,ip,hour,bot,file", "--top", "0"),
        ("--by", "page,agent", "--sort", "p95_ms", "--top", "3", "--visitor", "ip+agent"),
        ("--by", "page", "--sort", "uv", "--where", "status=2xx", "--since", "2025-03-05"),
        ("--by", "route+status,ip+agent+weekday", "--sort", "uv", "--having", "pv>=3", "--top", "7"),
        ("--by", "page,device+channel", "--per", "day", "--top", "2", "--anonymize"),
        ("--by", "day,entry_page+exit_page,returning,page,ip", "--measures", VISITS, "--top", "0"),
        ("--define", r"door=entry_page~^/(\w+)", "--where", "door=products", "--by", "status", "--measures", VISITS),
        ("--by", "page_kind,exit_page", "--measures", VISITS, "--pageview", "page_kind=page,api status=2xx"),
        ("--by", "hour,ip", "--measures", VISITS, "--since", "2025-03-05", "--compare", "--visitor", "ip+agent"),
    ],
)
def test_the_report_equals_the_local_one(on_spark, save, tmp_path, options):
    save(ACCESS.replace(b"\n", b"\r\n"), "logs/a.log")
    save(gzip.compress(ACCESS), "logs/b.log.gz")
    save("2024/03/05 10:00:00 [error] 7#7: timed out\n", "logs/error.log")
    assert on_spark(tmp_path / "logs", *options) == batch(tmp_path / "logs", *options)


def test_milliseconds_content_types_and_cdns(on_spark, save):
    def request(n):
        own = {"uri": f"/{n % 7}", "content_type": "text/html" if n % 3 else "application/json", "status": 200}
        return (
            json.dumps({"time": f"1709640000.{n * 37 % 1000:03}", "remote_addr": f"172.68.0.{n % 251}", **own}) + "\n"
        )

    options = (
        save("".join(map(request, range(9000)))),
        "--by",
        "entry_page+exit_page,page_kind",
        "--measures",
        "uv,visits",
    )
    assert on_spark(*options) == batch(*options) and "Cloudflare" in batch(*options)["notes"][0]


def test_every_web_format(on_spark, save, tmp_path):
    for name, (text, _) in EXAMPLES.items():
        save(text, f"mixed/{name}")
    options = (tmp_path / "mixed", "--by", "file,page,ip,status,minute", "--top", "0")
    assert on_spark(*options) == batch(*options)


@pytest.mark.parametrize(
    "name", ["request.dat", "ip-page.txt", "flow.dat", "track.log", "counts.tsv", "hits.csv", "words.txt"]
)
def test_every_job_format(on_spark, save, name):
    first, *rest = (SAMPLES / name).read_text().splitlines(keepends=True)
    text = first + "".join(rest) * (500_000 // len("".join(rest)))
    options = (save(text, name), "--top", "0", *(["--format", "words"] if name == "words.txt" else []))
    assert on_spark(*options) == batch(*options)


def test_rejected_lines_keep_their_numbers_and_the_page_its_chart(on_spark, save, capsys):
    path = save(ACCESS + b"junk\n" + hit().encode())
    assert printed("batch", path, "--output", "html", *SPARK) == printed("batch", path, "--output", "html")
    assert capsys.readouterr().err.count(f"access.log:{LINES + 1}: ") == 2


def test_a_cut_archive_is_named(on_spark, save):
    with pytest.raises(InputError, match=r"cut\.gz: damaged gzip"):
        on_spark(save(hit()), save(gzip.compress(ACCESS)[:-9], "cut.gz"))


def test_a_store(on_spark, save, tmp_path):
    for name in ("access.log", "hits.csv", "track.log"):
        batch(SAMPLES / name, "--store", tmp_path / "store")
    options = ("--store", tmp_path / "store", "--by", "page,ip,day,entry_page", "--measures", VISITS, "--top", "0")
    assert on_spark(*options) == batch(*options)


def test_files_in_hdfs(on_spark, hdfs):
    url = hdfs.put("/spark/access.log", ACCESS * 2)
    assert on_spark(url) == batch(url)


def executors_under(process):
    def parent(pid):
        return int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[1])

    found = subprocess.run(
        ["pgrep", "-f", "CoarseGrainedExecutorBackend"], capture_output=True, text=True
    ).stdout.split()
    return [int(pid) for pid in found if parent(parent(pid)) == process.pid]


def test_an_executor_killed_mid_job_changes_nothing(save, tmp_path):
    program("java")
    path, events = save(ACCESS * 20), tmp_path / "events"
    events.mkdir()
    settings = {
        "logtop.splitBytes": 1 << 19,
        "ui.showConsoleProgress": "true",
        "eventLog.enabled": "true",
        "eventLog.dir": events,
        "eventLog.compress": "false",
    }
    submit = " ".join(f"--conf spark.{name}={value}" for name, value in settings.items()) + " pyspark-shell"

    arguments, progress = [LOGTOP, "batch", path, "--output", "json", *SPARK], tmp_path / "progress"
    env = os.environ | {"PYSPARK_SUBMIT_ARGS": submit}
    with (
        progress.open("w") as stderr,
        subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=stderr, env=env) as job,
    ):
        # Spark's progress line reads "(done + running) / all".
        assert wait_until(lambda: re.search(r"Stage 0:[^(]*\([1-9]\d* \+ [2-9]\)", progress.read_text()), 180)
        os.kill(executors_under(job)[0], signal.SIGKILL)
        output = job.communicate(timeout=300)[0]
    assert any("SparkListenerExecutorRemoved" in log.read_text() for log in events.rglob("events_*"))
    assert json.loads(output) == batch(path)


def test_a_master_that_makes_no_sense_is_one_line(save):
    done = installed("batch", save(hit()), "--engine", "spark", "--master", "local-nonsense")
    assert (done.returncode, done.stdout) == (1, "")
    assert "logtop: Spark failed" in done.stderr


def test_spark_reads_the_partitions_by_the_statements_given(context, tmp_path):
    from pyspark.sql import SparkSession

    options = ("--by", "page+status", "--per", "referrer", "--measures", "pv,error_pct")
    done = installed("batch", SAMPLES / "access.log", *options, "--output-dir", tmp_path / "out")
    session = SparkSession.builder.config("spark.sql.warehouse.dir", str(tmp_path / "warehouse")).getOrCreate()
    schema = re.search(r"TABLE `page_status` \((.*)\)", done.stderr)[1]
    rows = session.read.csv(
        str(tmp_path / "out" / "page+status"), schema, sep="\t", quote="", nullValue="\\N"
    ).collect()
    expected = batch(SAMPLES / "access.log", *options, "--top", "0")["tables"]["page+status"]
    assert {(row.referrer, row.page, row.status, row.pv) for row in rows} == {
        (row["per"], *row["key"], row["pv"]) for row in expected
    }


def test_missing_hours_in_a_comparison(on_spark, save):
    times = (
        f"0{day}/Mar/2024:{hour:02}:{ten}0:00 +0000" for day in (4, 5, 6) for hour in range(24) for ten in range(6)
    )
    log = save("".join(hit(time=time) for time in times if not time.startswith("04/Mar/2024:1")))
    options = ("--since", "2024-03-05", "--until", "2024-03-06", "--compare")
    assert on_spark(log, *options) == (local := batch(log, *options)) and "no percentage" in local["notes"][0]


def test_functions_attributes_lookups_and_funnels(on_spark, save):
    path = save(as_log(random_requests(1, 5000, 250)))
    measures = "pv,visits,sum(order_value),avg(bytes),p90(order_value),distinct(order_value),distinct(exit.page)"
    lookup = "--lookup", f"office=ip:{save('203.0.113.0/25,A', 'offices.csv')}"
    for by in ("office,page", "entry.channel,first.week+week,page+next_page"):
        options = path, *lookup, "--by", by, "--top", "0", "--measures", measures if "entry" in by else measures[10:-20]
        assert on_spark(*options) == batch(*options)
    log = logtop.open(path)
    assert log.funnel(STEPS, by="channel", engine="spark", master=MASTER).equals(log.funnel(STEPS, by="channel"))
