"""The events that are sent when an alert fires or resolves, and the escaping of log text in them."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal
from urllib.parse import quote

from aggregators.columns.addresses import packed_address
from aggregators.columns.moments import Moment, spell
from aggregators.query.selection import Selection
from logtop.client.display import key_text, plural, shorten

State = Literal["firing", "resolved"]
Event = dict[str, Any]
#: Tells one alert from the others of its rule. For a rule with a limit, it is the key.
AlertId = str | None
_WIDEST_KEY = 120
#: How many keys a summary's text names, and how many it lists.
MOST_NAMED, MOST_LISTED = 3, 10_000
#: What some chat reads as a mention, a link, an emoji or formatting. An _ inside a word is none of those.
_MARKUP = re.compile(
    r"[@<>*~`\[\]|\\&#${}^!]|(?<![^\W_])_|_(?![^\W_])|"
    r":(?=//|[a-zA-Z_+-][\w+-]*:)|(?<!\w):(?=\d+:)|(?<=www)\."
)


def escape_markup(text: str) -> str:
    """Percent-encodes the characters that a chat would read as markup. An IP address is left as it is."""
    return text if packed_address(text) else _MARKUP.sub(lambda mark: quote(mark[0]).translate(_UNQUOTED), text)


_UNQUOTED = {ord(mark): f"%{ord(mark):02X}" for mark in "_~."}


def escaped_parameter(text: str) -> str:
    """Percent-encodes a value for a link, so that no chat ends the link or formats it halfway."""
    return quote(text, safe="").translate(_UNQUOTED)


def plain_key(key: str | None) -> str:
    """Returns a key as a screen shows it in an alert, shortened if it is long."""
    return shorten(key_text(key), _WIDEST_KEY)


def escaped_input(text: str) -> str:
    """Returns a text about inputs as it is written in an event. An escaped `://` would be hard to read."""
    return escape_markup(re.sub(r"\b(ssh|s3|syslog)://", r"\1 ", text))


def escaped_key(key: str | None) -> str:
    """Returns a key as it is written in an event's text, where a chat may show it."""
    return escape_markup(plain_key(key))


@dataclass(frozen=True)
class Transition:
    """An alert that began or stopped firing. It becomes an event, and its `text` is escaped already."""

    rule: str
    state: State
    key: str | None
    value: float | None
    text: str
    #: The requests that it is about, and the measure to show of them for each key of `per`.
    selection: Selection = field(default_factory=Selection)
    measure: str | None = None
    per: str | None = None
    #: Further fields of the event.
    more: Mapping[str, object] = field(default_factory=dict)
    #: The alerts that begin or end with it.
    ids: Sequence[AlertId] = (None,)


def as_events(
    transitions: Sequence[Transition], source: str, now: int, pointers: Callable[[Transition], Event]
) -> list[Event]:
    """Turns transitions into events, by adding the log's name, the time, and the fields that point to its requests."""
    return [
        {
            "rule": each.rule,
            "state": each.state,
            "key": each.key,
            "value": each.value,
            "time": spell(Moment(now)),
            "text": f"{each.state.capitalize()} on {escaped_input(source)}: {each.text}",
            **pointers(each),
            **each.more,
        }
        for each in transitions
    ]


def title_of(event: Event) -> str:
    """Returns the first line of an event's message."""
    return f"logtop, {event['state']}: {event['rule']}"


def summary_for(summary: Event, keys: Sequence[str | None]) -> Event:
    """Rewrites an event that resolves many keys, so that it names only these of them."""
    values = {each["key"]: each["value"] for each in summary["keys"]}
    named = ", ".join(map(escaped_key, keys[:MOST_NAMED])) + " and others" * (len(keys) > MOST_NAMED)
    opening = summary["text"].partition(": ")[0]
    return {
        **summary,
        "value": values.get(keys[0]),
        "text": f"{opening}: the rule no longer holds for {plural(len(keys), 'key')}: {named}.",
        "count": len(keys),
        "keys": [{"key": key, "value": values.get(key)} for key in keys[:MOST_LISTED]],
    }
