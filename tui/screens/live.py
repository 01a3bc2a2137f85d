"""Keeps the main screen up to date: turns the view into a query, and each answer into what is drawn."""

from collections.abc import Iterator
from dataclasses import replace

from textual.message import Message
from textual.screen import Screen
from textual.widget import Widget
from typing_extensions import override

from aggregators.query.query import Query, Snapshot
from aggregators.query.schema import Schema
from logtop.client.protocol import Backend, Opening
from logtop.client.windows import Between, Now
from tui.alert_state import AlertState
from tui.grid import chart_height
from tui.screens.keys import CHART_HINTS, footer_hints, is_possible
from tui.state import ViewState, first_panels, query_for
from tui.widgets.chart import MARGIN, TrafficChart
from tui.widgets.footer import Footer
from tui.widgets.header import Header, HeaderState
from tui.widgets.panel import Panel
from tui.widgets.panel_grid import PanelGrid

_POLL_SECONDS = 0.125


class LiveScreen(Screen[None]):
    """Shows the header, the chart and the panels of the current view, and polls the backend for new figures."""

    class Answered(Message):
        """The backend has the first snapshot of the latest query."""

    def __init__(self, backend: Backend, opening: Opening) -> None:
        super().__init__()
        self.backend, self._opening = backend, opening
        self.view = self._first_view = (
            ViewState(window=Between(*opening.compared), is_comparing=True) if opening.compared else ViewState()
        )
        self.snapshot: Snapshot | None = None
        #: The view on screen is not yet the one asked for.
        self.is_stale = True
        self._history: list[ViewState] = []
        self._status = replace(
            backend.status(), schema=None
        )  # so that the first poll sees a new schema, and adds panels
        self._query: Query | None = None
        self._paused_at: Now | None = None
        self._wants_last_row = False
        self.alert_state = AlertState()
        self.header, self.chart, self.grid = Header(), TrafficChart(), PanelGrid(backend.labels)
        self.footer = Footer(always=(("?", "help"), ("q", "quit")))

    @override
    def compose(self) -> Iterator[Widget]:
        yield from (self.header, self.chart, self.grid, self.footer)

    def on_mount(self) -> None:
        """Starts polling the backend."""
        self.set_interval(_POLL_SECONDS, self._poll)
        self._poll()

    @property
    def schema(self) -> Schema:
        """The dimensions and measures of the log. It may be read only once a line has been."""
        assert self._status.schema
        return self._status.schema

    @property
    def now(self) -> Now:
        """The moment that windows count back from. It stands still during a pause."""
        status = self._status
        utc_offset = status.span.utc_offset if status.span else 0
        return self._paused_at or Now(status.log_end or self.backend.now(), utc_offset, status.log_end is not None)

    @property
    def panel(self) -> Panel:
        """The widget of the focused panel."""
        return self.grid.panels[self.view.focus]

    def push_view(self, view: ViewState) -> None:
        """Shows another view, as a step that Esc undoes."""
        if view != self.view:
            self._history.append(self.view)
        self.set_view(view)

    def set_view(self, view: ViewState) -> None:
        """Shows another view, without adding a step to the history."""
        self.view = view
        self._ask(is_by_user=True)
        self._paint_frame()

    def _poll(self) -> None:
        if self.alert_state.update((status := self.backend.status()).alerts):
            self.app.bell()
        if not self._paused_at or status.failure:
            old, self._status = self._status, status
            if status.schema and (status.schema, status.varied) != (old.schema, old.varied):
                self._add_panels(status.schema)
        if self._status.marks != self.chart.marks:
            self.chart.marks = self._status.marks
            self.chart.repaint()
        snapshot = self.backend.snapshot()
        is_answer = snapshot is not None and snapshot.query == self._query
        is_frozen = self._paused_at and not (self.snapshot and self.snapshot.is_pending)
        if snapshot and is_answer and (self.is_stale or (snapshot is not self.snapshot and not is_frozen)):
            self._show(snapshot)
        if (snapshot and is_answer and not snapshot.is_pending) or not self._query:
            self._ask(is_by_user=False)  # a sliding window moves on only once it has been counted
        self._paint_frame()

    def _add_panels(self, schema: Schema) -> None:
        """Adds the default panels, at the first line and again when later lines bring more fields."""
        if not any(schema.has(panel.dimension) for panel in self.view.panels):
            self.view, self._history = self._first_view, []
        if not self._history:
            self.view = self.view.with_default_panels(first_panels(schema, self._status.varied, self._opening))
        self._ask(is_by_user=True)

    def _ask(self, *, is_by_user: bool) -> None:
        """Lays out the screen, and sends the backend the view's query if that has changed."""
        schema = self._status.schema
        has_chart = schema and "minute" in schema.dimensions and not self.view.is_zoomed
        height = chart_height(self.app.size.height) if has_chart else 0
        if self.chart.styles.height is None or self.chart.styles.height.value != height:
            self.chart.styles.height = height
        if not schema:
            return
        self.grid.lay_out(self.view)
        widths = {number: box.width for number, box in self.grid.boxes.items()}
        buckets = max(1, self.app.size.width - MARGIN - 1) if height else 0
        query = query_for(self.view, schema, self.now, widths, buckets, self._status.lines.read)
        if query != self._query:
            self._query = query
            self.is_stale |= is_by_user
            self.backend.ask(query, lambda: self.post_message(self.Answered()))
        elif is_by_user and self.snapshot and self.snapshot.query == query:
            self._show(self.snapshot)

    def _show(self, snapshot: Snapshot) -> None:
        if snapshot is not self.snapshot and self._paused_at:
            self._status = self.backend.status()  # a step taken during a pause brings all figures up to date, once
        self.snapshot, self.is_stale = snapshot, False
        self.view = self.grid.show(snapshot, self.view, self.schema, is_loading=self._status.loading is not None)
        if self._wants_last_row and not self.panel.has_more_rows:
            self._wants_last_row = False
            self.panel.move("last")
            self.view = self.view.with_panel(replace(self.view.panel, cursor=self.panel.selected))
        self.chart.chart, self.chart.shown = snapshot.chart, self.view.chart
        if not snapshot.chart:
            self.chart.choice = None
        self.chart.repaint()

    def _paint_frame(self) -> None:
        """Redraws the header and the footer, if they have changed."""
        state = HeaderState(
            self._status,
            self.view,
            self.now,
            self.snapshot,
            self.is_stale,
            bool(self._paused_at),
            self.alert_state.alerts,
            self.alert_state.takes_enter,
        )
        detail = self.chart.describe_choice() if self.chart.choice else self.panel.cut_key
        if state != self.header.state or detail != self.footer.detail or self.chart.choice:
            self.header.state = state
            hints = footer_hints(self._is_enabled, has_rejected_lines=bool(self._status.lines.rejected))
            self.footer.hints, self.footer.detail = CHART_HINTS if self.chart.choice else hints, detail
            self.header.repaint()
            self.footer.repaint()

    @override
    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return self._is_enabled(action)

    def _is_enabled(self, action: str) -> bool:
        if action == "back":
            return bool(self._history or self.view.is_zoomed or self.chart.choice or self.view.is_comparing)
        if action == "views" and not self._opening.views:
            return False
        if action == "alerts":
            return bool(self.alert_state.alerts)
        schema = self._status.schema
        if action in ("export", "command") and schema and not schema.has(self.view.panel.dimension):
            return False
        return is_possible(action, schema)

    def on_live_screen_answered(self) -> None:
        """Shows an answer at once, without waiting for the next poll."""
        self._poll()

    def on_panel_grid_resized(self) -> None:
        """Asks for the panels and columns that fit now."""
        self._ask(is_by_user=False)

    def _follow_cursor(self) -> None:
        panel, state = self.panel, self.view.panel
        is_near_end = panel.has_more_rows and panel.cursor + panel.page >= panel.row_count
        depth = 0 if self._wants_last_row else max(state.depth, panel.row_count) * 4 if is_near_end else state.depth
        self.view = self.view.with_panel(replace(state, cursor=panel.selected, depth=depth))
        self._ask(is_by_user=False)
        self._paint_frame()
