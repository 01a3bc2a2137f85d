"""Keys as small integers.

A hash table in NumPy looks up a whole column at once, which lets the processor wait for many cache misses together.
With a million keys that is over twice as fast as Polars' own categories. A hash only proposes an id: the text decides.
"""

import random
from dataclasses import dataclass, field
from threading import Lock

import numpy as np
import polars as pl

from aggregators.columns.arrays import LOW_HALF, Ints

UNKNOWN = 0
#: Keys are looked up this many at a time, so that the work stays in the processor's cache.
_STRIDE = 1 << 17
#: Each addition of keys brings its own Polars buffer. Past this many, they are copied into one.
_MOST_BUFFERS = 2000
_LARGE_TABLE = 1 << 20
_ID, _HIGH_HALF, _NEVER_EMPTY = np.uint64(LOW_HALF), np.uint64(LOW_HALF << 32), np.uint64(1 << 32)
#: Keys may be this many bytes long on average. `LongKeys` limits what they take beyond that.
_USUAL_KEY = 1024


class KeysTooLong(OverflowError):
    """Raised when distinct keys are so long that they would soon take all memory."""

    def __init__(self, limit: int) -> None:
        super().__init__(
            f"distinct URLs or other values take over {limit >> 20:,} MiB, beyond {_USUAL_KEY >> 10} KiB for each, and"
            " that is the limit. Leave out the longest lines, or in a watch raise --memory."
        )


@dataclass
class LongKeys:
    """A memory limit, shared by several dictionaries, on the bytes that keys take beyond their usual length."""

    limit: int = 384 << 20
    #: The bytes that each dictionary takes, by its seed.
    taken: dict[int, int] = field(default_factory=dict)

    @property
    def is_exceeded(self) -> bool:
        """Whether the dictionaries together have passed the limit."""
        return sum(list(self.taken.values())) > self.limit


