"""What the served page says unasked: the alerts, the episodes and the state of the inputs, and a headline for all."""

from dataclasses import dataclass

from aggregators.query.findings import Episode, Review
from aggregators.query.selection import Selection
from logtop.client.alerts import key_counts
from logtop.client.changes import (
    brief_text,
    cause_conditions,
    context_texts,
    episode_bounds,
    message_text,
    named,
    scope_conditions,
    state_text,
    what_text,
    when_text,
)
from logtop.client.display import percent, plural, shorten
from logtop.client.notices import Topic
from logtop.client.protocol import Status
from logtop.outputs.html.messages import for_a_reader
from logtop.serve.address import Address

_MOST_ALERTS, _MOST_EPISODES, _MOST_CAUSES, _WIDEST = 8, 8, 3, 200


@dataclass(frozen=True)
class News:
    """All that live.html draws in the header and beside the chart."""

    headline: str
    #: Something is wrong just now.
    is_urgent: bool
    outages: list[str]
    alerts: list[dict[str, object]]
    episodes: list[dict[str, object]]
    notes: list[str]
    #: Says how many alerts and episodes there is no room for.
    remark: str

    @classmethod
    def of(cls, status: Status, address: Address, utc_offset: int) -> "News":
        """Words the state of a watch. Its links lead on from an address."""
        review = status.review or Review()
        # An alert with no sliding window is an episode, which the review lists already.
        alerts = [each for each in status.alerts if each.seconds or not status.review]
        outages = [for_a_reader(f"Not being read: {reason}", utc_offset) for reason in status.unread_inputs]
        going = (brief_text(each, review) for each in review.episodes if not each.end and not status.log_end)
        urgent = [*(shorten(each.text, _WIDEST) for each in alerts), *going, *outages]
        loading = [] if status.loading is None else [f"Still reading what was there: {status.loading:.0%}"]
        warnings = (each.text for each in status.notices if each.topic is Topic.WARNING and not each.is_outage)
        notes = [*loading, *(f"Gap in {gap}" for gap in status.gaps), *warnings]
        if not alerts and not review.episodes:
            notes.insert(0, "Nothing stands out." if review.kinds else "There is too little yet to tell what is usual.")
        count = sum(key_counts(alerts).values())
        unshown = max(0, count - _MOST_ALERTS) + max(0, len(review.episodes) - _MOST_EPISODES)
        calm = "The log has ended" if status.log_end else "Live"
        calm += f" · {plural(len(review.episodes), 'episode')} so far" if review.episodes else ""
        return cls(
            (urgent or loading or [calm])[0] + f" (+{len(urgent) - 1} more)" * (len(urgent) > 1),
            bool(urgent),
            outages,
            [
                {
                    "key": f"{each.rule} {each.key}",
                    "text": shorten(each.text, _WIDEST),
                    "address": address.showing(each.selection, each.seconds),
                    "rule": each.rule,
                }
                for each in alerts[:_MOST_ALERTS]
            ],
            [_episode(address, episode, review) for episode in review.episodes[:_MOST_EPISODES]],
            [for_a_reader(note, utc_offset) for note in notes],
            f", with {unshown:,} more not shown" * bool(unshown),
        )


def _episode(address: Address, episode: Episode, review: Review) -> dict[str, object]:
    window = episode_bounds(episode)
    causes = [
        (
            f"{percent(cause.share, 1)} from {named(cause.dimension, cause.key)}",
            address.showing(Selection(cause_conditions(episode, cause), *window)),
        )
        for cause in episode.causes[:_MOST_CAUSES]
    ]
    return {
        "key": f"{episode.kind} {episode.scope} {episode.start // 60}",
        "is_over": bool(episode.end),
        "state": state_text(episode),
        "when": when_text(episode, review),
        "what": what_text(episode),
        "address": address.showing(Selection(scope_conditions(episode), *window)),
        "causes": causes,
        "messages": list(map(message_text, episode.messages)),
        "context": context_texts(episode, review),
    }
