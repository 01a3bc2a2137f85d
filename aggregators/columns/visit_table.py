"""The table of visits, in which each request looks up its own."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
import polars as pl

from aggregators.columns.arrays import Ints, as_uint32, distinct, extent, run_starts
from aggregators.columns.dictionary import UNKNOWN, Dictionary
from logtop.native.library import call

#: `entry.F`, `exit.F` and `first.F` are the field F of a visit's first or last page view, or of its visitor's first.
ENTRY, EXIT, FIRST = "entry", "exit", "first"


def split_attribute(name: str) -> tuple[str, str]:
    """Splits a name such as `entry.channel` into its two words. For any other name, the first is empty."""
    which, _, field = name.partition(".")
    return (which, field) if field and which in (ENTRY, EXIT, FIRST) and "+" not in name else ("", name)


@dataclass(frozen=True, eq=False)
class Paths:
    """Every page view, so that each can find the one before it and the one after it."""

    #: The columns are `visitor`, `time` in milliseconds, `page`, and `row`, a number that no other page view has.
    views: pl.DataFrame
    gap: int
    pages: Dictionary

    def after(self, earlier: "Paths | None") -> "Paths":
        """Joins these page views to some others."""
        return Paths(pl.concat([earlier.views, self.views]), self.gap, self.pages) if earlier else self

    def neighbours(self, name: str, rows: Ints) -> Ints:
        """Gives the `next_page` or the `previous_page` of the requests with these row numbers."""
        known, pages = self._by_row["row"], self._by_row[name]
        if not len(known):
            return np.zeros(len(rows), np.uint32)
        places = np.minimum(known.searchsorted(rows), len(known) - 1)
        return np.where(known[places] == rows, pages[places], UNKNOWN)

    @cached_property
    def _by_row(self) -> dict[str, Ints]:
        ids, ranks = distinct(pages := self.views["page"].to_numpy()), np.zeros(extent(pages), np.uint32)
        ranks[ids] = self.pages.decode(ids).rank("ordinal").fill_null(0).to_numpy()
        views = self.views.with_columns(rank=ranks[pages]).sort("visitor", "time", "rank", "row")
        goes_on = (pl.col("visitor").diff() == 0) & ((pl.col("time") // 1000).diff() <= self.gap)
        found = views.select(
            "row",
            previous_page=pl.when(goes_on).then(pl.col("page").shift(1)).otherwise(UNKNOWN),
            next_page=pl.when(goes_on.shift(-1)).then(pl.col("page").shift(-1)).otherwise(UNKNOWN),
        )
        return {column.name: column.to_numpy() for column in found.sort("row")}


class VisitLookup(Protocol):
    """Finds the visit of a request, and what is known of a visit. A visit goes by its number, and 0 stands for none."""

    @property
    def paths(self) -> Paths | None:
        """Every page view, if some field needs them."""

    @property
    def closed_before(self) -> int:
        """A visit that ended before this time is not expected to change."""

    def numbers_of(self, visitors: Ints, times: Ints, milliseconds: Ints) -> Ints:
        """Finds the visit of each request: that of its visitor's latest page view, if that is within the gap."""

    def first_numbers(self, visitors: Ints) -> Ints:
        """Finds the first visit of each visitor."""

    def at(self, name: str, numbers: Ints) -> Ints:
        """Gives one of the `VisitTable.facts` of these visits, and 0 where there is no visit."""


@dataclass(frozen=True, eq=False)
class VisitTable:
    """A `VisitLookup` with one row for each visit, sorted by visitor and then by time."""

    visitors: Ints
    starts: Ints
    ends: Ints
    #: The milliseconds of the start and of the end.
    start_ms: Ints
    end_ms: Ints
    views: Ints
    #: A visit keeps its number as it grows, and no other visit has it. 0 stands for one that has none yet.
    numbers: Ints
    #: The fields of the first and the last page view that were asked for, under names such as `entry.page`.
    attributes: Mapping[str, Ints]
    #: The longest pause within a visit, in seconds.
    gap: int
    paths: Paths | None = None
    closed_before: int = 0
    #: If this is how some visits were before or after new page views came, the numbers of those that they changed.
    changed: Ints | None = None

    def numbers_of(self, visitors: Ints, times: Ints, milliseconds: Ints) -> Ints:
        """Finds the visit of each request: that of its visitor's latest page view, if that is within the gap."""
        # A search among one visitor's visits takes few steps, where one among all visits would take twenty.
        found, *rows = map(as_uint32, (*self._ranges_of(visitors), times, milliseconds))
        columns = (
            *map(as_uint32, (self.starts, self.ends, self.numbers)),
            np.ascontiguousarray(self.start_ms, np.uint16),
        )
        call("find_visits", *columns, self.gap, found, *rows, len(found))
        return found

    def first_numbers(self, visitors: Ints) -> Ints:
        """Finds the first visit of each visitor."""
        low, high = self._ranges_of(visitors)
        found, is_known = np.zeros(len(visitors), np.uint32), high > low
        found[is_known] = self.numbers[low[is_known]]
        return found

    def facts(self) -> dict[str, Ints]:
        """Gives the attributes of each visit, its `end`, `seconds` and `views`, and whether it is `returning`.

        The last is 1 for a visitor's first visit, and 2 for a later one.
        """
        lengths = {"end": self.ends, "seconds": self.ends - self.starts, "views": self.views}
        return {**self.attributes, **lengths, "returning": np.uint8(2) - run_starts(self.visitors)}

    def at(self, name: str, numbers: Ints) -> Ints:
        """Gives one of the `facts` of these visits, and 0 where there is no visit."""
        ordered, facts = self._by_number
        return facts[name].take(numbers if ordered is None else ordered.searchsorted(numbers))

    def _ranges_of(self, visitors: Ints) -> tuple[Ints, Ints]:
        """Gives the index of each visitor's first visit, and the index after its last."""
        if 16 * max(len(self.visitors), len(visitors)) < extent(self.visitors[-1:]):  # a few visitors among many
            return self.visitors.searchsorted(visitors), self.visitors.searchsorted(visitors, "right")
        visitors, firsts = visitors.astype(np.intp), self._firsts
        return firsts.take(visitors, mode="clip"), firsts[1:].take(visitors, mode="clip")

    @cached_property
    def _firsts(self) -> Ints:
        """The index of each visitor's first visit."""
        return np.append(0, np.cumsum(np.bincount(self.visitors, minlength=1))).astype(np.int32)

    @cached_property
    def _by_number(self) -> tuple[Ints | None, dict[str, Ints]]:
        """The numbers in order, unless they are simply those from 0 up; and the facts in that order."""
        ordered = None if extent(self.numbers) <= len(self.numbers) + 1 else np.append(0, np.sort(self.numbers))
        places = self.numbers if ordered is None else ordered.searchsorted(self.numbers)
        facts = {}
        for name, column in self.facts().items():
            facts[name] = np.zeros(len(column) + 1, np.min_scalar_type(extent(column)))
            facts[name][places] = column
        return ordered, facts
