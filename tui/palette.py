"""The two themes, and the styles that widgets paint with."""

from dataclasses import dataclass
from functools import cache

from rich.style import Style
from textual.theme import Theme

DARK = Theme(
    "logtop-dark", primary="#5fb3f5", secondary="#7c8799", accent="#c9a0ff", warning="#f0b650", error="#ff6b6b",
    success="#6fd08c", foreground="#dce3ee", background="#12161d", surface="#1b212b", panel="#39445a", dark=True,
)  # fmt: skip
LIGHT = Theme(
    "logtop-light", primary="#1667b8", secondary="#667085", accent="#7a3fc4", warning="#a15c00", error="#c92a2a",
    success="#1f7a3f", foreground="#1c2430", background="#fbfbfd", surface="#eceff4", panel="#b9c2d0", dark=False,
)  # fmt: skip
PLAIN = Style()


@dataclass(frozen=True)
class Palette:
    """The styles of one theme."""

    strong: Style
    dim: Style
    line: Style
    main: Style
    accent: Style
    good: Style
    warning: Style
    bad: Style
    cursor: Style
    band: Style

    def for_status(self, status: object) -> Style:
        """Returns the colour of an HTTP status, by its first digit."""
        return {"2": self.good, "3": self.main, "4": self.warning, "5": self.bad}.get(str(status)[0], PLAIN)

    def for_episode(self, kind: str) -> Style:
        """Returns the colour of an episode: red for errors and lost traffic, and amber for the rest."""
        return self.bad if kind in ("5xx", "drop") else self.warning


@cache
def palette(is_dark: bool, has_colour: bool) -> Palette:
    """Returns the styles of the dark or the light theme. Without colour, they use only bold, dim and reverse."""
    if not has_colour:
        bold, dim = Style(bold=True), Style(dim=True)
        return Palette(bold, dim, dim, PLAIN, bold, PLAIN, bold, bold, Style(reverse=True), PLAIN)
    theme = DARK if is_dark else LIGHT
    colours = (theme.secondary, theme.panel, theme.primary, theme.accent, theme.success, theme.warning, theme.error)
    dim, line, main, accent, good, warning, bad = (Style(color=colour) for colour in colours)
    cursor = Style(bgcolor="#26456b" if is_dark else "#cfe3f9", bold=True)
    return Palette(Style(bold=True), dim, line, main, accent, good, warning, bad, cursor, Style(bgcolor=theme.surface))
