"""What a path means: the rules for names, and the walk through local folders."""

import glob
import os
import re
import stat
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from urllib.parse import unquote

from logtop.client.notices import Notice, Topic, warnings
from logtop.errors import InputError
from logtop.sources.blocks import Origin, Provenance

STDIN, STDIN_NAME = "-", "(stdin)"
#: What Hive writes in a `key=value` folder's name where there is no value.
NO_PARTITION_KEY = "__HIVE_DEFAULT_PARTITION__"
_HADOOP_PART = re.compile(r"part-(?:[mr]-)?\d{5}|\d{6}_\d")


@dataclass(frozen=True)
class Input:
    """A file to be read once."""

    name: str
    #: None for a pipe.
    size: int | None
    #: Yields the stored bytes from an offset on, so many at a time. For a file it can be pickled.
    read: Callable[[int, int], Iterator[bytes]]
    required: bool = True
    partitions: tuple[tuple[str, str], ...] = ()
    #: As in `Origin`.
    provenance: Provenance = Provenance.NEW
    checkpoint: str = ""

    def origin(self) -> Origin:
        source = self.name if self.size is None and self.name not in (STDIN_NAME, "/dev/stdin") else ""
        origin = Origin(self.name, self.required, self.partitions, self.size is None, source)
        origin.provenance, origin.checkpoint = self.provenance, self.checkpoint
        return origin


@dataclass(frozen=True)
class Listing:
    """The files that some paths led to, and the mishaps on the way."""

    inputs: list[Input]
    #: Warnings; and as skipped, what a folder or glob led to that could not be looked into.
    notices: list[Notice]

    @property
    def size(self) -> int | None:
        """None if one of them is a pipe."""
        sizes = [item.size for item in self.inputs]
        return None if None in sizes else sum(filter(None, sizes))


def is_hidden(name: str) -> bool:
    """Hadoop's rule for names that are not data, and Spark's for uploads under way."""
    return name.startswith(("_", ".")) or name.endswith("._COPYING_")


def is_hadoop_part(path: str) -> bool:
    return bool(_HADOOP_PART.match(os.path.basename(path)))


def partitions_of(path: str) -> tuple[tuple[str, str], ...]:
    if "=" not in path:
        return ()
    folders = (folder.partition("=") for folder in re.split(r"[/\\]", path)[:-1])
    return tuple(
        (key, "" if value == NO_PARTITION_KEY else unquote(value))
        for key, equals, value in folders
        if equals and key.isidentifier()
    )


def unfinished_job(folder: str, names: Iterable[str]) -> list[Notice]:
    present = set(names)
    if "_temporary" in present and "_SUCCESS" not in present:
        return warnings([f"{folder} has _temporary and no _SUCCESS: its job has not finished, so parts may be missing"])
    return []


def is_hdfs(path: str) -> bool:
    return path.startswith(("hdfs://", "viewfs://"))


def is_pattern(path: str) -> bool:
    return any(char in path for char in "*?[") and not os.path.lexists(path)


def local_files(path: str, notices: list[Notice]) -> Iterator[str]:
    """The files that a folder or a glob holds now; any other path stands for itself. Mishaps go into `notices`."""
    if is_pattern(path):
        for match in sorted(glob.glob(path, recursive=True)):
            wild_parts = set(match.split(os.sep)) - set(path.split(os.sep))
            if not any(map(is_hidden, wild_parts)):
                yield from _files_at(match, notices, set())
    elif os.path.isdir(path):
        yield from _walk(path, notices, set())
    else:
        yield path


def _walk(folder: str, notices: list[Notice], seen: set[str]) -> Iterator[str]:
    if (real := os.path.realpath(folder)) in seen:
        return
    seen.add(real)
    entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    notices += unfinished_job(folder, (entry.name for entry in entries))
    for entry in entries:
        if not is_hidden(entry.name):
            yield from [entry.path] if entry.is_file(follow_symlinks=False) else _files_at(entry.path, notices, seen)


def _files_at(path: str, notices: list[Notice], seen: set[str]) -> Iterator[str]:
    try:
        mode = os.stat(path).st_mode
        if stat.S_ISDIR(mode):
            yield from _walk(path, notices, seen)
        elif stat.S_ISREG(mode):
            yield path
    except FileNotFoundError:  # a dangling link, or a file that has just been rotated away
        pass
    except OSError as error:
        notices.append(Notice(Topic.SKIPPED, f"{(error.strerror or str(error)).lower()}.", path))


def unreadable(name: str, error: OSError, *, is_output: bool = False) -> InputError:
    ways_out: dict[type, str] = {
        FileNotFoundError: " Check the path.",
        PermissionError: " Run as a user who may read it (on Debian, one in the adm group).",
    }
    way_out = " Nothing was written." if is_output else ways_out.get(type(error), "")
    return InputError(f"{name}: {(error.strerror or str(error)).lower()}.{way_out}")
