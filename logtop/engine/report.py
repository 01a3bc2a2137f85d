"""All that a report says, whatever its form."""

import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np
import polars as pl

from aggregators.columns.arrays import Ints
from aggregators.columns.fields import FIRST_VISIT, field_named, with_sources
from aggregators.columns.moments import reading, zone_name
from aggregators.columns.pairs import parts_of, split_keys
from aggregators.columns.per_key import Derivation
from aggregators.measures.quantiles import are_too_few
from aggregators.measures.spans import IDLE, Span, slack, unusual_silence
from aggregators.query.findings import Mark
from aggregators.query.query import Lines, Ranking, Snapshot
from aggregators.query.schema import Schema
from aggregators.query.selection import PERIODS, Selection
from logtop.client.display import key_text, part_texts, plural, size_text, visible
from logtop.client.notices import HostState, Notice, Topic, about
from logtop.engine.anonymizer import without_folders
from logtop.parse.batches import Reject

_UNEQUAL = (
    "The clocks changed, so this span and the one before differ in length, and no percentage is shown."
    " Times with an offset, such as 2026-10-25T03:00+01:00, give equal spans."
)


@dataclass(frozen=True)
class SkippedText:
    """How much text was not parsed, because it lies outside --since and --until."""

    #: In bytes as they are stored, and so perhaps compressed.
    size: int = 0
    #: How many files it is in.
    files: int = 0
    #: Its share of all the files' bytes.
    share: float = 0


@dataclass(frozen=True)
class IngestReport:
    """What had been read at one moment. `IngestStats.ingest_report` makes it."""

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
    #: Under --compare: roughly when there were such requests, ascending.
    activity: Ints = field(compare=False)
    #: A watch has yet to read some of what was there.
    is_loading: bool = field(default=False, kw_only=True)
    #: In a watch: each machine that is read over ssh, and how that stands.
    hosts: tuple[tuple[str, HostState], ...] = field(default=(), kw_only=True)
    #: Clients were taken from X-Forwarded-For, though no option said so.
    is_trust_assumed: bool = field(default=False, kw_only=True)
    #: `lines` do not allow for the filters on visits, which only the figures can.
    has_late_filter: bool = field(default=False, kw_only=True)
    #: What a report on channels must say.
    site_note: str = field(default="", kw_only=True)
    #: Its lines are not among `lines`.
    skipped: SkippedText = field(default=SkippedText(), kw_only=True)
    #: Older requests were pruned or forgotten, so a visitor's first visit may be missing.
    is_history_cut: bool = field(default=False, kw_only=True)
    #: In a watch, the time before which --keep has forgotten them.
    horizon: int = field(default=0, kw_only=True)
    definitions: Mapping[str, Derivation] = field(default_factory=dict, kw_only=True, compare=False)
    #: The user's marks, the oldest first.
    marks: tuple[Mark, ...] = field(default=(), kw_only=True)

    def anonymous(self, files: Iterable[str]) -> "IngestReport":
        """Returns a copy whose messages show no folder of these files, no address and no line of a log."""
        hide = partial(without_folders, paths=[*files, *(notice.file for notice in self.notices)])
        conditions = tuple(replace(each, value=hide(each.value)) for each in self.selection.conditions)
        return replace(
            self,
            selection=replace(self.selection, conditions=conditions),
            rejects=[replace(reject, file=hide(reject.file)) for reject in self.rejects],
            hosts=tuple((hide(host), state) for host, state in self.hosts),
            notices=[
                replace(notice, text=hide(notice.text), file=hide(notice.file), excerpt="") for notice in self.notices
            ],
            site_note=hide(self.site_note),
        )

    @property
    def utc_offset(self) -> int:
        """The log's offset from UTC, at its end."""
        return self.log.utc_offset if self.log else 0

    def slack(self, seconds: int) -> float:
        """How much of a span this long the log may lack at each end, and still cover it."""
        length = self.log.last - self.log.first if self.log else 0
        return slack(seconds, length * (1 - self.skipped.share) / max(1, self.lines.counted + self.lines.filtered))

    def about(self, *topics: Topic) -> list[Notice]:
        """Returns the notices that have one of these topics."""
        return about(self.notices, *topics)

    def remarks(self, *, with_notes: bool = True, with_rejects: bool = True) -> list[str]:
        """Returns a sentence for each gap, warning, skipped file and note, and one for the rejected lines."""
        topics = Topic.GAP, Topic.WARNING, Topic.SKIPPED, *([Topic.NOTE] if with_notes else [])
        rejects = [self.rejects_text] if with_rejects and self.lines.rejected else []
        return [*map(str, self.about(*topics)), *rejects]

    @property
    def rejects_text(self) -> str:
        """How many lines were rejected."""
        return f"{self.lines.rejected:,} of {self.lines.read:,} lines rejected"


