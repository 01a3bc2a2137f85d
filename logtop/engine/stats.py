"""A running count of what was read: lines, rejects, formats, and what the user should know about them."""

import re
import time
from collections import Counter, deque
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import filterfalse

import numpy as np

from aggregators.columns.arrays import Ints, distinct
from aggregators.columns.moments import reading
from aggregators.columns.per_key import Derivation
from aggregators.measures.spans import Span, TimeBounds
from aggregators.query.diagnosis import FilterDiagnosis
from aggregators.query.measures import measure_named
from aggregators.query.query import Lines
from logtop.client.display import plural
from logtop.client.notices import Notice, Topic, about
from logtop.engine.clients import BELIEVED, proxy_notes
from logtop.engine.options import Options
from logtop.engine.plan import Plan, SelectedBatch
from logtop.engine.report import IngestReport, SkippedText
from logtop.errors import InputError
from logtop.formats.base import WEB_TABLES
from logtop.formats.values.secrets import hidden_in, is_credential
from logtop.parse.batches import RecordBatch, Reject, StoredFormat
from logtop.parse.parser import REJECTS_KEPT, REJECTS_REPORTED

_MOST_DOUBTS = 4
#: Until a line has been read, a log is taken for the commonest kind.
_FIELDS_OF_NOTHING = frozenset(
    {"pv", "visitor", "bytes", "ip", "page", "status", "method", "agent", "referrer", "time"}
)


