"""What the user is looking at, as plain data. Each drill-down pushes a ViewState on a stack, and Esc pops it."""

from collections.abc import Collection
from dataclasses import dataclass, replace

from aggregators.columns.fields import field_named
from aggregators.query.conditions import Condition
from aggregators.query.having import Having
from aggregators.query.measures import measure_named
from aggregators.query.query import Query, Table
from aggregators.query.schema import Schema
from aggregators.query.selection import Selection
from logtop.client.protocol import FIRST_DEPTH, Opening
from logtop.client.windows import Between, Now, Window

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
#: The header has visits unasked on a screen this wide, until the log has so many lines that a drill-down would wait.
_WIDE, _SHORT_LOG = 120, 1_000_000
#: The tables of these dimensions count visits, and not requests.
_OF_VISITS = ("entry_page", "exit_page", "returning")
#: What matters of a server is whether it fails or is slow. These are its columns in order, with the width each needs.
_OF_SERVERS = {"pv": 0, "error_pct": 30, "p95_ms": 44, "uv": 64, "errors": 110}
#: With --measures, each that is chosen takes about this much room, after that of the keys.
_COLUMN_WIDTH, _LEAST_WIDTH = 10, 28


@dataclass(frozen=True)
class Cursor:
    """The selected row, by its key. A key of None is the row of unknown values."""

    key: str | None


@dataclass(frozen=True)
class PanelState:
    """What one panel shows, and where its cursor is."""

    dimension: str
    sort: str
    search: str = ""
    #: None until a row has been selected.
    cursor: Cursor | None = None
    #: How many rows to ask for. 0 is all of them.
    depth: int = FIRST_DEPTH
    #: In a comparison, rows rank by how far they moved.
    by_change: bool = False
    #: With --per: the rows for each key of the dimension's first part.
    top_per_key: int | None = None
    having: tuple[Having, ...] = ()


@dataclass(frozen=True)
class ViewState:
    """One view: its panels, filters and time window. Its methods return changed copies."""

    panels: tuple[PanelState, ...] = ()
    focus: int = 0
    conditions: tuple[Condition, ...] = ()
    window: Window | None = None
    is_comparing: bool = False
    is_zoomed: bool = False
    chart: str = "requests"

    @property
    def panel(self) -> PanelState:
        """The panel that has the focus."""
        return self.panels[self.focus]

    def with_panel(self, panel: PanelState, number: int | None = None) -> "ViewState":
        """Replaces one panel, by default the focused one."""
        number = self.focus if number is None else number
        return replace(self, panels=(*self.panels[:number], panel, *self.panels[number + 1 :]))

    def with_default_panels(self, panels: tuple[PanelState, ...]) -> "ViewState":
        """Shows these panels, and keeps the state of those it has. If the user chose others, they stay."""
        names, own = [panel.dimension for panel in panels], {panel.dimension: panel for panel in self.panels}
        if not own.keys() <= set(names):
            return self
        focus = names.index(self.panel.dimension) if own else 0
        return replace(self, panels=tuple(own.get(panel.dimension, panel) for panel in panels), focus=focus)

    def narrowed(self, *conditions: Condition) -> "ViewState":
        """Adds filters, resets the panels' cursors and searches, and leaves the zoom."""
        return replace(self._reset(), conditions=tuple(dict.fromkeys(self.conditions + conditions)), is_zoomed=False)

    def with_only(self, *conditions: Condition) -> "ViewState":
        """Replaces all the filters with these."""
        return replace(self, conditions=()).narrowed(*conditions)

    def without(self, condition: Condition) -> "ViewState":
        """Adds a filter that excludes a row, and keeps the focused panel as it is."""
        return replace(self.narrowed(condition), is_zoomed=self.is_zoomed).with_panel(self.panel)

    def toggled(self, condition: Condition) -> "ViewState":
        """Adds a filter, or removes it if it is there."""
        others = tuple(other for other in self.conditions if other != condition)
        return replace(self._reset(), conditions=others if condition in self.conditions else (*others, condition))

    def within(self, window: Window | None) -> "ViewState":
        """Sets the time window. None is all time, which also ends a comparison."""
        return replace(self._reset(), window=window, is_comparing=self.is_comparing and window is not None)

    def selection(self, now: Now) -> Selection:
        """Returns the filters and the window as a selection of requests."""
        return Selection(self.conditions, *(self.window.bounds(now) if self.window else ()))

    def baseline(self, now: Now) -> Selection | None:
        """Returns the selection of the window before, if the view compares with it."""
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
    """Returns a new panel for a dimension, sorted by `sort` if the log has that measure."""
    if name in _OF_VISITS and sort in (None, "pv") and "visits" in schema.measures:
        return PanelState(name, "visits")
    return PanelState(name, sort if sort and sort in ("key", *schema.measures) else schema.default_sort(name))


def first_panels(schema: Schema, varied: Collection[str], opening: Opening) -> tuple[PanelState, ...]:
    """Returns the panels to start with. In a web log, the less usual dimensions get one only if they vary."""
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
    """Returns the table to ask for a panel, with these measures and this many rows."""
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
    """Returns the table to ask for a panel, with the measures that fit in `width` cells."""
    width -= 14 * is_comparing + 9 * (panel.sort not in ("key", schema.lead_measure))

    least_widths = _OF_SERVERS if panel.dimension in ("source", *schema.upstreams) and not schema.chosen else {}

    def fits(index: int, name: str) -> bool:
        if name in least_widths:
            return width >= least_widths[name]
        if schema.chosen:
            return width >= _LEAST_WIDTH + _COLUMN_WIDTH * index
        return width >= measure_named(name).style.min_width and panel.dimension != measure_named(name).style.omitted_in

    first = filter(schema.measures.__contains__, least_widths)
    offered = dict.fromkeys(
        [*first, *(schema.chosen or schema.measures), *([] if panel.sort == "key" else [panel.sort])]
    )
    if panel.dimension in _OF_VISITS and not schema.chosen and "visits" in schema.measures:
        measures = tuple(dict.fromkeys(["visits", "bounce_pct", *{panel.sort} - {"key"}]))
        return table_of(panel, measures, panel.depth, is_comparing=is_comparing)
    measures = tuple(
        name for index, name in enumerate(offered) if name in (schema.lead_measure, panel.sort) or fits(index, name)
    )
    depth = max(panel.depth, 400) if is_zoomed and panel.depth else panel.depth
    return table_of(panel, measures, 0 if field_named(panel.dimension).is_time else depth, is_comparing=is_comparing)


def query_for(
    view: ViewState, schema: Schema, now: Now, widths: dict[int, int], chart_buckets: int, lines: int = 0
) -> Query:
    """Returns the query for all that a view shows. `widths` has the width of each panel that is on screen."""
    tables = (
        _table_for(view.panels[number], schema, width, is_zoomed=view.is_zoomed, is_comparing=view.is_comparing)
        for number, width in widths.items()
        if schema.has(view.panels[number].dimension)
    )
    buckets = chart_buckets if schema.has_time else 0
    measure = CHARTS[view.chart][1]  # requests and errors come with every chart
    charted = measure if measure in schema.measures and measure not in ("pv", "errors") else None
    has_visits = "visits" in schema.measures and not schema.chosen and chart_buckets >= _WIDE and 0 < lines < _SHORT_LOG
    totals = schema.always_counted + ("visits",) * has_visits
    return Query(totals, tuple(tables), view.selection(now), view.baseline(now), buckets, charted)
