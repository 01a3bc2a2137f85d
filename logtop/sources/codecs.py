"""Decompression, in bounded memory. A cut or corrupt archive is always an error."""

import re
import sys
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

from logtop.errors import damaged
from logtop.hadoop.framing import framed_blocks
from logtop.sources.blocks import BLOCK_SIZE
from logtop.sources.parquet import ParquetSlice, parquet_slices

_MAGIC = {
    "gzip": re.compile(rb"\x1f\x8b"),
    "bzip2": re.compile(rb"BZh[1-9](1AY&SY|\x17rE8P\x90)"),
    "xz": re.compile(rb"\xfd7zXZ\x00"),
    "zstd": re.compile(rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18"),
    "Parquet": re.compile(rb"PAR1[^ -~]"),
}
#: Hadoop's own codecs have no magic number.
_SUFFIXES = {".deflate": "deflate", ".snappy": "snappy", ".lz4": "lz4"}
_NOT_TEXT = {
    "a SequenceFile": re.compile(rb"SEQ[\x01-\x06]"),
    "an ORC file": re.compile(rb"ORC[^ -~]|ORC.{0,4}[\x00-\x08]", re.DOTALL),
    "a damaged or unfinished Parquet file": re.compile(rb"PAR1[^ -~]"),
    "an Avro file": re.compile(rb"Obj\x01"),
    "a zip archive or a spreadsheet": re.compile(rb"PK\x03\x04"),
    "a tar archive": re.compile(rb".{257}ustar[\x00 ]", re.DOTALL),
}


def codec_of(name: str, head: bytes) -> str | None:
    """Returns the codec of a file that begins with `head`, or None for plain text."""
    by_magic = (codec for codec, magic in _MAGIC.items() if magic.match(head))
    by_suffix = (codec for suffix, codec in _SUFFIXES.items() if name.endswith(suffix))
    return next(chain(by_magic, by_suffix), None)


def container_of(head: bytes) -> str | None:
    """Says what a file is, if it is a known container and not lines of text."""
    return next((kind for kind, magic in _NOT_TEXT.items() if magic.match(head)), None)


def peeked(stored: Iterator[bytes]) -> tuple[bytes, Iterator[bytes]]:
    """Gives a file's first few bytes, and all of its bytes still. Its first block is not kept after its turn."""
    first = next(stored, b"")
    return first[:64], chain(iter([first]), stored)


def decompress(name: str, stored: Iterator[bytes]) -> Iterator[bytes]:
    """Yields the text of a file, compressed or not. The first item of `stored` must hold the file's first 10 bytes."""
    head, stored = peeked(stored)
    codec = codec_of(name, head)
    if codec is None:
        yield from stored
        return
    if codec == "Parquet":
        yield from parquet_text(head, parquet_slices(name, stored))
        return
    try:
        yield from framed_blocks(codec, stored) if codec in ("snappy", "lz4") else _members(codec, stored)
    except ValueError as damage:
        raise damaged(name, codec, damage) from None


def parquet_text(head: bytes, slices: Iterable[ParquetSlice]) -> Iterator[bytes]:
    """Yields the slices as CSV. If there are none, it yields the file's start, for the reader to refuse."""
    for rows in slices:
        yield rows.text()
        head = b""
    yield head and head + b"\n"


def _decompressor(codec: str) -> Any:
    if codec in ("gzip", "deflate"):
        from isal import igzip_lib

        return igzip_lib.IgzipDecompressor(flag=igzip_lib.DECOMP_GZIP if codec == "gzip" else igzip_lib.DECOMP_ZLIB)
    if codec == "bzip2":
        import bz2

        return bz2.BZ2Decompressor()
    if codec == "xz":
        import lzma

        return lzma.LZMADecompressor()
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd
    return zstd.ZstdDecompressor()


def _members(codec: str, stored: Iterator[bytes]) -> Iterator[bytes]:
    # The file classes of bz2 and lzma take a corrupt later member for trailing junk, and give a short count.
    member = None
    for data in stored:
        while data or (member and not member.needs_input):
            if member is None:
                if not (data := data.lstrip(b"\0")):
                    break
                member = _decompressor(codec)
            try:
                text = member.decompress(data, BLOCK_SIZE)
            except Exception as error:  # each library has an error class of its own
                raise ValueError(error) from None
            yield text
            data, member = (member.unused_data, None) if member.eof else (b"", member)
    if member:
        raise ValueError("it is cut short")
