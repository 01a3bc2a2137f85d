"""Listens for syslog messages on UDP and TCP, and sends them on in batches. It is run as `listener.py HOST PORT`.

It is a process of its own, with only the standard library. A thread would wait for Python's lock while logtop counts,
and the kernel drops datagrams that wait.
"""

import pickle
import re
import selectors
import socket
import struct
import sys
import time
from collections import Counter, defaultdict
from contextlib import suppress
from threading import Condition, Thread

#: In bytes: the longest message, and how much may wait for logtop before the sockets are left unread.
MOST_BYTES, _MOST_WAITING = 128 << 10, 64 << 20
MOST_CONNECTIONS = 512
_SOCKET_BUFFER, _GATHERING_SECONDS = 32 << 20, 0.05
#: Linux's numbers for two options that Python does not name. The ninth figure of the second is the datagrams dropped.
_SO_RCVBUFFORCE, _SO_MEMINFO = 33, 55
#: RFC 5424's header, or else RFC 3164's, in which the host may be missing and the tag need not end with a colon.
_HEADER = re.compile(
    rb"<[0-9]{1,3}>(?:"
    rb'1 ([!-~]+) ([!-~]{1,255}) ([!-~]{1,128}) [!-~]+ [!-~]+ (?:-|(?:\[(?:[^\]"]|"(?:[^"\\]|\\.)*+")*+\])++)'
    rb"(?: (?:\xef\xbb\xbf)?|$)"
    rb"|(?:[A-Z][a-z]{2} [ 0-9]?[0-9] [0-9:]{8}|([0-9-]{10}T[!-~]+)) (?:([!-~]{0,254}[!-9;-~]) )?"
    rb"([!-9;-Z^-~]{1,128})(?:\[[0-9]*\])?(?::| )"
    rb"|) *"
)
#: How rsyslog sends a run of equal messages, as it does by default on Ubuntu.
_REPEATED = re.compile(rb"message repeated ([0-9]{1,6}) times: \[ *([^\n]*)\]")
#: RFC 6587: a message comes after its length, or else ends with a newline.
_LENGTH = re.compile(rb"([1-9][0-9]{0,8}) (?=<)")
#: What is sent on: the lines by host and program, the count of each kind of loss, and whether senders must wait.
Batch = tuple[dict[tuple[bytes, bytes], bytes], dict[str, int], bool]


class _Stream:
    """Cuts what one TCP connection sends into messages."""

    def __init__(self, peer: bytes) -> None:
        self.peer, self.unfinished = peer, b""
        #: Of a message that is too long: how many bytes are still to be dropped, or -1 for all up to a newline.
        self._dropping = 0

    def cut(self, data: bytes, losses: Counter[str]) -> list[bytes]:
        if self._dropping:
            end = min(len(data), self._dropping) if self._dropping > 0 else data.find(b"\n") + 1
            self._dropping = self._dropping - end if self._dropping > 0 else 0 if end else -1
            data = b"" if self._dropping else data[end:]
        data, place, messages = self.unfinished + data, 0, []
        while place < len(data):
            if length := _LENGTH.match(data, place):
                start, end = length.end(), length.end() + int(length[1])
            else:
                start, end = place, data.find(b"\n", place) + 1 or len(data) + 1
            if end - start > MOST_BYTES:
                losses["long"] += 1
                self._dropping = 0 if end <= len(data) else end - len(data) if length else -1
            elif end > len(data):
                break
            else:
                messages.append(data[start:end])
            place = end
        self.unfinished = data[place:]
        return messages


