"""The connection to one host: an `ssh` process, which is started again when it has died or fallen silent."""

import errno
import logging
import os
import re
import socket
import time
from collections.abc import Callable
from threading import Lock
from typing import TypeVar

from logtop.errors import InputError, UsageError
from logtop.processes import Child
from logtop.sources.background import BackOff
from logtop.sources.locking import TRACKING
from logtop.sources.ssh.sftp import LinkLost, Session

Result = TypeVar("Result")
_log = logging.getLogger(__name__)
#: No part may begin with a dash, or hold anything that a ProxyCommand's shell would act on.
_ADDRESS = re.compile(r"ssh://(?:(\w[\w.@+-]*)@)?(?:(\w[\w.-]*)|\[([0-9A-Fa-f:.]+)\])(?::([0-9]{1,5}))?", re.ASCII)
#: ssh must ask no questions, since the keyboard is the dashboard's. The rest is what `sftp` itself turns off.
_OPTIONS = (
    *("BatchMode=yes", "ClearAllForwardings=yes", "ControlMaster=no", "ForwardAgent=no", "ForwardX11=no"),
    *("PermitLocalCommand=no", "RemoteCommand=none", "RequestTTY=no"),
)
#: In seconds: the silence after which a link is given up, and the longest pause between tries.
_DEFAULT_TIMEOUT, _LONGEST_PAUSE = 15.0, 15.0
#: What ssh says when another try would not help, and what would.
_REFUSALS = {
    "Host key verification failed|HOST IDENTIFICATION": "Check its key by running `ssh {}` once",
    "Permission denied|Too many authentication": "Check that `ssh {}` asks nothing, as with a key in ssh-agent",
    "subsystem request failed": "Its sshd needs a line `Subsystem sftp internal-sftp`",
}


def ssh_arguments(address: str) -> list[str]:
    """Returns the arguments that take ssh to `ssh://user@host:port`. Raises UsageError if it is no such address."""
    if not (match := _ADDRESS.fullmatch(address)):  # it is not shown, since it may hold a password
        raise UsageError("an ssh URL is ssh://[USER@]HOST[:PORT]/PATH, with a plain host name and no password.")
    user, name, ipv6, port = match.groups()
    return [*(("-l", user) if user else ()), *(("-p", port) if port else ()), "--", name or ipv6]


class Link:
    """Lends its SFTP session to one thread at a time."""

    def __init__(self, address: str) -> None:
        self._address, self._arguments, self._lock = address, ssh_arguments(address), Lock()
        self._open: tuple[Child, Session] | None = None
        self._back_off, self._retry_at, self._failure = BackOff(_LONGEST_PAUSE), 0.0, ""
        self._opened_at = 0.0

    def call(self, work: Callable[[Session], Result], within: Session | None = None) -> Result:
        """Does some work with the session, or only `within` a given one, as for a file that is open in that.

        Raises ConnectionError while the host cannot be reached, or InputError if the very first login is refused.
        """
        with TRACKING.released(), self._lock:
            if self._open and self._open[0].wait(0) is not None:
                self._drop(*self._open, LinkLost())
            if within and not (self._open and within is self._open[1]):
                raise self._unreachable()
            child, session = self._open or self._connect()
            try:
                return work(session)
            except LinkLost as loss:
                self._drop(child, session, loss)
                raise self._unreachable() from None
            except OSError:
                raise
            except BaseException:  # such as Ctrl-C, after which the answers would be out of step
                self._drop(child, session, LinkLost())
                raise

    def _connect(self) -> tuple[Child, Session]:
        if time.monotonic() < self._retry_at:
            raise self._unreachable()
        _log.info("connecting to %s", self._address)
        is_first, (ours, theirs) = not self._failure, socket.socketpair()
        ours.settimeout(_timeout())
        words = ["ssh", *(f"-o{option}" for option in _OPTIONS), "-s", *self._arguments, "sftp"]
        try:
            with theirs:
                child = Child(words, {0: theirs.fileno(), 1: theirs.fileno()})
        except FileNotFoundError:
            ours.close()
            raise InputError(f"{self._address}: there is no `ssh` on the PATH. Install OpenSSH's client.") from None
        try:
            self._open, self._opened_at = (child, Session(ours)), time.monotonic()
        except LinkLost as loss:
            self._drop(child, None, loss)
            ours.close()
            if advice := next((text for sign, text in _REFUSALS.items() if re.search(sign, self._failure)), None):
                self._failure += f". {advice.format(' '.join(word for word in self._arguments if word != '--'))}"
                if is_first:
                    raise InputError(f"{self._address}: {self._failure}.") from None
            raise self._unreachable() from None
        return self._open

    def _drop(self, child: Child, session: Session | None, loss: LinkLost) -> None:
        if not str(loss):
            child.wait(0.5)  # it may be about to say why
        child.kill()
        if session:
            session.end()
        said = "" if session else child.errors.removeprefix("ssh: ").removesuffix(".")
        self._open, self._failure = None, str(loss) or said or "the connection was lost"
        if session and time.monotonic() > self._opened_at + _LONGEST_PAUSE:  # it has worked, so it is tried at once
            self._back_off.reset()
        else:
            self._retry_at = time.monotonic() + self._back_off.next()
        _log.info("%s cannot be reached: %s", self._address, self._failure)

    def _unreachable(self) -> ConnectionError:
        return ConnectionError(errno.EHOSTUNREACH, self._failure, self._address)


def _timeout() -> float:
    try:
        if 0 < (seconds := float(os.environ.get("LOGTOP_SSH_TIMEOUT", _DEFAULT_TIMEOUT))) < 86_400:
            return seconds
    except ValueError:
        pass
    raise UsageError("LOGTOP_SSH_TIMEOUT is a number of seconds.")
