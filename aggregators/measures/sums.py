"""Running counts and sums per key: PV, bytes, phone flow, word count."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest

import numpy as np

from aggregators.columns.arrays import Ints, as_uint32, constant, distinct, extent, grown
from aggregators.columns.fields import Kind, field_named
from aggregators.columns.rows import Rows
from aggregators.measures.contract import ALL, Aggregator
from logtop.native.library import call

_SUM_LIMIT = 9.2e18
_TOUCHED_LIMIT = 50_000


class SumTooLarge(OverflowError):
    """Raised when a sum would overflow 64 bits, and so be wrong."""

    def __init__(self) -> None:
        super().__init__("a sum has passed 9.2e18, the most that 64 bits hold. Narrow the input with --where.")


@dataclass
class Tally:
    """Keeps a 64-bit sum for each id. Additions are buffered until it is merged into or read."""

    pending: list[tuple[Ints, Ints]] = field(default_factory=list)
    sums: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    #: The sum of all absolute amounts: while it fits, no sum can have wrapped.
    magnitude: float = 0.0
    has_negatives: bool = False
    _touched: list[Ints] | None = None
    _touched_count: int = 0
    _key_count: int = 0

    @classmethod
    def of_amounts(cls, ids: Ints, amounts: Ints) -> "Tally":
        """Makes a tally that adds each amount to its id."""
        # The amounts' bits together show at once that all are small and none is negative, as is usual.
        bits = int(np.bitwise_or.reduce(amounts))
        is_small = 0 <= bits * len(amounts) < _SUM_LIMIT
        magnitude = amounts.sum(dtype=np.int64) if is_small else np.abs(amounts.astype(float)).sum()
        return cls([(ids, amounts)], magnitude=float(magnitude), has_negatives=bits < 0)

    def merge(self, other: "Tally") -> "Tally":
        """Adds the sums of another tally to this one."""
        self.pending += other.pending
        if len(other.sums):
            self.pending.append((present := np.flatnonzero(other.sums), other.sums[present]))
        self.magnitude += other.magnitude
        self.has_negatives |= other.has_negatives
        return self.compact()

    def compact(self) -> "Tally":
        """Applies the buffered additions. Raises SumTooLarge if a sum could overflow."""
        if self.magnitude > _SUM_LIMIT:
            raise SumTooLarge
        for ids, amounts in self.pending:
            assert len(amounts) == len(ids)
            self._touch(ids)
            step = int(amounts.strides != (0,))
            row, columns = 0, (as_uint32(ids), np.ascontiguousarray(amounts if step else amounts[:1], np.int64), step)
            while (row := call("add_at", self.sums, len(self.sums), *columns, row, len(ids))) < len(ids):
                self.sums = grown(self.sums, extent(ids))
        self.pending = []
        return self

    def of(self, ids: Ints) -> Ints:
        """Gives the sums of these ids."""
        self.sums = grown(self.compact().sums, extent(ids))
        return self.sums[ids]

    def present(self, *others: "Tally") -> Ints:
        """Gives the ids whose sum is not zero, here or in one of the others."""
        columns = [each.compact().sums for each in (self, *others)]
        is_present = np.zeros(max(map(len, columns)), np.bool_)
        for sums in columns:
            is_present[: len(sums)] |= sums != 0
        return np.flatnonzero(is_present)

    def without(self, part: "Tally") -> "Tally":
        """Subtracts another tally, into a new one."""
        sums, keys = self.compact().sums.copy(), part.present()
        (sums := grown(sums, extent(keys)))[keys] -= part.of(keys)
        return Tally(sums=sums, magnitude=self.magnitude, has_negatives=self.has_negatives)

    def take_touched(self) -> tuple[Ints | None, int]:
        """Gives the ids added to since the last call (None if too many), and how many ids have a sum."""
        touched, self._touched, self._touched_count = self.compact()._touched, [np.zeros(0, np.int64)], 0
        if touched is None:
            self._key_count = int(np.count_nonzero(self.sums))
        return None if touched is None else distinct(np.concatenate(touched)), self._key_count

    def _touch(self, ids: Ints) -> None:
        self._touched_count += len(ids)
        if self._touched is None or self._touched_count > _TOUCHED_LIMIT:
            self._touched = None
        else:
            self.sums = grown(self.sums, extent(ids))
            self._touched.append(ids.copy())
            self._key_count += len(distinct(ids[self.sums[ids] == 0]))


@dataclass
class Tallies:
    """Keeps several sums for each id. Those that it has no tally for are zero."""

    tallies: list[Tally] = field(default_factory=list)

    @classmethod
    def of_amounts(cls, ids: Ints, amounts: Sequence[Ints]) -> "Tallies":
        """Makes a tally for each column of amounts."""
        return cls([Tally.of_amounts(ids, each) if each.any() else Tally() for each in amounts])

    @classmethod
    def of_columns(cls, columns: Mapping[str, Ints]) -> "Tallies":
        """Rebuilds the sums from the table that `columns` gave."""
        return cls.of_amounts(columns["key"], [each for name, each in columns.items() if name != "key"])

    def merge(self, other: "Tallies") -> "Tallies":
        """Adds the sums of others to these."""
        self.tallies = [(own or Tally()).merge(more or Tally()) for own, more in self._paired(other)]
        return self

    def without(self, part: "Tallies") -> "Tallies":
        """Subtracts other sums, into new ones."""
        return Tallies([(own or Tally()).without(less or Tally()) for own, less in self._paired(part)])

    def of(self, ids: Ints, width: int) -> Ints:
        """Gives a row of so many sums for each id."""
        zeros = [np.zeros(len(ids), np.int64)] * (width - len(self.tallies))
        return np.column_stack([*(each.of(ids) for each in self.tallies), *zeros])

    def columns(self) -> dict[str, Ints]:
        """Lists the ids that have any sum, with all of theirs."""
        ids = Tally().present(*self.tallies)
        return {"key": ids} | {f"sum {number}": each.of(ids) for number, each in enumerate(self.tallies)}

    def _paired(self, other: "Tallies") -> Iterator[tuple[Tally | None, Tally | None]]:
        return zip_longest(self.tallies, other.tallies)


@dataclass(frozen=True)
class Sum(Aggregator[Tally]):
    """Adds up a column per key, or with no column counts the rows."""

    column: str | None = None
    can_subtract = True

    @property
    def fields(self) -> tuple[str, ...]:
        """The column that it adds up, and its dimension."""
        return tuple(filter(None, [self.column, self.dimension]))

    def empty(self) -> Tally:
        """Gives a tally in which every sum is zero."""
        return Tally()

    def map(self, rows: Rows) -> Tally:
        """Tallies the column, or the number of rows, for each key."""
        if not rows.height or (self.column and self.column not in rows.names and not field_named(self.column).source):
            return Tally()
        ids = rows[self.dimension] if self.dimension else np.array([ALL])
        if self.column is None:
            amounts = constant(1, rows.height) if self.dimension else np.array([rows.height])
            return Tally([(ids, amounts)], magnitude=rows.height)
        amounts = rows[self.column]
        if field_named(self.column).kind is Kind.MARK:
            places = np.flatnonzero(amounts != 0)
            ids, amounts = ids[places] if self.dimension else ids, amounts[places]
        tally = Tally.of_amounts(ids, amounts)
        if not self.dimension:
            tally.pending = [(ids, amounts.sum(dtype=np.int64, keepdims=True))]
        return tally

    def result(self, state: Tally, keys: Ints) -> Ints:
        """Gives the sum of each key."""
        return state.of(keys)

    def columns(self, state: Tally, *, is_final: bool = False) -> dict[str, Ints]:
        """Lists the keys whose sum is not zero, with their sums."""
        return {"key": (keys := state.present()), "amount": state.of(keys)}

    def of_columns(self, columns: Mapping[str, Ints]) -> Tally:
        """Rebuilds the tally from that list."""
        return Tally.of_amounts(columns["key"], columns["amount"])

    def without(self, whole: Tally, part: Tally) -> Tally:
        """Subtracts one tally from another, into a new one."""
        return whole.without(part)

    def may_have_fallen(self, state: Tally) -> bool:
        """Whether any amount was negative."""
        return state.has_negatives
