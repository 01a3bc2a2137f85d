"""The source of every path that has no scheme: the files of this machine."""

import os
import shutil
import uuid
from collections.abc import Iterable, Mapping
from stat import S_ISDIR, S_ISREG

from typing_extensions import override

from logtop.hadoop.layout import TEMPORARY
from logtop.sources.source import Entry, Kind, OpenFile, Stat, WritableSource


class LocalFiles(WritableSource):
    """Lists, reads and writes files through the operating system."""

    @override
    def list(self, folder: str) -> Iterable[Entry]:
        return [Entry(entry.name, None, entry.inode()) for entry in os.scandir(folder)]

    @override
    def stat(self, path: str) -> Stat:
        return _stat_of(os.stat(path))

    @override
    def open(self, path: str) -> OpenFile:
        return _LocalFile(path)

    @override
    def link_target(self, path: str) -> str:
        return os.path.realpath(path) if os.path.islink(path) else path

    @override
    def is_taken(self, folder: str) -> bool:
        return os.path.lexists(folder) and (not os.path.isdir(folder) or bool(os.listdir(folder)))

    @override
    def write_folder(self, folder: str, files: Mapping[str, bytes]) -> None:
        target = os.path.realpath(folder)
        unfinished = os.path.join(os.path.dirname(target), f"_logtop-{uuid.uuid4().hex}")
        # An existing folder keeps its owner and mode, and may be a mount point or the working folder.
        if is_there := os.path.isdir(target):
            unfinished = os.path.join(target, TEMPORARY)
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
        finally:
            shutil.rmtree(unfinished, ignore_errors=True)


class _LocalFile:
    """A bare descriptor, because making one of Python's file objects costs as much as reading a small file."""

    def __init__(self, path: str) -> None:
        self._descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)  # a FIFO may have taken the file's place

    def read(self, offset: int, size: int) -> bytes:
        return os.pread(self._descriptor, size, offset)

    def stat(self) -> Stat:
        return _stat_of(os.fstat(self._descriptor))

    def close(self) -> None:
        descriptor, self._descriptor = self._descriptor, -1  # its number may soon be another file's
        os.close(descriptor)


def _stat_of(status: os.stat_result) -> Stat:
    kind = Kind.FILE if S_ISREG(status.st_mode) else Kind.FOLDER if S_ISDIR(status.st_mode) else Kind.STREAM
    return Stat(kind, status.st_size, status.st_mtime_ns, (status.st_dev, status.st_ino), not status.st_nlink)


LOCAL = LocalFiles()
