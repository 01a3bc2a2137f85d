"""Filters, times, visitors, and who and where they are."""

import random
import time

import maxminddb
import polars as pl
import pytest
from places import database, place
from support import FIREFOX, batch, hit, printed, stamp, table

from logtop.enrich.mmdb import Database
from logtop.errors import InputError, UsageError

LOG = (
    hit("/a", "10.1.2.3", 200, 5, agent=FIREFOX, more=" rt=0.010")
    + hit("/b.css", "2001:db8::1", 404, 50, "05/Mar/2024:23:30:00 +0800", "curl/8.5.0", " rt=0.900")
    + hit("/c", "192.0.2.1", 503, 500, "06/Mar/2024:01:00:00 +0800", "-", " rt=-")
)


@pytest.mark.quick_cases(3)
@pytest.mark.parametrize(
    ("options", "pages"),
    [
        ("--where status=5xx", "c"),
        ("--where status!=2xx", "bc"),
        ("--where status>=404 --where status<500", "b"),
        ("--where ip=10.0.0.0/8", "a"),
        ("--where ip!=2001:db8::/32", "ac"),
        ("--where page~^/[ab]", "ab"),
        ("--where agent!~curl", "ac"),
        ("--where agent=(unknown)", "c"),
        ("--where status==5xx", ""),
        ("--where bytes>50", "c"),
        ("--where duration_ms<100", "a"),
        ("--where bot=false", "ac"),
        ("--where bot=true", "b"),
        ("--where static=false", "ac"),
        ("--where day>=2024-03-06", "c"),
        ("--since 2024-03-06", "c"),
        ("--since 2024-03-06 --tz UTC", ""),
        ("--until 2024-03-05T23:30", "a"),
        ("--since 2024-03-05T15:30:00Z", "bc"),
    ],
)
def test_filters(save, options, pages):
    report = batch(save(LOG), "--by", "page", *options.split())
    assert "".join(key[1] for key, _ in table(report, "page")) == pages
    assert report["lines"]["filtered"] == 3 - len(pages)


def test_a_span_counts_back_from_now_and_is_shown(save):
    report = batch(save(hit(time=stamp(time.time() - 5000)) + hit(time=stamp(time.time()))), "--since", "1h")
    assert (report["totals"]["pv"], list(report["range"])) == (1, ["since"])


@pytest.mark.parametrize(
    ("options", "told"),
    [
        ("--by colour", "unknown field 'colour'.*page"),
        ("--by province", "logtop geoip download"),
        ("--by bytes", "not a dimension"),
        ("--sort up", "This log has: key, pv"),
        ("--where status", "FIELD OP VALUE"),
        ("--where page~(", "not a regex"),
        ("--where ip=1/99", "not a network"),
        ("--where bot=maybe", "true or false"),
        ("--since soon", "not a time"),
        ("--tz Mars/Olympus", "time zone"),
        ("--encoding rot13", "unknown encoding"),
    ],
)
def test_wrong_usage(save, options, told):
    with pytest.raises(UsageError, match=told):
        batch(save(LOG), *options.split())


def test_a_range_needs_times(save):
    with pytest.raises(UsageError, match="has none"):
        batch(save("192.0.2.1 /a\n"), "--since", "1h")


def test_utc_offsets(save):
    path = save(hit(time="10/Mar/2024:06:59:00 +0000") + hit(time="10/Mar/2024:07:00:00 +0000"))
    assert table(batch(path, "--by", "hour", "--tz", "America/New_York"), "hour") == [
        ("2024-03-10T01", 1),
        ("2024-03-10T03", 1),
    ]
    unzoned = batch(save("time,url\n2024-03-05 08:00:00,/a\n"), "--by", "hour", "--tz", "Asia/Shanghai")
    assert (table(unzoned, "hour"), unzoned["totals"]["first"]) == ([("2024-03-05T08", 1)], "2024-03-05T00:00:00Z")


def test_visitors(save):
    path = save(hit(agent="a") + hit(agent="b") + hit(ip="192.0.2.2", agent="b") + hit(ip="-", agent="-"))
    assert [batch(path, "--visitor", fields)["totals"]["uv"] for fields in ("ip", "ip+agent", "agent")] == [2, 3, 2]


def test_percentiles_are_nearest_rank(save):
    path = save("".join(hit(f"/u/{n}", more=f" rt={n / 1000:.3f}") for n in range(1, 11)) + hit("/none"))
    assert table(batch(path, "--by", "route", "--sort", "p95_ms"), "route", "p50_ms", "p95_ms") == [
        ("/u/:id", 5, 10),
        ("/none", None, None),
    ]


def test_agents_routes_and_referrers(save):
    bots = ["ClaudeBot/1.0", "python-requests/2.32", "Go-http-client/2.0", "Java/17", "BrandNewCrawler/0.1"]
    people = [
        FIREFOX,
        "Mozilla/5.0 (Linux; Android 13; CUBOT P80) AppleWebKit/537.36 Chrome/120.0.0.0 Mobile Safari/537.36",
    ]
    page = "/v2/123e4567-e89b-12d3-a456-426614174000/7/0123456789abcdef0123/facade"
    text = "".join(hit(page, agent=agent) for agent in bots + people).replace('"-"', '"https://News.example:8443/x?y"')
    report = batch(save(text), "--by", "bot,route,referrer_site")
    assert table(report, "bot") == [("true", 5), ("false", 2)]
    assert (table(report, "route"), table(report, "referrer_site")) == (
        [("/v2/:id/:id/:id/facade", 7)],
        [("news.example", 7)],
    )
    report = batch(save(text), "--where", "bot=false", "--by", "browser,os")
    assert (table(report, "browser"), table(report, "os")) == (
        [("Chrome Mobile", 1), ("Firefox", 1)],
        [("Android", 1), ("Linux", 1)],
    )


