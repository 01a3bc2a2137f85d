"""Visits in batch and live, and the report that is made of them."""

import json
import random
import re
import subprocess

import pytest
from live import dashboard
from places import database, place
from support import FIREFOX, LOGTOP, append, batch, hit, printed, stamp, table, wait_until

NOON = 1_709_640_000  # 2024-03-05, a Tuesday


def view(visitor, minute, page, **more):
    return hit(page, f"192.0.2.{visitor}", time=stamp(NOON + minute * 60), **{"agent": FIREFOX, **more})


LINES = [
    *(view(1, 0, "/b"), view(1, 0, "/a"), view(1, 0, "/app.js"), view(1, 30, "/pay"), view(1, 61, "/help")),
    *(view(2, 5, "/pay"), view(2, 6, "/gone", status=404), view(3, 5, "/", agent="Googlebot/2.1")),
]
MEASURES = ("pv", "views", "viewers", "visits", "bounces", "visit_s")


def totals(path, *options):
    report = batch(path, "--measures", ",".join(MEASURES), *options)
    assert report["lines"]["counted"] == report["totals"]["pv"]
    return [report["totals"][name] for name in MEASURES]


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize("seed", range(3))
def test_in_any_order_of_lines_and_files(save, tmp_path, seed):
    for number, line in enumerate(random.Random(seed).sample(LINES, len(LINES))):
        save(line, f"logs/{number}.log")
    assert totals(tmp_path / "logs") == [8, 5, 2, 3, 2, 600]
    report = batch(tmp_path / "logs", "--by", "entry_page+exit_page+returning", "--sort", "key")
    assert table(report, "entry_page+exit_page+returning") == [
        (["/a", "/pay", "false"], 3),
        (["/help", "/help", "true"], 1),
        (["/pay", "/pay", "false"], 1),
        ([None] * 3, 3),
    ]


@pytest.mark.quick_cases(3)
@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (("--where", "page=/pay"), [2, 2, 2, 2, 1, 900]),
        (("--since", "2024-03-05T12:20"), [2, 2, 1, 2, 1, 900]),
        (("--where", "entry_page=/a"), [3, 3, 1, 1, 0, 1800]),
        (("--where", "entry_page!=/a"), [5, 2, 2, 2, 2, 0]),
        (("--visit-gap", "31m"), [8, 5, 2, 2, 1, 1830]),
        (("--visitor", "agent"), [8, 5, 1, 2, 1, 900]),
        (("--anonymize",), [8, 5, 2, 3, 2, 600]),
    ],
)
def test_visits_are_formed_before_filters(save, options, expected):
    assert totals(save("".join(LINES)), *options) == expected


def test_rows_carry_their_visit(save):
    path = save("".join(LINES))
    rows = [json.loads(line) for line in printed("rows", path, "--select", "visit", "--output", "json").splitlines()]
    assert [row["visit"] for row in rows] == [1, 1, None, 1, 3, 2, None, None]
    assert printed("rows", path, "--where", "returning=true") == LINES[4]


@pytest.mark.thorough
def test_live_a_late_line_joins_two_visits(save, tmp_path):
    path, out = save("".join(LINES)), tmp_path / "out"
    options = ["--output", "json", "--interval", "0.05", "--measures", "visits,bounces", "--where", "entry_page=/a"]
    with out.open("w") as file, subprocess.Popen([LOGTOP, "watch", path, *options], stdout=file) as watch:

        def counted(lines):
            reports = [json.loads(line) for line in out.read_text().split("\n")[:-1]]
            return reports and reports[-1]["lines"]["counted"] == lines and reports[-1]["totals"]["visits"] == 1

        try:
            assert wait_until(lambda: counted(3))
            append(path, view(1, 45, "/late"))
            assert wait_until(lambda: counted(5))
        finally:
            watch.terminate()


@pytest.mark.thorough
async def test_the_dashboard_splits_a_panel_and_drills_into_visits(save, tmp_path):
    path = save("".join(LINES))
    async with dashboard(path) as user:
        assert user.source._service._engine.buffer.dictionaries.visits is None
        await user.press("d", *"entry", "enter")
        assert user.rows().select("key", "visits").rows()[:3] == [("/a", 1), ("/help", 1), ("/pay", 1)]
        append(path, view(1, 45, "/late"))
        await user.until(lambda: "/help" not in user.rows()["key"])
        await user.press("plus", *"exit", "enter")
        await user.sees("/a · /help")
        await user.press("enter")
        await user.sees("entry_page=/a › exit_page=/help", "PV 5 ")
        await user.press("l", "e", *str(out := tmp_path / "r.csv"), "enter")
        await user.until(out.exists)
        assert [line.split(",")[1] for line in out.read_text().splitlines()] == [
            "page",
            "/b",
            "/a",
            "/pay",
            "/help",
            "/late",
        ]


def test_the_report_for_a_sites_owner(save, tmp_path):
    lost = view(2, 7, "/old", status=404).replace('"-"', '"https://news.example/<b>"')
    path = save("".join(LINES) + lost + view(4, 3 * 1440, "/last"))
    places = database(tmp_path / "a.mmdb", "DBIP-City-Lite", {"192.0.2.0/24": place("CN", "Hubei")})
    page = printed("batch", path, "--output", "html", "--title", "Q1 <review>", "--geoip", places)
    headings = re.findall(r"<h[12]>([^<]*?) ?<", page)
    assert headings[:5] == [
        "Q1 &lt;review&gt;",
        "Visitors by day",
        "Visits by day",
        "Page views by day",
        "Bounce rate by day",
    ]
    assert headings[6:-2] == [
        "Pages",
        "Entry pages",
        "Channels",
        "Countries",
        "Provinces",
        "Devices",
        "Crawlers",
        "Not found",
        "Responses",
    ]
    assert all(
        text in page for text in ("Mar 06: 0<", "from https://news.example/&lt;b&gt;", "DB-IP", "single page view")
    )
    assert not re.search("<script|<link|<img|src=|href=|url\\(|app.js", page)


def test_a_long_log_is_charted_in_weeks_from_monday(save):
    page = printed("batch", save("".join(view(1, day * 1440, "/") for day in range(200))), "--output", "html")
    assert "Visits by week" in page and "<title>Mar 04 2024: 6<" in page and "<title>Mar 11 2024: 7<" in page
