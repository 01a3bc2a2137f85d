"""Functions of fields, attributes of visits and funnels equal a plain count, in batch and in a watch."""

import json
import random
from dataclasses import replace
from itertools import pairwise, permutations

import polars as pl
import pytest
from live import dashboard, engine_on, read_all
from orders import STEPS, as_log, figure_of, key_of, plain_funnel, plain_table, random_requests, with_visits
from places import database, place
from support import append, batch, command, hit, printed, stamp, table

import logtop
from aggregators.columns.fields import field_named
from aggregators.columns.pairs import split_key
from aggregators.measures import visit_counts
from aggregators.query.conditions import Condition
from aggregators.query.funnel import step_names
from aggregators.query.query import Query, Table
from aggregators.query.selection import Selection
from logtop.engine.live.answers import Session
from logtop.engine.options import Options
from logtop.store.row_buffer import RowBuffer

FUNCTIONS = [f"{name}(order_value)" for name in ("sum", "avg", "min", "max", "p50", "p90", "distinct")]
FUNCTIONS += ["sum(bytes)", "avg(bytes)", "p75(bytes)", "distinct(bytes)", "distinct(entry.page)", "max(exit.bytes)"]
MEASURES = ("pv", "uv", "viewers", "visits", "bounces", "visit_s", *FUNCTIONS)
DIMENSIONS = ("page", "entry.channel", "exit.page+entry.order_value", "first.week+week", "entry_page+returning")
DIMENSIONS += ("first.channel", "page+next_page", "previous_page+page", "exit.channel")
STEP_OPTIONS = [word for step in STEPS for word in ("--step", step)]


def as_plain(rows, measures):
    return {
        tuple(key if isinstance(key := row["key"], list) else [key]): [row[each] for each in measures] for row in rows
    }


@pytest.mark.quick_cases(3)
@pytest.mark.parametrize("is_stored", [False, True])
@pytest.mark.parametrize("seed", range(8))
def test_in_batch(save, tmp_path, seed, is_stored):
    requests = random_requests(seed)
    paths = [save(as_log(requests[part::3]), f"{part}.json") for part in range(3)]
    options = ["--by", ",".join(DIMENSIONS[:6]), "--measures", ",".join(MEASURES), "--top", 0]
    report = batch(*paths, *options, *(["--store", tmp_path / "store"] if is_stored else []))
    requests = with_visits(requests)
    assert [report["totals"][name] for name in MEASURES] == [figure_of(requests, name) for name in MEASURES]
    for name in DIMENSIONS[:6]:
        assert as_plain(report["tables"][name], MEASURES) == plain_table(requests, name, MEASURES), name


@pytest.mark.quick_cases(2)
def test_a_database_of_places_changes_no_visit(save, tmp_path):
    path, requests = save(as_log(requests := random_requests(1))), with_visits(requests)
    places = database(tmp_path / "places.mmdb", "DBIP-City-Lite", {"203.0.113.0/24": place("CN", "Hubei")})
    report = batch(path, "--geoip", places, "--by", "exit.page", "--measures", "pv", "--top", 0)
    assert as_plain(report["tables"]["exit.page"], ["pv"]) == plain_table(requests, "exit.page", ["pv"])
    # A derivation hides any field of the same name.
    assert not [
        name for name in Options(geoip=(str(places),)).dictionaries().derivations if field_named(name).from_rows
    ]


@pytest.mark.parametrize("seed", range(6))
def test_paths_pass_through_page_views_that_are_alike(save, seed):
    path, requests = save(as_log(requests := random_requests(seed))), with_visits(requests)
    report = batch(path, "--by", "previous_page+page+next_page", "--measures", "pv", "--top", 0)
    expected = plain_table(requests, "previous_page+page+next_page", ["pv"])
    assert as_plain(report["tables"]["previous_page+page+next_page"], ["pv"]) == expected
    rows = logtop.open(path).rows(select="next_page,entry.channel,first.bytes").rows()
    names = "next_page", "entry.channel"
    assert rows == [(*(key_of(each, name) for name in names), int(key_of(each, "first.bytes"))) for each in requests]


@pytest.mark.parametrize("is_parquet", [False, True])
def test_paths_do_not_depend_on_how_a_file_is_cut(save, monkeypatch, tmp_path, is_parquet):
    path, requests = save(as_log(requests := random_requests(1, 2000, 40))), with_visits(requests)
    if is_parquet:
        pl.read_ndjson(path).write_parquet(path := tmp_path / "log.parquet")
    monkeypatch.setattr("logtop.parse.files.BLOCK_SIZE", 30_000)
    monkeypatch.setattr("logtop.sources.parquet._FIRST_ROWS", 300)
    monkeypatch.setattr("logtop.sources.parquet._ROWS_AT_ONCE", 300)
    found = logtop.open(path).rows(select="previous_page,next_page").rows()
    assert found == [(each.get("previous_page"), each.get("next_page")) for each in requests]


