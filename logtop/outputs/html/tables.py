"""Works out the text of a table's headings and cells."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from aggregators.query.measures import measure_named
from aggregators.query.query import Ranking, Table
from logtop.client.columns import Shares, shown_measures
from logtop.client.display import change_share, figure, measure_title
from logtop.engine.report import QueryResult

#: Gives the address that narrows a live page to one key of a table.
RowLink = Callable[[Table, str | None], str]
#: In a report for a site's owner, these read better than the short titles.
_LONG_TITLES = {
    "pv": "Requests",
    "views": "Page views",
    "visit_s": "Visit length",
    "error_pct": "Server errors",
    "p50_ms": "Median",
}


class _Row(NamedTuple):
    #: The length of the bar behind the key, from 0 to 100.
    bar: int
    key: str
    #: Shown after the key in smaller type, as the second part of a pair is.
    details: list[str]
    link: str
    cells: list[str]
    #: In a comparison, shown after the last cell.
    change: str


@dataclass(frozen=True)
class TableSection:
    """A table and its title, as plain text for a template."""

    title: str
    remark: str
    headings: list[str]
    rows: list[_Row]


def title_of(report: QueryResult, measure: str) -> str:
    """Returns a measure's title, in its longer form if the report is for a site's owner."""
    title = measure_title(measure)
    return _LONG_TITLES.get(measure, title) if "viewers" in report.snapshot.totals else title


def change(report: QueryResult, measure: str, now: float | None, before: float | None) -> str:
    """Says how a figure moved, as in "+12%". It is empty unless the log covers both periods."""
    if now is None or before is None or not report.is_comparable:
        return ""
    if now == before:
        return "="
    if measure_named(measure).style.unit == "percent":
        return f"{now - before:+.1f} points"
    return change_share(now, before) if before else "new"


def _extent(ranking: Ranking, *, is_said_if_whole: bool) -> str:
    """Says how many of the table's rows are shown."""
    table, count = ranking.table, len(ranking.rows)
    which = "first" if table.sort == "key" else "top"
    if table.per:  # the number of keys is known only for all its sections together
        return f"{which} {count:,}" * (count == table.top)
    if count < ranking.key_count:
        return f"{which} {count:,} of {ranking.key_count:,}"
    return f"{count:,} of {count:,}" * is_said_if_whole


def table_section(
    report: QueryResult,
    title: str,
    ranking: Ranking,
    keys: list[list[str]] | None = None,
    remark: str = "",
    link: RowLink | None = None,
) -> TableSection:
    """Turns a ranking into a table. `keys` replace the usual text of its keys, and `remark` follows its title."""
    table, rows = ranking.table, ranking.rows
    shares = Shares.of(table, rows, report.snapshot.totals, report.schema.lead_measure)
    compared = table.compared if f"before_{table.compared}" in rows.columns else None
    measures = shown_measures(table, report.snapshot.totals, report.schema.chosen)
    headings = [title_of(report, name) for name in measures]
    headings += [f"{title_of(report, compared)} before"] if compared else ["Share"] if shares else []
    most = max((value or 0 for value in rows[table.compared]), default=0) or 1
    lines = []
    for place, (row, parts) in enumerate(
        zip(rows.iter_rows(named=True), keys or report.key_texts(ranking), strict=True)
    ):
        cells, moved = [figure(name, row[name]) for name in measures], ""
        if compared:
            cells.append(figure(compared, before := row[f"before_{compared}"]))
            moved = change(report, compared, row[compared], before)
        elif shares:
            cells.append(shares.texts[place])
        bar = shares.bars[place] if shares else max(0, row[table.compared] or 0) / most
        lines.append(_Row(round(100 * bar), parts[0], parts[1:], link(table, row["key"]) if link else "", cells, moved))
    remark = " · ".join(filter(None, [_extent(ranking, is_said_if_whole=keys is None), remark]))
    return TableSection(title, remark, headings, lines)
