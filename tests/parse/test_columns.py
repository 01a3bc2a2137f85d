"""A field is the same however it is read: from text or Parquet, by the scanner or by Polars, as ids or as text."""

import json
import random
from datetime import UTC, datetime, timedelta

import polars as pl
import pytest
from examples import EXAMPLES
from guarded import mangled
from support import batch, hit, printed, table

from logtop.formats.splitting.tables import TableFormat


def rows(*arguments):
    return printed("rows", *arguments, "--output", "json").splitlines()


@pytest.mark.quick_cases(3)
@pytest.mark.parametrize("name", EXAMPLES)
def test_the_scanner_gives_the_rows_that_polars_gives(name, save, monkeypatch):
    lines = EXAMPLES[name][0].splitlines()
    log = save("\n".join(lines + lines[-1:] * 1200 + mangled(lines[-1:], random.Random(name), 30)) + "\n")
    monkeypatch.setattr("logtop.native.regexes.LEAST_FOR_SCANNER", 0)
    scanned = rows(log)
    monkeypatch.setattr("logtop.native.regexes.LEAST_FOR_SCANNER", 10**9)
    assert scanned == rows(log)
    assert len(scanned) > 1200


@pytest.mark.parametrize("month", ["Mar", "MAR", "mar"])
def test_a_month_may_be_in_any_case(month, save):
    report = batch(save(hit(time=f"05/{month}/2024:10:00:00 +0000") * 1500), "--by", "day")
    assert table(report, "day") == [("2024-03-05", 1500)]


def test_a_duration_may_be_spelled_as_any_number(save):
    spellings = {"0.25": 250, ".5": 500, "5.": 5000, "9.5e-03": 10, "2ms": 2, "0.1 : 0.2": 300}
    log = save(
        "".join(f'{{"uri":"/a","status":200,"request_time":"{each}"}}\n' for each in ["0.1"] * 50 + [*spellings])
    )
    assert [json.loads(row)["duration_ms"] for row in rows(log)[50:]] == [*spellings.values()]


@pytest.mark.parametrize("share", [0.001, 0.5])
def test_ports_and_queries_are_dropped_however_many_lines_have_them(share, save):
    chance, log = random.Random(1), "ip,url,status,referrer\n"
    for number in range(3000):
        port, query = (f":{number + 1}", f"?n={number}") if number == 1 or chance.random() < share else ("", "")
        log += f"192.0.2.{number % 2}{port},/a,200,https://ref.example/{number % 2}{query}\n"
    report = batch(save(log), "--by", "ip,referrer")
    assert table(report, "ip") == [("192.0.2.0", 1500), ("192.0.2.1", 1500)]
    assert table(report, "referrer") == [("https://ref.example/0", 1500), ("https://ref.example/1", 1500)]


def test_a_field_that_comes_to_have_many_values_keeps_them_all_and_hides_its_secrets(save, tmp_path, monkeypatch):
    monkeypatch.setattr("logtop.formats.values.columns._MOST_OWN_KEYS", 10)
    monkeypatch.setattr("logtop.parse.pipeline._JOB_LINES", 1)
    values = [["a", "-", "/x?token=hunter2"], [f"v{n}" for n in range(30)], ["a", "-", "/x?token=hunter2"]]
    logs = [
        save("".join(hit(f"/{place}", more=f" tenant={value}") for value in own * 20), f"{place}.log")
        for place, own in enumerate(values)
    ]
    expected = {"a": 40, None: 40, "/x?token=(hidden)": 40} | dict.fromkeys(values[1], 20)
    for more in ([], ["--store", tmp_path / "store"]):
        assert dict(table(batch(*logs, "--by", "tenant", "--top", "0", *more), "tenant")) == expected
    assert {*pl.read_parquet(tmp_path / "store" / "requests")["tenant"]} == expected.keys()


@pytest.mark.parametrize("odd_row", [None, 250])
def test_parquet_is_read_as_columns_and_gives_what_its_text_would(odd_row, tmp_path, monkeypatch):
    chance, start = random.Random(1), datetime(2024, 3, 5, tzinfo=UTC)
    choices = {
        "ip": ["192.0.2.1", " 192.0.2.2 ", "2001:DB8::1", None],
        "method": ["GET", "POST  "],
        "url": ["/a?q=1", "/b", "https://shop.example/c"],
        "status": [200, 404, None],
        "bytes": [0, 512, None],
        "duration_ms": [1.5, 250.0, None],
        "user_agent": ['a "quoted", long enough agent', "two\r\nlines", "a\0b\rc", "", "-"],
        "is_cached": [True, False],
    }
    frame = pl.DataFrame({name: chance.choices(values, k=400) for name, values in choices.items()})
    frame = frame.with_columns(time=pl.Series([start + timedelta(milliseconds=337 * row) for row in range(400)]))
    if odd_row:
        frame = frame.with_columns(pl.when(pl.int_range(400) != odd_row).then(pl.col("ip", "url", "status")))
    frame.write_parquet(path := tmp_path / "requests.parquet")

    def results():
        report = batch(path, "--by", "page,ip,method,status,agent,minute,is_cached", "--top", "0")
        return report["lines"], report["tables"], rows(path), printed("rows", path, "--where", "status=404")

    as_text, read, real = results(), [], TableFormat.split_columns
    monkeypatch.setattr("logtop.sources.parquet._FIRST_ROWS", 200)
    monkeypatch.setattr("logtop.sources.parquet._ROWS_AT_ONCE", 100)
    monkeypatch.setattr(TableFormat, "split_columns", lambda *given: read.append(found := real(*given)) or found)
    assert results() == as_text
    assert sum(map(bool, read)) == (3 if odd_row else 6)
    assert as_text[0]["rejected"] == bool(odd_row)
    assert json.loads(as_text[2][-1])["time"] == "2024-03-05T00:02:14.463Z"
