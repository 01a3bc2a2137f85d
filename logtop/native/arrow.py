"""Shows Polars columns to the kernels and the kernels' results to Polars, without copying any text.

Both go through Arrow's C data interface: https://arrow.apache.org/docs/format/CDataInterface.html
"""

import ctypes
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from logtop.native.library import address_of, call
from logtop.native.records import WINDOW_BITS, Array, Input, Output

_Words = ctypes.c_int64 * Array.SIZE
_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p)(
    ("PyCapsule_New", ctypes.pythonapi)
)
_inside = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
#: These keep the GIL, since they return at once.
_Release = ctypes.PYFUNCTYPE(None, ctypes.c_void_p)
_Next = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)
_STRING_VIEW, _NO_NAME = ctypes.create_string_buffer(b"vu"), ctypes.create_string_buffer(b"")
_NULLABLE = 2
#: What each column that Polars holds points into, with a flag that Polars' release of the column sets. A callback in
#: Python could free it sooner, but would need the GIL on one of Polars' threads.
_lent: dict[int, tuple[ctypes.c_int64, object]] = {}


class Buffers(NamedTuple):
    """The memory that views point into."""

    addresses: list[int]
    sizes: list[int]
    #: It keeps that memory alive.
    owner: object

    @classmethod
    def of(cls, memory: bytes | NDArray[np.uint8]) -> "Buffers":
        """Shows some bytes as buffers that overlap, so that any offset in them has a place."""
        start, offsets = np.frombuffer(memory, np.uint8).ctypes.data, range(0, len(memory) + 1, 1 << WINDOW_BITS)
        return cls([start + each for each in offsets], [min(len(memory) - each, 2**31 - 1) for each in offsets], memory)


class _Borrowed:
    """An array that Polars has exported, which is given back when nothing needs it any more."""

    def __init__(self, column: pl.Series) -> None:
        self.array = _Words()
        stream = _inside(capsule := column.__arrow_c_stream__(), b"arrow_array_stream")
        _Next(_Words.from_address(stream)[1])(stream, self.array)
        del capsule

    def __del__(self, release: Any = _Release, place: int = Array.RELEASE) -> None:
        if self.array[place]:
            release(self.array[place])(self.array)


class Texts:
    """A column of text, as a kernel reads it. Pass `record` to the kernel, and keep this alive until it returns."""

    def __init__(self, column: pl.Series) -> None:
        column = column if column.dtype == pl.String else column.cast(pl.String)
        borrowed = _Borrowed(column if column.n_chunks() == 1 else column.rechunk())
        array, self.height = borrowed.array, len(column)
        assert array[Array.LENGTH] == self.height
        count = array[Array.BUFFER_COUNT] if self.height else 0
        validity, views, *addresses, sizes = (ctypes.c_int64 * count).from_address(array[Array.BUFFERS]) or (0, 0, 0)
        self.buffers = Buffers(addresses, (ctypes.c_int64 * len(addresses)).from_address(sizes)[:], borrowed)
        self._addresses = np.array([*addresses, 0], np.int64)
        first, validity = array[Array.OFFSET], validity if column.has_nulls() else 0
        self.record = np.array(
            [self.height, views + 16 * first, self._addresses.ctypes.data, validity, first], np.int64
        )

    @property
    def size(self) -> int:
        """The bytes that all its texts take."""
        return call("total_size", self.record)

    def are_among(self, few: tuple[str, ...]) -> NDArray[np.bool_]:
        """Marks the texts that equal one of a few."""
        marks, others = np.empty(self.height, np.bool_), _few_texts(few)
        call("mark_equal", self.record, others.record, marks)
        return marks

    def size_at(self, row: int) -> int:
        """Gives the size in bytes of one text that is not null."""
        return ctypes.c_int32.from_address(int(self.record[Input.VIEWS]) + 16 * row).value


@lru_cache(maxsize=64)
def _few_texts(few: tuple[str, ...]) -> Texts:
    return Texts(pl.Series(few, dtype=pl.String))


class Columns:
    """Room for the columns of text that a kernel writes. They may point into `buffers`, or into `spare` new bytes."""

    def __init__(self, height: int, width: int, buffers: Buffers, spare: int = 0) -> None:
        self._buffers, self._spare = buffers, np.empty(spare, np.uint8)
        self._views = np.empty((width, height, 2), np.int64)
        self._validity = np.full((width, height + 7 >> 3), 255, np.uint8)
        addresses = (each.ctypes.data for each in (self._views, self._validity, self._spare))
        self.record = np.array([height, width, *addresses, len(buffers.addresses), 0], np.int64)

    def finished(self, height: int | None = None) -> list[pl.Series]:
        """Hands the columns to Polars, or only their first `height` rows."""
        for key, (is_released, _) in list(_lent.items()):
            if is_released:
                _lent.pop(key, None)
        parts = [self._buffers, *([Buffers.of(self._spare)] if self.record[Output.SPARE_USED] else [])]
        sizes = np.array([size for part in parts for size in part.sizes] + [0], np.int64)
        shared = [*(address for part in parts for address in part.addresses), sizes.ctypes.data]
        nulls = np.bitwise_count(~self._validity).sum(axis=1, dtype=np.int64).tolist()
        height, owner = self._views.shape[1] if height is None else height, (self._views, self._validity, sizes, parts)
        return [
            pl.Series(_Lent(height, count, [validity.ctypes.data if count else 0, views.ctypes.data, *shared], owner))
            for views, validity, count in zip(self._views, self._validity, nulls, strict=True)
        ]


class _Lent:
    """One column on its way to Polars."""

    def __init__(self, height: int, nulls: int, buffers: Sequence[int], owner: object) -> None:
        is_released, pointers = ctypes.c_int64(), (ctypes.c_int64 * len(buffers))(*buffers)
        _lent[id(is_released)] = is_released, (owner, pointers)
        kind = ctypes.addressof(_STRING_VIEW), ctypes.addressof(_NO_NAME)
        self._schema = _Words(*kind, 0, _NULLABLE, 0, 0, 0, address_of("release_schema"))
        layout = height, nulls, 0, len(buffers), 0, ctypes.addressof(pointers), 0, 0
        self._array = _Words(*layout, address_of("release_array"), ctypes.addressof(is_released))

    def __arrow_c_array__(self, requested_schema: object = None) -> tuple[object, object]:
        return _capsule(self._schema, b"arrow_schema", None), _capsule(self._array, b"arrow_array", None)
