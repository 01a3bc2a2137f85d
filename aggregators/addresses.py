"""IP addresses as text, many at a time."""

import ipaddress
import socket
from collections.abc import Iterable

import numpy as np
import polars as pl

Network = ipaddress.IPv4Network | ipaddress.IPv6Network
OCTET = "(?:25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])"
_NETWORKS_PER_REGEX = 50


def packed_address(address: str | None) -> bytes:
    """Four bytes or sixteen; none for a host name. Many times faster than the ipaddress module."""
    address = address or ""
    try:
        return socket.inet_pton(socket.AF_INET6 if ":" in address else socket.AF_INET, address)
    except (OSError, ValueError):
        return b""


def ipv6_network(address: str) -> str | None:
    """Its /48, which is what one site is usually given."""
    packed = packed_address(address)
    return f"{socket.inet_ntop(socket.AF_INET6, packed[:6] + bytes(10))}/48" if len(packed) == 16 else None


def in_networks(addresses: pl.Series, networks: Iterable[Network]) -> pl.Series:
    networks, inside = list(networks), np.zeros(len(addresses), np.bool_)
    if len(networks) == 1 and networks[0].version == 4 and networks[0].prefixlen >= 8:
        # Its first octet rules out most addresses, and far sooner than the regex does.
        places = addresses.str.starts_with(f"{networks[0].network_address.packed[0]}.").arg_true()
        inside[places] = addresses.gather(places).str.contains(f"^{_pattern(networks[0])}$").to_numpy()
        return pl.Series(inside)
    patterns = [_pattern(network) for network in networks if network.version == 4]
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


def _pattern(network: Network) -> str:
    """For the addresses of an IPv4 network. A regex tests them many times faster than they can be parsed."""
    octets = zip(network.network_address.packed, network.broadcast_address.packed, strict=True)
    choices = (OCTET if high - low == 255 else "|".join(map(str, range(low, high + 1))) for low, high in octets)
    return r"\.".join(f"(?:{choice})" for choice in choices)
