"""Finds health checks, which every server behind a balancer logs alike, and which are therefore no sign of a copy."""

from functools import partial

import numpy as np
import polars as pl

from aggregators.columns.arrays import Ints, Mask
from aggregators.columns.rows import Rows
from logtop.enrich.crawlers import LONGEST_AGENT, PROBES

#: The checks of one site ask for at most so many pages, and each page from at most so many machines.
MOST_PAGES, MOST_CLIENTS = 4, 100
_NAMES = {"agent": PROBES, "page": r"/[_-]*(?:health|live|ready|ping|status|heartbeat|alive)[\w.-]{0,8}/?$"}
#: Of the pauses between one client's requests, this share must be within a second, or a tenth, of the usual one.
_STEADY_SHARE = 0.8


def health_checks(rows: Rows, logs: Ints) -> Mask:
    """Marks the rows that are health checks, by their agent or page, or because a client repeats them steadily.

    `logs` has the number of each row's log.
    """
    is_check = _matches(rows, "agent", _NAMES["agent"]) | _matches(rows, "page", _NAMES["page"])
    kind = ["log", "page", "ip", "agent"]
    requests = pl.DataFrame(
        {"log": logs, "time": rows.raw("time").astype(np.int64)}
        | {name: np.ascontiguousarray(rows.raw(name)) for name in kind[1:]}
    )
    may_be_check = ~is_check & ~_matches(rows, "method", "^(?:POST|PUT|PATCH|DELETE)$")
    repeated = requests.filter(may_be_check).filter(pl.len().over(kind) >= 3).sort(*kind, "time")
    paused = repeated.with_columns(pause=pl.when(pl.struct(kind).rle_id().diff() == 0).then(pl.col("time").diff()))
    usual = pl.col("pause").median().over(kind)
    paces = paused.with_columns(is_steady=(pl.col("pause") - usual).abs() <= pl.max_horizontal(1, usual / 10))
    steady = paces.group_by(kind).agg(pl.col("is_steady").mean(), pl.len()).filter(pl.col("is_steady") >= _STEADY_SHARE)
    pages = steady.group_by("log", "page").agg(clients=pl.len(), requests=pl.col("len").sum())
    pages = pages.filter(pl.col("clients") <= MOST_CLIENTS).sort("requests", "page", descending=True)
    checks = steady.join(pages.group_by("log").head(MOST_PAGES), ["log", "page"], "semi")
    is_check |= requests.join(checks, kind, "left", maintain_order="left")["len"].is_not_null().to_numpy()
    return is_check


def _matches(rows: Rows, name: str, pattern: str) -> Mask:
    marks: Mask = rows.dictionaries.per_key(name, "health check", partial(_contain, pattern))(rows.raw(name)) != 0
    return marks


def _contain(pattern: str, keys: pl.Series) -> Ints:
    return keys.str.head(LONGEST_AGENT).str.contains(f"(?i){pattern}").fill_null(False).cast(pl.Int8).to_numpy()
