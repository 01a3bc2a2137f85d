"""Sends an event to a URL, directly or through Apprise, and checks the response. Both raise DeliveryError."""

import json
import re
import time
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar, copy_context
from email.utils import mktime_tz, parsedate_tz
from functools import cache
from itertools import islice
from typing import Any

import requests

from logtop.alerts.chats import Chat, chat_at, chat_message
from logtop.alerts.events import Event, title_of
from logtop.alerts.failures import DeliveryError, FailureKind

_INVALID_STATUSES, _BUSY_STATUSES = (400, 413, 415, 422), (408, 429)
_MOST_ANSWER_BYTES = 2048
#: While Apprise sends on this thread, what came of each of its HTTP requests.
_outcomes: ContextVar[list[DeliveryError | None]] = ContextVar("outcomes")


def post(url: str, chat: Chat | None, seconds: float, event: Event) -> None:
    """Posts an event to a webhook: as a message if that is a known chat, and otherwise as the event's JSON."""
    # WeCom refuses \u escapes.
    body = json.dumps(chat.body(chat_message(event)), ensure_ascii=False) if chat else json.dumps(event)
    try:
        with requests.post(
            url,
            body.encode(),
            params=chat.parameters if chat else None,
            headers={"Content-Type": "application/json"},
            timeout=seconds,
            allow_redirects=False,
            stream=True,
        ) as reply:
            failure = _failure_in(reply)
    except requests.RequestException as error:
        failure = _failure_from(error)
    if failure:
        raise failure


def apprise_sender(url: str, chat: Chat | None) -> Callable[[Event], None] | None:
    """Returns a function that sends an event to an Apprise URL, or None if Apprise does not know the URL."""
    from apprise import Apprise, AppriseAsset

    # So that it sends on the caller's thread, and never reports a failure while it is still trying.
    services = Apprise(asset=AppriseAsset(async_mode=False, service_timeout=0))
    if not services.add(url):
        return None
    _observe_requests()

    def send(event: Event) -> None:
        lines = title_of(event), event["text"], event.get("link"), event["command"]
        message = chat_message(event) if chat else "\n".join(filter(None, lines))
        title, _, body = message.partition("\n")
        kind = "failure" if event["state"] == "firing" else "success"
        outcomes: list[DeliveryError | None] = []
        (context := copy_context()).run(_outcomes.set, outcomes)
        is_sent = context.run(services.notify, body, title, notify_type=kind, body_format="text")
        # Earlier requests may fail in the ordinary way of things, as in a login.
        if (failure := outcomes[-1] if outcomes else None) and (chat or not is_sent):
            raise failure
        if not is_sent:
            raise DeliveryError("Apprise could not send it", FailureKind.REFUSED)

    return send


@cache
def _observe_requests() -> None:
    """Lets `_outcomes` see the answers to Apprise's requests. Other requests are not affected.

    Apprise has no hook for this. It tells only whether it succeeded, and takes some chats' errors for success.
    """
    plain_send = requests.Session.send

    def send(session: requests.Session, request: requests.PreparedRequest, **options: Any) -> requests.Response:
        if (outcomes := _outcomes.get(None)) is None:
            return plain_send(session, request, **options)
        try:
            reply = plain_send(session, request, **options)
        except requests.RequestException as error:
            outcomes.append(_failure_from(error))
            raise
        outcomes.append(failure := _failure_in(reply))
        if failure and reply.status_code == 429:
            raise failure  # or Apprise would sleep and try again, as well as the caller
        return reply

    requests.Session.send = send  # type: ignore[method-assign, assignment]


def _failure_in(reply: requests.Response) -> DeliveryError | None:
    if (status := reply.status_code) >= 300:
        is_busy = status >= 500 or status in _BUSY_STATUSES
        kind = (
            FailureKind.UNAVAILABLE
            if is_busy
            else FailureKind.INVALID
            if status in _INVALID_STATUSES
            else FailureKind.REFUSED
        )
        return DeliveryError(f"it answered {status}", kind, _retry_after(reply))
    if not (chat := chat_at(reply.url)) or not chat.error:
        return None
    answer = b"".join(islice(reply.iter_content(1), _MOST_ANSWER_BYTES)).decode(errors="replace")
    if not (code := re.search(chat.error, answer)):
        return None
    kind = FailureKind.UNAVAILABLE if int(code[1]) in chat.busy_codes else FailureKind.REFUSED
    return DeliveryError(f"{chat.name} answered with error {code[1]}", kind, _retry_after(reply))


def _failure_from(error: requests.RequestException) -> DeliveryError:
    if isinstance(error, requests.exceptions.SSLError):
        return DeliveryError("its TLS certificate was not accepted")
    return DeliveryError("no answer came in time" if isinstance(error, requests.Timeout) else "it could not be reached")


def _retry_after(reply: requests.Response) -> float:
    """Returns the seconds to wait that the Retry-After header gives, as a number or as a date."""
    value = reply.headers.get("Retry-After", "").strip()
    if re.fullmatch(r"[0-9]+(\.[0-9]+)?", value):
        return float(value)
    with suppress(ValueError, OverflowError):
        if date := parsedate_tz(value):
            return mktime_tz(date) - time.time()
    return 0
