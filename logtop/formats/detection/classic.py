"""Detects the inputs of the classic MapReduce jobs, which have few columns or no header to name them."""

import re
from dataclasses import replace
from functools import partial

import polars as pl

from aggregators.columns.fields import MORE_COUNTS
from aggregators.columns.timestamps import DATE
from aggregators.measures.catalog import MEASURES
from logtop.formats.base import Explanation, Format, everything, nothing
from logtop.formats.detection.headers import MOST_TITLE_ROWS, detect_table
from logtop.formats.detection.sample import Detected, Sample, is_filled
from logtop.formats.own_reports import summing
from logtop.formats.splitting.cells import BLANKS, cells_of
from logtop.formats.splitting.jobs import PACKED_COUNTS, CountsFormat, FlowFormat, TrackFormat
from logtop.formats.splitting.patterns import PatternFormat
from logtop.formats.text import without
from logtop.formats.values.names import provided_by
from logtop.formats.values.numbers import integers
from logtop.formats.values.shapes import IPV4

_MOST_COLUMNS = 16
_PHONE = r"^\+?(?:[0-9]{5,15}|[0-9]{1,3}(?:[ -][0-9]{3,11}){1,3})$"
_PHONE_HEADER = re.compile("phone|mobile|msisdn|tel|手机|电话", re.IGNORECASE)


def _two_column_patterns(first: str) -> tuple[str, ...]:
    """Gives regexes for a column and a page, with any separator that a person or a spreadsheet would use."""
    # What begins with a clock time is the rest of a wider row, not a page.
    page = r'[0-9]+|[0-9]*[^0-9: \t\x01",;|][^ \t\x01]*?'
    return (
        rf'^[ \t]*"?{first}"?[ \t\x01\x{{a0}}\x{{3000}}]+"?(?P<whole_url>{page})"?[\s\x01]*$',
        rf'^[ \t]*"?{first}"? *[,;|] *"(?P<whole_url>[^"]+)"[\s,;|]*$',
        *(rf'^[ \t]*"?{first}"? *{mark} *(?P<whole_url>[^ \t"{mark}]+)[\s{mark}]*$' for mark in (",", ";", r"\|")),
    )


_ADDRESS = rf"{IPV4}(?::[0-9]+)?|\[?[0-9A-Fa-f]*(?:::|(?::[0-9A-Fa-f]+){{6}}:)[0-9A-Za-z.:%\]]*"
IP_PAGE = PatternFormat(
    name="ip-page",
    patterns=_two_column_patterns(f"(?P<ip>{_ADDRESS})"),
    expected="an address and a page",
    main=("page", "ip"),
    provides=provided_by(["ip", "whole_url"]),
)
DATE_URL = PatternFormat(
    name="date-url",
    patterns=_two_column_patterns(rf"(?P<date>{DATE}(?:[ T][0-9:.]{{4,12}}(?:Z| [AP]M)?)?)"),
    expected="a date and a URL",
    main=("page", "host", "day"),
    provides=provided_by(["date", "whole_url", "host"]),
)


def _titled(sample: Sample, format: Format) -> Detected:
    """Counts the lines above the first record as titles, unless they look like damaged records."""
    top = sample.head[:MOST_TITLE_ROWS]
    records = format.split(pl.Series(top, dtype=pl.String), nothing)
    above = top[: records.lines[0]] if len(records.lines) else []
    titles = list(filter(is_filled, above))
    is_like_a_record = any(re.match(r'[" ]*[0-9]|(?:[^\t\x01]+[\t\x01]+){3}.*[0-9]{3}', title) for title in titles)
    return Detected(format) if is_like_a_record else Detected(format, len(above), len(titles))


def detect_track(sample: Sample) -> Detected | None:
    """Recognises a shop's page-tracking log, by its many columns with a URL in the second."""
    for mark in sample.separators(TrackFormat.FEWEST - 1):
        format = TrackFormat(separator=mark)
        format = replace(format, provides=format.provides - {"province"}) if sample.hints.places_by_address else format
        urls = format.split(sample.column, nothing).fields["whole_url"]
        if sample.is_most(len(urls)) and (sample.hints.format or urls.str.contains("[/.]").any()):
            has_header = re.fullmatch(r"\w+", urls[0]) and len(urls) > 1 and not re.search(r"\d{4}", sample.lines[0])
            return Detected(format, sample.head.index(sample.lines[0]) + 1) if has_header else _titled(sample, format)
    return None


def detect_flow(sample: Sample) -> Detected | None:
    """Recognises a phone traffic log, by the phone numbers in its second column."""
    for mark in sample.separators(FlowFormat.FEWEST - 1):
        format = FlowFormat(separator=mark)
        phones = format.split(sample.column, nothing).fields["phone"]
        if sample.is_most(len(phones) if sample.hints.format else int(phones.str.contains(_PHONE).sum())):
            detected = _titled(sample, format)
            header = "".join(sample.head[: detected.header_lines])
            may_be_a_table = header and not sample.hints.format and not _PHONE_HEADER.search(header)
            return None if may_be_a_table and detect_table(sample) else detected
    return None


def detect_two_columns(sample: Sample, format: PatternFormat = IP_PAGE) -> Detected | None:
    """Recognises lines of an address and a page, or of the two columns of another `format`."""
    is_counts = not sample.hints.format and sample.is_most(sample.matching(r"^[^\t]*(?:\t-?[0-9]+)+\s*$"))
    if is_counts or not sample.is_most(sample.accepted_by(format)):
        return None
    detected = _titled(sample, format)
    # Its other columns may merely be empty so far.
    is_wider = detected.header_lines and len(re.findall(r"[^,;|\t]+", sample.head[detected.header_lines - 1])) > 2
    return None if is_wider and not sample.hints.format and detect_table(sample) else detected


