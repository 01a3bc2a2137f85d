"""`logtop serve` at 1,000 lines a second, with ten rules, a scrape every 15 s and 20 open pages, and its memory."""

import json
import os
import re
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import islice
from pathlib import Path
from queue import SimpleQueue
from threading import Event, Thread
from urllib.request import ProxyHandler, Request, build_opener

from benchmarks import logs
from benchmarks.live import resident_mib
from benchmarks.terminal import cpu_seconds
from benchmarks.timing import LOGTOP, percentile

_RATE, _HISTORY, _SECONDS, _PAGES = 1000, 3600, 45, 20
_RULES = (
    "error_pct>5 over 5m",
    "error_pct>50 over 5m per route",
    "errors>5000 over 1m",
    "pv>6000 over 1m per ip",
    "pv>600 over 1m per ip where method=POST",
    "pv<100 over 1m",
    "uv>900000 over 15m",
    "bytes>900000000000 over 1h",
    "changes",
    "pv>0 over 1m per page where status=418",
)
_VIEWS = (
    *("", "since=5m", "since=15m", "since=1h", "where=status%3D5xx", "where=status%3D404&since=15m"),
    *("where=bot%3Dfalse", "where=method%3DPOST", "where=ip%3D0.0.0.0", "where=page~item$&since=5m"),
    *(f"where=page%3D/catalog/{number}-item" for number in range(10)),
)


class _Hook(BaseHTTPRequestHandler):
    heard: SimpleQueue[tuple[str | None, float]] = SimpleQueue()

    def do_POST(self) -> None:
        self.heard.put((json.loads(self.rfile.read(int(self.headers["Content-Length"])))["key"], time.monotonic()))
        self.send_response(200)
        self.end_headers()

    def log_message(self, *arguments: object) -> None:
        pass


class _Server:
    def __init__(self, log: Path, *options: str) -> None:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self._address = f"127.0.0.1:{probe.getsockname()[1]}"
        self.process = subprocess.Popen(
            [LOGTOP, "serve", log, "--listen", self._address, *options],
            env=os.environ | {"LOGTOP_TOKEN": "benchmark", "no_proxy": "127.0.0.1"},
            stderr=subprocess.DEVNULL,
        )

    def get(self, path: str, **headers: str) -> str:
        request = Request(f"http://{self._address}/{path}", headers={"Authorization": "Bearer benchmark", **headers})
        with suppress(OSError), build_opener(ProxyHandler({})).open(request) as reply:
            return str(reply.read().decode())
        return ""

    def counted(self) -> float:
        return sum(map(float, re.findall(r"(?m)^logtop_requests_total\S* (\S+)", self.get("metrics"))))


class _Site(_Server):
    """A served log with an hour of history, which goes on growing."""

    def __init__(self, folder: str) -> None:
        self.log, self._start = Path(folder, "access.log"), int(time.time()) + _HISTORY // 150
        chunks = logs.chunks("combined", _RATE * (_HISTORY + 600), per_second=_RATE, start=self._start - _HISTORY)
        self._lines: Iterator[bytes] = (line for chunk in chunks for line in chunk.splitlines(keepends=True))
        self.written = 0
        self._write(_RATE * _HISTORY)
        self._lines = iter(list(self._lines))
        time.sleep(max(0, self._start - time.time()))
        hook = HTTPServer(("127.0.0.1", 0), _Hook)
        Thread(target=hook.serve_forever, daemon=True).start()
        rules = (word for rule in _RULES for word in ("--alert", rule))
        super().__init__(self.log, "--notify", f"http://127.0.0.1:{hook.server_port}", *rules)

    def keep_writing(self) -> None:
        self._write(int((time.time() - self._start + _HISTORY) * _RATE) - self.written)

    def _write(self, count: int) -> None:
        with self.log.open("ab") as file:
            file.write(b"".join(next(self._lines) for _ in range(count)))
        self.written += count


def _repeat(work: Callable[[], object], pause: float, stop: Event, delay: float = 0) -> Thread:
    def run() -> None:
        time.sleep(delay)
        while not stop.is_set():
            work()
            stop.wait(pause)

    (thread := Thread(target=run, daemon=True)).start()
    return thread


def _trip(site: _Site, number: int) -> float:
    """The seconds from a line that trips a rule to its event."""
    stamp = time.strftime("%d/%b/%Y:%H:%M:%S +0000", time.gmtime())
    with site.log.open("a") as file:
        file.write(f'192.0.2.1 - - [{stamp}] "GET /trip/{number} HTTP/1.1" 418 1 "-" "curl/8"\n')
    start = time.monotonic()
    while (heard := _Hook.heard.get(timeout=60))[0] != f"/trip/{number}":
        pass
    return heard[1] - start


def under_load() -> Iterator[tuple[str, str]]:
    with tempfile.TemporaryDirectory(dir=logs.FOLDER) as folder:
        site, stop, trips = _Site(folder), Event(), 0
        try:
            writer = _repeat(site.keep_writing, 0.02, stop)
            while not site.get("metrics"):
                time.sleep(0.5)
            _repeat(lambda: site.get("metrics"), 15, stop)
            for case, views in (("at five addresses", _VIEWS[:5] * 4), ("each at its own address", _VIEWS)):
                closed, fetches = Event(), list[float]()

                def fetch(view: str, times: list[float] = fetches) -> None:
                    start = time.monotonic()
                    times.append(time.monotonic() - start if site.get(f"?{view}") else float("inf"))

                for place, view in enumerate(views):
                    _repeat(partial(fetch, view), 1, closed, place / _PAGES)
                time.sleep(10)
                fetches.clear()
                before, delays = cpu_seconds(site.process.pid), []
                for _ in range(4):
                    delays.append(_trip(site, trips := trips + 1))
                    time.sleep(max(0, _SECONDS / 4 - delays[-1]))
                closed.set()
                share = (cpu_seconds(site.process.pid) - before) / _SECONDS
                yield (
                    f"20 pages, {case}",
                    f"{share:.0%} of a core; a page takes {percentile(fetches, 95) * 1000:.0f} ms (p95)",
                )
                yield "  from a line to its event", f"{max(delays):.2f} s, the worst of 4"
            stop.set()
            writer.join()
            time.sleep(2)
            counted = site.counted()
            if not counted == json.loads(site.get("report.json"))["totals"]["pv"] == site.written + trips:
                sys.exit("the counts are wrong")
            yield "memory", f"{resident_mib(site.process.pid):,.0f} MiB with {counted:,.0f} requests"
        finally:
            site.process.kill()


