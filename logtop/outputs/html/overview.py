"""The report that a site's owner sends on: who came, what they read, how they got there, and what is broken."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime, timedelta

import polars as pl

from aggregators.conditions import UNKNOWN_TEXT
from aggregators.moments import reading
from aggregators.pairs import split_keys
from aggregators.query import Ranking
from aggregators.stamps import DAY
from logtop.client.display import figure
from logtop.outputs.html.charts import Bar, bar_chart, requests_chart
from logtop.outputs.html.tables import table_section, title_of
from logtop.planning.overview import EXTRA_ROWS, LEAST_TIMED, NOT_FOUND, PERIODS
from logtop.planning.report import Report

#: Each table's title, and a remark.
_SECTIONS = {
    "page": ("Pages", ""),
    "entry_page": ("Entry pages", "where visits began"),
    "channel": ("Channels", "how visits came; one may count under several"),
    "search_term": ("Search terms", "where the engine passed them on"),
    "country": ("Countries", ""),
    "province": ("Provinces", ""),
    "device": ("Devices", ""),
    "crawler+crawler_kind": ("Crawlers", "not counted as visitors"),
    NOT_FOUND: ("Not found", "404s, and what links to them"),
    "route": ("Slow routes", f"of those with {LEAST_TIMED} requests or more"),
    "status_class": ("Responses", "to all requests"),
}
#: For each period: its length, how its keys and its labels are spelled, and the longest log that is charted by it.
_PERIODS = {
    "hour": (timedelta(hours=1), "%Y-%m-%dT%H", "%H:00", DAY),
    "day": (timedelta(days=1), "%Y-%m-%d", "%b %d", 185 * DAY),
    "week": (timedelta(weeks=1), "%G-W%V", "%b %d %Y", float("inf")),
}


def is_overview(report: Report) -> bool:
    return any(
        ranking.table.dimension in PERIODS and ranking.table.rank_by == "larger" for ranking in report.snapshot.rankings
    )


def overview_sections(report: Report) -> str:
    rankings = {ranking.table.dimension: ranking for ranking in report.snapshot.rankings}
    tables = "".join(_table(report, rankings[name]) for name in _SECTIONS if name in rankings)
    lead, requests = "".join(_over_time(report, rankings)), requests_chart(report.snapshot.chart)
    return f'{lead}<main class="wide1">\n{tables}</main>{requests}'


def _table(report: Report, ranking: Ranking) -> str:
    table = ranking.table
    first = split_keys(ranking.rows["key"], table.dimension)[0]
    is_shown = first.is_not_null() | (table.dimension in ("country", "device"))
    is_shown &= first.ne_missing("internal") | (table.dimension != "channel")
    if not (rows := ranking.rows.filter(is_shown)[: table.top - EXTRA_ROWS if table.top else None])["key"].count():
        return ""
    keys = report.key_texts(ranking := replace(ranking, rows=rows))
    if table.dimension == NOT_FOUND:
        keys = [[page, "no referrer" if source == UNKNOWN_TEXT else f"from {source}"] for page, source in keys]
    title, remark = _SECTIONS[table.dimension]
    return table_section(report, title, ranking, keys, remark)


def _over_time(report: Report, rankings: dict[str, Ranking]) -> Iterator[str]:
    """Quiet stretches are zeros, as far as the log reaches."""
    if not (log := report.log) or not report.snapshot.span:
        return
    since, until = report.selection.since, report.selection.until
    first = max(log.first, since.utc(log.clock) if since else 0)
    last = min(log.last, until.utc(log.clock) - 1 if until else log.last)
    start, end = reading(first, log.clock), reading(last, log.clock)
    period = next(
        name
        for name, (*_, longest) in _PERIODS.items()
        if last - first < longest and (name != "hour" or start.date() == end.date())
    )
    ranking, (length, spelling, label, _) = rankings[period], _PERIODS[period]
    monday = datetime(1970, 1, 5)
    start -= (start - monday) % length
    times = [start + number * length for number in range((end - start) // length + 1)]
    keys = pl.DataFrame({"key": [f"{time:{spelling}}" for time in times]})
    rows = keys.join(ranking.rows, "key", "left", maintain_order="left").with_columns(pl.col(pl.Int64).fill_null(0))
    labels = [f"{time:{label}}" for time in times]
    yield '<div class="charts">'
    for measure in ranking.table.measures:
        befores = rows[f"before_{measure}"] if report.is_comparable else [None] * len(rows)
        bars = [
            Bar(
                name,
                value,
                f"{name}: {figure(measure, value)}" + f", was {figure(measure, before)}" * report.is_comparable,
                before=before,
            )
            for name, value, before in zip(labels, rows[measure], befores, strict=True)
        ]
        remark = "from Monday" * (period == "week") + " ▬ the period before" * report.is_comparable
        heading = f"{title_of(report, measure)} by {period} <small>{remark}</small>"
        yield bar_chart(heading, bars, "{:,.0f}%".format if measure == "bounce_pct" else "{:,.0f}".format)
    names = [[f"{time:%Y-%m-%d %H:%M}" if period == "hour" else f"{time:%Y-%m-%d %a}"] for time in times]
    by_period = table_section(report, f"By {period}", replace(ranking, rows=rows), names)
    yield f"</div><details><summary>The figures by {period}</summary>{by_period}</details>"
