"""From the text of a format's fields to the columns that aggregators read."""

from collections.abc import Collection
from dataclasses import dataclass, field
from functools import partial
from typing import cast

import numpy as np
import polars as pl

from aggregators.columns.arrays import Ints, constant
from aggregators.columns.channels import search_terms
from aggregators.columns.dictionaries import Dictionaries
from aggregators.columns.dictionary import UNKNOWN
from aggregators.columns.fields import FIELDS, MILLISECOND, MORE_COUNTS, NO_DURATION, NO_TIME, PARAMETER_PREFIX
from aggregators.columns.keys import Step, normalized
from aggregators.columns.rows import Column
from aggregators.columns.urls import parameter
from logtop.formats.base import Format, Records, Wants
from logtop.formats.text import null_as_false, without
from logtop.formats.values import texts as values
from logtop.formats.values.names import DURATIONS, QUERY_FIELDS
from logtop.formats.values.numbers import integers, milliseconds
from logtop.formats.values.proxies import are_proxies
from logtop.formats.values.secrets import without_secrets
from logtop.formats.values.times import parse_times
from logtop.native.regexes import matches

#: A petabyte. A size that large is something else, such as an epoch in nanoseconds.
_IMPOSSIBLE_SIZE = 10**15
#: How the text of a field becomes its key.
_TIDIERS: dict[str, Step] = {
    "ip": values.addresses,
    "referrer": values.urls,
    "host": values.hosts,
    "status": values.statuses,
}
#: The parts that those drop and that vary, such as ports. If over this share of a sample has one, they are dropped
#: first, or they would fill the dictionary.
_VARYING, _MOST_VARYING, _SAMPLE_SIZE = {"ip": r"^[^:]*:[0-9]+$|[,\]]", "referrer": "[?#;]"}, 0.02, 200
#: A log's own field with more or longer keys, such as a request id, is left as text until a question needs it.
_MOST_OWN_KEYS, _MOST_OWN_BYTES = 2000, 1 << 20
#: What to call the fields in which a text that gives no key is reported.
_CHECKED = {"ip": "client", "status": "status"}
_FROM_ROWS = [name for name, each in FIELDS.items() if each.from_rows and each.is_dimension]


@dataclass
class Columns:
    """The columns that were made of some records, and what was noticed on the way."""

    columns: dict[str, Column] = field(default_factory=dict)
    #: The fields that some record has.
    present: set[str] = field(default_factory=set)
    #: By field, the values that were there and could not be read.
    unread: dict[str, pl.Series] = field(default_factory=dict)

    def note_unread(self, name: str, texts: pl.Series, is_unread: pl.Series, format: Format) -> None:
        """Remembers the marked values of a field as unreadable, apart from those that only mean "missing"."""
        if is_unread.any() and len(unread := without(texts.filter(is_unread), (*format.blanks, "-1")).drop_nulls()):
            self.unread[name] = unread


def make_columns(
    records: Records, format: Format, dictionaries: Dictionaries, wants: Wants, named: Collection[str] = ()
) -> Columns:
    """Converts the text of records into raw columns. No option affects them, except that `named` keeps a credential."""
    fields = {name: column for name, column in records.fields.items() if column.null_count() < len(column)}
    made, height = Columns(), len(records.lines)
    _numbers(fields, made, format, height)
    _times(fields, made, format, wants)
    _client(fields, made, format)
    query = _request(fields, format, wants)
    made.columns |= _of_queries(fields, query, format, wants, named)
    made.present |= fields.keys() | made.columns.keys() - {
        "query",
        "search_term",
        "clock",
        MILLISECOND,
        "is_local_time",
        "is_via_proxies",
    }
    for name, text in fields.items():
        if name in FIELDS and name != "query":
            made.columns[name] = keys = _keys(name, text, format, dictionaries)
            if name in _CHECKED and np.count_nonzero(keys) < text.count():
                made.note_unread(_CHECKED[name], text, pl.Series(keys == UNKNOWN), format)
        elif wants(name) and (column := _own_field(name, text, format, dictionaries)) is not None:
            made.columns[name] = column
        elif name not in format.provides:
            made.present.discard(name)
    made.columns |= {name: _copied(column) for name, column in made.columns.items() if isinstance(column, pl.Series)}
    # A log's own province is not to be made up from the address where a whole block happens to lack one.
    for name in (format.provides & {*dictionaries.derivations, *_FROM_ROWS}) - made.columns.keys() - {"day"}:
        made.columns[name] = constant(UNKNOWN, height)
    if "visitor" not in format.provides or format.is_positional:  # and so the address does not stand in
        made.columns.setdefault("visitor", constant(UNKNOWN, height))
    return made


