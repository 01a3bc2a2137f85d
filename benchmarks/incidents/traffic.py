"""Traffic in which nothing is wrong, with all that can look as if something were."""

from pathlib import Path

import numpy as np
import polars as pl

from aggregators.columns.dictionaries import Dictionaries
from aggregators.columns.rows import Rows
from logtop.formats.detection.sample import Hints
from logtop.formats.reader import Reader
from logtop.parse.files import chunks_of
from logtop.parse.parser import Parser
from logtop.sources.listing import list_inputs

START = 1_740_000_000
_ROUTES = 40
_AGENTS = [f"Mozilla/5.0 Browser/{number}" for number in range(12)]


def _texts(prefix: str, numbers: np.ndarray) -> pl.Series:
    return prefix + pl.Series(numbers).cast(pl.String)


def made_up(chance: np.random.Generator) -> pl.DataFrame:
    """3 to 48 hours of visits that follow the sun, at 0.3 to 10 pages a second, with assets, broken links and a job."""
    length = int(np.exp(chance.uniform(np.log(3), np.log(48))) * 3600)
    rate = min(float(np.exp(chance.uniform(np.log(0.3), np.log(10)))), 150_000 / length)
    swing, phase = chance.uniform(0.2, 0.85), chance.uniform(0, 2 * np.pi)
    visits = chance.integers(-600, length, int(rate * length / 4 * (1 + swing)))
    visits = visits[
        chance.random(len(visits)) < (1 + swing * np.sin(visits * 2 * np.pi / 86_400 + phase)) / (1 + swing)
    ]
    sizes = np.minimum(chance.geometric(1 / 4, len(visits)) * chance.choice([1, 5], len(visits), p=[0.995, 0.005]), 40)
    visit = np.repeat(np.arange(len(visits)), sizes)
    time = visits[visit] + (chance.random(len(visit)) * sizes[visit] * chance.uniform(3, 30)).astype(int)
    route = np.minimum(chance.zipf(1.3, len(visit)) % 97, chance.geometric(0.08, len(visit))) % _ROUTES
    client = chance.integers(0, 200_000, len(visits))[visit]
    # Some routes are always slow or often refuse, some visitors are far away, and all is slower at the busiest hour.
    usual_ms = chance.lognormal(np.log(50), 0.9, _ROUTES)[route] * chance.lognormal(0, 0.2, len(visits))[visit]
    usual_ms *= 1 + 0.15 * np.sin(time * 2 * np.pi / 86_400 + phase)
    refusals = (chance.uniform(0, 0.03, _ROUTES) + 0.25 * (chance.random(_ROUTES) < 0.05))[route]
    refusals += 0.6 * (chance.random(len(visits)) < 0.005)[visit]
    fails = chance.random(len(visit)) < chance.choice([0, 0.0005, 0.002, 0.008])
    pages = pl.DataFrame(
        {
            "time": time,
            "page": _texts("/p", route) + _texts("/", np.where(route % 3 == 1, chance.integers(1, 900, len(visit)), 0)),
            "ip": _texts("10.", client // 65_536) + _texts(".", client // 256 % 256) + _texts(".", client % 256),
            "agent": pl.Series(_AGENTS).gather(np.minimum(chance.geometric(0.3, len(visits)), 11)[visit]),
            "status": np.select([fails, chance.random(len(visit)) < refusals], ["500", "404"], "200"),
            "duration_ms": (usual_ms * chance.lognormal(0, chance.uniform(0.35, 0.8), len(visit))).astype(int),
            "host": pl.Series(["www.example", "www.example", "m.example", "shop.example"]).gather(client % 4),
            "upstream_addr": _texts("10.9.0.", chance.integers(0, chance.choice([2, 3, 8]), len(visit))),
            "client_version": _texts("v", np.minimum(chance.geometric(0.4, len(visits)), 6)[visit]),
        }
    )
    assets = pages[np.repeat(np.flatnonzero(np.diff(visit, prepend=-1)), chance.integers(0, 8, len(visits)))]
    assets = assets.with_columns(page=pl.lit("/app.js"), status=pl.lit("200"), duration_ms=pl.lit(2, pl.Int64))
    runs = np.arange(chance.integers(0, 3600), length, 3600) if chance.random() < 0.4 else np.arange(0)
    job = pages[np.zeros(len(runs) * (size := int(100 + rate * 90)), int)].with_columns(
        time=np.repeat(runs, size) + chance.integers(0, 50, len(runs) * size),
        page=pl.lit("/feed"),
        status=pl.lit("200"),
    )
    every = pl.concat([pages, assets, job]).filter(pl.col("time").is_between(0, length - 1))
    return every.with_columns(pl.col("time") + START).sort("time")


def as_rows(log: pl.DataFrame, dictionaries: Dictionaries) -> Rows:
    encode = dictionaries.dictionary
    columns = {c.name: encode(c.name).encode(c) if c.dtype == pl.String else c.to_numpy() for c in log}
    return Rows.of(dictionaries, len(log), columns)


def real(path: Path) -> pl.DataFrame:
    """The requests of any log that logtop can read."""
    reader, dictionaries = Reader(Hints()), Dictionaries({})
    pieces = list(chunks_of(list_inputs([str(path)]).inputs[0], reader))
    rows: Rows = Parser(Hints(), lambda name: True).parse(pieces, dictionaries).rows
    texts = {name: rows.text(name) for name in ("page", "ip", "agent", "status")}
    return pl.DataFrame({"time": rows["time"].astype(np.int64), **texts}).filter(pl.col("time") > 0).sort("time")
