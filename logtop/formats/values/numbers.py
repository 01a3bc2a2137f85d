"""Numbers as servers write them, and as spreadsheets save them. What cannot be read for certain is null."""

import re
import unicodedata
from collections.abc import Callable
from decimal import Decimal

import numpy as np
import polars as pl

from logtop.formats.text import null_as_false
from logtop.native.arrow import Texts
from logtop.native.library import call
from logtop.native.regexes import extract, matches

_MILLISECONDS_IN = {"h": 3.6e6, "m": 6e4, "s": 1e3, "ms": 1.0, "us": 1e-3, "μs": 1e-3, "ns": 1e-6}
#: Over eleven days. A duration that long is something else, such as an epoch.
_IMPOSSIBLE_MS = 10**9


def number(text: str, *, decimal_comma: bool = False) -> Decimal | None:
    """Reads one number, which may have its thousands grouped. With `decimal_comma`, 1.234 is over a thousand."""
    text = unicodedata.normalize("NFKC", text[:60]).strip(' "')
    grouping = r"[. ']" if decimal_comma else r"[, ']"
    if re.fullmatch(rf"[+-]?[1-9][0-9]{{0,2}}(?:{grouping}[0-9]{{3}})+(?:[.,][0-9]{{1,2}})?", text):
        text = re.sub(rf"{grouping}(?=[0-9]{{3}})", "", text)
    text = text.replace(",", ".")
    return Decimal(text) if re.fullmatch(r"[+-]?[0-9]+(?:\.[0-9]+)?(?:[eE][+-]?[0-9]{1,2})?", text) else None


def _mended(parsed: pl.Series, texts: pl.Series, read: Callable[[str], object]) -> pl.Series:
    """Gives `read` each distinct text that the cast could not take."""
    if parsed.null_count() == texts.null_count():
        return parsed
    if not (is_odd := parsed.is_null() & null_as_false(texts != "-")).any():
        return parsed
    odd = texts.filter(is_odd)
    known = odd.unique()
    answers = pl.Series([read(text) for text in known], dtype=parsed.dtype)
    return parsed.scatter(is_odd.arg_true(), odd.replace_strict(known, answers))


def integers(texts: pl.Series, *, decimal_comma: bool = False) -> pl.Series:
    """Reads a column of whole numbers. A value that is not surely one is null."""

    def whole(text: str) -> int | None:
        found = number(text.removesuffix("B"), decimal_comma=decimal_comma)
        # Without a decimal comma, 12.000 may be twelve or twelve thousand.
        if found is None or (not decimal_comma and re.fullmatch(r"[0-9]{1,3}\.000", text)):
            return None
        return int(found) if abs(found) < 2**63 and found == int(found) else None

    return _mended(texts.cast(pl.Int64, strict=False), texts, whole)


def sum_of_stages(stages: list[pl.Series]) -> pl.Series:
    """Adds up the stages of each request, as text. It is -1 if one was never reached, or the text of a non-number."""

    def spelled(text: str) -> float | None:
        return None if (found := number(text.replace(",", "."))) is None else float(found)

    numbers = [_mended(texts.cast(pl.Float64, strict=False), texts, spelled) for texts in stages]
    total = sum(numbers[1:], numbers[0]).cast(pl.String)
    for texts, values in zip(stages, numbers, strict=True):
        total = total.set(null_as_false(values < 0), "-1").zip_with(values.is_not_null(), texts)
    return total


def milliseconds(texts: pl.Series, unit: str, *, decimal_comma: bool = False) -> pl.Series:
    """Reads durations as whole milliseconds, and adds up the stages of one request.

    `unit` is that of a bare number, or "" if that is unknown. A request that failed before its end has -1.
    """
    scale = _MILLISECONDS_IN.get(unit, float("nan"))

    def spelled(text: str) -> float | None:
        if (bare := number(text, decimal_comma=decimal_comma)) is not None:
            return float(bare) * scale
        text, part = unicodedata.normalize("NFKC", text[:60]).strip(), r"([0-9]+(?:\.[0-9]+)?) ?([munμ]s|[hms])"
        parts = re.findall(part, text) if re.fullmatch(f"(?:{part})+", text) else []
        return sum(float(count) * _MILLISECONDS_IN[name] for count, name in parts) if parts else None

    column, found = Texts(texts), np.empty(len(texts))
    call("add_stages", column.record, found)
    found = np.where(found < 0, found, found * scale)
    if np.count_nonzero(is_odd := np.isnan(found)) > texts.null_count():
        # Two more spellings are on many lines of some logs: "9.5e-05" and "0.25s".
        parts = extract(odd := texts.filter(is_odd), r"^(?P<count>[0-9.]+(?:e[+-]?[0-9]+)?)(?P<unit>(?:m|µ)?s|)$")[1]
        units = {"": scale, "s": 1e3, "ms": 1.0, "µs": 1e-3}
        scales = parts["unit"].replace_strict(units, default=None, return_dtype=pl.Float64)
        found[is_odd] = _mended(parts["count"].cast(pl.Float64, strict=False) * scales, odd, spelled).to_numpy()
    if decimal_comma and unit != "s":  # there, 1.234 is over a thousand
        found[matches(texts, r"^[1-9][0-9]{0,2}\.[0-9]{3}$")] *= 1000
    whole = np.where(found < 0, -1, np.floor(found + 0.500001))
    is_known = whole < _IMPOSSIBLE_MS
    known = pl.Series(np.where(is_known, whole, 0).astype(np.int64))
    return known if is_known.all() else known.set(pl.Series(~is_known), None)
