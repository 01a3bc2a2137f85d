"""Signs that lines were lost. In the midst of a rotation they mislead, so each stands until it is disproved."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from logtop.client.notices import Notice, Topic
from logtop.ingest.sources.follow.generation import Generation
from logtop.ingest.sources.follow.names import family_of, rotation_number
from logtop.ingest.sources.follow.scan import Sighting

#: Seconds until a suspicion is shown; and how many more until any rotation that was under way must be over.
_BRIEFLY, _SETTLED = 0.4, 10.0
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
    """The suspected losses of lines, and which of them to show."""

    def __init__(self, now: Callable[[], float]) -> None:
        self._now = now
        self._suspicions: list[_Suspicion] = []
        self._reviewed_at = now()
        self.shown: tuple[Notice, ...] = ()

    def suspect(
        self, file: str, reason: str, is_true: Test, is_disproved: Test | None = None, delay: float = _BRIEFLY
    ) -> None:
        """`is_disproved` takes over from `is_true` after a while, where the signs of a real loss fade with time."""
        self._suspicions.append(_Suspicion(Notice(Topic.GAP, reason, file), is_true, is_disproved, self._now() + delay))

    def suspect_lost_rotation(
        self, generation: Generation, sightings: Callable[[], Iterable[Sighting]], delay: float = _BRIEFLY
    ) -> None:
        """For a generation that has just been rotated. `sightings` gives those of the latest scan."""

        def is_true() -> bool:
            return _skips_a_number(generation, sightings())

        paths, reason = generation.own_paths, "one of its rotations was removed before it was read"
        self.suspect(
            generation.log_name, reason, is_true, lambda: generation.own_paths == paths and not is_true(), delay
        )

    def suspect_deleted_rotations(self, relatives: Iterable[Generation]) -> None:
        """If rotation has deleted the file that we were reading, it may have deleted others that we never saw."""
        reason = "it was rotated more often than copies are kept while logtop was behind; lines may be lost"
        for left in relatives:
            if left.was_live and left.handle and left.read.length and not left.paths:
                self.suspect(left.log_name, reason, left.has_no_file)

    @property
    def suspected(self) -> list[Notice]:
        return [suspicion.gap for suspicion in self._suspicions]

    def review(self) -> None:
        """After a scan has been taken in."""
        # By the time of the last review, so that a long read cannot settle a suspicion that was never tested.
        self._suspicions = [suspicion for suspicion in self._suspicions if suspicion.stands(self._reviewed_at)]
        now = self._reviewed_at = self._now()
        self.shown = tuple(dict.fromkeys(suspicion.gap for suspicion in self._suspicions if now >= suspicion.due))


def _skips_a_number(generation: Generation, sightings: Iterable[Sighting]) -> bool:
    """A log that is now access.log.3 should have a .1 and a .2 beside it, unless the numbers count upwards."""
    folder, name = os.path.split(generation.own_paths[0] if generation.own_paths else "")
    if (own := rotation_number(name) or 0) <= 1:
        return False
    written = {
        rotation_number(other): sighting.signature[1]
        for sighting in sightings
        for home, other in [os.path.split(sighting.path)]
        if home == folder and family_of(other) == family_of(name)
    }
    newer = [written[number] >= written[own] for number in range(1, own) if number in written]
    return all(newer) and 0 < own - 1 - len(newer) <= max(1, len(newer))
