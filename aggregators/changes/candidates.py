"""Candidates for episodes, and how one is chosen when the same problem shows in several keys."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import numpy as np

from aggregators.changes.evidence import Floats, best_stretch
from aggregators.changes.shares import RiseRule
from aggregators.query.conditions import Condition
from aggregators.query.findings import ChangeKind

#: A dimension and one of its keys; None for all traffic.
Scope = tuple[str, str] | None
#: A problem is confined to a key if its `spread` is at most this.
_CONFINED = 1 / 3


@dataclass(frozen=True, eq=False)
class Candidate:
    """A stretch of buckets in which the counts look wrong, for all traffic or for one key."""

    kind: ChangeKind
    scope: Scope
    start: int
    end: int
    #: The usual share or rate. A share is taken as a little over what was seen, so that it is never zero.
    usual: float
    #: For each of its buckets, how many requests failed, were slow, came or stayed away beyond the usual.
    excess: Floats
    evidence: float = 0
    rule: RiseRule | None = None
    #: For slowness, the duration in ms from which a request counts as slow.
    limit: int = 0
    least_slowdown: float = 1
    #: How much the share rose in the rest of the traffic, as a fraction of how much it rose in this key.
    spread: float = 0
    #: Its key's part of all the excess in its stretch.
    share: float = 1
    #: For a rise in a share, the share in the quiet stretches. None if there are none, and then `usual` is only a
    #: tolerable level.
    observed: float | None = None
    #: The key whose arrival this is. Its hits are then that key's requests alone, as a share of all traffic.
    newcomer: Scope = None
    #: It recurs at the same time of each hour or day.
    is_routine: bool = False
    #: These four mean what they do in `Episode`.
    is_doubtful: bool = False
    is_taken_over: bool = False
    is_gradual: bool = False
    is_common: bool = False
    #: It is a step in traffic too small to report without a cause.
    needs_cause: bool = False
    #: Other keys of its dimension that had the same problem at the same time.
    peers: list["Candidate"] = field(default_factory=list)

    @property
    def size(self) -> float:
        """The number of requests beyond the usual, over the whole stretch."""
        return float(self.excess.sum())

    @property
    def is_throughout(self) -> bool:
        """Whether the share was high all through the log, which leaves no quiet stretch to compare with."""
        return self.rule is not None and self.observed is None

    @property
    def conditions(self) -> tuple[Condition, ...]:
        """The conditions that select its failed or slow requests. A surge or a drop has none."""
        if self.kind == "slow":
            return (Condition("duration_ms", ">=", str(self.limit)),)
        return (Condition("status", "=", self.kind),) if self.kind in ("5xx", "4xx") else ()

    def overlap(self, other: "Candidate") -> int:
        """Counts the buckets that it shares with another candidate."""
        return max(0, min(self.end, other.end) - max(self.start, other.start))


def without_repeats(found: Iterable[Candidate], requests: Callable[[Scope], Floats]) -> list[Candidate]:
    """Keeps one candidate for each problem. `requests` gives the number of a scope's requests in each bucket."""
    kept: list[Candidate] = []
    # A key that the problem is confined to describes it best, and a key that only shares in it worst.
    for candidate in sorted(
        found,
        key=lambda each: (each.is_doubtful, each.spread > _CONFINED, not (each.scope or each.newcomer), -each.evidence),
    ):
        alike = [other for other in kept if other.kind == candidate.kind and other.overlap(candidate)]
        if peer := next((other for other in alike if _is_peer(candidate, other)), None):
            is_new = candidate.scope not in {each.scope for each in (peer, *peer.peers)}
            peer.peers.extend(
                [candidate] if is_new and _level(candidate, requests) >= _level(peer, requests) / 3 else []
            )
        elif not is_explained_by(candidate, alike) or _is_more_than_its_part(candidate, alike, requests):
            kept.append(candidate)
    errors = [each for each in kept if each.kind in ("5xx", "4xx")]
    return [each for each in kept if each.kind != "surge" or not is_explained_by(each, errors)]


def _level(candidate: Candidate, requests: Callable[[Scope], Floats]) -> float:
    return candidate.size / max(1, requests(candidate.scope)[candidate.start : candidate.end].sum())


def _is_peer(candidate: Candidate, other: Candidate) -> bool:
    if not candidate.scope or not other.scope or candidate.scope[0] != other.scope[0]:
        return False
    lengths = candidate.end - candidate.start, other.end - other.start
    return candidate.overlap(other) >= 0.6 * (min(lengths) if candidate.scope == other.scope else max(lengths))


def _excess_within(other: Candidate, candidate: Candidate) -> Floats:
    """Gives the excess of `other` in each bucket of `candidate`."""
    excess, start = np.zeros(len(candidate.excess)), max(candidate.start, other.start)
    excess[start - candidate.start :][: other.overlap(candidate)] = other.excess[start - other.start :][
        : other.overlap(candidate)
    ]
    return np.maximum(excess, 0)


def is_explained_by(candidate: Candidate, kept: list[Candidate]) -> bool:
    """Whether most of its excess may be the same requests as theirs. Two keys of one dimension share none."""
    unexplained, mine = candidate.excess.copy(), candidate.scope or candidate.newcomer
    for other in (each for lead in kept for each in (lead, *lead.peers) if each.overlap(candidate)):
        theirs = other.scope or other.newcomer
        if candidate.spread > _CONFINED:
            unexplained[max(0, other.start - candidate.start) : other.end - candidate.start] = -np.inf
        elif not (mine and theirs and mine[0] == theirs[0]):
            unexplained -= _excess_within(other, candidate)
    return bool(np.maximum(unexplained, np.minimum(candidate.excess, 0)).sum() < 0.5 * candidate.size)


def _is_more_than_its_part(candidate: Candidate, kept: list[Candidate], requests: Callable[[Scope], Floats]) -> bool:
    """Whether a key fares far worse than the other candidates explain, so that its rows must be read."""
    if (
        not candidate.scope
        or not candidate.rule
        or not all(other.scope and other.scope != candidate.scope for other in kept)
    ):
        return False
    part = slice(candidate.start, candidate.end)
    theirs = sum(_excess_within(each, candidate) for lead in kept for each in (lead, *lead.peers))
    expected = theirs * requests(candidate.scope)[part] / np.maximum(requests(None)[part], 1)
    return (
        best_stretch(candidate.excess - 2.5 * expected - 0.1 * requests(candidate.scope)[part])[2]
        >= 3 * candidate.rule.least_hits
    )
