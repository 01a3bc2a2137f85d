"""What is counted for a site's owner: in the HTML report when no tables are asked for, and on the served page."""

from dataclasses import replace

from aggregators.query.having import Having
from aggregators.query.query import Query, Table
from aggregators.query.schema import Schema

HEADLINES = ("viewers", "visits", "views", "bounce_pct")
#: The pages that were not found, and for each of them what links to it most.
NOT_FOUND, LINKED_FROM = "_missing_page", "_missing_page+_linked_from"
#: Fewer requests than this say little about a route's speed.
LEAST_TIMED = 20
_VISITS = ("visits", "bounce_pct")
#: For each table its measures, of which the first sorts it.
_TABLES = {
    "page": ("views", "viewers"),
    "entry_page": _VISITS,
    "entry.channel": ("visits",),
    "entry.external_site": ("visits",),
    "search_term": ("visits",),
    "country": ("viewers", "visits"),
    "province": ("viewers", "visits"),
    "device": ("viewers", "visits"),
    "crawler+crawler_kind": ("pv", "bytes"),
    NOT_FOUND: ("pv",),
    "route": ("p95_ms", "p50_ms", "pv"),
    "status_class": ("pv", "bytes"),
}
#: The keys that a table leaves out, if that is not just the unknown one.
_OMITTED = {"country": (), "device": ()}
#: One of these is shown, by how long the log is.
PERIODS = ("hour", "day", "week")
DIMENSIONS = (*PERIODS, *_TABLES, LINKED_FROM)


#: The tables of the served page. A click on a row must choose whole visits, so these go by how each visit began.
LIVE_TABLES = ("page", "entry_page", "entry.external_site", "entry.channel", "country", "province", "browser", "device")


def table_of_visitors(table: Table, *, has_own_sort: bool) -> Table:
    """Gives any table the measures that suit its dimension, and leaves out the rows that no visitor has."""
    of_pages, of_visits = table.name in ("page", "route", "section"), table.name.startswith(("entry", "exit"))
    measures = ("views", "viewers") if of_pages else _VISITS if of_visits else ("viewers", "visits")
    sort = table.sort if has_own_sort or table.sort == "key" else measures[0]
    return replace(
        table,
        measures=tuple(dict.fromkeys([*measures, *{sort} - {"key"}])),
        sort=sort,
        having=(*table.having, Having(measures[0], ">", "0")),
        omitted=(None,) if table.name.endswith("external_site") and not table.per else (),
    )


def overview(schema: Schema, top: int, chart_buckets: int) -> Query:
    """The tables of the schema's `main` that it has measures for."""

    def known(measures: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(name for name in measures if name in schema.measures)

    headlines = known(HEADLINES)
    periods = (name for name in PERIODS if name in schema.main and headlines)
    tables = [Table(name, headlines, "key", rank_by="larger", omitted=(None,)) for name in periods]
    for name, measures in _TABLES.items():
        if name in schema.main and measures[0] in schema.measures:
            least = Having("pv", ">=", str(LEAST_TIMED)) if name == "route" else Having(measures[0], ">", "0")
            omitted = _OMITTED.get(name, (None,))
            tables.append(Table(name, known(measures), measures[0], top, having=(least,), omitted=omitted))
    if LINKED_FROM in schema.main:  # two, since one may be the lack of a referrer
        tables.append(Table(LINKED_FROM, ("pv",), "pv", 2, has_per=True, omitted=(None,)))
    return Query(known((*HEADLINES, "visit_s", "pv", "bytes", "error_pct")), tuple(tables), chart_buckets=chart_buckets)
