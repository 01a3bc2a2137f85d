"""The main screen: turns keys into places, places into queries, and snapshots into pictures."""

import asyncio
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import ClassVar

from textual.binding import BindingType
from textual.message import Message
from textual.screen import Screen
from textual.widget import Widget

from aggregators.columns.moments import Moment
from aggregators.columns.pairs import parts_of, split_key
from aggregators.query.conditions import NO_ASSETS, NO_BOTS, Condition
from aggregators.query.query import Query, Snapshot
from aggregators.query.schema import Schema
from logtop.client.alerts import Alert
from logtop.client.display import visible
from logtop.client.protocol import Backend, Opening
from tui.alert_state import AlertState
from tui.grid import chart_height
from tui.screens import dialogs
from tui.screens.alerts import AlertsScreen
from tui.screens.base import MOVES, key
from tui.screens.changes import ChangesScreen, Target
from tui.screens.help import help_entries
from tui.screens.requests import RejectedScreen, RequestsScreen
from tui.screens.text import TextScreen
from tui.state import ViewState, first_panels, query_for
from tui.typed_time import TypedTime
from tui.widgets.chart import MARGIN, TrafficChart
from tui.widgets.footer import Footer, Hint
from tui.widgets.header import Header, HeaderState
from tui.widgets.panel import Panel
from tui.widgets.panel_grid import PanelGrid
from tui.widgets.row_list import RowList
from tui.windows import Between, Last, Now

_POLL_SECONDS = 0.125
_CHART_HINTS = (("←→", "move"), ("Shift+←→", "widen"), ("⏎", "use as the window"), ("Esc", "back"))
#: What each action needs of the log: a dimension, or just a first line.
_NEEDS = {
    **dict.fromkeys(("window", "compare", "chart"), "day"),
    **dict.fromkeys(("move", "panel", "sideways", "drill", "filter", "sort", "dimension", "zoom", "requests"), "file"),
    **dict.fromkeys(("export", "command", "split"), "file"),
    **dict.fromkeys(("changes", "chart_measure"), "minute"),
    "bots": "bot",
    "assets": "static",
}


