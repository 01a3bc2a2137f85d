"""`logtop serve`."""

import asyncio
import ipaddress
import logging
import os
import re
import socket
from collections.abc import Mapping
from dataclasses import replace
from typing import Any
from urllib.parse import quote

from aiohttp import web

from aggregators.fields import field_named
from logtop.cli.arguments import options_from
from logtop.cli.output import tell, tell_notice
from logtop.cli.watching import Watch, kept_seconds, new_watch
from logtop.client.notices import Notice, Topic, about
from logtop.errors import InputError, UsageError
from logtop.ingest.enrich.geo import credit_for
from logtop.planning.options import Options
from logtop.planning.plan import Plan
from logtop.serve.access import Access, new_token
from logtop.serve.metrics import Metrics, label_name
from logtop.serve.questions import Questions
from logtop.serve.site import Heading, Site

_PAIR_MEMORY = 256 << 20
#: An address holds the keys that it is narrowed to, and a log's URLs can be long.
_LONGEST_ADDRESS = 1 << 16
_GLANCE, _LAST_DELIVERY = 0.2, 3


def run_serve(given: Mapping[str, Any], signals: list[int]) -> None:
    """`signals` collects SIGINT and SIGTERM."""
    options = replace(options_from(given), pair_memory=_PAIR_MEMORY)
    labels = _labels(options)
    listener = _listen(given["listen"])
    watch = new_watch(given, Plan(options, is_open_ended=True))
    metrics = Metrics(watch.service, labels, kept_seconds(given), watch.sentry)
    watch.engine.onlookers.append(metrics.count)
    token, (host, port) = os.environ.get("LOGTOP_TOKEN", "").strip(), listener.getsockname()[:2]
    link = f"http://{f'[{host}]' if ':' in host else host}:{port}/"
    if not token:
        link += f"?token={quote(token := new_token())}"
    heading = Heading(watch.service.status.name, given["title"], credit_for(options.geoip))
    questions = Questions(watch.service, options, given)
    site = Site(watch.service, questions, metrics, Access(token, port), heading, watch.sentry)
    logging.getLogger("aiohttp").setLevel(logging.CRITICAL)  # it would quote bad requests, tokens and all
    if watch.sentry:
        watch.sentry.alerter.on_news = lambda news: tell(f"{news.state}: {news.text}")
    watch.service.start()
    tell(f"serving on {link}")
    if not ipaddress.ip_address(host.partition("%")[0]).is_loopback:
        tell("this is plain HTTP, so the token and the logs cross the network in the clear. Put TLS in front")
    asyncio.new_event_loop().run_until_complete(_serve(site, listener, watch, signals))
    watch.read_the_rest()
    watch.finish_alerts(_LAST_DELIVERY)
    if failure := _refusal(watch) or watch.service.failure:
        raise failure


async def _serve(site: Site, listener: socket.socket, watch: Watch, signals: list[int]) -> None:
    runner = web.AppRunner(site.application(), access_log=None, shutdown_timeout=1, max_line_size=_LONGEST_ADDRESS)
    await runner.setup()
    await web.SockSite(runner, listener).start()
    told: set[Notice] = set()
    while not signals and not _refusal(watch):
        status = watch.sentry.added_to(watch.service.status) if watch.sentry else watch.service.status
        failures = [Notice(Topic.FAILURE, f"reading has stopped: {status.failure}")] if status.failure else []
        holding = [*failures, *about(status.notices, Topic.FAILURE, Topic.GAP, Topic.ENDED, Topic.WARNING)]
        for notice in holding:
            if notice not in told:
                tell_notice(notice)
        told = set(holding)
        await asyncio.sleep(_GLANCE)
    await runner.cleanup()


def _refusal(watch: Watch) -> Exception | None:
    """Why the input or the options proved unusable at the start, if they did."""
    failure = (watch.sentry and watch.sentry.refusal) or watch.service.failure
    return failure if isinstance(failure, UsageError) or not watch.service.status.has_loaded else None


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
        return socket.create_server((match[1] or match[2] or "127.0.0.1", int(match[3])), family=family)
    except OSError as error:
        reason = (error.strerror or "").partition(" (while")[0].lower()
        raise InputError(f"cannot listen on {address}: {reason}. Choose another with --listen.") from None
