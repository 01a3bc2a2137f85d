"""A block of requests as columns, which are loaded, encoded and derived only when something asks for them."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import polars as pl

from aggregators.columns.arrays import Ints, Mask, constant
from aggregators.columns.dictionaries import Dictionaries
from aggregators.columns.fields import field_named
from aggregators.columns.pairs import PairDictionary, parts_of
from aggregators.columns.per_key import Derivation

#: Numbers, the ids of keys, or text that has not been encoded yet.
Column = Ints | pl.Series


class Rows:
    """Requests as they were logged. `names` are the columns that `stored` gives; any other is worked out."""

    def __init__(
        self, dictionaries: Dictionaries, height: int, names: frozenset[str], stored: Callable[[str], Column]
    ) -> None:
        self.dictionaries, self.height, self.names, self.stored = dictionaries, height, names, stored
        self._raw: dict[str, Ints] = {}
        self._plain: dict[str, Ints] = {}
        self._shown: dict[str, Ints] = {}

    @classmethod
    def of(cls, dictionaries: Dictionaries, height: int, columns: Mapping[str, Column]) -> "Rows":
        return cls(dictionaries, height, frozenset(columns), columns.__getitem__)

    @classmethod
    def concat(cls, parts: Sequence["Rows"]) -> "Rows":
        if len(parts) == 1:
            return parts[0]

        def load(name: str) -> Column:
            columns = [part.stored(name) if name in part.names else part.raw(name) for part in parts]
            if not any(isinstance(column, pl.Series) for column in columns):
                return np.concatenate(columns)
            decode = parts[0].dictionaries.dictionary(name).decode
            return pl.concat([column if isinstance(column, pl.Series) else decode(column) for column in columns])

        names = frozenset().union(*(part.names for part in parts))
        return cls(parts[0].dictionaries, sum(part.height for part in parts), names, load)

    def __getitem__(self, name: str) -> Ints:
        """A column of numbers, or the ids of a dimension's keys, as they are shown."""
        if name not in self._shown:
            self._shown[name] = self.dictionaries.anonymized(name, self.plain(name))
        return self._shown[name]

    def plain(self, name: str) -> Ints:
        """The same with no key disguised. Other columns are worked out from these."""
        if not (rule := self.dictionaries.transforms.get(name)):
            return self.raw(name)
        if name not in self._plain:
            self._plain[name] = rule(self)
        return self._plain[name]

    def raw(self, name: str) -> Ints:
        """The same without the transforms."""
        if name not in self._raw:
            self._raw[name] = self._make(name)
        return self._raw[name]

    def has_key(self, dimension: str, key: str | None) -> Mask:
        marks: Mask = self.plain(dimension) == int(self.dictionaries.dictionary(dimension).ids_of((key,))[0])
        return marks

    def text(self, dimension: str) -> pl.Series:
        if (column := self.unencoded(dimension)) is None:
            return self.dictionaries.dictionary(dimension).decode(self[dimension])
        return anonymizer(column) if (anonymizer := self.dictionaries.anonymizer(dimension)) else column

    def plain_text(self, dimension: str) -> pl.Series:
        column = self.unencoded(dimension)
        return self.dictionaries.dictionary(dimension).decode(self.plain(dimension)) if column is None else column

    def unencoded(self, name: str) -> pl.Series | None:
        """The column, if it is still text. Request ids and their kin would fill a dictionary for nothing."""
        return column if name in self.names and isinstance(column := self.stored(name), pl.Series) else None

    def take(self, places: Ints | slice) -> "Rows":
        def load(name: str) -> Column:
            return (self._raw[name] if name in self._raw else self.stored(name))[places]

        height = len(range(self.height)[places]) if isinstance(places, slice) else len(places)
        return Rows(self.dictionaries, height, self.names, load)

    def _make(self, name: str) -> Ints:
        if name in self.names:
            column = self.stored(name)
            return self.dictionaries.dictionary(name).encode(column) if isinstance(column, pl.Series) else column
        if "+" in name and isinstance(pairs := self.dictionaries.dictionary(name), PairDictionary):
            return pairs.of_parts([self[part] for part in parts_of(name)])
        field, derivation = field_named(name), self.dictionaries.derivations.get(name)
        if not derivation and field.source and field.from_keys:
            derivation = Derivation(field.source, field.from_keys)
        if derivation:
            source = self[derivation.source] if derivation.reads_anonymized else self.plain(derivation.source)
            return self.dictionaries.derive(name, derivation, source)
        return field.from_rows(self) if field.from_rows else constant(field.missing, self.height)
