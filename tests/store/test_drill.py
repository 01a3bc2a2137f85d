"""nginx under logrotate, while the watch that stores its log is killed at random."""

import os
import random
import subprocess
import time

import pytest
from support import LOGTOP, batch, program

SECONDS = float(os.environ.get("DRILL_SECONDS", "6"))


@pytest.mark.thorough
@pytest.mark.parametrize("method", ["create", "copytruncate"])
def test_every_request_is_stored_once(server, tmp_path, method):
    logrotate, rules, store, chance = (
        program("logrotate"),
        server.folder / "rules",
        tmp_path / "store",
        random.Random(1),
    )
    server.nginx()
    reopen = f"delaycompress\npostrotate\nkill -USR1 {server.process.pid}\nendscript" * (method == "create")
    rules.write_text(f"{server.log} {{\nrotate 40\ncompress\n{method}\n{reopen}\n}}\n")
    rules.chmod(0o644)
    sent = kills = rotations = 0

    def serve(goes_on):
        nonlocal sent
        while goes_on():
            server.send(b"GET /%d HTTP/1.1" % sent)
            sent += 1
            time.sleep(0.001)

    def serve_and_rotate(seconds):
        nonlocal rotations
        end = time.monotonic() + seconds
        serve(lambda: time.monotonic() < end)
        if chance.random() < 0.5:
            rotation = subprocess.Popen([logrotate, "--force", "--state", server.folder / "state", rules])
            # copytruncate itself destroys what is written while it runs, so there the load pauses.
            serve(lambda: method == "create" and rotation.poll() is None)
            assert rotation.wait() == 0
            rotations += 1

    batch(server.log, "--store", store)
    deadline = time.monotonic() + SECONDS
    while time.monotonic() < deadline:
        arguments = [LOGTOP, "watch", server.log, "--store", store, "--output", "json"]
        with subprocess.Popen(arguments, stdout=subprocess.DEVNULL) as watch:
            try:
                for _ in range(3):
                    serve_and_rotate(chance.uniform(0, 1.5))
                assert watch.poll() is None
            finally:
                watch.kill()
        kills += 1
        for _ in range(chance.randrange(3)):
            serve_and_rotate(0.2)
    server.process.terminate()
    server.process.wait()
    report = batch(server.log, "--store", store, "--by", "page", "--top", "1")
    print(f"{method}: {sent:,} requests, {rotations} rotations, {kills} kills, {report['totals']['pv']:,} stored")
    assert (report["totals"]["pv"], report["tables"]["page"][0]["pv"], report.get("gaps")) == (sent, 1, None)
