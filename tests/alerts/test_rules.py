"""When a rule fires and resolves, on a clock that the test turns."""

import json
import random
import time

import pytest
from live import engine_on, read_all
from support import FIREFOX, append, command, hit, stamp

from logtop.alerts.episodes import EpisodeEvaluator
from logtop.alerts.events import escape_markup
from logtop.alerts.skew import ClockSkew
from logtop.alerts.thresholds import ThresholdEvaluator
from logtop.client.alerts import key_counts
from logtop.engine.live.answers import Session
from logtop.engine.report import QueryResult
from logtop.engine.rules import Rule

START = 1_709_632_800


class Timeline:
    def __init__(self, path, rule):
        self.path, self.rule, self.now, self.news, self.session = path, Rule.parse(rule), START, [], Session()
        self.skew = ClockSkew()
        path.touch()
        self.engine, _ = engine_on(path, now=lambda: self.now)
        self.restart({})

    def restart(self, saved):
        saved = json.loads(json.dumps(saved))
        self.judge = (
            ThresholdEvaluator(self.rule, saved) if self.rule.test else EpisodeEvaluator(self.rule, saved, self.now)
        )

    def lines(self, count, ago=0, **more):
        return hit(time=stamp(self.now - ago), agent=FIREFOX, **more) * count

    def passes(self, seconds, lines=""):
        """Gives the state and key of each event so far."""
        if lines:
            append(self.path, lines)
        self.now += seconds
        ingest_report = read_all(self.engine).ingest_report()
        snapshot = self.engine.answers.to(
            self.rule.query(ingest_report.schema, self.now, is_sliding=True), session=self.session
        )
        self.skew.observe(ingest_report, self.now)
        self.judge.evaluate(QueryResult.of(ingest_report, snapshot), self.now, START, self.skew)
        self.news += self.judge.transitions(self.now)
        return [(each.state, each.key) for each in self.news]


@pytest.fixture
def timeline(tmp_path):
    return lambda rule: Timeline(tmp_path / "access.log", rule)


@pytest.mark.parametrize(
    "text",
    ["", "pv>5", "pv over 5m", "pv>5 over soon", "nope>5 over 5m", "pv>5 over 0s", "pv>5 uv>5 over 5m",
     "changes per ip", "pv>5 over 5m per a+b", "pv>5 over 5m where", "pv>5 over 5m where page=/a per ip",
     "pv>5 over 5m where page~("],
)  # fmt: skip
def test_a_mistake_is_refused(text):
    with pytest.raises(ValueError, match=r"\w+"):
        Rule.parse(text)


def test_a_figure_that_hovers_is_one_event_and_then_one_more(timeline):
    log, chance = timeline("pv>100 over 20s"), random.Random(1)
    for _ in range(60):
        log.passes(10, log.lines(chance.randint(44, 58)))
    assert log.passes(5) == [("firing", None)]
    assert [log.passes(10) for _ in range(4)][-1] == [("firing", None), ("resolved", None)]
    assert log.news[0].value > 100 and log.news[1].value == 0


def test_one_that_stays_just_off_the_limit_resolves_too(timeline):
    log = timeline("pv>100 over 10s")
    log.passes(10, log.lines(101))
    assert [log.passes(10, log.lines(95)) for _ in range(7)][-1] == [("firing", None), ("resolved", None)]


@pytest.mark.parametrize("rule", ["error_pct>5 over 1m", "error_pct>5 over 1m per page"])
def test_a_rate_needs_twenty_requests(timeline, rule):
    log = timeline(rule)
    assert not log.passes(1, log.lines(19, status=502))
    assert log.passes(1, log.lines(1)) and log.news[0].value == 95


@pytest.mark.thorough
@pytest.mark.parametrize("rule", ["error_pct>5 over 10s", "error_pct>5 over 10s per page"])
def test_an_outage_that_drives_traffic_away_is_not_over(timeline, rule):
    log = timeline(rule)
    log.passes(1, log.lines(25, status=500))
    assert [len(log.passes(5, log.lines(2, status=500))) for _ in range(20)] == [1] * 20
    assert [len(log.passes(5, log.lines(2))) for _ in range(5)][-1] == 2


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize(("ago", "told"), [(-45, "40 s ahead of"), (8 * 3600, "8 h behind")])
def test_a_wrong_clock_is_told_and_is_not_silence(timeline, ago, told):
    log = timeline("pv<1 over 10s")
    log.passes(1, log.lines(30, ago))
    assert not [log.passes(2, log.lines(5, ago)) for _ in range(15)][-1] and told in log.skew.warning(10)
    assert [log.passes(10) for _ in range(7)][-1] == [("firing", None)]


