"""The one spelling of a URL or an address under which it is counted. Logs and filters are both read through this."""

import re
from functools import lru_cache

import polars as pl

from aggregators.fields import Kind, field_named

NUMBER = r"^-?[0-9]{1,30}(?:\.[0-9]+)?$"
#: Regexes that both Python and Polars take. What they match is no part of a page's name, and may be a secret.
SESSION_FOLDER = r"/\((?:[AFSX]\([\w-]+\))+\)"  # ASP.NET's, for browsers with no cookies
SESSION_PARAMETER = rf"{SESSION_FOLDER}|(?i:(?:[;&]|%3B)(?:[\w.-]*(?:sess|token)[\w.-]*|sid|cfid)(?:=|%3D)[^/;]*)"
USER_AND_PASSWORD = r"((?:^|:)//)[^/]*@|^[^/:]*:[^/]*@"
#: The start of a character that is not ASCII, as a URL, nginx or Apache escapes it.
ESCAPED_TEXT = r"(?:%|\\x)[C-Fc-f][0-9A-Fa-f]"
#: What comes before an IPv4 address that reached an IPv6 socket.
MAPPED_ADDRESS = r"(?i)^(?:::|(?:0{1,4}:){5})ffff:([0-9]+\.)"
#: Characters that Unicode counts as letters or marks, though they show as nothing.
BLANK_LETTERS = "\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0d\uffa0\U000e0100-\U000e01ef"

_ESCAPED_BYTES = re.compile(r"\\\\|(?:(?:%|\\x)[89A-Fa-f][0-9A-Fa-f])+")
_BLANK_LETTER = re.compile(f"[{BLANK_LETTERS}]")


@lru_cache(maxsize=1 << 16)
def readable(url: str) -> str:
    """With the escapes of visible characters beyond ASCII decoded. All other escapes stay as they are."""
    return _ESCAPED_BYTES.sub(_decoded, url)


def _decoded(run: re.Match[str]) -> str:
    if not (escapes := re.findall(r"(?:%|\\x)..", run[0])):
        return run[0]
    text, place = "", 0
    for character in bytes(int(escape[-2:], 16) for escape in escapes).decode(errors="surrogateescape"):
        size = len(character.encode(errors="surrogateescape"))
        is_visible = character.isprintable() and not _BLANK_LETTER.match(character)
        text += character if is_visible else "".join(escapes[place : place + size])
        place += size
    return text


def valid_text(argument: str) -> str:
    """A file's name or an option's value, with bytes that are not UTF-8 spelled as they are in a log's keys."""
    return argument.encode(errors="surrogateescape").decode(errors="backslashreplace")


def first_group(pattern: str, keys: pl.Series) -> pl.Series:
    return keys.str.extract(pattern, 1).replace("", None)


def as_key(field: str, typed: str) -> str:
    """The key that a log with this text in this field is counted under."""
    if field == "ip":
        return re.sub(MAPPED_ADDRESS, r"\1", typed)
    if field_named(field).kind is Kind.URL:
        url = re.sub(SESSION_PARAMETER, "", typed.partition("#")[0])
        return readable(re.sub(USER_AND_PASSWORD, r"\1", url)) or typed
    return typed
