"""Columns whose place or name misleads. The values settle each role, or it is left out and said."""

import json
import random
from datetime import UTC, datetime, timedelta
from string import Template

import pytest
from examples import line_of
from layouts import AGENTS
from support import batch, hit, table

from logtop.errors import UsageError

SIZES = {"/": 5300, "/list": 18_400, "/app.js": 88_104, "/logo.png": 3307}


def made_up(count=80):
    chance = random.Random(3)
    for number in range(count):
        when = datetime(2024, 3, 5, 10, tzinfo=UTC) + timedelta(seconds=7 * number)
        page, status, client = chance.choice(list(SIZES)), chance.choice([200] * 8 + [304, 404]), chance.randrange(9)
        ms, east = int(chance.lognormvariate(4, 1.5)) + 1, when + timedelta(hours=8)
        yield {
            "ip": f"203.0.113.{client}", "user_id": 4000 + 37 * client, "page": page, "status": status,
            "request": f"GET {page} HTTP/1.1", "size": {304: 0, 404: 153}.get(status, SIZES[page]),
            "agent": chance.choice(AGENTS[:5]), "headers": "|Accept: */*" * chance.randrange(3),
            "ms": ms, "us": ms * 1000 + 7, "s": f"{ms / 1000:.3f}", "whole_s": ms // 1000,
            "even_ms": 5 + number * 37 % 800,
            "quick_ms": f"{chance.lognormvariate(1, 0.6):.3f}", "tiny_ms": f"{chance.uniform(0.2, 0.9):.3f}",
            "iso": when.isoformat(), "epoch": int(when.timestamp()), "clf": f"{when:%d/%b/%Y:%H:%M:%S %z}",
            "east": f"{east:%Y-%m-%d %H:%M:%S}", "east_ctime": east.ctime(),
            "east_words": f"{east:%a %d %b %Y %H:%M:%S}",
            "made": chance.choice([1532855823, 1632855823]), "machine": f"web0{number % 2}.shop.example",
        }  # fmt: skip


REQUESTS = list(made_up())
RIGHT = {
    "pv": len(REQUESTS),
    "first": "2024-03-05T10:00:00Z",
    "uv": len({each["ip"] for each in REQUESTS}),
    "bytes": sum(each["size"] for each in REQUESTS),
    "max_ms": max(each["ms"] for each in REQUESTS),
}
HEAD = '$ip - - [$clf] "$request" $status'
JSON = '"ip":"$ip","uri":"$page","status":$status'
ATHENA = (
    "time,client_ip,request_processing_time,target_processing_time,response_processing_time,elb_status_code,"
    "target_status_code,received_bytes,sent_bytes,request_url\n"
)
AZURE = '{"time":"$iso","properties":{"clientIP":"$ip","requestUri":"$page","httpStatus":$status,"sentBytes":$size,'


def written(layout):
    header, _, row = layout.rpartition("\n")
    return f"{header}\n".lstrip() + "".join(Template(row).substitute(each) + "\n" for each in REQUESTS)


