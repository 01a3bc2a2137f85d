"""Measures that are a function of any field: `sum(F)`, `avg(F)`, `min(F)`, `max(F)`, `pNN(F)` and `distinct(F)`."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from functools import partial

import numpy as np
import polars as pl

from aggregators.columns.arrays import Ints, constant, extent, narrowed
from aggregators.columns.decimals import ONE, PLACES, as_figures, as_floats, scaled
from aggregators.columns.dictionaries import Dictionaries
from aggregators.columns.dictionary import UNKNOWN, Dictionary
from aggregators.columns.fields import as_keys, field_named
from aggregators.columns.rows import Rows
from aggregators.measures.catalog import Measure, Style
from aggregators.measures.contract import Aggregator
from aggregators.measures.distinct import Distinct, VisitorSets
from aggregators.measures.histogram import Histogram, Run
from aggregators.measures.quantiles import Durations
from aggregators.measures.sums import Tallies

#: How such a measure is typed.
FUNCTION = r"(sum|avg|min|max|distinct|p(?:100|[0-9]{1,2}(?:\.[0-9]{1,4})?))\( *([^\W\d][\w.-]*) *\)"
_MEAN_PLACES = 4
_TWO, _BILLION, _LAST_OF_A_MEAN = (
    pl.Series([each], dtype=pl.Int128) for each in (2, 10**9, 10 ** (PLACES - _MEAN_PLACES))
)


@dataclass(frozen=True)
class Total(Aggregator[Tallies]):
    """Counts the numbers of a field and adds them up. The units, and each nine decimals, have a sum of their own."""

    field: str = ""
    can_subtract = True

    @property
    def fields(self) -> tuple[str, ...]:
        """The field that it adds up, and its dimension."""
        return tuple(filter(None, [self.field, self.dimension]))

    def empty(self) -> Tallies:
        """Gives sums that are all zero."""
        return Tallies()

    def map(self, rows: Rows) -> Tallies:
        """Sums up the numbers of each key."""
        about = field_named(self.field)
        if not rows.height:
            return Tallies()
        if about.holds_keys:
            ids = (dictionary := Dictionary()).encode(rows.plain_text(self.field))
            numbers = scaled(dictionary.saved(), self.field, rows.dictionaries.anonymizer(self.field))
            parts = numbers.is_not_null(), numbers // ONE, numbers % ONE // _BILLION, numbers % _BILLION
            columns = (part.cast(pl.Int64).fill_null(0).to_numpy() for part in parts)
            amounts = [each[ids] if each.any() else constant(0, rows.height) for each in columns]
        else:
            values = rows[self.field]
            is_number = values != about.missing if about.missing else constant(1, rows.height)
            amounts = [is_number.view(np.int8), values * is_number] if about.missing else [is_number, values]
        return Tallies.of_amounts(self.keys_of(rows), amounts)

    def result(self, state: Tallies, keys: Ints) -> Ints:
        """Gives a row for each key: how many numbers it has, and the three parts of their sum."""
        return state.of(keys, 4)

    def columns(self, state: Tallies, *, is_final: bool = False) -> dict[str, Ints]:
        """Lists each key with those four."""
        return state.columns()

    def of_columns(self, columns: Mapping[str, Ints]) -> Tallies:
        """Rebuilds a state from that list."""
        return Tallies.of_columns(columns)

    def without(self, whole: Tallies, part: Tallies) -> Tallies:
        """Subtracts each sum."""
        return whole.without(part)


def _scaled_sums(totals: Ints) -> pl.Series:
    _, units, upper, lower = (pl.Series(column).cast(pl.Int128) for column in totals.T)
    return units * ONE + upper * _BILLION + lower


def _sums(totals: Ints) -> pl.Series:
    return as_figures(_scaled_sums(totals)) if totals[:, 2:].any() else pl.Series(totals[:, 1])


def _means(totals: Ints) -> pl.Series:
    """Rounds halves away from zero."""
    sums, counts = _scaled_sums(totals), pl.Series(totals[:, 0]).replace(0, None).cast(pl.Int128)
    unit = counts * _LAST_OF_A_MEAN
    return as_floats((sums.abs() + unit // _TWO) // unit * sums.sign(), _MEAN_PLACES)


@dataclass(frozen=True)
class Distribution:
    """The numbers of some keys, in order."""

    keys: Ints
    #: Each value is a key, packed with the index of a number in `numbers`.
    counts: Run
    numbers: pl.Series

    def percentile(self, percent: Fraction) -> pl.Series:
        """Gives each key's number at the nearest rank, or null if it has none."""
        if not len(self.counts.values):
            return pl.repeat(None, len(self.keys), dtype=pl.Int64, eager=True)
        (indexes,), sizes = self.counts.percentiles(self.keys, [percent])
        return as_figures(self.numbers.gather(pl.Series(indexes).scatter(np.flatnonzero(sizes == 0), None)))


@dataclass
class ValueCounts:
    """How often each key had each value of a field. A value is an id, which `numbers_of` turns into its number."""

    pairs: Durations = field(default_factory=Durations)
    numbers_of: Callable[[Ints], pl.Series] = lambda ids: pl.Series(dtype=pl.Int128)
    has_values: bool = False

    def merge(self, other: "ValueCounts") -> "ValueCounts":
        """Adds the counts of another state, which is used up."""
        self.pairs.merge(other.pairs)
        if other.has_values:
            self.numbers_of, self.has_values = other.numbers_of, True
        return self


