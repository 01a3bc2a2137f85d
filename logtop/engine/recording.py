"""Reading with a store: what it holds comes first, and whatever the logs have beyond that is added to it."""

import random
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from itertools import filterfalse, takewhile
from threading import Thread

from aggregators.columns.dictionaries import Dictionaries
from aggregators.columns.fields import FIELDS
from aggregators.columns.moments import Moment
from aggregators.columns.rows import Rows
from aggregators.query.query import Lines
from aggregators.query.selection import Selection
from logtop.client.display import plural
from logtop.client.notices import Notice, Topic, about, outages, warnings
from logtop.duplicates.counted import Lookup, Range
from logtop.duplicates.filter import DuplicateFilter
from logtop.engine.inputs import Inputs, is_pipe
from logtop.engine.intake import Intake
from logtop.engine.options import Options
from logtop.engine.plan import Plan, SelectedBatch
from logtop.engine.stats import IngestStats
from logtop.engine.store_snapshot import StoreSnapshot
from logtop.engine.summary import Summary
from logtop.errors import InputError, TemporaryError, explained
from logtop.formats.detection.sample import Hints
from logtop.formats.reader import REQUESTS
from logtop.parse.batches import RecordBatch
from logtop.parse.pipeline import WORKERS
from logtop.sources.blocks import Origin
from logtop.sources.feed import Feed, FeedStatus
from logtop.store.columns import StoredRows, stays_text
from logtop.store.parts import Part
from logtop.store.recorder import Recorder
from logtop.store.store import Store

#: Filling begins new dictionaries after so many requests, so that its memory is bounded.
_ROWS_PER_DICTIONARIES = 4_000_000
_TAKEOVER_SECONDS = 1.0
#: While the store cannot be written to: the seconds between tries, and the bytes that may wait in memory.
_RETRY_SECONDS, _MOST_UNSAVED = 2.0, 256 << 20
#: Meanwhile the waiting rows are packed into parts after every so many tries.
_TRIES_PER_PART = 30
_ON_THE_FIRST_SCREEN = frozenset(filterfalse(stays_text, FIELDS)) - {"file"}


