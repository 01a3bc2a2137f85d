"""The HTTP server of `logtop serve`. Its paths only read, and none names a file."""

import asyncio
import json
import re
import socket
import time
import traceback
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING
from zlib import crc32

from aiohttp import web
from aiohttp.typedefs import Handler
from prometheus_client import CollectorRegistry
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from aggregators.query.query import Query
from logtop.api.results import Changes
from logtop.client.notices import Topic
from logtop.client.protocol import Status
from logtop.engine.live.service import Service
from logtop.engine.live.subscription import Subscription
from logtop.errors import InputError, UsageError
from logtop.outputs.changes import changes_as_json
from logtop.outputs.data import as_delimited, as_json
from logtop.outputs.export import marked_if_partial
from logtop.outputs.html.document import policy
from logtop.serve.access import Access, refusal
from logtop.serve.address import MOST_LISTED, Address
from logtop.serve.connections import Connections
from logtop.serve.forms import as_meant
from logtop.serve.metrics import Metrics
from logtop.serve.pages import Heading, Mistake, error_page, live_page
from logtop.serve.questions import DEADLINE_SECONDS, Questions
from logtop.serve.requests import Requests

if TYPE_CHECKING:
    from logtop.alerts.monitor import AlertMonitor

#: A rendered page is reused for at least so many seconds, and for so many times as long as it took to render.
_SHARED_SECONDS, _REST_FACTOR = 0.4, 3
#: So many pages are kept, of those that have at most so many characters.
_PAGES_KEPT, _LARGEST_KEPT = 50, 1 << 20
#: An address holds the keys that it is narrowed to, and a log's URLs can be long.
_LONGEST_ADDRESS = 1 << 16
#: The watch is stuck if its thread has not been heard from for so many seconds.
_STUCK_SECONDS = 60
#: How many requests /requests.json gives, unless it is asked for another number, and at most.
_USUAL_REQUESTS, _MOST_REQUESTS = 100, 1000
#: A mistake is looked for among so many of an address's last parameters.
_MOST_SUSPECTS = 8
_BUSY = f"This could not be counted in {DEADLINE_SECONDS} s. Counting goes on each time that it is asked for."


@dataclass
class _Page:
    """One rendering of an address, and the state of the watch that it shows."""

    html: "asyncio.Task[str]"
    state: object
    due: float = float("inf")


