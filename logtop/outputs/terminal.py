"""The report for a person: totals, then a table per dimension."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import zip_longest

import click
from rich.cells import cell_len

from aggregators.measures.catalog import MEASURES
from aggregators.query.query import Ranking
from logtop.client.columns import Shares, shown_measures, shown_totals
from logtop.client.display import (
    change_share,
    figure,
    fit,
    mark_row,
    measure_title,
    shorten_key,
    span_text,
    sparkline,
    thin_bar,
    visible,
)
from logtop.client.notices import Topic
from logtop.engine.report import QueryResult

_BAR_WIDTH, _LEAST_KEY_WIDTH, _GUTTER = 10, 24, 4
#: In a narrow terminal, a measure may be dropped if its `look.room` is more than this.
_ALWAYS_SHOWN = 70
Paint = Callable[..., str]


def _plain(text: str, **style: object) -> str:
    return text


def as_text(report: QueryResult, source: str, width: int | None, has_colour: bool) -> str:
    """Returns a report as text for a terminal of this `width`. With None, as for a pipe, nothing is cut or drawn."""
    paint: Paint = click.style if has_colour else _plain
    rankings = report.snapshot.rankings
    if tuple(each.table.dimension for each in rankings) == report.schema.main:  # the user named no table
        rankings = tuple(each for each in rankings if each.rows["key"].count() or each.key_count > 1) or rankings
    tables = [_table(report, *section, width, paint) for each in rankings for section in report.sections(each)]
    sections = [list(_head(report, source, width, paint)), *_side_by_side(tables, width or 0)]
    return "\n\n".join("\n".join(line.rstrip() for line in section) for section in sections) + "\n"


def _head(report: QueryResult, source: str, width: int | None, paint: Paint) -> Iterator[str]:
    dim, snapshot = partial(paint, dim=True), report.snapshot
    about = filter(None, (", ".join(report.formats), report.lines_text))
    yield paint(visible(source), bold=True) + "  " + dim(" · ".join(about))
    if report.period_text:
        yield dim(report.period_text)
    if only := str(report.selection):
        yield dim("only ") + visible(only)
    if report.baseline_text:
        yield dim("compared with the span ") + report.baseline_text
    yield ""
    line, used = "", 0
    for name, value in shown_totals(snapshot, report.schema.chosen).items():
        title, text = measure_title(name), figure(name, value)
        if snapshot.totals_before:
            text += f" ({_against(report, name, value, snapshot.totals_before[name])})"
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
        places = [((mark.time - chart.start) // chart.step, mark.text) for mark in report.marks]
        if row := mark_row([each for each in places if 0 <= each[0] < chart.count], width).rstrip():
            yield paint(row, fg="magenta")
    for note in report.about(Topic.NOTE):
        yield paint(visible(note.text), fg="yellow")


def _against(report: QueryResult, measure: str, now: float | None, before: float | None) -> str:
    has_share = report.is_comparable and MEASURES[measure].style.unit != "percent"
    return f"was {figure(measure, before)}" + (
        f", {change_share(now, before)}" if has_share and before and now is not None else ""
    )


def _keys(parts: list[list[str]], width: int | None) -> list[str]:
    """Joins the parts of each key so that they line up. No part but the last takes over a third of the width."""
    widths = [min(max(map(cell_len, column)), width // 3 if width else 1 << 30) for column in zip(*parts, strict=True)]
    return ["  ".join([*map(fit, key[:-1], widths), key[-1]]) for key in parts]


def _table(report: QueryResult, title: str, ranking: Ranking, width: int | None, paint: Paint) -> tuple[list[str], int]:
    """Returns a table's lines, which are all equally wide, and their width."""
    table, rows = ranking.table, ranking.rows
    measures = shown_measures(table, report.snapshot.totals, report.schema.chosen)
    if width and not report.schema.chosen and table.sort != "uv" and (table.dimension,) == report.schema.visitor:
        measures = [name for name in measures if name != "uv"]  # each row is one visitor
    keys = _keys(report.key_texts(ranking), width)
    shown = f" (top {len(rows):,} of {ranking.key_count:,})" if len(rows) < ranking.key_count else ""
    title += shown.replace("top", "first" if table.sort == "key" else "top")
    columns = {name: [measure_title(name), *(figure(name, value) for value in rows[name])] for name in measures}
    if (before := rows.get_column(f"before_{table.compared}", default=None)) is not None:
        moves = map(partial(_against, report, table.compared), rows[table.compared], before)
        columns["before"] = [f"{measure_title(table.compared)} before", *(move.removeprefix("was ") for move in moves)]
    if shares := Shares.of(table, rows, report.snapshot.totals, report.schema.lead_measure):
        columns["share"] = ["Share", *shares.texts]
    widths = {name: max(map(len, cells)) + 2 for name, cells in columns.items()}
    key_width = max(map(cell_len, [title, *keys]))
    bar_width = _BAR_WIDTH + 1 if shares and width and width >= 70 else 0
    if width:
        optional = (
            name for name in measures if MEASURES[name].style.min_width > _ALWAYS_SHOWN and not report.schema.chosen
        )
        for name in sorted(optional, key=lambda name: -MEASURES[name].style.min_width):
            if name != table.sort and sum(widths.values()) + bar_width + min(key_width, _LEAST_KEY_WIDTH) > width:
                widths.pop(name, None)
        key_width = max(8, min(key_width, width - sum(widths.values()) - bar_width))

    def figures(row: int) -> str:
        return "".join(columns[name][row].rjust(size) for name, size in widths.items())

    lines = [paint(fit(title, key_width), bold=True) + paint(figures(0), dim=True) + " " * bar_width]
    for row, key in enumerate(keys, 1):
        drawn = " " + paint(thin_bar(shares.bars[row - 1], _BAR_WIDTH), fg="cyan") if shares and bar_width else ""
        lines.append(fit(shorten_key(key, key_width), key_width) + figures(row) + drawn)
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
