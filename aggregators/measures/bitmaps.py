"""Counts the visitors of a few keys, with one bit for each key and visitor."""

from collections.abc import Sequence

import numpy as np

from aggregators.columns.arrays import Ints, distinct, extent, grown
from aggregators.columns.dictionary import UNKNOWN

#: A column of keys and a column of visitors, with one pair for each request.
VisitorPairs = tuple[Ints, Ints]
#: Many pairs at once are marked with a byte each, which is far faster than a bit, in at most this many bytes.
_MOST_BYTES = 96 << 20
#: Marking bytes is worth it when there is at least one pair for this many bytes.
_BYTES_PER_PAIR = 200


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
        self._widen(max((extent(visitors) + 7 >> 3 for _, visitors in pairs), default=0))
        if _BYTES_PER_PAIR * sum(len(keys) for keys, _ in pairs) < 8 * self.bits.size:
            for keys, visitors in pairs:
                self._add_few(self.rows_of(keys), visitors)
        elif self.bits.size:
            step = max(1, _MOST_BYTES // (8 * self.bits.shape[1]))
            for first in range(0, len(self.keys), step):
                self._add_many(slice(first, first + step), pairs)

    def _add_few(self, rows: Ints, visitors: Ints) -> None:
        places, width = np.flatnonzero((rows != 0) & (visitors != UNKNOWN)), 8 * self.bits.shape[1]
        cells, flat = (rows.take(places) - 1).astype(np.int64) * width + visitors.take(places), self.bits.reshape(-1)
        if len(cells := distinct(cells[flat.take(cells >> 3) >> (cells & 7) & 1 == 0])):
            np.bitwise_or.at(flat, cells >> 3, (1 << (cells & 7)).astype(np.uint8))
            self._sizes += np.bincount(cells // width, minlength=len(self.keys))

    def _add_many(self, rows: slice, pairs: Sequence[VisitorPairs]) -> None:
        keys, width = self.keys[rows], 8 * self.bits.shape[1]
        # The keys that are not wanted all mark the first row, which is thrown away.
        marks, starts = np.zeros((len(keys) + 1) * width, np.bool_), np.zeros(extent(keys) + 1, np.int64)
        starts[keys] = width * np.arange(1, len(keys) + 1)
        for seen, visitors in pairs:
            cells = starts.take(seen, mode="clip")
            cells += visitors
            marks[cells] = True
        marks[UNKNOWN::width] = False
        self.bits[rows] |= np.packbits(marks[width:], bitorder="little").reshape(len(keys), -1)
        self._sizes[rows] = _counts(self.bits[rows])

    def _add_rows(self, keys: Ints, bits: Ints) -> None:
        if len(self.keys):
            self._widen(bits.shape[1])
            more = np.pad(bits, ((0, 0), (0, self.bits.shape[1] - bits.shape[1])))
            self.bits = np.concatenate([self.bits, more])
        else:
            self.bits = bits
        self._rows = grown(self._rows, extent(keys) + 1)  # the last place stays 0, for all keys beyond it
        self._rows[keys] = len(self.keys) + 1 + np.arange(len(keys))
        self.keys, self._sizes = np.append(self.keys, keys), np.append(self._sizes, _counts(bits))

    def _widen(self, width: int) -> None:
        if width > self.bits.shape[1]:
            self.bits = np.pad(self.bits, ((0, 0), (0, (width + width // 16 | 7) + 1 - self.bits.shape[1])))


def _counts(bits: Ints) -> Ints:
    counts: Ints = np.bitwise_count(bits.view(np.uint64)).sum(axis=1, dtype=np.int64)
    return counts
