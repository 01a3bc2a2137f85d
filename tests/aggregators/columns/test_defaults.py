"""Keys, times and filters mean what they say, with no option given."""

import gzip
import json
import os
import subprocess
import time

import pytest
from examples import line_of
from places import database, place
from support import LOGTOP, batch, command, hit, printed, stamp, table

from aggregators.columns.keys import as_key
from benchmarks.timing import once
from logtop.errors import InputError, UsageError
from logtop.formats.values.secrets import hidden_in
from logtop.parse.pipeline import WORKERS

DAYS = (
    hit("/4", time="04/Mar/2024:04:30:00 +0800", status=204)
    + hit("/5", time="05/Mar/2024:05:30:00 +0800", status=205)
    + hit("/6", time="06/Mar/2024:06:30:00 +0800", status=206)
)


@pytest.mark.parametrize(
    ("logged", "key"),
    [
        *((spelling, "/面") for spelling in ("/%E9%9D%A2", "/%e9%9d%a2", r"/\xE9\x9D\xA2", "/面")),
        ("/%E9%9D%A2%20%E9%2F", "/面%20%E9%2F"),
        ("/%E2%80%AE%C2%A0%F3%A0%81%81%E3%85%A4", "/%E2%80%AE%C2%A0%F3%A0%81%81%E3%85%A4"),
        ("/a;JSESSIONID=S3;v=2/b#token=S3", "/a;v=2/b"),
        ("/go/https://bob:S3@x.example/", "/go/https://x.example/"),
        ("/(S(lit3py55t21z5v55vlm25s55))/a", "/a"),
        ("/a&token=S3", "/a"),
        ("/wiki/Tea_(meal)&x=1", "/wiki/Tea_(meal)&x=1"),
        ("/@mei/mail@x", "/@mei/mail@x"),
    ],
)
def test_one_spelling_for_a_page(save, logged, key):
    path = save(hit(logged).replace('"-"', f'"https://bob:S3@r.example{logged}"'))
    report = batch(path, "--by", "page,referrer", "--where", f"page={logged}")
    assert (table(report, "page"), table(report, "referrer")) == ([(key, 1)], [(f"https://r.example{key}", 1)])
    assert as_key("page", key) == key


def test_one_spelling_for_an_address(save):
    path = save("".join(hit(ip=ip) for ip in ("::ffff:192.0.2.1", "[::FFFF:192.0.2.1]:5000", "192.0.2.1")))
    assert table(batch(path, "--by", "ip", "--where", "ip=::ffff:192.0.2.1"), "ip") == [("192.0.2.1", 3)]


def test_private_proxies_are_trusted_file_by_file(save, tmp_path):
    checks = hit(ip="10.0.0.1", agent="ELB-HealthChecker/2.0", more=' "-"') * 30
    behind = save(
        checks + "".join(hit(ip="10.0.0.1", more=f' "6.6.6.6, 203.0.113.{n}"') for n in range(20)), "behind.log"
    )
    save(hit(ip="10.0.0.7", more=' "-"') * 20 + hit(ip="10.0.0.7", more=' "6.6.6.7"'), "direct.log")
    report = batch(tmp_path)
    assert report["totals"]["uv"] == 22 and "behind.log come through private proxies" in report["notes"][0]
    for given in ("none", "172.16.0.0/12"):
        assert batch(behind, "--trust-proxy", given).items() >= {"totals": batch(behind)["totals"] | {"uv": 1}}.items()


@pytest.mark.parametrize(
    ("options", "first"), [([], "2024-07-05T14:00:00Z"), (["--tz", "UTC"], "2024-07-05T10:00:00Z")]
)
def test_a_time_with_no_zone_is_local(save, options, first):
    log = save("time,url\n2024-07-05 10:00:00,/a\n")

    done = command("batch", log, "--by", "hour", "--output", "json", *options, env={"TZ": "EST5EDT"})

    report = json.loads(done.stdout)
    assert report["totals"]["first"] == first
    assert table(report, "hour") == [("2024-07-05T10", 1)]


