"""One JSON object per line, with known or guessable keys."""

import json
import operator
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, reduce
from typing import Any

import numpy as np
import polars as pl

from aggregators.catalog import AMOUNTS, DIMENSIONS
from logtop.formats.base import Format, Records, Wants
from logtop.formats.records import NO_REQUEST, anchors_in, bound_fields, is_about_requests
from logtop.formats.roles import Binding, bind, dimension_name
from logtop.formats.tables import provides_for
from logtop.formats.text import BLANK, is_missing, joined, lines_of, patch

Path = tuple[str, ...]
_MOST_KEYS = 300
_DEEPEST = 6
_TIME_IN_PREFIX = "(time before the object)"
#: nginx's default escaping, invalid UTF-8 and raw control bytes are not JSON, but say plainly what they mean.
_REPAIRS = {"\\\\": "\\\\", "\\x": "\\\\x", **{chr(code): f"\\u{code:04x}" for code in range(1, 32)}}


@dataclass(frozen=True)
class _Dialect:
    name: str
    #: A key that marks it.
    marker: str
    chosen: tuple[tuple[str, str], ...] = ()
    #: Keys that it leaves out when they are empty, so that a sample may lack them.
    optional: tuple[str, ...] = ()


_DIALECTS = (
    _Dialect(
        "caddy",
        "request.uri",
        (("duration_s", "duration"),),
        tuple(f"request.headers.{name}" for name in ("User-Agent", "Referer", "X-Forwarded-For")),
    ),
    _Dialect("traefik-json", "RequestPath", (("duration_ns", "Duration"),), ("request_User-Agent", "request_Referer")),
    _Dialect(
        "google-cloud",
        "httpRequest.requestUrl",
        (("duration_s", "httpRequest.latency"),),
        tuple(f"httpRequest.{name}" for name in ("referer", "userAgent", "responseSize", "status", "remoteIp")),
    ),
    _Dialect("cloudflare", "EdgeResponseStatus", (("duration_ms", "EdgeTimeToFirstByteMs"),)),
    _Dialect("envoy-json", "response_flags", (("duration_ms", "duration"),)),
)
_USUALLY_OPTIONAL = ("referer", "referrer", "http_referer", "user_agent", "http_user_agent", "status", "bytes")


@dataclass(frozen=True, kw_only=True)
class JsonFormat(Format):
    binding: Binding
    #: For each dotted name in the binding, the keys that lead to it.
    paths: tuple[tuple[str, Path], ...]

    def split(self, text: bytes, wants: Wants) -> Records:
        anchors, paths = anchors_in(self.binding), dict(self.paths)
        needed = (*anchors, "method")
        names = {name for target, names in self.binding if target in needed or wants(target) for name in names}
        names |= {"logger"} & paths.keys() if self.name == "caddy" else set()
        schema = _schema(paths[name] for name in names if name in paths)
        line_count = text.count(b"\n")
        frame = None if _TIME_IN_PREFIX in names else _read(text, schema, line_count)
        lines, is_blank = None, pl.Series(np.zeros(line_count, np.bool_))
        if frame is None:
            lines = lines_of(text)
            frame, is_blank = _read_each(_objects(lines), schema), lines.str.contains(BLANK)

        @cache
        def column(name: str) -> pl.Series:
            if name == _TIME_IN_PREFIX and lines is not None:
                return lines.str.extract(r"^([0-9]{4}[-/][0-9/: .TZ+-]+?|[0-9.]{9,})(?:\t| [^0-9+-])")
            first, *rest = paths[name]
            values = frame[first]
            for key in rest:
                values = values.struct[key]
            # Header values come as lists.
            return patch(values, values.str.starts_with('["'), _list_items)

        fields, holds = bound_fields(self.binding, column, self.blanks, wants)
        if self.provides & {"status", "method"}:
            # An application's own lines stand among the requests, and may well have a time and a path, or a status.
            kinds = (("url", "request"), ("status",), ("ip",), ("method",))
            sources = [[name for role in roles for name in dict(self.binding).get(role, ())] for roles in kinds]
            signs = [reduce(operator.or_, (~is_missing(column(name)) for name in group)) for group in sources if group]
            holds &= sum(sign.cast(pl.Int8) for sign in signs) >= min(2, len(signs))
        if "logger" in names and self.name == "caddy":
            holds &= column("logger").str.starts_with("http.log.access").fill_null(True)
        return Records.sift(fields, holds, is_blank)

    def why_rejected(self, line: str) -> str:
        return NO_REQUEST if any(_parse(pl.Series([line]))) else "it is not a JSON object"


