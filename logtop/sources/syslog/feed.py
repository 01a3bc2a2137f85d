"""The feed for `syslog://HOST:PORT`."""

import pickle
import re
import socket
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace

from typing_extensions import override

from aggregators.columns.moments import Moment, spell
from logtop.client.display import plural
from logtop.client.notices import Notice, Topic, outages
from logtop.errors import InputError, UsageError
from logtop.processes import Child
from logtop.sources.blocks import Block, LineCutter, Origin
from logtop.sources.feed import FeedStatus
from logtop.sources.follow.tracker import CheckpointTracker
from logtop.sources.locations import Location
from logtop.sources.locking import TRACKING
from logtop.sources.pipe import StreamFeed
from logtop.sources.syslog import listener

_ADDRESS = re.compile(r"syslog://(?:\[([^]]+)\]|([^:/]*))(?::([0-9]{1,5}))?/?")
_DEFAULT_PORT = 514
#: Each program of each host has a format of its own. Beyond so many, the rest share one.
_MOST_SENDERS = 1000
_LOSSES = {
    "dropped": "the kernel dropped {} that came too fast. Send over TCP, or raise net.core.rmem_max",
    "long": f"dropped {{}} of over {listener.MOST_BYTES >> 10} KiB",
    "cut": "a connection ended in the midst of {}",
}
_FULL = f"{listener.MOST_CONNECTIONS} senders are connected, which is the limit, so any others must wait"


class SyslogFeed(StreamFeed):
    """Listens on a port, for UDP and TCP. Raises UsageError for a bad address, and InputError if it cannot listen."""

    def __init__(
        self, location: Location, encoding: str, on_data: Callable[[], None], tracker: CheckpointTracker
    ) -> None:
        match = _ADDRESS.fullmatch(location.path)
        if not match or not 0 < (port := int(match[3] or _DEFAULT_PORT)) < 1 << 16:
            raise UsageError("a syslog URL is syslog://HOST:PORT, as in syslog://:5514 or syslog://0.0.0.0:5514.")
        self._location, self._cutters = location, dict[tuple[bytes, bytes], LineCutter]()
        self._channel, theirs = socket.socketpair()
        with theirs:
            words = [sys.executable, "-I", "-S", listener.__file__, match[1] or match[2] or "127.0.0.1", str(port)]
            self._child = Child(words, {0: theirs.fileno(), 1: theirs.fileno()})
        self._batches = self._channel.makefile("rb")
        if refusal := self._next():
            self._child.kill()
            raise InputError(f"cannot listen on {location.path}: {refusal}. Choose another address or port.")
        with TRACKING:
            is_a_restart, now = (f"syslog:{port}", "") in tracker.streams, int(time.time())
            tracker.note_stream(f"syslog:{port}", "", now)
        text = f"messages that were sent while logtop was not listening, up to {spell(Moment(now))}, may be lost"
        self._gaps = [Notice(Topic.GAP, text, location.path)] * is_a_restart
        super().__init__(encoding, on_data, FeedStatus(notices=tuple(self._gaps)))

    @override
    def close(self) -> None:
        super().close()
        self._child.kill()

    @override
    def _blocks(self) -> Iterator[Block]:
        path = self._location.path
        with self._channel, self._batches:
            while not isinstance(batch := self._next(), str):
                lines, losses, is_full = batch
                for sender, text in lines.items():
                    yield from self._cutter_for(sender).feed(text)
                gaps = (
                    Notice(Topic.GAP, _LOSSES[kind].format(plural(n, "message")), path) for kind, n in losses.items()
                )
                notices = (*self._gaps, *gaps, *outages([f"{path}: {_FULL}"] * is_full))
                consumed = self._status.consumed + sum(map(len, lines.values()))
                self._status = replace(self._status, consumed=consumed, notices=notices)
        raise InputError(f"{path}: {batch}.")

    def _next(self) -> listener.Batch | str:
        """The listener's next batch, or else why there is none. Its first answer is "" if it can listen."""
        with suppress(EOFError, OSError, pickle.UnpicklingError):
            batch: listener.Batch | str = pickle.load(self._batches)
            return batch
        return f"the process that listens has ended. {self._child.errors}".strip(". ")

    def _cutter_for(self, sender: tuple[bytes, bytes]) -> LineCutter:
        if sender not in self._cutters and len(self._cutters) >= _MOST_SENDERS:
            sender = b"other hosts", b"-"
        if sender not in self._cutters:
            host, program = (part.decode() for part in sender)
            name = f"{'messages' if program == '-' else program} from {host} (syslog)"
            origin = Origin(name, False, is_pipe=True, source=self._location.name, is_source_given=True)
            self._cutters[sender] = LineCutter(origin, self._encoding)
        return self._cutters[sender]
