"""Which figures a person is shown, and the column that gives each row's share of the total."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import polars as pl

from aggregators.query.funnel import is_step
from aggregators.query.measures import measure_named
from aggregators.query.query import Snapshot, Table
from logtop.client.display import percent


def shown_totals(snapshot: Snapshot, chosen: Collection[str]) -> dict[str, float | None]:
    """Returns the totals that have a value, in either period of a comparison, and those that the user chose.

    The steps of a funnel are shown apart.
    """
    before = snapshot.totals_before or {}
    return {
        name: value
        for name, value in snapshot.totals.items()
        if (value is not None or before.get(name) is not None or name in chosen) and not is_step(name)
    }


def shown_measures(table: Table, totals: Mapping[str, float | None], chosen: Collection[str] = ()) -> list[str]:
    """Returns the measures of a table that have a value, those that it is ranked by, and those that the user chose."""
    kept = (table.sort, table.compared, *chosen)
    return [name for name in table.measures if totals.get(name, 0) is not None or name in kept]


@dataclass(frozen=True)
class Shares:
    """Each row's share of one measure's total: as a percentage, and as a fraction of the longest bar."""

    measure: str
    texts: list[str]
    bars: list[float]

    @classmethod
    def of(cls, table: Table, rows: pl.DataFrame, totals: Mapping[str, float | None], lead: str) -> "Shares | None":
        """Works out the shares of the measure that the table is sorted by, or else of `lead`.

        It returns None if neither measure's rows add up to a total.
        """
        for name in () if table.has_per else (table.sort, lead):
            if name in table.measures and name in totals and measure_named(name).adds_up:
                values = rows[name].to_list()
                most = max(values, default=0) or 1
                texts = [percent(value, totals[name] or 0) for value in values]
                return cls(name, texts, [max(value, 0) / most for value in values])
        return None
