"""One law for the whole catalog: any split of the rows, merged in any order, equals a plain count."""

import math
import random
from collections import defaultdict
from datetime import UTC, datetime
from decimal import ROUND_HALF_UP, Decimal
from itertools import groupby

import numpy as np
import polars as pl
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from aggregators.columns.dictionaries import Dictionaries
from aggregators.columns.fields import DERIVATIONS, DIMENSIONS, FIELDS, MORE_COUNTS, NEIGHBOURS
from aggregators.columns.pairs import TooManyPairs, split_key
from aggregators.columns.rows import Rows
from aggregators.columns.visits import VisitRule, Visits
from aggregators.measures.catalog import MEASURES
from aggregators.measures.sums import SumTooLarge
from aggregators.query import exchange
from aggregators.query.having import Having
from aggregators.query.query import Query, Table
from aggregators.query.reduction import Reduction, map_rows

ROUTES = {"/a": "/a", "/u/1": "/u/:id", "/u/22": "/u/:id", "/s.css": "/s.css", None: None}
SITES = {"https://A.example/x": "a.example", "http://a.example:80/": "a.example", None: None}
NETWORKS = {"192.0.2.1": "192.0.2.0/24", "192.0.2.255": "192.0.2.0/24", "2001:DB8:0:6::7": "2001:db8::/48"}
FROM_ROWS = ("channel", "page_kind", "pageview", "entry_page", "exit_page", "returning", *NEIGHBOURS)
STORED = [name for name in DIMENSIONS if name not in (*DERIVATIONS, *FROM_ROWS) and not FIELDS[name].seconds]
PAIRS = ("page+status", "weekday+entry_page+key")
WEEKDAYS = ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"]
SUMS = ("bytes", "up", "down", "total", "count", *MORE_COUNTS)
KEYS = st.sampled_from(["a", "b", "9", "10", "é", "\0,", None])
RECORD = st.fixed_dictionaries(
    dict.fromkeys(STORED, KEYS)
    | {
        "page": st.sampled_from(list(ROUTES)),
        "ip": KEYS | st.sampled_from([*NETWORKS, "192.0.2.256"]),
        "referrer": st.sampled_from(list(SITES)),
        "status": st.sampled_from(["200", "404", "503", None]),
        "method": st.sampled_from(["GET", "GET", "POST", None]),
        "bot": st.sampled_from(["false", "false", "true", None]),
        "time": st.just(0) | st.integers(1_700_000_000, 1_700_100_000),
        "_millisecond": st.sampled_from([0, 7, 999]),
        "clock": st.sampled_from([0, 19_800]),
        "duration_ms": st.integers(-1, 9),
        **dict.fromkeys(["count", *MORE_COUNTS], st.integers(-5, 5)),
        **dict.fromkeys(["bytes", "up", "down", "total"], st.sampled_from([0, 1, 3_000_000_000])),
    }
)


def rows_of(dictionaries, records):
    def column(name):
        values = [record[name] for record in records]
        return pl.Series(values, dtype=pl.String) if FIELDS[name].holds_keys else np.array(values, np.int64)

    return Rows.of(dictionaries, len(records), {name: column(name) for name in (records[0] if records else ())})


def is_view(record):
    is_page = record["page"] and not record["page"].endswith(".css")
    is_fetched = record.get("method") in ("GET", None) and record["status"] in ("200", None)
    return bool(is_page and is_fetched and record.get("bot") != "true")


def visitor_of(record):
    return record["ip"] or ""


def with_visits(records):
    """Each page view gets its visit: the list of its page views, and whether it is the visitor's first."""
    records, visit = [{**record, "visit": None} for record in records], None
    views = (record for record in records if is_view(record) and record["ip"] and record["time"])
    for view in sorted(views, key=lambda view: (view["ip"], view["time"], view.get("_millisecond", 0), view["page"])):
        is_same_visitor = visit is not None and visit["views"][-1]["ip"] == view["ip"]
        if not is_same_visitor or view["time"] - visit["views"][-1]["time"] > 1800:
            visit = {"views": [], "returning": is_same_visitor}
        visit["views"].append(view)
        view["visit"] = visit
    return records


