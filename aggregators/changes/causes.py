"""Finds the few keys that set an episode's requests apart from the others."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from aggregators.changes.evidence import Floats, share_evidence
from aggregators.changes.retries import first_tried_ids
from aggregators.columns.arrays import Ints, Mask, distinct
from aggregators.columns.dictionaries import Dictionaries
from aggregators.columns.dictionary import UNKNOWN
from aggregators.columns.fields import FIELDS
from aggregators.columns.rows import Rows
from aggregators.query.conditions import Condition
from aggregators.query.findings import ADDRESSES, Cause, ChangeKind

#: The dimensions of one family name one thing in several ways, the narrowest first. Only one of them is given.
_FAMILIES = (
    ("page", "route", "section"),
    ("ip", "network", "asn", "city", "province", "country"),
    ("agent", "crawler", "browser", "os", "device", "bot"),
    ("referrer_site", "referrer"),
)
#: The other built-in dimensions that can be a cause.
_SINGLES = ("host", "source", "method", "phone")
#: What one can act on, the most direct first: to stop an intruder, and to mend a fault.
_SERVERS, _PAGES = ("source", "host"), _FAMILIES[0]
_FOR_INTRUDERS = (ADDRESSES, _SERVERS, ("agent", "crawler"), _PAGES)
_FOR_FAULTS = (_SERVERS, _PAGES, ADDRESSES, ("agent", "crawler"))
#: Once the client's address is known, these say no more.
_BROAD = ("browser", "os", "device", "bot", "method")
#: A key with this share of ordinary requests is no cause, since most traffic has it.
_COMMON = 0.5
#: Fields and keys that are symptoms of a problem, and so cannot be its cause.
_SYMPTOM_FIELD = re.compile(
    r"time|duration|latency|length|bytes|size|^u[chr]t$|forwarded|upstream_status|target_status|^us$"
)
_SYMPTOM_KEY = re.compile(r"(?:(?:[45]\d\d|\d+\.\d{3}|-)(?:, | : |$))+")
#: A key must have this much more of the change than it has of the ordinary requests.
_LEAST_CONTRAST, _LEAST_EVIDENCE = 0.2, 14
_KEYS_PER_DIMENSION = 3
#: Causes are weighed on at most this many requests, from the episode and from a quiet stretch.
_SAMPLE = 50_000


@dataclass(frozen=True)
class RequestSample:
    """A sample of requests, with its hits marked: the failed or slow ones, or all for a surge or a drop."""

    rows: Rows
    is_hit: Mask
    #: How many requests each stands for.
    weight: float

    @classmethod
    def of(cls, parts: Sequence[Rows], hit: Sequence[Condition], dictionaries: Dictionaries) -> "RequestSample":
        """Draws a sample of limited size from the rows. A hit is a request that passes the condition in `hit`."""
        weight = max(1, sum(rows.height for rows in parts) / _SAMPLE)
        if weight > 1:
            # Drawn at random, since every second request might be one upstream's. The seed keeps the answer steady.
            draw = np.random.default_rng(0).integers
            parts = [rows.take(np.sort(draw(0, rows.height or 1, round(rows.height / weight)))) for rows in parts]
        rows = Rows.concat(parts or [Rows.of(dictionaries, 0, {})])
        return cls(rows, hit[0].mask(rows) if hit else np.ones(rows.height, np.bool_), weight)

    def main_status(self) -> str | None:
        """Gives the status that more than half of the hits have, if there is one."""
        counts = np.bincount(self.rows["status"][self.is_hit], minlength=1)
        main: str | None = self.rows.dictionaries.dictionary("status").decode(np.array([counts.argmax()]))[0]
        return main if 2 * counts.max() > counts.sum() else None


@dataclass(frozen=True)
class CauseFinder:
    """Compares an episode's requests with those of a quiet stretch. `scale` makes the quiet counts comparable."""

    during: RequestSample
    quiet: RequestSample
    scale: float
    #: The change is in the amount of traffic, and not in a share of it.
    is_rate: bool

    def causes(self, dimensions: Sequence[str], known: Sequence[Cause] = ()) -> list[Cause]:
        """Finds the keys that best explain the episode, the strongest first, without repeating the `known` ones."""
        own = [name for name in dimensions if name not in FIELDS and not _SYMPTOM_FIELD.search(name)]
        found: list[list[tuple[float, Cause]]] = []
        for family in (*_FAMILIES, *((name,) for name in (*own, *_SINGLES))):
            best: list[tuple[float, Cause]] = []
            for keys in (self._scored_causes(name) for name in family if name in dimensions):
                best = keys if _worth(keys) > _worth(best) + 0.05 else best
            found.append(best)
        least = 0.5 if known else 0.6 * max(map(_worth, found))
        telling = sorted(
            (pair for keys in found if _worth(keys) >= least for pair in keys), key=lambda pair: -round(pair[0], 1)
        )
        causes = list(known)
        for _, cause in telling:
            causes += [] if any(self._are_one(cause, other) for other in causes) else [cause]
        return causes[len(known) :]

    def slowdown(self) -> float:
        """Gives how many times longer requests took than usual for their route, so a busy slow route gives 1."""
        during, quiet = (np.log(side.rows["duration_ms"] + 1.0) for side in (self.during, self.quiet))
        routes, quiet_routes = self.during.rows["route"], self.quiet.rows["route"]
        size = int(max(routes.max(initial=0), quiet_routes.max(initial=0))) + 1
        counts = np.bincount(quiet_routes, minlength=size)[routes]
        usual = np.bincount(quiet_routes, quiet, minlength=size)[routes] / np.maximum(counts, 1)
        return float(
            np.exp(np.where(counts > 0, during - usual, 0).sum() / max(np.count_nonzero(counts), len(routes) / 2, 1))
        )

    def _scored_causes(self, dimension: str) -> list[tuple[float, Cause]]:
        """Finds a dimension's likely causes, each scored as its share of the change less its share of usual traffic."""
        during, quiet = first_tried_ids(self.during.rows, dimension), first_tried_ids(self.quiet.rows, dimension)
        ids = distinct(np.concatenate([during[self.during.is_hit], quiet[self.quiet.is_hit]]))
        hits, every = _count(ids, during[self.during.is_hit]), _count(ids, during)
        quiet_hits, quiet_every = _count(ids, quiet[self.quiet.is_hit]), _count(ids, quiet)
        change = hits - self.scale * quiet_hits
        shares = np.minimum(1, change / (change.sum() or 1))
        before = quiet_every / max(1, len(quiet))
        if self.is_rate:
            # Visitors come in clumps, so a common key's part of the traffic wanders a good deal.
            ordinary = before + np.minimum(before / 2, 0.15)
            evidence = share_evidence(hits, len(during), quiet_hits, len(quiet))
        else:
            # When nearly all requests are hits, the few others say little, so they are padded with a fair draw.
            misses = len(during) - hits.sum()
            ordinary = (every - hits + 20 * every / len(during)) / (misses + 20)
            evidence = share_evidence(hits, hits.sum(), every - hits, misses)
            is_new = before < every / len(during) / 10
            ordinary = np.where(is_new & (len(quiet) > 0), np.minimum(ordinary, before), ordinary)
            evidence = np.maximum(evidence, is_new * share_evidence(every, len(during), quiet_every, len(quiet)))
        contrasts = np.where((evidence >= _LEAST_EVIDENCE) & (before < 0.85) & (ids != UNKNOWN), shares - ordinary, 0)
        places = [
            place for place in np.argsort(-contrasts)[:_KEYS_PER_DIMENSION] if contrasts[place] >= _LEAST_CONTRAST
        ]
        keys = self.during.rows.dictionaries.dictionary(dimension).decode(ids[places])
        return [
            (float(contrasts[place]), Cause(dimension, key, float(shares[place]), float(before[place])))
            for place, key in zip(places, keys, strict=True)
            if dimension in FIELDS or not _SYMPTOM_KEY.fullmatch(key)
        ]

    def _are_one(self, cause: Cause, other: Cause) -> bool:
        """Whether two causes pick out the same requests.

        A client, a page and an agent are each worth naming even so.
        """
        families = {next((family for family in _FAMILIES if each.dimension in family), None) for each in (cause, other)}
        if None not in families and len(families) == 2:
            return False
        one, another = (
            np.concatenate([_has(side.rows, each) for side in (self.during, self.quiet)]) for each in (cause, other)
        )
        return bool((one & another).sum() >= 0.9 * (one | another).sum())


