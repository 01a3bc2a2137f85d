"""The dashboard's top lines: the log's name, the totals, the breadcrumbs, alerts and notes."""

from collections.abc import Sequence
from dataclasses import dataclass

from rich.cells import cell_len
from rich.segment import Segment
from rich.style import Style
from typing_extensions import override

from aggregators.columns.moments import reading, zone_name
from aggregators.query.conditions import NO_ASSETS, NO_BOTS
from aggregators.query.measures import measure_named
from aggregators.query.query import Snapshot
from logtop.client.alerts import Alert, key_counts
from logtop.client.changes import brief_text, why_text
from logtop.client.columns import shown_totals
from logtop.client.display import (
    PENDING,
    change_share,
    figure,
    fit,
    measure_title,
    percent,
    plural,
    rate_text,
    shorten,
    thin_bar,
    visible,
)
from logtop.client.notices import HostState
from logtop.client.protocol import Status
from logtop.client.windows import Between, Now
from tui.state import ViewState
from tui.widgets.line_widget import Line, LineWidget, justify, length_of, wrapped

_MOST_NOTES, _MOST_ALERTS = 3, 2
#: What the title line needs without the hosts.
_TITLE_WIDTH = 80
#: An episode that is over stays in the banner for this many seconds, in case it flaps.
_LINGER_SECONDS = 300
_CRUMB_NAMES = {NO_BOTS: "no bots", NO_ASSETS: "no assets"}


@dataclass(frozen=True)
class HeaderState:
    """All that the header shows. The header is redrawn only when this changes."""

    status: Status
    view: ViewState
    now: Now
    snapshot: Snapshot | None
    #: The numbers on screen are still those of the view before.
    is_stale: bool = False
    is_paused: bool = False
    #: The newest first. They show during a pause too.
    alerts: tuple[Alert, ...] = ()
    enter_opens_an_alert: bool = False


