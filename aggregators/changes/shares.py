"""Finds stretches in which a share of requests, such as the failed ones, is well above its usual level.

As in statistics, every request is a trial, and one that failed or was slow is a hit.
"""

from dataclasses import dataclass

import numpy as np

from aggregators.changes.evidence import Floats, Stretch, best_stretch, chunked, share_evidence, share_scores
from aggregators.columns.arrays import Ints

#: The evidence needed to report an episode, to look into a stretch, and to accept a recovery.
_CERTAIN, _SUGGESTIVE, _RECOVERED = 34, 7, 5
#: A recovery also lasts this many times as long as the mean pause between the episode's hits.
_LONG_PAUSE = 8
#: A part of the traffic as small as this sets the usual level only if the rest is plainly worse.
BRIEF_QUIET = 0.03
_CHUNKS, _LEAST_CHUNK = 40, 30


@dataclass(frozen=True)
class RiseRule:
    """The thresholds that one kind of rise must pass to be reported."""

    #: The odds of a hit must grow by this factor, and their share by `rise`.
    factor: float
    rise: float
    least_hits: int
    #: At least this part of the traffic is taken to be quiet.
    quiet_part: float = 0.15
    #: How far a log's usual burstiness may raise the evidence needed.
    most_burstiness: float = np.inf

    def threshold(self, usual: float) -> float:
        """Gives the least share that counts as a rise above `usual`."""
        odds = self.factor * usual / (1 - usual)
        return max(odds / (1 + odds), usual + self.rise)


def in_chunks(trials: Floats, *series: Floats | Ints) -> list[Floats]:
    """Sums the series into a few dozen chunks that have about the same number of trials."""
    return chunked(trials, max(_LEAST_CHUNK, trials.sum() / _CHUNKS), *series)


def quiet_share(hits: Floats, trials: Floats, quiet_part: float) -> float:
    """Estimates the share of hits in quiet times.

    It begins with the calmest chunks and adds all that are like them, so a long episode never sets its own norm.
    """
    shares = hits / np.maximum(trials, 1)
    is_quiet = shares <= np.sort(shares)[int(quiet_part * len(shares))]
    for _ in range(4):
        usual = float((hits[is_quiet].sum() + 0.5) / (trials[is_quiet].sum() + 1))
        expected = trials * usual
        is_quiet |= hits <= expected + np.maximum(expected * (1 - usual) ** 4, 3 * np.sqrt(expected * (1 - usual)) + 1)
    return usual


def usual_share(hits: Floats, trials: Floats, rule: RiseRule) -> float:
    """Estimates the usual share of hits, from a brief quiet time if all the rest is far worse."""
    usual, calmest = quiet_share(hits, trials, rule.quiet_part), quiet_share(hits, trials, BRIEF_QUIET)
    return calmest if usual >= rule.threshold(min(0.99, rule.threshold(calmest))) else usual


