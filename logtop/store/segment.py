"""Kept rows, packed small, in memory or in a spill file."""

import io
import os
import tempfile
import weakref
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from aggregators.arrays import Ints
from aggregators.rows import Column, Rows
from aggregators.spans import Ends, Span
from aggregators.vocabulary import Vocabulary

#: With the least and the most that each holds, the narrowest first.
_TYPES = [(np.dtype(name), np.iinfo(name).min, np.iinfo(name).max) for name in ("u1", "i2", "u2", "i4", "u4", "i8")]


class SpillFile:
    """Has no name and only its owner may read it, so it is gone with the process, however that ends."""

    def __init__(self, folder: str) -> None:
        self._file = tempfile.TemporaryFile(dir=folder, buffering=0)  # noqa: SIM115 - lives as long as its segments
        weakref.finalize(self, self._file.close)
        self.size = 0

    def append(self, data: memoryview) -> int:
        start, written = self.size, 0
        while written < len(data):
            written += os.pwrite(self._file.fileno(), data[written:], start + written)
        self.size += written
        return start

    def read(self, start: int, size: int) -> bytes:
        return os.pread(self._file.fileno(), size, start)


@dataclass(frozen=True)
class _Packed:
    """One column: numbers in the narrowest type that holds them, or compressed text."""

    #: None for text.
    dtype: np.dtype | None
    size: int
    #: The bytes, or where they are.
    place: memoryview | tuple[SpillFile, int]

    @classmethod
    def of(cls, column: Column) -> "_Packed":
        if isinstance(column, pl.Series):
            buffer = io.BytesIO()
            column.alias("text").to_frame().write_ipc(buffer, compression="lz4", compat_level=pl.CompatLevel.oldest())
            return cls(None, buffer.tell(), memoryview(buffer.getvalue()))
        low, high = (column[0], column[0]) if column.strides == (0,) else (column.min(), column.max())
        dtype = next(dtype for dtype, least, most in _TYPES if least <= low and high <= most)
        narrow = (column[:1] if low == high else column).astype(dtype)
        return cls(narrow.dtype, narrow.nbytes, narrow.data.cast("B"))

    def unpack(self, height: int) -> Column:
        data = self.place if isinstance(self.place, memoryview) else self.place[0].read(self.place[1], self.size)
        if self.dtype is None:
            return pl.read_ipc(bytes(data)).to_series()
        numbers: Ints = np.frombuffer(data, self.dtype)
        return numbers if len(numbers) == height else np.broadcast_to(numbers[0], (height,))


@dataclass(frozen=True)
class Segment:
    """A run of stored rows. It never changes."""

    #: Rows are numbered from the first that was ever kept.
    first_row: int
    height: int
    span: Span | None
    ends: Ends
    columns: dict[str, _Packed]
    spilled_to: SpillFile | None = None

    @classmethod
    def of(cls, rows: Rows, first_row: int) -> "Segment":
        columns = {name: _Packed.of(rows.stored(name)) for name in rows.names}
        ends = Ends.of(rows)
        return cls(first_row, rows.height, ends.span(), ends, columns)

    @property
    def end_row(self) -> int:
        return self.first_row + self.height

    @property
    def size(self) -> int:
        return sum(column.size for column in self.columns.values())

    def rows(self, vocabulary: Vocabulary) -> Rows:
        return Rows(
            vocabulary, self.height, frozenset(self.columns), lambda name: self.columns[name].unpack(self.height)
        )

    def spilled(self, file: SpillFile) -> "Segment":
        columns = {
            name: replace(column, place=(file, file.append(column.place)))
            for name, column in self.columns.items()
            if isinstance(column.place, memoryview)
        }
        return replace(self, columns=columns, spilled_to=file)
