"""Turns a report into a page: its heading, totals, sections and definitions."""

import os
from typing import NamedTuple

from aggregators.columns.fields import base_of
from aggregators.columns.pairs import parts_of
from aggregators.query.funnel import is_step
from aggregators.query.measures import measure_named
from logtop.client.columns import shown_measures, shown_totals
from logtop.client.display import PENDING, figure
from logtop.client.notices import Topic
from logtop.engine.report import QueryResult
from logtop.enrich.geo import GEO_DIMENSIONS
from logtop.outputs.cohorts import Triangle, triangles
from logtop.outputs.html import overview
from logtop.outputs.html.charts import chart_of
from logtop.outputs.html.document import MOST_MEASURES, render
from logtop.outputs.html.messages import for_a_reader, short_name
from logtop.outputs.html.tables import Links, TableSection, change, funnel_sections, table_section, title_of
from logtop.version import __version__

#: What PV and UV mean in a log that is not a web server's own, whose lines need not be requests for files.
_PLAINER_MEANINGS = {
    "pv": "The number of records, which is one for each line that was counted",
    "uv": "Distinct visitors. Each row has its own, so rows do not add up to the total",
}


class Total(NamedTuple):
    """One figure of all the requests, in words."""

    title: str
    value: str
    #: In a comparison.
    change: str
    before: str
    #: On a live page: the address that charts it, and whether the chart shows it now.
    link: str
    is_charted: bool


def as_html(report: QueryResult, source: str, title: str | None = None, credit: str = "") -> str:
    """Returns the report as one HTML document. `credit` names the source of places, and is shown only with them."""
    values, lines = report_values(report, source, title, credit), report.lines
    about = (
        title and short_name(source),
        report.period_text,
        report.lines_text,
        report.selection.in_words(report.utc_offset),
    )
    nothing = "No line was left once the filters had been applied." if lines.filtered else "The log has no lines."
    is_overview = overview.is_overview(report)
    values |= {"trend": overview.trend(report) if is_overview else None, "is_overview": is_overview}
    return render("report.html", is_live=False, **values, about=about, nothing="" if lines.counted else nothing)


def report_values(
    report: QueryResult, source: str, title: str | None, credit: str, links: Links | None = None
) -> dict[str, object]:
    """Returns the values that the report and the served page share."""
    snapshot = report.snapshot
    known = shown_totals(snapshot, report.schema.chosen)
    shown = [
        name for name in snapshot.query.totals if name in known or (name not in snapshot.totals and not is_step(name))
    ]
    in_tables = (name for each in snapshot.rankings for name in shown_measures(each.table, snapshot.totals, shown))
    measures = (name for name in dict.fromkeys([*shown, *in_tables]) if not is_step(name))
    named = (*report.selection.fields, *(part for each in snapshot.rankings for part in parts_of(each.table.dimension)))
    has_places = any(base_of(name) in GEO_DIMENSIONS and base_of(name) not in report.schema.own for name in named)
    tables, cohorts = _sections(report, links)
    return {
        "title": title,
        "source": short_name(source),
        "baseline": report.baseline_text if snapshot.totals_before else "",
        "notes": _notes(report, is_live=bool(links)),
        "totals": [_total(report, name, links) for name in shown],
        "chart": chart_of(report, is_live=bool(links)),
        "tables": tables,
        "triangles": cohorts,
        "funnels": [] if snapshot.is_pending else list(funnel_sections(report)),
        "widest": min(MOST_MEASURES, max((len(each.headings) - 1 for each in tables), default=3)),
        "definitions": [(title_of(report, name), _meaning(report, name)) for name in measures],
        "version": __version__,
        "credit": credit if has_places else "",
    }


def _sections(report: QueryResult, links: Links | None) -> tuple[list[TableSection], list[Triangle]]:
    if overview.is_overview(report):
        return overview.tables(report), []
    tables, cohorts = list[TableSection](), list[Triangle]()
    for ranking in (each for each in report.snapshot.rankings if not is_step(each.table.measures[0])):
        cohorts += (own := [] if report.snapshot.is_pending else triangles(report, ranking))
        tables += () if own else (table_section(report, *each, links=links) for each in report.sections(ranking))
    return tables, cohorts


def _total(report: QueryResult, name: str, links: Links | None) -> Total:
    snapshot, now, before = report.snapshot, report.snapshot.totals, report.snapshot.totals_before or {}
    value, earlier = (figure(name, each[name]) if name in each else PENDING for each in (now, before))
    compared = (change(report, name, now.get(name), before.get(name)), earlier) if before else ("", "")
    link = links.charting(name) if links and (snapshot.chart or snapshot.is_pending) else ""
    return Total(title_of(report, name), value, *compared, link, name == (snapshot.query.chart_measure or "pv"))


def _notes(report: QueryResult, *, is_live: bool) -> list[str]:
    """The guess at the site's name is for whoever made the page. A live page tells of gaps with its news."""
    notes = [
        each.text for each in report.about(Topic.NOTE) if each.text not in (report.site_note, *report.snapshot.notes)
    ]
    notes += (f"Skipped {os.path.basename(each.file)}: {each.text}" for each in report.about(Topic.SKIPPED))
    notes += (f"Gap in {os.path.basename(each.file)}: {each.text}" for each in report.about(Topic.GAP) if not is_live)
    return [for_a_reader(note, report.utc_offset) for note in notes]


def _meaning(report: QueryResult, name: str) -> str:
    is_of_a_server = {"page", "status"} <= report.schema.own
    return measure_named(name).meaning if is_of_a_server or name not in _PLAINER_MEANINGS else _PLAINER_MEANINGS[name]
