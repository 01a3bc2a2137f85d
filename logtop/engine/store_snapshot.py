"""What a store holds, as an input: its parts come out as batches, like those of a log's text."""

import os
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from aggregators.columns.dictionaries import Dictionaries
from aggregators.columns.moments import Moment
from aggregators.columns.rows import Rows
from aggregators.columns.timestamps import DAY
from aggregators.measures.spans import Span, TimeBounds
from aggregators.query.diagnosis import FilterDiagnosis
from aggregators.query.query import Lines
from aggregators.query.selection import Selection
from logtop.client.notices import Notice
from logtop.engine.plan import Plan, SelectedBatch
from logtop.engine.stats import IngestStats
from logtop.parse.batches import RecordBatch
from logtop.sources.paths import Listing
from logtop.store.columns import StoredRows
from logtop.store.parts import Part

#: A smaller part is read even if its times rule it out, since it may hold a log's few outliers.
_WORTH_SKIPPING = 10_000


@dataclass(frozen=True)
class StoreSnapshot:
    """The parts of a store at one moment."""

    folder: str
    parts: Sequence[Part]
    #: What is known of the lines besides their rows, such as how many were rejected.
    stats: IngestStats = field(default_factory=IngestStats)
    notices: Sequence[Notice] = ()

    @property
    def size(self) -> int:
        return sum(part.size for part in self.parts)

    @property
    def fields(self) -> frozenset[str]:
        return frozenset().union(*(part.fields for part in self.parts))

    def settle(self, plan: Plan) -> Plan:
        if not self.parts:
            return plan
        part = max(self.parts, key=lambda part: ("referrer" in part.columns, min(part.height, 5000), part.last or 0))
        return plan.settled(
            self.fields,
            self.parts[0].formats[0].main,
            lambda dictionaries: self.rows(part, dictionaries).take(slice(_WORTH_SKIPPING)),
        )

    def recall(
        self, part: Part, plan: Plan, dictionaries: Dictionaries, since: int | None = None
    ) -> tuple[RecordBatch, SelectedBatch]:
        """Requests from before the Unix time `since` may come back as filtered. Safe to call from several threads."""
        batch = RecordBatch(Rows.of(dictionaries, 0, {}), fields=set(part.fields), stored_formats=part.formats)
        if part.first is None or part.last is None or _is_needed(part, part.first, part.last, plan, since):
            batch.rows = self.rows(part, dictionaries)
            return batch, plan.select(batch)
        times = np.repeat(np.array([part.first, part.last], np.uint32), _WORTH_SKIPPING // 2)
        ends = TimeBounds.of(
            Rows.of(dictionaries, len(times), {"time": times, "clock": np.full(len(times), part.utc_offset)})
        )
        unjudged = FilterDiagnosis(frozenset(plan.options.selection.conditions))
        return batch, SelectedBatch(batch.rows, Lines(filtered=part.height), replace(ends, count=part.height), unjudged)

    def shares(self, height: int) -> Iterator["StoreSnapshot"]:
        """Each has about so many requests, or more. The first has the ledger."""
        start = taken = 0
        for end, part in enumerate(self.parts, 1):
            if (taken := taken + part.height) >= height or end == len(self.parts):
                yield StoreSnapshot(
                    os.path.abspath(self.folder), self.parts[start:end], IngestStats() if start else self.stats
                )
                start, taken = end, 0

    def rows(self, part: Part, dictionaries: Dictionaries) -> StoredRows:
        rows = StoredRows.in_file(dictionaries, part.height, part.columns, part.read(self.folder))
        if part.first is not None and part.last is not None and "is_local_time" not in part.columns:
            rows.span = Span(part.first, part.last, part.utc_offset)
        return rows


#: What a batch run counts: files, or a store.
Material = Listing | StoreSnapshot


def _is_needed(part: Part, first: int, last: int, plan: Plan, since: int | None) -> bool:
    slack = DAY if "is_local_time" in part.columns else 0  # --tz moves such times
    first, last = first - slack, last + slack
    if part.height < _WORTH_SKIPPING:
        return True
    if not Selection(since=Moment(since or 0)).may_overlap(first, last):
        return False
    if plan.needs_visits or plan.is_open_ended:  # visits are formed before any filter
        return True
    if (reach := plan.options.rules_reach) != 0 and (reach is None or last >= time.time() - reach):
        return True
    return any(each.may_overlap(first, last) for each in (plan.options.selection, plan.baseline) if each)
