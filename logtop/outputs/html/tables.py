"""Works out the text of a table's headings and cells."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from aggregators.query.measures import measure_named
from aggregators.query.query import Ranking, Table
from logtop.client.columns import Shares, shown_measures
from logtop.client.display import PENDING, change_share, figure, measure_title
from logtop.engine.report import QueryResult
from logtop.outputs import funnel

#: In a report for a site's owner, these read better than the short titles.
_LONG_TITLES = {
    "pv": "Requests",
    "views": "Page views",
    "visit_s": "Visit length",
    "error_pct": "Server errors",
    "p50_ms": "Median",
}


class Links(Protocol):
    """Gives the addresses that lead on from a live page."""

    def of_row(self, table: Table, key: str | None) -> tuple[str, str]:
        """Gives the view of only one row's requests, and that of all the others."""

    def sorted_by(self, measure: str) -> str:
        """Gives the view that is sorted by a measure, or by `key`."""

    def charting(self, measure: str) -> str:
        """Gives the view whose chart shows a measure."""

    def with_more_rows(self, table: Table) -> str:
        """Gives the view that has more rows, or nothing if no more can be had."""


class _Heading(NamedTuple):
    text: str
    link: str = ""
    is_sorted: bool = False
    #: A phone has no room for it.
    is_minor: bool = False


class _Row(NamedTuple):
    #: The length of the bar behind the key, from 0 to 100.
    bar: int
    key: str
    #: Shown after the key in smaller type, as the second part of a pair is.
    details: list[str]
    cells: list[str]
    links: tuple[str, str] | None = None


@dataclass(frozen=True)
class TableSection:
    """A table and its title, as plain text for a template. The first heading is that of the keys."""

    title: str
    remark: str
    headings: list[_Heading]
    rows: list[_Row]
    dimension: str = ""
    #: The address that shows more rows.
    more: str = ""


def title_of(report: QueryResult, measure: str) -> str:
    """Returns a measure's title, in its longer form if the report is for a site's owner."""
    title = measure_title(measure)
    return _LONG_TITLES.get(measure, title) if "viewers" in report.snapshot.query.totals else title


def change(report: QueryResult, measure: str, now: float | None, before: float | None) -> str:
    """Says how a figure moved, as in "+12%". It is empty unless the log covers both periods."""
    if now is None or before is None or not report.is_comparable:
        return ""
    if now == before:
        return "="
    if measure_named(measure).style.unit == "percent":
        return f"{now - before:+.{1 if abs(now - before) >= 0.1 else 2}f} points"
    return change_share(now, before) if before else "new"


def _extent(ranking: Ranking) -> str:
    """Says how many of the table's rows are shown, unless all are."""
    table, count = ranking.table, len(ranking.rows)
    which = "first" if table.sort == "key" else "top"
    if table.per:  # the number of keys is known only for all its sections together
        return f"{which} {count:,}" * (count == table.top)
    return f"{which} {count:,} of {ranking.key_count:,}" * (count < ranking.key_count)


def table_section(
    report: QueryResult,
    title: str,
    ranking: Ranking,
    keys: list[list[str]] | None = None,
    remark: str = "",
    links: Links | None = None,
) -> TableSection:
    """Turns a ranking into a table. `keys` replace the usual text of its keys, and `remark` follows its title.

    Its bars show the measure that it is sorted by.
    """
    table, rows, drawn = ranking.table, ranking.rows, ranking.table.compared
    measures = shown_measures(table, report.snapshot.totals, report.schema.chosen)
    texts = {"key": table.name.replace("+", " and ") if links else ""} | {
        name: title_of(report, name) for name in measures
    }
    headings = [
        _Heading(text, links.sorted_by(name) if links else "", bool(links) and name == table.sort)
        for name, text in texts.items()
    ]
    if rows.columns == ["key"]:
        return TableSection(title, f"counting{PENDING}", headings, [], table.name)
    columns = [
        [figure(name, value) for value in rows[name]] if name in rows else [PENDING] * len(rows) for name in measures
    ]
    if (before := rows.get_column(f"before_{drawn}", default=None)) is not None:
        headings.append(_Heading(f"{title_of(report, drawn)} before", is_minor=report.is_comparable))
        columns.append([figure(drawn, value) for value in before])
        if report.is_comparable:
            headings.append(_Heading("Change"))
            columns.append([change(report, drawn, *pair) for pair in zip(rows[drawn], before, strict=True)])
    elif shares := Shares.of(table, rows, report.snapshot.totals, drawn):
        headings.append(_Heading("Share", is_minor=len(measures) > 2))
        columns.append(shares.texts)
    values = [max(0, value or 0) for value in rows[drawn]]
    most, lines = max(values, default=0) or 1, []
    for key, parts, value, *cells in zip(rows["key"], keys or report.key_texts(ranking), values, *columns, strict=True):
        onward = links.of_row(table, key) if links else None
        lines.append(_Row(round(100 * value / most), parts[0], parts[1:], cells, onward))
    more = links.with_more_rows(table) if links and _extent(ranking) else ""
    remark = " · ".join(filter(None, [_extent(ranking) or "none" * (not lines), remark]))
    return TableSection(title, remark, headings, lines, table.name, more)


def funnel_sections(report: QueryResult) -> Iterator[TableSection]:
    """Yields a table for a report's funnel, and one for each key that it is split by."""
    for title, stages in funnel.funnels(report):
        rows = [_Row(round(100 * each.bar), each.step, [], list(each.cells)) for each in stages]
        yield TableSection(title, "", list(map(_Heading, ("", *funnel.HEADINGS))), rows)
