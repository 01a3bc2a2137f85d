"""The list of firing alerts, each of which opens its requests."""

from collections.abc import Callable, Sequence
from typing import ClassVar

from rich.segment import Segment
from textual.binding import BindingType
from typing_extensions import override

from logtop.client.alerts import Alert
from logtop.client.display import fit, visible
from tui.screens.base import MOVES, LineList, ListScreen, key
from tui.widgets.footer import Footer, Hint
from tui.widgets.line_widget import Line


class AlertsScreen(ListScreen):
    """Lists the alerts as they were when it opened, so that no row moves from under the cursor."""

    BINDINGS: ClassVar[list[BindingType]] = [*MOVES, key("exclamation_mark", "back"), key("q", "app.quit")]
    HINTS: ClassVar[Sequence[Hint]] = (("⏎", "open these requests"), ("↑↓", "move"), ("Esc", "back"))

    def __init__(self, alerts: Sequence[Alert], open_it: Callable[[Alert], None]) -> None:
        super().__init__()
        self._alerts, self._open = alerts, open_it
        self.rows = LineList("Alerts", self._lines)

    def on_mount(self) -> None:
        """Shows the first alert in full in the footer."""
        self._show_in_full()

    @override
    def action_move(self, step: str) -> None:
        self.rows.move(step)
        self._show_in_full()

    @override
    async def action_choose(self) -> None:
        self.dismiss()
        self._open(self._alerts[self.rows.cursor])

    def _lines(self, width: int) -> list[Line]:
        return [[Segment(fit(visible(alert.text), width))] for alert in self._alerts]

    def _show_in_full(self) -> None:
        alert, footer = self._alerts[self.rows.cursor], self.query_one(Footer)
        footer.detail = visible(f"{alert.rule}: {alert.text}")
        footer.repaint()
