"""Holds a watch's rows, so that a new query can count them again.

Past a memory budget, rows spill to disk. Past a cap on that, the oldest are dropped.
"""

import os
import shutil
from bisect import bisect_right
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from aggregators.columns.dictionaries import Dictionaries
from aggregators.columns.fields import NO_TIME, ROW
from aggregators.columns.moments import Moment
from aggregators.columns.rows import Rows
from aggregators.columns.timestamps import DAY
from aggregators.measures.spans import Span
from aggregators.query.reduction import Mapper
from aggregators.query.selection import Selection
from logtop.store.columns import StoredRows
from logtop.store.segment import Segment, SpillFile

#: A segment is unpacked whole, so it ends at this many rows or this many bytes of text.
_SEGMENT_ROWS, _SEGMENT_TEXT = 1 << 18, 64 << 20
_MOST_SMALL_SEGMENTS = 24
_FILES_PER_CAP, _SELECTED_AT_ONCE = 16, 4
#: The spill leaves this much of the disk free, or a twentieth of a small one.
_DISK_RESERVE = 2 << 30


@dataclass(frozen=True)
class Budget:
    """How many bytes of rows to keep in memory and on disk, and where on disk."""

    memory: int = 512 << 20
    spill: int = 4 << 30
    #: /var/tmp is preferred, since /tmp is often in memory itself.
    folder: str = os.environ.get("TMPDIR") or ("/var/tmp" if os.access("/var/tmp", os.W_OK) else "/tmp")


