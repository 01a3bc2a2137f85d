"""How many planted episodes "what changed" finds and explains, and how often it cries wolf.

LOGTOP_REAL_LOGS may name a folder of real logs, in which incidents are then planted too.
"""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain, count, islice
from pathlib import Path

import numpy as np
import polars as pl

from aggregators.columns.dictionaries import Dictionaries
from aggregators.columns.fields import DERIVATIONS
from aggregators.measures.spans import Span, TimeBounds
from aggregators.query.findings import Episode
from aggregators.query.schema import Schema
from aggregators.query.selection import Selection
from benchmarks.incidents.stories import LEAST_AFFECTED, PLAIN, STORIES, Planted, Story
from benchmarks.incidents.traffic import as_rows, made_up, real
from logtop.engine.live.view import View
from logtop.store.row_buffer import Budget, RowBuffer

_TOLERANCE = 180
#: The rules were tuned, and are tested, on seeds below this.
_FIRST_SEED = 1_000_000
Traffic = Callable[[np.random.Generator], pl.DataFrame]


@dataclass(frozen=True)
class Trial:
    """What was planted in one log, and what was found."""

    planted: Planted
    #: For each episode: when it began and ended, and its first and last affected request. An open one has no end.
    spans: list[tuple[int, int | None, int, int]]
    found: tuple[Episode, ...]

    @property
    def hits(self) -> int:
        told = [each for story in self.found for time in (story, *story.earlier) for each in (time, *time.effects)]
        return sum(any(self._tells(episode, *span) for episode in told) for span in self.spans)

    def _tells(self, episode: Episode, start: int, end: int | None, first: int, last: int) -> bool:
        """The right kind and state, both ends within three minutes, and the cause among the first three."""
        causes = {(cause.dimension, cause.key) for cause in episode.causes[:3]}
        return (
            episode.kind == self.planted.kind
            and start - _TOLERANCE <= episode.start <= first + _TOLERANCE
            and (episode.end is None if end is None else last - _TOLERANCE <= (episode.end or 0) <= end + _TOLERANCE)
            and (not self.planted.causes or bool(causes & self.planted.causes))
        )


def episodes_in(log: pl.DataFrame, last: int | None = None) -> tuple[Episode, ...]:
    """`last` is the time until which the log was watched."""
    buffer = RowBuffer(Dictionaries(DERIVATIONS), Budget())
    buffer.append(rows := as_rows(log, buffer.dictionaries))
    span = TimeBounds.of(rows).without_outliers(now=2**32)
    assert span
    detector = View(Selection(), buffer, map).detector
    review = detector.review(
        Span(span.first, last or span.last, 0), Selection(), Schema.of({"pv", *rows.names}, DERIVATIONS, ())
    )
    assert review
    return review.episodes


def _spans(first: int, last: int, chance: np.random.Generator, stretch: float) -> list[tuple[int, int]]:
    """One episode; a relapse; flapping; or one that takes over half the log. The last may still be going."""
    shape = chance.choice([1, 1, 2, 4, 0])
    if not shape:
        return [(int(last - (last - first) * chance.uniform(0.5, 0.7)), last + 1)]
    lengths = chance.uniform(300, 1800 if shape == 1 else 900, 2 * shape) * stretch
    room = last - first - 1800 * stretch - lengths.sum()
    edges = np.cumsum(lengths).astype(int) + last + 1 - int(lengths.sum())
    edges += (
        last
        + 1
        - edges[-1]
        - (0 if chance.random() < 0.4 else int(chance.uniform(600 * stretch, max(600 * stretch, room))))
    )
    return list(zip(edges[::2].tolist(), edges[1::2].tolist(), strict=True)) if room > 0 else []


def trials(story: Story, traffic: Traffic, first_seed: int, stretch: float = 1) -> Iterator[Trial]:
    """Without end, unless the traffic is too thin for the story. `stretch` makes episodes longer."""
    misses = 0
    for seed in count(first_seed):
        log = traffic(chance := np.random.default_rng(seed))
        times = log["time"].to_numpy()
        last, spans = int(times[-1]), _spans(int(times[0]), int(times[-1]), chance, stretch)
        if not spans:
            continue
        planted = story(log, spans, chance)
        affected = [planted.times[(planted.times >= start) & (planted.times < end)] for start, end in spans]
        if min(map(len, affected), default=0) < LEAST_AFFECTED[planted.kind]:
            if (misses := misses + 1) > 200:
                return
            continue
        misses, log = 0, planted.log
        if chance.random() < 0.3:  # a line from a machine with the wrong time
            log = pl.concat(
                [log, log[:1].with_columns(time=pl.lit(chance.choice([500_000, last + 10**5, 4 * 10**9]), pl.Int64))]
            )
        edges = [
            (start, None if end > last else end, int(each.min()), int(each.max()))
            for (start, end), each in zip(spans, affected, strict=True)
        ]
        yield Trial(planted, edges, episodes_in(log, last))


def _scored(some: Iterator[Trial]) -> np.ndarray:
    return sum((np.array([trial.hits, len(trial.spans)]) for trial in some), np.zeros(2, int))


def measure() -> Iterator[tuple[str, str]]:
    whole = np.zeros(2, int)
    for number, (name, story) in enumerate(STORIES.items()):
        whole += (score := _scored(islice(trials(story, made_up, _FIRST_SEED + 10_000 * number), 40)))
        yield name, "{} of {} episodes".format(*score)
    yield "all made-up traffic", f"{whole[0]} of {whole[1]} episodes, {whole[0] / whole[1]:.1%}"
    alarms = sum(len(episodes_in(made_up(np.random.default_rng(2 * _FIRST_SEED + seed)))) for seed in range(200))
    yield "200 quiet logs", f"{alarms} false alarms"
    for path in sorted(Path(folder).iterdir()) if (folder := os.environ.get("LOGTOP_REAL_LOGS")) else ():
        log = real(path)
        # A small site needs longer episodes before enough requests are affected.
        stretch = max(1, 2 * float(np.ptp(log["time"].to_numpy())) / len(log))
        planted = (islice(trials(story, partial(_always, log), _FIRST_SEED, stretch), 10) for story in PLAIN.values())
        hits, episodes = _scored(chain.from_iterable(planted))
        yield path.name, f"{hits} of {episodes} episodes; {len(episodes_in(log))} with nothing planted"


def _always(log: pl.DataFrame, chance: np.random.Generator) -> pl.DataFrame:
    return log
