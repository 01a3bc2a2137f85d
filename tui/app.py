"""The application around the dashboard."""

import os
from collections.abc import Callable

from textual import events
from textual.app import App
from textual.screen import Screen
from typing_extensions import override

from logtop.client.protocol import Backend, Opening
from tui.palette import DARK, LIGHT
from tui.screens.base import key
from tui.screens.dashboard import Dashboard
from tui.screens.picker import Picker


class LogtopApp(App[int]):
    """Runs the dashboard: sets the theme, exits when asked, and sees each key before the screens do."""

    TITLE = "logtop"
    ENABLE_COMMAND_PALETTE = False
    BINDINGS = [key("ctrl+c", "quit")]  # noqa: RUF012

    def __init__(self, backend: Backend, opening: Opening | None = None, *, is_light: bool = False) -> None:
        super().__init__(ansi_color=True if os.environ.get("NO_COLOR") else None)  # the terminal's own colours
        self._dashboard_arguments = backend, opening or Opening()
        self.should_exit: Callable[[], bool] = lambda: False
        self.register_theme(DARK)
        self.register_theme(LIGHT)
        self.theme = LIGHT.name if is_light else DARK.name

    @override
    def get_default_screen(self) -> Screen[None]:
        self.dashboard = Dashboard(*self._dashboard_arguments)
        return self.dashboard

    def on_mount(self) -> None:
        """Starts checking whether `should_exit` has become true."""
        self.set_interval(0.3, lambda: self.exit() if self.should_exit() else None)

    def action_switch_theme(self) -> None:
        """Switches between the light theme and the dark one."""
        self.theme = LIGHT.name if self.current_theme.dark else DARK.name

    @override
    async def on_event(self, event: events.Event) -> None:
        if isinstance(event, events.Key | events.MouseDown) and not event.is_forwarded:
            is_enter = isinstance(event, events.Key) and event.key == "enter" and self.screen is self.dashboard
            if (alert := self.dashboard.alert_state.note_input()) and is_enter:
                self.dashboard.open_alert(alert)
                return
        # A menu takes its letters here, before the next key is read, as bindings with priority do.
        is_typing = isinstance(event, events.Key) and (event.is_printable or event.key == "backspace")
        if isinstance(event, events.Key) and is_typing and isinstance(self.screen, Picker):
            await self.screen.type_key(event)
        elif (
            isinstance(event, events.Key)
            and not event.is_forwarded
            and self.screen is self.dashboard
            and await self.dashboard.continue_typed_time(event.character or "")
        ):
            return
        else:
            await super().on_event(event)
