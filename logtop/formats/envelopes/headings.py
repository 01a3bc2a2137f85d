"""The `==> name <==` lines with which `tail` and `head` say which file the lines below are from."""

import re

from logtop.formats.text import BOM
from logtop.sources.blocks import Block

_HEADING = re.compile(rb"==> ([^\r\n]+) <==(?=\r?\n)")
_FIRST_HEADING = re.compile(rb"(?:\s|\xef\xbb\xbf|tail: [^\n]*\n)*" + _HEADING.pattern)


def begins_with_heading(data: bytes) -> bool:
    """After any complaints, where tail's errors go the same way."""
    return bool(_FIRST_HEADING.match(data, 0, 8192))


def under_headings(block: Block, heading: str) -> list[Block]:
    """The stretches of a block that begins under `heading`. Of a heading's line, only the ending is left."""
    blocks, start = [], 0
    for match in _HEADING.finditer(block.data):
        if not match.start() or block.data[match.start() - 1] in b"\n\xbf":
            if data := block.data[start : match.start()].removesuffix(BOM):
                blocks.append(Block(block.origin, data, block.offset + start, heading))
            start, heading = match.end(), match[1].decode(errors="backslashreplace")
    return [*blocks, Block(block.origin, block.data[start:], block.offset + start, heading)]