@pytest.mark.quick_cases(2)
@pytest.mark.parametrize("by", [None, "entry.channel", "channel"])
@pytest.mark.parametrize("seed", range(4))
def test_funnels(save, seed, by):
    requests = random_requests(seed, 400, 20)
    text = printed("funnel", save(as_log(requests)), *STEP_OPTIONS, *(["--by", by] if by else []), "--output", "json")
    found = {}
    for row in json.loads(text)["funnel"]:
        found.setdefault(row.get("key"), []).append(row["visits"])
        assert row["pct"] == pytest.approx(100 * row["visits"] / found[row.get("key")][0], abs=0.0051)
    assert found == plain_funnel(with_visits(requests), by) and any(last for *_, last in found.values())


def test_shuffled_logs_lose_no_request_to_one_that_is_alike(save, tmp_path):
    paths = [save(as_log(random_requests(3)[part::3]), f"{part}.json") for part in range(3)]
    assert batch(*paths, "--store", tmp_path / "store")["totals"]["pv"] == 150


@pytest.mark.parametrize("count", [2, 2000])
def test_a_line_with_no_size_has_no_bytes_however_the_logs_are_cut(save, monkeypatch, count):
    monkeypatch.setattr("logtop.parse.files.BLOCK_SIZE", 30_000)
    line = '{"time": "2024-03-05T10:00:00Z", "ip": "192.0.2.1", "page": "/a", "status": 200}\n'
    logs = save(line * count, "a.json"), save(hit() * count)
    assert list(batch(*logs, "--measures", "avg(bytes),min(bytes)")["totals"].values())[:2] == [5, 0]


def test_one_request_serves_for_one_step(save):
    lines = hit("/a") + hit("/a", "192.0.2.2") * 2 + hit("/b", "192.0.2.3") + hit("/a", "192.0.2.3")
    log = logtop.open(save(lines), pageview="status=200")
    assert log.funnel(["page=/a", "page=/a"])["visits"].to_list() == [3, 1]
    assert log.funnel(["page~^/", "page=/a"]).rows() == [("page~^/", 3, 100), ("page=/a", 2, 66.67)]


def arriving(seed):
    """Lines in order, but for some that come a little late, and a few that come very late."""
    chance, requests = random.Random(seed), random_requests(seed, 160, 8)
    requests.sort(key=lambda each: each["time"] + chance.choice([0] * 12 + [2, 1000, 5000, 10**6][: seed % 5]))
    while requests:
        count = chance.randint(1, 12)
        yield requests[:count]
        del requests[:count]


@pytest.mark.quick_cases(2)
@pytest.mark.parametrize("where", ["", "page!=/b", "entry.channel=search", "exit.page=/a"])
@pytest.mark.parametrize("seed", range(5))
def test_a_watch_is_right_after_every_tick(save, seed, where):
    conditions = Condition.parse_all(where) if where else ()
    steps = step_names(tuple(map(Condition.parse_all, STEPS)))
    tables = tuple(
        Table(name, ("pv",) if "next" in name or "previous" in name else MEASURES, "pv", 99) for name in DIMENSIONS
    )
    query = Query((*MEASURES, *steps), (*tables, Table("entry.channel", steps, "key")), Selection(conditions))
    seen = random_requests(seed, 3)
    engine, _ = engine_on(path := save(as_log(seen)), Options(sites=("shop.example",)))
    for more in arriving(seed):
        append(path, as_log(more))
        seen += more
        while engine.buffer.end_row < len(seen):
            engine.step()
        snapshot, requests = engine.answers.to(query), with_visits(seen)
        for each in conditions:
            requests = [row for row in requests if (key_of(row, each.field) == each.value) == (each.op == "=")]
        assert [snapshot.totals[name] for name in MEASURES] == [figure_of(requests, name) for name in MEASURES]
        assert [snapshot.totals[name] for name in steps] == plain_funnel(requests).get(None, [0, 0, 0])
        *rankings, funnel = snapshot.rankings
        assert {key: rest for key, *rest in funnel.rows.rows() if rest[0]} == plain_funnel(requests, "entry.channel")
        for ranking in rankings:
            name, measures = ranking.table.dimension, ranking.table.measures
            found = {tuple(split_key(key, name)): figures for key, *figures in ranking.rows.rows()}
            assert found == plain_table(requests, name, measures), name