def _list_items(lists: pl.Series) -> pl.Series:
    items = lists.str.slice(2).str.strip_suffix('"]').str.replace_all('", "', ", ", literal=True)
    return items.str.replace_many({"\\\\": "\\", '\\"': '"'})


def _schema(paths: Iterable[Path]) -> dict[str, Any]:
    branches: dict[str, list[Path]] = {}
    for first, *rest in sorted(paths):
        branches.setdefault(first, []).append(tuple(rest))
    return {key: pl.Struct(_schema(rests)) if all(rests) else pl.String for key, rests in branches.items()}


def _read(text: bytes, schema: dict[str, Any], line_count: int) -> pl.DataFrame | None:
    """None unless every line is JSON: one that is not fails the whole call."""
    if not text.startswith(b"{"):
        return None
    try:
        frame = pl.read_ndjson(text, schema=schema, ignore_errors=True, batch_size=1 << 20)
    except pl.exceptions.PolarsError:
        return None
    return frame if frame.height == line_count else None


def _objects(lines: pl.Series) -> pl.Series:
    """Each line's object, mended, without any prefix; an empty one where a line has none."""
    is_bare = lines.str.starts_with("{") & lines.str.ends_with("}")
    objects = patch(lines, ~is_bare, lambda odd: odd.str.extract(r'(\{ *".*\})[\s,]*$').fill_null("{}"))
    return patch(objects, objects.str.contains(r"\\x|[\x01-\x1f]"), lambda odd: odd.str.replace_many(_REPAIRS))


def _read_each(objects: pl.Series, schema: dict[str, Any], *, is_sifted: bool = False) -> pl.DataFrame:
    if (frame := _read(joined(objects), schema, len(objects))) is not None:
        return frame
    if len(objects) <= 1:
        return pl.DataFrame(schema=schema).clear(len(objects))
    if not is_sifted:
        is_broken = objects.str.json_path_match("$").is_null()
        return _read_each(objects.set(is_broken, "{}"), schema, is_sifted=True)
    middle = len(objects) // 2
    return pl.concat([_read_each(half, schema, is_sifted=True) for half in (objects[:middle], objects[middle:])])


def _parse(lines: pl.Series) -> Iterator[dict[str, Any]]:
    for text in _objects(lines):
        try:
            yield json.loads(text)
        except (ValueError, RecursionError):
            continue


def leaves(value: object, path: Path = ()) -> Iterator[tuple[Path, str | None]]:
    if isinstance(value, dict) and len(path) < _DEEPEST:
        for key, inner in value.items():
            if key.isprintable():
                yield from leaves(inner, (*path, key))
    else:
        first = value[0] if isinstance(value, list) and value else value
        yield path, None if first in (None, "", "-", []) else str(first)


def json_format(
    lines: Sequence[str], chosen: Iterable[tuple[str, str]], asked: Iterable[str] = ()
) -> JsonFormat | None:
    """None if the lines are not JSON objects. The binding may still find no request in them."""
    paths: dict[str, Path] = {}
    examples: dict[str, str | None] = {}
    for record in _parse(pl.Series(lines, dtype=pl.String)):
        for path, example in leaves(record):
            if (name := ".".join(path)) in paths or len(paths) < _MOST_KEYS:
                paths.setdefault(name, path)
                examples[name] = examples.get(name) or example
    if not paths:
        return None
    dialect = next(
        (dialect for dialect in _DIALECTS if dialect.marker in paths), _Dialect("json", "", (), _USUALLY_OPTIONAL)
    )
    chosen = [*dialect.chosen, *chosen]
    provides = provides_for(bind(examples, chosen), examples)
    rare = [name for name in asked if name not in (*provides, *DIMENSIONS, *AMOUNTS, *map(dimension_name, paths))]
    rare += ["request_time"] * ("duration_ms" not in provides)
    for name in (*dialect.optional, *rare, *(name for _, name in chosen)):
        paths.setdefault(name, tuple(name.split(".")))
        examples.setdefault(name, None)
    for name, path in list(paths.items()):
        if any(other[: len(path)] == path and other != path for other in paths.values()):
            del paths[name], examples[name]  # an object in some lines, and null in others
    binding = bind(examples, chosen)
    if "time" not in dict(binding) and is_about_requests(binding) and any(re.match(r"\d{4}", line) for line in lines):
        binding, provides = (*binding, ("time", (_TIME_IN_PREFIX,))), provides | {"time"}
    is_utc = dialect.name == "caddy"
    return JsonFormat(name=dialect.name, binding=binding, paths=tuple(paths.items()), provides=provides, is_utc=is_utc)
