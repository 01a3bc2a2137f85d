"""What counts as a page view, and in what order."""

import json

import pytest
from examples import line_of
from live import dashboard
from support import FIREFOX, batch, command, hit, printed, table

from aggregators.query.conditions import Condition
from aggregators.query.selection import Selection
from logtop.api.arguments import Arguments
from logtop.api.command import batch_command
from logtop.engine.options import Options
from logtop.engine.transforms import Transforms
from logtop.errors import UsageError

KINDS = {
    "page": "/ /apiary /docs/api-guide /docs/api/users /health/insurance /blog/health /index.php /a.html /u/j.doe"
    " /feedback /sitemap /tags/api /v2/guide.html /order/status /live /rest/and-relax /manifesto /apis/maps"
    " /blog/health-check",
    "asset": "/app.js /logo.PNG /seg1.ts /live.m3u8 /_next/image /f.woff2 /api/avatar.png /WebResource.axd",
    "api": "/api /api/cart/count /shop/api/me /graphql /data.json /wp-json/wp/v2/posts /wp-admin/admin-ajax.php"
    " /v1/users /socket.io/ /_next/data/b/a.json /api-v2/cart /api2/cart /Cart.asmx/Count /apis/apps/v1/pods"
    " /oauth/token",
    "download": "/setup.zip /a.tar.gz /paper.pdf /api/export.csv",
    "machine": "/robots.txt /sitemap_index.xml /sitemap.xml.gz /manifest.json /site.webmanifest /feed/ /blog/rss.xml"
    " /.well-known/acme-challenge/x /healthz /health /api/v1/health /actuator/health /health/ready /ping /metrics"
    " /elb-status /isalive /status /health.html /shop/healthcheck /q/health/live /stub_status",
}


def request(**more):
    return line_of(**{"time": "2024-03-05T12:00:00Z", "remote_addr": "192.0.2.1", "uri": "/", "status": 200} | more)


def test_kinds_by_path(save):
    expected = {page: kind for kind, pages in KINDS.items() for page in pages.split()}
    report = batch(save("".join(map(hit, expected))), "--by", "page+page_kind", "--top", "0", "--measures", "views")
    assert dict(key for key, _ in table(report, "page+page_kind", "views")) == expected
    assert report["totals"]["views"] == len(KINDS["page"].split())


def test_a_query_may_ask_a_page_for_data(save, tmp_path):
    path = save(
        "".join(map(hit, ["/", "/?s=wc-ajax", "/?wc-ajax=get_cart", "/a?b=1&_rsc=x", "/?feed=rss2", "/a.js?_rsc=1"]))
    )
    for source in ([path], [path, "--store", tmp_path / "store"]):
        report = batch(*source, "--by", "page_kind", "--measures", "pv,visits")
        assert dict(table(report, "page_kind")) == {"page": 2, "api": 2, "machine": 1, "asset": 1}
        assert batch(*source, "--by", "day", "--measures", "views")["totals"]["views"] == 2


def test_a_logged_content_type_settles_the_kind(save, tmp_path):
    cases = [
        ("/cart/count", 200, "application/json; charset=utf-8", "api"),
        ("/api/docs", 200, "Text/HTML", "page"),
        ("/health", 200, "text/html", "page"),
        ("/avatar/7", 200, "image/webp", "asset"),
        ("/invoice/7", 200, "application/pdf", "download"),
        ("/news", 200, "application/rss+xml", "machine"),
        ("/robots.txt", 200, "text/plain", "machine"),
        ("/healthz", 200, "text/html", "machine"),
        ("/font.woff2", 200, "application/octet-stream", "asset"),
        ("/gone.png", 404, "text/html", "asset"),
        ("/about", 304, "-", "page"),
    ]
    path = save("".join(request(uri=uri, status=code, sent_http_content_type=sent) for uri, code, sent, _ in cases))
    for source in ([path], [path, "--store", tmp_path / "store"]):
        report = batch(*source, "--by", "page+page_kind", "--top", "0", "--measures", "views")
        assert dict(key for key, _ in table(report, "page+page_kind", "views")) == {row[0]: row[3] for row in cases}
        assert batch(*source, "--by", "day", "--measures", "views")["totals"]["views"] == 3


def test_a_logs_own_page_kind_has_no_say(save):
    report = batch(save(request(page_kind="product")), "--by", "page_kind_field", "--measures", "views")
    assert table(report, "page_kind_field", "views") == [("product", 1)]


