"""The segments of a row buffer, and the files that they spill to."""

import io
import os
import tempfile
import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import filterfalse
from threading import Lock

import numpy as np
import polars as pl

from aggregators.columns.arrays import Ints
from aggregators.columns.dictionaries import Dictionaries
from aggregators.columns.fields import ANY_VISIT
from aggregators.columns.rows import Column, Rows
from aggregators.measures.spans import Span, TimeBounds
from logtop.store.columns import StoredRows, as_parquet, as_passing_frame, stays_text

#: The integer types with their ranges, the narrowest first.
_TYPES = [(np.dtype(name), np.iinfo(name).min, np.iinfo(name).max) for name in ("u1", "i2", "u2", "i4", "u4", "i8")]
#: Pieces of text that are smaller than this on average are packed again as one.
_ROWS_IN_A_PIECE = 10_000


class SpillFile:
    """A private temporary file with no name, which is gone with the process, however that ends."""

    def __init__(self, folder: str) -> None:
        self._file = tempfile.TemporaryFile(dir=folder, buffering=0)  # noqa: SIM115 - lives as long as its segments
        weakref.finalize(self, self._file.close)
        self.size = 0

    def append(self, data: memoryview) -> int:
        """Writes data at the end, and gives the offset at which it begins."""
        start, written = self.size, 0
        while written < len(data):
            written += os.pwrite(self._file.fileno(), data[written:], start + written)
        self.size += written
        return start

    def read(self, start: int, size: int) -> bytes:
        """Reads back what `append` wrote at this offset."""
        return os.pread(self._file.fileno(), size, start)


@dataclass(frozen=True)
class _PackedText:
    """A column that has not been encoded, compressed in one or more pieces."""

    pieces: tuple[bytes, ...]
    full_size: int

    @classmethod
    def of(cls, column: pl.Series) -> "_PackedText":
        frame = column.alias("text").to_frame()
        frame.write_ipc(buffer := io.BytesIO(), compression="lz4", compat_level=pl.CompatLevel.oldest())
        return cls((buffer.getvalue(),), int(column.estimated_size()))

    @property
    def nbytes(self) -> int:
        return sum(map(len, self.pieces))

    def unpacked(self) -> pl.Series:
        return pl.concat([pl.read_ipc(piece).to_series() for piece in self.pieces])


def _packed(column: Column) -> Ints | _PackedText:
    """Shrinks a column: text is compressed, and numbers get the narrowest type, or one entry if all are equal."""
    if isinstance(column, pl.Series):
        return _PackedText.of(column)
    low, high = (column[0], column[0]) if column.strides == (0,) else (column.min(), column.max())
    narrow = (column[:1] if low == high else column).astype(
        next(dtype for dtype, least, most in _TYPES if least <= low and high <= most)
    )
    narrow.flags.writeable = False
    return narrow


