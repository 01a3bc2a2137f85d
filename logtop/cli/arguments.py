"""From the text of options to `Options`."""

import codecs
import ipaddress
import re
import time
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import partial
from typing import Any

import polars as pl

from aggregators.addresses import Network
from aggregators.channels import bare_sites
from aggregators.conditions import Condition, regex_mistake
from aggregators.fields import AMOUNTS, FIELDS, PARAMETER_PREFIX, field_named
from aggregators.having import Having
from aggregators.keys import as_key, first_group, valid_text
from aggregators.measures import MEASURES
from aggregators.moments import is_time_of_day, parse_span, parse_when
from aggregators.per_key import Derivation
from aggregators.selection import Selection
from aggregators.spans import IDLE, Span
from aggregators.urls import sites
from aggregators.visits import DEFAULT_GAP
from logtop.cli import output
from logtop.errors import InputError, UsageError
from logtop.ingest.enrich.geo import installed_databases
from logtop.ingest.formats.detection.detect import check_format
from logtop.ingest.formats.detection.sample import Hints
from logtop.ingest.formats.servers import configured_logs
from logtop.ingest.formats.splitting.cells import SEPARATORS, cells_of
from logtop.ingest.formats.values.names import ROLES
from logtop.ingest.sources.paths import unreadable
from logtop.planning.lens import Lens
from logtop.planning.options import Options

_SIZE_UNITS = {"": 0, "k": 1, "m": 2, "g": 3, "t": 4}


def options_from(given: Mapping[str, Any]) -> Options:
    output.is_anonymous = bool(given.get("anonymize"))
    if given.get("sort") not in (None, "key", *MEASURES):
        raise UsageError(f"cannot sort by '{given['sort']}'. Pick from: key, {', '.join(MEASURES)}")
    measures = tuple(dict.fromkeys(filter(None, _list(given.get("measures")))))
    if unknown := next((name for name in measures if name not in MEASURES), None):
        raise UsageError(f"unknown measure '{unknown}'. Pick from: {', '.join(MEASURES)}")
    hints = Hints(
        given["format"] and valid_text(given["format"]),
        _list(given["columns"]),
        tuple(map(_field, given["field"])),
        given["date_order"],
        _encoding(given["encoding"]),
    )
    check_format(hints.format)
    if not hints.format and not hints.columns:
        named = given.get("server_config")
        hints = replace(hints, configured=given.get("configured") or (configured_logs(named) if named else None))
    databases = tuple(given.get("geoip", ()))
    visitor = _list(given.get("visitor"), "+")
    proxies = [text for texts in given.get("trust_proxy", ()) for text in _list(texts)]
    options = Options(
        by=tuple(dict.fromkeys(map(_table, filter(None, _list(",".join(given.get("by", ()))))))),
        per=_per(given.get("per")),
        having=_having(given.get("having", ())),
        select=tuple(dict.fromkeys(filter(None, _list(given.get("select"))))),
        is_comparing=bool(given.get("compare")),
        definitions=(definitions := _definitions(given.get("define", ()))),
        visit_gap=span_of("--visit-gap", given.get("visit_gap"), "30m") or DEFAULT_GAP,
        sites=tuple(bare_sites(sites(pl.Series(_list(",".join(given["site"])))))) if given.get("site") else None,
        is_anonymous=bool(given.get("anonymize")),
        language={"zh": "zh-CN", "zh-cn": "zh-CN", "pt": "pt-BR"}.get(
            (language := given.get("lang") or "en").lower().replace("_", "-"), language
        ),
        top=given.get("top"),
        sort=given.get("sort"),
        selection=_selection(given, definitions),
        measures=measures,
        lens=Lens(
            () if visitor == ("guid",) else visitor,
            _zone(given["tz"]),
            tuple(_network(text) for text in proxies if text.lower() != "none") if proxies else None,
        ),
        hints=hints,
        geoip=databases or installed_databases(),
        is_geoip_found=not databases,
        labels=dict(map(_labels, given.get("names", ()))),
    )
    for name in options.named_fields:
        if not field_named(name).is_dimension and (name not in AMOUNTS or name in options.dimensions):
            raise UsageError(
                f"'{name}' is not a dimension.{' Use minute, hour, day or --since.' if name == 'time' else ''}"
            )
        if name.startswith(("_", "@")) or name == PARAMETER_PREFIX:
            raise UsageError(f"unknown field '{name}'.")
    if options.needs_visits(visitor):
        raise UsageError("--visitor cannot be a field of visits, since those are formed by visitor.")
    named = tuple(name for name in options.named_fields if name not in definitions)
    by_address = bool(databases) and "province" not in options.labels
    return replace(options, hints=replace(hints, dimensions=named, places_by_address=by_address))


def on_the_last_day(selection: Selection, given: Mapping[str, Any], log: Span) -> Selection:
    """As in the dashboard, a time of day in a log that is history is on its last day. Only reading tells which."""
    if log.last >= time.time() - IDLE:
        return selection.on(log.clock)
    since, until = (
        parse_when(given[name], log.last).start if is_time_of_day(given[name] or "") else typed
        for name, typed in (("since", selection.since), ("until", selection.until))
    )
    return replace(selection, since=since, until=until).on(log.clock)


def span_of(option: str, text: str | None, example: str) -> int | None:
    """In seconds; None if the option was not given."""
    if not text:
        return None
    if not (seconds := parse_span(text)):
        raise UsageError(f"{option}: '{text}' is not a span. Write it as {example}.")
    return seconds


