"""Finds what a command repeats when it is started again, as `docker logs` repeats all that a container has written."""

from collections.abc import Callable
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np
import polars as pl

from aggregators.columns.arrays import Ints, Mask, distinct
from aggregators.columns.fields import NO_TIME
from aggregators.columns.moments import Moment, spell
from aggregators.columns.rows import Rows
from logtop.client.notices import Notice, Topic
from logtop.duplicates.comparison import recent
from logtop.duplicates.counted import Counted, Lookup, ranges_of
from logtop.duplicates.matching import frame_of, shared
from logtop.sources.blocks import Origin

_MOST_GAPS = 100


@dataclass
class _Run:
    """One run of a command."""

    #: The time of the last request of the runs before it. None if they had no request.
    until: int | None
    #: Its latest requests up to that time. Each has used up a counted request, or else has been counted itself.
    taken: pl.DataFrame | None = None
    #: It has had a request with no time that was new, and so has come to the end of what it repeats of those.
    is_past_timeless: bool = False
    has_reached_back: bool = False


class Replays:
    """Compares each run of a command with its earlier runs, request by request. The runs must come in order."""

    def __init__(self) -> None:
        #: By a command's name, gives the time of its last request in a store, if it has any there.
        self.last_stored: Callable[[str], int | None] = lambda name: None
        self._last: dict[str, int] = {}
        self._runs: WeakKeyDictionary[Origin, _Run] = WeakKeyDictionary()
        self._gaps: dict[int, Notice] = {}

    @property
    def notices(self) -> list[Notice]:
        """A gap for each run that began after the last request of the one before."""
        return list(dict.fromkeys(self._gaps.values()))[-_MOST_GAPS:]

    def repeated(self, origin: Origin, rows: Rows, places: Ints, lookup: Lookup, earlier: Rows) -> Mask:
        """Marks which of a run's next rows are counted already. `earlier` are counted rows that `lookup` lacks yet."""
        name, times = origin.name, rows.raw("time")[places]
        run = self._runs.get(origin) or self._runs.setdefault(
            origin, _Run(self._last.get(name, self.last_stored(name)))
        )
        self._last[name] = max(self._last.get(name, run.until or NO_TIME), int(times.max(initial=NO_TIME)))
        is_repeated = np.zeros(len(places), np.bool_)
        if run.until is None:
            return is_repeated
        if (is_old := (times <= run.until) & ((times != NO_TIME) | (not run.is_past_timeless))).any():
            ours, counted = frame_of(rows, places[is_old]), Counted(lookup, ranges_of(times[is_old]), [earlier])
            theirs = counted.in_seconds(distinct(times[is_old]), files=[name])
            is_repeated[is_old] = shared(
                ours, theirs if run.taken is None else theirs.filter(~shared(theirs, run.taken))
            )
            run.taken = recent(run.taken, ours)
        if len(new_timeless := np.flatnonzero((times == NO_TIME) & ~is_repeated)):
            run.is_past_timeless = True
            is_repeated[new_timeless[0] :] &= times[new_timeless[0] :] != NO_TIME
        run.has_reached_back |= bool(is_repeated.any()) or origin.has_duplicates
        if run.has_reached_back:
            self._gaps.pop(origin.number, None)
        elif (times >= run.until).any():
            last = "its last line" + (f", of {spell(Moment(run.until))}" if run.until != NO_TIME else "")
            text = f"it was started again, and did not repeat {last}; any lines in between are lost"
            self._gaps[origin.number] = Notice(Topic.GAP, text, name)
        return is_repeated
