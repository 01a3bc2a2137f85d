"""Layouts that have no name are read by their values, and what cannot be settled is left out."""

import json
import random
import re
import shlex

import pytest
from layouts import judge, made_up_requests, trial, write_in
from support import batch, hit, printed, table

from logtop.errors import InputError

REQUESTS = list(made_up_requests(random.Random(4), 120))
COMMON = '$remote_addr - $remote_user [$time_local] "$request" $status $body_bytes_sent'
COMBINED = COMMON + ' "$http_referer" "$http_user_agent"'


@pytest.mark.thorough
@pytest.mark.parametrize("lines", [200, 3])
def test_random_layouts(tmp_path, lines):
    trials = [trial(tmp_path, seed, lines) for seed in range(60)]
    assert [(layout, wrong) for layout, _, wrong in trials if wrong] == []
    assert lines < 200 or sum(not missing for _, missing, _ in trials) >= 57


@pytest.mark.quick_cases(3)
@pytest.mark.parametrize(
    "layout",
    [
        COMMON + ' "$http_user_agent" "$http_referer"',
        COMBINED.replace("$body_bytes_sent", "$request_length") + " $body_bytes_sent",
        COMBINED.replace("$remote_addr", "$server_addr") + " $remote_addr",
        COMBINED + " $msec $upstream_response_time $request_time",
        "$hostname " + COMBINED,
        "$time_iso8601 $remote_addr $request_method $host$request_uri $status $body_bytes_sent $request_time",
        "$time_iso8601 $remote_addr $request $status $http_user_agent $body_bytes_sent",
        '$time_iso8601,$remote_addr,"$request",$status,$body_bytes_sent,"$http_user_agent"',
        "$time_iso8601;$remote_addr;$request_method;$request_uri;$status;$body_bytes_sent",
        "at=$time_iso8601, from=$remote_addr, verb=$request_method, to=$request_uri, code=$status, b=$body_bytes_sent",
        "[$time_local] [client $remote_addr] [$status] [$request] ($request_time) sent=$body_bytes_sent",
    ],
)
def test_layouts_that_positions_would_misread(save, layout):
    assert judge(save(write_in(layout, REQUESTS)), layout, REQUESTS) == (set(), set())


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize("seed", range(12))
def test_the_layout_that_is_shown_gives_the_same_report(tmp_path, seed):
    trial(tmp_path, seed, 60)
    path = tmp_path / f"{seed}-60.log"
    options = shlex.split(next(line for line in printed("formats", path).splitlines() if line.startswith("  --")))
    inferred, pasted = (batch(path, "--top", "0", *given) for given in ([], options))
    assert (pasted["totals"], pasted["tables"]) == (inferred["totals"], inferred["tables"])


def test_a_requests_length_is_no_size_and_an_epoch_no_duration(save):
    layout = '$remote_addr [$time_local] "$request" $status $request_length "$http_user_agent" $msec'
    assert batch(save(write_in(layout, REQUESTS)))["totals"].keys() == {"pv", "uv", "first", "last"}


def test_the_advice_for_an_unsettled_role_works(save):
    path = save("".join(hit(size=size, more=f" {micros}") for size, micros in [(900, 4000), (70_000, 81_000)] * 9))
    report = batch(path)
    assert "max_ms" not in report["totals"]
    assert batch(path, *re.search(r"--field \S+\w", report["notes"][0])[0].split())["totals"]["max_ms"] == 81


def test_the_advice_of_a_refusal_works(save):
    path = save(
        "".join(f"192.0.2.1|2024-03-05T10:00:00Z|200|https://a.example/{n}|https://b.example/{n}\n" for n in "xyz")
    )
    with pytest.raises(InputError, match=r"column_4.*column_5.*--field page=NAME"):
        batch(path)
    assert table(batch(path, "--field", "page=column_5", "--by", "host"), "host") == [("b.example", 3)]


def test_an_impossible_value_is_unknown(save):
    report = batch(save(hit(more=" rt=0.100") * 30 + hit(more=" rt=1709632800.250")))
    assert (report["totals"]["pv"], report["totals"]["max_ms"]) == (31, 100)
    assert "duration could not be read in 1 " in report["notes"][0]


def test_a_column_with_no_role_is_a_dimension(save):
    path = save(hit(more=" blue") * 20 + hit(more=" green"))
    assert table(batch(path, "--by", "text_10"), "text_10") == [("blue", 20), ("green", 1)]
    assert table(batch(path, "--field", "host=text_10", "--by", "host"), "host") == [("blue", 20), ("green", 1)]


def test_an_upstream_is_charged_with_its_retries(save):
    tails = [" 10.0.0.8:80 200", " 10.0.0.9:80, 10.0.0.8:80 502, 200", " 10.0.0.9:80 : 10.0.0.19:80 504 : 200"]
    path = save("".join(hit(more=tail) for tail in tails * 10))
    filters = [
        "upstream_addr=10.0.0.9:80",
        "upstream_addr!=10.0.0.9:80",
        "upstream_addr==10.0.0.8:80",
        "upstream_status=5xx",
    ]
    assert [batch(path, "--where", where)["totals"]["pv"] for where in filters] == [20, 10, 10, 20]


@pytest.mark.parametrize("header", ["时间,客户端IP,页面,状态码,耗时(ms)", "何时,何人,何处,状态,响应时间(毫秒)"])
def test_headers_are_held_against_their_values(save, header):
    rows = "".join(f"2024-03-05T10:00:00Z,192.0.2.{n},/a,200,{n}\n" for n in range(1, 21))
    assert table(batch(save(f"{header}\n{rows}"), "--by", "page"), "page", "uv", "max_ms") == [("/a", 20, 20)]


