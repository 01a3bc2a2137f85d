"""JSON that is not one request to a line: lists of them, OpenTelemetry's batches, and objects that are indented."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from typing import Any

import polars as pl

from logtop.formats.objects import MESSAGE_KEYS, dumped, leaves
from logtop.formats.text import BOM, lines_of
from logtop.formats.values.shapes import LIKE_A_REQUEST

_DECODER = json.JSONDecoder(strict=False, parse_int=str, parse_float=str, parse_constant=str)
_MEMBER = r'\s*"(?:[^"\\]|\\.)*" ?:(?: .*)?'
_PUNCTUATION = r"[\s\[\]{},]*"
_OPENING = r'(?m)^([ \t]*)(?:[\[\]}, ]*|\{ ?"\w+" ?: ?\[ ?)\{(?: ?".*,)? *$'
#: Enough of a file to hold a whole record, and few enough that it can be tried at each depth.
_HEAD = 1 << 18
_BEFORE_AN_OBJECT = re.compile(r",? ?(?=\{)")
_TYPED = re.compile("(?:string|int|double|bool|bytes|array|kvlist)Value")


def objects_in(line: str) -> list[str]:
    """Splits a line that begins with JSON into its records. A line with just one is given back unchanged."""
    values, start = [], 0
    with suppress(ValueError, RecursionError):
        while line.startswith(("{", "["), start):
            value, end = _DECODER.raw_decode(line, start)
            values.append(value)
            start = gap.end() if (gap := _BEFORE_AN_OBJECT.match(line, end)) else end
        records = [_untyped(record) for value in values for record in _records(value)]
        rest = [line[start:]] if re.search(LIKE_A_REQUEST, line[start:]) else []
        if records and (records != values or len(records) + len(rest) > 1):
            return [*map(dumped, records), *rest]
    if not values and re.match(r"\[ ?\{", line):  # a list that goes on in the next lines
        return objects_in(line[1:].lstrip())
    return [line]


def _records(value: object) -> list[dict[str, Any]]:
    """Lists the records in a value. An object that only wraps lists of requests is replaced by those."""
    if isinstance(value, list):
        return [record for item in value for record in _records(item)]
    if not isinstance(value, dict):
        return []
    # A trace has a span for each service that one request passed through.
    if not value.keys() & {*MESSAGE_KEYS, "body", "resourceSpans"} and (lists := list(_lists_in(value))):
        own = {path[-1]: text for path, text in leaves(value)}
        if not re.search(LIKE_A_REQUEST, json.dumps(own)):
            found = [_records(items) for items in lists]
            found = [records for records in found if any(map(_is_a_request, records))]
            return [record for records in found for record in records] or [value]
    return [value]


def _lists_in(record: dict[str, Any]) -> Iterator[list[Any]]:
    for value in record.values():
        if isinstance(value, dict):
            yield from _lists_in(value)
        elif isinstance(value, list) and value and isinstance(value[0], dict) and value[0].keys() != {"key", "value"}:
            yield value


def _is_a_request(record: dict[str, Any]) -> bool:
    return bool(re.search(LIKE_A_REQUEST, json.dumps(_untyped(record))))


def _untyped(record: dict[str, Any]) -> dict[str, Any]:
    """Flattens an OpenTelemetry record, with its attributes as keys. Any other record stays as it is."""
    if not record.keys() & {"timeUnixNano", "observedTimeUnixNano"}:
        return record
    body, attributes = _plain(record.get("body")), _plain(record.get("attributes"))
    times = (record.get(key) for key in ("timeUnixNano", "observedTimeUnixNano"))
    plain = {"timestamp": next((time for time in times if time not in (None, "0")), None)}
    plain |= attributes if isinstance(attributes, dict) else {}
    return plain | (body if isinstance(body, dict) else {"message": body} if body else {})


def _untyped_text(record: str) -> str:
    with suppress(ValueError, RecursionError):
        return dumped(_untyped(_DECODER.decode(record))) if 'UnixNano"' in record else record
    return record


def _plain(value: Any) -> Any:
    if isinstance(value, list):
        is_pairs = all(isinstance(item, dict) and isinstance(item.get("key"), str) for item in value)
        return {item["key"]: _plain(item.get("value")) for item in value} if is_pairs else list(map(_plain, value))
    if isinstance(value, dict) and len(value) == 1 and (_TYPED.fullmatch(key := next(iter(value))) or key == "values"):
        return _plain(value[key])
    return value


def indent_of_records(text: bytes) -> int | None:
    """Gives how far the braces of the records are indented, or None unless the text is JSON over many lines."""
    top = list(filter(str.strip, text[:4096].decode(errors="replace").split("\n")[:-1]))
    chunks = sum(bool(re.fullmatch(f"{_MEMBER}|{_PUNCTUATION}", line)) for line in top)
    if not top or (2 * chunks <= len(top) and top[0].strip() != "["):
        return None
    head = text[: text.rfind(b"\n", 0, _HEAD) + 1]
    indents = sorted({len(spaces) for spaces in re.findall(_OPENING, head.decode(errors="replace"))})

    def has_requests(indent: int) -> bool:
        for line in filter(None, unfolded(lines_of(head), indent)):
            with suppress(ValueError, RecursionError):
                if _records(record := _DECODER.decode(line)) == [record] and _is_a_request(record):
                    return True
        return False

    one_to_a_line = re.match(rb"\s*\[\s*?\n([ \t]*)\{.*\},?\n", text)
    usual = len(one_to_a_line[1]) if one_to_a_line else indents[0] if indents else None
    return next(filter(has_requests, indents[:8]), usual)


def unfolded(lines: pl.Series, indent: int) -> pl.Series:
    """Puts each indented record on the last of its lines. Its other lines, and the JSON around it, become blank."""
    edges = lines.str.contains(rf"^[ \t]{{0,{indent}}}[^ \t]").arg_true().to_list()
    # The first and last are added: a block may begin after `}, {`, and a file may end within a record.
    texts = ["{", *lines.str.strip_chars().to_list(), ""]
    whole = [""] * len(texts)
    for start, end in pairwise([0, *(edge + 1 for edge in edges), len(texts) - 1]):
        first, inside = texts[start], "".join(texts[start + 1 : end])
        is_closed = texts[end].startswith("}")
        if inside and first.startswith("{") and not first.endswith(("{", "[")):
            first, inside = "{", first[1:] + inside
        is_record = first.endswith("{") and not re.fullmatch(_MEMBER, first)
        if inside and (is_record and (is_closed or re.search(LIKE_A_REQUEST, inside))):
            record = "{" + inside.removesuffix(",") + "}" * is_closed
            whole[end - (not is_closed)] = _untyped_text(record)
        elif not (is_record or re.fullmatch(f"{_MEMBER}|{_PUNCTUATION}", first)):
            whole[start:end] = [whole[start] or first.removesuffix(","), *texts[start + 1 : end]]
    return pl.Series(whole[1:-1], dtype=pl.String)


def open_record_at(data: bytes, indent: int) -> int:
    """Finds where the last record begins, if it has not ended. Otherwise the length of `data`."""
    end = len(data)
    while end:
        start = data.rfind(b"\n", 0, end - 1) + 1
        line = data[start:end].removeprefix(BOM).rstrip()
        if line[: indent + 1].strip():
            is_open = line.strip().startswith(b"{") and not line.removesuffix(b",").endswith(b"}")
            return start if is_open else end
        end = start
    return 0
