"""Every field that a request may have. The parsers, the filters, the reports and the dashboard all read this."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from aggregators.addresses import ipv6_network
from aggregators.arrays import Ints, distinct, run_starts
from aggregators.dictionary import UNKNOWN, Derivation

if TYPE_CHECKING:
    from aggregators.rows import Rows

NO_TIME, NO_DURATION = 0, -1
#: The values of `outcome`.
OTHER, CLIENT_ERROR, SERVER_ERROR = range(3)
#: What marks a field or a parameter as a credential: within its name, and as a whole word of it.
SECRET_PARTS = (
    "cookie|authori[sz]ation|passw|passphrase|secret|token|session|sessid|jwt|signature|credential|[cx]srf|bearer"
    "|assertion|oidc|(?:api|access|private|auth|app|subscription|functions)[-_.]?key"
)
SECRET_WORDS = "auth|authentication|sid|sess|pwd|pass|otp|sig|hmac|x[-_]key"
#: `@START/STEP` is the field that numbers a chart's buckets.
BUCKET_PREFIX, _MOST_BUCKETS = "@", 10_000
_ID_SEGMENT = r"^(?:[0-9]+|[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}|[0-9a-fA-F]{16,})$"
_OCTET = "(?:25[0-5]|2[0-4][0-9]|1?[0-9]?[0-9])"
_STATIC = (
    r"(?i)\.(?:css|m?js|map|png|jpe?g|gif|svg|ico|webp|avif|bmp|tiff?|woff2?|ttf|otf|eot"
    r"|mp[34]|webm|og[gv]|wav|flv|swf|wasm|webmanifest)$"
)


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
    #: Says who made a request. It is keys, but makes no table.
    IDENTITY = auto()
    #: Can be compared in a filter.
    AMOUNT = auto()
    #: For logtop's own use.
    NUMBER = auto()
    #: The same, but 0 or 1, and nearly always 0.
    MARK = auto()


@dataclass(frozen=True)
class Field:
    """One thing that is known about a request."""

    name: str
    kind: Kind
    title: str = ""
    #: What it is worked out from, unless the log has it outright.
    source: str | None = None
    #: How: from each distinct key of the source, or from whole rows. With neither, outside data is needed.
    from_keys: Callable[[pl.Series], pl.Series] | None = None
    from_rows: Callable[["Rows"], Ints] | None = None
    #: Stands in where a log has none.
    missing: int = UNKNOWN
    #: The length of a period.
    seconds: int = 0
    #: logtop fills it in, whatever the log has under this name.
    is_builtin: bool = False

    @property
    def holds_keys(self) -> bool:
        return self.kind not in (Kind.AMOUNT, Kind.NUMBER, Kind.MARK)

    @property
    def is_dimension(self) -> bool:
        return self.holds_keys and self.kind is not Kind.IDENTITY

    @property
    def is_reserved(self) -> bool:
        """A log's own field of this name gets another."""
        return self.is_builtin or bool(self.seconds) or not self.is_dimension

    @property
    def is_secret(self) -> bool:
        """It is kept only when an option names it."""
        return bool(re.search(rf"(?i){SECRET_PARTS}|(?:^|[\W_])(?:{SECRET_WORDS})(?:$|[\W_])", self.name))


def _routes(pages: pl.Series) -> pl.Series:
    return pages.str.split("/").list.eval(pl.element().str.replace(_ID_SEGMENT, ":id")).list.join("/")


def _sites(referrers: pl.Series) -> pl.Series:
    host = r"^(?:[A-Za-z][A-Za-z0-9+.-]*://)?(?:[^/@]*@)?(\[[^\]]+\]|[^/:#]+)"
    return referrers.str.extract(host).str.to_lowercase()


def _networks(addresses: pl.Series) -> pl.Series:
    networks = addresses.str.extract(rf"^((?:{_OCTET}\.){{3}}){_OCTET}$") + "0/24"
    if len(places := addresses.str.contains(":", literal=True).arg_true()):
        networks = networks.scatter(places, pl.Series(map(ipv6_network, addresses.gather(places)), dtype=pl.String))
    return networks


