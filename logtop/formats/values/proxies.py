"""The networks whose machines pass requests on for others."""

import ipaddress
from bisect import bisect

import polars as pl

from aggregators.columns.addresses import Network, client_keys, in_networks, packed_address
from logtop.formats.values.texts import PRIVATE_NETWORKS


def _networks(text: str) -> tuple[Network, ...]:
    return tuple(map(ipaddress.ip_network, text.split()))


#: As published at cloudflare.com/ips, at api.fastly.com/public-ip-list, and as CLOUDFRONT_ORIGIN_FACING at
#: ip-ranges.amazonaws.com/ip-ranges.json.
CDNS = {
    "Cloudflare": _networks(
        "103.21.244.0/22 103.22.200.0/22 103.31.4.0/22 104.16.0.0/13 104.24.0.0/14 108.162.192.0/18 131.0.72.0/22"
        " 141.101.64.0/18 162.158.0.0/15 172.64.0.0/13 173.245.48.0/20 188.114.96.0/20 190.93.240.0/20"
        " 197.234.240.0/22 198.41.128.0/17 2400:cb00::/32 2405:8100::/32 2405:b500::/32 2606:4700::/32 2803:f800::/32"
        " 2a06:98c0::/29 2c0f:f248::/32"
    ),
    "Fastly": _networks(
        "23.235.32.0/20 43.249.72.0/22 103.244.50.0/24 103.245.222.0/23 103.245.224.0/24 104.156.80.0/20"
        " 140.248.64.0/18 140.248.128.0/17 146.75.0.0/17 151.101.0.0/16 157.52.64.0/18 167.82.0.0/17 167.82.128.0/20"
        " 167.82.160.0/20 167.82.224.0/20 172.111.64.0/18 185.31.16.0/22 199.27.72.0/21 199.232.0.0/16"
        " 2a04:4e40::/32 2a04:4e42::/32"
    ),
    "CloudFront": _networks(
        "3.29.57.0/26 3.172.0.0/17 13.124.199.0/24 15.158.0.0/16 18.68.0.0/16 24.110.128.0/17 52.46.0.0/18"
        " 52.82.128.0/23 52.82.134.0/23 54.182.128.0/20 54.182.144.0/21 54.182.154.0/23 54.182.156.0/22"
        " 54.182.160.0/21 54.182.172.0/22 54.182.176.0/21 54.182.184.0/22 54.182.188.0/23 54.182.224.0/21"
        " 54.182.240.0/21 54.182.248.0/22 54.239.134.0/23 54.239.170.0/23 54.239.204.0/22 54.239.208.0/21"
        " 64.252.64.0/18 64.252.128.0/18 70.132.0.0/18 130.176.0.0/18 130.176.64.0/21 130.176.72.0/22 130.176.76.0/24"
        " 130.176.78.0/23 130.176.80.0/22 130.176.86.0/23 130.176.88.0/21 130.176.96.0/19 130.176.128.0/21"
        " 130.176.136.0/23 130.176.140.0/22 130.176.144.0/20 130.176.160.0/19 130.176.192.0/19 204.246.166.0/24"
        " 205.251.218.0/24 2600:9000:1000::/36 2600:9000:5200::/40 2600:9000:6000::/36"
    ),
}
#: By the names that --trust-proxy takes.
NAMED_PROXIES = {
    "none": (),
    "private": _networks(" ".join(PRIVATE_NETWORKS)),
    **{name.lower(): networks for name, networks in CDNS.items()},
}
ALL_PROXIES = tuple(network for networks in NAMED_PROXIES.values() for network in networks)
#: Each network's first and last address, in order, with its CDN. The length keeps IPv4 and IPv6 apart.
_RANGES = sorted(
    (len(each.network_address.packed), each.network_address.packed, each.broadcast_address.packed, name)
    for name, networks in CDNS.items()
    for each in networks
)
_STARTS = [each[:2] for each in _RANGES]
#: The first three characters of those addresses, or fewer before a dot, which rule out most others at once.
_BEGINNINGS = {str(each.network_address)[:3].partition(".")[0] for networks in CDNS.values() for each in networks}
_SAMPLE = 300


def are_proxies(peers: pl.Series) -> pl.Series:
    """Marks the addresses, in any spelling, that are private or a known CDN's."""
    return in_networks(client_keys(peers), ALL_PROXIES)


def name_an_address(headers: pl.Series) -> pl.Series:
    """Marks the X-Forwarded-For headers that seem to hold an address, and not a word such as `unknown`."""
    return headers.str.contains("[0-9][.:]|::")


def sample_step(height: int) -> int:
    """Gives the step at which to sample requests for a CDN's share. It is odd, since machines take turns."""
    return height // _SAMPLE | 1


def cdn_of(address: str | None) -> str | None:
    """Names the CDN that an address belongs to, if any."""
    if not address or address[:3].partition(".")[0] not in _BEGINNINGS:
        return None
    packed = packed_address(address)
    size, first, last, name = _RANGES[bisect(_STARTS, (len(packed), packed)) - 1]
    return name if size == len(packed) and first <= packed <= last else None


def is_behind_a_cdn(peers: pl.Series, is_forwarded: pl.Series) -> bool:
    """Whether a CDN forwarded most of these requests. Scanners reach such a server directly too."""
    some = slice(None, None, sample_step(len(peers)))
    return 2 * sum(1 for peer in peers[some].filter(is_forwarded[some]) if cdn_of(peer)) > len(peers[some])
