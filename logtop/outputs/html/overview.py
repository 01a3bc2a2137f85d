"""The report that a site's owner sends on: who came, what they read, how they got there, and what is broken."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta

import numpy as np
import polars as pl

from aggregators.columns.dictionaries import Dictionaries
from aggregators.columns.fields import DERIVATIONS, field_named
from aggregators.columns.moments import reading
from aggregators.columns.pairs import split_keys
from aggregators.columns.rows import Rows
from aggregators.query.query import Ranking
from aggregators.query.selection import Selection
from logtop.client.display import figure, key_text
from logtop.engine.overview import LEAST_TIMED, LINKED_FROM, NOT_FOUND, PERIODS
from logtop.engine.report import QueryResult
from logtop.outputs.html.charts import Bar, BarChart, marks_within
from logtop.outputs.html.tables import TableSection, table_section, title_of

#: Each table's title, and a remark.
_SECTIONS = {
    "page": ("Pages", ""),
    "entry_page": ("Entry pages", "where visits began"),
    "entry.channel": ("Channels", "how visits began; an internal one followed a long pause"),
    "entry.external_site": ("Referring sites", "the other sites that visits came from"),
    "search_term": ("Search terms", "where the engine passed them on"),
    "country": ("Countries", ""),
    "province": ("Provinces", ""),
    "device": ("Devices", ""),
    "crawler+crawler_kind": ("Crawlers", "not counted as visitors"),
    NOT_FOUND: ("Not found", "404s, and what links to them"),
    "route": ("Slow routes", f"of those with {LEAST_TIMED} requests or more"),
    "status_class": ("Responses", "to all requests"),
}
#: For each period: its length, and how its keys and its labels are spelled.
_PERIODS = {
    "hour": (timedelta(hours=1), "%Y-%m-%dT%H", "%H:00"),
    "day": (timedelta(days=1), "%Y-%m-%d", "%b %d"),
    "week": (timedelta(weeks=1), "%G-W%V", "%b %d %Y"),
}
_MOST_DAYS, _HOUR, _A_MONDAY = 185, 3600, datetime(1970, 1, 5)


@dataclass(frozen=True)
class Trend:
    """The main figures for each hour, day or week: a chart of each measure, and a table of them all."""

    period: str
    charts: list[BarChart]
    table: TableSection


def is_overview(report: QueryResult) -> bool:
    """Tells whether the report has the tables of an overview, and not those of a user's own choice."""
    return any(
        ranking.table.dimension in PERIODS and ranking.table.rank_by == "larger" for ranking in report.snapshot.rankings
    )


def tables(report: QueryResult) -> list[TableSection]:
    """Returns the overview's tables in their fixed order, without those that have no known key."""
    rankings = {ranking.table.dimension: ranking for ranking in report.snapshot.rankings}
    return [
        _table(report, name, rankings) for name in _SECTIONS if name in rankings and rankings[name].rows["key"].count()
    ]


def _table(report: QueryResult, dimension: str, rankings: dict[str, Ranking]) -> TableSection:
    ranking = rankings[dimension]
    keys = report.key_texts(ranking)
    if dimension == NOT_FOUND and LINKED_FROM in rankings:
        keys = [[*key, link] for key, link in zip(keys, _links(ranking, rankings[LINKED_FROM]), strict=True)]
    title, remark = _SECTIONS[dimension]
    return table_section(report, title, ranking, keys, remark)


def _links(pages: Ranking, pairs: Ranking) -> Iterator[str]:
    """Names, for each missing page, the referrer that sent most of its requests."""
    page, referrer = split_keys(pairs.rows["key"], LINKED_FROM)
    links = pl.DataFrame({"key": page, "referrer": referrer, "linked": pairs.rows["pv"]})
    best = links.drop_nulls().filter(pl.col("linked") > 0).unique("key", keep="first")
    for row in pages.rows.join(best, "key", "left", maintain_order="left").iter_rows(named=True):
        if row["referrer"] is None:
            yield "no referrer" if row["pv"] else ""
        else:
            yield f"from {key_text(row['referrer'])}" + f" ({row['linked']:,} of them)" * (row["linked"] < row["pv"])


