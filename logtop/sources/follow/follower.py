"""The state machine that follows files. It has no thread and never sleeps: each `poll` takes it a step on."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress

from logtop.client.notices import outages, warnings
from logtop.sources.blocks import BLOCK_SIZE, Block
from logtop.sources.feed import FeedStatus
from logtop.sources.follow.gaps import Gaps
from logtop.sources.follow.generation import Generation
from logtop.sources.follow.placing import Placer
from logtop.sources.follow.reading import GenerationReader, Steps
from logtop.sources.follow.registry import Registry
from logtop.sources.follow.scan import Scanner, Scans
from logtop.sources.follow.starting import Starter
from logtop.sources.follow.tracker import CheckpointTracker

#: A poll ends after so many bytes of work. Each step adds this many, so that one over many small files ends too.
_STEP_COST = 2048
#: Seconds for which a generation with no file left is still followed. After that, only its checkpoint is kept.
_MEMORY = 3600.0


class Follower:
    """Reads the files that some paths cover as they grow and rotate, each from where it was left.

    With a store's `tracker`, it goes on from where earlier runs stopped.
    """

    def __init__(
        self,
        paths: Sequence[str],
        encoding: str = "utf-8",
        tail_lines: int | None = None,
        now: Callable[[], float] = time.monotonic,
        tracker: CheckpointTracker | None = None,
    ) -> None:
        self._tail_lines, self._now = tail_lines, now
        self._known, self._tracker = Registry(), tracker or CheckpointTracker()
        self._scans = Scans(Scanner(paths, follows_links=self._tracker.is_stored), now)
        self._gaps = Gaps(self._tracker, self._known, self._scans, now)
        self._reader = GenerationReader(self._known, self._scans, self._gaps, encoding, now)
        self._starter = Starter(self._reader, self._tracker, tail_lines)
        self._placer = Placer(self._reader, self._known, self._scans, self._gaps, self._tracker, self._starter, now)
        self._older_files = 0
        self._round: Steps | None = None

    @property
    def folders(self) -> set[str]:
        return self._scans.latest.folders

    @property
    def other_files(self) -> tuple[list[str], bool]:
        """Files that hold counted lines and that the paths no longer cover; and whether some lines are in none."""
        asked = {scanned.path for scanned in self._scans.latest.scanned_files.values() if scanned.is_asked}
        counted = [each.paths for each in self._known if each.cutter and each.read.length and not each.origin.is_copy]
        return [paths[0] for paths in counted if paths and asked.isdisjoint(paths)], not all(counted)

    def conclude(self) -> None:
        """At the end of a run that will not wait to see: whatever still looks like a gap is one."""
        self._gaps.review(is_last=True)

    def take_in_older_files(self) -> None:
        """From now on, rotations from before the watch are read too."""
        self._starter.wants_history = self._tail_lines is None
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
        own = [*outages(self._scans.unreadable.values()), *warnings(self._starter.tail_notes)]
        backlog = max(1, self._reader.backlog) if self._round or self._starter.is_at_start else 0
        notices = (*self._gaps.losses, *self._gaps.shown, *self._scans.latest.notices, *own)
        return FeedStatus(backlog, self._reader.consumed, False, notices, True, self._older_files)

    def close(self) -> None:
        while self._known.open:
            self._known.release(self._known.open[0]).close()

    def _go_round(self) -> Steps:
        # The scan comes first, so that whatever a copy in it holds has been read from the original before we judge.
        is_scanning = self._scans.is_due or any(map(_is_filled, self._known.open))
        if is_scanning:
            self._look()
        # Likewise the sizes, the newest files' first: `tail -f log | grep` must not be read further than its log.
        signatures = {}
        for generation in reversed(self._known.open):
            with suppress(OSError):  # reading will say why
                signatures[generation] = generation.handle.signature() if generation.handle else None
        for generation in list(self._known.open):
            yield from self._reader.read_on(generation, signatures.get(generation))
        if is_scanning:
            yield from self._placer.place_all()
            # After --tail, they would leave a hole between them and what is counted.
            self._older_files = sum(bool(each.paths) for each in self._left_out()) if self._tail_lines is None else 0
            self._gaps.review()
        yield self._reader.tidy(self._known if is_scanning else list(self._known.open))

    def _left_out(self) -> list[Generation]:
        return [each for each in self._known if not each.cutter and self._tracker.of(each).is_left_out]

    def _look(self) -> None:
        gone = (
            each for each in self._known if self._now() - each.seen_at > _MEMORY and not (each.paths or each.handle)
        )
        for generation in {*gone, *(self._left_out() if self._starter.wants_history else ())}:
            if generation.is_placed:
                self._tracker.leave(generation)
            self._known.forget(generation)
        self._scans.renew(self._known.by_inode)
        scanned_files = self._scans.latest.scanned_files
        self._known.see(scanned_files, self._now())
        self._tracker.refresh()
        for inode in self._scans.unreadable.keys() - scanned_files.keys():
            file = self._scans.unreadable.pop(inode).partition(": ")[0]
            self._gaps.candidate(file, "it was removed while it could not be read", lambda: True)
        self._reader.backlog = sum(map(self._placer.unread_size, scanned_files.values()))


def _is_filled(generation: Generation) -> bool:
    """Whether an empty file that was being held open has got its first text."""
    return not generation.is_placed and generation.handle is not None and generation.handle.has_text