def parse_size(option: str, text: str) -> int:
    if not (match := re.fullmatch(r"(\d+(?:\.\d+)?) ?([kmgt]?)(?:i?b)?", text.strip().lower())):
        raise UsageError(f"{option}: '{text}' is not a size. Write it as 512MiB or 2G.")
    return int(float(match[1]) * 1024 ** _SIZE_UNITS[match[2]])


def _list(text: str | None, separator: str = ",") -> tuple[str, ...]:
    return tuple(part.strip() for part in valid_text(text).split(separator)) if text else ()


def _selection(given: Mapping[str, Any], defined: Collection[str]) -> Selection:
    now = int(time.time())
    try:
        conditions = tuple(
            condition for text in given.get("where", ()) for condition in Condition.parse_all(text, defined)
        )
        since, until = (parse_when(given[name], now).start if given.get(name) else None for name in ("since", "until"))
    except ValueError as mistake:
        raise UsageError(f"{mistake}.") from None
    if since and until and since.on_log_clock == until.on_log_clock and since.utc(0) > until.utc(0):
        raise UsageError("--since is later than --until, so nothing would be counted.")
    if given.get("compare") and not since:
        raise UsageError("--compare needs --since: it counts the equal span just before that.")
    return Selection(conditions, since, until)


def _table(text: str) -> str:
    if not all(parts := _list(text, "+")) or len(set(parts)) < len(parts):
        raise UsageError(f"--by: '{text}' is not a pair of different dimensions, as in route+status.")
    return "+".join(parts)


def _per(text: str | None) -> str | None:
    if text and re.search("[+,]", text):
        raise UsageError("--per takes one dimension. Put any others in --by, as in --by country+page.")
    return text.strip() if text else None


def _having(texts: Iterable[str]) -> tuple[Having, ...]:
    try:
        return tuple(test for text in texts for test in Having.parse_all(valid_text(text)))
    except ValueError as mistake:
        raise UsageError(f"--having: {mistake}.") from None


def _definitions(texts: Iterable[str]) -> dict[str, Derivation]:
    definitions: dict[str, Derivation] = {}
    for text in map(valid_text, texts):
        if not (match := re.fullmatch(r"(?s) *([^\W\d_]\w*) *= *([^\W\d][\w.-]*) *~(.+)", text)):
            raise UsageError(f"--define: '{text}' is not NAME=FIELD~REGEX, as in 'carrier=phone~^(\\d\\d\\d)'.")
        name, source, pattern = match.groups()
        if field_named(name).is_reserved or name in (*FIELDS, *MEASURES, *definitions, "visit", source):
            raise UsageError(f"--define: the name '{name}' is taken. Choose another.")
        if name in (earlier.source for earlier in definitions.values()):
            raise UsageError(f"--define: '{name}' must be defined before it is used.")
        if mistake := regex_mistake(pattern):
            raise UsageError(f"--define: {mistake}.")
        if not len(pl.Series([""]).str.extract_groups(pattern).struct.fields):
            raise UsageError(f"--define: '{pattern}' has no group. Put ( ) around the part that is the key.")
        definitions[name] = Derivation(source, partial(first_group, pattern), reads_disguise=True)
    return definitions


def _field(text: str) -> tuple[str, str]:
    role, _, name = valid_text(text).partition("=")
    if not name or role not in ("page", *ROLES):
        raise UsageError(f"--field takes ROLE=NAME, where ROLE is one of: page, {', '.join(ROLES)}")
    return role, name


def _encoding(name: str) -> str:
    try:
        b"\n\n\n\n".decode(name, "backslashreplace")
    except (LookupError, UnicodeError):
        raise UsageError(f"unknown encoding '{name}'. Try gbk, utf-16 or latin-1.") from None
    return codecs.lookup(name).name


def _zone(name: str | None) -> tzinfo | None:
    if not name:
        return None
    if name.upper() in ("UTC", "Z"):
        return UTC
    if match := re.fullmatch(r"(?:UTC)?([+-])([01]?\d):?([0-5]\d)?", name):
        return timezone(int(f"{match[1]}1") * timedelta(hours=int(match[2]), minutes=int(match[3] or 0)))
    import zoneinfo

    try:
        return zoneinfo.ZoneInfo(name)
    except (zoneinfo.ZoneInfoNotFoundError, ValueError, OSError):
        here = datetime.now().astimezone().strftime("%z")
        raise UsageError(f"unknown time zone '{name}'. Write it as Asia/Shanghai, UTC or {here}.") from None


def _network(text: str) -> Network:
    try:
        return ipaddress.ip_network(text, strict=False)
    except ValueError:
        raise UsageError(
            f"--trust-proxy: '{text}' is not an address or a network, as in 10.0.0.0/8, or none."
        ) from None


def _labels(text: str) -> tuple[str, dict[str, str]]:
    dimension, _, path = text.partition("=")
    if not path:
        raise UsageError("--names takes DIMENSION=FILE, as in province=provinces.tsv.")
    try:
        with open(path, encoding="utf-8-sig") as file:
            lines = [line for line in file.read().splitlines() if line.strip()]
    except OSError as error:
        raise unreadable(path, error) from None
    except UnicodeError:
        raise InputError(f"{path}: it is not UTF-8. Save the labels as UTF-8.") from None
    separator = max((*SEPARATORS, " "), key=lambda mark: sum(mark in line for line in lines))
    rows = (cells_of(line, separator) if separator != " " else line.split(None, 1) for line in lines)
    labels = {as_key(dimension, row[0].strip()): row[1].strip() for row in rows if len(row) > 1 and row[1].strip()}
    if lines and not labels:
        raise InputError(f"{path}: no line is a key, a tab and a label.")
    return dimension, labels
