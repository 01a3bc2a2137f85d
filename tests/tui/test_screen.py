import json
import os
import subprocess
import time

import pytest
from live import dashboard
from support import LOGTOP, SAMPLES, append, hit, stamp, table

from tui.screens.help import KEYS

LOG = SAMPLES / "access.log"


async def test_the_cursor_keeps_its_key_and_esc_returns_to_it(save):
    path = save(hit("/a") * 3 + hit("/b", "192.0.2.2") * 2 + hit("/c"))
    async with dashboard(path) as user:
        await user.press("j")
        append(path, "".join(hit(f"/new{number}") * 9 for number in range(100)))
        await user.sees("PV 906", "102 of 103")
        await user.press("enter")
        await user.sees("page=/b", "PV 2 ")
        append(path, hit("/b", "192.0.2.3") + hit("/a"))
        await user.sees("PV 3 ", "192.0.2.3")
        await user.press("escape")
        await user.sees("PV 908")
        assert user.dashboard.panel.selected.key == "/b"
        await user.press("x")
        await user.sees("page!=/b", "PV 905")


@pytest.mark.thorough
async def test_a_zoomed_panel_reaches_every_key_and_searches(save):
    async with dashboard(save("".join(hit(f"/p{number:06}") for number in range(100_000)))) as user:
        await user.press("z", "G")
        await user.sees("/p099999", "100,000 of 100,000")
        await user.press("slash", *"P07777", "enter")
        await user.sees("/p077770")
        assert len(user.rows()) == 10
        await user.press("escape", "escape")
        await user.sees("IPs")


async def test_a_filter_is_completed_and_its_mistakes_shown():
    async with dashboard(LOG) as user:
        await user.press("slash", *"stat", "tab", *"=x", "enter")
        await user.sees("status is a number or a class")
        await user.press("backspace", *"504", "enter")
        await user.sees("status=504", "PV 15 ")


async def test_windows_count_back_from_now_so_an_outage_shows(save):
    async with dashboard(save(hit(time=stamp(time.time() - 600)))) as user:
        await user.press("t", "5")
        await user.sees("last 5 min ", "PV 0", "No requests")
        assert "of the log" not in user.screen
        await user.press("t", "t", *"20m", "enter")
        await user.sees("last 20 min", "PV 1")


async def test_a_span_of_the_chart_becomes_the_window():
    async with dashboard(LOG) as user:
        await user.press("0", "shift+left")
        await user.sees("Mar 05 18:00 to 20:00: ")
        requests = sum(user.dashboard.chart.chart.requests[-2:])
        await user.press("enter")
        await user.sees("› Mar 05 18:00 to 20:00", f"PV {requests} ")


async def test_the_mouse_chooses_and_drills():
    async with dashboard(LOG) as user:
        await user.pilot.double_click(user.dashboard.grid.panels[2], offset=(4, 2))
        await user.sees("status=401")


async def test_log_text_is_only_ever_text(save):
    long = "/首页/" + "x" * 150 + "/end"
    async with dashboard(save(hit("/a[/]\x1b[2J[bold]") * 2 + hit(long) + "[/red] \x07junk\n")) as user:
        for keys, shown in (
            (["enter"], "page=/a[/]\\x1b[2J[bold]"),
            (["l"], "/a[/]\\x1b"),
            (["r"], "[/red] \\x07junk"),
            (["enter"], "Rejected line ─"),
        ):
            await user.press(*keys)
            await user.sees(shown)
            assert not set(user.screen) & set("\x1b\x07")
        await user.press("escape", "escape", "escape", "escape", "j")
        await user.sees("/首页/xxx", "/end")


async def test_pause_holds_the_display_while_counting_goes_on(save):
    path = save(hit())
    async with dashboard(path) as user:
        await user.press("space")
        append(path, hit())
        await user.until(lambda: user.source.snapshot().totals["pv"] == 2)
        await user.pilot.pause(0.3)
        await user.sees("PAUSED", "PV 1 ")
        await user.press("space")
        await user.sees("PV 2 ")


