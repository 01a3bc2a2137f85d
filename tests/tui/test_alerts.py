"""Rules that hold, on the dashboard."""

from live import dashboard
from serving import lately
from support import append

from logtop.engine.options import Options
from logtop.engine.rules import Rule

OPTIONS = Options(rules=(Rule.parse("pv>10 over 5m per ip"),))


async def test_an_alert_rings_and_enter_opens_its_requests(save):
    log, rings = save(lately(40, "/old", ago=900, ip="203.0.113.66") + lately(5)), []
    async with dashboard(log, options=OPTIONS) as user:
        user.app.bell = lambda: rings.append(True)
        append(log, lately(12, "/login", ip="203.0.113.66"))
        await user.sees("▲ PV is 12 for ip 203.0.113.66", "⏎: open")
        await user.press("enter")
        assert user.rows(1).select("key", "pv").rows() == [("/login", 12)] and rings == [True]
        await user.sees("ip=203.0.113.66 › last 5 min", "!: list")


async def test_it_does_not_take_enter_from_someone_at_work(save, monkeypatch):
    monkeypatch.setattr("tui.alert_state._AT_WORK_SECONDS", 600)
    async with dashboard(log := save(lately(5)), options=OPTIONS) as user:
        await user.press("1")
        append(log, lately(12, "/login", ip="203.0.113.66"))
        await user.sees("▲", "!: list")
        await user.press("enter")
        await user.sees("page=/a")
        await user.press("exclamation_mark", "enter")
        assert list(map(str, user.dashboard.view.conditions)) == ["ip=203.0.113.66"]
