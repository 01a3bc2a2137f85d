"""Queries, calendars, devices, crawlers, channels and places."""

import json

import pytest
from places import database, place
from support import FIREFOX, SAMPLES, batch, hit, printed, table

from logtop.engine.options import Options
from logtop.engine.plan import Plan


def referred(referrer, page="/a", more=""):
    return hit(page, agent=FIREFOX, more=more).replace('"-"', f'"{referrer}"')


def keys(path, dimension, *options):
    lines = printed("rows", path, "--select", dimension, "--output", "json", *options).splitlines()
    return [json.loads(line)[dimension] for line in lines]


def test_a_parameter_is_its_first_value_decoded(save):
    queries = ["a=1&a=2", "b=0&a=x+y%26z", "aa=1", "a=", "a=%E5%BE%AE\\xE4\\xBF\\xA1#a=3", "a=%FF"]
    assert keys(save("".join(hit(f"/?{query}") for query in queries)), "query.a") == [
        "1",
        "x y&z",
        None,
        None,
        "微信",
        "\\xff",
    ]


def test_a_credential_is_hidden_unless_it_is_named(save):
    path = save(hit("/?code=C0DE&Access_Token=T0K&x=1"))
    assert keys(path, "query") == ["code=(hidden)&Access_Token=(hidden)&x=1"]
    odd = save(hit("/a?%74oken=S3CRET&password=a;S3CRET&x=%41"), "odd.log")
    assert keys(odd, "query") == ["%74oken=(hidden)&password=(hidden)&x=%41"]
    report = batch(path, "--by", "query.code,query")
    assert table(report, "query.code") == [("C0DE", 1)] and "C0DE" not in table(report, "query")[0][0]
    assert "T0K" not in json.dumps(batch(path, "--define", "all=query~(.*)", "--by", "all"))


@pytest.mark.parametrize(
    "text",
    [
        "#Fields: date time c-ip cs-uri-stem cs-uri-query sc-status\n2024-03-05 10:00:00 192.0.2.1 /a q=1&sid=S 200\n",
        '{"remote_addr": "192.0.2.1", "uri": "/a", "args": "q=1&sid=S", "status": 200}\n',
        "ip,url,query,status\n192.0.2.1,/a,q=1&sid=S,200\n",
    ],
)
def test_a_query_that_is_logged_apart(save, text):
    assert table(batch(save(text), "--by", "query+query.q"), "query+query.q") == [(["q=1&sid=(hidden)", "1"], 1)]


def test_a_run_that_asks_for_none_of_them_reads_none():
    assert not any(map(Plan(Options()).wants, ("query", "search_term", "args")))


def test_a_logs_own_field_keeps_its_name(save):
    names = "month,device,channel,entry_page,visits"
    path = save(f"time,ip,url,status,{names}\n2024-03-05T10:00:00Z,192.0.2.1,/a,200,03,kiosk,tv,lobby,x\n")
    report = batch(
        path, "--by", names.replace(",", "+"), "--where", "month=03", "--measures", "pv,visits", "--format", "csv"
    )
    assert table(report, names.replace(",", "+"), "visits") == [(["03", "kiosk", "tv", "lobby", "x"], 1)]


@pytest.mark.parametrize(
    ("where", "count"),
    [("month=2024-12", 2), ("month>=2025/1", 1), ("month=2024", 2), ("week=2025-w1", 2), ("week<2025-W01", 1),
     ("weekday=sunday,MON", 2), ("weekday<=Fri", 2), ("hour_of_day=9", 3), ("hour_of_day>=10", 0)],
)  # fmt: skip
def test_calendars_are_filtered_by_what_they_mean(save, where, count):
    path = save("".join(hit(time=f"{day}:09:00:00 +0800") for day in ("29/Dec/2024", "30/Dec/2024", "01/Jan/2025")))
    assert batch(path, "--where", where)["totals"]["pv"] == count


