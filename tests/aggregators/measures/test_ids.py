"""The dictionary and the bitmaps, against plain Python."""

import ipaddress
import random
from collections import defaultdict

import numpy as np
import polars as pl
import pytest

from aggregators.columns import dictionary
from aggregators.columns.addresses import in_networks
from aggregators.columns.dictionary import Dictionary
from aggregators.measures import distinct
from aggregators.measures.contract import BeyondSummary
from aggregators.measures.distinct import Distinct, VisitorSets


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
