"""Tells each incident once, by joining the effects that a cause had at one time, and the times that it came back."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from aggregators.query.findings import ADDRESSES, CLIENTS, Episode

#: Episodes up to this many seconds apart are at the same time. One address may pause for longer within a visit.
_SLACK, _LONGEST_PAUSE = 120, 1800
#: A cause that explains less of an episode than this does not tie it to any other.
_LEAST_SHARE = 0.5
#: How often a cause must have come for its episodes to be told as one. Many clients share an agent, and each of the
#: first few relapses of a fault is worth reading.
_TIMES_OF_AN_ADDRESS, _TIMES_OF_AN_AGENT, _TIMES_OF_A_FAULT = 2, 3, 5
_Key = tuple[str, str | None]


def stories(episodes: Sequence[Episode], end: int) -> tuple[Episode, ...]:
    """Gives one episode for each incident, in the order of `Episode.rank`. The log was seen until `end`."""
    groups: list[list[Episode]] = []
    for episode in sorted(episodes, key=lambda each: (each.end is not None, -each.harm)):
        related = [group for group in groups if any(_are_one_incident(episode, other, end) for other in group)]
        members = [each for group in related for each in group]
        # Two views of the same requests must not both be counted.
        is_repeated = any(each.kind == episode.kind and _overlap(episode, each, end) > 0 for each in members)
        groups = [*(group for group in groups if group not in related), members + [episode] * (not is_repeated)]
    told = _without_recurrences([_joined(group, end) for group in groups])
    return tuple(sorted(told, key=lambda each: each.rank))


def is_worth_telling(story: Episode) -> bool:
    """Whether a story is more than one of the many small runs of 4xx that some logs have."""
    is_a_client = story.recurring is not None and story.recurring.dimension in CLIENTS
    return is_a_client or not all(each.is_common for each in (story, *story.effects, *story.earlier))


def _ties(episode: Episode) -> set[_Key]:
    """A fault that was there all along is no part of anything that came and went."""
    strong = {(cause.dimension, cause.key) for cause in episode.causes if cause.share >= _LEAST_SHARE}
    return episode.main_causes & strong if episode.usual is not None else set()


def _overlap(one: Episode, other: Episode, end: int) -> int:
    return min(one.end or end, other.end or end) - max(one.start, other.start)


def _are_one_incident(one: Episode, other: Episode, end: int) -> bool:
    shared, overlap = _ties(one) & _ties(other), _overlap(one, other, end)
    if one.kind != other.kind:
        return bool(shared) and overlap > -_SLACK
    is_one_visit = overlap > -_LONGEST_PAUSE and any(name in ADDRESSES for name, _ in shared)
    return is_one_visit or (bool(shared) and 2 * overlap > min(_length(one, end), _length(other, end)))


def _length(episode: Episode, end: int) -> int:
    return (episode.end or end) - episode.start


def _joined(group: list[Episode], end: int) -> Episode:
    """The gravest effect leads. For a client, or a fault that came in pieces, it must also be among the longest."""
    heads = [each for each in group if not each.end] or group
    if len({each.kind for each in group}) < len(group) or any(name in CLIENTS for name, _ in _ties(group[0])):
        heads = [each for each in heads if 2 * _length(each, end) >= max(_length(other, end) for other in heads)]
    head = max(heads, key=lambda each: each.harm)
    return replace(
        head, effects=tuple(sorted((each for each in group if each is not head), key=lambda each: each.start))
    )


def _without_recurrences(episodes: list[Episode]) -> list[Episode]:
    told: list[Episode] = []
    while True:
        times = Counter((each.kind, key) for each in episodes for key in sorted(_ties(each), key=str))
        enough = [(kind, key) for (kind, key), count in times.most_common() if count >= _least_times(key[0])]
        if not enough:
            return told + episodes
        kind, key = max(enough, key=lambda each: (times[each], each[1][0] in ADDRESSES))
        same = [each for each in episodes if each.kind == kind and key in _ties(each)]
        *earlier, last = sorted(same, key=lambda each: (not each.end, each.start))
        cause = next(cause for cause in last.causes if (cause.dimension, cause.key) == key)
        told.append(replace(last, recurring=cause, earlier=tuple(earlier)))
        episodes = [each for each in episodes if each not in same]


def _least_times(dimension: str) -> int:
    return (
        _TIMES_OF_AN_ADDRESS
        if dimension in ADDRESSES
        else _TIMES_OF_AN_AGENT
        if dimension in CLIENTS
        else _TIMES_OF_A_FAULT
    )