class Recording(Intake):
    """An intake that adds its batches to a store. Those of the `earlier` parts come out too, the latest first.

    The parts that a `summary` covers do not: they are its `head_start`. Unless it `is_one_off`, it goes on reading
    while the store's disk is full, and saves it all once there is room.
    """

    def __init__(
        self,
        feed: Feed,
        plan: Plan,
        pool: Executor,
        recorder: Recorder,
        earlier: StoreSnapshot | None = None,
        summary: Summary | None = None,
        *,
        is_one_off: bool = False,
    ) -> None:
        plan = replace(plan, is_stored=True)
        super().__init__(feed, earlier.settle(plan) if earlier else plan, pool, REQUESTS)
        self._is_settled = bool(earlier and earlier.parts)
        self.recorder, self._earlier, self._summary = recorder, earlier, summary
        covered = {part.name for part in summary.parts} if summary else ()
        self._unrecalled = [part for part in (earlier.parts if earlier else ()) if part.name not in covered]
        self._recalling: deque[Future[tuple[RecordBatch, SelectedBatch]]] = deque()
        self._recalled_size, self._size = 0, sum(part.size for part in self._unrecalled)
        self._rejected_earlier = recorder.writer.facts.rejected if earlier and not summary else 0
        self.duplicates = DuplicateFilter(recorder.rows_between, recorder.ranges, recorder.writer.facts.copies)
        self.duplicates.removed = recorder.pruned_for
        #: False in a watch that cannot write to the store. Its rows are then the engine's alone.
        self.is_recording = recorder.writer.store.is_ours_to_write or not earlier
        self._is_one_off = is_one_off
        #: Why saving fails just now, when to try again, and how often that has been done.
        self._outage: list[Notice] = []
        self._retry_at, self._tries = 0.0, 0
        #: What must be said of the store itself. Another thread may replace it.
        self.remarks: Sequence[Notice] = ()

    @property
    def status(self) -> FeedStatus:
        status = self.feed.status()
        backlog = status.backlog + self._size - self._recalled_size + len(self._recalling)
        return replace(status, backlog=backlog, consumed=status.consumed + self._recalled_size)

    @property
    def notices(self) -> list[Notice]:
        return [*self.remarks, *self._outage, *super().notices, *self.recorder.notices]

    def compare_with(self, lookup: Lookup, removed: Callable[[Origin], Range | None]) -> None:
        if not self.is_recording:
            super().compare_with(lookup, lambda origin: removed(origin) or self.recorder.pruned_for(origin))

    def head_start(self, dictionaries: Dictionaries) -> tuple[Summary, Iterator[Rows]] | None:
        summary, earlier, self._summary = self._summary, self._earlier, None
        if not summary or not earlier:
            return None
        summary = replace(summary, rejected=self.recorder.writer.facts.rejected)
        return summary, (earlier.rows(part, dictionaries) for part in summary.parts)

    def step(
        self, dictionaries: Dictionaries, horizon: int | None = None
    ) -> Iterator[tuple[RecordBatch, SelectedBatch]]:
        dictionaries.own_sites = self.plan.options.sites or ()
        if horizon and not self._recalled_size:  # a part that must be cut takes longest, so it is begun first
            self._unrecalled.sort(key=lambda part: (part.first or 0) < horizon <= (part.last or 0))
        while self._unrecalled and len(self._recalling) <= WORKERS and self._earlier:
            self._recalled_size += (part := self._unrecalled.pop()).size
            self._recalling.append(self.pool.submit(self._recall, self._earlier, part, dictionaries, horizon))
        yield from self._recalled(max(1, len(list(takewhile(Future.done, self._recalling)))))
        if not self.is_recording and (self._unrecalled or self._recalling):
            return  # new lines are compared with the engine's rows, so those must all be there first
        try:
            yield from self._added(super().step(dictionaries, horizon))
        except InputError:
            yield from self.save()  # the lines that a pipe gave before it failed cannot be read again
            raise
        if not (is_behind := self.feed.status().backlog > 0):
            self.recorder.release_parts()
        if self._outage:
            is_due = time.monotonic() >= self._retry_at or self.recorder.is_full
        else:
            is_due = self._has_new_log or self.recorder.is_due(is_behind=is_behind)
        if is_due:
            yield from self._save_or_wait()

    def drain(self) -> Iterator[tuple[RecordBatch, SelectedBatch]]:
        yield from self._recalled(len(self._recalling))
        yield from self._added(super().drain())

    def save(self) -> Iterator[tuple[RecordBatch, SelectedBatch]]:
        yield from self._added(super().drain())
        if self._outage:
            self.recorder.writer.recover()
        self._seal()
        self.recorder.save()
        if not self.feed.status().backlog:
            self.recorder.keep_to_retention()
        self._outage = []

    @property
    def _has_new_log(self) -> bool:
        """Its start is saved before its rows: after a failure, its rotations must not pass for history."""
        return self.recorder.tracker.began != self.recorder.writer.facts.began

    def _seal(self) -> None:
        status = self.feed.status()
        if status.ended and not about(self.notices, Topic.FAILURE):
            self.recorder.tracker.close_immutable_files()
        self.recorder.seal(status.notices, self.duplicates.copies)

    def _save_or_wait(self) -> Iterator[tuple[RecordBatch, SelectedBatch]]:
        try:
            if self._outage:  # first what failed, so that each try does not leave another small part
                yield from self._added(super().drain())
                self._tries += 1
                if self.recorder.is_full or self._tries % _TRIES_PER_PART == 0:
                    self._seal()
                self.recorder.writer.recover()
            if self._outage or self._has_new_log:
                self.recorder.save()
            yield from self.save()
        except TemporaryError as error:
            if self._is_one_off or sum(part.size for part in self.recorder.writer.unsaved) > _MOST_UNSAVED:
                raise
            path, cause = self.recorder.writer.store.path, str(error).partition(". ")[0].rpartition(": ")[2]
            self._outage = self._outage or outages([f"{path}: new requests cannot be saved ({cause}); trying again"])
            self._retry_at = time.monotonic() + _RETRY_SECONDS

    def _added(
        self, batches: Iterator[tuple[RecordBatch, SelectedBatch]]
    ) -> Iterator[tuple[RecordBatch, SelectedBatch]]:
        for batch, selected in batches:
            if self.is_recording:
                self.recorder.add(batch)
            yield batch, selected

    def _recall(
        self, earlier: StoreSnapshot, part: Part, dictionaries: Dictionaries, horizon: int | None
    ) -> tuple[RecordBatch, SelectedBatch]:
        batch, selected = earlier.recall(part, self.plan, dictionaries, horizon)
        if horizon:
            is_unfiltered, selected = (
                selected.rows is batch.rows,
                selected.within(recent := Selection(since=Moment(horizon))),
            )
            batch.rows = selected.rows if is_unfiltered else recent.apply(batch.rows)
        # Here, and not on the service's one thread. In any order, or all workers would wait for one dictionary.
        is_a_file = isinstance(batch.rows, StoredRows) and batch.rows.file  # its other columns can be read later
        names = list(batch.rows.names & _ON_THE_FIRST_SCREEN if is_a_file else batch.rows.names)
        for name in random.sample(names, len(names)):
            batch.rows.stored(name)
        return batch, selected

    def _recalled(self, count: int) -> Iterator[tuple[RecordBatch, SelectedBatch]]:
        for _ in range(min(count, len(self._recalling))):
            batch, selected = self._recalling.popleft().result()
            rejected, self._rejected_earlier = Lines(rejected=self._rejected_earlier), 0
            yield batch, replace(selected, lines=selected.lines + rejected, is_recalled=True)
        if not self._recalling and not self._unrecalled:
            self.recorder.writer.store.stop_reading()


