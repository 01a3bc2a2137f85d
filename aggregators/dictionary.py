"""Keys as small integers, and work that is done once per distinct key."""

from collections.abc import Callable
from dataclasses import dataclass, field
from threading import Lock

import numpy as np
import polars as pl

from aggregators.arrays import Ints, distinct, extent, grown

UNKNOWN = 0


class Dictionary:
    """Gives each distinct text an id from 1 up; null is UNKNOWN. Ids mean nothing outside this object."""

    def __init__(self) -> None:
        self._dtype = pl.Categorical(pl.Categories.random())
        # Polars forgets a mapping that no series refers to.
        self._anchor = pl.Series([], dtype=self._dtype)
        self._asked: dict[tuple[str | None, ...], Ints] = {}

    def encode(self, keys: pl.Series) -> Ints:
        codes = keys.cast(self._dtype).to_physical()
        ids: Ints = (codes + 1).fill_null(UNKNOWN).to_numpy() if codes.has_nulls() else codes.to_numpy() + np.uint32(1)
        return ids

    def ids_of(self, keys: tuple[str | None, ...]) -> Ints:
        """For the few keys that are asked for again and again."""
        if keys not in self._asked:
            self._asked[keys] = self.encode(pl.Series(keys, dtype=pl.String))
        return self._asked[keys]

    def decode(self, ids: Ints) -> pl.Series:
        return self.categories(ids).cast(pl.String)

    def categories(self, ids: Ints) -> pl.Series:
        codes = pl.Series("key", ids.astype(np.uint32) - np.uint32(1))
        if len(unknown := np.flatnonzero(ids == UNKNOWN)):
            codes = codes.scatter(unknown, None)
        return codes.cat.to(self._dtype)


class PerKey:
    """Turns ids into small whole numbers, calling `compute` once for each key ever seen."""

    def __init__(self, dictionary: Dictionary, compute: Callable[[pl.Series], Ints]) -> None:
        self._dictionary = dictionary
        self._compute = compute
        self._answers_plus_one: Ints = np.zeros(0, np.int32)
        self._lock = Lock()

    def __call__(self, ids: Ints) -> Ints:
        with self._lock:
            answers = self._answers_plus_one = grown(self._answers_plus_one, extent(ids))
        found = answers.take(ids)
        if not found.all():
            with self._lock:
                answers = self._answers_plus_one
                new = distinct(ids[found == 0])
                if len(new := new[answers[new] == 0]):
                    answers[new] = self._compute(self._dictionary.decode(new)) + 1
            found = answers.take(ids)
        found -= 1
        return found


@dataclass(frozen=True)
class Derivation:
    """A dimension that follows from the keys of another."""

    source: str
    compute: Callable[[pl.Series], pl.Series]
    #: Sentences about what has gone wrong with the outside data that it uses.
    troubles: list[str] = field(default_factory=list, compare=False)
    #: It follows from the keys as they are shown, so that it cannot give away what a disguise hides.
    reads_disguise: bool = False
