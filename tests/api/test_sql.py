"""`logtop sql`, and the types of a log's own columns."""

import io
import json
import subprocess
import sys
from datetime import date

import polars as pl
import pytest
from orders import as_log, figure_of, plain_table, random_requests, with_visits
from support import LOGTOP, ROOT, SAMPLES, batch, command, hit, printed

import logtop
from logtop.api import sql

REQUESTS = random_requests(2)


def answer(query, *arguments):
    return json.loads(printed("sql", query, *arguments, "--output", "json"))


@pytest.fixture(params=["text", "store"])
def inputs(request, save, tmp_path):
    path = save(
        as_log(each | {"order_value": None} if each["order_value"] in ("n/a", "1e-05") else each for each in REQUESTS)
    )
    if request.param == "store":
        batch(path, "--store", tmp_path / "store")
    return [path] if request.param == "text" else ["--store", tmp_path / "store"]


def test_it_equals_a_plain_count(inputs):
    query = 'select "entry.channel" k, count(*) n, count(distinct ip) v, sum(order_value) s'
    query += " from requests group by k order by n"
    requests = [each | {"order_value": None} if each["order_value"] == "1e-05" else each for each in REQUESTS]
    expected = plain_table(with_visits(requests), "entry.channel", ["pv", "uv", "sum(order_value)"])
    assert {(row.pop("k"),): list(row.values()) for row in answer(query, *inputs)} == expected


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("select count(*) from requests", 150),
        ("select count(*) from requests a join (select distinct ip from requests) b using (ip)", 150),
        ("with r as (select ip from requests) select (select count(*) from r) + (select count(ip) from r)", 300),
        ("select count(*) from (select * from requests where not bot and status < 300)", 150),
        ("SELECT sum(BYTES) FROM Requests;", figure_of(with_visits(REQUESTS), "sum(bytes)")),
        ("select min(time) from requests", "2024-03-05T12:00:00Z"),
        ("select max(time) - min(time) > interval 7 day from requests", True),
        ("select max(day) from requests", "2024-03-13"),
        ("select status // 100 as class from requests group by class", 2),
        ("select count(*) from (pivot requests on method using count(*) group by status)", 1),
    ],
)
def test_queries(inputs, query, expected):
    assert [list(row.values()) for row in answer(query, *inputs)] == [[expected]]


def test_every_field_has_its_type(inputs):
    types = {row["column_name"]: row["column_type"] for row in answer("describe requests", *inputs)}
    expected = {
        "time": "TIMESTAMP WITH TIME ZONE",
        "status": "INTEGER",
        "bot": "BOOLEAN",
        "order_value": "DECIMAL(18,2)",
    }
    assert types.items() >= (expected | {"route": "VARCHAR", "next_page": "VARCHAR", "visit": "BIGINT"}).items()


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("select pgae from requests", '"pgae"'),
        ("select entry.channel from requests", "needs quotes"),
        ("selec 1", "syntax error"),
        ("drop table requests", "one query"),
        ("select 1; select 2", "one query"),
        (f"select * from read_text('{ROOT}/README.md')", "disabled"),
    ],
)
def test_mistakes(inputs, query, message):
    done = command("sql", query, *inputs)
    assert (done.returncode, done.stdout) == (2, "") and message in done.stderr


def test_a_stores_files_are_read_directly_only_where_that_is_the_same(tmp_path, save, monkeypatch):
    batch(save(hit(ip="10.0.0.1", more=' "203.0.113.9"') * 9), "--store", store := tmp_path / "store")
    files, seen = sql._files_as_they_are, []
    monkeypatch.setattr(sql, "_files_as_they_are", lambda *given: seen.append(found := files(*given)) or found)
    assert answer("select distinct page from requests", "--store", store) == [{"page": "/a"}]
    assert answer("select distinct ip from requests", "--store", store) == [{"ip": "203.0.113.9"}]
    assert answer("select page from requests", "--store", store, "--where", "status=500") == []
    answer("select page from requests", "--store", ROOT / "tests/store/format-1")
    assert list(map(bool, seen)) == [True, False, False, False]
    next(store.rglob("*.parquet")).write_bytes(b"damaged")
    assert "store repair" in command("sql", "select page from requests", "--store", store).stderr


