"""Adds to each episode the error messages that rose with it, and the marks that came just before it."""

import time
from contextlib import suppress
from dataclasses import replace
from typing import TypeVar

from aggregators.changes.evidence import rate_evidence
from aggregators.columns.timestamps import MINUTE
from aggregators.query.findings import Episode, Mark, Message, Review
from logtop.client.notices import Notice, warnings
from logtop.engine.anonymizer import masked
from logtop.engine.messages import ErrorLogs, MessageCounter
from logtop.errors import InputError
from logtop.store.annotations import Annotations
from logtop.store.row_buffer import RowBuffer

_Text = TypeVar("_Text", Mark, Message)
#: A mark belongs to an episode that begins within so many seconds after it, or seems to begin just before it.
_MARK_REACH, _SLIP = 15 * MINUTE, 5
#: A message may be logged this many seconds before its request, which is logged only when it ends.
_LEAD = 15
#: The seconds before an episode that show how often each message usually comes. A longer episode gets more.
_CALM, _LEAST_CALM = 10 * MINUTE, 30
#: A message has risen if it comes this many times as often as before, with this much evidence.
_LEAST_RISE, _LEAST_EVIDENCE = 3, 14
#: Its lines must also be about as many as the episode's requests: neither may be this many times the other.
_MOST_RATIO = 20
#: One line is enough at these levels, if it comes as the episode begins.
_GRAVE = ("crit", "alert", "emerg")
_MOST_MESSAGES = 3


class Explainer:
    """Holds the annotations of a run, which are those of its store if it has one.

    Trouble with them becomes a notice, and never stops the counting of requests.
    """

    def __init__(self, store: str | None = None, *, is_anonymous: bool = False) -> None:
        self.annotations, self._is_anonymous = Annotations(store), is_anonymous
        self.counter = MessageCounter(self.annotations)
        self.error_logs: ErrorLogs | None = None
        self._marks: tuple[Mark, ...] = ()
        self._marks_due, self._trouble = 0.0, ""

    @property
    def notices(self) -> list[Notice]:
        """What the user must be told about the error logs and the annotations."""
        troubles = warnings(filter(None, {self._trouble, self.counter.trouble}))
        return [*troubles, *(self.error_logs.notices if self.error_logs else ())]

    @property
    def marks(self) -> tuple[Mark, ...]:
        """All marks, the oldest first. Another process may add some, so they are read again now and then."""
        if time.monotonic() >= self._marks_due:
            self._marks_due = time.monotonic() + 1
            try:
                self._marks, self._trouble = tuple(map(self._shown, self.annotations.marks())), ""
            except InputError as error:
                self._trouble = str(error)
        return self._marks

    def add_mark(self, mark: Mark) -> None:
        """Records a mark. Raises InputError."""
        self.annotations.add_mark(mark)
        self._marks_due = 0

    def messages(self, since: int, until: int, utc_offset: int) -> list[Message]:
        """Lists the messages between two Unix times, the most frequent first. Raises InputError."""
        return list(map(self._shown, self.annotations.messages(since, until, utc_offset)))

    def explain(self, review: Review, buffer: RowBuffer) -> Review:
        """Returns the review with messages and marks in its episodes. `buffer` has the requests."""

        def explained(episode: Episode) -> Episode:
            before = (each for each in self.marks if episode.start - _MARK_REACH <= each.time <= episode.start + _SLIP)
            episode = replace(episode, marks=tuple(before))
            with suppress(InputError):  # reading the marks has told it
                if self.annotations.has_messages:
                    utc_offset = servers_offset(self.annotations, logged_offset(buffer, episode.start))
                    risen = _risen(episode, review, self.annotations, utc_offset)
                    return replace(episode, messages=tuple(map(self._shown, risen)))
            return episode

        return replace(review, episodes=tuple(map(explained, review.episodes)))

    def _shown(self, each: _Text) -> _Text:
        return replace(each, text=masked(each.text)) if self._is_anonymous else each


def servers_offset(annotations: Annotations, logged: int) -> int:
    """Gives the offset from UTC of the error log's times, from the one that the access log has.

    An access log in UTC may come from a server in any zone, so then the error log's own evidence counts.
    """
    return logged or int(annotations.fact("utc_offset", 0))


def logged_offset(buffer: RowBuffer, moment: int) -> int:
    """Gives the offset from UTC that the requests near a time were logged with, whatever --tz shows."""
    row = buffer.nearest(moment)
    return int(row.raw("time")[0]) + int(row.raw("clock")[0]) - int(row["time"][0]) if row else 0


def _risen(episode: Episode, review: Review, annotations: Annotations, utc_offset: int) -> list[Message]:
    start, end = episode.start - _LEAD, (episode.end or review.end) + 2
    was_always_so = episode.usual is None and episode.start - review.start < _CALM
    if was_always_so or not (during := annotations.messages(start, end, utc_offset)):
        return []
    # The time to compare with goes back no further than the last episode, which may have had the same messages.
    alike = (each for story in review.episodes for each in (story, *story.earlier) if each.kind == episode.kind)
    pauses = [start - each.end for each in alike if each.end and each.end < start]
    calm = max(_LEAST_CALM, min([max(_CALM, end - start), *pauses]))
    before = {(each.text, each.level): each.count for each in annotations.messages(start - calm, start, utc_offset)}

    def has_risen(message: Message) -> bool:
        usual, length = before.get((message.text, message.level), 0), end - start
        if not usual and message.first <= episode.start + _LEAD and (message.level in _GRAVE or episode.kind == "drop"):
            return True
        return (
            message.first <= episode.start + max(2 * MINUTE, length // 4)
            and (episode.kind == "drop" or 1 / _MOST_RATIO <= message.count / episode.excess <= _MOST_RATIO)
            and message.count / length >= _LEAST_RISE * usual / calm
            and rate_evidence(message.count, length, usual, calm) >= _LEAST_EVIDENCE
        )

    return list(filter(has_risen, during))[:_MOST_MESSAGES]
