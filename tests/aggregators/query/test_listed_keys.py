"""Filters by a file of keys and by a pair, and the export of keys."""

import pytest
from live import dashboard
from support import FIREFOX, batch, command, hit, table

import logtop
from logtop.client.display import shorten_key
from logtop.errors import UsageError

LOG = "".join(hit(f"/p{n % 3}", f"203.0.113.{n}", 404 if n % 2 else 200) for n in range(1, 31)) + hit(
    "@keys", "2001:db8::1"
)


@pytest.mark.parametrize(
    ("field", "listed", "count"),
    [
        ("ip", "203.0.113.1\n203.0.113.16/29\n", 9),
        ("ip", "\ufeffip\r\n 203.0.113.1 # a scanner\r\n\r\n2001:DB8:0::1", 2),
        ("page", '"/p1"\n/p2#top\n', 20),
        ("status", "4xx\n", 15),
        ("ip", "", 0),
    ],
)
def test_any_key_in_a_file(save, field, listed, count):
    log, keys = save(LOG), save(listed, "keys")
    assert [batch(log, "--where", f"{field}{op}@{keys}")["totals"]["pv"] for op in ("=", "!=")] == [count, 31 - count]


def test_a_mistake_names_its_line(save):
    with pytest.raises(UsageError, match=r"keys, line 2: '10\.0\.0\.0/99' is not a network"):
        batch(save(LOG), "--where", f"ip=@{save('10.0.0.1' + chr(10) + '10.0.0.0/99', 'keys')}")
    with pytest.raises(UsageError, match="write page==@absent"):
        batch(save(LOG), "--where", "page=@absent")


@pytest.mark.thorough
def test_only_the_users_own_terminal_may_name_a_file(save, serve, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    log, _ = save(LOG), save("/p1\n/p2\n", "keys")
    assert (
        batch(log, "--where", "page==@keys")["totals"]["pv"]
        == logtop.open(log).report(where="page=@keys").totals["pv"]
        == 1
    )
    (served := serve(log, "--where", "page!=@keys")).reaches(31)
    assert [served.report(query)["totals"]["pv"] for query in ("", "where=page%3D%40keys", "where=ip%3D@/a")] == [
        11,
        1,
        0,
    ]


def test_a_pair_is_left_out_and_not_its_parts(save):
    report = batch(save(LOG), "--where", 'page+status!=["/p1",404]', "--by", "status")
    assert table(report, "status") == [("200", 16), ("404", 10)]
    assert "a list of its keys" in command("batch", save(LOG), "--where", "page+status=/p1").stderr


async def test_the_dashboard_leaves_out_a_pair_and_exports_keys_to_filter_by(save, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    async with dashboard(save(LOG)) as user:
        await user.press("plus", *"status", "enter", "x")
        await user.sees("PV 26 ", 'page+status!==["/p0","200"]')
        await user.press("escape", "escape", "slash", *"status=404", "enter", "2", "e", *"a.txt", "enter")
        await user.until(lambda: (tmp_path / "a.txt").exists() and len((tmp_path / "a.txt").read_text().split()) == 15)
        await user.press("escape", "slash", *"ip!=@a.txt", "enter")
        await user.sees("PV 16 ")


async def test_servers_are_shown_by_their_errors_and_their_p95(save):
    lines = (
        hit(status=502 if n % 8 == 1 else 200, more=f" rt=0.0{n}0 upstream_addr=10.0.0.{n % 2}:80") for n in range(8)
    )
    async with dashboard(save("".join(lines) * 9), (160, 48)) as user:
        [panel] = (each for each in user.dashboard.grid.panels if each.state.dimension == "upstream_addr")
        assert panel.ranking.table.measures[:3] == ("pv", "error_pct", "p95_ms")


@pytest.mark.parametrize(
    ("agent", "start"),
    [
        (FIREFOX, "…Firefox/133.0 (X11"),
        ("Mozilla/5.0 (X11) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/131 Edg/131", "…Edg/131 Chrome"),
        ("Mozilla/5.0 (Linux) Chrome/131 Mobile Safari/537.36 (compatible; Googlebot/2.1)", "…Googlebot/2.1"),
        ("python-requests/2.32.3 and a long tail", "python-requests/2"),
    ],
)
def test_a_cut_agent_keeps_what_tells_it_apart(agent, start):
    assert shorten_key(agent, 24).startswith(start)