def detect_date_url(sample: Sample) -> Detected | None:
    """Recognises lines of a date and a URL, and notes whether they also have times and hosts."""
    if not (detected := detect_two_columns(sample, DATE_URL)):
        return None
    fields, lacking = detected.format.split(sample.column, everything).fields, set()
    if fields["date"].str.contains(r":[0-9]*[1-9]|(?:[1-9][0-9]|[ T]0?[1-9]):").any():
        lacking.add("day")  # it has times of day, and not just a spreadsheet's midnights
    if fields["whole_url"].str.starts_with("/").all():
        lacking.add("host")
    return replace(detected, format=replace(detected.format, provides=detected.format.provides - lacking))


def _detect_packed_counts(sample: Sample) -> Detected | None:
    format = CountsFormat(is_packed=True)
    if not sample.is_most(sample.matching(PACKED_COUNTS)):
        return None
    numbers = _numbers_in(sample, format, detected := _titled(sample, format))
    # 1,234,567 is one number, unless its parts add up as a flow's do. Without a tab, only a flow is sure.
    is_several = sample.is_most(sample.matching("\t")) and sample.matching(r"\t.*(?:[0-9]{4}|[, ][0-9]{1,2}(?:[, ]|$))")
    is_sure = _is_flow(numbers) or (is_several and len(numbers) > 2)
    return replace(detected, format=_with_amounts(format, numbers)) if is_sure else None


def detect_counts(sample: Sample) -> Detected | None:
    """Recognises the output of an earlier job: a key, and then whole numbers."""
    if packed := _detect_packed_counts(sample):
        return packed
    for mark in sample.separators(1):
        format = CountsFormat(separator=mark)
        if sample.is_most(sample.matching(format.line_pattern())) and sample.is_most(sample.accepted_by(format)):
            detected = _titled(sample, format)
            numbers = _numbers_in(sample, format, detected)
            # Jobs write tabs. With commas, several numbers are as likely a log that has lost its header.
            is_sure = mark in "\t\x01" or detected.header_lines or len(numbers) == 1 or _is_flow(numbers)
            if is_sure or sample.hints.format or _is_a_table_of_results(sample, format, numbers):
                return replace(detected, format=_with_amounts(format, numbers))
            return None
    return None


def _numbers_in(sample: Sample, format: CountsFormat, detected: Detected) -> list[pl.Series | None]:
    """Reads each column after the key as whole numbers. A column that is not all whole numbers is None."""
    rows = [line for line in sample.lines if line not in sample.head[: detected.header_lines]] or sample.lines
    columns = format.cells(pl.Series(rows, dtype=pl.String), _MOST_COLUMNS)[1:]
    read = partial(integers, decimal_comma=format.has_decimal_comma)
    columns = [without(column.filter(read(columns[0]).is_not_null()), BLANKS) for column in columns]
    while len(columns) > 1 and not columns[-1].count():
        columns.pop()
    # Percentages are written with a decimal point even when they are whole.
    return [
        read(column)
        if read(column).count() == column.count() and not (place and column.str.contains(r"\.0$").any())
        else None
        for place, column in enumerate(columns)
    ]


def _is_flow(numbers: list[pl.Series | None]) -> bool:
    """Whether the columns are the phone flow job's upload, download and total."""
    up, down, total = numbers if len(numbers) == 3 else (None,) * 3
    return up is not None and down is not None and total is not None and bool((up + down).eq_missing(total).all())


def _is_a_table_of_results(sample: Sample, format: CountsFormat, numbers: list[pl.Series | None]) -> bool:
    """Whether no key comes twice, and no column could be a request's status or time."""
    keys = format.split(sample.column.unique(maintain_order=True), nothing).fields["key"]
    is_logged = (
        column.is_between(100, 599).all() or (column >= 10**9).all() for column in numbers if column is not None
    )
    return keys.is_unique().all() and not any(is_logged) and not keys.str.contains(":[0-9]{2}:").any()


def _with_amounts(format: CountsFormat, numbers: list[pl.Series | None]) -> CountsFormat:
    if _is_flow(numbers):
        return replace(format, amounts=("up", "down"), provides=frozenset({"key", "up", "down", "total"}))
    amounts = (
        "count",
        *(name if column is not None else "" for name, column in zip(MORE_COUNTS, numbers[1:], strict=False)),
    )
    left_out = [str(place + 2) for place in range(len(numbers)) if place >= len(amounts) or not amounts[place]]
    most, columns = len(MORE_COUNTS) + 1, ", ".join(left_out)
    doubts = (f"Only the first {most} numbers of a row are summed, and only whole ones. Left out: column {columns}",)
    explanation = Explanation(doubts=doubts if left_out else ())
    return replace(
        format, amounts=amounts, provides=frozenset({"key", *filter(None, amounts)}), explanation=explanation
    )


def detect_own_report(sample: Sample) -> Detected | None:
    """Recognises a table that logtop wrote by its header, since its keys may look like a log's dates or clients."""
    detected = detect_counts(sample) if re.match(r"[^,\t]+[,\t](?:pv|count)(?:[,\t]|$)", sample.lines[0]) else None
    if not detected or not isinstance(format := detected.format, CountsFormat):
        return detected
    columns = cells_of(sample.lines[0], format.separator)[1:]
    is_ours = all(name.removeprefix("before_") in MEASURES for name in columns)
    return replace(detected, format=summing(format, columns)) if is_ours else detected
