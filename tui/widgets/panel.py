"""One ranked table."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, cast

from rich.cells import cell_len
from rich.segment import Segment
from rich.style import Style
from typing_extensions import override

from aggregators.columns.fields import field_named
from aggregators.query.measures import measure_named
from aggregators.query.query import Ranking
from logtop.client.columns import Shares, shown_measures
from logtop.client.display import (
    PENDING,
    change_text,
    figure,
    fit,
    measure_title,
    part_texts,
    shorten_key,
    thin_bar,
    visible,
)
from tui.palette import PLAIN
from tui.state import Cursor, PanelState
from tui.widgets.line_widget import Line, length_of
from tui.widgets.row_list import RowList

_LEAST_KEY_WIDTH = 15
#: In a narrower panel the shares have no heading, which would be wider than they are.
_ROOM_FOR_SHARE_HEADING = 46


@dataclass(frozen=True)
class _Column:
    """A heading and its cells."""

    heading: str
    cells: list[tuple[str, Style]]
    is_sorted: bool = False
    gap: int = 1

    @property
    def width(self) -> int:
        return self.gap + max([len(self.heading) + self.is_sorted, *(len(text) for text, _ in self.cells)])


class Panel(RowList):
    """Draws the rows of one ranking, with as many columns as fit."""

    def __init__(self, number: int, labels: Mapping[str, Mapping[str, str]]) -> None:
        super().__init__()
        self.number = number
        self.ranking: Ranking | None = None
        self.state = PanelState("page", "key")
        self._all_labels = labels
        self._totals: Mapping[str, float | None] = {}
        self._lead = "pv"
        self._key_width = 0

    @property
    @override
    def row_count(self) -> int:
        return len(self.ranking.rows) if self.ranking else 0

    @property
    def selected(self) -> Cursor | None:
        """The row under the cursor, or None if there are no rows."""
        return Cursor(self.ranking.rows["key"][self.cursor]) if self.ranking and self.row_count else None

    @property
    def has_more_rows(self) -> bool:
        """Whether the table has rows beyond those that were fetched."""
        return self.ranking is not None and not self.ranking.table.has_per and self.row_count < self.ranking.key_count

    @property
    def cut_key(self) -> str:
        """The selected key, if its row cannot show all of it."""
        text = self._key_text(self.selected.key) if self.selected else ""
        return text if cell_len(text) > self._key_width > 0 else ""

    def show(
        self, ranking: Ranking | None, totals: Mapping[str, float | None], lead: str, cursor: Cursor | None
    ) -> bool:
        """Takes a new ranking, and moves the cursor to its key. Returns False if that key is not among the rows."""
        self.ranking, self._totals, self._lead = ranking, totals, lead
        index = ranking.rows["key"].index_of(cursor.key) if ranking and cursor else 0
        self.move_to(self.cursor if index is None else index)
        return index is not None

    @override
    def footnote(self) -> str:
        if not self.ranking:
            return ""
        count, is_compared = (
            self.ranking.key_count,
            f"before_{self.state.sort}" in self.ranking.rows.columns and self.state.sort != "key",
        )
        index = "" if count <= self.page else f"{self.cursor + 1:,} of {count:,}" if self.is_active else f"{count:,}"
        is_by_larger = is_compared and self.is_active and self.ranking.table.rank_by == "larger"
        return " · ".join(filter(None, ["by the larger window" if is_by_larger else "", index]))

    @override
    def paint_rows(self, first: int, count: int, width: int) -> tuple[Line, Line, list[Line]]:
        colours = self.colours
        title = [
            Segment(f" {self.number + 1} ", colours.accent),
            Segment(visible(field_named(self.state.dimension).title) + " ", colours.strong),
            Segment((f"/{visible(self.state.search)} " if self.state.search else ""), colours.warning),
        ]
        if not self.ranking or not count:
            return title, [], []
        table, rows = self.ranking.table, self.ranking.rows.slice(first, count).to_dicts()
        barred = table.sort if table.sort != "key" else self._lead if self._lead in table.measures else table.compared
        measures = shown_measures(table, self._totals)
        columns = [
            self._measure_column(name, rows, name == table.sort and table.rank_by != "change") for name in measures
        ]
        shares = Shares.of(table, self.ranking.rows.slice(first, count), self._totals, self._lead)
        percents = _Column(
            "Share" if width >= _ROOM_FOR_SHARE_HEADING else "",
            [(text, colours.dim) for text in shares.texts] if shares else [],
        )
        if f"before_{table.compared}" in rows[0]:
            columns.insert(
                measures.index(table.compared) + 1,
                replace(self._change_column(table.compared, rows), is_sorted=table.rank_by == "change"),
            )
        bar_width = max(4, min(24, width // 8))
        if shares and width - sum(column.width for column in columns) - percents.width - 4 >= _LEAST_KEY_WIDTH - 1:
            columns.insert(measures.index(shares.measure) + 1, percents)
        if width - sum(column.width + 1 for column in columns) - bar_width >= _LEAST_KEY_WIDTH + 3:
            columns = [replace(column, gap=2) for column in columns]
        room = width - sum(column.width for column in columns)
        spare = room - max(_LEAST_KEY_WIDTH, length_of(title))
        bar_width = min(bar_width, spare) if spare >= 3 else 0
        self._key_width = room - bar_width
        most = cast(int, self.ranking.rows[barred].max()) or 1
        lines = []
        for index, row in enumerate(rows):
            is_status = table.dimension == "status" and row["key"] is not None
            style = colours.for_status(row["key"]) if is_status else colours.dim if row["key"] is None else PLAIN
            line = [Segment(self._fitted(row["key"]), style)]
            line += [Segment(column.cells[index][0].rjust(column.width), column.cells[index][1]) for column in columns]
            if bar_width:
                drawn = thin_bar(max(row[barred] or 0, 0) / most, bar_width - 1)
                line.append(Segment(" " + drawn, style if is_status else colours.main))
            lines.append(line)
        return title, self._headings(columns, bar_width), lines

    def _headings(self, columns: list[_Column], bar_width: int) -> Line:
        colours = self.colours
        edge = colours.main if self.is_active else colours.line
        headings = []
        for column in columns:
            text = ("▾" if column.is_sorted else "") + column.heading
            headings += [
                Segment("─" * (column.width - len(text)), edge),
                Segment(text, colours.strong if column.is_sorted else colours.dim),
            ]
        return [*headings, Segment("─" * bar_width, edge)]

    def _measure_column(self, name: str, rows: list[dict[str, Any]], is_sorted: bool) -> _Column:
        colours = self.colours
        if name not in rows[0]:
            cells = [(PENDING.rjust(5), colours.dim)] * len(rows)
        elif measure_named(name).style.is_bad:
            cells = [(figure(name, row[name]), colours.bad) if row[name] else ("·", colours.line) for row in rows]
        else:
            cells = [
                (figure(name, row[name]), PLAIN if is_sorted or name == self._lead else colours.dim) for row in rows
            ]
        return _Column(measure_title(name), cells, is_sorted)

    def _change_column(self, name: str, rows: list[dict[str, Any]]) -> _Column:
        def style(row: dict[str, Any]) -> Style:
            rise = (row[name] or 0) - (row[f"before_{name}"] or 0)
            return self.colours.warning if rise > 0 else self.colours.main if rise < 0 else self.colours.dim

        return _Column("Change", [(change_text(name, row[name], row[f"before_{name}"]), style(row)) for row in rows])

    def _fitted(self, key: str | None) -> str:
        """Fits a key to its column. The longest part of a pair is cut first, so that every part shows."""
        assert self.ranking
        parts = part_texts(key, self.ranking.table.dimension, self._all_labels)
        room = self._key_width - 3 * (len(parts) - 1)
        for left, index in enumerate(sorted(range(len(parts)), key=lambda index: cell_len(parts[index]))):
            parts[index] = shorten_key(parts[index], room // (len(parts) - left))
            room -= cell_len(parts[index])
        return fit(" · ".join(parts), self._key_width)

    def _key_text(self, key: str | None) -> str:
        dimension = self.ranking.table.dimension if self.ranking else ""
        return " · ".join(part_texts(key, dimension, self._all_labels))