@pytest.mark.quick_cases(8)
@pytest.mark.parametrize(
    ("layout", "figures"),
    [
        ('{"service":{"created_at":$made},"at":$epoch,' + JSON + "}", "uv"),
        ('{"created_at":"2021-03-01T00:00:00Z","logged":"$iso",' + JSON + "}", "uv"),
        ('{"@timestamp":"$iso","@fields":{"host":"10.0.0.1",' + JSON + "}}", "uv"),
        ("$ip|$east_words +0800|$status|$size|$request|$agent|Host: shop.example$headers", "uv bytes"),
        ("$east\t+0800\t$ip\t$request\t$status\t$size", "uv bytes"),
        ("$ip $east_ctime +08 $request $status $size", "uv bytes"),
        ("$ip $agent $request $status $size $iso", "uv bytes"),
        ("$iso^^$ip^^$request^^$status^^$size", "uv bytes"),
        (HEAD + " $us $size", "uv bytes"),
        (HEAD + ' HIT $size "-" "$agent"', "uv bytes"),
        (HEAD + ' $size "-" "$agent" **$whole_s/$us**', "uv bytes max_ms"),
        (HEAD + ' $size "rt:$s" "urt:-"', "uv bytes max_ms"),
        ('$ip - - [$clf] ($ms ms) "$request" $status $size', "uv bytes max_ms"),
        ('shop.example "ProxyBy: $ip" [$clf] "$request" $status $size', "uv bytes"),
        ('[$clf] client=- peer_addr=$ip "$request" $status $size', "uv bytes"),
        ('[$clf] $ip:0 - "$request" $status', "uv"),
        ('{"time":"$iso","origin":"$ip","uri":"$page","status":$status,"b":$size}', "uv bytes"),
        ("time,ip,client,url,status\n$iso,10.0.0.1,$ip,$page,$status", "uv"),
        ("time,ip,client,url,status\n$iso,$ip,10.0.0.1,$page,$status", "uv"),
        (ATHENA + "$iso,$ip,0.0,$s,2.1E-5,$status,$status,90,$size,https://shop.example:443$page", "uv bytes max_ms"),
        (AZURE + '"instanceId":"a","timeTaken":$ms}}', "uv bytes max_ms"),
        (AZURE + '"instanceId":"a","timeTaken":$s},"listenerName":"https"}', "uv bytes max_ms"),
    ],
)
def test_the_values_settle_it(save, layout, figures):
    report = batch(save(written(layout)), "--by", "page")
    assert {key for key, _ in table(report, "page")} == SIZES.keys()
    found = {name: value for name, value in report["totals"].items() if name in RIGHT}
    assert found == {name: RIGHT[name] for name in ("pv", "first", *figures.split())}


@pytest.mark.parametrize(
    ("layout", "figure", "word"),
    [
        (HEAD + ' $ms "-" "$agent"', "bytes", "size"),
        (HEAD + ' $us "-" "$agent"', "bytes", "size"),
        (HEAD + ' $user_id "-" "$agent"', "bytes", "size"),
        ("$iso $ip GET $page $status $ms", "bytes", "size"),
        ('$ip [$clf] "$request" 200 $us', "bytes", "size"),
        ("$iso $ip GET $page 200 $even_ms", "bytes", "size"),
        (HEAD + ' $size "-" "$agent" $quick_ms', "max_ms", "duration"),
        ('{"request_time":$tiny_ms,' + JSON + "}", "max_ms", "duration"),
        (HEAD + " $size rt: $s msec", "max_ms", "duration"),
    ],
)
def test_what_the_values_disprove_is_left_out_and_said(save, layout, figure, word):
    report = batch(save(written(layout)))
    assert figure not in report["totals"]
    assert any(note.startswith(f"The {word} could not be settled") for note in report["notes"])


@pytest.mark.parametrize(
    "layout",
    [
        "$machine " + HEAD + " $size",
        HEAD + ' $size "https://www.shop.example/list" "$agent" zeus.shop.example',
        '{"host":"ip-10-0-0-1",' + JSON + "}",
    ],
)
def test_a_machine_is_not_the_host(save, layout):
    with pytest.raises(UsageError, match="no 'host'"):
        batch(save(written(layout)), "--by", "host")


def test_a_numbered_name_that_links_lead_to_is_the_host(save):
    path = save(written("web2.shop.example " + HEAD + ' $size "https://web2.shop.example/" "$agent"'))
    assert table(batch(path, "--by", "host"), "host") == [("web2.shop.example", len(REQUESTS))]


def test_a_stage_that_was_never_reached_leaves_no_duration(save):
    rows = (f"2024-03-05T10:00:00Z,192.0.2.1,{stages},200,-,90,7,/a\n" for stages in ["0.1,0.2,0.3", "0.9,-1,-1"] * 2)
    totals = batch(save(ATHENA + "".join(rows)))["totals"]
    assert (totals["p50_ms"], totals["max_ms"]) == (600, 600)


def test_one_dash_costs_the_other_lines_no_duration(save):
    assert batch(save(hit(more=" 0.020") * 12 + hit(more=" -")))["totals"]["max_ms"] == 20


def test_one_odd_line_gives_no_percentiles(save):
    totals = batch(save(hit(more=" 7") * 40 + hit(more=' "-" - 9.000')))["totals"]
    assert totals["pv"] == 41 and "p95_ms" not in totals


