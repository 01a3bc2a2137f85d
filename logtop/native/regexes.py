"""Applies a regex to a column of text. The scanner does the work, and Polars takes what it cannot do."""

import re
from collections.abc import Callable
from functools import lru_cache
from threading import get_ident

import numpy as np
import polars as pl
from numpy.typing import NDArray

from logtop.native.arrow import Columns, Texts
from logtop.native.automaton import Automaton, automaton_of
from logtop.native.library import call
from logtop.native.records import Edge

#: For fewer texts than this, of a usual size in bytes, building the scanner's table would take longer than it saves.
LEAST_FOR_SCANNER, _USUAL_SIZE = 1000, 1000
Mask = NDArray[np.bool_]


def extract(texts: pl.Series, pattern: str) -> tuple[Mask, dict[str, pl.Series]]:
    """Marks the texts in which a regex is found, and gives the text of each of its named groups, or null."""
    is_little = len(texts) < LEAST_FOR_SCANNER and texts.estimated_size() < LEAST_FOR_SCANNER * _USUAL_SIZE
    if is_little or not (automaton := _automaton(pattern, get_ident())):
        return extract_with_polars(texts, pattern)
    source, width, outcomes = Texts(texts), len(automaton.names), np.empty(len(texts), np.int8)
    output, row = Columns(len(texts), width, source.buffers), 0
    saved, choices = np.zeros(2 * width + 1, np.int64), np.empty(3 * Edge.MOST_CHOICES, np.int64)
    while True:
        table = (
            np.frombuffer(automaton.states, np.uint8).ctypes.data,
            len(automaton.states),
            automaton.edges.buffer_info()[0],
        )
        if (row := call("match", *table, source.record, row, output.record, outcomes, saved, choices)) == len(texts):
            break
        automaton.build(int(saved[-1]))
    is_found, groups = outcomes == Edge.MATCH, dict(zip(automaton.names, output.finished(), strict=True))
    if len(unsure := np.flatnonzero(outcomes == Edge.UNSURE)):
        is_found[unsure], others = extract_with_polars(texts.gather(unsure), pattern)
        groups = {name: group.scatter(unsure, others[name]) for name, group in groups.items()}
    return is_found, groups


def extract_with_polars(texts: pl.Series, pattern: str) -> tuple[Mask, dict[str, pl.Series]]:
    """Does the same with Polars' own engine, which defines what is right."""
    if "(?P<" not in pattern:
        return texts.str.contains(pattern).fill_null(False).to_numpy(writable=True), {}
    found, *groups = texts.str.extract_groups(f"(?P<_found>{pattern})").struct.unnest()
    return found.is_not_null().to_numpy(writable=True), {each.name: each for each in groups if not each.name.isdigit()}


def matches(texts: pl.Series, pattern: str) -> Mask:
    """Marks the texts in which a regex is found. A null has none."""
    return extract(texts, pattern)[0]


def capturing(pattern: str, is_wanted: Callable[[str], bool]) -> str:
    """Gives a regex in which only the wanted groups keep their names, since each one that is cut out takes time."""
    return re.sub(r"(?<!\\)\(\?P<(\w+)>", lambda match: match[0] if is_wanted(match[1]) else "(?:", pattern)


def group_or(texts: pl.Series, pattern: str, otherwise: Callable[[pl.Series], pl.Series]) -> pl.Series:
    """Gives the text of a regex's one named group. A text in which it is not found goes through `otherwise`."""
    is_found, groups = extract(texts, pattern)
    [group] = groups.values()
    if group.null_count() == texts.null_count():
        return group
    odd = np.flatnonzero(~is_found)
    return group.scatter(odd, otherwise(texts.gather(odd)))


@lru_cache(maxsize=256)
def _automaton(pattern: str, thread: int) -> Automaton | None:
    """An automaton changes as it runs, so each thread has its own."""
    return automaton_of(pattern)
