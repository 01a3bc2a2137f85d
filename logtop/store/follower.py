"""Follows a store that another process is writing."""

import time
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

import polars as pl
from typing_extensions import override

from aggregators.columns.timestamps import DAY
from logtop.client.notices import Notice, Topic, outages, warnings
from logtop.errors import InputError
from logtop.sources.blocks import Block
from logtop.sources.feed import Feed, FeedStatus
from logtop.store.columns import shape_of
from logtop.store.parts import Part
from logtop.store.store import Store
from logtop.store.writer import is_large

_POLL_SECONDS = 0.25
#: A merge mixes new requests with old ones, which can be told apart only by the files that it has replaced. So the
#: small files of the last days, and those that come later, are kept in memory up to so many bytes.
_KEPT_DAYS, _MOST_KEPT = 3, 128 << 20


class StoreFollower(Feed):
    """Finds the requests that a store gains after these `parts`. It gives no text: they come from `take`."""

    def __init__(self, store: Store, parts: Iterable[Part], rejected: int) -> None:
        self._store, self._known, self._rejected = store, {part.name: part for part in parts}, rejected
        last = max((part.last or 0 for part in self._known.values()), default=0)
        recent = (each for each in self._known.values() if (each.last or last) > last - _KEPT_DAYS * DAY)
        self._kept = {part.name: self._loaded(part) for part in recent if not is_large(part)}
        self._version: object = None
        self._due, self._has_writer = 0.0, store.has_writer
        self._gaps: list[Notice] = []
        self._outage: list[Notice] = []
        self._has_missed = False

    @override
    def poll(self) -> list[Block]:
        return []

    @override
    def status(self) -> FeedStatus:
        missed = f"{self._store.path}: it has gained requests of older days, which show only after a restart"
        notices = (*self._gaps, *self._outage, *warnings([missed] * self._has_missed))
        return FeedStatus(notices=notices, is_live=self._has_writer, is_prompt=self._has_writer)

    @override
    def close(self) -> None:
        self._store.close()

    def take(self) -> tuple[list[Part], int]:
        """Returns the requests that are new since the last call, as parts in memory, and the newly rejected lines."""
        if time.monotonic() < self._due:
            return [], 0
        self._due, self._has_writer, self._outage = time.monotonic() + _POLL_SECONDS, self._store.has_writer, []
        try:
            if (version := self._store.version) == self._version:
                return [], 0
            contents = self._store.read(is_brief=True)
            added = [self._loaded(part) for part in contents.parts if part.name not in self._known]
        except InputError as error:
            self._outage = outages([str(error)])
            return [], 0
        parts = {part.name: part for part in contents.parts}
        new = self._gained(added, [part for name, part in self._known.items() if name not in parts])
        self._kept = {name: part for name, part in self._kept.items() if name in parts}
        self._kept |= {part.name: part for part in added if not is_large(part)}
        while sum(part.size for part in self._kept.values()) > _MOST_KEPT:
            del self._kept[next(iter(self._kept))]
        stored = (Notice(Topic.GAP, gap.reason, gap.file) for gap in contents.facts.gaps)
        self._gaps = [*stored, *(each.gap for each in contents.checkpoints if each.loss)]
        rejected, self._rejected = max(0, contents.facts.rejected - self._rejected), contents.facts.rejected
        self._known, self._version = parts, version
        return new, rejected

    def _loaded(self, part: Part) -> Part:
        return replace(part, data=part.read(self._store.path))

    def _gained(self, added: list[Part], removed: list[Part]) -> list[Part]:
        """The added parts, without the requests that were only moved there from the removed ones."""
        groups = defaultdict[object, tuple[list[Part], list[Part]]](lambda: ([], []))
        for side, parts in enumerate((added, removed)):
            for part in parts:
                groups[part.day, shape_of(part.columns)][side].append(part)
        gained = []
        for new, old in groups.values():
            if not new or not old:
                gained += new
            elif not all(part.name in self._kept for part in old):
                self._has_missed |= sum(part.height for part in new) > sum(part.height for part in old)
            elif len(frame := _surplus(new, [self._kept[part.name] for part in old])):
                gained.append(Part.joining(frame, new))
        return gained


def _surplus(new: list[Part], old: list[Part]) -> pl.DataFrame:
    """The rows of the new parts that the old ones lack, repeats included."""
    both = pl.concat([part.frame("") for part in old + new], how="diagonal")
    height, repeat = sum(part.height for part in old), pl.int_range(pl.len()).over(both.columns).alias(" repeat")
    before, after = both[:height].with_columns(repeat), both[height:].with_columns(repeat)
    return after.join(before, after.columns, "anti", nulls_equal=True, maintain_order="left").drop(" repeat")
