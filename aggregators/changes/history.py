"""Finds candidates, which are stretches that look wrong, in the counts of requests over time."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from aggregators.changes.bucket_counts import CLIENT_ERRORS, LIMITS, SERVER_ERRORS, UNTIMED
from aggregators.changes.candidates import Candidate, Scope, is_explained_by, without_repeats
from aggregators.changes.days import busy_spells, is_the_end_of
from aggregators.changes.evidence import Floats, Stretch, share_evidence
from aggregators.changes.rates import Traffic
from aggregators.changes.routine import is_routine, recurs
from aggregators.changes.shares import BRIEF_QUIET, RiseRule, ShareSeries, in_chunks, quiet_share, usual_share
from aggregators.columns.arrays import Ints
from aggregators.query.findings import ChangeKind, Episode

#: For each kind of error: its class, its rule for all traffic, and its rule for one key.
_ERRORS: dict[ChangeKind, tuple[int, RiseRule, RiseRule]] = {
    "5xx": (SERVER_ERRORS, RiseRule(3.5, 0.005, 10, BRIEF_QUIET, 2), RiseRule(3.5, 0.02, 10, BRIEF_QUIET, 2)),
    "4xx": (CLIENT_ERRORS, RiseRule(3, 0.03, 20), RiseRule(4, 0.2, 20)),
}
#: Ways to be slow: a mix of quick and slow routes all slower, most requests slower, or a few far slower. Each has the
#: least multiple of the usual median that counts, the greatest share that usually reaches that, the least factor by
#: which durations must grow, and its rule.
_SLOWNESS = (
    (1.2, 0.35, 1.9, RiseRule(2.2, 0.13, 40)),
    (2.4, 0.12, 1.7, RiseRule(3, 0.13, 20)),
    (8, 0.01, 1.15, RiseRule(6, 0.04, 15)),
)
#: Slowness of all traffic that is too slight to report, but whose cause may prove to be a slow key.
_HINT_OF_SLOWNESS = (2.4, 0.03, 0, RiseRule(2, 0.015, 20))
#: A newcomer is a key that usually has at most this share of all requests. It brings a surge, or if most of its
#: requests are refused, 4xx.
_MOST_USUAL_SHARE = 0.05
_NEWCOMER_RULES: dict[ChangeKind, RiseRule] = {"surge": RiseRule(3, 0.12, 60), "4xx": RiseRule(3, 0.03, 20)}
_LEAST_SLOW_MS = 30
#: 5xx at this share of all traffic, or of one key's, is trouble even if it has never been otherwise.
_NEVER_USUAL, _NEVER_USUAL_IN_A_KEY = 0.05, 0.25
_LEAST_REQUESTS, _FEW = 20, 3
#: Traffic moves by less than this factor all the time, so a step that small is an episode only if it has a cause.
_UNEXPLAINED_STEP = 2.5
#: A log with this many surges, drops or bursts of 4xx always has them, so only those this many times their median size
#: are reported.
_COMMON, _OUTDOES = 8, 3


@dataclass(frozen=True)
class TrafficHistory:
    """Holds request counts by bucket and class, for all traffic and for each main key, and finds candidates in them."""

    whole: Ints
    keys: Mapping[tuple[str, str], Ints]
    #: The dimensions that name a server, and the keys that are tracked because they caused an episode.
    servers: frozenset[str]
    tracked_causes: frozenset[tuple[str, str]]
    #: For each bucket: its requests that are not for assets, and its length.
    pages: Floats
    seconds: Floats
    step: int
    least_gap: float
    #: The local time at which the first bucket begins.
    local_start: int

    def candidates(self) -> tuple[list[Candidate], int]:
        """Finds the candidates, and counts those that were passed over as routine."""
        found = [each for scope in (None, *self.keys) for each in (*self._errors(scope), *self._slowness(scope))]
        found += [*self._steps(None, self.pages), *self._newcomers(), *self._drops_in_keys()]
        kept = without_repeats(found, cache(lambda scope: self.counts(scope).sum(axis=1, dtype=float)))
        for spell in busy_spells(self.pages, self.seconds, self.step, self.local_start):
            others = [each for each in kept if not each.is_doubtful and each.overlap(spell)]
            if not is_explained_by(spell, [each for each in others if each.kind in ("surge", "4xx")]):
                # The fall at its end is only the return to what is usual.
                kept = [*(each for each in kept if not is_the_end_of(spell, each, self.step)), spell]
        sure = [each for each in kept if not each.is_doubtful]
        news = [each for each in kept if self._is_news(each, [other for other in sure if other.kind == each.kind])]
        usual = [each for each in sure if each not in news]
        common = [replace(each, is_common=True) for each in usual if each.kind == "4xx" and not each.is_routine]
        return news + common, len(usual) - len(common)

    def is_usual(self, episode: Episode, stretch: Stretch) -> bool:
        """Whether these buckets often have as much as an episode that a finer look has found in them."""
        counts = self.keys.get(episode.scope, self.whole) if episode.scope else self.whole
        if episode.kind == "slow":
            series = counts[:, LIMITS.index(int(episode.conditions[0].value)) + 1 : UNTIMED].sum(axis=1)
        else:
            series = (
                counts[:, CLIENT_ERRORS]
                if episode.kind == "4xx"
                else counts.sum(axis=1)
                if episode.scope
                else self.pages
            )
        return recurs(
            series.astype(float), stretch, self.step, -episode.excess if episode.kind == "drop" else episode.excess
        )

    def may_go_on(self, candidate: Candidate) -> bool:
        """Whether a candidate ends so near the end of the log that it may not be over."""
        return candidate.end + max(3, 2 * self.least_gap) > len(self.seconds)

    def _is_news(self, candidate: Candidate, of_its_kind: list[Candidate]) -> bool:
        if candidate.kind == "5xx" or (candidate.kind == "4xx" and self.may_go_on(candidate)):
            return True
        is_common = candidate.kind != "slow" and len(of_its_kind) >= _COMMON
        if is_common and candidate.size < _OUTDOES * np.median([other.size for other in of_its_kind]):
            return (
                not candidate.is_routine
                and (candidate.end - candidate.start) * self.step >= 300
                and candidate.size >= 100
            )
        return not candidate.is_routine

    def counts(self, scope: Scope) -> Ints:
        """Gives the counts by bucket and class, for one key or for all traffic."""
        return self.keys[scope] if scope else self.whole

    def _errors(self, scope: Scope) -> Iterator[Candidate]:
        counts = self.counts(scope)
        for kind, (place, *rules) in _ERRORS.items():
            rule, hits = rules[bool(scope)], counts[:, place].astype(float)
            if hits.sum() < rule.least_hits or (trials := counts.sum(axis=1, dtype=float)).sum() < _LEAST_REQUESTS:
                continue
            chunk_trials, chunk_hits = in_chunks(trials, hits)
            usual = usual_share(chunk_hits, chunk_trials, rule)
            series = ShareSeries(hits, trials, usual, rule, self.least_gap)
            rest = self.whole[:, place] - hits, self.whole.sum(axis=1) - trials
            yield from (rises := list(self._rises(kind, scope, series, *rest)))
            if kind == "5xx" and usual >= (_NEVER_USUAL_IN_A_KEY if scope else _NEVER_USUAL):
                yield from self._throughout(scope, replace(series, usual=0.01), rises, *rest)

    def _throughout(
        self, scope: Scope, series: ShareSeries, rises: list[Candidate], *rest: Floats
    ) -> Iterator[Candidate]:
        for start, end in replace(series, least_gap=len(series.hits)).stretches():
            hits = series.totals((start, end))[0]
            # One broken link in a busy site is no incident.
            is_felt = hits >= max(2 * series.rule.least_hits, 0.005 * self.whole[start:end].sum())
            if is_felt and not any(rise.end >= end > rise.start for rise in rises):
                candidate = self._candidate("5xx", scope, series, (start, end), hits, *rest)
                others = rest[0][start:end].sum() / max(1, rest[1][start:end].sum())
                # A few good requests before it are too few to learn from, but they show that it was not always so.
                hits, trials = series.totals((0, start))
                observed = hits / trials if trials >= _FEW and hits < trials * series.level((start, end)) / 2 else None
                yield replace(candidate, spread=others / series.level((start, end)), observed=observed)

    def _slowness(self, scope: Scope) -> Iterator[Candidate]:
        counts = self.counts(scope)[:, :UNTIMED]
        if (trials := counts.sum(axis=1, dtype=float)).sum() < 3 * _LEAST_REQUESTS:
            return
        chunk_trials, chunks = in_chunks(trials, counts)
        # The usual durations are those of the quickest chunks, and of all that are not much slower.
        chunks = chunks[chunk_trials > 0]
        means = chunks @ np.log([LIMITS[0] / 2, *LIMITS]) / chunks.sum(axis=1)
        quickest, quick = np.sort(means)[[int(BRIEF_QUIET * len(means)), int(0.15 * len(means))]]
        quiet = chunks[means <= (quickest if quick - quickest > np.log(2) else quick) + 0.4].sum(axis=0)
        reaching = 1 - np.cumsum(quiet)[:-1] / quiet.sum()
        median = np.interp(-0.5, -np.append(1, reaching), [0, *LIMITS])
        for multiple, most_usual, least_slowdown, rule in _SLOWNESS if scope else (*_SLOWNESS, _HINT_OF_SLOWNESS):
            fits = (np.array(LIMITS) >= max(_LEAST_SLOW_MS, multiple * median)) & (reaching <= most_usual)
            place = int(fits.argmax())
            if fits.any() and (hits := counts[:, place + 1 :].sum(axis=1, dtype=float)).sum() >= rule.least_hits:
                usual = reaching[place] + 0.5 / quiet.sum()
                rest = (
                    self.whole[:, place + 1 : UNTIMED].sum(axis=1) - hits,
                    self.whole[:, :UNTIMED].sum(axis=1) - trials,
                )
                rises = self._rises("slow", scope, ShareSeries(hits, trials, usual, rule, self.least_gap), *rest)
                for rise in rises:
                    # Of two limits that both show it, the one that few requests usually reach tells it better.
                    rise = replace(rise, evidence=rise.evidence * (1 - rise.usual) ** 3)
                    yield replace(
                        rise, limit=LIMITS[place], least_slowdown=least_slowdown, is_doubtful=not least_slowdown
                    )

    def _rises(self, kind: ChangeKind, scope: Scope, series: ShareSeries, *rest: Floats) -> Iterator[Candidate]:
        certain, (hits, trials) = series.certain(series.stretches())
        usual = (hits + 0.5) / (trials + 1)
        for stretch, evidence in certain:
            candidate = self._candidate(kind, scope, replace(series, usual=usual), stretch, evidence, *rest)
            yield replace(
                candidate, observed=hits / trials, is_routine=is_routine(series.hits, series.trials, stretch, self.step)
            )

    def _candidate(
        self, kind: ChangeKind, scope: Scope, series: ShareSeries, stretch: Stretch, evidence: float, *rest: Floats
    ) -> Candidate:
        """Makes the candidate for a rise. `rest` holds the hits and the trials of all other keys."""
        part = slice(*stretch)
        excess = series.hits[part] - series.usual * series.trials[part]
        candidate = Candidate(kind, scope, *stretch, series.usual, excess, evidence, series.rule)
        hits, trials = (float(values[part].sum()) for values in rest)
        if not scope or not trials:
            return candidate
        chunk_trials, chunk_hits = in_chunks(rest[1], rest[0])
        usual = quiet_share(chunk_hits, chunk_trials, series.rule.quiet_part)
        if hits <= usual * trials or share_evidence(hits, trials, usual * rest[1].sum(), rest[1].sum()) < 10:
            return candidate
        spread = (hits / trials - usual) / (series.level(stretch) - series.usual)
        return replace(candidate, spread=spread, share=candidate.size / (candidate.size + hits - usual * trials))

    def _steps(self, scope: Scope, counts: Floats) -> Iterator[Candidate]:
        width = self._steady_width(counts)
        starts = np.arange(0, len(counts), width)
        traffic = Traffic(
            np.add.reduceat(counts, starts), np.add.reduceat(self.seconds, starts), self.least_gap / width
        )
        for step in traffic.steps() if counts.any() else ():
            start, end = step.start * width, min(len(counts), step.end * width)
            sign = 1 if step.level > step.usual else -1
            excess = sign * (counts[start:end] - step.usual * self.seconds[start:end])
            yield Candidate(
                "surge" if sign > 0 else "drop",
                scope,
                start,
                end,
                step.usual,
                excess,
                float(excess.sum()),
                is_routine=is_routine(counts, self.seconds, (start, end), self.step),
                is_doubtful=not step.is_certain,
                needs_cause=max(step.level, step.usual) < _UNEXPLAINED_STEP * min(step.level, step.usual),
            )

    def _newcomers(self) -> Iterator[Candidate]:
        """Finds when the cause of a surge or of 4xx came and went, from that key's own counts."""
        trials = self.whole.sum(axis=1, dtype=float)
        for scope in sorted(self.tracked_causes & self.keys.keys()):
            requests, refused = (
                self.keys[scope].sum(axis=1, dtype=float),
                self.keys[scope][:, CLIENT_ERRORS].astype(float),
            )
            kind: ChangeKind = "4xx" if 2 * refused.sum() > requests.sum() else "surge"
            hits, rule = refused if kind == "4xx" else requests, _NEWCOMER_RULES[kind]
            others, chunk_hits = in_chunks(trials - hits, hits)
            if (usual := quiet_share(chunk_hits, chunk_hits + others, BRIEF_QUIET)) <= _MOST_USUAL_SHARE:
                for rise in self._rises(
                    kind, None, ShareSeries(hits, trials, usual, rule, self.least_gap), hits, trials
                ):
                    by_the_clock = is_routine(hits, self.seconds, (rise.start, rise.end), self.step)
                    # One that was there from the first, and for most of the log, is what is usual.
                    if kind == "4xx" or hits[: len(hits) // 50 + 1].sum() == 0 or rise.end < len(hits) / 2:
                        yield replace(rise, newcomer=scope, is_routine=by_the_clock)

    def _steady_width(self, counts: Floats) -> int:
        """Gives how many buckets must be summed for traffic to be a steady flow, and not clumps amid silence."""
        for seconds in (self.step, 60, 300, 600, 1800, 3600):
            width = max(1, seconds // self.step)
            sums = np.add.reduceat(counts, np.arange(0, len(counts), width))
            if sums[1:-1][(sums[:-2] == 0) | (sums[2:] == 0)].sum() <= 0.3 * counts.sum():
                break
        return width

    def _drops_in_keys(self) -> Iterator[Candidate]:
        """Finds each host, upstream or source that falls silent while others go on."""
        every = self.whole.sum(axis=1, dtype=float)
        series = {
            scope: counts.sum(axis=1, dtype=float) for scope, counts in self.keys.items() if scope[0] in self.servers
        }
        for scope, counts in series.items():
            share = counts.sum() / every.sum()
            is_ever_low = 0.03 < share < 0.97 and (counts < 0.4 * share * every).any()
            for drop in self._steps(scope, counts) if is_ever_low else ():
                part, before = slice(drop.start, drop.end), slice(max(0, 2 * drop.start - drop.end), drop.start)
                others = every - counts
                others_go_on = others[part].mean() >= 0.6 * others[before].mean() > 0
                is_silent = drop.kind == "drop" and counts[part].sum() <= 0.2 * drop.usual * self.seconds[part].sum()
                # Servers come and go with each deploy.
                earlier = slice(0, max(1, drop.start - 600 // self.step))
                is_replaced = drop.end == len(every) and any(
                    other[0] == scope[0] and not values[earlier].any() and values[part].sum() > drop.size / 4
                    for other, values in series.items()
                )
                if is_silent and not drop.is_doubtful and others_go_on and not is_replaced:
                    yield replace(
                        drop, is_taken_over=others[part].mean() - others[before].mean() > drop.excess.mean() / 2
                    )