@dataclass
class IngestStats:
    """Counts the lines of all batches so far, and remembers their formats and first rejects."""

    lines: Lines = field(default_factory=Lines)
    fields: frozenset[str] = frozenset()
    #: Each format's name, in order of appearance, with its main tables.
    formats: dict[str, tuple[str, ...]] = field(default_factory=dict)
    first_rejects: list[Reject] = field(default_factory=list)
    last_rejects: deque[Reject] = field(default_factory=lambda: deque(maxlen=REJECTS_KEPT))
    #: In the origin that was added to last.
    lines_passed: int = 0
    #: Of all requests, selected or not.
    ends: TimeBounds = field(default_factory=TimeBounds)
    #: As in `SelectedBatch`, ascending.
    activity: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    misses: FilterDiagnosis = field(default_factory=FilterDiagnosis)
    #: As `tally_clients` gives it.
    clients: Counter[str] = field(default_factory=Counter)
    #: By field, how many of its values could not be read, and one of them.
    unread: dict[str, tuple[int, str]] = field(default_factory=dict)
    #: By file, what its latest format leaves unsettled.
    doubts: dict[str, tuple[str, ...]] = field(default_factory=dict)
    #: The files whose proxies are trusted unasked, and those that are not all UTF-8.
    trusting: set[str] = field(default_factory=set)
    mended: set[str] = field(default_factory=set)
    skipped: SkippedText = field(default_factory=SkippedText)
    #: The requests come from a store that has lost its oldest.
    is_pruned: bool = False

    def add(self, batch: RecordBatch, selected: SelectedBatch) -> None:
        """Counts one batch. Batches must come in the order that they were read."""
        self._add_counts(selected)
        if batch.stored_formats:
            self.add_stored(batch.fields, batch.stored_formats)
        else:
            self.fields |= batch.fields
        if batch.chunks:
            self._add_text(batch)

    def _add_counts(self, more: "SelectedBatch | IngestStats") -> None:
        self.lines += more.lines
        self.ends += more.ends
        self.misses += more.misses
        self.clients += more.clients
        if more.activity is not None:
            self.activity = distinct(np.concatenate([self.activity, more.activity]))

    def add_stored(self, fields: Iterable[str], formats: Iterable[StoredFormat]) -> None:
        """An earlier version may have stored a field that is now known for a credential."""
        self.fields = self.fields.union(filterfalse(is_credential, set(fields) - self.fields))
        for stored in formats:
            self.formats.setdefault(stored.name, stored.main)
            self.doubts[f"\0{stored.name}"] = stored.doubts
            self.trusting |= {"the store"} if stored.is_proxied else set()

    def _add_text(self, batch: RecordBatch) -> None:
        self.first_rejects += batch.rejects[: REJECTS_REPORTED - len(self.first_rejects)]
        self.last_rejects += batch.rejects
        self.lines_passed = batch.positions[batch.chunks[-1].chunk.block.origin].lines
        for format in batch.formats:
            self.formats.setdefault(format.name, format.main)
        for outcome in batch.chunks:
            chunk, origin = outcome.chunk, outcome.chunk.block.origin
            self.doubts[origin.name] = chunk.format.explanation.doubts
            if outcome.is_mended:
                self.mended.add(origin.name)
            if chunk.format.is_proxied:
                self.trusting.add(origin.name)
        mains, name = {id(outcome.chunk.format) for outcome in batch.chunks}, batch.chunks[-1].chunk.block.origin.name
        for format in (format for format in batch.formats if id(format) not in mains):
            self.doubts[f"{name}\0other"] = format.explanation.doubts
            self.trusting |= {name} if format.is_proxied else set()
        for name, values in batch.unread:
            self._count_unread(name, len(values), hidden_in(values[0][:200])[:60])

    def _count_unread(self, name: str, count: int, example: str) -> None:
        earlier, example = self.unread.get(name, (0, example))
        self.unread[name] = earlier + count, example

    def join(self, later: "IngestStats", lines_before: int) -> None:
        """Adds the counts of the next stretch of input, which began `lines_before` lines into its file."""
        self._add_counts(later)
        self.fields |= later.fields
        self.formats |= {name: main for name, main in later.formats.items() if name not in self.formats}
        renumbered = [
            replace(reject, line=reject.line and reject.line + lines_before) for reject in later.first_rejects
        ]
        self.first_rejects = (self.first_rejects + renumbered)[:REJECTS_REPORTED]
        self.doubts |= later.doubts
        self.trusting |= later.trusting
        self.is_pruned |= later.is_pruned
        self.mended |= later.mended
        for name, (count, example) in later.unread.items():
            self._count_unread(name, count, example)

    def ingest_report(
        self,
        options: Options,
        derivations: Mapping[str, Derivation],
        notices: Iterable[Notice],
        log: Span | None,
        main: tuple[str, ...] = (),
    ) -> IngestReport:
        """Says what has been read so far. `log` is its span without outliers, and `main` names the tables to show."""
        # While there is no line to go by, the fields that the options name are taken on trust.
        fields = self.fields or _FIELDS_OF_NOTHING.union(
            options.named_fields, (measure_named(name).needs for name in options.named_measures)
        )
        ingest_report = IngestReport(
            tuple(self.formats),
            options.schema_of(fields, derivations, main or next(iter(self.formats.values()), WEB_TABLES)),
            options.selection.on(log.utc_offset if log else 0),
            self.lines,
            options.labels,
            tuple(self.first_rejects),
            (*dict.fromkeys(notices), *(Notice(Topic.NOTE, text) for text in self._notes(options, log))),
            log,
            self.activity,
            is_trust_assumed=bool(self._trusted_unasked(options)),
            has_late_filter=bool(options.late_selection.conditions),
            site_note=_site_note(options, fields),
            skipped=self.skipped,
            is_history_cut=self.is_pruned,
            definitions=options.definitions,
        )
        return ingest_report.anonymous(self.doubts) if options.is_anonymous else ingest_report

    def final_report(self, plan: Plan, derivations: Mapping[str, Derivation], notices: list[Notice]) -> IngestReport:
        """Says what was read in all. Raises InputError if that is nothing, or UsageError if the options do not fit."""
        if not self.formats and (skipped := about(notices, Topic.SKIPPED)):
            others = f" Nor can any of {len(skipped) - 1} more files be read." if len(skipped) > 1 else ""
            raise InputError(f"{skipped[0].file}: {skipped[0].text}{others}", skipped[0].excerpt)
        if self.lines.rejected == self.lines.read and self.first_rejects:
            raise InputError(f"{self.first_rejects[0].place}: {self.first_rejects[0].reason}. No line could be read.")
        log, main = self.ends.without_outliers(int(time.time())), plan.main if plan.is_overview else ()
        ingest_report = self.ingest_report(plan.options, derivations, notices, log, main)
        if self.formats:
            plan.options.check_against(ingest_report.schema)
        return ingest_report

    def _trusted_unasked(self, options: Options) -> set[str]:
        """The files. A store's older requests are judged only as they are read."""
        if options.transforms.trusted_proxies is not None:
            return set()
        return self.trusting or ({"the store"} if self.clients[BELIEVED] else set())

    def _notes(self, options: Options, log: Span | None) -> Iterator[str]:
        if self.lines.filtered and not self.lines.counted and str(options.selection):
            yield from self.misses.notes(options.selection, log, options.labels)
            if self.skipped.size and self.misses.advice(options.selection, options.labels):
                yield "The text that was skipped, outside the period, may have such requests."
        if files := self._trusted_unasked(options):
            yield (
                f"Requests in {_some(files)} come through private proxies or a CDN, so their clients are taken"
                " from X-Forwarded-For. --trust-proxy none turns that off"
            )
        if "ip" in (options.transforms.visitor or ["ip"]):
            yield from proxy_notes(self.clients, options.transforms, has_forwarded="forwarded" in self.fields)
        # Files of one layout differ only in their examples.
        doubts = {re.sub(r"\(as in .*?\)", "", doubt): doubt for doubts in self.doubts.values() for doubt in doubts}
        yield from list(doubts.values())[:_MOST_DOUBTS]
        for name, (count, example) in sorted(self.unread.items()):
            yield f"The {name} could not be read in {count:,} of the lines, as in '{example}'"
        if options.is_anonymous and options.has_store:
            yield "--anonymize masks only what is shown. The store keeps real addresses"
        if self.mended:
            yield f"Some text in {_some(self.mended)} is not UTF-8, and reads like \\xe9. Give its --encoding"
        if log and len(outliers := self.ends.outside(log)):
            when = " to ".join(
                dict.fromkeys(f"{reading(int(time), log.utc_offset):%Y-%m-%d %H:%M}" for time in outliers[[0, -1]])
            )
            requests = plural(len(outliers), "request")
            yield f"Counted, but left out of the log's span: {requests} dated far from the rest ({when})"


def _site_note(options: Options, fields: Collection[str]) -> str:
    if options.are_sites_guessed and options.sites:
        return f"Links from {' and '.join(options.sites)} are taken as internal. If that is not your site, give --site"
    if not options.sites and "host" not in fields:
        return "The log does not name its site, so its own links are in the channel `link`. Name it with --site"
    return ""


def _some(files: set[str]) -> str:
    return next(iter(files)) if len(files) == 1 else f"{len(files):,} files"
