"""Counts the messages in error logs, and those among the lines of a container's stream."""

import os
import time
from collections.abc import Sequence
from contextlib import closing, suppress
from hashlib import blake2b, sha256
from threading import Lock, Thread
from weakref import WeakKeyDictionary

import polars as pl

from aggregators.columns.moments import Moment
from aggregators.columns.timestamps import DAY, HOUR
from logtop.client.notices import Notice, Topic, warnings
from logtop.engine.inputs import Inputs
from logtop.errors import InputError, explained
from logtop.formats.envelopes.opening import Envelope
from logtop.formats.error_lines import envelope_of, error_lines_in
from logtop.formats.text import lines_in
from logtop.formats.values.shapes import ERROR_LINE
from logtop.native.regexes import matches
from logtop.parse.batches import RecordBatch
from logtop.sources.blocks import Block, Origin
from logtop.sources.follow.tracker import CheckpointTracker
from logtop.sources.locations import Location
from logtop.sources.locking import TRACKING
from logtop.sources.naming import host_of
from logtop.store.annotations import HASH_SIZE, Annotations

#: Lines may be out of order by this many seconds.
_DISORDER = 2
#: A block of at least this many bytes is remembered, since parsing it again would take long.
_LARGE_BLOCK = 1 << 20
#: Zones differ by multiples of the first. A line is taken to be written within the second of its own time.
_ZONE_STEP, _LONGEST_DELAY = 900, 2
#: With no store, messages are kept as long as episodes are looked for.
_KEPT = 15 * DAY
_POLL_SECONDS = 0.5
_NOT_AN_ERROR_LOG = "{}: no line is from nginx's or Apache's error log"


class MessageCounter:
    """Adds the error lines that it is shown to some annotations. Any thread may call it."""

    def __init__(self, annotations: Annotations) -> None:
        self.annotations, self._lock = annotations, Lock()
        self._recent: WeakKeyDictionary[Origin, pl.DataFrame] = WeakKeyDictionary()
        self._pruned_at = time.monotonic()
        #: Why the last messages could not be recorded.
        self.trouble = ""

    def add_rejected(self, batch: RecordBatch) -> None:
        """Counts the error lines among those that a batch has rejected."""
        for outcome in batch.chunks:
            if (lines := outcome.rejected_lines) is not None and matches(lines, ERROR_LINE).any():
                self.add(outcome.chunk.block.origin, outcome.chunk.format.envelope.open(lines).lines)

    def add(self, origin: Origin, lines: pl.Series) -> int | None:
        """Counts the error lines among an origin's next lines. Returns the local time of the last, if there is one."""
        if (found := error_lines_in(lines)).is_empty():
            return None
        host, last, height = os.fsencode(host_of(origin.name)), found["time"][-1], len(found)
        with self._lock:
            # Equal lines are told apart by their order, which may go on from the origin's last lines.
            found = pl.concat([self._recent.get(origin, found.clear()), found])
            self._recent[origin] = found.filter((pl.col("time") - last).abs() <= _DISORDER)
            found = found.with_columns(pl.format("{} {}", pl.int_range(pl.len()).over("line"), "line").alias("line"))
            hashes: dict[tuple[int, str, str], list[bytes]] = {}
            for line, *message in (
                found.tail(height).select(pl.col("line").cast(pl.Binary), "time", "text", "level").iter_rows()
            ):
                hashes.setdefault(tuple(message), []).append(blake2b(host + line, digest_size=HASH_SIZE).digest())
            try:
                self.annotations.add_lines([(*message, b"".join(each)) for message, each in hashes.items()])
                self.trouble = ""
            except InputError as error:  # the requests matter more, and must still be counted
                self.trouble = str(error)
            if not self.annotations.is_writable and time.monotonic() > self._pruned_at + HOUR:
                self._pruned_at = time.monotonic()
                self.annotations.prune(Moment(min(last, int(time.time())) - _KEPT), 0)
        return int(last)


