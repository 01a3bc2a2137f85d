"""The base class of the widgets, and helpers for laying out their lines."""

from collections.abc import Iterable, Sequence

from rich.cells import cell_len, chop_cells
from rich.segment import Segment
from rich.style import Style
from textual.geometry import Size
from textual.strip import Strip
from textual.widget import Widget
from typing_extensions import override

from tui.palette import PLAIN, Palette, palette

Line = list[Segment]


def length_of(line: Iterable[Segment]) -> int:
    """Returns a line's width in terminal cells."""
    return sum(cell_len(segment.text) for segment in line)


def justify(left: Line, right: Line, width: int, filler: Segment | None = None) -> Line:
    """Puts `left` and `right` at the two ends of a line. `left` is cut if they do not fit."""
    room = max(0, width - length_of(right))
    if length_of(left) > room:
        left = [*Strip(left).crop(0, max(0, room - 2)), Segment("… ")]
    text, style, _ = filler or Segment(" ")
    return [*left, Segment(text * (room - length_of(left)), style), *right]


def wrapped(text: str, width: int, style: Style = PLAIN, *, at_spaces: bool = True) -> list[Line]:
    """Breaks text into lines of at most `width` cells, at spaces where it can."""
    lines: list[Line] = []
    while text:
        line = chop_cells(text[: 2 * width], max(width, 2))[0]
        if at_spaces and line != text and " " in line[width // 2 :]:
            line = line[: line.rindex(" ") + 1]
        lines.append([Segment(line, style)])
        text = text[len(line) :]
    return lines


class LineWidget(Widget):
    """A widget that draws all its lines at once. They are cached until `repaint`, or a change of size or theme."""

    ALLOW_SELECT = False
    _painted_for: object = None
    _lines: Sequence[Line] = ()

    @property
    def colours(self) -> Palette:
        """The styles of the current theme."""
        return palette(self.app.current_theme.dark, not self.app.no_color)

    def paint(self, width: int, height: int) -> Sequence[Line]:
        """Returns all the widget's lines for this size. Each subclass defines it."""
        raise NotImplementedError

    def repaint(self) -> None:
        """Calls `paint` again, and refreshes only the lines that changed."""
        old, self._painted_for = self._lines, None
        if self.size.area and (new := self._current_lines()) != old:
            if len(new) != len(old):
                self.refresh(layout=self.styles.height is not None and self.styles.height.is_auto)
            else:
                changed = [y for y, (was, now) in enumerate(zip(old, new, strict=True)) if was != now]
                self.refresh(*(self.size.region.translate((0, y)).crop_size((self.size.width, 1)) for y in changed))
        elif not self.size.area:
            self.refresh(layout=self.display)

    @override
    def render_line(self, y: int) -> Strip:
        lines, base = self._current_lines(), self.rich_style
        line = lines[y] if y < len(lines) else []
        strip = Strip(Segment(text, base + style if style else base) for text, style, _ in line)
        return strip.adjust_cell_length(self.size.width, base)

    @override
    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        return len(self.paint(width, viewport.height))

    def _current_lines(self) -> Sequence[Line]:
        if self._painted_for != (key := (self.size, self.app.theme)):
            self._lines, self._painted_for = self.paint(*self.size), key
        return self._lines
