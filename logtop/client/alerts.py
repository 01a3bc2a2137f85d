"""A rule that holds, as the screens and the reports show it."""

from dataclasses import dataclass

from aggregators.selection import Selection

FORGEABLE = (
    "these clients were taken from X-Forwarded-For, which can be forged. For {} to act on, say which proxies to believe"
    " with --trust-proxy CIDR, or --trust-proxy none."
)


@dataclass(frozen=True)
class Alert:
    """One rule, or one key of it."""

    rule: str
    key: str | None
    value: float | None
    #: A sentence, with the key as it is. Whoever shows it must make it safe.
    text: str
    #: Its requests.
    selection: Selection
    #: The length of its window, if that slides.
    seconds: int | None = None
