"""The service against a plain count, and what one failure may spoil."""

import gzip
import json
import os
import subprocess
import tempfile
import threading
from collections import Counter
from ipaddress import ip_network
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test
from live import engine_on, read_all
from support import LOGTOP, append, hit, stamp, wait_until

from aggregators.query.conditions import Condition
from aggregators.query.query import Query, Table
from aggregators.query.selection import Selection
from logtop.client.notices import Topic
from logtop.engine.live.service import Service
from logtop.engine.live.subscription import Subscription
from logtop.engine.options import Options
from logtop.engine.transforms import Transforms
from logtop.errors import InputError
from logtop.parse.parser import Parser
from logtop.store.row_buffer import Budget

START = 1_709_632_800
PV = Query(("pv",))


def query_on(dimension, *where):
    return Query(("pv", "uv"), (Table(dimension, ("pv",), "pv"),), Selection(tuple(Condition(*each) for each in where)))


def lines_of(requests):
    return "".join(
        hit(page=each["page"], ip=each["ip"], status=each["status"], time=stamp(each["time"])) for each in requests
    )


def request(number, at=START):
    return {
        "page": f"/{number % 7}",
        "ip": f"192.0.2.{number % 11}",
        "status": "200" if number % 3 else "503",
        "time": at,
    }


def counts(snapshot):
    return dict(snapshot.rankings[0].rows.rows())


class Watch(RuleBasedStateMachine):
    """Takes the service's turns by hand, so that any order of reading, pausing and forgetting can be tried."""

    @initialize(
        keep=st.sampled_from([None, 120]), memory=st.sampled_from([1, 10**6]), spill=st.sampled_from([600, 10**6])
    )
    def begin(self, keep, memory, spill):
        self.folder, self.now, self.written, self.subscriptions = tempfile.TemporaryDirectory(), START, [], []
        self.path = Path(self.folder.name, "access.log")
        self.path.touch()
        self.engine, self.inputs = engine_on(
            self.path, budget=Budget(memory, spill, self.folder.name), keep=keep, now=lambda: self.now
        )
        self.service = Service(self.engine, self.inputs, "model")
        self.append(5)

    def teardown(self):
        if hasattr(self, "inputs"):
            self.inputs.close()
            self.folder.cleanup()

    @rule(count=st.integers(1, 30))
    def append(self, count):
        new = [request(len(self.written) + number, self.now) for number in range(count)]
        self.written += new
        append(self.path, lines_of(new))
        read_all(self.engine)

    @rule(seconds=st.sampled_from([1, 50, 130]))
    def wait(self, seconds):
        self.now += seconds
        read_all(self.engine)

    @rule(
        dimension=st.sampled_from(["page", "ip", "status"]),
        where=st.sampled_from([(), [("status", "=", "503")], [("page", "!=", "/1")]]),
    )
    def subscribe(self, dimension, where):
        self.subscriptions.append(self.service.subscribe(Subscription(query_on(dimension, *where), every=1e-9)))
        self.service.give_way()
        self.check(self.subscriptions[-1])

    @rule(dimension=st.sampled_from(["page", "ip", "status"]))
    def pause(self, dimension):
        self.engine.answers.to(query_on(dimension), lambda: True)

    @rule()
    def refresh(self):
        for subscription in self.subscriptions:
            subscription.due = 0
            while self.service._serve(subscription):
                pass
            self.check(subscription)

    @invariant()
    def accounts_for_every_line(self):
        assert self.engine.stats.lines.read == len(self.written)
        assert self.engine.answers.to(PV).totals["pv"] == self.engine.stats.lines.counted

    def check(self, subscription):
        assert not subscription.failure
        snapshot, query = subscription.report.snapshot, subscription.query
        selected = [
            each
            for each in self.written
            if each["time"] >= (self.engine.coverage.horizon or 0)
            and all((each[test.field] == test.value) == (test.op == "=") for test in query.selection.conditions)
        ]
        whole = Counter(each[query.tables[0].dimension] for each in selected)
        if snapshot.whole_after is None:
            assert counts(snapshot) == whole
            assert snapshot.totals == {"pv": len(selected), "uv": len({each["ip"] for each in selected})}
        else:
            sure = Counter(each[query.tables[0].dimension] for each in selected if each["time"] > snapshot.whole_after)
            assert sure <= Counter(counts(snapshot)) <= whole


TestWatch = pytest.mark.thorough(Watch.TestCase)
TestWatch.settings = settings(max_examples=40, stateful_step_count=20)


