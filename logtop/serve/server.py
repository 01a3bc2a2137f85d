"""Runs `logtop serve`: a watch, and the site that shows it."""

import asyncio
import ipaddress
import logging
import re
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from urllib.parse import quote

from aggregators.columns.fields import field_named
from logtop.alerts.watching import watch_with_alerts
from logtop.api.dataset import Dataset
from logtop.api.views import named_views
from logtop.client.notices import Notice, Topic, about
from logtop.engine.options import Options
from logtop.enrich.geo import credit_for
from logtop.errors import InputError, UsageError
from logtop.serve.access import Access, new_token
from logtop.serve.address import Address
from logtop.serve.metrics import Metrics, label_name
from logtop.serve.pages import Heading
from logtop.serve.questions import Questions
from logtop.serve.site import Site

#: The most bytes that a table of pairs may take, since anyone with the token can ask for one.
_PAIR_MEMORY = 256 << 20
_GLANCE = 0.2
#: Seconds for delivering the last events: after a signal, and after a failure, whose event is worth some retries.
_LAST_DELIVERY, _DELIVERY_OF_A_FAILURE = 3, 20
#: A notice that comes and goes is told again only if it was gone for so many seconds.
_REPEAT_SECONDS = 60
#: So many connections can wait for a place. The system makes any others try again later.
_BACKLOG = 1024


class Server:
    """Listens at an address, and serves the page and the metrics of a dataset. With no `token`, a new one is made."""

    def __init__(self, dataset: Dataset, address: str, token: str, title: str | None) -> None:
        # A mistake in these must be told before any store is opened or any pipe is read.
        labels, self._listener = _labels(dataset.options), _listen(address)
        views = {
            each.name: Address.of(each.pairs)
            for each in named_views(dataset.arguments.view, dataset.arguments, dataset.options)
        }
        watch, monitor = watch_with_alerts(dataset, lambda: dataset.watch(pair_memory=_PAIR_MEMORY))
        self.watch, self.monitor = watch, monitor
        metrics = Metrics(watch.service, labels, watch.keep, monitor)
        watch.engine.observers.append(metrics.count)
        watch.engine.answers.reserve_memory()
        host, port = self._listener.getsockname()[:2]
        #: The address of the page. It holds the token, if that is a new one.
        self.link = f"http://{f'[{host}]' if ':' in host else host}:{port}/"
        if not token:
            self.link += f"?token={quote(token := new_token())}"
        self.is_loopback = ipaddress.ip_address(host.partition("%")[0]).is_loopback
        heading = Heading(watch.service.status.name, title, credit_for(dataset.options.geoip), views)
        self._site = Site(watch.service, Questions(watch), metrics, Access(token, port), heading, monitor)
        logging.getLogger("aiohttp").setLevel(logging.CRITICAL)  # it would quote bad requests, tokens and all

    def run(self, should_stop: Callable[[], bool], tell: Callable[[Notice], None]) -> None:
        """Serves until it should stop, and tells each new notice. Raises InputError once an input fails for good."""
        self.watch.service.start()
        asyncio.new_event_loop().run_until_complete(self._serve(should_stop, tell))
        try:
            self.watch.read_the_rest()
        finally:
            if self.monitor:
                has_failed = self._failure and self.watch.service.status.has_loaded
                self.monitor.finish(_DELIVERY_OF_A_FAILURE if has_failed else _LAST_DELIVERY)
                for notice in self.monitor.notices:
                    tell(notice)
        if self._failure:
            raise self._failure

    async def _serve(self, should_stop: Callable[[], bool], tell: Callable[[Notice], None]) -> None:
        serving = asyncio.create_task(self._site.serve(self._listener))
        held_at: dict[Notice, float] = {}
        while not should_stop() and not self._failure and not serving.done():
            status, now = self.watch.service.status, time.monotonic()
            status = self.monitor.added_to(status) if self.monitor else status
            held_at = {notice: at for notice, at in held_at.items() if at > now - _REPEAT_SECONDS}
            for notice in about(status.notices, Topic.GAP, Topic.ENDED, Topic.WARNING):
                if notice not in held_at:
                    tell(notice)
                held_at[notice] = now
            await asyncio.sleep(_GLANCE)
        serving.cancel()
        with suppress(asyncio.CancelledError):
            await serving

    @property
    def _failure(self) -> Exception | None:
        """Why it must end. What may pass is an outage, and not a failure: only a restart can mend one of these."""
        return (self.monitor and self.monitor.refusal) or self.watch.service.any_failure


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