class Dashboard(Screen[None]):
    """The header, the chart and the panels, for the place that the user is at."""

    class Answered(Message):
        """The source has the first snapshot of the latest query."""

    BINDINGS: ClassVar[list[BindingType]] = [
        *MOVES,
        *(key(str(number + 1), f"panel({number})") for number in range(9)),
        key("tab,right", "sideways(1)"),
        key("shift+tab,left", "sideways(-1)"),
        key("shift+right,L", "sideways(1, True)"),
        key("shift+left,H", "sideways(-1, True)"),
        key("enter", "drill", "drill"),
        key("escape", "back", "back"),
        key("exclamation_mark", "alerts", "alerts"),
        key("w", "changes", "what changed"),
        key("slash", "filter", "filter"),
        key("l", "requests", "lines"),
        key("t", "window", "time"),
        key("x", "drill(True)", "exclude"),
        key("c", "compare", "compare"),
        key("s", "sort", "sort"),
        key("d", "dimension", "dimension"),
        key("plus", "split", "split"),
        key("z", "zoom", "zoom"),
        key("b", "bots", "bots"),
        key("a", "assets", "assets"),
        key("v", "chart_measure", "chart"),
        key("0", "chart", "pick times"),
        key("e", "export", "export"),
        key("y", "command", "command"),
        key("space", "pause", "pause"),
        key("r", "rejected"),
        key("o", "older_files"),
        key("T", "app.switch_theme"),
        key("question_mark", "help"),
        key("q", "app.quit"),
    ]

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
        self._status = replace(backend.status(), schema=None)  # panels are made when it is first seen
        self._query: Query | None = None
        self._paused_at: Now | None = None
        self._wants_last_row = False
        self._typed_time: TypedTime | None = None
        self.alert_state = AlertState()
        self.header, self.chart, self.grid = Header(), TrafficChart(), PanelGrid(backend.labels)
        self.footer = Footer(always=(("?", "help"), ("q", "quit")))

    def compose(self) -> Iterator[Widget]:
        yield from (self.header, self.chart, self.grid, self.footer)

    def on_mount(self) -> None:
        self.set_interval(_POLL_SECONDS, self._poll)
        self._poll()

    @property
    def schema(self) -> Schema:
        assert self._status.schema
        return self._status.schema

    @property
    def now(self) -> Now:
        status = self._status
        utc_offset = status.span.utc_offset if status.span else 0
        return self._paused_at or Now(status.log_end or self.backend.now(), utc_offset, status.log_end is not None)

    @property
    def panel(self) -> Panel:
        return self.grid.panels[self.view.focus]

    def push_view(self, view: ViewState) -> None:
        """A step that Esc takes back."""
        if view != self.view:
            self._history.append(self.view)
        self.set_view(view)

    def set_view(self, view: ViewState) -> None:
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
        snapshot = self.backend.snapshot()
        is_answer = snapshot is not None and snapshot.query == self._query
        is_frozen = self._paused_at and not (self.snapshot and self.snapshot.is_pending)
        if snapshot and is_answer and (self.is_stale or (snapshot is not self.snapshot and not is_frozen)):
            self._show(snapshot)
        if (snapshot and is_answer and not snapshot.is_pending) or not self._query:
            self._ask(is_by_user=False)  # a window that slides is not moved on before it has been counted
        self._paint_frame()

    def _add_panels(self, schema: Schema) -> None:
        """Fields may turn up in later lines."""
        if not any(schema.has(panel.dimension) for panel in self.view.panels):
            self.view, self._history = self._first_view, []
        if not self._history:
            self.view = self.view.with_default_panels(first_panels(schema, self._status.varied, self._opening))
        self._ask(is_by_user=True)

    def _ask(self, *, is_by_user: bool) -> None:
        schema = self._status.schema
        height = (
            chart_height(self.app.size.height)
            if schema and "minute" in schema.dimensions and not self.view.is_zoomed
            else 0
        )
        if self.chart.styles.height is None or self.chart.styles.height.value != height:
            self.chart.styles.height = height
        if not schema:
            return
        self.grid.lay_out(self.view)
        widths = {number: box.width for number, box in self.grid.boxes.items()}
        query = query_for(
            self.view, schema, self.now, widths, max(1, self.app.size.width - MARGIN - 1) if height else 0
        )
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
            self.footer.hints, self.footer.detail = _CHART_HINTS if self.chart.choice else self._hints(), detail
            self.header.repaint()
            self.footer.repaint()

    def _hints(self) -> list[Hint]:
        shown_as = {"enter": "⏎", "escape": "Esc", "slash": "/", "plus": "+", "space": "Space", "exclamation_mark": "!"}
        hints = [
            (shown_as.get(binding.key, binding.key), binding.description)
            for binding in self.BINDINGS
            if not isinstance(binding, tuple)
            and binding.description
            and self.check_action(binding.action.partition("(")[0], ())
        ]
        return [*hints[:4], *([("r", "rejected")] if self._status.lines.rejected else []), *hints[4:]]

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action == "back":
            return bool(self._history or self.view.is_zoomed or self.chart.choice or self.view.is_comparing)
        if action == "alerts":
            return bool(self.alert_state.alerts)
        schema = self._status.schema
        if action in ("export", "command") and schema and not schema.has(self.view.panel.dimension):
            return False
        return action not in _NEEDS or (schema is not None and _NEEDS[action] in schema.dimensions)

    def on_dashboard_answered(self) -> None:
        self._poll()

    def on_panel_grid_resized(self) -> None:
        self._ask(is_by_user=False)

    def on_traffic_chart_chosen(self) -> None:
        self.action_drill()

    def on_row_list_moved(self, event: RowList.Moved) -> None:
        assert isinstance(event.rows, Panel)
        self.view = replace(self.view, focus=event.rows.number)
        self._follow_cursor()
        if event.is_chosen:
            self.action_drill()

    def action_move(self, step: str) -> None:
        self.panel.move(step)
        self._wants_last_row = step == "last" and self.panel.has_more_rows
        self._follow_cursor()

    def _follow_cursor(self) -> None:
        panel, state = self.panel, self.view.panel
        is_near_end = panel.has_more_rows and panel.cursor + panel.page >= panel.row_count
        depth = 0 if self._wants_last_row else max(state.depth, panel.row_count) * 4 if is_near_end else state.depth
        self.view = self.view.with_panel(replace(state, cursor=panel.selected, depth=depth))
        self._ask(is_by_user=False)
        self._paint_frame()

    def action_panel(self, number: int) -> None:
        self.chart.end_choice()
        if number < len(self.view.panels):
            self.set_view(replace(self.view, focus=number))

    def action_sideways(self, step: int, extend: bool = False) -> None:
        if self.chart.choice:
            self.chart.move(step, extend=extend)
            self._paint_frame()
        else:
            self.action_panel((self.view.focus + step) % len(self.view.panels))

    def action_drill(self, exclude: bool = False) -> None:
        if self.chart.choice:
            since, until = self.chart.chosen
            self.chart.end_choice()
            self.push_view(self.view.within(Between(Moment(since), Moment(until))))
        elif (cursor := self.panel.selected) and self.panel.ranking:
            self.view = self.view.with_panel(replace(self.view.panel, cursor=cursor))
            dimension = self.panel.ranking.table.dimension
            for_key = partial(Condition.for_key, exclude=exclude)
            conditions = list(map(for_key, parts_of(dimension), split_key(cursor.key, dimension)))
            if exclude and len(conditions) > 1:
                self.notify("A pair cannot be left out. Leave out one of its keys in that key's own panel.")
            elif not {*conditions} <= {*self.view.conditions}:
                self.push_view(self.view.without(conditions[0]) if exclude else self.view.narrowed(*conditions))

    def action_back(self) -> None:
        if self.chart.choice:
            self.chart.end_choice()
            self.set_view(self.view)
        elif self.view.is_zoomed and not (self._history and (self._history[-1].is_zoomed or self._is_just_split)):
            self.action_zoom()
        else:
            self.set_view(self._history.pop() if self._history else replace(self.view, is_comparing=False))

    @property
    def _is_just_split(self) -> bool:
        return self.view.panel.dimension.rpartition("+")[0] == self._history[-1].panel.dimension

    def action_zoom(self) -> None:
        self.set_view(replace(self.view, is_zoomed=not self.view.is_zoomed))

    def action_bots(self) -> None:
        self.push_view(self.view.toggled(NO_BOTS))

    def action_assets(self) -> None:
        self.push_view(self.view.toggled(NO_ASSETS))

    def action_compare(self) -> None:
        view = (
            self.view
            if self.view.window
            else self.view.within(Last(3600 if "minute" in self.schema.dimensions else 86_400))
        )
        self.push_view(replace(view, is_comparing=not view.is_comparing))

    def action_chart(self) -> None:
        self.chart.begin_choice()
        self._paint_frame()

    def action_pause(self) -> None:
        self._paused_at = None if self._paused_at else self.now
        self._poll()

    async def action_window(self) -> None:
        def remember(hotkey: str) -> None:
            self._typed_time = TypedTime(hotkey, self.view, len(self._history)) if hotkey.isdigit() else None

        await self.app.push_screen(dialogs.window_picker(self.app, self.view, self.now, self.push_view, remember))

    async def continue_typed_time(self, character: str) -> bool:
        """Is shown each key first. True if it proves that the last few began a time: they are then taken back."""
        typed, self._typed_time = self._typed_time, None
        if not typed or not typed.is_settled_by(character):
            self._typed_time = typed.with_digit(character) if typed and character.isdigit() else None
            return False
        del self._history[typed.depth :]
        self.chart.end_choice()
        self.set_view(typed.view)
        await dialogs.window_prompt(self.view, self.now, self.push_view, typed.digits + character).open(self.app)
        return True

    async def action_chart_measure(self) -> None:
        await self.app.push_screen(dialogs.chart_picker(self.view, self.schema, self.set_view))

    def action_older_files(self) -> None:
        self.backend.load_older_files()

    async def action_sort(self) -> None:
        await self.app.push_screen(dialogs.sort_picker(self.view, self.schema, self.set_view))

    async def action_dimension(self) -> None:
        await self.app.push_screen(dialogs.dimension_picker(self.view, self.schema, self.set_view))

    async def action_split(self) -> None:
        await self.app.push_screen(dialogs.split_picker(self.view, self.schema, self.push_view))

    async def action_filter(self) -> None:
        before = self.view

        async def offer_other_fields(text: str) -> None:
            depth = len(self._history)
            holders = await asyncio.wrap_future(
                self.backend.holders(before.selection(self.now), text, before.panel.dimension)
            )
            if holders and self.is_current and (len(self._history), self.view.panel.search) == (depth, text):
                self.action_back()
                await self.app.push_screen(dialogs.holder_picker(before, self.schema, text, holders, self.push_view))

        def on_search(text: str) -> None:
            if text:
                self.run_worker(offer_other_fields(text), exit_on_error=False)

        await dialogs.filter_prompt(self.view, self.schema, self.push_view, on_search).open(self.app)

    async def action_export(self) -> None:
        export = partial(self.backend.export, self._whole_panel())
        await dialogs.export_prompt(self.app, "Every row of this panel", self.view.panel.dimension, export).open(
            self.app
        )

    async def action_command(self) -> None:
        await self.app.push_screen(await dialogs.command_screen(self.app, self.backend, self._whole_panel()))

    async def action_requests(self) -> None:
        def pivot(conditions: Sequence[Condition]) -> None:
            self.push_view(replace(self.view, conditions=()).narrowed(*conditions))

        window = [self.view.window.label(self.now)] if self.view.window else []
        about = visible(" ".join([*map(str, self.view.conditions), *window]))
        await self.app.push_screen(RequestsScreen(self.backend, lambda: self.view.selection(self.now), about, pivot))

    async def action_rejected(self) -> None:
        await self.app.push_screen(RejectedScreen(self.backend))

    async def action_changes(self) -> None:
        def open_it(target: Target) -> None:
            conditions, window = target
            self.push_view(self.view.narrowed(*conditions).within(window))

        await self.app.push_screen(ChangesScreen(lambda: self.backend.changes(self.view.selection(self.now)), open_it))

    async def action_alerts(self) -> None:
        await self.app.push_screen(AlertsScreen(self.alert_state.alerts, self.open_alert))

    def open_alert(self, alert: Alert) -> None:
        selection = alert.selection
        window = Last(alert.seconds) if alert.seconds else Between(selection.since or Moment(0), selection.until)
        self.push_view(replace(self.view, conditions=()).narrowed(*selection.conditions).within(window))

    async def action_help(self) -> None:
        await self.app.push_screen(TextScreen("Keys", lambda: help_entries(self._status)))

    def _whole_panel(self) -> Query:
        table = dialogs.whole_table(self.view, self.schema)
        return Query((), (table,), self.view.selection(self.now), self.view.baseline(self.now))
