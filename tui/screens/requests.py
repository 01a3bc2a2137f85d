"""The requests behind a view, and the lines that could not be read."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import ClassVar

from rich.segment import Segment
from textual.binding import BindingType

from aggregators.query.conditions import UNKNOWN_TEXT, Condition
from aggregators.query.selection import Selection
from logtop.client.display import visible
from logtop.client.protocol import Backend, RawLine, RejectedLine, Request, RequestQuery
from tui.screens.base import MOVES, LineList, ListScreen, key
from tui.screens.dialogs import export_prompt, pivot_picker
from tui.screens.prompt import Prompt
from tui.screens.text import Entry, TextScreen
from tui.widgets.footer import Hint
from tui.widgets.line_widget import Line
from tui.widgets.request_list import RequestList

_FIRST_LIMIT, _MOST_LIMIT = 300, 20_000


class _LineScreen(TextScreen):
    """Shows one line of the log, and facts about it. Its credentials are hidden until `v` is pressed."""

    BINDINGS: ClassVar[list[BindingType]] = [key("v", "reveal")]
    HINTS: ClassVar[Sequence[Hint]] = (("Esc", "back"), ("v", "show or hide credentials"))

    def __init__(self, title: str, about: Sequence[Entry], line: RawLine | None = None) -> None:
        super().__init__(
            title, lambda: [("", self._line.whole if self._is_revealed else self._line.hidden), ("", ""), *about]
        )
        self._line, self._is_revealed = line or RawLine("…", "…"), False

    def keep(self, line: RawLine | None) -> None:
        gone = "(the line itself is no longer in a plain UTF-8 file)"
        self._line = line or RawLine(gone, gone)

    def action_reveal(self) -> None:
        self._is_revealed = not self._is_revealed
        self.rows.repaint()
        self.rows.refresh(layout=True)


class RequestsScreen(ListScreen):
    """Lists the newest or the oldest requests of a view, and follows new ones."""

    DEFAULT_CSS = "RequestsScreen > RowList { max-width: 100%; height: 1fr; }"
    BINDINGS: ClassVar[list[BindingType]] = [
        *MOVES,
        key("l", "dismiss"),
        key("q", "app.quit"),
        key("r", "rejected"),
        key("space", "pause"),
        key("slash", "search"),
        key("o", "reverse"),
        key("p", "pivot"),
        key("e", "export"),
    ]
    HINTS: ClassVar[Sequence[Hint]] = (
        ("⏎", "every field"),
        ("Esc", "back"),
        ("/", "search"),
        ("p", "pivot"),
        ("o", "order"),
        ("e", "export"),
        ("Space", "pause"),
        ("g", "follow"),
        ("r", "rejected lines"),
        ("q", "quit"),
    )

    def __init__(
        self,
        backend: Backend,
        selection: Callable[[], Selection],
        about: str,
        pivot: Callable[[Sequence[Condition]], None],
    ) -> None:
        """`pivot` is called with filters that should replace the view's."""
        super().__init__()
        self._backend, self._selection, self._about, self._pivot = backend, selection, about, pivot
        self.rows = self._list = RequestList()
        self._list.message, self._list.about = "Looking…", about
        self._wanted = RequestQuery(selection(), _FIRST_LIMIT)
        #: The last query that was fetched, and how many lines had been read by then.
        self._fetched: tuple[RequestQuery, int] | None = None
        #: By the monotonic clock, when the next fetch may start.
        self._due = 0.0
        self._is_waiting = self._is_paused = False

    def on_mount(self) -> None:
        """Starts fetching requests."""
        self._fetch()
        self.set_interval(0.25, self._fetch)

    def action_back(self) -> None:
        """Clears the search if there is one, and otherwise closes the list."""
        if self._wanted.search:
            self._want(replace(self._wanted, search=""))
        else:
            self.dismiss()

    def action_pause(self) -> None:
        """Stops or resumes following new requests."""
        self._is_paused = not self._is_paused
        self._retitle()

    def action_reverse(self) -> None:
        """Switches between newest first and oldest first."""
        self._want(replace(self._wanted, is_oldest_first=not self._wanted.is_oldest_first))

    async def action_search(self) -> None:
        """Prompts for text that the listed requests must have in some field."""

        def accept(text: str) -> None:
            self._want(replace(self._wanted, search=text.strip()))

        await Prompt("search", lambda text: "Text in any field, such as a request id or an address", accept).open(
            self.app
        )

    async def action_export(self) -> None:
        """Prompts for a file, and writes every request of the list to it."""
        export = partial(self._backend.export_requests, replace(self._wanted, selection=self._selection()))
        await export_prompt(self.app, "Every request of this list", "requests", export).open(self.app)

    async def action_pivot(self) -> None:
        """Opens a menu for showing all requests that share a value with the selected one."""

        def pivot(conditions: Sequence[Condition]) -> None:
            self.dismiss()
            self._pivot(conditions)

        if self._list.requests and (schema := self._backend.status().schema):
            await self.app.push_screen(pivot_picker(self._list.requests[self._list.cursor], schema, pivot))

    def _want(self, wanted: RequestQuery) -> None:
        self._wanted, self._fetched = replace(wanted, limit=_FIRST_LIMIT), None
        self._list.requests, self._list.cursor, self._list.message = (), 0, "Looking…"
        self._retitle()
        self.call_later(self._fetch)

    def _retitle(self) -> None:
        search = self._wanted.search and visible(f"/{self._wanted.search}")
        self._list.about = " ".join(filter(None, (self._about, search, "PAUSED" if self._is_paused else "")))
        self._list.order = "oldest" if self._wanted.is_oldest_first else "newest"
        self._list.repaint()

    async def action_rejected(self) -> None:
        """Opens the list of rejected lines."""
        await self.app.push_screen(RejectedScreen(self._backend))

    async def action_choose(self) -> None:
        """Shows the selected request's line and every field."""
        if not self._list.requests:
            return
        request = self._list.requests[self._list.cursor]
        fields = [
            (name, UNKNOWN_TEXT if value is None else f"{value:,}" if isinstance(value, int) else value)
            for name, value in request.fields.items()
        ]
        screen = _LineScreen("Request", fields)
        await self.app.push_screen(screen)
        screen.when_ready(self._backend.original_line(request), screen.keep)

    def _fetch(self) -> None:
        if self._list.cursor + self._list.page >= self._wanted.limit - 1:
            self._wanted = replace(self._wanted, limit=min(_MOST_LIMIT, self._wanted.limit * 4))
        self._list.status, started = self._backend.status(), time.monotonic()
        asked = replace(self._wanted, selection=self._selection()), self._list.status.lines.read
        # While the cursor is far down, new requests would only shift the rows. They are fetched when it is back.
        is_following = self._list.cursor < _FIRST_LIMIT // 2 and not self._is_paused and started >= self._due
        is_wanted = not self._fetched or self._fetched[0].limit != asked[0].limit
        if (is_wanted or (is_following and self._fetched != asked)) and not self._is_waiting and self.is_current:
            self._fetched, self._is_waiting = asked, True
            self.when_ready(self._backend.requests(asked[0]), partial(self._show, started))

    def _show(self, asked_at: float, requests: list[Request]) -> None:
        # A search may read every row, and must not then keep the service busy.
        self._is_waiting, self._due = False, asked_at + 5 * (time.monotonic() - asked_at)
        if not self._fetched:  # something else has been asked for meanwhile
            return
        rows = self._list
        on = rows.requests[rows.cursor] if rows.cursor else None
        rows.requests, rows.message = requests, "No request has that text" if self._wanted.search else "No requests"
        rows.has_more = len(requests) >= self._wanted.limit
        rows.move_to(next((index for index, request in enumerate(requests) if request == on), rows.cursor))


