"""Recognises bursts and lulls that recur, as from an hourly job or a shop that closes at night."""

import numpy as np

from aggregators.changes.evidence import Floats, Stretch, running
from aggregators.columns.timestamps import DAY, HOUR

#: An hourly burst longer than this many seconds must have recurred more often to be believed a job.
_BRIEF = 200
#: Visitors come in clumps, so a count wanders by chance up to this many times its square root.
_CHANCE = 6


def is_routine(hits: Floats, trials: Floats, stretch: Stretch, step: int) -> bool:
    """Whether `hits` per `trials` moved about as much at the same time of most other hours, or of most other days."""
    hit_sums, trial_sums = running(hits), running(trials)
    start, length = stretch[0], min(stretch[1] - stretch[0], max(1, HOUR // step))
    lead = max(length, 1200 // step, 1)

    def rate(first: np.ndarray, end: np.ndarray) -> Floats:
        rates: Floats = (hit_sums[end] - hit_sums[first]) / np.maximum(trial_sums[end] - trial_sums[first], 1e-9)
        return rates

    for period, least in ((HOUR, 2 if length * step <= _BRIEF else 5), (DAY, 1)):
        if (stretch[1] - start) * step > (period / 3 if period == HOUR else period * 3):
            continue
        starts = np.arange(start % (period // step), len(hits) - length + 1, period // step)
        starts = np.append(starts[(starts != start) & (starts > 0)], start)
        before, inside = rate(np.maximum(0, starts - lead), starts), rate(starts, starts + length)
        # A job adds the same amount each time, but a lull takes away the same part.
        moves = inside - before if inside[-1] > before[-1] else (before - inside) / np.maximum(before, 1e-9)
        if len(starts) > least and np.quantile(moves[:-1], 0.3 if period == HOUR else 0.45) >= 0.4 * moves[-1]:
            return True
    return False


def recurs(counts: Floats, stretch: Stretch, step: int, move: float) -> bool:
    """Whether counts moved about this much in the same buckets of most earlier hours, or of most earlier days.

    Unlike `is_routine`, it can judge a change that has only begun, and so fills little of its bucket.
    """
    sums, length, lead = running(counts), stretch[1] - stretch[0] + 1, max(1, 1200 // step)
    for period, least in ((HOUR, 2), (DAY, 1)):
        starts = np.arange(stretch[0] - period // step, lead - 1, -period // step)
        if len(starts) >= least and length * step <= period / 3:
            expected = (sums[starts] - sums[starts - lead]) * length / lead
            moves = np.sign(move) * (sums[starts + length] - sums[starts] - expected)
            chance = _CHANCE * np.sqrt(expected.mean() / len(starts))
            if np.quantile(moves, 0.3 if period == HOUR else 0.45) >= max(0.4 * abs(move), chance):
                return True
    return False
