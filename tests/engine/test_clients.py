"""Who made a request: one key for each client, none for junk, and the visitor behind a CDN."""

import pytest
from examples import line_of
from support import append, batch, hit, printed, table

from logtop.errors import UsageError
from logtop.formats.detection.sample import Hints
from logtop.formats.reader import Reader
from logtop.sources.blocks import Block, Origin
from logtop.store.columns import as_frame

EDGES = {
    "Cloudflare": ("172.68.1.{}", "2606:4700::{}"),
    "Fastly": ("151.101.2.{}", "2a04:4e42::{}"),
    "CloudFront": ("130.176.1.{}", "2600:9000:1000::{}"),
}


def objects(clients, **more):
    return "".join(line_of(remote_addr=client, uri="/", status=200, **more) for client in clients)


def behind(cdn, more=' "6.6.6.6, 203.0.113.{}"'):
    """40 requests of 5 visitors, through 40 of the CDN's machines."""
    return "".join(hit(ip=EDGES[cdn][n % 2].format(n + 1), more=more.format(n % 5)) for n in range(40))


@pytest.mark.parametrize(
    ("key", "spellings"),
    [
        ("::1", "0:0:0:0:0:0:0:1 0000::0001 [::1]:80 ::1%lo"),
        ("2001:db8::1:0:0:1", "2001:DB8:0:0:1:0:0:1 2001:db8:0:0:1::1 2001:db8::1:0:0:1:54321"),
        ("2001:db8:0:1:1:1:1:1", "2001:db8::1:1:1:1:1"),
        ("192.0.2.1", "::ffff:c000:201 0:0:0:0:0:FFFF:192.0.2.1"),
    ],
)
def test_one_spelling(save, key, spellings):
    path, last = save(objects([key, *spellings.split()])), spellings.split()[0]
    assert table(batch(path, "--by", "ip", "--where", f"ip={last}"), "ip") == [(key, len(spellings.split()) + 1)]


def test_junk_is_no_visitor_but_a_name_or_a_hash_is(save):
    junk = [
        "unknown",
        "NULL",
        "N/A",
        "not an ip",
        "<script>",
        "${jndi:x}",
        "999.1.1.1",
        "1.2.3",
        "[object Object]",
        "::g",
    ]
    others = ["localhost", "a-1.example.com", "gateway", "203.0.113.x", "5d41402abc4b2a76", "xL9+aQ/k3mZp0sTuVw1yZA=="]
    report = batch(save(objects([*["192.0.2.1"] * 200, *junk, *others])), "--by", "ip", "--top", "0")
    assert dict(table(report, "ip")) == {"192.0.2.1": 200, None: len(junk), **dict.fromkeys(others, 1)}
    assert report["totals"]["uv"] == 7 and "client could not be read" in report["notes"][0]


@pytest.mark.parametrize("cdn", EDGES)
def test_visitors_behind_a_cdn(save, cdn):
    scanners = hit(ip="198.51.100.9", more=' "7.7.7.7"') * 20
    report = batch(path := save(behind(cdn) + scanners), "--by", "ip")
    assert sorted(dict(table(report, "ip"))) == ["198.51.100.9", *(f"203.0.113.{n}" for n in range(5))]
    assert batch(path, "--trust-proxy", "none")["totals"]["uv"] == 41
    assert batch(path, "--trust-proxy", cdn)["totals"]["uv"] == 6


def test_a_cdn_in_front_of_a_balancer(save):
    path = save("".join(hit(ip="0:0:0:0:0:0:0:1", more=f' "203.0.113.{n % 5}, 172.68.1.{n}"') for n in range(40)))
    assert batch(path)["totals"]["uv"] == batch(path, "--trust-proxy", "private,cloudflare")["totals"]["uv"] == 5
    assert "--trust-proxy cloudflare,private" in batch(path, "--trust-proxy", "private")["notes"][0]


@pytest.mark.parametrize("header", ["http_cf_connecting_ip", "True-Client-IP"])
def test_a_cdns_own_header(save, header):
    text = "".join(objects([f"172.68.1.{n}"], **{header: f"203.0.113.{n % 5}"}) for n in range(40))
    assert batch(save(text))["totals"]["uv"] == 5


