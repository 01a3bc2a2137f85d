"""Reads the numbers in a log's own fields exactly, as whole multiples of 1e-18."""

import polars as pl

from aggregators.columns.dictionaries import Anonymizer

PLACES = 18
#: Polars takes a number for 128 bits only as a column.
ONE = pl.Series([10**PLACES], dtype=pl.Int128)
_NUMBER = r"^[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]{1,2})?$"
_LIMIT = 9.2e18
#: A number with a decimal mark, and perhaps with its thousands grouped by the other mark or by spaces.
_WITH_POINT, _WITH_COMMA = (
    rf"^[+-]?(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{group}'\s][0-9]{{3}})+)(?:[{mark}][0-9]+)?$"
    for mark, group in (".,", ",.")
)


class UnusableNumber(OverflowError):
    """Raised for a number that cannot be worked with, and that no figure may silently leave out."""


def without_formatting(texts: pl.Series) -> pl.Series:
    """Rewrites numbers as a spreadsheet saves them, such as `$1,234.50` and `12,5`, as plain ones.

    `1,234` and `1.234` can be read in two ways. They follow the other numbers, or stay if those do not settle it.
    """
    if not texts.str.contains(r"[,'\s\p{Sc}]").any():
        return texts
    bare = texts.str.replace(r"^\s*(-?)\p{Sc}\s?|\s?\p{Sc}\s*$", "${1}").str.strip_chars()
    may_point, may_comma = (bare.str.contains(each).fill_null(False) for each in (_WITH_POINT, _WITH_COMMA))
    is_point, is_comma = may_point & ~may_comma, may_comma & ~may_point
    is_open = may_point & may_comma & bare.str.contains("[.,]")
    if is_point.any() != is_comma.any():
        is_comma, is_open = is_comma | (is_open & is_comma.any()), is_open & False
    by_comma = bare.str.replace_all(r"[.'\s]", "").str.replace(",", ".", literal=True)
    plain = by_comma.zip_with(is_comma, bare.str.replace_all(r"[,'\s]", ""))
    return plain.zip_with((may_point | may_comma) & ~is_open, bare)


def scaled(texts: pl.Series, field: str, anonymizer: Anonymizer | None = None) -> pl.Series:
    """Gives the number in each text times ONE, in 128 bits, or null if it is no number. Raises UnusableNumber."""
    texts = without_formatting(texts)
    numbers = texts.set(~texts.str.contains(_NUMBER).fill_null(False), None)
    if numbers.null_count() > texts.null_count() and (numbers.is_null() & texts.str.contains(_WITH_COMMA)).any():
        raise UnusableNumber(f"{field} has a number like 1,234, whose comma may group or be decimal. Save it plainly.")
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
