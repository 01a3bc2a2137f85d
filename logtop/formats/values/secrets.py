"""Tells which names and values may be credentials, and hides them."""

import re
from collections.abc import Iterable
from hashlib import sha256

import polars as pl

from aggregators.columns.credentials import ENCODED_EQUALS, ENCODED_START, HIDDEN, SECRET_IN_A_URL, bounded
from aggregators.columns.credentials import SECRET_NAME as _NAME
from aggregators.columns.fields import PARAMETER_PREFIX, field_named
from aggregators.columns.keys import SESSION_FOLDER, USER_AND_PASSWORD, tokens_hidden_in, without_tokens
from aggregators.columns.series import patch
from logtop.formats.text import null_as_false
from logtop.native.regexes import matches

_ESCAPED_LETTER = "%(?:[46][1-9A-F]|[57][0-9A])"
#: In a URL, `key` and `code` are secrets too; and so may be any name with a letter that is needlessly escaped.
_PARAMETER = (
    rf"((?:^|[?&;#, \t|\"=\[]|\\u0026|{ENCODED_START}|%5[Bb]){_NAME}(?:[\[\]]|%5[BDbd])*(?:=|{ENCODED_EQUALS})"
    rf"|{ENCODED_START}{SECRET_IN_A_URL}(?:=|{ENCODED_EQUALS})"
    rf"|(?:^|[?&#]|&amp;|\\u0026)(?:{SECRET_IN_A_URL}|(?i:[\w.%-]*{_ESCAPED_LETTER}[\w.%-]*))=)"
    r"(?:[^&#\s\"\\|]|\\[^u\"])+"
)
#: nginx logs a quote as \x22, and Apache puts a backslash before it.
_QUOTE = r'(?:\\?"|%22|\\x22)'
#: A JSON value, and a URL's user and password, as they stand in a parameter or a field.
_MEMBER = (
    rf"({_QUOTE}{_NAME}{_QUOTE}(?::|(?i:%3A))(?:[ +]|%20)?{_QUOTE})"
    r'(?:[^"%\\&]|\\[^x]|\\x[^2]|\\x2[^2]|%[^2]|%2[^2])+'
)
_ENCODED_USER = r"(?i)(%3A%2F%2F)(?:[^&%/]|%[^24]|%2[^F])+%40"
_SCHEME_AND_TOKEN = r"\b(Bearer|Basic|Digest) [^\s\"]+"
#: The user of HTTP's own authentication, where many APIs take their key; and a name too unbroken to be a person's.
_USER_FIELDS = ("remote_user", "cs_username", "clientusername", "auth_user")
_OPAQUE_USER = "[A-Za-z0-9_+/-]*(?:[0-9][A-Za-z0-9]{19}|[A-Za-z0-9]{19}[0-9]|[A-Za-z0-9]{32})[A-Za-z0-9_+/-]*=*"
#: A password after the user's name. The colons of AWS's and Kubernetes' names for users are no such thing.
_PASSWORD, _NAME_WITH_COLONS = r"(:|%3[Aa])[^ ]+", "(?:arn|urn|system):"
_MAY_HOLD_ONE = "|".join([_PARAMETER, _MEMBER, _ENCODED_USER, "//[^/]*@|^(?:Bearer|Basic|Digest) "])
#: Numbers, times and hexadecimal ids have no other characters, and hold no secret that could be told.
_NOT_A_NUMBER = "^[0-9A-Fa-fTZ.:, +-]*[^0-9A-Fa-fTZ.:, +-]"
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
    (rf"( - ){_OPAQUE_USER}(?::[^ ]*)?( \[)", rf"\1{HIDDEN}\2"),
    (rf"( - (?!{_NAME_WITH_COLONS})[^ :]{{0,80}}?){_PASSWORD}( \[)", rf"\1\2{HIDDEN}\3"),
    (r"(://)[^/\s\"]*@", rf"\1{HIDDEN}@"),
    (r"(/[^\s\"#]*#)[^\s\"]+", rf"\1{HIDDEN}"),
)


def is_credential(name: str) -> bool:
    """Whether a field's name suggests that it holds a credential."""
    return field_named(name).is_secret


def is_secret_parameter(dimension: str) -> bool:
    """Whether the value of a parameter such as `query.token` is hidden in URLs."""
    return bool(re.search(_PARAMETER, f"{dimension.removeprefix(PARAMETER_PREFIX)}=1"))


def without_secrets(name: str, texts: pl.Series) -> pl.Series:
    """Hides the secrets within a column of text. A field that is itself a credential was asked for, and stays."""
    is_parameter = name.startswith(PARAMETER_PREFIX)
    if is_secret_parameter(name) if is_parameter else is_credential(name):
        return texts
    if name not in _USER_FIELDS and not matches(texts, _NOT_A_NUMBER).any():
        return texts
    known = texts.unique()
    shown = without_tokens(patch(known, known.str.contains(_MAY_HOLD_ONE), _without_named_secrets))
    if name in _USER_FIELDS:
        shown = shown.set(null_as_false(known.str.contains(f"^{_OPAQUE_USER}(?:{_PASSWORD}|:)?$")), HIDDEN)
        is_a_name = null_as_false(known.str.contains(f"^{_NAME_WITH_COLONS}") | shown.str.starts_with(HIDDEN[:-1]))
        shown = shown.zip_with(is_a_name, shown.str.replace(f"{_PASSWORD}.*", "${1}" + HIDDEN))
    if shown is known or not (is_changed := shown.ne_missing(known)).any():
        return texts
    if not is_parameter and name != "query" and len(places := (is_changed & (shown == HIDDEN)).arg_true()):
        shown = shown.scatter(places, pl.Series(map(_pseudonym, known.gather(places)), dtype=pl.String))
    return texts.replace(known.filter(is_changed), shown.filter(is_changed))


def _without_named_secrets(texts: pl.Series) -> pl.Series:
    texts = texts.str.replace_all(_PARAMETER, "${1}" + HIDDEN).str.replace(f"^{_SCHEME_AND_TOKEN}$", "${1} " + HIDDEN)
    texts = texts.str.replace_all(_MEMBER, "${1}" + HIDDEN).str.replace_all(_ENCODED_USER, "${1}")
    return texts.str.replace(USER_AND_PASSWORD.partition("|^")[0], "${1}")


def _pseudonym(key: str) -> str:
    """Replaces a key with its hash, so that clients stay apart. Keys are too long to be guessed from that."""
    return f"{HIDDEN[:-1]}:{sha256(key.encode()).hexdigest()[:16]})"


def hidden_in(line: str, known: Iterable[str] = ()) -> str:
    """Hides the secrets in a raw line, so that it can be shown. `known` holds the values of its credential fields."""
    for secret in known:
        line = line.replace(secret, HIDDEN) if len(secret) > 3 else line
    for pattern, replacement in _IN_A_LINE:
        line = re.sub(bounded(pattern), replacement, line)
    return tokens_hidden_in(line)
