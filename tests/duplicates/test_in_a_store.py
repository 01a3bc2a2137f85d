"""Text that is not plainly new is compared with the store, request by request."""

import json
import random
import subprocess

import pytest
from storing import NOON
from support import append, batch, command, hit, stamp


@pytest.fixture
def stored(tmp_path):
    def add(*paths):
        report = batch(*paths, "--store", tmp_path / "store")
        assert "gaps" not in report
        return report["totals"]["pv"]

    return add


def visits(first, count, server=1):
    """Five a second, each for a page of its own."""
    return "".join(
        hit(f"/{server}/{n}", f"192.0.{server}.{n % 200}", 200 if n % 10 else 500, time=stamp(NOON + n // 5))
        for n in range(first, first + count)
    )


def checks(count, page="/healthz", agent="ELB-HealthChecker/2.0", clients=1):
    """One a second from each client."""
    return "".join(
        hit(page, f"10.0.0.{client}", time=stamp(NOON + n), agent=agent)
        for n in range(count)
        for client in range(clients)
    )


def by_time(text):
    return "".join(sorted(text.splitlines(keepends=True), key=lambda line: line.partition("[")[2][:20]))


@pytest.mark.quick_cases(2)
@pytest.mark.parametrize(
    "chore",
    [
        "cp access.log.1 access.log.bak",
        "cp -r . ../copy && mv ../copy .",
        "grep ' 500 ' access.log.1 > errors.txt",
        "head -n 1 access.log > first.txt",
        "head -c 5055 access.log > cut.txt",
        "cat access.log access.log.1 access.log | gzip > all.gz",
        "sort access.log.1 access.log > sorted.txt",
        "tac access.log > reversed.txt",
        "sed 's/$/\\r/' access.log > windows.txt",
        "tail -n 500 access.log > access.log.old",
        "tail -n 100 access.log > .kept && mv .kept access.log",
        "sed -i 500d access.log",
        "sed -i 1d access.log.1",
        "sed -i.bak '/ 500 /d; $d' access.log",
        "sed -i -E 's/^([0-9]+[.][0-9]+)[.0-9]*/\\1.0.0/' access.log",
        "sed -i '300s/GET [^ ]*/GET (removed)/' access.log",
        "sed -i '300s/^[0-9.]*/0.0.0.0/' access.log",
    ],
)
def test_a_chore_adds_nothing(save, stored, chore):
    save(visits(0, 1000), "logs/access.log.1")
    log = save(visits(1000, 1000), "logs/access.log")
    stored(log.parent)
    subprocess.run(chore, shell=True, cwd=log.parent, check=True)
    append(log, visits(2000, 7))
    assert stored(log.parent) == stored(log.parent) == 2007


@pytest.mark.quick_cases(2)
@pytest.mark.parametrize("is_in_one_run", [False, True])
@pytest.mark.parametrize("own", [0, 3, 1000])
@pytest.mark.parametrize(
    "alike",
    [
        checks(200),
        checks(200, "/", "curl/8"),
        checks(200, "/", "-", clients=32),
        "".join(checks(200, page, "curl/8") for page in ("/", "/cart", "/login")),
        "".join(hit(f"/?_={n}", "10.0.0.5", time=stamp(NOON + n)) for n in range(200)),
    ],
    ids=["named", "unnamed", "from many machines", "for three pages", "past a cache"],
)
def test_two_servers_with_the_same_health_checks(save, stored, alike, own, is_in_one_run):
    logs = [save(by_time(alike + visits(500, own, server)), f"web{server}/access.log") for server in (1, 2)]
    if not is_in_one_run:
        stored(logs[0])
    assert stored(*logs) == 2 * (alike.count("\n") + own)


def test_two_known_servers_that_are_both_sent_the_same_requests(save, stored):
    stored(*(logs := [save(visits(0, 100, server), f"web{server}/access.log") for server in (1, 2)]))
    for log in logs:
        append(log, visits(1000, 300, server=9))
    assert stored(*logs) == 800


@pytest.mark.thorough
def test_two_new_servers_that_are_stored_after_each_check(save, stored):
    logs = [save("", f"web{server}/access.log") for server in (1, 2)]
    for minute in range(5):
        for log in logs:
            append(log, "".join(hit(page, time=stamp(NOON + 60 * minute)) for page in ("/", "/cart", "/login")))
        total = stored(*logs)
    assert total == 30


def test_a_mirror_stays_a_copy_through_rotation(save, stored, tmp_path):
    logs = [save(visits(0, 100), f"logs/{folder}/access.log") for folder in ("a", "mirror")]
    assert stored(tmp_path / "logs") == 100
    for log in logs:
        append(log, visits(100, 50))
        log.rename(f"{log}.1")
        log.write_text(visits(150, 50))
    assert stored(tmp_path / "logs") == 200


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize("is_there_at_first", [False, True])
@pytest.mark.parametrize(
    "chore", ["grep wp-login access.log > attacker.log", "tail -n 99 access.log > last.txt", "split -l 300 access.log"]
)
def test_an_extract_of_one_request_repeated(save, stored, chore, is_there_at_first):
    attack = checks(100, "/wp-login.php", "curl/8").replace("GET", "POST")
    log = save(by_time(visits(0, 500) + attack + checks(900)), "logs/access.log")
    if not is_there_at_first:
        stored(log.parent)
    subprocess.run(chore, shell=True, cwd=log.parent, check=True)
    assert stored(log.parent) == 1500


def test_two_servers_that_differ_only_in_a_field_of_their_own(save, stored):
    for server in (1, 2):
        lines = (
            {"time": NOON + n, "ip": "10.0.0.1", "uri": f"/{n}", "request_id": f"r{server}-{n}"} for n in range(99)
        )
        total = stored(save("".join(f"{json.dumps(line)}\n" for line in lines), f"web{server}/access.log"))
    assert total == 198


@pytest.mark.thorough
def test_two_busy_servers_whose_requests_all_look_alike(save, stored):
    chance = random.Random(1)
    for server in (1, 2):
        lines = (hit(f"/{chance.randrange(20)}", "10.0.0.1", time=stamp(NOON + n // 2000)) for n in range(20_000))
        total = stored(save("".join(lines), f"web{server}/access.log"))
    assert total == 40_000


def test_two_servers_that_differ_only_in_the_forwarded_client(save, stored):
    for server in (1, 2):
        lines = (hit(f"/{n}", "10.0.0.1", time=stamp(NOON + n), more=f' "192.0.{server}.1"') for n in range(100))
        total = stored(save("".join(lines), f"web{server}/access.log"))
    assert total == 200


def test_an_edited_log_keeps_new_health_checks_that_another_server_had_first(save, stored):
    edited = save(by_time(checks(100) + visits(0, 500, 1)), "web1/access.log")
    other = save(by_time(checks(200) + visits(0, 1000, 2)), "web2/access.log")
    stored(edited, other)
    save(by_time(checks(200) + visits(1, 999, 1)), "web1/access.log")
    assert stored(edited, other) == 2400


@pytest.mark.thorough
def test_a_join_of_a_stored_log_and_another_servers(save, stored):
    first, second = (by_time(checks(200) + visits(0, 1000, server)) for server in (1, 2))
    stored(save(first))
    assert stored(save(second + first, "all.txt")) == stored(save(second, "web2/access.log")) == 2400


def test_a_log_that_comes_after_its_extract(save, stored):
    stored(save("".join(visits(0, 1000).splitlines(keepends=True)[::10]), "errors.txt"))
    assert stored(save(visits(0, 1000))) == 1000


def test_a_repeated_request_counts_as_often_as_the_longer_file_has_it(save, stored):
    stored(save(visits(0, 100) + visits(99, 1) * 2))
    assert stored(save(visits(0, 100) + visits(99, 1) * 4, "later.txt")) == 104


def test_a_copy_in_another_format(save, stored, tmp_path):
    stored(log := save(visits(0, 300)))
    assert stored(save(command("rows", log, "--output", "csv").stdout, "export.csv")) == 300


def test_a_log_with_no_times(save, stored):
    chance = random.Random(1)
    days = ["".join(f"192.0.2.{chance.randrange(30)} /{chance.randrange(30)}\n" for _ in range(2000)) for _ in "ab"]
    stored(save(days[0], "monday.txt"))
    assert stored(save(days[1], "tuesday.txt")) == stored(save(days[0], "copy.txt")) == 4000


def test_a_few_lines_wait_until_more_show_whose_they_are(save, stored):
    stored(save(visits(0, 100), "web1/access.log"))
    other = save(visits(0, 1), "web2/access.log")
    assert stored(other) == 100
    append(other, visits(1, 50, server=2))
    assert stored(other) == 151


def test_the_rejected_lines_of_a_copy_count_once(save, tmp_path):
    for name in ("access.log", "copy.txt"):
        report = batch(save(visits(0, 100) + "junk\n" + visits(100, 100), name), "--store", tmp_path / "store")
    assert report["lines"] == {"read": 201, "counted": 200, "filtered": 0, "rejected": 1}


def test_a_pipe_is_always_new_and_a_plain_batch_counts_every_file(save, stored, tmp_path):
    paths = [save(visits(0, 100), name) for name in ("access.log", "copy.txt")]
    assert (batch(*paths)["totals"]["pv"], stored(*paths)) == (200, 100)
    done = command("batch", "-", "--store", tmp_path / "store", "--output", "json", stdin=paths[0].read_bytes())
    assert json.loads(done.stdout)["totals"]["pv"] == 200


@pytest.mark.thorough
def test_chores_on_logs_of_several_blocks(save, stored):
    logs = [save(by_time(checks(60_000) + visits(0, 300_000, server)), f"logs/web{server}.log") for server in (1, 2)]
    assert stored(logs[0].parent) == 720_000
    subprocess.run("cat web2.log web1.log > all.txt; sed -i 9d web1.log", shell=True, cwd=logs[0].parent, check=True)
    append(logs[0], visits(300_000, 5))
    assert stored(logs[0].parent) == 720_005
