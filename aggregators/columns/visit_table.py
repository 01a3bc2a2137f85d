"""The table of visits, in which each request looks up its own."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from aggregators.columns.arrays import Ints, Mask, distinct, extent, narrowed, run_starts
from aggregators.columns.dictionary import UNKNOWN, Dictionary
from logtop.native.arrow import numbers
from logtop.native.library import call

#: `entry.F`, `exit.F` and `first.F` are the field F of a visit's first or last page view, or of its visitor's first.
ENTRY, EXIT, FIRST = "entry", "exit", "first"
#: The states of a visit. A closed one is not expected to change.
OPEN, CLOSED, CLOSED_BOUNCE = range(3)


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


@dataclass(frozen=True, eq=False)
class VisitTable:
    """One row for each visit, sorted by visitor and then by time. A visit's *place* is its index plus 1."""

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
    #: A visit that ended before this time is not expected to change.
    closed_before: int = 0

    def ranges_of(self, visitors: Ints) -> tuple[Ints, Ints]:
        """Gives the index of each visitor's first visit, and the index after its last."""
        if 16 * len(self.visitors) < extent(self.visitors[-1:]):  # a few visitors among many
            return self.visitors.searchsorted(visitors), self.visitors.searchsorted(visitors, "right")
        visitors, firsts = visitors.astype(np.intp), self._firsts
        return firsts.take(visitors, mode="clip"), firsts[1:].take(visitors, mode="clip")

    def places_of(self, visitors: Ints, times: Ints, milliseconds: Ints, is_wanted: Mask) -> Ints:
        """Finds the visit of each wanted request: that of its visitor's latest page view, if that is within the gap.

        It gives the place of that visit, and UNKNOWN for all other rows.
        """
        # A search among one visitor's visits takes few steps, where one among all visits would take twenty.
        found, highs = (each.astype(np.int32, copy=False) for each in self.ranges_of(visitors))
        highs *= is_wanted
        columns = (np.ascontiguousarray(each, np.uint32) for each in (self.starts, self.ends))
        start_ms = np.ascontiguousarray(self.start_ms, np.uint16)
        call("find_visits", *columns, start_ms, self.gap, found, highs, numbers(times), numbers(milliseconds))
        return found.view(np.uint32)

    def first_places(self, visitors: Ints) -> Ints:
        """Gives the place of each visitor's first visit, or UNKNOWN if it has none."""
        low, high = self.ranges_of(visitors)
        return np.where(high > low, low + 1, UNKNOWN)

    def at(self, name: str, places: Ints) -> Ints:
        """Gives an attribute of the visits at these places, their `number`, `state` or `returning`.

        The last is 1 for a visitor's first visit, and 2 for a later one.
        """
        return self._by_place[name].take(places)

    def lengths_of(self, numbers: Ints) -> tuple[Ints, Ints]:
        """Gives the seconds and the page views of the visits with these numbers."""
        order, ordered = self._by_number
        indexes = order[ordered.searchsorted(numbers.astype(ordered.dtype))]
        return self.ends[indexes] - self.starts[indexes], self.views[indexes]

    @cached_property
    def _by_number(self) -> tuple[Ints, Ints]:
        order = np.argsort(self.numbers, kind="stable").astype(np.uint32)
        return order, self.numbers[order]

    @cached_property
    def _firsts(self) -> Ints:
        """The index of each visitor's first visit."""
        return np.append(0, np.cumsum(np.bincount(self.visitors, minlength=1))).astype(np.int32)

    @cached_property
    def _by_place(self) -> dict[str, Ints]:
        columns = {**self.attributes, "number": self.numbers, "returning": np.uint8(2) - run_starts(self.visitors)}
        closed = np.where(self.views == 1, np.uint8(CLOSED_BOUNCE), np.uint8(CLOSED))
        columns["state"] = np.where(self.ends < self.closed_before, closed, np.uint8(OPEN))
        # They are read in no order, so the less memory they take, the more of it is in the processor's cache.
        return {name: np.insert(narrowed(each, extent(each)), 0, UNKNOWN) for name, each in columns.items()}
