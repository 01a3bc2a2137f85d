"""All that a report says, whatever its form."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import polars as pl

from aggregators.catalog import Schema
from aggregators.moments import describe, reading, zone_name
from aggregators.query import Lines, Ranking, Snapshot
from aggregators.selection import Selection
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

    @classmethod
    def of(
        cls,
        listing: Listing,
        options: Options,
        schema: Schema,
        snapshot: Snapshot,
        ledger: Ledger,
        skipped: Sequence[tuple[str, str]],
        warnings: Sequence[str],
    ) -> "Report":
        inputs = listing.inputs
        return cls(
            inputs[0].name if len(inputs) == 1 else plural(len(inputs) - len(skipped), "file"),
            tuple(ledger.formats),
            schema,
            options.selection,
            ledger.lines,
            snapshot,
            options.labels,
            ledger.first_rejects,
            skipped,
            notes=ledger.notes(),
            warnings=[*listing.warnings, *warnings],
        )

    def labelled(self, ranking: Ranking) -> pl.DataFrame:
        return with_labels(ranking.rows, self.labels.get(ranking.table.dimension))

    @property
    def filter_text(self) -> str:
        return describe(self.selection)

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
