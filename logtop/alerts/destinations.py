"""The URLs and commands that events go to.

A URL is a secret, so no error message here includes one, or quotes a library's message that might.
"""

import json
import os
import shlex
import shutil
import signal
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from urllib.parse import urlsplit

from logtop.alerts.chats import Rate, chat_at
from logtop.alerts.events import Event
from logtop.alerts.failures import DeliveryError, FailureKind
from logtop.client.display import shorten
from logtop.errors import UsageError

#: Seconds allowed for one attempt. Apprise gets long, since a retry during its own waits would send an event twice.
_REQUEST_DEADLINE, COMMAND_DEADLINE, _APPRISE_DEADLINE = 10, 30, 180
_SECRET_VARIABLES = ("LOGTOP_NOTIFY", "LOGTOP_TOKEN")


@dataclass(frozen=True)
class Destination:
    """A URL or a command that receives events. Its `send` raises DeliveryError."""

    #: What messages call it, such as "--notify number 2".
    name: str
    #: The URL or the command, as it was typed.
    address: str = field(repr=False)
    send: Callable[[Event], None] = field(repr=False)
    deadline: float = _REQUEST_DEADLINE
    rates: tuple[Rate, ...] = ()
    is_command: bool = False


def destinations_of(urls: Sequence[str], commands: Sequence[str]) -> list[Destination]:
    """Returns a destination for each distinct URL and command. Raises UsageError if one cannot be used."""

    def name(flag: str, number: int, count: int) -> str:
        return f"{flag} number {number}" if count > 1 else flag

    urls, commands = list(dict.fromkeys(urls)), list(dict.fromkeys(commands))
    return [
        *(_of_url(name("--notify", number, len(urls)), url) for number, url in enumerate(urls, 1)),
        *(_of_command(name("--exec", number, len(commands)), text) for number, text in enumerate(commands, 1)),
    ]


def _of_url(name: str, url: str) -> Destination:
    from logtop.alerts import webhooks  # slow to import

    with suppress(ValueError):
        parts, chat = urlsplit(url.strip()), chat_at(url.strip())
        rates = chat.rates if chat else ()
        if parts.scheme in ("http", "https"):
            if parts.hostname and parts.port != 0:
                return Destination(name, url, partial(webhooks.post, url.strip(), chat, _REQUEST_DEADLINE), rates=rates)
        elif send := webhooks.apprise_sender(url, chat):
            return Destination(name, url, send, _APPRISE_DEADLINE, rates)
    raise UsageError(f"{name} is neither an http(s) URL nor one that Apprise knows, such as slack://… or mailto://….")


def _of_command(name: str, text: str) -> Destination:
    try:
        words = [text] if os.path.isfile(text) else shlex.split(text)
    except ValueError:
        raise UsageError(f"{name}: a quote is not closed.") from None
    if not words or not (program := shutil.which(os.path.expanduser(words[0]))):
        raise UsageError(f"{name}: '{''.join(words[:1])}' is not a program that can be run. Check its path and mode.")
    return Destination(
        name, text, partial(_run, os.path.abspath(program), words), COMMAND_DEADLINE + 1, is_command=True
    )


def _run(program: str, words: list[str], event: Event) -> None:
    with tempfile.TemporaryFile(buffering=0) as given, tempfile.TemporaryFile(buffering=0) as errors:
        given.write(f"{json.dumps(event)}\n".encode())
        given.seek(0)
        files = [
            (os.POSIX_SPAWN_DUP2, given.fileno(), 0),
            (os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0),
            (os.POSIX_SPAWN_DUP2, errors.fileno(), 2),
        ]
        variables = {name: value for name, value in os.environ.items() if name not in _SECRET_VARIABLES}
        try:  # unlike subprocess, this can undo the signals that a watch blocks
            child = os.posix_spawn(
                program, words, variables, file_actions=files, setpgroup=0, setsigmask=(), setsigdef=[signal.SIGPIPE]
            )
        except OSError as error:
            raise DeliveryError(f"it cannot be run: {(error.strerror or '').lower()}", FailureKind.INVALID) from None
        if status := _exit_status(child):
            errors.seek(max(0, errors.seek(0, os.SEEK_END) - 4096))
            said = errors.read().decode(errors="backslashreplace").strip().rpartition("\n")[2]
            raise DeliveryError(f"it exited with {status}{said and ': '}{shorten(said, 200)}", FailureKind.INVALID)


def _exit_status(child: int) -> int:
    deadline = time.monotonic() + COMMAND_DEADLINE
    while not (ended := os.waitpid(child, os.WNOHANG))[0]:
        if time.monotonic() > deadline:
            os.killpg(child, signal.SIGKILL)
            os.waitpid(child, 0)
            raise DeliveryError(f"it was stopped after {COMMAND_DEADLINE} s", FailureKind.INVALID)
        time.sleep(0.02)
    return os.waitstatus_to_exitcode(ended[1])
