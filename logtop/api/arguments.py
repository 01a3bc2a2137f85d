"""The options as a user gives them, in Python or on the command line. `parsing` checks them."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta, tzinfo
from io import IOBase
from ipaddress import IPv4Network, IPv6Network
from typing import Any, Literal, TypedDict

from logtop.engine.anonymizer import without_folders
from logtop.errors import UsageError
from logtop.formats.base import Format
from logtop.sources.locations import Location, locations_of

Path = str | os.PathLike[str]
#: One value of an option that can be repeated, or several.
Texts = str | Iterable[str]
#: A point in time, or a span back from now.
When = str | date | timedelta


class KeyOptions(TypedDict, total=False):
    """How keys are worked out and shown. These can be given to `open`, or with any one question."""

    tz: str | tzinfo | None
    log_tz: str | tzinfo | None
    visitor: Texts | None
    visit_gap: str | timedelta | None
    pageview: Texts | None
    define: Texts | Mapping[str, str] | None
    lookup: Texts | Mapping[str, str] | None
    site: Texts | None
    names: Texts | Mapping[str, Path] | None
    anonymize: bool
    lang: str | None
    geoip: Path | Iterable[Path] | None
    trust_proxy: Texts | None


class ReadOptions(KeyOptions, total=False):
    """How to read the logs."""

    source: Texts | Mapping[str, Path] | None
    run: Texts | Mapping[str, str] | None
    error_log: Path | Iterable[Path] | None
    store: Path | None
    retain: str | timedelta | None
    format: str | None
    field: Texts | Mapping[str, str] | None
    server_config: Path | None
    columns: Texts | None
    date_order: Literal["dmy", "mdy"] | None
    encoding: str | None


class Filters(KeyOptions, total=False):
    """Which requests a question is about."""

    where: Texts | None
    since: When | None
    until: When | None


class RowOptions(Filters, total=False):
    """Which requests to list, and which of their fields."""

    select: Texts | None


class ReportOptions(Filters, total=False):
    """Which tables to count, and where."""

    by: Texts | None
    per: str | None
    top: int | None
    sort: str | None
    measures: Texts | None
    having: Texts | None
    compare: bool
    engine: Literal["local", "spark"]
    master: str | None


class FunnelOptions(Filters, total=False):
    """What to split a funnel by, and where to count it."""

    by: str | None
    top: int | None
    engine: Literal["local", "spark"]
    master: str | None


@dataclass(frozen=True, kw_only=True)
class Arguments:
    """Every option that a dataset takes, named and spelled as on the command line."""

    paths: tuple[str, ...] = ()
    source: tuple[str, ...] = ()
    run: tuple[str, ...] = ()
    error_log: tuple[str, ...] = ()
    #: What the dashboard calls the input, if not by its path.
    alias: str | None = None
    store: str | None = None
    retain: str | None = None

    format: str | None = None
    field: tuple[str, ...] = ()
    server_config: str | None = None
    #: Each log that the web server's configuration names, with its format, if that has been read already.
    configured: tuple[tuple[str, Format], ...] | None = None
    columns: str | None = None
    date_order: str | None = None
    encoding: str = "utf-8"

    tz: str | None = None
    log_tz: str | None = None
    visitor: str | None = None
    visit_gap: str | None = None
    pageview: tuple[str, ...] = ()
    define: tuple[str, ...] = ()
    lookup: tuple[str, ...] = ()
    site: tuple[str, ...] = ()
    names: tuple[str, ...] = ()
    anonymize: bool = False
    lang: str | None = None
    geoip: tuple[str, ...] = ()
    trust_proxy: tuple[str, ...] = ()

    where: tuple[str, ...] = ()
    #: Filters may be `FIELD=@FILE`. A program may be passing on a stranger's filter, so only the command line sets it.
    reads_key_files: bool = False
    since: str | None = None
    until: str | None = None
    select: str | None = None
    by: tuple[str, ...] = ()
    per: str | None = None
    top: int | None = None
    sort: str | None = None
    measures: str | None = None
    having: tuple[str, ...] = ()
    step: tuple[str, ...] = ()
    compare: bool = False
    engine: str = "local"
    master: str | None = None

    alert: tuple[str, ...] = ()
    notify: tuple[str, ...] = ()
    exec: tuple[str, ...] = ()
    public_url: str | None = None
    view: tuple[str, ...] = ()
    labels: str | None = None
    tail: int | None = None
    keep: str | None = None
    memory: str = "512MiB"
    spill: str = "4GiB"

    @property
    def inputs(self) -> list[Location]:
        """The paths, named paths and commands to read. Raises UsageError."""
        return locations_of(self.paths, self.source, self.run)

    @property
    def files(self) -> list[str]:
        """Every path among them."""
        labels = (each.partition("=")[2] for each in self.names)
        return [
            *(each.path for each in self.inputs),
            *self.error_log,
            *self.geoip,
            *labels,
            *(each.partition(":")[2] for each in self.lookup),
            *filter(None, (self.store, self.server_config)),
        ]

    @property
    def name(self) -> str:
        """What the input is called, in brief."""
        first, *others = [each.title for each in self.inputs] or [self.store or ""]
        name = first + (f" +{len(others)}" if others else "")
        return without_folders(name, self.files) if self.anonymize else name

    def updated(self, options: Mapping[str, object], allowed: type) -> "Arguments":
        """Returns a copy with these Python values, spelled as text. `allowed` is the TypedDict that names them.

        None changes nothing, so that a caller who passes it on cannot turn off `anonymize`.
        """
        if unknown := next((name for name in options if name not in allowed.__annotations__), None):
            raise TypeError(f"unexpected keyword argument '{unknown}'. Pick from: {', '.join(allowed.__annotations__)}")
        return replace(self, **{name: _spelled(name, value) for name, value in options.items() if value is not None})


_CHOICES = {"date_order": ("dmy", "mdy"), "engine": ("local", "spark")}
#: The options whose one value is a list.
_SEPARATORS = {"columns": ",", "select": ",", "measures": ",", "visitor": "+"}


def _spelled(name: str, value: object) -> Any:
    default = getattr(Arguments, name)
    if isinstance(value, Mapping) and name not in ("field", "define", "lookup", "names", "source", "run"):
        raise TypeError(f"'{name}' takes no dictionary. Write it as on the command line.")
    if isinstance(default, bool):
        return bool(value)
    if name == "top":
        if not (count := str(value)).isdecimal():
            raise UsageError(f"--top: {value!r} is not a number of rows.")
        return int(count)
    if name in _CHOICES and value not in _CHOICES[name]:
        raise UsageError(f"--{name.replace('_', '-')}: {value!r} is not one of: {', '.join(_CHOICES[name])}")
    texts = paths_of(value) if name in ("store", "server_config", "geoip", "error_log") else _texts_of(value)
    if isinstance(default, tuple):
        return texts
    if len(texts) > 1 and name not in _SEPARATORS:
        raise UsageError(f"--{name.replace('_', '-')} takes one value, and is given {len(texts)}.")
    return _SEPARATORS.get(name, "").join(texts)


def paths_of(value: object) -> tuple[str, ...]:
    """Spells one path, or each of several. No shell has seen them, so `~` is expanded here."""
    if isinstance(value, Iterable) and not isinstance(value, str | bytes | IOBase):
        return tuple(path for each in value for path in paths_of(each))
    if not isinstance(value, str | bytes | os.PathLike):
        raise TypeError(f"expected a path, not {type(value).__name__}")
    return (os.path.expanduser(os.fsdecode(value)),)


def _texts_of(value: object) -> tuple[str, ...]:
    """Spells one Python value, or each of several, as the command line would take it."""
    if isinstance(value, Mapping):
        return tuple(f"{key}={text}" for key, inner in value.items() for text in _texts_of(inner))
    if isinstance(value, bytes | os.PathLike):
        return (os.fsdecode(value),)
    if isinstance(value, timedelta):
        return (f"{value.total_seconds():.0f}s",)
    if isinstance(value, date):
        return (value.isoformat(),)
    if isinstance(value, tzinfo) and value.utcoffset(None) is not None:  # a fixed offset, whatever it is called
        return (f"{datetime.now(value):%z}",)
    if isinstance(value, Iterable) and not isinstance(value, str | IPv4Network | IPv6Network):
        return tuple(text for each in value for text in _texts_of(each))
    return (str(value),)
