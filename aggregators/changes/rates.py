"""Finds stretches in which traffic steps up or down. It drifts all day, so only a sharp edge begins one."""

from dataclasses import dataclass, replace

import numpy as np

from aggregators.changes.evidence import Floats, Stretch, best_stretch, rate_evidence, rate_scores, running
from aggregators.columns.arrays import Ints

#: The evidence needed to report an episode, to look into an edge, and to accept a recovery.
_CERTAIN, _SUGGESTIVE, _RECOVERED = 34, 14, 6
#: Near silence needs less evidence, since chance bursts explain extra traffic far better than they do none.
_SILENCE = 22
#: The least factors of a surge and of a drop, and the factor by which traffic may drift in an ordinary hour.
_SURGE, _DROP, _DRIFT_PER_HOUR = 1.25, 1.4, 1.6
_LEAST_EXCESS = 60
#: In seconds: the stretch before an edge that it is compared with, and the longest stretch after it.
_BASELINE, _WIDEST = 1200, 2400
#: A small site may have too few requests in that time. It is then widened to hold this many, up to this many seconds.
_ENOUGH_REQUESTS, _WIDEST_OF_ALL = 400, 6 * 3600
_LEAST_BASELINE_BUCKETS = 5
_SPELLS_RECALLED = 7
#: More than an hourly job makes in the longest log that is looked at.
_MOST_EPISODES = 500


@dataclass(frozen=True)
class Step:
    """A stretch of buckets with more or less traffic, and the requests per second before it and as it began."""

    start: int
    end: int
    usual: float
    level: float
    is_certain: bool = False


@dataclass(frozen=True)
class Traffic:
    """A series of request counts in which to find steps, with the length of each bucket in seconds."""

    counts: Floats
    seconds: Floats
    #: A recovery of fewer buckets does not end an episode.
    least_gap: float

    def steps(self) -> list[Step]:
        """Finds the surges and the drops. Each is measured against the quiet buckets before it."""
        found: list[Step] = []
        hints: list[Step] = []
        burstiness, step = self._burstiness(), float(self.seconds.max())
        quiet, resumed = np.arange(0), 0
        while len(found) + len(hints) < _MOST_EPISODES and resumed < len(self.counts):
            places = np.concatenate([quiet, np.arange(resumed, len(self.counts))])
            edge = _first_edge(self.counts[places], self.seconds[places], len(quiet), burstiness)
            if not edge:
                break
            edge = replace(edge, start=int(places[edge.start]), end=int(places[edge.end - 1]) + 1)
            start, resumed = self._extent(edge, resumed, burstiness)
            judged = self._judged(replace(edge, start=start, end=resumed), burstiness)
            judged = None if judged and self._is_back_to_normal(judged, places[places < start]) else judged
            if not judged or not judged.is_certain:  # it may be the morning's rise, so it joins the baseline
                resumed = min(resumed, edge.end)
                quiet = places[places < resumed]
                hints += [replace(judged, end=resumed)] if judged else []
                continue
            # After a long episode, what was usual before it no longer is.
            quiet = places[places < start] if (resumed - start) * step <= 3 * _BASELINE else np.arange(0)
            usual = edge.usual
            if found and start - found[-1].end < self.least_gap and (found[-1].level > usual) == (edge.level > usual):
                start, usual = found[-1].start, found.pop().usual
            found.append(Step(start, resumed, usual, self.rate((start, resumed))))
        parts = (self._judged(part, burstiness) for each in found for part in self._split(each, burstiness))
        return [*filter(None, parts), *hints]

    def rate(self, stretch: Stretch) -> float:
        """Gives the requests per second in a stretch of buckets."""
        return float(self.counts[slice(*stretch)].sum() / self.seconds[slice(*stretch)].sum())

    def _split(self, step: Step, burstiness: float) -> list[Step]:
        """Cuts a step where traffic was normal for a while, since a wide edge may have taken in several episodes."""
        part = slice(step.start, step.end)
        low, high, loss = best_stretch(-rate_scores(self.counts[part], self.seconds[part], step.usual, step.level))
        low, high = step.start + low, step.start + high
        if loss <= (_RECOVERED + np.log(step.end - step.start)) * burstiness / 2 or high - low < self.least_gap:
            return [step]
        sides = [
            Step(*side, step.usual, self.rate(side))
            for side in ((step.start, low), (high, step.end))
            if side[0] < side[1]
        ]
        return [each for side in sides for each in self._split(side, burstiness)]

    def _judged(self, step: Step, burstiness: float) -> Step | None:
        # A log whose first moments alone are unlike the rest began in the middle of something.
        is_the_norm = (
            step.end == len(self.counts) and step.end > 9 * step.start and self.seconds[: step.start].sum() < 600
        )
        if is_the_norm:
            return None
        # Later on, the time of day has a part in it.
        enough = np.clip(_ENOUGH_REQUESTS / max(step.usual, step.level), _WIDEST, _WIDEST_OF_ALL)
        onsets = [onset for seconds in (_WIDEST, enough) if (onset := self._onset(step, seconds, burstiness))]
        return max(onsets, key=lambda onset: onset.is_certain, default=None)

    def _onset(self, step: Step, longest: float, burstiness: float) -> Step | None:
        onset = step.start, min(step.end, step.start + max(1, int(longest / self.seconds.max())))
        seconds, level = self.seconds[slice(*onset)].sum(), self.rate(onset)
        before = min(self.seconds[: step.start].sum(), max(_BASELINE, seconds))
        evidence = rate_evidence(level * seconds, seconds, step.usual * before, before) / burstiness
        if abs(level - step.usual) * seconds < _LEAST_EXCESS or evidence < _SUGGESTIVE:
            return None
        # Over hours, only silence cannot be the time of day.
        is_certain = evidence >= _SILENCE if level < step.usual / 8 else evidence >= _CERTAIN and seconds <= _WIDEST
        return replace(step, level=level, is_certain=bool(is_certain))

    def _is_back_to_normal(self, step: Step, earlier: Ints) -> bool:
        """Whether a fall is only the end of a busy spell. `earlier` are the quiet buckets before it."""
        width = max(1, int(_BASELINE / self.seconds.max()))
        spells = [earlier[max(0, end - width) : end] for end in range(len(earlier), 0, -width)][:_SPELLS_RECALLED]
        usual = np.median([self.counts[spell].sum() / self.seconds[spell].sum() for spell in spells] or [step.usual])
        return bool(usual / _DROP < step.level < step.usual)

    def _extent(self, edge: Step, earliest: int, burstiness: float) -> Stretch:
        """Extends an edge to where traffic is back at its old rate, or steps back by about as much as it moved."""
        sums = running(rate_scores(self.counts, self.seconds, edge.usual, edge.level))
        peak = edge.start + 1 + int(sums[edge.start + 1 : edge.end + 1].argmax())
        low = max(earliest, 2 * edge.start - edge.end)
        start = peak - 1 - int(sums[low:peak][::-1].argmin())
        ahead = sums[peak:]
        highest = np.maximum.accumulate(ahead)
        since_highest = np.arange(len(ahead)) - np.maximum.accumulate(np.arange(len(ahead)) * (ahead == highest))
        is_back = (highest - ahead > _RECOVERED * burstiness) & (since_highest >= self.least_gap)
        end = peak + int(ahead[: int(is_back.argmax()) + 1].argmax()) if is_back.any() else len(self.counts)
        back = _first_edge(
            self.counts[start:end], self.seconds[start:end], peak - start, burstiness, edge.usual - edge.level
        )
        if back and back.end - back.start >= self.least_gap:
            return start, start + back.start
        return start, end

    def _burstiness(self) -> float:
        """Estimates how many times more the traffic varies than it would if requests were independent."""
        estimates = [1.0]
        for width in (1, 3, 8):
            if width > 1 and len(self.counts) < 24 * width:
                break
            sums = running(self.counts[1:-1])
            if not (windows := sums[width:] - sums[:-width]).any():
                break
            later, earlier = windows[width:], windows[:-width]
            is_busy = (later + earlier > 0) & (later + earlier >= np.average(windows, weights=windows + 1e-9) / 4)
            if is_busy.any():
                # Half of such differences are under 0.455 by chance. An episode's edges are among the rest.
                spread = np.quantile((later - earlier)[is_busy] ** 2 / (later + earlier)[is_busy], 0.5) / 0.455
                estimates.append(float(min(spread, 2.5 * max(estimates)) if width > 1 else spread))
        return max(estimates)


