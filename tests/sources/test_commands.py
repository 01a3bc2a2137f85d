"""--run: a command's output is read, and what it replays when it is started again counts once."""

import os
import shlex
import sys
import tempfile
import time
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from serving import lately
from support import batch, command, hit, stamp, table, traffic, wait_until

import logtop
from logtop.errors import InputError, UsageError
from logtop.sources.locations import Location


def test_batch_reads_a_command_with_no_shell(save):
    path = save(traffic(0, 5), "$(a) b.log")
    assert table(batch("--run", f"web=cat '{path}'", "--by", "source"), "source") == [("web", 5)]
    assert logtop.open(run={"web": f"cat '{path}'"}).report().totals["pv"] == 5


def test_without_a_name_the_lines_own_source_is_kept(save):
    path = save(f"[pod/a/nginx] {hit()}[pod/a/nginx] {hit()}[pod/b/nginx] {hit()}")
    assert table(batch("--run", f"cat {path}", "--by", "source"), "source") == [("a/nginx", 2), ("b/nginx", 1)]
    assert table(batch("--run", f"edge=cat {path}", "--by", "source"), "source") == [("edge", 3)]


def test_a_failure_shows_standard_error():
    with pytest.raises(InputError, match=r"web: its command exited with 1: .*No such file"):
        batch("--run", "web=cat /absent")
    with pytest.raises(UsageError, match="'absent' is not a program"):
        batch("--run", "web=absent -f")
    with pytest.raises(UsageError, match="two commands are named 'web'"):
        batch("--run", "web=cat a", "--run", "web=cat b")


def stored_after(folder, text, name="web="):
    (folder / "output").write_text(text)
    report = batch("--run", f"{name}cat {folder}/output", "--store", folder / "store")
    return report["totals"]["pv"], len(report.get("gaps", ()))


@settings(max_examples=12)
@given(st.randoms(), st.lists(st.tuples(st.integers(1, 40), st.sampled_from([1, 7, 1000])), min_size=2, max_size=4))
def test_a_replay_of_any_length_and_order_counts_once(chance, runs):
    """Requests repeat within their second, as health checks do. A replay has whole seconds, as `--since` gives."""
    log = []
    with tempfile.TemporaryDirectory() as folder:
        for new, seconds in runs:
            since = log[-1][0] - seconds + 1 if log else 0
            for _ in range(new):
                second = (log[-1][0] if log else 1_709_640_000) + chance.choice([0, 0, 1])
                log.append((second, hit(chance.choice(["/", "/healthz", "/a"]), time=stamp(second))))
            lines = [line for second, line in log if second >= since]
            chance.shuffle(lines)
            assert stored_after(Path(folder), "".join(lines)) == (len(log), 0)


def test_a_command_with_no_name_may_go_back_further(save, tmp_path):
    log = save(traffic(0, 300))
    for option, expected in [("-n 100", 100), ("--lines=200", 200), ("-n +1", 300)]:
        assert batch("--run", f"tail {option} {log}", "--store", tmp_path / "store")["totals"]["pv"] == expected
    same = ("stern edge", "stern --since 1h edge", "stern -s 5m -f edge --tail=9", "stern --since '2 days ago' edge")
    other = ("stern -n prod edge", "stern -n 2nd edge", "stern edge2")
    assert [len({Location(command=each).file for each in texts}) for texts in (same, same + other)] == [1, 4]


def test_a_replay_that_falls_short_is_a_gap_that_the_store_keeps(tmp_path):
    assert stored_after(tmp_path, traffic(0, 300)) == (300, 0)
    assert stored_after(tmp_path, traffic(350, 50)) == (350, 1)
    assert stored_after(tmp_path, traffic(390, 20)) == (360, 1)


def test_a_replay_must_have_the_last_line_whatever_else_it_has(tmp_path):
    tomorrow = hit(time=stamp(time.time() + 30 * 86_400))
    assert stored_after(tmp_path, traffic(0, 100) + tomorrow) == (101, 0)
    assert stored_after(tmp_path, traffic(0, 50) + tomorrow + traffic(150, 50)) == (151, 1)


