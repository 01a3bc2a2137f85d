"""The URLs and commands that events go to.

A URL is a secret, so no error message here includes one, or quotes a library's message that might.
"""

import json
import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from urllib.parse import urlsplit

from logtop.alerts.chats import Rate, chat_at
from logtop.alerts.events import Event
from logtop.alerts.failures import DeliveryError, FailureKind
from logtop.errors import UsageError
from logtop.processes import Child, command_words

#: Seconds allowed for one attempt. Apprise gets long, since a retry during its own waits would send an event twice.
_REQUEST_DEADLINE, COMMAND_DEADLINE, _APPRISE_DEADLINE = 10, 30, 180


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
    return Destination(name, text, partial(_run, command_words(text, name)), COMMAND_DEADLINE + 1, is_command=True)


def _run(words: list[str], event: Event) -> None:
    with tempfile.TemporaryFile(buffering=0) as given:
        given.write(f"{json.dumps(event)}\n".encode())
        given.seek(0)
        try:
            child = Child(words, {0: given.fileno()})
        except OSError as error:
            raise DeliveryError(f"it cannot be run: {(error.strerror or '').lower()}", FailureKind.INVALID) from None
    if (status := child.wait(COMMAND_DEADLINE)) is None:
        child.kill()
        raise DeliveryError(f"it was stopped after {COMMAND_DEADLINE} s", FailureKind.INVALID)
    if status:
        raise DeliveryError(f"it exited with {status}{(said := child.errors) and ': '}{said}", FailureKind.INVALID)
