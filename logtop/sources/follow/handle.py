"""An open file, plain or compressed."""

from collections.abc import Generator, Iterator
from contextlib import suppress

from logtop.sources.codecs import codec_of, decompress
from logtop.sources.follow.file_ids import NO_INODE, Signature
from logtop.sources.follow.fingerprint import EDGE, Fingerprint, padding_of
from logtop.sources.follow.names import without_archive_suffix
from logtop.sources.follow.scan import ScannedFile
from logtop.sources.schemes import source_of

_ARCHIVE_STEP = 1 << 18


class Handle:
    """Opens a file that a scan found, and reads its text, whether it is plain or compressed. Raises OSError."""

    def __init__(self, scanned: ScannedFile) -> None:
        self.path, self.id, self._scanned = scanned.path, scanned.id, scanned
        source = source_of(self.path)
        self.file, self.block_size = source.open(self.path), source.block_size
        #: How far `text` has got in the stored bytes.
        self.position = 0

    def close(self) -> None:
        """Closes the file. It never fails."""
        with suppress(OSError):
            self.file.close()

    def is_as_scanned(self) -> bool:
        """Tells whether this is the file that the scan found, and not one that has taken its name since."""
        if self.id[1] != NO_INODE:
            return self.file.stat().inode == self.id
        return self._scanned.fingerprint is not None and self._scanned.fingerprint.is_still_in(self.file)

    def signature(self) -> Signature:
        """Returns the file's size and time as they are now."""
        return Signature.of(self.file.stat())

    def identity(self) -> tuple[int, int, int]:
        """Returns what `Checkpoint.file` keeps. The device is left out, since a restart may change its number."""
        return self.id[1], *self.signature()

    @property
    def is_archive(self) -> bool:
        """Whether the file is compressed."""
        return bool(codec_of(self.path, self.file.read(0, 16)))

    @property
    def is_plain_for_sure(self) -> bool:
        """Whether it is neither compressed nor named so. An archive that was just begun has no magic number yet."""
        return without_archive_suffix(self.path) == self.path and not self.is_archive

    @property
    def is_deleted(self) -> bool:
        """Whether the file is known to have no name any more."""
        with suppress(OSError):  # reading it will say why
            return self.file.stat().is_deleted
        return False

    @property
    def has_text(self) -> bool:
        """Whether there is enough in the file to tell what it holds."""
        try:
            return bool(self.signature().size and self.beginning().head)
        except OSError:  # reading it will say why
            return True

    def text(self) -> Iterator[bytes]:
        """Yields the text from its start. Raises InputError where an archive is cut or damaged."""
        step = _ARCHIVE_STEP if self.is_archive else min(self.block_size, self.signature().size + EDGE)

        def stored() -> Iterator[bytes]:
            self.position = 0
            while data := self.file.read(self.position, step):
                self.position += len(data)
                yield data

        return decompress(self.path, stored())

    def up_to(self, end: int) -> Generator[None, None, tuple[Fingerprint, bool]]:
        """Returns the fingerprint of the text up to a byte, and whether more follows. It yields between reads."""
        if not self.is_archive:
            size = self.signature().size
            return Fingerprint.of_file(self.file, min(end, size)), size > end
        read = Fingerprint()
        for data in self.text():
            read.extend(wanted := data[: end - read.length])
            if len(wanted) < len(data):
                return read, True
            yield
        return read, False

    def beginning(self) -> Fingerprint:
        """Returns the fingerprint of the text's first bytes. Its head is empty while they are too few to go by."""
        if not self.is_archive:
            padding = padding_of(self.file)
            head = self.file.read(padding, EDGE)
            head = head if len(head) >= 16 or self.is_plain_for_sure else b""
        else:
            read = Fingerprint.of_first(self.text())
            padding, head = read.padding, read.head
        return Fingerprint(padding + len(head), head, head, padding)
