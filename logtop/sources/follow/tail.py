"""Starts reading in the middle of a file, for --tail and at a checkpoint."""

import codecs

from logtop.sources.blocks import PREAMBLE_SIZE, LineCutter, Origin, software_line
from logtop.sources.follow.fingerprint import Fingerprint
from logtop.sources.follow.followed import FollowedFile
from logtop.sources.source import OpenFile

_STEP = 1 << 20


def skip_to_tail(followed: FollowedFile, file: OpenFile, count: int, encoding: str) -> bool:
    """Makes reading begin `count` lines from the end. Returns False if the file has no more lines than that."""
    encoding = _exact_encoding(file, encoding)
    if offset := _start_of_last_lines(file, file.stat().size, count, encoding):
        skip_to(followed, file, offset, encoding)
    return offset > 0


def skip_to(followed: FollowedFile, file: OpenFile, offset: int, encoding: str) -> None:
    """Makes reading begin at an offset, keeping the earlier lines that the parser needs as a header."""
    # If reading begins at a line's ending, that line is one of the earlier ones.
    followed.origin.preamble = _preamble_before(file, offset + (file.read(offset, 1) == b"\n"), encoding)
    followed.cutter = LineCutter(followed.origin, encoding, offset)
    followed.read = Fingerprint.of_file(file, offset)


def _exact_encoding(file: OpenFile, encoding: str) -> str:
    """The encoding with its byte order, since the middle of a file has no byte order mark."""
    name = codecs.lookup(encoding).name
    if name not in ("utf-16", "utf-32"):
        return name.removesuffix("-sig")
    return f"{name}-be" if file.read(0, 4).lstrip(b"\0").startswith(b"\xfe\xff") else f"{name}-le"


def _start_of_last_lines(file: OpenFile, end: int, count: int, encoding: str) -> int:
    """The offset of the last `count` whole lines. An unfinished line after them is not counted."""
    head = file.read(0, _STEP)
    ending = "\n".encode(encoding)
    if ending not in head and "\r".encode(encoding) in head:
        ending = "\r".encode(encoding)
    wanted = count + 1
    while end:
        start = (end - 1) // _STEP * _STEP
        data = file.read(start, end - start)
        if len(ending) == 1 and (held := data.count(ending)) < wanted:
            wanted -= held
        else:
            place = len(data)
            while (place := data.rfind(ending, 0, place)) >= 0:
                wanted -= place % len(ending) == 0
                if not wanted:
                    return start + place + len(ending)
        end = start
    return 0


def _preamble_before(file: OpenFile, offset: int, encoding: str) -> bytes:
    """The file's first lines, and the W3C directive that is in force at `offset`."""

    def lines_at(start: int) -> bytes:
        data = file.read(start, min(PREAMBLE_SIZE, offset - start))
        return b"".join(block.data for block in LineCutter(Origin(""), encoding).feed(data))

    preamble, directive = lines_at(0), "#Fields:".encode(encoding)
    if b"#Fields:" in preamble:
        for start in range(offset // _STEP * _STEP, -1, -_STEP):
            data = file.read(start, min(_STEP + len(directive), offset - start))
            if (place := data.rfind(directive)) >= 0:
                return software_line(preamble) + lines_at(start + place)
    return preamble or b"\n"
