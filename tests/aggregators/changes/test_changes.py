"""What changed: planted incidents, logs that only look like them, the command, and the screen."""

import json
import random
import re
import time
from itertools import islice

import numpy as np
import pytest
from live import dashboard
from support import FIREFOX, append, command, hit, printed, stamp

from benchmarks.incidents import episodes_in, trials
from benchmarks.incidents.stories import STORIES
from benchmarks.incidents.traffic import made_up
from logtop.errors import UsageError

START = 1_709_632_800  # 2024-03-05T10:00:00Z


def shop(minutes, fails=(), start=START, first=0):
    """A request a second, on two upstreams by turns. The second one fails within the minutes of `fails`."""
    chance = random.Random(first)
    for second in range(int(first * 60), int(minutes * 60)):
        is_down = second % 2 and any(low <= second / 60 < high for low, high in fails)
        more = f" rt=0.0{chance.randint(20, 60)} upstream_addr=10.0.0.{second % 2}:80 rid=r{second}x"
        page, ip = chance.choice(["/", "/cart", f"/item/{second}"]), f"192.0.2.{chance.randint(1, 200)}"
        yield hit(page, ip, 502 if is_down else 200, time=stamp(start + second), agent=FIREFOX, more=more)


def changes(path, *options):
    return json.loads(printed("changes", path, "--output", "json", *options))


def spans(found):
    return [(each["start"][11:16], each["end"] and each["end"][11:16]) for each in found["changes"]]


