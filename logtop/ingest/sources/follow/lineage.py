"""Whether a file that has turned up is new text, or a copy of text that is already being counted."""

import os
from collections.abc import Generator, Iterable
from dataclasses import dataclass
from enum import IntEnum, auto

from logtop.errors import InputError
from logtop.ingest.sources.follow.fingerprint import Fingerprint, Likeness
from logtop.ingest.sources.follow.generation import Generation
from logtop.ingest.sources.follow.handle import Handle
from logtop.ingest.sources.follow.names import earlier_names, without_archive_suffix
from logtop.ingest.sources.follow.registry import Registry
from logtop.ingest.sources.follow.scan import Sighting
from logtop.ingest.sources.paths import is_hadoop_part


class Relation(IntEnum):
    """What a file that has turned up is to the text already counted, from the weakest claim to the strongest."""

    NEW = auto()
    #: It is like a file that is still there, or may still be being written. What becomes of the two will tell.
    UNSURE = auto()
    #: It holds the start of a generation whose own file is gone. An exact copy has the better claim.
    PART = auto()
    #: It holds a generation, perhaps with more than was read.
    COPY = auto()


@dataclass(frozen=True)
class Verdict:
    """The result of comparing a file with the known generations."""

    relation: Relation
    of: Generation | None = None
    likeness: Likeness = Likeness.DIFFERENT
    #: How many of the file's first bytes are known to be the generation's.
    agreed: int = 0
    #: The file is an archive that cannot be read to its end yet.
    is_unfinished: bool = False


def takes_the_place_of(sighting: Sighting, handle: Handle, generation: Generation, known: Registry) -> bool:
    """Whether a plain file has the name that this generation's log is written under."""
    return sighting.is_live and not handle.is_archive and generation in known.named(sighting.path)


def is_stranger_to(sighting: Sighting, generation: Generation, known: Registry) -> bool:
    """Whether a file is neither the generation's log nor one of its rotations, going by its name."""
    return generation not in known.relatives(sighting.path) or _is_backup_of(sighting, generation, known)


def _is_backup_of(sighting: Sighting, generation: Generation, known: Registry) -> bool:
    """Whether a file has a name that copying gives and rotation does not: x.log.1.bak or backup/x.log.1 for x.log.1."""
    folder, name = os.path.split(without_archive_suffix(sighting.path))
    places = [os.path.split(without_archive_suffix(path)) for path in generation.own_paths]
    if any(own_name in earlier_names(name)[:-1] for _, own_name in places):
        return True
    # A folder with a live log of its own may be another server's, whose rotations have the same names.
    return any(own_name == name and home != folder for home, own_name in places) and not any(
        other.is_live and os.path.dirname(other.log_name) == folder for other in known.relatives(sighting.path)
    )


def possible_originals(
    sighting: Sighting, handle: Handle, head: bytes, known: Registry, *, is_at_start: bool
) -> list[Generation]:
    """The generations that begin as this file does, and that it may be a copy of."""
    plain_path, relatives = without_archive_suffix(sighting.path), known.relatives(sighting.path)
    is_rotation = not sighting.is_live and any(relative.read.head for relative in relatives)

    def could_be(generation: Generation) -> bool:
        is_repacked = any(without_archive_suffix(path) == plain_path for path in generation.paths)
        if is_at_start:
            return is_repacked
        if takes_the_place_of(sighting, handle, generation, known):
            return not generation.survives  # after a rotation the new file is new, whatever it holds
        is_backup = _is_backup_of(sighting, generation, known)
        if generation not in relatives:
            return bool(generation.cutter or generation.origin.resume_at) and (is_backup or not is_rotation)
        # Identical lines are separate requests, so one rotation is not the copy of another that is still there.
        return is_repacked or is_backup or generation.is_live or not generation.own_paths

    candidates = relatives if is_at_start or is_hadoop_part(sighting.path) else dict.fromkeys([*relatives, *known])
    return [generation for generation in candidates if generation.read.begins_like(head) and could_be(generation)]


def judge(handle: Handle, originals: Iterable[Generation]) -> Generator[None, None, Verdict]:
    """Compares a file with each of the originals, and picks the one with the best claim to it."""
    verdicts = {}
    for generation in originals:
        verdicts[generation] = yield from _compare(handle, generation)
    # What the file has beyond a generation is not new if a sequel of that has counted it.
    claims = [
        verdict
        for generation, verdict in verdicts.items()
        if not any(verdicts[sequel].agreed > generation.read.length for sequel in generation.sequels & verdicts.keys())
    ]
    return max(claims, key=lambda claim: (claim.relation, claim.likeness.value), default=Verdict(Relation.NEW))


def _compare(handle: Handle, generation: Generation) -> Generator[None, None, Verdict]:
    text = Fingerprint()
    try:
        likeness = yield from generation.read.compare(text.taking(handle.text()))
    except InputError:
        return Verdict(Relation.UNSURE, generation, Likeness.SHORTER, text.length, is_unfinished=True)
    agreed = min(text.length, generation.read.length)
    if likeness is Likeness.SHORTER:
        # It may end between two checksums, so its last bytes are held against the original's, if those are on disk.
        end = generation.reread(text.length - len(text.tail), len(text.tail))
        if not text.tail.startswith(end):
            likeness = Likeness.DIFFERENT
        elif not end:
            agreed = max((length for length, _ in generation.read.checkpoints if length <= agreed), default=0)
    if likeness is Likeness.DIFFERENT:
        return Verdict(Relation.NEW)
    return Verdict(_relation(generation, likeness), generation, likeness, agreed)


def _relation(generation: Generation, likeness: Likeness) -> Relation:
    if generation.is_live and generation.handle:
        return Relation.UNSURE
    if likeness is Likeness.SHORTER:
        return Relation.UNSURE if generation.own_paths else Relation.PART
    return Relation.COPY
