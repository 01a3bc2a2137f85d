"""Looks for changes in one selection again and again, at little more than the cost of what is new."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Protocol

import numpy as np

from aggregators.changes.bucket_counts import BucketCounts, Grid
from aggregators.changes.candidates import Candidate
from aggregators.changes.episodes import EpisodeFinder, Replay
from aggregators.changes.history import TrafficHistory
from aggregators.changes.retries import first_tried
from aggregators.changes.stories import is_worth_telling, stories
from aggregators.columns.dictionary import UNKNOWN
from aggregators.columns.timestamps import DAY
from aggregators.measures.contract import Aggregator
from aggregators.measures.spans import Span
from aggregators.measures.sums import Sum
from aggregators.query.conditions import NO_ASSETS
from aggregators.query.findings import ADDRESSES, CLIENTS, Cause, ChangeKind, Episode, Review
from aggregators.query.reduction import Reduction
from aggregators.query.schema import Schema
from aggregators.query.selection import Selection

_LONGEST = 14 * DAY
#: For a log up to each length: the seconds in a bucket, and in the shortest recovery that ends an episode.
_STEPS = ((1200, 2, 15), (7200, 10, 40), (3 * DAY, 60, 60), (6 * DAY, 120, 60), (_LONGEST, 300, 60))
_LEAST_BUCKETS = 8
#: The seconds that get a finer look, and those at their end in which it may add episodes.
_RECENT, _LATELY = 7200, 900
#: How many keys of a dimension are tracked: the busiest, and those with the most 5xx. Choosing anew means counting
#: again, so it is done only when a key in the top half of either list is not tracked.
_BUSIEST, _FAILING = 48, 8
_MOST_CANDIDATES, _MOST_TRACKED = 150, 6
#: A cause with this share of an episode gets its own counts, which show the start and the end far better.
_SHARE_TO_TRACK = 0.65
Pause = Callable[[], bool]


class Counts(Protocol):
    """Keeps aggregators up to date with the selection's rows."""

    reduction: Reduction

    def catch_up(self, aggregators: list[Aggregator[Any]], should_pause: Pause) -> bool:
        """Counts the rows that these aggregators have not seen yet. False if it paused before the end."""

    def release(self, aggregator: Aggregator[Any]) -> None:
        """Stops counting with an aggregator, and frees its state."""


class ChangeDetector:
    """Finds the episodes in one selection.

    A long log's buckets are too wide to show a change within seconds, so its last two hours get a finer look too.
    """

    def __init__(self, counts: Counts, replay: Replay) -> None:
        self._whole, self._recent = _Look(counts, replay), _Look(counts, replay)
        #: The episodes that only the finer look found, last time.
        self._added: list[Episode] = []

    def review(
        self, log: Span, window: Selection, schema: Schema, should_pause: Pause = lambda: False
    ) -> Review | None:
        """Finds the episodes that overlap the window. Gives None if it paused, and the next call then goes on."""
        since, until = (int(moment.utc(log.utc_offset)) if moment else 0 for moment in (window.since, window.until))
        # Look past the window too, to see whether an episode ended.
        last = min(log.last, max(log.first, until + DAY) if until else log.last)
        span = Span(max(log.first, last + 1 - _LONGEST), last, log.utc_offset)
        latest: list[Episode] = []
        if last == log.last and last - span.first >= _RECENT:
            first = last + 1 - _RECENT + -(last + 1) % _LATELY  # it moves in steps, so that answers stay steady
            if not (recent := self._recent.review(replace(span, first=first), schema, should_pause)):
                return None
            latest = [each for each in recent.episodes if self._is_fresh(each, recent.end)]
        if not (review := self._whole.review(span, schema, should_pause)):
            return None
        self._added = [each for each in latest if self._whole.is_news(each, review)]
        episodes = [*review.episodes, *self._added]
        start, end = max(since, review.start), min(until or review.end, review.end)
        chosen = (each for each in episodes if each.start < end and (each.end or review.end) > start)
        distinct = [replace(each, seen_until=review.end) for each in chosen if not any(map(each.is_part_of, episodes))]
        told = tuple(filter(is_worth_telling, found := stories(distinct, review.end)))
        return replace(review, episodes=told, window=(start, end), routine=review.routine + len(found) - len(told))

    def _is_fresh(self, episode: Episode, end: int) -> bool:
        """The wide buckets have had time to show an older episode. They know more of what is usual, so they decide."""
        is_known = any(each.kind == episode.kind and abs(each.start - episode.start) < 120 for each in self._added)
        return episode.start > end - _LATELY or (is_known and (episode.end or end) > end - _LATELY)


