"""Finds the stretches of time in which a series departs sharply from what came just before."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]

#: The evidence needed: a log-likelihood ratio (G), after allowing for how bursty the series always is.
_THRESHOLD = 36.0
_LEAST_BASELINE, _LEAST_EVENTS = 30, 10
_WIDTHS = (1, 2, 3, 5, 8, 12, 20, 30, 45, 60)
_LULL_BUCKETS = 8
_MOST, _ROUTINE = 2, 8


@dataclass(frozen=True)
class Rule:
    """What makes one kind of change stand out."""

    #: How many times its earlier level the series must reach; under 1 for a fall.
    factor: float
    #: For a share of all requests, how far it must rise. None for a rate over time.
    least_rise: float | None = None


@dataclass(frozen=True)
class Departure:
    """In buckets: the baseline runs from `before` to `start`, and the incident from there to `end`."""

    before: int
    start: int
    end: int


def departures(events: Floats, exposure: Floats, rule: Rule) -> Iterator[Departure]:
    """The strongest first. `exposure` is each bucket's requests for a share, or its seconds for a rate."""
    is_free = np.ones(len(events), np.bool_)
    for _ in range(_MOST):
        if not (found := _strongest(events, exposure, rule, is_free)):
            return
        yield found
        is_free[found.start : found.end] = False


def _strongest(events: Floats, exposure: Floats, rule: Rule, is_free: NDArray[np.bool_]) -> Departure | None:
    hits, trials, taken = (np.concatenate([[0.0], np.cumsum(series)]) for series in (events, exposure, ~is_free))
    best, best_score = None, _THRESHOLD
    for width in _WIDTHS:
        starts = np.arange(max(4, width), len(events) - width + 1)
        if not len(starts):
            break
        befores, ends = np.maximum(0, starts - max(_LEAST_BASELINE, 2 * width)), starts + width
        inside, inside_of = hits[ends] - hits[starts], trials[ends] - trials[starts]
        earlier, earlier_of = hits[starts] - hits[befores], trials[starts] - trials[befores]
        level, usual = inside / np.maximum(inside_of, 1e-9), earlier / np.maximum(earlier_of, 1e-9)
        evidence = _evidence(inside, inside_of, earlier, earlier_of, is_share=rule.least_rise is not None)
        # On a steady series the evidence has a median of 0.455. More than that is its ordinary burstiness.
        score = evidence / max(1.0, float(np.median(evidence)) / 0.455)
        typical = float(np.median(level))
        if rule.least_rise is not None:
            stands_out = (level >= rule.factor * usual) & (level - usual >= rule.least_rise) & (inside >= _LEAST_EVENTS)
        elif rule.factor > 1:  # the end of an outage is no surge
            stands_out = level >= rule.factor * np.where(usual < typical / 2, np.maximum(usual, typical / 2), usual)
            stands_out &= (inside >= _LEAST_EVENTS) & ((usual >= typical / 2) | (level >= rule.factor * typical))
        else:  # nor is the end of a surge an outage
            stands_out = level <= rule.factor * np.minimum(usual, typical or usual)
        score = np.where(stands_out & (taken[ends] == taken[befores]), score, 0)
        if rule.least_rise is None and np.count_nonzero(np.diff(score > _THRESHOLD, prepend=False)) >= 2 * _ROUTINE:
            # It happens again and again, as with an hourly job. Only one that outdoes the others is news.
            routine = float(np.median(level[score > _THRESHOLD]))
            score = np.where(level > 2 * routine if rule.factor > 1 else level < routine / 2, score, 0)
        if score[place := int(score.argmax())] > best_score:
            best, best_score = (
                (int(befores[place]), int(starts[place]), int(ends[place]), level[place], usual[place]),
                score[place],
            )
    return _edges(events, exposure, *best) if best else None


def _evidence(inside: Floats, inside_of: Floats, earlier: Floats, earlier_of: Floats, *, is_share: bool) -> Floats:
    def fit(count: Floats, of: Floats) -> Floats:
        likelihood: Floats = count * np.log(np.maximum(count, 1e-9) / np.maximum(of, 1e-9))
        return likelihood

    def both_ways(count: Floats, of: Floats) -> Floats:
        return fit(count, of) + fit(of - count, of) if is_share else fit(count, of)

    apart = both_ways(inside, inside_of) + both_ways(earlier, earlier_of)
    return 2 * (apart - both_ways(inside + earlier, inside_of + earlier_of))


def _edges(
    events: Floats, exposure: Floats, before: int, start: int, end: int, level: float, usual: float
) -> Departure:
    """Widens or narrows a find to the buckets that are nearer its level than the usual one."""
    low, high = sorted((level, usual))
    low = max(low, high / 100)
    between = (high - low) / np.log(high / low)
    gains = np.concatenate([[0.0], np.cumsum(np.sign(level - usual) * (events - between * exposure))])
    within = gains[start : end + 1]
    peak = start + max(1, int((within - np.minimum.accumulate(within)).argmax()))
    # It ends at the first real lull. Looking further would find the day's own rise, and take that for more of it.
    ahead, lull = gains[peak:], _LULL_BUCKETS * abs(between - usual) * exposure[before:start].mean() + 3
    is_over = np.maximum.accumulate(ahead) - ahead > lull
    end = peak + int(ahead[: int(is_over.argmax()) if is_over.any() else None].argmax())
    first = peak - 1 - int(gains[before + 1 : peak][::-1].argmin())
    return Departure(max(0, first - max(_LEAST_BASELINE, min(end - first, _WIDTHS[-1]))), first, end)
