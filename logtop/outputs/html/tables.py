"""Tables, and the text in them."""

from collections.abc import Callable
from html import escape

from aggregators.measures.catalog import MEASURES
from aggregators.query.query import Ranking, Table
from logtop.client.display import change_share, figure, visible
from logtop.client.shares import Shares
from logtop.engine.report import Report

#: From a row to the address that narrows a live page to it.
Link = Callable[[Table, str | None], str]
#: In a report for a site's owner, these read better than the short titles.
_LONG_TITLES = {
    "pv": "Requests",
    "views": "Page views",
    "bounce_pct": "Bounce rate",
    "visit_s": "Visit length",
    "error_pct": "Server errors",
    "p50_ms": "Median",
}


def text(untrusted: str) -> str:
    return escape(visible(untrusted))


def title_of(report: Report, measure: str) -> str:
    title = MEASURES[measure].title
    return _LONG_TITLES.get(measure, title) if "viewers" in report.snapshot.totals else title


def change(report: Report, measure: str, now: float | None, before: float | None) -> str:
    """Nothing, unless the log covers both periods."""
    if not report.is_comparable or now is None or before is None:
        return ""
    if now == before:
        return "<b>=</b>"
    if MEASURES[measure].look.unit == "percent":
        return f"<b>{now - before:+.1f} points</b>"
    return f"<b>{change_share(now, before) if before else 'new'}</b>"


def _extent(ranking: Ranking, *, is_said_if_whole: bool) -> str:
    """How many of the table's rows are shown."""
    table, count = ranking.table, len(ranking.rows)
    which = "first" if table.sort == "key" else "top"
    if table.per:  # only the number of all its sections' keys is known
        return f"{which} {count:,}" * (count == table.top)
    if count < ranking.key_count:
        return f"{which} {count:,} of {ranking.key_count:,}"
    return f"{count:,} of {count:,}" * is_said_if_whole


def table_section(
    report: Report,
    title: str,
    ranking: Ranking,
    keys: list[list[str]] | None = None,
    remark: str = "",
    link: Link | None = None,
) -> str:
    """`keys` are how each row's key reads, and `remark` stands beside the title, if not as usual."""
    table, rows = ranking.table, ranking.rows
    shares = Shares.of(table, rows, report.snapshot.totals, report.schema.lead_measure)
    compared = table.compared if f"before_{table.compared}" in rows.columns else None
    titles = [title_of(report, name) for name in table.measures]
    titles += [f"{title_of(report, compared)} before"] if compared else ["Share"] if shares else []
    most = max((value or 0 for value in rows[table.compared]), default=0) or 1
    lines = []
    for place, (row, parts) in enumerate(
        zip(rows.iter_rows(named=True), keys or report.key_texts(ranking), strict=True)
    ):
        cells = [figure(name, row[name]) for name in table.measures]
        if compared:
            before = row[f"before_{compared}"]
            cells.append(f"{figure(compared, before)} {change(report, compared, row[compared], before)}")
        elif shares:
            cells.append(escape(shares.texts[place]))
        bar = shares.bars[place] if shares else max(0, row[table.compared] or 0) / most
        key = escape(parts[0]) + "".join(f" <small>{escape(part)}</small>" for part in parts[1:])
        key = f'<a href="{escape(link(table, row["key"]))}">{key}</a>' if link else key
        lines.append(
            f'<tr><td class="bar{round(100 * bar)}">{key}</td>{"".join(f"<td>{cell}</td>" for cell in cells)}</tr>\n'
        )
    remark = " · ".join(filter(None, [_extent(ranking, is_said_if_whole=keys is None), remark]))
    head = "".join(f"<th>{name}</th>" for name in titles)
    heading = f"<h2>{text(title)} <small>{text(remark)}</small></h2>"
    return f"<section>{heading}<table><tr><th></th>{head}</tr>\n{''.join(lines)}</table></section>\n"
