"""Describes the change detector's episodes in words, and gives the filters that select their requests."""

import re
import time
from collections.abc import Callable
from dataclasses import replace

from aggregators.changes.retries import is_upstream
from aggregators.columns.moments import Moment, reading, zone_name
from aggregators.measures.spans import IDLE
from aggregators.query.conditions import Condition
from aggregators.query.findings import CLIENTS, LATELY, Cause, Episode, Mark, Message, Review
from logtop.client.display import duration_text, key_text, percent, plural, rate_text, shorten, shorten_key, visible

_KIND_NAMES = {"5xx": "5xx", "4xx": "4xx", "slow": "slow responses", "surge": "surges", "drop": "drops"}
_NOUNS = {"5xx": "5xx", "4xx": "4xx", "slow": "Slow", "surge": "Surge", "drop": "Drop"}
_EFFECTS = {
    "5xx": "more 5xx",
    "4xx": "more 4xx",
    "slow": "slow responses",
    "surge": "more requests",
    "drop": "fewer requests",
}
_WIDEST_KEY, _WIDEST_QUOTED_KEY = 60, 120


def length_text(seconds: int) -> str:
    """Formats a length of time roughly, as in "90 s", "2 h 5 min" or "3 days"."""
    if seconds < 120:
        return f"{seconds} s"
    hours, minutes = divmod(round(seconds / 60), 60)
    if hours >= 48:
        return f"{round(hours / 24)} days"
    return f"{hours} h {minutes} min".removeprefix("0 h ").removesuffix(" 0 min")


def _date_layout(seconds: int, utc_offset: int) -> str:
    return "%b %d" if reading(seconds, utc_offset).year == reading(int(time.time()), utc_offset).year else "%b %d %Y"


def _period(start: int, end: int, utc_offset: int, date: str = "") -> str:
    first, last, date = reading(start, utc_offset), reading(end, utc_offset), date or _date_layout(start, utc_offset)
    day = "" if last.date() == first.date() else f"{last:{date}} "
    return f"{first:{date} %H:%M:%S} to {day}{last:%H:%M:%S} {zone_name(utc_offset)}"


def _is_going(episode: Episode) -> bool:
    """Tells whether an episode is known to be going on. In a log that stopped long ago, that cannot be known."""
    return not episode.end and (episode.seen_until is None or episode.seen_until > time.time() - IDLE)


def state_text(episode: Episode) -> str:
    """Says whether an episode is over."""
    return "Over" if episode.end else "Still going" if _is_going(episode) else "Not over when last seen"


def when_text(episode: Episode, review: Review) -> str:
    """Says when an episode began and ended, and how long it lasted."""
    end, utc_offset = episode.end or review.end, review.utc_offset
    length = length_text(end - episode.start)
    if not _is_going(episode):
        return f"{_period(episode.start, end, utc_offset)} ({length})"
    start = reading(episode.start, utc_offset)
    return f"since {start:{_date_layout(episode.start, utc_offset)} %H:%M:%S} {zone_name(utc_offset)} ({length})"


class _Quoted(str):
    """Log text that has been made safe for where it will be shown, and must not be cut any more."""


def named(dimension: str, key: str | None) -> str:
    """Gives a key after its dimension."""
    return f"{dimension} {key if isinstance(key, _Quoted) else shorten_key(key_text(key), _WIDEST_KEY)}"


def quoted(episode: Episode, quote: Callable[[str], str]) -> Episode:
    """Returns a copy to describe in a language with markup, in which `quote` has been applied to all log text."""

    def of_key(key: str | None) -> str:
        return _Quoted(quote(shorten_key(key_text(key), _WIDEST_QUOTED_KEY)))

    def of_cause(cause: Cause) -> Cause:
        dimension = (
            cause.dimension
            if re.fullmatch(r"[A-Za-z]\w*[A-Za-z0-9]", cause.dimension)
            else quote(visible(cause.dimension))
        )
        return replace(cause, dimension=dimension, key=of_key(cause.key))

    scope = episode.scope and of_cause(Cause(*episode.scope, 1))
    return replace(
        episode,
        scope=(scope.dimension, scope.key or "") if scope else None,
        causes=tuple(map(of_cause, episode.causes)),
        recurring=episode.recurring and of_cause(episode.recurring),
        messages=tuple(replace(each, text=quote(visible(each.text))) for each in episode.messages),
        marks=tuple(replace(each, text=quote(visible(each.text))) for each in episode.marks),
    )


