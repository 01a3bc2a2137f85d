"""Tells which dimensions and measures are available for the logs being read."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache

from aggregators.columns.fields import AMOUNTS, DIMENSIONS, FIELDS, PARAMETER_PREFIX, base_of, field_named, needs_visits
from aggregators.columns.pairs import parts_of
from aggregators.columns.per_key import Derivation
from aggregators.measures.catalog import MEASURES
from aggregators.query.measures import measure_named

#: Fields that a log has whenever it has their sources, although no `Derivation` computes them.
_FROM_ROWS = {"query", "search_term", *(name for name, each in FIELDS.items() if each.from_rows)} - {
    "minute",
    "visitor",
}
#: Of the countless parameters and attributes that a log may have, those that menus offer.
SUGGESTED_DIMENSIONS = (
    *(f"query.utm_{name}" for name in ("source", "medium", "campaign")),
    *("entry.channel", "entry.external_site", "entry.query.utm_campaign", "first.channel", "first.week"),
)
_UPSTREAM = re.compile(
    r"(?:proxy_)?(?:upstream|backend|target|service|server|ups?|u)_?(?:addr(?:ess)?|host|name|ip|url|cluster|server|group)?"
)


@dataclass(frozen=True)
class Schema:
    """The names of the dimensions, measures and amounts that some logs have."""

    dimensions: tuple[str, ...]
    measures: tuple[str, ...]
    amounts: tuple[str, ...]
    #: The dimensions to show by default, the most useful first.
    main: tuple[str, ...]
    #: The measures that the user asked for, in order; none for the standard ones.
    chosen: tuple[str, ...] = ()
    #: The fields that are in the logs themselves, and are not derived.
    own: frozenset[str] = frozenset()
    #: The dimensions that tell visitors apart.
    visitor: tuple[str, ...] = ("ip",)

    @classmethod
    def of(cls, fields: Iterable[str], derivations: Mapping[str, Derivation], main: Iterable[str]) -> "Schema":
        """Works out all that can be derived from the logs' own fields."""
        sources = tuple((name, rule.source) for name, rule in derivations.items())
        return cls._of(frozenset(fields), sources, tuple(main))

    @classmethod
    @lru_cache(maxsize=64)  # a watch asks at every step
    def _of(cls, logged: frozenset[str], derived_from: tuple[tuple[str, str], ...], main: tuple[str, ...]) -> "Schema":
        present = {*logged, "file"}
        if "time" in present and "day" not in present:  # a log of dates alone names `day` itself
            present.add("minute")
        sources: dict[str, tuple[str, ...]] = {name: (source,) for name, source in derived_from}
        sources |= {
            each.name: (each.source, *each.needs) for each in FIELDS.values() if each.source and each.name in _FROM_ROWS
        }
        named = (field_named(name) for _, source in derived_from for name in (source, base_of(source)))
        sources |= {each.name: (each.source, *each.needs) for each in named if each.source and each.name not in FIELDS}
        while derived := {name for name, needed in sources.items() if present.issuperset(needed)} - present:
            present |= derived
        # A name that begins with _ is a step on the way to other dimensions.
        own = sorted(name for name in present - FIELDS.keys() if not name.startswith("_"))
        return cls(
            (*(name for name in DIMENSIONS if name in present), *own),
            tuple(name for name, measure in MEASURES.items() if measure.needs in present),
            tuple(name for name in AMOUNTS if name in present),
            tuple(name for name in main if present.issuperset(map(base_of, parts_of(name)))),
            own=logged,
        )

    def has(self, dimension: str) -> bool:
        """Whether the logs have this dimension, which may be a pair, a parameter or an attribute of visits."""
        return all(map(self._has_one, parts_of(dimension)))

    def _has_one(self, name: str) -> bool:
        if name in self.dimensions or (name.startswith(PARAMETER_PREFIX) and "query" in self.dimensions):
            return True
        is_attribute = "visits" in self.measures and (base := base_of(name)) != name and not needs_visits([base], {})
        return is_attribute and (base in self.amounts or self._has_one(base))

    @property
    def always_counted(self) -> tuple[str, ...]:
        """The measures that the dashboard always counts."""
        return tuple(name for name in self.measures if not measure_named(name).is_costly or name in self.chosen)

    @property
    def has_time(self) -> bool:
        """Whether the requests have at least a date."""
        return "day" in self.dimensions

    @property
    def logged(self) -> tuple[str, ...]:
        """The dimensions that are not derived from others. A search for text looks in these."""
        outright = self.own | {"file"}
        return tuple(name for name in self.dimensions if name in outright and not field_named(name).seconds)

    @property
    def upstreams(self) -> tuple[str, ...]:
        """The log's own fields that name the server which a request was passed on to."""
        return tuple(filter(_UPSTREAM.fullmatch, self.dimensions))[:3]

    @cached_property
    def reported(self) -> tuple[str, ...]:
        """The measures that a report shows: the chosen ones, or else the standard ones."""
        return self.chosen or tuple(name for name in self.measures if measure_named(name).is_standard)

    @cached_property
    def lead_measure(self) -> str:
        """The measure to sort by, unless the user names another."""
        return next((name for name in ("total", "pv", "count") if name in self.reported), self.reported[0])

    def default_sort(self, name: str) -> str:
        """Gives what a dimension's table is sorted by: its keys if they are times, or else the lead measure."""
        return "key" if field_named(name).is_time else self.lead_measure
