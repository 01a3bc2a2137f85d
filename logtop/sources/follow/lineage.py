"""Whether a file that has turned up is new text, or a copy of text that is already being counted."""

from collections.abc import Generator, Iterable
from dataclasses import dataclass
from enum import Enum, auto

from logtop.errors import InputError
from logtop.sources.follow.fingerprint import Likeness
from logtop.sources.follow.generation import Generation
from logtop.sources.follow.handle import Handle
from logtop.sources.follow.names import without_archive_suffix
from logtop.sources.follow.scan import Sighting


class Kind(Enum):
    NEW = auto()
    #: It holds a generation, perhaps with more than was read.
    COPY = auto()
    #: It holds the start of a generation whose own file is gone. An exact copy has the better claim.
    PART = auto()
    #: It is like a file that is still there, and what becomes of that file will tell.
    UNSURE = auto()


@dataclass(frozen=True)
class Verdict:
    kind: Kind
    of: Generation | None = None
    likeness: Likeness = Likeness.DIFFERENT


def possible_originals(
    sighting: Sighting, handle: Handle, relatives: Iterable[Generation], *, is_at_start: bool
) -> list[Generation]:
    """Identical lines are separate requests, so likeness alone proves nothing: rotation must have had a reason."""
    plain_path = without_archive_suffix(sighting.path)

    def could_be(generation: Generation) -> bool:
        if sighting.is_live and not handle.is_archive:
            # A new file under the live name is new whatever it holds, unless it was unpacked from one we read.
            return generation.origin.name != plain_path == without_archive_suffix(generation.origin.name)
        if any(without_archive_suffix(path) == plain_path for path in generation.paths):
            return True
        return not is_at_start and (generation.is_live or (not generation.paths and generation.read.length > 0))

    return list(filter(could_be, relatives))


def judge(handle: Handle, head: bytes, originals: Iterable[Generation]) -> Generator[None, None, Verdict]:
    best = Verdict(Kind.NEW)
    for generation in originals:
        if not generation.read.begins_like(head):
            continue
        try:
            likeness = yield from generation.read.compare(handle.text())
        except InputError:  # still being written
            verdict = Verdict(Kind.UNSURE, generation, Likeness.SHORTER)
        else:
            verdict = Verdict(_kind(generation, likeness), generation, likeness)
        if verdict.kind is not Kind.NEW and _strength(verdict) > _strength(best):
            best = verdict
    return best


def _kind(generation: Generation, likeness: Likeness) -> Kind:
    if likeness is Likeness.DIFFERENT:
        return Kind.NEW
    if generation.is_live and generation.handle:
        return Kind.UNSURE
    if likeness is Likeness.SHORTER:
        return Kind.UNSURE if generation.paths else Kind.PART
    if likeness is Likeness.LONGER and generation.is_whole:
        return Kind.NEW
    return Kind.COPY


def _strength(verdict: Verdict) -> tuple[int, int]:
    return (Kind.NEW, Kind.UNSURE, Kind.PART, Kind.COPY).index(verdict.kind), verdict.likeness.value
