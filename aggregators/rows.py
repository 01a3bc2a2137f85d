"""A block of requests as columns, which are loaded, encoded and derived only when something asks for them."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import polars as pl

from aggregators.arrays import Ints, constant
from aggregators.dictionary import Vocabulary
from aggregators.fields import field_named

#: Numbers, the ids of keys, or text that has not been encoded yet.
Column = Ints | pl.Series


class Rows:
    """Requests as they were logged. `names` are the columns that `stored` gives; any other is worked out."""

    def __init__(
        self, vocabulary: Vocabulary, height: int, names: frozenset[str], stored: Callable[[str], Column]
    ) -> None:
        self.vocabulary, self.height, self.names, self.stored = vocabulary, height, names, stored
        self._raw: dict[str, Ints] = {}
        self._seen: dict[str, Ints] = {}

    @classmethod
    def of(cls, vocabulary: Vocabulary, height: int, columns: Mapping[str, Column]) -> "Rows":
        return cls(vocabulary, height, frozenset(columns), columns.__getitem__)

    @classmethod
    def concat(cls, parts: Sequence["Rows"]) -> "Rows":
        if len(parts) == 1:
            return parts[0]

        def load(name: str) -> Column:
            columns = [part.stored(name) if name in part.names else part.raw(name) for part in parts]
            if not any(isinstance(column, pl.Series) for column in columns):
                return np.concatenate(columns)
            decode = parts[0].vocabulary.dictionary(name).decode
            return pl.concat([column if isinstance(column, pl.Series) else decode(column) for column in columns])

        names = frozenset().union(*(part.names for part in parts))
        return cls(parts[0].vocabulary, sum(part.height for part in parts), names, load)

    def __getitem__(self, name: str) -> Ints:
        """A column of numbers, or the ids of a dimension's keys, as the vocabulary's lens shows it."""
        if not (rule := self.vocabulary.lens.get(name)):
            return self.raw(name)
        if name not in self._seen:
            self._seen[name] = rule(self)
        return self._seen[name]

    def raw(self, name: str) -> Ints:
        """The same without the lens."""
        if name not in self._raw:
            self._raw[name] = self._make(name)
        return self._raw[name]

    def text(self, dimension: str) -> pl.Series:
        if dimension in self.names and isinstance(column := self.stored(dimension), pl.Series):
            return column
        return self.vocabulary.dictionary(dimension).decode(self[dimension])

    def take(self, places: Ints | slice) -> "Rows":
        def load(name: str) -> Column:
            return (self._raw[name] if name in self._raw else self.stored(name))[places]

        height = len(range(self.height)[places]) if isinstance(places, slice) else len(places)
        return Rows(self.vocabulary, height, self.names, load)

    def _make(self, name: str) -> Ints:
        if name in self.names:
            column = self.stored(name)
            return self.vocabulary.dictionary(name).encode(column) if isinstance(column, pl.Series) else column
        if derivation := self.vocabulary.derivations.get(name):
            return self.vocabulary.derive(name, self[derivation.source])
        field = field_named(name)
        return field.from_rows(self) if field.from_rows else constant(field.missing, self.height)