@pytest.mark.parametrize(
    ("where", "pages"),
    [
        ("day<2024/03/05", ["/4"]),
        ("day<=2024-3-5", ["/4", "/5"]),
        ("day=5 March 2024", ["/5"]),
        ("day>20240304", ["/5", "/6"]),
        ("day!=2024-03-04,2024-03-06", ["/5"]),
        ("hour<=2024-03-05", ["/4", "/5"]),
        ("hour>=2024-03-05T6", ["/6"]),
        ("minute<2024-03-04T21:31Z", ["/4", "/5"]),
        ("day=2024-03", ["/4", "/5", "/6"]),
        ("status=204,206", ["/4", "/6"]),
        ("status!=204,5xx", ["/5", "/6"]),
        ("ip=10.0.0.0/8,192.0.2.1 status>204 page!=/6", ["/5"]),
        ("page==/5 status=205", []),
        ("agent=ua nosuch=1", []),
    ],
)
def test_filters(save, where, pages):
    log = save(DAYS)

    report = batch(log, "--where", where, "--by", "page")

    assert [page for page, _ in table(report, "page")] == pages


def test_a_filter_may_go_on_with_a_field_of_the_logs_own(save):
    path = save(hit(more=" cache=HIT") + hit(more=" cache=MISS"))
    assert batch(path, "--where", "page=/a cache=HIT")["totals"]["pv"] == 1


@pytest.mark.parametrize("where", ["hour>=9", "hour>=09:00", "day=soon", "day<01/02/2024"])
def test_a_time_is_compared_with_a_time(save, where):
    with pytest.raises(UsageError, match="2024-03-05"):
        batch(save(DAYS), "--where", where)


@pytest.mark.parametrize(
    ("where", "told"),
    [
        ("method=get", "method=GET"),
        ("page=/api/*", "page~^/api/"),
        ("page=https://shop.example/api/x/?q=1", "page=/api/x"),
        ("province=beijing", "province=Beijing, CN"),
        ("host=Shop", "That is a label, and filters take keys: host=h1"),
        ("status=404", "No request passes status=404."),
    ],
)
def test_a_filter_that_nothing_passes_says_what_might(save, tmp_path, where, told):
    places = database(tmp_path / "db", "Test-City", {"192.0.2.0/24": place("CN", "Beijing")})
    options = ["--geoip", places, "--names", f"host={save('h1 Shop', 'names')}", "--where", where]
    assert batch(save(hit("/api/x", more=" host=h1")), *options)["notes"][0].endswith(told)


def test_since_and_until_take_words_at_the_logs_utc_offset(save):
    now = int(time.time())
    midnight = now - (now + 14 * 3600) % 86_400
    stamps = (stamp(midnight + seconds + 14 * 3600).replace("+0000", "+1400") for seconds in (-86_401, -1, 0))
    path = save("".join(hit(f"/{number}", time=text) for number, text in enumerate(stamps)))
    assert table(batch(path, "--since", "yesterday", "--until", "today"), "page") == [("/1", 1)]
    assert batch(save(DAYS), "--since", "2024-03", "--until", "2024-04")["totals"]["pv"] == 3
    assert batch(save(DAYS), "--since", "06:00")["range"] == {"since": "2024-03-06T06:00:00"}
    assert "The log runs from 2024-03-04" in batch(save(DAYS), "--since", "today")["notes"][0]


@pytest.mark.parametrize("outlier", [4_070_908_800, 500_000, 1_709_632_800 + 8 * 3600])
def test_an_outlier_time_counts_but_does_not_stretch_the_span(save, outlier):
    lines = [hit(time=stamp(1_709_632_800 + second)) for second in range(300)]
    report = batch(save("".join([*lines[:99], hit(time=stamp(outlier)), *lines[99:]])))
    assert [report["totals"][name] for name in ("pv", "first", "last")] == [
        301,
        "2024-03-05T10:00:00Z",
        "2024-03-05T10:04:59Z",
    ]
    assert "1 request dated far from the rest" in report["notes"][0]


