"""All that a report says, whatever its form."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import polars as pl

from aggregators.moments import reading, zone_name
from aggregators.query import Lines, Ranking, Snapshot
from aggregators.schema import Schema
from aggregators.selection import Selection
from aggregators.spans import Span
from logtop.client.display import plural
from logtop.client.notices import Notice, Topic, about
from logtop.ingest.commits import Reject


@dataclass(frozen=True)
class Account:
    """What had been read at one moment. `Ledger.account` makes it."""

    formats: tuple[str, ...]
    schema: Schema
    selection: Selection
    lines: Lines
    labels: Mapping[str, Mapping[str, str]]
    #: The first few.
    rejects: Sequence[Reject]
    notices: Sequence[Notice]
    #: The span of all requests, selected or not.
    log: Span | None
    #: A watch has yet to read some of what was there.
    is_loading: bool = field(default=False, kw_only=True)

    def about(self, *topics: Topic) -> list[Notice]:
        return about(self.notices, *topics)


@dataclass(frozen=True)
class Report(Account):
    """An account, and the figures of the same moment."""

    snapshot: Snapshot

    @classmethod
    def of(cls, account: Account, snapshot: Snapshot) -> "Report":
        return cls(**vars(account), snapshot=snapshot)

    def labelled(self, ranking: Ranking) -> pl.DataFrame:
        if not (labels := self.labels.get(ranking.table.dimension)):
            return ranking.rows
        label = pl.col("key").replace_strict(dict(labels), default=None, return_dtype=pl.String).alias("label")
        return ranking.rows.select("key", label, pl.exclude("key"))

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
