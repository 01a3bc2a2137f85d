"""Requests or another measure over time, with server errors marked, and a cursor for choosing a span."""

import math
from bisect import bisect_left
from collections.abc import Sequence

from rich.segment import Segment
from textual import events
from textual.message import Message
from typing_extensions import override

from aggregators.columns.moments import reading
from aggregators.measures.timeline import ROUND_STEPS, Chart
from aggregators.query.findings import Mark
from logtop.client.display import EIGHTHS_UP, figure, mark_row, percent, span_text, visible
from tui.state import CHARTS
from tui.widgets.line_widget import Line, LineWidget

#: Cells to the left of the bars, for the scale.
MARGIN = 9
_LEAST_TICK_GAP = 11


class TrafficChart(LineWidget):
    """Draws a bar for each stretch of time, and lets the user choose a span of them."""

    class Chosen(Message):
        """The user has chosen a span by dragging the mouse."""

    chart: Chart | None = None
    #: One of `CHARTS`.
    shown = "requests"
    #: The times at which the chosen span began and where its cursor is, while one is being chosen.
    choice: tuple[int, int] | None = None
    marks: Sequence[Mark] = ()

    @property
    def chosen(self) -> tuple[int, int]:
        """The Unix times at which the chosen span begins and ends."""
        assert self.chart and self.choice
        buckets = self._chosen_buckets()
        return self.chart.start + buckets.start * self.chart.step, self.chart.start + buckets.stop * self.chart.step

    def describe_choice(self) -> str:
        """Returns the chosen span's times and figures, for the footer."""
        assert self.chart
        buckets, (since, until) = self._chosen_buckets(), self.chosen
        requests, errors = (
            sum(series[buckets.start : buckets.stop]) for series in (self.chart.requests, self.chart.errors)
        )
        pattern = "%H:%M:%S" if self.chart.step < 60 else "%H:%M"
        start, end = (reading(moment, self.chart.utc_offset) for moment in (since, until))
        when = f"{start:%b %d {pattern}} to {end:{pattern}}"
        text = f"{when}: {requests:,} requests, {errors:,} of them 5xx"
        text = "".join(f"▲ {visible(mark.text)} · " for mark in self.marks if since <= mark.time < until) + text
        if self.shown == "requests":
            return text
        most = max(self._values()[buckets.start : buckets.stop])
        return f"{text}; {self.shown} {'at most ' if len(buckets) > 1 else ''}{self._figure(most)}"

    def _values(self) -> Sequence[float]:
        chart = self.chart
        assert chart
        if self.shown == "5xx rate":
            return [errors / (requests or 1) for errors, requests in zip(chart.errors, chart.requests, strict=True)]
        if self.shown in ("requests", "4xx"):
            return chart.client_errors if self.shown == "4xx" else chart.requests
        return [value or 0 for value in chart.figures or (0,) * chart.count]

    def _figure(self, value: float) -> str:
        if self.shown == "5xx rate":
            return percent(value, 1)
        if self.shown in ("p95", "bytes"):
            return (
                f"{value / 1000:,.0f} s"
                if self.shown == "p95" and value >= 10_000
                else figure(CHARTS[self.shown][1], value)
            )
        return f"{value:,}" if value < 10**6 else f"{value / 1e6:.1f}M"

    def begin_choice(self) -> None:
        """Starts choosing a span at the worst bar, which is usually the one wanted."""
        if chart := self.chart:
            first = chart.errors if self.shown == "requests" else self._values()
            worst = max(range(chart.count), key=lambda bucket: (first[bucket], chart.requests[bucket]))
            self._choose(worst, extend=False)

    def end_choice(self) -> None:
        """Removes the cursor from the chart."""
        self.choice = None
        self.repaint()

    def move(self, buckets: int, *, extend: bool) -> None:
        """Moves the cursor by some bars. With `extend`, the span stretches to it."""
        if self.choice:
            self._choose(self._bucket_at(self.choice[1]) + buckets, extend=extend)

    @override
    def paint(self, width: int, height: int) -> Sequence[Line]:
        chart, colours = self.chart, self.colours
        if not chart or height < 2 or width <= MARGIN + 1:
            return []
        buckets = [self._bucket_under(x) for x in range(MARGIN, width - 1)]
        marks = self._mark_lines(chart, buckets) if height > 2 else []
        rows = height - 1 - len(marks)
        values, chosen = self._values(), self._chosen_buckets() if self.choice else range(0)
        most, colour = max(values) or 1, {"5xx rate": colours.bad, "4xx": colours.warning}.get(self.shown, colours.main)
        scale = {0: self._figure(max(values)), 1: "/" + span_text(chart.step).removeprefix("1 "), 2: self.shown}
        lines = []
        for row in range(rows):
            floor = 8 * (rows - 1 - row)
            line = [Segment(scale.get(row, "").rjust(MARGIN - 1) + " ", colours.dim)]
            for bucket in buckets:
                top = math.ceil(8 * rows * values[bucket] / most) - floor
                errors = chart.errors[bucket] if self.shown == "requests" else 0
                # A bar is red up to its share of errors. From about 2% errors, at least its bottom cell is.
                is_red = 8 * rows * errors / most >= floor + min(top, 8) / 2 or (
                    not floor and 50 * errors > chart.requests[bucket] + 150
                )
                style = colours.bad if is_red and errors else colour
                mark = EIGHTHS_UP[max(0, min(8, top))]
                if is_red and errors and self.app.no_color and top > 0:
                    mark = "▒"
                line.append(Segment(mark, style + colours.cursor if bucket in chosen else style))
            lines.append(list(Segment.simplify(line)))
        return [*lines, *marks, [Segment(" " * MARGIN + self._axis(chart, buckets), colours.dim)]]

    def _mark_lines(self, chart: Chart, buckets: list[int]) -> list[Line]:
        """A mark that was just made may lie a little beyond the chart, and is then drawn at its end."""
        end = chart.start + chart.step * (chart.count + 1) + 10
        within = (mark for mark in self.marks if chart.start <= mark.time < end)
        places = [
            (min(bisect_left(buckets, self._bucket_at(mark.time)), len(buckets) - 1), mark.text) for mark in within
        ]
        return [[Segment(" " * MARGIN + mark_row(places, len(buckets) + 1), self.colours.accent)]] if places else []

    def _axis(self, chart: Chart, buckets: list[int]) -> str:
        seconds_per_cell = chart.step * len(chart.requests) / len(buckets)
        least = _LEAST_TICK_GAP * seconds_per_cell
        round_steps = (step for step in ROUND_STEPS if step % chart.step == 0 and least <= step < 4 * least)
        every, axis = next(round_steps, chart.step * math.ceil(1.3 * least / chart.step)), ""
        for x, bucket in enumerate(buckets):
            time = chart.start + bucket * chart.step
            if (time + chart.utc_offset) % every == 0 and (not x or buckets[x - 1] != bucket):
                when = reading(time, chart.utc_offset)
                is_midnight = (time + chart.utc_offset) % 86_400 == 0
                label = f"╵{when:{'%b %d' if is_midnight else '%H:%M:%S' if every < 60 else '%H:%M'}}"
                label += f" {when:%Y}" if every >= 90 * 86_400 else ""
                if len(axis) <= x <= len(buckets) + 1 - len(label):
                    axis = axis.ljust(x) + label
        return axis

    def _bucket_under(self, x: int) -> int:
        assert self.chart
        count = len(self.chart.requests)
        return max(0, min(count - 1, (x - MARGIN) * count // max(1, self.size.width - MARGIN - 1)))

    def _bucket_at(self, time: int) -> int:
        assert self.chart
        return max(0, min(len(self.chart.requests) - 1, (time - self.chart.start) // self.chart.step))

    def _chosen_buckets(self) -> range:
        first, last = sorted(map(self._bucket_at, self.choice or (0, 0)))
        return range(first, last + 1)

    def _choose(self, bucket: int, *, extend: bool) -> None:
        assert self.chart
        time = self.chart.start + max(0, min(len(self.chart.requests) - 1, bucket)) * self.chart.step
        self.choice = (self.choice[0] if extend and self.choice else time), time
        self.repaint()

    def on_mouse_down(self, event: events.MouseDown) -> None:
        """Starts a drag at the bar under the mouse."""
        if self.chart:
            self.capture_mouse()
            self._choose(self._bucket_under(event.x), extend=False)

    def on_mouse_move(self, event: events.MouseMove) -> None:
        """Stretches the span during a drag."""
        if self.app.mouse_captured is self and self.chart:
            self._choose(self._bucket_under(event.x), extend=True)

    def on_mouse_up(self, event: events.MouseUp) -> None:
        """Ends a drag, and posts `Chosen`."""
        if self.app.mouse_captured is self and self.chart:
            self.release_mouse()
            self._choose(self._bucket_under(event.x), extend=True)
            self.post_message(self.Chosen())
