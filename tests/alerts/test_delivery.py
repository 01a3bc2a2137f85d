"""Events on their way out, from the command and from a notifier alone."""

import json
import socket
import subprocess
from types import SimpleNamespace

import pytest
from serving import lately
from support import LOGTOP, append, batch, command, free_ports, installed, wait_until

from logtop.alerts import destinations
from logtop.alerts import notifier as notifier_module
from logtop.alerts.destinations import destinations_of
from logtop.alerts.notifier import Notifier
from logtop.alerts.outbox import Delivery
from logtop.errors import UsageError

NASTY = "/<!channel>@here*$(touch${IFS}ran)'`id`"
EVENT = {"state": "firing", "rule": "pv>1 over 1m", "text": "words", "command": "logtop batch x"}


@pytest.fixture
def notifier_to(monkeypatch):
    monkeypatch.setattr(notifier_module, "_FIRST_WAIT", 0.01)
    monkeypatch.setattr(destinations, "COMMAND_DEADLINE", 0.2)
    return lambda urls=(), commands=(): Notifier(destinations_of(urls, commands)[0], lambda: None)


@pytest.fixture
def clock(monkeypatch):
    """The notifiers' time, which passes only when they sleep."""
    clock = SimpleNamespace(now=1000.0)
    clock.time = clock.monotonic = lambda: clock.now
    clock.sleep = lambda seconds: setattr(clock, "now", clock.now + seconds)
    monkeypatch.setattr(notifier_module, "time", clock)
    return clock


def delivery(key=None, state="firing"):
    return Delivery(EVENT | {"key": key, "state": state}, [key])


def heard(hook):
    return [f"{event['state']} {event['key']}" for event in hook.events]


def test_retries_keep_the_order_and_an_invalid_event_is_given_up(notifier_to, hook):
    hook.statuses = [503, 429, 200, 400, 400, 400, 400, 500]
    sender = notifier_to([hook.url])
    sender.enqueue([*map(delivery, "abc"), delivery("b", "resolved"), delivery("c", "resolved")])
    assert sender.wait_until_done(60) and heard(hook) == ["firing a", "firing c", "resolved c"]
    assert sender.troubles == ["--notify: gave up 1 event, since it answered 400"]


@pytest.mark.thorough
def test_a_receiver_that_is_being_deployed_misses_nothing(notifier_to, hook):
    hook.statuses = [404] * 7
    (sender := notifier_to([hook.url])).enqueue([delivery("a"), delivery("a", "resolved")])
    assert sender.wait_until_done(60) and heard(hook) == ["firing a", "resolved a"] and not sender.troubles


@pytest.mark.parametrize("scheme", ["http", "json"])
def test_a_refused_event_lets_other_alerts_pass(notifier_to, hook, scheme):
    hook.statuses = [403] * 6
    sender = notifier_to([hook.url.replace("http", scheme)])
    events = [delivery("a"), delivery("a", "resolved"), delivery("b")]
    sender.enqueue(Delivery(each.event | {"text": f"event {number}"}, each.ids) for number, each in enumerate(events))
    assert sender.wait_until_done(60)
    assert [(each.get("text") or each["message"])[:7] for each in hook.events] == ["event 2", "event 0", "event 1"]


def test_an_event_is_given_up_after_an_hour(clock, hook):
    hook.statuses = [503] * 99
    (sender := Notifier(destinations_of([hook.url], [])[0], lambda: None)).enqueue(
        [delivery(), delivery(None, "resolved")]
    )
    assert sender.wait_until_done(60) and (sender.lost, hook.events) == (1, []) and 3600 <= clock.now - 1000 < 3700


def test_retry_after_is_kept(notifier_to, clock, hook):
    hook.statuses, hook.headers = [429], {"Retry-After": "90"}
    (sender := notifier_to([hook.url])).enqueue([delivery()])
    assert sender.wait_until_done(60) and (len(hook.events), clock.now) == (1, pytest.approx(1090))


@pytest.mark.parametrize(("count", "seconds"), [(20, 0), (21, 60), (41, 120)])
def test_a_chat_gets_no_more_than_its_rate(notifier_to, clock, hook, count, seconds):
    (sender := notifier_to([f"{hook.url}/robot/send"])).enqueue([delivery()] * count)
    assert sender.wait_until_done(60) and (len(hook.events), clock.now - 1000) == (count, seconds)


