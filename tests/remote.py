"""A source that tells as little as SFTP does: no inodes, and times in whole seconds. `test://host/a` is the file /a."""

import errno
import os
from pathlib import Path
from stat import S_ISDIR

from logtop.sources.source import Entry, Kind, Source, Stat


def url(path):
    return f"test://host{path}"


def _described(status):
    return Stat(Kind.FOLDER if S_ISDIR(status.st_mode) else Kind.FILE, status.st_size, int(status.st_mtime) * 10**9)


class Remote(Source):
    #: Tests cut the link with this.
    is_down = False

    def list(self, folder):
        return [Entry(name) for name in os.listdir(_reach(folder))]

    def stat(self, path):
        return _described(_reach(path).stat())

    def open(self, path):
        return RemoteFile(_reach(path).open("rb", buffering=0))


class RemoteFile:
    def __init__(self, file):
        self.file, self.close = file, file.close

    def read(self, offset, size):
        return os.pread(_over_the_link(self.file.fileno()), size, offset)

    def stat(self):
        return _described(os.fstat(_over_the_link(self.file.fileno())))


class WrittenOnce(Remote):
    """The same as an object store, whose files never change."""

    name, is_immutable = "the bucket", True


def _reach(path):
    return _over_the_link(Path(path.partition("://host")[2]))


def _over_the_link(value):
    if Remote.is_down:
        raise ConnectionResetError(errno.ECONNRESET, "The link is down")
    return value
