"""Hadoop's .crc side files. Plain, Snappy and LZ4 parts have no checksum of their own, so only these show damage."""

from collections.abc import Callable, Iterator

import numpy as np
from isal.isal_zlib import crc32

from logtop.errors import InputError

MISMATCH = "it does not match Hadoop's checksums, so it is cut or corrupt"
#: A side file has these four bytes, then the length of a stretch, then the checksum of each stretch of the part.
_MAGIC = b"crc\0"


def side_file_of(path: str) -> str:
    """Returns the path of the .crc file that belongs to a part."""
    folder, slash, name = path.rpartition("/")
    return f"{folder}{slash}.{name}.crc"


def checked(
    name: str, size: int, offset: int, part: Iterator[bytes], read_sums: Callable[[int, int], bytes], sums_size: int
) -> Iterator[bytes]:
    """Passes on the bytes of a part from `offset` on, and raises InputError where they fail their checksums.

    `read_sums` reads the side file, given an offset and a length. `size` and `sums_size` are those of the two files.
    """
    side_file = side_file_of(name).rpartition("/")[2]
    damage = InputError(f"{name}: {MISMATCH}. Fetch it again; if it was edited on purpose, remove {side_file}.")
    header = read_sums(0, 8)
    if not header.startswith(_MAGIC) or not (step := int.from_bytes(header[4:])):
        yield from part
        return
    if sums_size != 8 + 4 * -(-size // step):
        raise damage
    position, skip, rest = 8 + 4 * -(-offset // step), -offset % step, b""
    for data in part:
        unchecked, skip = rest + data[skip:], max(0, skip - len(data))
        count, offset = len(unchecked) // step, offset + len(data)
        stretches = np.frombuffer(unchecked, np.uint8, count * step).reshape(count, step)
        sums, rest = np.fromiter(map(crc32, stretches), ">u4", count).tobytes(), unchecked[count * step :]
        if offset == size and rest:
            sums += crc32(rest).to_bytes(4)
        if sums != read_sums(position, len(sums)):
            raise damage
        position += len(sums)
        yield data
