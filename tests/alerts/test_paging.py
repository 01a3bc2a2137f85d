"""`--alert changes` sends one firing event soon after an incident begins, and one resolved event after its end."""

from dataclasses import replace

import pytest

from aggregators.columns.timestamps import DAY, HOUR
from aggregators.query.findings import Cause, Episode, Review
from benchmarks.incidents.paging import KINDS, SATURDAY, Incident, Pager, Site, simulate
from logtop.alerts.episodes import EpisodeEvaluator
from logtop.engine.rules import Rule

MONDAY = SATURDAY + 2 * DAY
LOGINS = Episode("4xx", None, 1000, None, 0.01, 0.3, 500, causes=(Cause("ip", "203.0.113.9", 1),))
ASSETS = replace(LOGINS, start=2070, causes=(Cause("route", "/static", 1),))


def events(*reviews, is_once=False):
    evaluator, sent = EpisodeEvaluator(Rule.parse("changes"), {}, 0, is_once=is_once), []
    for now, *episodes in reviews:
        evaluator.judge(Review(tuple(episodes), end=now), now)
        sent += [(now, each.state, each.key) for each in evaluator.transitions(now)]
    return sent


def test_an_episode_whose_start_and_cause_shift_fires_once_and_lasts():
    over = replace(LOGINS, end=2000)
    reviews = (1010, LOGINS), (2060, over), (2080, LOGINS), (2092, over, ASSETS), (2400, over, ASSETS)
    assert [each[:2] for each in events(*reviews, (2500, replace(ASSETS, end=2430)))] == [
        (1010, "firing"),
        (2060, "resolved"),
        (2080, "firing"),
        (2500, "resolved"),
    ]


def test_one_that_is_out_of_sight_for_a_moment_does_not_resolve():
    assert len(events((1010, LOGINS), (1100,), (1200,), (1250, LOGINS))) == 1
    assert events((1010, LOGINS), (1400,))[1] == (1400, "resolved", "203.0.113.9")


def test_one_that_is_over_fires_only_in_a_single_check():
    assert not events((2030, replace(LOGINS, end=2000)))
    assert [each[1] for each in events((2100, replace(LOGINS, end=2000)), is_once=True)] == ["firing", "resolved"]


def test_a_small_run_of_4xx_waits_until_it_has_grown():
    assert [each[0] for each in events((1010, replace(LOGINS, excess=40)), (1020, LOGINS))] == [1020]


def test_a_fault_during_a_scan_is_another_incident():
    fault = Episode("5xx", None, 1500, None, 0, 0.3, 50, causes=(Cause("route", "/pay", 1),))
    assert [each[2] for each in events((1010, LOGINS), (1510, fault, LOGINS))] == ["203.0.113.9", "/pay"]


def assert_paged_rightly(pager, incidents):
    assert not pager.false_pages
    for each in incidents:
        assert [time - each.start <= 30 for time in each.firing] == [True], each
        assert [time >= each.end for time in each.resolved] == [True], each


@pytest.mark.thorough
@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_incident_across_a_restart(kind):
    incidents = [Incident(kind, start := MONDAY + 10 * HOUR + 1300, start + 500)]
    pager = simulate(MONDAY + 7 * HOUR, MONDAY + 11 * HOUR, incidents, seed=1, watched_from=start - 600)
    assert_paged_rightly(pager, incidents)


@pytest.mark.thorough
def test_missing_assets_just_after_guessed_logins():
    start = MONDAY + 10 * HOUR + 900
    incidents = [Incident("guessed logins", start, start + 300), Incident("missing assets", start + 370, start + 900)]
    pager = simulate(MONDAY + 7 * HOUR, MONDAY + 11 * HOUR, incidents, seed=2, step=30, watched_from=start - 60)
    assert_paged_rightly(pager, incidents)


@pytest.mark.thorough
def test_after_a_long_hole_in_a_quieter_store():
    incidents = [Incident("a failing upstream", start := MONDAY + 10 * HOUR + 1200, start + 300)]
    pager, quiet, busy = Pager(incidents), Site(3, 5), Site(4, 20)
    for hour in range(MONDAY - 16 * HOUR, MONDAY - 10 * HOUR, HOUR):
        pager.add(quiet.hour(hour, []))
    log, read = busy.hour(MONDAY + 10 * HOUR, incidents), 0
    for now in sorted([start + 12, *range(MONDAY + 10 * HOUR + 20, start + 600, 100)]):
        pager.add(log[read : (read := log["time"].search_sorted(now))])
        pager.look(now)
    assert_paged_rightly(pager, incidents)
