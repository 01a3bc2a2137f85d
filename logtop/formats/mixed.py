"""Reads lines in their main format, and those that this rejects in any other format that turns up."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from aggregators.columns.arrays import Ints
from logtop.formats.base import Format, Records, Wants
from logtop.formats.detection.others import OtherFormats, may_be_requests
from logtop.formats.envelopes.kinds import SeveralRequests
from logtop.formats.envelopes.opening import Envelope, Unwrapped, joined_names
from logtop.formats.envelopes.run_together import hold_several

#: Each quote opens a field after a separator, or closes one before the next.
_WELL_QUOTED = r'^(?:(?:[^"]*[ \t|,;=:\[{])?"(?:[^"\\]|\\.)*"(?:[ \t|,;:\]}]|$))*[^"]*$'


@dataclass(frozen=True)
class FormatRecords:
    """The records of one format. Their lines are numbered within the whole text."""

    format: Format
    records: Records


def read_lines(
    main: Format, every: pl.Series, wants: Wants, others: OtherFormats | None
) -> tuple[list[FormatRecords], Ints]:
    """Gives the records of each format in some lines, the main format's first, and the lines that fit none."""
    opened = main.envelope.open(every) if main.envelope else None
    records = main.split(inner_lines := opened.lines if opened else every, wants)
    readings, left = [FormatRecords(main, records)], records.rejected
    lines = inner_lines.gather(left)
    parted: list[FormatRecords] = []
    unparted = left[:0]
    if len(left) and SeveralRequests() not in main.envelope.layers and (is_batch := hold_several(lines)).any():
        numbers = left[is_batch.to_numpy()]
        batched = replace(main, envelope=Envelope((SeveralRequests(), *main.envelope.layers)))
        found, rejected = read_lines(batched, every.gather(numbers), wants, others)
        parted = [
            FormatRecords(each.format, replace(each.records, lines=numbers[each.records.lines])) for each in found
        ]
        unparted, left, lines = numbers[rejected], left[~is_batch.to_numpy()], lines.filter(~is_batch)

    def attempt(format: Format, among: pl.Series, *, is_open: bool = False) -> None:
        """Reads the marked ones of the lines that are left, and takes out those that fit."""
        nonlocal left, lines
        places, part = np.flatnonzero(among.to_numpy()), lines.filter(among)
        inner = format.envelope.open(part) if format.envelope and not is_open else None
        more = _with_envelope(format.split(inner.lines if inner else part, wants), inner, format)
        if len(more.lines):
            readings.append(FormatRecords(format, replace(more, lines=left[places[more.lines]])))
            stays = np.ones(len(left), np.bool_)
            stays[places[more.lines]] = False
            left, lines = left[stays], lines.filter(pl.Series(stays))

    # No layout can be learnt from a line with stray quotes, so the main one has the first try at it.
    lenient = main.lenient() if len(left) else None
    if lenient and (has_stray_quotes := ~lines.str.contains(_WELL_QUOTED)).any():
        attempt(lenient, has_stray_quotes, is_open=True)
    tried = 0
    while others and len(left) and (likely := may_be_requests(lines)).any():
        if tried == len(others.known) and not others.discover(lines.filter(likely), tried):
            break
        others.refine(others.known[tried], lines.filter(likely))
        attempt(others.known[tried].format, likely)
        tried += 1
    if len(left) and lenient:
        attempt(lenient, lines.is_not_null(), is_open=True)
    readings = [
        FormatRecords(each.format, _with_envelope(with_zone(each.records), opened, each.format)) for each in readings
    ]
    if main.repeating:
        first, *more = (_without_repeats(each, main) for each in readings)
        readings = [first, *(each for each in more if len(each.records.lines))]
    return readings + parted, np.sort(np.append(opened.numbered(left) if opened else left, unparted))


def writers_of(sources: pl.Series) -> pl.Series:
    """Gives all replicas of a program one name: `web.1` and `web.2` both become `web`."""
    return sources.str.replace(r"^.*/", "").str.replace(r"(?:[-_.][a-z]*)?[0-9].*", "").fill_null("")


def _without_repeats(reading: FormatRecords, main: Format) -> FormatRecords:
    records, is_main = reading.records, reading.format in (main, main.lenient())
    if not (names := [source for source, writes_main in main.repeating if writes_main == is_main]):
        return reading
    sources = records.fields.get("source", pl.Series(dtype=pl.String).clear(len(records.lines)))
    is_kept = ~writers_of(sources).is_in(names)
    fields = {name: column.filter(is_kept) for name, column in records.fields.items()}
    return FormatRecords(reading.format, replace(records, fields=fields, lines=records.lines[is_kept.to_numpy()]))


def with_zone(records: Records) -> Records:
    """Joins a zone that has a column of its own to the time. In C's ctime, it goes before the year."""
    fields = dict(records.fields)
    if (zones := fields.pop("utc_offset", None)) is not None and "time" in fields:
        fields["time"] = (fields["time"] + " " + zones).str.replace(r"(:[0-9.]+)( [0-9]{4})( .*)", "$1$3$2")
    return replace(records, fields=fields)


def _with_envelope(records: Records, opened: Unwrapped | None, format: Format) -> Records:
    """Adds the source that the envelope names, and its time if the lines have none of their own."""
    if not opened:
        return records
    fields = dict(records.fields)
    if opened.sources is not None and "source" not in format.provides:
        sources = joined_names(opened.sources.gather(records.lines), fields.get("source"))
        fields |= {} if sources is None else {"source": sources}
    if opened.times is not None and "time" not in format.provides and format.holds_requests:
        fields.setdefault("time", opened.times.gather(records.lines))
    line_count = records.line_count if opened.numbers is None else int(opened.numbers.max(initial=-1)) + 1
    return replace(records, fields=fields, lines=opened.numbered(records.lines), line_count=line_count)
