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
from logtop.client.protocol import Opening, Source
from tui.alarm import Alarm
from tui.grid import chart_height
from tui.screens import dialogs
from tui.screens.alerts import AlertsScreen
from tui.screens.base import MOVES, key
from tui.screens.changes import ChangesScreen, Target
from tui.screens.help import help_entries
from tui.screens.requests import RejectedScreen, RequestsScreen
from tui.screens.text import TextScreen
from tui.state import Place, first_panels, query_for
from tui.typed_time import TypedTime
from tui.widgets.board import Board
from tui.widgets.chart import MARGIN, TrafficChart
from tui.widgets.footer import Footer, Hint
from tui.widgets.header import Header, Headline
from tui.widgets.panel import Panel
from tui.widgets.rowlist import RowList
from tui.windows import Between, Last, Now

PULL_SECONDS = 0.125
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

    def __init__(self, source: Source, opening: Opening) -> None:
        super().__init__()
        self.source, self._opening = source, opening
        self.place = self._first_place = (
            Place(window=Between(*opening.compared), is_comparing=True) if opening.compared else Place()
        )
        self.snapshot: Snapshot | None = None
        #: The view on screen is not yet the one asked for.
        self.is_stale = True
        self._history: list[Place] = []
        self._status = replace(source.status(), schema=None)  # panels are made when it is first seen
        self._query: Query | None = None
        self._paused_at: Now | None = None
        self._wants_last_row = False
        self._typed_time: TypedTime | None = None
        self.alarm = Alarm()
        self.header, self.chart, self.board = Header(), TrafficChart(), Board(source.labels)
        self.footer = Footer(always=(("?", "help"), ("q", "quit")))

    def compose(self) -> Iterator[Widget]:
        yield from (self.header, self.chart, self.board, self.footer)

    def on_mount(self) -> None:
        self.set_interval(PULL_SECONDS, self._pull)
        self._pull()

    @property
    def schema(self) -> Schema:
        assert self._status.schema
        return self._status.schema

    @property
    def now(self) -> Now:
        status = self._status
        utc_offset = status.span.utc_offset if status.span else 0
        return self._paused_at or Now(status.log_end or self.source.now(), utc_offset, status.log_end is not None)

    @property
    def panel(self) -> Panel:
        return self.board.panels[self.place.focus]

    def go(self, place: Place) -> None:
        """A step that Esc takes back."""
        if place != self.place:
            self._history.append(self.place)
        self.stay(place)

    def stay(self, place: Place) -> None:
        self.place = place
        self._ask(is_by_user=True)
        self._paint_frame()

    def _pull(self) -> None:
        if self.alarm.rings_for((status := self.source.status()).alerts):
            self.app.bell()
        if not self._paused_at or status.failure:
            old, self._status = self._status, status
            if status.schema and (status.schema, status.varied) != (old.schema, old.varied):
                self._add_panels(status.schema)
        snapshot = self.source.snapshot()
        is_answer = snapshot is not None and snapshot.query == self._query
        is_frozen = self._paused_at and not (self.snapshot and self.snapshot.is_pending)
        if snapshot and is_answer and (self.is_stale or (snapshot is not self.snapshot and not is_frozen)):
            self._show(snapshot)
        if (snapshot and is_answer and not snapshot.is_pending) or not self._query:
            self._ask(is_by_user=False)  # a window that slides is not moved on before it has been counted
        self._paint_frame()

    def _add_panels(self, schema: Schema) -> None:
        """Fields may turn up in later lines."""
        if not any(schema.has(panel.dimension) for panel in self.place.panels):
            self.place, self._history = self._first_place, []
        if not self._history:
            self.place = self.place.filled_out(first_panels(schema, self._status.varied, self._opening))
        self._ask(is_by_user=True)

    def _ask(self, *, is_by_user: bool) -> None:
        schema = self._status.schema
        height = (
            chart_height(self.app.size.height)
            if schema and "minute" in schema.dimensions and not self.place.is_zoomed
            else 0
        )
        if self.chart.styles.height is None or self.chart.styles.height.value != height:
            self.chart.styles.height = height
        if not schema:
            return
        self.board.lay_out(self.place)
        widths = {number: box.width for number, box in self.board.boxes.items()}
        query = query_for(
            self.place, schema, self.now, widths, max(1, self.app.size.width - MARGIN - 1) if height else 0
        )
        if query != self._query:
            self._query = query
            self.is_stale |= is_by_user
            self.source.ask(query, lambda: self.post_message(self.Answered()))
        elif is_by_user and self.snapshot and self.snapshot.query == query:
            self._show(self.snapshot)

    def _show(self, snapshot: Snapshot) -> None:
        if snapshot is not self.snapshot and self._paused_at:
            self._status = self.source.status()  # a step taken during a pause brings all figures up to date, once
        self.snapshot, self.is_stale = snapshot, False
        self.place = self.board.show(snapshot, self.place, self.schema, is_loading=self._status.loading is not None)
        if self._wants_last_row and not self.panel.has_more_rows:
            self._wants_last_row = False
            self.panel.move("last")
            self.place = self.place.with_panel(replace(self.place.panel, cursor=self.panel.selected))
        self.chart.chart, self.chart.shown = snapshot.chart, self.place.chart
        if not snapshot.chart:
            self.chart.choice = None
        self.chart.repaint()

    def _paint_frame(self) -> None:
        headline = Headline(
            self._status,
            self.place,
            self.now,
            self.snapshot,
            self.is_stale,
            bool(self._paused_at),
            self.alarm.alerts,
            self.alarm.takes_enter,
        )
        detail = self.chart.describe_choice() if self.chart.choice else self.panel.cut_key
        if headline != self.header.headline or detail != self.footer.detail or self.chart.choice:
            self.header.headline = headline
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
            return bool(self._history or self.place.is_zoomed or self.chart.choice or self.place.is_comparing)
        if action == "alerts":
            return bool(self.alarm.alerts)
        schema = self._status.schema
        if action in ("export", "command") and schema and not schema.has(self.place.panel.dimension):
            return False
        return action not in _NEEDS or (schema is not None and _NEEDS[action] in schema.dimensions)

    def on_dashboard_answered(self) -> None:
        self._pull()

    def on_board_resized(self) -> None:
        self._ask(is_by_user=False)

    def on_traffic_chart_chosen(self) -> None:
        self.action_drill()

    def on_row_list_moved(self, event: RowList.Moved) -> None:
        assert isinstance(event.rows, Panel)
        self.place = replace(self.place, focus=event.rows.number)
        self._follow_cursor()
        if event.is_chosen:
            self.action_drill()

    def action_move(self, step: str) -> None:
        self.panel.move(step)
        self._wants_last_row = step == "last" and self.panel.has_more_rows
        self._follow_cursor()

    def _follow_cursor(self) -> None:
        panel, state = self.panel, self.place.panel
        is_near_end = panel.has_more_rows and panel.cursor + panel.page >= panel.row_count
        depth = 0 if self._wants_last_row else max(state.depth, panel.row_count) * 4 if is_near_end else state.depth
        self.place = self.place.with_panel(replace(state, cursor=panel.selected, depth=depth))
        self._ask(is_by_user=False)
        self._paint_frame()

    def action_panel(self, number: int) -> None:
        self.chart.end_choice()
        if number < len(self.place.panels):
            self.stay(replace(self.place, focus=number))

    def action_sideways(self, step: int, extend: bool = False) -> None:
        if self.chart.choice:
            self.chart.move(step, extend=extend)
            self._paint_frame()
        else:
            self.action_panel((self.place.focus + step) % len(self.place.panels))

    def action_drill(self, exclude: bool = False) -> None:
        if self.chart.choice:
            since, until = self.chart.chosen
            self.chart.end_choice()
            self.go(self.place.within(Between(Moment(since), Moment(until))))
        elif (cursor := self.panel.selected) and self.panel.ranking:
            self.place = self.place.with_panel(replace(self.place.panel, cursor=cursor))
            dimension = self.panel.ranking.table.dimension
            for_key = partial(Condition.for_key, exclude=exclude)
            conditions = list(map(for_key, parts_of(dimension), split_key(cursor.key, dimension)))
            if exclude and len(conditions) > 1:
                self.notify("A pair cannot be left out. Leave out one of its keys in that key's own panel.")
            elif not {*conditions} <= {*self.place.conditions}:
                self.go(self.place.without(conditions[0]) if exclude else self.place.narrowed(*conditions))

    def action_back(self) -> None:
        if self.chart.choice:
            self.chart.end_choice()
            self.stay(self.place)
        elif self.place.is_zoomed and not (self._history and (self._history[-1].is_zoomed or self._is_just_split)):
            self.action_zoom()
        else:
            self.stay(self._history.pop() if self._history else replace(self.place, is_comparing=False))

    @property
    def _is_just_split(self) -> bool:
        return self.place.panel.dimension.rpartition("+")[0] == self._history[-1].panel.dimension

    def action_zoom(self) -> None:
        self.stay(replace(self.place, is_zoomed=not self.place.is_zoomed))

    def action_bots(self) -> None:
        self.go(self.place.toggled(NO_BOTS))

    def action_assets(self) -> None:
        self.go(self.place.toggled(NO_ASSETS))

    def action_compare(self) -> None:
        place = (
            self.place
            if self.place.window
            else self.place.within(Last(3600 if "minute" in self.schema.dimensions else 86_400))
        )
        self.go(replace(place, is_comparing=not place.is_comparing))

    def action_chart(self) -> None:
        self.chart.begin_choice()
        self._paint_frame()

    def action_pause(self) -> None:
        self._paused_at = None if self._paused_at else self.now
        self._pull()

    async def action_window(self) -> None:
        def remember(hotkey: str) -> None:
            self._typed_time = TypedTime(hotkey, self.place, len(self._history)) if hotkey.isdigit() else None

        await self.app.push_screen(dialogs.window_picker(self.app, self.place, self.now, self.go, remember))

    async def goes_on_typing_a_time(self, character: str) -> bool:
        """Is shown each key first. True if it proves that the last few began a time: they are then taken back."""
        typed, self._typed_time = self._typed_time, None
        if not typed or not typed.is_settled_by(character):
            self._typed_time = typed.with_digit(character) if typed and character.isdigit() else None
            return False
        del self._history[typed.depth :]
        self.chart.end_choice()
        self.stay(typed.place)
        await dialogs.window_prompt(self.place, self.now, self.go, typed.digits + character).open(self.app)
        return True

    async def action_chart_measure(self) -> None:
        await self.app.push_screen(dialogs.chart_picker(self.place, self.schema, self.stay))

    def action_older_files(self) -> None:
        self.source.load_older_files()

    async def action_sort(self) -> None:
        await self.app.push_screen(dialogs.sort_picker(self.place, self.schema, self.stay))

    async def action_dimension(self) -> None:
        await self.app.push_screen(dialogs.dimension_picker(self.place, self.schema, self.stay))

    async def action_split(self) -> None:
        await self.app.push_screen(dialogs.split_picker(self.place, self.schema, self.go))

    async def action_filter(self) -> None:
        before = self.place

        async def offer_other_fields(text: str) -> None:
            depth = len(self._history)
            holders = await asyncio.wrap_future(
                self.source.holders(before.selection(self.now), text, before.panel.dimension)
            )
            if holders and self.is_current and (len(self._history), self.place.panel.search) == (depth, text):
                self.action_back()
                await self.app.push_screen(dialogs.holder_picker(before, self.schema, text, holders, self.go))

        def on_search(text: str) -> None:
            if text:
                self.run_worker(offer_other_fields(text), exit_on_error=False)

        await dialogs.filter_prompt(self.place, self.schema, self.go, on_search).open(self.app)

    async def action_export(self) -> None:
        export = partial(self.source.export, self._whole_panel())
        await dialogs.export_prompt(self.app, "Every row of this panel", self.place.panel.dimension, export).open(
            self.app
        )

    async def action_command(self) -> None:
        await self.app.push_screen(await dialogs.command_screen(self.app, self.source, self._whole_panel()))

    async def action_requests(self) -> None:
        def pivot(conditions: Sequence[Condition]) -> None:
            self.go(replace(self.place, conditions=()).narrowed(*conditions))

        window = [self.place.window.label(self.now)] if self.place.window else []
        about = visible(" ".join([*map(str, self.place.conditions), *window]))
        await self.app.push_screen(RequestsScreen(self.source, lambda: self.place.selection(self.now), about, pivot))

    async def action_rejected(self) -> None:
        await self.app.push_screen(RejectedScreen(self.source))

    async def action_changes(self) -> None:
        def open_it(target: Target) -> None:
            conditions, window = target
            self.go(self.place.narrowed(*conditions).within(window))

        await self.app.push_screen(ChangesScreen(lambda: self.source.changes(self.place.selection(self.now)), open_it))

    async def action_alerts(self) -> None:
        await self.app.push_screen(AlertsScreen(self.alarm.alerts, self.open_alert))

    def open_alert(self, alert: Alert) -> None:
        selection = alert.selection
        window = Last(alert.seconds) if alert.seconds else Between(selection.since or Moment(0), selection.until)
        self.go(replace(self.place, conditions=()).narrowed(*selection.conditions).within(window))

    async def action_help(self) -> None:
        await self.app.push_screen(TextScreen("Keys", lambda: help_entries(self._status)))

    def _whole_panel(self) -> Query:
        table = dialogs.whole_table(self.place, self.schema)
        return Query((), (table,), self.place.selection(self.now), self.place.baseline(self.now))
