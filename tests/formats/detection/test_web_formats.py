import json

import pytest
from examples import EXAMPLES, TIME
from support import batch, hit, printed, table

from logtop.errors import InputError


@pytest.mark.quick_cases(8)
@pytest.mark.parametrize("name", EXAMPLES)
def test_is_read_with_no_flags(save, name):
    text, expected = EXAMPLES[name]
    path = save(text)
    assert printed("formats", path).splitlines()[0] == f"{path}: {name.partition('.')[0]}"
    dimensions = [field for field in expected if field not in ("bytes", "max_ms")]
    report = batch(path, "--by", ",".join(dimensions))
    found = {field: table(report, field)[0][0] for field in dimensions} | report["totals"]
    assert {field: found.get(field) for field in expected} == expected
    assert (report["lines"]["read"], found["pv"], found["first"]) == (1, 1, TIME)


@pytest.mark.thorough
def test_a_run_may_mix_formats(save, tmp_path):
    for name, (text, _) in EXAMPLES.items():
        save(EXAMPLES["squid"][0] if name == "squid.connect" else text, name)
    report = batch(tmp_path, "--by", "page,agent")
    assert table(report, "page", "pv", "uv") == [("/a/1", len(EXAMPLES), 1)]
    assert sum(pv for _, pv in table(report, "agent")) == len(EXAMPLES)


REST = '[05/Mar/2024:10:00:00 +0000] "GET /a HTTP/1.1" 200 10 "-" "ua"'


@pytest.mark.quick_cases(12)
@pytest.mark.parametrize(
    ("line", "field", "key"),
    [
        (f"192.0.2.1:5555 - - {REST}", "ip", "192.0.2.1"),
        (f"[2001:db8::1]:5555 - - {REST}", "ip", "2001:db8::1"),
        (f"fe80::1%eth0 - - {REST}", "ip", "fe80::1"),
        (f"client.example - - {REST}", "ip", "client.example"),
        (f"192.0.2.1, 10.0.0.1 - - {REST}", "ip", "192.0.2.1"),
        (f'"192.0.2.1, 10.0.0.1" 10.0.0.2 - - {REST}', "ip", "192.0.2.1"),
        (f"- - - {REST}", "ip", None),
        (f"127.0.1.1:80 192.0.2.1 - - {REST}", "ip", "192.0.2.1"),
        (f"192.0.2.1 ident bob {REST}", "remote_user", "bob"),
        (f"192.0.2.1 - a [b] - c {REST}", "remote_user", "a [b] - c"),
        (f'192.0.2.1 - "" {REST}', "page", "/a"),
        (f'"192.0.2.1 - - {REST}"', "agent", "ua"),
        ('"' + f"192.0.2.1 - - {REST}".replace('"', '""') + '"', "agent", "ua"),
        (hit("/two words.pdf"), "page", "/two words.pdf"),
        (hit("http://other.example/x?y"), "page", "/x"),
        (hit("http://other.example"), "page", "/"),
        (hit('/q\\" 500 1 \\"x'), "status", "200"),
        (hit().replace("GET /a HTTP/1.1", "-"), "page", None),
        (hit().replace("GET /a HTTP/1.1", ""), "method", None),
        (hit().replace("GET /a HTTP/1.1", "\\x16\\x03\\x01 \\x02"), "page", None),
        (hit().replace("GET /a HTTP/1.1", "GET /cu"), "page", "/cu"),
        (hit().replace("GET /a", "OPTIONS *"), "page", "*"),
        (hit().replace('"GET /a HTTP/1.1" 200', 'GET /a HTTP/1.1 "503"'), "status", "503"),
        (hit(status="000"), "status", "0"),
        (hit(size="-"), "page", "/a"),
        (hit(agent='7\\" screen'), "agent", '7\\" screen'),
        (hit(agent='a "quoted" word').replace('"quoted" ', '"quoted"'), "agent", 'a "quoted"word'),
        (hit(agent="cut here").rstrip('"\n'), "agent", "cut here"),
        (hit(time="2024-03-05T15:30:00.5+05:30"), "minute", "2024-03-05T15:30"),
        (hit(time="31/Feb/2024:10:00:00 +0000"), "day", None),
    ],
)
@pytest.mark.parametrize("company", [0, 5], ids=["alone", "among plain lines"])
def test_an_odd_line_is_counted(save, line, field, key, company):
    others = (
        hit("/other", "198.51.100.9", 301, agent="other", time="06/Mar/2024:10:00:00 +0000").replace("GET", "PUT")
        * company
    )
    report = batch(save(others + line.rstrip("\n") + "\n"), "--by", field)
    assert report["lines"]["counted"] == company + 1
    assert (key, 1) in table(report, field)


