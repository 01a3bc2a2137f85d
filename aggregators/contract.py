"""What every aggregator is. Live, batch and Spark runs differ only in who hands out the rows."""

from typing import Protocol, TypeVar

from aggregators.arrays import Ints
from aggregators.rows import Rows

State = TypeVar("State")


class Aggregator(Protocol[State]):
    """Any split of the rows, merged in any order, gives the same result.

    An aggregator is a frozen value that says what to count; all that changes is in the state.
    """

    def empty(self) -> State: ...

    def map(self, rows: Rows) -> State: ...

    def merge(self, left: State, right: State) -> State:
        """May change `left` and use up `right`. The cost follows `right`."""

    def result(self, state: State, keys: Ints) -> Ints:
        """The figures for these keys."""


#: The one key of an aggregator that has no dimension.
ALL = 0
