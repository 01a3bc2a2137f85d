"""What every aggregator is. Live, batch and Spark runs differ only in who hands out the rows."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, TypeVar

import polars as pl

from aggregators.columns.arrays import Ints, constant
from aggregators.columns.dictionaries import Dictionaries
from aggregators.columns.rows import Rows

State = TypeVar("State")
#: The one key of an aggregator that has no dimension.
ALL = 0


class BeyondSummary(Exception):
    """A summary does not hold, or would be too large to hold, what these keys need. They must be counted from rows."""

    #: The one whose result was asked for.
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
        return (*self.reads, *filter(None, [self.dimension]))

    @abstractmethod
    def empty(self) -> State: ...

    @abstractmethod
    def map(self, rows: Rows) -> State: ...

    def merge(self, left: State, right: State) -> State:
        """May change `left` and use up `right`. The cost follows `right`."""
        merged: State = left.absorb(right)  # type: ignore[attr-defined]
        return merged

    @abstractmethod
    def result(self, state: State, keys: Ints) -> Ints:
        """The figures for these keys."""

    @abstractmethod
    def columns(self, state: State, *, is_final: bool = False) -> dict[str, Ints]:
        """The state as a table. Its columns `key` and `visitor` hold ids.

        With `is_final`, no other state has any of its visitors, so only their number need be given.
        """

    @abstractmethod
    def of_columns(self, columns: Mapping[str, Ints]) -> State:
        """From that table. If it has ids, any of its rows will do."""

    def summary(self, state: State, keys: Ints, present: Ints) -> dict[str, Ints]:
        """Enough to go on counting `keys`, where it can, and all that are not `present`. Raises BeyondSummary."""
        return self.columns(state)

    def of_summary(self, arrays: Mapping[str, Ints]) -> State:
        """For a vocabulary that gives its keys the same ids. Its `result` may raise BeyondSummary."""
        return self.of_columns(arrays)

    def without(self, whole: State, part: State) -> State:
        """A new state, of the rows of `whole` that are not those of `part`. Only if `can_subtract`."""
        raise NotImplementedError

    def may_have_fallen(self, state: State) -> bool:
        """Whether rows were seen that lower a result which otherwise only grows."""
        return False

    def keys_of(self, rows: Rows) -> Ints:
        return rows[self.dimension] if self.dimension else constant(ALL, rows.height)

    def dictionaries(self) -> dict[str, str]:
        """For each column that holds ids, whose they are."""
        return {"visitor": "visitor"} | ({"key": self.dimension} if self.dimension else {})

    def to_frame(self, columns: Mapping[str, Ints], dictionaries: Dictionaries) -> pl.DataFrame:
        """With values in place of ids, which mean nothing in another process."""
        coded = {name: dictionaries.dictionary(owner) for name, owner in self.dictionaries().items()}
        return pl.DataFrame({name: coded[name].decode(ids) if name in coded else ids for name, ids in columns.items()})

    def from_frame(self, frame: pl.DataFrame, dictionaries: Dictionaries) -> State:
        coded = {name: dictionaries.dictionary(owner) for name, owner in self.dictionaries().items()}
        return self.of_columns({c.name: coded[c.name].encode(c) if c.name in coded else c.to_numpy() for c in frame})
