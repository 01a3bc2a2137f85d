"""The area of the dashboard that holds the panels."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from textual.message import Message
from textual.widget import Widget
from typing_extensions import override

from aggregators.query.query import Snapshot
from aggregators.query.schema import Schema
from tui.grid import Box, arrange
from tui.state import MOST_PANELS, ViewState
from tui.widgets.panel import Panel

_DEEPEST = 5000


class PanelGrid(Widget):
    """Lays out the panels, and gives each its ranking."""

    DEFAULT_CSS = """
    PanelGrid { height: 1fr; overflow: hidden; }
    PanelGrid > Panel { position: absolute; display: none; }
    """

    class Resized(Message):
        """There may be room for other panels or columns now."""

    def __init__(self, labels: Mapping[str, Mapping[str, str]]) -> None:
        super().__init__()
        self.panels = [Panel(number, labels) for number in range(MOST_PANELS)]
        self.boxes: dict[int, Box] = {}

    @override
    def compose(self) -> Iterator[Panel]:
        yield from self.panels

    @override
    def render(self) -> str:
        return ""

    def on_resize(self) -> None:
        """Posts `Resized`, so that the screen asks for what fits."""
        self.post_message(self.Resized())

    def lay_out(self, view: ViewState) -> None:
        """Sizes and positions the view's panels, and hides those that do not fit."""
        width, height = self.app.size.width, self.size.height
        if view.is_zoomed:
            boxes = {view.focus: Box(0, 0, width, height)}
        else:
            boxes = arrange(len(view.panels), view.focus, width, height, self.app.size.height)
        for number, panel in enumerate(self.panels):
            if (box := boxes.get(number)) != self.boxes.get(number):
                panel.display = box is not None
                if box:
                    panel.styles.offset, panel.styles.width, panel.styles.height = box[:2], box.width, box.height
            if box and (panel.state != view.panels[number] or panel.is_active != (number == view.focus)):
                if panel.state.dimension != view.panels[number].dimension:
                    panel.ranking = None
                panel.state, panel.is_active = view.panels[number], number == view.focus
                panel.repaint()
        self.boxes = boxes

    def show(self, snapshot: Snapshot, view: ViewState, schema: Schema, *, is_loading: bool) -> ViewState:
        """Gives each panel its ranking, and returns the view with its cursors updated.

        If the focused panel's key is not among its rows, the returned view asks for more rows to find it.
        """
        # Once old rows have been dropped, a table and the totals may count different rows, so no share is shown.
        rankings, totals = iter(snapshot.rankings), snapshot.totals if snapshot.whole_after is None else {}
        for number in self.boxes:
            panel, state = self.panels[number], view.panels[number]
            ranking = next(rankings) if schema.has(state.dimension) else None
            panel.message = "No key has that text" if state.search else "No requests"
            is_found = panel.show(ranking, totals, schema.lead_measure, state.cursor)
            is_left_out = state.cursor and any(
                condition.field == state.dimension and condition.op.startswith("!")
                for condition in view.conditions[-1:]
            )
            if (
                not is_found
                and panel.has_more_rows
                and number == view.focus
                and not is_left_out
                and state.depth < _DEEPEST
            ):
                state = replace(state, depth=state.depth * 8)
            elif not is_found or (not state.cursor and not is_loading and number == view.focus):
                state = replace(state, cursor=panel.selected)
            view = view.with_panel(state, number)
        return view
