"""`logtop serve`."""

import asyncio
import io
import ipaddress
import logging
import os
import re
import signal
import socket
import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any
from urllib.parse import quote

from aggregators.columns.fields import field_named
from logtop.cli.arguments import options_from
from logtop.cli.output import tell, tell_notice
from logtop.cli.watching import Watch, kept_seconds, new_watch
from logtop.client.notices import Notice, Topic, about
from logtop.engine.options import Options
from logtop.engine.plan import Plan
from logtop.enrich.geo import credit_for
from logtop.errors import InputError, UsageError
from logtop.serve.access import Access, new_token
from logtop.serve.metrics import Metrics, label_name
from logtop.serve.questions import Questions
from logtop.serve.site import Heading, Site

_PAIR_MEMORY = 256 << 20
_GLANCE = 0.2
#: Seconds for delivering the last events: after a signal, and after a failure, whose event is worth some retries.
_LAST_DELIVERY, _DELIVERY_OF_A_FAILURE = 3, 20
#: A notice that comes and goes is told again only if it was gone for so many seconds.
_REPEAT_SECONDS = 60
#: So many connections can wait for a place. The system makes any others try again later.
_BACKLOG = 1024


class _LossyFile(io.FileIO):
    """Drops what cannot be written."""

    def write(self, data: Any) -> int:
        with suppress(OSError):
            return super().write(data) or len(data)
        return len(data)


def run_serve(given: Mapping[str, Any], signals: list[int]) -> None:
    """`signals` collects SIGINT and SIGTERM. Raises InputError once an input has failed for good."""
    # A service manager takes death by SIGHUP for a clean exit, and would not start it again.
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    # stderr may be a terminal that has closed, or a file on a full disk. Alerts must still be sent.
    sys.stderr = io.TextIOWrapper(io.BufferedWriter(_LossyFile(2, "w", closefd=False)), errors="backslashreplace")
    options = replace(options_from(given), pair_memory=_PAIR_MEMORY)
    labels = _labels(options)
    listener = _listen(given["listen"])
    watch = new_watch(given, Plan(options, is_open_ended=True))
    metrics = Metrics(watch.service, labels, kept_seconds(given), watch.monitor)
    watch.engine.observers.append(metrics.count)
    token, (host, port) = os.environ.get("LOGTOP_TOKEN", "").strip(), listener.getsockname()[:2]
    link = f"http://{f'[{host}]' if ':' in host else host}:{port}/"
    if not token:
        link += f"?token={quote(token := new_token())}"
    heading = Heading(watch.service.status.name, given["title"], credit_for(options.geoip))
    questions = Questions(watch.service, options, given)
    site = Site(watch.service, questions, metrics, Access(token, port), heading, watch.monitor)
    logging.getLogger("aiohttp").setLevel(logging.CRITICAL)  # it would quote bad requests, tokens and all
    if watch.monitor:
        watch.monitor.alerter.on_news = lambda news: tell(f"{news.state}: {news.text}")
    watch.service.start()
    tell(f"serving on {link}")
    if not ipaddress.ip_address(host.partition("%")[0]).is_loopback:
        tell("this is plain HTTP, so the token and the logs cross the network in the clear. Put TLS in front")
    asyncio.new_event_loop().run_until_complete(_serve(site, listener, watch, signals))
    try:
        watch.read_the_rest()
    finally:
        has_failed = _failure(watch) and watch.service.status.has_loaded
        watch.finish_alerts(_DELIVERY_OF_A_FAILURE if has_failed else _LAST_DELIVERY)
    if failure := _failure(watch):
        raise failure


async def _serve(site: Site, listener: socket.socket, watch: Watch, signals: list[int]) -> None:
    serving = asyncio.create_task(site.serve(listener))
    held_at: dict[Notice, float] = {}
    while not signals and not _failure(watch) and not serving.done():
        status = watch.monitor.added_to(watch.service.status) if watch.monitor else watch.service.status
        now = time.monotonic()
        held_at = {notice: at for notice, at in held_at.items() if at > now - _REPEAT_SECONDS}
        for notice in about(status.notices, Topic.GAP, Topic.ENDED, Topic.WARNING):
            if notice not in held_at:
                tell_notice(notice)
            held_at[notice] = now
        await asyncio.sleep(_GLANCE)
    serving.cancel()
    with suppress(asyncio.CancelledError):
        await serving


def _failure(watch: Watch) -> Exception | None:
    """Why it must end. What may pass is an outage, and not a failure: only a restart can mend one of these."""
    return (watch.monitor and watch.monitor.refusal) or watch.service.any_failure


def _labels(options: Options) -> list[str]:
    labels = list(dict.fromkeys(["status", *options.metric_labels]))
    names = list(map(label_name, labels))
    for label, name in zip(labels, names, strict=True):
        if "+" in label or field_named(label).is_time or options.needs_visits([label]):
            raise UsageError(f"--labels: '{label}' cannot be a label. Choose single dimensions, not of time or visits.")
        if not re.match("[A-Za-z]", name) or name in ("le", "quantile") or names.count(name) > 1:
            raise UsageError(f"--labels: Prometheus cannot take the name '{label}'. Give it another with --define.")
    return labels


def _listen(address: str) -> socket.socket:
    match = re.fullmatch(r"(?:\[([^]]+)\]:|([^:]*):)?([0-9]{1,5})", address.strip())
    if not match or int(match[3]) > 65_535:
        raise UsageError(f"--listen: '{address}' is not HOST:PORT, as in 127.0.0.1:7575 or [::1]:7575.")
    try:
        family = socket.AF_INET6 if match[1] else socket.AF_INET
        return socket.create_server(
            (match[1] or match[2] or "127.0.0.1", int(match[3])), family=family, backlog=_BACKLOG
        )
    except OSError as error:
        reason = (error.strerror or "").partition(" (while")[0].lower()
        raise InputError(f"cannot listen on {address}: {reason}. Choose another with --listen.") from None
