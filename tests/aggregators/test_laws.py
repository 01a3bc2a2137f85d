"""One law for the whole catalog: any split of the rows, merged in any order, equals a plain count."""

import math
import re
from collections import defaultdict
from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from aggregators import exchange
from aggregators.catalog import DERIVATIONS, DIMENSIONS, MEASURES
from aggregators.dictionary import Vocabulary
from aggregators.query import Query, Table
from aggregators.reduction import Reduction, map_rows
from aggregators.rows import NUMBERS, Rows
from aggregators.sums import SumTooLarge

ROUTES = {"/a": "/a", "/u/1": "/u/:id", "/u/22": "/u/:id", "/s.css": "/s.css", None: None}
SITES = {"https://A.example/x": "a.example", "http://a.example:80/": "a.example", None: None}
STORED = [name for name, entry in DIMENSIONS.items() if not entry.derive and not entry.is_time]
KEYS = st.sampled_from(["a", "b", "9", "10", "é", None])
RECORD = st.fixed_dictionaries(
    dict.fromkeys(STORED, KEYS)
    | {
        "page": st.sampled_from(list(ROUTES)),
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
        return np.array(values, np.int64) if name in NUMBERS else pl.Series(values, dtype=pl.String)

    return Rows.of(vocabulary, len(records), {name: column(name) for name in (records[0] if records else ())})


def key_of(record, name):
    if DIMENSIONS[name].is_time:
        text = datetime.fromtimestamp(record["time"] + record["clock"], UTC).isoformat()
        return text[: {"minute": 16, "hour": 13, "day": 10}[name]] if record["time"] else None
    page = record["page"]
    derived = {
        "route": ROUTES[page],
        "static": page and str(page.endswith(".css")).lower(),
        "referrer_site": SITES[record["referrer"]],
    }
    return derived[name] if name in derived else record[name]


def figures_of(records):
    durations = sorted(record["duration_ms"] for record in records if record["duration_ms"] >= 0)
    percentiles = {"p50_ms": 50, "p95_ms": 95, "p99_ms": 99, "max_ms": 100}
    return {
        "pv": len(records),
        "uv": len({record["ip"] for record in records} - {None}),
        "errors": sum(record["status"] == "503" for record in records),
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


def whole_catalog(sort, top):
    return Query(
        tuple(MEASURES), tuple(Table(name, tuple(MEASURES), sort, top) for name in DIMENSIONS), chart_buckets=20
    )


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
QUERIES = st.builds(whole_catalog, st.sampled_from(["key", *MEASURES]), st.integers(0, 3))


@settings(max_examples=30)
@given(BLOCKS, QUERIES, st.randoms())
def test_any_split_merged_in_any_order(blocks, query, chance):
    vocabulary = Vocabulary(DERIVATIONS)
    partials = [map_rows(query.aggregators(), rows_of(vocabulary, block)) for block in blocks]
    while len(partials) > 1:
        left, right = (partials.pop(chance.randrange(len(partials))) for _ in range(2))
        partials.append({aggregator: aggregator.merge(left[aggregator], right[aggregator]) for aggregator in left})
    reduction = Reduction(vocabulary)
    reduction.merge(partials[0])
    assert_is_plain_count(reduction.snapshot(query), [record for block in blocks for record in block])


@settings(max_examples=20)
@given(BLOCKS, QUERIES)
def test_the_running_top_is_right_after_every_tick(blocks, query):
    reduction, seen = Reduction(Vocabulary(DERIVATIONS)), []
    for block in blocks:
        seen += block
        reduction.merge(map_rows(query.aggregators(), rows_of(reduction.vocabulary, block)))
        assert_is_plain_count(reduction.snapshot(query), seen)


@settings(max_examples=8)
@given(BLOCKS)
def test_states_travel_as_values(blocks):
    query = whole_catalog("uv", 0)
    by_visitor, whole = [Reduction(Vocabulary({})) for _ in range(2)], Reduction(Vocabulary({}))
    for block in blocks:
        mapper = Reduction(Vocabulary(DERIVATIONS))
        mapper.merge(map_rows(query.aggregators(), rows_of(mapper.vocabulary, block)))
        for bucket, aggregator, part in exchange.export(mapper, 2, sets_are_whole=False):
            exchange.absorb(by_visitor[bucket], aggregator, part)
    for share in by_visitor:
        for _, aggregator, part in exchange.export(share, 1, sets_are_whole=True):
            exchange.absorb(whole, aggregator, part)
    records, snapshot = [record for block in blocks for record in block], whole.snapshot(query)
    assert snapshot.totals == figures_of(records)
    assert [ranking.rows.to_dicts() for ranking in snapshot.rankings] == [
        plain_table(records, table)[0] for table in query.tables
    ]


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