def _first_edge(counts: Floats, seconds: Floats, earliest: int, burstiness: float, move: float = 0) -> Step | None:
    """Finds the first sharp change of rate from `earliest` on. With `move`, only one of that size and direction."""
    step, sums, elapsed = float(seconds.max()), running(counts), running(seconds)
    edges: list[tuple[int, float, Step]] = []
    width, widest = 1, np.clip(_ENOUGH_REQUESTS * elapsed[-1] / max(1, sums[-1]), _WIDEST, _WIDEST_OF_ALL)
    while width == 1 or width * step <= widest:
        starts = np.arange(
            max(earliest, _LEAST_BASELINE_BUCKETS, width // 2, min(int(300 / step), len(counts) // 10)),
            len(counts) - width + 1,
        )
        befores = np.maximum(0, starts - max(width, _LEAST_BASELINE_BUCKETS, int(_BASELINE / step)))
        inside, inside_of = sums[starts + width] - sums[starts], elapsed[starts + width] - elapsed[starts]
        before, before_of = sums[starts] - sums[befores], elapsed[starts] - elapsed[befores]
        level, usual = inside / inside_of, before / before_of
        if move:
            is_sharp = (level - usual) / move >= 0.7
        else:
            drift = _DRIFT_PER_HOUR ** np.minimum(0.7, (inside_of + before_of) / 7200)
            # The end of a burst is no drop and a steady climb is no surge, so both halves of the baseline count.
            middles = (befores + starts) // 2
            early = (sums[middles] - sums[befores]) / (elapsed[middles] - elapsed[befores])
            late = (sums[starts] - sums[middles]) / (elapsed[starts] - elapsed[middles])
            is_sharp = level >= np.maximum(usual, late) * _SURGE * drift
            is_sharp |= level <= np.minimum(early, late) / _DROP / drift
            is_sharp &= abs(level - usual) * inside_of >= _LEAST_EXCESS
        if len(sharp := np.flatnonzero(is_sharp)):
            evidence = rate_evidence(inside[sharp], inside_of[sharp], before[sharp], before_of[sharp])
            if (is_certain := evidence >= (_CERTAIN if move else _SUGGESTIVE) * burstiness).any():
                first = sharp[is_certain][0]
                # A window shows an edge as soon as its far end has passed it. The edge is where it shows most.
                strengths = evidence * (is_certain & (sharp <= first + width))
                best = sharp[strengths.argmax()]
                found = Step(int(starts[best]), int(starts[best]) + width, float(usual[best]), float(level[best]))
                edges.append((int(starts[first]) + width, float(strengths.max()), found))
        width += 1 + width // 2
    if not edges:
        return None
    noticed = min(edges, key=lambda edge: edge[0])[2]
    same = (
        edge
        for edge in edges
        if edge[2].start < noticed.end and (edge[2].level > edge[2].usual) == (noticed.level > noticed.usual)
    )
    return max(same, key=lambda edge: edge[1])[2]
