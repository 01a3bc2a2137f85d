"""Turns the text of fields into the values that are counted. The common case is cheap, and the rest is patched."""

from collections.abc import Sequence
from ipaddress import ip_network

import polars as pl

from aggregators.columns.addresses import Network, client_keys, in_networks, network_pattern
from aggregators.columns.keys import url_keys
from aggregators.columns.series import patch
from aggregators.columns.urls import SCHEME, without_site
from logtop.formats.text import before, holds_any, is_among, null_as_false
from logtop.formats.values.numbers import integers

_METHODS = ("GET", "POST", "HEAD", "PUT", "DELETE", "OPTIONS", "PATCH")
_PROTOCOLS = ("HTTP/1.1", "HTTP/2.0", "HTTP/1.0", "HTTP/3.0", "HTTP/2", "HTTP/3")
_REQUEST = r"^([A-Za-z][A-Za-z_-]*) +([^ ].*?) +[A-Z]+/[0-9.]+ *$|^([A-Z]+) +((?:[/*]|[a-z]+://|[\w.-]+:[0-9]+$).*?) *$"
_SCHEME = f"^{SCHEME}"
_ODD_IN_A_URL = r"#;&(@%\\"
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
    method, target, protocol = requests.str.splitn(" ", 3).struct.unnest()
    is_plain = is_among(protocol, _PROTOCOLS) & is_among(method, _METHODS) & target.str.starts_with("/")
    if not null_as_false(is_plain).all():
        odd = (~null_as_false(is_plain)).arg_true()
        found = requests.gather(odd).str.extract_groups(_REQUEST).struct.unnest().get_columns()
        method = method.scatter(odd, found[0].fill_null(found[2]))
        target = target.scatter(odd, found[1].fill_null(found[3]))
    return method, target


def paths(targets: pl.Series) -> pl.Series:
    """Gives the page of each request's target: its path, cleaned as by `urls`."""
    pages = urls(targets)
    return patch(pages, ~pages.str.starts_with("/"), without_site)


def urls(texts: pl.Series) -> pl.Series:
    """Drops the query, the fragment, any session id and any password from URLs, and decodes their letters."""

    def without_query(odd: pl.Series) -> pl.Series:
        bare = before(odd, "?")
        return patch(bare, bare.str.contains(f"[{_ODD_IN_A_URL}]"), lambda odd: url_keys(before(odd, "#")))

    return patch(texts, texts.str.contains(f"[?{_ODD_IN_A_URL}]"), without_query)


def queries(targets: pl.Series) -> pl.Series | None:
    """Extracts the query string of each target. Gives None if no target has one."""
    if not len(places := targets.str.contains("?", literal=True).arg_true()):
        return None
    found = before(targets.gather(places), "#").str.splitn("?", 2).struct.unnest().to_series(1)
    return targets.clear(len(targets)).scatter(places, found)


def url_hosts(texts: pl.Series, *, needs_scheme: bool) -> pl.Series:
    """Extracts the host of each URL, or of a CONNECT's target, which is a host and a port."""
    scheme = _SCHEME if needs_scheme else f"^(?:{SCHEME})?"
    found = texts.str.extract(scheme + r"(?:[^/?#]*@)?([^/?#;]*)")
    return hosts(found.fill_null(texts.str.extract(r"^([^/@]+):[0-9]+$")) if found.has_nulls() else found)


def hosts(names: pl.Series) -> pl.Series:
    """Drops the port from each host name."""
    return patch(
        names, names.str.contains(":", literal=True), lambda odd: odd.str.replace(r"^([^:]*|\[.*\]):[0-9]+$", "$1")
    )


def addresses(clients: pl.Series) -> pl.Series:
    """Gives each client's bare address: the first of a list, without port, brackets or zone."""

    def bare(odd: pl.Series) -> pl.Series:
        first = odd.str.extract(r'^[" ]*([^", ]*)')
        return first.str.replace(r"^(?:\[([^\]%]*).*|([^:]+):[0-9]+|([^%]*)%.*|(.*:.*\.[0-9]+):[0-9]+)$", "$1$2$3$4")

    if not holds_any(clients, ',%[" :'):
        return clients
    return patch(clients, clients.str.contains(r'[,%\[" ]|^[^:]+:[0-9]+$|\.[0-9]+:[0-9]+$'), bare)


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

    numbers = codes.cast(pl.UInt16, strict=False)
    return patch(codes, ~null_as_false((numbers >= 100) & (numbers <= 999) & (codes >= "1") & (codes < ":")), tidy)
