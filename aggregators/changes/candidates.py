"""A stretch in which something seems wrong, and how one is chosen for each trouble that shows in many keys."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import numpy as np

from aggregators.changes.evidence import Floats, best_stretch
from aggregators.changes.findings import ChangeKind
from aggregators.changes.shares import Rule
from aggregators.query.conditions import Condition

#: A dimension and one of its keys; None for all traffic.
Scope = tuple[str, str] | None
#: Trouble is confined to a key if the rest of the traffic has at most this much of it.
_CONFINED = 1 / 3


@dataclass(frozen=True, eq=False)
class Candidate:
    """A stretch of buckets in which something was wrong with all traffic, or with one key's."""

    kind: ChangeKind
    scope: Scope
    start: int
    end: int
    #: As in `Episode`; but a share is taken as a little over what was seen, so that it is never zero.
    usual: float
    #: For each of its buckets, how many requests failed, were slow, came or stayed away beyond the usual.
    excess: Floats
    evidence: float = 0
    rule: Rule | None = None
    #: If it is slow: from how many ms.
    limit: int = 0
    least_slowdown: float = 1
    #: The same happened this much in the rest of the traffic, per request, as a part of what happened in its key.
    spread: float = 0
    #: Its key's part of all the excess in its stretch.
    share: float = 1
    #: With a rule: the share in the quiet stretches. None if it has none, and `usual` is only what is tolerable.
    observed: float | None = None
    #: The key whose arrival it is. Its hits are then that key's alone, among all traffic.
    newcomer: Scope = None
    #: It comes by the clock.
    is_routine: bool = False
    #: As in `Episode`.
    is_doubtful: bool = False
    is_taken_over: bool = False
    #: It is a step in traffic too small to report without a cause.
    needs_cause: bool = False
    #: Other keys of its dimension that had the same trouble at the same time.
    peers: list["Candidate"] = field(default_factory=list)

    @property
    def size(self) -> float:
        return float(self.excess.sum())

    @property
    def is_throughout(self) -> bool:
        return self.rule is not None and self.observed is None

    @property
    def conditions(self) -> tuple[Condition, ...]:
        """As in `Episode`."""
        if self.kind == "slow":
            return (Condition("duration_ms", ">=", str(self.limit)),)
        return (Condition("status", "=", self.kind),) if self.kind in ("5xx", "4xx") else ()

    def overlap(self, other: "Candidate") -> int:
        return max(0, min(self.end, other.end) - max(self.start, other.start))


def one_for_each_trouble(found: Iterable[Candidate], requests: Callable[[Scope], Floats]) -> list[Candidate]:
    """`requests` gives those of a scope in each bucket."""
    told: list[Candidate] = []
    # The key that the trouble is confined to tells it best, and a key that only shares in it worst.
    for candidate in sorted(
        found,
        key=lambda each: (each.is_doubtful, each.spread > _CONFINED, not (each.scope or each.newcomer), -each.evidence),
    ):
        alike = [other for other in told if other.kind == candidate.kind and other.overlap(candidate)]
        if peer := next((other for other in alike if _is_peer(candidate, other)), None):
            is_new = candidate.scope not in {each.scope for each in (peer, *peer.peers)}
            peer.peers.extend(
                [candidate] if is_new and _level(candidate, requests) >= _level(peer, requests) / 3 else []
            )
        elif not _is_told_by(candidate, alike) or _is_more_than_its_part(candidate, alike, requests):
            told.append(candidate)
    errors = [each for each in told if each.kind in ("5xx", "4xx")]
    return [each for each in told if each.kind != "surge" or not _is_told_by(each, errors)]


def _level(candidate: Candidate, requests: Callable[[Scope], Floats]) -> float:
    return candidate.size / max(1, requests(candidate.scope)[candidate.start : candidate.end].sum())


def _is_peer(candidate: Candidate, other: Candidate) -> bool:
    if not candidate.scope or not other.scope or candidate.scope[0] != other.scope[0]:
        return False
    lengths = candidate.end - candidate.start, other.end - other.start
    return candidate.overlap(other) >= 0.6 * (min(lengths) if candidate.scope == other.scope else max(lengths))


def _excess_within(other: Candidate, candidate: Candidate) -> Floats:
    """That of `other`, in each bucket of `candidate`."""
    excess, start = np.zeros(len(candidate.excess)), max(candidate.start, other.start)
    excess[start - candidate.start :][: other.overlap(candidate)] = other.excess[start - other.start :][
        : other.overlap(candidate)
    ]
    return np.maximum(excess, 0)


def _is_told_by(candidate: Candidate, told: list[Candidate]) -> bool:
    """Whether most of its excess may be the same requests as theirs. Two keys of one dimension never are."""
    unexplained, mine = candidate.excess.copy(), candidate.scope or candidate.newcomer
    for other in (each for lead in told for each in (lead, *lead.peers) if each.overlap(candidate)):
        theirs = other.scope or other.newcomer
        if candidate.spread > _CONFINED:
            unexplained[max(0, other.start - candidate.start) : other.end - candidate.start] = -np.inf
        elif not (mine and theirs and mine[0] == theirs[0]):
            unexplained -= _excess_within(other, candidate)
    return bool(np.maximum(unexplained, np.minimum(candidate.excess, 0)).sum() < 0.5 * candidate.size)


def _is_more_than_its_part(candidate: Candidate, told: list[Candidate], requests: Callable[[Scope], Floats]) -> bool:
    """Whether a key fares far worse than its share in the others' trouble explains. Only its rows can then tell."""
    if (
        not candidate.scope
        or not candidate.rule
        or not all(other.scope and other.scope != candidate.scope for other in told)
    ):
        return False
    part = slice(candidate.start, candidate.end)
    theirs = sum(_excess_within(each, candidate) for lead in told for each in (lead, *lead.peers))
    expected = theirs * requests(candidate.scope)[part] / np.maximum(requests(None)[part], 1)
    return (
        best_stretch(candidate.excess - 2.5 * expected - 0.1 * requests(candidate.scope)[part])[2]
        >= 3 * candidate.rule.least_hits
    )
