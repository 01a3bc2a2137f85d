"""The feed for files that never change once they are written: those in HDFS, and the objects in a bucket."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from typing_extensions import override

from logtop.client.notices import Notice, Topic, outages
from logtop.errors import InputError, TemporaryError
from logtop.sources.background import BackgroundFeed, BackOff
from logtop.sources.blocks import BLOCK_SIZE, Block, stream_blocks
from logtop.sources.codecs import decompress
from logtop.sources.dates import date_in
from logtop.sources.feed import FeedStatus
from logtop.sources.follow.fingerprint import Fingerprint
from logtop.sources.follow.tracker import CheckpointTracker
from logtop.sources.listing import list_inputs
from logtop.sources.locations import Location
from logtop.sources.locking import TRACKING
from logtop.sources.naming import SourceNames
from logtop.sources.paths import Input
from logtop.sources.pipe import ending_notice
from logtop.sources.prefetch import prefetched
from logtop.sources.schemes import source_of
from logtop.sources.source import ObjectStore

#: Listing costs money, so the pause after it grows with what it found. These are its fewest seconds, and the objects
#: that add one more: for a listing of the latest days, and for a full one.
_POLL_SECONDS, _POLL_OBJECTS = 5.0, 200
_FULL_SECONDS, _FULL_OBJECTS = 60.0, 20
_LONGEST_PAUSE = 60.0
_TOP = 1 << 14


class ImmutableFeed(BackgroundFeed):
    """Reads each file of one source once. Unless it `is_one_off`, it goes on looking for new objects in a bucket.

    Objects that are dated before the Unix time that `since` gives are not listed.
    """

    def __init__(
        self,
        locations: Sequence[Location],
        encoding: str,
        on_data: Callable[[], None],
        tracker: CheckpointTracker,
        names: SourceNames,
        since: Callable[[], float | None],
        *,
        is_one_off: bool,
    ) -> None:
        self._locations, self._encoding, self._tracker, self._names = locations, encoding, tracker, names
        self._source, self._since = source_of(locations[0].path), since
        self._repeats = isinstance(self._source, ObjectStore) and not is_one_off
        #: By name: the version of each file that has been dealt with, and the gap for each that could not be read.
        self._seen: dict[str, int] = {}
        self._gaps: dict[str, Notice] = {}
        self._of_the_listing: list[Notice] = []
        #: The latest date in the name of any object.
        self._newest: float | None = None
        super().__init__(on_data, FeedStatus(backlog=1, is_prompt=False))

    @override
    def _blocks(self) -> Iterator[Block]:
        back_off, pause, full_at, has_listed = BackOff(_LONGEST_PAUSE), 0.0, 0.0, False
        while not self._closed.wait(pause):
            is_full, outage = time.monotonic() >= full_at, []
            try:
                inputs, has_listed = self._list(is_full=is_full), True
                yield from self._read_new(inputs)
                back_off.reset()
                pause = max(_POLL_SECONDS, 0 if is_full and self._newest else len(inputs) / _POLL_OBJECTS)
                full_at = time.monotonic() + max(_FULL_SECONDS, len(inputs) / _FULL_OBJECTS) if is_full else full_at
            except InputError as error:
                if not self._repeats or not (has_listed or isinstance(error, TemporaryError)):
                    raise
                cause = str(error).partition(": ")[2].removesuffix(".")  # not the object, which differs at each try
                outage, pause = outages([f"{self._locations[0].path}: {cause}; trying again"]), back_off.next()
            ending = [] if self._repeats else [ending_notice(f"reading from {self._source.name}")]
            notices = (*self._gaps.values(), *self._of_the_listing, *outage, *ending)
            self._status = replace(self._status, backlog=0, notices=notices, is_live=self._repeats and not outage)
            if not self._repeats:
                return

    def _list(self, *, is_full: bool) -> list[Input]:
        since = self._since()
        if not is_full and self._newest:
            since = max(since or 0, min(self._newest, time.time()))
        listing = list_inputs(self._locations, since, self._names)
        dates = (date.start for item in listing.inputs if item.name not in self._seen and (date := date_in(item.name)))
        self._newest = max([self._newest or 0, *dates]) or None
        if is_full:
            self._of_the_listing = listing.notices
            for name in self._gaps:  # they get another try
                self._seen.pop(name, None)
        elif listing.inputs:
            self._of_the_listing = [each for each in self._of_the_listing if each.topic is not Topic.WARNING]
        return listing.inputs

    def _read_new(self, inputs: list[Input]) -> Iterator[Block]:
        with TRACKING:
            new = [each for each in inputs if self._seen.get(each.name) != each.version]
            new = [each for each in new if not self._tracker.has_stored(each)]
        self._status = replace(self._status, backlog=sum(item.size or 0 for item in new))
        for item in prefetched(new):
            try:
                yield from self._read(item)
                self._gaps.pop(item.name, None)
            except InputError as error:
                if not self._repeats or isinstance(error, TemporaryError):
                    raise
                reason = str(error).removeprefix(f"{item.name}: ").partition(". ")[0].removesuffix(".")
                self._gaps[item.name] = Notice(Topic.GAP, reason, item.name)
            self._seen[item.name] = item.version

    def _read(self, item: Input) -> Iterator[Block]:
        def counted() -> Iterator[bytes]:
            for data in item.read(0, BLOCK_SIZE):
                backlog, consumed = max(1, self._status.backlog - len(data)), self._status.consumed + len(data)
                self._status = replace(self._status, backlog=backlog, consumed=consumed)
                yield data

        beginning = Fingerprint.of_first(decompress(item.name, item.read(0, _TOP)))
        with TRACKING:
            origin = self._tracker.begin_immutable(item, beginning)
        if origin:
            yield from stream_blocks(origin, decompress(item.name, counted()), self._encoding)
