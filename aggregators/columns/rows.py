"""A set of requests as columns, which is what every aggregator and filter reads."""

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from typing import TypeVar

import numpy as np
import polars as pl

from aggregators.columns.arrays import Ints, constant, gathered
from aggregators.columns.dictionaries import Dictionaries
from aggregators.columns.fields import ANY_VISIT, field_named
from aggregators.columns.lazy_columns import LazyColumns
from aggregators.columns.pairs import PairDictionary, parts_of
from aggregators.columns.per_key import Derivation
from aggregators.columns.visit_table import VisitTable

#: Numbers, the ids of keys, or text that has not been encoded yet.
Column = Ints | pl.Series
Result = TypeVar("Result")


class Rows(LazyColumns):
    """Some requests. The columns in `names` are stored as they were logged, and any other is derived on demand."""

    @classmethod
    def of(cls, dictionaries: Dictionaries, height: int, columns: Mapping[str, Column]) -> "Rows":
        """Makes rows from columns that are already in memory."""
        return cls(dictionaries, height, frozenset(columns), columns.__getitem__)

    @classmethod
    def concat(cls, parts: Sequence["Rows"]) -> "Rows":
        """Joins several sets of rows that share their dictionaries. Each column is joined when it is first read."""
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

    def take(self, places: Ints | slice) -> "Rows":
        """Gives the rows at these indexes. Each column is gathered when it is first read."""

        def load(name: str) -> Column:
            column = self._raw[name] if name in self._raw else self.stored(name)
            if isinstance(column, pl.Series) or isinstance(places, slice):
                return column[places]
            return gathered(column, places)

        return Rows(self.dictionaries, self._count(places), self.names, load)

    def with_column(self, added: str, make: Callable[[], Ints]) -> "Rows":
        """Gives the same rows with one more stored column, which is made each time that it is loaded."""

        def load(name: str) -> Column:
            return make() if name == added else self.stored(name)

        return Rows(self.dictionaries, self.height, self.names | {added}, load)

    def with_visits(self, visits: VisitTable) -> "Rows":
        """Gives the same rows, which look up their visits in this table."""
        (dictionaries := copy(self.dictionaries)).visits = visits
        return Rows(dictionaries, self.height, self.names - {ANY_VISIT}, self.stored)

    def shared(self, make: Callable[["Rows"], Result]) -> Result:
        """Gives `make(self)`, which is worked out once for all the aggregators that need it."""
        if make not in self._shared:
            self._shared[make] = make(self)
        result: Result = self._shared[make]
        return result

    def _count(self, places: Ints | slice) -> int:
        return len(range(self.height)[places]) if isinstance(places, slice) else len(places)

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
            return self.dictionaries.map_keys(derivation.source, name, derivation.compute, source, into=name)
        return field.from_rows(self) if field.from_rows else constant(field.missing, self.height)
