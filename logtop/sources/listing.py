"""Finds the files that a user's paths mean, in any source: single files, folders and globs."""

import errno
import os
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial

from logtop.client.notices import Notice, Topic, about
from logtop.errors import InputError
from logtop.hadoop import crc
from logtop.hadoop.layout import is_hadoop_part, is_hidden, partitions_of, unfinished_job
from logtop.sources.locations import Location, locations_of
from logtop.sources.naming import SourceNames, host_of
from logtop.sources.paths import STDIN, STDIN_NAME, Input, Listing, absolute, cause_of, is_url, unreadable
from logtop.sources.prefetch import FETCHERS
from logtop.sources.schemes import check_schemes, source_of
from logtop.sources.source import ABSENT, UNREACHABLE, Kind, ObjectStore, OpenFile, Source, Stat, read_step


def list_inputs(
    paths: Iterable[str | Location], since: float | None = None, names: SourceNames | None = None
) -> Listing:
    """Lists every file that the paths mean, each once however many of them lead to it, and gives each its source.

    Objects in a bucket that are dated before the Unix time `since` are left out. `names` may know earlier files.
    Raises UsageError for an unknown scheme, and InputError for a path that is missing or cannot be read.
    """
    locations, notices = locations_of(paths), list[Notice]()
    check_schemes(each.path for each in locations)

    def listed(location: Location) -> list[tuple[object, Input]]:
        if location.command:
            from logtop.sources.commands import command_input

            return [(location, command_input(location))]
        items = _inputs_of(normalized(location.path), since, notices)
        return [(identity, item.named(location.name)) for identity, item in items]

    found: dict[object, Input] = {}
    with ThreadPoolExecutor(FETCHERS) as pool:  # each host takes a moment to log in to
        for items in (pool.map if sum(is_url(each.path) for each in locations) > 1 else map)(listed, locations):
            for identity, item in items:
                if identity not in found or (item.required and not found[identity].is_source_given):
                    found[identity] = item
    for skipped in about(notices, Topic.SKIPPED):
        if partitions_of(os.path.join(skipped.file, "")):  # a Hadoop export's data must never be passed over
            raise InputError(f"{skipped.file}: {skipped.text}")
    return Listing(_with_sources(list(found.values()), names), notices)


def _with_sources(inputs: list[Input], names: SourceNames | None) -> list[Input]:
    files = {item.name for item in inputs if item.size is not None and not item.source}
    names = names or SourceNames(has_other_inputs=len(files) < len(inputs) or any(map(host_of, files)))
    names.add(files)
    return [replace(item, source=names.of(item.name)) if item.name in files else item for item in inputs]


def check_readable(paths: Iterable[str | Location]) -> None:
    """Raises InputError for a file that is missing or cannot be read, which following would only wait for."""
    for item in list_inputs(paths).inputs:
        if item.size:
            next(item.read(0, 1), None)


def normalized(path: str) -> str:
    """Returns the name under which a path is shown and counted: a local one as it was typed, a URL in one spelling."""
    return absolute(path) if is_url(path) else path


def is_pattern(path: str) -> bool:
    """Tells whether a path has wildcards."""
    return any(char in path for char in source_of(path).wildcards)


def files_of(path: str, notices: list[Notice]) -> Iterator[tuple[str, Stat]]:
    """Yields the files that a folder or a glob holds now, or else the path itself, each with its description.

    Hidden names are left out. Raises OSError if the path itself cannot be looked at. Trouble further down is added
    to `notices`.
    """
    source = source_of(path)
    try:
        stat = source.stat(path)
    except OSError as error:
        if isinstance(error, UNREACHABLE) or not is_pattern(path):
            raise
        typed_parts = set(path.split("/"))
        for match in sorted(set(source.glob(path))):
            if not any(map(is_hidden, set(match.split("/")) - typed_parts)):
                yield from _files_at(source, match, None, notices, set())
    else:
        yield from _walk(source, path, stat, notices, set()) if stat.kind is Kind.FOLDER else [(path, stat)]