def test_proxies_are_pointed_out_and_trusted_only_from_the_right(save):
    chains = ["6.6.6.6, 198.51.100.1, 10.0.0.9", "[2001:db8::1]:443", "10.0.0.8", "-", "junk, 10.0.0.7"]
    path = save(
        "".join(hit(ip="10.0.0.1", more=f' "{chain}"') for chain in chains) + hit(ip="192.0.2.9", more=' "6.6.6.6"')
    )
    assert "--trust-proxy 10.0.0.0/8" in batch(path)["notes"][0]
    report = batch(path, "--trust-proxy", "10.0.0.0/8")
    assert [ip for ip, _ in table(report, "ip")] == [
        "10.0.0.1",
        "10.0.0.7",
        "10.0.0.8",
        "192.0.2.9",
        "198.51.100.1",
        "2001:db8::1",
    ]
    assert "notes" not in report


def test_places_from_databases_found_unasked(save, own_home):
    folder = own_home / "data/logtop"
    places = {
        "192.0.2.0/25": place("IN", "Punjab"),
        "192.0.2.128/25": place("PK", "Punjab"),
        "2001:db8::/32": place("PK", "Sindh"),
    }
    database(folder / "city.mmdb", "Test-City", places)
    database(
        folder / "asn.mmdb",
        "Test-ASN",
        {"192.0.2.0/24": {"autonomous_system_number": 64500, "autonomous_system_organization": "Net"}},
    )
    addresses = [
        "192.0.2.1",
        "::ffff:192.0.2.2",
        "192.0.2.200",
        "2001:db8::5",
        "198.51.100.1",
        "client.example",
        "999.1.1.1",
        "-",
    ]
    report = batch(save("".join(hit(ip=ip) for ip in addresses)), "--by", "country,province,city,asn")
    assert table(report, "province") == [(None, 4), ("Punjab, IN", 2), ("Punjab, PK", 1), ("Sindh, PK", 1)]
    assert (table(report, "country")[1:], table(report, "city")[1]) == ([("IN", 2), ("PK", 2)], ("Town, Punjab, IN", 2))
    assert ("AS64500 Net", 3) in table(report, "asn")


def test_a_file_that_is_no_database(save):
    with pytest.raises(InputError, match=r"geo\.mmdb: not a whole"):
        batch(save(hit()), "--geoip", save("text", "geo.mmdb"))


@pytest.mark.parametrize("record_bits", [24, 28, 32])
def test_many_look_ups_agree_with_maxminddbs_own(tmp_path, monkeypatch, record_bits):
    monkeypatch.setattr(
        "mmdb_writer.TreeWriter._adjust_record_size",
        lambda tree: (
            setattr(tree, "record_size", record_bits)
            or setattr(tree, "data_offset", record_bits * tree._node_counter // 4)
        ),
    )
    chance = random.Random(1)
    networks = {
        f"{chance.randint(1, 9)}.{number}.0.0/{chance.randint(16, 20)}": place("CN", str(number))
        for number in range(200)
    }
    path = str(database(tmp_path / "db", "Test-City", networks | {"2001:db8::/33": place("CN", "six")}))
    addresses = [f"{chance.randint(1, 9)}.{chance.randrange(256)}.{chance.randrange(64)}.1" for _ in range(3000)] + [
        "2001:db8::1",
        "2001:db8:8000::1",
    ]
    with maxminddb.open_database(path) as reader:
        assert reader.metadata().record_size == record_bits
        expected = [record and str(record) for record in map(reader.get, addresses)]
    assert Database(path).describe(pl.Series(addresses), str).to_list() == expected


def test_a_logs_own_unknown_province_stays_unknown(save, tmp_path):
    geo = database(tmp_path / "db", "Test-City", {"192.0.2.0/24": place("CN", "Hubei")})
    assert table(batch(save("ip,url,province\n192.0.2.1,/a,\n"), "--geoip", geo), "province") == [(None, 1)]


def test_measures_are_reported_as_asked(save):
    path = save(hit("/a") * 19 + hit("/a", status=500) + hit("/b") * 2 + hit("/b", status=503))
    report = batch(path, "--by", "page", "--measures", "error_pct,uv")
    assert report["tables"]["page"] == [
        {"key": "/b", "error_pct": 33.33, "uv": 1},
        {"key": "/a", "error_pct": 5, "uv": 1},
    ]
    assert list(report["totals"].items())[:2] == [("error_pct", 8.7), ("uv", 1)]
    assert batch(save("", "empty.log"), "--measures", "p95_ms")["totals"] == {"p95_ms": None}
    for output in ("table", "html"):
        assert "33.33%" in (text := printed("batch", path, "--measures", "error_pct", "--output", output))
        assert "Share<" not in text and " Share" not in text
    assert printed("batch", path, "--by", "page", "--measures", "bytes,pv", "--output", "csv").split()[:2] == [
        "page,bytes,pv",
        "/a,200,20",
    ]


@pytest.mark.parametrize(
    ("measures", "told"), [("pv,mean", "unknown measure 'mean'"), ("p95_ms", "cannot report 'p95_ms'")]
)
def test_a_measure_that_cannot_be_had_is_refused(save, measures, told):
    with pytest.raises(UsageError, match=told):
        batch(save(hit()), "--measures", measures)
