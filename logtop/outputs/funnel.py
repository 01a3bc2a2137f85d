"""A funnel as a table with a row for each step, and as the bars that a person is shown."""

import json
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from aggregators.measures.catalog import percentage
from aggregators.query.conditions import UNKNOWN_TEXT
from aggregators.query.funnel import is_step
from aggregators.query.measures import measure_named
from logtop.client.display import percent
from logtop.client.notices import Topic
from logtop.engine.report import QueryResult
from logtop.outputs.data import frame_of, lines_of

HEADINGS = ("Visits", "Of the first", "Of the one before")


@dataclass(frozen=True)
class Stage:
    """One step of a funnel, in words."""

    step: str
    #: Its visits, and those as a share of the first step's and of the step before.
    cells: tuple[str, str, str]
    #: The length of its bar, from 0 to 1.
    bar: float


def steps_of(report: QueryResult) -> list[str]:
    """Returns the names of the measures that are a funnel's steps. There are none if the report has no funnel."""
    return list(filter(is_step, report.snapshot.totals))


def funnel_frame(report: QueryResult) -> pl.DataFrame:
    """Returns the columns `step`, `visits` and `pct`. A funnel that is split has them for each `key`."""
    names, rankings = steps_of(report), report.snapshot.rankings
    table = frame_of(report, rankings[0]) if rankings else pl.DataFrame([report.snapshot.totals])
    visits = table.select(names).to_numpy().astype(np.int64).reshape(len(table), len(names))
    steps = pl.DataFrame(
        {
            "step": pl.Series([measure_named(name).title for name in names] * len(table), dtype=pl.String),
            "visits": visits.ravel(),
            "pct": percentage(visits.ravel(), visits[:, 0].repeat(len(names))),
        }
    )
    keys = [column.gather(np.arange(len(table)).repeat(len(names))) for column in table if column.name not in names]
    return pl.DataFrame([*keys, *steps])


def flat_funnel_frame(report: QueryResult) -> pl.DataFrame:
    """Returns the same with the parts of a pair's key as one text, for a file that has no lists."""
    return funnel_frame(report).with_columns(
        pl.col(pl.List(pl.String)).list.eval(pl.element().fill_null(UNKNOWN_TEXT)).list.join(" · ")
    )


def funnel_as_json(report: QueryResult) -> str:
    """Returns a funnel as one line of ASCII JSON."""
    notes = [each.text for each in report.about(Topic.NOTE)]
    document = {"funnel": funnel_frame(report).to_dicts(), "lines": lines_of(report)}
    return json.dumps(document | ({"notes": notes} if notes else {})) + "\n"


def funnels(report: QueryResult) -> Iterator[tuple[str, list[Stage]]]:
    """Yields the title and the steps of the funnel of all visits, and then those of each key that it is split by."""
    if not (names := steps_of(report)):
        return
    yield "Funnel", _stages(names, [int(report.snapshot.totals[name] or 0) for name in names])
    for ranking in (each for each in report.snapshot.rankings if is_step(each.table.measures[0])):
        for key, visits in zip(report.key_texts(ranking), ranking.rows.select(names).rows(), strict=True):
            yield f"{ranking.table.dimension} {' · '.join(key)}", _stages(names, list(visits))


def _stages(names: list[str], visits: list[int]) -> list[Stage]:
    return [
        Stage(
            measure_named(name).title,
            (f"{count:,}", percent(count, visits[0]) if visits[0] else "", percent(count, before) if before else ""),
            count / max(visits[0], 1),
        )
        for name, count, before in zip(names, visits, [0, *visits], strict=False)
    ]