def _levels(episode: Episode) -> tuple[str, str]:
    usual = episode.usual or 0
    if episode.kind not in ("surge", "drop"):
        return percent(usual, 1), percent(episode.level, 1)
    if min(filter(None, (usual, episode.level)), default=1) >= 1:
        return rate_text(usual), rate_text(episode.level)
    before, during = (f"{rate * 60:,.{int(0 < rate < 1 / 6)}f}/min" for rate in (usual, episode.level))
    return before, during


def what_text(episode: Episode) -> str:
    """Says what rose or fell, and by how much, without times or causes."""
    if episode.is_taken_over:
        return f"{_rise_text(episode).rpartition(': ')[0]}. The others took it over."
    latest = episode.latest
    if latest is None or episode.level / 2 < latest < 2 * episode.level:
        return _rise_text(episode)
    return f"{_rise_text(episode)} In the last {length_text(LATELY)} it is {percent(latest, 1)}."


def _rise_text(episode: Episode) -> str:
    before, during = _levels(episode)
    where = f" on {named(*episode.scope)}" if episode.scope else ""
    if episode.kind in ("surge", "drop"):
        if episode.is_gradual:
            usual = f"at most {before} at those hours of other days"
            return f"Traffic was {during}, and {usual}: {episode.excess:,} more requests."
        verb, more = ("rose", "more") if episode.kind == "surge" else ("fell", "fewer")
        return f"Traffic{where} {verb} from {before} to {during}: {episode.excess:,} {more} requests than usual."
    if episode.kind == "slow":
        limit = duration_text(int(episode.conditions[0].value))
        medians = " to ".join(map(duration_text, episode.medians or ()))
        return f"Responses of {limit} or more{where} rose from {before} to {during}; the median went from {medians}."
    requests = plural(episode.excess, "request") + (f", mostly {episode.status}" if episode.status else "")
    if episode.scope and episode.scope[0] in CLIENTS:  # a client that has just come has no usual share
        return f"{episode.kind} for {during} of what {named(*episode.scope)} asked for: {requests}."
    if episode.usual is None:
        return f"{episode.kind}{where} is {during}, with too few earlier requests to compare: {requests}."
    return f"{episode.kind}{where} rose from {before} to {during}: {requests}."


def message_text(message: Message) -> str:
    """Gives a message with the number of its lines."""
    return f"{visible(message.text)} ×{message.count:,}"


def mark_text(mark: Mark, episode: Episode) -> str:
    """Says how long after a mark an episode began."""
    seconds = episode.start - mark.time
    return f"{length_text(seconds) if seconds > 0 else 'right'} after {visible(mark.text)}"


def context_texts(episode: Episode, review: Review) -> list[str]:
    """Gives a sentence for each thing that goes with an episode, apart from its causes and its messages."""
    texts = [f"It began {mark_text(mark, episode)}." for mark in reversed(episode.marks)]
    for kind in dict.fromkeys(each.kind for each in episode.effects):
        same = [each for each in episode.effects if each.kind == kind]
        first, last, requests = same[0], same[-1], sum(each.excess for each in same)
        when = f"from {reading(first.start, review.utc_offset):%H:%M:%S}"
        when += f" to {reading(last.end, review.utc_offset):%H:%M:%S}" if last.end else " on"
        status = f", mostly {first.status}" if first.status and len({each.status for each in same}) == 1 else ""
        runs = f"in {len(same)} runs " * (len(same) > 1)
        texts.append(f"With it came {requests:,} {_EFFECTS[kind]}{status}, {runs}{when}.")
    if cause := episode.recurring:
        first, total = episode.earlier[0], sum(each.excess for each in (episode, *episode.earlier))
        since = f"{reading(first.start, review.utc_offset):{_date_layout(first.start, review.utc_offset)} %H:%M}"
        times = f"{len(episode.earlier) + 1:,} times with {named(cause.dimension, cause.key)} since {since}"
        texts.append(f"This is the last of {times}, with {plural(total, 'request')} in all.")
    return texts