AGENTS = {
    FIREFOX: ("desktop", None, None),
    "Mozilla/5.0 (Linux; Android 14; K) Chrome/131.0.0.0 Mobile Safari/537.36": ("mobile", None, None),
    "Mozilla/5.0 (Linux; Android 13; SM-X700) Chrome/131.0.0.0 Safari/537.36": ("tablet", None, None),
    "Mozilla/5.0 (iPad; CPU OS 17_4 like Mac OS X) Mobile/15E148 Safari/604.1": ("tablet", None, None),
    "Mozilla/5.0 (compatible; GPTBot/1.2; +https://openai.com/gptbot)": (None, "GPTBot", "ai"),
    "Mozilla/5.0 (compatible; ClaudeBot/1.0; +claudebot@anthropic.com)": (None, "ClaudeBot", "ai"),
    "Mozilla/5.0 (Android 6.0.1) Mobile Safari (compatible; Googlebot/2.1)": (None, "Googlebot", "search"),
    "facebookexternalhit/1.1": (None, "facebookexternalhit", "social"),
    "kube-probe/1.29": (None, "kube-probe", "monitor"),
    "curl/8.5.0": (None, "curl", "script"),
    "Mozilla/5.0 (compatible; NeverSeenBot/0.1)": (None, "NeverSeenBot", "other"),
    "MyApp/3": (None, None, None),
}  # fmt: skip


def test_devices_and_crawlers(save):
    path = save("".join(hit(agent=agent) for agent in AGENTS))
    assert list(zip(*(keys(path, name) for name in ("device", "crawler", "crawler_kind")), strict=True)) == list(
        AGENTS.values()
    )


REFERRERS = {
    "-": ("direct", None),
    "https://www.google.co.uk/search?q=green+tea": ("search", "green tea"),
    "https://www.baidu.com/s?ie=utf-8&wd=%E7%BB%BF%E8%8C%B6": ("search", "绿茶"),
    "http://www.sogou.com/web?query=%C2%CC%B2%E8": ("search", "绿茶"),
    "https://duckduckgo.com/": ("search", None),
    "https://mail.google.com/?q=private": ("link", None),
    "https://google.evil.example/?q=x": ("link", None),
    "https://t.co/x": ("social", None),
    "https://m.shop.example/a": ("internal", None),
}


def test_channels_and_search_terms(save):
    path = save("".join(referred(url, more=" host=www.shop.example") for url in REFERRERS))
    assert list(zip(keys(path, "channel"), keys(path, "search_term"), strict=True)) == list(REFERRERS.values())
    assert keys(save(referred("https://t.co/x", "/?utm_source=x")), "channel") == ["campaign"]


def test_the_site_is_told_by_its_own_links_or_is_said_to_be_unknown(save):
    others = referred("https://news.example/1") * 9
    report = batch(save(others + referred("https://shop.example/a", "/app.js") * 3), "--by", "channel")
    assert table(report, "channel") == [("link", 9), ("internal", 3)] and "shop.example" in report["notes"][0]
    assert "--site" in batch(save(others), "--by", "channel")["notes"][0]
    assert table(batch(save(others), "--by", "channel", "--site", "www.news.example"), "channel") == [("internal", 9)]


def test_a_track_log_gets_its_provinces_by_address_and_in_chinese(tmp_path):
    record = place("CN", "Hubei") | {"subdivisions": [{"names": {"en": "Hubei", "zh-CN": "湖北"}}]}
    path = database(tmp_path / "a.mmdb", "Test-City", {"0.0.0.0/1": record, "128.0.0.0/1": record})
    options = (SAMPLES / "track.log", "--geoip", path, "--by", "province,city")
    assert table(batch(*options), "province") == [("Hubei, CN", 40)]
    assert table(batch(*options, "--lang", "zh"), "city") == [("Town, 湖北, CN", 40)]


@pytest.mark.parametrize(
    "query",
    [
        "next=%2Fa%3Ftoken%3DS3CRET",
        "next=https://u:S3CRET@h.example/",
        "next=https%3A%2F%2Fu%3AS3CRET%40h.example%2F",
        "next=%7B%22password%22%3A%22S3CRET%22%7D",
        "next=1&token[]=S3CRET",
    ],
)
def test_naming_a_parameter_shows_no_credential_within_it(save, query):
    report = batch(save(hit(f"/a?{query}")), "--by", "query,query.next")
    assert table(report, "query.next")[0][0] and "S3CRET" not in json.dumps(report)


def test_a_search_engine_may_name_its_encoding(save):
    path = save(hit().replace('"-"', '"https://www.baidu.com/s?wd=%C3%A9%CC%A8&ie=gbk"'))
    assert table(batch(path, "--by", "search_term"), "search_term") == [("茅台", 1)]


def test_a_search_engines_cached_copy_is_not_the_site(save):
    lines = hit("/a.css").replace('"-"', '"https://www.google.com/search"') * 5
    assert table(batch(save(lines), "--by", "channel"), "channel") == [("search", 5)]
