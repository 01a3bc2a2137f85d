"""What screens share: keys that act in the order typed, and a list that they move in."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from typing import ClassVar, TypeVar

from rich.segment import Segment
from textual.binding import Binding, BindingType
from textual.screen import ModalScreen
from textual.widget import Widget
from typing_extensions import override

from logtop.client.display import visible
from tui.widgets.footer import Footer, Hint
from tui.widgets.line_widget import Line
from tui.widgets.row_list import RowList

Answer = TypeVar("Answer")


def key(keys: str, action: str, text: str = "") -> Binding:
    """Returns a binding with priority.

    It acts before the next key is read, so typing ahead reaches the right screen.
    """
    return Binding(keys, action, text, priority=True)


_ARROWS = [
    key("up", "move('up')"),
    key("down", "move('down')"),
    key("pageup", "move('page_up')"),
    key("pagedown", "move('page_down')"),
    key("home", "move('first')"),
    key("end", "move('last')"),
]
MOVES = [
    *_ARROWS,
    key("k", "move('up')"),
    key("j", "move('down')"),
    key("g", "move('first')"),
    key("G", "move('last')"),
]


class LineList(RowList):
    """A list whose rows are all made at once, by a function that is given the width."""

    def __init__(
        self, title: str, make_rows: Callable[[int], Sequence[Line]], subtitle: Callable[[], str] = str
    ) -> None:
        super().__init__()
        self._title, self._make_rows, self._subtitle = title, make_rows, subtitle

    @property
    @override
    def row_count(self) -> int:
        return len(self._make_rows(max(1, self.size.width - 4)))

    @override
    def paint_rows(self, first: int, count: int, width: int) -> tuple[Line, Line, list[Line]]:
        title = [Segment(f" {self._title} ", self.colours.strong)]
        title += [Segment(f"{subtitle} ", self.colours.accent)] if (subtitle := self._subtitle()) else []
        return title, [], list(self._make_rows(width)[first : first + count])

    @override
    def footnote(self) -> str:
        return "↓ more" if not self.has_cursor and self.cursor + self.page < self.row_count else super().footnote()

    @override
    def get_content_height(self, container: object, viewport: object, width: int) -> int:
        return max(1, len(self._make_rows(max(1, width - 4)))) + 2


class ListScreen(ModalScreen[None]):
    """A list over the dashboard, which Esc closes."""

    DEFAULT_CSS = """
    ListScreen { align: center middle; background: $background 60%; }
    ListScreen > RowList { width: 100%; max-width: 110; height: auto; max-height: 100h; background: $background; }
    ListScreen > Footer { dock: bottom; background: $background; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [key("escape", "back"), key("enter", "choose"), *_ARROWS]
    HINTS: ClassVar[Sequence[Hint]] = (("Esc", "back"),)
    rows: RowList

    @override
    def compose(self) -> Iterator[Widget]:
        yield self.rows
        yield Footer(self.HINTS)

    def on_resize(self) -> None:
        """Keeps the list from covering the footer."""
        self.rows.styles.max_height = self.app.size.height - 1

    def action_move(self, step: str) -> None:
        """Moves the cursor by one of the steps of `RowList.move`."""
        self.rows.move(step)

    def action_back(self) -> None:
        """Closes the screen, for Esc."""
        self.dismiss()

    async def action_choose(self) -> None:
        """Acts on the selected row, for Enter. By default it closes the screen."""
        self.dismiss()

    async def on_row_list_moved(self, event: RowList.Moved) -> None:
        """Treats a double click as Enter."""
        if event.is_chosen:
            self.app.simulate_key("enter")

    def when_ready(self, answer: Future[Answer], use: Callable[[Answer], None]) -> None:
        """Calls `use` with the backend's answer when it comes, and redraws. A failure is shown in the list."""

        async def wait() -> None:
            try:
                use(await asyncio.wrap_future(answer))
            except Exception as error:  # the backend's failure belongs on screen, not in a traceback
                self.rows.message = visible(f"That failed: {error}")
            self.rows.repaint()
            self.rows.refresh(layout=True)

        self.run_worker(wait())
