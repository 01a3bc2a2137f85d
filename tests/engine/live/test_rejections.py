"""An input of which most new lines are rejected has failed; one that is only untidy has not."""

import random
import subprocess

import pytest
from live import engine_on, read_all
from serving import lately
from support import append, hit, wait_until

from logtop.engine.live.service import Service

JUNK = "a line in a layout that holds no request\n"


class Watched:
    """A watch whose clock moves only while it is asked about."""

    def __init__(self, path, **more):
        self.time = 1_800_000_000
        engine, inputs = engine_on(path, now=lambda: self.time, **more)
        self.service = Service(engine, inputs, "test")
        self.engine = read_all(engine)

    def failing(self, after=3):
        read_all(self.engine)
        self.time += after
        self.service.read()
        return self.service.status.unread_inputs


def mixed(lines, share_of_junk, seed=1):
    chance = random.Random(seed).random
    return "".join(JUNK if chance() < share_of_junk else hit() for _ in range(lines))


def rotate(log, text):
    log.rename(f"{log}.1")
    log.write_text(text)


@pytest.mark.parametrize("new", [JUNK * 20, (JUNK + "\n\n") * 20, hit() * 5000 + JUNK * 30, mixed(500, 0.7) + JUNK * 9])
def test_it_fails_and_recovers_with_the_first_request(save, new):
    watched = Watched(log := save(hit() * 200))
    append(log, new)
    (reason,) = watched.failing()
    assert reason.startswith(f"{log}: most new lines are rejected: expected")
    append(log, "another kind of junk\n")
    assert watched.failing(after=3600) == [reason]
    append(log, hit())
    assert watched.failing() == []


@pytest.mark.thorough
def test_a_slow_trickle_of_mostly_rejected_lines_stays_one_failure(save):
    watched, states = Watched(log := save(hit() * 200)), []
    for _ in range(40):
        append(log, JUNK * 3 + hit())
        states.append(bool(watched.failing(after=1)))
    assert states == sorted(states) and states[-1]


@pytest.mark.parametrize("is_folder", [False, True])
def test_a_rotation_into_a_file_that_fits_no_format(save, is_folder):
    log = save(hit() * 200, "logs/access.log")
    watched = Watched(log.parent if is_folder else log)
    rotate(log, JUNK)
    assert watched.failing() == []
    append(log, JUNK * 30)
    assert "most new lines are rejected: no line is recognised" in watched.failing()[0]
    append(log, hit("/b") * 200)
    assert watched.failing() == []


def test_a_named_log_that_appears_with_no_request(tmp_path):
    watched = Watched(log := tmp_path / "access.log")
    log.write_text(JUNK * 200)
    assert "most new lines are rejected" in watched.failing()[0]


def test_a_busy_log_does_not_hide_another_and_a_deleted_one_is_forgotten(save):
    busy, broken = save(hit() * 100, "logs/web-1.log"), save(hit("/b") * 100, "logs/web-2.log")
    watched = Watched(busy.parent)
    append(busy, hit() * 5000)
    append(broken, JUNK * 50)
    assert [reason.partition(":")[0] for reason in watched.failing()] == [str(broken)]
    broken.unlink()
    assert watched.failing() == []


@pytest.mark.quick_cases(3)
@pytest.mark.parametrize(
    ("old", "new"),
    [
        (hit() * 3, JUNK),
        (hit() * 200, JUNK * 10),
        (hit() * 200 + JUNK * 2000, ""),
        (hit() * 200, JUNK * 300 + hit()),
        (hit() * 200, mixed(2000, 0.3)),
        ((hit() * 500 + JUNK * 60) * 3 + hit(), JUNK * 80),
    ],
    ids=["a quiet site", "a few", "history", "a burst that ended", "a minority", "a usual stack trace"],
)
def test_what_is_no_failure(save, old, new):
    watched = Watched(log := save(old))
    append(log, new)
    assert watched.failing() == []


def test_other_files_in_a_watched_folder_are_no_inputs(save):
    notes = save(JUNK * 500, "logs/notes.txt")
    watched = Watched(save(hit() * 100, "logs/access.log").parent)
    append(notes, JUNK * 500)
    save(JUNK * 500, "logs/app.log")
    assert watched.failing() == []


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize("share", [0.5, 0.9])
@pytest.mark.parametrize("tail", [None, 0])
def test_a_stream_that_always_had_messages_fails_only_when_its_requests_stop(save, share, tail):
    watched = Watched(log := save(hit() * 3 + mixed(1000, share)), tail=tail)
    for seed in range(25):
        append(log, mixed(40, share, seed))
        assert watched.failing() == []
    append(log, JUNK * 400)
    assert watched.failing()


@pytest.mark.thorough
def test_serve_tells_it_everywhere_and_goes_on_judging_its_rules(save, serve, hook):
    alerts = "--alert", "errors>1 over 1m", "--notify", hook.url
    served = serve("-", other := save(lately()), *alerts, stdin=subprocess.PIPE, bufsize=0)
    served.process.stdin.write(lately(200).encode())
    served.reaches(201).process.stdin.write(JUNK.encode() * 100)
    assert hook.hears(1)[0]["rule"] == "input" and served.get("/healthz")[0] == 503
    assert "logtop: (stdin): most new lines are rejected" in served.told
    append(other, lately(2, status=502))
    assert hook.hears(2)[1]["rule"] == "errors>1 over 1m"
    served.process.stdin.write(lately(30).encode())
    assert wait_until(lambda: served.get("/healthz")[0] == 200)
