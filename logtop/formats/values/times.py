"""Reads columns of timestamps in any common spelling, as Unix seconds and offsets from UTC."""

import re
from collections.abc import Callable, Iterable
from datetime import UTC, timedelta, tzinfo
from itertools import pairwise

import numpy as np
import polars as pl

from aggregators.columns.arrays import Ints, distinct, run_starts
from aggregators.columns.dictionary import Dictionary
from aggregators.columns.fields import MILLISECOND, NO_TIME
from aggregators.columns.timestamps import DAY, EARLIEST, EPOCH, LATEST, AmbiguousDate, read_offset, read_stamp
from logtop.formats.base import Ambiguous
from logtop.formats.values.shapes import UNCLEAR_ZONE
from logtop.native.arrow import Columns, Texts
from logtop.native.library import call
from logtop.native.records import Shape

_NO_ZONE = 1 << 20
#: The spellings that the scanner reads, besides Unix times. A month's name is `bbb`.
_SHAPES = ("DD/bbb/YYYY:hh:mm:ss", "YYYY-MM-DDThh:mm:ss", "YYYY-MM-DD hh:mm:ss", "YYYY/MM/DD hh:mm:ss")
_SHAPE_CODES = str.maketrans("YMDhmsb?", "".join(map(chr, range(Shape.ANY + 1))))
_CODED_SHAPES = "".join(
    (chr(len(shape)) + shape.replace("bbb", "b??").translate(_SHAPE_CODES)).ljust(Shape.SIZE) for shape in _SHAPES
).encode()
_SERIAL_OF_1970 = 25_569
_MONTH_LENGTHS = (31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31)
#: Seconds. Slow requests are logged late, and so less than this is no disorder.
_OUT_OF_ORDER = 3600
#: A spreadsheet's count of days, with the time as its fraction.
SERIAL_DATE = r"[3-6][0-9]{4}(?:[.,][0-9]+)?"
#: The digits after the seconds of a clock.
_MILLISECONDS = r"(?:[0-9]:[0-9]{2}[.,]|T[0-9]{6}[.,])([0-9]{1,3})"
_EITHER_ORDER = r"^\[? *([0-9]{1,2})[-/]([0-9]{1,2})[-/](?:[0-9]{4}|[0-9]{2})(?:[^0-9]|$)"


def date_order_of(stamps: pl.Series) -> str | None:
    """Tells "dmy" from "mdy" for stamps like 01/02/2024, by those that can be read only one way.

    It gives "" if the order makes no difference so far, and None for other stamps. It may raise Ambiguous.
    """
    first, second = (part.cast(pl.Int32) for part in stamps.str.extract_groups(_EITHER_ORDER).struct.unnest())
    if 2 * first.count() <= stamps.count():
        return None
    if (is_day_first := _proves_a_day(first, second)) != _proves_a_day(second, first):
        return "dmy" if is_day_first else "mdy"
    if len(unclear := stamps.filter((first != second) & (first <= 12) & (second <= 12))):
        raise Ambiguous(f"the date {unclear[0]} may be day/month or month/day. Say which with --date-order dmy or mdy.")
    return ""


def _proves_a_day(days: pl.Series, months: pl.Series) -> bool:
    """Whether some date shows that `days` are days. One that does not exist, such as 31 February, shows nothing."""
    lengths = months.replace_strict(range(1, 13), _MONTH_LENGTHS, default=0)
    return bool(((days > 12) & (days <= lengths)).any())