class Header(LineWidget):
    """Draws the top lines of the dashboard."""

    DEFAULT_CSS = "Header { height: auto; }"
    state: HeaderState | None = None

    @override
    def paint(self, width: int, height: int) -> Sequence[Line]:
        if not (state := self.state):
            return []
        band = self.colours.band
        title = [Segment(text, band + style if style else band) for text, style, _ in self._title(state, width)]
        lines = [title, self._totals(state, width), self._crumbs(state, width)]
        return [*lines, *self._alerts(state, width), *self._banner(state, width), *self._notes(state, width)]

    def _title(self, state: HeaderState, width: int) -> Line:
        colours, status = self.colours, state.status
        right = [Segment(f"{status.lines.read:,} read", colours.dim)]
        right.append(
            Segment(f" · {status.lines.rejected:,} rejected", colours.warning if status.lines.rejected else colours.dim)
        )
        right += self._hosts(status, width)
        if status.failure:
            right.append(Segment("  STOPPED ", colours.bad + colours.strong))
        elif state.is_paused:
            right.append(Segment("  PAUSED ", colours.warning + colours.strong))
        elif status.loading is not None:
            right.append(Segment(f"  loading {thin_bar(status.loading, 8)} {status.loading:.0%} ", colours.warning))
        elif not status.is_live:
            right.append(Segment("  ○ ended ", colours.warning))
        else:
            right.append(Segment("  ● live ", colours.good))
        formats = f"  {', '.join(status.formats)} " if len(status.formats) < 3 else f"  {len(status.formats)} formats "
        name, room = visible(status.name), max(8, width - length_of(right) - len(formats) - 9)
        if cell_len(name) > room:
            name = "…" + fit(name[::-1], room)[::-1].lstrip(" …")
        left = [
            Segment(" logtop ", colours.main + colours.strong),
            Segment(name, colours.strong),
            Segment(formats, colours.dim),
        ]
        return justify(left, right, width)

    def _hosts(self, status: Status, width: int) -> Line:
        """Names each host with its state, or only counts them if there is no room. A note says why one is down."""
        colours, live = self.colours, sum(state is HostState.LIVE for _, state in status.hosts)
        each = [
            Segment(f"  {visible(host)} ●", colours.good)
            if state is HostState.LIVE
            else Segment(f"  {visible(host)} {state}", colours.bad if state is HostState.DOWN else colours.warning)
            for host, state in status.hosts
        ]
        if length_of(each) <= width - _TITLE_WIDTH:
            return each
        colour = colours.good if live == len(status.hosts) else colours.bad
        return [Segment(f"  {live}/{len(status.hosts)} hosts", colour)] if status.hosts else []

    def _totals(self, state: HeaderState, width: int) -> Line:
        if not (snapshot := state.snapshot):
            return [
                Segment(" PV ", self.colours.dim),
                Segment("0" if state.status.loading is None and not state.status.schema else "…"),
            ]
        line: Line = []
        recent_stats = self._recent_stats(state, width)
        ranks = {name: rank for name in snapshot.query.totals if (rank := measure_named(name).style.rank) is not None}
        chosen = state.status.schema.chosen if state.status.schema else ()
        empty = snapshot.totals.keys() - shown_totals(snapshot, chosen).keys()
        for name in chosen or sorted(ranks, key=ranks.__getitem__):
            figures = self._total(name, snapshot, state) if name in snapshot.query.totals and name not in empty else []
            if length_of(line) + length_of(figures) + length_of(recent_stats) <= width:
                line += figures
        return justify(line, recent_stats, width)

    def _recent_stats(self, state: HeaderState, width: int) -> Line:
        colours, recent_stats, schema = self.colours, state.status.recent_stats, state.status.schema
        style = colours.dim if state.is_stale else colours.strong
        label = "Last min" if state.now.is_log_end and schema and "minute" in schema.dimensions else "Now"
        line = [Segment(f"{label} ", colours.accent), Segment(rate_text(recent_stats.per_second), style)]
        if recent_stats.error_pct is not None and schema and "errors" in schema.measures and width >= 50:
            colour = colours.bad if recent_stats.error_pct > 1 else None
            line += [Segment("  5xx ", colours.dim), Segment(percent(recent_stats.error_pct, 100), style + colour)]
        if recent_stats.p95_ms is not None and width >= 70:
            line += [Segment("  p95 ", colours.dim), Segment(figure("p95_ms", recent_stats.p95_ms), style)]
        return [*line, Segment(" ")]

    def _alerts(self, state: HeaderState, width: int) -> list[Line]:
        lines, alerts = [], state.alerts
        for index, alert in enumerate(shown := alerts[:_MOST_ALERTS]):
            more = (
                f"+{sum(key_counts(alerts).values()) - len(shown):,} more  "
                if len(alerts) > index + 1 == len(shown)
                else ""
            )
            hint = f"  {more}{'⏎: open' if state.enter_opens_an_alert and not index else '!: list'} "
            text = fit(f" ▲ {visible(alert.gist or alert.text)}", width - len(hint)) + hint
            lines.append([Segment(text, self.colours.bad + Style(reverse=True, bold=True))])
        return lines

    def _banner(self, state: HeaderState, width: int) -> list[Line]:
        """Draws the main episode that is going on or just ended. It is of all requests, whatever the view."""
        colours, review = self.colours, state.status.review
        if not review:
            return []
        going = [episode for episode in review.episodes if episode.end is None]
        going = [each for each in going if not each.is_taken_over or each.start > review.end - _LINGER_SECONDS]
        lately = (each for each in review.episodes if (each.end or 0) > review.end - _LINGER_SECONDS)
        if not (episode := going[0] if going else max(lately, key=lambda each: each.end or 0, default=None)):
            return []
        style = colours.for_episode(episode.kind) + Style(reverse=True, bold=True) if going else colours.good
        more = f" +{len(going) - 1} more" if len(going) > 1 else ""
        text = f" {'●' if going else '○'} {brief_text(episode, review)}"
        is_told = any(not alert.seconds for alert in state.alerts[:_MOST_ALERTS])  # an alert says it already
        lines: list[Line] = (
            [] if is_told else [[Segment(fit(text, width - len(more) - 10) + f"{more}  w: more ", style)]]
        )
        if why := why_text(episode, width - 15):
            colour = colours.for_episode(episode.kind) if going else colours.good
            lines.append([Segment(fit(f"   {why}", width - 11), colour), Segment(" E: errors ", colours.dim)])
        return lines

    def _total(self, name: str, snapshot: Snapshot, state: HeaderState) -> Line:
        colours = self.colours
        style: Style = colours.dim if state.is_stale else colours.strong
        if name not in snapshot.totals:
            return [Segment(f" {measure_title(name)} {PENDING}  ", colours.dim)]
        value = snapshot.totals[name]
        text = figure(name, value)
        if measure_named(name).style.is_bad:
            if not (state.status.schema and "error_pct" in state.status.schema.chosen):  # which gives the share
                text = percent(value or 0, snapshot.totals.get("pv") or 0)
            style += colours.bad if 100 * (value or 0) > (snapshot.totals.get("pv") or 0) else None
        line = [Segment(f" {measure_title(name)} ", colours.dim), Segment(text, style)]
        if (
            snapshot.totals_before
            and name in ("pv", "uv", "total", "views", "viewers", "visits")
            and (before := snapshot.totals_before[name])
        ):
            line.append(Segment(f" {change_share(value or 0, before)}", colours.accent))
        return [*line, Segment("  ")]

    def _crumbs(self, state: HeaderState, width: int) -> Line:
        colours, view, status = self.colours, state.view, state.status
        crumbs = [_CRUMB_NAMES.get(condition) or visible(str(condition)) for condition in view.conditions]
        if view.window:
            crumbs.append(view.window.label(state.now))
        if (before := view.baseline(state.now)) and before.since:
            dates = Between(before.since, before.until).label(state.now)
            crumbs[-1] += f" vs {dates if isinstance(view.window, Between) else 'the one before'}"
        right = []
        if state.is_stale and status.counting is not None:
            right = [Segment(f" counting {status.counting:.0%} ", colours.warning)]
        elif (span := state.snapshot and state.snapshot.span) and status.schema:
            is_brief = "minute" in status.schema.dimensions and span.last - span.first < 180 * 86_400
            shown = "%b %d %H:%M" if is_brief else "%Y-%m-%d"
            first, last = (f"{reading(time, span.utc_offset):{shown}}" for time in (span.first, span.last))
            until = "" if last == first else f" – {last.removeprefix(first[:7]) if is_brief else last}"
            period = f" {first}{until} {zone_name(span.utc_offset)} "
            right = (
                [Segment(period, colours.dim)]
                if sum(map(cell_len, crumbs)) + 3 * len(crumbs) + len(period) + 14 < width
                else []
            )
        base = shorten(visible(status.base_filter), width // 3) or ("all" if crumbs else "all requests")
        room = width - length_of(right) - cell_len(base) - 2
        while (
            sum(map(cell_len, crumbs)) + 3 * len(crumbs) > room
            and cell_len(longest := max(crumbs, key=cell_len, default="")) > 12
        ):
            crumbs[crumbs.index(longest)] = shorten(longest, min(cell_len(longest) - 1, max(room, 12)))
        while sum(map(cell_len, crumbs)) + 3 * len(crumbs) > room and len(crumbs) > 2:
            crumbs[:2] = ["…"]
        line = [Segment(f" {base}", colours.dim)]
        for crumb in crumbs:
            line += [Segment(" › ", colours.dim), Segment(crumb, colours.accent)]
        return justify(line, right, width)

    def _notes(self, state: HeaderState, width: int) -> list[Line]:
        colours, status, snapshot = self.colours, state.status, state.snapshot
        notes = [(f"Reading has stopped: {status.failure}", colours.bad)] if status.failure else []
        notes += [(f"Gap: {gap}", colours.bad) for gap in status.gaps[-2:]]
        if snapshot and snapshot.whole_after is not None:
            back_to = (
                f"{reading(snapshot.whole_after + 1, state.now.utc_offset):%b %d %H:%M:%S}"
                if snapshot.whole_after
                else "the oldest row kept"
            )
            notes.append(
                (
                    f"Older rows were dropped to stay within --spill: this view is complete only back to {back_to}",
                    colours.warning,
                )
            )
        notes += [(note, colours.warning) for note in (*(snapshot.notes if snapshot else ()), *status.notes)]
        if older := status.older_files:
            notes.append(
                (f"Not counted: {plural(older, 'older rotation')} beside this log. Press o to load", colours.dim)
            )
        lines = [line for text, style in notes[:_MOST_NOTES] for line in wrapped(visible(text), width - 2, style)[:2]]
        if len(notes) > _MOST_NOTES or len(status.gaps) > 2:
            lines.append([Segment("More notes are listed under ?", colours.dim)])
        return [[Segment(" "), *line] for line in lines]
