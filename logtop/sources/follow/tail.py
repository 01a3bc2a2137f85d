"""Starting in the middle of a file: for --tail, and at a checkpoint."""

import codecs
import os

from logtop.sources.blocks import PREAMBLE_SIZE, LineCutter, Origin, software_line
from logtop.sources.follow.fingerprint import Fingerprint
from logtop.sources.follow.generation import Generation

_STEP = 1 << 20


def skip_to_tail(generation: Generation, descriptor: int, count: int, encoding: str) -> bool:
    """Makes a new generation begin `count` lines from the end. False if the file has no more than that."""
    encoding = _exact_encoding(descriptor, encoding)
    if offset := _start_of_last_lines(descriptor, os.fstat(descriptor).st_size, count, encoding):
        skip_to(generation, descriptor, offset, encoding)
    return offset > 0


def skip_to(generation: Generation, descriptor: int, offset: int, encoding: str) -> None:
    generation.origin.preamble = _preamble_before(descriptor, offset, encoding)
    generation.cutter = LineCutter(generation.origin, encoding, offset)
    generation.read = Fingerprint.skipping(descriptor, offset)


def _exact_encoding(descriptor: int, encoding: str) -> str:
    """Mid-file there is no byte order mark to go by."""
    name = codecs.lookup(encoding).name
    if name not in ("utf-16", "utf-32"):
        return name.removesuffix("-sig")
    return f"{name}-be" if os.pread(descriptor, 4, 0).lstrip(b"\0").startswith(b"\xfe\xff") else f"{name}-le"


def _start_of_last_lines(descriptor: int, end: int, count: int, encoding: str) -> int:
    """An unfinished last line is not one of them, and is still to be read."""
    head = os.pread(descriptor, _STEP, 0)
    ending = "\n".encode(encoding)
    if ending not in head and "\r".encode(encoding) in head:
        ending = "\r".encode(encoding)
    wanted = count + 1
    while end:
        start = (end - 1) // _STEP * _STEP
        chunk = os.pread(descriptor, end - start, start)
        if len(ending) == 1 and (held := chunk.count(ending)) < wanted:
            wanted -= held
        else:
            place = len(chunk)
            while (place := chunk.rfind(ending, 0, place)) >= 0:
                wanted -= place % len(ending) == 0
                if not wanted:
                    return start + place + len(ending)
        end = start
    return 0


def _preamble_before(descriptor: int, offset: int, encoding: str) -> bytes:
    """The file's first lines, and the W3C directive that is in force at `offset`."""

    def lines_at(start: int) -> bytes:
        data = os.pread(descriptor, min(PREAMBLE_SIZE, offset - start), start)
        return b"".join(block.data for block in LineCutter(Origin(""), encoding).feed(data))

    preamble, directive = lines_at(0), "#Fields:".encode(encoding)
    if b"#Fields:" in preamble:
        for start in range(offset // _STEP * _STEP, -1, -_STEP):
            chunk = os.pread(descriptor, min(_STEP + len(directive), offset - start), start)
            if (place := chunk.rfind(directive)) >= 0:
                return software_line(preamble) + lines_at(start + place)
    return preamble or b"\n"
