"""Memory with an unreadable page on each side, so that a kernel which oversteps its bounds kills the test."""

import ctypes
import mmap
import struct

import numpy as np

from logtop.native.arrow import Buffers, Columns
from logtop.native.records import Output

_LIBC = ctypes.CDLL(None, use_errno=True)
TRICKY = [
    *'"\\ \t,;|[]{}-:?#%/=.0199xGé٣\xa0😀',
    '\\"',
    '" "',
    '""',
    ", ",
    " : ",
    "  ",
    "GET /",
    "9" * 25,
    "\\u00e9",
    "",
]


def _between_guards(sizes):
    """Gives memory with some whole pages for each size, and the bounds of those. All other pages are unreadable."""
    bounds, end = [], 0
    for size in sizes:
        start = end + mmap.PAGESIZE
        bounds.append((start, end := start + (size // mmap.PAGESIZE + 1) * mmap.PAGESIZE))
    memory = np.frombuffer(mmap.mmap(-1, end + mmap.PAGESIZE), np.uint8)
    for guard in (0, *(end for _, end in bounds)):
        assert not _LIBC.mprotect(ctypes.c_void_p(memory.ctypes.data + guard), mmap.PAGESIZE, 0)
    return memory, bounds


def guarded_array(shape, dtype=float):
    """Stands in for np.empty and np.zeros. The array ends where an unreadable page begins."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    memory, [(_, end)] = _between_guards([size])
    return memory[end - size : end].view(dtype).reshape(shape)


def guarded_column(texts):
    """Gives a column in which each long text touches an unreadable page: by turns with its end and with its start."""
    encoded = [text.encode() for text in texts]
    memory, bounds = _between_guards(map(len, encoded))
    views = b""
    for row, (text, (start, end)) in enumerate(zip(encoded, bounds, strict=True)):
        start = start if row % 3 == 2 else end - len(text)
        memory[start : start + len(text)] = np.frombuffer(text, np.uint8)
        views += (
            struct.pack("<i4sii", len(text), text, 0, start)
            if len(text) > 12
            else struct.pack("<i12s", len(text), text)
        )
    column = Columns(len(texts), 1, Buffers.of(memory))
    ctypes.memmove(int(column.record[Output.VIEWS]), views, len(views))
    return column.finished()[0]


def mangled(lines, chance, count):
    """Gives so many lines like these. Some are unchanged, so that the scanner learns their shape and is then misled."""
    found = []
    for line in chance.choices(lines, k=count):
        for _ in range(chance.choice([0, 0, 1, 1, 1, 2, 4])):
            start = chance.randint(0, len(line))
            piece = chance.choice(TRICKY) if chance.random() < 0.9 else line[chance.randint(0, len(line)) :]
            line = line[:start] + piece + line[start + chance.choice([0, 0, 1, 1, 4, 500]) :]
        found.append(line)
    return found
