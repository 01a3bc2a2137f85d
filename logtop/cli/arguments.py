"""From the text of options to `Options`."""

import codecs
import ipaddress
import re
import time
from collections.abc import Mapping
from dataclasses import replace
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from typing import Any

from aggregators.addresses import Network
from aggregators.conditions import Condition
from aggregators.fields import AMOUNTS, field_named
from aggregators.keys import as_key, valid_text
from aggregators.measures import MEASURES
from aggregators.moments import is_time_of_day, parse_when
from aggregators.selection import Selection
from aggregators.spans import IDLE, Span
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
        by=tuple(dict.fromkeys(filter(None, _list(",".join(given.get("by", ())))))),
        top=given.get("top"),
        sort=given.get("sort"),
        selection=_selection(given),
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
        if not field_named(name).is_dimension and (name not in AMOUNTS or name in (*options.by, *visitor)):
            raise UsageError(
                f"'{name}' is not a dimension.{' Use minute, hour, day or --since.' if name == 'time' else ''}"
            )
    return replace(options, hints=replace(hints, dimensions=options.named_fields))


def on_the_last_day(selection: Selection, given: Mapping[str, Any], log: Span) -> Selection:
    """As in the dashboard, a time of day in a log that is history is on its last day. Only reading tells which."""
    if log.last >= time.time() - IDLE:
        return selection.on(log.clock)
    since, until = (
        parse_when(given[name], log.last).start if is_time_of_day(given[name] or "") else typed
        for name, typed in (("since", selection.since), ("until", selection.until))
    )
    return replace(selection, since=since, until=until).on(log.clock)


def parse_size(option: str, text: str) -> int:
    if not (match := re.fullmatch(r"(\d+(?:\.\d+)?) ?([kmgt]?)(?:i?b)?", text.strip().lower())):
        raise UsageError(f"{option}: '{text}' is not a size. Write it as 512MiB or 2G.")
    return int(float(match[1]) * 1024 ** _SIZE_UNITS[match[2]])


def _list(text: str | None, separator: str = ",") -> tuple[str, ...]:
    return tuple(part.strip() for part in valid_text(text).split(separator)) if text else ()


def _selection(given: Mapping[str, Any]) -> Selection:
    now = int(time.time())
    try:
        conditions = tuple(condition for text in given.get("where", ()) for condition in Condition.parse_all(text))
        since, until = (parse_when(given[name], now).start if given.get(name) else None for name in ("since", "until"))
    except ValueError as mistake:
        raise UsageError(f"{mistake}.") from None
    if since and until and since.on_log_clock == until.on_log_clock and since.utc(0) > until.utc(0):
        raise UsageError("--since is later than --until, so nothing would be counted.")
    return Selection(conditions, since, until)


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
