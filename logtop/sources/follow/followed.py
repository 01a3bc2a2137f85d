"""The state of one file of a log, which stays the same file to us when it is renamed, copied or compressed."""

from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, field

from logtop.sources.blocks import Block, LineCutter, Origin
from logtop.sources.follow.file_ids import FileId, Signature
from logtop.sources.follow.fingerprint import Fingerprint
from logtop.sources.follow.handle import Handle
from logtop.sources.schemes import source_of
from logtop.sources.source import read_step


class Overwritten(Exception):
    """The file no longer holds the bytes that were read from it."""


@dataclass(eq=False)
class FollowedFile:
    """The text that a log got between two rotations: how much of it has been read, and which files hold it now."""

    origin: Origin
    #: None if there is nothing to read: it is an old rotation that is left out, or an archive that is stored whole.
    cutter: LineCutter | None
    #: When it last grew or lost the live name, and when some file last held its text.
    changed_at: float
    seen_at: float
    #: The text that has been read so far.
    read: Fingerprint = field(default_factory=Fingerprint)
    handle: Handle | None = None
    #: The files that are known to hold its text, each as it was when last read.
    holders: dict[FileId, Signature | None] = field(default_factory=dict)
    #: The paths of the holders that the last scan found.
    paths: list[str] = field(default_factory=list)
    #: Whether it has the name that the server writes to: in the last scan, and in the one before.
    is_live: bool = False
    was_live: bool = False
    #: The `Handle.identity` of the file that was last read to its end. None in the midst of reading.
    read_whole: tuple[int, int, int] | None = None
    is_from_archive: bool = False

    @property
    def is_matched(self) -> bool:
        """Whether it has a checkpoint. An empty live file has none: only its first bytes will tell what it holds."""
        return bool(self.origin.checkpoint)

    def has_no_file(self) -> bool:
        """Tells whether the last scan found no file that holds the text."""
        return not self.paths

    def read_on(self, signature: Signature) -> Iterator[list[Block]]:
        """Yields the new lines of the plain file, up to the size in `signature`. Raises Overwritten."""
        assert self.handle and self.cutter
        file = self.handle.file
        while True:
            data = read_step(file, self.read.length, signature.size, self.handle.block_size)
            # Checked after the read: a truncation at any time before then shows.
            if not self.read.is_still_in(file):
                raise Overwritten
            if data:
                self.read.extend(data)
                self.read_whole = None
                yield self.cutter.feed(data)
            if not data or self.read.length >= signature.size:
                break
        self.holders[self.handle.id] = signature
        self.read_whole, self.is_from_archive = (self.handle.id[1], *signature), False

    def read_archive(self, handle: Handle) -> Iterator[list[Block]]:
        """Yields the lines that an archive holds beyond those already read."""
        assert self.cutter
        offset, identity, self.read_whole = 0, handle.identity(), None
        for data in handle.text():
            new = data[max(0, self.read.length - offset) :]
            offset += len(data)
            if new:
                self.read.extend(new)
            yield self.cutter.feed(new)
        self.read_whole, self.is_from_archive = identity, True
        yield self.cutter.finish()

    def reread(self, offset: int, size: int) -> bytes:
        """Reads bytes again from any plain file that still holds the text. It may be called from another thread."""
        for path in list(self.paths):
            with suppress(OSError), closing(source_of(path).open(path)) as file:
                if self.read.is_still_in(file):
                    return file.read(offset, size)
        return b""