class Site:
    """Serves the live page, its JSON, the metrics and a health check.

    Its handlers run on the event loop, so they leave the counting and the rendering of reports to other threads.
    """

    def __init__(
        self,
        service: Service,
        questions: Questions,
        metrics: Metrics,
        access: Access,
        heading: Heading,
        monitor: "AlertMonitor | None",
    ) -> None:
        self._service, self._questions, self._access, self._heading, self._monitor = (
            service,
            questions,
            access,
            heading,
            monitor,
        )
        self._requests = Requests(service)
        self._registry = CollectorRegistry()
        self._registry.register(metrics)
        self._detector = (monitor and monitor.detector) or service.subscribe(
            Subscription(Query(wants_review=True), is_patient=True)
        )
        self._pages: dict[Address, _Page] = {}
        self._connections = Connections()

    async def serve(self, listener: socket.socket) -> None:
        """Answers the listener's clients until it is cancelled."""
        runner = web.AppRunner(self._application(), access_log=None, shutdown_timeout=1, max_line_size=_LONGEST_ADDRESS)
        await runner.setup()
        assert runner.server
        preparing = asyncio.create_task(self._questions.prepare())
        try:
            await self._connections.serve(listener, runner.server)
        finally:
            preparing.cancel()
            listener.close()
            await runner.cleanup()

    def _application(self) -> web.Application:
        application = web.Application(
            middlewares=[web.middleware(lambda request, handler: self._guard(request, handler))]
        )
        routes: dict[str, Handler] = {"/": self._page, "/metrics": self._metrics, "/healthz": self._health}
        for path, answer in {
            "/report.json": self._report,
            "/report.csv": self._table,
            "/requests.json": self._newest,
            "/changes.json": self._changes,
            "/completions.json": self._completions,
        }.items():
            routes[path] = _for_programs(answer)
        application.add_routes(web.get(path, handler) for path, handler in routes.items())
        return application

    async def _guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        has_token = self._access.allows(request)
        with self._connections.answering(request.transport, has_token=has_token):
            response = await _respond(request, handler) if has_token or request.path == "/healthz" else refusal(request)
        if self._access.has_token_in_address(request):
            self._access.give_cookie(request, response)
        response.headers.update(
            {
                "Content-Security-Policy": f"{policy(is_live=True)}; frame-ancestors 'none'",
                "Cache-Control": "no-store",
                "Referrer-Policy": "no-referrer",
                "X-Content-Type-Options": "nosniff",
                "Server": "logtop",
            }
        )
        return response

    async def _page(self, request: web.Request) -> web.Response:
        address = Address.of(request.query.items())
        self._questions.page_is_open.set()
        try:
            if (meant := await as_meant(address, self._heading.views, self._search)) != address:
                return web.Response(status=303, headers={"Location": str(meant)})
            if request.headers.get("Prefer") == "return=minimal":  # the page's script sends that for a click
                html = await self._render(address, is_of_a_click=True)
            else:
                html = await asyncio.shield(self._shared_page(address).html)
        except (UsageError, InputError, TimeoutError) as error:
            status, message = _explained(error)
            page = await self._without_the_mistake(address, message) if status == 400 else None
            page = page or error_page(self._heading, address, message)
            return web.Response(
                status=status, body=page.encode(errors="backslashreplace"), content_type="text/html", charset="utf-8"
            )
        version = f'"{crc32(data := html.encode(errors="backslashreplace")):x}"'
        if request.headers.get("If-None-Match") == version:
            return web.Response(status=304, headers={"ETag": version})
        return web.Response(body=data, content_type="text/html", charset="utf-8", headers={"ETag": version})

    def _shared_page(self, address: Address) -> _Page:
        status, now = self._status(), time.monotonic()
        # The chart's axis moves with the clock.
        state = status, self._questions.window_of(address, is_page=True), now // 10
        page = self._pages.pop(address, None)
        if not page or (now >= page.due and state != page.state):
            page = new = _Page(asyncio.create_task(self._render(address)), state)

            def rest(task: "asyncio.Task[str]") -> None:
                done, is_made = time.monotonic(), not task.cancelled() and not task.exception()
                new.due = now + max(_SHARED_SECONDS, min(_REST_FACTOR * (done - now), 1 + done - now)) if is_made else 0
                new.state = state if is_made else None
                if is_made and len(task.result()) > _LARGEST_KEPT:
                    self._pages.pop(address, None)

            page.html.add_done_callback(rest)
        self._pages = dict([*list(self._pages.items())[1 - _PAGES_KEPT :], (address, page)])
        return page

    async def _search(self, text: str, within: Address) -> str:
        return str(await self._requests.filter_for(text, self._questions.window_of(within, is_page=True)))

    async def _without_the_mistake(self, address: Address, message: str) -> str | None:
        """Renders an address without the one parameter that is wrong, or else with no parameters."""
        trials = [(address.without(*pair), pair) for pair in address.pairs[: -_MOST_SUSPECTS - 1 : -1]]
        for rest, (name, value) in (*trials, (Address(), ("", ""))):
            with suppress(UsageError, InputError, TimeoutError):
                return await self._render(rest, Mistake(message, value if name == "where" else ""))
        return None

    async def _render(self, address: Address, mistake: Mistake | None = None, *, is_of_a_click: bool = False) -> str:
        report, requests = await self._questions.report(address, is_page=True, is_of_a_click=is_of_a_click), None
        if count := address.last("requests"):
            requests = await self._requests.newest(report.snapshot.query.selection, min(int(count), MOST_LISTED))
        return await asyncio.to_thread(
            live_page, self._heading, address, report, requests, self._status(), mistake or Mistake()
        )

    async def _report(self, address: Address) -> web.Response:
        report, monitor = await self._questions.report(address, is_page=False), self._monitor
        report = replace(report, notices=[*(monitor.notices if monitor else ()), *report.notices])
        topics = Topic.FAILURE, Topic.WARNING, Topic.NOTE, Topic.ENDED
        return _json(await asyncio.to_thread(as_json, report, topics, monitor.alerts if monitor else None))

    async def _table(self, address: Address) -> web.Response:
        """Gives the first table of a view as CSV, with the measures that the page shows."""
        report = await self._questions.report(address, is_page=True)
        ranking = marked_if_partial(report, report.snapshot.rankings[0])
        text = await asyncio.to_thread(as_delimited, report, ranking, ",")
        name = re.sub(r"\W", "-", ranking.table.dimension, flags=re.ASCII)
        headers = {"Content-Disposition": f'attachment; filename="logtop-{name}.csv"'}
        return web.Response(text=text, content_type="text/csv", headers=headers)

    async def _newest(self, address: Address) -> web.Response:
        selection, count = (
            self._questions.window_of(address, is_page=False),
            int(address.last("top") or _USUAL_REQUESTS),
        )
        return _json(await self._requests.as_json(selection, min(count or _MOST_REQUESTS, _MOST_REQUESTS)))

    async def _changes(self, address: Address) -> web.Response:
        changes = Changes(*await self._questions.changes(address))
        return _json(changes_as_json(changes.review, changes.notes_on_the_log))

    async def _completions(self, address: Address) -> web.Response:
        return _json(json.dumps({"completions": await self._requests.completions(address.last("text") or "")}) + "\n")

    async def _metrics(self, request: web.Request) -> web.Response:
        if self._service.status.loading is not None and not self._service.status.has_loaded:
            return web.Response(status=503, text="Still reading what was there, which would look like traffic.\n")
        data = await asyncio.to_thread(generate_latest, self._registry)
        return web.Response(body=data, headers={"Content-Type": CONTENT_TYPE_PLAIN_0_0_4})

    async def _health(self, request: web.Request) -> web.Response:
        """Says whether every input is being read. It needs no token, so it gives no reason."""
        is_stuck = time.monotonic() - self._service.heard_at > _STUCK_SECONDS
        if is_stuck or self._service.status.unread_inputs:
            return web.Response(status=503, text="not every input is being read\n")
        return web.Response(text="ok\n")

    def _status(self) -> Status:
        status, report = self._service.status, self._detector.report
        status = self._monitor.added_to(status) if self._monitor else status
        return replace(status, review=report.snapshot.review if report and not self._detector.failure else None)


