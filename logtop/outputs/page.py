"""The report as one HTML page that fetches nothing and runs nothing."""

from html import escape
from importlib.resources import files

from aggregators.fields import field_named
from aggregators.measures import MEASURES
from aggregators.moments import reading, zone_name
from aggregators.query import Ranking
from aggregators.timeline import Chart
from logtop import __version__
from logtop.client.display import figure, key_text, span_text, visible
from logtop.client.notices import Topic
from logtop.client.shares import Shares
from logtop.ingest.enrich.geo import GEO_DIMENSIONS
from logtop.planning.report import Report

CHART_BUCKETS = 160


def _text(untrusted: str) -> str:
    return escape(visible(untrusted))


def as_html(report: Report, source: str, credit: str = "") -> str:
    snapshot = report.snapshot
    about = (", ".join(report.formats), report.lines_text, report.period_text, str(report.selection))
    totals = (
        f"<div><dt>{MEASURES[name].title}</dt><dd>{figure(name, value)}</dd></div>"
        for name, value in snapshot.totals.items()
    )
    skipped = (f"Skipped {each.file}: {each.text}" for each in report.about(Topic.SKIPPED))
    notes = (*(each.text for each in report.about(Topic.NOTE)), *skipped)
    has_places = any(ranking.table.dimension in GEO_DIMENSIONS for ranking in snapshot.rankings)
    return f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{_text(source)} · logtop</title>
<style>{files(__package__).joinpath("page.css").read_text()}</style>
</head>
<body>
<h1>{_text(source)}</h1>
<p class="about">{_text(" · ".join(filter(None, about)))}</p>
{"".join(f'<p class="note">{_text(note)}</p>' for note in notes)}
<dl>{"".join(totals)}</dl>
{_chart(snapshot.chart) if snapshot.chart and len(snapshot.chart.requests) > 1 else ""}
<main style="--measures:{len(snapshot.totals)}">
{"".join(_table(report, ranking) for ranking in snapshot.rankings)}</main>
<footer>Counted exactly by logtop {__version__}. A row's UV is its own distinct visitors, so rows do not add up to
the total. {_text(credit) if has_places else ""}</footer>
</body>
</html>
"""


def _chart(chart: Chart) -> str:
    most, count = max(chart.requests) or 1, len(chart.requests)

    def label(bucket: int) -> str:
        when = reading(chart.start + bucket * chart.step, chart.clock)
        return (
            f"{when:%Y-%m-%d}"
            if chart.step >= 86_400
            else f"{when:%b %d %H:%M}" + (f":{when:%S}" if chart.step < 60 else "")
        )

    def block(bucket: int, value: int, kind: str) -> str:
        height = 100 * value / most
        return f'<rect class="{kind}" x="{bucket + 0.08}" y="{100 - height:.2f}" width=".84" height="{height:.2f}"/>'

    bars = "".join(
        f"<g><title>{label(bucket)}: {requests:,} requests, {errors:,} 5xx</title>"
        f"{block(bucket, requests, 'all')}{block(bucket, errors, 'errors') if errors else ''}</g>"
        for bucket, (requests, errors) in enumerate(zip(chart.requests, chart.errors, strict=True))
    )
    ticks = "".join(
        f'<span style="left:{100 * bucket / count:.2f}%">{label(bucket)}</span>'
        for bucket in range(0, count - count // 10, -(-count // 6))
    )
    return (
        f"<section><h2>Requests per {span_text(chart.step)} <small>peak {most:,} · <i>5xx in red</i> · "
        f'{zone_name(chart.clock)}</small></h2><svg role="img" aria-label="Requests '
        f'over time" viewBox="0 0 {count} 100" '
        f'preserveAspectRatio="none">{bars}</svg><div class="axis">{ticks}</div></section>'
    )


def _table(report: Report, ranking: Ranking) -> str:
    table = ranking.table
    shares = Shares.of(table, ranking.rows, report.snapshot.totals, report.schema.lead_measure)
    head = "".join(f"<th>{MEASURES[name].title}</th>" for name in table.measures) + ("<th>Share</th>" if shares else "")
    body = "".join(
        f'<tr><td style="--bar:{100 * shares.bars[place] if shares else 0:.1f}%">'
        f"{escape(key_text(row['key'], report.labels.get(table.dimension)))}</td>"
        + "".join(f"<td>{figure(name, row[name])}</td>" for name in table.measures)
        + (f"<td>{escape(shares.texts[place])}</td></tr>\n" if shares else "</tr>\n")
        for place, row in enumerate(ranking.rows.iter_rows(named=True))
    )
    title = f"{_text(field_named(table.dimension).title)} <small>{len(ranking.rows):,} of {ranking.key_count:,}</small>"
    return f"<section><h2>{title}</h2><table><tr><th></th>{head}</tr>\n{body}</table></section>\n"