def test_forwarded_for_may_stand_before_the_proxy(save):
    path = save(f"192.0.2.1, 10.0.0.5 10.0.0.1 - - {REST}\n192.0.2.2 10.0.0.1 - - {REST}\n")
    assert table(batch(path, "--by", "ip"), "ip") == [("192.0.2.1", 1), ("192.0.2.2", 1)]


def test_invalid_bytes_keep_keys_apart(save):
    path = save(hit("/caf@").encode().replace(b"@", b"\xe9") + hit("/caf@").encode().replace(b"@", b"\xe8"))
    assert table(batch(path, "--by", "page"), "page") == [("/caf\\xe8", 1), ("/caf\\xe9", 1)]


def test_a_duration_added_mid_file_is_picked_up(save):
    report = batch(save(hit() * 400 + hit(more=" rt=1.500")), "--by", "page")
    assert table(report, "page", "pv", "max_ms") == [("/a", 401, 1500)]


def test_w3c_fields_may_change_mid_file(save):
    first = "#Fields: date time c-ip cs-uri-stem sc-status\n2024-03-05 10:00:00 192.0.2.1 /a 200\n"
    second = "#Date: 2024-03-05\n#Fields: date time sc-status cs-uri-stem c-ip\n2024-03-05 10:00:01 404 /b 192.0.2.2\n"
    report = batch(save(first + second), "--by", "page,status", "--tz", "Asia/Tokyo")
    assert (table(report, "page"), table(report, "status")) == ([("/a", 1), ("/b", 1)], [("200", 1), ("404", 1)])
    assert (report["lines"]["read"], report["totals"]["first"]) == (2, TIME)


def test_bad_json_lines_cost_only_themselves(save):
    good = json.dumps({"ip": "192.0.2.1", "path": "/a", "status": 200})
    bad = [
        '{"ip": "192.0.2.1", "pa',
        '{"path": }',
        "[1]",
        '{"msg": "started"}',
        '{"a":' * 50_000 + "1" + "}" * 50_000,
    ]
    mendable = ['{"path": "/\\x22", "status": 200}', '{"path": "/\t", "status": 200}', f"web1 app: {good}"]
    report = batch(save("\n".join([good, *bad, "", *mendable, good])), "--by", "page")
    assert (report["lines"]["counted"], report["lines"]["rejected"]) == (5, len(bad))


def test_caddys_error_entries_are_not_requests_twice(save):
    text = EXAMPLES["caddy"][0]
    assert batch(save(text + text.replace("log.access", "log.error")))["totals"]["pv"] == 1


def test_keys_and_columns_can_be_named(save):
    path = save('{"who": "192.0.2.1", "what": {"is": "/a"}, "cost": 7}\n')
    with pytest.raises(InputError, match="--field page=KEY"):
        batch(path)
    report = batch(path, "--field", "ip=who", "--field", "page=what.is", "--field", "duration_ms=cost")
    assert table(report, "page", "uv", "max_ms") == [("/a", 1, 7)]
    path = save("2024-03-05 10:00:00\x01192.0.2.1\x01/a\n2024-03-05 10:00:01\x01\\N\x01/a\n")
    for options in ([], ["--columns", "time,ip,url"]):
        assert table(batch(path, *options), "page", "pv", "uv") == [("/a", 2, 1)]


