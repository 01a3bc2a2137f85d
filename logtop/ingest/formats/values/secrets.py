"""What may be a credential, and text with such things hidden."""

import re
from collections.abc import Iterable

import polars as pl

from aggregators.fields import PARAMETER_PREFIX, SECRET_PARTS, SECRET_WORDS, field_named
from aggregators.keys import SESSION_FOLDER, USER_AND_PASSWORD
from logtop.ingest.formats.text import patch

HIDDEN = "(hidden)"
_NAME = rf"(?i:[\w.-]*(?:{SECRET_PARTS})[\w.-]*|(?:[\w.-]*[-_.])?(?:{SECRET_WORDS})(?:[-_.][\w.-]*)?)"
_ESCAPED_LETTER = "%(?:[46][1-9A-F]|[57][0-9A])"
#: In a URL, `key` and `code` are secrets too; and so may be any name with a letter that is needlessly escaped.
_PARAMETER = (
    rf"((?:^|[?&;#, \t|\"=\[]|\\u0026|(?i:%26|%3[BF]|%5B)){_NAME}(?i:[\[\]]|%5[BD])*(?i:=|%3D)"
    rf"|(?:^|[?&#]|\\u0026)(?i:key|code|ticket|[\w.%-]*{_ESCAPED_LETTER}[\w.%-]*)=)(?:[^&#\s\"\\|]|\\[^u\"])+"
)
#: A JSON value, and a URL's user and password, as they stand in a parameter or a field.
_MEMBER = rf'((?:"|%22){_NAME}(?:"|%22)(?::|(?i:%3A))(?:[ +]|%20)?(?:"|%22))(?:[^"%\\&]|\\.|%[^2]|%2[^2])+'
_ENCODED_USER = r"(?i)(%3A%2F%2F)(?:[^&%/]|%[^24]|%2[^F])+%40"
_SCHEME_AND_TOKEN = r"\b(Bearer|Basic|Digest) [^\s\"]+"
_IN_A_LINE = (
    # A JSON value, a list of them, or a quoted value after a label
    (
        rf'((?<![\w.-]){_NAME}\\?"? ?[:=] ?)(?:\[(?:[^\]"]|"[^"]*")*\]|\\?"(?:[^"\\]|\\[^"]|\\"(?![,}}\]]))*\\?")',
        rf'\1"{HIDDEN}"',
    ),
    (r"(?i)((?<![\w.-])[\w.-]*(?:cookie|authori[sz]ation)[:=] ?)[^\t|\"]+", rf"\1{HIDDEN}"),
    (rf"((?<![\w.-]){_NAME}: ?)[^\s\"|]+", rf"\1{HIDDEN}"),
    (_PARAMETER, rf"\1{HIDDEN}"),
    (_MEMBER, rf"\1{HIDDEN}"),
    (_ENCODED_USER, r"\1"),
    (r"(?<![\w.-])[\w.-]+=[^\s;\"]*(?:; [\w.-]+=[^\s;\"]*)+", HIDDEN),  # cookies under no name
    (_SCHEME_AND_TOKEN, rf"\1 {HIDDEN}"),
    (SESSION_FOLDER, f"/{HIDDEN}"),
    (r"\beyJ[\w-]{8,}\.[\w.-]+", HIDDEN),
    (r"(://)[^/\s\"]*@", rf"\1{HIDDEN}@"),
    (r"(/[^\s\"#]*#)[^\s\"]+", rf"\1{HIDDEN}"),
)


def is_credential(name: str) -> bool:
    return field_named(name).is_secret


def is_secret_parameter(dimension: str) -> bool:
    return bool(re.search(_PARAMETER, f"{dimension.removeprefix(PARAMETER_PREFIX)}=1"))


def without_secrets(texts: pl.Series) -> pl.Series:
    """For a field of the log's own, which may hold a URL or a query string."""

    def hidden(urls: pl.Series) -> pl.Series:
        urls = urls.str.replace_all(_PARAMETER, "${1}" + HIDDEN).str.replace(f"^{_SCHEME_AND_TOKEN}$", "${1} " + HIDDEN)
        urls = urls.str.replace_all(_MEMBER, "${1}" + HIDDEN).str.replace_all(_ENCODED_USER, "${1}")
        return urls.str.replace(USER_AND_PASSWORD.partition("|^")[0], "${1}")

    return patch(texts, texts.str.contains('=|":|//[^/]*@|^(?:Bearer|Basic|Digest) '), hidden)


def hidden_in(line: str, known: Iterable[str] = ()) -> str:
    """A raw line, fit to be shown. `known` are the values of its fields that are credentials."""
    for secret in known:
        line = line.replace(secret, HIDDEN) if len(secret) > 3 else line
    for pattern, replacement in _IN_A_LINE:
        line = re.sub(pattern, replacement, line)
    return line
