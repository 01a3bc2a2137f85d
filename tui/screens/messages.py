"""The messages of the error logs, with how often each came."""

from collections.abc import Callable
from concurrent.futures import Future
from typing import ClassVar

from rich.segment import Segment
from textual.binding import BindingType

from aggregators.query.findings import Message
from logtop.client.display import plural
from logtop.client.messages import message_table
from tui.screens.base import MOVES, LineList, ListScreen, key
from tui.widgets.line_widget import Line

_REFRESH_SECONDS, _MOST_SHOWN = 3, 200


class MessagesScreen(ListScreen):
    """Lists the messages of a window, the most frequent first. It refreshes itself."""

    BINDINGS: ClassVar[list[BindingType]] = [*MOVES, key("E", "back"), key("q", "app.quit")]

    def __init__(self, look: Callable[[], Future[list[Message]]], window: str, utc_offset: int) -> None:
        super().__init__()
        self._look, self._window, self._utc_offset = look, window, utc_offset
        self._messages: list[Message] = []
        self.rows = LineList("Error log", self._lines, self._subtitle)
        self.rows.message, self.rows.has_cursor = "Looking…", False

    def on_mount(self) -> None:
        """Shows the first list when it is ready."""
        self.when_ready(self._look(), self._show)

    def _show(self, messages: list[Message]) -> None:
        self._messages, self.rows.message = messages, "No messages. To read an error log, give --error-log"
        self.set_timer(_REFRESH_SECONDS, self.on_mount)

    def _subtitle(self) -> str:
        count = plural(len(self._messages), "message") + f", {_MOST_SHOWN} shown" * (len(self._messages) > _MOST_SHOWN)
        return " · ".join(filter(None, [self._window, count if self._messages else ""]))

    def _lines(self, width: int) -> list[Line]:
        lines = message_table(self._messages[:_MOST_SHOWN], self._utc_offset, width) if self._messages else []
        return [[Segment(line, None if number else self.rows.colours.dim)] for number, line in enumerate(lines)]
