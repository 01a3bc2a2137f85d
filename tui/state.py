"""Where the user is, as plain data. Each drill-down is a new Place on a stack, and Esc takes it off."""

from collections.abc import Collection
from dataclasses import dataclass, replace

from aggregators.columns.fields import field_named
from aggregators.measures.catalog import MEASURES
from aggregators.query.conditions import Condition
from aggregators.query.having import Having
from aggregators.query.query import Query, Table
from aggregators.query.schema import Schema
from aggregators.query.selection import Selection
from logtop.client.protocol import FIRST_DEPTH, Opening
from tui.windows import Between, Now, Window

MOST_PANELS = 9
#: After the pages, addresses and statuses come the upstreams, and then these.
_MORE_WEB_PANELS = ("route", "host", "source", "province", "referrer_site", "browser", "agent", "method")
#: What the chart can show: its name, its key in the menu, and the measure that a log needs for it.
CHARTS = {
    "requests": ("r", "pv"),
    "5xx rate": ("5", "errors"),
    "4xx": ("4", "errors"),
    "p95": ("9", "p95_ms"),
    "UV": ("u", "uv"),
    "bytes": ("b", "bytes"),
}
_TOP_PER_KEY = 10
#: Their tables are of visits, and not of requests.
_OF_VISITS = ("entry_page", "exit_page", "returning")
#: With --measures, each that is chosen takes about this much room, after that of the keys.
_COLUMN_WIDTH, _LEAST_WIDTH = 10, 28


@dataclass(frozen=True)
class Cursor:
    """On a row, by its key; None as the key is the unknown row."""

    key: str | None


@dataclass(frozen=True)
class PanelState:
    """What one panel shows, and where its cursor is."""

    dimension: str
    sort: str
    search: str = ""
    #: None until it has settled on a row.
    cursor: Cursor | None = None
    #: 0 is all rows.
    depth: int = FIRST_DEPTH
    #: In a comparison, rows rank by how far they moved.
    by_change: bool = False
    #: With --per: the rows for each key of the dimension's first part.
    top_per_key: int | None = None
    having: tuple[Having, ...] = ()


@dataclass(frozen=True)
class ViewState:
    """One view: its panels, filters and window."""

    panels: tuple[PanelState, ...] = ()
    focus: int = 0
    conditions: tuple[Condition, ...] = ()
    window: Window | None = None
    is_comparing: bool = False
    is_zoomed: bool = False
    chart: str = "requests"

    @property
    def panel(self) -> PanelState:
        return self.panels[self.focus]

    def with_panel(self, panel: PanelState, number: int | None = None) -> "ViewState":
        number = self.focus if number is None else number
        return replace(self, panels=(*self.panels[:number], panel, *self.panels[number + 1 :]))

    def with_default_panels(self, panels: tuple[PanelState, ...]) -> "ViewState":
        """With these panels, its own among them staying as they are; unless the user has chosen others."""
        names, own = [panel.dimension for panel in panels], {panel.dimension: panel for panel in self.panels}
        if not own.keys() <= set(names):
            return self
        focus = names.index(self.panel.dimension) if own else 0
        return replace(self, panels=tuple(own.get(panel.dimension, panel) for panel in panels), focus=focus)

    def narrowed(self, *conditions: Condition) -> "ViewState":
        return replace(self._reset(), conditions=tuple(dict.fromkeys(self.conditions + conditions)), is_zoomed=False)

    def with_only(self, *conditions: Condition) -> "ViewState":
        return replace(self, conditions=()).narrowed(*conditions)

    def without(self, condition: Condition) -> "ViewState":
        """Leaves a row out, and stays in the panel as it is."""
        return replace(self.narrowed(condition), is_zoomed=self.is_zoomed).with_panel(self.panel)

    def toggled(self, condition: Condition) -> "ViewState":
        others = tuple(other for other in self.conditions if other != condition)
        return replace(self._reset(), conditions=others if condition in self.conditions else (*others, condition))

    def within(self, window: Window | None) -> "ViewState":
        return replace(self._reset(), window=window, is_comparing=self.is_comparing and window is not None)

    def selection(self, now: Now) -> Selection:
        return Selection(self.conditions, *(self.window.bounds(now) if self.window else ()))

    def baseline(self, now: Now) -> Selection | None:
        if not self.window or not self.is_comparing:
            return None
        if isinstance(self.window, Between):
            return replace(self.selection(now).before(self.window.end(now), now.utc_offset), is_whole=False)
        start, (since, until) = self.window.bounds(now)[0], self.window.before(now)
        assert start and since
        return Selection(self.conditions, since, until, shift=start.utc(now.utc_offset) - since.utc(now.utc_offset))

    def _reset(self) -> "ViewState":
        return replace(
            self,
            panels=tuple(replace(panel, search="", cursor=None, depth=FIRST_DEPTH) for panel in self.panels),
        )


