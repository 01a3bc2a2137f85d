"""A prompt for one line of text, which explains mistakes as they are typed."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from typing import ClassVar

from rich.segment import Segment
from textual.app import App
from textual.binding import BindingType
from textual.containers import Horizontal, Vertical
from textual.screen import ModalScreen
from textual.suggester import SuggestFromList
from textual.widget import Widget
from textual.widgets import Input, Label
from typing_extensions import override

from logtop.client.display import visible
from tui.screens.base import key
from tui.widgets.line_widget import Line, LineWidget, wrapped


class _Advice(LineWidget):
    """The line that says what the typed text will do, or what is wrong with it."""

    text, is_mistake = "", False

    def paint(self, width: int, height: int) -> Sequence[Line]:
        style = self.colours.bad if self.is_mistake else self.colours.dim
        return [[Segment(" "), *line] for line in wrapped(visible(self.text), width - 2, style)[:3]] or [[]]


class Prompt(ModalScreen[None]):
    """Asks for a line of text, and shows what `advise` says of it. Enter passes it to `accept`.

    Either function raises ValueError at a mistake, which is then shown while the prompt stays open.
    """

    DEFAULT_CSS = """
    Prompt { background: transparent; }
    Prompt > Vertical { dock: bottom; height: auto; background: $surface; }
    Prompt Horizontal { height: 1; }
    Prompt Label { color: $accent; text-style: bold; padding: 0 1; }
    Prompt Input, Prompt Input:focus {
        border: none; height: 1; width: 1fr; padding: 0; background: $surface; background-tint: 0%;
    }
    Prompt _Advice { height: auto; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [key("escape", "dismiss"), key("enter", "accept"), key("tab", "complete")]

    def __init__(
        self,
        title: str,
        advise: Callable[[str], str],
        accept: Callable[[str], None],
        value: str = "",
        completions: Sequence[str] = (),
        *,
        is_begun: bool = False,
    ) -> None:
        """Typing replaces `value`, or with `is_begun` adds to it."""
        super().__init__()
        self._title, self._advise, self._accept, self._completions = title, advise, accept, completions
        self._input = Input(value, suggester=SuggestFromList(completions), select_on_focus=not is_begun)
        self._input.cursor_blink = False
        self._advice = _Advice()
        self._refused: str | None = None

    async def open(self, app: App[int]) -> None:
        """Shows the prompt, ready for typing."""
        await app.push_screen(self)
        self.set_focus(self._input)
        if not self._input.select_on_focus:
            self._input.cursor_position = len(self._input.value)
        self._say(self._advise, self._input.value)

    @override
    def compose(self) -> Iterator[Widget]:
        yield Vertical(self._advice, Horizontal(Label(self._title, markup=False), self._input))

    def on_input_changed(self, event: Input.Changed) -> None:
        """Updates the advice, unless that would hide why this same text was refused."""
        if event.value != self._refused:
            self._say(self._advise, event.value)

    async def action_accept(self) -> None:
        """Passes the text to `accept`, and closes the prompt if it was not refused."""
        self._refused = text = await self._typed()
        if self._say(self._accept, text):
            self.dismiss()

    async def action_complete(self) -> None:
        """Replaces the text with the first completion that begins with it."""
        typed = await self._typed()
        if completion := next((name for name in self._completions if name.startswith(typed)), None):
            self._input.value = completion
            self._input.cursor_position = len(completion)

    async def _typed(self) -> str:
        """Returns the text, once the input has handled all the keys that came before this one."""
        done = asyncio.Event()
        self._input.call_later(done.set)
        await done.wait()
        return self._input.value

    def _say(self, check: Callable[[str], str | None], text: str) -> bool:
        try:
            self._advice.text, self._advice.is_mistake = check(text) or "", False
        except ValueError as mistake:
            self._advice.text, self._advice.is_mistake = str(mistake), True
        self._advice.repaint()
        return not self._advice.is_mistake