@dataclass(frozen=True)
class QueryResult(IngestReport):
    """The answer to a query, and what had been read when it was counted."""

    snapshot: Snapshot

    @classmethod
    def of(cls, ingest_report: IngestReport, snapshot: Snapshot) -> "QueryResult":
        """Joins a query's figures with what was read, and adds the notes that they call for."""
        if (baseline := snapshot.query.baseline) and baseline.months:
            rankings = (_without_missing_days(ranking, baseline.months) for ranking in snapshot.rankings)
            snapshot = replace(snapshot, rankings=tuple(rankings))
        report, lines = cls(**vars(ingest_report), snapshot=snapshot), ingest_report.lines
        if ingest_report.has_late_filter and not str(snapshot.query.selection):
            report = replace(
                report, lines=lines + Lines(snapshot.requests - lines.counted, lines.counted - snapshot.requests)
            )
        return replace(report, notices=[*report.notices, *(Notice(Topic.NOTE, text) for text in report._notes())])

    def as_unequal(self) -> "QueryResult":
        """Marks a comparison whose spans have proved to differ in length."""
        notes = [] if self.snapshot.is_unequal else [Notice(Topic.NOTE, _UNEQUAL)]
        return replace(self, snapshot=replace(self.snapshot, is_unequal=True), notices=[*self.notices, *notes])

    @property
    def is_comparable(self) -> bool:
        """Whether the log covers two like spans in a comparison, so that a percentage means something."""
        return self._reaches_both_ends and not self._silence and not self.snapshot.is_unequal

    @property
    def _compared_bounds(self) -> tuple[int, int, int] | None:
        """When the earlier span begins, when this one does, and when it ends."""
        baseline, log = self.snapshot.query.baseline, self.log
        if not baseline or not baseline.since or not baseline.until or not log:
            return None
        end = self.selection.until or baseline.until.shifted(baseline.shift)
        return (
            int(baseline.since.utc(log.opening_utc_offset)),
            int(baseline.until.utc(log.utc_offset)),
            int(end.utc(log.utc_offset)),
        )

    @property
    def _reaches_both_ends(self) -> bool:
        if not (bounds := self._compared_bounds) or not (log := self.log):
            return False
        start, middle, end = bounds
        spare = self.slack(middle - start)
        # A log that is still being written covers the present, however quiet that is.
        reach = log.last + (IDLE if log.last > time.time() - IDLE else 0)
        return log.first <= start + spare and reach >= end - spare

    @cached_property
    def _silence(self) -> Span | None:
        """A stretch of either span that the log seems to lack, as when one of its files is missing."""
        if not len(times := self.activity) or not (bounds := self._compared_bounds) or not (log := self.log):
            return None
        start, middle, end = np.clip(bounds, log.first, log.last).tolist()
        earlier, later = (
            np.concatenate([[since], times[(times > since) & (times < until)], [until]])
            for since, until in ((start, middle), (middle, end))
        )
        spare = self.slack(middle - start)
        found = unusual_silence(earlier, later, spare) or unusual_silence(later, earlier, spare)
        return Span(*found, log.utc_offset) if found else None

    @property
    def baseline_text(self) -> str:
        """The dates of a comparison's earlier span, on the log's clock."""
        if not (baseline := self.snapshot.query.baseline) or not baseline.since or not baseline.until:
            return ""
        span = self.snapshot.span_before or Span(0, 0, self.utc_offset)
        since, until = (
            str(reading(moment.utc(utc_offset), utc_offset)).removesuffix(":00").removesuffix(" 00:00")
            for moment, utc_offset in ((baseline.since, span.opening_utc_offset), (baseline.until, span.utc_offset))
        )
        return f"from {since} until {until}"

    @property
    def kept_since(self) -> int:
        """The Unix time from which every request is still there to be counted."""
        return max(self.log.first if self.log else 0, self.snapshot.whole_after or 0, self.horizon)

    def _notes(self) -> Iterator[str]:
        query = self.snapshot.query
        if self.snapshot.is_unequal:
            yield _UNEQUAL
        elif query.baseline and query.baseline.is_whole and not self._reaches_both_ends:
            covered = f" It runs from {_period(self.log)}." if self.log else ""
            yield f"The log does not cover both this span and the one before, so no percentage is shown.{covered}"
        elif self._silence:
            yield (
                f"No request was counted from about {_period(self._silence)}."
                " The log may not cover that time, so no percentage is shown."
            )
        if 0 < 2 * (timed := self.snapshot.timed) < (requests := self.snapshot.requests):
            yield f"A duration is logged for only {timed:,} of the {requests:,} requests, so " + (
                "the percentiles are of those alone"
                if not are_too_few(timed, requests)
                else "p50, p95 and p99 are left out. For those that have one: --where 'duration_ms>=0'"
            )
        dated = [name for name in self.selection.fields if name in PERIODS]
        if query.baseline and dated:
            yield f"The filter on {dated[0]} holds for the span before too. To compare, use --since and --until alone."
        for ranking in self.snapshot.rankings:
            table = ranking.table
            if table.sort == "key" and field_named(table.name).is_time and len(ranking.rows) < ranking.key_count:
                shown = f"{len(ranking.rows):,} of {ranking.key_count:,}"
                yield f"--top cuts {table.name} to its first {shown} rows. --top 0 gives all"
            is_shifted = query.baseline and query.baseline.months and field_named(table.name).is_time
            if is_shifted and ranking.rows["key"].has_nulls():
                yield f"The unknown {table.name} stands for the earlier days that have no match, such as a 31st."
        read = (name for each in query.aggregators() for name in each.fields)
        named = with_sources([*self.selection.fields, *query.selection.fields, *read], self.definitions)
        if self.site_note and "channel" in named and "channel" not in self.schema.own:
            yield self.site_note
        if self.is_history_cut and self.log and not named.isdisjoint((FIRST_VISIT, "returning")):
            yield (
                f"Requests from before {reading(self.kept_since, self.log.utc_offset):%Y-%m-%d %H:%M} are no longer"
                " kept. Anyone who also came before then is taken for a new visitor"
            )
        if self.has_late_filter and self.lines.filtered and not self.lines.counted and not self.about(Topic.NOTE):
            yield f"No request passes {self.selection}."

    def sections(self, ranking: Ranking) -> Iterator[tuple[str, Ranking]]:
        """A table with its title; or with --per, one for each key."""
        table, rows = ranking.table, ranking.rows
        title = visible(field_named(table.name).title)
        if not table.per:
            yield title, ranking
            return
        rows = rows.with_columns(_per=split_keys(rows["key"], table.dimension)[0])
        for (key,), part in rows.partition_by("_per", as_dict=True, include_key=False).items():
            yield (
                f"{title}, {visible(table.per)} {key_text(key, self.labels.get(table.per))}",
                Ranking(table, part, len(part)),
            )

    def key_texts(self, ranking: Ranking) -> list[list[str]]:
        """Returns the text of each part of each row's key, except the key of --per, which is the section's title."""
        table = ranking.table
        return [part_texts(key, table.dimension, self.labels)[table.has_per :] for key in ranking.rows["key"]]

    @property
    def period_text(self) -> str:
        """The time that the counted requests cover, in words."""
        if not (span := self.snapshot.span):
            return ""
        if "minute" in self.schema.dimensions:
            return _period(span)
        ends = reading(span.first, span.opening_utc_offset), reading(span.last, span.utc_offset)
        return " to ".join(dict.fromkeys(f"{end:%Y-%m-%d}" for end in ends))

    @property
    def lines_text(self) -> str:
        """How many lines were read, filtered and rejected, and how much text was skipped, in words."""
        left_out = (f"{count:,} {kind}" for kind in ("filtered", "rejected") if (count := getattr(self.lines, kind)))
        skipped = f"{size_text(self.skipped.size)} in {plural(self.skipped.files, 'file')} skipped by time"
        return ", ".join([plural(self.lines.read, "line"), *left_out, *([skipped] if self.skipped.size else [])])


def _without_missing_days(ranking: Ranking, months: int) -> Ranking:
    """30 March has no earlier figure: 30 February was not a day of zeros."""
    table, rows = ranking.table, ranking.rows
    for name, keys in zip(parts_of(table.dimension), split_keys(rows["key"], table.dimension), strict=True):
        if name in ("day", "hour", "minute"):
            days = keys.str.slice(0, 10).str.to_date("%Y-%m-%d", strict=False)
            has_match = (days.dt.offset_by(f"-{months}mo").dt.day() == days.dt.day()).fill_null(True)
            rows = rows.with_columns(pl.when(has_match).then(pl.col("^before_.*$")))
    return replace(ranking, rows=rows)


def _period(span: Span) -> str:
    first, last = reading(span.first, span.opening_utc_offset), reading(span.last, span.utc_offset)
    if span.opening_utc_offset != span.utc_offset:
        return f"{first} {zone_name(span.opening_utc_offset)} to {last} {zone_name(span.utc_offset)}"
    return f"{first} to {last.time() if last.date() == first.date() else last} {zone_name(span.utc_offset)}"
