"""Finds hours that were far busier than the same hours of other days, and that no sharp step led into."""

from collections.abc import Iterator

import numpy as np

from aggregators.changes.candidates import Candidate
from aggregators.changes.evidence import Floats
from aggregators.columns.timestamps import DAY, HOUR

#: Each hour of a busy spell has this many times the most that another day had then, and so many more requests.
_FACTOR, _LEAST_EXCESS = 1.7, 60
#: The whole spell has at least this factor, and this many hours.
_WHOLE_FACTOR, _LEAST_HOURS = 2, 3
#: The first day of Unix time was a Thursday, and the weekend begins on day 5 of a week that begins on Monday.
_THURSDAY, _SATURDAY = 3, 5


def busy_spells(counts: Floats, seconds: Floats, step: int, local_start: int) -> Iterator[Candidate]:
    """Finds the surges that only other days can show. The first bucket begins at `local_start`."""
    width = HOUR // step
    if len(counts) * step < DAY + _LEAST_HOURS * HOUR:
        return
    starts = np.arange(0, len(counts) - width, width)
    hours = np.add.reduceat(counts[: len(starts) * width], starts)
    usual = _most_on_other_days(hours, ((local_start + starts * step) // DAY + _THURSDAY) % 7 >= _SATURDAY)
    busy = np.flatnonzero((usual > 0) & (hours >= _FACTOR * usual) & (hours - usual >= _LEAST_EXCESS))
    for run in np.split(busy, np.flatnonzero(np.diff(busy) > 2) + 1):
        if (
            len(run) >= _LEAST_HOURS
            and hours[part := slice(run[0], run[-1] + 1)].sum() >= _WHOLE_FACTOR * usual[part].sum()
        ):
            start = int(run[0]) * width
            end = len(counts) if part.stop == len(hours) else int(part.stop) * width
            rate = float(usual[part].mean()) / HOUR
            excess = counts[start:end] - rate * seconds[start:end]
            yield Candidate("surge", None, start, end, rate, excess, float(excess.sum()), is_gradual=True)


def is_the_end_of(spell: Candidate, other: Candidate, step: int) -> bool:
    """Whether a candidate is only the fall from a busy spell to what is usual."""
    if other.kind != "drop" or other.scope or abs(other.start - spell.end) * step > HOUR:
        return False
    return bool(other.usual - other.excess.mean() / step > spell.usual / 2)


def _most_on_other_days(hours: Floats, is_weekend: np.ndarray) -> Floats:
    """Gives 0 for an hour that has nothing to compare with.

    A Monday is rightly busier than the weekend before it, so an hour needs a day of its own kind, or else a later day.
    """
    most = np.zeros(len(hours))
    for hour in range(len(hours)):
        others = np.arange(hour % 24, len(hours), 24)
        others = others[(others != hour) & (hours[others] > 0)]  # an hour with nothing may be a hole in the log
        if ((is_weekend[others] == is_weekend[hour]) | (others > hour)).any():
            most[hour] = hours[others].max()
    return most