def are_in_order(stamps: Iterable[str]) -> bool:
    """Whether times nearly always rise, or nearly always fall, as a log's own do and a Last-Modified does not."""
    seconds = (int(text[:10]) if text[:10].isdigit() else _read_one(text, None)[0] for text in stamps)
    steps = [later - earlier for earlier, later in pairwise(each for each in seconds if each >= 0)]
    back, forth = (sum(sign * step > _OUT_OF_ORDER for step in steps) for sign in (-1, 1))
    return min(back, forth) <= max(1, len(steps) // 10)


def _read_one(text: str, date_order: str | None) -> tuple[int, int]:
    if re.fullmatch(SERIAL_DATE, text):
        return round((float(text.replace(",", ".")) - _SERIAL_OF_1970) * DAY), _NO_ZONE
    try:
        stamp = read_stamp(re.sub(f" {UNCLEAR_ZONE}", "", text[:80]).replace(" - ", " "), date_order)
    except AmbiguousDate:
        stamp = None
    return (stamp.reading, _NO_ZONE if stamp.offset is None else stamp.offset) if stamp else (-1, _NO_ZONE)


def _offset(zone: str | None) -> int:
    """Reads what follows a time of day. A Unix time has None there."""
    try:
        offset = 0 if zone is None else read_offset(re.sub(f" {UNCLEAR_ZONE}", "", zone))
    except ValueError:
        return -_NO_ZONE
    return _NO_ZONE if offset is None else offset


def parse_times(stamps: pl.Series, date_order: str | None, zone: tzinfo | None) -> dict[str, Ints]:
    """Reads stamps into the columns `time`, `clock`, MILLISECOND and perhaps `is_local_time`.

    A stamp that names no zone is taken to be in `zone`, or with None in this machine's.
    """
    firsts, readings, rests, milliseconds = _scan(stamps)
    lengths, offsets = np.diff(firsts, append=len(stamps)), np.full(len(firsts), -_NO_ZONE)
    if len(usual := np.flatnonzero(readings >= 0)):
        offsets[usual] = _numbers_for(rests if len(usual) == len(rests) else rests.gather(usual), _offset)
    if len(odd := np.flatnonzero(offsets == -_NO_ZONE)):
        texts = stamps.gather(firsts[odd]).fill_null("")
        readings[odd], offsets[odd] = _numbers_for(texts, lambda text: _read_one((text or "").strip(), date_order)).T
        if (digits := rests.str.extract(_MILLISECONDS)).count():
            milliseconds += np.repeat(digits.str.pad_end(3, "0").cast(pl.Int32).fill_null(0).to_numpy(), lengths)
    is_known = (readings >= EARLIEST) & (readings < LATEST)
    is_unzoned = (offsets == _NO_ZONE) & (readings >= 0)
    readings, offsets = np.where(is_known, readings, EARLIEST), np.where(offsets == _NO_ZONE, 0, offsets)
    columns = {}
    if is_unzoned.any():
        offsets = np.where(is_unzoned, offsets_in(zone, readings, are_utc=False), offsets)
        columns = {} if zone else {"is_local_time": is_unzoned.astype(np.int8)}
    columns["time"] = np.where(is_known, readings - offsets, NO_TIME).astype(np.uint32)
    columns["clock"] = offsets.astype(np.int32)
    return {name: _repeated(values, lengths) for name, values in columns.items()} | {MILLISECOND: milliseconds}


def _repeated(values: Ints, lengths: Ints) -> Ints:
    is_constant = len(values) and values.min() == values.max()
    return np.full(lengths.sum(), values[0]) if is_constant else np.repeat(values, lengths)


def _scan(stamps: pl.Series) -> tuple[Ints, Ints, pl.Series, Ints]:
    """Finds the runs of stamps of one second. Gives the arrays that the kernel `read_stamps` describes."""
    texts, height = Texts(stamps), len(stamps)
    milliseconds, firsts, readings = np.empty(height, np.int32), np.empty(height, np.int32), np.empty(height, np.int64)
    rests, shapes = Columns(height, 1, texts.buffers), (_CODED_SHAPES, len(_SHAPES), np.empty(Shape.ANY, np.int64))
    count = call("read_stamps", texts.record, *shapes, milliseconds, firsts, readings, rests.record)
    return firsts[:count], readings[:count], rests.finished(count)[0], milliseconds


def _numbers_for(texts: pl.Series, read: Callable[[str | None], object]) -> Ints:
    dictionary = Dictionary()
    ids = dictionary.encode(texts)
    return np.array(list(map(read, dictionary.saved())))[ids]


def offsets_in(zone: tzinfo | None, seconds: Ints, *, are_utc: bool) -> Ints:
    """Gives a zone's offset from UTC at each of these times, which are Unix times or else its own local times."""
    quarters = seconds // 900  # clocks change only on a quarter of an hour
    starts = np.flatnonzero(run_starts(quarters))
    known = distinct(quarters[starts])
    moments = (EPOCH + timedelta(seconds=quarter * 900) for quarter in known.tolist())
    local = (moment.replace(tzinfo=UTC if are_utc else zone).astimezone(zone) for moment in moments)
    offsets = [(moment.utcoffset() or timedelta()) // timedelta(seconds=1) for moment in local]
    of_runs = np.array(offsets, np.int64)[known.searchsorted(quarters[starts])]
    return np.repeat(of_runs, np.diff(starts, append=len(seconds)))
