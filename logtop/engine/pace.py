"""Decides when a watch reads again."""

import time
from threading import Event

from logtop.sources.follow.follower import Follower
from logtop.sources.follow.watcher import FolderWatcher

#: Seconds between polls. On a busy log nothing shortens it, so that the cost of ticks stays small.
TICK = 0.25
#: The pause while the log was written to within _QUIET_SECONDS. After that, a change on disk ends a pause early.
_SHORT_TICK = 0.1
_QUIET_SECONDS = 2.0
#: A step costs about the same for one line as for a thousand, so while they trickle in, it is taken less often.
_TRICKLE_LINES, _TRICKLE_STEPS, _TRICKLE_TICK = 20_000, 3, 0.7


class PollTimer:
    """Does the waiting between a feed's polls. Only `announce` and `interrupt` may be called from other threads."""

    def __init__(self) -> None:
        #: Those of local files, which read only when they are polled.
        self.followers: list[Follower] = []
        self._has_news, self._is_wanted = Event(), Event()
        self._watcher = FolderWatcher(self.announce)
        self._read_at = time.monotonic()
        self._lines_at_rest = self._steps_in_a_row = 0

    def rest_after(self, lines_read: int) -> float:
        """Returns the seconds to pause after a step that caught up. `lines_read` is the total so far."""
        lines, self._lines_at_rest = lines_read - self._lines_at_rest, lines_read
        self._steps_in_a_row = self._steps_in_a_row + 1 if lines < _TRICKLE_LINES else 0
        return _TRICKLE_TICK if self._steps_in_a_row >= _TRICKLE_STEPS else _SHORT_TICK if lines < 10 else TICK

    def note_a_lull(self) -> None:
        """Records that a step found no lines, so that the next line is read promptly."""
        self._steps_in_a_row = 0

    def wait(self, longest: float, *, has_read: bool, is_behind: bool, has_ended: bool = False) -> None:
        """Waits until the next poll is due, for `longest` seconds at most."""
        if has_read:
            self._read_at = time.monotonic()
        is_quiet = time.monotonic() - self._read_at > _QUIET_SECONDS
        self._watcher.watch({folder for each in self.followers if is_quiet for folder in each.folders})
        tick = TICK if is_quiet else _SHORT_TICK
        if is_behind:
            self._has_news.wait(0 if has_read or any(each.status().backlog for each in self.followers) else 0.05)
        elif has_read and not has_ended:
            self._is_wanted.wait(longest)
        elif not has_read and self._has_news.wait(min(longest, tick)) and not self._is_wanted.is_set():
            self._is_wanted.wait(0.02)  # a neighbour's busy log must not keep us polling
        self._has_news.clear()
        self._is_wanted.clear()

    def announce(self) -> None:
        """Signals that there may be more to read."""
        self._has_news.set()

    def interrupt(self) -> None:
        """Ends a wait at once."""
        self._is_wanted.set()
        self._has_news.set()

    def close(self) -> None:
        """Stops watching the folders."""
        self._watcher.watch(())
