"""From the paths that a user types to the files that they mean."""

import errno
import glob
import os
import re
import stat
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from urllib.parse import unquote

from logtop.errors import InputError
from logtop.sources.blocks import Origin
from logtop.sources.hadoop import checked, checksum_file

STDIN, STDIN_NAME = "-", "(stdin)"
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

    def origin(self) -> Origin:
        source = self.name if self.size is None and self.name not in (STDIN_NAME, "/dev/stdin") else ""
        return Origin(self.name, self.required, self.partitions, self.size is None, source)


@dataclass
class Listing:
    inputs: list[Input] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    #: What a folder or glob led to that could not be looked into, each with the reason.
    skipped: list[tuple[str, str]] = field(default_factory=list)


def is_hidden(name: str) -> bool:
    """Hadoop's rule for names that are not data, and Spark's for uploads under way."""
    return name.startswith(("_", ".")) or name.endswith("._COPYING_")


def is_hadoop_part(path: str) -> bool:
    return bool(_HADOOP_PART.match(os.path.basename(path)))


def report_table(path: str) -> str | None:
    """Which table this file is, if --output-dir wrote it."""
    if not path.endswith("part-r-00000"):
        return None
    folder, name = os.path.split(path)
    report, table = os.path.split(folder if is_hdfs(path) else os.path.abspath(folder))
    totals = os.path.join(report, "totals", name)
    if is_hdfs(path):
        from logtop.sources import hdfs

        return table if hdfs.is_taken(totals) else None
    return table if os.path.exists(totals) else None


def partitions_of(path: str) -> tuple[tuple[str, str], ...]:
    if "=" not in path:
        return ()
    folders = (folder.partition("=") for folder in re.split(r"[/\\]", path)[:-1])
    return tuple(
        (key, "" if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value))
        for key, equals, value in folders
        if equals and key.isidentifier()
    )


def unfinished_job(folder: str, names: Iterable[str]) -> list[str]:
    present = set(names)
    if "_temporary" in present and "_SUCCESS" not in present:
        return [f"{folder} has _temporary and no _SUCCESS: its job has not finished, so parts may be missing"]
    return []


def is_hdfs(path: str) -> bool:
    return path.startswith(("hdfs://", "viewfs://"))


def is_pattern(path: str) -> bool:
    return any(char in path for char in "*?[") and not os.path.lexists(path)


def local_files(path: str, listing: Listing) -> Iterator[str]:
    """The files that a folder or a glob holds now; any other path stands for itself. Mishaps go into `listing`."""
    if is_pattern(path):
        for match in sorted(glob.glob(path, recursive=True)):
            wild_parts = set(match.split(os.sep)) - set(path.split(os.sep))
            if not any(map(is_hidden, wild_parts)):
                yield from _files_at(match, listing, set())
    elif os.path.isdir(path):
        yield from _walk(path, listing, set())
    else:
        yield path


def _walk(folder: str, listing: Listing, seen: set[str]) -> Iterator[str]:
    if (real := os.path.realpath(folder)) in seen:
        return
    seen.add(real)
    entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    listing.warnings += unfinished_job(folder, (entry.name for entry in entries))
    for entry in entries:
        if not is_hidden(entry.name):
            yield from [entry.path] if entry.is_file(follow_symlinks=False) else _files_at(entry.path, listing, seen)


def _files_at(path: str, listing: Listing, seen: set[str]) -> Iterator[str]:
    try:
        mode = os.stat(path).st_mode
        if stat.S_ISDIR(mode):
            yield from _walk(path, listing, seen)
        elif stat.S_ISREG(mode):
            yield path
    except FileNotFoundError:  # a dangling link, or a file that has just been rotated away
        pass
    except OSError as error:
        listing.skipped.append((path, f"{(error.strerror or str(error)).lower()}."))


def list_inputs(paths: Iterable[str]) -> Listing:
    """Every file that the paths mean, each once however many of them lead to it."""
    listing = Listing()
    found: dict[object, Input] = {}
    for path in paths:
        for identity, item in _inputs_of(path, listing):
            if identity not in found or item.required:
                found[identity] = item
    for path, reason in listing.skipped:
        if partitions_of(os.path.join(path, "")):  # an export's data must never be passed over
            raise InputError(f"{path}: {reason}")
    listing.inputs = list(found.values())
    return listing


def _inputs_of(path: str, listing: Listing) -> Iterator[tuple[object, Input]]:
    if path == STDIN:
        yield path, Input(STDIN_NAME, None, _read_stdin)
        return
    if is_hdfs(path):
        from logtop.sources import hdfs

        yield from ((item.name, item) for item in hdfs.list_files(path, listing.warnings))
        return
    try:
        files = list(local_files(path, listing))
        if not files and is_pattern(path):
            raise InputError(f"{path}: no file matches. Check the pattern.")
        if not files:
            listing.warnings.append(f"{path} holds no files to read")
        for file in files:
            status = os.stat(file)
            size = status.st_size if stat.S_ISREG(status.st_mode) else None
            is_part = is_hadoop_part(file)
            reader = _read_checked if is_part and os.access(checksum_file(file), os.R_OK) else _read_file
            read = partial(reader, file, os.path.abspath(file), size)
            item = Input(file, size, read, file == path or is_part, partitions_of(file))
            yield (status.st_dev, status.st_ino), item
    except OSError as error:
        raise unreadable(error.filename or path, error) from None


def unreadable(name: str, error: OSError, *, is_output: bool = False) -> InputError:
    ways_out: dict[type, str] = {
        FileNotFoundError: " Check the path.",
        PermissionError: " Run as a user who may read it (on Debian, one in the adm group).",
    }
    way_out = " Nothing was written." if is_output else ways_out.get(type(error), "")
    return InputError(f"{name}: {(error.strerror or str(error)).lower()}.{way_out}")


def _read_file(name: str, path: str, size: int | None, offset: int, step: int) -> Iterator[bytes]:
    try:
        if not size:  # a pipe; or a file that, like those in /proc, may have text and no size
            with open(path, "rb") as file:
                yield from iter(partial(file.read, step), b"")
            return
        descriptor = os.open(path, os.O_RDONLY)
        try:
            yield from _line_aligned(descriptor, size, offset, step)
        finally:
            os.close(descriptor)
    except OSError as error:
        raise unreadable(name, error) from None


def _read_checked(name: str, path: str, size: int | None, offset: int, step: int) -> Iterator[bytes]:
    return checked(name, checksum_file(path), size or 0, offset, _read_file(name, path, size, offset, step))


def _line_aligned(descriptor: int, size: int, offset: int, step: int) -> Iterator[bytes]:
    """The file as long as it was when listed. A chunk that ends with a line need not be copied to make a block."""
    while offset < size:
        length = (
            size - offset if size - offset <= step else step + os.pread(descriptor, 1024, offset + step).find(b"\n") + 1
        )
        if not (chunk := os.pread(descriptor, length, offset)):
            raise OSError(errno.EIO, "it was truncated while being read; try again")
        yield chunk
        offset += len(chunk)


def _read_stdin(offset: int, step: int) -> Iterator[bytes]:
    return iter(partial(open(0, "rb", closefd=False).read, step), b"")