async def _respond(request: web.Request, handler: Handler) -> web.StreamResponse:
    if request.path == "/" and "token" in request.query:
        return web.Response(status=303, headers={"Location": str(Address.of(request.query.items()))})
    try:
        return await handler(request)
    except web.HTTPException as error:
        return web.Response(status=error.status, text=f"{error.reason}\n")
    except Exception as error:  # its message is left out, since it may quote a key that is masked
        place = traceback.extract_tb(error.__traceback__)[-1]
        return web.Response(status=500, text=f"internal error: {type(error).__name__} in {place.name}:{place.lineno}\n")


def _for_programs(answer: Callable[[Address], Awaitable[web.Response]]) -> Handler:
    """Makes a handler that tells of any failure in JSON."""

    async def handle(request: web.Request) -> web.Response:
        try:
            return await answer(Address.of(request.query.items()))
        except (UsageError, InputError, TimeoutError) as error:
            status, message = _explained(error)
            return _json(json.dumps({"error": message}) + "\n", status)

    return handle


def _json(text: str, status: int = 200) -> web.Response:
    return web.Response(status=status, text=text, content_type="application/json")


def _explained(error: Exception) -> tuple[int, str]:
    if isinstance(error, TimeoutError):
        return 503, _BUSY
    return 500 if str(error).startswith("internal error") else 400, str(error)
