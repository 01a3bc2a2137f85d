"""A file that holds requests in several formats counts them all, and nothing else."""

import json

import pytest
from examples import EXAMPLES, line_of
from support import batch, hit, table

from logtop.errors import InputError

NOTICE = (
    '2024/03/05 10:00:00 [error] 7#7: *1 open() failed, client: 192.0.2.1, request: "GET /a HTTP/1.1", status 404\n'
)
PLAIN = line_of(path="/a", status=200)


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr("logtop.parse.files.BLOCK_SIZE", 30_000)


@pytest.mark.quick_cases(2)
@pytest.mark.parametrize("name", ["caddy", "haproxy", "combined.vhost", "combined.syslog", "json.nginx"])
@pytest.mark.parametrize("count", [1, 900])
def test_another_format_among_the_lines(save, small_blocks, name, count):
    report = batch(save(hit() * 500 + EXAMPLES[name][0] * count + NOTICE + hit()), "--by", "page")
    assert dict(table(report, "page", "bytes")) == {"/a": 5010, "/a/1": 512 * count}
    assert report["lines"]["rejected"] == 1


def test_json_keys_that_come_later_or_are_renamed(save, small_blocks):
    text = PLAIN * 3000 + line_of(path="/a", status=200, size=5, request_time=0.1) * 9
    text += line_of(uri="/b", status=200, bytes_sent=7, duration_ms=300) * 2000
    assert table(batch(save(text)), "page", "pv", "bytes", "max_ms") == [
        ("/a", 3009, 45, 100),
        ("/b", 2000, 14_000, 300),
    ]


def test_a_late_and_rare_key_can_be_asked_for(save, small_blocks):
    text = PLAIN * 3000 + line_of(path="/a", status=200, user={"Plan": "pro"}) + PLAIN * 3000
    assert table(batch(save(text), "--by", "user_plan"), "user_plan") == [(None, 6000), ("pro", 1)]


def test_tables_joined_with_their_headers(save, small_blocks):
    text = "url,status,bytes\n" + "/a,200,404\n" * 4000 + "bytes,url,status\n" + "500,/b,404\n" * 4000
    report = batch(save(text + "url,status,bytes\n/a,200,404\n"), "--by", "status")
    assert (table(report, "status", "bytes"), report["lines"]["rejected"]) == (
        [("200", 404 * 4001), ("404", 2_000_000)],
        0,
    )


def test_w3c_fields_that_alternate(save):
    text = "#Fields: cs-uri-stem sc-status\n/a 200\n#Fields: sc-status cs-uri-stem\n404 /b\njunk\n" * 2000
    assert table(batch(save(text), "--by", "page"), "page") == [("/a", 2000), ("/b", 2000)]


@pytest.mark.parametrize(
    "own",
    [
        {"level": "info", "msg": "config loaded", "path": "/etc/app.yml", "time": 1709632800},
        {"level": "info", "msg": "route", "method": "GET", "path": "/users"},
        {"msg": "probe", "path": "/healthz", "status": "ok", "ip": "0.0.0.0"},
        {"msg": "started", "method": "GET", "path": "/a", "ip": "192.0.2.1"},
    ],
)
def test_an_applications_messages_are_no_requests(save, own):
    request = line_of(msg="done", method="GET", path="/a", ip="192.0.2.1", status=200)
    assert batch(save((json.dumps(own) + "\n") * 30 + request * 5))["totals"]["pv"] == 5


def test_start_up_lines_alone_are_no_log(save):
    with pytest.raises(InputError):
        batch(save(line_of(level="info", msg="config loaded", path="/etc/app.yml", time=1709632800)))


@pytest.mark.parametrize("value", ["1" * 40, "1e999", '"\\ud800"', "-", "0.1, 0.2"])
def test_json_that_polars_refuses(save, value):
    assert batch(save(PLAIN + f'{{"path": "/a", "id": {value}, "status": 200}}\n'))["totals"]["pv"] == 2


def test_one_ambiguous_date_among_clear_ones_counts_with_no_time(save):
    report = batch(save(hit() * 20 + hit(time="01/02/2024:10:00:00 +0000")), "--by", "day")
    assert table(report, "day") == [("2024-03-05", 20), (None, 1)]


def test_a_file_of_ambiguous_dates_is_skipped_whole(save, tmp_path, small_blocks):
    save(hit())
    save("time,url\n01/02/2024,/b\n", "b.csv")
    report = batch(tmp_path)
    assert report["totals"]["pv"] == 1 and "--date-order" in report["skipped"][0]["reason"]
    with pytest.raises(InputError, match="--date-order"):
        batch(save("time,url\n" + "01/01/2024,/b\n" * 5000 + "01/02/2024,/b\n" * 5000))


def csv_rows(columns, count, note="x"):
    def row(number):
        cells = {"time": "2024-03-05 10:00:00", "ip": f"192.0.2.{number % 9}", "url": f"/p{number % 3}", "note": note}
        return ",".join((cells | {"status": "200", "bytes": str(1000 + number)})[name] for name in columns.split())

    return "".join(f"{line}\n" for line in [columns.replace(" ", ","), *map(row, range(count))])


@pytest.mark.parametrize("first", [1, 3, 30, 100])
def test_columns_that_move_soon_after_the_top(save, first):
    orders = ("time ip url status bytes", first), ("ip status time bytes url", 2), ("url bytes ip time status", 300)
    totals = batch(save("".join(csv_rows(*each) for each in orders), "log.csv"))["totals"]
    assert (totals["pv"], totals["bytes"]) == (first + 302, sum(1000 + n for _, count in orders for n in range(count)))


@pytest.mark.parametrize("columns", ["note time ip url status bytes", "time ip note url status bytes"])
def test_every_row_has_a_cell_that_spans_lines(save, columns):
    assert batch(save(csv_rows(columns, 200, '"a\nb, c"'), "log.csv")) == batch(
        save(csv_rows(columns, 200), "plain.csv")
    )


@pytest.mark.parametrize("key", ["^a.*$", "*"])
def test_a_json_key_that_looks_like_a_pattern(save, key):
    line = json.dumps({"remote_addr": "192.0.2.1", "uri": "/a", "status": 200, key: "x", "headers": {key: "y"}})
    assert table(batch(save(f"{line}\n" * 20)), "page") == [("/a", 20)]
