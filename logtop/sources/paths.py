"""Paths and URLs as text, and the inputs that they lead to."""

import os
import posixpath
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from logtop.client.notices import Notice
from logtop.errors import InputError, TemporaryError
from logtop.sources.blocks import Origin, Provenance

STDIN, STDIN_NAME = "-", "(stdin)"
#: Not urlsplit, since ? and # are ordinary characters in a file's name.
_SCHEME_AND_HOST = re.compile(r"([A-Za-z][\w+.-]*)://[^/]*")


@dataclass(frozen=True)
class Input:
    """A file or a pipe that is to be read once, from its start to its end."""

    name: str
    #: None for a pipe.
    size: int | None
    #: Given an offset and a step, yields the stored bytes from that offset on, about a step at a time.
    #: For a file it can be pickled.
    read: Callable[[int, int], Iterator[bytes]]
    #: These are as in `Origin`.
    required: bool = True
    partitions: tuple[tuple[str, str], ...] = ()
    provenance: Provenance = Provenance.NEW
    source: str = ""
    is_source_given: bool = False
    #: As in `Stat`.
    version: int = 0

    def named(self, source: str) -> "Input":
        """Gives its lines the source that the user has chosen, if there is one."""
        return replace(self, source=source, is_source_given=True) if source else self

    def origin(self) -> Origin:
        """Makes the origin for one reading of this input."""
        is_pipe = self.size is None
        source = self.source or (self.name if is_pipe and self.name not in (STDIN_NAME, "/dev/stdin") else "")
        return Origin(
            self.name, self.required, self.partitions, is_pipe, source, self.is_source_given, provenance=self.provenance
        )


@dataclass(frozen=True)
class Listing:
    """The inputs that some paths led to, and what went wrong on the way."""

    inputs: list[Input]
    #: Warnings, and a SKIPPED notice for each thing in a folder or glob that could not be looked into.
    notices: list[Notice]

    @property
    def size(self) -> int | None:
        """The bytes of all the inputs together, or None if one of them is a pipe."""
        sizes = [item.size for item in self.inputs]
        return None if None in sizes else sum(filter(None, sizes))


def scheme_of(path: str) -> str:
    """Returns what comes before the `://` of a URL, or "" for a local path."""
    return match[1] if "://" in path and (match := _SCHEME_AND_HOST.match(path)) else ""


def is_url(path: str) -> bool:
    """Tells whether a path begins with a scheme, known or not."""
    return bool(scheme_of(path))


def split_url(path: str) -> tuple[str, str]:
    """Splits `hdfs://host/logs` into `hdfs://host` and `/logs`. For a local path, the first is empty."""
    host = match[0] if "://" in path and (match := _SCHEME_AND_HOST.match(path)) else ""
    return host, path[len(host) :]


def split_path(path: str) -> tuple[str, str]:
    """Splits a path or a URL into its folder and its name."""
    host, rest = split_url(path)
    folder, name = os.path.split(rest)
    return host + folder, name


def absolute(path: str) -> str:
    """Returns a path or a URL in a form that means the same in any working folder. Standard input stays `-`."""
    host, rest = split_url(path)
    if host.startswith("s3:"):  # in the name of an object, `//` and `..` mean nothing
        return path
    if host:
        return host + posixpath.normpath(f"/{rest.lstrip('/')}")
    return path if path == STDIN else os.path.abspath(path)


def cause_of(error: OSError) -> str:
    """Returns what an error says, in a form that can follow a colon."""
    text = error.strerror or str(error)
    return text[:1].lower() + text[1:] if text[1:2].islower() else text


def unreadable(name: str, error: OSError, *, is_output: bool = False) -> InputError:
    """Turns the failure to read or write a file into an error that names the file and says what to do."""
    ways_out: dict[type, str] = {
        FileNotFoundError: " Check the path.",
        PermissionError: " Run as a user who may read it (on Debian, one in the adm group).",
    }
    way_out = " Nothing was written." if is_output else ways_out.get(type(error), "")
    failure = TemporaryError if isinstance(error, ConnectionError | TimeoutError) else InputError
    return failure(f"{name}: {cause_of(error)}.{way_out}")