class RowBuffer:
    """Holds raw rows in segments. Rows are numbered in the order that they came."""

    def __init__(self, dictionaries: Dictionaries, budget: Budget) -> None:
        self.dictionaries = dictionaries
        self.budget = budget
        #: So many bytes of the budget are kept free of rows, as long as those can be spilled.
        self.reserved = 0
        self.segments: list[Segment] = []
        self.end_row = 0
        #: The latest time among the dropped rows. Every row after it is still here.
        self.whole_after: int | None = None
        #: The `end_row` of each dropped segment, in the order that they were dropped.
        self.dropped: list[int] = []
        #: The rows that `select` gives have their numbers as the column ROW.
        self.numbers_rows = False
        #: How many of the last segments are yet to be joined into one.
        self._small_count = 0
        self._files: list[SpillFile] = []

    @property
    def height(self) -> int:
        """How many rows it holds."""
        return sum(segment.height for segment in self.segments)

    @property
    def size(self) -> int:
        """The bytes that its rows take in memory."""
        return sum(segment.size for segment in self.segments)

    def first_time(self, log: Span) -> int:
        """Gives the time of the oldest row that is not an outlier, which is one from before `log`."""
        spans = (
            each.span if each.span and each.span.first >= log.first else each.ends.span(log) for each in self.segments
        )
        return min((span.first for span in spans if span and span.first >= log.first), default=log.last)

    def rows_between(self, first: int, last: int) -> Iterator[Rows]:
        """Yields sets of rows that include all those between these times. From NO_TIME, it yields every row."""
        for segment in self.segments:
            span, slack = segment.span, DAY * segment.has_local_times  # --tz moves such times, and the span with them
            if first == NO_TIME or (span and span.first - slack <= last and span.last + slack >= first):
                yield segment.rows()

    def nearest(self, time: int) -> Rows | None:
        """Gives the one row that is nearest to a time, if any row has a time."""
        away = {each: max(span.first - time, time - span.last) for each in self.segments if (span := each.span)}
        if not away:
            return None
        rows = min(away, key=away.__getitem__).rows_to_count()
        return rows.take(np.abs(rows["time"].astype(np.int64) - time).argmin(0, keepdims=True))

    def append(self, rows: Rows) -> None:
        """Adds rows at the end. Small segments are joined once there are enough of them."""
        if not rows.height:
            return
        if is_a_file := isinstance(rows, StoredRows) and bool(rows.file):
            self._seal()
        self.segments.append(Segment.of(rows, self.end_row))
        self.end_row += rows.height
        if is_a_file:
            return
        self._small_count += 1
        small = self.segments[-self._small_count :]
        if (
            self.end_row - small[0].first_row >= _SEGMENT_ROWS
            or sum(part.text_size for part in small) > _SEGMENT_TEXT
            or sum(part.size for part in small) > self.budget.memory // 8
        ):
            self._seal()
        elif len(small) > _MOST_SMALL_SEGMENTS:
            self._seal()
            self._small_count = 1

    def keep_to_budget(self, log: Span | None) -> None:
        """Spills rows, and drops the oldest, until the rest fit in memory. Times outside `log` are outliers.

        Whatever must count every row has to be up to date first.
        """
        if self.reserved:
            self.spill_down_to(self.budget.memory - self.reserved)
        while not self.spill_down_to(self.budget.memory):
            self._drop_oldest(log)

    def spill_down_to(self, size: int) -> bool:
        """Spills rows until `size` bytes or only the newest rows are in memory. False if the disk has no room."""
        excess, has_room = self.size - size, True
        for segment in (each for each in self._sealed if not each.spilled_to):
            if excess <= 0:
                break
            excess -= segment.size
            has_room = self._spill(segment)
            excess += segment.size
            if not has_room:
                break
        for segment in (each for each in self._sealed if each.spilled_to):
            if excess > 0:
                excess -= segment.size
                segment.unload()
        return has_room or excess <= 0

    def drop_before(self, time: int) -> None:
        """Drops the segments whose rows are all from before this time."""
        if going := [segment for segment in self._sealed if not segment.span or segment.span.last < time]:
            self._drop(going, max(segment.span.last if segment.span else 0 for segment in going))

    def make_ready(self) -> None:
        """Loads the columns of the latest Parquet files while there is memory for them. Any thread may call it."""
        for segment in (segments := self.segments[::-1]):
            if sum(each.size for each in segments) < self.budget.memory * 3 // 4:
                segment.make_ready()

    def clear(self) -> None:
        """Drops all rows, without recording them as lost."""
        self.segments, self._files, self._small_count = [], [], 0

    def drain(self) -> Iterator[Rows]:
        """Empties the buffer and yields its rows, oldest first. Each segment is freed as the next is asked for."""
        return (segment.rows() for segment in self._taken_out())

    def since(self, horizon: int, dictionaries: Dictionaries, log: Span | None) -> "RowBuffer":
        """Moves the rows from `horizon` on into a new buffer with new dictionaries, so that old keys are freed."""
        new, recent = RowBuffer(dictionaries, self.budget), Selection(since=Moment(horizon))
        new.reserved = self.reserved
        self._seal()
        for segment in self._taken_out():
            if not segment.span or segment.span.last < horizon:
                continue
            if segment.span.first < horizon or segment.ends.count < segment.height:
                segment = Segment.of(recent.apply(segment.rows()), 0)
            new.segments.append(segment.moved(new.end_row, dictionaries))
            new.end_row += segment.height
        new._files = list(dict.fromkeys(filter(None, (segment.spilled_to for segment in new.segments))))
        new.keep_to_budget(log)
        return new

    def selected(
        self, selection: Selection, from_row: int = 0, spread: Mapper = map
    ) -> Iterator[tuple[Rows | None, int]]:
        """Yields the selected rows of each segment, or None, with the number of the row after that segment."""
        segments = self.segments[bisect_right(self.segments, from_row, key=lambda kept: kept.end_row) :]
        for start in range(0, len(segments), _SELECTED_AT_ONCE):
            some = segments[start : start + _SELECTED_AT_ONCE]
            yield from spread(lambda each: (self.select(each, selection, from_row), each.end_row), some)

    def replay(
        self, selection: Selection, from_row: int = 0, between: Callable[[], None] = lambda: None
    ) -> Iterator[Rows]:
        """Yields the selected rows from `from_row` on, and calls `between` after each segment."""
        for rows, _ in self.selected(selection, from_row):
            yield from [rows] if rows else ()
            between()

    def select(self, segment: Segment, selection: Selection, from_row: int = 0) -> Rows | None:
        """Gives the selected rows of one segment from `from_row` on, or None if there are none."""
        is_timed = selection.since or selection.until
        if is_timed and not (segment.span and selection.may_overlap(segment.span.first, segment.span.last)):
            return None
        rows = segment.rows_to_count()
        if self.numbers_rows:
            rows = rows.with_column(ROW, lambda: np.arange(segment.first_row, segment.end_row))
        if from_row > segment.first_row:
            rows = rows.take(slice(from_row - segment.first_row, None))
        rows = selection.apply(rows)
        return rows if rows.height else None

    @property
    def _sealed(self) -> list[Segment]:
        return self.segments[: len(self.segments) - self._small_count]

    def _seal(self) -> None:
        if self._small_count > 1:
            small = self.segments[-self._small_count :]
            self.segments[-len(small) :] = [Segment.joined(small)]
        self._small_count = 0

    def _taken_out(self) -> Iterator[Segment]:
        segments = self.segments[::-1]
        self.clear()
        while segments:
            yield segments.pop()

    def _spill(self, segment: Segment) -> bool:
        """Writes a segment to disk. False if the cap or the disk leaves no room for it."""
        size = len(segment.parquet())
        if sum(file.size for file in self._files) + size > self.budget.spill:
            return False
        try:
            disk = shutil.disk_usage(self.budget.folder)
            if disk.free - size <= min(_DISK_RESERVE, disk.total // 20):
                return False
            segment.spill(self._file())
        except OSError:
            self._close_unused_files()
            return False
        return True

    def _file(self) -> SpillFile:
        if not self._files or self._files[-1].size >= self.budget.spill // _FILES_PER_CAP:
            self._files.append(SpillFile(self.budget.folder))
        return self._files[-1]

    def _drop_oldest(self, log: Span | None) -> None:
        """Drops a whole spill file or one segment. It goes by time, since a live log is read before its rotations."""

        def last_time(segments: list[Segment]) -> int:
            return max((span.last for segment in segments if (span := segment.ends.span(log))), default=0)

        sealed = self._sealed
        in_files = ([segment for segment in sealed if segment.spilled_to is file] for file in self._files)
        going = min([*in_files, *([segment] for segment in sealed if not segment.spilled_to)], key=last_time)
        self._drop(going, min(last_time(going), log.last if log else 0))

    def _drop(self, going: list[Segment], last_time: int) -> None:
        self.whole_after = max(self.whole_after or 0, last_time)
        self.dropped += [segment.end_row for segment in going]
        self.segments = [segment for segment in self.segments if segment not in going]
        self._close_unused_files()

    def _close_unused_files(self) -> None:
        self._files = [file for file in self._files if any(kept.spilled_to is file for kept in self.segments)]
