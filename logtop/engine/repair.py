"""Mends a store: gives up its damaged files, and adds from the logs whatever it lacks."""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from aggregators.columns.fields import NO_TIME
from aggregators.columns.timestamps import DAY
from logtop.client.notices import Notice
from logtop.engine.filling import fill
from logtop.formats.detection.sample import Hints
from logtop.sources.locations import Location
from logtop.sources.paths import unreadable
from logtop.sources.schemes import is_file
from logtop.store.manifest import Gap
from logtop.store.parts import DamagedPart, Part
from logtop.store.recorder import Recorder
from logtop.store.store import Store
from logtop.store.writer import StoreWriter


@dataclass(frozen=True)
class Repair:
    """What a repair did, and what the user should still know."""

    files_given_up: int
    added: int
    notices: Sequence[Notice]


def repair(store: Store, paths: Sequence[str | Location], hints: Hints, on_read: Callable[[int, int], None]) -> Repair:
    """Gives up a store's damaged files, and reads these logs again, or else all the logs that the store knows.

    A damaged file is a gap until its requests are restored. This process must be the store's writer.
    """
    contents = store.recover()
    writer = StoreWriter(store, contents.parts, contents.facts)
    damaged = [part for part in writer.parts if _is_damaged(part, store.path)]
    gaps = (_gap(part.name, part.height, part.day, part.last or int(time.time())) for part in damaged)
    writer.facts = replace(writer.facts, gaps=(*writer.facts.gaps, *gaps))
    writer.swap(damaged, [])
    recorder = Recorder(store, replace(contents, parts=writer.parts, facts=writer.facts))
    before = {gap: _height_in(recorder, gap) for gap in writer.facts.gaps if gap.lost_requests}
    paths, at_first = paths or _known_logs(recorder), _height(recorder)
    # The new lines are added first, so that all that the second reading adds was either lost or rejected.
    fill(recorder, paths, hints, on_read)
    store.stop_reading()
    recorder = Recorder(store, store.recover())  # a tracker serves one reading only
    with_new_lines, recorder.tracker.reads_again = _height(recorder), True
    notices = [each for each in fill(recorder, paths, hints, on_read).notices if each not in recorder.notices]
    store.stop_reading()
    writer, restored = recorder.writer, Counter[str | None]()
    left = [gap for gap in writer.facts.gaps if gap not in before]
    for gap in sorted(before, key=lambda gap: gap.noticed):
        found = min(gap.lost_requests, _height_in(recorder, gap) - before[gap] - restored[gap.day])
        restored[gap.day] += found
        left += [_gap(gap.file, gap.lost_requests - found, gap.day, gap.noticed)] if found < gap.lost_requests else []
    accepted = max(0, _height(recorder) - with_new_lines - restored.total())
    writer.facts = replace(writer.facts, gaps=tuple(left), rejected=max(0, writer.facts.rejected - accepted))
    recorder.save()
    return Repair(len(damaged), _height(recorder) - at_first, [*notices, *recorder.notices])


def _is_damaged(part: Part, folder: str) -> bool:
    try:
        part.read(folder)
    except DamagedPart:
        return True
    return False


def _gap(name: str, count: int, day: str | None, last: int) -> Gap:
    return Gap(name, f"{count:,} stored requests of {day or 'no day'} were lost to damage", last, count, day)


def _known_logs(recorder: Recorder) -> list[str]:
    read = (each for each in recorder.tracker if each.opening and not each.is_left_out)
    paths = dict.fromkeys(path for each in read for path in (each.log, each.path))
    try:
        return list(filter(is_file, paths))
    except OSError as error:
        raise unreadable(error.filename or "a log of this store", error) from None


def _height(recorder: Recorder) -> int:
    return sum(part.height for part in recorder.writer.parts)


def _height_in(recorder: Recorder, gap: Gap) -> int:
    """How many requests are stored for the day of a damaged file, up to that file's last."""
    first, last = (gap.noticed - gap.noticed % DAY, gap.noticed) if gap.day else (NO_TIME, NO_TIME)
    times = (rows.raw("time") for rows in recorder.rows_between(first, last))
    return sum(int(np.count_nonzero((each >= first) & (each <= last))) for each in times)
