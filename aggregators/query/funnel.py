"""Counts the visits that have a request for each of some steps, in that order."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import polars as pl

from aggregators.columns.arrays import Ints, Mask, extent, grown
from aggregators.columns.dictionary import Dictionary
from aggregators.columns.fields import ANY_VISIT, MILLISECOND, NO_TIME
from aggregators.columns.rows import Rows
from aggregators.columns.visits import one_each
from aggregators.measures.catalog import Measure
from aggregators.measures.contract import Aggregator
from aggregators.measures.sums import Tallies
from aggregators.query.conditions import Condition
from aggregators.query.selection import Selection

MOST_STEPS = 20
#: A request passes a step if it passes all of its conditions.
Steps = tuple[tuple[Condition, ...], ...]
#: A step is a measure. Its name is this, its number and all the steps, so that a query needs no other place for them.
_PREFIX = "_step "
_NEVER, _NO_STEP, _MOST_PARTS = np.iinfo(np.int64).max, -1, 64


@dataclass
class Hits:
    """The requests that pass some step, and how far each visit has got."""

    #: Each part has four columns: the visit's number, the time in milliseconds, a bit for each step, and the key.
    parts: list[tuple[Ints, ...]] = field(default_factory=list)
    #: The visits that were counted in another process.
    counted: Tallies = field(default_factory=Tallies)
    dictionary: Dictionary | None = None
    #: By visit number: how many steps it has reached, and its key. They allow for the first `_seen` parts.
    _reached: Ints = field(default_factory=lambda: np.zeros(0, np.uint8))
    _keys: Ints = field(default_factory=lambda: np.zeros(0, np.uint32))
    _seen: int = 0

    def merge(self, other: "Hits") -> "Hits":
        """Adds the requests of another state, which is used up."""
        self.parts += other.parts
        self.counted.merge(other.counted)
        self.dictionary = self.dictionary or other.dictionary
        return self

    def visits(self, step_count: int) -> Tallies:
        """Counts the visits of each key that have reached each step."""
        if new := [part[0] for part in self.parts[self._seen :]]:
            size = max(map(extent, new))
            self._reached, self._keys = grown(self._reached, size), grown(self._keys, size)
            has_news = np.zeros(len(self._reached), np.bool_)
            for visits in new:
                has_news[visits] = True
            theirs = [[column[places] for column in part] for part in self.parts for places in [has_news[part[0]]]]
            self._follow(step_count, *map(np.concatenate, zip(*theirs, strict=True)))
            if len(self.parts) > _MOST_PARTS:
                kept = _MOST_PARTS // 2
                self.parts[kept:] = [tuple(map(np.concatenate, zip(*self.parts[kept:], strict=True)))]
            self._seen = len(self.parts)
        begun = np.flatnonzero(self._reached)
        amounts = [np.greater(self._reached[begun], step).view(np.int8) for step in range(step_count)]
        return Tallies.of_amounts(self._keys[begun], amounts).merge(self.counted)

    def _follow(self, step_count: int, visits: Ints, times: Ints, steps: Ints, keys: Ints) -> None:
        """Takes each visit's earliest request for each step in turn. One request serves for one step only."""
        size = len(self._reached)
        self._reached[visits], since, served = 0, np.zeros(size, np.int64), np.full(len(visits), _NO_STEP, np.int8)
        for step in range(step_count):
            passes = steps >> step & 1 != 0
            if (is_taken := passes & (served != _NO_STEP)).any():
                _free_one_each(np.flatnonzero(times == since[visits]), is_taken, passes, visits, steps, served)
            places = np.flatnonzero(passes & (served == _NO_STEP))
            places = places[times[places] >= since[visits[places]]]
            since, taken = np.full(size, _NEVER), np.zeros(size, np.int64)
            np.minimum.at(since, visits[places], times[places])
            owners = visits[places := places[times[places] == since[visits[places]]]]
            taken[owners] = places
            served[taken[owners]], self._reached[owners] = step, step + 1
            if not step and self.dictionary:
                self._keys[owners] = one_each(owners, keys[places], size, self.dictionary)[owners]


