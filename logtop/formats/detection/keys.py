"""Detects JSON logs, and gives their keys roles."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, timedelta, timezone, tzinfo
from functools import lru_cache
from statistics import median

import polars as pl

from aggregators.columns.fields import AMOUNTS, DIMENSIONS
from aggregators.columns.timestamps import read_stamp
from logtop.formats.detection.sample import Detected, Hints, Sample
from logtop.formats.inference.column import ENOUGH, SampledColumn, ValueKind
from logtop.formats.inference.roles import give_roles
from logtop.formats.objects import MESSAGE_KEYS, Path, have_other_keys, leaves, records_in
from logtop.formats.splitting.jsonlines import TIME_IN_PREFIX, JsonFormat
from logtop.formats.splitting.records import is_about_requests
from logtop.formats.values.names import dimension_name, provided_by, role_of, roles_in, stand_ins

_MOST_KEYS = 300
_KEY = re.compile(r'"([^"\\]{1,80})" ?:')


@dataclass(frozen=True)
class _Dialect:
    """What one server's keys mean, where neither their names nor their values tell."""

    name: str
    #: The keys that mark it.
    markers: tuple[str, ...]
    known: tuple[tuple[str, str], ...] = ()
    #: Keys that it leaves out when they are empty, so that a sample may lack them.
    optional: tuple[str, ...] = ()
    zone: tzinfo | None = None


_DIALECTS = (
    _Dialect("kong", ("latencies.kong",), (("duration_ms", "latencies.request"),)),
    _Dialect("apisix", ("route_id", "latency", "start_time"), (("duration_ms", "latency"),)),
    _Dialect(
        "caddy",
        ("request.uri", "status"),
        optional=tuple(f"request.headers.{name}" for name in ("User-Agent", "Referer", "X-Forwarded-For")),
        zone=UTC,
    ),
    _Dialect(
        "traefik-json", ("RequestPath",), (("duration_ns", "Duration"),), ("request_User-Agent", "request_Referer")
    ),
    _Dialect(
        "google-cloud",
        ("httpRequest.requestUrl",),
        (("duration_s", "httpRequest.latency"),),
        tuple(f"httpRequest.{name}" for name in ("referer", "userAgent", "responseSize", "status", "remoteIp")),
    ),
    _Dialect("cloudflare", ("EdgeResponseStatus",), (("duration_ms", "EdgeTimeToFirstByteMs"),)),
    _Dialect("cloudfront-json", ("cs-uri-stem", "x-edge-location"), (("duration_s", "time-taken"),), zone=UTC),
    _Dialect("envoy-json", ("response_flags",), (("duration_ms", "duration"),)),
    _Dialect(
        "pino-http",
        ("req.url", "res.statusCode", "responseTime"),
        (("duration_ms", "responseTime"),),
        tuple(f"req.headers.{name}" for name in ("user-agent", "referer", "x-forwarded-for")),
    ),
    _Dialect("tomcat-json", ("host", "request", "statusCode", "user"), (("ip", "host"),)),
)
_ANY_OTHER = _Dialect(
    "json", (), (), ("referer", "referrer", "http_referer", "user_agent", "http_user_agent", "status", "bytes")
)


def detect_json(sample: Sample) -> Detected | None:
    """Recognises lines of JSON objects that describe requests."""
    if b'{"' not in sample.text and b'{ "' not in sample.text:
        return None
    format = json_format(sample.lines, sample.hints)
    return Detected(format) if format and sample.accepted_by(format) else None


def keyed_columns(lines: Sequence[str]) -> dict[Path, SampledColumn]:
    """Collects the values of each key, from the objects that are likeliest to be requests.

    The other objects are the application's own messages, which may have the same keys by chance.
    """
    records = [dict(leaves(record)) for record in records_in(lines) if record]
    named_roles = (roles_in(map(".".join, record)) for record in records)
    is_whole = ["status" in roles and bool(roles & {"url", "request"}) for roles in named_roles]
    if any(is_whole):
        is_quiet = (not any((key,) in record for key in MESSAGE_KEYS) for record in records)
        records = [record for record, whole, quiet in zip(records, is_whole, is_quiet, strict=True) if whole or quiet]
    cells: dict[Path, dict[int, str]] = {}
    for number, record in enumerate(records):
        for path, text in record.items():
            if path in cells or len(cells) < _MOST_KEYS:
                cells.setdefault(path, {})[number] = text
    # A key may be an object in some lines, and null or text in others. It is read as what it mostly is.
    for key in sorted(cells.keys() & {path[:depth] for path in cells for depth in range(1, len(path))}, reverse=True):
        within = [path for path in cells if path[: len(key)] == key != path]
        is_text = sum(map(bool, cells[key].values())) > max(len(cells[path]) for path in within)
        for path in within if is_text else [key]:
            del cells[path]
    return {path: SampledColumn(texts, ".".join(path), name=".".join(path)) for path, texts in cells.items()}


