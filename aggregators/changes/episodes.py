"""Turns a candidate into episodes by reading its requests: when each began, whether it is over, and why."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from aggregators.changes.bucket_counts import Grid
from aggregators.changes.candidates import Candidate, Scope
from aggregators.changes.causes import CauseFinder, RequestSample, most_useful_first
from aggregators.changes.evidence import Floats, Stretch, best_stretch, rate_scores
from aggregators.changes.history import TrafficHistory
from aggregators.changes.retries import with_first
from aggregators.changes.shares import ShareSeries
from aggregators.columns.dictionaries import Dictionaries
from aggregators.columns.fields import NO_DURATION, OTHER
from aggregators.columns.moments import Moment
from aggregators.columns.rows import Rows
from aggregators.query.conditions import Condition
from aggregators.query.findings import LATELY, Cause, Episode
from aggregators.query.selection import Selection

Replay = Callable[[Selection], Iterable[Rows]]
_MOST_FINE_BUCKETS = 20_000
_LEAST_QUIET_REQUESTS, _MOST_QUIET_REQUESTS = 2000, 50_000
_MOST_CAUSES = 4
#: On a quiet site, the next scan may come before any good request. So many seconds with no 4xx end an episode anyway.
_LONGEST_PAUSE = 1800


@dataclass(frozen=True)
class _FineWindow:
    """The requests around a candidate, with finer buckets that end at the time `end`."""

    parts: list[Rows]
    grid: Grid
    end: int

    def counts(self, *conditions: Condition) -> Floats:
        counts = np.zeros(self.grid.bucket(self.end - 1) + 1)
        for rows in map(Selection(conditions).apply, self.parts):
            buckets = (rows["time"].astype(np.int64) - self.grid.start) // self.grid.step
            counts += np.bincount(buckets, minlength=len(counts))
        return counts

    def times(self, stretch: Stretch) -> Stretch:
        return self.grid.time(stretch[0]), min(self.end, self.grid.time(stretch[1]))

    def between(self, start: int, end: int) -> list[Rows]:
        return list(map(Selection((), Moment(start), Moment(end)).apply, self.parts))


@dataclass(frozen=True)
class EpisodeFinder:
    """Reads the requests of candidates, to confirm or dismiss each one."""

    history: TrafficHistory
    grid: Grid
    #: The time at which the counts end.
    end: int
    candidates: Sequence[Candidate]
    replay: Replay
    dictionaries: Dictionaries
    dimensions: Sequence[str]
    #: The requests by which surges and drops are judged.
    pages: tuple[Condition, ...]

    def episodes(self, candidate: Candidate) -> list[Episode]:
        """Finds the episodes in one candidate. There are none if its requests show nothing wrong."""
        # Read far enough past its end to see a recovery.
        after = max(2, int(2 * self.history.least_gap) + 1) if candidate.rule else 1
        start, end = self.grid.time(max(0, candidate.start - 1)), min(self.end, self.grid.time(candidate.end + after))
        step = next((step for step in (1, 2, 10, 60) if end - start <= step * _MOST_FINE_BUCKETS), self.grid.step)
        window = _FineWindow(self._requests(candidate, start, end), Grid(start, step), end)
        found = self._of_share(candidate, window) if candidate.rule else self._of_rate(candidate, window)
        explained = (self._explained(episode, candidate, window) for episode in found if episode.excess > 0)
        return [episode for episode in explained if episode]

    def competing_keys(self, candidate: Candidate) -> tuple[tuple[tuple[str, str], bool], ...]:
        """Lists the keys of other dimensions with the same problem at that time, and whether each has more evidence."""
        others = (
            each
            for each in self.candidates
            if each.kind == candidate.kind and each.overlap(candidate) and not candidate.newcomer
        )
        mine = candidate.scope and candidate.scope[0]
        return tuple(
            (each.scope, each.evidence > candidate.evidence) for each in others if each.scope and each.scope[0] != mine
        )

    def _only(self, scope: Scope, *, exclude: bool = False) -> tuple[Condition, ...]:
        return (
            (with_first(*scope, is_anonymized=bool(self.dictionaries.anonymizer(scope[0])), exclude=exclude),)
            if scope
            else ()
        )

    def _without_competing_keys(self, candidate: Candidate, window: _FineWindow) -> _FineWindow:
        """Drops those keys' requests, so that a route failing everywhere does not prolong an upstream's episode."""
        for scope, is_stronger in self.competing_keys(candidate):
            rest = replace(window, parts=list(map(Selection(self._only(scope, exclude=True)).apply, window.parts)))
            # A weaker key leaves out this one's requests, so hits that the two have in common must be told here.
            is_enough = (5 * rest.counts(*of).sum() >= window.counts(*of).sum() for of in ((), candidate.conditions))
            if is_stronger or all(is_enough):
                window = rest
        return window

    def _of_share(self, candidate: Candidate, window: _FineWindow) -> Iterator[Episode]:
        assert candidate.rule
        least_gap = self.history.least_gap * self.grid.step / window.grid.step
        own, hit = (
            self._without_competing_keys(candidate, window),
            (*candidate.conditions, *self._only(candidate.newcomer)),
        )
        series = ShareSeries(own.counts(*hit), own.counts(), candidate.usual, candidate.rule, least_gap)
        whole = series if own is window else replace(series, hits=window.counts(*hit), trials=window.counts())
        low, high = (window.grid.bucket(self.grid.time(bucket)) for bucket in (candidate.start, candidate.end))
        is_4xx = candidate.kind == "4xx"
        stretches = [
            stretch
            for whole_stretch in series.stretches()
            for stretch in (
                series.bursts(whole_stretch, _LONGEST_PAUSE // window.grid.step) if is_4xx else [whole_stretch]
            )
            if stretch[0] < high and stretch[1] > low and series.totals(stretch)[0] >= 0.8 * candidate.rule.least_hits
        ]
        for stretch in stretches or [(low, min(high, len(series.hits)))] * (not candidate.newcomer and own is window):
            (hits, trials), (start, end) = whole.totals(stretch), window.times(stretch)
            is_over = any(stretch < later for later in stretches) or self._is_over(candidate, series, stretch, end)
            usual = candidate.observed
            excess = round(hits - (usual or 0) * trials)
            episode = Episode(
                candidate.kind, candidate.scope, start, end if is_over else None, usual, whole.level(stretch), excess
            )
            if candidate.kind == "surge":
                yield replace(episode, usual=(trials - excess) / (end - start), level=trials / (end - start))
            else:
                latest = whole.totals((max(stretch[0], len(whole.hits) - LATELY // window.grid.step), len(whole.hits)))
                is_told = not is_over and latest[1] >= 30 and not candidate.newcomer
                yield replace(
                    episode, conditions=candidate.conditions, latest=latest[0] / latest[1] if is_told else None
                )

    def _is_over(self, candidate: Candidate, series: ShareSeries, stretch: Stretch, end: int) -> bool:
        if series.has_recovered(stretch, (stretch[1], len(series.hits))):
            return True
        # Its key may have had few requests since. Then it is over once the log has gone on for long without a hit.
        whole, during, since = self.history.whole, slice(candidate.start, candidate.end), slice(candidate.end, None)
        expected = max(
            2 * series.level(stretch) * self.history.counts(candidate.scope)[since].sum(),
            series.totals(stretch)[0] / whole[during].sum() * whole[since].sum(),
        )
        return bool(expected >= 20) and self.end - end >= self.history.least_gap * self.grid.step

    def _of_rate(self, candidate: Candidate, window: _FineWindow) -> Iterator[Episode]:
        counts, sign = window.counts(), 1 if candidate.kind == "surge" else -1
        seconds = np.diff(np.minimum(window.end - window.grid.start, window.grid.step * np.arange(len(counts) + 1)))
        level = candidate.usual + sign * candidate.size / self.history.seconds[candidate.start : candidate.end].sum()
        scores = rate_scores(counts, seconds.astype(float), candidate.usual, max(0, level))
        # Only the edges are in doubt.
        low, high = (window.grid.bucket(self.grid.time(bucket)) for bucket in (candidate.start + 2, candidate.end - 2))
        scores[low : max(low, high)] = np.abs(scores).max()
        start, end = window.times(best_stretch(scores)[:2])
        is_over = candidate.end < len(self.history.seconds)
        end = end if is_over else self.end
        level = sum(rows.height for rows in window.between(start, end)) / max(1, end - start)
        excess = round(sign * (level - candidate.usual) * (end - start))
        yield Episode(candidate.kind, candidate.scope, start, end if is_over else None, candidate.usual, level, excess)

    def _requests(self, candidate: Candidate, start: int, end: int) -> list[Rows]:
        """Reads the requests between these times on which the candidate's kind of change is measured."""
        conditions = self._only(candidate.scope) or (() if candidate.conditions else self.pages)
        parts = list(self.replay(Selection(conditions, Moment(start), Moment(end))))
        if candidate.kind == "slow":
            masks = ((rows["outcome"] == OTHER) & (rows["duration_ms"] != NO_DURATION) for rows in parts)
            return [rows.take(np.flatnonzero(mask)) for rows, mask in zip(parts, masks, strict=True)]
        return parts

    def _quiet_times(self, candidate: Candidate) -> list[Stretch]:
        """Picks quiet times to compare with: the nearest buckets with no such change, and earlier ones first."""
        is_quiet = np.ones(len(self.history.seconds), np.bool_)
        for other in self.candidates:
            # What looks like a drop may be the calm after a newcomer that the log began with.
            is_alike = other.kind == candidate.kind or not (
                other.scope or (other.kind == "drop" and candidate.newcomer)
            )
            is_the_backdrop = other.is_throughout or ((other.is_gradual or other.is_common) and other is not candidate)
            if is_alike and not is_the_backdrop and not other.is_doubtful:
                is_quiet[max(0, other.start - 1) : other.end + 1] = False
        quiet = np.flatnonzero(is_quiet)
        nearest = np.concatenate([quiet[quiet < candidate.start - 1][::-1], quiet[quiet > candidate.end]])
        counts = self.history.counts(candidate.scope).sum(axis=1)
        enough = np.cumsum(counts[nearest]).searchsorted([_LEAST_QUIET_REQUESTS, _MOST_QUIET_REQUESTS]) + 1
        chosen = np.sort(nearest[: np.clip(candidate.end - candidate.start, *enough)])
        runs = np.split(chosen, np.flatnonzero(np.diff(chosen) > 1) + 1) if len(chosen) else []
        return [(self.grid.time(int(run[0])), min(self.end, self.grid.time(int(run[-1]) + 1))) for run in runs]

    def _explained(self, episode: Episode, candidate: Candidate, window: _FineWindow) -> Episode | None:
        times, end = [] if candidate.is_throughout else self._quiet_times(candidate), episode.end or window.end
        parts, calm = (
            window.between(episode.start, end),
            [rows for each in times for rows in self._requests(candidate, *each)],
        )
        during, quiet = (RequestSample.of(side, episode.conditions, self.dictionaries) for side in (parts, calm))
        scale = during.rows.height / max(1, quiet.rows.height)
        if not episode.conditions:
            scale = (
                (end - episode.start) / max(1, sum(high - low for low, high in times)) * quiet.weight / during.weight
            )
        finder = CauseFinder(during, quiet, scale, is_rate=not episode.conditions)
        episode = replace(
            episode,
            causes=most_useful_first(self._causes(candidate, finder), candidate.kind),
            is_doubtful=candidate.is_doubtful,
            is_taken_over=candidate.is_taken_over,
            is_gradual=candidate.is_gradual,
            is_common=candidate.is_common,
        )
        if episode.kind == "slow":
            is_real = quiet.rows.height and finder.slowdown() >= candidate.least_slowdown
            return replace(episode, medians=(_median(calm), _median(parts))) if is_real else None
        if candidate.newcomer and episode.conditions and quiet.rows.height:  # the shares to tell are those of all 4xx
            episode = replace(episode, usual=float(quiet.is_hit.mean()), level=float(during.is_hit.mean()))
        if episode.conditions:
            return replace(episode, status=during.main_status())
        if candidate.rule:  # a key's share also grows when all others go away
            return (
                episode if during.rows.height >= 1.2 * scale * quiet.rows.height or end - episode.start > 3600 else None
            )
        is_new = (each.dimension == "source" and not each.usual and each.share > 0.5 for each in episode.causes)
        if episode.kind == "surge" and any(is_new):
            return None  # that machine's log only goes back less far than the others
        has_cause = any(cause.share >= 0.5 and cause.dimension != "method" for cause in episode.causes)
        return episode if has_cause or not candidate.needs_cause else None

    def _causes(self, candidate: Candidate, finder: CauseFinder) -> tuple[Cause, ...]:
        """Lists the key that it was seen in, then keys that narrow that down, then other keys with the same problem."""
        keys = [
            each for each in (candidate, *(() if self.competing_keys(candidate) else candidate.peers)) if each.scope
        ]
        whole = max(candidate.size / candidate.share, sum(each.size for each in keys))
        known = [Cause(each.scope[0], each.scope[1], each.size / whole) for each in keys[:3] if each.scope]
        part = known[0].share if known else 1
        within = [replace(cause, share=cause.share * part) for cause in finder.causes(self.dimensions, known[:1])]
        return (*known[:1], *within[: _MOST_CAUSES - len(known)], *known[1:])


def _median(parts: list[Rows]) -> int:
    return int(np.quantile(np.concatenate([rows["duration_ms"] for rows in parts]), 0.5, method="inverted_cdf"))
