"""Reads inputs that have an end as chunks, and looks at their first lines ahead of that."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice

from logtop.errors import InputError
from logtop.formats.base import Format
from logtop.formats.detection.sample import Hints
from logtop.formats.reader import ANY_KIND, REQUESTS, RESULTS, Chunk, Reader, kind_of
from logtop.formats.splitting.tables import TableFormat
from logtop.sources.blocks import BLOCK_SIZE, Block, Origin, cut_blocks
from logtop.sources.codecs import codec_of, decompress, parquet_text, peeked
from logtop.sources.parquet import ParquetSlice, parquet_slices
from logtop.sources.paths import Input
from logtop.sources.prefetch import prefetched

_TOP = 1 << 16


def chunks_of(item: Input, reader: Reader, on_read: Callable[[int], None] = lambda size: None) -> Iterator[Chunk]:
    """Yields the chunks of an input. Raises InputError if it cannot be read and must not be skipped."""

    def stored() -> Iterator[bytes]:
        for data in item.read(0, BLOCK_SIZE):
            on_read(len(data))
            yield data

    head, parts = peeked(stored())
    if codec_of(item.name, head) == "Parquet":
        yield from _parquet_chunks(item.origin(), head, iter(parquet_slices(item.name, parts)), reader)
    else:
        yield from chunks_in(item.origin(), decompress(item.name, parts), reader)


def _parquet_chunks(origin: Origin, head: bytes, slices: Iterator[ParquetSlice], reader: Reader) -> Iterator[Chunk]:
    """Reads slices as text for as long as their format may change, and then as columns."""
    last: Chunk | None = None

    def as_text() -> Iterator[ParquetSlice]:
        while not (last and isinstance(last.format, TableFormat) and last.format.is_final) and (
            rows := next(slices, None)
        ):
            yield rows

    for last in chunks_in(origin, parquet_text(head, as_text()), reader):
        yield last
    if last:
        for rows in slices:
            yield Chunk(Block(origin, b"", last.block.end, table=rows, rows_before=rows.start), last.format)


def chunks_in(origin: Origin, text: Iterable[bytes], reader: Reader) -> Iterator[Chunk]:
    """Yields the chunks of an origin's whole text. Raises InputError as `chunks_of` does."""
    has_chunks = False
    for block in cut_blocks(origin, text, reader.hints.encoding):
        for chunk in reader.read(block):
            has_chunks = True
            yield chunk
        if reader.has_abandoned(origin):
            break
    yield from reader.finish(origin)
    # A file is refused as a whole, so once some of it has been counted it cannot be skipped.
    reader.insist_on(origin, is_begun=has_chunks)


def bytes_between(item: Input, start: int, end: int) -> Iterator[bytes]:
    """Yields a file's stored bytes from `start` up to `end`, or up to its own end."""
    if start >= end:
        return
    for data in item.read(start, min(BLOCK_SIZE, end - start)):
        yield data[: end - start]
        if (start := start + len(data)) >= end:
            return


def format_at_top(item: Input, reader: Reader) -> Format | None:
    """Detects a file's format from its first lines alone. Any fault in it is reported later, when it is read."""
    heads = (data[:_TOP] for data in decompress(item.name, item.read(0, _TOP)) if data)
    with suppress(InputError):
        return next((chunk.format for chunk in chunks_in(item.origin(), islice(heads, 1), reader)), None)
    return None


def fields_at_top(inputs: Sequence[Input], hints: Hints) -> set[str]:
    """Returns the fields that several files have between them, going by their first lines."""
    reader, fields = Reader(hints, ANY_KIND), set[str]()
    for item in prefetched(inputs) if len(inputs) > 1 else ():
        if item.size and (format := format_at_top(item, reader)) and format.holds_requests:
            fields |= format.provides
    return fields


def kind_to_read(inputs: Sequence[Input], hints: Hints) -> str | None:
    """Decides what to count among several files: requests if any file holds some, or else earlier results.

    Returns None if that can only be seen as they are read.
    """
    kinds: dict[str, str] = {}
    reader = Reader(hints, ANY_KIND)
    for item in inputs if len(inputs) > 1 else ():
        if item.size and (format := format_at_top(item, reader)):
            kinds.setdefault(kind_of(item.origin(), format), os.path.dirname(item.name))
        if REQUESTS in kinds:
            return REQUESTS
    tables = {
        kind: folder for kind, folder in kinds.items() if kind != RESULTS and os.path.basename(folder) != "totals"
    }
    if len(tables) > 1:
        raise InputError(
            f"{' and '.join(tables.values())} are tables of one report, which do not add up. Name one of them."
        )
    return next(iter(tables or kinds), None)
