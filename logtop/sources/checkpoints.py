"""How far one file of a log has been read, and the checksums by which its text is recognised."""

import re
from dataclasses import dataclass, field
from hashlib import blake2b
from uuid import uuid4

from logtop.client.notices import Notice, Topic
from logtop.sources.follow.fingerprint import EDGE, Fingerprint

#: A stretch of a text, from one byte up to another, and its checksum.
Mark = tuple[int, int, str]
_LOSSES = {
    "gone": "it was rotated away or replaced while logtop was not running; any lines after those stored are lost",
    "truncated": "it was truncated and no copy was found; any lines written just before are lost",
    "damaged": "it is a damaged archive, and the lines after the damage are lost",
    "changed": "its stored lines were changed afterwards; some later ones may be missing",  # only from format 1
}


@dataclass(frozen=True, kw_only=True)
class Checkpoint:
    """The place reached in the text that a log got between two rotations. Its fields are part of the store's format."""

    id: str = field(default_factory=lambda: uuid4().hex[:16])
    #: Absolute paths: the one that the log is written under, and that of the file that held this text last.
    log: str
    path: str
    #: That file's inode (0 if it has none), size and modification time in nanoseconds.
    file: tuple[int, int, int] = (0, 0, 0)
    #: The checksums of its first 1, 2, 4, … lines, and of the last bytes read, which may lie past `offset`.
    opening: tuple[Mark, ...] = ()
    ending: Mark | None = None
    #: The header in force at `offset`, in a table that has changed it.
    header: str = ""
    #: Every line before this byte of the text has been dealt with.
    offset: int = 0
    #: The Unix times of its first and last request.
    times: tuple[int, int] | None = None
    #: It may have, or may yet get, lines past `offset` that no other file has.
    is_open: bool = True
    #: `file` is an archive that was read to its end, so it need not be unpacked again.
    is_whole_archive: bool = False
    #: An old rotation that nobody asked for.
    is_left_out: bool = False
    #: Why some of its lines are missing: a key of `_LOSSES`, or nothing.
    loss: str = ""

    @property
    def gap(self) -> Notice:
        """The notice that tells the user of its loss. It must have one."""
        return Notice(Topic.GAP, _LOSSES[self.loss], self.path if self.loss == "damaged" else self.log)

    def begins_like(self, beginning: Fingerprint) -> bool:
        """Tells whether another text agrees with this one on its first lines, as far as both go."""
        marks = [mark for mark in self.opening if mark[1] <= beginning.padding + len(beginning.head)]
        return bool(marks) and all(
            start == beginning.padding and checksum == checksum_of(beginning.head[: end - start])
            for start, end, checksum in marks
        )


def checksum_of(data: bytes) -> str:
    """Hashes some bytes for a `Mark`. Stores keep the result, so the hash must not change."""
    return blake2b(data, digest_size=8).hexdigest()


def opening_of(read: Fingerprint) -> tuple[Mark, ...]:
    """Takes checksums of a text's first 1, 2, 4, … lines, so that a shorter copy can be compared with some of them."""
    line_ends = [match.start() + 1 for match in re.finditer(rb"[\r\n]+", read.head)]
    ends = [end for number, end in enumerate(line_ends, 1) if number.bit_count() == 1]
    if read.head and (len(read.head) == EDGE or not ends):
        ends.append(len(read.head))
    return tuple((read.padding, read.padding + end, checksum_of(read.head[:end])) for end in ends)


def ending_of(read: Fingerprint) -> Mark | None:
    """Takes the checksum of the last bytes that were read, if there are any."""
    return (read.length - len(read.tail), read.length, checksum_of(read.tail)) if read.tail else None
