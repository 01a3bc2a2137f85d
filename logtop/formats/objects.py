"""Reads lines of JSON as columns of text. A line that is not JSON spoils no other."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import polars as pl

from aggregators.columns.series import patch
from logtop.formats.text import joined, lines_of

#: The keys that lead to a value.
Path = tuple[str, ...]
_DEEPEST = 6
#: Stands in a sample for a value that has objects or lists within it.
NESTED = "{…}"
#: Keys that mark a line as an application's own, unless it proves to be a request.
MESSAGE_KEYS = ("msg", "message", "level", "severity", "event", "lvl")
#: An object or a list, and not an IPv6 address in brackets.
_STRUCTURE = r'^(?:\{.*\}|\[(?:[^:]*|.*".*)\])$'
#: nginx's default escaping, invalid UTF-8 and raw control bytes are not JSON, but say plainly what they mean.
_REPAIRS = {"\\\\": "\\\\", "\\x": "\\\\x", **{chr(code): f"\\u{code:04x}" for code in range(1, 32)}}
#: A string; or what nginx writes for a variable that is not in quotes, and has no value or several.
_BARE_VALUE = re.compile(r'("(?:[^"\\]|\\.)*")|(?<=:) *(-|[-0-9.]+(?:(?:, | : )[-0-9.]+)+|0[0-9]+|) *(?=, *"|\})')


@dataclass(frozen=True)
class Objects:
    """Chosen values from every line of a block. They are null where a line lacks them, or is no object."""

    _frame: pl.DataFrame
    _paths: Mapping[str, Path]
    #: Every line was a bare object, so none was blank.
    are_plain: bool

    @classmethod
    def read(cls, text: bytes, paths: Mapping[str, Path]) -> "Objects":
        """Parses each line of the text, and keeps the value at each of the named paths."""
        schema = _schema(paths.values())
        frame = _read(text, schema, text.count(b"\n"))
        return cls(_read_each(_objects(lines_of(text)), schema) if frame is None else frame, paths, frame is not None)

    def __len__(self) -> int:
        return self._frame.height

    def column(self, name: str, *, is_single: bool = False) -> pl.Series:
        """Gives one value of every line, with a list of strings joined.

        With `is_single`, lists and objects are null.
        """
        first, *rest = self._paths[name]
        values = self._frame[first]
        for key in rest:
            values = values.struct[key]
        if is_single:
            return patch(values, values.str.contains(_STRUCTURE), lambda odd: odd.clear(len(odd)))
        return patch(values, values.str.starts_with('["'), _list_items)  # header values come as lists

    def first_of(self, names: Iterable[str]) -> pl.Series:
        """Gives, for each line, the first of these values that it has."""
        return pl.select(pl.coalesce([pl.lit(self.column(name)) for name in names])).to_series()


def _list_items(lists: pl.Series) -> pl.Series:
    items = lists.str.slice(2).str.strip_suffix('"]').str.replace_all('", "', ", ", literal=True)
    return items.str.replace_many({"\\\\": "\\", '\\"': '"'})


def _schema(paths: Iterable[Path]) -> dict[str, Any]:
    branches: dict[str, list[Path]] = {}
    for first, *rest in sorted(paths):
        branches.setdefault(first, []).append(tuple(rest))
    return {key: pl.Struct(_schema(rests)) if all(rests) else pl.String for key, rests in branches.items()}


def _read(text: bytes, schema: dict[str, Any], line_count: int) -> pl.DataFrame | None:
    """Parses all lines in one call. None unless Polars takes every one, since one bad line fails the call."""
    if not text.startswith(b"{"):
        return None
    try:
        frame = pl.read_ndjson(text, schema=schema, ignore_errors=True, batch_size=1 << 20)
    except pl.exceptions.PolarsError:
        return None
    return frame if frame.height == line_count else None


def _objects(lines: pl.Series) -> pl.Series:
    """Extracts and repairs each line's object, without any prefix. It is empty where a line has none."""
    is_bare = lines.str.starts_with("{") & lines.str.ends_with("}")
    objects = patch(lines, ~is_bare, _objects_within)
    return patch(objects, objects.str.contains(r"\\x|[\x01-\x1f]"), lambda odd: odd.str.replace_many(_REPAIRS))


def _objects_within(lines: pl.Series) -> pl.Series:
    lines = lines.str.replace(r"^([\s,]*\{.*\})\s*\]\s*$", "$1")  # the last of a list
    return lines.str.extract(r'(\{ *".*\})[\s,]*$').fill_null("{}")


def _read_each(objects: pl.Series, schema: dict[str, Any], *, is_selected: bool = False) -> pl.DataFrame:
    if (frame := _read(joined(objects), schema, len(objects))) is not None:
        return frame
    if not is_selected:
        is_refused = objects.str.json_path_match("$").is_null()
        return _read_each(patch(objects, is_refused, _respelled), schema, is_selected=True)
    if len(objects) <= 1:
        frame = _read(joined(_respelled(objects)), schema, len(objects))
        return pl.DataFrame(schema=schema).clear(len(objects)) if frame is None else frame
    middle = len(objects) // 2
    return pl.concat([_read_each(half, schema, is_selected=True) for half in (objects[:middle], objects[middle:])])


def _respelled(objects: pl.Series) -> pl.Series:
    """Rewrites objects with numbers as strings. Polars refuses some valid JSON, such as a number of 40 digits."""
    return pl.Series([dumped(_loaded(text)) for text in objects], dtype=pl.String)


def dumped(record: dict[str, Any]) -> str:
    """Writes a record as one line of JSON in valid UTF-8."""
    try:
        return json.dumps(record, ensure_ascii=False).encode(errors="replace").decode()
    except RecursionError:  # some Pythons can read deeper than they can write
        return "{}"


def _loaded(text: str, *, is_mended: bool = False) -> dict[str, Any]:
    try:
        record: dict[str, Any] = json.loads(text, parse_int=str, parse_float=str, parse_constant=str)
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
