"""What `logtop serve` answers, and to whom."""

import re
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

import pytest
from serving import TOKEN, Served, lately
from support import SAMPLES, append, batch, command, wait_until


@pytest.fixture(scope="module")
def sample():
    served = Served(SAMPLES / "access.log")
    yield served.reaches(len((SAMPLES / "access.log").read_text().splitlines()))
    assert served.stop() == 0


@pytest.mark.parametrize("path", ["/", "/report.json", "/metrics", "/nope", "/healthz/../metrics"])
def test_nothing_without_the_token(sample, path):
    for headers in (
        {},
        {"Authorization": f"Bearer {TOKEN}x"},
        {"Authorization": "Bearer é"},
        {"Cookie": f"logtop={TOKEN}"},
    ):
        status, text, _ = sample.get(f"{path}?token=wrong", headers)
        assert (status, "/login" in text, "access.log" in text) == (401, False, False)
    assert sample.get("/healthz", {})[:2] == (200, "ok\n")


def test_the_token_is_traded_for_a_cookie_and_leaves_the_address(sample):
    status, _, headers = sample.get(f"/?where=status%3D5xx&token={TOKEN}", {})
    cookie = headers["Set-Cookie"]
    assert (status, headers["Location"], "HttpOnly" in cookie, TOKEN in cookie) == (
        303,
        "?where=status%3D5xx",
        True,
        False,
    )
    status, _, headers = sample.get("/", {"Cookie": cookie.partition(";")[0]})
    assert status == 200 and "unsafe" not in headers["Content-Security-Policy"]
    assert sample.get("/", method="POST", data=b"x")[0] == 405


@pytest.mark.quick_cases(3)
@pytest.mark.parametrize(
    "query",
    [
        "by=page",
        "where=status%3D5xx&by=route,ip&top=3&sort=uv",
        "by=route+status&measures=error_pct,pv",
        "by=page&per=day&top=2&where=bot%3Dfalse&where=static%3Dfalse",
        "by=entry_page&measures=visits,bounce_pct",
        "by=hour&since=2024-03&until=2100-01-01",
    ],
)
def test_the_json_is_that_of_batch(sample, query):
    pairs = (pair.replace("%3D", "=").split("=", 1) for pair in query.split("&"))
    assert sample.report(query) == batch(
        SAMPLES / "access.log", *(word for name, value in pairs for word in (f"--{name}", value))
    )


@pytest.mark.parametrize(
    "query",
    ["where=page~(", "by=nope", "top=-1", "top=99999", "sort=x", "since=soon", "names=page%3D/etc/passwd",
     "config=/etc/passwd", "by=_visit", "by=@1/0", "per=minute", "measures=up", "where=cookie%3Dx",
     "by=page+ip+agent+method", "where=%ff%00"],
)  # fmt: skip
def test_a_bad_question_is_refused_in_words(sample, query):
    assert (sample.get(f"/?{query}")[0], sample.get(f"/report.json?{query}")[0]) == (400, 400)
    assert "internal" not in sample.report(query)["error"]


def test_many_at_once_are_all_answered(sample):
    pages = [row["key"] for row in sample.report("by=page&top=40")["tables"]["page"]]
    with ThreadPoolExecutor(20) as pool:
        totals = list(
            pool.map(lambda page: sample.report(f"by=ip&where={quote(f'page=={page}')}")["totals"]["pv"], pages)
        )
    assert totals == [row["pv"] for row in sample.report("by=page&top=40")["tables"]["page"]]


def test_masked_keys_cannot_be_spelled_out(save, serve):
    served = serve(
        save(lately(3, ip="203.0.113.66")), "--anonymize", "--labels", "ip", "--alert", "pv>1 over 1m per ip"
    ).reaches(3)
    assert served.report("where=ip%3D203.0.113.0")["totals"]["pv"] == 3
    for guess in ("ip=203.0.113.66", "ip~6$", "ip=203.0.113.64/30", "ip>203.0.113.5"):
        assert served.get(f"/report.json?where={quote(guess)}")[0] == 400
    assert wait_until(lambda: served.report()["alerts"])
    assert not any("113.66" in served.get(path)[1] for path in ("/", "/report.json", "/metrics"))


@pytest.mark.thorough
def test_a_missing_log_is_unhealthy_and_an_event_until_it_is_back(save, serve, hook):
    served = serve(log := save(lately()), "--alert", "pv>9 over 1m", "--notify", hook.url, token="")
    assert served.get(served.link.removeprefix(served.url), {})[0] == 303
    log.unlink()
    assert hook.hears(1)[0]["rule"] == "input" and served.get("/healthz")[0] == 503
    log.write_text(lately())
    assert hook.hears(2)[1]["state"] == "resolved" and served.get("/healthz")[0] == 200


@pytest.mark.thorough
def test_sigterm_stores_the_last_lines(save, serve, tmp_path):
    served = serve(log := save(lately(2)), "--store", tmp_path / "store").reaches(2)
    append(log, lately(5))
    assert served.stop() == 0 and batch("--store", tmp_path / "store")["totals"]["pv"] == 7


@pytest.mark.thorough
def test_a_restart_with_a_store_adds_nothing_to_a_rate(save, serve, tmp_path):
    log = save(lately(5))
    batch(log, "--store", tmp_path / "store")
    append(log, lately(2))
    served = serve(log, "--store", tmp_path / "store", "--keep", "1h").reaches(7)
    assert sum(served.metric("logtop_requests_total").values()) == 2


@pytest.mark.thorough
def test_it_outlives_its_pipe(serve):
    served = serve("-", stdin=subprocess.PIPE)
    served.process.stdin.write(lately(4).encode())
    served.process.stdin.close()
    assert served.reaches(4) and wait_until(lambda: served.get("/healthz")[0] == 503)


@pytest.mark.thorough
def test_counters_never_fall_and_stay_within_their_cap(save, serve):
    log = save(
        "".join(lately(1, f"/{number}", ago=2, status=200 + number % 9, more=" rt=0.020") for number in range(900))
    )
    served = serve(log, "--labels", "page,method", "--keep", "4s").reaches(900)
    before = served.metric("logtop_requests_total")
    assert wait_until(
        lambda: (
            append(log, lately(1, "/new", status=502, more=" rt=0.5"))
            or time.sleep(0.3)
            or served.report()["lines"]["filtered"] >= 900
        )
    )
    read = served.report()["lines"]["read"]
    after = served.metric("logtop_requests_total")
    assert (
        sum(before.values()) == 900
        and len(after) <= 500
        and all(after[labels] >= count for labels, count in before.items())
    )
    errors = sum(count for labels, count in after.items() if 'status="502"' in labels)
    assert sum(after.values()) >= read and errors >= read - 900
    quick = [
        count
        for labels, count in served.metric("logtop_request_duration_seconds_bucket").items()
        if '"0.025"' in labels
    ]
    assert sum(quick) == 900 and served.metric("logtop_lines_total")['outcome="counted"'] >= read


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize(
    ("options", "status", "told"),
    [
        (["--labels", "nope"], 2, "unknown field"),
        (["--labels", "minute"], 2, "cannot be a label"),
        (["--listen", "x"], 2, "HOST:PORT"),
        (["--alert", "p95_ms>5 over 1m"], 2, "p95_ms"),
        (["--alert", "pv>5 over 2h", "--keep", "1h"], 2, "further back"),
    ],
)
def test_what_cannot_work_ends_it(save, options, status, told):
    done = command("serve", save(lately()), *options, env={"LOGTOP_LISTEN": "127.0.0.1:0"})
    assert done.returncode == status and re.search(told, done.stderr)
