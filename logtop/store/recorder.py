"""Adds batches to a store. Rows, and the positions that they reach in the logs, are saved in one step."""

import re
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache

import polars as pl

from aggregators.columns.dictionaries import Dictionaries
from aggregators.columns.fields import NO_TIME
from aggregators.columns.moments import Moment
from aggregators.columns.rows import Rows
from logtop.client.notices import Notice, Topic, about
from logtop.duplicates.counted import Range
from logtop.errors import InputError
from logtop.formats.base import Format
from logtop.parse.batches import RecordBatch, StoredFormat
from logtop.sources.blocks import Origin, Provenance
from logtop.sources.follow.tracker import CheckpointTracker
from logtop.sources.locking import TRACKING
from logtop.store.annotations import Annotations
from logtop.store.columns import StoredRows, as_frame, shape_of
from logtop.store.manifest import Contents, Gap, new_id
from logtop.store.parts import Part, latest_offset
from logtop.store.store import Store
from logtop.store.writer import LARGE_HEIGHT, StoreWriter

_FULL_HEIGHT, _FULL_TEXT = 1_000_000, 256 << 20
#: A line longer than this is nearly all one value, which is copied several times on its way into a file.
_LONG_LINE = 4096
#: Seconds that rows may wait to be saved. Those of a file can be read again, but those of a pipe cannot.
_FILE_WAIT, _PIPE_WAIT = 1.0, 0.5
#: --retain removes requests in about this many steps per span, and at least hourly.
_RETAINING_STEPS = 24
#: The next lines of a duplicate log are mostly compared with the same few parts as the last ones were.
_PARTS_KEPT_OPEN = 4


@dataclass
class _Group:
    """Unsaved rows that can go in one file, because they have the same shape and the same dictionaries."""

    rows: list[Rows] = field(default_factory=list)
    fields: set[str] = field(default_factory=set)
    formats: dict[StoredFormat, None] = field(default_factory=dict)

    def parts(self) -> Iterator[Part]:
        days = as_frame(Rows.concat(self.rows)).with_columns(_day=pl.col("time").dt.date())
        is_one_day = not days["_day"].has_nulls() and days["_day"].min() == days["_day"].max()
        for frame in [days.drop("_day")] if is_one_day else days.partition_by("_day", include_key=False):
            yield Part.of(frame, frozenset(self.fields), tuple(self.formats), is_normalized=True)


