"""Pairs, --per, --having, --define, --compare, and the forms that such tables take."""

import io
from collections import Counter

import polars as pl
import pytest
from live import dashboard
from support import SAMPLES, batch, command, hit, printed, stamp, table

from logtop.errors import InputError, UsageError

LOG = SAMPLES / "access.log"
WORDS = [line.split() for line in LOG.read_text().splitlines()]
DAY = 1_709_596_800  # 2024-03-05


def test_pairs_have_a_list_in_json_and_a_column_each_in_csv():
    counts = Counter((words[5][1:], words[8]) for words in WORDS)
    assert {
        tuple(key): pv for key, pv in table(batch(LOG, "--by", "method+status", "--top", "0"), "method+status")
    } == counts
    lines = printed(
        "batch", LOG, "--by", "method + status", "--per", "day", "--measures", "pv", "--output", "csv"
    ).splitlines()
    assert lines[0] == "day,method,status,pv" and lines[1].startswith("2025-03-04,GET,200,")
    frame = pl.read_parquet(
        io.BytesIO(command("batch", LOG, "--by", "method+status", "--output", "parquet", binary=True).stdout)
    )
    assert {(method, status): pv for method, status, pv in frame.select("method", "status", "pv").rows()} == counts


def test_having_comes_before_top_and_leaves_the_totals(save):
    path = save(
        hit("/a") * 9 + hit("/a", status=500) + hit("/b", status=500) + hit("/c") * 5 + hit("/c", status=500) * 5
    )
    report = batch(path, "--by", "page", "--sort", "error_pct", "--having", "pv>=5", "--top", "1")
    assert (table(report, "page"), report["totals"]["pv"]) == ([("/c", 10)], 21)
    assert (
        printed("batch", path, "--by", "page", "--having", "errors>0 and error_pct<50%", "--output", "keys") == "/a\n"
    )


def test_partitions_are_escaped_and_read_back(save, tmp_path):
    path = save(hit("/a/b=c") * 2 + hit("/中") + hit().replace("GET /a HTTP/1.1", "-"))
    told = command("batch", path, "--by", "status", "--per", "page", "--output-dir", tmp_path / "out").stderr
    assert "PARTITIONED BY (`page` STRING)" in told
    names = sorted(each.name for each in (tmp_path / "out" / "status").iterdir())
    assert names == ["page=%2Fa%2Fb%3Dc", "page=%2F中", "page=__HIVE_DEFAULT_PARTITION__"]
    again = batch(tmp_path / "out", "--by", "partition_page")
    assert table(again, "partition_page", "count") == [("/a/b=c", 2), ("/中", 1), (None, 1)]
    with pytest.raises(InputError, match="too long"):
        printed("batch", save(hit("/" + "x" * 300)), "--per", "page", "--output-dir", tmp_path / "long")
    assert not (tmp_path / "long").exists()


def test_a_defined_dimension_is_like_any_other():
    options = ("--define", r"carrier=phone~^(\d\d\d)", "--define", "last=carrier~(.)$", "--where", "last!=9 status=200")
    flows = [line.split("\t") for line in (SAMPLES / "flow.dat").read_text().splitlines()]
    expected = Counter(cells[1][:3] for cells in flows if cells[1][2] != "9" and cells[-1] == "200")
    assert dict(table(batch(SAMPLES / "flow.dat", *options, "--by", "carrier", "--top", "0"), "carrier")) == expected


def test_compare_gives_the_span_before_and_lines_up_times(save):
    hours = {0: 1, 5: 2, 23: 1, 24: 3, 29: 7, 47: 1}
    path = save(
        "".join(
            hit(f"/{hour % 2}", time=stamp(DAY + hour * 3600 + 59 * 60 * (hour == 47))) * count
            for hour, count in hours.items()
        )
    )
    report = batch(path, "--since", "2024-03-06", "--compare", "--by", "hour,weekday,page", "--measures", "pv")
    assert (report["totals"]["pv"], report["lines"]["counted"]) == (11, 11)
    options = ("--since", "2024-03-06", "--until", "2024-03-07", "--compare", "--measures", "pv")
    report = batch(path, *options, "--by", "hour,weekday,page")
    assert report["totals"]["before"] == {"pv": 4} and "notes" not in report
    assert [(row["pv"], row["before"]["pv"]) for row in report["tables"]["hour"]] == [(3, 1), (7, 2), (1, 1)]
    assert report["tables"]["weekday"] == [
        {"key": "Tue", "pv": 0, "before": {"pv": 4}},
        {"key": "Wed", "pv": 11, "before": {"pv": 0}},
    ]
    assert "was 4, +175%" in printed("batch", path, *options)
    uncovered = printed(
        "batch",
        path,
        "--since",
        "2024-03-05T12",
        "--until",
        "2024-03-07",
        "--compare",
        "--by",
        "hour_of_day",
        "--measures",
        "uv",
    )
    assert "does not cover" in uncovered and "%" not in uncovered