def key_of(record, name):
    when = datetime.fromtimestamp(record["time"] + record["clock"], UTC)
    if FIELDS[name].is_time:
        year, week, _ = when.isocalendar()
        calendar = {"week": f"{year}-W{week:02}", "weekday": WEEKDAYS[when.weekday()], "hour_of_day": f"{when:%H}"}
        calendar["quarter"] = f"{when.year}-Q{(when.month + 2) // 3}"
        lengths = {"minute": 16, "hour": 13, "day": 10, "month": 7, "year": 4}
        return (calendar.get(name) or when.isoformat()[: lengths[name]]) if record["time"] else None
    page, visit = record["page"], record["visit"]
    derived = {
        "route": ROUTES[page],
        "section": page and "/" + page.split("/")[1],
        "static": page and str(page.endswith(".css")).lower(),
        "page_kind": page and ("asset" if page.endswith(".css") else "page"),
        "network": NETWORKS.get(record["ip"]),
        "status_class": record["status"] and record["status"][0] + "xx",
        "referrer_site": SITES[record["referrer"]],
        "channel": "link" if record["referrer"] else "direct",
        "pageview": str(is_view(record)).lower(),
        "entry_page": visit and visit["views"][0]["page"],
        "exit_page": visit and visit["views"][-1]["page"],
        "returning": visit and str(visit["returning"]).lower(),
    }
    return derived[name] if name in derived else record[name]


def rounded(amount, count, unit):
    return float((Decimal(amount) / count).quantize(Decimal(unit), ROUND_HALF_UP)) if count else None


def figures_of(records):
    durations = sorted(record["duration_ms"] for record in records if record["duration_ms"] >= 0)
    percentiles = {"p50_ms": 50, "p95_ms": 95, "p99_ms": 99, "max_ms": 100}
    errors = sum(record["status"] == "503" for record in records)
    visits = list({id(record["visit"]): record["visit"]["views"] for record in records if record["visit"]}.values())
    bounces = sum(len(views) == 1 for views in visits)
    return {
        "pv": len(records),
        "uv": len({record["ip"] for record in records} - {None}),
        "errors": errors,
        "error_pct": rounded(100 * errors, len(records), "0.01"),
        "views": sum(map(is_view, records)),
        "viewers": len({record["ip"] for record in records if is_view(record)} - {None}),
        "visits": len(visits),
        "bounces": bounces,
        "bounce_pct": rounded(100 * bounces, len(visits), "0.01"),
        "visit_s": rounded(sum(views[-1]["time"] - views[0]["time"] for views in visits), len(visits), "1"),
        **{name: sum(record[name] for record in records) for name in SUMS},
        **{
            name: durations[math.ceil(len(durations) * rank / 100) - 1]
            if durations and (len(durations) >= min(20, len(records) / 10) or rank == 100)
            else None
            for name, rank in percentiles.items()
        },
    }


def plain_table(records, table):
    groups, names = defaultdict(list), table.dimension.split("+")
    for record in records:
        groups[tuple(key_of(record, name) for name in names)].append(record)

    def place(key):
        number = WEEKDAYS.index(key) if key in WEEKDAYS else int(key) if key and key.isdecimal() else math.inf
        return key is None, number, key

    def order(row):
        places, score = list(map(place, row["key"])), 0 if table.sort == "key" else row[table.sort]
        return places[: table.has_per], (math.inf if score is None else -score), places

    rows = sorted(({"key": list(key), **figures_of(group)} for key, group in groups.items()), key=order)
    rows = [row for row in rows if all(row[test.measure] >= int(test.limit) for test in table.having)]
    parts = groupby(rows, lambda row: row["key"][: table.has_per])
    shown = [row for _, part in parts for row in list(part)[: table.top or None]]
    return [{name: row[name] for name in ("key", *table.measures)} for row in shown], len(rows)


def whole_catalog(sort, top, dimensions, measures=tuple(MEASURES)):
    tables = [Table(name, measures, sort, top) for name in dimensions]
    tables.append(Table("status+ip", measures, sort, top, has_per=True))
    tables.append(Table("route", measures, sort, top, having=(Having("uv", ">=", "2"),)))
    return Query(measures, tuple(tables), chart_buckets=20)


def some_dimensions(sort):
    """Every dimension is sorted by key, and by a fifth of the measures."""
    every = (*(name for name in DIMENSIONS if name not in NEIGHBOURS), *PAIRS)
    return every if sort == "key" else every[list(MEASURES).index(sort) % 5 :: 5]


def with_visits_of(blocks, dictionaries):
    rule = VisitRule().serving(["entry_page", "exit_page"])
    dictionaries.visits = Visits.joined(
        [Visits.of(rows_of(dictionaries, block), rule) for block in blocks], dictionaries
    )
    return dictionaries


