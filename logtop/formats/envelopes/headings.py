"""The `==> name <==` lines with which `tail` and `head` say which file the lines below are from."""

import re

from logtop.formats.text import BOM
from logtop.sources.blocks import Block

_HEADING = re.compile(rb"==> ([^\r\n]+) <==(?=\r?\n)")
_FIRST_HEADING = re.compile(rb"(?:\s|\xef\xbb\xbf|tail: [^\n]*\n)*" + _HEADING.pattern)


def begins_with_heading(data: bytes) -> bool:
    """Whether the text begins with a heading, perhaps after some of tail's own error messages."""
    return bool(_FIRST_HEADING.match(data, 0, 8192))


def under_headings(block: Block, heading: str) -> list[Block]:
    """Cuts a block at its headings, and blanks their lines. `heading` is the one in force at its start."""
    blocks, start = [], 0
    for match in _HEADING.finditer(block.data):
        if not match.start() or block.data[match.start() - 1] in b"\n\xbf":
            if data := block.data[start : match.start()].removesuffix(BOM):
                blocks.append(Block(block.origin, data, block.offset + start, heading))
            start, heading = match.end(), match[1].decode(errors="backslashreplace")
    return [*blocks, Block(block.origin, block.data[start:], block.offset + start, heading)]
