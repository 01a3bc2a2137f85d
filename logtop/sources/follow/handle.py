"""An open file, plain or compressed."""

import os
from collections.abc import Generator, Iterator
from contextlib import suppress

from logtop.sources.blocks import BLOCK_SIZE
from logtop.sources.codecs import codec_of, decompress
from logtop.sources.follow.fingerprint import EDGE, Fingerprint, padding_of
from logtop.sources.follow.names import without_archive_suffix
from logtop.sources.follow.scan import Signature, inode_of, signature_of

_ARCHIVE_STEP = 1 << 18


class Handle:
    """An open file whose text can be read, whether it is plain or compressed."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        self.inode = inode_of(os.fstat(self.descriptor))
        #: How far `text` has got in the stored bytes.
        self.position = 0

    def close(self) -> None:
        descriptor, self.descriptor = self.descriptor, -1
        with suppress(OSError):
            os.close(descriptor)

    def signature(self) -> Signature:
        return signature_of(os.fstat(self.descriptor))

    def identity(self) -> tuple[int, int, int]:
        """Without the device, whose number may change when the machine restarts."""
        return self.inode[1], *self.signature()

    @property
    def is_archive(self) -> bool:
        return bool(codec_of(self.path, os.pread(self.descriptor, 16, 0)))

    @property
    def is_plain_for_sure(self) -> bool:
        """An archive that has only just been begun has no magic number yet, but has its name."""
        return without_archive_suffix(self.path) == self.path and not self.is_archive

    def text(self) -> Iterator[bytes]:
        """From the start. Raises InputError where an archive is cut or damaged."""
        step = _ARCHIVE_STEP if self.is_archive else min(BLOCK_SIZE, self.signature()[0] + EDGE)

        def stored() -> Iterator[bytes]:
            self.position = 0
            while chunk := os.pread(self.descriptor, step, self.position):
                self.position += len(chunk)
                yield chunk

        return decompress(self.path, stored())

    @property
    def is_deleted(self) -> bool:
        return not os.fstat(self.descriptor).st_nlink

    @property
    def has_text(self) -> bool:
        try:
            return bool(self.beginning().head)
        except OSError:  # whoever reads it will say why
            return True

    def up_to(self, end: int) -> Generator[None, None, tuple[Fingerprint, bool]]:
        """Of its text up to a byte, and whether there is more. Yields after each stretch of work."""
        if not self.is_archive:
            size = self.signature()[0]
            return Fingerprint.skipping(self.descriptor, min(end, size)), size > end
        read = Fingerprint()
        for chunk in self.text():
            read.extend(wanted := chunk[: end - read.length])
            if len(wanted) < len(chunk):
                return read, True
            yield
        return read, False

    def beginning(self) -> Fingerprint:
        """Of the first bytes of its text. Its head is empty while there is too little to tell what the file holds."""
        if not self.is_archive:
            padding = padding_of(self.descriptor)
            head = os.pread(self.descriptor, EDGE, padding)
            head = head if len(head) >= 16 or self.is_plain_for_sure else b""
        else:
            read = Fingerprint.of_first(self.text())
            padding, head = read.padding, read.head
        return Fingerprint(padding + len(head), head, head, padding)
