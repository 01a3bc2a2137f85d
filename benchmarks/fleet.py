"""Inputs from other machines, on the tests' own sshd and S3 server."""

import gzip
import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any
from uuid import uuid4

from benchmarks import logs
from benchmarks.batch import MILLION, seven_tables
from benchmarks.timing import LOGTOP, race

sys.path.append(str(Path(__file__).parents[1] / "tests" / "helpers"))
_FETCH_ONLY = """
import boto3, botocore.config, concurrent.futures, sys
client = boto3.client("s3", config=botocore.config.Config(max_pool_connections=16))
pages = client.get_paginator("list_objects_v2").paginate(Bucket=sys.argv[1])
keys = [each["Key"] for page in pages for each in page["Contents"]]
with concurrent.futures.ThreadPoolExecutor(16) as pool:
    list(pool.map(lambda key: client.get_object(Bucket=sys.argv[1], Key=key)["Body"].read(), keys))
"""


def _helper(module: str, name: str) -> Any:
    return getattr(import_module(module), name)


@contextmanager
def _watching(*arguments: object) -> Iterator[Any]:
    watched = _helper("serving", "Watched")(*arguments, interval=1)
    try:
        yield watched
    finally:
        watched.stop()


def _cpu_share(pid: int, seconds: float) -> tuple[float, float]:
    """The share of a core that a process takes, and that its children take."""
    children = subprocess.run(["pgrep", "-P", str(pid)], capture_output=True, text=True).stdout.split()

    def used(pids: list[str]) -> float:
        return sum(sum(map(int, Path(f"/proc/{each}/stat").read_text().split()[13:15])) for each in pids) / 100

    own, theirs = used([str(pid)]), used(children)
    time.sleep(seconds)
    return (used([str(pid)]) - own) / seconds, (used(children) - theirs) / seconds


def ssh() -> Iterator[tuple[str, str]]:
    path = logs.log("combined", MILLION).resolve()
    with tempfile.TemporaryDirectory() as folder, closing(_helper("fleet", "Sshd")(Path(folder))) as sshd:
        os.environ["PATH"] = f"{folder}:{os.environ['PATH']}"
        copy = ["sh", "-c", f"ssh web1 cat {path} >/dev/null"]
        times = race({"a local file": seven_tables(path), "ssh": seven_tables(sshd.url(path)), "ssh and cat": copy}, 3)
        yield from ((f"1M lines, {name}", str(timed)) for name, timed in times.items())
        paths = [Path(folder, f"web{number}", "access.log") for number in range(30)]
        for number, each in enumerate(paths):
            each.parent.mkdir()
            each.write_bytes(next(logs.chunks("combined", 1000, seed=number)))
            for rotation in range(1, 15):
                for name in ("access", "error"):
                    (older := each.with_name(f"{name}.log.{rotation}.gz")).write_bytes(gzip.compress(uuid4().bytes))
                    os.utime(older, (0, 86_400 * (20 - rotation)))
        start = time.monotonic()
        with _watching(*(sshd.url(each, each.parent.name) for each in paths)) as watched:
            watched.reaches(30_000)
            yield "30 hosts, until all are read", f"{time.monotonic() - start:.1f} s"
            time.sleep(35)
            yield "30 quiet hosts", "{:.1%} of a core, and {:.1%} in ssh".format(*_cpu_share(watched.process.pid, 30))


def s3() -> Iterator[tuple[str, str]]:
    lines = next(logs.chunks("alb", 100_000)).splitlines(keepends=True)
    with tempfile.TemporaryDirectory() as folder, closing(_helper("fleet", "Bucket")(folder)) as bucket:
        os.environ.update(bucket.environment)

        def put(number: int) -> None:
            when = time.strftime("%Y/%m/%d/app.shop_%Y%m%dT%H%MZ", time.gmtime(logs.START + number * 52))
            text = b"".join(lines[number * 20 : number * 20 + 20])
            bucket.put(f"alb/{when}_10.0.0.1_{uuid4().hex[:8]}.log.gz", gzip.compress(text))

        with ThreadPoolExecutor(4) as pool:
            list(pool.map(put, range(5000)))
        commands = {
            "fetching alone": [sys.executable, "-c", _FETCH_ONLY, bucket.name],
            "batch": [LOGTOP, "batch", bucket.url(), "--output", "json"],
            "filling a store": [
                "sh",
                "-c",
                f"rm -rf {folder}/store; {LOGTOP} batch {bucket.url()} --store {folder}/store",
            ],
        }
        times = race(commands, 1)
        assert json.loads(times["batch"].output)["totals"]["pv"] == 100_000
        for name, timed in times.items():
            yield f"5,000 objects, {name}", f"{timed}; {timed.beside(times['fetching alone'])}"


def syslog() -> Iterator[tuple[str, str]]:
    lines = logs.log("combined", MILLION).read_bytes().splitlines()
    data = b"".join(b"<190>Mar  5 12:00:00 web%d nginx: %s\n" % (n % 30, line) for n, line in enumerate(lines))
    for name, has_store in (("a watch", False), ("into a store", True)):
        [port] = _helper("support", "free_ports")(1)
        with (
            tempfile.TemporaryDirectory() as folder,
            _watching(f"syslog://:{port}", *["--store", folder] * has_store) as watched,
        ):
            watched.shows(lambda report: "lines" in report)
            start = time.monotonic()
            with socket.create_connection(("127.0.0.1", port)) as connection:
                connection.sendall(data)
            watched.reaches(MILLION)
            yield f"1M messages from 30 hosts, {name}", f"{MILLION / (time.monotonic() - start):,.0f} a second"
