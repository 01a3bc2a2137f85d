"""A field that only looks like the client, the size, the duration, the host or the time does not take that role."""

import json
import random
import re
from collections import Counter
from string import Template

import pytest
from layouts import judge, made_up_requests
from support import batch, hit, printed, table

from logtop.errors import InputError


def with_lookalikes(requests):
    chance = random.Random(1)
    for number, request in enumerate(requests):
        millis, (path, _, query) = round(1000 * float(request["request_time"])), request["request_uri"].partition("?")
        yield request | {
            "ms": millis,
            "us": 1000 * millis + chance.randrange(400),
            "part": chance.randrange(3),
            "edge": f"198.51.{100 + number % 2}.{number}",
            "number": 7 * number + 1,
            "uri": path,
            "args": query,
        }


REQUESTS = list(with_lookalikes(made_up_requests(random.Random(4), 160)))
COMMON = '$remote_addr - - [$time_local] "$request" $status $body_bytes_sent'
COMBINED = COMMON + ' "$http_referer" "$http_user_agent"'
PLAIN = "$time_iso8601 $remote_addr $request_method $request_uri $status $body_bytes_sent"
OBJECT = (
    '{"time":"$time_iso8601","ip":"$remote_addr","method":"$request_method","path":"$request_uri","status":$status,'
)


def written(layout, requests=REQUESTS):
    return "".join(Template(layout).substitute(request) + "\n" for request in requests)


def verdict(path, layout, *options):
    return judge(path, re.sub(r"\$[mu]s\b", "$request_time", layout.replace("${", "$")), REQUESTS, *options)


@pytest.mark.quick_cases(3)
@pytest.mark.parametrize(
    "layout",
    [
        COMBINED + " $edge",
        COMBINED.replace("- -", "- $edge"),
        COMBINED + "$request_time",
        "$number:" + COMBINED,
        "$host | " + COMBINED,
        '$remote_addr: [$time_local] "$request" $status',
        "[$time_iso8601][$remote_addr][$host][$request][$status][$body_bytes_sent]",
        '"$http_referer", rt=$request_time, -, "$request", [$time_local], $status, $remote_addr',
        "[$time_local] $remote_addr - - - $host to: $upstream_addr: $request $status request_time $request_time",
        "$time_iso8601 $remote_addr $request_method $uri $args $status $body_bytes_sent",
        '$time_iso8601 $remote_addr "$request" $status header_size=238 body=$body_bytes_sent',
        '$time_iso8601 INFO uvicorn.access $remote_addr:$remote_port - "$request" $status',
        '$time_iso8601 [django.server] main.go:42 "$request" $status $body_bytes_sent',
        "$request_method $request_uri $status $body_bytes_sent - $ms ms $remote_addr $time_iso8601",
        PLAIN + " queue_len=$part",
        PLAIN + " db=${part}ms total=${ms}ms",
        PLAIN.replace("$body_bytes_sent", "${body_bytes_sent}B") + " in ${ms}ms",
        PLAIN + " in $ms ms",
        PLAIN + " ssl_handshake_time=0.00$part",
        PLAIN + " $request_time upstream_response_time=0.00$part",
        '{"host":{"name":"web-1"},"message":"' + PLAIN + '"}',
        OBJECT + '"req":{"bytes":$request_length},"res":{"bytes":$body_bytes_sent}}',
        OBJECT + '"cache":{"status":200,"size":12},"body_size":$body_bytes_sent}',
        OBJECT + '"db":{"duration_ms":$part},"elapsed":"${ms}ms"}',
        OBJECT + '"upstream_response_time":"0.00$part","total_time":$request_time}',
        OBJECT + '"host":"web-$part.example.net","http_host":"$host"}',
        OBJECT + '"host":"10.0.0.$part","originalHost":"$host"}',
        OBJECT + '"service":{"host":"backend.example.net"},"request":{"headers":{"host":"$host"}}}',
        OBJECT + '"latencies":{"request":$ms,"kong":$part}}',
    ],
)
def test_read_in_full(save, layout):
    assert verdict(save(written(layout)), layout) == (set(), set())


@pytest.mark.parametrize(
    ("layout", "title"),
    [
        (COMBINED + " 0.00$part $ms", "duration"),
        (COMBINED + " $ms.000 0.00$part", "duration"),
        (OBJECT + '"request_time":$ms.12}', "duration"),
        (OBJECT + '"upstream_response_time":0.00$part,"duration":$ms}', "duration"),
        ("$time_iso8601 $remote_addr $request_method $uri $status $us", "size"),
        ('192.168.1.5 [$time_local] "$request" $status 10.0.1.$part', "client"),
        (OBJECT + '"content_length":$body_bytes_sent}', "size"),
    ],
)
def test_left_out_with_a_note(save, layout, title):
    report = batch(save(written(layout)))
    assert {"duration": "max_ms", "size": "bytes", "client": "uv"}[title] not in report["totals"]
    assert f"The {title} could not be settled" in " ".join(report["notes"])


def test_the_note_offers_the_field_that_is_called_the_duration(save):
    (note,) = batch(save(written(PLAIN + " duration=$ms.12 view=1.20 db=0.52")))["notes"]
    assert "--field duration_ms=duration_field," in note


