"""What to read and to count for the user's options. Batch, Spark and a watch all go by it."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from aggregators.arrays import run_starts
from aggregators.conditions import BadCondition
from aggregators.contract import Aggregator
from aggregators.fields import field_named
from aggregators.measures import MEASURES
from aggregators.misses import Misses
from aggregators.query import Lines, Query, Table
from aggregators.rows import Rows
from aggregators.schema import Schema
from aggregators.spans import Ends
from logtop.errors import UsageError
from logtop.ingest.commits import Commit
from logtop.ingest.formats.base import WEB_TABLES
from logtop.ingest.formats.reader import Piece
from logtop.ingest.formats.values.names import gives
from logtop.ingest.formats.values.secrets import is_credential
from logtop.planning.options import Options

DEFAULT_TOP = 10


@dataclass(frozen=True)
class Sifted:
    """The rows of a commit that the options select, and what was seen of the rest."""

    rows: Rows
    lines: Lines
    #: Of all requests, selected or not.
    ends: Ends
    misses: Misses


@dataclass(frozen=True)
class Plan:
    """With `is_open_ended`, any question may follow, so every field is read. Else only the options' report can."""

    options: Options
    chart_buckets: int = 0
    is_open_ended: bool = False
    #: The tables of the first format, once that is known.
    main: tuple[str, ...] = WEB_TABLES

    def settled_by(self, first: Piece) -> "Plan":
        """Once a log's own fields are known, a filter that holds several can be taken apart."""
        try:
            selection = self.options.selection.knowing(first.fields)
        except BadCondition as mistake:
            raise UsageError(f"{mistake}.") from None
        return replace(self, options=replace(self.options, selection=selection), main=first.format.main)

    @property
    def tables(self) -> tuple[str, ...]:
        return self.options.by or self.main

    @cached_property
    def _needed(self) -> set[str]:
        asked = (*self.options.measures, self.options.sort)
        measures = (measure for measure in MEASURES.values() if measure.is_standard or measure.name in asked)
        needed = {"time", *self.options.named_fields, *self.tables, *(measure.needs for measure in measures)}
        while sources := {source for name in needed if (source := field_named(name).source)} - needed:
            needed |= sources
        return needed

    def wants(self, name: str) -> bool:
        """Whether a field, by its role or its name, is to be read."""
        if self.is_open_ended and not is_credential(name):
            return True
        return not self._needed.isdisjoint(gives(name)) or ("host" in self._needed and "page" in gives(name))

    def sift(self, commit: Commit) -> Sifted:
        every, selection = commit.rows, self.options.selection
        rows = selection.apply(every)
        # A line may hold many words.
        accepted, counted = (int(run_starts(part["line"]).sum()) for part in (every, rows))
        misses = Misses.of(selection, every) if every.height and not rows.height else Misses()
        return Sifted(rows, Lines(counted, accepted - counted, commit.rejected), Ends.of(every), misses)

    def aggregators(self, fields: Collection[str]) -> list[Aggregator[Any]]:
        """Those that every row must be counted in, since it may not be there to be counted later.

        Tables whose field has not turned up are among them, so that their unknown rows are right if it does.
        """
        schema = self.options.schema_of(fields, {}, ())
        if self.is_open_ended:
            return Query(schema.measures, chart_buckets=1).aggregators()
        return self.query(replace(schema, main=self.tables)).aggregators()

    def query(self, schema: Schema) -> Query:
        """The report to make, from rows that have been sifted."""
        options, measures = self.options, schema.reported
        if options.sort in MEASURES and options.sort not in measures:
            measures += (options.sort,)

        def table(name: str) -> Table:
            top = options.top if options.top is not None else 0 if field_named(name).seconds else DEFAULT_TOP
            return Table(name, measures, options.sort or schema.default_sort(name), top)

        return Query(measures, tuple(map(table, options.by or schema.main)), chart_buckets=self.chart_buckets)
