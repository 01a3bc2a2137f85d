"""Hashes of erased requests, by which those are known again when a log is read once more."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from hashlib import blake2b

import numpy as np
import polars as pl

from aggregators.columns.arrays import Ints, Mask
from aggregators.columns.fields import NO_TIME
from aggregators.columns.rows import Rows
from aggregators.columns.timestamps import HOUR
from logtop.duplicates.matching import frame_of, identifying

_HASH = np.dtype(">u8")


@dataclass(frozen=True)
class Tombstones:
    """The hashes of some requests of one hour. A store keeps them, so the hash must not change."""

    #: The first and the last Unix time of that hour.
    first: int
    last: int
    #: The fields that were hashed, besides the time.
    fields: tuple[str, ...]
    hashes: bytes


def tombstones_of(rows: Rows, places: Ints, chosen_by: Collection[str]) -> Iterator[Tombstones]:
    """Yields the tombstones of some rows, which were chosen by these fields.

    If it can, it hashes only those and the address and the page, since a copy of the log may lack any other field.
    """
    times, names = rows.raw("time")[places], set(rows.names)
    if {"ip", "page"} <= names and (times != NO_TIME).all():
        names &= {"ip", "forwarded", "page", *chosen_by}
    fields, hours = tuple(sorted(identifying(names))), times // HOUR
    hashes = _hashes(rows, places, fields)
    for hour in np.unique(hours).tolist():
        own = np.unique(hashes[hours == hour]).astype(_HASH)
        yield Tombstones(hour * HOUR, (hour + 1) * HOUR - 1, fields, own.tobytes())


def were_erased(rows: Rows, places: Ints, tombstones: Sequence[Tombstones]) -> Mask:
    """Marks those of some rows that have a tombstone."""
    is_erased = np.zeros(len(places), np.bool_)
    if not tombstones or not len(places):
        return is_erased
    times, by_fields = rows.raw("time")[places], dict[tuple[str, ...], list[Tombstones]]()
    first, last = int(times.min()), int(times.max())
    for each in (each for each in tombstones if each.first <= last and each.last >= first):
        by_fields.setdefault(each.fields, []).append(each)
    for fields, near in by_fields.items():
        suspects = np.flatnonzero(np.isin(times // HOUR, [each.first // HOUR for each in near]))
        known = np.frombuffer(b"".join(each.hashes for each in near), _HASH)
        is_erased[suspects] |= np.isin(_hashes(rows, places[suspects], fields), known)
    return is_erased


def _hashes(rows: Rows, places: Ints, fields: Sequence[str]) -> Ints:
    frame = frame_of(rows, places, fields)
    values = (pl.col(name).cast(pl.String).fill_null("") if name in frame else pl.lit("") for name in ("time", *fields))
    texts = frame.select(pl.concat_str(values, separator="\0").cast(pl.Binary)).to_series()
    return np.frombuffer(b"".join(blake2b(text, digest_size=_HASH.itemsize).digest() for text in texts), _HASH)
