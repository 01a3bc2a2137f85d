"""Finds the columns of a log's own that hold only numbers, so that an export can have them as numbers."""

import io
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import chain
from typing import IO

import polars as pl

from aggregators.columns.dictionary import Dictionary
from aggregators.columns.fields import FIELDS, base_of
from logtop.errors import InputError
from logtop.store.row_buffer import Budget

#: A number that loses nothing as one. A postcode such as 01234 would, and so would an id of many digits.
_NUMBER = r"^-?(?:0|[1-9][0-9]{0,17})(?:\.[0-9]+)?(?:[eE][+-][0-9]{1,2})?$"
#: How many digits a float and a decimal of 64 bits hold.
_FLOAT_DIGITS, _DECIMAL_DIGITS = 15, 18
_MOST_IN_MEMORY, _GLANCE, _MOST_NAMES = 128 << 20, 64, 10_000


@dataclass
class _Digits:
    """The most digits that a column's numbers have had so far, before the point and after it."""

    whole: int = 0
    decimals: int = 0
    #: Its different values that have a fraction, until they are too many to be names, as of versions.
    fractions: pl.Series = field(default_factory=lambda: pl.Series(dtype=pl.String))

    def takes(self, column: pl.Series) -> bool:
        """Notes the digits of some more values. False if any is no number, or if two would become one number."""
        if not column.head(_GLANCE).str.contains(_NUMBER).all():  # far quicker, as for a column of request ids
            return False
        (dictionary := Dictionary()).encode(column)
        if not (texts := dictionary.saved().drop_nulls()).str.contains(_NUMBER).all():
            return False
        if len(self.fractions) < _MOST_NAMES:
            self.fractions = pl.concat([self.fractions, texts.filter(texts.str.contains(r"\.0*[1-9]\d*$"))]).unique()
            if self.fractions.str.strip_chars_end("0").n_unique() < len(self.fractions):  # as 1.1 and 1.10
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


class _OwnColumns:
    """Watches the log's own columns of some frames, and holds frames in a temporary file until the types are known."""

    def __init__(self, first: pl.DataFrame, file: IO[bytes]) -> None:
        self.names = [name for name in first.select(pl.col(pl.String)).columns if base_of(name) not in FIELDS]
        #: The columns that have had only numbers so far.
        self.candidates = {name: _Digits() for name in self.names}
        self._file, self._sizes = file, list[int]()

    def note(self, frame: pl.DataFrame) -> None:
        self.candidates = {name: each for name, each in self.candidates.items() if each.takes(frame[name])}

    def types(self, *, is_for_sql: bool = False) -> pl.Schema:
        types = {name: each.type(is_for_sql=is_for_sql) for name, each in self.candidates.items()}
        return pl.Schema({name: types.get(name, pl.String()) for name in self.names})

    def hold(self, frame: pl.DataFrame) -> None:
        frame.write_ipc(data := io.BytesIO(), compression="lz4")
        with _in_the_temporary_folder():
            self._sizes.append(self._file.write(data.getbuffer()))

    def held(self) -> Iterator[pl.DataFrame]:
        self._file.seek(0)
        return (pl.read_ipc(self._file.read(size)) for size in self._sizes)


@contextmanager
def _in_the_temporary_folder() -> Iterator[None]:
    try:
        yield
    except OSError:
        raise InputError(f"{Budget().folder} has no room for these requests while they wait. Set TMPDIR.") from None


def with_numbers(
    frames: Iterable[pl.DataFrame], *, is_for_sql: bool = False, is_for_json: bool = False
) -> Iterator[pl.DataFrame]:
    """Yields the same frames, of which there must be one, with the log's own columns as numbers if all values are.

    That is known only at the end, so frames wait; but if it `is_for_json`, not those before the first number. If it
    `is_for_sql`, numbers with a point are decimals where they fit, and a column with no value has no type. Raises
    InputError if there is no room for the frames.
    """
    first = next(frames := iter(frames))
    with tempfile.SpooledTemporaryFile(_MOST_IN_MEMORY, dir=Budget().folder) as file:
        own, rest, is_waiting = _OwnColumns(first, file), chain([first], frames), not is_for_json
        for frame in rest:
            own.note(frame)
            if not own.candidates:
                rest = chain([frame], rest)
                break
            if is_waiting := is_waiting or any(each.whole for each in own.candidates.values()):
                own.hold(frame)
            else:
                yield frame
        yield from (frame.cast(own.types(is_for_sql=is_for_sql)) for frame in own.held())
    yield from rest


def write_with_numbers(
    frames: Iterator[pl.DataFrame], write: Callable[[Iterator[pl.DataFrame], IO[bytes]], None], file: IO[bytes]
) -> None:
    """Has Parquet written as from `with_numbers`, but sooner: it guesses that the first frame shows the types.

    Only the guessed columns wait, in case the draft must be written again.
    """
    first, folder = next(frames), Budget().folder
    with tempfile.TemporaryFile(dir=folder) as texts, tempfile.TemporaryFile(dir=folder) as draft:
        (own := _OwnColumns(first, texts)).note(first)
        if not (guessed := list(own.candidates)):
            return write(chain([first], frames), file)
        guess = own.types()

        def as_guessed(frame: pl.DataFrame) -> pl.DataFrame:
            own.note(frame)
            own.hold(frame.select(guessed))
            return frame.cast(guess, strict=False)

        def mended() -> Iterator[pl.DataFrame]:
            start, rows = 0, pl.scan_parquet(draft)
            for part in own.held():
                yield rows.slice(start, len(part)).collect().with_columns(part).cast(own.types())
                start += len(part)

        with _in_the_temporary_folder():
            write(map(as_guessed, chain([first], frames)), draft)
            draft.seek(0)
        return shutil.copyfileobj(draft, file) if own.types() == guess else write(mended(), file)