def most_useful_first(causes: Sequence[Cause], kind: ChangeKind) -> tuple[Cause, ...]:
    """Leads with the cause that one can act on, and leaves out those that would add nothing to it."""
    most = max((cause.share for cause in causes), default=0)
    order = _FOR_INTRUDERS if kind in ("4xx", "surge") else _FOR_FAULTS

    def place(cause: Cause) -> int:
        if cause.share < 0.8 * most:
            return len(order) + 1
        name = cause.dimension if cause.dimension in FIELDS else "source"  # a log's own field, such as its upstream
        return next((place for place, names in enumerate(order) if name in names), len(order))

    def is_telling(cause: Cause, lead: Cause) -> bool:
        if cause.dimension in _BROAD and lead.dimension in ADDRESSES and lead.share >= 0.8:
            return False
        is_a_machine = cause.dimension in (*_SERVERS, *ADDRESSES) or cause.dimension not in FIELDS
        return is_a_machine or kind == "drop" or cause.usual < (_COMMON if cause is lead else _COMMON / 2)

    ordered = sorted(causes, key=place)
    return tuple(cause for cause in ordered if is_telling(cause, ordered[0]))


def _has(rows: Rows, cause: Cause) -> Mask:
    has: Mask = first_tried_ids(rows, cause.dimension) == rows.dictionaries.id_of(cause.dimension, cause.key)
    return has


def _count(ids: Ints, values: Ints) -> Floats:
    """Counts how often each of `ids` is among the values."""
    return np.bincount(values, minlength=int(ids.max(initial=0)) + 1)[ids].astype(float)


def _worth(keys: list[tuple[float, Cause]]) -> float:
    """Scores a set of causes. One key that explains everything is better than three that do so together."""
    return sum(contrast for contrast, _ in keys) * 0.85 ** (len(keys) - 1)
