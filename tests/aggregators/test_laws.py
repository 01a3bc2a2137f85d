"""One law for the whole catalog: any split of the rows, merged in any order, equals a plain count."""

import math
import random
import re
from collections import defaultdict
from datetime import UTC, datetime
from decimal import ROUND_HALF_UP, Decimal

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from aggregators import exchange
from aggregators.dictionary import Vocabulary
from aggregators.fields import DERIVATIONS, DIMENSIONS, FIELDS
from aggregators.measures import MEASURES
from aggregators.query import Query, Table
from aggregators.reduction import Reduction, map_rows
from aggregators.rows import Rows
from aggregators.sums import SumTooLarge

ROUTES = {"/a": "/a", "/u/1": "/u/:id", "/u/22": "/u/:id", "/s.css": "/s.css", None: None}
SITES = {"https://A.example/x": "a.example", "http://a.example:80/": "a.example", None: None}
NETWORKS = {"192.0.2.1": "192.0.2.0/24", "192.0.2.255": "192.0.2.0/24", "2001:DB8:0:6::7": "2001:db8::/48"}
STORED = [name for name in DIMENSIONS if name not in DERIVATIONS and not FIELDS[name].seconds]
KEYS = st.sampled_from(["a", "b", "9", "10", "é", None])
RECORD = st.fixed_dictionaries(
    dict.fromkeys(STORED, KEYS)
    | {
        "page": st.sampled_from(list(ROUTES)),
        "ip": KEYS | st.sampled_from([*NETWORKS, "192.0.2.256"]),
        "referrer": st.sampled_from(list(SITES)),
        "status": st.sampled_from(["200", "404", "503", None]),
        "time": st.just(0) | st.integers(1_700_000_000, 1_700_100_000),
        "clock": st.sampled_from([0, 19_800]),
        "duration_ms": st.integers(-1, 9),
        "count": st.integers(-5, 5),
        **dict.fromkeys(["bytes", "up", "down", "total"], st.sampled_from([0, 1, 3_000_000_000])),
    }
)


def rows_of(vocabulary, records):
    def column(name):
        values = [record[name] for record in records]
        return pl.Series(values, dtype=pl.String) if FIELDS[name].holds_keys else np.array(values, np.int64)

    return Rows.of(vocabulary, len(records), {name: column(name) for name in (records[0] if records else ())})


def key_of(record, name):
    if FIELDS[name].seconds:
        text = datetime.fromtimestamp(record["time"] + record["clock"], UTC).isoformat()
        return text[: {"minute": 16, "hour": 13, "day": 10}[name]] if record["time"] else None
    page = record["page"]
    derived = {
        "route": ROUTES[page],
        "static": page and str(page.endswith(".css")).lower(),
        "network": NETWORKS.get(record["ip"]),
        "referrer_site": SITES[record["referrer"]],
    }
    return derived[name] if name in derived else record[name]


def figures_of(records):
    durations = sorted(record["duration_ms"] for record in records if record["duration_ms"] >= 0)
    percentiles = {"p50_ms": 50, "p95_ms": 95, "p99_ms": 99, "max_ms": 100}
    errors = sum(record["status"] == "503" for record in records)
    share = Decimal(100 * errors) / len(records) if records else None
    return {
        "pv": len(records),
        "uv": len({record["ip"] for record in records} - {None}),
        "errors": errors,
        "error_pct": share and float(share.quantize(Decimal("0.01"), ROUND_HALF_UP)),
        **{name: sum(record[name] for record in records) for name in ("bytes", "up", "down", "total", "count")},
        **{
            name: durations[math.ceil(len(durations) * rank / 100) - 1] if durations else None
            for name, rank in percentiles.items()
        },
    }


def plain_table(records, table):
    groups = defaultdict(list)
    for record in records:
        groups[key_of(record, table.dimension)].append(record)

    def order(row):
        key, score = row["key"], 0 if table.sort == "key" else row[table.sort]
        return (
            (1 if score is None else -score),
            key is None,
            int(key) if key and re.fullmatch(r"\d+", key) else math.inf,
            key,
        )

    return sorted(({"key": key, **figures_of(group)} for key, group in groups.items()), key=order)[
        : table.top or None
    ], len(groups)


def whole_catalog(sort, top, dimensions=DIMENSIONS):
    tables = tuple(Table(name, tuple(MEASURES), sort, top) for name in dimensions)
    return Query(tuple(MEASURES), tables, chart_buckets=20)