def open_store(path: str, paths: Sequence[str], retain: int | None) -> Recorder:
    """As its writer, if there is anything to change and nobody else is at it. Raises InputError."""
    store = Store(path)
    if not paths and not store.exists:
        raise InputError(
            f"{path}: there is no store here. Give a log to begin one, as in: logtop batch LOG --store DIR"
        )
    contents = store.begin_writing() if paths or retain else None
    if not contents and any(map(is_pipe, paths)):
        raise InputError(f"{path}: {why_not_written(store)}, so piped lines cannot be stored. None was read.")
    recorder = Recorder(store, contents or store.read(), retain)
    recorder.keep_to_retention()
    return recorder


def why_not_written(store: Store) -> str:
    return "another logtop is writing to it" if store.is_writable else "it can only be read"


def snapshot_of(recorder: Recorder, notices: Sequence[Notice] = (), stats: IngestStats | None = None) -> StoreSnapshot:
    """Their files stay readable until the folder's `stop_reading`."""
    writer = recorder.writer
    writer.store.start_reading()
    parts = sorted(writer.parts, key=lambda part: part.first or 0)
    return StoreSnapshot(writer.store.path, parts, stats or IngestStats(), notices)


def fill(
    recorder: Recorder,
    paths: Sequence[str],
    hints: Hints,
    on_read: Callable[[int, int], None],
    *,
    is_one_off: bool = True,
) -> StoreSnapshot:
    """Adds what the logs have beyond the store."""
    inputs = Inputs(paths, hints.encoding, None, tracker=recorder.tracker, is_one_off=is_one_off)
    with closing(inputs), ThreadPoolExecutor(WORKERS) as pool:
        recording = Recording(inputs.feed, Plan(Options(hints=hints)), pool, recorder, is_one_off=is_one_off)
        dictionaries, stats, has_ended, consumed, height = Dictionaries({}), IngestStats(), False, 0, 0
        while not has_ended:
            has_ended, lines = inputs.feed.status().ended, stats.lines
            for batch, selected in recording.step(dictionaries):
                stats.add(batch, selected)
            if stats.lines.read - height > _ROWS_PER_DICTIONARIES:
                dictionaries, height = Dictionaries({}), stats.lines.read
            status = inputs.feed.status()
            on_read(status.consumed - consumed, 0 if inputs.has_pipes else status.consumed + status.backlog)
            consumed = status.consumed
            if not status.ended:
                inputs.pace.wait(0.05, has_read=stats.lines != lines, is_behind=recording.is_busy)
        for batch, selected in recording.drain():
            stats.add(batch, selected)
        if inputs.follower:
            inputs.follower.conclude()
        deque(recording.save(), 0)
        recorder.keep_to_retention(is_due=True)
        notices = [
            *(each for each in recording.notices if each.topic is not Topic.ENDED),
            *recorder.tracker.waiting_lines,
            *warnings([f"--retain removed {plural(recorder.pruned, 'request')}"] if recorder.pruned else []),
        ]
    rejected = Lines(rejected=recorder.writer.facts.rejected)
    return snapshot_of(
        recorder,
        notices,
        IngestStats(rejected, first_rejects=stats.first_rejects, unread=stats.unread, mended=stats.mended),
    )


def take_over_when_free(recording: Recording, paths: Sequence[str], retain: int | None) -> None:
    """A service that starts during a nightly run must not go on for months without storing anything."""
    store = Store(recording.recorder.writer.store.path)
    recording.remarks = warnings([f"{store.path}: {why_not_written(store)}, so this watch is not adding to it"])

    def wait_and_fill() -> None:
        try:
            while not (contents := store.begin_writing()):
                time.sleep(_TAKEOVER_SECONDS)
            recording.remarks = ()
            hints = recording.plan.options.hints
            fill(Recorder(store, contents, retain), paths, hints, lambda *_: None, is_one_off=False)
        except Exception as error:
            recording.remarks = [Notice(Topic.FAILURE, str(explained(error)))]
            store.close()

    Thread(target=wait_and_fill, daemon=True).start()
