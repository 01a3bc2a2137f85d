"""Works out the bars, the scale and the time axis of a chart, which a template draws as inline SVG."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from aggregators.columns.moments import reading, zone_name
from aggregators.measures.timeline import Chart
from aggregators.query.findings import Mark
from logtop.client.display import span_text

#: Every other one is hidden on a phone.
_MOST_TICKS = 6
_MOST_MARKS = 5


@dataclass(frozen=True)
class Bar:
    """One stretch of time in a chart."""

    label: str
    #: None if there is nothing to measure, as for the bounce rate of a day with no visits.
    value: float | None
    tip: str
    #: How much of the value is drawn in red.
    errors: float = 0
    #: The value in the period before, which is drawn as a dash.
    before: float | None = None
    #: The user's marks in its time, as they are listed below the chart.
    marks: Sequence[str] = ()


@dataclass(frozen=True)
class BarChart:
    """A chart with a bar for each stretch of time."""

    title: str
    remark: str
    bars: Sequence[Bar]
    #: Follows each number of the scale.
    unit: str = ""
    #: Its legend says that 5xx responses are red.
    has_errors: bool = False

    @cached_property
    def top(self) -> int:
        """The top of the scale: the least round number that no bar exceeds, and whose half is whole too."""
        most = max(max(bar.value or 0, bar.before or 0) for bar in self.bars)
        power: int = 10 ** math.floor(math.log10(max(most, 1)))
        tops = (round(factor * power) for factor in (1, 1.2, 1.6, 2, 3, 4, 5, 6, 8, 10))
        return next(top for top in tops if top >= most and top % 2 == 0)

    @property
    def marks(self) -> list[str]:
        """The latest marks, to list below the chart. All of them are in the tips of their bars."""
        return [text for bar in self.bars for text in bar.marks][-_MOST_MARKS:]

    @property
    def scale(self) -> list[str]:
        """The labels of the vertical axis, from the top down."""
        return [f"{value:,}{self.unit}" for value in (self.top, self.top // 2, 0)]

    @property
    def ticks(self) -> list[tuple[int, str]]:
        """The labels of the time axis, each after its position as a percentage of the width."""
        count = len(self.bars)
        return [
            (round(100 * place / count), self.bars[place].label)
            for place in range(0, count, -(-count // _MOST_TICKS))
            if place == 0 or count - place >= count / _MOST_TICKS - 0.01
        ]


def marks_within(marks: Sequence[Mark], start: int, end: int, utc_offset: int) -> list[str]:
    """Words the marks from one Unix time up to another."""
    return [f"{reading(each.time, utc_offset):%b %d %H:%M} {each.text}" for each in marks if start <= each.time < end]


def requests_chart(chart: Chart | None, marks: Sequence[Mark]) -> BarChart | None:
    """Returns the chart of requests and 5xx responses over time, unless it would have fewer than two bars."""
    if not chart or chart.count < 2:
        return None
    if chart.step >= 86_400:
        shown = "%Y-%m-%d"
    else:
        shown = "%H:%M:%S" if chart.step < 60 else "%H:%M" if chart.step * chart.count <= 86_400 else "%b %d %H:%M"
    bars = []
    for place, (requests, errors) in enumerate(zip(chart.requests, chart.errors, strict=True)):
        label = f"{reading(start := chart.start + place * chart.step, chart.utc_offset):{shown}}"
        own = marks_within(marks, start, start + chart.step, chart.utc_offset)
        bars.append(Bar(label, requests, f"{label}: {requests:,} requests, {errors:,} 5xx", errors, marks=own))
    return BarChart(f"Requests per {span_text(chart.step)}", zone_name(chart.utc_offset), bars, has_errors=True)
