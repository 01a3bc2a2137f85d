"""The keys that apply, and above them any text that needs showing whole."""

from collections.abc import Sequence

from rich.segment import Segment
from textual import events
from typing_extensions import override

from tui.widgets.line_widget import Line, LineWidget, justify, wrapped

Hint = tuple[str, str]
#: Textual's name for each key that a hint spells otherwise.
KEY_NAMES = {
    "⏎": "enter",
    "Esc": "escape",
    "/": "slash",
    "+": "plus",
    "!": "exclamation_mark",
    "?": "question_mark",
    "Space": "space",
    "Tab": "tab",
}
_MOST_DETAIL_LINES = 5


class Footer(LineWidget):
    """Shows hints for the keys, and above them any `detail` that did not fit elsewhere."""

    DEFAULT_CSS = "Footer { height: auto; }"

    def __init__(self, hints: Sequence[Hint] = (), always: Sequence[Hint] = ()) -> None:
        """`hints` are dropped from the end when there is no room; `always` are not."""
        super().__init__()
        self.hints, self._always, self.detail = hints, always, ""
        self._targets: list[tuple[int, str]] = []

    @override
    def paint(self, width: int, height: int) -> Sequence[Line]:
        colours, hints = self.colours, list(self.hints)
        while hints and sum(len(key) + len(text) + 3 for key, text in (*hints, *self._always)) > width + 1:
            hints.pop()
        line, self._targets, x = [], [], 0
        for key, text in (*hints, *self._always):
            line += [Segment(f" {key} ", colours.accent + colours.strong), Segment(f"{text} ", colours.dim)]
            x += len(key) + len(text) + 3
            self._targets.append((x, KEY_NAMES.get(key, key)))
        keys = [Segment(text, colours.band + style) for text, style, _ in line if style is not None]
        detail = wrapped(self.detail[: width * _MOST_DETAIL_LINES * 2], width - 2, colours.strong, at_spaces=False)
        if len(detail) > _MOST_DETAIL_LINES:
            detail[_MOST_DETAIL_LINES - 1 :] = [[Segment("… the rest is under l, then Enter", colours.dim)]]
        padding = justify([], [], max(0, width - x), Segment(" ", colours.band))
        return [*([Segment(" "), *part] for part in detail), keys + padding]

    def on_click(self, event: events.Click) -> None:
        """Presses the key whose hint was clicked."""
        if event.y == self.size.height - 1 and (
            key := next((key for end, key in self._targets if event.x < end), None)
        ):
            self.app.simulate_key(key)
