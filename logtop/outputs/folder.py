"""Writes an output folder or file so that it appears whole or not at all, and never over anything unasked."""

import errno
import os
import shutil
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import IO

from logtop.errors import UsageError
from logtop.sources.paths import unreadable
from logtop.sources.schemes import source_of
from logtop.sources.source import WritableSource


@contextmanager
def new_file(path: str, *, may_replace: bool) -> Iterator[IO[bytes]]:
    """Opens a file that takes its place at `path` once the context ends.

    If that fails with OSError, whatever was at `path` is as it was.
    """
    target = os.path.realpath(path)
    if os.path.lexists(path) and not may_replace:
        raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST))
    if os.path.exists(target) and not os.path.isfile(target):
        raise OSError(errno.EINVAL, "it is not a plain file")  # opening a FIFO would wait for a reader
    unfinished = os.path.join(os.path.dirname(target), f".logtop-{uuid.uuid4().hex}")
    try:
        with open(unfinished, "xb") as file:
            if os.path.exists(target):
                shutil.copymode(target, unfinished)
            yield file
        os.replace(unfinished, target)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(unfinished)


def check_free(folder: str) -> None:
    """Raises UsageError unless a report can be written to a folder: it must be empty or absent."""
    if _source_for(folder).is_taken(folder):
        raise UsageError(f"{folder} is not an empty folder. Remove it, or name another for --output-dir.")


def write_folder(folder: str, files: Mapping[str, bytes]) -> None:
    """Writes files, given by their relative paths, into a folder that is empty or absent."""
    check_free(folder)
    try:
        _source_for(folder).write_folder(folder, files)
    except OSError as error:
        raise unreadable(folder, error, is_output=True) from None


def _source_for(folder: str) -> WritableSource:
    if not isinstance(source := source_of(folder), WritableSource):
        raise UsageError(f"--output-dir cannot write to {source.name}. Name a local folder.")
    return source