def _free_one_each(tied: Ints, is_taken: Mask, passes: Mask, visits: Ints, steps: Ints, served: Ints) -> None:
    """Requests that are `tied` in time may be in any order. So one that an earlier step has taken is freed for this
    step, if the others can serve the earlier steps between them. This is an augmenting path of a bipartite matching.
    """
    owners, is_free = visits[tied], served[tied] == _NO_STEP
    stuck = np.setdiff1d(np.intersect1d(owners[is_taken[tied]], owners[is_free]), owners[is_free & passes[tied]])
    groups = defaultdict[int, list[int]](list)
    for place in tied[np.isin(owners, stuck)].tolist():
        groups[visits[place]].append(place)

    def free(place: int, untried: set[int]) -> bool:
        if (step := int(served[place])) == _NO_STEP:
            return True
        for other in list(untried):
            if other in untried and steps[other] >> step & 1:
                untried.remove(other)
                if free(other, untried):
                    served[other], served[place] = step, _NO_STEP
                    return True
        return False

    for group in groups.values():
        any(free(place, {*group} - {place}) for place in group if passes[place])


@dataclass(frozen=True)
class Funnel(Aggregator[Hits]):
    """Counts the visits that reach each step. A visit has the key of the request with which it passed the first.

    All rows of one visit must be counted in one process, since a visit's number means nothing in another.
    """

    steps: Steps = ()

    @property
    def fields(self) -> tuple[str, ...]:
        """The fields that its steps test, and those that say when and in which visit a request was."""
        tested = (name for step in self.steps for name in Selection(step).fields)
        return (ANY_VISIT, "time", "clock", MILLISECOND, *tested, *filter(None, [self.dimension]))

    def empty(self) -> Hits:
        """Gives a state with no requests."""
        return Hits()

    def counts(self, rows: Rows) -> Mask:
        """Marks the requests that are in a visit and pass some step."""
        marks: Mask = (self.passed(rows) != 0) & (rows[ANY_VISIT] != 0)
        return marks

    def map(self, rows: Rows) -> Hits:
        """Keeps the requests that pass some step. There are none until the visits have been formed."""
        if not rows.dictionaries.visits or not rows.height:
            return Hits()
        steps = self.passed(rows)
        hits = rows.take(places := np.flatnonzero((steps != 0) & (rows["time"] != NO_TIME)))
        times = hits["time"].astype(np.int64) * 1000 + hits[MILLISECOND]
        columns = hits[ANY_VISIT], times, steps[places], self.keys_of(hits).astype(np.uint32)
        dictionary = rows.dictionaries.dictionary(self.dimension) if self.dimension else None
        return Hits([tuple(column[columns[0] != 0] for column in columns)], dictionary=dictionary)

    def result(self, state: Hits, keys: Ints) -> Ints:
        """Gives a row for each key, with the visits that have reached each step."""
        return state.visits(len(self.steps)).of(keys, len(self.steps))

    def columns(self, state: Hits, *, is_final: bool = False) -> dict[str, Ints]:
        """Lists each key with those visits."""
        return state.visits(len(self.steps)).columns()

    def of_columns(self, columns: Mapping[str, Ints]) -> Hits:
        """Rebuilds a state from that list."""
        return Hits(counted=Tallies.of_columns(columns))

    def passed(self, rows: Rows) -> Ints:
        """Gives each row a bit for each step that it passes."""
        bits: Ints = np.zeros(rows.height, np.uint8 if len(self.steps) <= 8 else np.uint32)
        for number, step in enumerate(self.steps):
            bits |= np.logical_and.reduce([each.mask(rows) for each in step]).astype(bits.dtype) << number
        return bits


def step_names(steps: Steps) -> tuple[str, ...]:
    """Names the measure of each step of a funnel."""
    spelled = [[[each.field, each.op, each.value, each.keys and sorted(each.keys)] for each in step] for step in steps]
    return tuple(_PREFIX + json.dumps([number, spelled], default=list) for number in range(len(steps)))


def is_step(name: str) -> bool:
    """Whether a measure's name is from `step_names`."""
    return name.startswith(_PREFIX)


def step_named(name: str) -> Measure:
    """Gives the measure that a name from `step_names` stands for. Its title is the step as it was typed."""

    def condition(field: str, op: str, value: str, keys: Sequence[str] | None) -> Condition:
        return Condition(field, op, value, None if keys is None else frozenset(keys))

    number, spelled = json.loads(name.removeprefix(_PREFIX))
    steps = tuple(tuple(condition(*each) for each in step) for step in spelled)
    return Measure(
        name,
        str(Selection(steps[number])),
        "_visit",
        (partial(Funnel, steps=steps),),
        lambda visits: pl.Series(visits[:, number]),
        is_costly=True,
        named_fields=tuple(name for step in steps for name in Selection(step).fields),
        about="Visits that got to this step, by way of those before it",
    )
