"""Nothing that clients or a terminal do stops `logtop serve`, and what it cannot get over ends it."""

import asyncio
import gzip
import resource
import signal
import socket
import subprocess
from contextlib import ExitStack
from urllib.parse import urlsplit

import pytest
from serving import lately
from support import LOGTOP, append, batch, free_ports, wait_until

from logtop.serve.connections import Connections


@pytest.mark.thorough
def test_stalled_clients_keep_neither_the_store_nor_others_waiting(save, serve, tmp_path):
    def few_descriptors():
        resource.setrlimit(resource.RLIMIT_NOFILE, (128, 128))

    served = serve(log := save(lately(5)), "--store", tmp_path / "store", preexec_fn=few_descriptors).reaches(5)
    with ExitStack() as stalled:
        for _ in range(200):
            client = stalled.enter_context(socket.create_connection(("127.0.0.1", urlsplit(served.url).port)))
            client.send(b"GET / HTTP/1.1\r\n")
        append(log, lately(7))
        assert served.reaches(12).stop() == 0
    assert batch("--store", tmp_path / "store")["totals"]["pv"] == 12 and served.told.count("\n") == 1


@pytest.mark.parametrize("unread", [0, 50 << 20], ids=["it sends no request", "it takes no answer"])
async def test_a_stalled_connection_is_closed(monkeypatch, unread):
    monkeypatch.setattr("logtop.serve.connections._IDLE_SECONDS", 0.05)
    monkeypatch.setattr("logtop.serve.connections._SWEEP_SECONDS", 0.01)
    is_closed = asyncio.Event()

    class Answerer(asyncio.Protocol):
        def connection_made(self, transport):
            transport.write(bytes(unread))

        def connection_lost(self, error):
            is_closed.set()

    with socket.create_server(("127.0.0.1", 0)) as listener, socket.create_connection(listener.getsockname()):
        serving = asyncio.create_task(Connections().serve(listener, Answerer))
        assert await asyncio.wait_for(is_closed.wait(), 20)
        serving.cancel()
        await asyncio.wait([serving])


@pytest.mark.thorough
def test_it_alerts_after_a_hang_up_and_with_no_room_for_stderr(save, hook):
    log, address = save(lately(2)), f"127.0.0.1:{free_ports(1)[0]}"
    command = [LOGTOP, "serve", log, "--listen", address, "--alert", "pv>1 over 1m per page", "--notify", hook.url]
    with open("/dev/full", "w") as full, subprocess.Popen(command, stderr=full) as process:
        try:
            hook.hears(1)
            process.send_signal(signal.SIGHUP)
            append(log, lately(2, "/b"))
            assert hook.hears(2)[1]["key"] == "/b"
        finally:
            process.terminate()
    assert process.returncode == 0


@pytest.mark.thorough
@pytest.mark.parametrize("has_another_input", [False, True])
def test_a_failure_that_cannot_pass_is_delivered_and_ends_it(save, serve, hook, has_another_input):
    others, hook.statuses = [save(lately())] * has_another_input, [503]
    alerts = "--alert", "pv>99 over 1m", "--notify", hook.url
    served = serve("-", *others, *alerts, stdin=subprocess.PIPE, bufsize=0)
    served.process.stdin.write(gzip.compress(lately(3).encode()))
    served.reaches(3 + len(others)).process.stdin.write(b"this is no gzip member")
    assert served.process.wait(60) == 1 and "damaged gzip data" in served.told.splitlines()[-1]
    assert wait_until(lambda: hook.events)[0]["rule"] == "input"