def assert_is_plain_count(snapshot, records):
    records = with_visits(records)
    assert snapshot.totals.items() <= figures_of(records).items()
    for ranking in snapshot.rankings:
        rows = [row | {"key": split_key(row["key"], ranking.table.dimension)} for row in ranking.rows.to_dicts()]
        assert (rows, ranking.key_count) == plain_table(records, ranking.table)
    times = [record["time"] for record in records if record["time"]]
    if times:
        chart = snapshot.chart
        assert (snapshot.span.first, snapshot.span.last) == (min(times), max(times))
        assert list(chart.requests) == np.bincount([(time - chart.start) // chart.step for time in times]).tolist()


BLOCKS = st.lists(st.lists(RECORD, max_size=8), min_size=1, max_size=5)
each_measure = pytest.mark.parametrize("sort", ["key", *(name for name in MEASURES if name not in MORE_COUNTS[1:])])


def drawn_blocks(seed, times=(0,)):
    """Few keys and many ties, so that leaders change places from one block to the next."""
    chance = random.Random(seed)

    def record():
        return {
            "page": chance.choice(list(ROUTES)),
            "referrer": None,
            "ip": chance.choice("abcdefg"),
            "status": chance.choice(["200", "503"]),
            "time": chance.choice(times),
            "clock": 0,
            "duration_ms": chance.choice([-1, chance.randrange(100)]),
            **{name: chance.randint(-5 if name == "count" else 0, 5) for name in SUMS},
        }

    return [[record() for _ in range(chance.randint(1, 3))] for _ in range(25)]


def assert_merges_to_plain_count(sort, blocks, top, chance):
    dictionaries, query = (
        with_visits_of(blocks, Dictionaries(DERIVATIONS)),
        whole_catalog(sort, top, some_dimensions(sort)),
    )
    partials = [map_rows(query.aggregators(), rows_of(dictionaries, block)) for block in blocks]
    while len(partials) > 1:
        left, right = (partials.pop(chance.randrange(len(partials))) for _ in range(2))
        partials.append({aggregator: aggregator.merge(left[aggregator], right[aggregator]) for aggregator in left})
    reduction = Reduction(dictionaries)
    reduction.merge(partials[0])
    assert_is_plain_count(reduction.snapshot(query), [record for block in blocks for record in block])


@pytest.mark.thorough
@each_measure
@settings(max_examples=60, phases=[Phase.generate])
@given(BLOCKS, st.integers(0, 3), st.randoms())
def test_any_split_merged_in_any_order(sort, blocks, top, chance):
    assert_merges_to_plain_count(sort, blocks, top, chance)


@pytest.mark.parametrize("sort", ["key", "uv", "p95_ms"])  # every measure is checked, whichever ranks
@settings(max_examples=3, phases=[Phase.generate])
@given(BLOCKS, st.integers(0, 3), st.randoms())
def test_a_few_splits_merged_in_any_order(sort, blocks, top, chance):
    assert_merges_to_plain_count(sort, blocks, top, chance)


@pytest.mark.quick_cases(3)
@each_measure
@pytest.mark.parametrize("seed", range(2))
def test_the_running_top_is_right_after_every_tick(sort, seed):
    reduction, seen, query = (
        Reduction(Dictionaries(DERIVATIONS)),
        [],
        whole_catalog(sort, 1 + seed % 2, ("page", "ip"), tuple({"pv", sort} - {"key"})),
    )
    for block in drawn_blocks(seed):
        seen += block
        reduction.merge(map_rows(query.aggregators(), rows_of(reduction.dictionaries, block)))
        assert_is_plain_count(reduction.snapshot(query), seen)


def assert_travels_as_values(sort, blocks):
    query = whole_catalog(sort, 0, ("page", "status", "day"))
    records = [record for block in blocks for record in block]
    # Only page views must stay with their visitor.
    blocks = [list(views) for _, views in groupby(sorted(filter(is_view, records), key=visitor_of), visitor_of)]
    blocks += [[record] for record in records if not is_view(record)]
    by_visitor, whole = [Reduction(Dictionaries({})) for _ in range(2)], Reduction(Dictionaries({}))
    for block in blocks:
        mapper = Reduction(with_visits_of([block], Dictionaries(DERIVATIONS)))
        mapper.merge(map_rows(query.aggregators(), rows_of(mapper.dictionaries, block)))
        for bucket, aggregator, part in exchange.export(mapper, 2, is_final=False):
            by_visitor[bucket].merge({aggregator: aggregator.from_frame(part, by_visitor[bucket].dictionaries)})
    for share in by_visitor:
        for _, aggregator, part in exchange.export(share, 1, is_final=True):
            whole.merge({aggregator: aggregator.from_frame(part, whole.dictionaries)})
    assert_is_plain_count(whole.snapshot(query), [record for block in blocks for record in block])


@pytest.mark.thorough
@pytest.mark.parametrize("sort", ["uv", "p95_ms"])  # every measure travels, whichever ranks
@settings(max_examples=4, phases=[Phase.generate])
@given(BLOCKS)
def test_states_travel_as_values(sort, blocks):
    assert_travels_as_values(sort, blocks)


def test_the_states_of_a_few_requests_travel_as_values():
    assert_travels_as_values("uv", drawn_blocks(0, times=[1_700_000_000])[:1])


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize("seed", range(12))
def test_visits_are_the_same_however_their_views_are_split(seed):
    """On times that are equal, exactly a gap apart, and a second more."""
    times = [1_700_000_000 + 900 * step + late for step in range(10) for late in (0, 0, 1)]
    blocks, sort = drawn_blocks(seed, times), ("visits", "bounces", "bounce_pct", "visit_s")[seed % 4]
    reduction = Reduction(with_visits_of(blocks, Dictionaries(DERIVATIONS)))
    query = whole_catalog(sort, seed % 3, ("page", "entry_page", "exit_page", "returning", "entry_page+exit_page"))
    for block in blocks:
        reduction.merge(map_rows(query.aggregators(), rows_of(reduction.dictionaries, block)))
    assert_is_plain_count(reduction.snapshot(query), [record for block in blocks for record in block])


def test_too_many_pairs_are_refused():
    rows = rows_of(Dictionaries({}, pair_memory=4000), [{"page": f"/{number}", "ip": "a"} for number in range(50)])
    with pytest.raises(TooManyPairs, match="--engine spark"):
        rows["page+ip"]


@pytest.mark.parametrize("keys", range(30, 36))
def test_one_visitor_on_as_many_keys_as_a_word_has_bits(keys):
    reduction, query = Reduction(Dictionaries({})), Query((), (Table("page", ("uv",), "uv"),))
    for number in range(keys):
        columns = {"page": pl.Series([f"/{number}"]), "ip": pl.Series(["a"])}
        reduction.merge(map_rows(query.aggregators(), Rows.of(reduction.dictionaries, 1, columns)))
    assert reduction.snapshot(query).rankings[0].rows["uv"].to_list() == [1] * keys


@pytest.mark.thorough
def test_large_sets_and_many_ties_stay_exact():
    chance, reduction = np.random.default_rng(1), Reduction(Dictionaries({}))
    query = Query(("pv", "uv"), (Table("page", ("pv", "uv", "p95_ms"), "uv", 50),))
    frames = []
    for size in (60, 700_000, 700_000, 90_000, 1000, 1000):
        frame = pl.DataFrame(
            {
                name: chance.integers(0, most, size)
                for name, most in (("page", 5000 if frames else 20), ("ip", 300), ("duration_ms", 900))
            }
        )
        frames.append(frame)
        columns = {
            "page": frame["page"].cast(str),
            "ip": frame["ip"].cast(str),
            "duration_ms": frame["duration_ms"].to_numpy(),
        }
        reduction.merge(map_rows(query.aggregators(), Rows.of(reduction.dictionaries, size, columns)))
        rows = reduction.snapshot(query).rankings[0].rows if size < 700_000 else None
    p95 = pl.col("duration_ms").sort().get((pl.len() * 95 + 99) // 100 - 1)
    expected = (
        pl.concat(frames)
        .group_by("page")
        .agg(pl.len(), pl.col("ip").n_unique(), p95)
        .sort("ip", "page", descending=[True, False])
    )
    assert rows.rows() == [(str(page), *figures) for page, *figures in expected.head(50).rows()]


def test_a_sum_past_64_bits_is_refused():
    reduction, query = Reduction(Dictionaries({})), Query(("count",))
    with pytest.raises(SumTooLarge):
        reduction.merge(map_rows(query.aggregators(), rows_of(reduction.dictionaries, [{"count": 5 * 10**18}] * 2)))