def test_a_table_of_tallies_is_not_taken_for_requests(save):
    with pytest.raises(InputError, match="'views' suggests"):
        batch(save("date,url,views\n2024-03-05,/a,40\n"))


def test_a_csv_with_numbers_in_flows_places_is_still_a_csv(save):
    path = save("ip,id,time,url,status,bytes,duration_ms\n192.0.2.1,123456,2024-03-05 10:00:00,/a,200,5,120\n")
    assert table(batch(path), "page", "bytes", "max_ms") == [("/a", 5, 120)]


def test_credentials_are_kept_only_on_request(save):
    path = save(
        json.dumps({"path": "/a", "status": 200, "headers": {"Cookie": "sid=SECRET", "Authorization": "SECRET"}}) + "\n"
    )
    assert "SECRET" not in printed("formats", path)
    assert table(batch(path, "--by", "headers_cookie"), "headers_cookie") == [("sid=SECRET", 1)]


@pytest.mark.parametrize(
    ("text", "told"),
    [
        ("2024/03/05 10:00:00 [error] 7#7: *1 open() failed\n", "error log"),
        ("[Tue Mar 05 10:00:00.1 2024] [core:error] [pid 7] AH00126\n", "error log"),
        ("192.0.2.7 - - [yesterday] a visit\n", "expected the time at column 16"),
        ('[\n{"path": 1}\n]\n'.replace('"path": 1', '"a": 1'), "JSON"),
        ("x" * 3_000_000, "1 MiB"),
    ],
    ids=["nginx", "apache", "near miss", "json document", "no line ending"],
)
def test_when_nothing_fits_the_error_says_why(save, text, told):
    with pytest.raises(InputError, match=told):
        batch(save(text))


def test_numbers_without_a_header_are_counts_only_between_tabs(save):
    assert table(batch(save("/a\t200\t512\n")), "key", "count") == [("/a", 200)]
    assert table(batch(save("page,pv,uv\n/a,200,12\n")), "key", "count") == [("/a", 200)]
    with pytest.raises(InputError, match="--columns"):
        batch(save("/a,200,512\n"))


def test_an_applications_own_json_lines_are_not_requests(save):
    lines = [
        {"time": 1709632800000, "req": {"method": "GET", "url": "/a", "remoteAddress": "192.0.2.1"}},
        {"time": 1709632800010, "res": {"statusCode": 200}, "msg": "request completed"},
        {"time": 1709632800020, "path": "/etc/app.yml", "msg": "config loaded"},
    ]
    assert table(batch(save("".join(json.dumps(line) + "\n" for line in lines))), "page") == [("/a", 1)]


def test_a_rare_json_key_is_found_when_asked_for(save):
    usual = '{"path": "/a", "status": 200}\n' * 3000
    report = batch(
        save(usual + '{"path": "/a", "status": 200, "tenant": "t1", "request_time": 2.000}\n' + usual * 2),
        "--by",
        "tenant",
    )
    assert table(report, "tenant", "pv", "max_ms") == [(None, 9000, None), ("t1", 1, 2000)]


def test_field_also_names_the_keys_after_a_combined_line(save, capsys):
    fields = "--field", "duration_s=ut", "--field", "host=sn", "--field", "ip=typo"
    report = batch(save(hit(more=' sn="shop" rt=0.250 ut="0.2"')), *fields, "--by", "host")
    assert (table(report, "host", "max_ms"), report["totals"].get("uv")) == ([("shop", 200)], None)
    assert "has no 'typo'" in capsys.readouterr().err


def test_a_line_cut_in_its_status_has_none(save, capsys):
    report = batch(save("".join(hit()[:end] + "\n" for end in (-1, 63, 50))), "--by", "status")
    assert (table(report, "status"), report["lines"]["rejected"]) == ([("200", 1), (None, 1)], 1)
    assert "expected a closing '\"' at column 51" in capsys.readouterr().err
