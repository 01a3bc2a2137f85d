"""The main screen, and what each key and click does there."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import ClassVar

from textual.binding import BindingType

from aggregators.columns.moments import Moment
from aggregators.columns.pairs import parts_of, split_key
from aggregators.query.conditions import NO_ASSETS, NO_BOTS, Condition
from aggregators.query.query import Query
from logtop.client.alerts import Alert
from logtop.client.display import visible
from logtop.client.windows import Between, Last
from tui.screens import dialogs
from tui.screens.alerts import AlertsScreen
from tui.screens.changes import ChangesScreen, Target
from tui.screens.help import help_entries
from tui.screens.keys import DASHBOARD_KEYS
from tui.screens.live import LiveScreen
from tui.screens.messages import MessagesScreen
from tui.screens.requests import RejectedScreen, RequestsScreen
from tui.screens.text import TextScreen
from tui.typed_time import TypedTime
from tui.widgets.panel import Panel
from tui.widgets.row_list import RowList


class Dashboard(LiveScreen):
    """Answers each key and click by changing the view, or by opening a menu, a prompt or a list."""

    BINDINGS: ClassVar[list[BindingType]] = [*DASHBOARD_KEYS]
    _typed_time: TypedTime | None = None

    def on_traffic_chart_chosen(self) -> None:
        """Uses the span that was dragged on the chart as the window."""
        self.action_drill()

    def on_row_list_moved(self, event: RowList.Moved) -> None:
        """Focuses the panel that was clicked or scrolled. A double click drills down."""
        assert isinstance(event.rows, Panel)
        self.view = replace(self.view, focus=event.rows.number)
        self._follow_cursor()
        if event.is_chosen:
            self.action_drill()

    def action_move(self, step: str) -> None:
        """Moves the cursor in the focused panel."""
        self.panel.move(step)
        self._wants_last_row = step == "last" and self.panel.has_more_rows
        self._follow_cursor()

    def action_panel(self, number: int) -> None:
        """Focuses the panel with this number, counting from 0."""
        self.chart.end_choice()
        if number < len(self.view.panels):
            self.set_view(replace(self.view, focus=number))

    def action_sideways(self, step: int, extend: bool = False) -> None:
        """Focuses the next or the previous panel. While a span is being chosen, it moves on the chart."""
        if self.chart.choice:
            self.chart.move(step, extend=extend)
            self._paint_frame()
        else:
            self.action_panel((self.view.focus + step) % len(self.view.panels))

    def action_drill(self, exclude: bool = False) -> None:
        """Filters on the selected row, or excludes it. While a span is being chosen, it uses that as the window."""
        if self.chart.choice:
            since, until = self.chart.chosen
            self.chart.end_choice()
            self.push_view(self.view.within(Between(Moment(since), Moment(until))))
        elif (cursor := self.panel.selected) and self.panel.ranking:
            self.view = self.view.with_panel(replace(self.view.panel, cursor=cursor))
            dimension = self.panel.ranking.table.dimension
            keys = split_key(cursor.key, dimension)
            if exclude:
                self.push_view(self.view.without(Condition.without_row(dimension, keys)))
            elif not {*(conditions := list(map(Condition.for_key, parts_of(dimension), keys)))} <= {
                *self.view.conditions
            }:
                self.push_view(self.view.narrowed(*conditions))

    def action_back(self) -> None:
        """Undoes the last step: a choice on the chart, a zoom, or a change of view."""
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
        """Gives the focused panel the whole screen, or puts it back."""
        self.set_view(replace(self.view, is_zoomed=not self.view.is_zoomed))

    def action_bots(self) -> None:
        """Hides or shows the requests of bots."""
        self.push_view(self.view.toggled(NO_BOTS))

    def action_assets(self) -> None:
        """Hides or shows the requests for static assets."""
        self.push_view(self.view.toggled(NO_ASSETS))

    def action_compare(self) -> None:
        """Starts or ends a comparison with the window before. With no window, it uses the last hour or day."""
        usual = Last(3600 if "minute" in self.schema.dimensions else 86_400)
        view = self.view if self.view.window else self.view.within(usual)
        self.push_view(replace(view, is_comparing=not view.is_comparing))

    def action_chart(self) -> None:
        """Starts choosing a span on the chart."""
        self.chart.begin_choice()
        self._paint_frame()

    def action_pause(self) -> None:
        """Freezes or resumes the display. Counting goes on."""
        self._paused_at = None if self._paused_at else self.now
        self._poll()

    async def action_window(self) -> None:
        """Opens the menu of time windows."""

        def remember(hotkey: str) -> None:
            self._typed_time = TypedTime(hotkey, self.view, len(self._history)) if hotkey.isdigit() else None

        await self.app.push_screen(dialogs.window_picker(self.app, self.view, self.now, self.push_view, remember))

    async def continue_typed_time(self, character: str) -> bool:
        """Checks whether a key continues a time that was begun with hotkeys, and tells whether it did.

        If so, it undoes what those hotkeys did, and opens the prompt with the text so far. The app calls it for each
        key.
        """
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
        """Opens the menu of what the chart shows."""
        await self.app.push_screen(dialogs.chart_picker(self.view, self.schema, self.set_view))

    def action_older_files(self) -> None:
        """Loads the rotated files from before the watch began."""
        self.backend.load_older_files()

    async def action_views(self) -> None:
        """Opens the menu of named views."""
        varied, views = self._status.varied, self._opening.views
        await self.app.push_screen(dialogs.view_picker(views, self.schema, varied, self.now, self.push_view))

    async def action_sort(self) -> None:
        """Opens the menu of measures to sort the panel by."""
        await self.app.push_screen(dialogs.sort_picker(self.view, self.schema, self.set_view))

    async def action_dimension(self) -> None:
        """Opens the menu of dimensions for the panel."""
        await self.app.push_screen(dialogs.dimension_picker(self.view, self.schema, self.set_view))

    async def action_split(self) -> None:
        """Opens the menu of second dimensions to split the panel by."""
        await self.app.push_screen(dialogs.split_picker(self.view, self.schema, self.push_view))

    async def action_filter(self) -> None:
        """Prompts for a filter or a search. If only other fields have the searched text, it offers those."""
        before = self.view

        async def offer_other_fields(text: str) -> None:
            depth = len(self._history)
            search_hits = await asyncio.wrap_future(
                self.backend.search_hits(before.selection(self.now), text, before.panel.dimension)
            )
            if search_hits and self.is_current and (len(self._history), self.view.panel.search) == (depth, text):
                self.action_back()
                await self.app.push_screen(
                    dialogs.search_hit_picker(before, self.schema, text, search_hits, self.push_view)
                )

        def on_search(text: str) -> None:
            if text:
                self.run_worker(offer_other_fields(text), exit_on_error=False)

        await dialogs.filter_prompt(self.view, self.schema, self.push_view, on_search).open(self.app)

    async def action_export(self) -> None:
        """Prompts for a file, and writes every row of the panel to it."""
        export = partial(self.backend.export, self._whole_panel())
        prompt = dialogs.export_prompt(
            self.app, "Every row of this panel", self.view.panel.dimension, export, has_keys=True
        )
        await prompt.open(self.app)

    async def action_command(self) -> None:
        """Copies and shows the batch command for the panel."""
        await self.app.push_screen(await dialogs.command_screen(self.app, self.backend, self._whole_panel()))

    async def action_requests(self) -> None:
        """Opens the list of the view's requests."""

        def pivot(conditions: Sequence[Condition]) -> None:
            self.push_view(self.view.with_only(*conditions))

        window = [self.view.window.label(self.now)] if self.view.window else []
        about = visible(" ".join([*map(str, self.view.conditions), *window]))
        await self.app.push_screen(RequestsScreen(self.backend, lambda: self.view.selection(self.now), about, pivot))

    async def action_rejected(self) -> None:
        """Opens the list of rejected lines."""
        await self.app.push_screen(RejectedScreen(self.backend))

    async def action_changes(self) -> None:
        """Opens the list of what changed in the view's requests."""

        def open_it(target: Target) -> None:
            conditions, window = target
            self.push_view(self.view.narrowed(*conditions).within(window))

        await self.app.push_screen(ChangesScreen(lambda: self.backend.changes(self.view.selection(self.now)), open_it))

    async def action_messages(self) -> None:
        """Opens the list of the error logs' messages in the window."""
        about = self.view.window.label(self.now) if self.view.window else ""
        screen = MessagesScreen(
            lambda: self.backend.messages(self.view.selection(self.now)), about, self.now.utc_offset
        )
        await self.app.push_screen(screen)

    async def action_mark(self) -> None:
        """Prompts for a text, and marks the present moment with it."""
        await dialogs.mark_prompt(self.app, self.backend).open(self.app)

    async def action_silence(self) -> None:
        """Prompts for a rule and a span, and silences the rule for that long."""
        rule = next((alert.rule for alert in self.alert_state.alerts), "all")
        await dialogs.silence_prompt(self.app, self.backend, rule).open(self.app)

    async def action_alerts(self) -> None:
        """Opens the list of firing alerts."""
        await self.app.push_screen(AlertsScreen(self.alert_state.alerts, self.open_alert))

    def open_alert(self, alert: Alert) -> None:
        """Changes the view to the requests that an alert is about."""
        selection = alert.selection
        window = Last(alert.seconds) if alert.seconds else Between(selection.since or Moment(0), selection.until)
        self.push_view(self.view.with_only(*selection.conditions).within(window))

    async def action_help(self) -> None:
        """Opens the list of keys, definitions and notes."""
        await self.app.push_screen(TextScreen("Keys", lambda: help_entries(self._status)))

    def _whole_panel(self) -> Query:
        table = dialogs.whole_table(self.view, self.schema)
        return Query((), (table,), self.view.selection(self.now), self.view.baseline(self.now))
