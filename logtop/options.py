"""What the user asked for, checked as far as it can be before any line is read."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import tzinfo

from aggregators.addresses import Network
from aggregators.catalog import AMOUNTS, DIMENSIONS, MEASURES, Schema
from aggregators.conditions import BadCondition
from aggregators.dictionary import Vocabulary
from aggregators.query import Query, Table
from aggregators.selection import Selection
from logtop.enrich import derivations_for
from logtop.enrich.geo import GEO_DIMENSIONS, GEO_HELP
from logtop.errors import UsageError
from logtop.formats.detection.sample import Hints

DEFAULT_TOP = 10


@dataclass(frozen=True)
class Options:
    """The question, and how to read the logs for it."""

    by: tuple[str, ...] = ()
    #: None leaves it to the kind of table.
    top: int | None = None
    sort: str | None = None
    selection: Selection = field(default_factory=Selection)
    #: The fields that identify a visitor; none for the format's own choice.
    visitor: tuple[str, ...] = ()
    hints: Hints = field(default_factory=Hints)
    encoding: str = "utf-8"
    zone: tzinfo | None = None
    #: None trusts private proxies in a file whose requests nearly all come through them.
    trusted_proxies: tuple[Network, ...] | None = None
    #: Databases of places. With `is_geoip_found`, nobody asked for them, so a broken one is only noted.
    geoip: tuple[str, ...] = ()
    is_geoip_found: bool = False
    #: For each dimension, the label of each key.
    labels: Mapping[str, Mapping[str, str]] = field(default_factory=dict)

    @property
    def named_fields(self) -> tuple[str, ...]:
        return (*self.by, *self.visitor, *(condition.field for condition in self.selection.conditions))

    def knowing(self, fields: Collection[str]) -> "Options":
        """Once a log's own fields are known, a filter that holds several can be taken apart."""
        try:
            return replace(self, selection=self.selection.knowing(fields))
        except BadCondition as mistake:
            raise UsageError(f"{mistake}.") from None

    def vocabulary(self) -> Vocabulary:
        return Vocabulary(derivations_for(self.geoip, is_found=self.is_geoip_found))

    def check_against(self, schema: Schema) -> None:
        require_fields((*self.by, *self.visitor), schema, allow_amounts=False)
        require_fields((condition.field for condition in self.selection.conditions), schema, allow_amounts=True)
        if self.sort and self.sort not in ("key", *schema.measures):
            way_out = ". If it logs a duration, name that with --field or --format." * (
                MEASURES[self.sort].unit == "ms"
            )
            raise UsageError(f"cannot sort by '{self.sort}'. This log has: key, {', '.join(schema.measures)}{way_out}")
        if (self.selection.since or self.selection.until) and not schema.has_time:
            raise UsageError("--since and --until need times, and this log has none.")

    def query(self, schema: Schema, chart_buckets: int = 0) -> Query:
        """The report to make, from rows that `selection` has already let through."""
        measures = schema.standard_measures
        if self.sort in MEASURES and self.sort not in measures:
            measures += (self.sort,)

        def table(name: str) -> Table:
            sort = schema.default_sort(name)
            is_time = name in DIMENSIONS and DIMENSIONS[name].is_time
            top = self.top if self.top is not None else 0 if is_time else DEFAULT_TOP
            return Table(name, measures, self.sort or sort, top)

        return Query(measures, tuple(map(table, self.by or schema.main)), chart_buckets=chart_buckets)


def require_fields(names: Iterable[str], schema: Schema, *, allow_amounts: bool) -> None:
    known = (*schema.dimensions, *(schema.amounts if allow_amounts else ()))
    for name in names:
        if name in known:
            continue
        if name in GEO_DIMENSIONS and "ip" in known:
            raise UsageError(f"'{name}' needs a database that has it. {GEO_HELP}")
        problem = f"this log has no '{name}'" if name in (*DIMENSIONS, *AMOUNTS) else f"unknown field '{name}'"
        if name in schema.amounts:
            problem = f"'{name}' is a number to filter or sort by, not a dimension"
        raise UsageError(f"{problem}. Pick from: {', '.join(known)}")
