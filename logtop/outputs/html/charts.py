"""Bar charts with both axes, as inline SVG."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from aggregators.columns.moments import reading, zone_name
from aggregators.measures.timeline import Chart
from logtop.client.display import span_text

#: Every other one is hidden on a phone.
_MOST_TICKS = 6


@dataclass(frozen=True)
class Bar:
    """One stretch of time in a chart."""

    label: str
    #: None if there is nothing to measure, as for the bounce rate of a day with no visits.
    value: float | None
    tip: str
    #: How much of it is drawn red, and where a mark shows the period before.
    errors: float = 0
    before: float | None = None


def _round_top(most: float) -> float:
    """The least round number that holds it, and whose half is whole too."""
    scale: int = 10 ** math.floor(math.log10(max(most, 1)))
    return next(
        top for factor in (1, 1.2, 1.6, 2, 3, 4, 5, 6, 8, 10) if (top := round(factor * scale)) >= most and top % 2 == 0
    )


def bar_chart(heading: str, bars: Sequence[Bar], spell: Callable[[float], str] = "{:,.0f}".format) -> str:
    """`heading`, the labels and the tips are HTML."""
    top, count = _round_top(max(max(bar.value or 0, bar.before or 0) for bar in bars)), len(bars)

    def block(place: int, value: float, kind: str) -> str:
        height = 100 * value / top
        return (
            f'<rect class="{kind}" x="{place + 0.1}" y="{100 - height:.2f}" width=".8" height="{height:.2f}"/>'
            * bool(value)
        )

    def drawn(place: int, bar: Bar) -> str:
        mark = "" if bar.before is None else f'<path d="M{place + 0.05} {100 - 100 * bar.before / top:.2f}h.9"/>'
        area = f'<rect class="area" x="{place}" width="1" height="100"/>'
        blocks = block(place, bar.value or 0, "all") + block(place, bar.errors, "errors")
        return f"<g><title>{bar.tip}</title>{area}{blocks}{mark}</g>"

    every = -(-count // _MOST_TICKS)
    places = [place for place in range(0, count, every) if place == 0 or count - place >= count / _MOST_TICKS - 0.01]
    ticks = "".join(f'<span class="at{round(100 * place / count)}">{bars[place].label}</span>' for place in places)
    scale = "".join(f"<span>{spell(value)}</span>" for value in (top, top / 2, 0))
    name, axis = heading.partition(" <")[0], "axis many" if len(places) > 4 else "axis"
    return (
        f'<section><h2>{heading}</h2><figure><div class="scale">{scale}</div>'
        f'<svg role="img" aria-label="{name}" viewBox="0 0 {count} 100" preserveAspectRatio="none">'
        f'{"".join(map(drawn, range(count), bars))}</svg><div class="{axis}">{ticks}</div></figure></section>\n'
    )


def requests_chart(chart: Chart | None) -> str:
    if not chart or chart.count < 2:
        return ""
    is_one_day = chart.step * chart.count <= 86_400
    shown = (
        "%Y-%m-%d"
        if chart.step >= 86_400
        else "%H:%M:%S"
        if chart.step < 60
        else "%H:%M"
        if is_one_day
        else "%b %d %H:%M"
    )
    bars = []
    for place, (requests, errors) in enumerate(zip(chart.requests, chart.errors, strict=True)):
        label = f"{reading(chart.start + place * chart.step, chart.utc_offset):{shown}}"
        bars.append(Bar(label, requests, f"{label}: {requests:,} requests, {errors:,} 5xx", errors))
    return bar_chart(
        f"Requests per {span_text(chart.step)} <small><i>5xx in red</i> · {zone_name(chart.utc_offset)}</small>", bars
    )
