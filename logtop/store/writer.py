"""Makes the changes to a store: saving new parts, merging small files, and removing old requests."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
import polars as pl

from aggregators.columns.moments import Moment
from aggregators.columns.timestamps import DAY
from aggregators.measures.spans import MOST_OUTLIERS, ONE_OUTLIER_IN
from logtop.duplicates.tombstones import Tombstones
from logtop.sources.checkpoints import Checkpoint
from logtop.store import summary_files
from logtop.store.columns import shape_of
from logtop.store.manifest import Facts
from logtop.store.parts import Part
from logtop.store.store import Store

#: A file with this many requests, bytes on disk or bytes in memory is merged no further.
LARGE_HEIGHT, _LARGE_SIZE, _LARGE_UNPACKED = 1 << 19, 16 << 20, 128 << 20
_FILES_PER_MERGE = 8


def is_large(part: Part) -> bool:
    """Tells whether a part is too large to be merged with others."""
    return part.height >= LARGE_HEIGHT or part.size >= _LARGE_SIZE or part.unpacked_size >= _LARGE_UNPACKED


def lasting_parts(parts: Sequence[Part]) -> list[Part]:
    """Picks the parts that are unlikely to be merged: the large ones, and the only small one of a past day."""
    last_day = max((part.day or "" for part in parts), default="")
    small = Counter((part.day, shape_of(part.columns)) for part in parts if not is_large(part))
    return [
        part
        for part in parts
        if is_large(part) or ((part.day or last_day) < last_day and small[part.day, shape_of(part.columns)] == 1)
    ]


class StoreWriter:
    """Changes a store, and keeps its own list of the parts and facts in step with the manifest."""

    def __init__(self, store: Store, parts: Iterable[Part], facts: Facts) -> None:
        #: Some of these may not be saved yet. Such a part has its `data`.
        self.store, self.parts, self.facts = store, list(parts), facts
        self._saved_facts = facts

    @property
    def unsaved(self) -> list[Part]:
        """The parts that are still only in memory."""
        return [part for part in self.parts if part.data is not None]

    def save(self, checkpoints: Sequence[Checkpoint]) -> list[Part]:
        """Saves the unsaved parts and facts, together with the checkpoints that they reach. Gives those parts."""
        if (parts := self.unsaved) or checkpoints or self.facts != self._saved_facts:
            self.swap([], parts, checkpoints)
        return parts

    def recover(self) -> None:
        """Finds out from the manifest how far a failed change got. Parts that it did not save stay unsaved."""
        contents = self.store.recover()
        saved = {part.name for part in contents.parts}
        self.parts = [*contents.parts, *(part for part in self.unsaved if part.name not in saved)]
        self._saved_facts = contents.facts

    def merge_small_parts(self, busy_days: set[str | None]) -> None:
        """Merges each day's small files. On `busy_days` only those of like size merge, to limit rewriting."""
        while group := next(self._mergeable(busy_days), None):
            frame = pl.concat([part.frame(self.store.path) for part in group], how="diagonal")
            self.swap(group, [Part.joining(frame, group)])

    def prune(self, until: Moment, *, is_dry_run: bool = False) -> int:
        """Removes the requests from before a moment, and gives their number. Those with no time stay."""
        slack = DAY if until.is_local else 0
        removed, kept, times = [], [], list(self.facts.pruned or ())
        for part in self.parts:
            if part.last is not None and part.last < until.utc(0) - slack:
                removed.append(part)
                times += [part.first or 0, part.last]
            elif part.first is not None and part.first < until.utc(0) + slack:
                frame = part.frame(self.store.path)
                seconds = frame["time"].dt.epoch("s").to_numpy()
                if not (stays := seconds >= until.utc(frame["clock"].to_numpy().astype(np.int64))).all():
                    removed.append(part)
                    times += [int(seconds[~stays].min()), int(seconds[~stays].max())]
                    kept += [Part.joining(frame.filter(stays), [part])] if stays.any() else []
        count = sum(part.height for part in removed) - sum(part.height for part in kept)
        if is_dry_run:
            return count
        gaps = tuple(gap for gap in self.facts.gaps if gap.noticed >= until.utc(0))
        self.facts = replace(self.facts, gaps=gaps, pruned=(min(times), max(times)) if times else None)
        if removed or self.facts != self._saved_facts:
            self.swap(removed, kept)
        if removed:
            summary_files.remove_all(self.store.path)
        return count

    def end(self, now: int) -> int | None:
        """Gives the time just after the last request, ignoring a few outliers that are over a day past the rest."""
        timed = sorted((part.last, part.first or 0, part.height) for part in self.parts if part.last is not None)
        allowance = min(MOST_OUTLIERS, max(1, sum(height for *_, height in timed) // ONE_OUTLIER_IN))
        end = timed[-1][0] if timed else None
        for (earlier, *_), (_, first, height) in reversed(list(pairwise(timed))):
            if (allowance := allowance - height) < 0:
                break
            end = earlier if first - earlier > DAY else end
        return None if end is None else min(now, end + 1)

    def _mergeable(self, busy_days: set[str | None]) -> Iterator[list[Part]]:
        groups: defaultdict[object, list[Part]] = defaultdict(list)
        for part in self.parts:
            if not is_large(part):
                tier = (part.height.bit_length() - 1) // 3 if part.day in busy_days else None
                groups[part.day, shape_of(part.columns), tier].append(part)
        for group in groups.values():
            if len(group) >= (_FILES_PER_MERGE if group[0].day in busy_days else 2):
                fitting = np.cumsum([part.height for part in group]) <= 2 * LARGE_HEIGHT
                fitting &= np.cumsum([part.unpacked_size for part in group]) <= 2 * _LARGE_UNPACKED
                yield group[: int(fitting.sum())]

    def swap(
        self,
        old: Sequence[Part],
        new: Iterable[Part],
        checkpoints: Sequence[Checkpoint] = (),
        tombstones: Sequence[Tombstones] = (),
    ) -> None:
        """Replaces some parts with others, and saves the facts and the rest with them, in one step."""
        staged = list(map(self.store.stage, new))
        self.store.apply(staged, old, checkpoints, self.facts, tombstones)
        names = {part.name for part in (*old, *staged)}
        self.parts, self._saved_facts = [*(part for part in self.parts if part.name not in names), *staged], self.facts