@dataclass(frozen=True)
class ShareSeries:
    """The requests and the hits of each bucket, in which to find rises above the `usual` share."""

    hits: Floats
    trials: Floats
    usual: float
    rule: RiseRule
    #: A recovery of fewer buckets does not end an episode.
    least_gap: float

    def totals(self, stretch: Stretch) -> tuple[float, float]:
        """Gives the hits and the trials in a stretch of buckets."""
        return float(self.hits[slice(*stretch)].sum()), float(self.trials[slice(*stretch)].sum())

    def level(self, stretch: Stretch) -> float:
        """Gives the share of hits in a stretch of buckets."""
        hits, trials = self.totals(stretch)
        return hits / max(trials, 1)

    def stretches(self) -> list[Stretch]:
        """Finds the stretches that stand above `usual`, in order, whether or not chance could explain them."""
        if (threshold := self.rule.threshold(self.usual)) >= 1:
            return []
        found: list[Stretch] = []
        unsearched = [(0, len(self.hits))]
        while unsearched:
            low, high = unsearched.pop()
            start, end, gain = self._best((low, high), threshold)
            if gain < _SUGGESTIVE:
                continue
            start, end, _ = self._best((start, end), max(threshold, self.level((start, end))))
            unsearched += [(low, start), (end, high)]
            gap_start, gap_end, loss = self._best((start, end), max(threshold, self.level((start, end))), sign=-1)
            if loss > self._lull((start, end)) and gap_end - gap_start >= self.least_gap:
                unsearched += [(start, gap_start), (gap_start, gap_end), (gap_end, end)]
            elif self.level((start, end)) >= threshold:
                found.append((start, end))
        return self._joined(sorted(found))

    def bursts(self, stretch: Stretch, longest_pause: int) -> list[Stretch]:
        """Gives the bursts that a stretch consists of, if it is mostly pauses of more than so many buckets."""
        places = stretch[0] + np.flatnonzero(self.hits[slice(*stretch)])
        runs = np.split(places, np.flatnonzero(np.diff(places) > longest_pause) + 1) if len(places) else []
        bursts = [(int(run[0]), int(run[-1]) + 1) for run in runs if self.hits[run].sum() >= self.rule.least_hits]
        are_brief = sum(end - start for start, end in bursts) < 0.1 * (stretch[1] - stretch[0])
        have_most = sum(self.totals(burst)[0] for burst in bursts) >= 0.7 * self.totals(stretch)[0]
        return bursts if are_brief and have_most else [stretch]

    def has_recovered(self, episode: Stretch, after: Stretch) -> bool:
        """Whether the stretch `after` is long enough, and calm enough, to show that the episode had ended."""
        part = slice(*after)
        scores = share_scores(self.hits[part], self.trials[part], self.usual, self.level(episode))
        is_long = after[1] - after[0] >= max(self.least_gap, _LONG_PAUSE / max(self._pace(episode), 1e-9))
        return is_long and not self._keeps_pace(episode, after) and bool(-scores.sum() > self._lull(episode))

    def certain(self, stretches: list[Stretch]) -> tuple[list[tuple[Stretch, float]], tuple[int, int]]:
        """Keeps the stretches that chance cannot explain, with their evidence. Also gives the calm hits and trials."""
        stretches = [stretch for stretch in stretches if self.totals(stretch)[0] >= self.rule.least_hits]
        is_calm = np.ones(len(self.hits), np.bool_)
        for stretch in stretches:
            is_calm[slice(*stretch)] = False
        hits, trials = self.hits[is_calm], self.trials[is_calm]
        if not stretches or not trials.any():
            return [], (0, 0)
        usual = float((hits.sum() + 0.5) / (trials.sum() + 1))
        certain = []
        for stretch in stretches:
            inside = self.totals(stretch)
            burstiness = min(self.rule.most_burstiness, _burstiness(hits, trials, usual, inside[1]))
            evidence = float(share_evidence(*inside, hits.sum(), trials.sum()))
            is_large = inside[0] - usual * inside[1] >= self.rule.least_hits - 1
            if evidence >= _CERTAIN * burstiness and is_large and self.level(stretch) >= self.rule.threshold(usual):
                certain.append((stretch, evidence))
        return certain, (int(hits.sum()), int(trials.sum()))

    def _pace(self, stretch: Stretch) -> float:
        return self.totals(stretch)[0] / max(1, stretch[1] - stretch[0])

    def _keeps_pace(self, episode: Stretch, after: Stretch) -> bool:
        """Whether hits still come about as often. A crowd of other requests lowers their share, and mends nothing."""
        usual_pace = self.usual * self.totals(after)[1] / max(1, after[1] - after[0])
        return self._pace(after) > max((self._pace(episode) + min(usual_pace, self._pace(episode) / 3)) / 2, usual_pace)

    def _lull(self, episode: Stretch) -> float:
        """Gives the evidence that a recovery needs. A longer episode has longer lulls by chance."""
        return _RECOVERED + float(np.log1p(self.totals(episode)[0]))

    def _best(self, within: Stretch, level: float, sign: int = 1) -> tuple[int, int, float]:
        part = slice(*within)
        start, end, gain = best_stretch(sign * share_scores(self.hits[part], self.trials[part], self.usual, level))
        return within[0] + start, within[0] + end, gain

    def _joined(self, stretches: list[Stretch]) -> list[Stretch]:
        joined = stretches[:1]
        for stretch in stretches[1:]:
            if self.has_recovered(min(joined[-1], stretch, key=self.level), (joined[-1][1], stretch[0])):
                joined.append(stretch)
            else:
                joined[-1] = joined[-1][0], stretch[1]
        if joined and self._keeps_pace(joined[-1], (joined[-1][1], len(self.hits))):
            joined[-1] = joined[-1][0], len(self.hits)
        return joined


def _burstiness(hits: Floats, trials: Floats, usual: float, size: float) -> float:
    """Estimates how many times more a calm stretch of this size varies than if requests were independent."""
    trials, hits = chunked(trials, max(1, min(size, trials.sum() / 20)), hits)
    spread = ((hits - trials * usual) ** 2).sum() / (trials.sum() * usual * (1 - usual))
    return max(1.0, float(spread))
