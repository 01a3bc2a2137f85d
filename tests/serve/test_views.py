"""The served page's parameters, its paths for scripts, named views, and the links in alerts."""

import json
import re
from datetime import datetime
from html import unescape
from urllib.parse import unquote
from zoneinfo import ZoneInfo

import pytest
from live import dashboard
from serving import Served, lately
from support import SAMPLES, batch, command, hit, printed

from logtop.api.arguments import Arguments
from logtop.api.views import named_views
from logtop.client.protocol import Opening
from logtop.engine.options import Options

LOG = SAMPLES / "access.log"


@pytest.fixture(scope="module")
def sample():
    served = Served(LOG, "--view", "Errors=where=status=5xx&by=route&top=5")
    yield served.reaches(len(LOG.read_text().splitlines()))
    assert served.stop() == 0


def totals(page):
    return [int(text.replace(",", "")) for text in re.findall(r"<strong>([\d,]+)</strong>", page)]


def test_scripts_get_what_the_commands_give(sample):
    rows = printed("rows", LOG, "--where", "status=500", "--output", "json").splitlines()
    newest = json.loads(sample.get("/requests.json?where=status=500&top=3")[1])["requests"]
    assert newest == list(map(json.loads, reversed(rows[-3:])))
    changes = json.loads(printed("changes", LOG, "--output", "json"))
    assert json.loads(sample.get("/changes.json")[1]) == changes
    table = printed("batch", LOG, "--by", "page", "--top", "0", "--measures", "pv,uv", "--output", "csv")
    assert sample.get("/report.csv?by=page&top=0&measures=pv,uv")[1].splitlines() == table.splitlines()


def test_the_visitors_tab_agrees_with_a_batch_run(sample):
    page = sample.get("/?view=visitors&where=entry.channel=search")[1]
    wanted = batch(LOG, "--where", "entry.channel=search", "--measures", "viewers,visits,views")["totals"]
    assert totals(page) == [wanted["viewers"], wanted["visits"], wanted["views"]]


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("where=/cart", "where=page~/cart"),
        ("where=203.0.113.66", "where=ip=203.0.113.66"),
        ("step=/cart&step=page=/pay&step=/cart", "step=page~/cart&step=page=/pay&step=page~/cart"),
        ("view=Errors&top=3", "where=status=5xx&by=route&top=5&top=3"),
        ("by=page,ip&dimension=status&split=ip", "by=page,ip+status"),
    ],
)
def test_what_is_typed_leads_to_a_plain_address(sample, typed, meant):
    status, _, headers = sample.get(f"/?{typed}")
    assert (status, unquote(headers["Location"])) == (303, f"?{meant}")


@pytest.mark.parametrize(
    "mistake",
    [
        "where=statsus=500",
        "where=page~(",
        "where=nowhere",
        "sort=up",
        "top=x",
        "by=a",
        "since=x",
        "having=x",
        "chart=x",
        "step=page~(",
    ],
)
def test_a_mistake_is_explained_and_the_figures_stay(sample, mistake):
    status, page, _ = sample.get(f"/?where=status=5xx&{mistake}")
    problem = unescape(re.search(r'id="problem"[^>]*>([^<]+)', page)[1])
    assert (status, totals(page)[0]) == (400, 124) and "--" not in problem


def test_a_misspelled_field_gets_a_guess_and_no_list(sample):
    problem = re.search(r'id="problem"[^>]*>([^<]+)', sample.get("/?where=stauts=500")[1])[1]
    assert unescape(problem) == "unknown field 'stauts', though there is 'status'."


@pytest.mark.parametrize(
    ("query", "since", "until"),
    [
        ("since=1h&compare=0", "2025-03-05T18:39:51", "2025-03-06"),
        ("since=today", "2025-03-05", "2025-03-06"),
        ("since=yesterday&until=today", "2025-03-04", "2025-03-05"),
    ],
)
def test_windows_of_an_old_log_count_back_from_its_end(sample, query, since, until):
    page = sample.get(f"/?{query}")[1]
    assert totals(page)[0] == batch(LOG, "--since", since, "--until", until)["totals"]["pv"] > 0
    assert "count back from the log" in page and "compared with" not in page


