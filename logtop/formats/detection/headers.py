"""Detects tables whose columns are named by a header, by `#Fields:`, or by --columns."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import UTC
from itertools import dropwhile, takewhile

import polars as pl

from logtop.formats.base import Ambiguous
from logtop.formats.detection.fixed import CLOUDFRONT_FIELDS, IIS_FIELDS
from logtop.formats.detection.sample import Detected, Hints, Sample, is_filled
from logtop.formats.inference.layouts import table_columns
from logtop.formats.inference.roles import Chosen, give_roles
from logtop.formats.splitting.cells import SEPARATORS, Cells, cells_of, rows_on_one_line
from logtop.formats.splitting.records import anchors_in, is_about_requests
from logtop.formats.splitting.tables import TableFormat, W3cFormat
from logtop.formats.values.names import ROLES, role_of
from logtop.formats.values.shapes import ADDRESS, CLOCK, METHOD

MOST_TITLE_ROWS = 12
_TALLIES = {"pv", "count", "hits", "views", "pageviews", "requests", "visits"}
_W3C_VALUES = {
    "date": "[0-9-]{10}",
    "time": CLOCK,
    "cs-method": METHOD,
    **dict.fromkeys(("s-ip", "c-ip"), ADDRESS),
    **dict.fromkeys(("s-port", "sc-substatus", "sc-win32-status", "sc-bytes", "time-taken"), "[0-9]+"),
    "sc-status": "[1-5][0-9]{2}",
}


def table_format(
    kind: type[TableFormat], header: Iterable[str], separator: str, rows: list[str], hints: Hints, known: Chosen = ()
) -> TableFormat:
    """Makes the format of a table, giving roles to its columns by their names and by their values in `rows`."""
    names: list[str] = []
    for place, name in enumerate(map(str.strip, header), 1):
        names.append(name if name and name not in names else f"{name or 'column'}_{place}")
    if (whole := rows_on_one_line(lines := pl.Series(rows, dtype=pl.String), separator, len(names))) is not lines:
        # Of a row whose cell spans lines, a sample may have caught only a part.
        counts = Cells.of(whole, separator, ()).counts
        rows = [row for row, count in zip(whole, counts, strict=True) if count == len(names) and not row.count('"') % 2]
    columns = table_columns(rows, separator, len(names))
    for column, name in zip(columns, names, strict=True):
        column.label = column.name = name
    assignment = give_roles(columns, hints.fields, known, is_a_line=False)
    binding, is_flow = assignment.binding(), names[-3:] == ["up", "down", "total"]
    if is_flow:  # as `logtop rows` writes a phone flow log
        others = (each for each in binding if each[1][0] not in names[-3:])
        binding = (*others, ("up", ("up",)), ("down", ("down",)))
    format = replace(kind.of(separator, names, binding), explanation=assignment.explanation())
    return replace(format, provides=format.provides | {"total"}) if is_flow else format


def is_header(cells: Sequence[str], hints: Hints) -> bool:
    """Whether these cells look like the names of columns, and not like values."""
    if any(re.match(r" *(?:[/{]|[0-9][0-9.:/ -]*$|\w+[ =:]+[/-](?:\S|$))", name.strip()) for name in cells):
        return False
    is_known = any(role_of(name.strip()) or name.strip() in dict(hints.fields).values() for name in cells)
    return is_known or (len(cells) > 2 and all(re.fullmatch(r"[^\d/=:]{1,30}", name) for name in cells))


def detect_table(sample: Sample, least_roles: int = 2) -> Detected | None:
    """Recognises CSV, TSV or Hive text by a header near the top or by --columns. May raise Ambiguous."""
    hints = sample.hints
    is_told = bool(hints.format or hints.columns or hints.fields)
    for place, line in enumerate(sample.head[:MOST_TITLE_ROWS]):
        mark = max(SEPARATORS, key=line.count)
        if hints.columns and mark not in line and len(hints.columns) > 1:
            continue
        header = cells_of(line.removeprefix("#fields\t"), mark) if mark in line else [line]  # as Zeek begins it
        has_header = is_header(header, hints)
        if not has_header and not (hints.columns and len(header) >= len(hints.columns)):
            continue
        skipped = place + has_header
        rows = [row for row in sample.lines if row not in sample.head[:skipped]]
        format = table_format(TableFormat, hints.columns or header, mark, rows, hints)
        anchors = len(anchors_in(format.binding))
        tallies = [name for name in format.columns if name.lower() in _TALLIES]
        evidence = anchors if tallies else sum(role in ROLES for role, _ in format.binding)
        is_unnamed = not any(map(role_of, format.columns))
        if anchors and (is_told or (is_about_requests(format.binding) and evidence >= least_roles + is_unnamed)):
            if tallies and not is_told:
                raise Ambiguous(
                    f"its column '{tallies[0]}' suggests that each row stands for many requests. "
                    "Use --format csv to count rows, or --format counts if the second column is the count."
                )
            if not rows or sample.accepted_by(format):
                titles = sum(map(is_filled, sample.head[:place]))
                return Detected(replace(format, has_header=not hints.columns), skipped, titles)
    return None


def w3c_format(directive: str, lines: Sequence[str], hints: Hints) -> TableFormat:
    """Makes the format for a `#Fields:` directive. `lines` are some that follow it, and any `#Software:` line."""
    names = directive.split()[1:]
    rows = list(takewhile(lambda line: not line.startswith("#Fields"), dropwhile(lambda line: line[:1] in "#", lines)))
    rows = [row for row in rows if row[:1] not in "#"]
    is_cloudfront = "x-edge-location" in names
    separator = "\t" if is_cloudfront or any("\t" in line for line in rows[:1]) else " "
    rows = [re.sub(r'("[^"]*")|( ) +', r"\1\2", row.lstrip(" ")) for row in rows]  # columns may be lined up
    # The standard says seconds, and IIS writes milliseconds.
    is_tomcat = any(re.match("#Software:.*Tomcat", line) for line in lines)
    taken = table_columns(rows, separator, len(names))[names.index("time-taken")] if "time-taken" in names else None
    unit = "duration_s" if is_cloudfront or is_tomcat or (taken and taken.share(r"\.")) else "duration_ms"
    format = table_format(W3cFormat, names, separator, rows, hints, [(unit, "time-taken")])
    if is_cloudfront:
        return replace(format, name="cloudfront", zone=UTC, agent_space="%2520|%20")
    return replace(format, name="w3c", zone=UTC, agent_space=None if any('"' in row for row in rows) else r"\+")


def detect_w3c(sample: Sample) -> Detected | None:
    """Recognises a W3C log by its `#Fields:` line, or else by the usual fields of IIS or CloudFront."""
    for place, line in enumerate(sample.head):
        if line.startswith("#Fields:") and len(line.split()) > 1:
            software = [line for line in sample.head if line.startswith("#Software")]
            return Detected(w3c_format(line, software + sample.head[place + 1 :] + sample.spread, sample.hints))
    if not any(re.match(rf"[0-9-]{{10}}[ \t]{CLOCK}[ \t]", line) for line in sample.requests[:5]):
        return None
    for fields, mark in ((CLOUDFRONT_FIELDS, "\t"), *((fields, " ") for fields in IIS_FIELDS)):
        values = [f"(?:{_W3C_VALUES.get(name, f'[^{mark}]+')})" for name in fields.split()]
        pattern = mark.join(values) + " *$" if mark == " " else mark.join(values[:18]) + mark
        if sample.is_most(sample.matching(f"^{pattern}")):
            return Detected(replace(w3c_format(f"#Fields: {fields}", sample.lines, sample.hints), has_header=False))
    return None