@pytest.mark.quick_cases(2)
@pytest.mark.parametrize("seed", range(10))
def test_a_new_view_has_the_visits_as_late_lines_have_left_them(save, monkeypatch, seed):
    monkeypatch.setattr(visit_counts, "_MOST_SLOTS", 2 if seed % 2 else 64)
    measures, seen = ("pv", "visits", "bounces", "visit_s"), random_requests(seed, 3)
    query = Query(tables=tuple(Table(name, measures, "pv", 99) for name in ("page", "entry.page", "first.page")))
    engine, _ = engine_on(path := save(as_log(seen)), Options(sites=("shop.example",)))
    for more in list(arriving(seed))[:: -1 if seed >= 5 else 1]:  # a live log is read before its rotations
        append(path, as_log(more))
        seen += more
        while engine.buffer.end_row < len(seen):
            engine.step()
        for ranking in engine.answers.to(query, session=Session()).rankings:
            found = {(key,): figures for key, *figures in ranking.rows.rows()}
            assert found == plain_table(with_visits(seen), ranking.table.dimension, measures)


def test_a_tick_counts_only_what_is_new(save, monkeypatch):
    requests = sorted(random_requests(1, 3000, 40), key=lambda each: each["time"])
    engine, _ = engine_on(path := save(as_log(requests[:2000])), Options(sites=("shop.example",)))
    measures = "visits", "bounce_pct", "visit_s", "sum(order_value)"
    query = Query(
        measures, tuple(Table(name, measures, "visits", 5) for name in ("page", "entry_page", "entry.channel"))
    )
    read_all(engine).answers.to(query)
    starts, selected = [], RowBuffer.selected
    monkeypatch.setattr(RowBuffer, "selected", lambda *given: starts.append(given[2]) or selected(*given))
    for first in range(2000, 3000, 100):
        append(path, as_log(requests[first : first + 100]))
        while engine.buffer.end_row < first + 100:
            engine.step()
        visits = engine.answers.to(query).totals["visits"]
    assert min(starts) == 2000 and visits == figure_of(with_visits(requests), "visits")


def values(save, *texts):
    return save("".join(f'{{"uri": "/", "remote_addr": "192.0.2.1", "amount": {text}}}\n' for text in texts))


@pytest.mark.parametrize(
    ("texts", "measure", "expected"),
    [
        (["0.1"] * 10, "sum(amount)", 1),
        (["9007199254740993", "2"], "sum(amount)", 9_007_199_254_740_995),
        (["9007199254740993", "9007199254740992"], "max(amount)", 9_007_199_254_740_993),
        (["1e18", "0.000000000000000001", "-1e18"], "sum(amount)", 1e-18),
        (["-0.00005", '"-"', '"1, 2"'], "avg(amount)", -0.0001),
        (["9", "10", '"x"'], "max(amount)", 10),
        (['"x"'], "avg(amount)", None),
        (list(map(str, range(1, 2001))), "p99.9(amount)", 1998),
    ],
)
def test_numbers_are_exact(save, texts, measure, expected):
    assert batch(values(save, *texts), "--measures", measure)["totals"][measure] == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--measures", "sum(amuont)"], "unknown field 'amuont'"),
        (["--measures", "median(amount)"], "or sum, avg, min, max, pNN or distinct of a field"),
        (["--measures", "max(amount)", "--anonymize"], "masked as phone numbers"),
        (["--by", "entry.page"], "needs visits"),
        (["--by", "entry.amuont"], "unknown field 'amuont'"),
    ],
)
def test_what_cannot_be_counted_is_refused(save, options, message):
    done = command("batch", values(save, "13800138000"), *options)
    assert done.returncode and message in done.stderr


def test_a_function_sorts_filters_and_compares(save):
    path, requests = save(as_log(requests := random_requests(3))), with_visits(requests)
    sums = plain_table(requests, "page", ["sum(order_value)"])
    report = batch(path, "--by", "page", "--sort", "sum(order_value)", "--having", "sum(order_value)>300.5")
    expected = sorted(((key, value) for (key,), [value] in sums.items() if value > 300.5), key=lambda row: -row[1])
    assert table(report, "page", "sum(order_value)") == expected and 0 < len(expected) < len(sums)
    compared = batch(path, "--measures", "avg(order_value)", "--since", "2024-W11", "--until", "2024-W12", "--compare")
    before = [each for each in requests if each["week"] == "2024-W10"]
    assert compared["totals"]["before"] == {"avg(order_value)": figure_of(before, "avg(order_value)")}


