"""Mends a store: gives up its damaged files, and adds from the logs whatever it lacks."""

import os
import re
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from aggregators.columns.fields import NO_TIME
from aggregators.columns.moments import reading
from aggregators.columns.timestamps import DAY
from logtop.client.notices import Notice
from logtop.engine.recording import fill
from logtop.formats.detection.sample import Hints
from logtop.sources.paths import is_hdfs
from logtop.store.manifest import Gap
from logtop.store.parts import DamagedPart, Part
from logtop.store.recorder import Recorder
from logtop.store.store import Store

_DAMAGE = re.compile(r"([\d,]+) stored requests of (.+) were lost to damage")
_NO_DAY = "no day"


@dataclass(frozen=True)
class Repair:
    """What a repair did, and what the user should still know."""

    files_given_up: int
    added: int
    notices: Sequence[Notice]


def repair(store: Store, paths: Sequence[str], hints: Hints, on_read: Callable[[int, int], None]) -> Repair:
    """Reads these logs again, or else all that the store knows. A damaged file is a gap until it is made up.

    The folder must be this process's to write to.
    """
    writer = (recorder := Recorder(store, store.recover())).writer
    damaged = [part for part in writer.parts if _is_damaged(part, store.path)]
    gaps = (_gap(part.name, part.height, part.day or _NO_DAY, part.last or int(time.time())) for part in damaged)
    writer.facts = replace(writer.facts, gaps=(*writer.facts.gaps, *gaps))
    writer.give_up(damaged)
    before = {gap: _height_in(recorder, gap) for gap in writer.facts.gaps if _DAMAGE.fullmatch(gap.reason)}
    paths, heights = paths or _known_logs(recorder), [_height(recorder)]
    # First the new lines, so that all that the second reading adds was either lost or rejected.
    for reads_again in (False, True):
        recorder = Recorder(store, store.recover())
        recorder.tracker.reads_again = reads_again
        notices = [each for each in fill(recorder, paths, hints, on_read).notices if each not in recorder.notices]
        heights.append(_height(recorder))
        store.stop_reading()
    writer, restored = recorder.writer, Counter[str]()
    left = [gap for gap in writer.facts.gaps if gap not in before]
    for gap in sorted(before, key=lambda gap: gap.noticed):
        [(count, day)] = _DAMAGE.findall(gap.reason)
        lost = int(count.replace(",", ""))
        restored[day] += (found := min(lost, _height_in(recorder, gap) - before[gap] - restored[day]))
        left += [_gap(gap.file, lost - found, day, gap.noticed)] if found < lost else []
    accepted = max(0, heights[2] - heights[1] - restored.total())
    writer.facts = replace(writer.facts, gaps=tuple(left), rejected=max(0, writer.facts.rejected - accepted))
    recorder.save()
    return Repair(len(damaged), heights[2] - heights[0], [*notices, *recorder.notices])


def _is_damaged(part: Part, folder: str) -> bool:
    try:
        part.read(folder)
    except DamagedPart:
        return True
    return False


def _gap(name: str, count: int, day: str, last: int) -> Gap:
    return Gap(name, f"{count:,} stored requests of {day} were lost to damage", last)


def _known_logs(recorder: Recorder) -> list[str]:
    read = (each for each in recorder.tracker if not each.is_left_out)
    paths = dict.fromkeys(path for each in read for path in (each.log, each.path))
    return [path for path in paths if is_hdfs(path) or os.path.isfile(path)]


def _height(recorder: Recorder) -> int:
    return sum(part.height for part in recorder.writer.parts)


def _height_in(recorder: Recorder, gap: Gap) -> int:
    """How many requests are stored for the day of a damaged file, up to that file's last."""
    has_day = str(reading(gap.noticed).date()) in gap.reason
    first, last = (gap.noticed - gap.noticed % DAY, gap.noticed) if has_day else (NO_TIME, NO_TIME)
    times = (rows.raw("time") for rows in recorder.rows_between(first, last))
    return sum(int(np.count_nonzero((each >= first) & (each <= last))) for each in times)
