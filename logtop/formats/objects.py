"""Reads lines of JSON as columns of text. A line that is not JSON spoils no other."""

import json
import re
from collections.abc import Container, Iterable, Iterator, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from aggregators.columns.arrays import Ints, Mask
from aggregators.columns.dictionary import Dictionary
from aggregators.columns.series import patch
from logtop.native.arrow import Columns, Texts
from logtop.native.library import call
from logtop.native.records import Node, Outcome
from logtop.native.regexes import extract, matches

#: The keys that lead to a value.
Path = tuple[str, ...]
_DEEPEST = 6
#: Stands in a sample for a value that has objects or lists within it.
NESTED = "{…}"
#: Keys that mark a line as an application's own, unless it proves to be a request.
MESSAGE_KEYS = ("msg", "message", "level", "severity", "event", "lvl")
#: nginx's default escaping and invalid UTF-8 are not JSON, but say plainly what they mean.
_REPAIRS = {"\\\\": "\\\\", "\\x": "\\\\x"}
_OBJECT_WITHIN = r'(?P<object>\{ *".*\})[\s,]*$'
#: A string; or what nginx writes for a variable that is not in quotes, and has no value or several.
_BARE_VALUE = re.compile(r'("(?:[^"\\]|\\.)*")|(?<=:) *(-|[-0-9.]+(?:(?:, | : )[-0-9.]+)+|0[0-9]+|) *(?=, *"|\})')


def values_at(lines: pl.Series, paths: Mapping[str, Path], singles: Container[object] = ()) -> dict[str, pl.Series]:
    """Gives the value at each named path of each line's object, or null if there is none. A list of strings is joined.

    At the paths in `singles`, lists and objects are null too.
    """
    wanted = tuple((path, path in singles) for path in sorted(set(paths.values())))
    columns = dict(zip((path for path, _ in wanted), _read(lines, _key_table(wanted))[1], strict=True))
    return {name: columns[path] for name, path in paths.items()}


def have_other_keys(lines: pl.Series, known: frozenset[str]) -> Mask:
    """Marks the lines whose object has a key, at any depth, that is not among these."""
    marks: Mask = _read(lines, _key_table((), known))[0] == Outcome.HAS_NEW_KEY
    return marks


class _KeyTable(NamedTuple):
    """The keys that the scanner knows; what each leads to, within each object; and how many values are wanted."""

    keys: Dictionary
    nodes: Ints
    width: int


@lru_cache(maxsize=64)
def _key_table(wanted: tuple[tuple[Path, bool], ...], others: frozenset[str] = frozenset()) -> _KeyTable:
    keys, names = Dictionary(), [*others.union(key for path, _ in wanted for key in path)]
    ids = dict(zip(names, keys.encode(pl.Series(names, dtype=pl.String)).tolist(), strict=True))
    parents = dict.fromkeys([(), *(path[:depth] for path, _ in wanted for depth in range(len(path)))])
    numbers = {path: number for number, path in enumerate(parents, 1)}
    values = {path: Node.VALUE - 2 * column - is_single for column, (path, is_single) in enumerate(wanted)}
    nodes = np.zeros((len(numbers) + 1, len(ids) + 1), np.int32)
    for path, node in (numbers | values).items():
        if path:
            nodes[numbers[path[:-1]], ids[path[-1]]] = node
    return _KeyTable(keys, nodes, len(wanted))


def _read(lines: pl.Series, table: _KeyTable) -> tuple[Ints, list[pl.Series]]:
    """Scans the lines, and mends those that are not valid and scans them again, the cheapest way first."""
    outcomes, columns = _scan(lines, table)
    left = np.arange(len(lines))
    for mend in (_objects, _respelled):
        if not len(places := np.flatnonzero(outcomes[left] == Outcome.INVALID)):
            break
        left, lines = left[places], mend(lines.gather(places))
        outcomes[left], more = _scan(lines, table)
        columns = [column.scatter(left, values) for column, values in zip(columns, more, strict=True)]
    return outcomes, columns


def _scan(lines: pl.Series, table: _KeyTable) -> tuple[Ints, list[pl.Series]]:
    texts, outcomes = Texts(lines), np.empty(len(lines), np.int8)
    output = Columns(len(lines), table.width, texts.buffers, spare=texts.size + 8)
    found, levels = np.zeros(3 * table.width, np.int64), np.empty(3 * Node.DEEPEST, np.int64)
    guesses = np.zeros(4 * Node.GUESSES, np.int64)
    call("read_objects", texts.record, table.keys.record, table.nodes, output.record, outcomes, found, levels, guesses)
    return outcomes, output.finished()


def _objects(lines: pl.Series) -> pl.Series:
    """Extracts and repairs each line's object, without any prefix. It is empty where a line has none."""
    is_bare = lines.str.starts_with("{") & lines.str.ends_with("}")
    objects = patch(lines, ~is_bare, _objects_within)
    return patch(objects, objects.str.contains("\\x", literal=True), lambda odd: odd.str.replace_many(_REPAIRS))


def _objects_within(lines: pl.Series) -> pl.Series:
    is_last_of_a_list = matches(lines, r"^[\s,]*\{")
    lines = patch(lines, is_last_of_a_list, lambda odd: odd.str.replace(r"(\})\s*\]\s*$", "$1"))
    return extract(lines, _OBJECT_WITHIN)[1]["object"].fill_null("{}")


def _respelled(objects: pl.Series) -> pl.Series:
    """Rewrites what Python can make of each object as valid JSON."""
    return pl.Series([dumped(_loaded(text)) for text in objects], dtype=pl.String)


def dumped(record: dict[str, Any]) -> str:
    """Writes a record as one line of JSON in valid UTF-8."""
    try:
        return json.dumps(record, ensure_ascii=False).encode(errors="replace").decode()
    except RecursionError:  # some Pythons can read deeper than they can write
        return "{}"


def _loaded(text: str, *, is_mended: bool = False) -> dict[str, Any]:
    try:
        record: dict[str, Any] = json.loads(text, strict=False, parse_int=str, parse_float=str, parse_constant=str)
    except RecursionError:
        return {}
    except ValueError:
        if is_mended:
            return {}
        return _loaded(_BARE_VALUE.sub(lambda match: match[1] or f'"{match[2]}"', text), is_mended=True)
    return record


def records_in(lines: Iterable[str]) -> list[dict[str, Any]]:
    """Parses each line's object, with numbers kept as text. It is empty where a line has none."""
    return list(map(_loaded, _objects(pl.Series(list(lines), dtype=pl.String))))


def leaves(value: object, path: Path = ()) -> Iterator[tuple[Path, str]]:
    """Yields the path and the text of each value in nested objects. A list is represented by its first item."""
    if isinstance(value, dict) and len(path) < _DEEPEST:
        for key, inner in value.items():
            if key.isprintable() and not re.fullmatch(r"\*|\^.*\$", key):  # Polars would take it for a pattern
                yield from leaves(inner, (*path, key))
    else:
        first = value[0] if isinstance(value, list) and value else value
        yield path, "" if first in (None, []) else NESTED if isinstance(first, dict | list) else str(first)
