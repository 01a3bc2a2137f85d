"""The dashboard's keys: the action of each, what that needs of the log, and its hint in the footer."""

from collections.abc import Callable

from aggregators.query.schema import Schema
from tui.screens.base import MOVES, key
from tui.widgets.footer import KEY_NAMES, Hint

DASHBOARD_KEYS = [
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
    key("V", "views", "views"),
    key("e", "export", "export"),
    key("y", "command", "command"),
    key("space", "pause", "pause"),
    key("E", "messages", "error log"),
    key("m", "mark", "mark"),
    key("S", "silence", "silence"),
    key("r", "rejected"),
    key("o", "older_files"),
    key("T", "app.switch_theme"),
    key("question_mark", "help"),
    key("q", "app.quit"),
]
#: Shown while a span is being chosen on the chart.
CHART_HINTS = (("←→", "move"), ("Shift+←→", "widen"), ("⏎", "use as the window"), ("Esc", "back"))
#: The dimension that each action needs. Every log has `file`, so those actions only wait for a first line.
_NEEDS = {
    **dict.fromkeys(("window", "compare", "chart"), "day"),
    **dict.fromkeys(("move", "panel", "sideways", "drill", "filter", "sort", "dimension", "zoom", "requests"), "file"),
    **dict.fromkeys(("export", "command", "split", "views"), "file"),
    **dict.fromkeys(("changes", "chart_measure", "mark"), "minute"),
    "bots": "bot",
    "assets": "static",
}


def is_possible(action: str, schema: Schema | None) -> bool:
    """Tells whether the log has what an action needs."""
    return action not in _NEEDS or (schema is not None and _NEEDS[action] in schema.dimensions)


def footer_hints(is_enabled: Callable[[str], bool], *, has_rejected_lines: bool) -> list[Hint]:
    """Returns the hints for the actions that are enabled, the most useful first."""
    shown_as = {name: label for label, name in KEY_NAMES.items()}
    hints = [
        (shown_as.get(binding.key, binding.key), binding.description)
        for binding in DASHBOARD_KEYS
        if binding.description and is_enabled(binding.action.partition("(")[0])
    ]
    return [*hints[:4], *([("r", "rejected")] if has_rejected_lines else []), *hints[4:]]
