"""Notices when the addresses that are counted as visitors are those of a proxy or a CDN."""

from collections import Counter
from collections.abc import Iterator

import numpy as np
import polars as pl

from aggregators.columns.rows import Rows
from logtop.engine.transforms import Transforms
from logtop.formats.values.proxies import CDNS, cdn_of, name_an_address, sample_step

#: The keys of a tally, besides the names of CDNs.
_ALL, BELIEVED, _UNBELIEVED = "all", "believed", "unbelieved"
#: A CDN's own crawlers and workers visit any site, and are fewer than one request in so many.
_FEW = 10


def tally_clients(rows: Rows) -> Counter[str]:
    """Counts the requests, those whose client a proxy named, and roughly those that may have a proxy's address."""
    if "ip" not in rows.names or not rows.height:
        return Counter()
    clients, peers, step = rows.plain("ip"), rows.raw("ip"), sample_step(rows.height)
    sample = rows.dictionaries.dictionary("ip").decode(clients[::step])
    seen = Counter(filter(None, map(cdn_of, sample)))
    believed = 0 if clients is peers else int(np.count_nonzero(clients != peers))
    if "forwarded" in rows.names and not believed:
        seen[_UNBELIEVED] = _naming_others(rows.take(slice(None, None, step)), sample)
    return Counter({_ALL: rows.height, BELIEVED: believed, **{name: step * count for name, count in seen.items()}})


def _naming_others(rows: Rows, clients: pl.Series) -> int:
    """Counts the requests whose X-Forwarded-For has an address, but not that of their client."""
    headers = rows.stored("forwarded")
    texts = headers if isinstance(headers, pl.Series) else rows.dictionaries.dictionary("forwarded").decode(headers)
    return int((name_an_address(texts) & ~texts.str.contains(pl.lit(clients), literal=True)).sum())


def proxy_notes(tally: Counter[str], transforms: Transforms, *, has_forwarded: bool) -> Iterator[str]:
    """Yields a note for each CDN whose machines are counted as many of the visitors, or else for an unknown proxy."""
    trusted = transforms.trusted_proxies
    if trusted is None and 2 * tally[_UNBELIEVED] > tally[_ALL] >= _FEW * max(tally[name] for name in CDNS):
        # Anyone can send the header, so only the owner can say that it comes from a proxy.
        yield (
            "Most clients look like proxies, since X-Forwarded-For names someone else. If they are, UV counts them and"
            " not the visitors. Name their networks, as in --trust-proxy 10.0.0.0/8"
        )
    for name, networks in CDNS.items():
        if trusted != () and _FEW * tally[name] > tally[_ALL]:
            is_trusted = tally[BELIEVED] > tally[name] if trusted is None else networks[0] in trusted
            way_out = (
                f"--trust-proxy {name.lower()}{',private' if trusted else ''}"
                if has_forwarded and not is_trusted
                else "log X-Forwarded-For, CF-Connecting-IP or True-Client-IP"
            )
            yield f"Many clients are {name}'s machines, which UV counts. For the visitors behind the CDN: {way_out}"
