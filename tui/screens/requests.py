"""The requests behind a view, and the lines that could not be read."""

from collections.abc import Callable, Sequence
from typing import ClassVar

from rich.cells import cell_len
from rich.segment import Segment
from textual.binding import BindingType

from aggregators.conditions import UNKNOWN_TEXT
from aggregators.selection import Selection
from logtop.client.display import duration_text, fit, size_text, visible
from logtop.client.protocol import RawLine, RejectedLine, Request, Source
from tui.palette import PLAIN
from tui.screens.base import MOVES, ListScreen, PaintedList, key
from tui.screens.text import Entry, TextScreen
from tui.widgets.footer import Hint
from tui.widgets.painted import Line
from tui.widgets.rowlist import RowList

#: Each with the most cells that it may take, and the width of list at which it first appears.
_COLUMNS = {
    "time": (19, 0), "ip": (24, 0), "phone": (15, 0), "status": (3, 0), "method": (7, 0), "duration_ms": (9, 0),
    "bytes": (8, 100), "up": (9, 0), "down": (9, 0), "count": (12, 0), "province": (18, 140), "host": (24, 170),
    "page": (70, 0), "key": (90, 0), "word": (60, 0), "agent": (200, 0),
}  # fmt: skip
_ARROWS = {"up": "↑", "down": "↓"}
_FIRST_LIMIT, _MOST_LIMIT = 300, 20_000


def _text(name: str, value: object) -> str:
    if value is None:
        return "-"
    if isinstance(value, int):
        return (
            duration_text(value)
            if name == "duration_ms"
            else f"{value:,}"
            if name == "count"
            else _ARROWS.get(name, "") + size_text(value)
        )
    return visible(str(value)[:400])


class _RequestList(RowList):
    """Requests, one to a line."""

    requests: Sequence[Request] = ()
    about = ""
    has_older = False

    def footnote(self) -> str:
        return super().footnote() + ("+" if self.has_older else "")

    @property
    def row_count(self) -> int:
        return len(self.requests)

    def paint_rows(self, first: int, count: int, width: int) -> tuple[Line, Line, list[Line]]:
        colours, shown = self.colours, [request.fields for request in self.requests[first : first + count]]
        title = [
            Segment(" Requests, newest first ", colours.strong),
            Segment(self.about and f"{self.about} ", colours.accent),
        ]
        lines: list[Line] = [[] for _ in shown]
        room = width
        for name, (most, least_width) in _COLUMNS.items():
            if not shown or name not in shown[0] or width < least_width or room < 6:
                continue
            cells = [_text(name, fields[name]) for fields in shown]
            if name == "time":
                cells = [cell.rpartition(" ")[0] if width >= 120 else cell.split(" ")[-2:][0] for cell in cells]
            size = min(most if width >= 100 or name != "ip" else 15, room, max(map(cell_len, cells)))
            room -= size + 1
            for line, cell, fields in zip(lines, cells, shown, strict=True):
                style = (
                    colours.for_status(cell)
                    if name == "status"
                    else colours.dim
                    if name in ("time", "agent")
                    else PLAIN
                )
                cell = cell.rjust(size) if isinstance(fields[name], int) else cell
                line.append(Segment(fit(cell, size) + (" " if room > 0 else ""), style))
        return title, [], lines


