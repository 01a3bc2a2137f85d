"""Signs that lines were lost. In the midst of a rotation they mislead, so each is given a moment to be disproved."""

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
from logtop.sources.follow.generation import Generation
from logtop.sources.follow.names import family_of, is_backup, is_rotated, log_of, rotation_date, rotation_number
from logtop.sources.follow.registry import Registry
from logtop.sources.follow.scan import ScannedFile, Scans
from logtop.sources.follow.tracker import CheckpointTracker

#: Seconds until a suspicion is shown; and how many more until any rotation that was under way must be over.
_BRIEFLY, _SETTLED = 0.4, 10.0
#: A log with fewer bytes in a rotation may pass a whole period with no request, unless it never has.
_BUSY_SIZE = 1 << 16
_REMOVED = "one of its rotations was removed before it was read"
Test = Callable[[], bool]


@dataclass(frozen=True)
class _Suspicion:
    """A possible loss of lines, with the tests that confirm or dismiss it."""

    gap: Notice
    is_true: Test
    is_disproved: Test | None
    due: float

    def stands(self, now: float) -> bool:
        return not self.is_disproved() if self.is_disproved and now > self.due + _SETTLED else self.is_true()


class Gaps:
    """The suspected losses of lines, and which of them to show.

    The loss of a known text is kept in its checkpoint, so that any later run can withdraw it.
    """

    def __init__(self, tracker: CheckpointTracker, known: Registry, scans: Scans, now: Callable[[], float]) -> None:
        self._tracker, self._known, self._scans, self._now = tracker, known, scans, now
        self._suspicions: list[_Suspicion] = []
        #: Those that cannot be tested until the lines just read have been parsed.
        self._unparsed: list[_Suspicion] = []
        #: By the id of a checkpoint, when its loss is to be shown.
        self._due: dict[str, float] = {}
        self._reviewed_at = now()
        self.shown: tuple[Notice, ...] = ()

    @property
    def losses(self) -> list[Notice]:
        return [each.gap for each in self._tracker.lost if self._due.get(each.id, -1) <= self._reviewed_at]

    def candidate(
        self, file: str, reason: str, is_true: Test, is_disproved: Test | None = None, delay: float = _BRIEFLY
    ) -> None:
        """`is_disproved` takes over from `is_true` after a while, where the signs of a real loss fade with time."""
        self._suspicions.append(_Suspicion(Notice(Topic.GAP, reason, file), is_true, is_disproved, self._now() + delay))

    def note_loss(self, checkpoint: Checkpoint, loss: str, delay: float = _BRIEFLY) -> None:
        self._tracker.set_loss(checkpoint, loss)
        self._due[checkpoint.id] = self._now() + delay

    def note_truncation(self, generation: Generation) -> None:
        if not generation.origin.is_copy:
            self.note_missing(self._tracker.of(generation), "truncated")

    def note_missing(self, checkpoint: Checkpoint, loss: str) -> None:
        """For a text whose file is gone. Nothing is lost if copytruncate's copy of it is being read by itself."""
        rotations = (self._known.by_inode.get(each.inode) for each in self._rotations(checkpoint.log))
        if not any(each and checkpoint.begins_like(each.read) for each in rotations):
            self.note_loss(checkpoint, loss)

    def candidate_missing_number(self, generation: Generation) -> None:
        """For a generation that has just been rotated."""

        def is_true() -> bool:
            return bool(generation.paths) and _skips_a_number(generation.paths[0], self._rotations(generation.paths[0]))

        paths, log = generation.paths, self._tracker.of(generation).log
        self.candidate(log, _REMOVED, is_true, lambda: generation.paths == paths and not is_true())

    def candidate_missing_date(
        self, generation: Generation, scanned: ScannedFile, fresh: Container[Generation]
    ) -> None:
        """For a new file of a known log. `fresh` are the generations that are new, or rotated, since the last look."""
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
            self._known.by_inode.get(dated[max(earlier)].inode),
        )
        if not before or (own is None and before not in fresh):  # the live log may have been empty for days
            return
        skips_a_date = own is not None and own - max(earlier) > 1.5 * period
        is_busy = before.read.length >= _BUSY_SIZE or (len(steps) > 1 and len(set(steps)) == 1)
        # Once only: by then the times of both are known, and later the two may change.
        is_true = cache(
            lambda: _leaves_out_a_period(before, generation, period, skips_a_date=skips_a_date, is_busy=is_busy)
        )
        gap = Notice(Topic.GAP, f"{_REMOVED}; or it had no request for that long", log_of(self._tracker.of(before).log))
        self._unparsed.append(_Suspicion(gap, is_true, None, self._now() + _BRIEFLY))

    def candidate_deleted_rotations(self, scanned: ScannedFile) -> None:
        """For a new rotation. If the file that we were reading is deleted, so may be others that we never saw."""
        reason = "it was rotated more often than copies are kept while logtop was behind; lines may be lost"
        for left in self._known.open:
            is_gone = left.was_live and left.read.length and not left.paths
            if is_gone and self._tracker.of_the_same_log(scanned, [self._tracker.of(left)]):
                self.candidate(left.origin.name, reason, left.has_no_file)

    def review(self, *, is_last: bool = False) -> None:
        """After a scan has been taken in; or, if it `is_last`, at the end of a run that will not wait to see."""
        self._tracker.withdraw_the_losses_of_edited_logs()
        # By the time of the last review, so that a long read cannot settle a suspicion that was never tested.
        then, self._reviewed_at = self._reviewed_at, float("inf") if is_last else self._now()
        self._suspicions += [each for each in self._unparsed if is_last or each.due <= then]
        self._unparsed = [each for each in self._unparsed if not is_last and each.due > then]
        self._suspicions = [each for each in self._suspicions if each.stands(then)]
        self.shown = tuple(dict.fromkeys(each.gap for each in self._suspicions if each.due <= self._reviewed_at))

    def _rotations(self, path: str) -> list[ScannedFile]:
        """Those that the latest scan found beside a file of their log."""
        folder, name = os.path.split(os.path.abspath(path))
        return [
            each
            for each in self._scans.latest.by_family.get(family_of(name), ())
            if is_rotated(each.path) and not is_backup(each.path)
            if os.path.dirname(os.path.abspath(each.path)) == folder
        ]


def _skips_a_number(path: str, rotations: Iterable[ScannedFile]) -> bool:
    """A log that is now access.log.3 should have a .1 and a .2 beside it, unless the numbers count upwards."""
    if (own := rotation_number(os.path.basename(path)) or 0) <= 1:
        return False
    written = {rotation_number(os.path.basename(each.path)): each.signature[1] for each in rotations}
    newer = [written[number] >= written[own] for number in range(1, own) if number in written]
    return all(newer) and 0 < own - 1 - len(newer) <= max(1, len(newer))


def _leaves_out_a_period(
    earlier: Generation, later: Generation, period: int, *, skips_a_date: bool, is_busy: bool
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
