"""What the HTML report says and draws."""

import re
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from support import FIREFOX, SAMPLES, hit, printed


def views(first, days, zone=UTC):
    """A page view at half past every sixth hour, and another just before each midnight."""
    start = datetime.fromisoformat(first).replace(tzinfo=zone)
    times = (start + timedelta(day, hours=hour) for day in range(days) for hour in (0.5, 6.5, 12.5, 18.5, 23.5))
    return "".join(hit("/", time=f"{time:%d/%b/%Y:%H:%M:%S %z}", agent=FIREFOX) for time in times)


def section(page, title):
    """Its remark, and each row's key and first figure."""
    remark, body = re.search(rf"(?s)<h2>{title} <small>(.*?)</small></h2>(.*?)</table>", page).groups()
    rows = re.findall(r'<span class="key">(.*?)</span></div></td><td>(.*?)</td>', body)
    return remark, [(re.sub("</?small>", "", key), figure) for key, figure in rows]


@pytest.mark.quick_cases(2)
@pytest.mark.parametrize(
    ("where", "first", "count"),
    [
        ("month=2025-03", "2025-03-01", 31),
        ("month=2025-03,2025-09", "2025-03-01", 61),
        ("day>=2025-12-20", "2025-12-20", 12),
        ("weekday=Sun", "2025-01-05", 52),
        ("minute>=2025-12-30T12:15", "2025-12-30", 2),
    ],
)
def test_only_the_selected_days_are_shown(save, where, first, count):
    _, days = section(printed("batch", save(views("2025-01-01", 365)), "--where", where, "--output", "html"), "By day")
    assert (days[0][0][:10], len(days), {visitors for _, visitors in days}) == (first, count, {"1"})


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize("first", ["2025-03-28", "2025-10-24"])
@pytest.mark.parametrize("is_converted", [False, True])
def test_a_clock_change_adds_and_drops_no_day(save, first, is_converted):
    text = views(first, 5, ZoneInfo("Europe/Berlin"))
    page = printed("batch", save(text), *["--tz", "Europe/Berlin"] * is_converted, "--output", "html")
    assert [visitors for _, visitors in section(page, "By day")[1]] == ["1"] * 5


def test_a_missing_page_ranks_by_all_its_requests(save):
    def missing(page, referrer):
        return hit(page, status=404, agent=FIREFOX).replace('"-"', f'"{referrer}"')

    lines = [missing("/privacy", f"https://shop.example/p{number}") for number in (*range(40), 7)]
    lines += [missing(f"/old{number}", "-") * 3 for number in range(15)] + [missing("/one", "https://a.example/") * 4]
    remark, rows = section(printed("batch", save(hit("/") + "".join(lines)), "--output", "html"), "Not found")
    assert remark.startswith("top 10 of 17") and rows[:3] == [
        ("/privacy from https://shop.example/p7 (2 of them)", "41"),
        ("/one from https://a.example/", "4"),
        ("/old0 no referrer", "3"),
    ]


def test_only_a_table_that_is_cut_says_so(save):
    log = save("".join(hit(f"/{letter}", agent=FIREFOX) for letter in "abc") + hit("/x", agent="Googlebot/2.1"))
    page = printed("batch", log, "--top", "2", "--output", "html")
    assert [section(page, title)[0] for title in ("Pages", "Crawlers")] == ["top 2 of 3", "not counted as visitors"]
    assert "<small>top 2</small>" in printed("batch", log, "--top", "2", "--per", "status", "--output", "html")


def test_a_day_that_the_month_before_lacks_is_compared_with_nothing(save):
    march = ("--since", "2025-03", "--until", "2025-04", "--compare")
    page = printed("batch", save(views("2025-01-31", 62)), *march, "--output", "html")
    assert "Mar 28: 1, was 1<" in page and "Mar 29: 1, was –<" in page and "was 0<" not in page


def html(*arguments):
    return printed("batch", *arguments, "--output", "html").partition("</style>")[2]


def test_it_is_written_for_its_reader():
    page = html(SAMPLES / "access.log")
    assert "<h1>access.log</h1>" in page and str(SAMPLES) not in page and "--" not in page
    assert [key for key, _ in section(page, "Referring sites")[1]] == [
        "www.google.com",
        "www.baidu.com",
        "news.example",
    ]


def test_slow_routes_are_drawn_by_their_time(save):
    lines = hit("/slow", more=" rt=2.000", agent=FIREFOX) * 20 + hit("/quick", more=" rt=0.500", agent=FIREFOX) * 80
    bars = re.findall(r'class="bar(\d+)"><div><span class="key">(/\w+)', html(save(lines)).partition("Slow routes")[2])
    assert bars == [("100", "/slow"), ("25", "/quick")]


def test_a_small_change_is_not_minus_zero(save):
    days = (hit(time=f"0{day}/Mar/2024:00:00:00 +0000") * count for day, count in ((4, 1000), (5, 999), (6, 1)))
    page = html(save("".join(days)), "--since", "2024-03-05", "--until", "2024-03-06", "--compare", "--by", "page")
    assert "<td>-0.1%</td>" in page and "-0%" not in page


def test_logs_that_are_no_web_server_s_get_true_words(save):
    assert "The log has no lines." in html(save(""))
    assert "No line was left" in html(SAMPLES / "access.log", "--where", "status=418")
    for name in ("flow.dat", "track.log"):
        assert "number of records" in (page := html(SAMPLES / name)) and "crawlers" not in page


def test_cohorts_are_a_triangle_and_a_funnel_has_its_steps():
    assert 'class="triangle"' in html(SAMPLES / "shop.json", "--by", "first.week+week")
    steps = ("--step", "page=/cart", "--step", "page=/pay")
    rows = printed("funnel", SAMPLES / "shop.json", *steps, "--output", "csv").splitlines()[1:]
    page = printed("funnel", SAMPLES / "shop.json", *steps, "--output", "html")
    assert section(page, "Funnel")[1] == [tuple(row.split(",")[:2]) for row in rows]