def test_a_server_that_never_answers_meets_the_deadline(notifier_to, monkeypatch):
    monkeypatch.setattr(notifier_module, "_GIVE_UP_SECONDS", 0)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        sender = notifier_to([f"http://127.0.0.1:{silent.getsockname()[1]}/s3cret"])
        object.__setattr__(sender.destination, "deadline", 0.1)
        sender.enqueue([delivery()])
        assert wait_until(lambda: sender.troubles) and "s3cret" not in sender.troubles[0]
        assert sender.wait_until_done(60) and "no answer" in sender.troubles[0]


@pytest.mark.parametrize(
    ("text", "told"), [("sleep 60", "stopped after"), ("sh -c 'echo no >&2; exit 7'", "with 7: no")]
)
def test_a_command_that_fails_is_shown(notifier_to, text, told):
    (sender := notifier_to(commands=[text])).enqueue([delivery()])
    assert sender.wait_until_done(60) and told in sender.troubles[0]


def test_apprise_sends_the_text_and_the_command(notifier_to, hook):
    (sender := notifier_to([hook.url.replace("http", "json")])).enqueue([delivery()])
    assert sender.wait_until_done(60) and hook.events[0]["message"] == "words\nlogtop batch x"


@pytest.mark.parametrize("url", ["nope://s3cret", "s3cret", "https:///s3cret", "http://a:s3cret/", "slack://s3cret"])
def test_a_bad_url_is_refused_unquoted(url):
    with pytest.raises(UsageError) as refusal:
        destinations_of([url], [])
    assert "s3cret" not in str(refusal.value)


def test_an_event_is_harmless_and_its_command_shows_its_requests(save, hook, tmp_path):
    log = save(lately(9, NASTY, ago=300) + lately(12, NASTY, status=502) + lately(30))
    rule = ("--alert", "errors>10 over 1m per page")
    done = command("batch", log, *rule, "--notify", hook.url, "--exec", f"tee {tmp_path}/heard", "--output", "json")
    (event,) = hook.events
    assert (done.returncode, event["key"], event["value"]) == (3, NASTY, 12)
    assert (
        json.loads((tmp_path / "heard").read_text()) == event and json.loads(done.stdout)["alerts"][0]["key"] == NASTY
    )
    assert not {*event["text"] + event["command"]} & {*"<@*`"}
    again = subprocess.check_output(
        event["command"].replace("logtop", LOGTOP, 1) + " --output json", shell=True, cwd=tmp_path
    )
    assert json.loads(again)["totals"]["errors"] == 12 and not (tmp_path / "ran").exists()


@pytest.mark.quick_cases(4)
@pytest.mark.parametrize(
    ("rule", "holding"),
    [("pv>=7 over 5m", [7]), ("pv>7 over 5m", []), ("uv>1 over 2h where page=/old", []), ("pv<1 over 30s", [0]),
     ("pv<99 over 3h", []), ("visits>=2 over 2h", [2]), ("changes", [])],
)  # fmt: skip
@pytest.mark.parametrize("is_stored", [False, True])
def test_batch_judges_as_of_now(save, tmp_path, rule, holding, is_stored):
    log = save(lately(5, "/old", ago=4000) + lately(7, ago=100))
    report = batch(log, "--alert", rule, *(["--store", tmp_path / "store"] if is_stored else []))
    assert [alert["value"] for alert in report["alerts"]] == holding and report["totals"]["pv"] == 12


@pytest.mark.parametrize(
    ("rules", "ago", "status"),
    [(["pv<9 over 1h"], 100, 1), (["changes"], -4, 1), (["errors>0 over 5m"], -7200, 1),
     (["pv<9 over 1h", "pv>1 over 5m"], 100, 3), (["error_pct>5 over 5m"], 100, 0)],
)  # fmt: skip
def test_batch_fails_if_it_could_not_judge_a_rule(save, rules, ago, status):
    done = command("batch", save(lately(3, ago=ago)), *(f"--alert={rule}" for rule in rules))
    assert done.returncode == status and "PV 3" in done.stdout
    assert ("is not judged" in done.stderr or "stamped" in done.stderr) == bool(status)


def test_forged_addresses_reach_no_command(save):
    log = save("".join(lately(1, ip="10.0.0.1", more=f' "203.0.113.{number % 3}"') for number in range(60)))
    arguments = (log, "--alert", "pv>5 over 1m per ip", "--exec", "true", "--output", "json")
    for verb in ("batch", "watch"):
        done = command(verb, *arguments)
        assert (done.returncode, "--trust-proxy" in done.stderr) == (2, True)
    assert command("batch", *arguments, "--trust-proxy", "10.0.0.0/8").returncode == 3


