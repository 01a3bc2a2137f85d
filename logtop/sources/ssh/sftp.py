"""The reading half of SFTP version 3 (draft-ietf-secsh-filexfer-02), over any socket.

paramiko's client is not used: it fails on a folder with one name that is not UTF-8, and its read-ahead keeps data
from before a truncation.
"""

import errno
import os
import socket
import struct
from collections.abc import Sequence
from itertools import count
from typing import Any, NamedTuple

#: The kinds of packet.
_INIT, _VERSION, _OPEN, _CLOSE, _READ, _LSTAT, _FSTAT = 1, 2, 3, 4, 5, 7, 8
_OPENDIR, _READDIR, _REALPATH, _STAT, _STATUS = 11, 12, 16, 17, 101
#: The codes in a status, and the flags that say which attributes follow.
_OK, _END = 0, 1
_ERRNOS = {2: errno.ENOENT, 3: errno.EACCES}
_HAS_SIZE, _HAS_OWNER, _HAS_MODE, _HAS_TIMES, _HAS_MORE = 1, 2, 4, 8, 1 << 31
_FOR_READING = struct.pack(">II", 1, 0)
#: Every server can read this much at once. So many reads are asked for before the first is answered.
_READ_SIZE, _READS_AT_ONCE = 32_768, 128
_LARGEST_PACKET = 1 << 20
_NOT_SFTP = "it does not answer in SFTP. Check that its login prints nothing"


class LinkLost(Exception):
    """The other end has gone, is silent, or does not speak SFTP. The session is of no more use."""


class Attributes(NamedTuple):
    """What SFTP tells of a file."""

    size: int
    mode: int
    modified: int


class _Reply:
    """A packet from the server, which is taken apart from its start."""

    def __init__(self, data: bytes) -> None:
        self._data, self._place = data, 0
        self.kind, self.number = self.take(">BI")

    def take(self, layout: str) -> tuple[Any, ...]:
        try:
            values = struct.unpack_from(layout, self._data, self._place)
        except struct.error:
            raise LinkLost("its SFTP server gave a broken answer") from None
        self._place += struct.calcsize(layout)
        return values

    def text(self) -> bytes:
        (size,) = self.take(">I")
        self._place += size
        return self._data[self._place - size : self._place]

    def attributes(self) -> Attributes:
        (flags,) = self.take(">I")
        (size,) = self.take(">Q") if flags & _HAS_SIZE else (0,)
        self.take(">II" if flags & _HAS_OWNER else "")
        (mode,) = self.take(">I") if flags & _HAS_MODE else (0,)
        _, modified = self.take(">II") if flags & _HAS_TIMES else (0, 0)
        for _ in range(2 * self.take(">I")[0] if flags & _HAS_MORE else 0):
            self.text()
        return Attributes(size, mode, modified)

    def has_data(self) -> bool:
        """False for the status that says that there is no more. Raises OSError for one that tells of a failure."""
        if self.kind != _STATUS:
            return True
        if (code := self.take(">I")[0]) in (_OK, _END):
            return False
        number = _ERRNOS.get(code, errno.EIO)
        raise OSError(number, os.strerror(number))


def _text(value: str | bytes) -> bytes:
    data = os.fsencode(value)
    return struct.pack(">I", len(data)) + data


class Session:
    """Talks to one SFTP server, for one thread at a time. Raises LinkLost, or OSError for what the server refuses."""

    def __init__(self, channel: socket.socket) -> None:
        self._channel, self._replies, self._numbers = channel, channel.makefile("rb", 1 << 18), count()
        self._send(struct.pack(">IBI", 5, _INIT, 3))
        if self._receive().kind != _VERSION:
            raise LinkLost(_NOT_SFTP)

    def end(self) -> None:
        """Closes the socket."""
        self._replies.close()
        self._channel.close()

    def stat(self, path: str, *, follows_links: bool = True) -> Attributes:
        """Describes the file at a path."""
        return self._ask(_STAT if follows_links else _LSTAT, _text(path)).attributes()

    def real_path(self, path: str) -> str:
        """Returns a path with no symbolic links in it."""
        (reply := self._ask(_REALPATH, _text(path))).take(">I")
        return os.fsdecode(reply.text())

    def entries(self, folder: str) -> dict[str, Attributes]:
        """Describes what a folder holds, without following links."""
        handle, entries = self._ask(_OPENDIR, _text(folder)).text(), {}
        try:
            while (reply := self._ask_all(_READDIR, [_text(handle)])[0]).has_data():
                for _ in range(reply.take(">I")[0]):
                    name, _ = os.fsdecode(reply.text()), reply.text()
                    entries[name] = reply.attributes()
        except OSError:
            self.close(handle)
            raise
        self.close(handle)
        return {name: each for name, each in entries.items() if name not in (".", "..") and "/" not in name}

    def open(self, path: str) -> bytes:
        """Opens a file for reading, and returns its handle."""
        return self._ask(_OPEN, _text(path) + _FOR_READING).text()

    def describe(self, handle: bytes) -> Attributes:
        """Describes an open file."""
        return self._ask(_FSTAT, _text(handle)).attributes()

    def read(self, handle: bytes, offset: int, size: int) -> bytes:
        """Returns `size` bytes of an open file, or fewer where it ends."""
        parts, end = [], offset + size
        for first in range(offset, end, _READ_SIZE * _READS_AT_ONCE):
            starts = range(first, end, _READ_SIZE)[:_READS_AT_ONCE]
            reads = [_text(handle) + struct.pack(">QI", start, min(_READ_SIZE, end - start)) for start in starts]
            for reply in self._ask_all(_READ, reads):
                parts.append(reply.text() if reply.has_data() else b"")
                if len(parts[-1]) < _READ_SIZE:  # later reads may have found lines that were written after this one
                    return b"".join(parts)
        return b"".join(parts)

    def close(self, handle: bytes) -> None:
        """Closes an open file or folder."""
        self._ask_all(_CLOSE, [_text(handle)])

    def _ask(self, kind: int, request: bytes) -> _Reply:
        if not (reply := self._ask_all(kind, [request])[0]).has_data():
            raise OSError(errno.EIO, os.strerror(errno.EIO))
        return reply

    def _ask_all(self, kind: int, requests: Sequence[bytes]) -> list[_Reply]:
        numbered = {next(self._numbers) % (1 << 32): request for request in requests}
        self._send(
            b"".join(struct.pack(">IBI", 5 + len(each), kind, number) + each for number, each in numbered.items())
        )
        replies = {(reply := self._receive()).number: reply for _ in numbered}
        if replies.keys() != numbered.keys():
            raise LinkLost("its SFTP server answered another question")
        return [replies[number] for number in numbered]

    def _send(self, data: bytes) -> None:
        try:
            self._channel.sendall(data)
        except OSError:
            raise LinkLost from None

    def _receive(self) -> _Reply:
        try:
            if (size := int.from_bytes(self._replies.read(4))) > _LARGEST_PACKET:
                raise LinkLost(_NOT_SFTP)
            if not size or len(data := self._replies.read(size)) < size:
                raise LinkLost
        except TimeoutError:
            raise LinkLost(f"no answer in {self._channel.gettimeout():g} s") from None
        except OSError:
            raise LinkLost from None
        return _Reply(data)
