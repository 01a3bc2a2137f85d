"""What the user asked for, checked as far as it can be before any line is read."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from functools import cached_property

from aggregators.columns.dictionaries import Dictionaries
from aggregators.columns.fields import AMOUNTS, DERIVATIONS, DIMENSIONS, base_of, needs_visits
from aggregators.columns.pairs import parts_of
from aggregators.columns.per_key import Derivation
from aggregators.columns.visits import DEFAULT_GAP
from aggregators.measures.catalog import MEASURES
from aggregators.query.funnel import Steps
from aggregators.query.having import Having
from aggregators.query.measures import is_measure, measure_named
from aggregators.query.schema import Schema
from aggregators.query.selection import Selection
from logtop.engine.anonymizer import anonymizer_for
from logtop.engine.memory import memory_size
from logtop.engine.rules import Rule
from logtop.engine.transforms import Transforms
from logtop.enrich.agents import AGENT_DERIVATIONS
from logtop.enrich.crawlers import CRAWLER_DERIVATIONS
from logtop.enrich.geo import GEO_DIMENSIONS, GEO_HELP, geo_derivations
from logtop.errors import UsageError
from logtop.formats.detection.sample import Hints


@dataclass(frozen=True)
class Options:
    """The question, and how to read the logs for it."""

    by: tuple[str, ...] = ()
    #: None leaves it to the kind of table.
    top: int | None = None
    sort: str | None = None
    per: str | None = None
    having: tuple[Having, ...] = ()
    #: The steps of a funnel. Its `measures` are then one for each.
    steps: Steps = ()
    #: The columns of `logtop rows`.
    select: tuple[str, ...] = ()
    selection: Selection = field(default_factory=Selection)
    is_comparing: bool = False
    #: The user's own dimensions.
    definitions: Mapping[str, Derivation] = field(default_factory=dict)
    visit_gap: int = DEFAULT_GAP
    #: The hosts whose links are internal; None until they are given or have been looked for.
    sites: tuple[str, ...] | None = None
    are_sites_guessed: bool = False
    is_anonymous: bool = False
    has_store: bool = False
    #: Those to report, in order; none for the standard ones.
    measures: tuple[str, ...] = ()
    transforms: Transforms = field(default_factory=Transforms)
    hints: Hints = field(default_factory=Hints)
    #: Databases of places. With `is_geoip_found`, nobody asked for them, so a broken one is only noted.
    geoip: tuple[str, ...] = ()
    is_geoip_found: bool = False
    language: str = "en"
    rules: tuple[Rule, ...] = ()
    #: The dimensions of `logtop serve --labels`.
    metric_labels: tuple[str, ...] = ()
    #: The most bytes that a table of pairs may take, if less than the machine allows.
    pair_memory: int = 1 << 62
    #: For each dimension, the label of each key.
    labels: Mapping[str, Mapping[str, str]] = field(default_factory=dict)

    @property
    def dimensions(self) -> list[str]:
        """The fields that the options name in places where only a dimension will do."""
        defined_on = (definition.source for definition in self.definitions.values())
        tables = (part for name in (*self.by, *filter(None, [self.per])) for part in parts_of(name))
        return [
            *tables,
            *self.transforms.visitor,
            *defined_on,
            *self.metric_labels,
            *(rule.per for rule in self.rules if rule.per),
        ]

    @property
    def named_fields(self) -> tuple[str, ...]:
        """The fields that the user named in a table, a filter or a list of columns."""
        selected = (name for name in self.select if name not in ("time", "visit"))
        named = *self.dimensions, *self.filtered_fields, *selected
        return (*named, *(base_of(name) for name in named if name != base_of(name)))

    @property
    def filtered_fields(self) -> tuple[str, ...]:
        """The fields that a filter, an alert rule, `--pageview` or a measure reads. They may be amounts."""
        of_measures = (name for each in self.named_measures for name in measure_named(each).named_fields)
        of_rules = (name for rule in self.rules for name in rule.fields)
        return (*self.selection.fields, *of_rules, *of_measures, *Selection(self.transforms.pageview).fields)

    @property
    def named_measures(self) -> list[str]:
        """The measures that the user named anywhere."""
        return [
            *self.measures,
            *(test.measure for test in self.having),
            *(rule.test.measure for rule in self.rules if rule.test),
            *([self.sort] if self.sort and is_measure(self.sort) else []),
        ]

    @property
    def rules_reach(self) -> int | None:
        """How many seconds back from now the rules look; None if they need every request."""
        read = (
            name
            for rule in self.rules
            for name in (*rule.fields, measure_named(rule.test.measure).needs if rule.test else "")
        )
        if not all(rule.test for rule in self.rules) or self.needs_visits(read):
            return None
        return max((2 * rule.seconds + 60 for rule in self.rules), default=0)

    def needs_visits(self, fields: Iterable[str]) -> bool:
        """Whether any of these fields is worked out from visits."""
        return needs_visits(fields, self.definitions)

    def early(self, selection: Selection) -> Selection:
        """Returns a selection without the conditions that cannot be tested until visits have been formed."""
        conditions = tuple(each for each in selection.conditions if not self.needs_visits([each.field]))
        return replace(selection, conditions=conditions)

    @cached_property
    def early_selection(self) -> Selection:
        """The filters that can be applied to each batch as it is read."""
        return self.early(self.selection)

    @cached_property
    def late_selection(self) -> Selection:
        """The filters that must wait until the visits are known."""
        return Selection(tuple(each for each in self.selection.conditions if self.needs_visits([each.field])))

    def dictionaries(self, derivations: Mapping[str, Derivation] | None = None) -> Dictionaries:
        """A new one. The `derivations` of an earlier one keep its databases open."""
        if not derivations:
            places = geo_derivations(self.geoip, self.language, is_found=self.is_geoip_found)
            derivations = DERIVATIONS | AGENT_DERIVATIONS | CRAWLER_DERIVATIONS | places | dict(self.definitions)
        pair_tables = max(1, sum("+" in name or bool(self.per) for name in self.by))
        dictionaries = Dictionaries(
            derivations,
            self.transforms.rules(),
            own_sites=self.sites or (),
            pair_memory=min(self.pair_memory, memory_size() // 2 // pair_tables),
        )
        return replace(dictionaries, anonymizer=anonymizer_for) if self.is_anonymous else dictionaries

    def schema_of(self, fields: Iterable[str], derivations: Mapping[str, Derivation], main: Iterable[str]) -> Schema:
        """Returns the dimensions and measures that a log with these fields has under these options."""
        given = [
            name
            for name, is_given in (("visitor", self.transforms.visitor), ("_is_view", self.transforms.pageview))
            if is_given
        ]
        schema = Schema.of([*fields, *given], derivations, main)
        # The field of a function may turn up late, so `check_against` judges that.
        measures = (*schema.measures, *dict.fromkeys(name for name in self.named_measures if name not in MEASURES))
        chosen = tuple(filter(measures.__contains__, self.measures))
        return replace(schema, measures=measures, chosen=chosen, visitor=self.transforms.visitor or schema.visitor)

    def check_against(self, schema: Schema) -> None:
        """Raises UsageError for anything asked that these logs do not have."""
        require_fields(
            [*(each.source for each in self.definitions.values()), *self.dimensions], schema, allow_amounts=False
        )
        require_fields(self.filtered_fields, schema, allow_amounts=True)
        if taken := next(iter(schema.own & self.definitions.keys()), None):
            raise UsageError(f"this log has a field '{taken}' of its own. Choose another name.")
        if self.steps and "visits" not in schema.measures:
            raise UsageError("a funnel counts visits, which need a page, a visitor and a time of day.")
        for verb, names, others in (("sort by", [self.sort], ("key",)), ("report", self.named_measures, ())):
            if name := next((name for name in names if name in MEASURES and name not in schema.measures), None):
                problem = f"cannot {verb} '{name}'. This log has: {', '.join((*others, *schema.measures))}"
                if measure_named(name).needs == "duration_ms":
                    problem += ". If it logs a duration, name that with --field or --format."
                if measure_named(name).needs == "_visit":
                    problem += ". Visits need a page, a visitor and a time of day."
                raise UsageError(problem)
        if (self.selection.since or self.selection.until) and not schema.has_time:
            raise UsageError("--since and --until need times, and this log has none.")
        if self.rules and "minute" not in schema.dimensions:
            raise UsageError("--alert needs the time of day, and this log has none.")


def require_fields(names: Iterable[str], schema: Schema, *, allow_amounts: bool) -> None:
    """Raises UsageError, with the names to pick from, if the log lacks one of these fields."""
    known = (*schema.dimensions, *(schema.amounts if allow_amounts else ()))
    for name in names:
        if name in known or schema.has(name):
            continue
        if (base := base_of(name)) != name:
            require_fields([base], schema, allow_amounts=True)
            needs = (
                "a field that is no field of visits itself"
                if "visits" in schema.measures
                else "visits, and so a page, a visitor and a time of day"
            )
            raise UsageError(f"'{name}' needs {needs}.")
        if name in GEO_DIMENSIONS and "ip" in known:
            raise UsageError(f"'{name}' needs a database of places that has it. {GEO_HELP}")
        problem = f"this log has no '{name}'" if name in (*DIMENSIONS, *AMOUNTS) else f"unknown field '{name}'"
        if name not in (*DIMENSIONS, *AMOUNTS) and (alike := get_close_matches(name, known, 1, 0.75)):
            problem += f", though there is '{alike[0]}'"
        if name in schema.amounts:
            problem = f"'{name}' is a number to filter or sort by, not a dimension"
        raise UsageError(f"{problem}. Pick from: {', '.join(known)}")
