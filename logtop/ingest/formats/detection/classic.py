"""Tells the inputs of the classic MapReduce jobs, which have few columns or none that says what it is."""

import re
from dataclasses import replace

from aggregators.stamps import DATE
from logtop.ingest.formats.base import Format, everything, nothing
from logtop.ingest.formats.detection.headers import MOST_TITLE_ROWS, detect_table
from logtop.ingest.formats.detection.sample import Detected, Sample, is_filled
from logtop.ingest.formats.splitting.cells import cells_of
from logtop.ingest.formats.splitting.jobs import CountsFormat, FlowFormat, TrackFormat
from logtop.ingest.formats.splitting.patterns import PatternFormat
from logtop.ingest.formats.text import text_of
from logtop.ingest.formats.values.names import provided_by
from logtop.ingest.formats.values.shapes import IPV4

_PHONE = r"^\+?(?:[0-9]{5,15}|[0-9]{1,3}(?:[ -][0-9]{3,11}){1,3})$"
_PHONE_HEADER = re.compile("phone|mobile|msisdn|tel|手机|电话", re.IGNORECASE)


def _two_column_patterns(first: str) -> tuple[str, ...]:
    """With any separator that a person or a spreadsheet would put between them."""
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
    """Lines above the first record are titles if they look like nothing that the format could have written."""
    top = sample.head[:MOST_TITLE_ROWS]
    records = format.split(text_of(top), nothing)
    above = top[: records.lines[0]] if len(records.lines) else []
    titles = list(filter(is_filled, above))
    is_like_a_record = any(re.match(r'[" ]*[0-9]|(?:[^\t\x01]+[\t\x01]+){3}.*[0-9]{3}', title) for title in titles)
    return Detected(format) if is_like_a_record else Detected(format, len(above), len(titles))


def detect_track(sample: Sample) -> Detected | None:
    for mark in sample.separators(TrackFormat.FEWEST - 1):
        format = TrackFormat(separator=mark)
        urls = format.split(sample.text, nothing).fields["whole_url"]
        if sample.is_most(len(urls)) and (sample.hints.format or urls.str.contains("[/.]").any()):
            has_header = re.fullmatch(r"\w+", urls[0]) and len(urls) > 1 and not re.search(r"\d{4}", sample.lines[0])
            return Detected(format, sample.head.index(sample.lines[0]) + 1) if has_header else _titled(sample, format)
    return None


def detect_flow(sample: Sample) -> Detected | None:
    for mark in sample.separators(FlowFormat.FEWEST - 1):
        format = FlowFormat(separator=mark)
        phones = format.split(sample.text, nothing).fields["phone"]
        if sample.is_most(len(phones) if sample.hints.format else int(phones.str.contains(_PHONE).sum())):
            detected = _titled(sample, format)
            header = "".join(sample.head[: detected.header_lines])
            may_be_a_table = header and not sample.hints.format and not _PHONE_HEADER.search(header)
            return None if may_be_a_table and detect_table(sample) else detected
    return None


def detect_two_columns(sample: Sample, format: PatternFormat = IP_PAGE) -> Detected | None:
    is_counts = not sample.hints.format and sample.is_most(sample.matching(r"^[^\t]*(?:\t-?[0-9]+)+\s*$"))
    if is_counts or not sample.is_most(sample.accepted_by(format)):
        return None
    detected = _titled(sample, format)
    # Its other columns may merely be empty so far.
    is_wider = detected.header_lines and len(re.findall(r"[^,;|\t]+", sample.head[detected.header_lines - 1])) > 2
    return None if is_wider and not sample.hints.format and detect_table(sample) else detected


def detect_date_url(sample: Sample) -> Detected | None:
    if not (detected := detect_two_columns(sample, DATE_URL)):
        return None
    fields, lacking = detected.format.split(sample.text, everything).fields, set()
    if fields["date"].str.contains(r":[0-9]*[1-9]|(?:[1-9][0-9]|[ T]0?[1-9]):").any():
        lacking.add("day")  # it has times of day, and not just a spreadsheet's midnights
    if fields["whole_url"].str.starts_with("/").all():
        lacking.add("host")
    return replace(detected, format=replace(detected.format, provides=detected.format.provides - lacking))


def detect_counts(sample: Sample) -> Detected | None:
    for mark in sample.separators(1):
        format = CountsFormat(separator=mark)
        if sample.is_most(sample.matching(format.line_pattern())) and sample.is_most(sample.accepted_by(format)):
            detected = _titled(sample, format)
            # Jobs write tabs. With commas, several numbers are as likely a log that has lost its header.
            is_sure = (
                mark in "\t\x01" or detected.header_lines or len(cells_of(sample.lines[0].rstrip(mark), mark)) == 2
            )
            return detected if is_sure or sample.hints.format else None
    return None


def detect_own_report(sample: Sample) -> Detected | None:
    """A table that logtop wrote, whose keys may be dates or addresses like those of a log."""
    return detect_counts(sample) if re.match(r"[^,\t]+[,\t](?:pv|count)(?:[,\t]|$)", sample.lines[0]) else None
