"""A framed list with a cursor, which paints only the rows in sight."""

from collections.abc import Sequence

from rich.segment import Segment
from textual import events
from textual.message import Message
from typing_extensions import override

from tui.widgets.line_widget import Line, LineWidget, justify, wrapped


class RowList(LineWidget):
    """Draws a frame, a title, and the rows in sight around a cursor. Subclasses supply the rows."""

    class Moved(Message):
        """The user has clicked or scrolled in the list. `is_chosen` marks a double click on a row."""

        def __init__(self, rows: "RowList", *, is_chosen: bool = False) -> None:
            super().__init__()
            self.rows, self.is_chosen = rows, is_chosen

    cursor = 0
    is_active = True
    has_cursor = True
    #: Shown when there are no rows.
    message = ""
    #: So many rows above and below the cursor stay in sight too, where there is room.
    margin = 0
    _first_shown = 0

    @property
    def row_count(self) -> int:
        """The number of rows, in sight or not."""
        raise NotImplementedError

    def paint_rows(self, first: int, count: int, width: int) -> tuple[Line, Line, list[Line]]:
        """Returns the title, the headings to its right, and `count` rows from `first`."""
        raise NotImplementedError

    def footnote(self) -> str:
        """Returns the text for the bottom of the frame, such as "3 of 120"."""
        return f"{self.cursor + 1:,} of {self.row_count:,}" if self.row_count > self.page and self.has_cursor else ""

    @property
    def page(self) -> int:
        """The number of rows that fit in the frame."""
        return max(1, self.size.height - 2)

    def move(self, step: str) -> None:
        """Moves the cursor by a step: up, down, page_up, page_down, first or last."""
        distances = {"up": -1, "down": 1, "page_up": -self.page, "page_down": self.page, "first": -self.row_count}
        self.move_to(self.cursor + distances.get(step, self.row_count))

    def move_to(self, row: int) -> None:
        """Puts the cursor on a row, or on the nearest that exists."""
        last = self.row_count - (1 if self.has_cursor else self.page)
        self.cursor = max(0, min(row, last))
        self.repaint()

    @override
    def paint(self, width: int, height: int) -> Sequence[Line]:
        colours, page, inner = self.colours, max(1, height - 2), max(1, width - 4)
        margin = min(self.margin, (page - 1) // 2)
        first = max(self._first_shown, self.cursor + margin - page + 1)
        first = max(0, min(first, self.cursor - margin, self.row_count - page))
        self._first_shown = first = first if self.has_cursor else self.cursor
        title, headings, rows = self.paint_rows(first, max(0, min(page, self.row_count - first)), inner)
        rows = rows or wrapped(self.message, inner, colours.dim)
        edge = colours.main if self.is_active else colours.line
        rule, note = Segment("─", edge), self.footnote()
        lines = [[Segment("╭─", edge), *justify(title, headings, inner, rule), Segment("─╮", edge)]]
        for index in range(page):
            body = [Segment(" "), *justify(rows[index] if index < len(rows) else [], [], inner), Segment(" ")]
            if first + index == self.cursor < self.row_count and self.is_active and self.has_cursor:
                body = [
                    Segment(text, colours.cursor + (None if style == colours.dim else style)) for text, style, _ in body
                ]
            lines.append([Segment("│", edge), *body, Segment("│", edge)])
        bottom = justify([], [Segment(f" {note} ", colours.dim)] if note else [], inner, rule)
        return [*lines, [Segment("╰─", edge), *bottom, Segment("─╯", edge)]]

    def on_click(self, event: events.Click) -> None:
        """Selects the row that was clicked."""
        row = self._first_shown + event.y - 1
        is_on_a_row = self.has_cursor and 0 < event.y <= self.page and row < self.row_count
        if is_on_a_row:
            self.move_to(row)
        self.post_message(self.Moved(self, is_chosen=is_on_a_row and event.chain == 2))

    def on_mouse_scroll_down(self) -> None:
        """Moves the cursor down with the wheel."""
        self.move_to(self.cursor + 2)
        self.post_message(self.Moved(self))

    def on_mouse_scroll_up(self) -> None:
        """Moves the cursor up with the wheel."""
        self.move_to(self.cursor - 2)
        self.post_message(self.Moved(self))
