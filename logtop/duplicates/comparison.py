"""Compares the requests of one text with those that are counted, as more of it is read."""

import os
from collections.abc import Collection
from dataclasses import dataclass, field
from enum import Enum, auto

import numpy as np
import polars as pl

from aggregators.columns.arrays import Ints, Mask, distinct
from aggregators.columns.fields import NO_TIME
from aggregators.columns.rows import Rows
from logtop.duplicates.counted import Counted, evenly
from logtop.duplicates.evidence import Evidence, weigh, with_checks_of
from logtop.duplicates.matching import IS_CHECK, as_many_in_their_second, frame_of, joined, repeats_in, shared
from logtop.hadoop.layout import is_hadoop_part
from logtop.sources.blocks import Provenance
from logtop.sources.follow.names import earlier_names, is_named_as_a_log, log_of
from logtop.sources.paths import absolute

#: A sample has about this many requests. It takes whole seconds of the text, and these are the fewest and the most.
_SAMPLE_ROWS, _FEWEST_SECONDS, _MOST_SECONDS = 2000, 4, 200
#: A text is no longer taken for a copy of a file once so many kinds of its requests in a row are missing from that.
_MOST_MISSING = 5
#: Lines are out of order by less than so many seconds.
DISORDER = 600
#: With no times to narrow them down, only so many files are looked at: those that have most of the requests.
_MOST_TIMELESS = 8


class Finding(Enum):
    """What a comparison found some lines of a text to be."""

    #: They are copied from the files that are now its `originals`, apart from any that those lack.
    COPY = auto()
    #: Their few requests are all counted already, but that may be chance.
    PERHAPS_A_COPY = auto()
    #: They are all health checks, which show nothing either way.
    HEALTH_CHECKS = auto()
    #: They are no copy.
    OWN_REQUESTS = auto()