class RejectedScreen(ListScreen):
    """Lists the latest lines that could not be parsed."""

    DEFAULT_CSS = "RejectedScreen > RowList { max-width: 100%; height: 1fr; }"
    BINDINGS: ClassVar[list[BindingType]] = [*MOVES, key("r", "back"), key("q", "app.quit")]
    HINTS: ClassVar[Sequence[Hint]] = (("⏎", "the whole line"), ("Esc", "back"), ("q", "quit"))

    def __init__(self, backend: Backend) -> None:
        super().__init__()
        self._backend = backend
        self._rejected: list[RejectedLine] = []
        self.rows = LineList("Rejected lines", self._lines, self._subtitle)
        self.rows.message = "No line has been rejected"

    def on_mount(self) -> None:
        """Fetches the lines."""
        self.when_ready(self._backend.rejected_lines(), self._rejected.extend)

    def _subtitle(self) -> str:
        shown, count = len(self._rejected), self._backend.status().lines.rejected
        return f"(the last {shown:,} of {count:,})" if 0 < shown < count else ""

    def _lines(self, width: int) -> list[Line]:
        colours = self.rows.colours
        return [
            [
                Segment(visible(line.place.rpartition("/")[2]) + "  ", colours.dim),
                Segment(visible(line.reason) + "  ", colours.warning),
                Segment(visible(line.text.hidden[:width])),
            ]
            for line in self._rejected
        ]

    async def action_choose(self) -> None:
        """Shows the selected line in full, and why it was rejected."""
        if self._rejected:
            line = self._rejected[self.rows.cursor]
            await self.app.push_screen(
                _LineScreen("Rejected line", [("where", line.place), ("why", line.reason)], line.text)
            )
