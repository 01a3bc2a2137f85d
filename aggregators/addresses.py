"""IP addresses as text, many at a time."""

import ipaddress
import socket
from collections.abc import Iterable

import numpy as np
import polars as pl

Network = ipaddress.IPv4Network | ipaddress.IPv6Network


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
    packed = list(map(packed_address, addresses.to_list()))
    inside = np.zeros(len(packed), np.bool_)
    for network in networks:
        low, high = network.network_address.packed, network.broadcast_address.packed
        inside |= np.array([len(address) == len(low) and low <= address <= high for address in packed], np.bool_)
    return pl.Series(inside)
