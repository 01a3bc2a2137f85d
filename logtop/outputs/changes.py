"""What changed, for a terminal and for programs."""

import json
import textwrap
from collections.abc import Iterator, Sequence
from typing import Any

from aggregators.columns.moments import Moment, spell
from aggregators.query.findings import Episode, Review
from logtop.client.changes import looked_at_text, state_text, what_text, when_text, whole_text
from logtop.client.display import key_text, percent, visible


def json_episode(episode: Episode, review: Review) -> dict[str, Any]:
    """Returns an episode as a JSON object."""
    return {
        "kind": episode.kind,
        "start": spell(Moment(episode.start)),
        "end": spell(Moment(episode.end)) if episode.end else None,
        "text": whole_text(episode, review),
        "requests": episode.excess,
        "causes": [
            {"field": each.dimension, "key": each.key, "share": round(each.share, 2)} for each in episode.causes
        ],
    }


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
            yield ""
        for note in (looked_at_text(review), *map(visible, notes)):
            yield from paragraph(note)

    return "".join(f"{line}\n" for line in lines())
