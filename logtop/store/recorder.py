"""Adds commits to a store. Rows, and the positions that they reach in the logs, are saved in one step."""

import re
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace

import polars as pl

from aggregators.moments import Moment
from aggregators.rows import Rows
from aggregators.vocabulary import Vocabulary
from logtop.client.notices import Notice, Topic, about
from logtop.ingest.commits import Commit, StoredFormat
from logtop.ingest.formats.base import Format
from logtop.ingest.sources.journal import Journal
from logtop.store.columns import as_frame, shape_of
from logtop.store.folder import Folder
from logtop.store.manifest import Contents, Gap
from logtop.store.parts import Part
from logtop.store.upkeep import Shelf

_FULL_HEIGHT, _FULL_TEXT = 1_000_000, 256 << 20
#: Seconds that rows may wait to be saved. Those of a file can be read again, but those of a pipe cannot.
_FILE_WAIT, _PIPE_WAIT = 1.0, 0.5
#: --retain removes requests in about this many steps per span, and at least hourly.
_RETAINING_STEPS = 24


@dataclass
class _Batch:
    """Rows of one shape and one vocabulary that wait to be saved."""

    rows: list[Rows] = field(default_factory=list)
    fields: set[str] = field(default_factory=set)
    formats: dict[StoredFormat, None] = field(default_factory=dict)

    def parts(self) -> Iterator[Part]:
        days = as_frame(Rows.concat(self.rows)).with_columns(_day=pl.col("time").dt.date())
        is_one_day = not days["_day"].has_nulls() and days["_day"].min() == days["_day"].max()
        for frame in [days.drop("_day")] if is_one_day else days.partition_by("_day", include_key=False):
            yield Part.of(frame, frozenset(self.fields), tuple(self.formats))


class Recorder:
    """If the folder is not this process's to write to, new parts are only held in memory. For one thread.

    `retain` is in seconds. Its methods raise InputError.
    """

    def __init__(
        self, folder: Folder, contents: Contents, retain: int | None = None, now: Callable[[], float] = time.time
    ) -> None:
        self.shelf = Shelf(folder, contents.parts, contents.facts)
        self.journal = Journal(contents.bookmarks, contents.facts.began)
        #: How many requests this run has removed.
        self.pruned = 0
        self._retain, self._now = retain, now
        self._earlier_gaps = {(gap.file, gap.reason) for gap in contents.facts.gaps}
        self._own_gaps: dict[Notice, Gap] = {}
        self._batches: defaultdict[tuple[Vocabulary, frozenset[str]], _Batch] = defaultdict(_Batch)
        self._offsets: dict[str, int] = {}
        self._height = self._text = self._rejected = 0
        self._has_piped_lines = False
        self._saved_at, self._retained_at = now(), float("-inf")

    @property
    def notices(self) -> list[Notice]:
        stored = (Notice(Topic.GAP, gap.reason, gap.file) for gap in self.shelf.facts.gaps)
        return [*stored, *self.journal.notices]

    def add(self, commit: Commit) -> None:
        for format, (rows, fields) in zip(commit.formats, commit.by_format, strict=True):
            if rows.height:
                batch = self._batches[rows.vocabulary, shape_of(rows.names)]
                batch.rows.append(Rows(rows.vocabulary, rows.height, rows.names, rows.stored))
                batch.fields |= fields
                batch.formats[_stored(format)] = None
        self._offsets |= {origin.bookmark: at.offset for origin, at in commit.positions.items() if origin.bookmark}
        self._has_piped_lines |= any(origin.is_pipe for origin in commit.positions)
        self._height += commit.rows.height
        self._text += sum(len(outcome.piece.block.data) for outcome in commit.pieces)
        self._rejected += commit.rejected

    def is_due(self, *, is_behind: bool) -> bool:
        if self._height >= _FULL_HEIGHT or self._text >= _FULL_TEXT:
            return True
        waited = abs(self._now() - self._saved_at)
        return waited >= _PIPE_WAIT if self._has_piped_lines else waited >= _FILE_WAIT and not is_behind

    def save(self, notices: Iterable[Notice] = ()) -> None:
        """Every commit of what has been read must have been added. `notices` are the inputs', with their gaps."""
        shelf, folder, journal = self.shelf, self.shelf.folder, self.journal
        parts = [part for batch in self._batches.values() for part in batch.parts()]
        journal.advance(self._offsets)
        facts = replace(
            shelf.facts,
            rejected=shelf.facts.rejected + self._rejected,
            began=dict(journal.began),
            gaps=self._gaps(notices),
        )
        if folder.is_ours_to_write and ((bookmarks := journal.unsaved()) or parts or facts != shelf.facts):
            folder.commit(parts := list(map(folder.stage, parts)), (), bookmarks, facts)
        journal.note_saved()
        shelf.parts, shelf.facts = [*shelf.parts, *parts], facts
        self._batches.clear()
        self._offsets, self._height, self._text, self._rejected, self._has_piped_lines = {}, 0, 0, 0, False
        self._saved_at = self._now()
        if folder.is_ours_to_write:
            folder.sweep()
            if parts:
                shelf.merge_small_parts({part.day for part in parts})

    def keep_to_retention(self, *, is_due: bool = False) -> None:
        if not self._retain or not self.shelf.folder.is_ours_to_write or not self.shelf.parts:
            return
        if is_due or self._now() - self._retained_at >= min(3600, self._retain / _RETAINING_STEPS):
            self._retained_at = self._now()
            if end := self.shelf.end(int(self._now())):
                self.prune(Moment(end - self._retain))

    def prune(self, until: Moment) -> None:
        """Nothing may be waiting to be saved."""
        self.pruned += self.shelf.prune(until)
        self.journal.forget_losses(until.utc(0))
        self.save_bookmarks()

    def save_bookmarks(self) -> None:
        if bookmarks := self.journal.unsaved():
            self.shelf.folder.commit(bookmarks=bookmarks)
        self.journal.note_saved()

    def save_the_start(self) -> None:
        """At once, for a log that is new to the store: after a crash, its rotations must not pass for history."""
        if self.shelf.folder.is_ours_to_write and self.journal.began != self.shelf.facts.began:
            self.shelf.facts = replace(self.shelf.facts, began=dict(self.journal.began))
            self.shelf.folder.commit(facts=self.shelf.facts)

    def _gaps(self, notices: Iterable[Notice]) -> tuple[Gap, ...]:
        """A follower may withdraw a gap, so those of this run are replaced each time."""
        earlier = (gap for gap in self.shelf.facts.gaps if (gap.file, gap.reason) in self._earlier_gaps)
        self._own_gaps = {
            each: self._own_gaps.get(each) or Gap(each.file, each.text, int(self._now()))
            for each in about(notices, Topic.GAP)
            if (each.file, each.text) not in self._earlier_gaps
        }
        return (*earlier, *self._own_gaps.values())


def _stored(format: Format) -> StoredFormat:
    """Without the examples in its doubts, which are log text."""
    doubts = tuple(re.sub(r" ?\(as in .*\)", "", doubt) for doubt in format.explanation.doubts)
    return StoredFormat(format.name, format.main, doubts, format.is_proxied)
