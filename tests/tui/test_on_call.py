"""The parts of the screen that whoever is paged relies on."""

import gzip

import pytest
from live import dashboard
from support import FIREFOX, append, hit, stamp

START = 1_709_632_800 + 3600  # 2024-03-05T11:00:00Z


def request(second):
    more = f" rt=0.{second % 900:03} upstream_addr=10.0.0.{second % 2}:80 host=h{second % 3}.example rid=r{second}x"
    status = 502 if second >= 7170 else 404 if second % 100 == 0 else 200
    return hit(f"/item/{second % 7}", f"192.0.2.{second % 9}", status, 10, stamp(START + second), FIREFOX, more)


@pytest.fixture
def log(save):
    return save("".join(map(request, range(7200))))


@pytest.mark.thorough
async def test_the_header_has_the_last_minute_and_panels_earn_their_place(log):
    async with dashboard(log, size=(120, 35)) as user:
        await user.sees("5xx 0.4%", "Last min 1.0/s  5xx 50%  p95 896 ms", "upstream_addr", "Routes", "Hosts")
        assert not [text for text in ("(unknown)", "database", "Browsers") if text in user.screen]
    async with dashboard(log) as user:
        assert user.rows(2).columns == ["key", "pv", "errors"]


@pytest.mark.thorough
async def test_the_chart_shows_each_measure_exactly_and_live(log):
    async with dashboard(log) as user:
        await user.press("v", "u")
        chart = user.dashboard.snapshot.chart
        assert (chart.step, set(chart.figures), sum(chart.client_errors)) == (120, {9}, 72)
        await user.press("v", "b")
        append(log, request(7199))
        await user.until(lambda: user.dashboard.snapshot.chart.figures == (1200,) * 59 + (1210,))
        await user.press("v", "9")
        assert user.dashboard.snapshot.chart.figures[0] == 113
        await user.press("v", "5")
        await user.sees("26%", "5xx rate")


async def test_sorting_by_change(save):
    pages = {"/same": (50, 50), "/up": (5, 25), "/gone": (30, 0)}
    lines = (
        hit(page, time=stamp(START + hour * 3600 + 9)) * counts[hour]
        for page, counts in pages.items()
        for hour in (0, 1)
    )
    ends = hit("/same", time=stamp(START)) + hit("/same", time=stamp(START + 7199))
    async with dashboard(save(ends + "".join(lines))) as user:
        await user.press("c", "s", "c")
        assert user.rows()["key"].to_list() == ["/gone", "/up", "/same"]


@pytest.mark.thorough
async def test_the_request_list_searches_turns_over_and_pivots(log):
    async with dashboard(log) as user:
        await user.press("l", "o")
        await user.sees("oldest first", "11:00:00", "10.0.0.1:80")
        await user.press("slash", *"R4321X", "enter")
        await user.sees("/R4321X", "12:12:01")
        assert len(user.app.screen.rows.requests) == 1
        await user.press("p", "enter")
        await user.sees("ip=192.0.2.1", "PV 800 ")


@pytest.mark.thorough
async def test_text_that_the_panel_lacks_offers_the_fields_that_have_it(log):
    async with dashboard(log) as user:
        await user.press("slash", *"h2.ex", "enter")
        await user.sees("Not in Pages", "host", "2,400 requests")
        await user.press("enter")
        await user.sees("host=h2.example", "PV 2,400 ")
        assert not user.dashboard.view.panel.search


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("typed", "requests"),
    [
        ("12:10..12:40", "1,800"),
        ("12:10..", "3,000"),
        ("11:05..11:06", "60"),
        ("22:10..11:30", "1,800"),
        ("15m", "900"),
    ],
)
async def test_a_time_is_typed_straight_after_t(log, typed, requests):
    async with dashboard(log) as user:
        await user.press("t", *typed, "enter")
        await user.sees(f"PV {requests} ")
        assert user.dashboard.view.focus == 0
        await user.press("escape")
        await user.sees("PV 7,200 ")


@pytest.mark.thorough
async def test_older_rotations_are_offered_and_loaded_once(log):
    log.with_name(f"{log.name}.1").write_text("".join(map(request, range(-100, 0))))
    log.with_name(f"{log.name}.2.gz").write_bytes(gzip.compress("".join(map(request, range(-130, -100))).encode()))
    async with dashboard(log) as user:
        await user.sees("2 older rotations", "PV 7,200 ")
        await user.press("o", "o")
        await user.sees("PV 7,330 ")
        log.with_name(f"{log.name}.1").rename(log.with_name(f"{log.name}.3"))
        append(log, request(7200))
        await user.sees("PV 7,331 ")
        assert "older" not in user.screen and "Gap" not in user.screen