class Dictionary:
    """Gives each distinct text an id from 1 up; null is UNKNOWN. Ids mean nothing outside this object."""

    def __init__(self, long_keys: LongKeys | None = None) -> None:
        self._long_keys, self._text_size = long_keys or LongKeys(), 0
        self._seed = random.getrandbits(63)  # so that no client can choose keys that collide
        #: The keys in order of id, with room to spare.
        self._keys = pl.Series("key", [None], dtype=pl.String)
        #: An entry is 0, or a tag from the key's hash in its high half and the key's id in its low half.
        self._table: Ints = np.zeros(0, np.uint64)
        self._count, self._buffers = 1, 0
        self._asked: dict[tuple[str | None, ...], Ints] = {}
        self._lock = Lock()

    @property
    def size(self) -> int:
        """About how many bytes the dictionary takes. Polars keeps 16 for each key, besides the text."""
        return self._table.nbytes + 16 * len(self._keys) + self._text_size

    def encode(self, keys: pl.Series) -> Ints:
        """Gives the id of each key, adding new keys. Raises KeysTooLong if an earlier call passed the limit."""
        if self._long_keys.taken.get(self._seed) and self._long_keys.is_exceeded:
            raise KeysTooLong(self._long_keys.limit)
        keys, ids = keys if keys.dtype == pl.String else keys.cast(pl.String), np.empty(len(keys), np.uint32)
        for start in range(0, len(keys), _STRIDE):
            hashes = self._hashes(some := keys.slice(start, _STRIDE))
            with self._lock:
                ids[start : start + _STRIDE] = self._ids(some, hashes)
        return ids

    def ids_of(self, keys: tuple[str | None, ...]) -> Ints:
        """Encodes a few keys that are asked for again and again, and caches their ids."""
        if keys not in self._asked:
            self._asked[keys] = self.encode(pl.Series(keys, dtype=pl.String))
        return self._asked[keys]

    def decode(self, ids: Ints) -> pl.Series:
        """Gives the key of each id."""
        with self._lock:
            return self._keys[pl.Series(ids.astype(np.uint32, copy=False))]

    def saved(self) -> pl.Series:
        """Gives all keys in order of id, for `restore`."""
        with self._lock:
            return self._keys.head(self._count)

    def restore(self, keys: pl.Series) -> None:
        """Fills an empty dictionary with the keys from `saved`. The hash table is built when it is first needed."""
        assert self._count == 1
        self._keys, self._count = keys.alias("key").rechunk(), len(keys)

    def _hashes(self, keys: pl.Series) -> Ints:
        return keys.hash(self._seed).to_numpy()

    def _ids(self, keys: pl.Series, hashes: Ints) -> Ints:
        if 2 * self._count + len(keys) > len(self._table):
            self._enlarge(2 * self._count + len(keys))
        tags, places = self._tags_and_places(hashes)
        ids = self._probe(keys, tags, places)
        if (proposed := self._keys[pl.Series(ids)]).equals(keys):
            return ids
        wrong = np.flatnonzero(proposed.ne_missing(keys).to_numpy())
        while len(wrong):  # another key has the same tag, so the search goes on past it
            further = self._next(places[wrong], tags[wrong])
            ids[wrong] = self._probe(some := keys.gather(wrong), tags[wrong], further)
            places[wrong] = further
            wrong = wrong[self._keys.gather(ids[wrong]).ne_missing(some).to_numpy()]
        return ids

    def _probe(self, keys: pl.Series, tags: Ints, places: Ints) -> Ints:
        """Advances each of `places` to an entry with its key's tag, or to a free entry, where the key is added."""
        found: Ints = self._table.take(places) ^ tags
        left, newcomers, first_id = np.flatnonzero(found > _ID), [], self._count
        at, wanted = places[left], tags[left]
        while len(left):
            if len(takers := self._takers(at)):
                self._table[at[takers]] = wanted[takers] | np.arange(len(takers), dtype=np.uint64) + self._count
                self._count += len(takers)
                newcomers.append(left[takers])
            found[left], places[left] = (entries := self._table.take(at) ^ wanted), at
            others = np.flatnonzero(entries > _ID)
            left, wanted = left[others], wanted[others]
            at = self._next(at[others], wanted)
        if newcomers:
            self._keep(first_id, keys[pl.Series(np.concatenate(newcomers).astype(np.uint32))])
        return found.astype(np.uint32)

    def _takers(self, places: Ints) -> Ints:
        """Picks one winner for each free entry that several keys may have reached, and gives the winners' indexes."""
        free = np.flatnonzero(self._table.take(places) == 0)
        self._table[places[free]] = free
        return free.compress(self._table.take(places[free]) == free.view(np.uint64))

    def _keep(self, first_id: int, keys: pl.Series) -> None:
        if self._count > len(self._keys):
            self._keys = pl.concat([self._keys, self._keys.clear(self._count)], rechunk=True)
        # Adding "" copies the text, which would otherwise keep the whole block that it was cut from in memory.
        self._keys.scatter(pl.Series(np.arange(first_id, self._count, dtype=np.uint32)), keys + "")
        self._buffers += 1
        self._text_size += int(keys.estimated_size())
        self._long_keys.taken[self._seed] = max(0, self._text_size - _USUAL_KEY * self._count)
        if self._buffers > _MOST_BUFFERS:
            self._keys, self._buffers = (self._keys + "").alias("key"), 0

    def _enlarge(self, least: int) -> None:
        self._table = np.zeros(max(1024, 1 << least.bit_length() + (least < _LARGE_TABLE)), np.uint64)
        for start in range(0, self._count, _STRIDE):
            keys = self._keys.slice(start, min(_STRIDE, self._count - start))
            tags, places = self._tags_and_places(self._hashes(keys))
            entries = tags | np.arange(start, start + len(keys), dtype=np.uint64)
            while len(entries):
                is_free = self._table.take(places) == 0
                self._table[places[is_free]] = entries[is_free]
                others = np.flatnonzero(self._table.take(places) != entries)
                places, entries = self._next(places[others], entries[others]), entries[others]

    def _tags_and_places(self, hashes: Ints) -> tuple[Ints, Ints]:
        return hashes & _HIGH_HALF | _NEVER_EMPTY, hashes.view(np.int64) & len(self._table) - 1

    def _next(self, places: Ints, tags: Ints) -> Ints:
        """Gives the next entries to try. The step is odd and the size a power of two, so all can be reached."""
        further: Ints = places + (tags >> np.uint64(32)).view(np.int64) & len(self._table) - 1
        return further
