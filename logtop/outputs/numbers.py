"""Finds the columns of a log's own that hold only numbers, so that an export can have them as numbers."""

import io
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain

import polars as pl

from aggregators.columns.dictionary import Dictionary
from aggregators.columns.fields import FIELDS, base_of
from logtop.errors import InputError
from logtop.store.row_buffer import Budget

#: A number that loses nothing as one. A postcode such as 01234 would, and so would an id of many digits.
_NUMBER = r"^-?(?:0|[1-9][0-9]{0,17})(?:\.[0-9]+)?(?:[eE][+-][0-9]{1,2})?$"
#: How many digits a float and a decimal of 64 bits hold.
_FLOAT_DIGITS, _DECIMAL_DIGITS = 15, 18
_MOST_IN_MEMORY, _GLANCE = 128 << 20, 64


@dataclass
class _Digits:
    """The most digits that a column's numbers have had so far, before the point and after it."""

    whole: int = 0
    decimals: int = 0

    def takes(self, column: pl.Series) -> bool:
        """Notes the digits of some more values. False if any of them is no number."""
        if not column.head(_GLANCE).str.contains(_NUMBER).all():  # far quicker, as for a column of request ids
            return False
        (dictionary := Dictionary()).encode(column)
        if not (texts := dictionary.saved().drop_nulls()).str.contains(_NUMBER).all():
            return False
        whole, decimals = texts.str.strip_prefix("-").str.splitn(".", 2).struct.unnest()
        self.whole = max(self.whole, _longest(whole))
        has_exponent = texts.str.contains("[eE]").any()
        self.decimals = max(self.decimals, _DECIMAL_DIGITS if has_exponent else _longest(decimals))
        return self.whole <= _FLOAT_DIGITS or not self.decimals

    def type(self, *, is_for_sql: bool) -> pl.DataType:
        """Gives the type that holds them all."""
        if not self.decimals:
            return pl.Int64() if self.whole else pl.Null() if is_for_sql else pl.String()
        fits = is_for_sql and self.whole + self.decimals <= _DECIMAL_DIGITS
        return pl.Decimal(_DECIMAL_DIGITS, self.decimals) if fits else pl.Float64()


def _longest(texts: pl.Series) -> int:
    return int(texts.str.len_bytes().fill_null(0).to_numpy().max(initial=0))


def with_numbers(frames: Iterable[pl.DataFrame], *, is_for_sql: bool = False) -> Iterator[pl.DataFrame]:
    """Yields the same frames, of which there must be one, with the log's own columns as numbers if all values are.

    That is known only at the end, so frames wait in a temporary file. If it `is_for_sql`, numbers with a point are
    decimals where they fit, and a column with no value has no type. Raises InputError if there is no room for the file.
    """
    first = next(frames := iter(frames))
    candidates = {name: _Digits() for name in first.select(pl.col(pl.String)).columns if base_of(name) not in FIELDS}
    folder, sizes, rest = Budget().folder, list[int](), chain([first], frames)
    with tempfile.SpooledTemporaryFile(_MOST_IN_MEMORY, dir=folder) as file:
        for frame in rest:
            if not (candidates := {name: each for name, each in candidates.items() if each.takes(frame[name])}):
                rest = chain([frame], rest)
                break
            frame.write_ipc(data := io.BytesIO(), compression="lz4", compat_level=pl.CompatLevel.oldest())
            try:
                sizes.append(file.write(data.getbuffer()))
            except OSError:
                raise InputError(f"{folder} has no room for these requests while they wait. Set TMPDIR.") from None
        file.seek(0)
        types = pl.Schema({name: each.type(is_for_sql=is_for_sql) for name, each in candidates.items()})
        for size in sizes:
            yield pl.read_ipc(file.read(size)).cast(types)
    yield from rest
