"""The framing that Hadoop puts around Snappy and LZ4 data."""

from collections.abc import Iterator

#: Hadoop's buffers are 256 KiB by default, and a block is at most one write; more than this is a damaged header.
_LARGEST_BLOCK = 256 << 20
_OTHER_FRAMINGS = {b"\x04\x22\x4d\x18": "lz4 -dc", b"\xff\x06\x00\x00": "snzip -dc"}


class _Stream:
    """Hands out the bytes of an iterator, so many at a time."""

    def __init__(self, stored: Iterator[bytes]) -> None:
        self._stored, self._rest = stored, memoryview(b"")

    @property
    def has_ended(self) -> bool:
        self._rest = self._rest or memoryview(next(filter(None, self._stored), b""))
        return not self._rest

    def take(self, size: int) -> bytes:
        parts = []
        while size:
            if self.has_ended:
                raise ValueError("it is cut short")
            parts.append(self._rest[:size])
            self._rest, size = self._rest[size:], size - len(parts[-1])
        return b"".join(parts)

    def size(self) -> int:
        header = self.take(4)
        if tool := _OTHER_FRAMINGS.get(header):
            raise ValueError(f"it is not in Hadoop's framing; pipe it through {tool}")
        if (size := int.from_bytes(header)) > _LARGEST_BLOCK:
            raise ValueError("a block's size makes no sense")
        return size


def framed_blocks(codec: str, stored: Iterator[bytes]) -> Iterator[bytes]:
    """Decompresses a file in Hadoop's framing, block by block. Raises ValueError if it is damaged.

    A block is the size of its text, followed by one or more compressed pieces, each after its own size.
    """
    import cramjam

    stream = _Stream(stored)
    while not stream.has_ended:
        block, filled = memoryview(bytearray(stream.size())), 0
        while filled < len(block):
            piece, room = stream.take(stream.size()), block[filled:]
            try:
                if codec == "snappy":
                    filled += cramjam.snappy.decompress_raw_into(piece, room)
                else:
                    filled += cramjam.lz4.decompress_block_into(piece, room, len(room))
            except cramjam.DecompressionError as error:
                raise ValueError(error) from None
        yield bytes(block)
