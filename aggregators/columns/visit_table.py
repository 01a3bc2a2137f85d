"""The table of visits, in which each page view looks up its own."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from aggregators.columns.arrays import Ints, Mask, extent, run_starts
from aggregators.columns.dictionary import UNKNOWN


@dataclass(frozen=True)
class VisitTable:
    """One row for each visit, sorted by visitor and then by time."""

    visitors: Ints
    starts: Ints
    ends: Ints
    #: The milliseconds of the start and of the end.
    start_ms: Ints
    end_ms: Ints
    views: Ints
    #: The first and the last page. Of two with the same time, the first is the one that sorts first.
    entries: Ints
    exits: Ints

    def numbers_of(self, visitors: Ints, times: Ints, is_view: Mask) -> Ints:
        """Gives each page view the number of its visit, which is the visit's index plus 1. Other rows get UNKNOWN."""
        numbers, firsts = np.zeros(len(visitors), np.uint32), self._firsts
        places = np.flatnonzero(is_view & (visitors < len(firsts) - 1))
        visitors, times = visitors[places].astype(np.intp), times[places]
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
        """The index of each visitor's first visit."""
        return np.append(0, np.cumsum(np.bincount(self.visitors, minlength=extent(self.visitors))))

    @cached_property
    def by_number(self) -> dict[str, Ints]:
        """Facts about each visit, indexed by its number. `returning` is 1 for a first visit, and 2 for a later one."""
        columns = {
            "entry_page": self.entries,
            "exit_page": self.exits,
            "returning": np.uint8(2) - run_starts(self.visitors),
            "_is_bounce": np.equal(self.views, 1).view(np.int8),
            "seconds": self.ends - self.starts,
        }
        return {name: np.insert(column, 0, UNKNOWN) for name, column in columns.items()}
