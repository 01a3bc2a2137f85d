"""Keys as small integers, which compiled code looks up straight from a column's bytes."""

import secrets
from dataclasses import dataclass, field
from threading import Lock
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from aggregators.columns.arrays import Ints, as_uint32
from logtop.native.arrow import Buffers, Columns, Texts
from logtop.native.library import call
from logtop.native.records import Keys

UNKNOWN = 0
#: A table with fewer slots than this grows fourfold, and a larger one twofold.
_LARGE_TABLE = 1 << 20
#: An arena of this many bytes grows sixteenfold, since each copy briefly takes its memory twice.
_LARGE_ARENA = 32 << 20
#: Keys may be this many bytes long on average. `LongKeys` limits what they take beyond that.
_USUAL_KEY = 1024
#: The bytes that the arena needs for a new key, besides its text.
_KEY_OVERHEAD = 24
#: With fewer bytes of text than this for each row, rows must be sharing texts. So many of those are remembered.
_SHARED_BYTES, _RECENT_TEXTS = 6, 1 << 16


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
        self._long_keys, self._seed = long_keys or LongKeys(), secrets.randbits(63)
        #: What the kernels know of it. The seeds are secret, so that no client can choose keys that collide.
        self.record = np.zeros(Keys.ARENA_SIZE + 1, np.int64)
        self.record[[Keys.SEED, Keys.OTHER_SEED, Keys.COUNT]] = self._seed, secrets.randbits(63), 1
        self._table, self._starts, self._arena = np.zeros(0, np.int64), np.zeros(1, np.int64), np.zeros(0, np.uint8)
        self._batch = np.empty(4 * Keys.BATCH, np.int64)
        self._asked: dict[tuple[str | None, ...], Ints] = {}
        self._lock = Lock()

    @property
    def count(self) -> int:
        """How many ids it has given out, with UNKNOWN."""
        return int(self.record[Keys.COUNT])

    @property
    def size(self) -> int:
        """About how many bytes the dictionary takes."""
        return self._table.nbytes + 8 * self.count + int(self.record[Keys.ARENA_USED])

    def encode(self, keys: pl.Series) -> Ints:
        """Gives the id of each key, adding new keys. Raises KeysTooLong if an earlier call passed the limit."""
        if self._long_keys.taken.get(self._seed) and self._long_keys.is_exceeded:
            raise KeysTooLong(self._long_keys.limit)
        texts, ids, row = Texts(keys), np.empty(len(keys), np.uint32), 0
        # The rows of a Parquet file mostly point into one copy of each text, whose address then tells its id.
        is_shared = len(ids) > _RECENT_TEXTS // 4 and 0 < sum(texts.buffers.sizes) < _SHARED_BYTES * len(ids)
        recent = np.zeros(2 * _RECENT_TEXTS if is_shared else 2, np.int64)
        with self._lock:
            if not len(self._table):
                self._make_room(0)
            while (
                row := call("encode", self.record, texts.record, row, ids, self._batch, recent, len(recent) // 2 - 1)
            ) < len(ids):
                self._make_room(texts.size_at(row))
            beyond_usual = self.record[Keys.ARENA_USED] - _USUAL_KEY * self.record[Keys.COUNT]
            self._long_keys.taken[self._seed] = max(0, int(beyond_usual))
        return ids

    def ids_of(self, keys: tuple[str | None, ...]) -> Ints:
        """Encodes a few keys that are asked for again and again, and caches their ids."""
        if keys not in self._asked:
            self._asked[keys] = self.encode(pl.Series(keys, dtype=pl.String))
        return self._asked[keys]

    def decode(self, ids: Ints) -> pl.Series:
        """Gives the key of each id."""
        with self._lock:  # what is in these arrays never changes, though they may be replaced by longer ones
            arena, starts, count = self._arena, self._starts, self.count
        keys = Columns(len(ids), 1, Buffers.of(arena))
        if call("decode", arena, starts, count, as_uint32(ids), keys.record):
            raise IndexError("an id is not in this dictionary")
        return keys.finished()[0].alias("key")

    def saved(self) -> pl.Series:
        """Gives all keys in order of id, for `restore`."""
        return Dictionary.decode(self, np.arange(self.count))

    def restore(self, keys: pl.Series) -> None:
        """Fills an empty dictionary with the keys from `saved`."""
        assert self.count == 1
        Dictionary.encode(self, keys)

    def _make_room(self, key_size: int) -> None:
        """Grows whatever is too small for one more key. The table is never more than half full."""
        record, count, used = self.record, self.record[Keys.COUNT], self.record[Keys.ARENA_USED]
        if used + key_size + _KEY_OVERHEAD > len(self._arena):
            size = max(4096, 2 * (used + key_size + _KEY_OVERHEAD))
            self._arena = _longer(self._arena[:used], size if size < _LARGE_ARENA else max(size, 16 * _LARGE_ARENA))
            record[[Keys.ARENA, Keys.ARENA_SIZE]] = self._arena.ctypes.data, len(self._arena)
        if count == len(self._starts):
            slots = max(1024, len(self._table) * (4 if len(self._table) < _LARGE_TABLE else 2))
            self._table, self._starts = np.zeros(slots, np.int64), _longer(self._starts, slots // 2)
            record[[Keys.TABLE, Keys.SLOTS]] = self._table.ctypes.data, slots
            record[[Keys.STARTS, Keys.MOST]] = self._starts.ctypes.data, len(self._starts)
            call("fill_table", record, self._batch)


def _longer(array: NDArray[Any], size: int) -> NDArray[Any]:
    """Copies an array to the start of a longer one, whose rest takes no memory until it is written."""
    longer = np.empty(size, array.dtype)
    longer[: len(array)] = array
    return longer