def test_a_few_watches_agree_with_a_plain_count():
    run_state_machine_as_test(Watch, settings=settings(max_examples=4, stateful_step_count=20))


def test_an_aggregator_that_missed_dropped_rows_begins_again(tmp_path):
    path, drilled = tmp_path / "access.log", query_on("page", ("status", "!=", "999"))
    path.touch()
    engine, _ = engine_on(path, budget=Budget(1, 1500, str(tmp_path)))
    for tick in range(12):
        append(path, lines_of(request(number, START + tick) for number in range(50)))
        read_all(engine)
        if tick == 0:
            engine.answers.to(drilled)
    snapshot = engine.answers.to(drilled)
    assert snapshot.whole_after and snapshot.totals["pv"] == engine.buffer.height < 550


def test_rows_that_are_being_parsed_survive_forgetting(save, monkeypatch):
    monkeypatch.setattr("logtop.sources.source.Source.block_size", 8000)
    monkeypatch.setattr("logtop.sources.follow.follower.BLOCK_SIZE", 8000)
    # As on a busy machine, no job is done before it is waited for.
    monkeypatch.setattr("concurrent.futures.Future.done", lambda future: False)
    old = [request(number, START + number // 20) | {"page": f"/old/{number}"} for number in range(300)]
    new = [request(number, START + 900 + number // 20) for number in range(900)]
    engine = read_all(engine_on(save(lines_of(old + new)), keep=100, now=lambda: START + 950)[0])
    assert counts(engine.answers.to(query_on("page"))) == Counter(each["page"] for each in new)


@pytest.fixture
def serve():
    services = []

    def start(path, **more):
        engine, inputs = engine_on(path, **more)
        services.append(Service(read_all(engine), inputs, "test"))
        services[-1].start()
        return services[-1]

    yield start
    for service in services:
        service.stop(10)


def test_a_subscription_that_fails_spoils_no_other(save, serve):
    service = serve(path := save(lines_of(map(request, range(9)))))
    good = service.subscribe(Subscription(query_on("status")))
    bad = service.subscribe(Subscription(lambda schema: 1 / 0))
    rude = service.subscribe(Subscription(PV, lambda subscription: 1 / 0))
    wait_until(lambda: bad.failure and rude.failure)
    append(path, lines_of(map(request, range(3))))
    wait_until(lambda: good.report and counts(good.report.snapshot) == {"200": 8, "503": 4})
    assert "ZeroDivisionError" in str(bad.failure) and not service.failure and not good.failure


def test_a_sum_too_large_spoils_only_the_queries_that_ask_for_it(save, serve):
    service = serve(save("a\t5000000000000000000\nb\t5000000000000000000\n"))
    with pytest.raises(InputError, match="64 bits"):
        service.answer_once(Query(("count",))).result(20)
    assert service.answer_once(Query((), (Table("key", (), "key"),))).result(20).snapshot.rankings[0].key_count == 2


def test_a_new_query_is_answered_in_the_midst_of_a_job(save, serve):
    service, has_begun = serve(save(hit())), threading.Event()
    subscription = Subscription(PV)

    def long_job(engine):
        has_begun.set()
        wait_until(lambda: service.give_way() or subscription.report)

    job = service.submit(long_job)
    assert has_begun.wait(20)
    service.subscribe(subscription)
    job.result(30)
    assert subscription.report.snapshot.totals == {"pv": 1}


def test_new_rows_do_not_finish_a_paused_replay_of_the_whole_log(tmp_path):
    path = tmp_path / "access.log"
    path.touch()
    engine, _ = engine_on(path)
    for _ in range(4):
        append(path, lines_of(map(request, range(5))))
        read_all(engine)
    assert not engine.answers.to(query_on("page"), lambda: True)
    append(path, hit())
    assert read_all(engine).answers.progress(query_on("page")) < 0.5
    assert sum(counts(engine.answers.to(query_on("page"))).values()) == 21


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("content", "cause", "told_in"),
    [
        (gzip.compress(b"no end to this line" * 9, 0)[:30], "gzip", "notes"),
        (gzip.compress(b"a line\nand more of them\n" * 9, 0)[:30], "gzip", "notes"),
        (b"not a request\n", "no line is recognised", "skipped"),
    ],
    ids=["cut within a line", "cut after a line", "no log"],
)
def test_an_input_that_fails_stops_only_itself(save, tmp_path, content, cause, told_in):
    (broken := tmp_path / "broken").write_bytes(content)
    script = '"$0" watch <(sleep 1; cat "$1") <(cat "$2") --output json'
    done = subprocess.run(["bash", "-c", script, LOGTOP, save(hit() * 3), broken], capture_output=True, text=True)
    report = json.loads(done.stdout.splitlines()[-1])
    assert (done.returncode, report["totals"]["pv"]) == (1, 3)
    assert cause in done.stderr
    assert any(cause in str(entry) for entry in report[told_in])


def test_a_file_that_cannot_be_parsed_stops_only_itself(tmp_path, monkeypatch):
    parse = Parser.parse

    def fail_on_one(parser, chunks, *more):
        assert not any(chunk.block.origin.name.endswith("b.log") for chunk in chunks)
        return parse(parser, chunks, *more)

    monkeypatch.setattr(Parser, "parse", fail_on_one)
    for name in "abc":
        (tmp_path / f"{name}.log").write_text(hit(page=f"/{name}"))
    engine = read_all(engine_on(tmp_path)[0])
    assert counts(engine.answers.to(query_on("page"))) == {"/a": 1, "/c": 1}
    assert [notice.topic for notice in engine.ingest_report().notices] == [Topic.FAILURE]


def test_stored_rows_are_raw(save, monkeypatch):
    line = hit(ip="10.0.0.1", status=404).rstrip() + ' "203.0.113.9"\n'
    transforms = Transforms(("ip", "status"), ZoneInfo("Asia/Shanghai"), (ip_network("10.0.0.0/8"),))
    options = Options(selection=Selection((Condition("status", "=", "200"),)), transforms=transforms)
    engine = read_all(engine_on(save(line + line.replace(" 404 ", " 200 ")), options)[0])
    (rows,) = engine.buffer.replay(Selection())
    assert rows.dictionaries.dictionary("ip").decode(rows.raw("ip")).to_list() == ["10.0.0.1"] * 2
    assert (rows.raw("clock").tolist(), "visitor" in rows.names) == ([0, 0], False)
    snapshot = engine.answers.to(query_on("ip"))
    assert (counts(snapshot), snapshot.totals["uv"], snapshot.span.utc_offset) == ({"203.0.113.9": 1}, 1, 8 * 3600)


def test_a_log_that_was_empty_takes_the_place_of_results_beside_it(tmp_path):
    (tmp_path / "access.log").touch()
    (tmp_path / "counts.tsv").write_text("/a\t5\n/b\t7\n")
    engine = read_all(engine_on(tmp_path)[0])
    assert engine.answers.to(Query(("count",))).totals == {"count": 12}
    append(tmp_path / "access.log", hit() * 3)
    ingest_report = read_all(engine).ingest_report()
    assert (ingest_report.lines.read, engine.answers.to(PV).totals, "count" in ingest_report.schema.measures) == (
        3,
        {"pv": 3},
        False,
    )
    assert [os.path.basename(notice.file) for notice in ingest_report.notices] == ["counts.tsv"]


def test_keep_counts_back_from_the_end_of_a_log_whose_first_lines_are_all_filtered(save, monkeypatch):
    monkeypatch.setattr("logtop.sources.source.Source.block_size", 8000)
    monkeypatch.setattr("logtop.sources.follow.follower.BLOCK_SIZE", 8000)
    requests = [request(1, START + second) | {"page": "/late" if second >= 900 else "/a"} for second in range(1000)]
    options = Options(selection=Selection((Condition("page", "=", "/late"),)))
    assert read_all(engine_on(save(lines_of(requests)), options, keep=50)[0]).answers.to(PV).totals == {"pv": 50}


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("arguments", "status", "told"),
    [
        ('<(cat "$1") <(sleep 1; echo junk)', 1, "no line is recognised"),
        ('<(printf "a\\t1\\nb\\t2\\n") <(sleep 2; cat "$1")', 1, "would not add up"),
        ('<(cat "$1") <(cat "$1") --by nope', 2, "unknown field"),
    ],
)
def test_several_pipes_hide_no_error(save, arguments, status, told):
    script = f'"$0" watch {arguments} --output json'
    done = subprocess.run(["bash", "-c", script, LOGTOP, save(hit())], capture_output=True, text=True)
    assert (done.returncode, told in done.stderr) == (status, True)


def test_keep_forgets_rows_that_the_budget_has_dropped(save):
    path = save(lines_of(request(number, START + number) for number in range(300)))
    engine = read_all(engine_on(path, budget=Budget(1, 1), keep=100)[0])
    assert engine.coverage.horizon and engine.answers.to(PV).totals == {"pv": 0}
