"""What can be asked of the logs at hand."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from aggregators.dictionary import Derivation
from aggregators.fields import AMOUNTS, DIMENSIONS, FIELDS, field_named
from aggregators.measures import MEASURES

_UPSTREAM = re.compile(
    r"(?:proxy_)?(?:upstream|backend|target|service|server|ups?|u)_?(?:addr(?:ess)?|host|name|ip|url|cluster|server|group)?"
)


@dataclass(frozen=True)
class Schema:
    """The names of the dimensions, measures and amounts that some logs have."""

    dimensions: tuple[str, ...]
    measures: tuple[str, ...]
    amounts: tuple[str, ...]
    #: The dimensions to show unasked, most telling first.
    main: tuple[str, ...]
    #: The measures that the user asked for, in order; none for the standard ones.
    chosen: tuple[str, ...] = ()
    #: The fields that the logs have outright.
    own: frozenset[str] = frozenset()
    #: The dimensions that tell visitors apart.
    visitor: tuple[str, ...] = ("ip",)

    @classmethod
    def of(cls, fields: Iterable[str], derivations: Mapping[str, Derivation], main: Iterable[str]) -> "Schema":
        present = {*(logged := frozenset(fields)), "file"}
        if "time" in present and "day" not in present:  # a log of dates alone names `day` itself
            present.add("minute")
        while derived := {name for name, rule in derivations.items() if rule.source in present} - present:
            present |= derived
        # A name that begins with _ is a step on the way to other dimensions.
        own = sorted(name for name in present - FIELDS.keys() if not name.startswith("_"))
        return cls(
            (*(name for name in DIMENSIONS if name in present), *own),
            tuple(name for name, measure in MEASURES.items() if measure.needs in present),
            tuple(name for name in AMOUNTS if name in present),
            tuple(name for name in main if name in present),
            own=logged,
        )

    @property
    def has_time(self) -> bool:
        return "day" in self.dimensions

    @property
    def logged(self) -> tuple[str, ...]:
        """The dimensions that are not worked out from others. Text is searched for in these."""
        return tuple(
            name for name in self.dimensions if name == "ip" or not field_named(name).source or name in self.own
        )

    @property
    def upstreams(self) -> tuple[str, ...]:
        """The log's own fields that name the server which a request was passed on to."""
        return tuple(filter(_UPSTREAM.fullmatch, self.dimensions))[:3]

    @property
    def reported(self) -> tuple[str, ...]:
        return self.chosen or tuple(name for name in self.measures if MEASURES[name].is_standard)

    @property
    def lead_measure(self) -> str:
        """The one to sort by unasked."""
        return next((name for name in ("total", "pv", "count") if name in self.reported), self.reported[0])

    def default_sort(self, name: str) -> str:
        return "key" if field_named(name).seconds else self.lead_measure
