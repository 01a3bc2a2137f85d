import numpy as np
import pytest
from live import dashboard
from support import hit, stamp

from aggregators.incidents import Rule, departures
from benchmarks.incidents import KINDS, trial


@pytest.mark.parametrize("kind", KINDS)
def test_planted_incidents_are_found_and_explained(kind):
    assert sum(trial(kind, seed).is_hit(kind) for seed in range(5)) >= 4


def test_steady_traffic_raises_no_alarm():
    assert [trial(None, seed).findings for seed in range(12)] == [[]] * 12


async def test_the_screen_says_so_when_nothing_stands_out(save):
    async with dashboard(save("".join(hit(time=stamp(1_700_000_000 + second)) for second in range(3000)))) as user:
        await user.press("w")
        await user.sees("Nothing stands out")


def test_an_hourly_job_is_no_incident_until_it_outdoes_itself():
    requests, seconds = np.where(np.arange(1440) % 60 == 5, 120.0, 0), np.full(1440, 60.0)
    assert [*departures(requests, seconds, Rule(2)), *departures(requests, seconds, Rule(0.25))] == []
    requests[605] = 900
    assert [(found.start, found.end) for found in departures(requests, seconds, Rule(2))] == [(605, 606)]
