"""Columns that are loaded, encoded and derived only when something asks for them."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import polars as pl

from aggregators.columns.arrays import Ints, Mask
from aggregators.columns.dictionaries import Dictionaries


class LazyColumns(ABC):
    """Gives the columns of some requests by name, and keeps each one that it has made.

    `stored` loads the columns in `names`. The rules in `fields` derive all others, and are written against this class.
    """

    def __init__(
        self, dictionaries: Dictionaries, height: int, names: frozenset[str], stored: Callable[[str], Ints | pl.Series]
    ) -> None:
        self.dictionaries, self.height, self.names, self.stored = dictionaries, height, names, stored
        self._raw: dict[str, Ints] = {}
        self._plain: dict[str, Ints] = {}
        self._shown: dict[str, Ints] = {}
        self._shared: dict[object, Any] = {}

    def __getitem__(self, name: str) -> Ints:
        """Gives a column as it is shown, transformed and anonymized: numbers, or the ids of keys."""
        if name not in self._shown:
            self._shown[name] = self.dictionaries.anonymized(name, self.plain(name))
        return self._shown[name]

    def plain(self, name: str) -> Ints:
        """Gives a column that is transformed but not anonymized. Other columns are derived from these."""
        if not (rule := self.dictionaries.transforms.get(name)):
            return self.raw(name)
        if name not in self._plain:
            self._plain[name] = rule(self)
        return self._plain[name]

    def raw(self, name: str) -> Ints:
        """Gives a column that is neither transformed nor anonymized."""
        if name not in self._raw:
            self._raw[name] = self._make(name)
        return self._raw[name]

    def has_key(self, dimension: str, key: str | None) -> Mask:
        """Marks the rows whose key in this dimension, before it is anonymized, is `key`."""
        marks: Mask = self.plain(dimension) == self.dictionaries.id_of(dimension, key)
        return marks

    def text(self, dimension: str) -> pl.Series:
        """Gives the keys of a dimension as text, as they are shown."""
        if (column := self.unencoded(dimension)) is None:
            return self.dictionaries.dictionary(dimension).decode(self[dimension])
        return anonymizer(column) if (anonymizer := self.dictionaries.anonymizer(dimension)) else column

    def plain_text(self, dimension: str) -> pl.Series:
        """Gives the keys of a dimension as text, not anonymized."""
        column = self.unencoded(dimension)
        return self.dictionaries.dictionary(dimension).decode(self.plain(dimension)) if column is None else column

    def unencoded(self, name: str) -> pl.Series | None:
        """Gives a column that is stored as text, or else None. Encoding request ids and the like would be waste."""
        return column if name in self.names and isinstance(column := self.stored(name), pl.Series) else None

    @abstractmethod
    def take(self, places: Ints | slice) -> "LazyColumns":
        """Gives the rows at these indexes."""

    @abstractmethod
    def _make(self, name: str) -> Ints:
        """Loads or derives a raw column."""