@pytest.mark.thorough
@pytest.mark.parametrize("name", STORIES)
def test_planted_incidents_are_found_and_explained(name):
    some = list(islice(trials(STORIES[name], made_up, 0), 2))
    assert sum(trial.hits for trial in some) >= max(1, sum(len(trial.spans) for trial in some) // 2)


@pytest.mark.thorough
def test_quiet_traffic_raises_no_alarm():
    assert [episodes_in(made_up(np.random.default_rng(seed))) for seed in range(8)] == [()] * 8


def test_every_episode_is_listed_and_the_open_one_first(save):
    found = changes(save("".join(shop(120, [(30, 40), (60, 80), (110, 120)]))))
    assert spans(found) == [("11:50", None), ("11:00", "11:20"), ("10:30", "10:40")]
    assert found["changes"][1]["causes"] == [{"field": "upstream_addr", "key": "10.0.0.1:80", "share": 1}]
    assert "rose from 0% to 100%: 600 requests, mostly 502" in found["changes"][1]["text"]


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize("begins", [0, 8, 50])
def test_a_long_incident_does_not_become_the_norm(save, begins):
    assert spans(changes(save("".join(shop(120, [(begins, 120)]))))) == [(f"10:{begins:02}", None)]


@pytest.mark.thorough
def test_errors_that_come_every_hour_are_never_routine(save):
    [story] = changes(save("".join(shop(360, [(hour * 60 + 5, hour * 60 + 7) for hour in range(6)]))))["changes"]
    assert len(story["earlier"]) == 5 and "the last of 6 times with upstream_addr 10.0.0.1:80" in story["text"]


def test_a_window_chooses_episodes_and_keeps_the_baseline(save):
    path = save("".join(shop(120, [(30, 40), (60, 80)])))
    assert spans(changes(path, "--since", "11:05", "--until", "11:10")) == [("11:00", "11:20")]
    assert spans(changes(path, "--where", "upstream_addr=10.0.0.0:80")) == []


@pytest.mark.thorough
def test_an_hourly_job_is_no_incident_until_it_outdoes_itself(save):
    def log(sizes):
        runs = (
            hit("/feed", "10.1.1.1", time=stamp(START + hour * 3600 + 330)) * size for hour, size in enumerate(sizes)
        )
        return save("".join(line.partition(" rt=")[0] + "\n" for line in shop(360)) + "".join(runs))

    assert spans(quiet := changes(log([200] * 6))) == []
    assert "recurring" in quiet["notes"][0]
    assert spans(changes(log([200, 200, 200, 3000, 200, 200]))) == [("13:05", "13:05")]


def test_a_page_with_many_assets_is_no_surge(save):
    assets = (hit(f"/{number}.png", "10.1.1.1", time=stamp(START + 3000)) for number in range(900))
    assert spans(changes(save("".join(line.partition(" rt=")[0] + "\n" for line in shop(90)) + "".join(assets)))) == []


def test_times_name_their_day_across_midnight(save):
    text = printed("changes", save("".join(shop(120, [(50, 70)], START + 13 * 3600))))
    assert "Over, Mar 05 2024 23:50:01 to Mar 06 2024 00:10:00 UTC (20 min)" in text


def test_an_episode_at_the_end_of_an_old_log_is_not_still_going(save):
    text = printed("changes", save("".join(shop(120, [(100, 120)]))))
    assert "Not over when last seen, Mar 05 2024 11:40:" in text and "Still going" not in text


def test_an_all_clear_says_what_was_looked_at(save):
    text = printed("changes", save("".join(shop(30))))
    assert "Nothing stands out" in text and "1,800 requests, 2024-03-05 10:00:00 to 10:29:59 UTC" in text
    assert "too little" in printed("changes", save(hit())) and "too little" in printed("changes", save(""))
    with pytest.raises(UsageError, match="time of day"):
        printed("changes", save("192.0.2.1 /a\n192.0.2.2 /b\n"))


def test_a_cause_stays_text_and_a_pipe_is_read():
    lines = "".join(shop(60, [(40, 60)])).replace("10.0.0.1:80", "\x1b[2Jup:80")
    done = command("changes", "-", stdin=lines.encode())
    assert "upstream_addr=\\x1b[2Jup:80" in done.stdout and "\x1b" not in done.stdout


@pytest.mark.thorough
async def test_a_banner_and_the_last_minute_need_no_key(save):
    start = int(time.time()) - 3600
    path = save("".join(shop(59, start=start)))
    async with dashboard(path) as user:
        await user.until(lambda: user.source.status().review)
        assert "●  5xx" not in user.screen
        append(path, "".join(shop(60, [(59, 60)], start, first=59)))
        await user.sees("● 5xx since", "10.0.0.1:80", "5xx 0.8%")
        await user.until(lambda: user.source.status().recent_stats.error_pct > 45)
        await user.press("w")
        await user.sees("Still going", "upstream_addr")


async def test_enter_on_a_cause_keeps_the_episodes_window(save):
    async with dashboard(save("".join(shop(120, [(30, 40), (60, 80)])))) as user:
        await user.press("w")
        await user.sees("2 episodes")
        await user.press("down", "enter")
        await user.sees("PV 300 ", "Mar 05 10:30")


def edited(lines, when, minutes, old, new):
    """With `old` replaced in the lines that have `when`, within some minutes."""
    for second, line in enumerate(lines):
        yield re.sub(old, new, line) if when in line and minutes[0] <= second / 60 < minutes[1] else line


@pytest.mark.thorough
def test_two_troubles_that_touch_stay_two(save):
    found = changes(save("".join(edited(shop(180, [(60, 90)]), "/cart", (90, 180), '" 200', '" 502'))))
    assert spans(found) == [("11:30", None), ("11:00", "11:30")]
    assert [[cause["key"] for cause in each["causes"]] for each in found["changes"]] == [["/cart"], ["10.0.0.1:80"]]


@pytest.mark.thorough
def test_a_retry_is_held_against_the_upstream_that_was_tried_first(save):
    tried = "rt=3.050 upstream_addr=10.0.0.1:80, 10.0.0.0:80"
    found = changes(save("".join(edited(shop(120), "10.0.0.1:80", (10, 120), r"rt=\S+ \S+", tried))))
    assert spans(found) == [("10:10", None)] and found["changes"][0]["causes"][0]["key"] == "10.0.0.1:80"


@pytest.mark.thorough
def test_an_intruder_at_the_start_leaves_no_drop_behind(save):
    lines = [
        *shop(180),
        *(hit("/", "10.1.1.1", time=stamp(START + second), more=" rt=0.040") for second in range(1800)),
    ]
    assert [
        (each["kind"], each["end"][11:16])
        for each in changes(save("".join(sorted(lines, key=lambda line: line.split()[3]))))["changes"]
    ] == [("surge", "10:30")]


@pytest.mark.parametrize("count", [2, 5, 30])
def test_a_few_requests_are_no_trouble(save, count):
    assert spans(changes(save("".join(list(shop(60))[:: 3599 // (count - 1)])))) == []
