"""How far a store has read one text, and the checksums by which it knows that text again."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import IntEnum, auto
from hashlib import blake2b
from uuid import uuid4

from logtop.client.notices import Notice, Topic
from logtop.ingest.sources.follow.fingerprint import EDGE, Fingerprint

#: A stretch of a text, from one byte up to another, and its checksum.
Mark = tuple[int, int, str]
#: Texts that begin with this many equal bytes are not alike by chance, as two servers' first health checks may be.
TELLING_LENGTH = 1024
_LOSSES = {
    "gone": "it was rotated away or replaced while logtop was not running; any lines after those stored are lost",
    "changed": "its stored lines were changed afterwards; some later ones may be missing",
}


class Fit(IntEnum):
    """How a file stands to a bookmark's text, from the weakest claim to the strongest."""

    #: It begins as the text did, and differs where reading stopped.
    CHANGED = auto()
    SHORTER = auto()
    #: It holds all that was read, and perhaps more.
    WHOLE = auto()


def new_id() -> str:
    return uuid4().hex[:16]


@dataclass(frozen=True, kw_only=True)
class Bookmark:
    """One run of a log's text, between two rotations. Its fields are part of the store's format."""

    id: str = field(default_factory=new_id)
    #: Shared with the bookmarks of its copies under other names.
    root: str = field(default_factory=new_id)
    #: Absolute paths: the one that it was first read under, and that of the file that held it last.
    log: str
    path: str
    #: That file's inode, size and modification time in nanoseconds.
    file: tuple[int, int, int] = (0, 0, 0)
    #: Of its first 1, 2, 4, … lines; and of the last bytes that were read, which may lie past `offset`.
    opening: tuple[Mark, ...] = ()
    ending: Mark | None = None
    #: Of the last whole lines read, with their lengths. They show the place in a file that lost earlier lines.
    last_lines: Mark | None = None
    last_lengths: tuple[int, ...] = ()
    #: The header in force at `offset`, in a table that has changed it.
    header: str = ""
    #: Every line before this byte of the text is in the store, and no other.
    offset: int = 0
    #: It may have, or may yet get, lines past `offset`.
    is_open: bool = True
    #: `file` is an archive that was stored to its end, so it need not be unpacked again.
    is_whole_archive: bool = False
    #: A rotation from before the store began, which nobody asked for.
    is_left_out: bool = False
    #: Why some of its lines are missing: a key of `_LOSSES`, or nothing.
    loss: str = ""

    @property
    def gap(self) -> Notice | None:
        return Notice(Topic.GAP, _LOSSES[self.loss], self.log) if self.loss else None

    def agreed_length(self, beginning: Fingerprint) -> int:
        """How many of a text's first bytes are known to be this one's; 0 if any of them differ."""
        agreed, padding = 0, beginning.padding
        for start, end, checksum in self.opening:
            if end - padding > len(beginning.head):
                break
            if start != padding or checksum != checksum_of(beginning.head[: end - padding]):
                return 0
            agreed = end - padding
        return agreed

    def fit(self, length: int, read: Callable[[int, int], bytes]) -> Fit:
        """Of a text that begins as this one does. `read` gives its bytes from one place up to another."""
        if not self.ending:
            return Fit.WHOLE
        start, end, checksum = self.ending
        return Fit.SHORTER if length < end else Fit.WHOLE if checksum_of(read(start, end)) == checksum else Fit.CHANGED

    def forked(self, path: str) -> "Bookmark":
        """For a copy under another name. From here on the two may get different lines."""
        return Bookmark(
            root=self.root, log=path, path=path, opening=self.opening, header=self.header, offset=self.offset
        )


def checksum_of(data: bytes) -> str:
    return blake2b(data, digest_size=8).hexdigest()


def opening_of(read: Fingerprint) -> tuple[Mark, ...]:
    """Several lengths, so that a shorter copy can be held against some of them."""
    line_ends = [match.start() + 1 for match in re.finditer(rb"[\r\n]+", read.head)]
    ends = [end for number, end in enumerate(line_ends, 1) if number.bit_count() == 1]
    if read.head and (len(read.head) == EDGE or not ends):
        ends.append(len(read.head))
    return tuple((read.padding, read.padding + end, checksum_of(read.head[:end])) for end in ends)


def ending_of(read: Fingerprint) -> Mark | None:
    return (read.length - len(read.tail), read.length, checksum_of(read.tail)) if read.tail else None


def last_lines_of(read: Fingerprint) -> tuple[Mark | None, tuple[int, ...]]:
    *lines, rest = read.tail.split(b"\n")
    text = b"".join(line + b"\n" for line in lines[1:][-3:])  # the first may be cut
    if not is_varied(text):
        return None, ()
    end = read.length - len(rest)
    return (end - len(text), end, checksum_of(text)), tuple(len(line) + 1 for line in lines[1:][-3:])


def is_varied(text: bytes) -> bool:
    """Identical lines are separate requests, so two files of nothing else need not be copies of each other."""
    return len(set(text.splitlines()[:-1] if text[-1:] not in b"\r\n" else text.splitlines())) > 1
