"""`--trust-proxy`, the zones, `--visitor` and `--pageview`: they change how rows are seen, and never the rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import tzinfo
from functools import partial
from threading import Lock

import numpy as np
import polars as pl

from aggregators.columns.addresses import Network, in_networks
from aggregators.columns.arrays import LOW_HALF, Ints, Mask, extent, grown, pack
from aggregators.columns.dictionary import UNKNOWN
from aggregators.columns.fields import NO_TIME
from aggregators.columns.page_kinds import page_kinds
from aggregators.columns.rows import Rows
from aggregators.query.conditions import Condition
from logtop.formats.values.names import is_content_type
from logtop.formats.values.proxies import ALL_PROXIES
from logtop.formats.values.texts import forwarded_clients
from logtop.formats.values.times import offsets_in


@dataclass(frozen=True)
class Transforms:
    """The options that make something else of a raw column."""

    #: The fields that identify a visitor; none for the format's own choice.
    visitor: tuple[str, ...] = ()
    zone: tzinfo | None = None
    #: The zone of the logged times that name none, if it is not `zone`.
    logged_zone: tzinfo | None = field(default=None, kw_only=True)
    #: None trusts private proxies and CDNs in a file whose requests come through them.
    trusted_proxies: tuple[Network, ...] | None = None
    #: What a page view must pass; none for the usual rule.
    pageview: tuple[Condition, ...] = ()

    def rules(self) -> dict[str, Callable[[Rows], Ints]]:
        """Returns, for each column that it changes, the function that does so. They suit one `Dictionaries` only."""
        rules: dict[str, Callable[[Rows], Ints]] = {"ip": self._clients, "page_kind": _page_kinds}
        if self.pageview:
            rules["_is_view"] = self._are_views
        if self.zone or self.logged_zone:
            rules |= {"time": self._times, "clock": self._offsets}
        if self.visitor:
            rules["visitor"] = partial(self._visitors, [_Joiner(name) for name in self.visitor[1:]])
        return rules

    def _are_views(self, rows: Rows) -> Ints:
        holds: Mask = np.logical_and.reduce([condition.mask(rows) for condition in self.pageview])
        return holds.view(np.int8)

    def _clients(self, rows: Rows) -> Ints:
        peers, is_unasked = rows.raw("ip"), self.trusted_proxies is None
        trusted = ALL_PROXIES if self.trusted_proxies is None else self.trusted_proxies
        if not trusted or "forwarded" not in rows.names or (is_unasked and not rows["is_via_proxies"].any()):
            return peers
        per_key, encode = rows.dictionaries.per_key, rows.dictionaries.dictionary("ip").encode
        is_trusted = per_key("ip", "is trusted", lambda keys: in_networks(keys, trusted).cast(pl.Int8).to_numpy())
        behind = per_key("forwarded", "client", lambda keys: encode(forwarded_clients(keys, trusted)))
        clients = behind(rows.raw("forwarded"))
        is_believed = is_trusted(peers) & (rows["is_via_proxies"] != 0 if is_unasked else True)
        return np.where(is_believed & (clients != UNKNOWN), clients, peers)

    def _times(self, rows: Rows) -> Ints:
        times = rows.raw("time")
        if "is_local_time" not in rows.names:
            return times
        readings = times.astype(np.int64) + rows.raw("clock")
        moved = (readings - offsets_in(self.logged_zone or self.zone, readings, are_utc=False)).astype(np.uint32)
        return np.where((rows["is_local_time"] != 0) & (times != NO_TIME), moved, times)

    def _offsets(self, rows: Rows) -> Ints:
        offsets = offsets_in(self.zone or self.logged_zone, rows["time"], are_utc=True)
        return offsets if self.zone else np.where(rows["is_local_time"] != 0, offsets, rows.raw("clock"))

    def _visitors(self, joiners: Sequence["_Joiner"], rows: Rows) -> Ints:
        first, encode = self.visitor[0], rows.dictionaries.dictionary("visitor").encode
        visitors = rows.dictionaries.per_key(first, "visitor", encode)(rows.plain(first))
        for join in joiners:
            visitors = join(rows, visitors)
        return visitors


def _page_kinds(rows: Rows) -> Ints:
    """The type that was sent counts before the one that an upstream gave."""
    return page_kinds(rows, sorted(filter(is_content_type, rows.names)))


class _Joiner:
    """Tells visitors apart by one more field. Most keep one value of it, so each one's last is remembered."""

    def __init__(self, name: str) -> None:
        self._name, self._lock = name, Lock()
        #: For each visitor: its last value's id plus 1, packed with the id of the two together.
        self._last: Ints = np.zeros(0, np.int64)

    def __call__(self, rows: Rows, visitors: Ints) -> Ints:
        values, dictionary = rows.plain(self._name).astype(np.int64), rows.dictionaries.dictionary("visitor")
        with self._lock:
            last = self._last = grown(self._last, extent(visitors))
        known = last.take(visitors)
        if len(new := np.flatnonzero(known >> 32 != values + 1)):
            left, right = dictionary.decode(visitors[new]), rows.dictionaries.dictionary(self._name).decode(values[new])
            both = (left.fill_null("") + "\0" + right.fill_null("")).set(left.is_null() & right.is_null(), None)
            known[new] = last[visitors[new]] = pack(values[new] + 1, dictionary.encode(both))
        return known & LOW_HALF
