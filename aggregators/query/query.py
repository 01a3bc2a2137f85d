"""A query and its answer, both as frozen values."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal

import polars as pl

from aggregators.measures.contract import Aggregator
from aggregators.measures.spans import Extremes, Span
from aggregators.measures.sums import Sum
from aggregators.measures.timeline import Buckets, Chart, Timeline
from aggregators.query.having import Having
from aggregators.query.measures import measure_named
from aggregators.query.selection import Selection

if TYPE_CHECKING:  # a batch run starts sooner without it
    from aggregators.query.findings import Review

_LEADS = ("pv", "total", "count")


@dataclass(frozen=True)
class Lines:
    """Counts the lines that were read, by what became of them."""

    counted: int = 0
    filtered: int = 0
    rejected: int = 0

    @property
    def read(self) -> int:
        """All the lines that were read."""
        return self.counted + self.filtered + self.rejected

    def __add__(self, other: "Lines") -> "Lines":
        return Lines(self.counted + other.counted, self.filtered + other.filtered, self.rejected + other.rejected)


@dataclass(frozen=True)
class Table:
    """Asks for the keys of one dimension, ranked."""

    dimension: str
    measures: tuple[str, ...]
    #: One of `measures`, or "key".
    sort: str
    #: How many rows to show; 0 for all.
    top: int = 0
    #: Show only keys that hold this text, in any case.
    search: str = ""
    #: In a comparison, what rows are ranked by: their present figure, the larger of their two, or the difference. With
    #: "now", the larger still decides which rows are shown, so that keys which have vanished stay in sight.
    rank_by: Literal["now", "larger", "change"] = "now"
    #: Set by --per. The dimension is a pair, and each key of its first part has its own top rows.
    has_per: bool = False
    having: tuple[Having, ...] = ()
    #: Keys to leave out. For a pair, they are keys of its first part.
    omitted: tuple[str | None, ...] = ()

    @property
    def per(self) -> str | None:
        """The dimension that --per groups the rows by, if any."""
        return self.dimension.partition("+")[0] if self.has_per else None

    @property
    def name(self) -> str:
        """The dimension that is ranked, without that of --per."""
        return self.dimension.partition("+")[2] if self.has_per else self.dimension

    @property
    def compared(self) -> str:
        """The measure whose earlier value a comparison gives."""
        return self.measures[0] if self.sort == "key" else self.sort


@dataclass(frozen=True)
class Query:
    """Asks for totals, tables and a chart of the selected requests."""

    totals: tuple[str, ...] = ()
    tables: tuple[Table, ...] = ()
    selection: Selection = field(default_factory=Selection)
    #: The requests to compare with.
    baseline: Selection | None = None
    #: The most buckets that the chart may have; 0 for no chart.
    chart_buckets: int = 0
    #: A measure to give for each bucket, besides the requests.
    chart_measure: str | None = None
    #: It asks for detected changes in place of figures.
    wants_review: bool = False
    #: If no request passes, the answer says what may have been meant. That takes a look at every request.
    wants_advice: bool = True

    def buckets(self, axis: Span | None) -> Buckets | None:
        """Gives the chart's buckets over this span, or None if there is no chart."""
        return Buckets.covering(axis, self.chart_buckets) if self.chart_buckets and axis else None

    def ranks_only(self) -> "Query":
        """Gives a cheaper query with only the measures that order the rows and give their shares."""

        def lean(table: Table) -> Table:
            needed = (*_LEADS, table.sort, *table.measures[:1])
            return replace(table, measures=tuple(name for name in table.measures if name in needed))

        tables = tuple(map(lean, self.tables))
        totals = tuple(name for name in self.totals if name in _LEADS or any(name in each.measures for each in tables))
        return Query(totals, tables, self.selection, self.baseline, 0 if self.chart_measure else self.chart_buckets)

    def aggregators(self, axis: Span | None = None) -> list[Aggregator[Any]]:
        """Lists the aggregators that answer it. A `chart_measure` can be counted only once the `axis` is known."""
        needed: list[Aggregator[Any]] = [Sum(None), Extremes()]
        needed += [aggregator for name in self.totals for aggregator in measure_named(name).aggregators(None)]
        for table in self.tables:
            needed.append(Sum(table.dimension))
            needed += [
                each
                for name in (*table.measures, *(test.measure for test in table.having))
                for each in measure_named(name).aggregators(table.dimension)
            ]
        if self.chart_buckets:
            needed.append(Timeline())
        if self.chart_measure and (buckets := self.buckets(axis)):
            needed += measure_named(self.chart_measure).aggregators(buckets.name)
        return list(dict.fromkeys(needed))


@dataclass(frozen=True, eq=False)
class Ranking:
    """The rows of a table: `key`, then each measure, and in a comparison each measure again as `before_NAME`."""

    table: Table
    rows: pl.DataFrame
    #: How many keys there are, shown or not.
    key_count: int


@dataclass(frozen=True, eq=False)
class Snapshot:
    """The answer to a query at one moment."""

    query: Query
    totals: Mapping[str, float | None]
    rankings: tuple[Ranking, ...]
    span: Span | None = None
    chart: Chart | None = None
    totals_before: Mapping[str, float | None] | None = None
    #: The times of the requests that it is compared with, and whether the clocks made that period longer or shorter.
    span_before: Span | None = None
    is_unequal: bool = False
    #: Set when older rows had to be dropped, and this answer may lack those up to this time (0 if they had none).
    whole_after: int | None = None
    #: Sentences about this answer alone, such as why its filter lets nothing through.
    notes: tuple[str, ...] = ()
    review: "Review | None" = None
    #: How many requests the query selects.
    requests: int = 0
    #: How many of them have a duration, if the query has percentiles among its totals.
    timed: int = 0
    #: Some figures are still being worked out. They are missing from `totals`, and their columns from the rankings.
    #: A table that is yet to be ranked has no rows, and only the column `key`.
    is_pending: bool = False

    def ahead_of(self, query: Query) -> "Snapshot":
        """Presents this answer to `query.ranks_only()`, or to a part of that, as an unfinished answer to `query`."""
        ranked, no_rows = (
            {each.table.dimension: each for each in self.rankings},
            pl.DataFrame(schema={"key": pl.String}),
        )
        rankings = (replace(ranked.get(each.dimension, Ranking(each, no_rows, 0)), table=each) for each in query.tables)
        return replace(self, query=query, rankings=tuple(rankings), is_pending=True)