def test_old_and_future_lines_are_no_news(timeline):
    log = timeline("errors>3 over 1m")
    assert not log.passes(
        1, log.lines(50, 61, status=502) + log.lines(50, -3600, status=502) + log.lines(3, status=502)
    )


def test_a_floor_waits_until_its_span_is_known(timeline):
    log = timeline("pv<10 over 1m")
    assert not log.passes(59, log.lines(1)) and "cover" in log.judge.doubt
    assert log.passes(1) == [("firing", None)]


def test_a_key_that_falls_silent_fires_until_it_is_back(timeline):
    log = timeline("pv<1 over 20s per page")
    for _ in range(5):
        log.passes(10, log.lines(3, page="/a") + log.lines(3, page="/b"))
    assert [log.passes(10, log.lines(3, page="/a")) for _ in range(12)][-1] == [("firing", "/b")]
    for _ in range(3):
        events = log.passes(10, log.lines(3, page="/a") + log.lines(3, page="/b"))
    assert events == [("firing", "/b"), ("resolved", "/b")]


@pytest.mark.thorough
def test_a_thousand_keys_are_one_summary_even_if_they_trickle_in(timeline):
    log = timeline("pv>1 over 1m per page")
    log.passes(1, "".join(log.lines(2, page=f"/{number}") for number in range(1000)))
    assert [(each.state, each.more["count"]) for each in log.news] == [("firing", 1000)]
    for number in range(40):
        log.passes(1, log.lines(2, page=f"/late/{number}"))
    assert key_counts(log.judge.alerts()) == {log.rule.text: 1040} and "1,040 keys" in log.judge.remark
    for _ in range(20):
        log.passes(10)
    told = [(each.state, entry["key"]) for each in log.news for entry in each.more.get("keys") or [{"key": each.key}]]
    assert len(told) == len(set(told)) == 2 * 1040 and len(log.news) < 8


def test_a_restart_tells_only_what_is_new(timeline):
    log = timeline("pv>1 over 1m per page")
    log.passes(1, log.lines(2, page="/old"))
    log.restart(log.judge.saved())
    assert log.passes(1, log.lines(2, page="/new")) == [("firing", "/old"), ("firing", "/new")]


def test_an_episode_is_told_once_with_its_cause(timeline):
    log, chance = timeline("changes"), random.Random(2)

    def half_a_minute(is_failing):
        lines = ""
        for second in range(30):
            for _ in range(8):
                server = chance.randint(7, 9)
                status, more = 502 if is_failing and server == 9 else 200, f" upstream_addr=10.0.0.{server}:8080"
                lines += log.lines(
                    1,
                    -second,
                    page=f"/p{chance.randrange(9)}",
                    ip=f"192.0.2.{chance.randrange(200)}",
                    status=status,
                    more=more,
                )
        return log.passes(30, lines)

    assert not [half_a_minute(False) for _ in range(12)][-1]
    assert [half_a_minute(True) for _ in range(3)][-1] == [("firing", "10.0.0.9:8080")]
    log.restart(log.judge.saved())
    assert [half_a_minute(False) for _ in range(6)][-1] == [("firing", "10.0.0.9:8080"), ("resolved", "10.0.0.9:8080")]
    assert "10.0.0.9:8080" in log.news[0].text and log.news[1].more["end"]
    log.restart({})
    assert len(half_a_minute(False)) == 2


@pytest.mark.parametrize(
    "text",
    [
        "<!channel>",
        "@everyone",
        "<at id=all>",
        "[a](http://b)",
        "*a*",
        "_a_",
        "`a`",
        "~a~",
        ":smile:",
        "||a||",
        ":100:",
    ],
)
def test_no_chat_finds_markup(text):
    assert (
        not {*escape_markup(text)} & {*"<>@[]*_`~|"}
        and "://" not in escape_markup(text)
        and escape_markup(text).count(":") < 2
    )


@pytest.mark.parametrize("text", ["/api/user_list/7", "10.0.0.9:8080", "2001:db8:abc:def::1", "/面", "shop.example"])
def test_an_ordinary_key_reads_as_it_is(text):
    assert escape_markup(text) == text


def test_a_percentile_fires_though_most_requests_have_no_duration(save):
    old, now = hit(time=stamp(time.time() - 900), more=" rt=0.010"), stamp(time.time() - 30)
    log = save(old * 20 + hit(time=now, more=" rt=-") * 700 + hit(time=now, more=" rt=5.000") * 25)
    assert command("batch", log, "--alert", "p95_ms>800 over 10m").returncode == 3
