"""Gives a URL or an address the one spelling under which it is counted, in logs and in filters alike."""

import re
from collections.abc import Callable
from functools import lru_cache, reduce

import numpy as np
import polars as pl

from aggregators.columns.addresses import client_key, client_keys
from aggregators.columns.arrays import Ints
from aggregators.columns.credentials import HIDDEN, SECRETS, bounded
from aggregators.columns.dictionaries import Dictionaries
from aggregators.columns.fields import Kind, base_of, field_named
from aggregators.columns.series import patch

Step = Callable[[pl.Series], pl.Series]
#: Goes up whenever the same logged text gives another key, as when a new kind of secret is hidden.
KEYS_EDITION = 1
NUMBER = r"^-?[0-9]{1,30}(?:\.[0-9]+)?$"
#: Regexes that both Python and Polars take. What they match is no part of a page's name, and may be a secret.
SESSION_FOLDER = r"/\((?:[AFSX]\([\w-]+\))+\)"  # ASP.NET's, for browsers with no cookies
_SESSION_PARAMETER = rf"{SESSION_FOLDER}|(?i:(?:[;&]|%3B)(?:[\w.-]*(?:sess|token)[\w.-]*|sid|cfid)(?:=|%3D)[^/;]*)"
USER_AND_PASSWORD = r"((?:^|:)//)[^/]*@|^[^/:]*:[^/]*@"
#: The start of a character that is not ASCII, as a URL, nginx or Apache escapes it.
_ESCAPED_TEXT = r"(?:%|\\x)[C-Fc-f][0-9A-Fa-f]"
#: Characters that Unicode counts as letters or marks, though they show as nothing.
BLANK_LETTERS = "\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0d\uffa0\U000e0100-\U000e01ef"

_ESCAPED_BYTES = re.compile(r"\\\\|(?:(?:%|\\x)[89A-Fa-f][0-9A-Fa-f])+")
_BLANK_LETTER = re.compile(f"[{BLANK_LETTERS}]")


@lru_cache(maxsize=1 << 16)
def readable(url: str) -> str:
    """Decodes the escapes of visible non-ASCII characters in a URL, and leaves all other escapes as they are."""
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


def url_keys(urls: pl.Series) -> pl.Series:
    """Drops session ids and passwords from URLs, and decodes their letters. `as_key` does the same for one URL."""
    urls = urls.str.replace_all(_SESSION_PARAMETER, "").str.replace_all(USER_AND_PASSWORD, "${1}")
    return patch(urls, urls.str.contains(_ESCAPED_TEXT), lambda odd: pl.Series(map(readable, odd), dtype=pl.String))


def valid_text(argument: str) -> str:
    """Escapes the bytes of a file name or an option that are not UTF-8, just as they are in a log's keys."""
    return argument.encode(errors="surrogateescape").decode(errors="backslashreplace")


def first_group(pattern: str, keys: pl.Series) -> pl.Series:
    """Extracts the first group of a regex from each key. Null where it does not match or is empty."""
    return keys.str.extract(pattern, 1).replace("", None)


def without_tokens(texts: pl.Series) -> pl.Series:
    """Hides the tokens and API keys in each text, and leaves the rest of it as it is."""

    def hide(some: pl.Series) -> pl.Series:
        earlier = some.clear()
        while not some.equals(earlier):  # two secrets may share the slash between them
            earlier = some
            for pattern in SECRETS:
                some = some.str.replace_all(pattern, f"${{1}}{HIDDEN}${{2}}")
        return some

    return patch(texts, texts.str.contains("|".join(SECRETS)), hide)


def tokens_hidden_in(text: str) -> str:
    """Does what `without_tokens` does for a single text, for which Python is far faster than Polars."""
    earlier = None
    while text != earlier:
        earlier = text
        for pattern in SECRETS:
            text = re.sub(bounded(pattern), rf"\1{HIDDEN}\2", text)
    return text


def _country_keys(countries: pl.Series) -> pl.Series:
    """Puts country codes in capitals. CDNs write XX or ZZ for an unknown country, and Cloudflare T1 for Tor."""
    codes = countries.str.to_uppercase().replace(["XX", "ZZ", "T1", "--"], None)
    return codes.zip_with(countries.str.len_bytes() == 2, countries)


#: The last step from a field's text to its key. Applying it twice changes nothing, so stored keys go through it too.
NORMALIZERS: dict[str, Step] = {
    "page": without_tokens,
    "referrer": without_tokens,
    "agent": without_tokens,
    "ip": client_keys,
    "country": _country_keys,
}


def normalized(dictionaries: Dictionaries, field: str, ids: Ints, first: Step | None = None, name: str = "") -> Ints:
    """Replaces the ids of texts with the ids of their standard spellings.

    The texts may go through a step `first`, whose results are kept under its `name`.
    """
    if not (steps := list(filter(None, [first, NORMALIZERS.get(field)]))):
        return ids

    dictionary = dictionaries.dictionary(field)

    def changed_bits(texts: pl.Series) -> Ints:
        """Gives each key's old and new id, XORed. That is 0 for most keys."""
        found, keys = np.zeros(len(texts), np.int32), reduce(lambda column, step: step(column), steps, texts)
        if keys is not texts and len(places := keys.ne_missing(texts).arg_true()):
            found[places] = dictionary.encode(keys.gather(places)) ^ dictionary.encode(texts.gather(places))
        return found

    changes = dictionaries.per_key(field, f"normalized {name}", changed_bits, is_cheap=True)
    return ids if changes.is_zero_up_to(ids) else ids ^ changes(ids).view(np.uint32)


def as_key(field: str, typed: str) -> str:
    """Spells a typed value as it would be spelled had it come from this field of a log."""
    if (field := base_of(field)) == "ip":
        return client_key(typed) or typed
    if field == "country" and len(typed) == 2:
        return typed.upper()
    if field_named(field).kind is Kind.URL:
        url = re.sub(_SESSION_PARAMETER, "", typed.partition("#")[0])
        url = readable(re.sub(USER_AND_PASSWORD, r"\1", url))
        return tokens_hidden_in(url) or typed
    return typed