def json_format(lines: Sequence[str], hints: Hints) -> JsonFormat | None:
    """Makes a format from some lines, or gives None unless they are JSON objects about requests."""
    by_path = keyed_columns(lines)
    paths = {column.name: path for path, column in by_path.items()}
    columns = {column.name: column for column in by_path.values()}
    if not (seen := set(columns)):
        return None
    dialect = next((dialect for dialect in _DIALECTS if seen.issuperset(dialect.markers)), _ANY_OTHER)
    known = dialect.known + (_caddy_duration(columns.get("duration")) if dialect.name == "caddy" else ())
    rare = [name for name in hints.own_dimensions if name not in (*DIMENSIONS, *AMOUNTS, *map(dimension_name, seen))]
    named = [name for _, name in (*known, *hints.fields)]
    for name in (*dialect.optional, *rare, *MESSAGE_KEYS[:2], "request_time", *named):
        path = tuple(name.split("."))
        is_free = not any(other[: len(path)] == path or path[: len(other)] == other for other in paths.values())
        if is_free and name not in map(dimension_name, seen) and name not in seen:
            paths[name], columns[name] = path, SampledColumn({}, name, name=name)
    assignment = give_roles(list(columns.values()), hints.fields, known, is_a_line=False)
    binding = assignment.binding()
    in_sample = tuple((target, names) for target, names in binding if names[0] in seen or stand_ins(seen & {*names}))
    has = {target for target, _ in in_sample}
    is_url_named = any(role_of(names[0]) for target, names in in_sample if target in ("url", "request")) or hints.fields
    if not is_about_requests(in_sample) or not (is_url_named or len(has & {"ip", "time", "status", "method"}) > 1):
        return None
    is_a_message = seen.intersection(MESSAGE_KEYS) and not has & {"request", "ip", "status", "method", "agent"}
    if is_a_message and not hints.fields and (not (url := assignment["url"]) or len(url.filled) < ENOUGH):
        return None  # a program that starts up names a file or two
    if "time" not in has and any(re.match(r"\d{4}", line) for line in lines):
        binding, has = (*binding, ("time", (TIME_IN_PREFIX,))), has | {"time"}
    return JsonFormat(
        name=dialect.name,
        binding=binding,
        paths=tuple(paths.items()),
        provides=provided_by(has),
        zone=_caddy_zone(assignment["time"], columns, lines) if dialect.name == "caddy" else dialect.zone,
        proof=("status",) if "status" in has else ("ip", "method") if "method" in has else ("ip",),
        examples=tuple(lines),
        explanation=assignment.explanation(),
    )


def _caddy_duration(column: SampledColumn | None) -> tuple[tuple[str, str], ...]:
    """Tells the unit of Caddy's durations: seconds with a fraction, whole milliseconds or nanoseconds, or text."""
    if not column or column.kind is not ValueKind.INTEGER:
        return (("duration_s", "duration"),)
    is_nano = median([number for number in column.numbers.values() if number] or [0]) >= 20_000
    return (("duration_ns" if is_nano else "duration_ms", "duration"),)


def _caddy_zone(time: SampledColumn | None, columns: dict[str, SampledColumn], lines: Sequence[str]) -> tzinfo:
    """Tells the zone of Caddy's times from the responses' Date headers. With time_local, they do not name it."""
    if "resp_headers.Date" not in columns:
        return UTC
    offsets = []
    for line, record in zip(lines, records_in(lines), strict=True):
        values = {".".join(path): text for path, text in leaves(record)}
        texts = values.get(time.name, "") if time else line.partition("\t")[0], values.get("resp_headers.Date", "")
        logged, sent = (read_stamp(text, "dmy") for text in texts)
        if logged and sent and logged.offset is None:
            offsets.append(round((logged.reading - sent.reading) / 900) * 900)
    offset = max(set(offsets), key=offsets.count, default=0)
    is_believable = abs(offset) <= 14 * 3600 and 2 * offsets.count(offset) > len(offsets)
    return timezone(timedelta(seconds=offset)) if is_believable else UTC


def lines_with_new_keys(
    format: JsonFormat, hints: Hints, some: pl.Series, every_line: Callable[[], pl.Series]
) -> list[str]:
    """Picks a few lines of a later block that have keys which the format does not know yet. `some` is a sample."""
    known = _keys_in(format.examples)
    if len(known) >= 2 * _MOST_KEYS:
        return []
    fresh = _with_other_keys(some, known)
    # A key that was asked for may be too rare for the sample. It ends as its dimension's name does.
    for name in hints.own_dimensions:
        if name not in (*format.provides, *DIMENSIONS, *AMOUNTS) and (word := name.rpartition("_")[2]).isalnum():
            fresh += every_line().filter(every_line().str.contains(f'(?i){word}\\\\?" ?:'))[:3].to_list()
    if hints.wants_rare_keys and known:
        fresh += _with_other_keys(every_line(), known)  # that costs too much to be done for a mere report
    return fresh[:: len(fresh) // 60 + 1] + fresh[-3:]


@lru_cache(maxsize=16)
def _keys_in(lines: tuple[str, ...]) -> frozenset[str]:
    return frozenset(_KEY.findall("\n".join(lines)))


def _with_other_keys(lines: pl.Series, known: frozenset[str]) -> list[str]:
    """Picks one line for each list of keys in which some key is not known."""
    odd = lines.filter(have_other_keys(lines, known))
    kinds = odd.filter(odd.str.extract_all(_KEY.pattern).list.join("").is_first_distinct())[:200] if len(odd) else odd
    return [line for line in kinds if not known.issuperset(_KEY.findall(line))]
