"""On a large log a click is first answered with the quickest figures, which must be the final ones."""

import re

import pytest
from browsers import chromium
from serving import TOKEN, Served
from support import FIREFOX, hit, stamp, wait_until

NOON, LINES = 1_709_640_000, 600_000
BUSY = 'aria-busy="true"'


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    def line(number):
        page, ip, status = f"/{number % 7}", f"192.0.2.{number % 200}", 500 if number % 50 == 1 else 200
        return hit(page, ip, status, time=stamp(NOON + number * 30), agent=FIREFOX, more=f" rt=0.{number % 900:03}")

    (log := tmp_path_factory.mktemp("large") / "access.log").write_text("".join(map(line, range(6000))) * 100)
    return log


@pytest.fixture(scope="module")
def served(log):
    served = Served(log)
    yield served.reaches(LINES)
    assert served.stop() == 0


def figures(page):
    rows = re.findall(r'<tr data-key="([^"]*)".*?</td>(.*?)</tr>', page, re.S)
    totals = re.findall(r'<li data-key="([^"]*)">.*?<strong>(.*?)</strong>', page, re.S)
    cells = ((key, enumerate(re.findall(r">([^<]+)</td>", row))) for key, row in rows)
    return {*totals, *((key, *cell) for key, row in cells for cell in row)}


def click(served, query):
    status, page, _ = served.get(f"/?{query}", {"Authorization": f"Bearer {TOKEN}", "Prefer": "return=minimal"})
    assert status == 200
    return page


def assert_the_first_figures_stay(served, query):
    first, whole = click(served, query), served.get(f"/?{query}")[1]
    assert BUSY in first and BUSY not in whole
    known = {each for each in figures(first) if each[-1] != "…"}
    assert known and known < figures(whole) and "…" not in {each[-1] for each in figures(whole)}


@pytest.mark.thorough
@pytest.mark.parametrize(
    "query",
    [
        "where=status=200",
        "where=page!=/1&sort=p95_ms&chart=uv",
        "where=page!=/2&per=status&by=page&having=uv>1",
        "where=page!=/3&by=page+status,hour&requests=3",
        "since=2024-03-06T12&until=2024-03-07T12&compare=1",
        "view=visitors&step=page=/1&step=page=/2",
        "view=visitors&since=today&by=page,first.week+week",
        "view=visitors&since=2024-03-06T13&until=2024-03-07T12&compare=1",
    ],
)
def test_the_first_figures_stay(served, query):
    assert_the_first_figures_stay(served, query)


@pytest.mark.thorough
def test_visits_are_ready_soon_after_the_page_is_opened(log):
    served = Served(log).reaches(LINES)
    assert wait_until(lambda: BUSY not in click(served, "view=visitors"), 30)
    assert_the_first_figures_stay(served, "view=visitors&where=entry_page=/1")
    assert served.stop() == 0


@pytest.mark.thorough
def test_the_rest_follows_in_a_browser(served, tmp_path):
    with chromium(tmp_path, 1400, 900) as browser:
        browser.open(f"{served.url}/?token={TOKEN}&by=page")
        browser.click("a", "Leave out /5")
        browser.comes("!document.querySelector('[aria-busy]') && location.search.includes('where')")
        assert browser.rows("Pages")[0][:3] == ["/0", "85,800", "200"]
