"""Turns a report into a page: its heading, totals, sections and definitions."""

from aggregators.columns.fields import base_of
from aggregators.columns.pairs import parts_of
from aggregators.query.measures import measure_named
from logtop.client.columns import shown_measures, shown_totals
from logtop.client.display import figure
from logtop.client.notices import Topic
from logtop.engine.report import QueryResult
from logtop.enrich.geo import GEO_DIMENSIONS
from logtop.outputs.html import overview
from logtop.outputs.html.charts import requests_chart
from logtop.outputs.html.document import render
from logtop.outputs.html.tables import RowLink, change, table_section, title_of
from logtop.version import __version__


def as_html(report: QueryResult, source: str, title: str | None = None, credit: str = "") -> str:
    """Returns the report as one HTML document. `credit` names the source of places, and is shown only with them."""
    return render("report.html", is_live=False, **report_values(report, source, title, credit))


def report_values(
    report: QueryResult, source: str, title: str | None, credit: str, link: RowLink | None = None
) -> dict[str, object]:
    """Returns the values that the template report.html needs. With `link`, each row of a table is a link."""
    snapshot, before = report.snapshot, report.snapshot.totals_before
    if is_overview := overview.is_overview(report):
        tables = overview.tables(report)
    else:
        sections = (section for ranking in snapshot.rankings for section in report.sections(ranking))
        tables = [table_section(report, *section, link=link) for section in sections]
    shown = shown_totals(snapshot, report.schema.chosen)
    totals = [
        (title_of(report, name), figure(name, value))
        + ((change(report, name, value, before[name]), figure(name, before[name])) if before else ("", ""))
        for name, value in shown.items()
    ]
    named = (*report.selection.fields, *(part for each in snapshot.rankings for part in parts_of(each.table.dimension)))
    has_places = any(base_of(name) in GEO_DIMENSIONS and name not in report.schema.own for name in named)
    in_tables = (name for each in snapshot.rankings for name in shown_measures(each.table, snapshot.totals, shown))
    measures = dict.fromkeys([*shown, *in_tables])
    formats, skipped = ", ".join(report.formats), report.about(Topic.SKIPPED)
    return {
        "title": title,
        "source": source,
        "about": (title and source, formats, report.lines_text, report.period_text, str(report.selection)),
        "baseline": report.baseline_text,
        "notes": [each.text for each in report.about(Topic.NOTE)]
        + [f"Skipped {each.file}: {each.text}" for each in skipped],
        "totals": totals,
        "is_overview": is_overview,
        "trend": overview.trend(report) if is_overview else None,
        "requests": requests_chart(snapshot.chart, report.marks),
        "tables": tables,
        "definitions": [(title_of(report, name), measure_named(name).meaning) for name in measures],
        "version": __version__,
        "credit": credit if has_places else "",
    }
