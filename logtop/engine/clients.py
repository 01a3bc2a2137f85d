"""How many requests had their client taken from a proxy's word, and how many are left with a CDN's machine for one."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from aggregators.columns.rows import Rows
from logtop.engine.transforms import Transforms
from logtop.formats.values.proxies import CDNS, cdn_of, sample_step

#: The keys of a tally, besides the names of CDNs.
_ALL, BELIEVED = "all", "believed"
#: A CDN's own crawlers and workers visit any site, and are fewer than one request in so many.
_FEW = 10


def tally_clients(rows: Rows) -> Counter[str]:
    """Counts the requests, those whose client a proxy named, and roughly those that still have a CDN's address."""
    if "ip" not in rows.names or not rows.height:
        return Counter()
    clients, peers, step = rows.plain("ip"), rows.raw("ip"), sample_step(rows.height)
    cdns = Counter(filter(None, map(cdn_of, rows.dictionaries.dictionary("ip").decode(clients[::step]))))
    believed = 0 if clients is peers else int(np.count_nonzero(clients != peers))
    return Counter({_ALL: rows.height, BELIEVED: believed, **{name: step * count for name, count in cdns.items()}})


def cdn_notes(tally: Counter[str], transforms: Transforms, *, has_forwarded: bool) -> Iterator[str]:
    """Yields a note for each CDN whose machines are counted as many of the visitors."""
    trusted = transforms.trusted_proxies
    for name, networks in CDNS.items():
        if trusted != () and _FEW * tally[name] > tally[_ALL]:
            is_trusted = tally[BELIEVED] > tally[name] if trusted is None else networks[0] in trusted
            way_out = (
                f"--trust-proxy {name.lower()}{',private' if trusted else ''}"
                if has_forwarded and not is_trusted
                else "log X-Forwarded-For, CF-Connecting-IP or True-Client-IP"
            )
            yield f"Many clients are {name}'s machines, which UV counts. For the visitors behind the CDN: {way_out}"
