"""More than one request to a line, or more than one line to a request."""

import json

import pytest
from examples import line_of
from support import batch, command, hit, printed, table

from logtop.engine.options import Options
from logtop.errors import InputError
from logtop.formats.detection.sample import Hints
from logtop.formats.reader import Reader
from logtop.parse.parser import Parser
from logtop.sources.blocks import Origin, cut_blocks

HITS = [hit(f"/p{n}", f"192.0.2.{n + 1}", size=100 + n).strip() for n in range(81)]
PAGES = sorted((f"/p{n}", 1) for n in range(81))
LAYOUTS = {
    "RFC 3164": [f"<190>Mar  5 10:00:00 web1 nginx: {line}" for line in HITS],
    "RFC 5424": [f"<190>1 2024-03-05T10:00:00Z web1 nginx 7 - - {line} 0.250" for line in HITS],
    "syslog file": [f"Mar  5 10:00:00 web1 nginx: {line}" for line in HITS],
    "combined": HITS,
    "virtual host": [f"shop.example:443 {line}" for line in HITS],
    "time first": [f"2024-03-05T10:00:00Z 192.0.2.{n + 1} GET /p{n} 200 {100 + n}" for n in range(81)],
    "json": [line_of(ip=f"192.0.2.{n + 1}", method="GET", uri=f"/p{n}", status=200).strip() for n in range(81)],
    "json in syslog": [
        "<190>Mar  5 10:00:00 web1 nginx: "
        + line_of(ip=f"192.0.2.{n + 1}", method="GET", uri=f"/p{n}", status=200)[:-1]
        for n in range(81)
    ],
}


def assert_each_counts(path, *options):
    report = batch(path, "--by", "page", "--top", "0", *options)
    assert sorted(table(report, "page")) == PAGES
    assert (report["totals"]["uv"], report["lines"]["rejected"]) == (81, 0)


@pytest.mark.quick_cases(3)
@pytest.mark.parametrize("name", LAYOUTS)
def test_requests_with_no_newline_each_count(save, name):
    assert_each_counts(save("".join(LAYOUTS[name])))


@pytest.mark.quick_cases(3)
@pytest.mark.parametrize("name", LAYOUTS)
def test_one_missing_newline_loses_nothing(save, name):
    lines = LAYOUTS[name]
    assert_each_counts(save("\n".join(lines[:70]) + "\n".join(lines[70:]) + "\n"))


def test_they_count_in_a_pasted_format_too(save):
    pasted = '$remote_addr - - [$time_local] "$request" $status $bytes_sent "-" "$http_user_agent"'
    assert_each_counts(save("".join(LAYOUTS["RFC 3164"])), "--format", pasted)


@pytest.mark.parametrize(
    "lines", [[line.removesuffix(' "-" "ua"') for line in HITS], [f"GET /p{n} 200 1.5 ms - 12" for n in range(81)]]
)
def test_where_their_ends_are_unclear_the_cause_is_named(save, lines):
    with pytest.raises(InputError, match="no newline between them"):
        batch(save("".join(lines)))
    report = batch(save("\n".join(lines[:70]) + "\n".join(lines[70:]) + "\n"))
    assert (report["totals"]["pv"], report["lines"]["rejected"]) == (79, 1)


@pytest.mark.parametrize("quote", ['\\"', "\\x22"])
def test_a_client_cannot_pass_for_several(save, quote):
    forged = "x" + "".join(LAYOUTS["RFC 3164"][:3] + HITS[:3]).replace('"', quote)
    report = batch(save(hit() * 3 + hit(agent=forged) + hit(page=f"/a {forged}")))
    assert (report["totals"]["pv"], report["lines"]["rejected"]) == (5, 0)


RECORDS = [
    {
        "time": "2024-03-05T10:00:00Z",
        "client_ip": f"192.0.2.{n + 1}",
        "request": {"method": "GET", "uri": f"/p{n}", "tags": [{"name": "a}"}]},
        "status": 200,
    }
    for n in range(81)
]


def telemetry(records, **options):
    resource = {"attributes": [{"key": "service.name", "value": {"stringValue": "web"}}]}
    logs = [{"timeUnixNano": "1709632800000000000", **record} for record in records]
    return json.dumps({"resourceLogs": [{"resource": resource, "scopeLogs": [{"logRecords": logs}]}]}, **options) + "\n"


def attributes(n):
    pairs = {"url.path": {"stringValue": f"/p{n}"}, "client.address": {"stringValue": f"192.0.2.{n + 1}"}}
    pairs |= {"http.response.status_code": {"intValue": "200"}}
    return {"attributes": [{"key": key, "value": value} for key, value in pairs.items()]}