def panel_for(name: str, schema: Schema, sort: str | None = None) -> PanelState:
    if name in _OF_VISITS and sort in (None, "pv") and "visits" in schema.measures:
        return PanelState(name, "visits")
    return PanelState(name, sort if sort and sort in ("key", *schema.measures) else schema.default_sort(name))


def first_panels(schema: Schema, varied: Collection[str], opening: Opening) -> tuple[PanelState, ...]:
    """In a web log, a table that would have but one row, or repeat the pages, gets no place unasked."""
    names = list(filter(schema.has, opening.by)) or list(schema.main)
    if not opening.by and "page" in names and "status" in schema.dimensions:
        more = [name for name in (*schema.upstreams, *_MORE_WEB_PANELS) if name in varied and name in schema.dimensions]
        names = [*(name for name in names if name not in _MORE_WEB_PANELS), *more]
    panels = (
        replace(panel_for(name, schema, opening.sort), having=opening.having)
        for name in names[:MOST_PANELS] or ["file"]
    )
    if opening.per and schema.has(opening.per):
        top = _TOP_PER_KEY if opening.top is None else opening.top
        return tuple(replace(each, dimension=f"{opening.per}+{each.dimension}", top_per_key=top) for each in panels)
    return tuple(panels)


def table_of(panel: PanelState, measures: tuple[str, ...], top: int, *, is_comparing: bool) -> Table:
    by_change = panel.by_change and is_comparing and panel.sort != "key"
    return Table(
        panel.dimension,
        measures,
        panel.sort,
        top if panel.top_per_key is None else panel.top_per_key,
        panel.search,
        "change" if by_change else "larger",
        panel.top_per_key is not None,
        panel.having,
    )


def _table_for(
    panel: PanelState, schema: Schema, width: int, *, is_zoomed: bool = False, is_comparing: bool = False
) -> Table:
    """With the measures that fit in `width` cells."""
    width -= 14 * is_comparing + 9 * (panel.sort not in ("key", schema.lead_measure))

    def fits(index: int, name: str) -> bool:
        if schema.chosen:
            return width >= _LEAST_WIDTH + _COLUMN_WIDTH * index
        return width >= MEASURES[name].look.room and panel.dimension != MEASURES[name].look.idle_in

    offered = dict.fromkeys([*(schema.chosen or schema.measures), *([] if panel.sort == "key" else [panel.sort])])
    if panel.dimension in _OF_VISITS and not schema.chosen and "visits" in schema.measures:
        measures = tuple(dict.fromkeys(["visits", "bounce_pct", *{panel.sort} - {"key"}]))
        return table_of(panel, measures, panel.depth, is_comparing=is_comparing)
    measures = tuple(
        name for index, name in enumerate(offered) if name in (schema.lead_measure, panel.sort) or fits(index, name)
    )
    depth = max(panel.depth, 400) if is_zoomed and panel.depth else panel.depth
    return table_of(panel, measures, 0 if field_named(panel.dimension).is_time else depth, is_comparing=is_comparing)


def query_for(view: ViewState, schema: Schema, now: Now, widths: dict[int, int], chart_buckets: int) -> Query:
    """`widths` has the panels that are on screen."""
    tables = (
        _table_for(view.panels[number], schema, width, is_zoomed=view.is_zoomed, is_comparing=view.is_comparing)
        for number, width in widths.items()
        if schema.has(view.panels[number].dimension)
    )
    buckets = chart_buckets if schema.has_time else 0
    measure = CHARTS[view.chart][1]  # requests and errors come with every chart
    charted = measure if measure in schema.measures and measure not in ("pv", "errors") else None
    return Query(schema.at_hand, tuple(tables), view.selection(now), view.baseline(now), buckets, charted)
