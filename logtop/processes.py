"""Runs other programs, apart from the terminal and from logtop's own secrets."""

import errno
import os
import shlex
import shutil
import signal
import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from threading import Lock, Thread

from logtop.client.display import shorten
from logtop.errors import UsageError

_SECRET_VARIABLES = ("LOGTOP_TOKEN", "LOGTOP_NOTIFY")
#: Of a program's standard error, so many bytes are kept, and so many lines and characters are shown.
_KEPT, _LINES_SHOWN, _WIDTH = 4096, 3, 400
#: Begins the new session, and then becomes the program. Not every build of Python can have posix_spawn do the first.
_STARTER = """
import _signal, posix, sys
posix.setsid()
for ignored in (_signal.SIGPIPE, _signal.SIGXFSZ):
    _signal.signal(ignored, _signal.SIG_DFL)
try:
    posix.execv(sys.argv[1], sys.argv[1:])
except OSError as error:
    sys.exit(f"{sys.argv[1]}: {error.strerror.lower()}")
"""


def command_words(text: str, option: str) -> list[str]:
    """Splits a command as a shell would, and finds its program. Raises UsageError, which names the `option`."""
    try:
        words = [text] if os.path.isfile(text) else shlex.split(text)
    except ValueError:
        raise UsageError(f"{option}: a quote is not closed.") from None
    if not words or not (program := shutil.which(os.path.expanduser(words[0]))):
        raise UsageError(f"{option}: '{''.join(words[:1])}' is not a program that can be run. Check its path and mode.")
    return [os.path.abspath(program), *words[1:]]


class Child:
    """Starts a program in a session of its own, where it cannot read the keyboard. Raises OSError.

    `streams` maps its standard input (0) and output (1) to our descriptors. One that is left out is /dev/null.
    """

    def __init__(self, words: list[str], streams: Mapping[int, int]) -> None:
        if not (program := shutil.which(words[0])):
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), words[0])
        errors, inlet = os.pipe()
        actions: list[tuple[object, ...]] = [
            (os.POSIX_SPAWN_OPEN, number, os.devnull, os.O_RDWR, 0) for number in (0, 1) if number not in streams
        ]
        actions += [(os.POSIX_SPAWN_DUP2, ours, theirs) for theirs, ours in {**streams, 2: inlet}.items()]
        variables = {name: value for name, value in os.environ.items() if name not in _SECRET_VARIABLES}
        try:  # unlike subprocess, this can undo the signals that a watch blocks
            starter = [sys.executable, "-I", "-S", "-c", _STARTER, program, *words[1:]]
            self.pid = os.posix_spawn(sys.executable, starter, variables, file_actions=actions, setsigmask=())
        except BaseException:
            os.close(errors)
            raise
        finally:
            os.close(inlet)
        self._errors, self._lock = b"", Lock()
        self._status: int | None = None
        self._listener = Thread(target=self._keep_errors, args=(errors,), daemon=True)
        self._listener.start()

    @property
    def errors(self) -> str:
        """The last lines of its standard error, as one line."""
        self._listener.join(0.2)  # they may still be on their way
        lines = [line.strip() for line in self._errors.decode(errors="backslashreplace").splitlines() if line.strip()]
        return shorten(" ".join(lines[-_LINES_SHOWN:]), _WIDTH)

    def wait(self, seconds: float) -> int | None:
        """Returns its exit status, or None if it still runs after so many seconds."""
        deadline = time.monotonic() + seconds
        while True:
            with self._lock:
                if self._status is None and (ended := os.waitpid(self.pid, os.WNOHANG))[0]:
                    self._status = os.waitstatus_to_exitcode(ended[1])
            if self._status is not None or time.monotonic() >= deadline:
                return self._status
            time.sleep(0.01)

    def kill(self) -> None:
        """Ends it, and whatever it has started, unless it has ended already."""
        if self.wait(0) is None:
            with suppress(OSError):  # it may be another user's, as under sudo
                os.kill(self.pid, signal.SIGKILL)  # it may not have its session yet
            with suppress(OSError):
                os.killpg(self.pid, signal.SIGKILL)
            self.wait(1)

    def _keep_errors(self, descriptor: int) -> None:
        while data := os.read(descriptor, 1 << 16):
            self._errors = (self._errors + data)[-_KEPT:]
        os.close(descriptor)