def _walk(
    source: Source, folder: str, stat: Stat, notices: list[Notice], seen: set[object]
) -> Iterator[tuple[str, Stat]]:
    if (identity := stat.inode or source.link_target(folder)) in seen:  # links may form a loop
        return
    seen.add(identity)
    entries, prefix = {entry.name: entry.stat for entry in source.list(folder)}, os.path.join(folder, "")
    notices += unfinished_job(folder, entries)
    for name in sorted(entries):
        if not is_hidden(name):
            yield from _files_at(source, prefix + name, entries[name], notices, seen)


def _files_at(
    source: Source, path: str, stat: Stat | None, notices: list[Notice], seen: set[object]
) -> Iterator[tuple[str, Stat]]:
    try:
        stat = stat or source.stat(path)
        if stat.kind is Kind.FILE:
            yield path, stat
        elif stat.kind is Kind.FOLDER:
            yield from _walk(source, path, stat, notices, seen)
    except ABSENT:  # a dangling link, or a file that has just been rotated away
        pass
    except UNREACHABLE:
        raise
    except OSError as error:
        notices.append(Notice(Topic.SKIPPED, f"{cause_of(error)}.", path))


def _inputs_of(path: str, since: float | None, notices: list[Notice]) -> Iterator[tuple[object, Input]]:
    """Yields each input of one path, after a value that is equal for all paths to the same file."""
    if path == STDIN:
        yield path, Input(STDIN_NAME, None, partial(_read_stream, STDIN_NAME, 0))
        return
    source, told = source_of(path), len(notices)
    try:
        files = list(source.find(path, since, notices) if isinstance(source, ObjectStore) else files_of(path, notices))
        here = "" if is_url(path) or os.path.isabs(path) else f"{os.getcwd()}/"  # a Spark executor has another
    except OSError as error:
        raise unreadable(error.filename or path, error) from None
    if not files and about(notices[told:], Topic.NOTE):  # they are all too old
        return
    if not files and is_pattern(path):
        raise InputError(f"{path}: no file matches. Check the pattern.")
    if not files:
        notices.append(Notice(Topic.WARNING, f"{path} holds no files to read"))
    for name, stat in files:
        size = stat.size if stat.kind is Kind.FILE else None
        read = partial(_read_stream, name, name) if size is None else partial(_read_file, name, here + name, size)
        is_required = name == path or is_hadoop_part(name)
        yield stat.inode or name, Input(name, size, read, is_required, partitions_of(name), version=stat.version)


def _read_file(name: str, path: str, size: int, offset: int, step: int) -> Iterator[bytes]:
    """Reads a file that had `size` bytes when it was listed. What a log has gained since then is left."""
    source = source_of(path)
    try:
        with closing(source.open(path)) as file:
            if isinstance(source, ObjectStore):  # it may have been replaced since, and is read to its own end
                size = 0
            elif source.is_immutable:  # a listing may not yet show the end of a file that is being uploaded
                size = max(size, file.stat().size)
            data = read_range(file, offset, size, step)
            yield from checked_against_crc(name, path, size, offset, data) if is_hadoop_part(path) else data
    except OSError as error:
        raise unreadable(name, error) from None


def read_range(file: OpenFile, offset: int, end: int, step: int) -> Iterator[bytes]:
    """Yields a file's bytes from `offset` up to `end`, about `step` at a time. Raises OSError if it has fewer."""
    while not end and (data := file.read(offset, step)):  # the files in /proc have text, although their size is 0
        yield data
        offset += len(data)
    while offset < end:
        if not (data := read_step(file, offset, end, step)):
            raise OSError(errno.EIO, "it was truncated while being read; try again")
        yield data
        offset += len(data)


def checked_against_crc(name: str, path: str, size: int, offset: int, data: Iterator[bytes]) -> Iterator[bytes]:
    """Passes on the bytes of a Hadoop part from `offset` on. Raises InputError where they fail its .crc side file."""
    source, side_file = source_of(path), None
    with suppress(*ABSENT, PermissionError):
        side_file = None if source.has_checksums else source.open(crc.side_file_of(path))
    if not side_file:
        yield from data
        return
    with closing(side_file):
        yield from crc.checked(name, size, offset, data, side_file.read, side_file.stat().size)


def _read_stream(name: str, path: str | int, offset: int, step: int) -> Iterator[bytes]:
    try:
        with open(path, "rb", closefd=isinstance(path, str)) as stream:
            yield from iter(partial(stream.read, step), b"")
    except OSError as error:
        raise unreadable(name, error) from None
