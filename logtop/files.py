"""Writes and locks files so that a crash never leaves one half written."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from uuid import uuid4

DRAFT_SUFFIX = ".new"


@contextmanager
def replacing(path: str, *, is_locked: bool = False) -> Iterator[str]:
    """Gives the path of a draft to write, and renames it to `path` at the end. After an error it removes the draft.

    If the caller holds a lock, the draft has a fixed name, so the next writer overwrites one that a crash left.
    """
    draft = path + DRAFT_SUFFIX if is_locked else f"{path}.{uuid4().hex}{DRAFT_SUFFIX}"
    with _removed_on_error(draft):
        yield draft
        os.rename(draft, path)


def write_private(path: str, data: bytes | memoryview, *, is_durable: bool = True) -> None:
    """Writes a file that only its owner can read, or leaves none. A durable one is on the disk when this returns."""
    with open(path, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file, _removed_on_error(path):
        file.write(data)
        file.flush()
        if is_durable:
            os.fsync(file.fileno())


@contextmanager
def _removed_on_error(path: str) -> Iterator[None]:
    try:
        yield
    except BaseException:
        with suppress(OSError):
            os.unlink(path)
        raise


def try_lock(path: str) -> int | None:
    """Takes an exclusive lock on a file, and gives its descriptor. None if the lock is already held.

    The lock lasts until the descriptor is closed, and so never outlives the process.
    """
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        return None
    return descriptor


def sync_folder(folder: str) -> None:
    """Flushes a folder's list of files to the disk."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
