"""Logs on other machines, through a real ssh and sshd."""

import gzip
import os
import shlex
import signal
import subprocess

import pytest
from serving import lately
from support import append, batch, command, installed, table, traffic, wait_until

import logtop
from logtop.errors import InputError, UsageError


def states(report):
    return [each["state"] for each in report.get("hosts", ())]


def test_each_host_is_a_source_and_a_path_is_only_data(sshd, save, tmp_path):
    odd = save(traffic(0, 300, 1), "it's $(touch x) -a.log")
    save(gzip.compress(traffic(0, 200, 2).encode()), "b.log.1.gz"), save(traffic(200, 50, 2), "b.log")
    save("", os.fsdecode(b"not UTF-8 \xff"))
    report = batch(sshd.url(odd), sshd.url(tmp_path / "b.log*", "web2"), "--by", "source")
    assert table(report, "source") == [(sshd.host("web1"), 300), (sshd.host("web2"), 250)]


def test_a_large_file_gives_what_it_gives_here(sshd, save):
    path = save(traffic(0, 60_000))
    assert logtop.open(sshd.url(path)).rows(select="time,page").equals(logtop.open(path).rows(select="time,page"))


@pytest.mark.parametrize("address", ["-oProxyCommand=x", "a@-b", "-l@a", "a;b", "a`b`", "me:hunter2@a", "", "a b"])
def test_a_host_is_never_an_option_or_a_command(address):
    with pytest.raises(UsageError, match="plain host name") as refusal:
        batch(f"ssh://{address}/access.log")
    assert "hunter2" not in str(refusal.value)


def test_a_missing_file_and_a_dead_host_are_errors_in_batch(sshd, tmp_path):
    with pytest.raises(InputError, match="absent: no such file"):
        batch(sshd.url(tmp_path / "absent"))
    sshd.cut("web2")
    with pytest.raises(InputError, match=r"web2.*Connection refused"):
        batch(sshd.url(tmp_path, "web2"))


@pytest.mark.parametrize("emptied, cause", [("authorized", "Permission denied"), ("known", "Host key verification")])
def test_a_refused_login_ends_a_watch_with_the_cause(sshd, save, emptied, cause):
    (sshd.folder / emptied).write_text("")
    done = installed("watch", sshd.url(save(traffic(0, 1))), "--output", "json")
    assert done.returncode == 1 and cause in done.stderr and f"`ssh {sshd.host()}`" in done.stderr
    assert not (sshd.folder / emptied).read_text()


def test_a_store_goes_on_from_its_checkpoint(sshd, save, tmp_path):
    path, store = save(traffic(0, 500)), tmp_path / "store"
    batch(sshd.url(path), "--store", store)
    append(path, traffic(500, 9))
    save(gzip.compress(path.read_bytes()), "access.log.1.gz"), save(traffic(509, 1))
    report = batch(sshd.url(path), "--store", store, "--by", "source")
    assert table(report, "source") == [(sshd.host(), 510)] and "gaps" not in report


def test_a_dead_host_keeps_no_other_out_of_a_store(sshd, save, tmp_path):
    path, store = save(traffic(0, 500)), tmp_path / "store"
    sshd.cut("web2")
    with pytest.raises(InputError, match="web2"):
        batch(sshd.url(path, "web2"), sshd.url(path), "--store", store)
    assert batch("--store", store)["totals"]["pv"] == 500


@pytest.mark.thorough
@pytest.mark.parametrize("rotation", ["create", "copytruncate"])
def test_logrotate_runs_twice_while_the_link_is_down(sshd, save, watch, tmp_path, rotation):
    path = save(traffic(0, 500), "logs/access.log")
    settings = save(f"{path} {{\nrotate 5\ncompress\ndelaycompress\n{rotation}\n}}\n", "logrotate.conf")
    watched = watch(sshd.url(path))
    watched.reaches(500)
    sshd.cut()
    assert states(watched.notes("Connection refused")) == ["down"]
    for first in (500, 600):
        append(path, traffic(first, 100))
        subprocess.run(["logrotate", "-f", "-s", tmp_path / "state", settings], check=True)
    append(path, traffic(700, 50))
    sshd.restore()
    watched.shows(lambda report: report["totals"]["pv"] == 750 and states(report) == ["live"])
    assert watched.stop().keys().isdisjoint({"gaps", "notes"})