def test_probes_are_no_page_views(save):
    agents = ("GoogleHC/1.0", "Envoy/HC", "Edge Health Probe", "Apache (internal dummy connection)", "-")
    probes = "".join(hit("/", "10.0.0.1", agent=agent, more=' "-"') for agent in agents) * 20
    people = "".join(hit("/", "10.0.0.1", agent=FIREFOX, more=f' "203.0.113.{n}"') for n in range(20))
    totals = batch(save(people + probes), "--measures", "views,viewers")["totals"]
    assert (totals["views"], totals["viewers"]) == (20, 20)


OWN = hit("/", more=" kind=a") + hit("/api/next", more=" kind=a") + hit("/b", more=" kind=b")


def test_pageview_replaces_the_whole_rule(save, tmp_path):
    config = save('pageview = ["status=200", "page~. kind=a"]', "config.toml")
    for source in ([save(OWN)], [save(OWN), "--store", tmp_path / "store"]):
        report = batch(*source, "--config", config, "--by", "exit_page", "--measures", "views,visits")
        assert table(report, "exit_page", "views", "visits") == [("/api/next", 2, 1), (None, 0, 0)]
        shown = printed("rows", *source, "--config", config, "--select", "pageview")
        assert shown.split()[1:] == ["true", "true", "false"]


@pytest.mark.parametrize(
    ("rule", "told"), [("pageview=true", "follows from"), ("entry_page=/", "follows from"), ("x=1", "'x'"), ("x", "OP")]
)
def test_a_rule_that_cannot_hold(save, rule, told):
    with pytest.raises(UsageError, match=told):
        batch(save(OWN), "--pageview", rule)


async def test_the_dashboard_follows_the_rule(save):
    options = Options(transforms=Transforms(pageview=Condition.parse_all("kind=b")))
    async with dashboard(save(OWN), options=options) as user:
        await user.press("d", *"entry", "enter")
        assert user.rows().select("key", "visits").drop_nulls().rows() == [("/b", 1)]


def test_a_views_command_carries_the_rule():
    arguments = Arguments(paths=("a",), pageview=("kind=b",))
    assert batch_command(arguments.inputs, arguments, Selection(), None) == "logtop batch a --pageview kind=b"


@pytest.mark.quick_cases(2)
@pytest.mark.parametrize(
    "spelling",
    [
        "2024-03-05T12:00:00.{}Z",
        "2024-03-05T20:00:00.{}456+08:00",
        "2024-03-05 12:00:00,{}",
        "05/Mar/2024:12:00:00.{} +0000",
        "Tue Mar  5 12:00:00.{} 2024",
        "1709640000.{}",
        "1709640000{}",
        "1709640000{}456789",
    ],
)
def test_milliseconds_order_a_visit_and_are_written(save, tmp_path, spelling):
    pages = {"900": "/a", "050": "/z", "500": "/m"}
    path = save("".join(request(time=spelling.format(ms), uri=page) for ms, page in pages.items()))
    for source in ([path], [path, "--store", tmp_path / "store"]):
        report = batch(*source, "--by", "entry_page+exit_page", "--measures", "visits")
        assert table(report, "entry_page+exit_page", "visits") == [(["/z", "/a"], 1)]
        assert printed("rows", *source, "--select", "time").split()[1:] == [f"2024-03-05T12:00:00.{n}Z" for n in pages]


def test_short_fractions_and_nginxs_msec(save):
    times = ("2024-03-05T12:00:00.5Z", "2024-03-05T12:00:00.25Z", "2024-03-05T12:00:01Z")
    path = save("".join(request(time=time) for time in times))
    assert [line[17:] for line in printed("rows", path, "--select", "time").split()[1:]] == [
        "00.500Z",
        "00.250Z",
        "01.000Z",
    ]
    both = save(line_of(time_iso8601="2024-03-05T12:00:00+00:00", msec="1709640000.042", uri="/", status=200))
    assert json.loads(printed("rows", both, "--select", "time", "--output", "json")) == {
        "time": "2024-03-05T12:00:00.042Z"
    }


def test_milliseconds_survive_parquet(save):
    exported = command("rows", save(request(time="2024-03-05T20:00:00.042+08:00")), "--output", "parquet", binary=True)
    assert (
        printed("rows", save(exported.stdout, "a.parquet"), "--select", "time").split()[1] == "2024-03-05T12:00:00.042Z"
    )
