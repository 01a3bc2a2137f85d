"""The page as a whole: its heading, totals, sections and definitions."""

from collections.abc import Iterator
from dataclasses import dataclass

from aggregators.columns.pairs import parts_of
from aggregators.measures.catalog import MEASURES
from logtop import __version__
from logtop.client.display import figure
from logtop.client.notices import Topic
from logtop.engine.report import Report
from logtop.enrich.geo import GEO_DIMENSIONS
from logtop.outputs.html.charts import requests_chart
from logtop.outputs.html.document import document
from logtop.outputs.html.overview import is_overview, overview_sections
from logtop.outputs.html.tables import Link, change, table_section, text, title_of


@dataclass(frozen=True)
class Live:
    """What a served page has besides the report: HTML above the figures, and a link for each row."""

    top: str
    link: Link


def as_html(report: Report, source: str, title: str | None = None, credit: str = "", live: Live | None = None) -> str:
    """`credit` is given if places are shown."""
    snapshot, link = report.snapshot, live.link if live else None
    about = (
        source if title else "",
        ", ".join(report.formats),
        report.lines_text,
        report.period_text,
        str(report.selection),
    )
    skipped = (f"Skipped {each.file}: {each.text}" for each in report.about(Topic.SKIPPED))
    notes = "".join(
        f'<p class="note">{text(note)}</p>' for note in (*(each.text for each in report.about(Topic.NOTE)), *skipped)
    )
    named = (*report.selection.fields, *(part for each in snapshot.rankings for part in parts_of(each.table.dimension)))
    has_places = any(name in GEO_DIMENSIONS and name not in report.schema.own for name in named)
    if is_overview(report):
        body = overview_sections(report)
    else:
        sections = (
            table_section(report, *section, link=link)
            for each in snapshot.rankings
            for section in report.sections(each)
        )
        tables = f'<main class="wide{len(snapshot.totals)}">\n{"".join(sections)}</main>'
        body = requests_chart(snapshot.chart) + tables
    compared = report.baseline_text and f"<br>Compared with the period before: {report.baseline_text}"
    whole = f"""<h1>{text(title or source)}</h1>
<p class="about">{text(" · ".join(filter(None, about)))}{compared}</p>
{live.top if live else ""}{notes}
<dl class="totals">{"".join(_totals(report))}</dl>
{body}
<footer><dl>{"".join(_definitions(report))}</dl>
Counted exactly by logtop {__version__}. {text(credit) if has_places else ""}</footer>"""
    return document(title or f"{source} · logtop", whole, is_live=bool(live))


def _totals(report: Report) -> Iterator[str]:
    before = report.snapshot.totals_before
    for name, value in report.snapshot.totals.items():
        earlier = (
            f"<small>{change(report, name, value, before[name])} was {figure(name, before[name])}</small>"
            if before
            else ""
        )
        yield f"<div><dt>{title_of(report, name)}</dt><dd>{figure(name, value)}{earlier}</dd></div>"


def _definitions(report: Report) -> Iterator[str]:
    shown = {*report.snapshot.totals, *(name for each in report.snapshot.rankings for name in each.table.measures)}
    for name in dict.fromkeys([*report.snapshot.totals, *filter(shown.__contains__, MEASURES)]):
        yield f"<dt>{title_of(report, name)}</dt><dd>{text(MEASURES[name].meaning)}</dd>"