@pytest.mark.quick_cases(2)
@pytest.mark.parametrize("count", [5, 40])
@pytest.mark.parametrize(("hours", "is_outlier"), [(-30, False), (8, False), (-24 * 365 * 20, True)])
def test_a_run_of_requests_is_outlier_only_years_away(save, count, hours, is_outlier):
    seconds = [*range(3000), *(hours * 3600 + 7 * number for number in range(count))]
    report = batch(save("".join(hit(time=stamp(1_709_632_800 + second)) for second in seconds)))
    is_whole = (report["totals"]["first"], report["totals"]["last"]) != ("2024-03-05T10:00:00Z", "2024-03-05T10:49:59Z")
    assert (is_whole, "notes" in report) == (not is_outlier, is_outlier)


def test_a_short_log_may_have_one_outlier(save):
    lines = [hit(time=stamp(1_709_632_800 + second)) for second in (*range(40), 8 * 3600)]
    assert batch(save("".join(lines)))["totals"]["last"] == "2024-03-05T10:00:39Z"


@pytest.mark.parametrize(
    "target",
    [
        "/a%3Bjsessionid%3DS3CRET",
        "/?next=%2Fx%3Faccess_token%3DS3CRET",
        "/?user[password]=S3CRET",
        "/?user%5Bpassword%5D=S3CRET",
        "/(S(S3CRET))/a",
    ],
)
def test_a_raw_line_hides_secrets_however_they_are_spelled(target):
    assert "S3CRET" not in (shown := hidden_in(hit(target))) and shown.endswith('200 10 "-" "ua"\n')


def test_a_rare_request_within_the_log_is_no_outlier(save):
    lines = (
        hit(status=500 if minute in (0, *range(900, 1000)) else 200, time=stamp(1_709_632_800 + 60 * minute))
        for minute in range(1000)
    )
    assert batch(save("".join(lines)), "--where", "status=500")["totals"]["first"] == "2024-03-05T10:00:00Z"


def test_results_never_add_up_with_requests_or_with_other_tables(save, tmp_path):
    log = save(hit() * 5, "z.log")
    save(printed("batch", log, "--by", "ip", "--output", "csv"), "a.csv")
    printed("batch", log, "--by", "page,ip,day", "--output-dir", tmp_path / "out")
    report = batch(tmp_path)
    assert (report["totals"].get("count"), report["totals"]["pv"], len(report["skipped"])) == (None, 5, 5)
    with pytest.raises(InputError, match="tables of one report"):
        batch(tmp_path / "out")
    with pytest.raises(InputError, match="would not add up"):
        batch(tmp_path / "a.csv", log)
    printed("batch", log, "--by", "page", "--output-dir", tmp_path / "one")
    assert batch(tmp_path / "one")["totals"] == {"count": 5, "count_3": 50}


def test_a_field_named_totals_does_not_overwrite_them(save, tmp_path):
    printed("batch", save(hit(more=" totals=x")), "--by", "totals", "--output-dir", tmp_path / "out")
    assert [
        (tmp_path / "out" / name / "part-r-00000").read_text().split()[0] for name in ("totals", "totals_field")
    ] == ["total", "x"]


def test_a_row_has_one_share_in_every_report(save):
    path = save(hit("/big", size=90) + hit("/small", size=5) * 2)
    assert all(
        "90%" in printed("batch", path, "--by", "page", "--sort", "bytes", "--output", form)
        for form in ("table", "html")
    )


def test_text_that_is_not_utf8_is_noted(save):
    assert "--encoding" in batch(save(hit("/首页").encode("gbk")))["notes"][0]


