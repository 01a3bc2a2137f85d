"""Nobody is told that an alert has ended unless they were told that it began."""

import json
import random

import pytest
from serving import lately
from support import append, installed

from logtop.alerts import outbox as outbox_module
from logtop.alerts.outbox import Delivery, Outbox

RULE = "pv>1 over 1m per page"


def about(state, *keys):
    listed = [{"key": key, "value": 2} for key in keys]
    event = {"rule": RULE, "state": state, "text": f"{state} on web1: words", "keys": listed, "count": len(keys)}
    return Delivery(event, list(keys))


def restarted(outbox):
    again = Outbox()
    again.add(again.restore(RULE, json.loads(json.dumps(outbox.saved(RULE)))))
    return again


def test_a_resolved_summary_leaves_out_the_keys_that_were_never_sent():
    outbox = Outbox()
    outbox.add([about("firing", "/a", "/@b"), about("firing", "/lost"), about("resolved", "/lost", "/@b", "/a")])
    outbox.remove_first(is_delivered=True)
    outbox.remove_first(is_delivered=False)

    event = outbox.first().event
    assert (event["count"], [each["key"] for each in event["keys"]]) == (2, ["/@b", "/a"])
    assert event["text"] == "resolved on web1: the rule no longer holds for 2 keys: /%40b, /a."


@pytest.mark.parametrize("may_lose", [False, True])
@pytest.mark.parametrize("seed", range(20))
def test_through_losses_overtaking_and_restarts(seed, may_lose, monkeypatch):
    monkeypatch.setattr(outbox_module, "_MOST_WAITING", 5 if may_lose else 10_000)
    chance, outbox = random.Random(seed), Outbox()
    firing, heard = set(), set()

    def deliver():
        if first := outbox.first():
            keys = {each["key"] for each in first.event["keys"]}
            assert first.is_firing or keys <= heard
            heard.update(keys) if first.is_firing else heard.difference_update(keys)
            outbox.remove_first(is_delivered=True)
        return first

    for _ in range(300):
        step, keys = chance.choice("eeeeddlpr"), {*chance.sample("abcde", chance.randint(1, 3))}
        if step == "e":
            changes = (("firing", keys - firing), ("resolved", keys & firing))
            outbox.add(about(state, *sorted(some)) for state, some in changes if some)
            firing ^= keys
        elif step == "d":
            deliver()
        elif step == "l" and may_lose and outbox.first():
            outbox.remove_first(is_delivered=False)
        elif step == "p" and outbox.first():
            outbox.move_first_back()
        elif step == "r":
            outbox = restarted(outbox)
    while deliver():
        pass

    assert may_lose or heard == firing


@pytest.fixture
def cron(save, hook, tmp_path):
    """Runs batch on a store, with two pages that are failing until `recover`."""
    log = save(lately(20, "/a", status=502) + lately(20, "/b", status=502))

    def run(*more, recover=False):
        append(log, (lately(200, "/a") + lately(200, "/b")) * recover)
        rule = ("--alert", "error_pct>50 over 10m per page")
        installed("batch", log, "--store", tmp_path / "store", *rule, "--notify", hook.url, *more)
        return [(event["state"], event["key"]) for event in hook.events]

    return run


@pytest.mark.thorough
def test_each_destination_remembers_what_it_was_sent(cron, hook, tmp_path):
    hook.statuses = [400] * 4
    other = ("--exec", f"tee -a {tmp_path}/heard")
    assert cron(*other) == [("firing", "/b")]

    assert cron(*other, recover=True) == [("firing", "/b"), ("resolved", "/b")]
    assert len((tmp_path / "heard").read_text().splitlines()) == 4


@pytest.mark.thorough
@pytest.mark.parametrize("is_refused", [False, pytest.param(True, marks=pytest.mark.thorough)])
def test_a_file_of_version_1_is_read(cron, hook, tmp_path, is_refused):
    cron()
    (file,) = (tmp_path / "store" / "alerts").glob("*.json")
    (address,) = json.loads(file.read_text())["outboxes"]
    state = {"firing": [["/a", 100.0, None, None], ["/b", 100.0, None, None]], "untold firing": []}
    file.write_text(json.dumps({"version": 1, "state": state, "waiting": {address: [hook.events[1]]}}))
    hook.events, hook.statuses = [], [400] * 4 * is_refused

    all_three = [("firing", "/b"), ("resolved", "/a"), ("resolved", "/b")]
    assert cron(recover=True) == ([("resolved", "/a")] if is_refused else all_three)
