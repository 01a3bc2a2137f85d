"""Forms visits: runs of one visitor's page views, each soon after the last. The order of rows does not matter."""

from collections.abc import Sequence
from dataclasses import fields

import numpy as np
import polars as pl

from aggregators.columns.arrays import Ints, Mask, pack, run_starts
from aggregators.columns.dictionaries import Dictionaries
from aggregators.columns.dictionary import Dictionary
from aggregators.columns.fields import MILLISECOND, may_be_in_a_visit
from aggregators.columns.rows import Rows
from aggregators.columns.visit_table import VisitTable

DEFAULT_GAP = 1800
_DICTIONARIES = {"visitors": "visitor", "entries": "page", "exits": "page"}


class Visits(VisitTable):
    """A table of visits that can be formed from rows, joined with others, and sent to another process."""

    @classmethod
    def of(cls, rows: Rows, gap: int) -> "Visits":
        """Forms the visits in some rows. A pause of more than `gap` seconds ends a visit."""
        places = np.flatnonzero(may_be_in_a_visit(rows))
        visitors, times, pages = (rows.plain(name)[places].astype(np.uint32) for name in ("visitor", "time", "page"))
        within = rows[MILLISECOND][places].astype(np.uint16)
        views = cls(visitors, times, times, within, within, np.ones(len(places), np.uint32), pages, pages)
        return cls.joined([views], gap, rows.dictionaries)

    @classmethod
    def joined(cls, parts: Sequence[VisitTable], gap: int, dictionaries: Dictionaries) -> "Visits":
        """Merges tables of visits. A visitor's visits become one if they overlap or lie within `gap` seconds."""

        def whole(name: str) -> Ints:
            return np.concatenate([np.zeros(0, np.uint16), *(getattr(part, name) for part in parts)])

        order = np.argsort(pack(whole("visitors"), whole("starts")), kind="stable")  # fast on sorted runs
        visitors, starts, ends = (whole(name)[order] for name in ("visitors", "starts", "ends"))
        if not len(order):
            return cls(*(visitors,) * len(fields(cls)))
        # With the visitor in the high bits, the running maximum is the latest end so far of this visitor alone.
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
        """Gives the table with keys in place of ids, for another process."""
        columns = {each.name: getattr(self, each.name) for each in fields(self)}
        keys = {name: dictionaries.dictionary(owner).decode(columns[name]) for name, owner in _DICTIONARIES.items()}
        return pl.DataFrame(columns | keys)

    @classmethod
    def from_frame(cls, frame: pl.DataFrame, dictionaries: Dictionaries) -> "Visits":
        """Reads a table from `to_frame`. It is unsorted until it has been through `joined`."""
        ids = {name: dictionaries.dictionary(owner).encode(frame[name]) for name, owner in _DICTIONARIES.items()}
        return cls(**{column.name: ids.get(column.name, column.to_numpy()) for column in frame})


def _one_each(numbers: Ints, pages: Ints, dictionary: Dictionary, *, is_last: bool) -> Ints:
    """Picks one page for each visit number: the one that sorts first, or last. `numbers` must ascend."""
    chosen = pages[run_starts(numbers)]
    if len(tied := np.flatnonzero(np.isin(numbers, numbers[pages != chosen[numbers]]))):
        frame = pl.DataFrame({"number": numbers[tied], "id": pages[tied], "page": dictionary.decode(pages[tied])})
        best = frame.sort("page", descending=is_last).unique("number", keep="first")
        chosen[best["number"].to_numpy()] = best["id"].to_numpy()
    return chosen
