"""The rows that drill-downs replay. Past a memory budget they spill to disk, and past a cap the oldest go."""

import os
import shutil
from bisect import bisect_right
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from aggregators.rows import Rows
from aggregators.selection import Selection
from aggregators.spans import Span
from aggregators.vocabulary import Vocabulary
from logtop.store.segment import Segment, SpillFile

_SEGMENT_ROWS = 1 << 18
_MOST_SMALL_SEGMENTS = 24
_FILES_PER_CAP = 16
#: The spill leaves this much of the disk free, or a twentieth of a small one.
_DISK_RESERVE = 2 << 30


@dataclass(frozen=True)
class Budget:
    """How many bytes of rows to keep in memory and on disk, and where on disk."""

    memory: int = 512 << 20
    spill: int = 4 << 30
    #: /tmp is often memory itself.
    folder: str = os.environ.get("TMPDIR") or ("/var/tmp" if os.access("/var/tmp", os.W_OK) else "/tmp")


class Store:
    """Raw rows in segments, numbered in the order that they came."""

    def __init__(self, vocabulary: Vocabulary, budget: Budget) -> None:
        self.vocabulary = vocabulary
        self.budget = budget
        self.segments: list[Segment] = []
        self.end_row = 0
        #: The latest time among the rows that had to go: after it, every row is still here.
        self.whole_after: int | None = None
        #: Where each segment that had to go ended, in the order that they went.
        self.dropped: list[int] = []
        self._spilled_count = self._small_count = self._memory = 0
        self._files: list[SpillFile] = []

    @property
    def height(self) -> int:
        return sum(segment.height for segment in self.segments)

    def first_time(self, log: Span) -> int:
        """Of the oldest row that is no stray."""
        spans = (
            each.span if each.span and each.span.first >= log.first else each.ends.span(log) for each in self.segments
        )
        return min((span.first for span in spans if span and span.first >= log.first), default=log.last)

    def append(self, rows: Rows) -> None:
        if not rows.height:
            return
        self._push(Segment.of(rows, self.end_row))
        self.end_row += rows.height
        self._small_count += 1
        small = self.segments[-self._small_count :]
        is_full = (
            self.end_row - small[0].first_row >= _SEGMENT_ROWS
            or sum(part.size for part in small) > self.budget.memory // 8
        )
        if is_full or len(small) > _MOST_SMALL_SEGMENTS:
            del self.segments[-len(small) :]
            self._memory -= sum(part.size for part in small)
            self._push(Segment.of(Rows.concat([part.rows(self.vocabulary) for part in small]), small[0].first_row))
            self._small_count = 0 if is_full else 1

    def keep_to_budget(self, log: Span | None) -> None:
        """May drop rows, so whatever must count every row has to be up to date first. Strays lie outside `log`."""
        while self._memory > self.budget.memory and self._spilled_count < len(self.segments) - self._small_count:
            if not self._spill_next():
                self._drop_oldest(log)

    def clear(self) -> None:
        self.segments, self._files = [], []
        self._spilled_count = self._small_count = self._memory = 0

    def drain(self) -> Iterator[Rows]:
        """Every segment, oldest first, each freed as the next is asked for."""
        segments = self.segments[::-1]
        self.clear()
        while segments:
            yield segments.pop().rows(self.vocabulary)

    def selected(self, selection: Selection, from_row: int = 0) -> Iterator[tuple[Rows | None, int]]:
        """For each segment, its selected rows if it may have any, and the row after it."""
        for segment in self.segments[bisect_right(self.segments, from_row, key=lambda kept: kept.end_row) :]:
            yield self.select(segment, selection, from_row), segment.end_row

    def replay(
        self, selection: Selection, from_row: int = 0, between: Callable[[], None] = lambda: None
    ) -> Iterator[Rows]:
        """`between` is called after each segment."""
        for rows, _ in self.selected(selection, from_row):
            yield from [rows] if rows else ()
            between()

    def select(self, segment: Segment, selection: Selection, from_row: int = 0) -> Rows | None:
        is_timed = selection.since or selection.until
        if is_timed and not (segment.span and selection.may_overlap(segment.span.first, segment.span.last)):
            return None
        rows = segment.rows(self.vocabulary)
        if from_row > segment.first_row:
            rows = rows.take(slice(from_row - segment.first_row, None))
        rows = selection.apply(rows)
        return rows if rows.height else None

    def _push(self, segment: Segment) -> None:
        self.segments.append(segment)
        self._memory += segment.size

    def _spill_next(self) -> bool:
        """False if the cap or the disk leaves no room for it."""
        segment = self.segments[self._spilled_count]
        if sum(file.size for file in self._files) + segment.size > self.budget.spill:
            return False
        try:
            disk = shutil.disk_usage(self.budget.folder)
            if disk.free - segment.size <= min(_DISK_RESERVE, disk.total // 20):
                return False
            self.segments[self._spilled_count] = segment.spilled(self._file())
        except OSError:
            self._files = [file for file in self._files if any(kept.spilled_to is file for kept in self.segments)]
            return False
        self._spilled_count += 1
        self._memory -= segment.size
        return True

    def _file(self) -> SpillFile:
        if not self._files or self._files[-1].size >= self.budget.spill // _FILES_PER_CAP:
            self._files.append(SpillFile(self.budget.folder))
        return self._files[-1]

    def _drop_oldest(self, log: Span | None) -> None:
        """By time, since the live file is read before its rotations: a whole spill file, or a segment in memory."""

        def last_time(segments: list[Segment]) -> int:
            return max((span.last for segment in segments if (span := segment.ends.span(log))), default=0)

        sealed = self.segments[: len(self.segments) - self._small_count]
        in_files = ([segment for segment in sealed if segment.spilled_to is file] for file in self._files)
        going = min([*in_files, *([segment] for segment in sealed[self._spilled_count :])], key=last_time)
        if file := going[0].spilled_to:
            self._files.remove(file)
            self._spilled_count -= len(going)
        else:
            self._memory -= going[0].size
        self.whole_after = max(self.whole_after or 0, min(last_time(going), log.last if log else 0))
        self.dropped += (ends := [segment.end_row for segment in going])
        self.segments = [segment for segment in self.segments if segment.end_row not in ends]
