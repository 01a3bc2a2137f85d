"""A block of requests as columns, which are loaded, encoded and derived only when something asks for them."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import polars as pl

from aggregators.arrays import Ints, constant, distinct, run_starts
from aggregators.dictionary import UNKNOWN, Vocabulary

#: Numbers, the ids of keys, or text that has not been encoded yet.
Column = Ints | pl.Series

NO_TIME = 0
NO_DURATION = -1
#: The columns that hold numbers, each with the value that stands in where a log has none.
#: `time` is Unix seconds, `clock` the log's offset from UTC; `origin` and `position` lead back to the line.
NUMBERS = {
    "time": NO_TIME,
    "clock": 0,
    "duration_ms": NO_DURATION,
    "bytes": 0,
    "up": 0,
    "down": 0,
    "total": 0,
    "count": 0,
    "origin": 0,
    "position": 0,
    "line": 0,
}
OTHER, CLIENT_ERROR, SERVER_ERROR = range(3)


class Rows:
    def __init__(
        self, vocabulary: Vocabulary, height: int, names: frozenset[str], load: Callable[[str], Column]
    ) -> None:
        self.vocabulary = vocabulary
        self.height = height
        self.names = names
        self.stored = load
        self._ready: dict[str, Ints] = {}

    @classmethod
    def of(cls, vocabulary: Vocabulary, height: int, columns: Mapping[str, Column]) -> "Rows":
        return cls(vocabulary, height, frozenset(columns), columns.__getitem__)

    @classmethod
    def concat(cls, parts: Sequence["Rows"]) -> "Rows":
        if len(parts) == 1:
            return parts[0]

        def load(name: str) -> Column:
            columns = [part.stored(name) if name in part.names else part[name] for part in parts]
            if not any(isinstance(column, pl.Series) for column in columns):
                return np.concatenate(columns)
            decode = parts[0].vocabulary.dictionary(name).decode
            return pl.concat([column if isinstance(column, pl.Series) else decode(column) for column in columns])

        names = frozenset().union(*(part.names for part in parts))
        return cls(parts[0].vocabulary, sum(part.height for part in parts), names, load)

    def __getitem__(self, name: str) -> Ints:
        """A column of numbers, or the ids of a dimension's keys."""
        if name not in self._ready:
            self._ready[name] = self._make(name)
        return self._ready[name]

    def text(self, dimension: str) -> pl.Series:
        if dimension in self.names and isinstance(column := self.stored(dimension), pl.Series):
            return column
        return self.vocabulary.dictionary(dimension).decode(self[dimension])

    def take(self, places: Ints | slice) -> "Rows":
        def load(name: str) -> Column:
            return (self._ready[name] if name in self._ready else self.stored(name))[places]

        height = len(range(self.height)[places]) if isinstance(places, slice) else len(places)
        return Rows(self.vocabulary, height, self.names, load)

    def _make(self, name: str) -> Ints:
        if name in self.names:
            column = self.stored(name)
            return self.vocabulary.dictionary(name).encode(column) if isinstance(column, pl.Series) else column
        if name == "visitor":
            return self["ip"]
        if name == "minute":
            return self._minutes()
        if name == "outcome":
            return self.vocabulary.per_key("status", name, _outcomes)(self["status"])
        if name == "errors":
            return np.equal(self["outcome"], SERVER_ERROR).view(np.int8)
        if derivation := self.vocabulary.derivations.get(name):
            return self.vocabulary.derive(name, self[derivation.source])
        return constant(NUMBERS.get(name, UNKNOWN), self.height)

    def _minutes(self) -> Ints:
        time = self["time"].astype(np.int64)
        minutes = np.where(time == NO_TIME, -1, (time + self["clock"]) // 60)
        starts = np.flatnonzero(run_starts(minutes))
        known = distinct(minutes[starts])
        keys = pl.Series(np.datetime_as_string(known.astype("datetime64[m]")).tolist(), dtype=pl.String)
        ids = np.where(known == -1, UNKNOWN, self.vocabulary.dictionary("minute").encode(keys))
        return np.repeat(ids[np.searchsorted(known, minutes[starts])], np.diff(starts, append=self.height))


def _outcomes(statuses: pl.Series) -> Ints:
    hundreds = (statuses.cast(pl.Int32, strict=False) // 100).fill_null(0).to_numpy()
    return np.select([hundreds == 4, hundreds == 5], [CLIENT_ERROR, SERVER_ERROR], OTHER)