def test_the_end_of_a_pipe_is_an_event_after_its_last_lines(hook):
    done = command(
        "watch", "-", "--output", "json", "--alert", "pv>2 over 1m", "--notify", hook.url, stdin=lately(3).encode()
    )
    assert [(event["rule"], event["state"]) for event in hook.events] == [
        ("pv>2 over 1m", "firing"),
        ("input", "firing"),
    ]
    assert json.loads(done.stdout.splitlines()[-1])["alerts"][0]["value"] == 3


@pytest.mark.thorough
def test_with_a_store_a_kill_neither_repeats_an_event_nor_loses_one(save, serve, hook, tmp_path):
    log = save(lately(3, "/first"))
    arguments = (log, "--store", tmp_path / "store", "--alert", "pv>2 over 10m per page", "--notify", hook.url)
    first = serve(*arguments)
    hook.hears(1)
    hook.statuses = [503] * 99
    append(log, lately(3, "/second"))
    assert wait_until(lambda: "answered 503" in " ".join(first.report().get("notes", ())))
    assert "s3cret" not in first.told + first.get("/")[1] + first.get("/metrics")[1]
    first.process.kill()
    first.process.wait()
    hook.statuses = []
    append(log, lately(3, "/third"))
    assert serve(*arguments).reaches(9) and [event["key"] for event in hook.hears(3)] == ["/first", "/second", "/third"]
    files = [file for file in (tmp_path / "store").rglob("*") if file.is_file()]
    assert not any(file.stat().st_mode & 0o077 or b"s3cret" in file.read_bytes() for file in files)


def test_an_unreachable_hook_is_told_and_the_status_is_still_the_rules(save, monkeypatch, capsys):
    monkeypatch.setattr("logtop.alerts.check._DELIVERY_SECONDS", 0.5)
    url = f"http://127.0.0.1:{free_ports(1)[0]}/s3cret"
    assert batch(save(lately(3)), "--alert", "pv>2 over 1m", "--notify", url)["alerts"]
    assert "could not be reached" in (told := capsys.readouterr().err) and "s3cret" not in told


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize("verb", ["batch", "watch"])
@pytest.mark.parametrize("window", [("--since", "1m"), ("--until", "10m")])
def test_a_window_does_not_cut_the_span_of_a_rule(verb, window):
    lines = lately(2, ago=900) + lately(5, ago=200) + lately(3)
    rules = ("--alert", "pv<8 over 5m", "--alert", "pv>7 over 5m")
    done = command(verb, "-", *rules, *window, "--output", "json", stdin=lines.encode())
    assert [(each["rule"], each["value"]) for each in json.loads(done.stdout.splitlines()[-1])["alerts"]] == [
        ("pv>7 over 5m", 8)
    ]


def test_a_second_url_is_not_taken_for_a_log(save, hook):
    done = command("serve", save(lately(1)), "--alert", "changes", "--notify", hook.url, f"{hook.url}/other")
    assert (done.returncode, "s3cret" in done.stderr, hook.events) == (2, False, [])


def test_the_command_names_its_files_from_any_folder(save, hook, tmp_path, monkeypatch):
    log = save(lately(3))
    (tmp_path / "names.tsv").write_text("200\tfine\n")
    monkeypatch.chdir(tmp_path)
    batch(log, "--names", "status=names.tsv", "--alert", "pv>2 over 1m", "--notify", hook.url)
    assert f"status={tmp_path}/names.tsv" in hook.events[0]["command"]


@pytest.mark.thorough
def test_runs_from_cron_resolve_at_once_and_beside_a_service(save, serve, hook, tmp_path):
    log = save(lately(20, status=502))
    shared = (log, "--store", tmp_path / "store", "--notify", hook.url)
    serve(*shared, "--alert", "errors>1 over 10m")
    hook.hears(1)
    rules = ("--alert", "error_pct>50 over 10m", "--alert", "errors>1 over 10m", "--alert", "pv<1 over 5h")
    notes = json.loads(installed("batch", *shared, *rules, "--output", "json").stdout)["notes"]
    assert "another logtop is sending 'errors>1" in notes[1] and "'pv<1 over 5h' is not judged" in notes[0]
    append(log, lately(200))
    installed("batch", *shared, *rules)
    assert [(event["rule"][:7], event["state"]) for event in hook.events[1:]] == [
        ("error_p", "firing"),
        ("error_p", "resolved"),
    ]


@pytest.mark.thorough
def test_the_time_between_two_pipes_is_not_silence(tmp_path):
    arguments = ("watch", "-", "--store", tmp_path / "store", "--output", "json", "--alert", "pv<25 over 1m")
    command(*arguments, stdin=lately(30, ago=100).encode())
    assert not json.loads(command(*arguments, stdin=lately(3).encode()).stdout.splitlines()[-1])["alerts"]
