"""One Parquet file of a store: some requests of one day."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import cast
from uuid import uuid4

import polars as pl
from isal.isal_zlib import crc32

from logtop.errors import InputError, failure_of
from logtop.hadoop.layout import NO_PARTITION_KEY
from logtop.parse.batches import StoredFormat
from logtop.store.columns import as_parquet, with_the_usual_columns

REQUESTS, WORK = "requests", "work"


@dataclass(frozen=True)
class Part:
    """The manifest's entry for one Parquet file. Neither the entry nor the file ever changes."""

    name: str
    #: In UTC; None, as are `first` and `last`, for requests that have no time.
    day: str | None
    height: int
    first: int | None
    last: int | None
    #: The log's offset from UTC at `last`.
    utc_offset: int
    size: int
    checksum: int
    columns: tuple[str, ...]
    #: The fields that the log has, even if no request here has a value for them.
    fields: frozenset[str]
    formats: tuple[StoredFormat, ...]
    #: About how many bytes its columns take once they are read. Long values may pack to almost nothing.
    unpacked_size: int = 0
    #: Its keys are spelled, and its secrets hidden, as this version would do it. So it can be read as it is.
    is_normalized: bool = False
    #: The file's bytes, until they have been written to the store.
    data: bytes | None = field(default=None, repr=False, compare=False)

    @classmethod
    def of(
        cls, frame: pl.DataFrame, fields: frozenset[str], formats: tuple[StoredFormat, ...], *, is_normalized: bool
    ) -> "Part":
        """Encodes a frame of one day's requests as a new part, which is not yet on disk."""
        day, first, last, utc_offset = None, None, None, 0
        if (latest := frame["time"].arg_max()) is not None:
            seconds = frame["time"].dt.epoch("s")
            first, last, utc_offset = cast(int, seconds.min()), seconds[latest], frame["clock"][latest]
            day = str(frame["time"][latest].date())
        data = as_parquet(with_the_usual_columns(frame))
        name = f"{uuid4().hex}.parquet"
        columns = tuple(frame.columns)
        about = columns, fields, formats, int(frame.estimated_size()), is_normalized
        return cls(name, day, len(frame), first, last, utc_offset, len(data), crc32(data), *about, data)

    @classmethod
    def joining(cls, frame: pl.DataFrame, parts: Sequence["Part"]) -> "Part":
        """Makes a new part of rows from several."""
        formats = tuple(dict.fromkeys(format for part in parts for format in part.formats))
        fields = frozenset().union(*(part.fields for part in parts))
        return cls.of(frame, fields, formats, is_normalized=all(part.is_normalized for part in parts))

    def frame(self, folder: str) -> pl.DataFrame:
        """Reads its columns as they are stored."""
        return pl.read_parquet(self.read(folder), columns=list(self.columns))

    def path_in(self, folder: str) -> str:
        """Gives the path of its file within the store at `folder`."""
        return os.path.join(folder, REQUESTS, f"date={self.day or NO_PARTITION_KEY}", self.name)

    def read(self, folder: str) -> bytes:
        """Gives the bytes of its file. Raises InputError if that is missing, unreadable or fails its checksum."""
        if self.data is not None:
            return self.data
        path, problem = self.path_in(folder), "missing"
        # A writer may be moving the file into or out of the work folder right now, so both places are tried twice.
        for place in (path, os.path.join(folder, WORK, self.name)) * 2:
            try:
                with open(place, "rb") as file:
                    if crc32(data := file.read()) == self.checksum and len(data) == self.size:
                        return data
                    path, problem = place, "damaged"
            except FileNotFoundError:
                continue
            except OSError as error:
                raise failure_of(
                    error, f"{place}: {(error.strerror or '').lower()}. Check the store's disk and owner."
                ) from None
        raise DamagedPart(
            f"{path}: {problem}. Restore it from a backup, or run `logtop store repair {folder}`, which reads its"
            f" {self.height:,} requests from the logs again, and gives up those that are gone."
        )


class DamagedPart(InputError):
    """Raised when a file of a store is gone, or is not as it was written."""


def latest_offset(parts: Iterable[Part]) -> int:
    """Gives the offset from UTC that the newest requests were logged with."""
    return max(((part.last or 0, part.utc_offset) for part in parts), default=(0, 0))[1]
