"""Reads the numbers in a log's own fields exactly, as whole multiples of 1e-18."""

import polars as pl

from aggregators.columns.dictionaries import Anonymizer

PLACES = 18
#: Polars takes a number for 128 bits only as a column.
ONE = pl.Series([10**PLACES], dtype=pl.Int128)
_NUMBER = r"^[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]{1,2})?$"
_LIMIT = 9.2e18


class UnusableNumber(OverflowError):
    """Raised for a number that cannot be worked with, and that no figure may silently leave out."""


def scaled(texts: pl.Series, field: str, anonymizer: Anonymizer | None = None) -> pl.Series:
    """Gives the number in each text times ONE, in 128 bits, or null if it is no number. Raises UnusableNumber."""
    numbers = texts.set(~texts.str.contains(_NUMBER).fill_null(False), None)
    if (numbers.cast(pl.Float64).abs() >= _LIMIT).any():
        raise UnusableNumber(f"{field} has a number beyond 9.2e18, which is the limit. Leave it out with a filter.")
    if anonymizer and (anonymizer(numbers) != numbers).any():
        raise UnusableNumber(f"{field} has numbers that are masked as phone numbers, so they give no figure.")
    return numbers.cast(pl.Decimal(38, PLACES)).to_physical()


def as_figures(numbers: pl.Series) -> pl.Series:
    """Turns scaled numbers into integers if all are whole, or else into the nearest floats."""
    if (numbers % ONE == 0).all():
        return (numbers // ONE).cast(pl.Int64)
    return as_floats(numbers, PLACES)


def as_floats(numbers: pl.Series, places: int) -> pl.Series:
    """Divides whole numbers by 10 to the power of `places`. Going by way of text rounds only once."""
    return (numbers.cast(pl.String) + f"e-{places}").cast(pl.Float64)