@pytest.mark.parametrize(
    ("more", "expected"),
    [
        ({"request_time": 250}, {"max_ms": None}),
        ({"request_time": "2024-03-05T10:00:00Z"}, {"first": "2024-03-05T10:00:00Z", "max_ms": None}),
        ({"size": 1709632800000}, {"bytes": None}),
        ({"host": "10.0.0.2"}, {"uv": None}),
        ({"elapsedMs": 250}, {"max_ms": 250}),
    ],
)
def test_keys_are_held_against_their_values(save, more, expected):
    totals = batch(save((json.dumps({"path": "/a", "status": 200, **more}) + "\n") * 20))["totals"]
    assert {name: totals.get(name) for name in expected} == expected


@pytest.mark.parametrize(
    "tail", [' "{}" rt=0.010 host=shop', " xff={} rt=0.010 host=shop", " lang={} rt=0.010 host=shop"]
)
def test_what_a_client_sends_cannot_forge_a_field(save, tail):
    text = hit(more=tail.format("-")) * 50 + hit(more=tail.format("x rt=86400.000 host=forged y"))
    assert table(batch(save(text), "--by", "host"), "host", "pv", "max_ms") == [("shop", 51, 10)]


def test_nor_can_a_user_name(save):
    text = hit() * 50 + hit().replace("- - ", "- x 6.6.6.6 86400.000 forged.example ")
    assert (
        batch(save(text))["totals"].items() >= {"pv": 51, "uv": 1}.items()
        and "max_ms" not in batch(save(text))["totals"]
    )


@pytest.mark.quick_cases(2)
@pytest.mark.parametrize("layout", [COMBINED, "$request|$status|$msec|$remote_addr|$body_bytes_sent"])
@pytest.mark.parametrize("stray", [{"time_local": "-", "msec": "-"}, {"status": "-"}, {"status": "50,3"}], ids=str)
def test_one_damaged_line_costs_the_others_no_field(save, layout, stray):
    whole = batch(save(write_in(layout, REQUESTS)), "--by", "hour,status")
    report = batch(save(write_in(layout, [*REQUESTS[:7], REQUESTS[7] | stray, *REQUESTS[7:]])), "--by", "hour,status")
    for name in ("hour", "status"):
        counted = dict(table(report, name))
        assert all(count <= counted[key] <= count + 1 for key, count in table(whole, name))


@pytest.mark.quick_cases(3)
@pytest.mark.parametrize("more", ["", ' "-"', ' note="a b" 7', ' "cut sho'])
@pytest.mark.parametrize("agent", ['Foo "bar" Googlebot/2.1', 'Googlebot/2.1 "a" "b" c', 'Googlebot/2.1 "a"'])
def test_quotes_that_nobody_escaped_stay_in_the_agent(save, agent, more):
    report = batch(save(hit() * 300 + hit(agent=agent, more=more)), "--by", "agent,bot")
    assert (table(report, "agent")[1], table(report, "bot")[1]) == ((agent, 1), ("true", 1))


def test_many_lines_with_stray_quotes_make_no_format_of_their_own(save):
    agents = ['Foo" bar', 'Foo"', '"Mozilla/5.0 quoted"', 'A 5" screen', 'A "b", c'] * 4
    text = hit(more=" 0.010") * 300 + "".join(hit("/odd", agent=agent, more=" 0.777") for agent in agents)
    report = batch(save(text), "--by", "agent", "--where", "page=/odd")
    assert sorted(table(report, "agent", "pv", "max_ms")) == sorted((agent, 4, 777) for agent in set(agents))


@pytest.mark.quick_cases(3)
@pytest.mark.parametrize("damaged", ["", "time", "modified"])
@pytest.mark.parametrize(
    "layout",
    [
        COMBINED + ' "$modified"',
        '$msec $remote_addr "$request" $status "$modified"',
        '$time_iso8601 $remote_addr "$request" $status "$modified"',
    ],
)
def test_last_modified_is_not_the_time(save, layout, damaged):
    chance = random.Random(1)
    requests = [each | {"modified": f"2021-0{chance.randint(1, 9)}-14T00:00:00Z"} for each in REQUESTS]
    requests[1] |= dict.fromkeys(["time_local", "msec", "time_iso8601"] if damaged == "time" else [damaged], "-")
    months = dict(table(batch(save(write_in(layout, requests)), "--by", "month"), "month"))
    assert months.pop(REQUESTS[0]["time_iso8601"][:7]) == len(REQUESTS) - (damaged == "time")
    assert set(months) <= {None}


@pytest.mark.parametrize("blanks", [0, 0.3])
def test_an_upstreams_status_is_neither_the_status_nor_the_size(save, blanks):
    chance = random.Random(1)
    requests = [
        each
        | {"status": chance.choice([200, 302, 500]), "body_bytes_sent": chance.randrange(90_000)}
        | {"theirs": "-" if chance.random() < blanks else chance.choice([200, 304])}
        for each in REQUESTS
    ]
    requests = [each | {"theirs": "-"} if blanks and each["status"] == 302 else each for each in requests]
    requests[1]["status"] = "-"
    totals = batch(save(write_in(COMBINED + " $theirs", requests)), "--measures", "errors,bytes")["totals"]
    assert totals["errors"] == sum(each["status"] == 500 for each in requests)
    assert totals["bytes"] == sum(each["body_bytes_sent"] for each in requests)


def test_a_date_that_does_not_exist_settles_no_order(save):
    days = ["13/02/2024", "02/31/2024", "01/02/2024"]
    text = "time,ip,url,status\n" + "".join(f"{day} 10:00:00,192.0.2.1,/a,200\n" for day in days)
    assert table(batch(save(text), "--by", "day"), "day") == [("2024-02-01", 1), ("2024-02-13", 1), (None, 1)]