def test_with_no_header_a_note_says_what_uv_counts(save, tmp_path, monkeypatch):
    monkeypatch.setattr("logtop.engine.summary.LEAST_HEIGHT", 10)
    path, store = save(behind("Cloudflare", "") + hit(time="06/Mar/2024:10:00:00 +0000")), tmp_path / "store"
    for source in ([path], [path, "--store", store], ["--store", store]):
        assert "Cloudflare's machines, which UV counts" in batch(*source)["notes"][0]
    assert list(store.glob("summaries/*"))


def test_a_store_from_before_cdns_were_known(save, tmp_path, monkeypatch):
    path, store = save(behind("Cloudflare")), tmp_path / "store"
    with monkeypatch.context() as then:
        then.setattr("logtop.store.recorder.as_frame", lambda rows: as_frame(rows).drop("is_via_proxies"))
        then.setattr("logtop.formats.following.is_proxied", lambda *arguments, **options: False)
        batch(path, "--store", store)
    report = batch("--store", store)
    assert report["totals"]["uv"] == 5 and "taken from X-Forwarded-For" in report["notes"][0]


@pytest.mark.parametrize("is_stored", [False, True])
@pytest.mark.parametrize(("named", "is_told"), [("203.0.113.{}", True), ("198.51.100.{}", False), ("unknown", False)])
def test_an_unknown_proxy_is_told_and_not_believed(save, tmp_path, is_stored, named, is_told):
    path = save("".join(hit(ip=f"198.51.100.{n}", more=f' "{named.format(n)}"') for n in range(40)))
    arguments = ["--format", MAIN, *(["--store", tmp_path / "store"] if is_stored else [])]
    report = batch(path, "--by", "ip", *arguments)
    assert table(report, "ip")[0] == ("198.51.100.0", 1)
    assert any("look like proxies" in note for note in report.get("notes", [])) == is_told


def test_a_few_requests_from_a_cdn_change_nothing(save):
    report = batch(save(hit(more=' "-"') * 500 + behind("Fastly")))
    assert (report["totals"]["uv"], report.get("notes")) == (41, None)


MAIN = (
    '$remote_addr - $remote_user [$time_local] "$request" $status $body_bytes_sent "$http_referer" "$http_user_agent"'
    ' "$http_x_forwarded_for"'
)


def direct(more):
    """1,000 requests of 100 visitors."""
    return "".join(hit(ip=f"198.51.100.{n % 100}", more=more) for n in range(1000))


def through(proxy, count):
    """Requests of 30 other visitors."""
    return "".join(hit(ip=proxy.format(n % 200), more=f' "203.0.113.{n % 30}"') for n in range(count))


@pytest.mark.quick_cases(3)
@pytest.mark.parametrize("options", [[], ["--format", MAIN]], ids=["detected", "named"])
@pytest.mark.parametrize("more", ["", ' "-"'])
@pytest.mark.parametrize(("proxy", "count"), [("10.0.0.5", 30), ("172.68.1.{}", 400), ("172.68.1.{}", 60)])
def test_a_proxy_that_was_put_in_partway(save, options, more, proxy, count):
    assert batch(save(direct(more) + through(proxy, count)), *options)["totals"]["uv"] == 130


def test_a_proxy_that_first_shows_in_a_later_block():
    origin, reader = Origin("access.log"), Reader(Hints())
    texts = direct(' "-"'), through("10.0.0.5", 60), direct(' "-"')
    chunks = [chunk for text in texts for chunk in reader.read(Block(origin, text.encode(), 0))]
    assert [chunk.format.is_proxied for chunk in chunks] == [False, True, True]


def trust_line_by_line(earlier, later):
    origin, reader = Origin("access.log"), Reader(Hints())
    reader.read(Block(origin, earlier.encode(), 0))
    lines = later.encode().splitlines(keepends=True)
    return [chunk.format.is_proxied for line in lines for chunk in reader.read(Block(origin, line, 0))]


@pytest.mark.parametrize(("proxy", "untrusted"), [("10.0.0.5", 1), ("172.68.1.{}", 49)])
def test_a_proxy_shows_in_a_log_that_grows_slowly(proxy, untrusted):
    assert trust_line_by_line(direct(' "-"'), through(proxy, 52)) == [False] * untrusted + [True] * (52 - untrusted)


