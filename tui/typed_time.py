"""Lets a time be typed straight after `t`, though `1` and `5` choose a window there at once."""

from dataclasses import dataclass, replace

from tui.state import ViewState


@dataclass(frozen=True)
class TypedTime:
    """Digits that were taken as keys, and where the user was before them. They may yet prove to begin a time."""

    digits: str
    view: ViewState
    #: How many steps there were for Esc to take back.
    depth: int

    def with_digit(self, digit: str) -> "TypedTime | None":
        return replace(self, digits=self.digits + digit) if len(self.digits) < 4 else None

    @staticmethod
    def is_settled_by(character: str) -> bool:
        """No key of the dashboard is one of these, so they can only go on with a time or a span."""
        return character in (":", "-", ".", "m", "h")
