"""When the rows that a read loop adds to a store are saved, and what happens while its disk is full."""

import time

from logtop.client.notices import Notice, outages
from logtop.duplicates.filter import DuplicateFilter
from logtop.errors import TemporaryError
from logtop.sources.feed import FeedStatus
from logtop.sources.locking import TRACKING
from logtop.store.recorder import Recorder

#: While the store cannot be written to: the seconds between tries, and the bytes that may wait in memory.
_RETRY_SECONDS, _MOST_UNSAVED = 2.0, 256 << 20
#: Meanwhile the waiting rows are packed into parts after every so many tries.
_TRIES_PER_PART = 30


class Recording:
    """Saves a recorder's rows from time to time. Before each save, it must have been given all that was read.

    Unless it `is_one_off`, it holds rows in memory while the disk is full, and saves them once there is room.
    """

    def __init__(self, recorder: Recorder, *, is_one_off: bool = False) -> None:
        self.recorder, self._is_one_off = recorder, is_one_off
        #: Takes out of new text the requests that the store has, or that were pruned or erased from it.
        self.duplicates = DuplicateFilter(recorder.rows_between, recorder.ranges, recorder.writer.facts.copies)
        self.duplicates.removed, self.duplicates.tombstones = recorder.pruned_for, recorder.tombstones
        with TRACKING:
            self.duplicates.replays.last = recorder.tracker.streams
        #: Why saving fails just now, when to try again, and how often that has been done.
        self._outage: list[Notice] = []
        self._retry_at, self._tries = 0.0, 0

    @property
    def notices(self) -> list[Notice]:
        """The store's gaps, and any trouble in saving."""
        return [*self._outage, *self.recorder.notices]

    def is_due(self, *, is_behind: bool) -> bool:
        """Whether it is time to save. `is_behind` says that more text is waiting to be read."""
        if not is_behind:
            self.recorder.release_parts()
        if self._outage:
            return time.monotonic() >= self._retry_at or self.recorder.is_full
        return self._has_new_log or self.recorder.is_due(is_behind=is_behind)

    def save(self, status: FeedStatus) -> None:
        """Saves all waiting rows, given how the feed stands. Raises InputError."""
        if self._outage:
            self.recorder.writer.recover()
        self._seal(status)
        self.recorder.save()
        if not status.is_behind:
            self.recorder.keep_to_retention()
        self._outage = []

    def save_or_wait(self, status: FeedStatus) -> None:
        """Saves too, but if the disk is full, notes that and leaves the rows for a later try."""
        try:
            if self._outage:  # first what failed, so that each try does not leave another small part
                self._tries += 1
                if self.recorder.is_full or self._tries % _TRIES_PER_PART == 0:
                    self._seal(status)
                self.recorder.writer.recover()
            if self._outage or self._has_new_log:
                self.recorder.save()
            self.save(status)
        except TemporaryError as error:
            if self._is_one_off or sum(part.size for part in self.recorder.writer.unsaved) > _MOST_UNSAVED:
                raise
            path, cause = self.recorder.writer.store.path, str(error).partition(". ")[0].rpartition(": ")[2]
            self._outage = self._outage or outages([f"{path}: new requests cannot be saved ({cause}); trying again"])
            self._retry_at = time.monotonic() + _RETRY_SECONDS

    @property
    def _has_new_log(self) -> bool:
        """A new log's start is saved before its rows: after a failure, its rotations must not pass for history."""
        return self.recorder.tracker.began != self.recorder.writer.facts.began

    def _seal(self, status: FeedStatus) -> None:
        with TRACKING:
            for (name, source), last in self.duplicates.replays.last.items():
                self.recorder.tracker.note_stream(name, source, last)
        self.recorder.seal([*status.notices, *self.duplicates.replays.notices], self.duplicates.copies)
