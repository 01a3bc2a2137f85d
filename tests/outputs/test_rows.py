"""Rows out, Parquet in, and --anonymize."""

import io
import json
from datetime import UTC, datetime, timedelta

import duckdb
import polars as pl
import pytest
from live import dashboard, engine_on, read_all
from support import SAMPLES, batch, command, hit, installed, printed, table

from logtop.engine.anonymizer import masked
from logtop.engine.options import Options
from logtop.errors import InputError

CRI = "2024-03-05T10:00:00Z stdout"
LOG = SAMPLES / "access.log"


def test_lines_are_as_logged_and_in_order(save):
    other = b'{"remote_addr": "192.0.2.9", "request": "GET /a HTTP/1.1", "status": 502}\r\n'
    lines = [
        hit("/caf\xe9", status=500).encode("latin-1"),
        other,
        hit().encode(),
        b"junk\n",
        hit(status=503).encode(),
    ] * 9
    done = command("rows", save(b"".join(lines)), "--where", "status=5xx", binary=True)
    assert done.stdout == b"".join(line for line in lines if b" 50" in line) and "9 of 45 lines rejected" in done.stderr


@pytest.mark.parametrize(
    ("head", "wanted", "rest"),
    [
        ("ip,url,status,note\n192.0.2.1,/a,200,x\n", '192.0.2.1,/b,500,"two\nlines"\n', "192.0.2.1,/c,200,y\n"),
        (f"{CRI} F {hit()}", f"{CRI} P {hit(status=500)[:30]}\n{CRI} F {hit(status=500)[30:]}", f"{CRI} F {hit()}"),
    ],
)
def test_a_record_of_several_lines_is_whole(save, head, wanted, rest):
    assert printed("rows", save(head + wanted + rest * 5), "--where", "status=500") == wanted


def test_columns_are_those_of_every_file_and_stay_text(save, tmp_path):
    save(hit("/a?token=S&x=1", agent="=cmd()\x1b", time="05/Mar/2024:10:00:00 +0800"), "logs/a.log")
    save(hit("/b\u202e", more=" rt=0.250"), "logs/b.log")
    assert printed("rows", tmp_path / "logs", "--output", "csv").splitlines() == [
        "time,page,query,ip,status,method,referrer,agent,source,remote_user,bytes,duration_ms",
        "2024-03-05T02:00:00Z,/a,token=(hidden)&x=1,192.0.2.1,200,GET,,'=cmd()\\x1b,a,,10,",
        "2024-03-05T10:00:00Z,/b\\u202e,,192.0.2.1,200,GET,,ua,b,,10,250",
    ]
    objects = printed("rows", tmp_path / "logs", "--output", "json")
    assert objects.isascii() and json.loads(objects.splitlines()[1])["page"] == "/b\u202e"
    assert printed("rows", save(""), "--select", "time,ip") == "time,ip\n"


@pytest.mark.thorough
def test_parquet_gives_the_report_of_its_log(save, tmp_path):
    path = save(command("rows", LOG, "--output", "parquet", binary=True).stdout, "out/dt=1/part-00000.snappy.parquet")
    assert pl.read_parquet(path).schema["time"] == pl.Datetime("ms", "UTC")
    options = ("--by", "page,ip,status,hour,referrer,agent,query,browser,entry_page", "--top", "0")
    expected, found = batch(LOG, *options), batch(tmp_path / "out", "--where", "dt=1", *options)
    assert (found["totals"], found["tables"]) == (expected["totals"], expected["tables"])
    assert read_all(engine_on(path)[0]).stats.lines.counted == expected["totals"]["pv"]
    assert (
        json.loads(command("batch", "-", "--output", "json", stdin=path.read_bytes()).stdout)["totals"]
        == expected["totals"]
    )
    data = path.read_bytes()
    for damaged in (data[:-40], data[:900] + bytes(4000) + data[4900:]):
        with pytest.raises(InputError, match="damaged"):
            batch(save(damaged, "bad.parquet"))


def test_parquet_from_elsewhere(save):
    row = {
        "ts": datetime(2024, 3, 5, 10, tzinfo=UTC),
        "client": {"ip": "192.0.2.1"},
        "url": '/a,"b"?x=1',
        "status": 502,
        "latency": timedelta(milliseconds=250),
        "tags": ["x", "y"],
    }
    pl.DataFrame([row] * 3).write_parquet(file := io.BytesIO())
    report = batch(save(file.getvalue(), "000000_0"), "--by", "page+ip+tags+hour")
    assert table(report, "page+ip+tags+hour", "pv", "max_ms") == [
        (['/a,"b"', "192.0.2.1", "x, y", "2024-03-05T10"], 3, 250)
    ]


