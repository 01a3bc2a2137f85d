"""Drill-downs equal batch runs, whatever has become of the rows."""

import errno
import os
import time
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from live import engine_on, read_all
from support import SAMPLES, append, batch, hit, stamp, table

from aggregators.columns.moments import spell
from aggregators.query.conditions import NO_ASSETS, NO_BOTS, Condition
from aggregators.query.query import Query, Table
from aggregators.query.selection import Selection
from logtop.client.notices import Topic, about
from logtop.client.protocol import RequestQuery
from logtop.client.windows import Day, Last, Now
from logtop.engine.live.requests import fields_of, listed
from logtop.store.row_buffer import Budget
from tui.state import ViewState, panel_for, query_for

LINES = (SAMPLES / "access.log").read_text().splitlines(keepends=True)
TOTALS = Query(("pv", "uv", "bytes"), (Table("page", ("pv", "uv"), "pv", 5),))


def fed_in_ticks(path, lines, size, **more):
    path.touch()
    engine = read_all(engine_on(path, **more)[0])
    for start in range(0, len(lines), size):
        with path.open("a") as log:
            log.writelines(lines[start : start + size])
        read_all(engine).answers.to(TOTALS)
    return engine


@pytest.fixture(scope="module")
def spilled(tmp_path_factory):
    path = tmp_path_factory.mktemp("spill") / "access.log"
    engine = fed_in_ticks(path, LINES, 150, budget=Budget(memory=60_000, folder=str(path.parent)))
    assert any(segment.spilled_to for segment in engine.buffer.segments)
    return engine, path


@pytest.mark.thorough
@settings(max_examples=25)
@given(data=st.data())
def test_any_path_gives_the_numbers_of_batch(spilled, data):
    engine, path = spilled
    schema, now, place = (
        engine.ingest_report().schema,
        Now(engine.coverage.log_end, engine.coverage.utc_offset, True),
        ViewState(),
    )
    for _ in range(data.draw(st.integers(1, 4))):
        panel = panel_for(
            data.draw(st.sampled_from(schema.dimensions)), schema, data.draw(st.sampled_from(["key", *schema.measures]))
        )
        place = replace(place, panels=(replace(panel, depth=0),))
        keys = engine.answers.to(query_for(place, schema, now, {0: 200}, 0)).rankings[0].rows["key"].to_list()
        rows = [
            Condition.for_key(panel.dimension, key, exclude=exclude)
            for key in keys[:3] + keys[-1:]
            for exclude in (False, True)
        ]
        steps = [
            *map(place.narrowed, rows),
            *map(place.toggled, (NO_BOTS, NO_ASSETS)),
            *map(place.within, (Last(3600), Day(1))),
        ]
        place = data.draw(st.sampled_from(steps))
    query = query_for(replace(place, panels=(replace(panel, depth=0),)), schema, now, {0: 200}, 0)
    snapshot, selection = engine.answers.to(query), query.selection
    options = [word for condition in selection.conditions for word in ("--where", str(condition))]
    options += [
        word
        for flag, moment in (("--since", selection.since), ("--until", selection.until))
        if moment
        for word in (flag, spell(moment))
    ]
    report = batch(path, *options, "--by", panel.dimension, "--sort", panel.sort, "--top", "0")
    measures = [name for name in query.tables[0].measures if name in report["totals"]]
    assert all(report["totals"][name] == snapshot.totals[name] for name in measures if name in snapshot.totals)
    expected = [tuple(row[name] for name in ("key", *measures)) for row in report["tables"][panel.dimension]]
    assert snapshot.rankings[0].rows.select("key", *measures).rows() == expected


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize("where", ["bot=false", "status=200 static=false", "ip=192.0.0.0/4", "status=5xx"])
def test_ranks_come_first_and_the_rest_is_pending_until_it_is_exact(tmp_path, monkeypatch, where):
    monkeypatch.setattr("logtop.engine.live.answers._ROWS_TO_WAIT_FOR", 100)
    engine = fed_in_ticks(path := tmp_path / "access.log", LINES[:-500], 2000)
    engine.answers.to(replace(TOTALS, chart_buckets=30))
    query = replace(TOTALS, selection=Selection(Condition.parse_all(where)), chart_buckets=30)
    while not (early := engine.answers.to(engine.answers.ranks_first(query), lambda: True)):
        pass
    report = batch(path, "--where", where, "--by", "page", "--top", "5", "--measures", "pv")
    assert early.ahead_of(query).is_pending and early.totals == {"pv": report["totals"]["pv"]}
    assert early.rankings[0].rows.to_dicts() == report["tables"]["page"]
    append(path, "".join(LINES[-500:]))
    whole, report = (
        read_all(engine).answers.to(query),
        batch(path, "--where", where, "--by", "page,status", "--top", "5"),
    )
    assert whole.totals.items() <= report["totals"].items() and sum(whole.chart.requests) == whole.totals["pv"]
    assert whole.rankings[0].rows.rows() == table(report, "page", "pv", "uv") and not engine.answers.ranks_first(query)


def test_a_paused_replay_goes_on_where_it_stopped(spilled):
    engine, _ = spilled
    query, pauses = replace(TOTALS, selection=Selection((Condition("status", "!=", "999"),))), 0
    while not (snapshot := engine.answers.to(query, lambda: True)):
        pauses += 1
    assert pauses > 2 and snapshot.totals == engine.answers.to(TOTALS).totals


