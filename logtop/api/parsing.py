"""Parses and checks the options that say how to read the logs."""

import codecs
import ipaddress
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import partial
from pathlib import Path

import polars as pl

from aggregators.columns.addresses import Network
from aggregators.columns.channels import bare_sites
from aggregators.columns.fields import FIELDS, field_named, with_sources
from aggregators.columns.keys import as_key, first_group, valid_text
from aggregators.columns.moments import parse_span
from aggregators.columns.per_key import Derivation
from aggregators.columns.urls import sites
from aggregators.columns.visits import DEFAULT_GAP
from aggregators.measures.catalog import MEASURES
from aggregators.query.conditions import BadCondition, regex_mistake
from logtop.api.arguments import Arguments
from logtop.api.lookups import lookup_in, read_pairs
from logtop.api.question import conditions_in, listed, with_question, with_steps
from logtop.client.key_files import with_their_keys
from logtop.engine.options import Options
from logtop.engine.rules import Rule
from logtop.engine.transforms import Transforms
from logtop.enrich.geo import installed_databases
from logtop.errors import UsageError
from logtop.formats.detection.detect import check_format
from logtop.formats.detection.sample import Hints
from logtop.formats.servers import configured_logs
from logtop.formats.values.names import ROLES
from logtop.formats.values.proxies import NAMED_PROXIES
from logtop.sources.listing import files_of
from logtop.sources.locations import SYSLOG
from logtop.sources.paths import STDIN, is_url, scheme_of
from logtop.sources.schemes import SCHEMES, check_schemes

_SIZE_UNITS = {"": 0, "k": 1, "m": 2, "g": 3, "t": 4}
_NAME_AND_FIELD = r" *([^\W\d_]\w*) *= *([^\W\d][\w.-]*) *"
_IN_A_STORE = ("manifest.sqlite", "requests")


def options_from(arguments: Arguments) -> Options:
    """Returns the options, checked as far as they can be before any line is read. Raises UsageError or InputError."""
    paths = [each.path for each in arguments.inputs if each.path]
    if arguments.notify and any(is_url(path) and scheme_of(path) not in (*SCHEMES, SYSLOG) for path in paths):
        raise UsageError("a URL stands where a log's path should. Give each URL a --notify of its own.")
    check_schemes([*paths, *arguments.error_log])
    if STDIN in paths and STDIN in arguments.error_log:
        raise UsageError("standard input is read once. Leave out --error-log -, since its error lines count anyway.")
    _refuse_stores(paths)
    if arguments.run and arguments.engine == "spark":
        raise UsageError("--engine spark reads files. Save the command's output in one.")
    if arguments.master and arguments.engine != "spark":
        raise UsageError("--master needs --engine spark.")
    for flag, texts in (("--field", arguments.field), ("--names", arguments.names)):
        keys = [text.partition("=")[0] for text in set(texts)]
        if twice := next((key for key in keys if keys.count(key) > 1), None):
            raise UsageError(f"{flag} {twice}= is given more than once, and takes one value.")
    hints = Hints(
        arguments.format and valid_text(arguments.format),
        listed(arguments.columns),
        tuple(map(_field, arguments.field)),
        arguments.date_order,
        _encoding(arguments.encoding),
    )
    check_format(hints.format)
    if not hints.format and not hints.columns:
        config = arguments.server_config
        hints = replace(hints, configured=arguments.configured or (configured_logs(config) if config else None))
    databases = arguments.geoip
    visitor = listed(arguments.visitor, "+")
    proxies = [text for texts in arguments.trust_proxy for text in listed(texts)]
    options = Options(
        select=tuple(dict.fromkeys(filter(None, listed(arguments.select)))),
        is_comparing=arguments.compare,
        definitions=_definitions(arguments.define, arguments.lookup),
        visit_gap=span_of("--visit-gap", arguments.visit_gap, "30m") or DEFAULT_GAP,
        sites=tuple(bare_sites(sites(pl.Series(listed(",".join(arguments.site)))))) if arguments.site else None,
        is_anonymous=arguments.anonymize,
        has_store=bool(arguments.store),
        language={"zh": "zh-CN", "zh-cn": "zh-CN", "pt": "pt-BR"}.get(
            (language := arguments.lang or "en").lower().replace("_", "-"), language
        ),
        metric_labels=tuple(filter(None, listed(arguments.labels))),
        rules=_rules(arguments.alert),
        transforms=Transforms(
            () if visitor == ("guid",) else visitor,
            zone_named(arguments.tz),
            tuple(network for text in proxies for network in _networks(text)) if proxies else None,
            tuple(each for text in arguments.pageview for each in conditions_in("--pageview", text)),
            logged_zone=zone_named(arguments.log_tz),
        ),
        hints=hints,
        geoip=databases or installed_databases(),
        is_geoip_found=not databases,
        labels=dict(map(_labels, arguments.names)),
    )
    options = with_question(options, arguments)
    options = _with_key_files(options) if arguments.reads_key_files else options
    if options.needs_visits(visitor):
        raise UsageError("--visitor cannot be a field of visits, since those are formed by visitor.")
    for condition in options.transforms.pageview:
        if "_is_view" in with_sources([condition.field], options.definitions):
            raise UsageError(f"--pageview cannot test '{condition.field}', since that follows from the page views.")
    named = tuple(name for name in options.named_fields if name not in options.definitions)
    by_address = bool(databases) and "province" not in options.labels
    return replace(options, hints=replace(hints, dimensions=named, places_by_address=by_address))