@dataclass(frozen=True)
class Values(Aggregator[ValueCounts]):
    """Counts how often each value of a field occurred for each key."""

    field: str = ""

    @property
    def fields(self) -> tuple[str, ...]:
        """The field as keys, and its dimension."""
        return tuple(filter(None, [as_keys(self.field), self.dimension]))

    def empty(self) -> ValueCounts:
        """Gives a state with no values."""
        return ValueCounts()

    def map(self, rows: Rows) -> ValueCounts:
        """Buffers the (key, value) pair of each row that has a value."""
        keys, values = self.keys_of(rows), rows.plain(self.fields[0])
        if rows.height and values.min() == UNKNOWN:
            keys, values = keys[is_known := values != UNKNOWN], values[is_known]
        pairs = Durations([(narrowed(keys, extent(keys)), narrowed(values, extent(values)))], len(keys))
        return self._state(pairs, rows.dictionaries)

    def result(self, state: ValueCounts, keys: Ints) -> Distribution:  # type: ignore[override]
        """Puts the values of these keys in the order of their numbers, and leaves out those that are no numbers."""
        run = state.pairs.of_keys(keys)
        indexes = np.zeros(extent(values := run.values.astype(np.uint32)), np.int32)  # the low half
        indexes[values] = 1
        numbers = state.numbers_of(ids := np.flatnonzero(indexes))
        indexes[ids] = numbers.rank("ordinal").fill_null(0).to_numpy().astype(np.int64) - 1
        is_number = (indexes := indexes[values]) >= 0
        order = np.argsort(pairs := (run.values - values + indexes)[is_number])
        counts = Run(pairs[order], np.append(0, np.cumsum(run.counts[is_number][order])))
        return Distribution(keys, counts, numbers.drop_nulls().sort())

    def columns(self, state: ValueCounts, *, is_final: bool = False) -> dict[str, Ints]:
        """Lists each key and value, with how often the two occurred together."""
        return state.pairs.flush().columns()

    def of_columns(self, columns: Mapping[str, Ints]) -> ValueCounts:
        """Rebuilds the counts from that list. They can be read once `from_frame` has given them their dictionary."""
        return ValueCounts(Durations(sorted_pairs=Histogram.of_columns(columns)))

    def dictionaries(self) -> dict[str, str]:
        """Its values are ids too."""
        return super().dictionaries() | {"value": self.field}

    def from_frame(self, frame: pl.DataFrame, dictionaries: Dictionaries) -> ValueCounts:
        """Rebuilds a state from a table that `to_frame` gave."""
        return self._state(super().from_frame(frame, dictionaries).pairs, dictionaries)

    def _state(self, pairs: Durations, dictionaries: Dictionaries) -> ValueCounts:
        decode, anonymizer = dictionaries.dictionary(self.field).decode, dictionaries.anonymizer(self.field)
        return ValueCounts(pairs, lambda ids: scaled(decode(ids), self.field, anonymizer), has_values=True)


@dataclass(frozen=True)
class DistinctValues(Distinct):
    """Counts the distinct values of a field for each key, as UV counts visitors."""

    field: str = ""

    @property
    def fields(self) -> tuple[str, ...]:
        """The field as keys, and its dimension."""
        return tuple(filter(None, [as_keys(self.field), self.dimension]))

    def columns(self, state: VisitorSets, *, is_final: bool = False) -> dict[str, Ints]:
        """Lists the distinct (key, value) pairs. Two visitors may share a value, so no count is ever final."""
        pairs = super().columns(state)
        return {"key": pairs["key"], "value": pairs["visitor"]}

    def of_columns(self, columns: Mapping[str, Ints]) -> VisitorSets:
        """Rebuilds a state from that list."""
        return VisitorSets.of(columns["key"], columns["value"])

    def dictionaries(self) -> dict[str, str]:
        """Its values are ids too."""
        return super().dictionaries() | {"value": self.field}


def function_named(name: str) -> Measure | None:
    """Gives the measure that a name such as `avg(bytes)` stands for, or None if it is no function of a field."""
    if not (match := re.fullmatch(FUNCTION, name)):
        return None
    function, field = match.groups()
    unit = Style("ms" if field == "duration_ms" and function != "distinct" else "number")
    measure = partial(Measure, name, name, field, style=unit, is_costly=True, named_fields=(field,))
    if function == "distinct":
        about = f"How many different values {field} has. Rows do not add up to the total"
        return measure((partial(DistinctValues, field=field),), only_grows=True, about=about)
    if function == "sum":
        return measure((partial(Total, field=field),), _sums, adds_up=True, about=f"The sum of the numbers in {field}")
    if function == "avg":
        about = f"The mean of the numbers in {field}"
        return measure((partial(Total, field=field),), _means, is_typical=True, about=about)
    percent = {"min": "0", "max": "100"}.get(function, function[1:])
    extreme = {"0": "The least", "100": "The greatest"}.get(percent)
    return measure(
        (partial(Values, field=field),),
        partial(Distribution.percentile, percent=Fraction(percent)),
        is_typical=not extreme,
        about=f"{extreme} number in {field}" if extreme else f"{percent}% of the numbers in {field} are this or less",
    )
