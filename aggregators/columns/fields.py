"""Every field that a request may have. The parsers, the filters, the reports and the dashboard all read this."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from enum import Enum, auto
from functools import lru_cache, partial

import numpy as np
import polars as pl

from aggregators.columns import urls
from aggregators.columns.addresses import OCTET, ipv6_network
from aggregators.columns.arrays import LOW_HALF, Ints, Mask, as_uint32, constant, distinct, run_starts
from aggregators.columns.calendars import spelled
from aggregators.columns.channels import channels
from aggregators.columns.credentials import SECRET_NAME
from aggregators.columns.dictionaries import KEYS_PREFIX
from aggregators.columns.dictionary import UNKNOWN
from aggregators.columns.lazy_columns import LazyColumns
from aggregators.columns.page_kinds import page_kinds
from aggregators.columns.pairs import parts_of
from aggregators.columns.per_key import Derivation
from aggregators.columns.series import as_flags
from aggregators.columns.visit_table import ENTRY, EXIT, FIRST, split_attribute

NO_TIME, NO_DURATION = 0, -1
#: The field that says where in its second a request's time is.
MILLISECOND = "_millisecond"
#: The values of `outcome`.
OTHER, CLIENT_ERROR, SERVER_ERROR = range(3)
#: `@START/STEP` is the field that numbers a chart's buckets.
BUCKET_PREFIX, _MOST_BUCKETS = "@", 10_000
#: `query.NAME` is one parameter of the query string.
PARAMETER_PREFIX = "query."
#: The pages before and after a page view, with their titles. They are found by ROW, a number that each request has
#: only where they are needed.
NEIGHBOURS, ROW = {"next_page": "Next pages", "previous_page": "Previous pages"}, "_row"
#: The number of a request's visit, and that of its visitor's first. `_visit` is the former, for page views alone.
ANY_VISIT, FIRST_VISIT = "_any_visit", "_first_visit"
#: In a store, the id of the other store that a request was merged from.
MERGED_FROM = "_merged_from"
#: The second and later numbers in a row of an earlier job's output.
MORE_COUNTS = tuple(f"count_{number}" for number in range(2, 9))


class Kind(Enum):
    """What the values of a field are. The last three are numbers; all others are keys, which make a table."""

    TEXT = auto()
    #: Holds no comma and no space, so in a filter a comma makes a list.
    WORD = auto()
    URL = auto()
    #: May be several values, as for the upstreams that one request was tried on.
    LIST = auto()
    #: true or false.
    FLAG = auto()
    #: A minute, an hour or a day.
    PERIOD = auto()
    #: Says who made a request. Its values are keys, but it makes no table.
    IDENTITY = auto()
    #: A number that a filter can compare.
    AMOUNT = auto()
    #: A number for logtop's own use.
    NUMBER = auto()
    #: A number for logtop's own use that is 0 or 1, and nearly always 0.
    MARK = auto()


@dataclass(frozen=True)
class Field:
    """Describes one thing that is known about a request, and how to derive it if the log lacks it."""

    name: str
    kind: Kind
    title: str = ""
    #: The field that it is derived from, unless the log has it.
    source: str | None = None
    #: Other fields that it requires, and others that it reads if the log has them.
    needs: tuple[str, ...] = ()
    uses: tuple[str, ...] = ()
    #: It is derived from each distinct key of the source, or from whole rows. With neither, it needs outside data.
    from_keys: Callable[[pl.Series], pl.Series] | None = None
    from_rows: Callable[[LazyColumns], Ints] | None = None
    #: Its value in a log that lacks it.
    missing: int = UNKNOWN
    #: Its length, if it is a minute, an hour or a day.
    seconds: int = 0
    #: Its keys are other times, such as weeks or weekdays.
    is_calendar: bool = False
    #: logtop fills it in, whatever the log has under this name.
    is_builtin: bool = False
    #: What the table of visits must keep for it, such as `entry.page`.
    attribute: str = ""

    @property
    def holds_keys(self) -> bool:
        """Whether its column holds the ids of keys, and not numbers."""
        return self.kind not in (Kind.AMOUNT, Kind.NUMBER, Kind.MARK)

    @property
    def is_dimension(self) -> bool:
        """Whether a table can be grouped by it."""
        return self.holds_keys and self.kind is not Kind.IDENTITY

    @property
    def is_time(self) -> bool:
        """Whether its keys are times, so that its table shows all rows, in order of key."""
        return bool(self.seconds) or self.is_calendar

    @property
    def is_reserved(self) -> bool:
        """Whether logtop keeps this name for itself, so that a log's own field of this name is renamed."""
        return self.is_builtin or bool(self.seconds) or not self.is_dimension

    @property
    def is_secret(self) -> bool:
        """Whether its name suggests a credential. Such a field is kept only when an option names it."""
        return bool(re.fullmatch(SECRET_NAME, re.sub(r"\W", "_", self.name[:200])))


