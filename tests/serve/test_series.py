"""Which requests get labels of their own in the metrics."""

import random

import numpy as np
import polars as pl
import pytest

from aggregators.columns.dictionaries import Dictionaries
from aggregators.columns.rows import Rows
from logtop.serve.counters import RequestCounters


def scrape(series, pages=(), status="200"):
    """After these requests: the count for each status and page."""
    if pages:
        columns = {"page": pl.Series(pages), "status": pl.Series([status] * len(pages))}
        series.add(Rows.of(Dictionaries({}), len(pages), columns | {"bytes": np.ones(len(pages), np.int64)}))
    return {tuple(labels): sums[0] for labels, sums in series.sums()}


def test_common_statuses_begin_at_zero():
    assert scrape(RequestCounters(["status"]))["502",] == 0
    assert scrape(RequestCounters(["status", "page"]))["502", "other"] == 0


def test_a_busy_key_has_its_server_errors_at_zero_before_the_first():
    counts = scrape(RequestCounters(["status", "page"]), ["/cart"] * 20 + ["/rare"])
    assert counts["502", "/cart"] == 0 and ("502", "/rare") not in counts


def test_scanners_leave_room_for_a_busy_page():
    series = RequestCounters(["status", "page"])
    for repeats in (1, 10, 100):
        scrape(series, [f"/scan-{repeats}-{number}" for number in range(500)] * repeats, "404")
    assert scrape(series, ["/checkout"] * 5000)["200", "/checkout"] == 5000


def test_a_steady_page_earns_its_label_amid_a_scan():
    series = RequestCounters(["status", "page"])
    scrape(series, [f"/old-{number}" for number in range(6000)] * 3)
    for round in range(30):
        counts = scrape(series, [*(f"/scan-{round}-{number}" for number in range(2000)), "/checkout"])
    assert counts["200", "/checkout"] >= 15


@pytest.mark.thorough
def test_no_counter_falls_and_together_they_have_every_request():
    series, chance, before, total = RequestCounters(["status", "page"]), random.Random(1), {}, 0
    for _ in range(150):
        pages = [f"/{int(chance.paretovariate(0.5))}" for _ in range(chance.choice([3, 3000]))]
        after, total = scrape(series, pages, str(chance.randrange(100, 600))), total + len(pages)
        assert len(after) <= 500 and sum(after.values()) == total
        assert all(after[labels] >= count for labels, count in before.items())
        before = after
