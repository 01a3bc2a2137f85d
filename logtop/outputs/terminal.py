"""The report for a person: totals, then a table per dimension."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import accumulate, zip_longest

import click
from rich.cells import cell_len

from aggregators.query.measures import measure_named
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
from logtop.outputs.cohorts import Triangle, triangles
from logtop.outputs.funnel import HEADINGS, Stage, funnels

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
    tables = [_funnel(*each, width, paint) for each in funnels(report)]
    for ranking in () if tables else rankings:
        tables += [_triangle(each, width, paint) for each in triangles(report, ranking)] or (
            _table(report, *section, width, paint) for section in report.sections(ranking)
        )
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
    line, used, totals = "", 0, shown_totals(snapshot, report.schema.chosen)
    yield from [""] * bool(totals)
    for name, value in totals.items():
        title, text = measure_title(name), figure(name, value)
        if snapshot.totals_before:
            text += f" ({_against(report, name, value, snapshot.totals_before[name])})"
        if width and used + len(title) + len(text) + 1 > width:
            yield line
            line, used = "", 0
        line += f"{dim(title)} {paint(text, bold=True, fg='cyan')}   "
        used += len(title) + len(text) + 4
    yield from [line] * bool(totals)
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
    has_share = report.is_comparable and measure_named(measure).style.unit != "percent"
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
            name
            for name in measures
            if measure_named(name).style.min_width > _ALWAYS_SHOWN and not report.schema.chosen
        )
        for name in sorted(optional, key=lambda name: -measure_named(name).style.min_width):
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


def _funnel(title: str, stages: list[Stage], width: int | None, paint: Paint) -> tuple[list[str], int]:
    rows = [[title, *HEADINGS], *([visible(each.step), *each.cells] for each in stages)]
    lines, used = _aligned(rows, width and width - _BAR_WIDTH, paint)
    room = min(3 * _BAR_WIDTH, (width or 1 << 30) - used - 1)
    bars = [" " * room, *(paint(thin_bar(each.bar, room), fg="cyan") for each in stages)]
    return [f"{line} {bar}" for line, bar in zip(lines, bars, strict=True)], width or 1


def _triangle(triangle: Triangle, width: int | None, paint: Paint) -> tuple[list[str], int]:
    """Leaves out the later columns if they do not fit."""
    rows = [[triangle.title, *triangle.headings]]
    rows += (
        [key, *(f"{each.figure} ({each.share})" if each.share else each.figure for each in cells)]
        for key, cells in triangle.rows
    )
    sizes = accumulate(max(map(cell_len, column)) + 2 for column in zip_longest(*rows, fillvalue=""))
    fitting = max(2, sum(size <= (width or size) + 2 for size in sizes))
    lines, _ = _aligned([row[:fitting] for row in rows], width, paint)
    cut = f"{len(rows[0]) - fitting} later columns do not fit" * (fitting < len(rows[0]))
    return [*lines, *(paint(each.capitalize(), dim=True) for each in (triangle.remark, cut) if each)], width or 1


def _aligned(rows: list[list[str]], width: int | None, paint: Paint) -> tuple[list[str], int]:
    """Sets a heading and some rows in columns, of which the first is cut if need be. Also returns their width."""
    first, *others = (max(map(cell_len, column)) for column in zip_longest(*rows, fillvalue=""))
    first = max(8, min(first, (width or 1 << 30) - sum(others) - 2 * len(others)))
    keys = [fit(row[0], first) for row in rows]
    cells = ["".join(cell.rjust(size + 2) for cell, size in zip(row[1:], others, strict=False)) for row in rows]
    lines = [paint(keys[0], bold=True) + paint(cells[0], dim=True), *map(str.__add__, keys[1:], cells[1:])]
    return lines, first + sum(others) + 2 * len(others)


def _side_by_side(tables: list[tuple[list[str], int]], width: int) -> Iterator[list[str]]:
    while tables:
        lines, used = tables.pop(0)
        while tables and used + _GUTTER + tables[0][1] <= width:
            beside, more = tables.pop(0)
            pairs = zip_longest(lines, beside)
            lines = [(left or " " * used) + " " * _GUTTER + (right or " " * more) for left, right in pairs]
            used += _GUTTER + more
        yield lines
