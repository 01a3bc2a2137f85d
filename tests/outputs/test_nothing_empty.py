"""Labels, columns, tables and notes that would tell a person nothing are left out."""

import re

import pytest
from support import FIREFOX, batch, hit, printed, table

from logtop.errors import UsageError


def log_of_users(names, layout):
    """Sixty requests, each with one of these names in the user's place or at the end."""
    lines = ((hit(f"/{number % 9}", f"192.0.2.{number % 7}"), names[number % len(names)]) for number in range(60))
    return "".join(
        line.replace("- - ", f"- {name} ") if layout == "user" else f"{line[:-1]} {name}\n" for line, name in lines
    )


@pytest.mark.parametrize("output", ["table", "html"])
def test_a_percentage_has_one_percent_sign(save, output):
    report = printed("batch", save(hit(agent=FIREFOX)), "--measures", "error_pct,bounce_pct", "--output", output)

    assert "5xx rate" in report and "Bounce rate" in report
    assert not re.search("(5xx|Bounce) %", report)


@pytest.mark.parametrize("output", ["table", "html"])
def test_a_measure_that_no_request_has_is_shown_only_if_chosen(save, output):
    log = save(hit("/timed", more=" rt=0.100") * 20 + hit("/untimed", more=" rt=-"))
    untimed = ("batch", log, "--by", "page", "--where", "page=/untimed", "--output", output)

    assert "p95" not in printed(*untimed)
    assert printed(*untimed, "--measures", "pv,p95_ms").count("p95") >= 2  # in the totals and in the table


def test_a_table_with_no_known_key_is_shown_only_if_named(save):
    log = save(hit(agent=FIREFOX))

    assert "Referring sites" not in printed("batch", log)
    assert "Referring sites" in printed("batch", log, "--by", "referrer_site")
    assert table(batch(log), "referrer_site") == [(None, 1)]


@pytest.mark.parametrize("option", ["--sort", "--measures"])
def test_the_numbered_counts_are_not_suggested(save, option):
    with pytest.raises(UsageError, match="p95_ms") as refusal:
        batch(save(hit()), option, "nothing")

    assert "count_2" not in str(refusal.value)


@pytest.mark.parametrize(
    ("names", "layout"),
    [
        (["john.doe"], "user"),
        (["john.doe", "mary.smith"], "user"),
        (["wei.li", "ming.wu"], "user"),
        (["john.doe", "mary.smith", "wei.li"], "end"),
    ],
)
def test_a_user_is_neither_taken_nor_offered_as_the_host(save, names, layout):
    log = save(log_of_users(names, layout))

    assert "notes" not in batch(log)
    with pytest.raises(UsageError, match="no 'host'"):
        batch(log, "--by", "host")


@pytest.mark.parametrize("names", [["shop.de", "shop.fr"], ["shop.example.com", "other.org"]])
def test_sites_in_the_users_place_are_the_host(save, names):
    hosts = table(batch(save(log_of_users(names, "user")), "--by", "host"), "host")

    assert dict(hosts) == dict.fromkeys(names, 30)
