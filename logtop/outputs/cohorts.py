"""Lays out a table such as `first.week+week` as a triangle: a row for each cohort, and a column for each age."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from aggregators.columns.calendars import extent_of
from aggregators.columns.moments import month_number
from aggregators.columns.pairs import parts_of, split_key
from aggregators.columns.timestamps import DAY, HOUR
from aggregators.columns.visit_table import FIRST
from aggregators.query.measures import measure_named
from aggregators.query.query import Ranking
from logtop.client.display import figure, measure_title, percent
from logtop.engine.report import QueryResult

_SECONDS, _MONTHS = {"hour": HOUR, "day": DAY, "week": 7 * DAY}, {"month": 1, "quarter": 3, "year": 12}
#: With more periods than this, a plain table is the shorter.
_MOST_PERIODS = 200


class Cell(NamedTuple):
    """One cohort's figure at one age."""

    figure: str
    #: For a count after the first period: its share of that period's, in words and from 0 to 1.
    share: str = ""
    level: float = 0


@dataclass(frozen=True)
class Triangle:
    """One measure of some cohorts. Each row ends with the last period of the table."""

    title: str
    headings: list[str]
    rows: list[tuple[str, list[Cell]]]
    #: Says what it has no place for.
    remark: str


def triangles(report: QueryResult, ranking: Ranking) -> list[Triangle]:
    """Returns a triangle for each measure that was asked for, or none if this is no whole table of cohorts."""
    table, period = ranking.table, parts_of(ranking.table.dimension)[-1]
    is_whole = len(ranking.rows) == ranking.key_count and not (table.has_per or table.having or table.search)
    is_plain = is_whole and table.sort == "key" and not report.snapshot.query.baseline
    if table.dimension != f"{FIRST}.{period}+{period}" or period not in (*_SECONDS, *_MONTHS) or not is_plain:
        return []
    keys = [split_key(key, table.dimension) for key in ranking.rows["key"]]
    numbers = {key: _number(period, key) for key in {part for pair in keys for part in pair}}
    known = [number for number in numbers.values() if number is not None]
    if not known or max(known) - min(known) >= _MOST_PERIODS:
        return []
    measures = report.schema.chosen or [name for name in table.measures if name == "uv"] or table.measures[:1]
    made = (_triangle(ranking, name, period, keys, numbers, max(known)) for name in measures)
    return [each for each in made if each.rows]


def _number(period: str, key: str | None) -> int | None:
    """Numbers the periods, so that each is one more than the last."""
    if not (extent := extent_of(period, key)):
        return None
    return extent[0] // _SECONDS[period] if period in _SECONDS else month_number(extent[0]) // _MONTHS[period]


def _triangle(
    ranking: Ranking,
    measure: str,
    period: str,
    keys: list[list[str | None]],
    numbers: dict[str | None, int | None],
    last: int,
) -> Triangle:
    cohorts: dict[str, dict[int, float | None]] = {}
    has_others = False
    for (cohort, when), value in zip(keys, ranking.rows[measure], strict=True):
        first, now = numbers[cohort], numbers[when]
        if cohort and first is not None and now is not None and now >= first:
            cohorts.setdefault(cohort, {})[now - first] = value
        else:
            has_others |= bool(value)
    about = measure_named(measure)
    is_count = about.adds_up or about.style.unit == "count" or measure.startswith("distinct")

    def cells(values: dict[int, float | None], ages: int) -> Iterator[Cell]:
        for age in range(ages):
            value, whole = values.get(age, 0 if is_count else None), values.get(0) or 0
            has_share = age and is_count and whole > 0 and value is not None
            share = (percent(value or 0, whole), (value or 0) / whole) if has_share else ()
            yield Cell(figure(measure, value), *share)

    rows = [(key, list(cells(values, last + 1 - (numbers[key] or 0)))) for key, values in cohorts.items()]
    headings = [f"{period.capitalize()} {age}" for age in range(max((len(row) for _, row in rows), default=0))]
    remark = "without requests from before a visitor's first page view, or of those who had none" * has_others
    return Triangle(f"{measure_title(measure)} by first {period}", headings, rows, remark)