@pytest.mark.parametrize(
    "where", ["first.day>=2024-03-05", "entry.status=2xx", "exit.ip=203.0.113.0/24", "first.year=2024"]
)
def test_an_attribute_is_filtered_as_its_field_is(save, where):
    path = save(as_log(random_requests(3)))
    everyone = batch(path, "--where", f"{where.partition('.')[0]}.page!=(unknown)")["totals"]["pv"]
    assert batch(path, "--where", where)["totals"]["pv"] == everyone > 100


def test_attributes_are_anonymized(save):
    report = batch(save(as_log(random_requests(3))), "--by", "first.ip", "--anonymize")
    assert table(report, "first.ip") == [("203.0.113.0", 150)]


def test_a_history_that_was_cut_is_told(save, tmp_path):
    batch(save(as_log(random_requests(3))), "--store", store := tmp_path / "store")
    assert "notes" not in batch("--store", store, "--by", "first.week")
    command("store", "prune", store, "--until", "2024-03-08")
    for dimension, is_told in (("first.week", True), ("returning", True), ("entry.page", False)):
        notes = batch("--store", store, "--by", dimension).get("notes", [])
        assert any("before 2024-03-09 12:00 are no longer kept" in note for note in notes) == is_told


def test_a_cohort_may_grow(save):
    lines = hit() + hit(time="12/Mar/2024:12:00:00 +0000") * 3
    assert "3 (300%)" in printed("batch", save(lines), "--by", "first.week+week", "--measures", "views")


def test_cohorts_are_a_triangle(save):
    visits = {"1": (4, 11, 25), "2": (4,), "3": (11, 25), "4": (25,)}
    lines = (hit("/", f"192.0.2.{ip}", time=f"{day:02}/Mar/2024:10:00:00 +0000") for ip in visits for day in visits[ip])
    options = save("".join(lines)), "--by", "first.week+week", "--measures", "viewers", "--pageview", "status=200"
    assert [line.split() for line in printed("batch", *options).splitlines()[-3:]] == [
        ["2024-W10", "2", "1", "(50%)", "0", "(0%)", "1", "(50%)"],
        ["2024-W11", "1", "0", "(0%)", "1", "(100%)"],
        ["2024-W13", "1"],
    ]


async def test_the_dashboard_shows_and_sorts_by_a_function(save):
    path, requests = save(as_log(requests := random_requests(3))), with_visits(requests)
    async with dashboard(path, (120, 30), replace(Options(), measures=("pv", "max(order_value)"))) as user:
        await user.sees("max(order_value) 100")
        await user.press("d", *"entry.ch", "enter")
        expected = plain_table(requests, "entry.channel", ["pv"])
        assert {(key,): [count] for key, count in user.rows().select("key", "pv").rows()} == expected


def test_requests_of_one_time_are_taken_in_the_best_order(save):
    chance = random.Random(1)
    visits = [sorted((chance.randrange(2), chance.randrange(1, 16)) for _ in range(5)) for _ in range(300)]
    lines = (
        hit(f"/{bits:04b}", f"10.0.{number // 200}.{number % 200}", time=stamp(1_709_640_000 + second))
        for number, visit in enumerate(visits)
        for second, bits in visit
    )

    def reaches(visit, count):
        ways = (way for way in permutations(visit, count) if all(a[0] <= b[0] for a, b in pairwise(way)))
        return any(all(bits >> 3 - step & 1 for step, (_, bits) in enumerate(way)) for way in ways)

    found = logtop.open(save("".join(lines)), pageview="status=200").funnel([f"page~^/{'.' * n}1" for n in range(4)])
    assert found["visits"].to_list() == [sum(reaches(visit, count) for visit in visits) for count in range(1, 5)]


@pytest.mark.parametrize(
    ("texts", "total", "over_ten"),
    [
        (["12,50", "99,90", "7", "1.000"], 1119.4, 3),
        (["12.50", "1,234.56", "7", "1,000"], 2254.06, 3),
        (["$1,234.50", "-$4", "1 000,25 €", "0.1, 0.2"], 2230.75, 2),
        (["1.000", "1 000", "not known"], 1001, 1),
    ],
)
def test_numbers_as_a_spreadsheet_writes_them(save, texts, total, over_ten):
    path = values(save, *map(json.dumps, texts))
    assert batch(path, "--measures", "sum(amount)")["totals"]["sum(amount)"] == total
    assert batch(path, "--where", "amount>10")["totals"]["pv"] == over_ten


def test_a_comma_that_may_mean_either_is_refused(save):
    assert (
        "may group or be decimal" in command("batch", values(save, '"1,234"', "7"), "--measures", "sum(amount)").stderr
    )
