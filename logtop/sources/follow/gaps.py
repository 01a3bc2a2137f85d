"""Detects lost lines. The signs of a loss also appear in the midst of a rotation, so each must last a moment."""

import os
from calendar import SATURDAY
from collections.abc import Callable, Container, Iterable
from dataclasses import dataclass
from functools import cache
from itertools import pairwise

from aggregators.columns.moments import reading
from aggregators.columns.timestamps import DAY
from logtop.client.notices import Notice, Topic
from logtop.sources.checkpoints import Checkpoint
from logtop.sources.follow.followed import FollowedFile
from logtop.sources.follow.names import family_of, is_backup, is_rotated, log_of, rotation_date, rotation_number
from logtop.sources.follow.registry import Registry
from logtop.sources.follow.scan import ScannedFile, Scanner
from logtop.sources.follow.tracker import CheckpointTracker
from logtop.sources.paths import absolute, split_path, split_url

#: Seconds until a candidate is shown; and how many more until any rotation that was under way must be over.
_BRIEFLY, _SETTLED = 0.4, 10.0
#: A log whose rotations are smaller than this may go a whole period without a request, and so skip a date.
_BUSY_SIZE = 1 << 16
_REMOVED = "one of its rotations was removed before it was read"
Test = Callable[[], bool]


@dataclass(frozen=True)
class _Candidate:
    """A possible loss of lines, with the tests that confirm or dismiss it."""

    gap: Notice
    is_true: Test
    is_disproved: Test | None
    due: float

    def is_standing(self, now: float) -> bool:
        """Tells whether the loss still seems real."""
        return not self.is_disproved() if self.is_disproved and now > self.due + _SETTLED else self.is_true()


