"""Finds what a command repeats when it is started again, as `docker logs` repeats all that a container has written."""

import time
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

import numpy as np
import polars as pl

from aggregators.columns.arrays import Ints, Mask, distinct
from aggregators.columns.fields import NO_TIME
from aggregators.columns.moments import Moment, spell
from aggregators.columns.rows import Rows
from aggregators.columns.timestamps import DAY
from logtop.client.notices import Notice, Topic
from logtop.duplicates.comparison import recent
from logtop.duplicates.counted import Counted, Lookup, ranges_of
from logtop.duplicates.matching import frame_of, identifying, shared
from logtop.sources.blocks import Origin

_MOST_GAPS = 100
#: A command's name, and one source in its output, such as a pod.
Writer = tuple[str, str]


@dataclass
class _Run:
    """What one run of a command has given of one source."""

    #: The time of its last request in the runs before. None if they had none.
    until: int | None
    #: Its latest requests up to that time. Each has used up a counted request, or else has been counted itself.
    taken: pl.DataFrame | None = None
    #: It has had a request with no time that was new, and so has come to the end of what it repeats of those.
    is_past_timeless: bool = False
    has_reached_back: bool = False


@dataclass
class Replays:
    """Compares each run of a command with its earlier runs, request by request. The runs must come in order."""

    #: The time of each writer's last request. A store keeps these.
    last: dict[Writer, int] = field(default_factory=dict)
    _runs: WeakKeyDictionary[Origin, dict[str, _Run]] = field(default_factory=WeakKeyDictionary)
    _gaps: dict[tuple[int, str], Notice] = field(default_factory=dict)

    @property
    def notices(self) -> list[Notice]:
        """A gap for each run that went on with a source without repeating its last request."""
        return list(dict.fromkeys(self._gaps.values()))[-_MOST_GAPS:]

    def repeated(
        self, origin: Origin, rows: Rows, places: Ints, is_removed: Mask, lookup: Lookup, earlier: Rows
    ) -> Mask:
        """Marks which of a run's next rows are counted already, or were once, as `is_removed` says.

        `earlier` are counted rows that `lookup` lacks yet.
        """
        ids, times, is_repeated = rows.raw("source")[places], rows.raw("time")[places], is_removed.copy()
        is_future, runs = times > time.time() + DAY, self._runs.setdefault(origin, {})
        for each, source in zip(
            distinct(ids), rows.dictionaries.dictionary("source").decode(distinct(ids)), strict=True
        ):
            is_own, writer = ids == each, (origin.name, source or "")
            run = runs.setdefault(writer[1], _Run(self.last.get(writer)))
            self.last[writer] = max(
                self.last.get(writer, NO_TIME), int(times[is_own & ~is_future].max(initial=NO_TIME))
            )
            if run.until is None:
                continue
            may_repeat = ((times <= run.until) | is_future) & ((times != NO_TIME) | (not run.is_past_timeless))
            if (is_old := is_own & may_repeat & ~is_removed).any():
                counted = Counted(lookup, ranges_of(times[is_old]), [earlier])
                is_repeated[is_old] = _found(run, writer, rows, places[is_old], counted)
            is_last = is_own & (times >= run.until) & ~is_future
            run.has_reached_back |= bool(is_repeated[is_last].any())
            if run.has_reached_back:
                self._gaps.pop((origin.number, writer[1]), None)
            elif is_last.any():
                self._gaps[origin.number, writer[1]] = _gap(writer, run.until, is_named=origin.is_source_given)
        return is_repeated


def _found(run: _Run, writer: Writer, rows: Rows, places: Ints, counted: Counted) -> Mask:
    """Marks the rows that a writer's earlier runs had."""
    ours, times = frame_of(rows, places), rows.raw("time")[places]
    theirs = counted.in_seconds(distinct(times), [*identifying(rows.names), "source"], files=[writer[0]])
    theirs = theirs.filter(pl.col("source").fill_null("") == writer[1]) if len(theirs) else theirs
    is_found = shared(ours, theirs if run.taken is None else theirs.filter(~shared(theirs, run.taken)))
    run.taken = recent(run.taken, ours)
    if len(new_timeless := np.flatnonzero((times == NO_TIME) & ~is_found)):
        run.is_past_timeless = True
        is_found[new_timeless[0] :] &= times[new_timeless[0] :] != NO_TIME
    return is_found


def _gap(writer: Writer, until: int, *, is_named: bool) -> Notice:
    line = "its last line" if is_named else f"the last line of {writer[1]}"
    when = f", from {spell(Moment(until))}" if until != NO_TIME else ""
    return Notice(
        Topic.GAP, f"it was started again, and did not repeat {line}{when}; later ones may be lost", writer[0]
    )
