"""The interface of every aggregator. Live, batch and Spark runs differ only in who hands out the rows."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np
import polars as pl

from aggregators.columns.arrays import Ints, Mask, constant
from aggregators.columns.dictionaries import Dictionaries
from aggregators.columns.rows import Rows

State = TypeVar("State")
#: The one key of an aggregator that has no dimension.
ALL = 0


class BeyondSummary(Exception):
    """Raised when a saved summary cannot answer for some keys, which must then be counted from the rows."""

    #: The aggregator whose result was asked for.
    aggregator: "Aggregator[Any]"


@dataclass(frozen=True)
class Aggregator(ABC, Generic[State]):
    """Says what to count for each key of a dimension, or with None for all rows. All that changes is in its state.

    Any split of the rows, merged in any order, gives the same result.
    """

    dimension: str | None = None
    #: The columns that it reads, besides its dimension.
    reads: ClassVar[tuple[str, ...]] = ()
    can_subtract: ClassVar[bool] = False

    @property
    def fields(self) -> tuple[str, ...]:
        """All the columns that it reads."""
        return (*self.reads, *filter(None, [self.dimension]))

    @abstractmethod
    def empty(self) -> State:
        """Gives the state of no rows."""

    @abstractmethod
    def map(self, rows: Rows) -> State:
        """Counts some rows into a new state."""

    def merge(self, left: State, right: State) -> State:
        """Combines two states, at a cost that depends on `right`. It may change `left` and use up `right`."""
        merged: State = left.merge(right)  # type: ignore[attr-defined]
        return merged

    @abstractmethod
    def result(self, state: State, keys: Ints) -> Ints:
        """Reads the figures for these keys from a state."""

    @abstractmethod
    def columns(self, state: State, *, is_final: bool = False) -> dict[str, Ints]:
        """Turns a state into a table, in which the columns `key` and `visitor` hold ids.

        With `is_final`, no other state has any of its visitors, so only their number need be given.
        """

    @abstractmethod
    def of_columns(self, columns: Mapping[str, Ints]) -> State:
        """Rebuilds a state from the table that `columns` gave. A table with ids may be cut to any of its rows."""

    def summary(self, state: State, keys: Ints, present: Ints) -> dict[str, Ints]:
        """Gives arrays to save, from which counting can go on later. May raise BeyondSummary.

        They serve for `keys` where that is possible, and for all keys that are not yet `present`.
        """
        return self.columns(state)

    def of_summary(self, arrays: Mapping[str, Ints]) -> State:
        """Rebuilds a state from `summary`, given dictionaries with the same ids. `result` may raise BeyondSummary."""
        return self.of_columns(arrays)

    def without(self, whole: State, part: State) -> State:
        """Subtracts the rows of `part` from those of `whole`, into a new state. Only if `can_subtract`."""
        raise NotImplementedError

    def counts(self, rows: Rows) -> Mask:
        """Marks the rows that make a difference to it."""
        return np.ones(rows.height, np.bool_)

    def revised(self, state: State, gone: Rows, come: Rows) -> State | None:
        """Takes some rows out of a state and puts others in, after visits have changed. None if it cannot.

        The rows that are `gone` have the visits as they were, and those that have `come` have them as they are.
        """
        if gone.height and not self.can_subtract:
            return None
        return self.merge(self.without(state, self.map(gone)) if gone.height else state, self.map(come))

    def may_have_fallen(self, state: State) -> bool:
        """Whether a result that normally only grows may have fallen, as a sum does with negative amounts."""
        return False

    def keys_of(self, rows: Rows) -> Ints:
        """Gives the id of each row's key, which is ALL if there is no dimension."""
        return rows[self.dimension] if self.dimension else constant(ALL, rows.height)

    def dictionaries(self) -> dict[str, str]:
        """Names the dictionary of each column that holds ids, in the table that `columns` gives."""
        return {"visitor": "visitor"} | ({"key": self.dimension} if self.dimension else {})

    def to_frame(self, columns: Mapping[str, Ints], dictionaries: Dictionaries) -> pl.DataFrame:
        """Replaces the ids in a table from `columns` with keys, since ids mean nothing in another process."""
        coded = {name: dictionaries.dictionary(owner) for name, owner in self.dictionaries().items()}
        return pl.DataFrame({name: coded[name].decode(ids) if name in coded else ids for name, ids in columns.items()})

    def from_frame(self, frame: pl.DataFrame, dictionaries: Dictionaries) -> State:
        """Rebuilds a state from a table that `to_frame` gave, perhaps in another process."""
        coded = {name: dictionaries.dictionary(owner) for name, owner in self.dictionaries().items()}
        return self.of_columns({c.name: coded[c.name].encode(c) if c.name in coded else c.to_numpy() for c in frame})
