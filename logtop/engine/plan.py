"""What to read and to count for the user's options. Batch, Spark and a watch all go by it."""

import time
from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import inf
from typing import Any

import numpy as np

from aggregators.columns.arrays import Ints, Mask, distinct, run_starts
from aggregators.columns.dictionaries import Dictionaries
from aggregators.columns.dictionary import UNKNOWN
from aggregators.columns.fields import ANY_VISIT, MILLISECOND, ROW, field_named, may_be_in_a_visit, with_sources
from aggregators.columns.rows import Rows
from aggregators.columns.timestamps import DAY
from aggregators.columns.visits import VisitRule
from aggregators.measures.catalog import MEASURES
from aggregators.measures.contract import Aggregator
from aggregators.measures.spans import TimeBounds
from aggregators.measures.sums import Sum
from aggregators.query.conditions import BadCondition
from aggregators.query.diagnosis import FilterDiagnosis
from aggregators.query.funnel import Funnel
from aggregators.query.having import Having
from aggregators.query.measures import is_measure, measure_named
from aggregators.query.query import Lines, Query, Table
from aggregators.query.schema import Schema
from aggregators.query.selection import Selection
from logtop.engine import overview
from logtop.engine.clients import tally_clients
from logtop.engine.options import Options
from logtop.engine.sites import own_sites
from logtop.errors import UsageError
from logtop.formats.base import WEB_TABLES
from logtop.formats.detection.sample import Hints
from logtop.formats.reader import Chunk
from logtop.formats.values.names import QUERY_FIELDS, gives, is_content_type
from logtop.formats.values.secrets import is_credential
from logtop.parse.batches import RecordBatch
from logtop.parse.parser import Parser

DEFAULT_TOP = 10
#: So much of the first text tells the site and the offset from UTC.
SAMPLE_BYTES = 1 << 20
_STEPS_TO_A_SPAN = 5000
#: A filter on one of these picks out a log of its own, which may lack hours that the others have.
_NAMES_OF_A_LOG = ("file", "source", "host")
#: Without these fields, one request cannot be told from another.
_FOR_COMPARING = frozenset({"ip", "page", "agent", "source"})


@dataclass(frozen=True)
class SelectedBatch:
    """The rows of a batch that the options select, and what was seen of the rest."""

    rows: Rows
    lines: Lines
    #: Of all requests, selected or not.
    ends: TimeBounds
    misses: FilterDiagnosis
    #: They come from a store, and not from text.
    is_stored: bool = False
    #: As `tally_clients` gives it.
    clients: Counter[str] = field(default_factory=Counter)
    #: Under --compare: roughly when the log had requests, selected or not.
    activity: Ints | None = None

    def within(self, recent: Selection) -> "SelectedBatch":
        """Keeps only the recent rows. The others count as filtered."""
        too_old = self.rows.height - (rows := recent.apply(self.rows)).height
        return replace(self, rows=rows, lines=self.lines + Lines(-too_old, too_old))


