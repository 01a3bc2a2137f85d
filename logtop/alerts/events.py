"""What is sent when a rule begins or ceases to hold."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal
from urllib.parse import quote

from aggregators.addresses import packed_address
from aggregators.moments import Moment, spell
from aggregators.selection import Selection
from logtop.client.display import fit, key_text

State = Literal["firing", "resolved"]
Event = dict[str, Any]
_WIDEST_KEY = 120
#: What some chat reads as a mention, a link, an emoji or formatting. An _ inside a word is none of those.
_MARKUP = re.compile(
    r"[@<>*~`\[\]|\\&#${}^!]|(?<![^\W_])_|_(?![^\W_])|"
    r":(?=//|[a-zA-Z_+-][\w+-]*:)|(?<!\w):(?=\d+:)|(?<=www)\."
)


def harmless(text: str) -> str:
    """Log text for a chat, with such characters escaped as in a URL."""
    return text if packed_address(text) else _MARKUP.sub(lambda mark: quote(mark[0]).translate(_UNQUOTED), text)


_UNQUOTED = {ord(mark): f"%{ord(mark):02X}" for mark in "_~."}


def plain_key(key: str | None) -> str:
    return fit(key_text(key), _WIDEST_KEY).rstrip()


def harmless_key(key: str | None) -> str:
    return harmless(plain_key(key))


@dataclass(frozen=True)
class News:
    """An event, but for what only the watch knows. Its text is harmless already."""

    rule: str
    state: State
    key: str | None
    value: float | None
    text: str
    #: The requests that it is about, and the measure to show of them for each key of `per`.
    selection: Selection = field(default_factory=Selection)
    measure: str | None = None
    per: str | None = None
    more: Mapping[str, object] = field(default_factory=dict)


def as_events(news: Sequence[News], source: str, now: int, command: Callable[[News], str]) -> list[Event]:
    return [
        {
            "rule": each.rule,
            "state": each.state,
            "key": each.key,
            "value": each.value,
            "time": spell(Moment(now)),
            "text": f"{each.state.capitalize()} on {harmless(source)}: {each.text}",
            "command": command(each),
            **each.more,
        }
        for each in news
    ]