@pytest.mark.parametrize("rare", [{"order_value": 100}, {}])
def test_a_named_field_is_never_replaced(save, rare):
    usual = line_of(uri="/a", status=200, body_bytes_sent=500) * 3000
    path = save(usual + line_of(uri="/a", status=200, body_bytes_sent=500, **rare) + usual)
    assert batch(path, "--field", "bytes=order_value")["totals"].get("bytes") == rare.get("order_value")


@pytest.mark.parametrize(
    "text", [hit(), "ip,url,status,bytes\n192.0.2.1,/a,200,500\n", json.dumps({"uri": "/a", "size": 5})]
)
def test_nor_in_a_log_that_cannot_have_it(save, text):
    assert not batch(save(text), "--field", "bytes=order_value")["totals"].get("bytes")


def dynamic(layout, value, count=120):
    """Pages that differ each time they are sent, so that the sample has nothing against any number as their size."""
    chance, fixed = random.Random(5), {"clf": "05/Mar/2024:10:00:00 +0000", "zulu": "2024-03-05T10:00:00.250Z"}
    lines = []
    for number in range(count):
        client, request = chance.randrange(9), f"GET /{chance.choice('abc')} HTTP/1.1"
        own = {"ip": f"203.0.113.{client}", "request": request, "value": value(chance, number, client)}
        lines.append((Template(layout).substitute(fixed | own, status=200) + "\n", own["value"]))
    return "".join(line for line, _ in lines), [each for _, each in lines]


PLAIN = "$zulu $ip $request $status $value"
NO_SIZES = {
    "milliseconds": lambda chance, *_: int(chance.lognormvariate(4, 1.2)),
    "a few milliseconds": lambda chance, *_: chance.randrange(6),
    "microseconds": lambda chance, *_: int(chance.lognormvariate(10, 1.2)),
    "steady microseconds": lambda chance, *_: int(chance.lognormvariate(9, 0.3)),
    "a counter": lambda chance, number, _: 5000 + number,
    "a user's id": lambda chance, _, client: 17 + 1337 * client,
    "a random id": lambda chance, *_: chance.randrange(100_000, 999_999),
    "a random id of any length": lambda chance, *_: chance.randrange(10**6),
}


@pytest.mark.parametrize("name", NO_SIZES)
def test_outside_the_common_format_a_place_does_not_make_a_size(save, name):
    report = batch(save(dynamic(PLAIN, NO_SIZES[name])[0]))
    assert "bytes" not in report["totals"] and "--field bytes=" in report["notes"][0]


@pytest.mark.quick_cases(3)
@pytest.mark.parametrize("count", [12, 40, 200])
@pytest.mark.parametrize(
    ("layout", "value"),
    [
        (PLAIN, lambda chance, *_: chance.randrange(90_000)),
        (PLAIN, lambda chance, *_: int(chance.random() ** 4 * 400_000) + 120),
        (PLAIN + " 0.012", NO_SIZES["microseconds"]),
        (HEAD + " $value", NO_SIZES["milliseconds"]),
        (HEAD + ' $value "-" "curl/8.5.0"', NO_SIZES["microseconds"]),
        (HEAD + " $value TLSv1.3", NO_SIZES["milliseconds"]),
        (HEAD + ' $value shop.example "-" "curl/8.5.0"', NO_SIZES["steady microseconds"]),
        ('$ip [$clf] "$request" $status $value "-" "curl/8.5.0"', NO_SIZES["microseconds"]),
    ],
)
def test_sizes_that_nothing_proves(save, layout, value, count):
    text, sizes = dynamic(layout, value, count)
    assert batch(save(text))["totals"]["bytes"] == sum(sizes)


@pytest.mark.parametrize(("refusal", "is_a_size"), [(27, True), (1, False)])
def test_an_apis_small_sizes_are_known_by_its_stock_refusal(save, refusal, is_a_size):
    text, sizes = dynamic(PLAIN, lambda chance, *_: int(chance.lognormvariate(6, 0.9)))
    text += "".join(f"2024-03-05T10:00:00.250Z 203.0.113.{n} GET /x{n} HTTP/1.1 404 {refusal}\n" for n in range(6))
    assert batch(save(text))["totals"].get("bytes") == (sum(sizes) + 6 * refusal if is_a_size else None)