class _LineScreen(TextScreen):
    """One line of the log, whose credentials are hidden until a key asks, and more about it below."""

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
    """The newest requests of a view."""

    DEFAULT_CSS = "RequestsScreen > RowList { max-width: 100%; height: 1fr; }"
    BINDINGS: ClassVar[list[BindingType]] = [
        *MOVES,
        key("l", "back"),
        key("q", "app.quit"),
        key("r", "rejected"),
        key("space", "pause"),
    ]
    HINTS: ClassVar[Sequence[Hint]] = (
        ("⏎", "every field"),
        ("Esc", "back"),
        ("g", "follow"),
        ("Space", "pause"),
        ("r", "rejected lines"),
        ("q", "quit"),
    )

    def __init__(self, source: Source, selection: Callable[[], Selection], about: str) -> None:
        super().__init__()
        self._source, self._selection, self._about = source, selection, about
        self.rows = self._list = _RequestList()
        self._list.message, self._list.about = "Looking…", about
        self._limit = _FIRST_LIMIT
        self._asked: object = None
        self._is_waiting = self._is_paused = False

    def on_mount(self) -> None:
        self._fetch()
        self.set_interval(0.25, self._fetch)

    def action_pause(self) -> None:
        self._is_paused = not self._is_paused
        self._list.about = f"{self._about} PAUSED".strip() if self._is_paused else self._about
        self._list.repaint()

    async def action_rejected(self) -> None:
        await self.app.push_screen(RejectedScreen(self._source))

    async def action_choose(self) -> None:
        if not self._list.requests:
            return
        request = self._list.requests[self._list.cursor]
        fields = [
            (name, UNKNOWN_TEXT if value is None else f"{value:,}" if isinstance(value, int) else value)
            for name, value in request.fields.items()
        ]
        screen = _LineScreen("Request", fields)
        await self.app.push_screen(screen)
        screen.when_ready(self._source.original_line(request), screen.keep)

    def _fetch(self) -> None:
        if self._list.cursor + self._list.page >= self._limit - 1:
            self._limit = min(_MOST_LIMIT, self._limit * 4)
        # Away from the top, new requests would only push the rest along: they wait until the cursor is back.
        is_following = self._list.cursor < _FIRST_LIMIT // 2 and not self._is_paused
        asked = (self._limit, self._source.status().lines, self._selection())
        has_changed = (
            not isinstance(self._asked, tuple)
            or self._asked[0] != self._limit
            or (is_following and self._asked != asked)
        )
        if has_changed and not self._is_waiting and self.is_current:
            self._asked, self._is_waiting = asked, True
            self.when_ready(self._source.requests(asked[2], self._limit), self._show)

    def _show(self, requests: list[Request]) -> None:
        rows = self._list
        on = rows.requests[rows.cursor] if rows.cursor else None
        rows.requests, rows.message, self._is_waiting = requests, "No requests", False
        rows.has_older = len(requests) >= self._limit
        rows.move_to(next((place for place, request in enumerate(requests) if request == on), rows.cursor))


class RejectedScreen(ListScreen):
    """The latest lines that could not be read."""

    DEFAULT_CSS = "RejectedScreen > RowList { max-width: 100%; height: 1fr; }"
    BINDINGS: ClassVar[list[BindingType]] = [*MOVES, key("r", "back"), key("q", "app.quit")]
    HINTS: ClassVar[Sequence[Hint]] = (("⏎", "the whole line"), ("Esc", "back"), ("q", "quit"))

    def __init__(self, source: Source) -> None:
        super().__init__()
        self._source = source
        self._rejected: list[RejectedLine] = []
        self.rows = self._listing = PaintedList([], self._lines)
        self.rows.message = "No line has been rejected"

    def on_mount(self) -> None:
        self.when_ready(self._source.rejected_lines(), self._rejected.extend)

    def _lines(self, width: int) -> list[Line]:
        colours, count = self.rows.colours, self._source.status().lines.rejected
        shown = f"(the last {len(self._rejected):,} of {count:,}) " if 0 < len(self._rejected) < count else ""
        self._listing.title_line = [Segment(" Rejected lines ", colours.strong), Segment(shown, colours.dim)]
        return [
            [
                Segment(visible(line.place.rpartition("/")[2]) + "  ", colours.dim),
                Segment(visible(line.reason) + "  ", colours.warning),
                Segment(visible(line.text.hidden[:width])),
            ]
            for line in self._rejected
        ]

    async def action_choose(self) -> None:
        if self._rejected:
            line = self._rejected[self.rows.cursor]
            await self.app.push_screen(
                _LineScreen("Rejected line", [("where", line.place), ("why", line.reason)], line.text)
            )
