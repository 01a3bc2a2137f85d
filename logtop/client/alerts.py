"""A firing alert, as the screens and the reports show it."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from aggregators.query.selection import Selection

FORGEABLE = (
    "these clients were taken from X-Forwarded-For, which can be forged. For {} to act on, say which proxies to believe"
    " with --trust-proxy CIDR, or --trust-proxy none."
)


@dataclass(frozen=True)
class Alert:
    """A rule that is firing, or one key of a rule with `per`."""

    rule: str
    key: str | None
    value: float | None
    #: A sentence that includes the key. Whoever shows it must escape it.
    text: str
    #: Selects the requests that it is about.
    selection: Selection
    #: The length of its window, if that slides.
    seconds: int | None = None
    #: How many keys it stands for. The last of a rule that has too many to list stands for the rest too.
    count: int = 1
    #: For a long `text`: its gist, to show where there is room for one line.
    gist: str = ""


def key_counts(alerts: Iterable[Alert]) -> dict[str, int]:
    """Counts the firing keys of each rule."""
    counts = Counter[str]()
    for alert in alerts:
        counts[alert.rule] += alert.count
    return counts
