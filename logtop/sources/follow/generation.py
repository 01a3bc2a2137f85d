"""One run of a log's text, from its creation until it is rotated away, in whichever file holds it now."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field

from logtop.sources.blocks import BLOCK_SIZE, Block, LineCutter, Origin
from logtop.sources.follow.fingerprint import Fingerprint
from logtop.sources.follow.handle import Handle
from logtop.sources.follow.scan import Inode, Signature


class Overwritten(Exception):
    """The file no longer holds the bytes that were read from it."""


@dataclass(eq=False)
class Generation:
    """The text of one log between two rotations: how much of it was read, and which files hold it."""

    origin: Origin
    #: None if there is nothing to read: it is an old rotation that is left out, or an archive that is stored whole.
    cutter: LineCutter | None
    #: When it last grew or lost the live name, and when a file last held it.
    changed_at: float
    seen_at: float
    read: Fingerprint = field(default_factory=Fingerprint)
    handle: Handle | None = None
    #: The files known to hold it, each as it was when last looked into.
    holders: dict[Inode, Signature | None] = field(default_factory=dict)
    #: The paths of the holders that the last scan found.
    paths: list[str] = field(default_factory=list)
    #: Whether it has the name that the server writes to: in the last scan, and in the one before.
    is_live: bool = False
    was_live: bool = False
    #: The identity of the file that it has been read to the end of; None in the midst of reading.
    read_whole: tuple[int, int, int] | None = None
    is_from_archive: bool = False

    @property
    def is_placed(self) -> bool:
        """False for an empty live file. That is held open, but only its first bytes will tell what text it has."""
        return bool(self.origin.checkpoint)

    def has_no_file(self) -> bool:
        return not self.paths

    def read_on(self, signature: Signature) -> Iterator[list[Block]]:
        """Reads the plain file up to the size in a signature of it."""
        assert self.handle and self.cutter
        descriptor = self.handle.descriptor
        while True:
            data = os.pread(descriptor, min(BLOCK_SIZE, max(0, signature[0] - self.read.length)), self.read.length)
            # Checked after the read: a truncation at any time before then shows.
            if not self.read.is_still_in(descriptor):
                raise Overwritten
            if not data:
                break
            self.read.extend(data)
            self.read_whole = None
            yield self.cutter.feed(data)
        self.holders[self.handle.inode] = signature
        self.read_whole, self.is_from_archive = (self.handle.inode[1], *signature), False

    def read_archive(self, handle: Handle) -> Iterator[list[Block]]:
        """Reads what the archive holds beyond the bytes read."""
        assert self.cutter
        offset, identity, self.read_whole = 0, handle.identity(), None
        for chunk in handle.text():
            new = chunk[max(0, self.read.length - offset) :]
            offset += len(chunk)
            if new:
                self.read.extend(new)
            yield self.cutter.feed(new)
        self.read_whole, self.is_from_archive = identity, True
        yield self.cutter.finish()

    def reread(self, offset: int, size: int) -> bytes:
        """From whichever plain file still holds the text. Safe to call from another thread."""
        for path in list(self.paths):
            try:
                with open(path, "rb") as file:
                    if self.read.is_still_in(file.fileno()):
                        return os.pread(file.fileno(), size, offset)
            except OSError:
                continue
        return b""
