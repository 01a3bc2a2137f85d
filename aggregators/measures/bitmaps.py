"""Counts the visitors of a few keys, with one bit for each key and visitor."""

from collections.abc import Sequence

import numpy as np

from aggregators.columns.arrays import Ints, as_uint32, extent, grown
from logtop.native.library import call

#: A column of keys and a column of visitors, with one pair for each request.
VisitorPairs = tuple[Ints, Ints]


class Bitmaps:
    """Keeps a bitmap of visitors for each key that it tracks, and ignores all other keys."""

    def __init__(self, keys: Ints | None = None, bits: Ints | None = None) -> None:
        self.keys: Ints = np.zeros(0, np.int64)
        # Row 0 takes the visitors of all other keys, and bit 0 takes the unknown visitor. That is quicker than a test.
        self._bits: Ints = np.zeros((1, 0), np.uint8)
        self._sizes: Ints = np.zeros(1, np.int64)
        #: For each key, its row in `_bits`.
        self._rows: Ints = np.zeros(1, np.int32)
        if keys is not None and bits is not None:
            self._add_rows(keys, bits)

    @property
    def bits(self) -> Ints:
        """A copy of the bitmaps, with a row for each of `keys`."""
        bits = self._bits[1:].copy()
        bits[:, :1] &= 0xFE
        return bits

    def rows_of(self, keys: Ints) -> Ints:
        """Gives each key's place in `keys` plus 1, or 0 for a key that is not tracked."""
        return self._rows.take(keys, mode="clip")

    def sizes(self, keys: Ints) -> Ints:
        """Gives the number of visitors of each of these tracked keys."""
        return self._sizes[self.rows_of(keys)]

    def track(self, keys: Ints, pairs: Sequence[VisitorPairs]) -> None:
        """Begins to track new keys, given all (key, visitor) pairs so far."""
        newcomers = Bitmaps(keys, np.zeros((len(keys), self._bits.shape[1]), np.uint8))
        newcomers.add(pairs, keeps_sizes=False)
        self._add_rows(keys, newcomers._bits[1:])

    def add(self, pairs: Sequence[VisitorPairs], *, keeps_sizes: bool = True) -> None:
        """Records the visitors of the tracked keys among these pairs."""
        for keys, visitors in pairs if len(self.keys) else ():
            assert len(keys) == len(visitors)
            columns = self._rows, len(self._rows), as_uint32(keys), as_uint32(visitors), len(keys)
            while call("mark_visitors", self._bits, self._bits.shape[1], *columns, self._sizes if keeps_sizes else 0):
                self._widen(max(extent(some) + 7 >> 3 for _, some in pairs) * 17 // 16)  # with room to spare

    def _add_rows(self, keys: Ints, bits: Ints) -> None:
        self._widen(max(1, bits.shape[1]))
        self._bits = np.pad(self._bits, ((0, len(keys)), (0, 0)))
        new = self._bits[1 + len(self.keys) :]
        new[:, : bits.shape[1]] = bits
        new[:, 0] |= 1  # so that it is never counted as new
        self._sizes = np.append(self._sizes, np.bitwise_count(new.view(np.uint64)).sum(axis=1, dtype=np.int64) - 1)
        self._rows = grown(self._rows, extent(keys) + 1)  # the last place stays 0, for all keys beyond it
        self._rows[keys] = len(self.keys) + 1 + np.arange(len(keys))
        self.keys = np.append(self.keys, keys)

    def _widen(self, width: int) -> None:
        if width > self._bits.shape[1]:
            self._bits = np.pad(self._bits, ((0, 0), (0, (width + 7 & -8) - self._bits.shape[1])))
