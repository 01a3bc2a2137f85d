"""The source of `ssh://` paths."""

import errno
from collections.abc import Iterable
from stat import S_ISDIR, S_ISLNK, S_ISREG

from typing_extensions import override

from logtop.sources.paths import split_url
from logtop.sources.source import Entry, Kind, OpenFile, Source, Stat
from logtop.sources.ssh.link import Link
from logtop.sources.ssh.sftp import Attributes


class SshFiles(Source):
    """Lists and reads files over SFTP, with one connection to each host. A path that begins `/~/` is in the home."""

    name = "ssh"
    has_checksums = True
    #: Small enough that a slow link shows progress, and that thirty hosts can each hold a block.
    block_size = 4 << 20

    def __init__(self) -> None:
        self._links: dict[str, Link] = {}

    @override
    def list(self, folder: str) -> Iterable[Entry]:
        link, path = self._reach(folder)
        entries = link.call(lambda session: session.entries(path))
        return [Entry(name, _stat_of(each)) for name, each in entries.items()]

    @override
    def stat(self, path: str) -> Stat:
        link, remote = self._reach(path)
        if not (stat := _stat_of(link.call(lambda session: session.stat(remote)))):
            raise OSError(errno.EINVAL, "it is neither a file nor a folder")
        return stat

    @override
    def open(self, path: str) -> OpenFile:
        return _RemoteFile(*self._reach(path))

    @override
    def link_target(self, path: str) -> str:
        link, remote = self._reach(path)
        try:
            if S_ISLNK(link.call(lambda session: session.stat(remote, follows_links=False)).mode):
                return split_url(path)[0] + link.call(lambda session: session.real_path(remote))
        except OSError:  # looking at the path itself will say why
            pass
        return path

    def _reach(self, url: str) -> tuple[Link, str]:
        address, path = split_url(url)
        link = self._links.get(address) or self._links.setdefault(address, Link(address))
        return link, f".{path[2:]}" if f"{path}/".startswith("/~/") else path or "/"


class _RemoteFile:
    """It stays readable after a rename or a deletion, for as long as the connection lasts."""

    def __init__(self, link: Link, path: str) -> None:
        self._link = link
        self._session, self._handle = link.call(lambda session: (session, session.open(path)))

    def read(self, offset: int, size: int) -> bytes:
        return self._link.call(lambda session: session.read(self._handle, offset, size), self._session)

    def stat(self) -> Stat:
        found = self._link.call(lambda session: session.describe(self._handle), self._session)
        return Stat(Kind.FILE, found.size, found.modified * 10**9)

    def close(self) -> None:
        handle, self._handle = self._handle, b""  # the server soon gives it to another file
        try:
            self._link.call(lambda session: session.close(handle), self._session)
        except ConnectionError:  # which has closed it too
            return


def _stat_of(found: Attributes) -> Stat | None:
    kind = Kind.FILE if S_ISREG(found.mode) else Kind.FOLDER if S_ISDIR(found.mode) else None
    return kind and Stat(kind, found.size, found.modified * 10**9)
