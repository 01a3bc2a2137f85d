"""Every key, and what the figures mean."""

from collections.abc import Iterator

from logtop.client.protocol import Status
from tui.screens.text import Entry

KEYS = (
    ("↑ ↓ j k", "Move; also g G PgUp PgDn"),
    ("Tab ← → 1…9", "Choose a panel"),
    ("Enter", "Drill down: show only this row's requests"),
    ("x", "Leave this row's requests out"),
    ("Esc", "One step back"),
    ("/", "Filter (status=5xx, page~^/api), or search the panel's keys"),
    ("l  r", "The requests behind the view; the rejected lines"),
    ("t  0", "Time window (type 22:10..23:10); choose one on the chart"),
    ("v  o", "What the chart shows; load the older rotations beside the log"),
    ("c", "Compare with the window before"),
    ("w", "What changed: every episode, whether it is over, and its causes"),
    ("E  m", "The error log's messages in the window; mark this moment"),
    ("!  S", "The rules of --alert that hold; silence a rule"),
    ("s  d  +  z", "Sort measure; the panel's dimension; split by another; zoom"),
    ("b  a  V", "Hide bots; hide static assets; open a named view"),
    ("e  y", "Export the panel in full; copy the batch command for this view"),
    ("Space", "Pause the display; counting goes on"),
    ("T  ?  q", "Light or dark; this help; quit"),
)
#: Each is listed only for a log that has its measure.
_DEFINITIONS = {
    "pv": ("PV", "Requests counted, repeats included"),
    "uv": ("UV", "Distinct visitors among them, exact. Each row has its own, so rows do not add up to the total"),
    "p95_ms": ("p50 p95 p99", "Percentiles of the logged duration, exact, by nearest rank"),
}


def help_entries(status: Status) -> Iterator[Entry]:
    """Yields the lines of the help: the keys, the definitions, and every note on the log."""
    yield from KEYS
    yield "", ""
    yield from (entry for name, entry in _DEFINITIONS.items() if not status.schema or name in status.schema.measures)
    yield "Now", "The last minute of this view's requests: how fast they came, their 5xx rate and their p95"
    if status.gaps or status.notes:
        yield "", ""
        yield from (("gap", gap) for gap in status.gaps)
        yield from (("note", note) for note in status.notes)
