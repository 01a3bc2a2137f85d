"""Enough about the bytes read from a file to know them again, in it or in a copy."""

import os
from collections.abc import Iterable
from dataclasses import dataclass

from logtop.errors import InputError

EDGE = 4096


def padding_of(descriptor: int) -> int:
    """How many NULs a plain file begins with."""
    offset, step = 0, EDGE
    while (chunk := os.pread(descriptor, step, offset)) and not chunk.strip(b"\0"):
        offset, step = offset + len(chunk), 1 << 20
    return offset + len(chunk) - len(chunk.lstrip(b"\0"))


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
    def skipping(cls, descriptor: int, length: int) -> "Fingerprint":
        edge = min(EDGE, length)
        padding = min(length, padding_of(descriptor))
        head = os.pread(descriptor, min(EDGE, length - padding), padding)
        return cls(length, head, os.pread(descriptor, edge, length - edge), padding)

    @classmethod
    def of_first(cls, chunks: Iterable[bytes]) -> "Fingerprint":
        """Of as many as fill its head. Damage is left for whoever reads the whole text to report."""
        read = cls()
        try:
            for chunk in chunks:
                read.extend(chunk)
                if len(read.head) == EDGE:
                    break
        except InputError:
            return read if b"\n" in read.head else cls()  # half a line tells nothing
        return read

    def extend(self, data: bytes) -> None:
        text = data if self.head else data.lstrip(b"\0")
        self.padding += len(data) - len(text)
        self.head += text[: EDGE - len(self.head)]
        self.tail = (self.tail + data[-EDGE:])[-EDGE:]
        self.length += len(data)

    def is_still_in(self, descriptor: int) -> bool:
        tail_at = self.length - len(self.tail)
        return (
            os.pread(descriptor, len(self.tail), tail_at) == self.tail
            and os.pread(descriptor, len(self.head), self.padding) == self.head
        )
