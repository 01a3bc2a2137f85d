"""Reads the output of a command, for --run. In a watch, a command that ends is started again."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import replace
from math import inf

from typing_extensions import override

from logtop.client.notices import Notice, Topic, outages
from logtop.errors import InputError
from logtop.processes import Child, command_words
from logtop.sources.background import BackOff
from logtop.sources.blocks import Block, Provenance
from logtop.sources.feed import FeedStatus
from logtop.sources.locations import Location
from logtop.sources.paths import Input, cause_of
from logtop.sources.pipe import StreamFeed, read_pipe

#: In seconds. A command that has run for so long is taken to work again.
_LONGEST_PAUSE, _STEADY = 30.0, 3.0
#: Reads the command's process group, and ends that when its standard input closes, as it does however logtop ends.
_GUARD = 'read group && { read line; kill -s TERM -- "-$group"; }'


class _Run:
    """One run of a command. Raises InputError if it cannot be started."""

    def __init__(self, location: Location) -> None:
        self._title, words = location.title, command_words(location.command, f"--run {location.title}")
        (self._output, inlet), (lifeline, self._lifeline) = os.pipe(), os.pipe()
        try:
            self._guard = Child(["/bin/sh", "-c", _GUARD], {0: lifeline})
            self.child = Child(words, {1: inlet})
            os.write(self._lifeline, b"%d\n" % self.child.pid)
        except OSError as error:
            os.close(self._output)
            os.close(self._lifeline)
            raise InputError(f"{self._title}: its command cannot be run: {cause_of(error)}.") from None
        finally:
            os.close(inlet)
            os.close(lifeline)

    def output(self) -> Iterator[bytes]:
        """Yields its output as it comes. Raises InputError at the end if it has failed."""
        yield from read_pipe(self._output)
        if status := self.child.wait(inf):
            ending = f"exited with {status}" if status > 0 else f"was ended by signal {-status}"
            errors = self.child.errors
            raise InputError(f"{self._title}: its command {ending}{errors and ': '}{errors}")

    def close(self) -> None:
        """Ends it, and whatever it has left running."""
        self.child.kill()
        os.close(self._output)
        os.close(self._lifeline)
        self._guard.wait(1)


def command_input(location: Location, on_start: Callable[[Child], None] = lambda child: None) -> Input:
    """Makes an input that runs a command each time that it is read. Raises UsageError if there is no such program."""

    def read(offset: int, step: int) -> Iterator[bytes]:
        with closing(run := _Run(location)):
            on_start(run.child)
            yield from run.output()

    command_words(location.command, f"--run {location.title}")
    return Input(location.file, None, read, source=location.title, is_source_given=bool(location.name))


class CommandFeed(StreamFeed):
    """Runs a command, again and again unless it `is_one_off`. `logtop.duplicates` drops what each run replays."""

    def __init__(self, location: Location, encoding: str, on_data: Callable[[], None], *, is_one_off: bool) -> None:
        self._item = replace(command_input(location, self._note_start), provenance=Provenance.REPLAY)
        self._title, self._is_one_off = location.title, is_one_off
        self._child: Child | None = None
        self._started_at, self._trouble, self._unfinished = inf, "", b""
        super().__init__(encoding, on_data)

    @override
    def status(self) -> FeedStatus:
        if not self._trouble or time.monotonic() > self._started_at + _STEADY:
            return super().status()
        return replace(super().status(), notices=tuple(outages([f"{self._trouble}; starting it again"])), is_live=False)

    @override
    def close(self) -> None:
        super().close()
        if self._child:
            self._child.kill()

    def _note_start(self, child: Child) -> None:
        self._child, self._started_at = child, time.monotonic()
        if self._closed.is_set():
            child.kill()

    @override
    def _blocks(self) -> Iterator[Block]:
        back_off, pause = BackOff(_LONGEST_PAUSE), 0.0
        while not self._closed.wait(pause):
            try:
                yield from self._whole_lines()
                if self._is_one_off:
                    return
                self._trouble = f"{self._title}: its command has ended"
            except Exception as error:
                if self._is_one_off:
                    raise
                self._trouble = self._trouble_from(error)
            if time.monotonic() > self._started_at + _LONGEST_PAUSE:
                back_off.reset()
            self._started_at, pause = inf, back_off.next()

    def _whole_lines(self) -> Iterator[Block]:
        """Runs it once. A last line with no end may have been cut, unless the run before ended with it too."""
        before, self._unfinished = self._unfinished, b""
        for block in self._blocks_of(self._item):
            if block.omitted < 0:
                self._unfinished = block.data
            if block.omitted >= 0 or block.data == before:
                yield block
            elif self._is_one_off:
                note = Notice(Topic.NOTE, f"The last line of {self._title} has no line end, so it is not stored")
                self._status = replace(self._status, notices=(note,))

    def _trouble_from(self, error: Exception) -> str:
        """Errors often carry a time. If the same one had a new wording for each try, each would be a new alert."""
        text = str(error).removesuffix(".")
        is_same = [char for char in text if not char.isdigit()] == [
            char for char in self._trouble if not char.isdigit()
        ]
        return self._trouble if is_same else text
