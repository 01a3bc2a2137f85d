"""Lets a time be typed straight after `t`, even though `1` and `5` are hotkeys in that menu."""

from dataclasses import dataclass, replace

from tui.state import ViewState


@dataclass(frozen=True)
class TypedTime:
    """Digits that acted as hotkeys but may turn out to begin a time, and the view to go back to if they do."""

    digits: str
    view: ViewState
    #: How many steps there were for Esc to take back.
    depth: int

    def with_digit(self, digit: str) -> "TypedTime | None":
        """Adds a digit. It returns None if there would be more than the four of a year."""
        return replace(self, digits=self.digits + digit) if len(self.digits) < 4 else None

    @staticmethod
    def is_settled_by(character: str) -> bool:
        """Tells whether a character proves that the digits began a time. None of these is a dashboard key."""
        return character in (":", "-", ".", "m", "h")
