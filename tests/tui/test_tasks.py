"""What the engineer on call comes to find out, each within its budget of keys."""

import pytest
from live import dashboard
from support import SAMPLES, batch, table

from logtop.demo import HAMMERER, STUCK_BUYERS

LOG = SAMPLES / "access.log"


def totals(*options):
    found = batch(LOG, *options)["totals"]
    return f"PV {found['pv']:,}", f"UV {found['uv']:,}"


async def test_a_5xx_spike_which_url_which_ips_since_when():
    async with dashboard(LOG) as user:
        await user.press("w")
        await user.sees("5xx on route /api/checkout rose from", "Mar 05 2025 19:19", HAMMERER)
        assert user.screen.count(" rose from ") == 2
        await user.press("enter")
        await user.sees("status=5xx › route=/api/checkout", "Mar 05 19:19", *STUCK_BUYERS)
        assert (user.keys, len(user.rows(2))) == (2, 3)


async def test_a_hammering_ip_its_urls_agent_and_lines():
    async with dashboard(LOG) as user:
        await user.press("2", "enter")
        await user.sees(f"ip={HAMMERER}", "/login")
        await user.press("l")
        await user.sees("Requests, newest first", "python")
        await user.press("enter")
        await user.sees(f"{HAMMERER} - - [05/Mar/2025:14:49", "python-requests/2.32.3")
        assert user.keys == 4


@pytest.mark.thorough
async def test_yesterdays_pv_and_uv_then_the_top_pages():
    yesterday = ("--since", "2025-03-04", "--until", "2025-03-05")
    async with dashboard(LOG) as user:
        await user.press("t", "y")
        await user.sees("yesterday in the log", *totals(*yesterday))
        await user.press("enter")
        await user.sees(*totals(*yesterday, "--where", "page=/"))
        assert user.keys == 3


@pytest.mark.thorough
async def test_p95_by_route_over_the_last_five_minutes():
    async with dashboard(LOG) as user:
        await user.press("t", "5", "d", "r", "enter", "s", "9")
        await user.sees("Routes", "▾p95", "last 5 min of the log")
        expected = batch(LOG, "--since", "2025-03-05T19:34:51", "--by", "route", "--sort", "p95_ms", "--top", "0")
        assert (user.keys, user.rows().select("key", "p95_ms").rows()) == (7, table(expected, "route", "p95_ms"))


async def test_without_bots_and_assets():
    async with dashboard(LOG) as user:
        await user.press("b", "a")
        await user.sees("no bots › no assets", *totals("--where", "bot=false", "--where", "static=false"))


@pytest.mark.thorough
async def test_this_hour_against_the_one_before_per_page():
    def requests_per_page(since, until):
        span = ("--since", f"2025-03-05T{since}", "--until", f"2025-03-05T{until}")
        return dict(table(batch(LOG, "--by", "page", "--top", "0", *span), "page"))

    now, before = requests_per_page("18:39:51", "19:39:51"), requests_per_page("17:39:51", "18:39:51")

    async with dashboard(LOG) as user:
        await user.press("t", "h", "c", "z")
        await user.sees("Change", "+109")
        rows = user.rows().select("key", "pv", "before_pv").rows()

    shown = {page: (pv, earlier) for page, pv, earlier in rows}
    assert shown == {page: (now.get(page, 0), before.get(page, 0)) for page in now | before}