def assert_is_plain_count(snapshot, records):
    assert snapshot.totals == figures_of(records)
    for ranking in snapshot.rankings:
        assert (ranking.rows.to_dicts(), ranking.key_count) == plain_table(records, ranking.table)
    times = [record["time"] for record in records if record["time"]]
    if times:
        chart = snapshot.chart
        assert (snapshot.span.first, snapshot.span.last) == (min(times), max(times))
        assert list(chart.requests) == np.bincount([(time - chart.start) // chart.step for time in times]).tolist()


BLOCKS = st.lists(st.lists(RECORD, max_size=8), min_size=1, max_size=5)
each_measure = pytest.mark.parametrize("sort", ["key", *MEASURES])


def drawn_blocks(seed):
    """Few keys and many ties, so that leaders change places from one block to the next."""
    chance = random.Random(seed)

    def record():
        return {
            "page": chance.choice(list(ROUTES)),
            "referrer": None,
            "ip": chance.choice("abcdefg"),
            "status": chance.choice(["200", "503"]),
            "time": 0,
            "clock": 0,
            "duration_ms": chance.choice([-1, chance.randrange(100)]),
            **{
                name: chance.randint(-5 if name == "count" else 0, 5)
                for name in ("bytes", "up", "down", "total", "count")
            },
        }

    return [[record() for _ in range(chance.randint(1, 3))] for _ in range(25)]


@each_measure
@settings(max_examples=3)
@given(BLOCKS, st.integers(0, 3), st.randoms())
def test_any_split_merged_in_any_order(sort, blocks, top, chance):
    vocabulary, query = Vocabulary(DERIVATIONS), whole_catalog(sort, top)
    partials = [map_rows(query.aggregators(), rows_of(vocabulary, block)) for block in blocks]
    while len(partials) > 1:
        left, right = (partials.pop(chance.randrange(len(partials))) for _ in range(2))
        partials.append({aggregator: aggregator.merge(left[aggregator], right[aggregator]) for aggregator in left})
    reduction = Reduction(vocabulary)
    reduction.merge(partials[0])
    assert_is_plain_count(reduction.snapshot(query), [record for block in blocks for record in block])


@each_measure
@pytest.mark.parametrize("seed", range(4))
def test_the_running_top_is_right_after_every_tick(sort, seed):
    reduction, seen, query = Reduction(Vocabulary(DERIVATIONS)), [], whole_catalog(sort, 1 + seed % 2, ("page", "ip"))
    for block in drawn_blocks(seed):
        seen += block
        reduction.merge(map_rows(query.aggregators(), rows_of(reduction.vocabulary, block)))
        assert_is_plain_count(reduction.snapshot(query), seen)


@each_measure
@settings(max_examples=2)
@given(BLOCKS)
def test_states_travel_as_values(sort, blocks):
    query = whole_catalog(sort, 0, ("page", "status", "day"))
    by_visitor, whole = [Reduction(Vocabulary({})) for _ in range(2)], Reduction(Vocabulary({}))
    for block in blocks:
        mapper = Reduction(Vocabulary(DERIVATIONS))
        mapper.merge(map_rows(query.aggregators(), rows_of(mapper.vocabulary, block)))
        for bucket, aggregator, part in exchange.export(mapper, 2, is_final=False):
            by_visitor[bucket].merge({aggregator: aggregator.from_frame(part, by_visitor[bucket].vocabulary)})
    for share in by_visitor:
        for _, aggregator, part in exchange.export(share, 1, is_final=True):
            whole.merge({aggregator: aggregator.from_frame(part, whole.vocabulary)})
    assert_is_plain_count(whole.snapshot(query), [record for block in blocks for record in block])


@pytest.mark.parametrize("keys", range(30, 36))
def test_one_visitor_on_as_many_keys_as_a_word_has_bits(keys):
    reduction, query = Reduction(Vocabulary({})), Query((), (Table("page", ("uv",), "uv"),))
    for number in range(keys):
        columns = {"page": pl.Series([f"/{number}"]), "ip": pl.Series(["a"])}
        reduction.merge(map_rows(query.aggregators(), Rows.of(reduction.vocabulary, 1, columns)))
    assert reduction.snapshot(query).rankings[0].rows["uv"].to_list() == [1] * keys


def test_large_sets_and_many_ties_stay_exact():
    chance, reduction = np.random.default_rng(1), Reduction(Vocabulary({}))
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
        reduction.merge(map_rows(query.aggregators(), Rows.of(reduction.vocabulary, size, columns)))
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
    reduction, query = Reduction(Vocabulary({})), Query(("count",))
    with pytest.raises(SumTooLarge):
        reduction.merge(map_rows(query.aggregators(), rows_of(reduction.vocabulary, [{"count": 5 * 10**18}] * 2)))