class Recorder:
    """Collects record batches, and saves them to a store together with their checkpoints.

    If another process is the store's writer, new parts are only held in memory. `retain` is in seconds. Its methods
    raise InputError, and only one thread may call them.
    """

    def __init__(
        self, store: Store, contents: Contents, retain: int | None = None, now: Callable[[], float] = time.time
    ) -> None:
        self.writer = StoreWriter(store, contents.parts, contents.facts)
        self.tracker = CheckpointTracker(contents.checkpoints, contents.facts.began, is_stored=True)
        self.tombstones = contents.tombstones
        #: How many requests this run has removed.
        self.pruned = 0
        self._retain, self._now = retain, now
        self._earlier_gaps = {(gap.file, gap.reason) for gap in contents.facts.gaps}
        self._earlier_losses = {each.gap for each in self.tracker.lost}
        self._own_gaps: dict[Notice, Gap] = {}
        self._groups: defaultdict[tuple[Dictionaries, frozenset[str]], _Group] = defaultdict(_Group)
        self._offsets: dict[str, int] = {}
        self._height = self._text = self._rejected = 0
        self._has_piped_lines = False
        self._saved_at, self._retained_at = now(), float("-inf")
        self._rows_of = lru_cache(_PARTS_KEPT_OPEN)(self._open)

    @property
    @TRACKING
    def notices(self) -> list[Notice]:
        """The gaps that the store has on record, as notices for the user."""
        stored = (Notice(Topic.GAP, gap.reason, gap.file) for gap in self.writer.facts.gaps)
        return [*stored, *(each.gap for each in self.tracker.lost if each.gap in self._earlier_losses)]

    @property
    def ranges(self) -> list[Range]:
        """The first and the last time of each part."""
        return [(part.first or NO_TIME, part.last or NO_TIME) for part in self.writer.parts]

    @property
    def is_full(self) -> bool:
        """Whether as many rows are waiting as should be saved at once."""
        most_text = _FULL_TEXT if self._text < _LONG_LINE * self._height else _FULL_TEXT // 4
        if self._height < LARGE_HEIGHT <= 2 * self._height * most_text // max(self._text, 1):
            most_text *= 2  # a little more makes a file that need not be merged with another
        return self._height >= _FULL_HEIGHT or self._text >= most_text

    def horizon(self) -> float | None:
        """Gives the Unix time before which --retain would remove any request, if that is known yet."""
        end = self.writer.end(int(self._now())) if self._retain else None
        return end - self._retain if end and self._retain else None

    def rows_between(self, first: int, last: int) -> Iterator[Rows]:
        """Yields sets of rows, saved or not, that include every request between these times."""
        for part, (begins, ends) in zip(self.writer.parts, self.ranges, strict=True):
            if begins <= last and ends >= first:
                yield self._rows_of(part)
        yield from (rows for group in self._groups.values() for rows in group.rows)

    def pruned_for(self, origin: Origin) -> Range | None:
        """Gives the times that have been pruned, whose requests must not be stored again from this origin."""
        first, last = self.writer.facts.pruned or (0, -1)
        if origin.provenance in (Provenance.REPLACEMENT, Provenance.REREAD) and self.writer.facts.maybe_pruned_before:
            first, last = 0, max(last, self.writer.facts.maybe_pruned_before - 1)
        # A log that goes on may have more requests in the second that was pruned last.
        return (first, last - (origin.provenance is Provenance.CONTINUED)) if first <= last else None

    def add(self, batch: RecordBatch) -> None:
        """Adds a batch to the rows that wait to be saved."""
        for format, (rows, fields) in zip(batch.formats, batch.by_format, strict=True):
            if rows.height:
                group = self._groups[rows.dictionaries, shape_of(rows.names)]
                group.rows.append(Rows(rows.dictionaries, rows.height, rows.names, rows.stored))
                group.fields |= fields
                group.formats[_stored(format)] = None
        self._offsets |= {
            each.checkpoint: at.offset for each, at in batch.positions.items() if each.checkpoint and at.offset
        }
        self._has_piped_lines |= any(origin.is_pipe for origin in batch.positions)
        self._height += batch.rows.height
        self._text += sum(len(outcome.chunk.block.data) for outcome in batch.chunks)
        self._rejected += batch.rejected

    def is_due(self, *, is_behind: bool) -> bool:
        """Whether it is time to save. While reading `is_behind`, rows from files wait until there are enough."""
        if self.is_full:
            return True
        waited = abs(self._now() - self._saved_at)
        return waited >= _PIPE_WAIT if self._has_piped_lines else waited >= _FILE_WAIT and not is_behind

    def seal(self, notices: Iterable[Notice], copies: tuple[tuple[str, str], ...]) -> None:
        """Turns the waiting rows into parts, ready for `save`. Every batch that was read must have been added.

        The gaps among the inputs' `notices` are recorded with them.
        """
        writer = self.writer
        writer.parts = [*writer.parts, *(part for group in self._groups.values() for part in group.parts())]
        with TRACKING:
            self.tracker.advance(self._offsets)
            rejected = writer.facts.rejected + self._rejected
            writer.facts = replace(writer.facts, rejected=rejected, gaps=self._gaps(notices), copies=copies)
        self._groups.clear()
        self._offsets, self._height, self._text, self._rejected, self._has_piped_lines = {}, 0, 0, 0, False
        self._saved_at = self._now()

    @TRACKING
    def save(self) -> None:
        """Commits the sealed parts and their checkpoints, if this process is the store's writer."""
        writer, checkpoints = self.writer, self.tracker.unsaved()
        writer.facts = replace(writer.facts, began=dict(self.tracker.began), id=writer.facts.id or new_id())
        if not writer.store.is_ours_to_write:
            return
        parts = writer.save(checkpoints)
        self.tracker.note_saved()
        writer.store.sweep()
        if parts:
            writer.merge_small_parts({part.day for part in parts})

    def release_parts(self) -> None:
        """Frees the parts that `rows_between` opened."""
        self._rows_of.cache_clear()

    def keep_to_retention(self, *, is_due: bool = False) -> None:
        """Prunes the requests that are too old for --retain. Without `is_due`, it does so only now and then."""
        if not self._retain or not self.writer.store.is_ours_to_write or not self.writer.parts:
            return
        if is_due or self._now() - self._retained_at >= min(3600, self._retain / _RETAINING_STEPS):
            self._retained_at = self._now()
            if end := self.writer.end(int(self._now())):
                self.prune(until := Moment(end - self._retain))
                with suppress(InputError):  # whoever reads them tells what is wrong, and the requests must go on
                    self.prune_annotations(until)

    def prune(self, until: Moment) -> None:
        """Removes the stored requests from before a moment. No rows may be waiting to be saved."""
        self.pruned += self.writer.prune(until)
        with TRACKING:
            self.tracker.forget_losses(until.utc(0))
        self.save()

    def prune_annotations(self, until: Moment) -> None:
        """Removes the stored messages and marks from before a moment."""
        with closing(Annotations(self.writer.store.path)) as annotations:
            annotations.prune(until, latest_offset(self.writer.parts))

    def _open(self, part: Part) -> Rows:
        return StoredRows.in_file(Dictionaries({}), part.height, part.columns, part.read(self.writer.store.path))

    def _gaps(self, notices: Iterable[Notice]) -> tuple[Gap, ...]:
        """Gives the gaps to store. A follower may withdraw a gap, so those of this run are replaced each time."""
        earlier = (gap for gap in self.writer.facts.gaps if (gap.file, gap.reason) in self._earlier_gaps)
        earlier = (gap for gap in earlier if not self.tracker.has_read_object(gap.file))
        in_checkpoints = {each.gap for each in self.tracker.lost}
        self._own_gaps = {
            each: self._own_gaps.get(each) or Gap(each.file, each.text, int(self._now()))
            for each in about(notices, Topic.GAP)
            if (each.file, each.text) not in self._earlier_gaps and each not in in_checkpoints
        }
        return (*earlier, *self._own_gaps.values())


def _stored(format: Format) -> StoredFormat:
    """Gives what is stored of a format. The examples in its doubts are log text, and are left out."""
    doubts = tuple(re.sub(r" ?\(as in .*\)", "", doubt) for doubt in format.explanation.doubts)
    return StoredFormat(format.name, format.main, doubts, format.is_proxied)