class GapDetector:
    """Collects the signs of lost lines, and decides which of them to show as gaps.

    The loss of a known text is kept in its checkpoint, so that any later run can withdraw it.
    """

    def __init__(self, tracker: CheckpointTracker, known: Registry, scanner: Scanner, now: Callable[[], float]) -> None:
        self._tracker, self._known, self._scanner, self._now = tracker, known, scanner, now
        self._candidates: list[_Candidate] = []
        #: The candidates that cannot be tested until the lines just read have been parsed.
        self._unparsed: list[_Candidate] = []
        self._due = tracker.losses_due
        self._reviewed_at = now()
        self.shown: tuple[Notice, ...] = ()

    @property
    def losses(self) -> list[Notice]:
        """The gaps that are kept in checkpoints, once they have lasted long enough to be shown."""
        own = (each for each in self._tracker.lost if split_url(each.log)[0] in self._scanner.hosts)
        return [each.gap for each in own if self._due.get(each.id, -1) <= self._reviewed_at]

    def add_candidate(
        self, file: str, reason: str, is_true: Test, is_disproved: Test | None = None, delay: float = _BRIEFLY
    ) -> None:
        """Adds a possible gap, which is shown after `delay` seconds and for as long as `is_true` holds.

        Where the signs of a real loss fade with time, give `is_disproved`, which takes over after a while.
        """
        self._candidates.append(_Candidate(Notice(Topic.GAP, reason, file), is_true, is_disproved, self._now() + delay))

    def note_loss(self, checkpoint: Checkpoint, loss: str, delay: float = _BRIEFLY) -> None:
        """Records a loss in a checkpoint, to be shown after `delay` seconds unless it is withdrawn."""
        self._tracker.set_loss(checkpoint, loss)
        self._due[checkpoint.id] = self._now() + delay

    def note_truncation(self, followed: FollowedFile) -> None:
        """Records that a file was truncated, which loses lines unless a copy of it turns up."""
        if not followed.origin.is_copy:
            self.note_missing(self._tracker.of(followed), "truncated")

    def note_missing(self, checkpoint: Checkpoint, loss: str) -> None:
        """Records the loss of a text whose file is gone, unless copytruncate's copy of it is already being read."""
        rotations = (self._known.by_id.get(each.id) for each in self._rotations(checkpoint.log))
        if not any(each and checkpoint.begins_like(each.read) for each in rotations):
            self.note_loss(checkpoint, loss)

    def check_for_missing_number(self, followed: FollowedFile) -> None:
        """Looks for a hole in the numbers of the rotations, after a file has been rotated."""

        def is_true() -> bool:
            return bool(followed.paths) and _skips_a_number(followed.paths[0], self._rotations(followed.paths[0]))

        paths, log = followed.paths, self._tracker.of(followed).log
        self.add_candidate(log, _REMOVED, is_true, lambda: followed.paths == paths and not is_true())

    def check_for_missing_date(
        self, followed: FollowedFile, scanned: ScannedFile, fresh: Container[FollowedFile]
    ) -> None:
        """Looks for a missing period before a new file of a known log.

        `fresh` are the followed files that are new, or were rotated, since the last scan.
        """
        dated = {
            date: each
            for each in self._rotations(scanned.path)
            if (date := rotation_date(os.path.basename(each.path))) is not None
        }
        own = None if scanned.is_live else rotation_date(os.path.basename(scanned.path)) or 0
        if not (earlier := [date for date in dated if own is None or date < own]):
            return
        steps = [later - date for date, later in pairwise(sorted(dated))]
        period, before = (
            min(steps if len(steps) > 1 else [*steps, DAY]),
            self._known.by_id.get(dated[max(earlier)].id),
        )
        if not before or (own is None and before not in fresh):  # the live log may have been empty for days
            return
        skips_a_date = own is not None and own - max(earlier) > 1.5 * period
        is_busy = before.read.length >= _BUSY_SIZE or (len(steps) > 1 and len(set(steps)) == 1)
        # It is tested only once: by then the times of both files are known, and later they may change.
        is_true = cache(
            lambda: _leaves_out_a_period(before, followed, period, skips_a_date=skips_a_date, is_busy=is_busy)
        )
        gap = Notice(Topic.GAP, f"{_REMOVED}; or it had no request for that long", log_of(self._tracker.of(before).log))
        self._unparsed.append(_Candidate(gap, is_true, None, self._now() + _BRIEFLY))

    def check_for_deleted_rotations(self, scanned: ScannedFile) -> None:
        """Suspects a gap if a new rotation appears and the file being read is deleted: others may have gone unseen."""
        reason = "it was rotated more often than copies are kept while logtop was behind; lines may be lost"
        for left in self._known.open:
            is_gone = left.was_live and left.read.length and not left.paths
            if is_gone and self._tracker.of_same_log(scanned, [self._tracker.of(left)]):
                self.add_candidate(left.origin.name, reason, left.has_no_file)

    def review(self, *, is_last: bool = False) -> None:
        """Tests the candidates again, after a scan. With `is_last`, all that still hold are shown without delay."""
        self._tracker.withdraw_losses_of_edited_logs()
        # By the time of the last review, so that a long read cannot settle a candidate that was never tested.
        then, self._reviewed_at = self._reviewed_at, float("inf") if is_last else self._now()
        self._candidates += [each for each in self._unparsed if is_last or each.due <= then]
        self._unparsed = [each for each in self._unparsed if not is_last and each.due > then]
        self._candidates = [each for each in self._candidates if each.is_standing(then)]
        self.shown = tuple(dict.fromkeys(each.gap for each in self._candidates if each.due <= self._reviewed_at))

    def _rotations(self, path: str) -> list[ScannedFile]:
        """The rotations that the latest scan found beside a file of their log."""
        folder, name = split_path(absolute(path))
        return [
            each
            for each in self._scanner.latest.by_family.get(family_of(name), ())
            if is_rotated(each.path) and not is_backup(each.path)
            if split_path(absolute(each.path))[0] == folder
        ]


def _skips_a_number(path: str, rotations: Iterable[ScannedFile]) -> bool:
    """A log that is now access.log.3 should have a .1 and a .2 beside it, unless the numbers count upwards."""
    if (own := rotation_number(os.path.basename(path)) or 0) <= 1:
        return False
    written = {rotation_number(os.path.basename(each.path)): each.signature.modified for each in rotations}
    newer = [written[number] >= written[own] for number in range(1, own) if number in written]
    return all(newer) and 0 < own - 1 - len(newer) <= max(1, len(newer))


def _leaves_out_a_period(
    earlier: FollowedFile, later: FollowedFile, period: int, *, skips_a_date: bool, is_busy: bool
) -> bool:
    """Whether a rotation is missing between two, by the dates in their names and the times of their requests.

    A date is also skipped where a log is rotated by size, but then the requests go on with no long pause.
    """
    before, after = earlier.origin.times, later.origin.times
    if not before or not after or before[0] == before[1]:
        return skips_a_date
    days = [reading(time).weekday() for time in range(before[1] + DAY, after[0] - DAY // 2, DAY)]
    if before[1] - before[0] < DAY * 3 / 4 and days and min(days) >= SATURDAY:  # an office's weekend
        return False
    has_long_pause = after[0] - before[1] > max(1, (before[1] - before[0]) / 2)
    is_a_period_late = is_busy and after[0] - before[0] > 1.5 * period
    return has_long_pause and (skips_a_date or is_a_period_late)
