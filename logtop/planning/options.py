"""What the user asked for, checked as far as it can be before any line is read."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from aggregators.dictionary import Derivation, Vocabulary
from aggregators.fields import AMOUNTS, DERIVATIONS, DIMENSIONS
from aggregators.measures import MEASURES
from aggregators.schema import Schema
from aggregators.selection import Selection
from logtop.errors import UsageError
from logtop.ingest.enrich.agents import AGENT_DERIVATIONS
from logtop.ingest.enrich.geo import GEO_DIMENSIONS, GEO_HELP, geo_derivations
from logtop.ingest.formats.detection.sample import Hints
from logtop.planning.lens import Lens


@dataclass(frozen=True)
class Options:
    """The question, and how to read the logs for it."""

    by: tuple[str, ...] = ()
    #: None leaves it to the kind of table.
    top: int | None = None
    sort: str | None = None
    selection: Selection = field(default_factory=Selection)
    #: Those to report, in order; none for the standard ones.
    measures: tuple[str, ...] = ()
    lens: Lens = field(default_factory=Lens)
    hints: Hints = field(default_factory=Hints)
    #: Databases of places. With `is_geoip_found`, nobody asked for them, so a broken one is only noted.
    geoip: tuple[str, ...] = ()
    is_geoip_found: bool = False
    #: For each dimension, the label of each key.
    labels: Mapping[str, Mapping[str, str]] = field(default_factory=dict)

    @property
    def named_fields(self) -> tuple[str, ...]:
        return (*self.by, *self.lens.visitor, *(condition.field for condition in self.selection.conditions))

    def vocabulary(self, derivations: Mapping[str, Derivation] | None = None) -> Vocabulary:
        """A new one. The `derivations` of an earlier one keep its databases open."""
        if not derivations:
            derivations = DERIVATIONS | AGENT_DERIVATIONS | geo_derivations(self.geoip, is_found=self.is_geoip_found)
        return Vocabulary(derivations, self.lens.rules())

    def schema_of(self, fields: Iterable[str], derivations: Mapping[str, Derivation], main: Iterable[str]) -> Schema:
        schema = Schema.of([*fields, "visitor"] if self.lens.visitor else fields, derivations, main)
        chosen = tuple(name for name in self.measures if name in schema.measures)
        return replace(schema, chosen=chosen, visitor=self.lens.visitor or schema.visitor)

    def check_against(self, schema: Schema) -> None:
        """Raises UsageError for anything asked that these logs do not have."""
        require_fields((*self.by, *self.lens.visitor), schema, allow_amounts=False)
        require_fields((condition.field for condition in self.selection.conditions), schema, allow_amounts=True)
        for verb, names, others in (("sort by", [self.sort], ("key",)), ("report", self.measures, ())):
            if name := next((name for name in names if name and name not in (*others, *schema.measures)), None):
                problem = f"cannot {verb} '{name}'. This log has: {', '.join((*others, *schema.measures))}"
                if MEASURES[name].needs == "duration_ms":
                    problem += ". If it logs a duration, name that with --field or --format."
                raise UsageError(problem)
        if (self.selection.since or self.selection.until) and not schema.has_time:
            raise UsageError("--since and --until need times, and this log has none.")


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