def _networks(addresses: pl.Series) -> pl.Series:
    networks = addresses.str.extract(rf"^((?:{OCTET}\.){{3}}){OCTET}$") + "0/24"
    if len(places := addresses.str.contains(":", literal=True).arg_true()):
        networks = networks.scatter(places, pl.Series(map(ipv6_network, addresses.gather(places)), dtype=pl.String))
    return networks


def _minutes(rows: LazyColumns) -> Ints:
    starts = np.flatnonzero(run_starts(rows["time"]) | run_starts(rows["clock"]))
    time = rows["time"][starts].astype(np.int64)
    minutes = np.where(time == NO_TIME, -1, (time + rows["clock"][starts]) // 60)
    starts, minutes = starts[is_first := run_starts(minutes)], minutes[is_first]
    known = distinct(minutes)
    keys = pl.Series(np.datetime_as_string(known.astype("datetime64[m]")).tolist(), dtype=pl.String)
    ids = np.where(known == -1, UNKNOWN, rows.dictionaries.dictionary("minute").encode(keys))
    return np.repeat(ids[np.searchsorted(known, minutes)], np.diff(starts, append=rows.height))


def _buckets(start: int, step: int, rows: LazyColumns) -> Ints:
    time = rows["time"]
    numbers = (as_uint32(time) - np.uint32(start & LOW_HALF)) // np.uint32(min(step, LOW_HALF)) + np.uint32(1)
    numbers *= (time >= max(start, NO_TIME + 1)) & (numbers < _MOST_BUCKETS)
    return numbers


def _outcomes(rows: LazyColumns) -> Ints:
    def of_statuses(statuses: pl.Series) -> Ints:
        hundreds = (statuses.cast(pl.Int32, strict=False) // 100).fill_null(0).to_numpy()
        return np.select([hundreds == 4, hundreds == 5], [CLIENT_ERROR, SERVER_ERROR], OTHER)

    return rows.dictionaries.per_key("status", "outcome", of_statuses)(rows["status"])


def _is_view(rows: LazyColumns) -> Ints:
    is_view = rows.has_key("page_kind", "page")
    if "is_via_proxies" in rows.names:  # a balancer's probe is forwarded for nobody, and may name no agent
        is_view &= (rows["is_via_proxies"] == 0) | (rows.raw("forwarded") != UNKNOWN) | (rows.raw("agent") != UNKNOWN)
    # A request whose method or status is unknown can still be a page view.
    for name, pattern in {"static": "false", "method": "GET", "status": "2..|304", "bot": "false"}.items():
        fits = rows.dictionaries.per_key(name, "is a view", partial(_matches_or_is_unknown, pattern))
        is_view &= fits(rows.plain(name)) != 0
    return np.asarray(is_view).view(np.int8)


def _matches_or_is_unknown(pattern: str, keys: pl.Series) -> Ints:
    return as_flags(keys.str.contains(f"(?i)^(?:{pattern})$"), if_null=True)


def _pageviews(rows: LazyColumns) -> Ints:
    return rows.dictionaries.dictionary("pageview").ids_of(("false", "true"))[rows["_is_view"]]


def may_be_in_a_visit(rows: LazyColumns) -> Mask:
    """Marks the page views that have both a visitor and a time."""
    marks: Mask = (rows["_is_view"] != 0) & (rows["visitor"] != UNKNOWN) & (rows["time"] != NO_TIME)
    return marks


def _any_visits(rows: LazyColumns) -> Ints:
    visits = rows.dictionaries.visits
    return visits.numbers_of(rows["visitor"], rows["time"], rows[MILLISECOND]) if visits else constant(0, rows.height)


def _first_visits(rows: LazyColumns) -> Ints:
    visits = rows.dictionaries.visits
    return visits.first_numbers(rows["visitor"]) if visits else constant(0, rows.height)


def _of_visit(name: str, numbers: str, rows: LazyColumns) -> Ints:
    values = visits.at(name, rows[numbers]) if (visits := rows.dictionaries.visits) else rows[numbers]
    return rows.dictionaries.dictionary(name).ids_of((None, "false", "true"))[values] if name == "returning" else values


def _neighbours(name: str, rows: LazyColumns) -> Ints:
    paths = visits.paths if (visits := rows.dictionaries.visits) else None
    return paths.neighbours(name, rows[ROW]) if paths else constant(UNKNOWN, rows.height)


def _amounts_as_keys(name: str, rows: LazyColumns) -> Ints:
    amounts, missing = pl.Series(np.ascontiguousarray(rows[name], np.int64)), FIELDS[name].missing
    known = amounts.set(amounts == missing, None) if missing else amounts
    return rows.dictionaries.dictionary(name).encode(known.cast(pl.String))


def _external_sites(rows: LazyColumns) -> Ints:
    return np.where(rows.has_key("channel", "internal"), UNKNOWN, rows.plain("referrer_site"))


def _if_not_found(name: str, rows: LazyColumns) -> Ints:
    return np.where(rows["status"] == rows.dictionaries.id_of("status", "404"), rows.plain(name), UNKNOWN)


def _visit_field(name: str, kind: Kind, title: str, attribute: str = "") -> Field:
    """Only page views have it."""
    from_rows = partial(_of_visit, attribute or name, "_visit")
    return Field(name, kind, title, "_visit", from_rows=from_rows, attribute=attribute)


def _attribute(which: str, of: Field) -> Field:
    """Every request of a visit, or of a visitor, has it."""
    attribute, numbers = (f"{ENTRY}.{of.name}", FIRST_VISIT) if which == FIRST else (f"{which}.{of.name}", ANY_VISIT)
    return Field(
        f"{which}.{of.name}",
        Kind.WORD if of.is_time or not of.holds_keys else of.kind,
        f"{which.capitalize()} {of.title.lower() if '_' in of.name and of.title != of.name else of.name}",
        numbers,
        needs=(of.name,),
        from_rows=partial(_of_visit, attribute, numbers),
        is_calendar=of.is_time,
        attribute=attribute,
    )


def _calendar(name: str, title: str, source: str, keys: Callable[[pl.Series], pl.Series]) -> Field:
    return Field(name, Kind.WORD, title, source, from_keys=keys, is_calendar=True)


_ALL = (
    Field("page", Kind.URL, "Pages", is_builtin=True),
    Field("route", Kind.URL, "Routes", "page", from_keys=urls.routes),
    Field("section", Kind.URL, "Sections", "page", from_keys=urls.sections),
    Field("query", Kind.TEXT, "Queries", "page"),
    Field("ip", Kind.WORD, "IPs", "forwarded"),
    Field("network", Kind.WORD, "Networks", "ip", from_keys=_networks),
    Field("status", Kind.WORD, "Status"),
    Field(
        "status_class",
        Kind.WORD,
        "Status classes",
        "status",
        from_keys=lambda codes: codes.str.extract("^([1-9])..$") + "xx",
    ),
    Field("method", Kind.WORD, "Methods"),
    Field("host", Kind.WORD, "Hosts"),
    Field("referrer", Kind.URL, "Referrers"),
    Field("referrer_site", Kind.WORD, "Referring sites", "referrer", from_keys=urls.sites),
    Field("channel", Kind.WORD, "Channels", "referrer", uses=("host", "query"), from_rows=channels),
    Field(
        "external_site", Kind.WORD, "Referring sites", "referrer_site", needs=("channel",), from_rows=_external_sites
    ),
    Field("search_term", Kind.TEXT, "Search terms", "referrer"),
    Field("agent", Kind.TEXT, "Agents"),
    Field("browser", Kind.TEXT, "Browsers", "agent"),
    Field("os", Kind.TEXT, "Systems", "agent"),
    Field("device", Kind.WORD, "Devices", "agent"),
    Field("bot", Kind.FLAG, "Bots", "agent"),
    Field("crawler", Kind.TEXT, "Crawlers", "agent"),
    Field("crawler_kind", Kind.WORD, "Kinds of crawler", "agent"),
    Field("static", Kind.FLAG, "Static files", "page", from_keys=urls.are_static),
    Field(
        "page_kind", Kind.WORD, "Kinds of page", "page", uses=("status", "query"), from_rows=page_kinds, is_builtin=True
    ),
    Field("pageview", Kind.FLAG, "Page views", "_is_view", from_rows=_pageviews),
    _visit_field("entry_page", Kind.URL, "Entry pages", f"{ENTRY}.page"),
    _visit_field("exit_page", Kind.URL, "Exit pages", f"{EXIT}.page"),
    *(
        Field(name, Kind.URL, title, "_visit", from_rows=partial(_neighbours, name))
        for name, title in NEIGHBOURS.items()
    ),
    _visit_field("returning", Kind.WORD, "Returning"),
    Field("country", Kind.WORD, "Countries", "ip"),
    Field("province", Kind.TEXT, "Provinces", "ip"),
    Field("city", Kind.TEXT, "Cities", "ip"),
    Field("asn", Kind.TEXT, "Providers", "ip"),
    Field("minute", Kind.PERIOD, "Minutes", "time", from_rows=_minutes, seconds=60),
    Field("hour", Kind.PERIOD, "Hours", "minute", from_keys=lambda minutes: minutes.str.head(13), seconds=3600),
    Field("day", Kind.PERIOD, "Days", "minute", from_keys=lambda minutes: minutes.str.head(10), seconds=86_400),
    _calendar("week", "Weeks", "day", partial(spelled, "%G-W%V")),
    _calendar("month", "Months", "day", partial(spelled, "%Y-%m")),
    _calendar("quarter", "Quarters", "day", partial(spelled, "%Y-Q%q")),
    _calendar("year", "Years", "day", partial(spelled, "%Y")),
    _calendar("weekday", "Weekdays", "day", partial(spelled, "%a")),
    _calendar("hour_of_day", "Hours of the day", "hour", lambda hours: hours.str.tail(2)),
    Field("file", Kind.TEXT, "Files", is_builtin=True),
    Field("source", Kind.TEXT, "Sources"),
    Field("phone", Kind.WORD, "Phones"),
    Field("key", Kind.TEXT, "Keys"),
    Field("word", Kind.TEXT, "Words", is_builtin=True),
    Field("forwarded", Kind.LIST, "forwarded"),
    Field("visitor", Kind.IDENTITY, source="ip", from_rows=lambda rows: rows.plain("ip")),
    Field("bytes", Kind.AMOUNT),
    Field("duration_ms", Kind.AMOUNT, missing=NO_DURATION),
    *(Field(name, Kind.AMOUNT) for name in ("up", "down", "total", "count", *MORE_COUNTS)),
    Field("pv", Kind.NUMBER),  # a log has it if each of its lines is one request
    Field("time", Kind.NUMBER, missing=NO_TIME),  # Unix seconds
    Field(MILLISECOND, Kind.NUMBER, uses=("msec",)),
    Field("clock", Kind.NUMBER),  # the log's offset from UTC, in seconds
    Field("is_local_time", Kind.MARK),  # the time named no zone, and was taken as this machine's
    Field("is_via_proxies", Kind.MARK),  # its file's proxies are trusted, and it did not come past them
    *(Field(name, Kind.NUMBER) for name in ("origin", "position", "line")),  # where the line is in its file
    Field(
        "_is_view",
        Kind.MARK,
        source="page",
        uses=("page_kind", "method", "status", "bot", "static", "ip"),
        from_rows=_is_view,
    ),
    Field(
        "_visit",
        Kind.NUMBER,
        source="_is_view",
        needs=("visitor", "minute"),
        uses=(MILLISECOND,),
        from_rows=lambda rows: rows[ANY_VISIT] * (rows["_is_view"] != 0),
    ),
    Field(ANY_VISIT, Kind.NUMBER, source="_visit", from_rows=_any_visits),
    Field(FIRST_VISIT, Kind.NUMBER, source=ANY_VISIT, from_rows=_first_visits),
    Field(ROW, Kind.NUMBER),
    Field(MERGED_FROM, Kind.NUMBER),
    Field(
        "_viewer",
        Kind.NUMBER,
        source="_is_view",
        needs=("visitor",),
        from_rows=lambda rows: rows["visitor"] * (rows["_is_view"] != 0),
    ),
    Field("outcome", Kind.NUMBER, source="status", from_rows=_outcomes),
    Field(
        "errors", Kind.MARK, source="status", from_rows=lambda rows: np.equal(rows["outcome"], SERVER_ERROR).view("i1")
    ),
)
#: The two columns of a report's table of 404s. They are unknown for all other requests.
_NOT_FOUND = tuple(
    Field(name, Kind.URL, title, source, needs=("status",), from_rows=partial(_if_not_found, source))
    for name, title, source in (("_missing_page", "Page", "page"), ("_linked_from", "Linked from", "referrer"))
)
FIELDS = {field.name: field for field in (*_ALL, *_NOT_FOUND)}
DIMENSIONS = tuple(field.name for field in _ALL if field.is_dimension)
AMOUNTS = tuple(field.name for field in _ALL if field.kind is Kind.AMOUNT)
DERIVATIONS = {
    field.name: Derivation(field.source, field.from_keys) for field in _ALL if field.source and field.from_keys
}


@lru_cache(maxsize=4096)
def field_named(name: str) -> Field:
    """Describes any field by its name: a built-in one, a pair, a chart's buckets, an attribute, and so on."""
    if known := FIELDS.get(name):
        return known
    if len(parts := list(map(field_named, parts_of(name))) if "+" in name else []) > 1:
        title, is_calendar = " × ".join(part.title for part in parts), all(part.is_time for part in parts)
        return Field(name, Kind.TEXT, title, needs=tuple(parts_of(name)), is_calendar=is_calendar)
    if bucket := re.fullmatch(rf"{BUCKET_PREFIX}(-?[0-9]+)/([1-9][0-9]*)", name):
        start, step = map(int, bucket.groups())
        return Field(name, Kind.NUMBER, from_rows=partial(_buckets, start, step))
    if name.startswith(PARAMETER_PREFIX):
        return Field(
            name, Kind.TEXT, name, "query", from_keys=partial(urls.parameter, name.removeprefix(PARAMETER_PREFIX))
        )
    if (amount := name.removeprefix(KEYS_PREFIX)) in AMOUNTS:
        return Field(name, Kind.WORD, source=amount, from_rows=partial(_amounts_as_keys, amount))
    which, of = split_attribute(name)
    return _attribute(which, field_named(of)) if which and not split_attribute(of)[0] else Field(name, Kind.LIST, name)


def as_keys(name: str) -> str:
    """Names the field that has the values of this one as keys. That is the same field, unless it is an amount."""
    return KEYS_PREFIX + name if name in AMOUNTS else name


def base_of(name: str) -> str:
    """Names the field whose keys this one has: F for `entry.F` and the like, and otherwise the field itself."""
    return split_attribute(name)[1]


def with_sources(names: Iterable[str], defined: Mapping[str, Derivation], known: Iterable[str] = ()) -> set[str]:
    """Gives these fields and all that they are derived from. `defined` holds the user's own dimensions.

    The `known` fields are given too, but not what only they are derived from.
    """
    found = set(known)
    unseen = list(names)
    while unseen:
        if (name := unseen.pop()) not in found:
            found.add(name)
            field = field_named(name)
            source = defined[name].source if name in defined else field.source
            unseen += [*filter(None, [source]), *field.needs, *field.uses]
    return found


def needs_visits(names: Iterable[str], defined: Mapping[str, Derivation]) -> bool:
    """Whether any of these fields requires that visits be formed first."""
    return "_visit" in with_sources(names, defined)