def _selected_hours(report: QueryResult) -> list[datetime]:
    """Lists the hours of the log that the options select, in the log's local time. Quiet hours count too."""
    if not (log := report.log) or not (span := report.snapshot.span):
        return []
    first, last = log.first + log.opening_utc_offset, log.last + log.utc_offset
    if since := report.selection.since:
        first = max(first, since.utc(span.opening_utc_offset) + span.opening_utc_offset)
    if until := report.selection.until:
        last = min(last, until.utc(span.utc_offset) + span.utc_offset - 1)
    hours = np.arange(first - first % _HOUR, last + 1, _HOUR)
    # A filter on the minute, or on a log's own field, cannot be tested on an hour. For the former, the requests that
    # were selected give the bounds.
    by_hour = (each for each in report.selection.conditions if each.field not in ("minute", *report.schema.own))
    selection = Selection(tuple(each for each in by_hour if field_named(each.field).is_time))
    if "minute" in report.selection.fields:
        hours = hours[(hours > span.first + span.opening_utc_offset - _HOUR) & (hours <= span.last + span.utc_offset)]
    rows = Rows.of(Dictionaries(DERIVATIONS), len(hours), {"time": hours, "clock": np.zeros(len(hours), np.int64)})
    return [reading(hour) for hour in selection.apply(rows)["time"].tolist()]


def trend(report: QueryResult) -> Trend | None:
    """Returns the figures over time, if the log has times. A selected period with no requests counts as zero."""
    if not (hours := _selected_hours(report)):
        return None
    days = len({hour.date() for hour in hours})
    period = "hour" if days == 1 else "day" if days <= _MOST_DAYS else "week"
    ranking = next(each for each in report.snapshot.rankings if each.table.dimension == period)
    length, spelling, label = _PERIODS[period]
    times = list(dict.fromkeys(hour - (hour - _A_MONDAY) % length for hour in hours))
    keys = pl.DataFrame({"key": [f"{time:{spelling}}" for time in times]})
    rows = keys.join(ranking.rows, "key", "left", maintain_order="left").with_columns(pl.col(pl.Int64).fill_null(0))
    if (baseline := report.snapshot.query.baseline) and baseline.months and period == "day":
        has_match = pl.Series(times).dt.offset_by(f"-{baseline.months}mo").dt.day() == pl.Series(times).dt.day()
        rows = rows.with_columns(pl.when(has_match).then(pl.col("^before_.*$")))  # there is no 30 February
    labels = [f"{time:{label}}" for time in times]
    utc_offset = report.utc_offset
    starts = (int((time - reading(0)).total_seconds()) - utc_offset for time in times)
    marks = [marks_within(report.marks, start, start + int(length.total_seconds()), utc_offset) for start in starts]
    charts, remark = [], "from Monday" * (period == "week") + " ▬ the period before" * report.is_comparable
    for measure in ranking.table.measures:
        befores = rows[f"before_{measure}"] if report.is_comparable else [None] * len(rows)
        bars = [
            Bar(
                name,
                value,
                f"{name}: {figure(measure, value)}" + f", was {figure(measure, before)}" * report.is_comparable,
                before=before,
                marks=own,
            )
            for name, value, before, own in zip(labels, rows[measure], befores, marks, strict=True)
        ]
        charts.append(BarChart(f"{title_of(report, measure)} by {period}", remark, bars, measure))
    names = [[f"{time:%Y-%m-%d %H:%M}" if period == "hour" else f"{time:%Y-%m-%d %a}"] for time in times]
    return Trend(period, charts, table_section(report, f"By {period}", Ranking(ranking.table, rows, len(rows)), names))
