"""Enough about the bytes read from a file to recognise them again, in that file or in a copy."""

from collections.abc import Iterable
from dataclasses import dataclass

from logtop.errors import InputError
from logtop.sources.source import OpenFile

#: How many of a text's first bytes, and of its last, are kept.
EDGE = 4096


def padding_of(file: OpenFile) -> int:
    """Counts the NUL bytes that a plain file begins with."""
    offset, step = 0, EDGE
    while (data := file.read(offset, step)) and not data.strip(b"\0"):
        offset, step = offset + len(data), 1 << 20
    return offset + len(data) - len(data.lstrip(b"\0"))


@dataclass
class Fingerprint:
    """The length, and the first and last bytes, of the text read so far."""

    length: int = 0
    #: The first bytes after the padding.
    head: bytes = b""
    tail: bytes = b""
    #: How many NULs come first. A writer that does not append leaves them after each truncation, alike in every copy.
    padding: int = 0

    @classmethod
    def of_file(cls, file: OpenFile, length: int) -> "Fingerprint":
        """Takes the fingerprint of a file's first `length` bytes, without reading those in the middle."""
        edge = min(EDGE, length)
        padding = min(length, padding_of(file))
        return cls(length, file.read(padding, min(EDGE, length - padding)), file.read(length - edge, edge), padding)

    @classmethod
    def of_first(cls, text: Iterable[bytes]) -> "Fingerprint":
        """Takes the fingerprint of just enough of a text to fill the head. Damage is left for the reader to report."""
        read = cls()
        try:
            for data in text:
                read.extend(data)
                if len(read.head) == EDGE:
                    break
        except InputError:
            return read if b"\n" in read.head else cls()  # half a line tells nothing
        return read

    def extend(self, data: bytes) -> None:
        """Takes in the next bytes of the text."""
        text = data if self.head else data.lstrip(b"\0")
        self.padding += len(data) - len(text)
        self.head += text[: EDGE - len(self.head)]
        self.tail = (self.tail + data[-EDGE:])[-EDGE:]
        self.length += len(data)

    def is_still_in(self, file: OpenFile) -> bool:
        """Tells whether a plain file has these first and last bytes, in the same places."""
        tail_at = self.length - len(self.tail)
        return file.read(tail_at, len(self.tail)) == self.tail and file.read(self.padding, len(self.head)) == self.head
