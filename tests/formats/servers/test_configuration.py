"""Real servers write layouts that logtop was not told, or that it must find in their configuration."""

import json
import random
import subprocess

import pytest
from layouts import AGENTS, PAGES, REFERRERS, judge, random_layout
from support import LOGTOP, batch, command, free_ports, hit, printed, table, wait_until

KNOWN = "remote_addr request_uri status request_method host http_user_agent http_referer body_bytes_sent"
KNOWN += " request_time time_iso8601"


@pytest.mark.thorough
def test_random_layouts_as_nginx_writes_them(server):
    chance, backend = random.Random(7), free_ports(1)[0]
    layouts = [random_layout(chance) for _ in range(40)] + ["\t".join(f"${name}" for name in KNOWN.split())]
    for page, size in PAGES.items():
        (file := server.folder / "www" / (page[1:] or "index.html")).parent.mkdir(parents=True, exist_ok=True)
        file.write_text("x" * size)
    formats = "".join(f"log_format f{number} '{layout}';\n" for number, layout in enumerate(layouts))
    logs = "".join(f"access_log {server.folder}/{number}.log f{number};\n" for number in range(len(layouts)))
    server.nginx(
        more=f"{formats} server {{ listen 127.0.0.1:{backend}; access_log off; root {server.folder}/www; }}",
        answers=f"{logs} location / {{ proxy_pass http://127.0.0.1:{backend}; }} location /old {{ return 304; }}",
    )
    for _ in range(200):
        sent = {"User-Agent": chance.choice(AGENTS), "Referer": chance.choice(REFERRERS)}
        headers = [f"{name}: {value}".encode() for name, value in sent.items() if value != "-"]
        page = chance.choice([*PAGES, *PAGES, "/old", "/missing"])
        server.send(f"GET {page} HTTP/1.1".encode(), *headers, client=f"127.0.0.{chance.randrange(2, 30)}")
    truth = server.folder / f"{len(layouts) - 1}.log"
    assert wait_until(lambda: truth.read_text().count("\n") == 200)
    requests = [dict(zip(KNOWN.split(), line.split("\t"), strict=True)) for line in truth.read_text().splitlines()]
    verdicts = [
        (layout, *judge(server.folder / f"{number}.log", layout, requests)) for number, layout in enumerate(layouts)
    ]
    assert [(layout, wrong) for layout, _, wrong in verdicts if wrong] == []
    assert len(partial := [(layout, missing) for layout, missing, _ in verdicts if missing]) <= 2, partial


def first_report(*arguments):
    with subprocess.Popen([LOGTOP, "watch", "--output", "json", *arguments], stdout=subprocess.PIPE) as watch:
        report = json.loads(watch.stdout.readline())
        watch.terminate()
    return report


def test_nginxs_logs_and_names_are_found_through_includes(server):
    (server.folder / "conf.d").mkdir()
    (server.folder / "conf.d/formats.conf").write_text(
        "log_format custom escape=default '$remote_addr [$time_local] \"$request\" '  # more below\n"
        "    '$status $connection_requests\\t$body_bytes_sent';"
    )
    server.nginx("include conf.d/*.conf;")
    server.send(b"GET /a HTTP/1.1")
    assert wait_until(server.log.read_text)
    options = ["--server-config", server.folder / "conf", "--by", "connection_requests"]
    for report in (first_report(*options), batch(server.log, *options)):
        assert table(report, "connection_requests", "pv", "bytes") == [("1", 1, 5)]
    assert f"by {server.folder}/conf" in printed("formats", server.log.rename(f"{server.log}.1"), *options[:2])
    server.log.write_text(hit(more=" host=other"))  # from before the format was changed
    assert table(batch(server.log, *options[:2], "--by", "host"), "host") == [("other", 1)]


@pytest.mark.thorough
def test_apaches_too(server):
    (server.folder / "formats.conf").write_text('LogFormat "%h %l %u %t \\"%r\\" \\\n%>s %b %D" ${name}\n')
    server.apache("Define name custom\nIncludeOptional format*.conf")
    server.send(b"GET /a HTTP/1.1")
    assert wait_until(server.log.read_text)
    report = first_report("--server-config", server.folder / "conf")
    assert table(report, "page") == [("/a", 1)] and "max_ms" in report["totals"]


def test_with_nothing_found_there_is_the_help_or_the_reason(save):
    assert "Commands:" in command().stderr
    done = command("watch", "--output", "json", "--server-config", save("http {\n  access_log off;\n}\n", "nginx.conf"))
    assert done.returncode == 1 and "names no access log" in done.stderr