@pytest.mark.parametrize(
    ("line", "client"),
    [
        (lambda n: hit(ip="192.168.1.5", more=f" 10.0.1.{n % 3} 0.010"), lambda n: "192.168.1.5"),
        (lambda n: hit(ip="10.0.0.1", more=f' "8.8.8.{n}:5555"'), lambda n: f"8.8.8.{n}"),
        (
            lambda n: hit(ip=f"2001:db8::{n}:{4000 + n}" if n % 7 else f"8.8.8.8:{50_000 + n}"),
            lambda n: f"2001:db8::{n}" if n % 7 else "8.8.8.8",
        ),
        (lambda n: hit(ip=f"{2000 + n % 2}:db8::1"), lambda n: f"{2000 + n % 2}:db8::1"),
    ],
)
def test_the_client(save, line, client):
    report = batch(save("".join(map(line, range(60)))), "--by", "ip", "--top", "0")
    assert dict(table(report, "ip")) == Counter(map(client, range(60)))


@pytest.mark.parametrize(
    "time", ["05/Mar/2024:05:00:00 EST", "2024-03-05 11:00:00 CET", "Tue Mar  5 21:00:00 AEDT 2024"]
)
def test_a_named_zone(save, time):
    assert batch(save(hit(time=time) * 3))["totals"]["first"] == "2024-03-05T10:00:00Z"


def test_a_name_that_several_zones_have_is_not_guessed(save):
    report = batch(save(hit(time="2024-03-05 15:30:00 IST") * 3), "--tz", "Asia/Kolkata")
    assert report["totals"]["first"] == "2024-03-05T10:00:00Z"
    assert "Several zones are called IST" in report["notes"][0]


def test_a_report_is_no_request(save):
    path = save(hit() * 3)
    (path.parent / "report.json").write_text(printed("batch", path, "--output", "json"))
    assert batch(path.parent)["lines"]["read"] == 3


@pytest.mark.parametrize("value", [["/a", "/b"], {"name": "/a"}, [], [7]])
def test_a_list_or_an_object_is_no_page_or_client(save, value):
    lines = [{"ip": "[::1]", "path": "/a", "status": 200}] * 20 + [{"ip": value, "path": value, "status": 200}]
    report = batch(save("".join(json.dumps(line) + "\n" for line in lines)), "--by", "ip,page")
    assert (table(report, "ip"), table(report, "page")) == ([("::1", 20)], [("/a", 20)])


def test_a_start_up_message_is_no_request(save):
    line = '{"time":"2024-03-05T10:00:00Z","event":"config loaded","path":"/etc/app.yml"}\n'
    with pytest.raises(InputError):
        batch(save(line))
    assert batch(save(line.replace("config loaded", "view") * 10))["totals"]["pv"] == 10


MICROS, SECONDS = (rf'LogFormat "%h %l %u %t \"%r\" %>s %b {field}" timed' for field in ("%D", "%T"))
LOG = "CustomLog $log timed"


@pytest.mark.quick_cases(2)
@pytest.mark.parametrize(
    ("directives", "last"),
    [
        ([MICROS, "<VirtualHost *:81>", SECONDS, "</VirtualHost>", "<VirtualHost *:80>", LOG, "</VirtualHost>"], "$us"),
        ([SECONDS, "<VirtualHost *:80>", LOG, MICROS, "</VirtualHost>", SECONDS], "$us"),
        ([SECONDS, LOG, MICROS], "$us"),
        ([MICROS, "<IfDefine NEVER>", SECONDS, "</IfDefine>", LOG], "$us"),
        (["Define ON", "<IfDefine ON>", MICROS, "<IfDefine !ON>", SECONDS, "</IfDefine>", "</IfDefine>", LOG], "$us"),
        ([MICROS, LOG], "$request_time"),
    ],
)
def test_the_log_format_that_apache_has_in_force(save, tmp_path, directives, last):
    path, config = save(written(f"{COMMON} {last}")), tmp_path / "httpd.conf"
    config.write_text("\n".join(directives).replace("$log", str(path)))
    assert verdict(path, f"{COMMON} {last}", "--server-config", config) == (set(), set())


def test_a_variable_of_the_configurations_own_may_be_the_request(save, tmp_path):
    path, config = save(written(COMBINED)), tmp_path / "nginx.conf"
    mapped = COMBINED.replace("$request", "$request_clean")
    config.write_text(f"http {{\nlog_format own '{mapped}';\naccess_log {path} own;\n}}\n")
    assert verdict(path, COMBINED, "--server-config", config) == (set(), set())


def test_the_size_of_a_stock_line_is_believed_whatever_it_is_like(save):
    chance = random.Random(1)
    sizes = [int(chance.lognormvariate(9, 1.5)) for _ in range(200)]
    lines = (hit(f"/{number % 9}", status=200 if number % 8 else 304, size=size) for number, size in enumerate(sizes))
    assert batch(save("".join(lines)))["totals"]["bytes"] == sum(sizes)


def test_the_advice_for_an_unknown_separator_works(save):
    path = save(
        "".join(f"81.2.69.{n}^^GET /p{n % 3} HTTP/1.1^^200^^Mozilla/5.0 (X11; Linux; rv:133.0)\n" for n in range(30))
    )
    with pytest.raises(InputError, match="log_format or LogFormat as --format"):
        batch(path)
    report = batch(path, "--format", "$remote_addr^^$request^^$status^^$http_user_agent")
    assert table(report, "page") == [("/p0", 10), ("/p1", 10), ("/p2", 10)]


def test_columns_of_urls_and_none_of_paths_are_refused_by_name(save):
    sites = ("https://www.search.example/find", "https://news.example/deals", "-", "-", "-")
    lines = (
        f'203.0.113.{n} 0.113 - - "{site}" [shop.example] "{site}" 502 157 170960400{n}.125 "curl/8.5.0"\n'
        for n, site in enumerate(sites)
    )
    with pytest.raises(InputError, match="several of its columns hold URLs"):
        batch(save("".join(lines)))