@pytest.mark.parametrize("is_swapped", [False, True])
def test_a_stock_refusal_overrules_the_place_after_the_status(save, is_swapped):
    chance = random.Random(1)
    answers = [(200, chance.randrange(40, 900)) for _ in range(100)]
    answers += [(404, 22)] * 6
    text = ""
    for number, (status, size) in enumerate(answers):
        ms = int(chance.lognormvariate(3.5, 1))
        numbers = f"{ms} {size}" if is_swapped else f"{size} {ms}"
        text += f'192.0.2.1 - - [05/Mar/2024:10:00:00 +0000] "GET /x{number} HTTP/1.1" {status} {numbers}\n'
    assert batch(save(text))["totals"].get("bytes") == (None if is_swapped else sum(size for _, size in answers))


def test_milliseconds_and_a_size_in_either_order_are_left_out(save):
    def both(chance, *_):
        return f"{int(chance.lognormvariate(5.3, 0.5))} {int(chance.lognormvariate(10, 0.4))}"

    report = batch(save(dynamic(PLAIN, both)[0]))
    assert "bytes" not in report["totals"] and "--field bytes=" in " ".join(report["notes"])


@pytest.mark.parametrize(
    ("layout", "values", "count", "max_ms"),
    [
        (HEAD + " 512 $value", "1.250 2.481 3.107", 60, None),
        (HEAD + " 512 $value", "1.250 2.481 3.107", 3, None),
        ("$zulu $ip $request $status 512 $value", "0.412 0.655", 2, None),
        ("$zulu $ip $request $status 512 $value", " ".join(f"0.0{n}" for n in range(30, 90)), 60, None),
        ("$zulu $ip $request $status 512 $value", "0.004 0.655", 2, 655),
        (HEAD + " 512 $value", "2.481", 1, 2481),
        (HEAD + " 512 $value", "0.120 1.530 3.107", 3, 3107),
        (HEAD + " 512 $value", "0.000 0.001", 60, 1),
        ("2024-03-05T10:00:00+01:00 $ip $request $status 512 $value", "0.412 0.655", 2, 655),
        ('$ip "$request" $status 512 $value', "0.412 0.655", 2, 655),
    ],
)
def test_three_decimals_are_seconds_only_with_more_evidence(save, layout, values, count, max_ms):
    cycle = values.split()
    report = batch(save(dynamic(layout, lambda _, number, client: cycle[number % len(cycle)], count)[0]))
    assert report["totals"].get("max_ms") == max_ms
    assert max_ms or "--field duration_ms=" in report["notes"][0]


@pytest.mark.parametrize(
    ("header", "timed", "untimed"),
    [
        ("", line_of(uri="/a", status=200, duration_ms=9000), line_of(uri="/a", status=200)),
        ("url,status,duration_ms\n", "/a,200,9000\n", "/a,200,\n"),
        ("", hit(more=" rt=9.000"), hit(more=" rt=-")),
    ],
)
def test_a_few_durations_are_not_the_percentiles_of_all(save, header, timed, untimed):
    path = save(header + timed + untimed * 40 + timed.replace("/a", "/b"))
    report = batch(path, "--by", "page")
    assert report["totals"]["p95_ms"] is None and "only 2 of the 42 requests" in report["notes"][0]
    assert table(report, "page", "p50_ms", "max_ms") == [("/a", None, 9000), ("/b", 9000, 9000)]
    assert batch(path, "--where", "duration_ms>=0")["totals"]["p95_ms"] == 9000

    report = batch(save(header + (timed + untimed * 3) * 10))
    assert report["totals"]["p95_ms"] == 9000 and "of those alone" in report["notes"][0]


@pytest.mark.parametrize("zone", ["+0800 CST", "+0800 +08"])
@pytest.mark.parametrize(
    "layout",
    [
        '{"time":"$east.123456789 ZONE m=+$s",' + JSON + "}",
        "time,ip,url,status\n$east ZONE m=+$s,$ip,$page,$status",
        '$east.123456789 ZONE m=+$s $ip "$request" $status $size',
        '$ip - - [$east.5 ZONE m=+$s] "$request" $status $size',
        'time="$east.5 ZONE m=+$s" ip=$ip method=GET path=$page status=$status',
    ],
)
def test_a_time_as_go_prints_it(save, layout, zone):
    report = batch(save(written(layout.replace("ZONE", zone))))
    assert report["totals"]["first"] == RIGHT["first"] and "max_ms" not in report["totals"] and "notes" not in report