@dataclass(frozen=True)
class Plan:
    """Says which fields to parse and which aggregators to run, so that the options can be answered.

    With `is_open_ended`, any question may follow, so every field is read.
    """

    options: Options
    chart_buckets: int = 0
    is_open_ended: bool = False
    #: The rows go into a store, so every field is read too.
    is_stored: bool = False
    #: Files are followed, and so may have to be compared with each other.
    compares_files: bool = False
    #: Rows get the column ROW as they are read, if that is needed. A watch numbers those that it keeps instead.
    numbers_rows: bool = True
    #: `settled` has made it.
    is_settled: bool = False
    #: The tables of the first format, once that is known.
    main: tuple[str, ...] = WEB_TABLES
    #: It is the HTML report, with no tables asked for. A web site then gets the overview.
    is_overview: bool = False
    #: Where a comparison with no --until ends, if not now.
    end: int | None = None
    #: The log's offset from UTC at the end of a comparison. If it is not given, that of the first lines is taken.
    utc_offset: int | None = None

    def settled_by(self, first: Chunk) -> "Plan":
        """Completes the plan from the first chunk of text."""

        def sample(dictionaries: Dictionaries) -> Rows:
            data = first.block.data
            block = replace(first.block, data=data[: data.rfind(b"\n", 0, SAMPLE_BYTES) + 1] or data)
            parser = Parser(self.options.hints, lambda name: not is_credential(name))
            return parser.parse([replace(first, block=block)], dictionaries).rows

        return self.settled(first.fields, first.format.main, sample)

    def settled(self, fields: frozenset[str], main: tuple[str, ...], sample: Callable[[Dictionaries], Rows]) -> "Plan":
        """Completes the plan with what only the log can tell: its own fields, its site and its offset from UTC."""
        try:
            options = replace(self.options, selection=self.options.selection.reparsed(fields))
        except BadCondition as mistake:
            raise UsageError(f"{mistake}.") from None
        is_overview = self.is_overview and {"page", "visitor", "time", "status"} <= fields
        main = overview.DIMENSIONS if is_overview else main
        plan = replace(self, options=options, main=main, is_overview=is_overview, is_settled=True)
        lacks_sites = (
            options.sites is None and "referrer" in fields and (plan.is_open_ended or "channel" in plan._needed)
        )
        if not lacks_sites and not options.is_comparing:
            return plan
        rows = sample(Dictionaries({}, options.transforms.rules()))
        options = replace(options, sites=own_sites(rows), are_sites_guessed=True) if lacks_sites else options
        is_guessed = self.utc_offset is None and rows.height
        return replace(plan, options=options, utc_offset=int(rows["clock"][-1]) if is_guessed else self.utc_offset)

    @property
    def hints(self) -> Hints:
        """What the user said about the format, as the reader must take it."""
        return self.options.hints.for_a_store() if self.is_stored else self.options.hints

    @property
    def tables(self) -> tuple[str, ...]:
        """The dimensions that get a table."""
        return self.options.by or (() if self.options.steps else self.main)

    @property
    def baseline(self) -> Selection | None:
        """The earlier span of a comparison."""
        if not self.options.is_comparing:
            return None
        return self.options.selection.before(self.end or int(time.time()) // 60 * 60 + 60, self.utc_offset or 0)

    @cached_property
    def _needed(self) -> set[str]:
        asked = (*self.options.named_measures, *(overview.HEADLINES if self.is_overview else ()))
        takes_standard = not self.options.measures or self.chart_buckets or self.is_overview or self.options.rules
        standard = (name for name, each in MEASURES.items() if each.is_standard and takes_standard)
        measures = (name for each in (*asked, *standard) for name in _read_by(each))
        selected = [
            name for column, name in (("visit", "_visit"), ("time", MILLISECOND)) if column in self.options.select
        ]
        needed = with_sources(
            ["time", *self.options.named_fields, *self.tables, *measures, *selected], self.options.definitions
        )
        return needed | {*(QUERY_FIELDS if "query" in needed else ()), *self.options.select}

    @cached_property
    def shows_clients(self) -> bool:
        """Whether any figure depends on addresses. If not, those of a store need not be read."""
        options = self.options
        if self.is_open_ended or options.rules:
            return True
        named = *options.named_measures, *([] if options.measures else ["uv"])
        measures = (name for each in named for name in _read_by(each))
        read = {*options.named_fields, *self.tables, *measures}
        return "ip" in with_sources(read, options.definitions)

    @property
    def needs_visits(self) -> bool:
        """Whether visits must be formed."""
        return "_visit" in self._needed

    @cached_property
    def visit_rule(self) -> VisitRule:
        """How to form the visits, and what to keep of them."""
        return VisitRule(self.options.visit_gap).serving(self._needed)

    def may_be_in_a_visit(self, rows: Rows) -> Mask:
        """Marks the rows whose visit matters. Most fields of visits are of page views alone."""
        if (steps := self.options.steps) and not self.options.needs_visits(self.options.filtered_fields):
            return np.not_equal(Funnel(steps=steps).passed(rows), 0)
        return np.not_equal(rows["visitor"], UNKNOWN) if ANY_VISIT in self._needed else may_be_in_a_visit(rows)

    @property
    def needs_every_line(self) -> bool:
        """Whether requests at any time can affect the answer, as they do through visits and alert rules."""
        selection = self.options.selection
        return not (selection.since or selection.until) or self.needs_visits or bool(self.options.rules)

    def period(self, utc_offsets: Ints) -> tuple[float, float]:
        """Gives the Unix times between which a request with any of these offsets may be counted or compared with."""
        since, until = (self.baseline or self.options.selection).since, self.options.selection.until
        offsets = np.unique(utc_offsets).tolist() or [0]
        return min(map(since.utc, offsets)) if since else -inf, max(map(until.utc, offsets)) if until else inf

    def wants(self, name: str) -> bool:
        """Whether a field, by its role or its name, is to be read."""
        looks_for_changes = not all(rule.test for rule in self.options.rules)
        if (self.is_open_ended or self.is_stored or looks_for_changes) and not is_credential(name):
            return True
        if self.compares_files and not _FOR_COMPARING.isdisjoint(gives(name)):
            return True
        if "page_kind" in self._needed and is_content_type(name):
            return True
        return not self._needed.isdisjoint(gives(name)) or ("host" in self._needed and "page" in gives(name))

    def select(self, batch: RecordBatch) -> SelectedBatch:
        """Applies the filters to a batch, except those on visits."""
        if self.visit_rule.has_paths and self.numbers_rows:
            batch.rows = batch.rows.with_column(ROW, batch.row_numbers())
        every, selection = batch.rows, self.options.early_selection
        rows = selection.apply(every)
        # A line may hold many words.
        accepted, counted = (int(run_starts(part["line"]).sum()) for part in (every, rows))
        misses = FilterDiagnosis.of(selection, every) if every.height and not rows.height else FilterDiagnosis()
        if rows.height and self.options.late_selection.conditions:
            misses = FilterDiagnosis(frozenset(selection.conditions))
        lines = Lines(counted, accepted - counted, batch.rejected)
        clients = tally_clients(rows) if self.shows_clients else Counter[str]()
        return SelectedBatch(rows, lines, TimeBounds.of(every), misses, clients=clients, activity=self._activity(every))

    def _activity(self, rows: Rows) -> Ints | None:
        if not (baseline := self.baseline) or not baseline.since:
            return None
        own_log = Selection(tuple(each for each in baseline.conditions if each.field in _NAMES_OF_A_LOG))
        step = max(60, baseline.shift // _STEPS_TO_A_SPAN)
        steps = own_log.apply(rows)["time"] // step
        times = step * steps[run_starts(steps)].astype(np.int64)
        return distinct(times[times >= baseline.since.utc(0) - DAY])

    def aggregators(self, fields: Collection[str]) -> list[Aggregator[Any]]:
        """Lists the aggregators that every row must be counted in, since it may not be there to be counted later.

        Tables whose field has not turned up are among them, so that their unknown rows are right if it does.
        """
        schema = self.options.schema_of(fields, {}, ())
        if self.is_open_ended:
            # The first look for changes needs these at once, and they cost least while the rows are at hand.
            # A store's first screen must not wait for them.
            is_early = {"page", "time"} <= {*fields} and not self.is_stored
            for_changes = [Sum("route"), Sum("route", "errors"), Sum("static")] if is_early else []
            return [*Query(schema.always_counted, chart_buckets=1).aggregators(), *for_changes]
        return self.query(replace(schema, main=self.tables)).aggregators()

    def query(self, schema: Schema) -> Query:
        """Builds the query behind the report, for rows that `select` has let through."""
        options, measures = self.options, schema.reported
        top = DEFAULT_TOP if options.top is None else options.top
        if self.is_overview and "visits" in schema.measures:
            return replace(overview.overview(schema, top, self.chart_buckets), baseline=self.baseline)
        if options.steps:
            first = Having(measures[0], ">", "0")
            tables = (
                Table(name, measures, "key" if field_named(name).is_time else measures[0], having=(first,))
                for name in options.by
            )
            return Query(measures, tuple(replace(each, top=self._top(each.dimension)) for each in tables))
        if options.sort and is_measure(options.sort) and options.sort not in measures:
            measures += (options.sort,)

        def table(name: str) -> Table:
            dimension, sort = (
                f"{options.per}+{name}" if options.per else name,
                options.sort or schema.default_sort(name),
            )
            return Table(dimension, measures, sort, self._top(name), has_per=bool(options.per), having=options.having)

        names = options.by or [name for name in schema.main if name != options.per] or schema.main
        return Query(measures, tuple(map(table, names)), baseline=self.baseline, chart_buckets=self.chart_buckets)

    def _top(self, dimension: str) -> int:
        """A table of times has all its rows, unless the user says otherwise."""
        usual = 0 if field_named(dimension).is_time else DEFAULT_TOP
        return usual if self.options.top is None else self.options.top


def _read_by(measure: str) -> list[str]:
    return [
        measure_named(measure).needs,
        *(name for each in measure_named(measure).aggregators(None) for name in each.fields),
    ]
