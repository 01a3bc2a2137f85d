"""`--lookup`, lists of pages, weeks and quarters, and `--log-tz`."""

import ipaddress
import random

import pytest
from live import engine_on, read_all
from support import append, batch, command, hit, printed, table

from aggregators.query.conditions import Condition
from aggregators.query.query import Query
from aggregators.query.selection import Selection

LOG = hit(ip="203.0.113.1") + hit(ip="203.0.113.2") * 2 + hit(ip="2001:db8::1") * 3 + hit(ip="192.0.2.1") * 4


@pytest.mark.parametrize(
    "text",
    [
        "203.0.113.0/24,A\n203.0.113.2,B b\n2001:DB8::/32,C\n",
        '\ufeffip;office\r\n203.0.113.0/24;A;x, y\r\n;;\r\n203.0.113.2/31;"B b";"a\r\nb"\r\n2001:db8:0::1;C;\r\n',
        "sep=,\r203.0.113.0/24, A\r203.0.113.0/24,A\r203.0.113.2/32 ,B b\r::/0,C",
        ",ip,office\n0,203.0.113.0/24,A\n1,203.0.113.2,B b\n2,2001:db8::1,C\n",
        "203.0.113.0/24\tA\n203.0.113.2\tB b\n2001:db8::/48\tC\n192.0.2.1\t\n",
    ],
)
def test_as_a_spreadsheet_saves_it(save, text):
    report = batch(save(LOG), "--lookup", f"office=ip:{save(text, 'a:b.csv')}", "--by", "office")
    assert table(report, "office") == [(None, 4), ("C", 3), ("B b", 2), ("A", 1)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("ip,office\n10.0.0.0/8,A\n\n10.1.0.0/8,B\n", "ranges.csv:4: 10.1.0.0/8 is B here, and A on line 2"),
        ("10.0.0.1,A\n10.0.0.1/32,B\n", "ranges.csv:2"),
        ("10.0.0.0/33,A\n", "ranges.csv:1: 10.0.0.0/33 is not a network"),
        ("10.0.0.1-10.0.0.9,A\n", "is a range"),
        ("10.0.0.1,武汉\n".encode("gbk"), "save it as CSV UTF-8"),
        ("10.0.0.1\n", "no line is a key and a value"),
    ],
)
def test_a_file_that_cannot_be_used(save, content, message):
    done = command("batch", save(LOG), "--lookup", f"office=ip:{save(content, 'ranges.csv')}", "--by", "office")
    assert done.returncode == 1 and message in done.stderr


def test_the_narrowest_of_many_networks_wins(save):
    chance = random.Random(1)

    def address():
        return f"10.{chance.randrange(2)}.{chance.choice([0, 1, 255])}.{chance.choice([0, 1, 128, 255])}"

    networks = {ipaddress.ip_network(f"{address()}/{chance.randint(15, 32)}", strict=False) for _ in range(25)}
    ranges = save("".join(f"{each},{each}\n" for each in networks), "ranges.csv")
    path = save("".join(hit(ip=address()) for _ in range(200)))
    for (ip, found), _ in table(batch(path, "--lookup", f"n=ip:{ranges}", "--by", "ip+n", "--top", 0), "ip+n"):
        around = (each for each in networks if ipaddress.ip_address(ip) in each)
        assert str(max(around, key=lambda each: each.prefixlen, default=None)) == str(found)


def test_a_lookup_and_a_definition_build_on_each_other(save):
    names = save("7,Tea\n", "products.csv")
    options = "--define", r"id=page~/p/(\d+)", "--lookup", f"product=id:{names}", "--by", "product"
    assert table(batch(save(hit("/p/7") * 2 + hit("/p/8")), *options), "product") == [("Tea", 2), (None, 1)]


def test_a_list_of_pages_yields_to_a_page_of_that_name(save):
    path = save(hit("/cart") + hit("/pay") * 2 + hit("/other") * 4)
    engine, _ = engine_on(path)
    query = Query(("pv",), selection=Selection(Condition.parse_all("page=/cart,/pay")))
    assert batch(path, "--where", "page=/cart,/pay")["totals"]["pv"] == read_all(engine).answers.to(query).requests == 3
    assert batch(path, "--where", "page!=/cart,/pay")["totals"]["pv"] == 4
    append(path, hit("/cart,/pay"))
    while engine.buffer.end_row < 8:
        engine.step()
    assert batch(path, "--where", "page=/cart,/pay")["totals"]["pv"] == engine.answers.to(query).requests == 1
    assert printed("rows", path, "--where", "page=/cart,/pay") == hit("/cart,/pay")


def test_weeks_quarters_and_years(save):
    path = save(
        "".join(
            hit(time=f"{day}:10:00:00 +0000") for day in ("31/Dec/2023", "03/Mar/2024", "04/Mar/2024", "01/Apr/2024")
        )
    )
    assert batch(path, "--since", "2024-W10", "--until", "2024-Q2")["totals"]["pv"] == 1
    report = batch(path, "--by", "quarter,year", "--where", "quarter<=2024-Q1")
    assert (table(report, "quarter"), table(report, "year")) == (
        [("2023-Q4", 1), ("2024-Q1", 2)],
        [("2023", 1), ("2024", 2)],
    )
    assert "2024 has no week 53" in command("batch", path, "--since", "2024-W53").stderr


@pytest.mark.parametrize(
    ("zones", "hour", "first"),
    [
        (("--log-tz", "UTC", "--tz", "Asia/Shanghai"), "2024-03-06T04", "2024-03-05T20:00:00Z"),
        (("--log-tz", "Asia/Shanghai"), "2024-03-05T20", "2024-03-05T12:00:00Z"),
        (("--tz", "Asia/Shanghai"), "2024-03-05T20", "2024-03-05T12:00:00Z"),
    ],
)
def test_logged_in_one_zone_and_shown_in_another(save, zones, hour, first):
    report = batch(save("time,ip,url\n2024-03-05 20:00:00,192.0.2.1,/\n"), "--by", "hour", *zones)
    assert (table(report, "hour"), report["totals"]["first"]) == ([(hour, 1)], first)


def test_an_open_quote_is_an_error_that_names_its_line(save):
    path = save('203.0.113.1,A\n203.0.113.2,"B\n192.0.2.1,C\n', "offices.csv")
    assert "quotes on line 2" in command("batch", save(LOG), "--lookup", f"office=ip:{path}", "--by", "office").stderr
