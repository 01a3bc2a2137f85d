"""Why no format fits a file, and what to try."""

import re

from logtop.formats.detection.classic import DATE_URL, IP_PAGE
from logtop.formats.detection.detect import FORMATS, opened_samples
from logtop.formats.detection.fixed import FIXED
from logtop.formats.detection.keys import keyed_columns
from logtop.formats.detection.sample import Hints, Sample
from logtop.formats.envelopes.run_together import RUN_TOGETHER, requests_in
from logtop.formats.inference.column import ValueKind
from logtop.formats.inference.layouts import COMBINED, infer
from logtop.formats.splitting.cells import SEPARATORS, cells_of
from logtop.formats.splitting.layout import Layout
from logtop.formats.splitting.pasted import pasted_format
from logtop.formats.splitting.patterns import PatternFormat
from logtop.formats.values.secrets import hidden_in, is_credential

_SHOWN = 160


def diagnose(text: bytes, hints: Hints) -> tuple[str, str]:
    """Explains why no format fits. Gives a sentence or two, and a line with a mark where matching stopped."""
    *_, sample = opened_samples(text, hints)
    if not sample.filled and sample.envelope.is_indented:
        return "it is JSON, but holds no whole object. Give it one object to a line, as jq -c does.", ""
    if not sample.filled:
        return "it has no line of 1 MiB or less. If it is JSON, spread it over lines first, with: jq .", ""
    if 2 * len(sample.lines) <= len(sample.filled):
        return "this is an error log, not an access log. Give it to --error-log, or to `logtop errors`.", ""
    if not requests_in((sample.requests or sample.lines)[0]):
        return f"{RUN_TOGETHER}, and it is unclear where each ends. Have the writer end each with a newline.", ""
    line, asked = hidden_in((sample.requests or sample.lines)[0][:4000]), hints.format
    if asked in (None, "json") and line.lstrip().startswith(("{", "[")) and (advice := _about_json(sample)):
        return advice, ""
    known = {fixed.name: fixed.format for fixed in reversed(FIXED)} | {"ip-page": IP_PAGE, "date-url": DATE_URL}
    combined = PatternFormat.of("combined", Layout.parse(COMBINED))
    nearest = pasted_format(asked) if asked and asked not in FORMATS else known.get(asked or "", combined)
    if not isinstance(nearest, PatternFormat) or (nearest is combined and asked not in (None, "combined", "common")):
        return "no line fits the format that was given. Leave --format out to have it detected.", line[:_SHOWN]
    if not asked and (advice := _about_columns(sample, line)):
        return advice, line[:_SHOWN]
    fitted = nearest.layout.where_it_stops(line)[0] if nearest.layout else 0
    start = max(0, fitted - _SHOWN // 2)
    way_out = (
        "Check --format against the server's configuration, or leave it out."
        if asked
        else "Paste the server's log_format or LogFormat as --format, or see `logtop formats`."
    )
    return (
        f"no line is recognised. As {nearest.name}, its first line stops matching: {nearest.why_rejected(line)}."
        f" {way_out}",
        f"{'…' if start else ''}{line[start:fitted]}▶{line[fitted : start + _SHOWN]}",
    )


def _about_json(sample: Sample) -> str | None:
    if not (columns := keyed_columns(sample.lines).values()):
        return None
    keys = ", ".join([column.name for column in columns if not is_credential(column.name)][:12])
    return f"its JSON has no keys known for a request ({keys}). Name them, as in --field page=KEY --field ip=KEY."


def _about_columns(sample: Sample, line: str) -> str | None:
    assignment = infer(sample.requests or sample.lines, sample.hints.fields)[1]
    if assignment.lacks("url", "request") and len(assignment.free(ValueKind.PATH, ValueKind.URL)) > 1:
        doubts = (doubt for doubt in assignment.explanation().doubts if "page" in doubt)
        return f"several of its columns hold URLs. {next(doubts, 'Say which is the page with --format.')}"
    separator = max(SEPARATORS, key=line.count)
    if line.count(separator) < 2 or not all(separator in other for other in sample.lines[:5]):
        return None
    if any(re.search(r"[^\s\"'][A-Z]{3,7} /\S* HTTP/", cell) for cell in cells_of(line, separator)):
        return None  # the request shares its cell with other fields, so this is not what separates them
    return (
        f"it has {len(cells_of(line, separator))} columns, and no header that names them. Name each with --columns, "
        "from: time, ip, url, status, bytes, referrer, agent, or a name of your own."
    )
