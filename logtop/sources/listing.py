"""From the paths that a user types to inputs, local or in HDFS."""

import errno
import os
import re
import stat
from collections.abc import Iterable, Iterator
from functools import partial

from logtop.client.notices import Notice, Topic, about
from logtop.errors import InputError
from logtop.hadoop.framing import checked, checksum_file
from logtop.sources.paths import (
    STDIN,
    STDIN_NAME,
    Input,
    Listing,
    is_hadoop_part,
    is_hdfs,
    is_pattern,
    local_files,
    partitions_of,
    unreadable,
)


def list_inputs(paths: Iterable[str]) -> Listing:
    """Every file that the paths mean, each once however many of them lead to it."""
    notices: list[Notice] = []
    found: dict[object, Input] = {}
    for path in paths:
        for identity, item in _inputs_of(path, notices):
            if identity not in found or item.required:
                found[identity] = item
    for skipped in about(notices, Topic.SKIPPED):
        if partitions_of(os.path.join(skipped.file, "")):  # an export's data must never be passed over
            raise InputError(f"{skipped.file}: {skipped.text}")
    return Listing(list(found.values()), notices)


def _inputs_of(path: str, notices: list[Notice]) -> Iterator[tuple[object, Input]]:
    if path == STDIN:
        yield path, Input(STDIN_NAME, None, _read_stdin)
        return
    if is_hdfs(path):
        from logtop.hadoop import hdfs

        yield from ((item.name, item) for item in hdfs.list_files(path, notices))
        return
    try:
        files = list(local_files(path, notices))
        if not files and is_pattern(path):
            raise InputError(f"{path}: no file matches. Check the pattern.")
        if not files:
            notices.append(Notice(Topic.WARNING, f"{path} holds no files to read"))
        here = "" if os.path.isabs(path) else f"{os.getcwd()}/"  # an executor has another
        for file in files:
            status = os.stat(file)
            size = status.st_size if stat.S_ISREG(status.st_mode) else None
            is_part = is_hadoop_part(file)
            reader = _read_checked if is_part and os.access(checksum_file(file), os.R_OK) else _read_file
            read = partial(reader, file, here + file, size)
            item = Input(file, size, read, file == path or is_part, partitions_of(file))
            yield (status.st_dev, status.st_ino), item
    except OSError as error:
        raise unreadable(error.filename or path, error) from None


def report_table(path: str) -> str | None:
    """Which table this file is, if --output-dir wrote it."""
    if not path.endswith("part-r-00000"):
        return None
    folder, name = os.path.split(re.sub(r"/[^/]*=[^/]*(?=/[^/]*$)", "", path))  # with --per, each has partitions
    report, table = os.path.split(folder if is_hdfs(path) else os.path.abspath(folder))
    totals = os.path.join(report, "totals", name)
    if is_hdfs(path):
        from logtop.hadoop import hdfs

        return table if hdfs.is_taken(totals) else None
    return table if os.path.exists(totals) else None


def _read_file(name: str, path: str, size: int | None, offset: int, step: int) -> Iterator[bytes]:
    try:
        if size:
            yield from _line_aligned(path, size, offset, step)
        else:  # a pipe; or a file that, like those in /proc, may have text all the same
            with open(path, "rb") as file:
                yield from iter(partial(file.read, step), b"")
    except OSError as error:
        raise unreadable(name, error) from None


def _read_checked(name: str, path: str, size: int | None, offset: int, step: int) -> Iterator[bytes]:
    return checked(name, checksum_file(path), size or 0, offset, _read_file(name, path, size, offset, step))


def _line_aligned(path: str, size: int, offset: int, step: int) -> Iterator[bytes]:
    """The file as long as it was when listed. A chunk that ends with a line need not be copied to make a block."""
    descriptor = os.open(path, os.O_RDONLY)  # a file object costs as much as reading a small part
    try:
        while offset < size:
            is_last = size - offset <= step
            length = size - offset if is_last else step + os.pread(descriptor, 1024, offset + step).find(b"\n") + 1
            if not (chunk := os.pread(descriptor, length, offset)):
                raise OSError(errno.EIO, "it was truncated while being read; try again")
            yield chunk
            offset += len(chunk)
    finally:
        os.close(descriptor)


def _read_stdin(offset: int, step: int) -> Iterator[bytes]:
    return iter(partial(open(0, "rb", closefd=False).read, step), b"")