def test_credentials_stay_out_of_the_logs_own_fields(save):
    headers = dict.fromkeys(
        ("X-Auth-Key", "X-Session-Id", "X-Jwt-Assertion", "X-Amz-Security-Token", "X-Api-Key", "X-Key"), "S3CRET"
    ) | {"X-Foo": "Bearer S3CRET"}
    path = save(
        line_of(
            path="/a", status=200, args="q=tea&access_token=S3CRET", location="https://u:S3CRET@x/", headers=headers
        )
    )
    shown = printed("formats", path)
    assert "S3CRET" not in shown and "q=tea&access_token=(hidden)" in shown


def test_names_and_invisible_text_cannot_forge_output(save, tmp_path):
    save(hit("/a\U000e0041\U000e0100"))
    save("junk\n", "x\nlogtop: forged")
    done = command("batch", tmp_path)
    assert "/a\\U000e0041\\U000e0100" in done.stdout and len(done.stderr.splitlines()) == 1
    assert "\U000e0100" not in printed("batch", tmp_path, "--output", "csv")


def test_broken_and_foreign_databases_that_were_only_found(save, own_home, capsys):
    folder = own_home / "data/logtop"
    whole = database(folder / "city.mmdb", "Test-City", {"192.0.2.0/24": place("CN", "Hubei")}).read_bytes()
    (folder / "a-cut.mmdb").write_bytes(whole[:200])
    database(folder / "b-vpn.mmdb", "Anonymous-IP", {"192.0.2.0/24": {"is_vpn": True, "country": [1]}})
    assert table(batch(save(hit())), "province") == [("Hubei, CN", 1)]
    assert "a-cut.mmdb" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("kind", "record"),
    [
        (
            "ipinfo standard_location.mmdb",
            {"country": "CN", "region": "Hubei", "city": "Town", "asn": "AS64500", "as_name": "Net"},
        ),
        (
            "DBIP-Location-ISP",
            place("CN", "Hubei")
            | {"traits": {"autonomous_system_number": 64500, "autonomous_system_organization": "Net"}},
        ),
    ],
)
def test_other_makers_databases(save, tmp_path, kind, record):
    report = batch(
        save(hit()), "--geoip", database(tmp_path / "db", kind, {"192.0.2.0/24": record}), "--by", "city,asn"
    )
    assert (table(report, "city"), table(report, "asn")) == ([("Town, Hubei, CN", 1)], [("AS64500 Net", 1)])


@pytest.mark.thorough
def test_short_lines_take_little_memory(save):
    path = save(gzip.compress(hit().encode() * 300 + b"\n" * (12 << 20)))
    # A direct child would inherit the peak of this process, which depends on the tests that ran before.
    most = 350 + 75 * WORKERS
    assert once([LOGTOP, "batch", path]).peak_mib < (most << 10 if os.uname().sysname == "Darwin" else most)


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize(
    ("script", "status", "told"),
    [
        ("logtop batch $log --visitor bytes", 2, "not a dimension"),
        ("logtop batch $log --encoding utf-16", 1, "--encoding"),
        ("logtop batch $log >&-", 1, "standard output is closed"),
        ("logtop batch - <&- 2>&-", 0, ""),
        ("ulimit -n 8; logtop batch $log", 1, "ulimit -n"),
        ("ulimit -n 20; logtop batch $log", 0, ""),
    ],
)
def test_no_traceback(save, script, status, told):
    env = os.environ | {"log": str(save(hit())), "PATH": f"{os.path.dirname(LOGTOP)}:{os.environ['PATH']}"}
    done = subprocess.run(["sh", "-c", script], capture_output=True, text=True, env=env)
    assert (done.returncode, told in done.stderr, "Traceback" in done.stderr) == (status, True, False)


def test_colour_around_a_line_is_no_part_of_its_client(save):
    report = batch(save(hit() * 3 + f"\x1b[32m{hit().rstrip()}\x1b[0m\n"))
    assert table(report, "ip") == [("192.0.2.1", 4)]
