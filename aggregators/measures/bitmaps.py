"""Counts the visitors of a few keys, with one bit for each key and visitor."""

from collections.abc import Sequence

import numpy as np

from aggregators.columns.arrays import Ints, extent, grown
from logtop.native.arrow import numbers
from logtop.native.library import call
from logtop.native.records import Numbers

#: A column of keys and a column of visitors, with one pair for each request.
VisitorPairs = tuple[Ints, Ints]


class Bitmaps:
    """Keeps a bitmap of visitors for each key that it tracks, and ignores all other keys."""

    def __init__(self, keys: Ints | None = None, bits: Ints | None = None) -> None:
        self.keys: Ints = np.zeros(0, np.int64)
        self.bits: Ints = np.zeros((0, 0), np.uint8)
        self._sizes: Ints = np.zeros(0, np.int64)
        #: For each key, its row in `bits` plus 1, or 0 if it is not tracked.
        self._rows: Ints = np.zeros(1, np.int32)
        if keys is not None and bits is not None:
            self._add_rows(keys, bits)

    def rows_of(self, keys: Ints) -> Ints:
        """Gives each key's row plus 1, or 0 for a key that is not tracked."""
        return self._rows.take(keys, mode="clip")

    def sizes(self, keys: Ints) -> Ints:
        """Gives the number of visitors of each of these tracked keys."""
        return self._sizes[self.rows_of(keys) - 1]

    def track(self, keys: Ints, pairs: Sequence[VisitorPairs]) -> None:
        """Begins to track new keys, given all (key, visitor) pairs so far."""
        newcomers = Bitmaps(keys, np.zeros((len(keys), self.bits.shape[1]), np.uint8))
        newcomers.add(pairs)
        self._add_rows(keys, newcomers.bits)

    def add(self, pairs: Sequence[VisitorPairs]) -> None:
        """Records the visitors of the tracked keys among these pairs."""
        found = np.empty(Numbers.BATCH, np.int64)
        for keys, visitors in pairs if len(self.keys) else ():
            assert len(keys) == len(visitors)
            columns = self._rows, len(self._rows), numbers(keys), numbers(visitors)
            while call("mark_visitors", self.bits, self.bits.shape[1], *columns, found, self._sizes):
                self._widen(max(extent(some) + 7 >> 3 for _, some in pairs))

    def _add_rows(self, keys: Ints, bits: Ints) -> None:
        if len(self.keys):
            self._widen(bits.shape[1])
            more = np.pad(bits, ((0, 0), (0, self.bits.shape[1] - bits.shape[1])))
            self.bits = np.concatenate([self.bits, more])
        else:
            self.bits = np.require(bits, np.uint8, ["C", "W"])
        self._rows = grown(self._rows, extent(keys) + 1)  # the last place stays 0, for all keys beyond it
        self._rows[keys] = len(self.keys) + 1 + np.arange(len(keys))
        self.keys, self._sizes = np.append(self.keys, keys), np.append(self._sizes, _counts(bits))

    def _widen(self, width: int) -> None:
        if width > self.bits.shape[1]:
            self.bits = np.pad(self.bits, ((0, 0), (0, (width + width // 16 | 7) + 1 - self.bits.shape[1])))


def _counts(bits: Ints) -> Ints:
    counts: Ints = np.bitwise_count(bits.view(np.uint64)).sum(axis=1, dtype=np.int64)
    return counts