def whole_text(episode: Episode, review: Review) -> str:
    """Describes an episode in full: its state, its times, what changed, and its causes."""
    causes = "; ".join(f"{named(each.dimension, each.key)} ({percent(each.share, 1)})" for each in episode.causes)
    blame = f" Mostly {causes}." if causes else " No one key accounts for it."
    logged = "; ".join(map(message_text, episode.messages))
    more = "".join(
        f" {text}" for text in (*[f"The error log has: {logged}."] * bool(logged), *context_texts(episode, review))
    )
    return f"{state_text(episode)}, {when_text(episode, review)}. {what_text(episode)}{blame}{more}"


def why_text(episode: Episode, width: int) -> str:
    """Gives an episode's main message and its latest mark in one line. It is empty if the episode has neither."""
    marks = [shorten(mark_text(mark, episode), width // 2) for mark in episode.marks[-1:]]
    room = width - sum(len(text) + 3 for text in marks)
    messages = [
        replace(each, text=shorten(visible(each.text), room - len(f" ×{each.count:,}")))
        for each in episode.messages[:1]
    ]
    return " · ".join([*map(message_text, messages), *marks])


def brief_text(episode: Episode, review: Review) -> str:
    """Describes an episode in one line, without `why_text`. The date is left out if it is the log's last."""
    start, end = reading(episode.start, review.utc_offset), episode.end and reading(episode.end, review.utc_offset)
    since = f"{start:{'' if start.date() == reading(review.end, review.utc_offset).date() else '%b %d '}%H:%M:%S}"
    when = f"{since} to {end:%H:%M:%S}, over" if end else f"since {since}"
    figures = " → ".join(
        _levels(replace(episode, level=max(episode.level, episode.latest or 0)))[episode.usual is None :]
    )
    if episode.medians and episode.medians[1] >= 2 * episode.medians[0]:
        figures = f"{episode.medians[0]:,} → {duration_text(episode.medians[1])}"
    causes = ", ".join(shorten_key(key_text(cause.key), _WIDEST_KEY) for cause in episode.causes[:2])
    again = f"{len(episode.earlier) + 1:,} times so far" if episode.earlier else ""
    return f"{_NOUNS[episode.kind]} {when}: {', '.join(filter(None, (causes, figures, again)))}"


def _key_condition(dimension: str, key: str | None) -> Condition:
    """Returns the filter for one key. For an upstream, it includes requests that were retried on another."""
    return Condition(dimension, "=", str(key)) if is_upstream(dimension, key) else Condition.for_key(dimension, key)


def scope_conditions(episode: Episode) -> tuple[Condition, ...]:
    """Returns the filters that select all the requests that an episode is about."""
    return (*episode.conditions, *([_key_condition(*episode.scope)] if episode.scope else []))


def cause_conditions(episode: Episode, cause: Cause) -> tuple[Condition, ...]:
    """Returns the filters that select the requests of one cause of an episode."""
    return (*episode.conditions, _key_condition(cause.dimension, cause.key))


def episode_bounds(episode: Episode) -> tuple[Moment, Moment | None]:
    """Returns an episode's start and end. The end is None while it goes on."""
    return Moment(episode.start), Moment(episode.end) if episode.end else None


def looked_at_text(review: Review) -> str:
    """Says what was searched for and in which requests, so that the user can judge a finding of nothing."""
    if not review.kinds:
        return f"There is too little to tell what is usual: {plural(review.requests, 'request')} with a time of day."
    kinds = [_KIND_NAMES[kind] for kind in review.kinds]
    text = "" if review.episodes else "Nothing stands out. "
    text += f"Looked for {', '.join(kinds[:-1])} and {kinds[-1]} in {plural(review.requests, 'request')}"
    text += f", {_period(review.start, review.end - 1, review.utc_offset, '%Y-%m-%d')}"
    inside = " and ".join(f"the {count} busiest by {dimension}" for dimension, count in review.inside)
    text += f": as a whole, and in {inside}." if inside else "."
    if review.window != (review.start, review.end):
        text += f" Only what reaches into {_period(*review.window, review.utc_offset)} is listed."
    if "slow" not in review.kinds:
        text += " This log has no durations, so slowness cannot be seen."
    if review.routine:
        text += f" Passed over as usual for this log: {review.routine:,} short or recurring changes."
    if review.unlisted:
        text += f" {review.unlisted:,} lesser episodes are not listed."
    return text
