"""Messages and marks go with the right episodes, and a store keeps each once."""

import gzip
import json
import os
import time

import pytest
from live import dashboard
from serving import lately
from support import FIREFOX, append, batch, command, free_ports, hit, printed, stamp, wait_until

import logtop
from logtop.errors import InputError, UsageError

START = 1_709_632_800  # 2024-03-05T10:00:00Z
REFUSED, MISSING = "connect() failed (111: Connection refused)", 'open() "…" failed (2: No such file or directory)'


def error_line(second, text=REFUSED, level="error"):
    when = time.strftime("%Y/%m/%d %H:%M:%S", time.gmtime(second))
    return f"{when} [{level}] 7#7: *{second % 9973} {text}, client: 192.0.2.1, server: shop.example\n"


def logs(start=START, zone=0, failing=(1800, 2400), length=3600):
    """The lines of an access log and an error log, each after its time. A file is missing all along."""
    for second in range(length):
        fails, local = second % 2 and failing[0] <= second < failing[1], start + second + zone * 3600
        when, page = stamp(local).replace("+0000", f"+{zone:02}00"), "/cart" if second % 2 else "/"
        yield False, hit(page, f"192.0.2.{second % 199}", 502 if fails else 200, time=when, agent=FIREFOX)
        if fails:
            yield True, error_line(local)
        if second % 3 == 0:
            yield True, error_line(local, MISSING.replace("…", f"/srv/{second}"))


@pytest.fixture
def site(save):
    def write(**more):
        lines = list(logs(**more))
        texts = ("".join(line for is_error, line in lines if is_error == wanted) for wanted in (False, True))
        return tuple(map(save, texts, ("access.log", "error.log")))

    return write


def why(*arguments):
    [episode] = json.loads(printed("changes", *arguments, "--output", "json"))["changes"]
    return [(each["text"], each["count"]) for each in episode["messages"]]


def counts(*arguments):
    return {
        each["text"]: each["count"]
        for each in json.loads(printed("errors", *arguments, "--output", "json"))["messages"]
    }


@pytest.mark.parametrize(("zone", "options"), [(0, ()), (8, ()), (8, ("--tz", "America/New_York"))])
def test_an_episode_has_the_messages_that_rose_with_it(site, zone, options):
    access, errors = site(zone=zone)
    assert why(access, "--error-log", errors, *options) == [(REFUSED, 300)]
    assert logtop.open(access, error_log=errors).changes()[0].messages == [{"text": REFUSED, "count": 300}]


