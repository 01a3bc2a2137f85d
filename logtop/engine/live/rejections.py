"""Notices that most of an input's new lines are being rejected, as after a change of its `log_format`."""

import heapq
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary, WeakSet

import numpy as np

from aggregators.columns.arrays import Ints
from logtop.client.notices import Notice, Topic, about, outages
from logtop.parse.batches import RecordBatch, Reject
from logtop.sources.blocks import Block, Origin
from logtop.sources.follow.names import family_of
from logtop.sources.paths import is_url

#: An input fails once its rejected lines are so many ahead of its requests, and five times its usual run of them.
_LEAST_LEAD, _USUAL_RUNS = 20, 5
#: What is usual is learnt from what was there at the start, and from at least so many requests.
_LEARNING_REQUESTS = 50
#: A pipe that has given no request yet may still be printing its start-up messages. No usual run is longer either.
_LONGEST_RUN = 1000
#: An input mixes messages with its requests if there is a run of rejected lines for every so many requests.
_REQUESTS_PER_RUN = 20
#: So that a burst is not told of, a failure must last so many seconds. So must requests alone, to end one.
_PATIENCE_SECONDS = 2


@dataclass
class _Input:
    """How the lines of one log and its rotations have fared. A run is the rejected lines between two requests."""

    #: Its latest origin, and why a line was lately rejected.
    origin: Origin | None = None
    cause: Reject | str = ""
    requests: int = 0
    #: The runs that count as usual: how many, and the three longest. Two may have been accidents.
    run_count: int = 0
    longest_runs: list[int] = field(default_factory=lambda: [0, 0, 0])
    #: The run that no request has ended yet, and the longest since `lead` was last 0.
    open_run: int = 0
    unusual_run: int = 0
    #: Each rejected line adds 1, and each request takes some off, down to 0.
    lead: int = 0
    rejected_at: float = 0
    #: Set while it is failing.
    failed_at: float | None = None
    notice: str = ""

    @property
    def is_mixed(self) -> bool:
        return self.run_count * _REQUESTS_PER_RUN >= self.requests

    @property
    def limit(self) -> int:
        if not self.requests and self.origin and self.origin.is_pipe:
            return _LONGEST_RUN
        least = _LEAST_LEAD if self.requests >= _LEAST_LEAD else _LEARNING_REQUESTS
        return max(least, _USUAL_RUNS * self.longest_runs[-1])

    def add(self, requests: int, rejected: Ints, now: float, *, is_history: bool) -> None:
        """Takes some more lines. For each rejected one, `rejected` says how many of the `requests` come before it."""
        if requests:
            runs = np.bincount(rejected)
            self.open_run, ended = int(runs[requests:].sum()), self._runs_ended(runs[:requests])
            if is_history or self.requests < _LEARNING_REQUESTS or self.is_mixed:
                self._learn(ended)
            else:
                self.unusual_run = max([self.unusual_run, *ended])
        else:
            self.open_run += len(rejected)
        self.requests += requests
        if is_history:
            return
        # The lead is greatest over some last stretch of lines, which begins at a rejected one or before these.
        weight = max(1, self.longest_runs[-1]) if self.is_mixed else 1
        leads = np.arange(len(rejected), 0, -1) - weight * (requests - rejected)
        self.lead = min(self.limit, max(self.lead + len(rejected) - weight * requests, int(leads.max(initial=0))))
        self.rejected_at = now if len(rejected) else self.rejected_at

    def judge(self, now: float) -> None:
        is_reading_again = (
            self.failed_at is not None and not self.open_run and now > self.rejected_at + _PATIENCE_SECONDS
        )
        if not self.lead or is_reading_again:
            self._learn([self.unusual_run] if self.unusual_run else [])
            self.lead, self.unusual_run, self.failed_at = 0, 0, None
        elif self.lead >= self.limit and self.failed_at is None and self.origin:
            # It is worded once, since each new wording would be a new event.
            self.failed_at, cause = now, self.cause.reason if isinstance(self.cause, Reject) else self.cause
            self.notice = f"{self.origin.name}: most new lines are rejected: {cause}".removesuffix(": ")

    def _runs_ended(self, runs: Ints) -> list[int]:
        first = self.open_run + int(runs[:1].sum())
        return [*([first] if first else []), *runs[1:][runs[1:] > 0].tolist()]

    def _learn(self, runs: list[int]) -> None:
        self.run_count += len(runs)
        self.longest_runs = [min(run, _LONGEST_RUN) for run in heapq.nlargest(3, self.longest_runs + runs)]


