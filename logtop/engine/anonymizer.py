"""`--anonymize`: IP and mail addresses and phone numbers masked, wherever they stand, and files without folders."""

import os
import re
from collections.abc import Iterable
from functools import cache

import polars as pl

from aggregators.columns.addresses import ipv6_network, packed_address
from aggregators.columns.dictionaries import KEYS_PREFIX, Anonymizer
from aggregators.columns.fields import base_of, field_named
from aggregators.columns.series import patch

_OCTET = "(?:25[0-5]|2[0-4][0-9]|[01]?[0-9]?[0-9])"
_IPV4 = re.compile(rf"(?:(?<![0-9])(?<![0-9]\.)|(?<=%2[0Cc]))((?:{_OCTET}\.){{3}}){_OCTET}(?![0-9]|\.[0-9]+\.)")
_IPV6 = re.compile(r"(?i)(?<![0-9a-f%])(?:[0-9a-f]{0,4}(?::|%3A)){2,8}[0-9a-f]{0,4}(?:(?:\.[0-9]{1,3}){3})?")
_IN_A_HOST_NAME = re.compile(rf"(?<![0-9])((?:{_OCTET}-){{3}}){_OCTET}(?=(?:\.[a-z][\w-]*){{2}})")
_PHONE_NAME = "phone|msisdn|(?:^|[._?&])(?:mobile|tel)(?:_?(?:no|num|number))?(?:$|(?==))|手机|电话"
_PHONE_PARAMETER = re.compile(rf"(?i)((?:{_PHONE_NAME})\w*=(?:%2B|\+)?[0-9]*)[0-9]{{4}}(?=[0-9]{{4}}(?![0-9]))")
_MOBILE = re.compile(r"(?:(?<![0-9])|(?<=%2[0B]))((?:86)?1[3-9][0-9])[0-9]{4}(?=[0-9]{4}(?![0-9]))")
_AT = "(?:@|%(?:25)*40)"
#: Not a file for a dense screen or a package's version, as in logo@2x.png and vue@3.4.0.js.
_MAIL = re.compile(
    r"(?i)(?<!%)(?<!%[0-9a-f])(?!(?<=%25)[0-9a-f]{2})(?<!%25[0-9a-f])(?:[\w.+'-]|%(?:25)*(?:2[7BE]|[89A-F][0-9A-F])){1,128}"
    rf"(?={_AT}(?:[\w-]{{1,63}}(?:\.|%2E)){{1,8}}?(?!(?:png|jpe?g|gif|svg|webp|avif|css|m?js|map|min)\b)[^\W\d_]{{2}})"
)
_MAY_HOLD_ONE = rf"[0-9](?:[.-][0-9]+){{3}}|(?i::|%3A).*(?i::|%3A)|[0-9]{{8}}|{_AT}"
_HARMLESS = ("bot", "crawler_kind", "status", "status_class", "static", "page_kind", "pageview")


def masked(text: str) -> str:
    """Returns a text with its IP addresses, mail addresses and phone numbers masked."""

    def network(match: re.Match[str]) -> str:
        address = re.sub("(?i)%3A", ":", match[0])
        # It may have a label before it, or a port after it.
        readings = (address, address.rpartition(":")[0], address.partition(":")[2])
        return next(filter(None, map(ipv6_network, readings)), match[0]).removesuffix("/48")

    text = _IN_A_HOST_NAME.sub(r"\g<1>0", _IPV4.sub(r"\g<1>0", _IPV6.sub(network, _without_mail(text))))
    return _MOBILE.sub(r"\1****", _PHONE_PARAMETER.sub(r"\1****", text))


def _without_mail(text: str) -> str:
    return _MAIL.sub("***", text) if re.search(_AT, text) else text


def without_folders(text: str, paths: Iterable[str] = ()) -> str:
    """A message about these files, or about the one that it begins with: masked, and with their names alone."""
    paths = [*paths, *re.findall(r"^(?:waiting for )?(\S+)(?:: | to appear)", text)]
    folders = {folder for path in paths if (folder := os.path.dirname(path.rstrip("/"))).strip("./")}
    for folder in sorted(folders, key=len, reverse=True):
        text = text.replace(f"{folder}/", "")
    return masked(text)


def _texts(keys: pl.Series) -> pl.Series:
    return patch(keys, keys.str.contains(_MAY_HOLD_ONE), lambda some: pl.Series(map(masked, some), dtype=pl.String))


def _agents(keys: pl.Series) -> pl.Series:
    """Four numbers with dots are a version here."""
    return patch(keys, keys.str.contains(_AT), lambda some: pl.Series(map(_without_mail, some), dtype=pl.String))


def _clients(keys: pl.Series) -> pl.Series:
    def by_name(key: str) -> str:
        """A host name tells as much as an address, and only its domain is kept."""
        if packed_address(key) or masked(key).count(".") == 0:
            return masked(key)
        return masked(".".join(["*", *key.split(".")[1:][-2:]]))

    is_ipv4 = keys.str.contains(r"^(?:[0-9]{1,3}\.){3}[0-9]{1,3}$")
    keys = patch(keys, is_ipv4, lambda some: some.str.replace("[0-9]+$", "0"))
    return patch(keys, ~is_ipv4, lambda some: pl.Series(map(by_name, some), dtype=pl.String))


def _phones(keys: pl.Series) -> pl.Series:
    return keys.str.replace(r"^(.*).{4}(.{4})$|^(..).{1,5}$", "${1}${3}****${2}")


def _files(keys: pl.Series) -> pl.Series:
    return _texts(keys.str.replace(r"^.*/", ""))


@cache
def anonymizer_for(dimension: str) -> Anonymizer | None:
    """Returns the function that masks a dimension's keys, or None if they hold nothing personal."""
    field = field_named(dimension := base_of(dimension))
    if (
        not field.is_dimension
        or field.is_time
        or "+" in dimension
        or dimension.startswith(KEYS_PREFIX)
        or dimension in _HARMLESS
    ):
        return None
    if re.search(_PHONE_NAME, dimension):
        return _phones
    if dimension == "source":  # a pod's or a container's name has slashes too
        return lambda keys: patch(_texts(keys), keys.str.contains(r"^\.{0,2}/|\.log\b"), _files)
    return {"ip": _clients, "agent": _agents, "file": _files}.get(dimension, _texts)
