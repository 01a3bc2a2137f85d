"""The state machine that follows files. It has no thread and never sleeps: each `poll` takes it a step on."""

import time
from collections.abc import Callable, Sequence

from logtop.client.notices import Notice, outages, warnings
from logtop.ingest.sources.blocks import BLOCK_SIZE, Block
from logtop.ingest.sources.feed import FeedStatus
from logtop.ingest.sources.follow.gaps import Gaps
from logtop.ingest.sources.follow.placing import Placer
from logtop.ingest.sources.follow.reading import GenerationReader, Steps
from logtop.ingest.sources.follow.registry import Registry
from logtop.ingest.sources.follow.scan import Scanner, Scans
from logtop.ingest.sources.journal import Journal

#: A poll ends after so many bytes of work. Each step adds this many, so that one over many small files ends too.
_STEP_COST = 2048


class Follower:
    """Reads the files that some paths cover as they grow and rotate, and gives each line once.

    With a `journal`, that is once across all the runs that add to one store.
    """

    def __init__(
        self,
        paths: Sequence[str],
        encoding: str = "utf-8",
        tail_lines: int | None = None,
        now: Callable[[], float] = time.monotonic,
        journal: Journal | None = None,
    ) -> None:
        self._tail_lines, self._now = tail_lines, now
        self._known, self._gaps = Registry(), Gaps(now)
        self._scans = Scans(Scanner(paths, follows_links=bool(journal)), now)
        self._reader = GenerationReader(self._known, self._scans, self._gaps, journal, encoding, now)
        self._placer = Placer(self._reader, self._known, self._scans, self._gaps, journal, tail_lines, now)
        self._older_files = 0
        self._round: Steps | None = None

    @property
    def folders(self) -> set[str]:
        return self._scans.latest.folders

    @property
    def other_files(self) -> tuple[list[str], bool]:
        """Files that hold counted lines and that the paths no longer cover; and whether some lines are in none."""
        asked = {sighting.path for sighting in self._scans.latest.sightings.values() if sighting.is_asked}
        counted = [generation.paths for generation in self._known if generation.cutter and generation.read.length]
        return [paths[0] for paths in counted if paths and asked.isdisjoint(paths)], not all(counted)

    @property
    def suspected_gaps(self) -> list[Notice]:
        """With those that are too new to be shown, for a run that will not wait to see."""
        return self._gaps.suspected

    def take_in_older_files(self) -> None:
        """From now on, rotations from before the watch are read too."""
        self._placer.wants_history = self._tail_lines is None
        self._scans.hurry()

    def poll(self) -> list[Block]:
        self._round = self._round or self._go_round()
        blocks: list[Block] = []
        work = 0
        for step in self._round:
            blocks += step or []
            work += BLOCK_SIZE if step is None else sum(len(block.data) for block in step) + _STEP_COST
            if work >= BLOCK_SIZE // 2:
                return blocks
        self._round, self._reader.backlog = None, 0
        return blocks

    def status(self) -> FeedStatus:
        own = [*outages(self._scans.unreadable.values()), *warnings(self._placer.tail_notes)]
        backlog = max(1, self._reader.backlog) if self._round or self._placer.is_at_start else 0
        notices = (*self._gaps.shown, *self._scans.latest.notices, *own)
        return FeedStatus(backlog, self._reader.consumed, False, notices, True, self._older_files)

    def close(self) -> None:
        while self._known.open:
            self._known.release(self._known.open[0]).close()

    def _go_round(self) -> Steps:
        # The scan comes first, so that whatever a copy in it holds has been read from the original before we judge.
        is_scanning = self._scans.is_due
        if is_scanning:
            self._look()
        for generation in list(self._known.open):
            yield from self._reader.read_on(generation)
        if is_scanning:
            yield from self._placer.place_all()
            # After --tail, they would leave a hole between them and what is counted.
            self._older_files = sum(
                not (each.cutter or each.origin.resume_at) and bool(each.paths)
                for each in self._known
                if self._tail_lines is None
            )
            self._gaps.review()
        yield self._reader.tidy(self._known if is_scanning else list(self._known.open))

    def _look(self) -> None:
        for generation in self._known if self._placer.wants_history else ():
            if not generation.cutter:
                self._known.forget(generation)
        self._scans.renew(self._known.by_inode)
        sightings = self._scans.latest.sightings
        self._known.see(sightings, self._now())
        for generation in self._known:
            if generation.was_live and not generation.is_live:
                self._gaps.suspect_lost_rotation(generation, lambda: self._scans.latest.sightings.values())
        self._placer.forget_the_vanished()
        for inode in self._scans.unreadable.keys() - sightings.keys():
            file = self._scans.unreadable.pop(inode).partition(": ")[0]
            self._gaps.suspect(file, "it was removed while it could not be read", lambda: True)
        self._reader.backlog = sum(map(self._placer.unread_size, sightings.values()))