class _Listener:
    def __init__(self, host: str, port: int) -> None:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        self._udp = socket.socket(family, socket.SOCK_DGRAM)
        for option in (socket.SO_RCVBUF, *[_SO_RCVBUFFORCE] * (sys.platform == "linux")):
            with suppress(OSError):  # only root may pass net.core.rmem_max
                self._udp.setsockopt(socket.SOL_SOCKET, option, _SOCKET_BUFFER)
        self._udp.bind(address)
        self._tcp = socket.create_server(address, family=family, backlog=MOST_CONNECTIONS, dualstack_ipv6=host == "::")
        self._selector, self._streams = selectors.DefaultSelector(), dict[object, _Stream]()
        for each in (self._udp, self._tcp):
            each.setblocking(False)
            self._selector.register(each, selectors.EVENT_READ)
        self._selector.register(sys.stdin, selectors.EVENT_READ)
        self._lines = defaultdict[tuple[bytes, bytes], list[bytes]](list)
        self._size, self._losses, self._changed = 0, Counter[str](), Condition()

    def listen(self) -> None:
        """Receives until standard input closes, as it does when logtop ends."""
        Thread(target=self._send_on, daemon=True).start()
        while True:
            ready = [key.fileobj for key, _ in self._selector.select()]
            with self._changed:
                self._changed.wait_for(lambda: self._size < _MOST_WAITING)
                for each in ready:
                    if not isinstance(each, socket.socket):
                        return
                    (self._receive if each is self._udp else self._accept if each is self._tcp else self._read)(each)
                self._changed.notify()

    def _receive(self, udp: socket.socket) -> None:
        datagrams = defaultdict[str, list[bytes]](list)
        with suppress(BlockingIOError):
            for _ in range(256):
                data, address = udp.recvfrom(1 << 16)
                datagrams[address[0]].append(data)
        for peer, messages in datagrams.items():
            self._add(messages, peer.encode())
        if sys.platform == "linux":
            self._losses["dropped"] = struct.unpack("9I", udp.getsockopt(socket.SOL_SOCKET, _SO_MEMINFO, 36))[8]

    def _accept(self, tcp: socket.socket) -> None:
        with suppress(OSError):  # the sender has given up
            connection, address = tcp.accept()
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
            self._streams[connection] = _Stream(address[0].encode())
            self._selector.register(connection, selectors.EVENT_READ)
            if len(self._streams) == MOST_CONNECTIONS:  # later ones wait in the kernel, with what they have sent
                self._selector.unregister(tcp)

    def _read(self, connection: socket.socket) -> None:
        stream, is_reset = self._streams[connection], False
        try:
            data = connection.recv(1 << 18)
        except OSError:
            data, is_reset = b"", True
        if data:
            self._add(stream.cut(data, self._losses), stream.peer)
            return
        if stream.unfinished and (is_reset or _LENGTH.match(stream.unfinished)):
            self._losses["cut"] += 1
        else:
            self._add([stream.unfinished], stream.peer)
        if len(self._streams) == MOST_CONNECTIONS:
            self._selector.register(self._tcp, selectors.EVENT_READ)
        del self._streams[connection]
        self._selector.unregister(connection)
        connection.close()

    def _add(self, messages: list[bytes], peer: bytes) -> None:
        """Gives every line one kind of header, which logtop then reads as it would in a file."""
        now, peer = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()).encode(), peer.removeprefix(b"::ffff:")
        for message in messages:
            sent = host = program = None
            if match := _HEADER.match(message):
                sent, host, program = match.group(1, 2, 3) if match[1] else match.group(4, 5, 6)
                message = message[match.end() :]
            message, count = message.rstrip(b"\r\n\0"), 1
            if repeated := _REPEATED.fullmatch(message):
                message, count = repeated[2], int(repeated[1])
            if len(message) * count > _MOST_WAITING:
                self._losses["long"] += 1
            elif message:
                key = host if host and host != b"-" else peer, program or b"-"
                header = b"<14>1 %s %s - - - - " % (sent if sent and sent != b"-" else now, key[0])
                self._lines[key].append(lines := (header + message.replace(b"\n", b"\n" + header) + b"\n") * count)
                self._size += len(lines)

    def _send_on(self) -> None:
        while True:
            with self._changed:
                lines, self._lines, self._size = self._lines, defaultdict(list), 0
                losses, is_full = dict(+self._losses), len(self._streams) == MOST_CONNECTIONS
                self._changed.notify()
            _send(({key: b"".join(each) for key, each in lines.items()}, losses, is_full))
            with self._changed:
                self._changed.wait(0 if self._lines else 1)
            time.sleep(_GATHERING_SECONDS)


def _send(message: Batch | str) -> None:
    pickle.dump(message, sys.stdout.buffer)
    sys.stdout.buffer.flush()


if __name__ == "__main__":
    try:
        listener = _Listener(sys.argv[1], int(sys.argv[2]))
    except OSError as error:
        _send((error.strerror or str(error)).partition(" (while")[0].lower())
    else:
        _send("")
        listener.listen()
