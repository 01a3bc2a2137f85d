"""A page of text to read and scroll."""

from collections.abc import Callable, Iterable
from typing import ClassVar

from rich.cells import cell_len
from rich.segment import Segment
from textual.binding import BindingType

from logtop.client.display import fit, visible
from tui.screens.base import MOVES, LineList, ListScreen, key
from tui.widgets.line_widget import Line, wrapped

#: A label and its text; text alone is a paragraph, and a label alone a heading.
Entry = tuple[str, str]
_WIDEST_LABEL = 24


class TextScreen(ListScreen):
    """Text to read, such as the help."""

    BINDINGS: ClassVar[list[BindingType]] = [*MOVES, key("q,question_mark", "back")]

    def __init__(self, title: str, entries: Callable[[], Iterable[Entry]]) -> None:
        super().__init__()
        self._entries, self.rows = entries, LineList(title, self._lines)
        self.rows.has_cursor = False

    def _lines(self, width: int) -> list[Line]:
        colours = self.rows.colours
        entries = [(visible(label), visible(text)) for label, text in self._entries()]
        indent = min(_WIDEST_LABEL, max((cell_len(label) for label, text in entries if text), default=0)) + 2
        lines: list[Line] = []
        for label, text in entries:
            if not text:
                lines.append([Segment(label, colours.strong)])
            elif not label:
                lines += wrapped(text, width)
            else:
                for number, line in enumerate(wrapped(text, width - indent)):
                    lines.append([Segment(fit("" if number else label, indent - 1) + " ", colours.accent), *line])
        return lines
