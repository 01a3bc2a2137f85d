"""What changed, for a terminal, for a ticket and for programs."""

import json
import re
import textwrap
from collections.abc import Iterator, Sequence
from typing import Any

from aggregators.columns.moments import Moment, spell
from aggregators.query.findings import Episode, Review
from logtop.client.changes import (
    context_texts,
    looked_at_text,
    message_text,
    named,
    quoted,
    state_text,
    what_text,
    when_text,
    whole_text,
)
from logtop.client.display import key_text, percent, visible


def json_episode(episode: Episode, review: Review) -> dict[str, Any]:
    """Returns an episode as a JSON object."""
    return {
        **_json_span(episode),
        "text": whole_text(episode, review),
        "causes": [
            {"field": each.dimension, "key": each.key, "share": round(each.share, 2)} for each in episode.causes
        ],
        "messages": [{"text": each.text, "count": each.count} for each in episode.messages],
        "marks": [{"text": each.text, "time": spell(Moment(each.time))} for each in episode.marks],
        "effects": list(map(_json_span, episode.effects)),
        "earlier": list(map(_json_span, episode.earlier)),
    }


def _json_span(episode: Episode) -> dict[str, Any]:
    end = spell(Moment(episode.end)) if episode.end else None
    return {"kind": episode.kind, "start": spell(Moment(episode.start)), "end": end, "requests": episode.excess}


def changes_as_json(review: Review, notes: Sequence[str]) -> str:
    """Returns the episodes and the notes as one line of JSON."""
    changes = [json_episode(episode, review) for episode in review.episodes]
    return json.dumps({"changes": changes, "notes": [looked_at_text(review), *notes]}) + "\n"


def changes_as_text(review: Review, notes: Sequence[str], width: int | None) -> str:
    """Returns the episodes and the notes as text. With no `width`, as for a pipe, no sentence is broken."""

    def paragraph(text: str) -> list[str]:
        return textwrap.wrap(text, width) if width else [text]

    def lines() -> Iterator[str]:
        for episode in review.episodes:
            yield f"{state_text(episode)}, {when_text(episode, review)}"
            yield from paragraph(what_text(episode))
            for cause in episode.causes:
                yield f"  {percent(cause.share, 1):>5}  {cause.dimension}={key_text(cause.key)}"
            for message in episode.messages:
                yield from paragraph(f"Error log: {message_text(message)}")
            for text in context_texts(episode, review):
                yield from paragraph(text)
            yield ""
        for note in (looked_at_text(review), *map(visible, notes)):
            yield from paragraph(note)

    return "".join(f"{line}\n" for line in lines())


def changes_as_markdown(review: Review, notes: Sequence[str]) -> str:
    """Returns the episodes and the notes as Markdown. Log text is set as code, where it can be no link or mention."""

    def lines() -> Iterator[str]:
        for episode in (quoted(each, _as_code) for each in review.episodes):
            yield f"### {state_text(episode)}, {when_text(episode, review)}\n"
            yield f"{what_text(episode)}\n"
            items = [f"{percent(each.share, 1)} from {named(each.dimension, each.key)}" for each in episode.causes]
            items += [f"Error log: {message_text(each)}" for each in episode.messages]
            items += context_texts(episode, review)
            yield from (f"- {item}" for item in items)
            yield from [""] * bool(items)
        yield from (f"{note}\n" for note in (looked_at_text(review), *(_as_code(visible(note)) for note in notes)))

    return "".join(f"{line}\n" for line in lines()).rstrip() + "\n"


def _as_code(text: str) -> str:
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}" if len(fence) > 1 else f"`{text}`"
