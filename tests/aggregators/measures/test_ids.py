"""The dictionary, the bitmaps and the percentiles, against plain Python."""

import ipaddress
import random
from collections import defaultdict

import numpy as np
import polars as pl
import pytest

from aggregators.columns import dictionary
from aggregators.columns.addresses import in_networks
from aggregators.columns.dictionaries import Dictionaries
from aggregators.columns.dictionary import Dictionary
from aggregators.columns.rows import Rows
from aggregators.measures import distinct, quantiles
from aggregators.measures.contract import BeyondSummary
from aggregators.measures.distinct import Distinct, VisitorSets
from aggregators.measures.quantiles import PERCENTS, Quantiles
from aggregators.query import ranking
from aggregators.query.query import Table


@pytest.mark.parametrize("secret", [0, 1 << 62, None], ids=["one hash", "few slots", "real hashes"])
def test_the_text_decides_whatever_the_hash(secret, monkeypatch):
    chance, known = random.Random(1), {None: 0}
    if secret is not None:
        monkeypatch.setattr(dictionary.secrets, "randbits", lambda count: secret)
    keys = [
        None,
        "",
        *(f"{'long enough not to be inline ' * (n % 2)}{n}" for n in range(3000)),
    ]
    book = Dictionary()
    for turn in range(12):
        if turn == 6:
            saved, book = book.saved(), Dictionary()
            book.restore(saved)
        some = chance.choices(keys, k=len(keys) // 4)
        ids = book.encode(pl.Series(some, dtype=pl.String))
        assert [known.setdefault(key, id) for key, id in zip(some, ids.tolist(), strict=True)] == ids.tolist()
        assert book.decode(ids).to_list() == some
    assert sorted(known.values()) == list(range(len(known)))


@pytest.mark.parametrize("seed", range(40))
def test_any_keys_at_any_time_have_their_own_visitors(seed, monkeypatch):
    chance = np.random.default_rng(seed)
    for module, name, values in (
        (distinct, "_LEAST_FOR_BITMAPS", [1, 300]),
        (distinct, "_MOST_WAITING", [400, 10**6]),
        (distinct, "_MOST_KEYS", [8, 100]),
    ):
        monkeypatch.setattr(module, name, int(chance.choice(values)))
    state, seen, counter, answers = VisitorSets(), defaultdict(set), Distinct("page"), 0
    for turn in range(30):
        keys, visitors = (chance.integers(0, most, 90, np.uint32) for most in (3 + turn, 20 + 9 * turn))
        for key, visitor in zip(keys.tolist(), visitors.tolist(), strict=True):
            seen[key] |= {visitor} - {0}
        state = counter.merge(state, VisitorSets.of(keys, visitors))
        asked = chance.permutation(6 if chance.random() < 0.7 else 40)[:4]
        try:
            assert counter.result(state, asked).tolist() == [len(seen[key]) for key in asked]
            answers += 1
            if turn == 20:
                state = counter.of_summary(counter.summary(state, np.arange(6), np.array(list(seen))))
        except BeyondSummary:
            assert turn >= 20
    assert answers > 20


@pytest.mark.parametrize("length", [0, 1, 7, 8, 12, 24, 30, 32])
def test_a_network_holds_what_the_standard_library_says(length):
    chance = random.Random(length)
    addresses = [".".join(chance.choice(["1", "10", "11", "100"]) for _ in range(4)) for _ in range(1000)]
    network = ipaddress.ip_network(f"10.1.100.10/{length}", strict=False)
    expected = [ipaddress.ip_address(address) in network for address in addresses]
    others = [None, "10.example", "10.1.100.10.1", "::1"]
    assert in_networks(pl.Series([*addresses, *others]), [network]).to_list() == expected + [False] * len(others)


def test_rows_that_share_their_texts_get_the_same_ids():
    keys = pl.Series([None, "short", "a text that is long enough", "a text that is long enough too"])
    # The third is also the start of the fourth, at the same address.
    keys = pl.concat([keys, keys[3:].str.head(26)])
    places = np.random.default_rng(1).integers(0, 5, 50_000)
    book = Dictionary()
    book.encode(pl.Series(list(map(str, range(20)))))
    assert book.decode(ids := book.encode(keys.gather(places))).to_list() == keys.gather(places).to_list()
    assert len(set(ids.tolist())) == 4


@pytest.mark.parametrize("seed", range(12))
def test_any_keys_at_any_time_have_their_own_percentiles(seed, monkeypatch):
    chance = np.random.default_rng(seed)
    for name, values in {
        "_LEAST_WAITING": [1, 60],
        "_MOST_WAITING": [500, 10**6],
        "_LONGEST_IN_TABLE": [0, 30],
        "_MOST_KEYS": [3, 2048],
        "_MOST_TOUCHED": [12, 100],
    }.items():
        monkeypatch.setattr(quantiles, name, int(chance.choice(values)))
    counter, dictionaries, seen = Quantiles("page"), Dictionaries({}), defaultdict(list)
    state = counter.empty()
    for turn in range(30):
        height = int(chance.integers(1, 120))
        keys, durations = (
            chance.integers(0, 3 + turn, height, np.uint32),
            chance.integers(-1, 10 ** chance.integers(1, 7), height),
        )
        for key, duration in zip(keys.tolist(), durations.tolist(), strict=True):
            seen[key] += [duration] * (duration >= 0)
        state = counter.merge(
            state, counter.map(Rows.of(dictionaries, height, {"page": keys, "duration_ms": durations}))
        )
        asked = chance.permutation(6 if chance.random() < 0.7 else 40)[: chance.integers(3, 7)]
        for key, row in zip(asked.tolist(), counter.result(state, asked).tolist(), strict=True):
            own = sorted(seen[key])
            assert row == [*(own[-(-len(own) * percent // 100) - 1] if own else 0 for percent in PERCENTS), len(own)]


def test_many_tied_keys_are_ranked_as_a_few_are(monkeypatch):
    monkeypatch.setattr(ranking, "_MOST_DECODED", 50)
    book, keys = Dictionary(), [f"/{number * 7919 % 1000}" for number in range(1000)]
    scores = np.array([2 if key in ("/900", "/5") else 1 for key in keys])
    ids = ranking.leading(book.encode(pl.Series(keys)), scores, book, Table("page", ("pv",), "pv", 5))
    assert book.decode(ids).to_list() == ["/5", "/900", "/0", "/1", "/10"]