BODIES = [{"body": {"stringValue": line}} for line in HITS]
DOCUMENTS = {
    "indented list": json.dumps(RECORDS, indent=2),
    "tabs and CRLF": json.dumps(RECORDS, indent="\t").replace("\n", "\r\n"),
    "indented objects": "".join(json.dumps(record, indent=4) + "\n" for record in RECORDS),
    "braces that share lines": "[ " + ", ".join(json.dumps(record, indent=2) for record in RECORDS) + " ]\n",
    "list of lines": "[\n  " + ",\n  ".join(map(json.dumps, RECORDS)) + "\n]\n",
    "brackets on the lines of records": "[" + ",\n".join(map(json.dumps, RECORDS)) + "]\n",
    "list wrapped over lines": "[" + ",\n".join(json.dumps(RECORDS[n : n + 9])[1:-1] for n in range(0, 81, 9)) + "]\n",
    "list on a line": json.dumps(RECORDS),
    "list under a key": json.dumps({"count": 81, "meta": {"took": 2}, "records": RECORDS, "next": None}, indent=2),
    "lists under a key": "".join(json.dumps({"records": RECORDS[n : n + 3]}) + "\n" for n in range(0, 81, 3)),
    "lines in a list": json.dumps(
        {"events": [{"timestamp": 1709632800000, "message": line} for line in HITS]}, indent=4
    ),
    "OpenTelemetry": "".join(telemetry(BODIES[n : n + 9]) for n in range(0, 81, 9)),
    "OpenTelemetry, singly": "".join(telemetry([body]) for body in BODIES),
    "OpenTelemetry, indented": telemetry(BODIES[:40], indent=2) + telemetry(BODIES[40:], indent=2),
    "OpenTelemetry's attributes": telemetry(map(attributes, range(81))),
}


@pytest.mark.quick_cases(5)
@pytest.mark.parametrize("name", DOCUMENTS)
def test_each_record_of_a_document_counts(save, name):
    assert_each_counts(save(DOCUMENTS[name]))


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize("name", DOCUMENTS)
def test_a_document_that_arrives_in_bits(name):
    text, origin, reader = DOCUMENTS[name].encode(), Origin("-"), Reader(Hints(), is_patient=True)
    bits = (text[start : start + 997] for start in range(0, len(text), 997))
    chunks = [chunk for block in cut_blocks(origin, bits) for chunk in reader.read(block)] + reader.finish(origin)
    record_batches = [Parser(Hints(), lambda name: True).parse([chunk], Options().dictionaries()) for chunk in chunks]
    pages = [
        page for record_batch in record_batches if record_batch.rows.height for page in record_batch.rows.text("page")
    ]
    assert (pages, sum(record_batch.rejected for record_batch in record_batches)) == ([f"/p{n}" for n in range(81)], 0)


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize("name", ["indented objects", "braces that share lines", "OpenTelemetry"])
def test_a_store_resumes_between_records(save, tmp_path, name):
    text = DOCUMENTS[name]
    for size in (len(text) // 3, len(text) // 2, len(text)):
        report = batch(save(text[:size]), "--store", tmp_path / "store", "--by", "page", "--top", "0")
    assert sorted(table(report, "page")) == PAGES


@pytest.mark.thorough
def test_a_document_from_a_pipe():
    done = command("batch", "-", "--output", "json", stdin=DOCUMENTS["indented list"].encode())
    assert json.loads(done.stdout)["totals"]["pv"] == 81


def test_the_lines_of_a_record_come_back_whole(save):
    lines = printed("rows", save(DOCUMENTS["indented objects"]), "--where", "page=/p7", "--output", "lines")
    assert json.loads(lines) == RECORDS[7]


def test_a_record_that_was_cut_costs_only_itself(save):
    texts = [json.dumps(record, indent=2) + "\n" for record in RECORDS]
    texts[5] = texts[5][: texts[5].index('    "tags"')]
    report = batch(save("".join(texts)))
    assert (report["totals"]["pv"], report["lines"]["rejected"]) == (80, 1)


@pytest.mark.parametrize("indent", [0, 2])
def test_json_that_is_no_log_is_refused(save, indent):
    files = [{"name": f"n{n}", "where": f"/srv/{n}", "owner": {"id": n, "day": "2024-03-05"}} for n in range(50)]
    with pytest.raises(InputError, match="JSON"):
        batch(save(json.dumps(files, indent=indent)))


def test_a_store_finds_a_rare_key_inside_an_envelope(save, tmp_path):
    lines = [line_of(ip="192.0.2.1", uri="/a", status=200)] * 5000
    lines[2501] = line_of(ip="192.0.2.1", uri="/a", status=200, coupon="spring")
    path = save("".join(line_of(log=line, stream="stdout") for line in lines))
    batch(path, "--store", tmp_path / "store")
    assert table(batch("--store", tmp_path / "store", "--by", "coupon"), "coupon") == [(None, 4999), ("spring", 1)]


@pytest.mark.thorough
def test_a_batch_of_over_a_mebibyte_is_refused_with_a_way_out(save, capsys):
    long = telemetry(BODIES * 100)
    with pytest.raises(InputError, match=r"1 MiB.*jq \."):
        batch(save(long))
    assert batch(save(telemetry(BODIES) + long))["lines"]["rejected"] == 1
    assert "over 1 MiB. If it is JSON, spread it over lines first, with: jq ." in capsys.readouterr().err
    assert batch(save(telemetry(BODIES * 100, indent=2)))["totals"]["pv"] == 8100
