"""Hadoop's own file formats: its block framing for Snappy and LZ4, and its .crc side files."""

import os
from collections.abc import Iterator

import numpy as np
from isal.isal_zlib import crc32

from logtop.errors import InputError

#: Hadoop's buffers are 256 KiB by default, and a block is at most one write; more than this is a damaged header.
_LARGEST_BLOCK = 256 << 20
_OTHER_FRAMINGS = {b"\x04\x22\x4d\x18": "lz4 -dc", b"\xff\x06\x00\x00": "snzip -dc"}
_CRC_MAGIC = b"crc\0"


class _Stream:
    """Chunks of bytes that can be taken so many at a time."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks, self._rest = chunks, memoryview(b"")

    @property
    def has_ended(self) -> bool:
        self._rest = self._rest or memoryview(next(filter(None, self._chunks), b""))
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


def framed_blocks(codec: str, chunks: Iterator[bytes]) -> Iterator[bytes]:
    """A block is its size as text, then one or more compressed chunks, each after its own size."""
    import cramjam

    stream = _Stream(chunks)
    while not stream.has_ended:
        block, filled = memoryview(bytearray(stream.size())), 0
        while filled < len(block):
            chunk, room = stream.take(stream.size()), block[filled:]
            try:
                if codec == "snappy":
                    filled += cramjam.snappy.decompress_raw_into(chunk, room)
                else:
                    filled += cramjam.lz4.decompress_block_into(chunk, room, len(room))
            except cramjam.DecompressionError as error:
                raise ValueError(error) from None
        yield bytes(block)


def checksum_file(path: str) -> str:
    folder, slash, name = path.rpartition("/")
    return f"{folder}{slash}.{name}.crc"


def checked(name: str, side_file: str, size: int, offset: int, chunks: Iterator[bytes]) -> Iterator[bytes]:
    """Plain, Snappy and LZ4 parts have no checksum of their own, so only the side file can show damage."""
    damage = InputError(
        f"{name}: it does not match Hadoop's checksums, so it is cut or corrupt. "
        f"Fetch it again; if it was edited on purpose, remove {os.path.basename(side_file)}."
    )
    with open(side_file, "rb") as sums:
        header = sums.read(8)
        if not header.startswith(_CRC_MAGIC) or not (step := int.from_bytes(header[4:])):
            yield from chunks
            return
        if os.fstat(sums.fileno()).st_size != 8 + 4 * -(-size // step):
            raise damage
        sums.seek(8 + 4 * -(-offset // step))
        skip, rest = -offset % step, b""
        for chunk in chunks:
            data, skip = rest + chunk[skip:], max(0, skip - len(chunk))
            count, offset = len(data) // step, offset + len(chunk)
            stretches = np.frombuffer(data, np.uint8, count * step).reshape(count, step)
            is_intact = np.fromiter(map(crc32, stretches), ">u4", count).tobytes() == sums.read(4 * count)
            rest = data[count * step :]
            if not is_intact or (offset == size and rest and crc32(rest) != int.from_bytes(sums.read(4))):
                raise damage
            yield chunk
