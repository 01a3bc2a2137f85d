"""Enough about the bytes read from a file to know them again, in it or in a copy."""

import os
from collections.abc import Generator, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from enum import Enum, auto

from isal.isal_zlib import crc32

from logtop.errors import InputError

EDGE = 4096
_MOST_CHECKPOINTS = 256


class Likeness(Enum):
    """How another file's text stands to the bytes read."""

    DIFFERENT = auto()
    SHORTER = auto()
    LONGER = auto()
    EQUAL = auto()


def padding_of(descriptor: int) -> int:
    """How many NULs a plain file begins with."""
    offset, step = 0, EDGE
    while (chunk := os.pread(descriptor, step, offset)) and not chunk.strip(b"\0"):
        offset, step = offset + len(chunk), 1 << 20
    return offset + len(chunk) - len(chunk.lstrip(b"\0"))


@dataclass
class Fingerprint:
    """The length, first and last bytes, and checksums of the text read so far."""

    length: int = 0
    #: The first bytes after the padding.
    head: bytes = b""
    tail: bytes = b""
    #: How many NULs come first. A writer that does not append leaves them after each truncation, alike in every copy.
    padding: int = 0
    #: Checksums cover the bytes from here on; the earlier ones were skipped.
    start: int = 0
    checksum: int = 0
    #: (length, checksum) after some of the reads, for telling a shorter copy.
    checkpoints: list[tuple[int, int]] = field(default_factory=list)

    @classmethod
    def skipping(cls, descriptor: int, length: int) -> "Fingerprint":
        edge = min(EDGE, length)
        padding = min(length, padding_of(descriptor))
        head = os.pread(descriptor, min(EDGE, length - padding), padding)
        return cls(length, head, os.pread(descriptor, edge, length - edge), padding, start=length)

    @classmethod
    def of_first(cls, chunks: Iterable[bytes]) -> "Fingerprint":
        """Of as many as fill its head. Damage is left for whoever reads the whole text to report."""
        read = cls()
        with suppress(InputError):
            for chunk in chunks:
                read.extend(chunk)
                if len(read.head) == EDGE:
                    break
        return read

    def extend(self, data: bytes) -> None:
        text = data if self.head else data.lstrip(b"\0")
        self.padding += len(data) - len(text)
        self.head += text[: EDGE - len(self.head)]
        self.tail = (self.tail + data[-EDGE:])[-EDGE:]
        self.length += len(data)
        self.checksum = crc32(data, self.checksum)
        self.checkpoints.append((self.length, self.checksum))
        if len(self.checkpoints) > _MOST_CHECKPOINTS:
            del self.checkpoints[1 : _MOST_CHECKPOINTS // 2 : 2]

    def taking(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        """Passes the chunks on, and extends itself by each."""
        for chunk in chunks:
            self.extend(chunk)
            yield chunk

    def is_still_in(self, descriptor: int) -> bool:
        tail_at = self.length - len(self.tail)
        return (
            os.pread(descriptor, len(self.tail), tail_at) == self.tail
            and os.pread(descriptor, len(self.head), self.padding) == self.head
        )

    def begins_like(self, head: bytes) -> bool:
        return bool(self.head) and self.head[: len(head)] == head[: len(self.head)]

    def compare(self, chunks: Iterable[bytes]) -> Generator[None, None, Likeness]:
        """Yields after each chunk, so that a large file does not hold up its caller."""
        checkpoints = list(reversed(self.checkpoints))
        offset, summed, checksum = 0, self.start, 0
        for chunk in chunks:
            end = offset + len(chunk)
            if chunk[: max(0, self.padding - offset)].strip(b"\0"):
                return Likeness.DIFFERENT
            for known, at in ((self.head, self.padding), (self.tail, self.length - len(self.tail))):
                low, high = max(offset, at), min(end, at + len(known))
                if low < high and chunk[low - offset : high - offset] != known[low - at : high - at]:
                    return Likeness.DIFFERENT
            while checkpoints and summed < end:
                stop = min(end, checkpoints[-1][0])
                checksum, summed = crc32(memoryview(chunk)[summed - offset : stop - offset], checksum), stop
                if summed == checkpoints[-1][0] and checksum != checkpoints.pop()[1]:
                    return Likeness.DIFFERENT
            if end > self.length:
                return Likeness.LONGER
            offset = end
            yield
        return Likeness.EQUAL if offset == self.length else Likeness.SHORTER