def test_a_summer_hour_is_charted_on_the_summer_clock(save, serve):
    times = (datetime.fromtimestamp(1_760_000_400 + 600 * step, ZoneInfo("America/New_York")) for step in range(5000))
    served = serve(save("".join(hit(time=f"{each:%d/%b/%Y:%H:%M:%S %z}") for each in times))).reaches(5000)
    for query in ("since=2025-10-10T12:00&until=2025-10-10T13:00", "since=2025-10-10T16:00Z&until=2025-10-10T17:00Z"):
        page = served.get(f"/?{query}")[1]
        assert re.findall(r"<title>(\S+): 1 requests", page) == [f"12:{ten}0" for ten in range(6)]
        assert "since 2025-10-10 12:00 until 2025-10-10 13:00" in page
    repeated_hour = served.get("/?since=2025-11-02T01:00&until=2025-11-02T02:00")[1]
    assert sum(map(int, re.findall(r": (\d+) requests", repeated_hour))) == totals(repeated_hour)[0] == 12


def test_a_chip_removes_one_step_and_a_named_view_outlasts_its_window(sample):
    page = unquote(unescape(sample.get("/?where=status=5xx&by=route&since=1h&step=ip=a&step=ip=b&step=ip=a")[1]))
    assert re.findall(r'since=1h(\S*)" data-key="step ip=a"', page) == ["&step=ip=b&step=ip=a", "&step=ip=a&step=ip=b"]
    assert re.search('aria-current="true">(.*?)<', page)[1] == "Errors"


def test_the_report_and_the_visitors_tab_agree_on_channels(sample):
    pages = printed("batch", LOG, "--output", "html"), sample.get("/?view=visitors")[1]
    report, tab = (re.findall(r'"key">(internal|direct|search|link)<.*?<td>([\d,]+)', each, re.S) for each in pages)
    assert report == tab and sum(int(count.replace(",", "")) for _, count in tab) == totals(pages[1])[1]


def test_all_that_is_in_force_has_a_chip(sample):
    chips = re.findall(r'class="chip">([^<]+)', sample.get("/?sort=uv&top=3&having=pv>5")[1])
    assert list(map(unescape, chips)) == ["sorted by uv", "top 3", "having pv>5"]


def test_keys_are_completed_most_frequent_first(sample):
    completions = json.loads(sample.get("/completions.json?text=bot=false+status!=5")[1])["completions"]
    assert completions[0] == "bot=false status!=502"


def test_views_come_from_the_config_file(save, serve, tmp_path, monkeypatch):
    (tmp_path / "logtop").mkdir()
    (tmp_path / "logtop/config.toml").write_text('[view."A & B"]\nwhere = ["page=/a", "status=5xx"]\ntop = 3\n')
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    served = serve(save(lately(5) + lately(2, status=500))).reaches(7)
    tab = re.search(r'href="([^"]+)" data-key="A &amp; B"', served.get("/")[1])[1]
    assert totals(served.get(f"/{unescape(tab)}")[1])[0] == 2
    assert "--view X: unknown parameter" in command("serve", LOG, "--view", "X=wher=a").stderr


def test_an_alert_links_to_its_requests(save, serve, hook):
    log, public = save(lately(30) + lately(9, "/a_*b*&c", status=500)), "https://logs.example/top"
    served = serve(log, "--alert", "errors>5 over 5m per page", "--notify", hook.url, "--public-url", public)
    link = hook.hears(1)[0]["link"]
    assert link.startswith(f"{public}/?") and "*" not in link
    assert totals(served.get(link.removeprefix(public))[1])[0] == 9


async def test_the_dashboard_opens_a_named_view():
    views = named_views(["All=top=5", "Errors=where=status=5xx&by=route"], Arguments(), Options())
    async with dashboard(LOG, opening=Opening(views=tuple(views))) as user:
        await user.press("V", "2")
        await user.sees("status=5xx", "Routes", "124")
