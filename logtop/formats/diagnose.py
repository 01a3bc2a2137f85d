"""Why no format fits a file, and what to try."""

import re

from logtop.formats import builtin
from logtop.formats.cells import SEPARATORS
from logtop.formats.detect import NAMES, Sample
from logtop.formats.jsonlines import JsonFormat, json_format
from logtop.formats.pasted import pasted_format
from logtop.formats.patterns import PatternFormat
from logtop.formats.roles import is_credential

_ERROR_LOG = re.compile(
    r"\d{4}/\d\d/\d\d [\d:]{8} \[(?:debug|info|notice|warn|error|crit|alert|emerg)\]"
    r"|\[\w{3} \w{3} +\d+ [\d:.]+ \d{4}\] \[[\w:]+\]"
)
_SHOWN = 160


def is_error_log(sample: Sample) -> bool:
    return any(_ERROR_LOG.match(line) for line in sample.lines[:20])


def diagnose(sample: Sample) -> str:
    """A sentence, and below it the first line with a mark where matching stopped."""
    if not sample.lines:
        return "it has no line of 1 MiB or less. Check that it is a log, with line endings."
    line, asked = sample.lines[0], sample.hints.format
    if is_error_log(sample):
        return "this is an error log, not an access log. Give the file that access_log or CustomLog names."
    if (not asked or asked == "json") and line.lstrip().startswith(("{", "[")):
        if found := json_format(sample.lines, ()):
            seen = (name for name, path in found.paths if f'"{path[-1]}"'.encode() in sample.text)
            keys = ", ".join([name for name in seen if not is_credential(name)][:12])
            return f"its JSON has no key known for a URL ({keys}). Name them, as in --field page=KEY --field ip=KEY."
        if line.strip() in ("{", "[") or line.startswith("[{"):
            return "it is one JSON document, not one object per line. Convert it with: jq -c '.[]'"
    known = {found.name: found for _, found in builtin.LAYOUTS} | {
        "ip-page": builtin.IP_PAGE,
        "date-url": builtin.DATE_URL,
    }
    nearest = pasted_format(asked) if asked and asked not in NAMES else known.get(asked or "", builtin.COMBINED)
    if asked and (
        isinstance(nearest, JsonFormat) or (nearest is builtin.COMBINED and asked not in ("combined", "common"))
    ):
        return f"no line fits the format that was given. Leave --format out to have it detected.\n  {line[:_SHOWN]}"
    separator = max(SEPARATORS, key=line.count)
    if not asked and line.count(separator) >= 2 and all(separator in other for other in sample.lines[:5]):
        return (
            f"it has {line.count(separator) + 1} columns, and no header that names them. "
            f"Name them, as in --columns time,ip,url,status or --field page=HEADER.\n  {line[:_SHOWN]}"
        )
    fitted = nearest.layout.where_it_stops(line)[0] if isinstance(nearest, PatternFormat) and nearest.layout else 0
    start = max(0, fitted - _SHOWN // 2)
    way_out = (
        "Check --format against the server's configuration, or leave it out."
        if asked
        else "Paste the server's log_format or LogFormat as --format, or see `logtop formats`."
    )
    return (
        f"no line is recognised. As {nearest.name}, its first line stops matching: {nearest.why_rejected(line)}. "
        f"{way_out}\n  {'…' * bool(start)}{line[start:fitted]}▶{line[fitted : start + _SHOWN]}"
    )
