"""Ways to drive logtop that many tests share."""

import contextlib
import io
import json
import os
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path
from unittest import mock

import pytest

from logtop.cli import run
from logtop.cli.commands import logtop

ROOT = Path(__file__).resolve().parents[2]
SAMPLES = ROOT / "sample_logs"
LOGTOP = str(Path(sys.executable).with_name("logtop"))
FIREFOX = "Mozilla/5.0 (X11; Linux x86_64; rv:133.0) Gecko/20100101 Firefox/133.0"
_UNTIL_A_SIGNAL = ("watch", "serve", "demo")


def hit(page="/a", ip="192.0.2.1", status=200, size=10, time="05/Mar/2024:10:00:00 +0000", agent="ua", more=""):
    """A line in the combined format."""
    return f'{ip} - - [{time}] "GET {page} HTTP/1.1" {status} {size} "-" "{agent}"{more}\n'


def traffic(first, count, server=0):
    """Requests that all differ, five a second from noon."""
    return "".join(
        hit(f"/{server}/{number}", f"192.0.2.{number % 50}", time=stamp(1_709_640_000 + number // 5))
        for number in range(first, first + count)
    )


def append(path, text):
    with path.open("a") as log:
        log.write(text)


def stamp(seconds):
    return time.strftime("%d/%b/%Y:%H:%M:%S +0000", time.gmtime(seconds))


def printed(*arguments):
    """Runs a command in this process, and returns its stdout. Its errors are raised."""
    stdout = io.TextIOWrapper(io.BytesIO())
    with mock.patch("sys.stdout", stdout):
        logtop.main([str(argument) for argument in arguments], standalone_mode=False)
    return stdout.buffer.getvalue().decode(errors="backslashreplace")


def batch(*arguments):
    report = json.loads(printed("batch", *arguments, "--output", "json"))
    lines = report["lines"]
    assert lines["read"] == lines["counted"] + lines["filtered"] + lines["rejected"]
    return report


def table(report, dimension, *measures):
    return [(row["key"], *(row[name] for name in measures or ["pv"])) for row in report["tables"][dimension]]


def command(*arguments, stdin=b"", env=None, binary=False):
    """Runs a command, and returns its `returncode`, `stdout` and `stderr`.

    It runs in this process, which is ten times as quick, unless it needs its own signals, stdin or environment.
    """
    words = [str(argument) for argument in arguments]
    if stdin or env or not words or words[0] in _UNTIL_A_SIGNAL or "-" in words:
        return installed(*words, stdin=stdin, env=env, binary=binary)
    stdout, stderr = (io.TextIOWrapper(io.BytesIO(), "utf-8", "backslashreplace", write_through=True) for _ in range(2))
    with contextlib.redirect_stdout(stdout), contextlib.redirect_stderr(stderr):
        status = run(words)
    return _decoded(
        subprocess.CompletedProcess(words, status, stdout.buffer.getvalue(), stderr.buffer.getvalue()), binary
    )


def installed(*arguments, stdin=b"", env=None, binary=False):
    """Like `command`, but always runs the installed program."""
    done = subprocess.run(
        [LOGTOP, *map(str, arguments)], input=stdin, capture_output=True, env=os.environ | (env or {}), timeout=120
    )
    return _decoded(done, binary)


def _decoded(done, binary):
    done.stdout, done.stderr = done.stdout if binary else done.stdout.decode(), done.stderr.decode()
    assert "Traceback" not in done.stderr, done.stderr
    return done


def wait_until(holds, seconds=20):
    deadline = time.monotonic() + seconds
    while not (result := holds()) and time.monotonic() < deadline:
        time.sleep(0.03)
    return result


def free_ports(count):
    with contextlib.ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


def program(name):
    """Its path. Without it a test is skipped, but never in CI."""
    if path := shutil.which(name, path=os.environ["PATH"] + ":/usr/sbin"):
        return path
    return (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")