@pytest.mark.thorough
def test_a_log_that_is_replaced_while_the_link_is_down_is_a_gap(sshd, save, watch):
    watched = watch(sshd.url(path := save(traffic(0, 500))))
    watched.reaches(500)
    sshd.cut()
    path.unlink(), save(traffic(600, 50))
    sshd.restore()
    assert watched.shows(lambda report: report.get("gaps"))["totals"]["pv"] == 550


@pytest.mark.thorough
def test_a_hung_link_holds_up_no_other_and_is_opened_again(sshd, save, watch, monkeypatch):
    monkeypatch.setenv("LOGTOP_SSH_TIMEOUT", "4")
    one, two = save(traffic(0, 10, 1), "1/access.log"), save(traffic(0, 10, 2), "2/access.log")
    watched = watch(sshd.url(one), sshd.url(two, "web2"))
    watched.reaches(20)
    sshd.signal(signal.SIGSTOP)
    (sshd.folder / f"{sshd.host()}.down").touch()
    append(one, traffic(10, 100, 1)), append(two, traffic(10, 5, 2))
    watched.reaches(25)
    assert states(watched.shows(lambda report: "down" in states(report))) == ["down", "live"]
    sshd.restore()
    assert "gaps" not in watched.reaches(125)


@pytest.mark.thorough
def test_a_host_that_is_down_at_the_start_brings_no_history(sshd, save, watch):
    path = save(traffic(100, 20))
    os.utime(save(traffic(0, 100), "access.log.1"), (0, 0))
    sshd.cut()
    watched = watch(sshd.url(path))
    watched.notes("Connection refused")
    sshd.restore()
    watched.reaches(20)
    assert watched.stop()["totals"]["pv"] == 20


@pytest.mark.thorough
def test_alerts_go_on_beside_a_dead_host_and_their_command_runs(sshd, save, serve, hook):
    one, two = save(lately(3), "1/access.log"), save("", "2/access.log")
    sshd.cut("web2")
    served = serve(sshd.url(one), sshd.url(two, "web2"), "--alert", "pv>5 over 1m per source", "--notify", hook.url)
    served.reaches(3)
    append(one, lately(7, "/b"))
    events = {event["rule"]: event for event in hook.hears(2)}
    assert "web2" in events["input"]["text"]
    done = command(*shlex.split(events["pv>5 over 1m per source"]["command"])[1:], "--output", "csv")
    assert "/b,7," in done.stdout


@pytest.mark.thorough
def test_a_killed_watch_of_two_hosts_leaves_a_store_that_is_exact(sshd, save, watch, tmp_path):
    paths = [save("", f"{number}/access.log") for number in (1, 2)]
    arguments = *(sshd.url(path, f"web{number}") for number, path in enumerate(paths)), "--store", tmp_path / "store"
    for turn in range(4):
        watched = watch(*arguments)
        watched.shows(lambda report: states(report) == ["live", "live"])
        for number, path in enumerate(paths):
            append(path, traffic(turn * 3000, 3000, number))
        assert wait_until(lambda: watched.report["totals"].get("pv", 0) > turn * 6000)  # noqa: B023
        watched.process.kill(), watched.process.wait()
        paths[turn % 2].rename(f"{paths[turn % 2]}-2024030{turn + 1}"), paths[turn % 2].touch()
    report = batch(*arguments, "--by", "page", "--top", "1")
    assert (report["totals"]["pv"], table(report, "page")[0][1], report.get("gaps")) == (24_000, 1, None)
