"""The statistics that changes in shares and in rates both use."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
#: From one bucket up to another.
Stretch = tuple[int, int]
_TINY = 1e-9


def running(values: Any) -> Floats:
    """Gives cumulative sums from 0, so that the sum of a stretch is the difference of two entries."""
    return np.concatenate([[0.0], np.cumsum(values, dtype=float)])


def best_stretch(scores: Floats) -> tuple[int, int, float]:
    """Finds the shortest stretch with the greatest sum, and gives its start, its end and that sum."""
    sums = running(scores)
    end = int((sums - np.minimum.accumulate(sums)).argmax())
    start = end - int(sums[end::-1].argmin())
    return start, end, float(sums[end] - sums[start])


def rate_evidence(count: Any, of: Any, other: Any, other_of: Any) -> Any:
    """Gives the G statistic for two rates being different. By chance it passes 30 once in 20 million tries."""

    def fit(count: Any, of: Any) -> Any:
        return count * np.log(np.maximum(count, _TINY) / np.maximum(of, _TINY))

    return 2 * (fit(count, of) + fit(other, other_of) - fit(count + other, of + other_of))


def share_evidence(hits: Any, of: Any, other: Any, other_of: Any) -> Any:
    """Gives the G statistic for two shares being different."""
    return rate_evidence(hits, of, other, other_of) + rate_evidence(of - hits, of, other_of - other, other_of)


def share_scores(hits: Floats, trials: Floats, usual: float, level: float) -> Floats:
    """Gives each bucket's log-likelihood ratio, for its share being `level` against its being `usual`."""
    level = min(level, max(0.9, (1 + usual) / 2))  # one good request must not end an outage
    scores: Floats = hits * np.log(level / usual) + (trials - hits) * np.log((1 - level) / (1 - usual))
    return scores


def rate_scores(counts: Floats, seconds: Floats, usual: float, level: float) -> Floats:
    """Gives each bucket's log-likelihood ratio, for its rate being `level` against its being `usual`."""
    usual, level = max(usual, level / 100), max(level, usual / 100)
    scores: Floats = counts * np.log(level / usual) - seconds * (level - usual)
    return scores


def chunked(trials: Floats, size: float, *series: Any) -> list[Floats]:
    """Sums `trials` and each other series over runs of buckets that have about `size` trials each."""
    sums = np.cumsum(trials)
    starts = np.unique(np.append(0, sums.searchsorted(np.arange(size, sums[-1] - size / 2, size)) + 1))
    return [np.add.reduceat(values, starts[starts < len(trials)]) for values in (trials, *series)]
