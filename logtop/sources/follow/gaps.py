"""Signs that lines were lost. In the midst of a rotation they mislead, so each stands only while it stays true."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from logtop.sources.feed import Gap
from logtop.sources.follow.generation import Generation
from logtop.sources.follow.names import family_of, rotation_number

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


def skips_a_number(generation: Generation, paths: Iterable[str]) -> bool:
    """A log that is now access.log.3 should have a .1 and a .2 beside it."""
    for path in generation.paths:
        folder, name = os.path.split(path)
        if (own := rotation_number(name) or 0) > 1:
            beside = (other for home, other in map(os.path.split, paths) if home == folder)
            numbers = {rotation_number(other) for other in beside if family_of(other) == family_of(name)}
            return not numbers.issuperset(range(1, own))
    return False
