"""Writes an output folder or file so that it appears whole or not at all, and never over anything unasked."""

import errno
import os
import shutil
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import IO

from logtop.errors import UsageError
from logtop.sources.paths import is_hdfs, unreadable


@contextmanager
def new_file(path: str, *, may_replace: bool) -> Iterator[IO[bytes]]:
    """To be written within the context. Raises OSError, and then what was at `path` is as it was."""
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
    if is_hdfs(folder):
        from logtop.hadoop import hdfs

        is_taken = hdfs.is_taken(folder)
    else:
        is_taken = os.path.lexists(folder) and (not os.path.isdir(folder) or bool(os.listdir(folder)))
    if is_taken:
        raise UsageError(f"{folder} is not an empty folder. Remove it, or name another for --output-dir.")


def write_folder(folder: str, files: Mapping[str, bytes]) -> None:
    check_free(folder)
    if is_hdfs(folder):
        from logtop.hadoop import hdfs

        hdfs.write_folder(folder, files)
        return
    target = os.path.realpath(folder)
    unfinished = os.path.join(os.path.dirname(target), f"_logtop-{uuid.uuid4().hex}")
    # An existing folder keeps its owner and mode, and may be a mount point or the working folder.
    is_there = os.path.isdir(target)
    if is_there:
        unfinished = os.path.join(target, "_temporary")
    try:
        for name, content in files.items():
            path = os.path.join(unfinished, name)
            os.makedirs(os.path.dirname(path), exist_ok=True)
            with open(path, "xb") as file:
                file.write(content)
        for name in dict.fromkeys(name.partition("/")[0] for name in files) if is_there else ():
            os.rename(os.path.join(unfinished, name), os.path.join(target, name))
        if not is_there:
            os.rename(unfinished, target)
    except OSError as error:
        raise unreadable(folder, error, is_output=True) from None
    finally:
        shutil.rmtree(unfinished, ignore_errors=True)