class _Look:
    """Looks at a span with buckets that suit its length, and reuses what it found where nothing has changed since."""

    def __init__(self, counts: Counts, replay: Replay) -> None:
        self._counts, self._replay = counts, replay
        self._bucket_counts: dict[str, BucketCounts] = {}
        #: The (dimension, key) of each cause that is tracked besides the main keys, the latest last.
        self._tracked_causes: list[tuple[str, str]] = []
        #: A cache of each candidate's episodes. If one is still going on, it also has how far the log reached then.
        self._known: dict[object, tuple[list[Episode], object]] = {}
        self._finder: EpisodeFinder | None = None

    def review(self, span: Span, schema: Schema, should_pause: Pause) -> Review | None:
        if (review := self._detect(span, schema, should_pause)) and self._track_causes(review.episodes):
            review = self._detect(span, schema, should_pause)
        return review and replace(review, episodes=tuple(each for each in review.episodes if not each.is_doubtful))

    def is_news(self, episode: Episode, review: Review) -> bool:
        """Whether an episode from a finer look is missing from this one's last review, and is unusual for the log."""
        for other in review.episodes:
            is_alike = other.kind == episode.kind and (episode.end or review.end) > other.start
            is_alike &= not other.end or (other.end > episode.start and episode.end is not None)
            if is_alike and (not other.causes or not episode.causes or other.main_causes & episode.main_causes):
                return False
            # The end of a long drop looks like a surge from nearby, and the reverse.
            is_opposite = {other.kind, episode.kind} == {"surge", "drop"} and other.scope == episode.scope
            if is_opposite and other.start < episode.start < (other.end or review.end) + _LATELY:
                return False
        if episode.kind == "5xx" or not (finder := self._finder):
            return episode.usual is not None
        stretch = finder.grid.bucket(episode.start), finder.grid.bucket((episode.end or review.end) - 1) + 1
        return not finder.history.is_usual(episode, stretch)

    def _detect(self, span: Span, schema: Schema, should_pause: Pause) -> Review | None:
        first, end = span.first, span.last + 1
        _, step, least_gap = next(entry for entry in _STEPS if end - first <= entry[0])
        grid = Grid(first - first % (720 * step), step)
        inside = [name for name in ("route", "host", *schema.upstreams, "source") if name in schema.dimensions]
        if not self._count(inside, grid, should_pause):
            return None
        buckets = grid.bucket(first), grid.bucket(span.last) + 1
        tables = {
            name: each.table(self._counts.reduction.state(each), *buckets) for name, each in self._bucket_counts.items()
        }
        assets, pages = tables.pop("static")
        whole = assets + pages
        review = Review((), first, end, span.utc_offset, int(whole.sum()))
        if len(whole) < _LEAST_BUCKETS or not review.requests:
            return review
        keys = {
            (name, key): counts
            for name, table in tables.items()
            for key, counts in zip(self._bucket_counts[name].keys, table, strict=False)
            if 0 < counts.sum() < review.requests
        }
        has_pages = 20 * pages.sum() > review.requests  # a server of assets alone is judged by those
        traffic = (pages if has_pages else whole).sum(axis=1, dtype=float)
        seconds = np.diff(np.clip(grid.start + step * np.arange(buckets[0], buckets[1] + 1), first, end)).astype(float)
        servers = frozenset(inside) - {"route"}
        history = TrafficHistory(
            whole,
            keys,
            servers,
            frozenset(self._tracked_causes),
            traffic,
            seconds,
            step,
            least_gap / step,
            grid.time(buckets[0]) + span.utc_offset,
        )
        candidates, routine = history.candidates()
        finder = self._finder = EpisodeFinder(
            history,
            Grid(grid.time(buckets[0]), step),
            end,
            candidates,
            self._replay,
            self._counts.reduction.dictionaries,
            schema.dimensions,
            (NO_ASSETS,) if has_pages and assets.any() else (),
        )
        candidates.sort(key=lambda each: (not history.may_go_on(each), each.is_doubtful, each.is_common, -each.size))
        if (episodes := self._episodes(candidates[:_MOST_CANDIDATES], finder, should_pause)) is None:
            return None
        return replace(
            review,
            episodes=tuple(sorted(episodes, key=lambda episode: episode.rank)),
            kinds=_kinds(schema),
            inside=tuple((name, count) for name in inside if (count := sum(scope[0] == name for scope in keys))),
            routine=routine,
            unlisted=sum(not (each.is_doubtful or each.is_common) for each in candidates[_MOST_CANDIDATES:]),
        )

    def _count(self, inside: Sequence[str], grid: Grid, should_pause: Pause) -> bool:
        if not self._counts.catch_up(
            [Sum(name, column) for name in inside for column in (None, "errors")], should_pause
        ):
            return False
        wanted = {"static": BucketCounts("static", keys=("true",), grid=grid)}
        for name in dict.fromkeys([*inside, *(name for name, _ in self._tracked_causes)]):
            tracked_causes = [key for dimension, key in self._tracked_causes if dimension == name]
            busiest, failing = (
                self._leaders(Sum(name, column)) if name in inside else [] for column in (None, "errors")
            )
            keys = self._bucket_counts[name].keys if name in self._bucket_counts else ()
            if not {*busiest[: _BUSIEST // 2], *failing[: _FAILING // 2], *tracked_causes} <= {*keys}:
                keys = tuple(dict.fromkeys(busiest + failing[:_FAILING] + tracked_causes))
            wanted[name] = BucketCounts(name, keys=keys, grid=grid)
        for old in {*self._bucket_counts.values()} - {*wanted.values()}:
            self._counts.release(old)
        self._bucket_counts = wanted
        return self._counts.catch_up(list(wanted.values()), should_pause)

    def _leaders(self, aggregator: Sum) -> list[str]:
        tally = self._counts.reduction.state(aggregator)
        ids = tally.present()
        ids = ids[ids != UNKNOWN]
        ids = ids[np.argsort(-tally.of(ids), kind="stable")[:_BUSIEST]]
        name = str(aggregator.dimension)
        return list(dict.fromkeys(first_tried(name, self._counts.reduction.dictionaries.dictionary(name).decode(ids))))

    def _track_causes(self, episodes: Sequence[Episode]) -> bool:
        """Begins to track the main causes of these episodes. True if any of them is new."""

        def main_cause(episode: Episode) -> Cause | None:
            causes = (each for each in episode.causes if _is_worth_following(each, episode))
            others = (each for each in causes if (each.dimension, each.key) != episode.scope)
            return next((each for each in others if each.share >= _SHARE_TO_TRACK), None)

        causes = map(main_cause, sorted(episodes, key=lambda episode: episode.is_common))
        named = list(dict.fromkeys((cause.dimension, str(cause.key)) for cause in causes if cause))[:_MOST_TRACKED]
        new = [each for each in named if each not in self._tracked_causes]
        self._tracked_causes = [*self._tracked_causes, *new][-2 * _MOST_TRACKED :]
        return bool(new)

    def _episodes(
        self, candidates: Sequence[Candidate], finder: EpisodeFinder, should_pause: Pause
    ) -> list[Episode] | None:
        grid, whole = finder.grid, finder.history.whole
        reach, known = (finder.end, int(whole.sum())), {}
        for candidate in reversed(candidates):
            requests = int(whole[candidate.start : candidate.end + 3].sum())
            facts = (
                candidate.kind,
                candidate.scope,
                candidate.newcomer,
                finder.competing_keys(candidate),
                candidate.limit,
                *map(grid.time, (candidate.start, candidate.end)),
                requests,
            )
            if facts not in self._known or self._known[facts][1] not in (None, reach):
                episodes = finder.episodes(candidate)
                is_open = finder.history.may_go_on(candidate) or any(episode.end is None for episode in episodes)
                self._known[facts] = episodes, reach if is_open else None
                # An open episode is worked out again after every pause, so pausing for one might never end.
                if not is_open and should_pause():
                    return None
            known[facts] = self._known[facts]
        self._known = dict(known.items())
        return [episode for episodes, _ in known.values() for episode in episodes]


def _is_worth_following(cause: Cause, episode: Episode) -> bool:
    """Whether a cause's own counts would help.

    A client comes and goes with the traffic that it brings, while failures need a key that is there before and after.
    """
    if episode.kind == "drop":  # it may be only the end of a surge that the log began with
        return cause.dimension in ("ip", "network", "agent")
    if cause.dimension == "method":
        return False
    if cause.dimension in CLIENTS and episode.causes[0].dimension in ADDRESSES and cause is not episode.causes[0]:
        return False  # the address says it better
    return episode.kind == "surge" or (cause.dimension in ("ip", "network")) == (episode.kind == "4xx")


def _kinds(schema: Schema) -> tuple[ChangeKind, ...]:
    errors: tuple[ChangeKind, ...] = ("5xx", "4xx") if "status" in schema.dimensions else ()
    slow: tuple[ChangeKind, ...] = ("slow",) if "duration_ms" in schema.amounts else ()
    return (*errors, *slow, "surge", "drop")
