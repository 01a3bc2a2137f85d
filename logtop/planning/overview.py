"""What the HTML report of a web site counts, when no tables are asked for."""

from aggregators.having import Having
from aggregators.query import Query, Table
from aggregators.schema import Schema

HEADLINES = ("viewers", "visits", "views", "bounce_pct")
NOT_FOUND = "_missing_page+_linked_from"
#: Fewer requests than this say little about a route's speed.
LEAST_TIMED = 20
#: More than were asked for, since the unknown row and the site's own links are not shown.
EXTRA_ROWS = 2
_VISITS = ("visits", "bounce_pct")
#: For each table its measures, of which the first sorts it.
_TABLES = {
    "page": ("views", "viewers"),
    "entry_page": _VISITS,
    "channel": ("visits",),
    "search_term": ("visits",),
    "country": ("viewers", "visits"),
    "province": ("viewers", "visits"),
    "device": ("viewers", "visits"),
    "crawler+crawler_kind": ("pv", "bytes"),
    NOT_FOUND: ("pv",),
    "route": ("p95_ms", "p50_ms", "pv"),
    "status_class": ("pv", "bytes"),
}
#: One of these is shown, by how long the log is.
PERIODS = ("hour", "day", "week")
DIMENSIONS = (*PERIODS, *_TABLES)


def overview(schema: Schema, top: int, chart_buckets: int) -> Query:
    """The tables of the schema's `main` that it has measures for."""

    def known(measures: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(name for name in measures if name in schema.measures)

    headlines = known(HEADLINES)
    tables = [Table(name, headlines, "key", rank_by="larger") for name in PERIODS if name in schema.main and headlines]
    for name, measures in _TABLES.items():
        if name in schema.main and measures[0] in schema.measures:
            least = Having("pv", ">=", str(LEAST_TIMED)) if name == "route" else Having(measures[0], ">", "0")
            tables.append(Table(name, known(measures), measures[0], top and top + EXTRA_ROWS, having=(least,)))
    return Query(known((*HEADLINES, "visit_s", "pv", "bytes", "error_pct")), tuple(tables), chart_buckets=chart_buckets)