@pytest.mark.thorough
async def test_export_is_whole_and_asks_before_replacing(save, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    taken = save("mine", "logtop-page.csv")
    async with dashboard(LOG) as user:
        await user.press("e", "enter")
        await user.sees("exists. Press Enter again")
        assert taken.read_text() == "mine"
        await user.press("enter")
        await user.until(lambda: len(taken.read_text().splitlines()) == user.dashboard.panel.ranking.key_count + 1)
        await user.press("e", *"p.json", "enter")
        await user.until(lambda: (tmp_path / "p.json").exists() and (tmp_path / "p.json").read_text().endswith("\n"))
    assert json.loads((tmp_path / "p.json").read_text())[0]["key"] == "/"


@pytest.mark.thorough
@pytest.mark.parametrize("page", ["/it's $(touch pwned) `x` !!", "/esc\x1b[0m", "/(unknown) "])
async def test_the_copied_command_gives_the_same_numbers(save, tmp_path, page):
    now = time.time()
    path = save(hit(page, time=stamp(now - 900)) + hit(page, time=stamp(now - 9)) * 2 + hit(time=stamp(now)), "my log")
    async with dashboard(path) as user:
        path.rename(f"{path}.1")
        append(path, hit(page, "192.0.2.2", time=stamp(now)))
        await user.sees("PV 5")
        await user.press("enter", "t", "5", "2", "y")
        await user.sees("logtop batch")
        copied, totals, rows = (
            user.app.clipboard,
            user.dashboard.snapshot.totals,
            user.rows().select("key", "pv").rows(),
        )
    append(path, hit(page, time=stamp(now + 5)))
    env = os.environ | {"PATH": f"{os.path.dirname(LOGTOP)}:{os.environ['PATH']}"}
    report = json.loads(
        subprocess.run(["sh", "-c", f"{copied} --output json"], capture_output=True, env=env, cwd=tmp_path).stdout
    )
    assert (report["totals"]["pv"], report["totals"]["uv"], table(report, "ip")) == (totals["pv"], totals["uv"], rows)
    assert totals["pv"] == 3 and copied.isprintable() and not (tmp_path / "pwned").exists()


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("name", "shown", "absent"),
    [
        ("flow.dat", "1 Phones", "Pages"),
        ("track.log", "1 Provinces", "Status"),
        ("common.log", "3 Status", "Provinces"),
        ("request.dat", "Hosts", "IPs"),
    ],
)
async def test_each_format_has_its_own_panels_and_survives_every_key(name, shown, absent):
    async with dashboard(SAMPLES / name, size=(160, 48)) as user:
        await user.sees(shown)
        assert absent not in user.screen
        for key in "4lxcwsdtyzba0?r":
            await user.press(key, "enter")
            while user.app.screen is not user.dashboard:
                await user.press("escape")


@pytest.mark.thorough
async def test_any_size_and_either_theme():
    async with dashboard(LOG) as user:
        for size, panels in (((200, 60), 9), ((120, 30), 6), ((40, 10), 1), ((8, 3), 1), ((80, 24), 4)):
            await user.pilot.resize_terminal(*size)
            await user.until(lambda panels=panels: len(user.dashboard.snapshot.rankings) == panels)
            await user.press("T")
        await user.press("7", "question_mark")
        await user.sees(*(keys for keys, _ in KEYS), "Distinct visitors")


@pytest.mark.thorough
async def test_a_missing_file_is_waited_for_and_a_gap_is_shown(tmp_path):
    path = tmp_path / "later.log"
    async with dashboard(path) as user:
        await user.sees("waiting for")
        await user.press("enter", "t", "l", "j")
        append(path, hit())
        await user.sees("PV 1 ", "/a")
        path.write_text("")
        await user.sees("Gap: later.log")


async def test_a_failure_in_the_reading_thread_shows_and_leaves_the_view_working(save, monkeypatch):
    async with dashboard(save(hit())) as user:
        monkeypatch.setattr("logtop.sources.feed.Feeds.poll", lambda feeds: 1 / 0)
        await user.sees("Reading has stopped", "ZeroDivisionError", "STOPPED")
        await user.press("enter")
        await user.sees("page=/a")
