"""The Python API gives what the command line gives, and prints nothing."""

import json
import logging
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime, timedelta, timezone
from ipaddress import ip_network
from unittest.mock import Mock
from zoneinfo import ZoneInfo

import polars as pl
import pytest
from support import SAMPLES, append, batch, command, hit, printed

import logtop

SHOP = SAMPLES / "access.log"


@pytest.mark.quick_cases(3)
@pytest.mark.parametrize(
    ("question", "flags"),
    [
        ({}, ""),
        ({"by": ["route+status", "ip"], "top": 0}, "--by route+status,ip --top 0"),
        ({"by": "page", "per": "day", "measures": ["views", "visits"]}, "--by page --per day --measures views,visits"),
        (
            {"where": ["status=5xx", "method=POST"], "sort": "p95_ms"},
            "--where status=5xx --where method=POST --sort p95_ms",
        ),
        ({"by": "day", "tz": ZoneInfo("America/New_York")}, "--by day --tz America/New_York"),
        ({"by": "hour", "tz": timezone(timedelta(hours=10), "EST")}, "--by hour --tz +10:00"),
        ({"by": "ip", "trust_proxy": ip_network("fc00::/7")}, "--by ip --trust-proxy fc00::/7"),
        ({"since": date(2025, 3, 5), "compare": True}, "--since 2025-03-05 --compare"),
        ({"until": datetime(2025, 3, 4, 12, tzinfo=UTC)}, "--until 2025-03-04T12:00:00Z"),
        ({"measures": "visits", "visit_gap": timedelta(hours=2)}, "--measures visits --visit-gap 2h"),
        ({"by": "id", "define": {"id": r"page~/(\d+)"}}, r"--by id --define id=page~/(\d+)"),
        ({"visitor": ["ip", "agent"], "anonymize": True}, "--visitor ip+agent --anonymize"),
    ],
)
def test_a_report_is_the_commands(question, flags, capfd):
    report = logtop.open(SHOP).report(**question)
    tables = {name: table.to_dicts() for name, table in report.tables.items()}
    assert capfd.readouterr() == ("", "")
    expected = batch(SHOP, *flags.split())
    assert (report.totals, tables, report.lines) == (expected["totals"], expected["tables"], expected["lines"])
    assert json.loads(report.to_json()) == expected


def test_rows_are_the_commands():
    rows = logtop.open(SHOP).rows(where="status=5xx")
    lines = printed("rows", SHOP, "--where", "status=5xx", "--output", "json").splitlines()
    assert rows["page"].to_list() == [json.loads(line)["page"] for line in lines]
    assert (rows.schema["time"], rows.schema["status"]) == (pl.Datetime("ms", "UTC"), pl.Int16)


def test_no_rows_still_have_their_columns():
    log = logtop.open(SHOP)
    assert log.rows(where="status=418").schema == log.rows(where="status=500").schema
    assert log.report(by="page", where="status=418").tables["page"].columns[:2] == ["key", "pv"]


def test_changes_are_the_commands():
    expected = json.loads(printed("changes", SHOP, "--output", "json"))["changes"]
    found = [vars(each) | {"causes": list(map(vars, each.causes))} for each in logtop.open(SHOP).changes()]
    assert found == expected and len(found) == 2


@pytest.mark.parametrize("is_stored", [False, True])
def test_each_question_sees_the_log_as_it_is_then(save, tmp_path, is_stored):
    path = save(hit("/a"))
    log = logtop.open(path, store=tmp_path / "store" if is_stored else None)
    assert log.report().totals["pv"] == 1
    append(path, hit("/b"))
    assert (log.report().totals["pv"], log.rows()["page"].to_list()) == (2, ["/a", "/b"])


def test_threads_may_share_a_dataset():
    log = logtop.open(SHOP)
    with ThreadPoolExecutor(3) as pool:
        counts = pool.map(lambda status: log.report(where=f"status={status}").totals["pv"], ["5xx", "1xx", "5xx"])
    assert list(counts) == [124, 0, 124]


def test_rejected_lines_are_told_without_printing(save, caplog, capfd):
    log = logtop.open(save(hit() * 20 + "junk\n"))
    assert log.report().lines["rejected"] == 1 and len(log.rows()) == 20
    assert [record.levelno for record in caplog.records] == [logging.WARNING] * len(caplog.records)
    assert "1 of 21 lines rejected" in caplog.text and capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("path", "question", "flags", "error"),
    [
        ("/no/such.log", {}, "", logtop.InputError),
        (SHOP, {"by": "staus"}, "--by staus", logtop.UsageError),
        (SHOP, {"where": "status"}, "--where status", logtop.UsageError),
        (SHOP, {"tz": "Mars/Base"}, "--tz Mars/Base", logtop.UsageError),
    ],
)
def test_errors_have_the_commands_message(path, question, flags, error):
    with pytest.raises(error) as caught:
        logtop.open(path).report(**question)
    assert command("batch", path, *flags.split()).stderr == f"logtop: {caught.value}\n"


@pytest.mark.parametrize(
    ("path", "question", "told"),
    [
        (SHOP, {"wehre": "status=5xx"}, "'wehre'"),
        (SHOP, {"where": {"status": [500, 502]}}, "dictionary"),
        (None, {}, "path"),
    ],
)
def test_a_value_of_the_wrong_kind_is_a_type_error(path, question, told):
    with pytest.raises(TypeError, match=told):
        logtop.open(path).report(**question)


def test_none_leaves_an_option_as_it_was_opened(save):
    report = logtop.open(save(hit(ip="192.0.2.7")), anonymize=True).report(by="ip", anonymize=None)
    assert report.tables["ip"]["key"].to_list() == ["192.0.2.0"]


def test_a_store_is_free_again_after_an_interrupted_question(save, tmp_path, monkeypatch):
    log = logtop.open(save(hit()), store=tmp_path / "store")
    with monkeypatch.context() as then, pytest.raises(KeyboardInterrupt) as held:
        then.setattr("logtop.store.store.Store.recover", Mock(side_effect=KeyboardInterrupt))
        log.report()
    assert held.traceback and log.report().notes == []
    assert batch("--store", tmp_path / "store")["totals"]["pv"] == 1


def test_a_notebook_shows_log_text_as_text(save):
    page = logtop.open(save(hit("/<script>"))).report(by="page")._repr_html_()
    assert page.startswith("<iframe sandbox ") and "/&amp;lt;script&amp;gt;" in page


def test_a_script_that_sets_up_no_logging_sees_nothing(save):
    script = f"import logtop; print(len(logtop.open({str(save(hit() * 20 + 'junk' + chr(10)))!r}).rows()))"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert (done.stdout, done.stderr) == ("20\n", "")