def new_keys(lines: int = 2_000_000) -> Iterator[tuple[str, str]]:
    """Every line has a new address and a new URL. Growth over the second half leaves out what is allocated once."""
    with logs.log("unique", lines).open("rb") as source, tempfile.TemporaryDirectory(dir=logs.FOLDER) as folder:
        (log := Path(folder, "access.log")).touch()
        server, written, held = _Server(log), 0, dict[int, float]()
        try:
            for count in (lines // 100, lines // 2, lines):
                with log.open("ab") as file:
                    file.writelines(islice(source, count - written))
                written = count
                while server.counted() < count:
                    if server.process.poll() is not None:
                        sys.exit("serve has stopped")
                    time.sleep(0.5)
                time.sleep(2)
                if not server.get("") or json.loads(server.get("report.json"))["totals"]["uv"] != count:
                    sys.exit("the counts are wrong")
                time.sleep(3)  # for the server to give back what those answers took
                held[count] = resident_mib(server.process.pid)
                yield (
                    f"{count:,} lines",
                    f"{held[count]:,.0f} MiB, peak {resident_mib(server.process.pid, 'VmHWM'):,.0f}",
                )
            for count in (lines // 100, lines // 2):
                growth = (held[lines] - held[count]) * 2**20 / (lines - count)
                yield f"growth after {count:,} lines", f"{growth:,.0f} bytes a line"
        finally:
            server.process.kill()


#: What is clicked, and the address that it leads to. Each is asked for once, so none is answered from a cache.
_CLICKS = {
    "sort by a heading": "sort=p95_ms",
    "more rows": "top=40",
    "chart the UV": "chart=uv",
    "list the requests": "requests=25",
    "another dimension": "by=page,ip,os",
    "split by a second": "by=page+status,ip",
    "a page's row": "where=page=/catalog/1-item",
    "the row of status 500": "where=status=500",
    "  and its requests": "where=status=500&requests=25",
    "a search": "where=/catalog/77",
    "drag over an hour": "since=2025-02-21T10&until=2025-02-21T11",
    "a day": "since=2025-02-21&until=2025-02-22",
    "  and compare it": "since=2025-02-21&until=2025-02-22&compare=1",
    "the row of status 200": "where=status=200",
    "leave out a page": "where=page!=/catalog/1-item",
    "hide bots": "where=bot=false",
    "the visitors' tab": "view=visitors",
    "  a page's row there": "view=visitors&where=page=/catalog/1-item",
    "  a day there": "view=visitors&since=2025-02-21&until=2025-02-22",
    "  a browser's row there": "view=visitors&where=browser=Chrome",
    "  a channel's row there": "view=visitors&where=entry.channel=direct",
    "  an entry page's row there": "view=visitors&where=entry_page=/catalog/1-item",
    "  without bots there": "view=visitors&where=bot=false",
    "  exit pages there": "view=visitors&by=page,exit_page",
    "  the tab again": "view=visitors&top=11",
    "networks, worked out for each address": "by=page,network",
    "query strings, which are kept as text": "by=page,query",
    "next pages": "view=visitors&by=page,next_page",
}


def _append_later_lines(log: Path, live: Path, is_done: Event) -> None:
    """Goes on with a log of three days by repeating its first lines, three days later."""
    with log.open("rb") as source, live.open("ab", buffering=0) as file:
        while not is_done.wait(0.1):
            file.write(b"".join(islice(source, _RATE // 10)).replace(b"[19/Feb/", b"[22/Feb/"))


def clicks(lines: int = 10_000_000) -> Iterator[tuple[str, str]]:
    """The time until the server has answered a click, while 1,000 lines a second arrive and the page refreshes."""
    log, is_done = logs.log("ingress", lines), Event()
    with tempfile.TemporaryDirectory(dir=logs.FOLDER) as folder:
        (live := Path(folder, "access.log")).touch()
        server, writer = _Server(log, str(live)), Thread(target=_append_later_lines, args=(log, live, is_done))
        try:
            while server.counted() < lines:
                if server.process.poll() is not None:
                    sys.exit("serve has stopped")
                time.sleep(0.5)
            writer.start()
            _look_at(server, "", 10)
            for click, query in _CLICKS.items():
                start = time.monotonic()
                page = server.get(f"?{query}", Prefer="return=minimal")
                times = f"{time.monotonic() - start:.2f} s"
                if 'aria-busy="true"' in page:
                    page = server.get(f"?{query}")
                    times += f", and every figure in {time.monotonic() - start:.2f} s"
                yield click, times if page else "no answer in time"
                _look_at(server, query, 1)
            yield "memory", f"{resident_mib(server.process.pid):,.0f} MiB"
        finally:
            is_done.set()
            server.process.kill()


def _look_at(server: _Server, query: str, refreshes: int) -> None:
    for _ in range(refreshes):
        time.sleep(1)
        server.get(f"?{query}")
    time.sleep(0.5)
