"""The records in some text: those in its main format, and those in any other that turns up among them."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from aggregators.arrays import Ints
from logtop.ingest.formats.base import Format, Records, Wants
from logtop.ingest.formats.detection.others import OtherFormats, may_be_requests
from logtop.ingest.formats.envelopes.opening import Opened, joined_names
from logtop.ingest.formats.text import joined, lines_at

#: Each quote opens a field after a separator, or closes one before the next.
_WELL_QUOTED = r'^(?:(?:[^"]*[ \t|,;=:\[{])?"(?:[^"\\]|\\.)*"(?:[ \t|,;:\]}]|$))*[^"]*$'


@dataclass(frozen=True)
class Reading:
    """The records of one format. Their lines are numbered within the whole text."""

    format: Format
    records: Records


def read_text(main: Format, text: bytes, wants: Wants, others: OtherFormats | None) -> tuple[list[Reading], Ints]:
    """The main format's reading comes first. Also gives the lines that are rejected."""
    opened = main.envelope.open(text) if main.envelope else None
    text = joined(opened.lines) if opened else text
    records = main.split(text, wants)
    readings, left = [Reading(main, records)], records.rejected
    lines = lines_at(text, left) if records.rejected_text is None else records.rejected_text

    def attempt(format: Format, among: pl.Series, *, is_open: bool = False) -> None:
        """Reads the marked ones of the lines that are left, and takes out those that fit."""
        nonlocal left, lines
        places, part = np.flatnonzero(among.to_numpy()), joined(lines.filter(among))
        inner = format.envelope.open(part) if format.envelope and not is_open else None
        more = _with_envelope(format.split(joined(inner.lines) if inner else part, wants), inner, format)
        if len(more.lines):
            readings.append(Reading(format, replace(more, lines=left[places[more.lines]])))
            stays = np.ones(len(left), np.bool_)
            stays[places[more.lines]] = False
            left, lines = left[stays], lines.filter(pl.Series(stays))

    # No layout can be learnt from a line with stray quotes, so the main one has the first try at it.
    lenient = main.lenient() if len(left) else None
    if lenient and (has_strays := ~lines.str.contains(_WELL_QUOTED)).any():
        attempt(lenient, has_strays, is_open=True)
    tried = 0
    while others and len(left) and (likely := may_be_requests(lines)).any():
        if tried == len(others.known) and not others.discover(lines.filter(likely), tried):
            break
        others.refine(others.known[tried], lines.filter(likely))
        attempt(others.known[tried].format, likely)
        tried += 1
    if len(left) and lenient:
        attempt(lenient, lines.is_not_null(), is_open=True)
    return [Reading(each.format, _with_envelope(each.records, opened, each.format)) for each in readings], left


def _with_envelope(records: Records, opened: Opened | None, format: Format) -> Records:
    """With the source that the envelope names, and its time where the lines have none of their own."""
    if not opened:
        return records
    fields = dict(records.fields)
    if opened.sources is not None and "source" not in format.provides:
        sources = joined_names(opened.sources.gather(records.lines), fields.get("source"))
        fields |= {} if sources is None else {"source": sources}
    if opened.times is not None and "time" not in format.provides and format.holds_requests:
        fields.setdefault("time", opened.times.gather(records.lines))
    return replace(records, fields=fields)
