"""What a source must do: list a folder, describe a file, and read it from an offset.

Globs, archives, following, rotation, checkpoints and the store are all written on top of these three calls.
To add a source, subclass `Source` in a module of its own, and name it in `schemes.SCHEMES`.
"""

import errno
import fnmatch
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from enum import Enum, auto
from typing import NamedTuple, Protocol

from typing_extensions import override

from logtop.client.notices import Notice
from logtop.hadoop.layout import is_hidden
from logtop.sources.blocks import BLOCK_SIZE

#: The errors that mean that there is nothing at a path.
ABSENT = (FileNotFoundError, NotADirectoryError)
#: The errors that mean that a source does not answer just now, so that nothing is known of its files.
UNREACHABLE = (ConnectionError, TimeoutError)


class Kind(Enum):
    """What is at a path."""

    FILE = auto()
    FOLDER = auto()
    #: Something that can be read only once, such as a pipe. Only local paths have these.
    STREAM = auto()


class Stat(NamedTuple):
    """The description of a file or a folder."""

    kind: Kind
    size: int = 0
    #: When it was last written, in nanoseconds from 1970. Whole seconds are precise enough.
    modified: int = 0
    #: A local file's device and inode. A file that has none is recognised by its bytes after a rename.
    inode: tuple[int, int] | None = None
    #: It is open, and is known to have no name any more.
    is_deleted: bool = False
    #: For an object in a bucket, a number that changes when it is replaced.
    version: int = 0


class Entry(NamedTuple):
    """One name in a folder, with whatever the listing tells about it at no extra cost."""

    name: str
    #: If it is given, `Source.stat` is not called for this entry. Give none for a symbolic link.
    stat: Stat | None = None
    inode_number: int | None = None


class OpenFile(Protocol):
    """A file that is open for reading. Where the source allows, it stays readable after a rename or a deletion."""

    def read(self, offset: int, size: int) -> bytes:
        """Returns `size` bytes from `offset` on, or fewer only where the file ends."""

    def stat(self) -> Stat:
        """Describes the open file as it is now."""

    def close(self) -> None:
        """Closes the file."""


#: A read goes on for up to so many bytes to end with a whole line, which saves copying it to make a block.
_LINE_SEARCH = 1024


def read_step(file: OpenFile, offset: int, end: int, step: int) -> bytes:
    """Reads about `step` bytes, or up to `end`. It stops after a line if it can, so that they need not be copied."""
    if end - offset > step:
        step += file.read(offset + step, _LINE_SEARCH).find(b"\n") + 1
    return file.read(offset, max(0, min(step, end - offset)))


class Source(ABC):
    """A place where files are kept, such as the local disks or HDFS.

    Paths are whole URLs, as in `hdfs://host/logs/a.log`, and one object serves all the hosts of its scheme. Any thread
    may call it. A failure is an OSError: one of `ABSENT`, one of `UNREACHABLE`, or any other, whose text is shown.
    A watch tries again after those. An InputError ends the reading instead.
    """

    #: How messages name it.
    name = "this source"
    #: Its files do not change once they are written. A watch reads them once, and a store skips those that it has.
    is_immutable = False
    #: A watch reads so many bytes of a file at a time.
    block_size = BLOCK_SIZE
    #: It finds damaged data by itself, so Hadoop's .crc side files are not looked for.
    has_checksums = False
    #: The characters that make a path a pattern for `glob`, unless a file has that very name.
    wildcards = "*?["

    @abstractmethod
    def list(self, folder: str) -> Iterable[Entry]:
        """Returns the entries of a folder, in any order."""

    @abstractmethod
    def stat(self, path: str) -> Stat:
        """Describes the file or folder at a path, following symbolic links."""

    @abstractmethod
    def open(self, path: str) -> OpenFile:
        """Opens a file for reading."""

    def link_target(self, path: str) -> str:
        """Returns the path that a symbolic link leads to. Any other path is returned as it is."""
        return path

    def glob(self, pattern: str) -> Iterable[str]:
        """Returns the paths that match a pattern, in which `**` stands for any number of folders.

        It may include paths that do not exist. Override it if the server can match patterns itself.
        """
        root = match[0] if (match := re.match(r"[^/]*://[^/]*/|/+", pattern)) else ""
        paths, parts = [root], pattern.removeprefix(root).split("/")
        for part in [*parts, "*"] if parts[-1] == "**" else parts:
            paths = [path for folder in paths for path in self._matches_in(folder, part)]
        return filter(None, paths)

    def _matches_in(self, folder: str, part: str) -> Iterator[str]:
        if not any(char in part for char in self.wildcards):
            yield os.path.join(folder, part)
            return
        try:
            entries = [entry for entry in self.list(folder or ".") if not is_hidden(entry.name)]
        except UNREACHABLE:
            raise
        except OSError:  # it is no folder, or may not be listed
            return
        if part != "**":
            yield from (os.path.join(folder, name) for name in fnmatch.filter((each.name for each in entries), part))
            return
        yield folder
        for entry in entries:
            if not entry.stat or entry.stat.kind is Kind.FOLDER:
                yield from self._matches_in(os.path.join(folder, entry.name), part)


class ObjectStore(Source):
    """A bucket: it has no folders, only names with slashes in them. A watch goes on looking for new objects."""

    is_immutable = has_checksums = True

    @abstractmethod
    def find(self, path: str, since: float | None, notices: list[Notice]) -> Iterator[tuple[str, Stat]]:
        """Yields the objects that a path means. It may leave out those from before a Unix time, with a notice."""

    @override
    def list(self, folder: str) -> Iterable[Entry]:
        raise OSError(errno.ENOTSUP, "a bucket has no folders", folder)


class WritableSource(Source):
    """A source that `--output-dir` can write to."""

    @abstractmethod
    def is_taken(self, folder: str) -> bool:
        """Tells whether anything but an empty folder is at a path."""

    @abstractmethod
    def write_folder(self, folder: str, files: Mapping[str, bytes]) -> None:
        """Writes files, given by their relative paths, so that the folder appears whole or not at all."""
