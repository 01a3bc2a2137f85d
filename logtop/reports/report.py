"""All that a report says, whatever its form."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import polars as pl

from aggregators.catalog import Schema
from aggregators.moments import reading, zone_name
from aggregators.query import Lines, Ranking, Snapshot
from aggregators.selection import Selection
from aggregators.spans import Span
from logtop.formats.reader import Refusal
from logtop.ledger import Ledger, Reject
from logtop.options import Options
from logtop.sources.paths import Listing
from tui.display import plural


@dataclass(frozen=True)
class Report:
    source: str
    formats: tuple[str, ...]
    schema: Schema
    selection: Selection
    lines: Lines
    snapshot: Snapshot
    labels: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    rejects: Sequence[Reject] = ()
    #: Each a file and a reason.
    skipped: Sequence[tuple[str, str]] = ()
    gaps: Sequence[tuple[str, str]] = ()
    #: What bears on the figures, and so stands in the report.
    notes: Sequence[str] = ()
    #: What bears on the inputs, and goes to stderr.
    warnings: Sequence[str] = ()
    #: The span of all requests, selected or not.
    log: Span | None = None

    @classmethod
    def of(
        cls,
        listing: Listing,
        options: Options,
        schema: Schema,
        snapshot: Snapshot,
        ledger: Ledger,
        refused: Sequence[tuple[str, Refusal]],
        warnings: Sequence[str],
    ) -> "Report":
        inputs, log = listing.inputs, ledger.span
        return cls(
            inputs[0].name if len(inputs) == 1 else plural(len(inputs) - len(refused), "file"),
            tuple(ledger.formats),
            schema,
            options.selection.on(log.clock if log else 0),
            ledger.lines,
            snapshot,
            options.labels,
            ledger.first_rejects,
            [*listing.skipped, *((name, refusal.reason) for name, refusal in refused)],
            notes=list(ledger.notes(options, log)),
            log=log,
            warnings=[*listing.warnings, *warnings],
        )

    def labelled(self, ranking: Ranking) -> pl.DataFrame:
        return with_labels(ranking.rows, self.labels.get(ranking.table.dimension))

    @property
    def filter_text(self) -> str:
        return str(self.selection)

    @property
    def period_text(self) -> str:
        if not (span := self.snapshot.span):
            return ""
        first, last = (reading(seconds, span.clock) for seconds in (span.first, span.last))
        if "minute" not in self.schema.dimensions:
            return " to ".join(dict.fromkeys([f"{first:%Y-%m-%d}", f"{last:%Y-%m-%d}"]))
        return f"{first} to {last.time() if last.date() == first.date() else last} {zone_name(span.clock)}"

    @property
    def lines_text(self) -> str:
        left_out = (f"{count:,} {kind}" for kind in ("filtered", "rejected") if (count := getattr(self.lines, kind)))
        return ", ".join([plural(self.lines.read, "line"), *left_out])


def with_labels(rows: pl.DataFrame, labels: Mapping[str, str] | None) -> pl.DataFrame:
    if not labels:
        return rows
    label = pl.col("key").replace_strict(dict(labels), default=None, return_dtype=pl.String).alias("label")
    return rows.select("key", label, pl.exclude("key"))
