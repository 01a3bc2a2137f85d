"""Integer arrays, in which all counting is done."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]

LOW_HALF = (1 << 32) - 1


def grown(array: Ints, size: int) -> Ints:
    """The array itself if it has `size` places, else a longer copy with room to spare."""
    if size <= len(array):
        return array
    longer = np.zeros(size + size // 2, array.dtype)
    longer[: len(array)] = array
    return longer


def extent(ids: Ints) -> int:
    """The length of an array that these ids can index."""
    return int(ids[0] if ids.strides == (0,) else ids.max()) + 1 if len(ids) else 0


def narrowed(ids: Ints, extent: int) -> Ints:
    """In the least memory, given that none reaches `extent`."""
    return ids if ids.strides == (0,) else ids.astype(np.min_scalar_type(min(extent, LOW_HALF)), copy=False)


def pack(high: Ints, low: Ints) -> Ints:
    """Two 32-bit numbers as one that sorts by `high`, then `low`."""
    packed = high.astype(np.int64)
    packed <<= 32
    packed |= low
    return packed


def run_starts(values: Ints) -> Mask:
    """True wherever a value differs from the one before."""
    starts = np.ones(len(values), np.bool_)
    np.not_equal(values[1:], values[:-1], out=starts[1:])
    return starts


def distinct(values: Ints) -> Ints:
    """Sorted and without repeats. Several times faster than np.unique, which hashes."""
    ordered = np.sort(values)
    return ordered[run_starts(ordered)]


def constant(value: int, length: int) -> Ints:
    """A column of one value that takes no memory."""
    return np.broadcast_to(np.int64(value), (length,))
