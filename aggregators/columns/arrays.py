"""Integer arrays, in which all counting is done."""

from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]
Item = TypeVar("Item", bound=np.generic)

LOW_HALF = (1 << 32) - 1


def grown(array: NDArray[Item], size: int) -> NDArray[Item]:
    """Gives the array itself if it has `size` entries, or else a copy padded with zeros, with room to spare."""
    if size <= len(array):
        return array
    longer = np.zeros(size + size // 2, array.dtype)
    longer[: len(array)] = array
    return longer


def extent(ids: Ints) -> int:
    """Gives the length that an array needs for these ids to index it."""
    return int(ids[0] if ids.strides == (0,) else ids.max()) + 1 if len(ids) else 0


def narrowed(ids: Ints, extent: int) -> Ints:
    """Gives ids in the smallest type that holds every number below `extent`."""
    narrow = np.min_scalar_type(min(extent, LOW_HALF))
    return ids if ids.strides == (0,) or ids.itemsize <= narrow.itemsize else ids.astype(narrow)


def as_uint32(column: Ints) -> Ints:
    """Gives a column in the form that the kernels read. Converting it is quicker than a loop that reads any form."""
    return np.ascontiguousarray(column.view(np.uint32) if column.itemsize == 4 else column, np.uint32)


def pack(high: Ints, low: Ints) -> Ints:
    """Combines two 32-bit columns into one 64-bit column that sorts by `high` and then by `low`."""
    packed = high.astype(np.int64)
    packed <<= 32
    packed |= low
    return packed


def run_starts(values: Ints) -> Mask:
    """Marks the first value, and each one that differs from the value before it."""
    starts = np.ones(len(values), np.bool_)
    np.not_equal(values[1:], values[:-1], out=starts[1:])
    return starts


def distinct(values: Ints) -> Ints:
    """Sorts the values and drops repeats. It is several times faster than np.unique, which hashes."""
    ordered = np.sort(values)
    return ordered[run_starts(ordered)]


def constant(value: int, length: int) -> Ints:
    """Makes a column that repeats one value and takes no memory."""
    return np.broadcast_to(np.int64(value), (length,))


def gathered(column: Ints, places: Ints) -> Ints:
    """Gives the entries at these indexes. A constant column stays one."""
    if column.strides == (0,) and len(column):
        return np.broadcast_to(column[0], places.shape)
    return column.take(places) if column.flags.contiguous else column[places]


def spans_of(starts: Ints, ends: Ints) -> Ints:
    """Lists the indexes from each start up to its end, one span after another."""
    lengths = ends - starts
    indexes: Ints = np.repeat(starts - (np.cumsum(lengths) - lengths), lengths) + np.arange(lengths.sum())
    return indexes