@pytest.mark.thorough
@pytest.mark.parametrize(
    "odd",
    [
        "if(i = 70000, 'infinity'::timestamp, '2024-03-05'::timestamp) as seen",
        "uuid() as request_id",
        "to_days(i::int) as age",
        "repeat('line' || chr(10), 150 * (i < 9)::int) as stack",
    ],
)
def test_no_column_of_duckdbs_costs_a_row(tmp_path, odd):
    columns = f"'2024-03-05 10:00:00'::timestamp as time, '192.0.2.1' as ip, '/a' as url, 200 as status, {odd}"
    duckdb.sql(f"select {columns} from range(80000) t(i)").write_parquet(str(tmp_path / "a.parquet"))
    report = json.loads(installed("batch", tmp_path / "a.parquet", "--by", "day", "--output", "json").stdout)
    assert (report["lines"]["read"], table(report, "day")) == (80000, [("2024-03-05", 80000)])


def test_a_field_that_partitioning_moved_into_folders(save, tmp_path):
    for status in (200, 404):
        save("time,ip,url\n" + "2024-03-05T10:00:00Z,192.0.2.1,/a\n" * 2, f"out/status={status}/part-00000")
    report = batch(tmp_path / "out", "--by", "status", "--sort", "key", "--measures", "pv,views")
    assert table(report, "status", "pv", "views") == [("200", 2, 2), ("404", 2, 0)]


@pytest.mark.parametrize("form", ["csv", "parquet"])
def test_the_rows_of_a_flow_log_keep_its_sums(save, form):
    path = save(command("rows", SAMPLES / "flow.dat", "--output", form, binary=True).stdout, f"flow.{form}")
    options = ("--by", "phone", "--top", "0", "--measures", "up,down,total")
    assert batch(path, *options)["tables"] == batch(SAMPLES / "flow.dat", *options)["tables"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("203.0.113.77:443, 10.1.2.3", "203.0.113.0:443, 10.1.2.0"),
        ("[2001:db8:5:6::77]:80 ip=2001%3Adb8%3A5%3A6%3A%3A1", "[2001:db8:5::]:80 ip=2001:db8:5::"),
        ("/u/13800138000?to=%2B8613912345678", "/u/138****8000?to=%2B86139****5678"),
        ("64:ff9b::198.51.100.86 ec2-198-51-100-73.cloud.example", "64:ff9b:: ec2-198-51-100-0.cloud.example"),
        ("phone=4155550123&order=4155550123", "phone=41****0123&order=4155550123"),
        ("10:00:00 v1.2.3 1709632800123", "10:00:00 v1.2.3 1709632800123"),
    ],
)
def test_masks(text, expected):
    assert masked(text) == expected


SECRETS = ("113.77", "113.78", "db8:5:6", "0013", "dsl-77", "private")


@pytest.fixture
def private(save):
    tail = " xff=203.0.113.78 note=from-203.0.113.77"
    clients = ("203.0.113.77", "203.0.113.78", "2001:db8:5:6::77", "dsl-77.isp.example")
    save("notes about 203.0.113.77\n", "private/notes.txt")
    return save(
        "".join(hit("/u/13800138000?ip=203.0.113.77", ip, more=tail) for ip in clients) * 9 + "203.0.113.77 junk\n",
        "private/a.log",
    )


@pytest.mark.parametrize(
    "arguments",
    [
        ("batch", "--by", "ip+file,page,query,query.ip,forwarded,note", "--output", "json"),
        ("batch", "--define", "x=ip~(.*)", "--by", "x", "--per", "file"),
        ("batch", "--where", "ip=203.0.113.77", "--output", "html"),
        ("batch", "--where", "page=/u/1380"),
        ("batch", "--by", "nothing"),
        ("rows",),
        ("changes",),
    ],
)
def test_nothing_private_is_left(private, arguments):
    done = command(arguments[0], private.parent, "--anonymize", *arguments[1:])
    assert (done.stdout or done.stderr) and not [text for text in SECRETS if text in done.stdout + done.stderr]


def test_masked_keys_are_one_row_of_the_real_visitors(private):
    assert table(batch(private, "--anonymize", "--by", "ip"), "ip", "pv", "uv") == [
        ("203.0.113.0", 18, 2),
        ("*.isp.example", 9, 1),
        ("2001:db8:5::", 9, 1),
    ]
    assert all("****" in key for key, _ in table(batch(SAMPLES / "flow.dat", "--anonymize"), "phone"))


async def test_the_screen_is_masked_too(private):
    async with dashboard(private, size=(160, 48), options=Options(is_anonymous=True)) as user:
        shown = ""
        for keys, text in (
            (("2", "enter"), "PV 18 "),
            ("l", "Requests"),
            (("enter",), "left out"),
            (("escape", "r"), "left out"),
        ):
            await user.press(*keys)
            await user.sees(text)
            shown += user.screen.partition("\n")[2]
        assert "203.0.113.0" in shown and not [text for text in SECRETS if text in shown]