def _minutes(rows: "Rows") -> Ints:
    time = rows["time"].astype(np.int64)
    minutes = np.where(time == NO_TIME, -1, (time + rows["clock"]) // 60)
    starts = np.flatnonzero(run_starts(minutes))
    known = distinct(minutes[starts])
    keys = pl.Series(np.datetime_as_string(known.astype("datetime64[m]")).tolist(), dtype=pl.String)
    ids = np.where(known == -1, UNKNOWN, rows.vocabulary.dictionary("minute").encode(keys))
    return np.repeat(ids[np.searchsorted(known, minutes[starts])], np.diff(starts, append=rows.height))


def _buckets(start: int, step: int, rows: "Rows") -> Ints:
    numbers = (rows["time"].astype(np.int64) - start) // step + 1
    return np.where((numbers > 0) & (numbers < _MOST_BUCKETS) & (rows["time"] != NO_TIME), numbers, UNKNOWN)


def _outcomes(rows: "Rows") -> Ints:
    def of_statuses(statuses: pl.Series) -> Ints:
        hundreds = (statuses.cast(pl.Int32, strict=False) // 100).fill_null(0).to_numpy()
        return np.select([hundreds == 4, hundreds == 5], [CLIENT_ERROR, SERVER_ERROR], OTHER)

    return rows.vocabulary.per_key("status", "outcome", of_statuses)(rows["status"])


_ALL = (
    Field("page", Kind.URL, "Pages", is_builtin=True),
    Field("route", Kind.URL, "Routes", "page", _routes),
    Field("ip", Kind.WORD, "IPs", "forwarded"),
    Field("network", Kind.WORD, "Networks", "ip", _networks),
    Field("status", Kind.WORD, "Status"),
    Field("method", Kind.WORD, "Methods"),
    Field("host", Kind.WORD, "Hosts"),
    Field("referrer", Kind.URL, "Referrers"),
    Field("referrer_site", Kind.WORD, "Referring sites", "referrer", _sites),
    Field("agent", Kind.TEXT, "Agents"),
    Field("browser", Kind.TEXT, "Browsers", "agent"),
    Field("os", Kind.TEXT, "Systems", "agent"),
    Field("bot", Kind.FLAG, "Bots", "agent"),
    Field("static", Kind.FLAG, "Static files", "page", lambda pages: pages.str.contains(_STATIC).cast(pl.String)),
    Field("country", Kind.WORD, "Countries", "ip"),
    Field("province", Kind.TEXT, "Provinces", "ip"),
    Field("city", Kind.TEXT, "Cities", "ip"),
    Field("asn", Kind.TEXT, "Providers", "ip"),
    Field("minute", Kind.PERIOD, "Minutes", "time", from_rows=_minutes, seconds=60),
    Field("hour", Kind.PERIOD, "Hours", "minute", lambda minutes: minutes.str.head(13), seconds=3600),
    Field("day", Kind.PERIOD, "Days", "minute", lambda minutes: minutes.str.head(10), seconds=86_400),
    Field("file", Kind.TEXT, "Files", is_builtin=True),
    Field("source", Kind.TEXT, "Sources"),
    Field("phone", Kind.WORD, "Phones"),
    Field("key", Kind.TEXT, "Keys"),
    Field("word", Kind.TEXT, "Words", is_builtin=True),
    Field("forwarded", Kind.LIST, "forwarded"),
    Field("visitor", Kind.IDENTITY, source="ip", from_rows=lambda rows: rows["ip"]),
    Field("bytes", Kind.AMOUNT),
    Field("duration_ms", Kind.AMOUNT, missing=NO_DURATION),
    *(Field(name, Kind.AMOUNT) for name in ("up", "down", "total", "count")),
    Field("pv", Kind.NUMBER),  # a log has it if each of its lines is one request
    Field("time", Kind.NUMBER, missing=NO_TIME),  # Unix seconds
    Field("clock", Kind.NUMBER),  # how many seconds the log's clock was ahead of UTC
    Field("is_local_time", Kind.MARK),  # the time named no zone, and was taken as this machine's
    Field("is_via_proxies", Kind.MARK),  # nearly all of its file came through private proxies
    *(Field(name, Kind.NUMBER) for name in ("origin", "position", "line")),  # these lead back to the text
    Field("outcome", Kind.NUMBER, source="status", from_rows=_outcomes),
    Field(
        "errors", Kind.MARK, source="status", from_rows=lambda rows: np.equal(rows["outcome"], SERVER_ERROR).view("i1")
    ),
)
FIELDS = {field.name: field for field in _ALL}
DIMENSIONS = tuple(field.name for field in _ALL if field.is_dimension)
AMOUNTS = tuple(field.name for field in _ALL if field.kind is Kind.AMOUNT)
DERIVATIONS = {
    field.name: Derivation(field.source, field.from_keys) for field in _ALL if field.source and field.from_keys
}


def field_named(name: str) -> Field:
    """Any named field of a log is a dimension, listed here or not."""
    if name.startswith(BUCKET_PREFIX):
        start, step = map(int, name.removeprefix(BUCKET_PREFIX).split("/"))
        return Field(name, Kind.NUMBER, from_rows=partial(_buckets, start, step))
    return FIELDS.get(name) or Field(name, Kind.LIST, name)
