"""Dimensions that are several at once, as in `route+status`."""

import math
from collections.abc import Sequence

import numpy as np
import polars as pl

from aggregators.columns.arrays import Ints, extent
from aggregators.columns.dictionary import UNKNOWN, Dictionary

#: A pair's key is its parts joined by `_BETWEEN`. A NUL within a part is escaped, so the key splits in only one way.
_BETWEEN, _UNKNOWN_PART, _NUL = "\0,", "\0-", "\0."
#: The memory that one pair takes in all: in its dictionary, in a usual table's counts, and in the output.
_BYTES_PER_PAIR = 400
#: The ids of pairs are looked up in an array if that has at most so many places for each row, and so many in all.
_SPARSEST, _MOST_PLACES = 8, 1 << 23


class TooManyPairs(OverflowError):
    """Raised when a table of pairs would not fit in memory."""

    def __init__(self, name: str, count: int) -> None:
        super().__init__(
            f"the table {name} has passed {count:,} rows, too many for this machine's memory. Narrow it with --where or"
            " --since, pair a coarser dimension such as route or network, or use --engine spark."
        )


def parts_of(dimension: str) -> list[str]:
    """Splits `route+status` into its dimensions. A single dimension is its own only part."""
    return dimension.split("+")


def split_keys(keys: pl.Series, dimension: str) -> list[pl.Series]:
    """Splits the keys of a pair into one named column for each of its dimensions."""
    if len(names := parts_of(dimension)) == 1:
        return [keys.alias(dimension)]
    parts = keys.str.splitn(_BETWEEN, len(names)).struct.unnest()
    return [
        part.replace(_UNKNOWN_PART, None).str.replace_all(_NUL, "\0", literal=True).alias(name)
        for part, name in zip(parts, names, strict=True)
    ]


def split_key(key: str | None, dimension: str) -> list[str | None]:
    """Splits one key of a pair into the keys of its dimensions."""
    if "+" not in dimension or key is None:
        return [key]
    return [None if part == _UNKNOWN_PART else part.replace(_NUL, "\0") for part in key.split(_BETWEEN)]


def _joined(parts: Sequence[pl.Series], separator: str) -> pl.Series:
    return pl.select(pl.concat_str([pl.lit(part) for part in parts], separator=separator).alias("key")).to_series()


class PairDictionary(Dictionary):
    """A dictionary of pairs, which stores the ids of their parts. Raises TooManyPairs past `memory` bytes."""

    def __init__(self, name: str, parts: Sequence[Dictionary], memory: int) -> None:
        super().__init__()
        self._name, self._parts, self._most = name, parts, memory // _BYTES_PER_PAIR
        #: The parts with the fewest keys come first. Most rows share one of those, and so read little of the array.
        self._axes = sorted(range(len(parts)), key=lambda each: parts[each].count)
        #: Has an axis for each part, and the id of each pair that has been looked up in it.
        self._known: Ints = np.zeros((0,) * len(parts), np.uint32)

    @property
    def size(self) -> int:
        """About how many bytes the dictionary takes."""
        return super().size + self._known.nbytes

    def of_parts(self, ids: Sequence[Ints]) -> Ints:
        """Gives the id of each pair, from a column of ids for each part."""
        known = self._known  # another thread may replace it, and the pairs that are lost so are only spelled again
        along_axes = [ids[each] for each in self._axes]
        if any(extent(part) > length for part, length in zip(along_axes, known.shape, strict=True)):
            lengths = np.maximum([self._parts[each].count * 9 // 8 for each in self._axes], known.shape)
            if math.prod(lengths.tolist()) > min(_MOST_PLACES, _SPARSEST * len(ids[0])):
                return self._spelled(ids)
            known = self._known = np.pad(known, [(0, more) for more in lengths - known.shape])
        places = np.zeros(len(ids[0]), np.intp)
        for part, length in zip(along_axes, known.shape, strict=True):
            places *= length
            places += part
        pairs = known.take(places)
        if len(rows := np.flatnonzero(pairs == UNKNOWN)):
            is_new = np.zeros(known.size, np.bool_)
            is_new[places[rows]] = True
            new_parts = np.unravel_index(new := np.flatnonzero(is_new), known.shape)
            known.put(new, self._spelled([new_parts[each] for each in np.argsort(self._axes)]))
            pairs[rows] = known.take(places[rows])
        return pairs

    def _spelled(self, ids: Sequence[Ints]) -> Ints:
        pairs = super().encode(_joined([pl.Series(part).cast(pl.String) for part in ids], " "))
        if extent(pairs) > self._most:
            raise TooManyPairs(self._name, self._most)
        return pairs

    def part_ids(self, ids: Ints) -> list[Ints]:
        """Gives a column of ids for each part, from the ids of pairs."""
        parts = super().decode(ids).str.splitn(" ", len(self._parts)).struct.unnest()
        return [np.asarray(part.cast(pl.UInt32)) for part in parts]

    def encode(self, keys: pl.Series) -> Ints:
        """Gives the id of each pair, from its key as `decode` spells it."""
        parts = split_keys(keys, self._name)
        return self.of_parts([dictionary.encode(part) for dictionary, part in zip(self._parts, parts, strict=True)])

    def decode(self, ids: Ints) -> pl.Series:
        """Gives the key of each pair: the keys of its parts, joined."""
        parts = (dictionary.decode(part) for dictionary, part in zip(self._parts, self.part_ids(ids), strict=True))
        return _joined([part.str.replace_all("\0", _NUL).fill_null(_UNKNOWN_PART) for part in parts], _BETWEEN)
