"""Why a filter lets nothing through, and what may have been meant."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import polars as pl

from aggregators.columns.arrays import Ints
from aggregators.columns.fields import field_named
from aggregators.columns.moments import reading, zone_name
from aggregators.columns.rows import Rows
from aggregators.measures.spans import Span
from aggregators.query.conditions import Condition
from aggregators.query.selection import Selection

_MOST_NAMED = 3
_NOTHING = "No request passes"


@dataclass(frozen=True)
class FilterDiagnosis:
    """Explains an empty result: which conditions some request passes, and which keys come close for the others."""

    #: The conditions that some row passed.
    passed: frozenset[Condition] = frozenset()
    #: For each other condition, the keys nearest to its value, each with a score that is higher for nearer keys.
    nearest: Mapping[Condition, list[tuple[int, str]]] = field(default_factory=dict)

    @classmethod
    def of(cls, selection: Selection, rows: Rows) -> "FilterDiagnosis":
        """Tries each condition of the selection on these rows by itself."""
        passed = frozenset(condition for condition in selection.conditions if condition.mask(rows).any())
        return cls(passed, {missed: _nearest(missed, rows) for missed in set(selection.conditions) - passed})

    def __add__(self, other: "FilterDiagnosis") -> "FilterDiagnosis":
        nearest = {
            condition: _best([*self.nearest.get(condition, []), *other.nearest.get(condition, [])])
            for condition in (*self.nearest, *other.nearest)
        }
        return FilterDiagnosis(self.passed | other.passed, nearest)

    def advice(self, selection: Selection, labels: Mapping[str, Mapping[str, str]]) -> list[str]:
        """Gives a sentence for each condition that no request passes, with what may have been meant."""
        missed = (condition for condition in selection.conditions if condition not in self.passed)
        return [f"{_NOTHING} {each}. {self._advice(each, labels.get(each.field, {}))}".strip() for each in missed]

    def notes(self, selection: Selection, log: Span | None, labels: Mapping[str, Mapping[str, str]]) -> Iterator[str]:
        """Yields why nothing passes: single conditions, or else the range of time, or else the conditions together."""
        yield from (missed := self.advice(selection, labels))
        if not missed and log and (selection.since or selection.until):
            period = " to ".join(f"{reading(time, log.utc_offset)}" for time in (log.first, log.last))
            yield f"{_NOTHING} {selection.on(log.utc_offset)}. The log runs from {period} {zone_name(log.utc_offset)}."
        elif not missed:
            yield f"{_NOTHING} all of {selection}, though some pass each part."

    def _advice(self, condition: Condition, labels: Mapping[str, str]) -> str:
        name, value = condition.field, condition.value
        if condition.op not in ("=", "=="):
            return ""
        if keys := [key for key, label in labels.items() if label.lower() == value.lower()]:
            return f"That is a label, and filters take keys: {Condition.for_key(name, keys[0])}"
        if "*" in value and value != "*":
            pattern = "^" + ".*".join(re.sub(r"([\\.+?()|\[\]{}^$])", r"\\\1", part) for part in value.split("*")) + "$"
            return f"A * is not a wildcard; use a regex: {name}~{pattern.removesuffix('.*$').removeprefix('^.*')}"
        near = [str(Condition.for_key(name, key)) for _, key in self.nearest.get(condition, [])]
        return f"Nearest: {' or '.join(near)}" if near else ""


def _best(candidates: list[tuple[int, str]]) -> list[tuple[int, str]]:
    ranked = sorted(set(candidates), key=lambda candidate: (-candidate[0], len(candidate[1]), candidate[1]))
    return [candidate for candidate in ranked[:_MOST_NAMED] if candidate[0] == ranked[0][0]]


def _nearest(condition: Condition, rows: Rows) -> list[tuple[int, str]]:
    name = condition.field
    is_one_key = condition.op in ("=", "==") and condition.keys is None and len(condition.parts) == 1
    if not is_one_key or not field_named(name).holds_keys or field_named(name).seconds:
        return []
    nearness = rows.dictionaries.per_key(name, ("near", condition.value), partial(_nearness, condition))(rows[name])
    if not (best := int(nearness.max(initial=0))):
        return []
    keys = rows.dictionaries.dictionary(name).decode(np.unique(rows[name][nearness == best]))
    return _best([(best, key) for key in keys.gather(keys.str.len_chars().arg_sort()[:200])])


def _nearness(condition: Condition, keys: pl.Series) -> Ints:
    keys, nearness = keys.str.to_lowercase(), np.zeros(len(keys), np.int32)
    for value in map(str.lower, condition.choices):
        # A URL may have been pasted whole, where the key is its path or its host.
        site, path = re.findall(r"^(?:\w+://([^/?]*))?([^?]*)", value)[0]
        tests = (
            keys.str.contains(value, literal=True),
            keys.str.strip_chars("/").is_in([path.strip("/"), site]) | keys.str.starts_with(f"{value},"),
            keys == value,
        )
        for level, holds in enumerate(tests, 1):
            nearness = np.maximum(nearness, level * holds.fill_null(False).to_numpy())
    return nearness
