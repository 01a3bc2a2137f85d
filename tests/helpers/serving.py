"""Long-running commands, and a webhook that hears their events. All on 127.0.0.1."""

import json
import os
import re
import subprocess
import tempfile
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.error import HTTPError
from urllib.request import HTTPRedirectHandler, ProxyHandler, Request, build_opener

from support import FIREFOX, LOGTOP, hit, stamp, wait_until

TOKEN = "a-token-for-tests"


def lately(count=1, page="/a", ago=0, **more):
    return hit(page, time=stamp(time.time() - ago), agent=FIREFOX, **more) * count


class Hook(ThreadingHTTPServer):
    """Answers with each of `statuses` first, and always with `headers` and `answer`."""

    def __init__(self):
        class Handler(BaseHTTPRequestHandler):
            def do_POST(handler):
                body = json.loads(handler.rfile.read(int(handler.headers["Content-Length"])))
                status = self.statuses.pop(0) if self.statuses else 200
                self.events += [body] if status == 200 else []
                self.paths.append(handler.path)
                handler.send_response(status)
                for name, value in self.headers.items():
                    handler.send_header(name, value)
                handler.end_headers()
                handler.wfile.write(self.answer.encode())

            def log_message(handler, *arguments):
                pass

        super().__init__(("127.0.0.1", 0), Handler)
        self.events, self.statuses, self.url = [], [], f"http://127.0.0.1:{self.server_port}/s3cret"
        self.paths, self.headers, self.answer = [], {}, ""
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def hears(self, count):
        assert wait_until(lambda: len(self.events) >= count, 60), self.events
        return self.events


class _NoRedirects(HTTPRedirectHandler):
    def redirect_request(self, *arguments):
        return None


class Served:
    def __init__(self, *arguments, token=TOKEN, **more):
        self._told = tempfile.TemporaryFile()  # noqa: SIM115 - lives as long as the process
        self.process = subprocess.Popen(
            [LOGTOP, "serve", *map(str, arguments), "--listen", "127.0.0.1:0"],
            env=os.environ | {"LOGTOP_TOKEN": token, "no_proxy": "127.0.0.1"},
            stderr=self._told,
            **more,
        )
        found = wait_until(lambda: re.search(r"serving on (http://[\d.:]+)(\S+)\n", self.told), 60)
        assert found, self.told
        self.url, self.link = found[1], found[1] + found[2]

    @property
    def told(self):
        return os.pread(self._told.fileno(), 1 << 20, 0).decode()

    def get(self, path, headers=None, **more):
        """Its status, text and headers."""
        request = Request(
            self.url + path, headers={"Authorization": f"Bearer {TOKEN}"} if headers is None else headers, **more
        )
        try:
            reply = build_opener(ProxyHandler({}), _NoRedirects()).open(request, timeout=60)
        except HTTPError as refusal:
            reply = refusal
        with reply:
            return reply.status, reply.read().decode(), reply.headers

    def report(self, query=""):
        return json.loads(self.get(f"/report.json?{query}")[1])

    def reaches(self, lines):
        assert wait_until(lambda: self.report()["lines"]["read"] == lines and self.get("/metrics")[0] == 200, 60)
        return self

    def metric(self, name):
        """By its labels."""
        return {
            labels: float(value)
            for labels, value in re.findall(rf"(?m)^{name}(?:\{{(.*)\}})? (\S+)$", self.get("/metrics")[1])
        }

    def stop(self):
        self.process.terminate()
        status = self.process.wait(60)
        assert "Traceback" not in self.told
        return status


class Watched:
    """`logtop watch --output json`."""

    def __init__(self, *arguments, interval=0.2, **more):
        self._output, self._told = tempfile.TemporaryFile(), tempfile.TemporaryFile()  # noqa: SIM115
        words = [LOGTOP, "watch", *map(str, arguments), "--output", "json", "--interval", str(interval)]
        self.process = subprocess.Popen(words, stdout=self._output, stderr=self._told, **more)

    @property
    def told(self):
        return os.pread(self._told.fileno(), 1 << 20, 0).decode()

    @property
    def report(self):
        size = os.fstat(self._output.fileno()).st_size
        lines = os.pread(self._output.fileno(), 1 << 18, max(0, size - (1 << 18))).split(b"\n")[:-1]
        return json.loads(lines[-1]) if lines else {"totals": {}, "tables": {}}

    def shows(self, holds):
        """Waits for a report of which something holds, and returns it."""
        report = wait_until(lambda: holds(report := self.report) and report, 60)
        assert report, (self.report, self.told)
        return report

    def notes(self, text):
        return self.shows(lambda report: any(text in note for note in report.get("notes", ())))

    def reaches(self, count):
        return self.shows(lambda report: report["totals"].get("pv") == count)

    def stop(self):
        """Its last report."""
        self.process.terminate()
        assert self.process.wait(60) == 0, self.told
        assert "Traceback" not in self.told
        return self.report
