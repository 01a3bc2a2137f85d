"""A watch of a store alone shows what another process adds to it."""

import time
from collections import Counter
from contextlib import closing

import polars as pl
import pytest
from serving import lately
from storing import stored_pages
from support import append, batch, command, hit, stamp, traffic

from logtop.store.follower import StoreFollower
from logtop.store.store import Store


def test_each_new_request_comes_once_through_merges_and_a_prune(save, tmp_path, monkeypatch):
    monkeypatch.setattr("logtop.store.follower._POLL_SECONDS", 0)
    path, folder = save(traffic(0, 3) + hit() * 2), tmp_path / "store"
    batch(path, "--store", folder)
    seen = stored_pages(folder)
    with closing(store := Store(str(folder))):
        follower = StoreFollower(store, store.read().parts, 0)
        store.stop_reading()
        for turn in range(1, 30):
            append(path, traffic(turn * 100, [1, 9, 2][turn % 3]) + hit(time=stamp(1_709_650_000)))
            batch(path, "--store", folder)
            if turn % 4 == 0 or turn == 29:
                seen += Counter(page for part in follower.take()[0] for page in pl.read_parquet(part.data)["page"])
                store.stop_reading()
        assert seen == stored_pages(folder) and len(store.read().parts) < 20
        store.stop_reading()
        assert "removed 2 " in command("store", "prune", folder, "--until", "2024-03-05 11:00").stderr
        assert follower.take() == ([], 0)


@pytest.mark.thorough
def test_it_is_live_from_an_empty_store_on(save, serve, watch, tmp_path):
    path, folder = save(""), tmp_path / "store"
    serve(path, "--store", folder)
    watched = watch("--store", folder)
    for count in range(1, 13):
        append(path, lately(2) + "no request\n" * (count == 5))
        report = watched.reaches(2 * count)
    assert report["lines"]["rejected"] == 1


@pytest.mark.thorough
def test_a_store_that_nothing_writes_shows_no_drop(save, serve, tmp_path):
    now = int(time.time())
    path = save("".join(hit(f"/{n % 7}", time=stamp(now - 2400 + n // 10)) for n in range(20_000)))
    batch(path, "--store", tmp_path / "store")
    assert "Drop" not in serve("--store", tmp_path / "store").reaches(20_000).get("/")[1]
