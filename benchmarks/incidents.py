"""How often "what changed" finds a planted incident, and how often it cries wolf."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from aggregators.changes import Finding, find_changes
from aggregators.dictionary import Vocabulary
from aggregators.fields import DERIVATIONS
from aggregators.rows import Rows
from aggregators.schema import Schema
from aggregators.selection import Selection
from aggregators.spans import Span

KINDS = ("5xx", "surge", "drop", "4xx", "slow")
_START = 1_740_000_000
_BAD_PAGE, _BAD_CLIENT = 2, 999_999


@dataclass(frozen=True)
class Trial:
    start: int
    findings: list[Finding]

    def is_hit(self, kind: str) -> bool:
        """The right kind, within three minutes of its start, blamed on the right key."""
        culprit = {"5xx": f"/p{_BAD_PAGE}", "slow": f"/p{_BAD_PAGE}", "drop": None}.get(kind, str(_BAD_CLIENT))
        return any(
            finding.kind == kind
            and abs(finding.start - self.start) <= 180
            and culprit in (None, *(cause.key for cause in finding.causes[:1]))
            for finding in self.findings
        )


def trial(kind: str | None, seed: int) -> Trial:
    """Half a day or more of visits that follow the sun, at 0.3 to 3 requests a second, each a burst of requests."""
    chance = np.random.default_rng(seed)
    length, rate = int(chance.integers(12, 37)) * 3600, float(np.exp(chance.uniform(np.log(0.3), np.log(3))))
    visits = chance.integers(0, length, int(rate * length / 4 * 1.6))
    visits = visits[chance.random(len(visits)) < (1 + 0.6 * np.sin(visits * 2 * np.pi / 86_400 + seed)) / 1.6]
    sizes = chance.geometric(1 / 4, len(visits))
    time = np.minimum(length - 1, np.repeat(visits, sizes) + chance.integers(0, 20, sizes.sum()))
    ip = np.repeat(chance.zipf(1.2, len(visits)) % 5000 * 7 + chance.integers(0, 200, len(visits)), sizes)
    page = np.minimum(chance.geometric(0.2, len(time)), 60)
    status = chance.choice([200, 404, 500], len(time), p=[0.966, 0.03, 0.004])
    duration = chance.lognormal(np.log(40), 0.8, len(time)).astype(np.int64)

    start = int(chance.integers(2 * 3600, length - 1800))
    end = start + int(chance.integers(300, 1800))
    during = (time >= start) & (time < end)
    if kind == "5xx":
        status[during & (page == _BAD_PAGE) & (chance.random(len(time)) < chance.uniform(0.5, 1))] = 502
    elif kind == "slow":
        duration[during & (page == _BAD_PAGE)] *= 30
    elif kind == "drop":
        kept = ~during | (chance.random(len(time)) < chance.uniform(0, 0.1))
        time, ip, page, status, duration = (column[kept] for column in (time, ip, page, status, duration))
    elif kind:
        count = int(during.sum() * (chance.uniform(2, 8) if kind == "surge" else chance.uniform(0.3, 0.7)))
        added: tuple[Any, ...] = (
            chance.integers(start, end, count),
            _BAD_CLIENT,
            chance.integers(1, 60, count),
            200 if kind == "surge" else 404,
            40,
        )
        time, ip, page, status, duration = (
            np.concatenate([column, np.broadcast_to(more, count)])
            for column, more in zip((time, ip, page, status, duration), added, strict=True)
        )

    vocabulary = Vocabulary(DERIVATIONS)
    texts = {
        "ip": pl.Series(ip).cast(str),
        "page": "/p" + pl.Series(page).cast(str),
        "status": pl.Series(status).cast(str),
    }
    columns = {name: vocabulary.dictionary(name).encode(text) for name, text in texts.items()}
    rows = Rows.of(vocabulary, len(time), {**columns, "time": time + _START, "duration_ms": duration})
    schema = Schema.of({"pv", *rows.names}, DERIVATIONS, ())
    span = Span(_START, _START + length - 1, 0)
    return Trial(
        _START + start, find_changes(lambda selection: [selection.apply(rows)], Selection(), span, schema, vocabulary)
    )


def measure() -> Iterator[tuple[str, str]]:
    """On other seeds than those that the rules were tuned and are tested with."""
    for kind in KINDS:
        yield f"planted {kind}, found", f"{sum(trial(kind, 10_000 + n).is_hit(kind) for n in range(100))} of 100"
    yield "steady, false alarms", f"{sum(bool(trial(None, 10_000 + n).findings) for n in range(300))} of 300"
