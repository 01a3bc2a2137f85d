"""Turns the text of fields into the values that are counted. The common case is cheap, and the rest is patched."""

from collections.abc import Collection, Sequence
from functools import partial
from ipaddress import ip_network

import numpy as np
import polars as pl

from aggregators.columns.addresses import Network, client_keys, in_networks, network_pattern
from aggregators.columns.keys import Step, url_keys
from aggregators.columns.series import patch, per_distinct
from aggregators.columns.urls import SCHEME, without_site
from logtop.formats.text import null_as_false
from logtop.formats.values.numbers import integers
from logtop.native.regexes import capturing, extract, group_or, matches

_REQUEST = r"^(?P<method>[A-Za-z][A-Za-z_-]*) +(?P<target>[^ ].*?) +[A-Z]+/[0-9.]+ *$"
_REQUEST_WITHOUT_PROTOCOL = r"^(?P<method>[A-Z]+) +(?P<target>(?:[/*]|[a-z]+://|[\w.-]+:[0-9]+$).*?) *$"
_SCHEME = f"^{SCHEME}"
#: Text that `url_keys` would leave as it is.
_PLAIN_URL = r"(?:[^ ?#;&(@%\\]|%[0-24-7])*"
_PLAIN_TARGET = rf"(?:https?://(?P<host>[A-Za-z0-9.-]+)(?::[0-9]+)?)?(?P<page>/{_PLAIN_URL})(?:\?(?P<query>[^# ]*))?"
_BARE_ADDRESS = r"^(?P<address>[0-9.]+|[0-9a-f]*:[0-9a-f]*:[0-9a-f:]*)(?::[0-9]+)?(?:,|$)"
_PRIVATE_IPV4 = map(ip_network, ("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "127.0.0.0/8", "100.64.0.0/10"))
#: Each private network, with a regex for how its addresses begin.
PRIVATE_NETWORKS = {
    **{str(each): network_pattern(each, octet_count=(each.prefixlen + 7) // 8) + r"\." for each in _PRIVATE_IPV4},
    "::1/128": r"[0:]+:0*1$",
    "fc00::/7": r"f[cd][0-9a-f]{2}:",
}
PRIVATE = f"^(?:(?:::|(?:0{{1,4}}:){{5}})(?i:ffff):)?(?:{'|'.join(PRIVATE_NETWORKS.values())})"


def request_parts(requests: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Splits request lines into their methods and their targets."""
    is_whole, parts = extract(requests, _REQUEST)
    if len(odd := np.flatnonzero(~is_whole)):
        others = extract(requests.gather(odd), _REQUEST_WITHOUT_PROTOCOL)[1]
        parts = {name: part.scatter(odd, others[name]) for name, part in parts.items()}
    return parts["method"], parts["target"]


def url_parts(texts: pl.Series, names: Collection[str], *, are_requests: bool) -> dict[str, pl.Series]:
    """Gives the method, the page, the host and the query of request lines or of their targets, as far as named.

    The usual ones are cut in one pass, and the others by a function for each part.
    """
    pattern = f"^(?P<method>[A-Z]+) {_PLAIN_TARGET} HTTP/[0-9.]+$" if are_requests else f"^{_PLAIN_TARGET}$"
    is_plain, parts = extract(texts, capturing(pattern, names.__contains__))
    if parts and len(odd := np.flatnonzero(~is_plain)):
        method, targets = request_parts(texts.gather(odd)) if are_requests else (texts, texts.gather(odd))
        cut: dict[str, Step] = {
            "method": lambda _: method,
            "page": paths,
            "query": queries,
            "host": partial(url_hosts, needs_scheme=True),
        }
        parts = {name: part.scatter(odd, cut[name](targets)) for name, part in parts.items()}
    return parts


def paths(targets: pl.Series) -> pl.Series:
    """Gives the page of each request's target: its path, cleaned as by `urls`."""
    pages = urls(targets)
    return patch(pages, ~pages.str.starts_with("/"), without_site)


def urls(texts: pl.Series) -> pl.Series:
    """Drops the query, the fragment, any session id and any password from URLs, and decodes their letters."""

    def cleaned(odd: pl.Series) -> pl.Series:
        return per_distinct(extract(odd, "^(?P<url>[^?#]*)")[1]["url"], url_keys)

    return group_or(texts, f"^(?P<url>{_PLAIN_URL})(?:[?#]|$)", cleaned)


def queries(targets: pl.Series) -> pl.Series:
    """Extracts the query string of each target, or null."""
    return extract(targets, r"^[^?#]*\?(?P<query>[^#]*)")[1]["query"]


def url_hosts(texts: pl.Series, *, needs_scheme: bool) -> pl.Series:
    """Extracts the host of each URL, or of a CONNECT's target, which is a host and a port."""
    scheme = _SCHEME if needs_scheme else f"^(?:{SCHEME})?"
    is_url, found = extract(texts, scheme + r"(?:[^/?#]*@)?(?P<host>[^/?#;]*)")
    return hosts(found["host"] if is_url.all() else found["host"].fill_null(texts.str.extract(r"^([^/@]+):[0-9]+$")))


def hosts(names: pl.Series) -> pl.Series:
    """Drops the port from each host name."""
    return group_or(names, r"^(?P<host>[^:]*|\[.*\])(?::[0-9]+)?$", lambda odd: odd)


def addresses(clients: pl.Series) -> pl.Series:
    """Gives each client's bare address: the first of a list, without port, brackets or zone."""

    def bare(odd: pl.Series) -> pl.Series:
        first = odd.str.extract(r'^[" ]*([^", ]*)')
        return first.str.replace(r"^(?:\[([^\]%]*).*|([^:]+):[0-9]+|([^%]*)%.*|(.*:.*\.[0-9]+):[0-9]+)$", "$1$2$3$4")

    return group_or(clients, _BARE_ADDRESS, lambda odd: per_distinct(odd, bare))


def forwarded_clients(forwarded: pl.Series, trusted: Sequence[Network]) -> pl.Series:
    """Finds the client in each X-Forwarded-For: the first address from the right that is not a trusted proxy.

    Only the right end is written by someone we trust. The result is null if there is no address.
    """

    def is_trusted(column: pl.Series) -> pl.Series:
        known = column.drop_nulls().unique()
        return column.is_in(known.filter(in_networks(known, trusted)).implode()).fill_null(False)

    clients = forwarded.clear(len(forwarded))
    places = forwarded.is_not_null().arg_true()
    hops = forwarded.gather(places).str.replace_all(r"(?:%20|\+)", "").str.extract_all(r'[^", ]+')
    step = 0
    while len(places):
        step += 1
        hop = client_keys(addresses(hops.list.get(-step, null_on_oob=True)))
        is_address = hop.str.contains(r"^[0-9A-Fa-f]*[.:][0-9A-Fa-f.:]*$").fill_null(False)
        clients = clients.scatter(places.filter(is_address), hop.filter(is_address))
        goes_on = is_trusted(hop)
        places, hops = places.filter(goes_on), hops.filter(goes_on)
    return clients


def statuses(codes: pl.Series) -> pl.Series:
    """Spells each status as a plain number, or as null if it is none."""

    def tidy(odd: pl.Series) -> pl.Series:
        known = integers(odd.str.replace(r"^([0-9]{3}) [A-Za-z].*", "$1"))
        return known.set(~null_as_false(known.is_between(0, 999)), None).cast(pl.String)

    return patch(codes, ~matches(codes, "^[1-9][0-9]{2}$"), tidy)