def test_the_spill_has_no_name_and_is_private(spilled):
    engine, path = spilled
    status = os.fstat(engine.buffer.segments[0].spilled_to._file.fileno())
    assert (os.listdir(path.parent), status.st_nlink, status.st_mode & 0o077) == ([path.name], 0, 0)


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize("cause", ["cap", "full disk"])
def test_when_rows_must_go_the_totals_stay_exact_and_a_drill_down_says_so(tmp_path, monkeypatch, cause):
    def no_space(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    if cause == "full disk":
        monkeypatch.setattr(os, "pwrite", no_space)
    path = tmp_path / "access.log"
    engine = fed_in_ticks(path, LINES, 300, budget=Budget(50_000, 60_000, str(tmp_path)))
    whole = engine.answers.to(TOTALS)
    assert engine.buffer.dropped and sum(segment.size for segment in engine.buffer.segments) <= 110_000
    assert whole.whole_after is None and whole.totals.items() <= batch(path)["totals"].items()
    drilled = engine.answers.to(replace(TOTALS, selection=Selection((Condition("status", "!=", "999"),))))
    assert drilled.totals["pv"] == engine.buffer.height and drilled.whole_after <= drilled.span.first


@pytest.mark.thorough
def test_the_figures_of_a_row_are_of_the_same_requests_once_some_have_gone(tmp_path):
    engine = fed_in_ticks(tmp_path / "access.log", LINES, 300, budget=Budget(50_000, 60_000, str(tmp_path)))
    wider = engine.answers.to(Query((), (Table("page", ("pv", "uv", "bytes"), "pv", 5),)))
    afresh = engine.answers.to(replace(wider.query, selection=Selection((Condition("status", "!=", "999"),))))
    assert wider.whole_after and wider.rankings[0].rows.equals(afresh.rankings[0].rows)


@pytest.mark.thorough
def test_keep_forgets_rows_visitors_and_keys(tmp_path):
    now, path = [time.time() // 60 * 60], tmp_path / "access.log"
    path.write_text(hit("/ancient", time=stamp(now[0] - 7200)) + hit("/first", time=stamp(now[0])))
    engine, _ = engine_on(path, keep=600, now=lambda: now[0])
    assert read_all(engine).answers.to(TOTALS).rankings[0].rows["key"].to_list() == ["/first"]
    for minute in range(60):
        now[0] += 60
        with path.open("a") as log:
            log.write(hit(f"/{minute}", f"192.0.2.{minute}", time=stamp(now[0])))
        totals = read_all(engine).answers.to(TOTALS).totals
    assert totals["pv"] == totals["uv"] == engine.stats.lines.counted == 11
    assert engine.stats.lines.read == 62
    assert max(segment.rows()["page"].max() for segment in engine.buffer.segments) < 16


def test_requests_are_newest_first_whatever_order_files_are_read_in(save, tmp_path):
    save(hit("/new", time=stamp(1_700_000_100)) + hit("/newest", time=stamp(1_700_000_100)))
    save(hit("/old", time=stamp(1_700_000_000)) * 3, "access.log.1")
    engine = read_all(engine_on(tmp_path)[0])
    schema = engine.ingest_report().schema
    oldest = listed(engine.buffer, RequestQuery(Selection(), 1, is_oldest_first=True), schema)
    assert fields_of(oldest, schema)[0]["page"] not in ("/new", "/newest")
    assert [
        fields["page"] for fields in fields_of(listed(engine.buffer, RequestQuery(Selection(), 3), schema), schema)
    ] == [
        "/newest",
        "/new",
        "/old",
    ]


@pytest.mark.parametrize(
    "text",
    [
        "url,status\n/a,200\n/b,404\n",
        "#Fields: sc-status cs-uri-stem\n200 /a\n#Fields: cs-uri-stem sc-status\n/a 200\n/b 404\n",
    ],
    ids=["csv", "w3c"],
)
def test_tail_still_knows_the_header(save, text):
    assert read_all(engine_on(save(text), tail=1)[0]).answers.to(TOTALS).rankings[0].rows["key"].to_list() == ["/b"]


def test_a_log_that_begins_with_a_greeting_or_only_its_header(tmp_path):
    for lines, rejected in (
        (["starting\n", hit(), hit()], 1),
        (["Report\n", "url,status\n", "/a,200\n", "/a,200\n"], 0),
    ):
        engine = fed_in_ticks(tmp_path / f"{rejected}.log", lines, 1)
        assert (
            engine.stats.lines.counted,
            engine.stats.lines.rejected,
            about(engine.loop.notices, Topic.SKIPPED),
        ) == (2, rejected, [])


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize("is_dropping", [False, True])
def test_a_field_that_turns_up_late_costs_no_table_its_earlier_rows(tmp_path, is_dropping):
    untimed = [f'INFO:     10.0.0.1:5000 - "GET /users/{number} HTTP/1.1" 500 OK\n' for number in range(3000)]
    budget = Budget(5000, 5000, str(tmp_path)) if is_dropping else None
    engine = fed_in_ticks(tmp_path / "access.log", [*untimed, *[hit("/users/1")] * 100], 300, budget=budget)
    for name in ("route", "static"):
        snapshot = engine.answers.to(Query(("pv", "bytes"), (Table(name, ("pv", "errors"), "pv", 5),)))
        kept = engine.buffer.height if is_dropping else 3100
        assert snapshot.rankings[0].rows.select("pv", "errors").rows() == [(kept, kept - 100)]
        assert (snapshot.totals, snapshot.whole_after is not None) == ({"pv": 3100, "bytes": 1000}, is_dropping)
