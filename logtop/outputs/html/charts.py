"""Works out the bars, the scale and the time axis of a chart, which a template draws as inline SVG."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from aggregators.columns.moments import reading, zone_name
from aggregators.query.findings import Mark
from logtop.client.display import figure, span_text
from logtop.engine.report import QueryResult
from logtop.outputs.html.tables import title_of

#: A phone shows every third one.
_MOST_TICKS = 6
_MOST_MARKS = 5


@dataclass(frozen=True)
class Bar:
    """One stretch of time in a chart."""

    label: str
    #: None if there is nothing to measure, as for the bounce rate of a day with no visits.
    value: float | None
    tip: str
    #: How much of the value is 5xx responses, and how much 4xx.
    errors: float = 0
    refusals: float = 0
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
    measure: str = "pv"
    #: It has a legend for the colours of 5xx and 4xx responses.
    has_errors: bool = False
    #: On a live page: the Unix time at which the first bar begins, and the seconds in each.
    start: int = 0
    step: int = 0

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
        return [re.sub(r"\.0+(?=[% ])", "", figure(self.measure, value)) for value in (self.top, self.top // 2, 0)]

    @property
    def ticks(self) -> list[tuple[float, str]]:
        """The labels of the time axis, each after the middle of its bar as a percentage of the width."""
        count = len(self.bars)
        return [
            (100 * (place + 0.5) / count, self.bars[place].label)
            for place in range(0, count, -(-count // _MOST_TICKS))
            if place == 0 or count - place >= count / _MOST_TICKS - 0.01
        ]


def marks_within(marks: Sequence[Mark], start: int, end: int, utc_offset: int) -> list[str]:
    """Words the marks from one Unix time up to another."""
    return [f"{reading(each.time, utc_offset):%b %d %H:%M} {each.text}" for each in marks if start <= each.time < end]


def chart_of(report: QueryResult, *, is_live: bool) -> BarChart | None:
    """Returns the chart over time of the requests, or of the query's measure. A report has none of a single bar."""
    chart, measure = report.snapshot.chart, report.snapshot.query.chart_measure
    if not chart or chart.count < 2 - is_live:
        return None
    if chart.step >= 86_400:
        shown = "%Y-%m-%d"
    else:
        shown = "%H:%M:%S" if chart.step < 60 else "%H:%M" if chart.step * chart.count <= 86_400 else "%b %d %H:%M"
    has_status, bars = "status" in report.schema.dimensions and "page" in report.schema.dimensions, []
    title = title_of(report, measure) if measure else "Requests" if "page" in report.schema.dimensions else "Records"
    for place, requests in enumerate(chart.requests):
        label = f"{reading(start := chart.start + place * chart.step, chart.utc_offset):{shown}}"
        marks = marks_within(report.marks, start, start + chart.step, chart.utc_offset)
        if measure:
            bars.append(Bar(label, value := chart.figures[place], f"{label}: {figure(measure, value)}", marks=marks))
        else:
            errors, refusals = (each[place] * has_status for each in (chart.errors, chart.client_errors))
            tip = f"{label}: {requests:,} {title.lower()}" + f", {errors:,} 5xx, {refusals:,} 4xx" * has_status
            bars.append(Bar(label, requests, tip, errors, refusals, marks=marks))
    heading, times = f"{title} per {span_text(chart.step)}", (chart.start, chart.step) if is_live else (0, 0)
    return BarChart(heading, zone_name(chart.utc_offset), bars, measure or "pv", has_status and not measure, *times)
