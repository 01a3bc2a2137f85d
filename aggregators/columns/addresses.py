"""Spells IP addresses in one way, and tests many of them against networks at once."""

import ipaddress
import re
import socket
from collections.abc import Iterable

import numpy as np
import polars as pl

from aggregators.columns.series import patch

Network = ipaddress.IPv4Network | ipaddress.IPv6Network
OCTET = "(?:25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])"
#: The same, perhaps with leading zeros.
PADDED_OCTET = "(?:25[0-5]|2[0-4][0-9]|[01]?[0-9]?[0-9])"
_NETWORKS_PER_REGEX = 50
_MAPPED = bytes(10) + b"\xff\xff"
_GROUP = "[1-9a-f][0-9a-f]{0,3}"
#: Addresses that are already in their standard spelling: IPv4, and IPv6 with no zeros left to drop.
_PLAIN_ADDRESS = rf"^(?:{OCTET}(?:\.{OCTET}){{3}}|(?:{_GROUP}:){{7}}{_GROUP}|(?:{_GROUP}:){{1,4}}(?::{_GROUP}){{1,2}})$"
#: A client may also be an address with its end masked, a hash of one, a host name or nginx's Unix socket.
_OTHER_CLIENT = re.compile(
    rf"(?:[0-9]{{1,3}}|[xX*]+)(?:\.{PADDED_OCTET}){{0,2}}(?:\.[xX*]+){{1,3}}|[0-9a-fA-F:]+:[xX*][xX*:]*"
    rf"|(?:{PADDED_OCTET}(?:\.|$)){{4}}|[0-9a-fA-F.:]+/[0-9]{{1,3}}"
    r"|[\w+][\w+/-]{15,}=*|/[\w+/]{15,}=+|unix:|\w[\w-]*|[\w*][\w.@+-]*\.[A-Za-z][\w-]*\.?",
    re.ASCII,
)
#: Words that programs write when they have no client. They would otherwise pass for host names.
_PLACEHOLDER = re.compile(
    r"(?i)0|(?:unknown|undefined|invalid|not?|bad)(?:[-_][a-z_-]*)?|null|nil|none|nan?|true|false|empty|missing|error"
    r"|unavailable|anonymous|hidden|redacted|masked|object|array|string|test|junk|garbage|bogus"
)


def packed_address(address: str | None) -> bytes:
    """Gives the 4 or 16 bytes of an address, or none for other text. It is far faster than `ipaddress`."""
    address = address or ""
    try:
        return socket.inet_pton(socket.AF_INET6 if ":" in address else socket.AF_INET, address)
    except (OSError, ValueError):
        return b""


def client_key(text: str) -> str | None:
    """Gives the standard spelling of a client, or None if the text names no client.

    IPv6 is spelled as in RFC 5952, and an IPv4 address that is mapped into IPv6 becomes plain IPv4.
    """
    # Some proxies put a port after an IPv6 address with no brackets.
    if len(packed := packed_address(text) or packed_address(re.sub(":[0-9]+$", "", text))) == 16:
        return socket.inet_ntop(socket.AF_INET6, packed).removeprefix("::ffff:" if packed[:12] == _MAPPED else "")
    return text if len(text) < 256 and _OTHER_CLIENT.fullmatch(text) and not _PLACEHOLDER.fullmatch(text) else None


def client_keys(texts: pl.Series) -> pl.Series:
    """Applies `client_key` to a column, calling it only for the values that may change."""
    is_odd = ~texts.str.contains(_PLAIN_ADDRESS)
    return patch(texts, is_odd, lambda odd: pl.Series(odd.name, map(client_key, odd), dtype=pl.String))


def ipv6_network(address: str) -> str | None:
    """Gives the /48 of an IPv6 address, which is what one site is usually assigned. None for other text."""
    packed = packed_address(address)
    return f"{socket.inet_ntop(socket.AF_INET6, packed[:6] + bytes(10))}/48" if len(packed) == 16 else None


def in_networks(addresses: pl.Series, networks: Iterable[Network]) -> pl.Series:
    """Marks the addresses that lie in any of the networks."""
    networks, inside = list(networks), np.zeros(len(addresses), np.bool_)
    if len(networks) == 1 and networks[0].version == 4 and networks[0].prefixlen >= 8:
        # Testing the first octet rules out most addresses, and is far faster than the regex.
        places = addresses.str.starts_with(f"{networks[0].network_address.packed[0]}.").arg_true()
        inside[places] = addresses.gather(places).str.contains(f"^{network_pattern(networks[0])}$").to_numpy()
        return pl.Series(inside)
    patterns = [network_pattern(network) for network in networks if network.version == 4]
    for first in range(0, len(patterns), _NETWORKS_PER_REGEX):
        pattern = f"^(?:{'|'.join(patterns[first : first + _NETWORKS_PER_REGEX])})$"
        inside |= addresses.str.contains(pattern).fill_null(False).to_numpy()
    if bounds := [
        (each.network_address.packed, each.broadcast_address.packed) for each in networks if each.version == 6
    ]:
        places = addresses.str.contains(":", literal=True).arg_true()
        packed = map(packed_address, addresses.gather(places))
        inside[places] = [
            len(address) == 16 and any(low <= address <= high for low, high in bounds) for address in packed
        ]
    return pl.Series(inside)


def network_pattern(network: Network, octet_count: int = 4) -> str:
    """Gives a regex for the first octets of an IPv4 network's addresses. Matching is far faster than parsing."""
    octets = zip(network.network_address.packed[:octet_count], network.broadcast_address.packed, strict=False)
    choices = (OCTET if high - low == 255 else "|".join(map(str, range(low, high + 1))) for low, high in octets)
    return r"\.".join(f"(?:{choice})" for choice in choices)
