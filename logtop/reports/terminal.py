"""The report for a person: totals, then a table per dimension."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import zip_longest

import click
from rich.cells import cell_len

from aggregators.catalog import MEASURES, dimension
from aggregators.query import Ranking
from logtop.reports.report import Report
from tui.display import figure, fit, key_text, percent, span_text, sparkline, thin_bar, visible

_BAR_WIDTH, _LEAST_KEY_WIDTH, _GUTTER = 10, 24, 4
#: In a narrow terminal, these go first.
_LEAST_TELLING = ("p99_ms", "max_ms", "p50_ms", "bytes", "p95_ms")
Paint = Callable[..., str]


def _plain(text: str, **style: object) -> str:
    return text


def as_text(report: Report, width: int | None, has_colour: bool) -> str:
    """`width` is the terminal's; with None, as for a pipe, nothing is cut or drawn."""
    paint: Paint = click.style if has_colour else _plain
    tables = [_table(report, ranking, width, paint) for ranking in report.snapshot.rankings]
    sections = [list(_head(report, width, paint)), *_side_by_side(tables, width or 0)]
    return "\n\n".join("\n".join(line.rstrip() for line in section) for section in sections) + "\n"


def _head(report: Report, width: int | None, paint: Paint) -> Iterator[str]:
    dim, snapshot = partial(paint, dim=True), report.snapshot
    about = filter(None, (", ".join(report.formats), report.lines_text))
    yield paint(visible(report.source), bold=True) + "  " + dim(" · ".join(about))
    if report.period_text:
        yield dim(report.period_text)
    if report.filter_text:
        yield dim("only ") + visible(report.filter_text)
    yield ""
    line, used = "", 0
    for name, value in snapshot.totals.items():
        title, text = MEASURES[name].title, figure(name, value)
        if width and used + len(title) + len(text) + 1 > width:
            yield line
            line, used = "", 0
        line += f"{dim(title)} {paint(text, bold=True, fg='cyan')}   "
        used += len(title) + len(text) + 4
    yield line
    if width and snapshot.chart and len(snapshot.chart.requests) > 2:
        chart = snapshot.chart
        marks = zip(sparkline(chart.requests), chart.requests, chart.errors, strict=True)
        drawn = "".join(paint(mark, fg="red" if 10 * errors > total else "cyan") for mark, total, errors in marks)
        yield drawn + dim(f"  peak {max(chart.requests):,} per {span_text(chart.step)}")
    for note in report.notes:
        yield paint(visible(note), fg="yellow")


def _table(report: Report, ranking: Ranking, width: int | None, paint: Paint) -> tuple[list[str], int]:
    """Its lines, all of one width, and that width."""
    table, rows = ranking.table, ranking.rows
    keys = [key_text(key, report.labels.get(table.dimension)) for key in rows["key"]]
    shown = f" (top {len(rows):,} of {ranking.key_count:,})" if len(rows) < ranking.key_count else ""
    title = visible(dimension(table.dimension).title) + shown.replace("top", "first" if table.sort == "key" else "top")
    columns = {name: [MEASURES[name].title, *(figure(name, value) for value in rows[name])] for name in table.measures}
    lead = table.shared(report.schema.lead_measure)
    values = rows[lead].to_list()
    columns["share"] = ["Share", *(percent(value, report.snapshot.totals[lead] or 0) for value in values)]
    widths = {name: max(map(len, cells)) + 2 for name, cells in columns.items()}
    key_width = max(map(cell_len, [title, *keys]))
    bar_width = _BAR_WIDTH + 1 if width and width >= 70 else 0
    if width:
        for name in _LEAST_TELLING:
            if name != table.sort and sum(widths.values()) + bar_width + min(key_width, _LEAST_KEY_WIDTH) > width:
                widths.pop(name, None)
        key_width = max(8, min(key_width, width - sum(widths.values()) - bar_width))

    def figures(row: int) -> str:
        return "".join(columns[name][row].rjust(size) for name, size in widths.items())

    most = max(values, default=0) or 1
    lines = [paint(fit(title, key_width), bold=True) + paint(figures(0), dim=True) + " " * bar_width]
    for row, (key, value) in enumerate(zip(keys, values, strict=True), 1):
        drawn = " " + paint(thin_bar(max(value, 0) / most, _BAR_WIDTH), fg="cyan") if bar_width else ""
        lines.append(fit(key, key_width) + figures(row) + drawn)
    return lines, key_width + sum(widths.values()) + bar_width


def _side_by_side(tables: list[tuple[list[str], int]], width: int) -> Iterator[list[str]]:
    while tables:
        lines, used = tables.pop(0)
        while tables and used + _GUTTER + tables[0][1] <= width:
            beside, more = tables.pop(0)
            pairs = zip_longest(lines, beside)
            lines = [(left or " " * used) + " " * _GUTTER + (right or " " * more) for left, right in pairs]
            used += _GUTTER + more
        yield lines