def test_a_message_goes_with_each_relapse_and_not_with_what_follows(save):
    lines = [*logs(failing=(1200, 1500), length=1620), *logs(START + 1620, failing=(0, 600), length=1200)]
    scan = (hit(f"/x{n}", "203.0.113.9", 404, time=stamp(START + 2000 + n // 5)) for n in range(100))
    found = logtop.open(save("".join([*(line for _, line in lines), *scan]))).changes()
    assert sorted((each.kind, [message["count"] for message in each.messages]) for each in found) == [
        ("4xx", []),
        ("5xx", [150]),
        ("5xx", [300]),
    ]


def test_the_zone_comes_from_the_files_time_if_the_access_log_is_in_utc(site):
    _, errors = site(zone=8)
    text = errors.read_text()
    access, _ = site()
    errors.write_text(text)
    assert why(access, "--error-log", errors) == []
    os.utime(errors, (START + 3597, START + 3597))
    assert why(access, "--error-log", errors) == [(REFUSED, 300)]


def test_a_containers_stream_has_both(save, tmp_path):
    lines = (json.dumps({"log": line, "stream": "stdout", "time": "2024-03-05T10:00:00Z"}) + "\n" for _, line in logs())
    stream, store = save("".join(lines)), tmp_path / "store"
    assert why(stream) == [(REFUSED, 300)]
    for _ in range(2):
        batch("--run", f"web=cat {stream}", "--store", store)
    assert counts("--store", store) == {MISSING: 1200, REFUSED: 300}


def test_a_store_counts_each_line_once_through_rotations_and_copies(save, tmp_path):
    access, store, lines = (
        save(hit()),
        tmp_path / "store",
        [error_line(START + n // 7, f"lost {n}") for n in range(100)],
    )
    errors = save("".join(lines[:10]), "error.log")

    def stored(*more):
        batch(access, "--error-log", errors, *more, "--store", store)
        return counts("--store", store)["lost …"]

    assert [stored(), stored()] == [10, 10]
    append(errors, "".join(lines[10:25]))
    assert stored() == 25
    append(errors, "".join(lines[25:40]))
    save(gzip.compress(errors.read_bytes()), "error.log.1.gz")
    errors.write_text("".join(lines[40:]))
    assert stored() == stored("--error-log", save(errors.read_text(), "copy.txt")) == 100


def test_reads_that_begin_within_a_second_count_each_line_once(save, tmp_path, monkeypatch):
    monkeypatch.setattr("logtop.engine.messages._LARGE_BLOCK", 1000)
    access, store = save(hit()), tmp_path / "store"
    lines = [error_line(START, f"lost {number // 2}") for number in range(60)]
    for first, end, expected in ((10, 30, 20), (0, 20, 30), (0, 60, 60), (0, 60, 60), (45, 60, 60)):
        batch(access, "--error-log", save("".join(lines[first:end]), "error.log"), "--store", store)
        assert counts("--store", store) == {"lost …": expected}


def test_pruning_takes_messages_and_marks_for_good(site, tmp_path):
    (access, errors), store = site(zone=8), tmp_path / "store"
    batch(access, "--error-log", errors, "--store", store)
    printed("mark", "early", "--at", "2024-03-05T18:10", "--store", store)
    printed("store", "prune", store, "--until", "2024-03-05T18:40")
    assert "early" not in printed("batch", access, "--error-log", errors, "--store", store, "--output", "html")
    assert counts("--store", store) == {MISSING: 400}
    assert b"refused" not in (store / "annotations.sqlite").read_bytes()


def test_damaged_annotations_cost_no_request(site, tmp_path):
    (access, errors), store = site(), tmp_path / "store"
    batch(access, "--store", store)
    (store / "annotations.sqlite").write_text("junk" * 100)
    done = command("batch", access, "--error-log", errors, "--store", store, "--output", "json")
    assert json.loads(done.stdout)["totals"]["pv"] == 3600 and "If it is damaged, delete it" in done.stderr


def test_marks_are_named_and_drawn(site, tmp_path):
    (access, _), store = site(zone=8), tmp_path / "store"
    batch(access, "--store", store)
    for text, at in (
        ("long before", "2024-03-05T18:10"),
        ("<b>`v42`", "2024-03-05T18:28"),
        ("after", "2024-03-05T18:35"),
    ):
        printed("mark", text, "--at", at, "--store", store)
    [episode] = logtop.open(store=store).changes()
    assert episode.marks == [{"text": "<b>`v42`", "time": "2024-03-05T10:28:00Z"}]
    assert "- It began 2 min after `` <b>`v42` ``." in printed("changes", "--store", store, "--output", "markdown")
    page = printed("batch", "--store", store, "--by", "page", "--output", "html")
    assert page.count('class="mark"') == 3 and "<span>Mar 05 18:28 &lt;b&gt;`v42`</span>" in page
    with pytest.raises(InputError, match="no store here"):
        printed("mark", "x", "--store", tmp_path / "absent")
    with pytest.raises(UsageError, match="a mark is a text"):
        printed("mark", " ", "--store", store)


@pytest.mark.thorough
@pytest.mark.parametrize("kind", ["nginx", "apache"])
def test_a_real_servers_error_log_is_found_from_its_configuration(server, tmp_path, kind):
    if kind == "nginx":
        answers = f"location / {{ proxy_pass http://127.0.0.1:{free_ports(1)[0]}; }}"
        server.nginx(more=f"error_log {server.folder}/errors;", answers=answers)
    else:
        server.apache('LogFormat "%h %l %u %t \\"%r\\" %>s %b" custom\n<Location />\nRequire all denied\n</Location>')
    for number in range(5):
        server.send(b"GET /%d?token=SECRET HTTP/1.1" % number)
    assert wait_until(lambda: server.log.read_text().count("\n") == 5)
    batch(server.log, "--server-config", server.folder / "conf", "--store", store := tmp_path / "store")
    expected = "AH01630: client denied by server configuration: …"
    assert counts("--store", store)[f"{REFUSED} while connecting to upstream" if kind == "nginx" else expected] == 5
    assert b"SECRET" not in (store / "annotations.sqlite").read_bytes()


@pytest.mark.thorough
def test_the_page_and_the_alert_say_why(site, serve, hook, tmp_path):
    (access, errors), store = site(start=int(time.time()) - 3600, failing=(3400, 3600)), tmp_path / "store"
    batch(access, "--store", store)
    printed("mark", "deploy v42", "--at", "5m", "--store", store)
    served = serve(access, "--error-log", errors, "--store", store, "--alert", "changes", "--notify", hook.url)
    [event] = hook.hears(1)
    assert event["messages"] == [{"text": REFUSED, "count": 100}] and "s after deploy v42" in event["text"]
    assert wait_until(lambda: f"{REFUSED} ×100" in served.get("/")[1]) and 'class="mark"' in served.get("/")[1]


@pytest.mark.thorough
async def test_the_dashboard_says_why_and_takes_a_mark(save):
    async with dashboard(save("".join(line for _, line in logs(int(time.time()) - 3600, 0, (3400, 3600))))) as user:
        await user.sees("● 5xx since", f"{REFUSED} ×100")
        await user.press("t", "5", "E")
        await user.sees("Error log", "2 messages", "No such file")
        await user.press("escape", "m", *"undo", "enter")
        await user.sees("undo▲")


@pytest.mark.thorough
def test_a_silence_holds_back_only_its_rule_until_it_is_lifted(save, serve, hook, tmp_path):
    log, store, rules = save(lately(5)), tmp_path / "store", ("errors>3 over 5m", "pv>20 over 5m")
    served = serve(log, "--store", store, "--alert", rules[0], "--alert", rules[1], "--notify", hook.url)
    served.reaches(5)
    assert wait_until(lambda: "Pick from" in command("silence", "errors>3", "--for", "0", "--store", store).stderr)
    printed("silence", " errors>3  over 5m", "--for", "30m", "--store", store)
    append(log, lately(30, status=502))
    assert [event["rule"] for event in hook.hears(1)] == [rules[1]]
    assert wait_until(lambda: "is silenced until" in served.get("/")[1]) and len(hook.events) == 1
    printed("silence", "all", "--for", "0", "--store", store)
    assert hook.hears(2)[1]["rule"] == rules[0]