def test_log_text_stays_text(save):
    path = save(hit("/\\x1b[2J", agent="=1+1"))
    assert printed("sql", 'select agent as "=a" from requests', path, "--output", "csv") == "'=a\n'=1+1\n"
    assert "\x1b" not in printed("sql", "select chr(27) || page from requests", path)


@pytest.mark.thorough
def test_a_pipe_and_no_pyarrow():
    hidden = "import sys; sys.modules['pyarrow'] = sys.modules['pandas'] = None; from logtop.cli import main; main()"
    words = [
        sys.executable,
        "-c",
        hidden,
        "sql",
        "select count(route) n from (select * from requests)",
        "-",
        "--output",
        "csv",
    ]
    done = subprocess.run(words, input=(SAMPLES / "access.log").read_bytes(), capture_output=True, check=False)
    assert done.stdout == b"n\n5741\n", done.stderr


def test_from_python(save):
    frame = logtop.open(save(as_log(REQUESTS))).sql("select min(day) d, count(*) n from requests", where="page=/a")
    assert frame.rows() == [(date(2024, 3, 5), sum(each["page"] == "/a" for each in REQUESTS))]


@pytest.mark.parametrize(
    ("values", "kind"),
    [(["1", "-20"], pl.Int64), (["1", "0.50"], pl.Float64), (["1", '"01234"'], pl.String), (["1", '"x"'], pl.String)],
)
def test_a_column_is_numbers_only_if_its_last_value_is_one_too(save, values, kind):
    line = '{{"uri": "/", "remote_addr": "192.0.2.1", "padding": "{}", "amount": {}}}\n'
    path = save(line.format("x" * 200, values[0]) * 100_000 + line.format("x", values[1]))
    done = subprocess.run([LOGTOP, "rows", path, "--output", "parquet"], capture_output=True, check=True)
    amounts = pl.read_parquet(io.BytesIO(done.stdout))["amount"]
    assert (amounts.dtype, len(amounts), amounts[-1]) == (kind, 100_001, json.loads(values[1]))


def test_parameters_keep_their_case_and_their_values(save, tmp_path):
    path = save("".join(hit(f"/a?productId={n}&code=SALE{n}") for n in range(3)))
    query = 'select count(distinct "query.productId") as ids, max("query.code") as code from requests'
    assert answer(query, path) == [{"ids": 3, "code": "SALE2"}]
    assert "a store keeps none" in command("sql", query, path, "--store", tmp_path / "store").stderr
    assert "only in case" in command("sql", 'select "query.a", "query.A" from requests', path).stderr


@pytest.mark.parametrize("table", ["requests", "requests, (select count(*) from requests)"])
def test_a_log_s_own_fields_keep_their_meaning_and_may_be_empty(save, table):
    common = {"time": "2024-03-05T10:00:00Z", "ip": "192.0.2.1", "status": 200, "year": "FY24"}
    path = save("".join(json.dumps(common | more) + "\n" for more in ({"uri": "/pay", "amount": 5}, {"uri": "/"})))
    query = f"select max(year) as year, sum(amount) as paid, count(*) filter (amount = 'x') as odd from {table}"
    assert answer(query, path, "--where", "page=/") == [{"year": "FY24", "paid": None, "odd": 0}]


@pytest.mark.parametrize(("zone", "clock"), [("+05:30", "17:30"), ("-03:00", "09:00"), ("Asia/Shanghai", "20:00")])
def test_times_are_on_the_clock_of_tz(save, zone, clock):
    path = save(hit(time="05/Mar/2024:12:00:00 +0000"))
    assert answer("select strftime(time, '%H:%M') as clock from requests", path, f"--tz={zone}") == [{"clock": clock}]
