"""Visits: one visitor's page views, each soon enough after the one before. The order of the rows does not matter."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np
import polars as pl

from aggregators.columns.arrays import Ints, Mask, extent, pack, run_starts
from aggregators.columns.dictionaries import Dictionaries
from aggregators.columns.dictionary import UNKNOWN, Dictionary
from aggregators.columns.fields import MILLISECOND, NO_TIME
from aggregators.columns.rows import Rows

DEFAULT_GAP = 1800
_DICTIONARIES = {"visitors": "visitor", "entries": "page", "exits": "page"}


def may_be_in_a_visit(rows: Rows) -> Mask:
    marks: Mask = (rows["_is_view"] != 0) & (rows["visitor"] != UNKNOWN) & (rows["time"] != NO_TIME)
    return marks


@dataclass(frozen=True)
class Visits:
    """A column for each thing known about a visit. They are in order of visitor, and then of time."""

    visitors: Ints
    starts: Ints
    ends: Ints
    #: Where in their seconds those two are.
    start_ms: Ints
    end_ms: Ints
    views: Ints
    #: The first and the last page. Of two with the same time, the first is the one that sorts first.
    entries: Ints
    exits: Ints

    @classmethod
    def of(cls, rows: Rows, gap: int) -> "Visits":
        places = np.flatnonzero(may_be_in_a_visit(rows))
        visitors, times, pages = (rows.plain(name)[places].astype(np.uint32) for name in ("visitor", "time", "page"))
        within = rows[MILLISECOND][places].astype(np.uint16)
        views = cls(visitors, times, times, within, within, np.ones(len(places), np.uint32), pages, pages)
        return cls.joined([views], gap, rows.dictionaries)

    @classmethod
    def joined(cls, parts: Sequence["Visits"], gap: int, dictionaries: Dictionaries) -> "Visits":
        """Visits that overlap, or lie within `gap` seconds of each other, become one."""

        def whole(name: str) -> Ints:
            return np.concatenate([np.zeros(0, np.uint16), *(getattr(part, name) for part in parts)])

        order = np.argsort(pack(whole("visitors"), whole("starts")), kind="stable")  # finds the sorted stretches
        visitors, starts, ends = (whole(name)[order] for name in ("visitors", "starts", "ends"))
        if not len(order):
            return cls(*(visitors,) * len(fields(cls)))
        # With the visitor in the high bits, the running greatest is the latest end so far of this visitor alone.
        is_first = run_starts(visitors)
        is_first[1:] |= pack(visitors, starts)[1:] > np.maximum.accumulate(pack(visitors, ends))[:-1] + gap
        firsts, numbers = np.flatnonzero(is_first), np.cumsum(is_first, dtype=np.uint32) - np.uint32(1)
        first_times, last_times, pages = (
            starts[firsts],
            np.maximum.reduceat(ends, firsts),
            dictionaries.dictionary("page"),
        )

        def edge(ms: str, page: str, is_in_its_second: Mask, *, is_last: bool) -> tuple[Ints, Ints]:
            """The millisecond and the page at one end of each visit."""
            places, owners = order[is_in_its_second], numbers[is_in_its_second]
            within = whole(ms)[places]
            best = (np.maximum if is_last else np.minimum).reduceat(within, np.flatnonzero(run_starts(owners)))
            is_there = within == best[owners]
            return best, _one_each(owners[is_there], whole(page)[places[is_there]], pages, is_last=is_last)

        start_ms, entries = edge("start_ms", "entries", starts == first_times[numbers], is_last=False)
        end_ms, exits = edge("end_ms", "exits", ends == last_times[numbers], is_last=True)
        views = np.add.reduceat(whole("views")[order], firsts, dtype=np.uint32)
        return cls(visitors[firsts], first_times, last_times, start_ms, end_ms, views, entries, exits)

    def to_frame(self, dictionaries: Dictionaries) -> pl.DataFrame:
        columns = {each.name: getattr(self, each.name) for each in fields(self)}
        keys = {name: dictionaries.dictionary(owner).decode(columns[name]) for name, owner in _DICTIONARIES.items()}
        return pl.DataFrame(columns | keys)

    @classmethod
    def from_frame(cls, frame: pl.DataFrame, dictionaries: Dictionaries) -> "Visits":
        """They are in no order until they have been `joined`."""
        ids = {name: dictionaries.dictionary(owner).encode(frame[name]) for name, owner in _DICTIONARIES.items()}
        return cls(**{column.name: ids.get(column.name, column.to_numpy()) for column in frame})

    def numbers_of(self, rows: Rows) -> Ints:
        """For each row its visit's place plus 1, or UNKNOWN."""
        numbers, firsts = np.zeros(rows.height, np.uint32), self._firsts
        places = np.flatnonzero(may_be_in_a_visit(rows) & (rows["visitor"] < len(firsts) - 1))
        visitors, times = rows["visitor"][places].astype(np.intp), rows["time"][places]
        low, high = firsts[visitors], firsts[visitors + 1]
        # A search among one visitor's visits takes few steps, where one among all visits would take twenty.
        unsettled = np.flatnonzero(high - low > 1)
        while len(unsettled):
            middle = (low[unsettled] + high[unsettled]) >> 1
            has_begun = self.starts[middle] <= times[unsettled]
            low[unsettled[has_begun]], high[unsettled[~has_begun]] = middle[has_begun], middle[~has_begun]
            unsettled = unsettled[high[unsettled] - low[unsettled] > 1]
        numbers[places] = np.where(high > low, low + 1, UNKNOWN)
        return numbers

    @cached_property
    def _firsts(self) -> Ints:
        """For each visitor, the place of its first visit."""
        return np.append(0, np.cumsum(np.bincount(self.visitors, minlength=extent(self.visitors))))

    @cached_property
    def by_number(self) -> dict[str, Ints]:
        """Columns that `numbers_of` indexes. `returning` is 1 for a first visit, and 2 for a later one."""
        columns = {
            "entry_page": self.entries,
            "exit_page": self.exits,
            "returning": np.uint8(2) - run_starts(self.visitors),
            "_is_bounce": np.equal(self.views, 1).view(np.int8),
            "seconds": self.ends - self.starts,
        }
        return {name: np.insert(column, 0, UNKNOWN) for name, column in columns.items()}


def _one_each(numbers: Ints, pages: Ints, dictionary: Dictionary, *, is_last: bool) -> Ints:
    """For each of the ascending numbers, the page that sorts first or last among those that go with it."""
    chosen = pages[run_starts(numbers)]
    if len(tied := np.flatnonzero(np.isin(numbers, numbers[pages != chosen[numbers]]))):
        frame = pl.DataFrame({"number": numbers[tied], "id": pages[tied], "page": dictionary.decode(pages[tied])})
        best = frame.sort("page", descending=is_last).unique("number", keep="first")
        chosen[best["number"].to_numpy()] = best["id"].to_numpy()
    return chosen
