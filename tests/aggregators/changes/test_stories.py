"""One incident is one story, which leads with the cause that one can act on."""

import random

import numpy as np
import polars as pl
import pytest

from benchmarks.incidents import episodes_in

HOUR, DAY = 3600, 86_400
TUESDAY, SATURDAY = 1_709_596_800, 1_709_942_400
SCANNER = {"ip": "203.0.113.9", "agent": "Mozilla/5.0 Odd/1"}


def requests(start, seconds, rate, seed=0, **fixed):
    chance = np.random.default_rng(seed)
    count = int(seconds * rate)
    usual = {"page": ("/p{}", 8), "ip": ("10.0.{}.1", 200), "agent": ("Mozilla/5.0 B/{}", 4), "source": ("web{}", 3)}
    columns = {
        name: list(map(layout.format, chance.integers(0, most, count))) for name, (layout, most) in usual.items()
    }
    log = pl.DataFrame({"time": start + chance.integers(0, seconds, count), **columns, "status": ["200"] * count})
    return log.with_columns(**{name: pl.lit(value) for name, value in fixed.items()})


def found_in(*parts):
    return episodes_in(pl.concat(parts).sort("time"))


def changed(log, where, **new):
    return log.with_columns(**{name: pl.when(where).then(pl.lit(value)).otherwise(name) for name, value in new.items()})


def test_a_scanner_that_keeps_coming_is_told_once():
    starts = [TUESDAY + HOUR + 3 * HOUR * number + random.Random(number).randrange(HOUR) for number in range(9)]
    scans = (requests(start, 120, 2, start, status="404", **SCANNER) for start in starts)
    [story] = found_in(requests(TUESDAY, 30 * HOUR, 0.3), *scans)
    assert (story.recurring.key, len(story.earlier)) == (SCANNER["ip"], 8) and abs(story.start - starts[-1]) < 10


def test_a_scans_effects_are_one_story_that_leads_with_its_address():
    bursts = (requests(TUESDAY + 2 * HOUR + 400 * turn, 30, 3, turn, status="503", **SCANNER) for turn in range(4))
    scan = requests(TUESDAY + 2 * HOUR, 1500, 3, status="403", **SCANNER)
    [story] = found_in(requests(TUESDAY, 4 * HOUR, 1), scan, *bursts)
    assert (story.kind, story.causes[0].key) == ("4xx", SCANNER["ip"])
    assert sum(each.excess for each in story.effects if each.kind == "5xx") == 360


def test_a_scan_outranks_idle_connections():
    idle = requests(TUESDAY + HOUR, 300, 0.5, status="400", ip="198.51.100.1")
    scan = requests(TUESDAY + 2 * HOUR, 60, 1, status="404", **SCANNER)
    assert [each.status for each in found_in(requests(TUESDAY, 4 * HOUR, 0.5), idle, scan)] == ["404", "400"]


def test_a_dead_machine_shows_though_the_others_take_over():
    is_dead = (pl.col("time") > TUESDAY + 5000) & (pl.col("source") == "web2")
    [story] = found_in(changed(requests(TUESDAY, 6000, 6), is_dead, source="web1"))
    assert (story.kind, story.scope, story.end, story.is_taken_over) == ("drop", ("source", "web2"), None, True)


def test_a_machine_whose_log_begins_later_is_no_surge():
    assert not found_in(requests(TUESDAY, 6000, 2, source="web1"), requests(TUESDAY + 4000, 2000, 6, 1, source="web2"))


def test_a_bad_deploy_on_one_machine_is_counted_in_full():
    fails = (pl.col("time") > TUESDAY + 5400) & (pl.col("source") == "web2") & pl.col("page").is_in(["/p1", "/p2"])
    [story] = found_in(log := changed(requests(TUESDAY, 6000, 6), fails, status="404"))
    assert (story.causes[0].key, story.causes[0].share > 0.95) == ("web2", True)
    assert story.excess == pytest.approx(len(log.filter(status="404")), rel=0.02)


def test_a_route_that_was_well_is_not_said_to_have_always_failed():
    well, failing = (
        requests(TUESDAY, 3000, 0.004, page="/pay"),
        requests(TUESDAY + 3000, 600, 2, page="/pay", status="502"),
    )
    [story] = found_in(requests(TUESDAY, 3600, 3, 1), well, failing)
    assert story.usual == 0 and abs(story.start - TUESDAY - 3000) < 10


@pytest.mark.thorough
def test_busy_hours_at_the_start_show_against_the_next_day():
    fading = (
        requests(TUESDAY + hour * HOUR, HOUR, rate, hour) for hour, rate in enumerate([0.6] * 5 + [0.4, 0.2, 0.1])
    )
    [story] = found_in(requests(TUESDAY, 40 * HOUR, 0.3, 99), *fading)
    assert (story.kind, story.is_gradual) == ("surge", True) and story.end - TUESDAY == pytest.approx(
        6 * HOUR, abs=HOUR
    )


@pytest.mark.thorough
def test_a_monday_is_not_set_against_the_weekend():
    rates = np.interp(np.arange(70), [0, 46, 56, 70], [0.2, 0.2, 0.6, 0.6])
    assert not found_in(*(requests(SATURDAY + hour * HOUR, HOUR, rate, hour) for hour, rate in enumerate(rates)))


@pytest.mark.parametrize("rate", [0.5, 1, 3, 10])
def test_a_new_page_that_fails_on_one_machine_is_told(rate):
    failing = requests(TUESDAY + 6 * HOUR - 300, 300, rate, page="/checkout", status="503", source="web1")
    [story] = found_in(requests(TUESDAY, 6 * HOUR, 6), failing)
    assert (story.kind, story.end) == ("5xx", None) and story.excess >= 0.95 * len(failing)
