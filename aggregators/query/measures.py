"""Finds any measure by its name: one of the catalog, a function of a field, or a step of a funnel."""

from functools import lru_cache

from aggregators.columns.fields import MORE_COUNTS
from aggregators.measures.catalog import MEASURES, Measure
from aggregators.measures.functions import function_named
from aggregators.query.funnel import is_step, step_named

#: The measures to suggest before a log has been read. `count_2` and the like exist only in a table of counts.
SUGGESTED_MEASURES = tuple(name for name in MEASURES if name not in MORE_COUNTS)
#: Ends a message about a name that is no measure.
MEASURES_HELP = f"{', '.join(SUGGESTED_MEASURES)}, or sum, avg, min, max, pNN or distinct of a field, as in avg(bytes)"


def is_measure(name: str | None) -> bool:
    """Whether a name that a user typed is that of a measure."""
    return name in MEASURES or bool(name and function_named(name))


@lru_cache(maxsize=256)
def measure_named(name: str) -> Measure:
    """Gives a measure. Raises KeyError if there is none of that name."""
    return step_named(name) if is_step(name) else function_named(name) or MEASURES[name]
