"""Which panels are on screen, and where."""

from itertools import accumulate, pairwise
from typing import NamedTuple

_LEAST_PANEL_HEIGHT = 7
#: Pages need the most room.
_COLUMN_WEIGHTS = {1: (1,), 2: (11, 8), 3: (10, 7, 7)}
_ROW_WEIGHTS = {1: (1,), 2: (6, 5), 3: (4, 3, 3)}


class Box(NamedTuple):
    """Where a panel is, in cells."""

    x: int
    y: int
    width: int
    height: int


def chart_height(screen_height: int) -> int:
    """Returns the number of lines that the chart gets, which is 0 on a short screen."""
    return 0 if screen_height < 18 else max(4, min(11, screen_height // 6))


def arrange(count: int, focus: int, width: int, height: int, screen_height: int) -> dict[int, Box]:
    """Returns a box for each panel that fits, by its number. A focused panel that does not fit replaces the last."""
    columns = min(count, 1 if width < 70 else 2 if width < 150 else 3)
    # This uses the screen's height, so that the panels stay put when a note or a long key takes a line.
    room = screen_height - chart_height(screen_height) - 4
    rows = max(1, min(3, -(-count // columns), room // _LEAST_PANEL_HEIGHT))
    shown = list(range(min(count, rows * columns)))
    if focus not in shown:
        shown[-1] = focus
    if len(shown) == 4:
        columns = 2 if rows == 2 else columns
    boxes = {}
    for row, (top, bottom) in enumerate(_cuts(height, _ROW_WEIGHTS[rows])):
        numbers = shown[row * columns : (row + 1) * columns]
        for number, (left, right) in zip(numbers, _cuts(width, _COLUMN_WEIGHTS[len(numbers)]), strict=True):
            boxes[number] = Box(left, top, right - left, bottom - top)
    return boxes


def _cuts(length: int, weights: tuple[int, ...]) -> list[tuple[int, int]]:
    return list(pairwise(round(length * weight / sum(weights)) for weight in accumulate(weights, initial=0)))