def test_a_time_table_is_not_cut_in_silence():
    assert "first 1 of 2" in batch(LOG, "--by", "day", "--top", "1")["notes"][0]
    assert "notes" not in batch(LOG, "--by", "day", "--top", "1", "--sort", "pv")


def test_a_block_list_needs_its_proxies_named(save):
    path = save("".join(hit(ip="10.0.0.1", more=f' "203.0.113.{number}"') for number in range(30)))
    with pytest.raises(UsageError, match="--trust-proxy"):
        printed("batch", path, "--by", "network", "--output", "keys")
    assert (
        printed("batch", path, "--by", "network", "--output", "keys", "--trust-proxy", "10.0.0.1") == "203.0.113.0/24\n"
    )


@pytest.mark.parametrize(
    "options",
    [
        ("--by", "page+"),
        ("--by", "page+nothing"),
        ("--by", "page+bytes"),
        ("--by", "_visit"),
        ("--per", "a,b"),
        ("--per", "nothing"),
        ("--having", "pv"),
        ("--having", "size>1"),
        ("--having", "up>1"),
        ("--define", "a=page"),
        ("--define", "a=page~("),
        ("--define", "a=page~x"),
        ("--define", "page=ip~(.)"),
        ("--define", "a=nothing~(.)"),
        ("--compare",),
        ("--visit-gap", "soon"),
    ],
)
def test_a_mistake_is_one_line(options):
    with pytest.raises(UsageError) as raised:
        printed("batch", LOG, *options)
    assert "\n" not in str(raised.value)


@pytest.mark.parametrize("mark", ["\t", ","])
def test_an_earlier_jobs_numbers_are_all_kept(save, mark):
    flow = batch(save("13800138000\t900\t100\t1000\n13900139000\t5\t2000\t2005\n".replace("\t", mark)))
    assert table(flow, "key", "up", "down", "total") == [
        ("13900139000", 5, 2000, 2005),
        ("13800138000", 900, 100, 1000),
    ]
    other = batch(save("/a\t7\t3\t0.25\t900\n/b\t8\t1\t0.5\t4\n".replace("\t", mark)), "--sort", "count_4")
    assert table(other, "key", "count", "count_2", "count_4") == [("/a", 7, 3, 900), ("/b", 8, 1, 4)]
    assert "column 4" in other["notes"][0]


@pytest.mark.parametrize(("first", "later"), [("\t", ","), ("\t", ", "), ("\t", " "), (" ", " ")])
def test_a_jobs_value_may_print_its_numbers_as_it_likes(save, first, later):
    flows = {"13800138001": (100, 200, 300), "13800138002": (400, 500, 900)}
    text = "".join(f"{phone}{first}{later.join(map(str, numbers))}\n" for phone, numbers in flows.items())
    assert batch(save(text))["totals"] == {"up": 500, "down": 700, "total": 1200}


def test_thousands_are_not_several_numbers(save):
    assert batch(save("a\t1,234,567\nb\t2,000,000\n"))["totals"] == {"count": 3_234_567}


def test_the_second_key_of_a_pair_is_not_read_back_as_a_count(tmp_path):
    batch(LOG, "--by", "page+status", "--output-dir", tmp_path / "out")
    with pytest.raises(InputError, match="keys are pairs"):
        batch(tmp_path / "out" / "page+status")


@pytest.mark.thorough
async def test_the_dashboard_lines_up_compared_days_as_batch_does(save):
    noon = 1709640000
    path = save("".join(hit(time=stamp(noon + hour * 3600)) * (2 if hour < 12 else 3) for hour in range(-13, 37)))
    async with dashboard(path, size=(120, 30)) as user:
        await user.press("t", "t", *"2024-03-06", "enter", "c", "d", *"day", "enter")
        await user.sees("Days", "+50%")
        assert "gone" not in user.screen and " new" not in user.screen