def _copied(texts: pl.Series) -> pl.Series:
    """Copies a column's text and its marks of nulls, either of which would keep its whole block in memory."""
    return (texts + "")[np.arange(len(texts), dtype=np.uint32)]


def _keys(name: str, texts: pl.Series, format: Format, dictionaries: Dictionaries) -> Ints:
    """Gives the id of each text's key. The work is done once for each distinct text, unless many of those are new."""
    tidy = _TIDIERS.get(name)
    if name == "agent" and (space := format.agent_space):
        tidy = lambda agents: agents.str.replace_all(space, " ")  # noqa: E731
    if tidy and name in _VARYING:
        sample = texts[np.arange(0, len(texts), len(texts) // _SAMPLE_SIZE + 1, dtype=np.uint32)]
        if np.count_nonzero(matches(sample, _VARYING[name])) > _MOST_VARYING * len(sample):
            texts, tidy = tidy(texts), None

    def first(known: pl.Series) -> pl.Series:
        return without(tidy(known) if tidy else known, format.blanks)

    ids = dictionaries.dictionary(name).encode(texts)
    return normalized(dictionaries, name, ids, first, repr((bool(tidy), format.blanks, format.agent_space)))


def _own_field(name: str, texts: pl.Series, format: Format, dictionaries: Dictionaries) -> Column | None:
    """Gives the column of a field that only this log has, without its secrets. Gives None if it is all blank."""

    def shown(some: pl.Series) -> pl.Series:
        return without_secrets(name, without(some, format.blanks))

    dictionary = dictionaries.dictionary(name)
    if dictionary.count < _MOST_OWN_KEYS and dictionary.size < _MOST_OWN_BYTES:
        ids = normalized(dictionaries, name, dictionary.encode(texts), shown, repr(format.blanks))
        return ids if ids.any() else None
    texts = shown(texts)
    return texts if texts.count() else None


def _numbers(fields: dict[str, pl.Series], made: Columns, format: Format, height: int) -> None:
    def filled(name: str, texts: pl.Series, parsed: pl.Series, missing: int) -> Ints:
        if parsed.null_count() > texts.null_count():
            made.note_unread(name, texts, parsed.is_null(), format)
        return (parsed.fill_null(missing) if parsed.has_nulls() else parsed).to_numpy()

    def amounts(name: str) -> Ints:
        column = fields.pop(name, pl.Series(dtype=pl.String).clear(height))
        return filled(name, column, integers(column) if column.dtype == pl.String else column, 0)

    if (sizes := fields.pop("bytes", None)) is not None:
        parsed = integers(sizes, decimal_comma=format.has_decimal_comma)
        if not 0 <= cast(int, parsed.min() or 0) <= cast(int, parsed.max() or 0) < _IMPOSSIBLE_SIZE:
            parsed = parsed.set(~null_as_false(parsed.is_between(0, _IMPOSSIBLE_SIZE - 1)), None)
        made.columns["bytes"] = filled("size", sizes, parsed, 0)
    for name in ("count", *MORE_COUNTS):
        if name in fields:
            made.columns[name] = fields.pop(name).fill_null(0).to_numpy()
    if "up" in fields or "down" in fields:
        up, down = (amounts(name) for name in ("up", "down"))
        # A total that wraps here has parts too large for their own sums, which refuse it.
        made.columns |= {"up": up, "down": down, "total": up + down}
    for role in DURATIONS:
        if (texts := fields.pop(role, None)) is not None:
            parsed = milliseconds(texts, role.partition("_")[2], decimal_comma=format.has_decimal_comma)
            durations = filled("duration", texts, parsed, NO_DURATION)
            if (better := made.columns.get("duration_ms")) is not None:
                durations = np.where(better == NO_DURATION, durations, better)
            made.columns["duration_ms"] = durations


def _times(fields: dict[str, pl.Series], made: Columns, format: Format, wants: Wants) -> None:
    stamps, dates = fields.pop("time", None), fields.pop("date", None)
    if stamps is None:
        stamps = dates
    elif dates is not None:
        is_clock_only = matches(stamps, r"^[0-9]{1,2}:[0-9]{2}")
        both = pl.select(pl.concat_str(pl.lit(dates), pl.lit(stamps), separator=" ")).to_series()
        stamps = both if is_clock_only.all() else both.zip_with(pl.Series(is_clock_only), stamps.fill_null(dates))
    if stamps is None:
        return
    times = parse_times(stamps, format.date_order, format.zone)
    within = times.pop(MILLISECOND)
    if wants(MILLISECOND) and "msec" in fields:
        within = parse_times(_precise(stamps, fields["msec"]), format.date_order, format.zone)[MILLISECOND]
    made.columns |= times | ({MILLISECOND: within.astype(np.uint16)} if wants(MILLISECOND) and within.any() else {})
    if not format.is_positional:
        made.note_unread("time", stamps, pl.Series(times["time"] == NO_TIME), format)


def _precise(stamps: pl.Series, msec: pl.Series | None) -> pl.Series:
    """Prefers nginx's $msec, which is the same moment as its other times but has milliseconds."""
    return stamps if msec is None else msec.zip_with(null_as_false(msec.str.contains(r"^[0-9]{10}\.")), stamps)


def _client(fields: dict[str, pl.Series], made: Columns, format: Format) -> None:
    forwarded = without(fields["forwarded"], format.blanks) if "forwarded" in fields else None
    if "ip" not in fields:
        if forwarded is not None:
            fields["ip"] = forwarded
        return
    peers = fields["ip"]
    if format.is_proxied and (forwarded is None or forwarded.has_nulls()):
        # A visitor who comes directly is forwarded for nobody either, and must not pass for a balancer's probe.
        is_direct = pl.repeat(True, len(peers), eager=True) if forwarded is None else forwarded.is_null()
        places = is_direct.arg_true()
        is_direct = is_direct.scatter(places, ~are_proxies(values.addresses(peers.gather(places))))
        made.columns["is_via_proxies"] = (~is_direct).cast(pl.Int8).to_numpy()
    elif forwarded is not None:
        made.columns["is_via_proxies"] = constant(format.is_proxied, len(peers))


def _of_queries(
    fields: dict[str, pl.Series], query: pl.Series | None, format: Format, wants: Wants, named: Collection[str]
) -> dict[str, Column]:
    """Makes the columns for the query string, its named parameters and search terms. They stay text."""
    columns: dict[str, pl.Series] = {}
    if wants("search_term") and "referrer" in fields and "search_term" not in format.provides:
        columns["search_term"] = without_secrets("search_term", search_terms(fields["referrer"]))
    if "query" in format.provides:
        query = fields.get("query")
    elif wants("query"):
        for apart in (
            without(fields[name], format.blanks).str.strip_prefix("?") for name in QUERY_FIELDS if name in fields
        ):
            query = apart if query is None else query.fill_null(apart)
        columns |= {} if query is None else {"query": without_secrets("query", without(query, ("",)))}
    for name in named:
        if query is not None and name.startswith(PARAMETER_PREFIX):
            texts = parameter(name.removeprefix(PARAMETER_PREFIX), query.str.strip_prefix("?"))
            columns[name] = without_secrets(name, texts)  # it may be a URL with its own
    return {name: texts for name, texts in columns.items() if texts.null_count() < len(texts)}


def _request(fields: dict[str, pl.Series], format: Format, wants: Wants) -> pl.Series | None:
    """Replaces the request line or the URL with the method, the page and the host. Gives the query if it is wanted."""
    wants_host = wants("host") and "host" in format.provides and "host" not in fields
    names = {*filter(wants, ("page", "query")), *["host"] * wants_host, *{"method"} - fields.keys()}
    request, url, parts = fields.pop("request", None), fields.pop("url", None), dict[str, pl.Series]()
    if (whole := fields.pop("whole_url", None)) is not None:
        cut: dict[str, Step] = {
            "page": values.urls,
            "query": values.queries,
            "host": partial(values.url_hosts, needs_scheme=False),
        }
        parts = {name: cut[name](whole) for name in names & cut.keys()}
    elif url is not None:
        if request is not None:
            method, requested = values.request_parts(request)
            url, parts = url.fill_null(requested), {"method": method} if "method" in names else {}
        parts |= values.url_parts(url, names, are_requests=False)
    elif request is not None:
        parts = values.url_parts(request, names, are_requests=True)
    query = parts.pop("query", None)
    fields |= parts
    return query if query is not None and query.count() else None