def test_a_store_that_is_fed_a_little_at_a_time_finds_the_proxy(save, tmp_path):
    path = save(direct(' "-"'))
    for _ in range(2):
        append(path, direct(' "-"') + through("10.0.0.5", 30))
        assert batch(path, "--store", tmp_path / "store")["totals"]["uv"] == 130


@pytest.mark.parametrize("check", [{"agent": "curl/8.5.0"}, {"page": "/health"}])
def test_a_proxys_own_checks_do_not_hide_it(save, check):
    text = hit(ip="10.0.0.5", more=' "-"', **check) * 40 + through("10.0.0.5", 60)
    assert batch(save(text))["totals"]["uv"] == 31


@pytest.mark.parametrize(("peer", "count"), [("127.0.0.1", 3), ("172.68.1.1", 60)])
def test_a_scripts_burst_with_the_header_shows_no_proxy(save, peer, count):
    text = direct(' "-"') + hit(ip=peer, agent="curl/8.5.0", more=' "6.6.6.6"') * count
    assert peer in printed("batch", save(text), "--by", "ip", "--top", "0", "--output", "keys")


def test_direct_visitors_with_no_agent_are_no_probes(save, tmp_path):
    probes = hit(ip="10.0.0.5", more=' "-"') * 7
    path = save((direct(' "-"') + probes + through("10.0.0.5", 60)).replace('"ua"', '"-"'))
    for more in ([], ["--store", tmp_path / "store"]):
        assert batch(path, "--format", MAIN, "--measures", "views", *more)["totals"]["views"] == 1060


@pytest.mark.parametrize("is_stored", [False, True])
def test_a_proxy_that_carries_a_tiny_part_of_a_large_log(save, tmp_path, is_stored):
    path = save(direct(' "-"') * 13 + through("10.0.0.5", 3) + direct(' "-"') * 17)
    report = batch(path, "--format", MAIN, "--by", "status", *(["--store", tmp_path / "store"] if is_stored else []))
    assert report["totals"]["uv"] == 103 and "taken from X-Forwarded-For" in report["notes"][0]


def test_a_private_client_that_only_sometimes_names_another_is_no_proxy(save):
    text = direct(' "-"') + (hit(ip="10.0.0.5", more=' "-"') + through("10.0.0.5", 1)) * 80
    assert batch(save(text), "--by", "ip", "--where", "ip=10.0.0.5")["totals"]["pv"] == 160


def test_a_block_list_needs_the_cdn_named(save):
    with pytest.raises(UsageError, match="forged"):
        printed("batch", save(behind("Cloudflare")), "--by", "ip", "--output", "keys")


def test_a_logs_own_country(save):
    path = save("".join(objects(["192.0.2.1"], ClientCountry=code) for code in ("us", "US", "de", "xx", "T1")))
    assert table(batch(path, "--by", "country"), "country") == [("US", 2), (None, 2), ("DE", 1)]
    assert batch(path, "--where", "country=us")["totals"]["pv"] == 2


CADDY = '{{"request":{{"client_ip":"{edge}","uri":"/","headers":{{"Cf-Connecting-Ip":["{visitor}"]}}}},"status":200}}'
COMBINED = hit(ip="{edge}").strip()


@pytest.mark.quick_cases(3)
@pytest.mark.parametrize(
    "layout",
    [
        CADDY,
        COMBINED + " {visitor}",
        COMBINED + " cf_ip={visitor}",
        COMBINED + ' "-" {visitor}',
        COMBINED + ' "-" cf_connecting_ip={visitor}',
        "{visitor} " + COMBINED,
        '{{"remote_addr":"{edge}","x_real_ip":"{visitor}","uri":"/","status":200}}',
        '{{"remote_addr":"10.0.0.1","x_forwarded_for":"{edge}","cf_connecting_ip":"{visitor}","uri":"/","status":200}}',
    ],
)
def test_the_visitor_behind_a_cdn_is_found_wherever_it_is_logged(save, layout):
    lines = (layout.format(edge=f"172.68.1.{n}", visitor=f"203.0.113.{n % 5}") + "\n" for n in range(40))
    assert batch(save("".join(lines)))["totals"]["uv"] == 5