class ErrorLogs:
    """Reads some error logs into a counter: once to their ends, or as they grow. Raises UsageError or InputError.

    Each run reads them from the top, since the annotations count no line twice.
    """

    def __init__(
        self,
        locations: Sequence[Location],
        counter: MessageCounter,
        encoding: str,
        *,
        tail_lines: int | None = None,
        stdin: int = 0,
        is_one_off: bool = False,
    ) -> None:
        self._counter, self._annotations, self._is_one_off = counter, counter.annotations, is_one_off
        self._began = time.time_ns()
        # A file that was rotated since the last run may have lines that this run must not pass over as history.
        self._tracker = CheckpointTracker()
        with suppress(InputError):  # the counter tells of that
            self._tracker.began = self._annotations.fact("began", {})
        self._inputs = Inputs(locations, encoding, tail_lines, stdin, self._tracker, is_one_off=is_one_off)
        self._envelopes: WeakKeyDictionary[Origin, Envelope] = WeakKeyDictionary()
        #: By name, whether each file that has any lines has had an error line.
        self._is_recognised: dict[str, bool] = {}
        self._latest: tuple[int, str] | None = None
        #: What the user must be told. Anyone may read it.
        self.notices: list[Notice] = []

    @property
    def unrecognised(self) -> list[str]:
        """The files that have lines, none of which is an error line."""
        return [name for name, is_recognised in self._is_recognised.items() if not is_recognised]

    def read(self) -> None:
        """Reads to the end. Unless it is one off, only pipes have one."""
        with closing(self._inputs):
            has_ended = has_caught_up = False
            while not has_ended:
                has_ended, blocks = self._inputs.feed.status().ended, self._inputs.feed.poll()
                for block in blocks:
                    self._count(block)
                status = self._inputs.feed.status()
                if not status.backlog:
                    self._note_the_zone()
                    if not has_caught_up:
                        self._note_the_start()
                    has_caught_up = True
                self.notices = [
                    *map(self._as_told, status.notices),
                    *warnings(map(_NOT_AN_ERROR_LOG.format, self.unrecognised)),
                ]
                if not status.ended and not (blocks and status.backlog):
                    time.sleep(0.02 if status.backlog or self._is_one_off else _POLL_SECONDS)

    def start(self) -> None:
        """Reads on a thread of its own. A failure becomes a warning, since the requests can still be counted."""

        def run() -> None:
            try:
                self.read()
            except Exception as error:
                self.notices = warnings([f"error logs are no longer read: {explained(error)}"])

        Thread(target=run, name="error logs", daemon=True).start()

    def _as_told(self, notice: Notice) -> Notice:
        """A gap in an error log takes nothing from the requests, so it is only a warning."""
        if self._is_one_off and (notice.topic is Topic.FAILURE or notice.is_outage):
            return Notice(Topic.FAILURE, str(notice))
        return Notice(Topic.NOTE if notice.topic is Topic.ENDED else Topic.WARNING, str(notice))

    def _count(self, block: Block) -> None:
        origin = block.origin
        if not block.data.strip():
            return
        is_large = len(block.data) >= _LARGE_BLOCK and self._annotations.is_writable
        digest = sha256(os.fsencode(host_of(origin.name)) + block.data).digest() if is_large else b""
        with suppress(InputError):  # the counter tells of that
            if digest and self._annotations.has_block(digest):
                self._is_recognised[origin.name] = True
                return
        lines, last = lines_in(block).texts, None
        if (envelope := self._envelopes.get(origin)) is not None or (envelope := envelope_of(lines)) is not None:
            self._envelopes[origin] = envelope
            last = self._counter.add(origin, envelope.open(lines).lines)
        self._is_recognised[origin.name] = self._is_recognised.get(origin.name, False) or last is not None
        if digest and last is not None and not self._counter.trouble:
            with suppress(InputError):
                self._annotations.note_block(digest)
        if last is not None and (not self._latest or last >= self._latest[0]):
            self._latest = last, origin.name

    def _note_the_zone(self) -> None:
        """Learns the server's zone from the last line, which was written when its file last changed, or just now."""
        if not self._latest:
            return
        (local_time, name), self._latest = self._latest, None
        ahead = local_time - (os.stat(name).st_mtime if os.path.isfile(name) else time.time())
        utc_offset = round(ahead / _ZONE_STEP) * _ZONE_STEP
        is_sure = abs(ahead - utc_offset) <= _LONGEST_DELAY and abs(utc_offset) <= 14 * HOUR
        with suppress(InputError):  # the counter tells of that
            if is_sure and utc_offset != self._annotations.fact("utc_offset", None):
                self._annotations.set_fact("utc_offset", utc_offset)

    def _note_the_start(self) -> None:
        with TRACKING:
            logs = dict.fromkeys(self._tracker.began, self._began - HOUR * 10**9)  # another machine's clock may lag
        with suppress(InputError):
            self._annotations.set_fact("began", self._annotations.fact("began", {}) | logs)
