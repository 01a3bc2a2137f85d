"""Whether two sets of requests come from the same log, or from two servers that log a few things alike."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from logtop.duplicates.health_checks import MOST_CLIENTS, MOST_PAGES
from logtop.duplicates.matching import IS_CHECK, repeats_in

_NEARLY_ALL = 0.9
_CLIENT, _TARGET = ("ip", "forwarded", "agent", "phone"), ("page", "query", "key", "word")


@dataclass(frozen=True)
class Evidence:
    """How far some requests are found among others, over the span of time that both cover.

    It counts kinds of request, where a kind is one client asking for one thing. A request that is repeated all day
    thus weighs no more than one that was made once.
    """

    kinds: int = 0
    #: How many kinds could be judged, and how many of those were found. A kind may be found in part.
    judged: int = 0
    found: float = 0
    #: Of the requests that were found: how many different pages and seconds they have.
    pages: int = 0
    seconds: int = 0

    @property
    def missing(self) -> float:
        """How many of the kinds that could be judged were not found."""
        return self.judged - self.found

    @property
    def agrees(self) -> bool:
        """Whether nearly all were found."""
        return self.found >= _NEARLY_ALL * self.judged > 0 and 10 * self.judged >= self.kinds

    @property
    def is_sure(self) -> bool:
        """Whether they agree, and are too varied to be health checks that have not yet been seen to repeat."""
        return self.agrees and (self.pages > MOST_PAGES or self.found > MOST_CLIENTS)

    @property
    def is_likely(self) -> bool:
        """Whether they agree in enough to suggest a copy: at least three kinds of request, for more than one page."""
        return self.is_sure or (self.agrees and self.found >= 3 and self.pages > 1)


def weigh(ours: pl.DataFrame, theirs: pl.DataFrame, *, with_health_checks: bool = False) -> Evidence:
    """Looks for our requests among theirs. Both frames must have all that their logs have in the same seconds."""
    if not len(theirs):
        return Evidence()
    numbers, counts = repeats_in(ours, theirs)
    times, repeats, places = ours["time"].to_numpy(), np.bincount(numbers)[numbers], np.arange(len(ours))
    matches = np.flatnonzero(counts) if counts.any() else places
    first, last = theirs["time"].to_numpy().min(), theirs["time"].to_numpy().max()
    # Their span may begin and end in the midst of a second, and so may ours.
    is_in_span = ((times > first) | ((times == first) & (places >= matches[0]))) & (
        (times < last) | ((times == last) & (places <= matches[-1]))
    )
    is_cut_off = (repeats < counts) & ((times == times.min()) | (times == times.max()))
    # On busy servers a common request comes every second. Only in a copy does it come just as often.
    is_found = (counts > 0) & (repeats % np.maximum(counts, 1) == 0)
    requests = ours.with_columns(is_found=pl.Series(is_found), is_judged=pl.Series(~is_cut_off))
    requests = requests.filter(is_in_span if with_health_checks else is_in_span & ~ours[IS_CHECK].to_numpy())
    shares = requests.group_by(_kind(ours)).agg(share=pl.col("is_found").filter("is_judged").mean())["share"]
    found = requests.filter("is_found")
    pages = found.n_unique(_target(ours))
    return Evidence(len(shares), shares.count(), float(shares.sum()), pages, found["time"].n_unique())


def with_checks_of(ours: pl.DataFrame, theirs: pl.DataFrame) -> pl.DataFrame:
    """Marks as health checks those of their requests that are of a kind that we have found to be."""
    fields = [name for name in ("ip", "agent", "page") if name in ours and name in theirs]
    if not fields or not ours[IS_CHECK].any():
        return theirs.with_columns(pl.lit(False).alias(IS_CHECK))
    checks = ours.filter(IS_CHECK).select(*fields, IS_CHECK).unique()
    marked = theirs.join(checks, fields, "left", nulls_equal=True, maintain_order="left")
    return marked.with_columns(pl.col(IS_CHECK).fill_null(False))


def _kind(requests: pl.DataFrame) -> list[str]:
    return ["file", *(name for name in (*_CLIENT, *_TARGET) if name in requests)]


def _target(requests: pl.DataFrame) -> list[str]:
    return ["file", *(name for name in _TARGET if name in requests and name != "query")]