@dataclass
class Comparison:
    """Compares one text with the counted requests, which know their file by the name that it had when read."""

    name: str
    provenance: Provenance
    #: The files that it is a copy of, or that are copies of it.
    originals: set[str] = field(default_factory=set)
    #: If it continues a known log: the only other logs that it may be a copy of, since it has differed from the rest.
    related_logs: set[str] = field(default_factory=set)
    #: The latest time of the requests that it has added, if any.
    added_until: int | None = None
    #: By original, how many kinds of request in a row have been missing from it.
    _missing: dict[str, float] = field(default_factory=dict)
    #: By file, the counted requests that its latest lines were found in; and those that it has added itself.
    #: None of them may be taken for a later line too, unless the text's time has jumped back since.
    _used: dict[str, pl.DataFrame] = field(default_factory=dict)
    _added: pl.DataFrame | None = None

    def judge(self, rows: Rows, places: Ints, is_check: Mask, counted: Counted, *, is_after_a_jump: bool) -> Finding:
        """Decides from a sample whether some more rows are a copy, and brings `originals` up to date.

        `places` picks the rows from `rows`. `is_check` marks the health checks among all of `rows`.
        """
        times = rows.raw("time")[places]
        count = min(_MOST_SECONDS, max(_FEWEST_SECONDS, _SAMPLE_ROWS * len(distinct(times)) // len(times)))
        seconds = np.union1d(times[evenly(np.zeros_like(times), count)], counted.some_seconds(count))
        places = places[np.isin(times, seconds)]
        ours = frame_of(rows, places).with_columns(pl.Series(IS_CHECK, is_check[places]))
        possible = self._possible_originals(ours, with_checks_of(ours, counted.in_seconds(seconds)))
        files = self._unused(possible, {} if is_after_a_jump else self._used)
        within = {name: weigh(ours, theirs) for name, theirs in files.items()}
        contained = {name: weigh(theirs, ours) for name, theirs in files.items()}
        candidates = {name for name in files if self._is_candidate(name, within[name])}
        all_candidates = joined([files[name] for name in candidates])
        together = within[min(candidates)] if len(candidates) == 1 else weigh(ours, all_candidates)
        found = {name for name in files if self._is_named_as_a_copy(name, ours, files[name], within[name])}
        is_undecided = not (found or self.originals or self.added_until or self._is_rotation)
        if is_undecided and together.found and not together.is_sure and shared(ours, possible).all():
            return Finding.PERHAPS_A_COPY

        def convinces(evidence: Evidence) -> bool:
            return evidence.is_likely if self.added_until is None else evidence.is_sure

        if convinces(together):
            found |= candidates
        if found or self.originals or any(convinces(contained[name]) for name in candidates):
            found |= {name for name in files if contained[name].agrees or within[name].agrees}
        for name in files.keys() & (self.originals | found):
            missing = self._missing.get(name, 0) + min(within[name].missing, contained[name].missing)
            self._missing[name] = 0 if name in found or within[name].agrees else missing
        self.originals = {name for name in self.originals | found if self._missing.get(name, 0) < _MOST_MISSING}
        if not found and ours[IS_CHECK].all():
            return Finding.HEALTH_CHECKS
        return Finding.COPY if self.originals else Finding.OWN_REQUESTS

    def duplicates(
        self, ours: pl.DataFrame, counted: Counted, among: Collection[str], *, is_after_a_jump: bool, may_be_cut: bool
    ) -> Mask:
        """Marks which of our requests are already counted in the files `among`, or in any if that is empty.

        `may_be_cut` says that the last line had no line end, and so may be only the start of a counted one.
        """
        self._used = {} if is_after_a_jump else self._used
        times, is_duplicate = ours["time"].to_numpy(), np.zeros(len(ours), np.bool_)
        files = self._unused(counted.in_seconds(distinct(times), files=among), self._used)
        for name, theirs in files.items():
            is_duplicate[~is_duplicate] = is_shared = shared(rest := ours.filter(~is_duplicate), theirs)
            self._used[name] = recent(self._used.get(name), rest.filter(is_shared))
        if not is_duplicate.all():
            left = {name: theirs.filter(~shared(theirs, ours)) for name, theirs in files.items()}
            if may_be_cut and any((theirs["time"] == times[-1]).any() for theirs in left.values()):
                is_duplicate[-1] = True  # it was copied while that line was being written
            earlier = joined([theirs for name, theirs in left.items() if self._is_of_its_log(name)])
            # An edit may have masked addresses.
            rest = _without_addresses(ours.filter(~is_duplicate))
            is_masked = shared(rest, earlier) & (self.provenance is Provenance.REPLACEMENT)
            is_duplicate[~is_duplicate] = is_masked
            # Where a second of the same log has as many requests as it had, a line was changed and none was added.
            last = max((theirs["time"].to_numpy().max() for theirs in files.values()), default=NO_TIME)
            is_changed = as_many_in_their_second(rest.filter(~is_masked), earlier.filter(~shared(earlier, rest)))
            is_duplicate[~is_duplicate] = is_changed & ((times > times.min()) & (times < last))[~is_duplicate]
        self._added = recent(self._added, ours.filter(~is_duplicate))
        return is_duplicate

    def _possible_originals(self, ours: pl.DataFrame, theirs: pl.DataFrame) -> pl.DataFrame:
        if self.added_until is not None and self.name not in self.originals:  # it is no copy of its own earlier lines
            theirs = theirs.filter((pl.col("file") != self.name) | (pl.col("time") > self.added_until))
        is_shared = (repeats_in(theirs, ours, ("ip", "page"))[1] > 0) & ~theirs[IS_CHECK].to_numpy()
        names = theirs["file"].filter(is_shared).value_counts(sort=True)["file"].to_list()
        names = names[:_MOST_TIMELESS] if ours["time"].max() == NO_TIME else names
        if self.provenance is Provenance.CONTINUED:
            names = [name for name in names if log_of(name) in self.related_logs]
        # Two parts of a job may well have equal lines.
        names = [*self.originals, *([] if is_hadoop_part(self.name) else names)]
        names += [
            name
            for name in theirs["file"].unique()
            if self._is_of_its_log(name) or self._is_named_less_like_a_log(name)
        ]
        return theirs.filter(pl.col("file").is_in(names))

    def _unused(self, counted: pl.DataFrame, used: dict[str, pl.DataFrame]) -> dict[str, pl.DataFrame]:
        files = {str(name): theirs for (name,), theirs in counted.partition_by("file", as_dict=True).items()}
        for name, requests in (*used.items(), (self.name, self._added)):
            if name in files and requests is not None and len(requests):
                files[name] = files[name].filter(~shared(files[name], requests))
        return {name: theirs for name, theirs in files.items() if len(theirs)}

    @property
    def _is_rotation(self) -> bool:
        return self.provenance in (Provenance.CONTINUED, Provenance.ROTATION)

    def _is_candidate(self, name: str, evidence: Evidence) -> bool:
        """A log may repeat itself within the second in which it is rotated, or in which reading stopped."""
        may_be_a_repeat = self._is_rotation and self._is_of_its_log(name)
        return evidence.found > 0 and (evidence.seconds > 1 or not may_be_a_repeat)

    def _is_named_as_a_copy(self, name: str, ours: pl.DataFrame, theirs: pl.DataFrame, evidence: Evidence) -> bool:
        """Whether its name says that it is a file's edit, backup or extract. Then even health checks bear that out."""
        own_name, is_of_its_log = os.path.basename(self.name), self._is_of_its_log(name) and not self._is_rotation
        is_named_after = is_of_its_log and os.path.basename(name) in (own_name, *earlier_names(own_name))
        if self.provenance is Provenance.REREAD and is_named_after:
            return True
        # The name of another rotation is not enough for a new file: 10.0.0.1.log and 10.0.0.2.log look like two.
        is_edit = is_of_its_log and self.provenance is not Provenance.UNKNOWN
        if not (is_named_after or is_edit or self._is_named_less_like_a_log(name)):
            return False
        if not evidence.judged or (is_edit and not evidence.agrees):
            ours = _without_addresses(ours) if is_edit else ours
            evidence = weigh(ours, theirs)
            evidence = evidence if evidence.judged else weigh(ours, theirs, with_health_checks=True)
        return evidence.agrees and evidence.seconds > 1

    def _is_named_less_like_a_log(self, name: str) -> bool:
        """Whether another file is named as a server's log is, and this one is not."""
        return self.provenance is not Provenance.CONTINUED and is_named_as_a_log(name) > is_named_as_a_log(self.name)

    def _is_of_its_log(self, name: str) -> bool:
        own, other = absolute(log_of(self.name)), log_of(name)
        # An earlier run may have been given a relative path, in another working folder.
        is_reread = self.provenance is Provenance.REREAD
        return own == absolute(other) or (is_reread and own.endswith(f"/{os.path.normpath(other)}"))


def _without_addresses(requests: pl.DataFrame) -> pl.DataFrame:
    return requests.drop("ip", "forwarded", strict=False) if "page" in requests else requests


def recent(earlier: pl.DataFrame | None, later: pl.DataFrame) -> pl.DataFrame:
    """Joins two frames of requests, and keeps those that a line which is out of order could still repeat."""
    both = later if earlier is None else joined([earlier, later])
    return both.filter((pl.col("time") >= pl.col("time").last() - DISORDER) | (pl.col("time") == NO_TIME))