class Segment:
    """A run of rows in a row buffer. They never change, and any thread may read them.

    They are held as a Parquet file (in memory or spilled), as columns ready for counting, or as both. Each form is made
    from the other when it is needed.
    """

    def __init__(self, first_row: int, height: int, names: frozenset[str], dictionaries: Dictionaries) -> None:
        #: Rows are numbered from the first that was ever kept.
        self.first_row, self.end_row, self.height = first_row, first_row + height, height
        self.span: Span | None = None
        self.spilled_to: SpillFile | None = None
        self._names, self._dictionaries = names, dictionaries
        self._columns: dict[str, Ints | _PackedText] = {}
        #: The Parquet file's bytes, or their start and size in the spill file.
        self._file: bytes | tuple[int, int] | None = None
        self._names_in_file = names
        self._derived: dict[str, Ints] = {}
        self._lock = Lock()

    @classmethod
    def of(cls, rows: Rows, first_row: int) -> "Segment":
        """Packs rows into a segment. Rows that are a whole Parquet file keep that file."""
        segment = cls(first_row, rows.height, rows.names - {"line"}, rows.dictionaries)
        if isinstance(rows, StoredRows) and rows.file:
            segment._file, segment._names_in_file, segment.span = rows.file, rows.names_in_file, rows.span
            ready = {name: column for name, column in rows.loaded.items() if not stays_text(name) and name != "line"}
        else:
            ready = {name: rows.stored(name) for name in segment._names}
        segment._columns = {name: _packed(column) for name, column in ready.items()}
        segment.span = segment.span or segment.ends.span()
        return segment

    @classmethod
    def joined(cls, parts: Sequence["Segment"]) -> "Segment":
        """Joins some neighbouring segments. Text that all of them have packed stays as it is."""
        rows = Rows.concat([part.rows() for part in parts])
        segment = cls(parts[0].first_row, rows.height, rows.names, rows.dictionaries)
        for name in rows.names:
            texts = [each for part in parts if isinstance(each := part._columns.get(name), _PackedText)]
            pieces, size = (
                tuple(piece for each in texts for piece in each.pieces),
                sum(each.full_size for each in texts),
            )
            may_stay = len(texts) == len(parts) and rows.height >= _ROWS_IN_A_PIECE * len(pieces)
            segment._columns[name] = _PackedText(pieces, size) if may_stay else _packed(rows.stored(name))
        segment.span = segment.ends.span()
        return segment

    @cached_property
    def ends(self) -> TimeBounds:
        """The earliest and the latest times of its rows."""
        return TimeBounds.of(self.rows())

    @property
    def has_local_times(self) -> bool:
        """Whether some of its times may have named no zone, so that --tz moves them."""
        return "is_local_time" in self._names

    @property
    def size(self) -> int:
        """The bytes that it takes in memory."""
        in_file = len(file) if isinstance(file := self._file, bytes) else 0
        return in_file + sum(column.nbytes for column in list(self._columns.values()))

    @property
    def text_size(self) -> int:
        """The bytes that its columns of text take once they are unpacked."""
        return sum(each.full_size for each in list(self._columns.values()) if isinstance(each, _PackedText))

    def rows(self) -> Rows:
        """Gives its rows, whose columns are unpacked as they are read."""
        if self.spilled_to and not self._columns:
            return self._from_file()
        return Rows(self._dictionaries, self.height, self._names, self._column)

    def rows_to_count(self) -> Rows:
        """Gives the same, but keeps which rows are page views and which visit each is in, as both are slow to find."""
        if not isinstance(rows := self.rows(), StoredRows):
            for name in ("_is_view", ANY_VISIT):
                rows = rows.with_column(name, partial(self._derive, name))
        return rows

    def forget_visits(self) -> None:
        """Drops the visits that it has kept for its rows. Whoever changes those must call it."""
        self._derived.pop(ANY_VISIT, None)

    def _derive(self, name: str) -> Ints:
        if (column := self._derived.get(name)) is None:
            column = self._derived[name] = self.rows().raw(name)
        return column

    def make_ready(self) -> None:
        """Loads its columns now, so that the next query need not wait for its file to be read."""
        for name in filterfalse(stays_text, self._names):
            if not self.spilled_to:
                self._column(name)

    def parquet(self) -> bytes:
        """Gives its rows as the bytes of a Parquet file, which it makes on first use."""
        if self._file is None:
            self._file = as_parquet(as_passing_frame(self.rows()))
        if isinstance(file := self._file, bytes):
            return file
        assert self.spilled_to
        return self.spilled_to.read(*file)

    def spill(self, file: SpillFile) -> None:
        """Writes its rows to a spill file, and frees its text, which takes the most room and is seldom asked about.

        If that raises OSError, they are still in memory.
        """
        start = file.append(memoryview(data := self.parquet()))
        with self._lock:
            kept = {name: column for name, column in self._columns.items() if not isinstance(column, _PackedText)}
            self.spilled_to, self._file, self._columns = file, (start, len(data)), {**kept}

    def unload(self) -> None:
        """Frees the columns that it still has after `spill`."""
        assert self.spilled_to
        self._columns, self._derived = {}, {}

    def moved(self, first_row: int, dictionaries: Dictionaries) -> "Segment":
        """Gives a copy for other dictionaries. It keeps only the Parquet file, in which keys are text and not ids."""
        moved = Segment(first_row, self.height, self._names, dictionaries)
        moved._file, moved.spilled_to = self._file or self.parquet(), self.spilled_to
        moved._names_in_file, moved.span, moved.ends = self._names_in_file, self.span, self.ends
        return moved

    def _from_file(self) -> Rows:
        return StoredRows.in_file(self._dictionaries, self.height, self._names_in_file, self.parquet())

    def _column(self, name: str) -> Column:
        if (packed := self._columns.get(name)) is None:
            if stays_text(name) or self.spilled_to:
                return self._from_file().stored(name)
            with self._lock:
                if (packed := self._columns.get(name)) is None:
                    packed = self._columns[name] = _packed(self._from_file().stored(name))
        if isinstance(packed, _PackedText):
            return packed.unpacked()
        return packed if len(packed) == self.height else np.broadcast_to(packed[0], (self.height,))
