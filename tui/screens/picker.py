"""A short menu."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

from rich.segment import Segment
from textual import events
from typing_extensions import override

from logtop.client.display import fit, visible
from tui.screens.base import LineList, ListScreen
from tui.widgets.footer import Hint
from tui.widgets.line_widget import Line


@dataclass(frozen=True)
class Choice:
    """One line of a menu, and what choosing it does."""

    name: str
    act: Callable[[], Awaitable[None] | None]
    note: str = ""
    #: Chooses it at once. In a menu without these, typing narrows the list.
    hotkey: str = ""


class Picker(ListScreen):
    """A menu. A choice is made by its hotkey or, if there are no hotkeys, by typing part of its name."""

    DEFAULT_CSS = "Picker > RowList { max-width: 64; }"
    HINTS: ClassVar[Sequence[Hint]] = (("⏎", "choose"), ("↑↓", "move"), ("Esc", "back"))

    def __init__(
        self,
        title: str,
        choices: Sequence[Choice],
        current: str = "",
        on_digit: Callable[[str], Awaitable[None]] | None = None,
    ) -> None:
        """`on_digit` is called with any digit that is not a hotkey."""
        super().__init__()
        self._on_digit = on_digit
        self._choices, self._typed = choices, ""
        self._has_hotkeys = any(choice.hotkey for choice in choices)
        self.rows = LineList(title, self._lines, lambda: "" if self._has_hotkeys else self._typed or "type to narrow")
        self.rows.message = "Nothing by that name"
        self.rows.cursor = next((index for index, choice in enumerate(choices) if choice.name == current), 0)

    @property
    def _matching(self) -> list[Choice]:
        matching = [choice for choice in self._choices if self._typed in choice.name]
        return sorted(matching, key=lambda choice: not choice.name.startswith(self._typed))

    def _lines(self, width: int) -> list[Line]:
        colours = self.rows.colours
        return [
            [
                Segment(fit(choice.hotkey, 3 * self._has_hotkeys), colours.accent + colours.strong),
                Segment(fit(visible(choice.name), 20)),
                Segment(visible(choice.note), colours.dim),
            ]
            for choice in self._matching
        ]

    async def type_key(self, event: events.Key) -> None:
        """Handles a typed character. The app calls it as each key arrives."""
        character = event.character if event.is_printable else ""
        if chosen := next((choice for choice in self._choices if character and choice.hotkey == character), None):
            await self._act(chosen)
        elif self._on_digit and character and character.isdigit():
            await self._act(Choice(character, partial(self._on_digit, character)))
        elif self._has_hotkeys and character in ("j", "k"):
            self.rows.move("down" if character == "j" else "up")
        elif not self._has_hotkeys and (character or event.key == "backspace"):
            self._typed = self._typed + character.lower() if character else self._typed[:-1]
            self.rows.move_to(0)
            self.rows.refresh(layout=True)

    @override
    async def action_choose(self) -> None:
        if self._matching:
            await self._act(self._matching[self.rows.cursor])

    async def _act(self, choice: Choice) -> None:
        self.dismiss()
        if pending := choice.act():
            await pending
