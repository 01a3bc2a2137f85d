"""Divides the input among Spark's tasks, so that every line is in exactly one."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from logtop.formats.detection.sample import Hints
from logtop.formats.envelopes.headings import begins_with_heading
from logtop.formats.reader import Chunk, Reader
from logtop.parse.files import bytes_between, chunks_of, format_at_top
from logtop.sources.blocks import cut_blocks
from logtop.sources.codecs import codec_of
from logtop.sources.paths import Input

_PROBE = 1 << 16
#: What opening a file costs, as bytes, when small ones are packed into a task.
_OPEN_COST = 1 << 14
_LINE_END = re.compile(rb"\n|\r(?=[^\n])")


@dataclass(frozen=True)
class Split:
    """One task's part of a file."""

    item: Input
    #: The lines that begin in this range of bytes; None for the whole file.
    bounds: tuple[int, int] | None = None

    def chunks(self, reader: Reader) -> Iterator[Chunk]:
        """Yields the chunks of this split's lines."""
        from_the_top = chunks_of(self.item, reader)
        if not self.bounds:
            yield from from_the_top
            return
        # Every split takes the format, and the end of any header, from the top of the file, as a single reader would.
        if not (first := next(from_the_top, None)):
            return
        start, end = (max(first.block.offset, _line_start(self.item, bound)) for bound in self.bounds)
        header_lines = first.lines_before * (self.bounds[0] == 0)
        for block in cut_blocks(first.block.origin, bytes_between(self.item, start, end), offset=start):
            for chunk in reader.read_from(first, block):
                yield replace(chunk, lines_before=header_lines)
                header_lines = 0


def plan_tasks(inputs: Sequence[Input], split_size: int, hints: Hints) -> list[list[Split]]:
    """Returns the splits of each task, in input order. Large plain files are cut, and small ones packed together."""
    tasks: list[list[Split]] = []
    room = 0
    for item in inputs:
        size = item.size or 0
        if size > split_size and _can_be_cut(item, hints):
            tasks += [[Split(item, (start, min(size, start + split_size)))] for start in range(0, size, split_size)]
            room = 0
            continue
        if size + _OPEN_COST > room:
            tasks.append([])
            room = split_size
        tasks[-1].append(Split(item))
        room -= size + _OPEN_COST
    return tasks


def _can_be_cut(item: Input, hints: Hints) -> bool:
    """A file cannot be cut if a line depends on those above it, or if offsets in its text and its bytes differ."""
    head = next(item.read(0, _PROBE), b"")
    if hints.encoding != "utf-8" or codec_of(item.name, head) or begins_with_heading(head):
        return False
    format = format_at_top(item, Reader(hints))
    return format is not None and format.lines_stand_alone


def _line_start(item: Input, offset: int) -> int:
    """The offset of the first line that begins at or after `offset`."""
    if offset in (0, item.size):
        return offset
    at, text = offset - 1, b""
    for data in item.read(at, _PROBE):
        text = text[-1:] + data  # a CR at the end of one read may be half of a CRLF
        if match := _LINE_END.search(text):
            return at + len(data) - len(text) + match.end()
        at += len(data)
    return at
