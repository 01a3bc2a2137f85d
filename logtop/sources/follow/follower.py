"""The state machine that follows files. It has no thread and never sleeps: each `poll` takes it a step on."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress

from typing_extensions import override

from logtop.client.notices import outages, warnings
from logtop.sources.blocks import BLOCK_SIZE, Block, Origin
from logtop.sources.feed import Feed, FeedStatus
from logtop.sources.follow.file_ids import Signature
from logtop.sources.follow.followed import FollowedFile
from logtop.sources.follow.gaps import GapDetector
from logtop.sources.follow.matching import FileMatcher
from logtop.sources.follow.reading import FileReader, Steps
from logtop.sources.follow.registry import Registry
from logtop.sources.follow.scan import Scanner
from logtop.sources.follow.starting import StartPolicy
from logtop.sources.follow.tracker import CheckpointTracker
from logtop.sources.locking import TRACKING
from logtop.sources.naming import SourceNames
from logtop.sources.paths import is_url
from logtop.sources.schemes import source_of

#: A poll ends after so many bytes of work. Each step adds this many, so that one over many small files ends too.
_STEP_COST = 2048
#: Seconds for which a text with no file left is still followed. After that, only its checkpoint is kept.
_MEMORY = 3600.0


class Follower(Feed):
    """Reads the files that some paths cover as they grow and rotate, each from where it was left.

    With a store's `tracker`, it goes on from where earlier runs stopped. `names` gives each file its source, or is
    the one that the user has given them all.
    """

    def __init__(
        self,
        paths: Sequence[str],
        encoding: str = "utf-8",
        tail_lines: int | None = None,
        now: Callable[[], float] = time.monotonic,
        tracker: CheckpointTracker | None = None,
        names: SourceNames | str | None = None,
    ) -> None:
        self.paths = paths
        self._tail_lines, self._now, self._names = tail_lines, now, names or SourceNames()
        self._most_work = min(BLOCK_SIZE, *(source_of(path).block_size for path in paths)) // 2
        self._known, self._tracker = Registry(), tracker or CheckpointTracker()
        self._scanner = Scanner(paths, now, follows_links=self._tracker.is_stored)
        self._gaps = GapDetector(self._tracker, self._known, self._scanner, now)
        self._reader = FileReader(self._known, self._scanner, self._gaps, encoding, now, self._name)
        self._policy = StartPolicy(self._reader, self._tracker, tail_lines)
        self._matcher = FileMatcher(
            self._reader, self._known, self._scanner, self._gaps, self._tracker, self._policy, now
        )
        self._older_files = 0
        self._round: Steps | None = None

    @property
    def folders(self) -> set[str]:
        """The local folders in which a change may mean new lines."""
        return {folder for folder in self._scanner.latest.folders if not is_url(folder)}

    @property
    def outage(self) -> str:
        """Why the host of its files does not answer, or "" if it does."""
        return next(iter(self._scanner.latest.unreachable.values()), "")

    @property
    @TRACKING
    def other_files(self) -> tuple[list[str], bool]:
        """The files that hold counted lines but that no path covers, and whether some counted lines are in no file."""
        asked = {scanned.path for scanned in self._scanner.latest.files.values() if scanned.is_asked}
        counted = [each.paths for each in self._known if each.cutter and each.read.length and not each.origin.is_copy]
        return [paths[0] for paths in counted if paths and asked.isdisjoint(paths)], not all(counted)

    @TRACKING
    def conclude(self) -> None:
        """Shows whatever still looks like a gap, at the end of a run that cannot wait for it to be disproved."""
        self._gaps.review(is_last=True)

    @TRACKING
    def take_in_older_files(self) -> None:
        """Has the rotations from before the watch read too, from now on."""
        self._policy.wants_history = self._tail_lines is None
        self._scanner.hurry()

    @override
    @TRACKING
    def poll(self) -> list[Block]:
        self._round = self._round or self._go_round()
        blocks: list[Block] = []
        work = 0
        for step in self._round:
            blocks += step or []
            work += BLOCK_SIZE if step is None else sum(len(block.data) for block in step) + _STEP_COST
            if work >= self._most_work:
                return blocks
        self._round, self._reader.backlog = None, 0
        return blocks

    @override
    @TRACKING
    def status(self) -> FeedStatus:
        unreadable = () if self.outage else self._scanner.unreadable.values()  # the scan has told the same
        own = [*outages(unreadable), *warnings(self._policy.tail_notes)]
        backlog = max(1, self._reader.backlog) if self._round or self._policy.is_at_start else 0
        notices = (*self._gaps.losses, *self._gaps.shown, *dict.fromkeys([*self._scanner.latest.notices, *own]))
        return FeedStatus(backlog, self._reader.consumed, False, notices, True, self._older_files)

    @override
    @TRACKING
    def close(self) -> None:
        while self._known.open:
            self._known.release(self._known.open[0]).close()

    def _go_round(self) -> Steps:
        """One round: scans if that is due, reads the open files, and then matches the files that the scan found."""
        # Scan first, so that all that a scanned copy holds has been read from its original before the two are compared.
        is_scanning = self._scanner.is_due or any(map(_is_filled, self._known.open))
        if is_scanning:
            self._scan()
        # Take the newest files' sizes first, so that the output of `tail -f log | grep` is not read ahead of its log.
        signatures = {}
        for followed in reversed(self._known.open):
            with suppress(OSError):  # reading will say why
                signatures[followed] = followed.handle.signature() if followed.handle else None
        for followed in list(self._known.open):
            if is_scanning or not _is_unchanged(followed, signatures.get(followed)):
                yield from self._reader.read_on(followed, signatures.get(followed))
        if is_scanning and not self.outage:
            yield from self._matcher.match_all()
            # With --tail, older files are not offered: there would be a hole between them and what is counted.
            self._older_files = sum(bool(each.paths) for each in self._left_out()) if self._tail_lines is None else 0
            self._gaps.review()
        yield self._reader.finish_idle(self._known if is_scanning else list(self._known.open))

    def _name(self, origin: Origin) -> None:
        if isinstance(self._names, str):
            origin.source, origin.is_source_given = self._names, True
        else:
            origin.source = origin.source or self._names.of(origin.name)

    def _left_out(self) -> list[FollowedFile]:
        return [each for each in self._known if not each.cutter and self._tracker.of(each).is_left_out]

    def _scan(self) -> None:
        gone = (
            each for each in self._known if self._now() - each.seen_at > _MEMORY and not (each.paths or each.handle)
        )
        for followed in {*gone, *(self._left_out() if self._policy.wants_history else ())}:
            if followed.is_matched:
                self._tracker.leave(followed)
            self._known.forget(followed)
        self._scanner.scan(
            self._known.by_id, {each.handle.id: each.handle.file for each in self._known.open if each.handle}
        )
        scanned_files = self._scanner.latest.files
        self._known.see(scanned_files, self._now())
        if isinstance(self._names, SourceNames) and self._names.add(
            each.path for each in scanned_files.values() if each.is_asked and each.id not in self._known.by_id
        ):
            for followed in self._known:  # a log that was the only one has no name yet
                self._name(followed.origin)
        self._tracker.refresh()
        for file_id in self._scanner.unreadable.keys() - scanned_files.keys():
            file, known = self._scanner.unreadable.pop(file_id).partition(": ")[0], self._known.by_id.get(file_id)
            is_lost = known.has_no_file if known else lambda: True
            self._gaps.add_candidate(file, "it was removed while it could not be read", is_lost)
        self._reader.backlog = sum(map(self._matcher.unread_size, scanned_files.values()))


def _is_unchanged(followed: FollowedFile, signature: Signature | None) -> bool:
    """Whether an open file is as it was when last read. Its bytes are checked all the same after each scan."""
    return bool(
        signature and followed.handle and followed.holders.get(followed.handle.id) == signature and followed.read_whole
    )


def _is_filled(followed: FollowedFile) -> bool:
    """Whether an empty file that was being held open has got its first text."""
    return not followed.is_matched and followed.handle is not None and followed.handle.has_text