def span_of(option: str, text: str | None, example: str) -> int | None:
    """Returns the seconds in a span such as 15m, or None if the option was not given."""
    if not text:
        return None
    if not (seconds := parse_span(text)):
        raise UsageError(f"{option}: '{text}' is not a span. Write it as {example}.")
    return seconds


def parse_size(option: str, text: str) -> int:
    """Returns the bytes in a size such as 512MiB."""
    if not (match := re.fullmatch(r"(\d+(?:\.\d+)?) ?([kmgt]?)(?:i?b)?", text.strip().lower())):
        raise UsageError(f"{option}: '{text}' is not a size. Write it as 512MiB or 2G.")
    return int(float(match[1]) * 1024 ** _SIZE_UNITS[match[2]])


def _refuse_stores(paths: Iterable[str]) -> None:
    """A store's files would pass for logs, whether a path names it, lies in it or leads to it."""
    folders: set[str] = set()
    for path in (path for path in paths if path != STDIN and not is_url(path)):
        with suppress(OSError):  # reading it will say what is wrong
            folders.update(os.path.dirname(file) for file, _ in files_of(path, []))
    homes = {home for folder in map(Path, map(os.path.realpath, folders)) for home in (folder, *folder.parents)}
    if store := next(
        (home for home in sorted(homes) if all(os.path.exists(home / name) for name in _IN_A_STORE)), None
    ):
        raise UsageError(f"{store} is a store, and no log. Read it with --store, and keep it apart from the logs.")


def _with_key_files(options: Options) -> Options:
    try:
        if options.steps:
            options = with_steps(options, tuple(map(with_their_keys, options.steps)))
        return replace(
            options,
            selection=replace(options.selection, conditions=with_their_keys(options.selection.conditions)),
            rules=tuple(replace(rule, conditions=with_their_keys(rule.conditions)) for rule in options.rules),
            transforms=replace(options.transforms, pageview=with_their_keys(options.transforms.pageview)),
        )
    except BadCondition as mistake:
        raise UsageError(f"{mistake}.") from None


def _rules(texts: Iterable[str]) -> tuple[Rule, ...]:
    try:
        return tuple(dict.fromkeys(Rule.parse(valid_text(text)) for text in texts))
    except ValueError as mistake:
        raise UsageError(f"--alert: {mistake}.") from None


def _definitions(defines: Iterable[str], lookups: Iterable[str]) -> dict[str, Derivation]:
    """Either kind may build on any other, as long as none builds on itself."""
    definitions: dict[str, Derivation] = {}
    for option, (name, derivation) in (
        *(("--define", _definition(valid_text(text))) for text in defines),
        *(("--lookup", _lookup(text)) for text in lookups),
    ):
        if field_named(name).is_reserved or name in (*FIELDS, *MEASURES, *definitions, "visit", derivation.source):
            raise UsageError(f"{option}: the name '{name}' is taken. Choose another.")
        if name in with_sources([derivation.source], definitions):
            raise UsageError(f"{option}: '{name}' must be defined before it is used.")
        definitions[name] = derivation
    return definitions


def _definition(text: str) -> tuple[str, Derivation]:
    if not (match := re.fullmatch(f"(?s){_NAME_AND_FIELD}~(.+)", text)):
        raise UsageError(f"--define: '{text}' is not NAME=FIELD~REGEX, as in 'carrier=phone~^(\\d\\d\\d)'.")
    name, source, pattern = match.groups()
    if mistake := regex_mistake(pattern):
        raise UsageError(f"--define: {mistake}.")
    if not len(pl.Series([""]).str.extract_groups(pattern).struct.fields):
        raise UsageError(f"--define: '{pattern}' has no group. Put ( ) around the part that is the key.")
    return name, Derivation(source, partial(first_group, pattern), reads_anonymized=True)


def _lookup(text: str) -> tuple[str, Derivation]:
    if not (match := re.fullmatch(f"(?s){_NAME_AND_FIELD}:(.+)", text)):
        raise UsageError(f"--lookup: '{text}' is not NAME=FIELD:FILE, as in office=ip:ranges.csv.")
    name, source, path = match.groups()
    return name, Derivation(source, lookup_in(path, source))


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


def zone_named(name: str | None) -> tzinfo | None:
    """Returns the zone of --tz, or None if the option was not given."""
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


def _networks(text: str) -> tuple[Network, ...]:
    if text.lower() in NAMED_PROXIES:
        return NAMED_PROXIES[text.lower()]
    try:
        return (ipaddress.ip_network(text, strict=False),)
    except ValueError:
        raise UsageError(
            f"--trust-proxy: '{text}' is not a network, as in 10.0.0.0/8, or one of: {', '.join(NAMED_PROXIES)}"
        ) from None


def _labels(text: str) -> tuple[str, dict[str, str]]:
    dimension, _, path = text.partition("=")
    if not path:
        raise UsageError("--names takes DIMENSION=FILE, as in province=provinces.tsv.")
    return dimension, {as_key(dimension, key): label for _, key, label in read_pairs(path)}
