"""Signs that lines were lost. In the midst of a rotation they mislead, so each stands only while it stays true."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from logtop.sources.feed import Gap
from logtop.sources.follow.generation import Generation
from logtop.sources.follow.names import family_of, rotation_number
from logtop.sources.follow.scan import Sighting

#: Seconds until a suspicion is shown, and from then until it can no longer be withdrawn.
_BRIEFLY, _FINAL = 0.4, 10.0


@dataclass(frozen=True)
class _Suspicion:
    gap: Gap
    is_true: Callable[[], bool]
    due: float


class Gaps:
    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock = clock
        self._suspicions: list[_Suspicion] = []
        self._certain: dict[Gap, None] = {}
        self.shown: tuple[Gap, ...] = ()

    def suspect(self, file: str, reason: str, is_true: Callable[[], bool], delay: float = _BRIEFLY) -> None:
        self._suspicions.append(_Suspicion(Gap(file, reason), is_true, self._clock() + delay))

    def review(self) -> None:
        """After a scan has been taken in."""
        now = self._clock()
        standing = [suspicion for suspicion in self._suspicions if suspicion.is_true()]
        self._certain |= {suspicion.gap: None for suspicion in standing if now >= suspicion.due + _FINAL}
        self._suspicions = [suspicion for suspicion in standing if now < suspicion.due + _FINAL]
        self.shown = tuple(self._certain | {suspicion.gap: None for suspicion in standing if now >= suspicion.due})


def skips_a_number(generation: Generation, sightings: Iterable[Sighting]) -> bool:
    """A log that is now access.log.3 should have a .1 and a .2 beside it, unless the numbers count upwards."""
    folder, name = os.path.split(generation.paths[0] if generation.paths else "")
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