def test_each_pod_is_replayed_by_itself(tmp_path):
    def pod(name, first, count):
        return "".join(f"[pod/{name}/nginx] {line}" for line in traffic(first, count).splitlines(keepends=True))

    assert stored_after(tmp_path, pod("a", 0, 100) + pod("b", 0, 100), "") == (200, 0)
    assert stored_after(tmp_path, pod("c", 0, 100) + pod("b", 50, 60), "") == (310, 0)
    assert stored_after(tmp_path, pod("a", 0, 200) + pod("b", 150, 50), "") == (460, 1)


def test_a_line_that_was_cut_counts_when_it_comes_whole(tmp_path):
    assert stored_after(tmp_path, traffic(0, 100)[:-12]) == (99, 0)
    assert stored_after(tmp_path, traffic(0, 200)) == (200, 0)
    assert not command("batch", "--run", f"web=cat {tmp_path}/output", "--store", tmp_path / "store").stderr


def test_lines_with_no_time_are_replayed_only_up_to_the_first_new_one(tmp_path):
    def lines(pages):
        return "".join(f'INFO:     192.0.2.1:5000 - "GET /{page} HTTP/1.1" 200 OK\n' for page in pages)

    assert stored_after(tmp_path, lines("abcd")) == (4, 0)
    assert stored_after(tmp_path, lines("cdeab")) == (7, 0)


@pytest.mark.thorough
def test_a_watch_starts_it_again_and_drops_the_line_that_it_died_in(save, watch):
    path = save(traffic(0, 300)[:-4])
    watched = watch("--run", f"web=sh -c 'cat {path}; echo no such container >&2; exit 3'")
    assert watched.notes("exited with 3: no such container")["totals"]["pv"] == 299
    save(traffic(150, 250), "next").replace(path)
    watched.reaches(400)
    assert watched.stop()["lines"] == {"read": 400, "counted": 400, "filtered": 0, "rejected": 0}


@pytest.mark.thorough
def test_a_command_does_not_outlive_a_killed_logtop(watch, tmp_path):
    watched = watch("--run", f"web=sh -c 'sleep 600 & echo $! > {tmp_path}/pid; wait'")
    pid = int(wait_until(lambda: (tmp_path / "pid").exists() and (tmp_path / "pid").read_text()))
    watched.shows(lambda report: "lines" in report)
    watched.process.kill()
    assert wait_until(lambda: not os.path.exists(f"/proc/{pid}/cwd"))


@pytest.mark.thorough
@pytest.mark.parametrize(
    "run, is_sent",
    [
        ("tail -f access.log", True),
        ("tail -f access.log token", False),
        ("sh -c 'tail -f access.log' -phunter2", False),
    ],
)
def test_an_alert_has_the_command_unless_it_may_hold_a_secret(save, serve, hook, monkeypatch, run, is_sent):
    monkeypatch.chdir((path := save(lately(9))).parent)
    serve("--run", f"web={run}", "--alert", "pv>5 over 1m", "--notify", hook.url)
    [event] = hook.hears(1)
    assert ", web: " in event["text"]
    assert event["command"].partition(" --since")[0] == f"logtop watch --run 'web=tail -f {path}'" * is_sent


@pytest.mark.thorough
def test_a_secret_in_standard_error_is_not_sent(serve, hook):
    run = "web=sh -c 'echo https://bob:hunter2@example.invalid/?token=hunter2 refused >&2; exit 1'"
    serve("--run", run, "--alert", "pv>5 over 1m", "--notify", hook.url)
    assert "refused" in (told := str(hook.hears(1))) and "hunter2" not in told


@pytest.mark.thorough
def test_a_watch_counts_a_last_line_with_no_end_once_it_comes_again(save, watch):
    watch("--run", f"web=cat {save(traffic(0, 5).rstrip())}").reaches(5)


@pytest.mark.thorough
def test_rules_are_judged_while_a_pipe_is_never_empty(serve, hook):
    line = hit(time="%d/%b/%Y:%H:%M:%S +0000")
    pour = f"import sys, time\nwhile True: sys.stdout.write(time.strftime({line!r}) * 1000)"
    serve("--run", shlex.join([sys.executable, "-c", pour]), "--alert", "pv>5 over 1m", "--notify", hook.url)
    assert hook.hears(1)[0]["state"] == "firing"
