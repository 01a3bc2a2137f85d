"""The fields that sites add to the end of a combined line."""

import re
from collections.abc import Iterable

import polars as pl

from logtop.formats.base import Wants
from logtop.formats.roles import dimension_name

_DURATION_KEYS = "rt|request_time|req_time|took|duration|response_time|elapsed"
_FORWARDED_KEYS = "xff|(?:http_)?x?[_-]?forwarded[_-]for"
_HOST_KEYS = "host|vhost|server_name"
_ADDRESS = r"(?:[0-9]{1,3}(?:\.[0-9]{1,3}){3}|\[?[0-9A-Fa-f]*:[0-9A-Fa-f]*:[0-9A-Fa-f.:]*\]?)(?::[0-9]+)?"
#: For each role, regexes with one group; the first that matches wins.
_ROLES = {
    "duration_s": (
        rf' (?:{_DURATION_KEYS})[=:]"?([0-9]+\.[0-9]+(?:m?s)?|[0-9]+m?s)(?:[" ]|$)',
        r'^(?:[^"]|"[^"]*")*? "?([0-9]+\.[0-9]{3})(?:[" ]|$)',
    ),
    "forwarded": (rf' (?i:{_FORWARDED_KEYS})=(?:"([^"]*)|([^ ]*))', rf'^ +"((?:[^"]*, ?)?{_ADDRESS})(?:"|$)'),
    "host": (rf' (?:{_HOST_KEYS})="?([^" ]*)',),
}
_MOST_KEYS = 40


def tail_keys(tails: Iterable[str]) -> tuple[str, ...]:
    """The keys, other than those with a role, in a sample of tails."""
    outside_quotes = (re.sub(r'"[^"]*"?', "", tail) for tail in tails)
    keys = {key for tail in outside_quotes for key in re.findall(r" ([A-Za-z][\w-]*)=", tail, re.ASCII)}
    with_role = f"{_DURATION_KEYS}|{_FORWARDED_KEYS}|{_HOST_KEYS}"
    return tuple(sorted(key for key in keys if not re.fullmatch(with_role, key))[:_MOST_KEYS])


def tail_fields(tails: pl.Series, keys: Iterable[str], wants: Wants) -> dict[str, pl.Series]:
    named = {dimension_name(key): (f' {key}=(?:"([^"]*)|([^ ]*))',) for key in keys}
    fields, tails = {}, tails.str.strip_chars_end('"')
    for name, patterns in (named | _ROLES).items():
        if wants(name):
            found = tails.clear(len(tails))
            for pattern in patterns:
                if found.null_count() and tails.str.contains(pattern).any():
                    for group in tails.str.extract_groups(pattern).struct.unnest():
                        found = found.fill_null(group)
            if found.null_count() < len(found):
                fields[name] = found
    return fields
