"""The dictionaries that a set of rows shares, with cached results for their keys."""

from collections.abc import Callable, Container, Iterable, Mapping
from copy import copy
from dataclasses import dataclass, field
from functools import lru_cache
from threading import Lock
from typing import Any

import polars as pl

from aggregators.columns.arrays import Ints
from aggregators.columns.dictionary import Dictionary, LongKeys
from aggregators.columns.pairs import PairDictionary, parts_of
from aggregators.columns.per_key import Derivation, PerKey
from aggregators.columns.visit_table import VisitLookup, split_attribute

_MEMOS_KEPT, _FILTERS_KEPT = 128, 12
#: These dimensions use the dictionary of another. Visitors are nearly always addresses, and then one column of ids
#: serves for both.
_SHARED = {
    "visitor": "ip",
    "route": "page",
    "entry_page": "page",
    "exit_page": "page",
    "external_site": "referrer_site",
    "next_page": "page",
    "previous_page": "page",
    "_missing_page": "page",
    "_linked_from": "referrer",
}
#: `_keys.NAME` is an amount as keys, for what needs those.
KEYS_PREFIX = "_keys."
Anonymizer = Callable[[pl.Series], pl.Series]


@lru_cache(maxsize=1024)
def _owner(dimension: str) -> str:
    name = split_attribute(dimension)[1].removeprefix(KEYS_PREFIX)
    return _SHARED.get(name, name)


@dataclass(eq=False)
class Dictionaries:
    """Holds a dictionary for each dimension, and caches what has been computed from their keys."""

    derivations: Mapping[str, Derivation]
    #: For each column that an option such as --tz changes, the function that computes it from the rows.
    transforms: Mapping[str, Callable[[Any], Ints]] = field(default_factory=dict)
    #: Gives the function that anonymizes a dimension's keys, or None if they are shown as they are.
    anonymizer: Callable[[str], Anonymizer | None] = lambda dimension: None
    #: The hosts whose links are the site's own.
    own_sites: tuple[str, ...] = ()
    #: How many bytes one table of pairs may take.
    pair_memory: int = 1 << 62
    long_keys: LongKeys = field(default_factory=LongKeys)
    #: The visits, once they have been formed. Until then no request is in one.
    visits: VisitLookup | None = None
    _by_dimension: dict[str, Dictionary] = field(default_factory=dict)
    _memos: dict[tuple[str, object], PerKey] = field(default_factory=dict)
    _lock: Lock = field(default_factory=Lock)

    @property
    def troubles(self) -> list[str]:
        """Warnings about the outside data that derivations use, such as a damaged database of places."""
        return list(dict.fromkeys(trouble for rule in self.derivations.values() for trouble in rule.troubles))

    def without_transforms(self) -> "Dictionaries":
        """Gives a copy that shares the dictionaries, for columns that have already been transformed."""
        plain = copy(self)
        plain.transforms = {}
        return plain

    def dictionary(self, dimension: str) -> Dictionary:
        """Gives the dictionary of a dimension, and creates it on first use."""
        dimension = _owner(dimension)
        if known := self._by_dimension.get(dimension):
            return known
        if len(parts := parts_of(dimension)) == 1:
            return self._by_dimension.setdefault(dimension, Dictionary(self.long_keys))
        pairs = PairDictionary(dimension, list(map(self.dictionary, parts)), self.pair_memory)
        return self._by_dimension.setdefault(dimension, pairs)

    def id_of(self, dimension: str, key: str | None) -> int:
        """Gives the id of one key, and adds the key if it is new."""
        return int(self.dictionary(dimension).ids_of((key,))[0])

    @property
    def size_for_questions(self) -> int:
        """The bytes that are taken only because of queries: dictionaries of pairs, and cached filters and searches."""
        with self._lock:
            memos = [memo for (_, purpose), memo in self._memos.items() if isinstance(purpose, tuple)]
        pairs = [each for name, each in list(self._by_dimension.items()) if "+" in name]
        return sum(memo.size for memo in memos) + sum(each.size for each in pairs)

    def forget_old_filters(self) -> None:
        """Drops the cached results of all but the latest filters and searches."""
        with self._lock:
            for key in [key for key in self._memos if isinstance(key[1], tuple)][:-_FILTERS_KEPT]:
                del self._memos[key]

    def keep_only_pairs(self, in_use: Container[str | None]) -> None:
        """Frees the dictionaries of pairs such as `route+status`, except for those in use."""
        with self._lock:
            for name in [name for name in list(self._by_dimension) if "+" in name and name not in in_use]:
                del self._by_dimension[name]
                self._memos = {key: memo for key, memo in self._memos.items() if key[0] != name}

    def saved(self, dimensions: Iterable[str]) -> dict[str, pl.Series]:
        """Gives the keys, in order of id, of every dictionary that these dimensions use."""
        names = {_owner(name) for whole in dimensions for name in (whole, *parts_of(whole))}
        return {name: self.dictionary(name).saved() for name in names}

    def per_key(
        self, dimension: str, purpose: object, compute: Callable[[pl.Series], Ints], *, is_cheap: bool = False
    ) -> PerKey:
        """Gives a function of ids that calls `compute` once for each key, and caches it under `purpose`.

        A filter or a search passes a tuple as its purpose. The least recently used caches are dropped.
        """
        with self._lock:
            memo = self._memos.pop((dimension, purpose), None) or PerKey(
                self.dictionary(dimension), compute, is_cheap=is_cheap
            )
            self._memos[dimension, purpose] = memo
            if len(self._memos) > _MEMOS_KEPT:
                del self._memos[next(iter(self._memos))]
            return memo

    def map_keys(
        self, dimension: str, purpose: str, compute: Callable[[pl.Series], pl.Series], ids: Ints, into: str = ""
    ) -> Ints:
        """Applies `compute` once to each distinct key, and gives the results as ids of this dimension, or of `into`."""
        encode = self.dictionary(into or dimension).encode
        return self.per_key(dimension, purpose, lambda keys: encode(compute(keys)))(ids)

    def anonymized(self, dimension: str, ids: Ints) -> Ints:
        """Replaces ids with those of their anonymized keys, if this dimension is anonymized."""
        anonymizer = self.anonymizer(dimension)
        return self.map_keys(dimension, "anonymized", anonymizer, ids) if anonymizer else ids
