"""What a store holds, as an input: its parts come out as batches, like those of a log's text."""

import os
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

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
from logtop.parse.pipeline import WORKERS
from logtop.sources.paths import Listing
from logtop.store.columns import StoredRows
from logtop.store.parts import Part

if TYPE_CHECKING:
    from logtop.store.recorder import Recorder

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

    @classmethod
    def of(cls, recorder: "Recorder") -> "StoreSnapshot":
        """Takes the parts that a store has now. Their files stay readable until the store's `stop_reading`."""
        writer = recorder.writer
        writer.store.start_reading()
        parts = sorted(writer.parts, key=lambda part: part.first or 0)
        stats = IngestStats(Lines(rejected=writer.facts.rejected), is_pruned=writer.facts.pruned is not None)
        return cls(writer.store.path, parts, stats)

    @property
    def size(self) -> int:
        """The bytes that the parts take on disk."""
        return sum(part.size for part in self.parts)

    @property
    def fields(self) -> frozenset[str]:
        """The fields that any part has."""
        return frozenset().union(*(part.fields for part in self.parts))

    @property
    def is_on_disk(self) -> bool:
        """Whether it has parts, and all of them have been saved."""
        return bool(self.parts) and all(part.data is None for part in self.parts)

    def check(self) -> None:
        """Raises InputError if the file of any part is missing or damaged."""
        with ThreadPoolExecutor(WORKERS) as pool:
            list(pool.map(lambda part: len(part.read(self.folder)), self.parts))

    def settle(self, plan: Plan) -> Plan:
        """Completes a plan from the part that tells most."""
        if not self.parts:
            return plan
        part = max(self.parts, key=lambda part: ("referrer" in part.columns, min(part.height, 5000), part.last or 0))
        return plan.settled(
            self.fields,
            self.parts[0].formats[0].main,
            lambda dictionaries: self.rows(part, dictionaries).take(slice(_WORTH_SKIPPING)),
        )

    def read(
        self, part: Part, plan: Plan, dictionaries: Dictionaries, since: int | None = None
    ) -> tuple[RecordBatch, SelectedBatch]:
        """Reads a part, unless its times rule it out. Safe to call from several threads.

        Requests from before the Unix time `since` count as filtered, and are not in the batch.
        """
        no_rows = Rows.of(dictionaries, 0, {})
        batch = RecordBatch(no_rows, fields=set(part.fields), stored_formats=part.formats, part=part.name)
        if (
            part.first is not None
            and part.last is not None
            and not _is_needed(part, part.first, part.last, plan, since)
        ):
            times = np.repeat(np.array([part.first, part.last], np.uint32), _WORTH_SKIPPING // 2)
            columns = {"time": times, "clock": np.full(len(times), part.utc_offset)}
            ends = replace(TimeBounds.of(Rows.of(dictionaries, len(times), columns)), count=part.height)
            unjudged = FilterDiagnosis(frozenset(plan.options.selection.conditions))
            return batch, SelectedBatch(batch.rows, Lines(filtered=part.height), ends, unjudged, is_stored=True)
        batch.rows = self.rows(part, dictionaries)
        selected = replace(plan.select(batch), is_stored=True)
        if since:
            is_unfiltered, selected = (
                selected.rows is batch.rows,
                selected.within(recent := Selection(since=Moment(since))),
            )
            batch.rows = selected.rows if is_unfiltered else recent.apply(batch.rows)
        return batch, selected

    def shares(self, height: int) -> Iterator["StoreSnapshot"]:
        """Splits it into shares of at least about so many requests. The first has the `stats`."""
        start = taken = 0
        for end, part in enumerate(self.parts, 1):
            if (taken := taken + part.height) >= height or end == len(self.parts):
                yield StoreSnapshot(
                    os.path.abspath(self.folder), self.parts[start:end], IngestStats() if start else self.stats
                )
                start, taken = end, 0

    def rows(self, part: Part, dictionaries: Dictionaries) -> StoredRows:
        """Opens a part. Each column is decoded when it is first asked for."""
        rows = StoredRows.in_file(dictionaries, part.height, part.columns, part.read(self.folder))
        if part.first is not None and part.last is not None and "is_local_time" not in part.columns:
            rows.span = Span(part.first, part.last, part.utc_offset)
        return rows


#: What a batch run counts: files, or a store.
BatchInput = Listing | StoreSnapshot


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
