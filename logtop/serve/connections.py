"""Limits how many connections are open and for how long, so that clients cannot use up the descriptors."""

import asyncio
import os
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

#: Clients get at most this many descriptors, or a quarter of the process's limit.
_MOST_OPEN = 256
#: A connection is closed after so many seconds in which it sent no whole request and read none of a response.
_IDLE_SECONDS = 20
#: A new connection has so many seconds to send its request before it can lose its place to another.
_GRACE_SECONDS = 0.2
_PAUSE_SECONDS, _SWEEP_SECONDS = 0.02, 1


@dataclass
class _Connection:
    """What one client was last seen to do."""

    active_at: float = field(default_factory=time.monotonic)
    #: How many bytes of a response it had yet to read at that time.
    unsent: int = 0
    has_token: bool = False
    is_being_answered: bool = False


class Connections:
    """Accepts connections, and closes those that stall. Only the event loop's thread may use it.

    At the limit, a new connection replaces the one that has been idle longest. So clients that stall, or that lack the
    token, cannot keep anyone out.
    """

    def __init__(self) -> None:
        self._most = min(_MOST_OPEN, os.sysconf("SC_OPEN_MAX") // 4)
        self._open: dict[asyncio.WriteTransport, _Connection] = {}

    async def serve(self, listener: socket.socket, protocol: Callable[[], asyncio.Protocol]) -> None:
        """Accepts clients until it is cancelled.

        asyncio's own server would accept without limit, and log each failure.
        """
        listener.setblocking(False)
        await asyncio.gather(self._accept(listener, protocol), self._close_the_stalled())

    @contextmanager
    def answering(self, transport: asyncio.Transport | None, *, has_token: bool) -> Iterator[None]:
        """Keeps a connection open while the answer to its request is made."""
        connection = (transport and self._open.get(transport)) or _Connection()
        connection.has_token, connection.is_being_answered = has_token, True
        try:
            yield
        finally:
            connection.active_at, connection.is_being_answered = time.monotonic(), False

    async def _accept(self, listener: socket.socket, protocol: Callable[[], asyncio.Protocol]) -> None:
        loop = asyncio.get_running_loop()
        while True:
            try:
                client, _ = await loop.sock_accept(listener)
                while not self._make_room():
                    await asyncio.sleep(_PAUSE_SECONDS)
                transport, _ = await loop.connect_accepted_socket(protocol, client)
            except OSError:  # the client has left already, or no descriptor is free just now
                await asyncio.sleep(_PAUSE_SECONDS)
            else:
                assert isinstance(transport, asyncio.WriteTransport)
                self._open[transport] = _Connection()

    def _make_room(self) -> bool:
        """Closes an idle connection if the limit is reached, and tells whether there is room for another."""
        if len(self._open) >= self._most:
            self._forget_the_closed()
        if len(self._open) >= self._most and (idle := self._idle_for(_GRACE_SECONDS, spares_responses=True)):
            self._close(min(idle, key=lambda transport: self._open[transport].active_at))
        return len(self._open) < self._most

    async def _close_the_stalled(self) -> None:
        while True:
            await asyncio.sleep(_SWEEP_SECONDS)
            self._forget_the_closed()
            for transport, connection in self._open.items():
                if (unsent := transport.get_write_buffer_size()) != connection.unsent:
                    connection.active_at, connection.unsent = time.monotonic(), unsent
            for transport in self._idle_for(_IDLE_SECONDS, spares_responses=False):
                self._close(transport)

    def _idle_for(self, seconds: float, *, spares_responses: bool) -> list[asyncio.WriteTransport]:
        """Returns the connections that have been idle this long.

        `spares_responses` leaves out those that have the token and are still being sent their response.
        """
        since = time.monotonic() - seconds
        return [
            transport
            for transport, each in self._open.items()
            if each.active_at < since
            and not each.is_being_answered
            and not (spares_responses and each.has_token and transport.get_write_buffer_size())
        ]

    def _close(self, transport: asyncio.WriteTransport) -> None:
        del self._open[transport]
        transport.abort()  # `close` would wait for the client to take what is unsent

    def _forget_the_closed(self) -> None:
        for transport in [each for each in self._open if each.is_closing() and not each.get_write_buffer_size()]:
            del self._open[transport]