class Rejections:
    """Gives an outage notice for each input of which most new lines are rejected, for as long as that lasts.

    A log and its rotations are one input. A file that fits no format is no input, unless its log has been read or was
    named outright. An input that has always mixed other messages with its requests fails only once they stop coming.
    """

    def __init__(self, now: Callable[[], float]) -> None:
        self._now = now
        self._inputs: dict[str, _Input] = {}
        #: Those whose `lead` may not be 0.
        self._doubtful: dict[str, _Input] = {}
        self._has_caught_up = False
        #: The origins that have a format; and of the others, the lines that are new here and those already counted.
        self._recognised: WeakSet[Origin] = WeakSet()
        self._unrecognised: WeakKeyDictionary[Origin, int] = WeakKeyDictionary()
        self._counted: WeakKeyDictionary[Origin, int] = WeakKeyDictionary()
        self.notices: list[Notice] = []

    def expect(self, paths: Iterable[str]) -> None:
        """Registers the files that the user named, which are inputs even before a line of theirs has been read."""
        for path in paths:
            self._inputs.setdefault(family_of(path), _Input())

    def note_blocks(self, blocks: list[Block]) -> None:
        """Counts lines before they are parsed, since those of a file that fits no format reach no batch."""
        for block in blocks:
            if (origin := block.origin) not in self._recognised and self._has_caught_up:
                self._unrecognised[origin] = self._unrecognised.get(origin, 0) + block.data.count(b"\n")

    def add(self, batch: RecordBatch) -> None:
        """Counts a batch's accepted and rejected lines for each input."""
        for outcome in batch.chunks:
            chunk, origin = outcome.chunk, outcome.chunk.block.origin
            self._recognised.add(origin)
            self._unrecognised.pop(origin, None)
            rejected = np.pad(outcome.accepted_before_rejects, (chunk.rejected_before, 0))
            each = self._add(origin, outcome.accepted, rejected[self._counted.pop(origin, 0) :])
            if outcome.rejects:
                each.cause = Reject(origin.name, None, outcome.rejects[-1][1], chunk.format)

    def judge(self, notices: Iterable[Notice], *, is_behind: bool) -> None:
        """Updates the outages after a step of reading. The `notices` name the files that fit no format."""
        skipped = {each.file: each.text for each in about(notices, Topic.SKIPPED)} if self._unrecognised else {}
        for origin, lines in list(self._unrecognised.items()):
            if origin.name in skipped and (origin.required or family_of(origin.name) in self._inputs):
                del self._unrecognised[origin]
                self._counted[origin] = self._counted.get(origin, 0) + lines
                self._add(origin, 0, np.zeros(lines, np.int64)).cause = skipped[origin.name]
        now, self._has_caught_up = self._now(), self._has_caught_up or not is_behind
        for each in self._doubtful.values():
            each.judge(now)
        self._doubtful = {name: each for name, each in self._doubtful.items() if each.lead}
        self.notices = outages(
            each.notice
            for each in self._doubtful.values()
            if each.failed_at is not None and now > each.failed_at + _PATIENCE_SECONDS and not _is_gone(each.origin)
        )

    def _add(self, origin: Origin, requests: int, rejected: Ints) -> _Input:
        name = family_of(origin.name)
        each = self._doubtful[name] = self._inputs.get(name) or self._inputs.setdefault(name, _Input())
        each.origin = origin
        each.add(requests, rejected, self._now(), is_history=not self._has_caught_up)
        return each


def _is_gone(origin: Origin | None) -> bool:
    """A file that was deleted from a watched folder would otherwise fail for ever. No host may be waited for here."""
    return bool(origin and origin.reread and not is_url(origin.name) and not origin.reread(0, 1))
