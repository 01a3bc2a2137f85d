"""Adds the requests of one store to another, each once.

Merged requests keep the id of the store that first had them. Two requests with the same id are the same if they are
equal. Any others are the same only if they are in two logs that prove to be copies, as when both stores read one file.
Each day is one change, so a merge that was cut short can be run again.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from hashlib import blake2b
from itertools import product
from os import fsencode
from os.path import realpath

import numpy as np
import polars as pl

from aggregators.columns.arrays import Mask
from aggregators.columns.dictionaries import Dictionaries
from aggregators.columns.fields import MERGED_FROM, NO_TIME
from aggregators.columns.rows import Rows
from logtop.duplicates.evidence import weigh, with_checks_of
from logtop.duplicates.health_checks import health_checks
from logtop.duplicates.matching import IS_CHECK, frame_of, joined, repeats_in, shared
from logtop.duplicates.tombstones import were_erased
from logtop.errors import InputError
from logtop.store.annotations import Annotations
from logtop.store.columns import StoredRows
from logtop.store.manifest import Gap
from logtop.store.parts import Part
from logtop.store.recorder import Recorder

#: The columns that tell one log from another. With a space in its name, a column is no part of a request.
_LOG = ["store id", "file", "source"]
#: A day's requests are compared in spans of time that have about so many, to bound the memory.
_ROWS_AT_ONCE = 1_000_000


@dataclass
class Merge:
    """What became of the other store's requests."""

    added: int = 0
    known: int = 0
    #: Those that had been pruned or erased from this store.
    removed: int = 0


def merge(ours: Recorder, theirs: Recorder, on_read: Callable[[int, int], None]) -> Merge:
    """Adds to our store what it lacks of theirs, with its gaps, tombstones, messages and marks. Raises InputError."""
    ours.save()  # which gives it an id
    _check_zones(ours, theirs)
    writer, done, days = ours.writer, Merge(), defaultdict[str | None, list[Part]](list)
    for part in theirs.writer.parts:
        days[part.day].append(part)
    copies: set[object] = set()
    for day, parts in days.items():
        is_removed = [_was_removed(_rows(theirs, part), ours) for part in parts]
        is_new = [~marks for marks in is_removed]
        own = [part for part in writer.parts if part.day == day]
        for first, last in _spans(parts, own):
            requests = _requests(theirs, parts, first, last, is_new)
            known = requests.filter(_are_known(requests, _requests(ours, own, first, last), copies))
            for (number,), some in known.group_by("part number"):
                is_new[number][some["row number"].to_numpy()] = False
        writer.swap([], _new_parts(theirs, parts, is_new))
        added, removed = (sum(int(marks.sum()) for marks in each) for each in (is_new, is_removed))
        done.added, done.removed = done.added + added, done.removed + removed
        done.known += sum(part.height for part in parts) - added - removed
        on_read(sum(part.size for part in parts), sum(part.size for part in theirs.writer.parts))
    writer.facts = replace(writer.facts, gaps=tuple(dict.fromkeys([*writer.facts.gaps, *_gaps(theirs)])))
    writer.swap([], [], tombstones=theirs.tombstones)
    writer.merge_small_parts(set())
    with closing(Annotations(writer.store.path)) as own_notes, closing(Annotations(theirs.writer.store.path)) as more:
        own_notes.add_all_of(more)
    return done


def _check_zones(ours: Recorder, theirs: Recorder) -> None:
    """Raises InputError if both have a log whose times name no zone, and took those to be in different zones."""
    sides = ([part for part in each.writer.parts if "is_local_time" in part.columns] for each in (ours, theirs))
    for own, other in product(*sides):
        shift = own.utc_offset - other.utc_offset
        first, last = max(own.first or 0, (other.first or 0) - shift), min(own.last or 0, (other.last or 0) - shift)
        if shift and first <= last:
            moved = _requests(theirs, [other], first + shift, last + shift).with_columns(pl.col("time") - shift)
            if _are_known(moved, _requests(ours, [own], first, last), set()).any():
                raise InputError(
                    "both stores have a log whose times name no zone, and read it under different TZ settings. "
                    "Its requests would count twice. Fill one of them again with the other's TZ."
                )


def _id_of(recorder: Recorder) -> int:
    """A store that this version has never written to is known by its path."""
    path = fsencode(realpath(recorder.writer.store.path))
    return recorder.writer.facts.id or int.from_bytes(blake2b(path, digest_size=7).digest())


def _rows(recorder: Recorder, part: Part) -> Rows:
    return StoredRows.in_file(Dictionaries({}), part.height, part.columns, part.read(recorder.writer.store.path))


def _was_removed(rows: Rows, ours: Recorder) -> Mask:
    (first, last), times = ours.writer.facts.pruned or (0, -1), rows.raw("time")
    is_pruned: Mask = (times >= max(1, first)) & (times <= last)
    return is_pruned | were_erased(rows, np.arange(rows.height), ours.tombstones)


def _spans(parts: Sequence[Part], own: Sequence[Part]) -> Iterator[tuple[int, int]]:
    """Cuts up the time in which both stores have requests of one day."""
    if own:
        first = max(min(part.first or NO_TIME for part in side) for side in (parts, own))
        last = min(max(part.last or NO_TIME for part in side) for side in (parts, own))
        step = (last - first) // (sum(part.height for part in (*parts, *own)) // _ROWS_AT_ONCE + 1) + 1
        yield from ((start, min(start + step - 1, last)) for start in range(first, last + 1, max(step, 1)))


def _requests(
    recorder: Recorder, parts: Sequence[Part], first: int, last: int, is_wanted: Sequence[Mask] = ()
) -> pl.DataFrame:
    """Gives the requests between two times, each with its log, its place, and whether it is a health check."""
    frames = []
    for number, part in enumerate(parts):
        if (part.first or NO_TIME) <= last and (part.last or NO_TIME) >= first:
            times = (every := _rows(recorder, part)).raw("time")
            places = np.flatnonzero((times >= first) & (times <= last) & (is_wanted[number] if is_wanted else True))
            rows = every.take(places)
            more = {
                "store id": np.where(rows[MERGED_FROM] != 0, rows[MERGED_FROM], _id_of(recorder)).astype(np.int64),
                "source": rows.plain_text("source"),
                IS_CHECK: health_checks(rows, np.ascontiguousarray(rows.raw("file"))),
                "part number": np.full(len(places), number),
                "row number": places,
            }
            frames.append(frame_of(rows, np.arange(rows.height)).hstack(pl.DataFrame(more)))
    return joined(frames)


def _are_known(theirs: pl.DataFrame, ours: pl.DataFrame, copies: set[object]) -> Mask:
    """Marks their requests that we have. `copies` remembers the pairs of logs that were last found to be copies."""
    is_known = np.zeros(len(theirs), np.bool_)
    if not len(theirs) or not len(ours):
        return is_known
    logs = ours.partition_by(_LOG, as_dict=True)
    for log, requests in theirs.with_row_index("place in all").partition_by(_LOG, as_dict=True).items():
        first, last = requests["time"].min(), requests["time"].max()
        near = ours.filter(pl.col("time").is_between(first, last)) if len(logs) > 1 else ours
        alike = near.filter(repeats_in(near, requests)[1] > 0).select(_LOG).unique().rows()
        for other in sorted(alike, key=lambda each: (each != log, str(each))):
            if other == log or (other[0] != log[0] and _is_a_copy(requests, logs[other], (log, other), copies)):
                rest = requests.filter(~is_known[requests["place in all"].to_numpy()])
                is_known[rest["place in all"].to_numpy()] = shared(rest, logs[other])
    return is_known


def _is_a_copy(theirs: pl.DataFrame, ours: pl.DataFrame, pair: object, copies: set[object]) -> bool:
    """A stretch with nothing but health checks is taken to be as the last one was."""
    evidence = weigh(theirs, ours := with_checks_of(theirs, ours.drop(IS_CHECK))), weigh(ours, theirs)
    if any(each.is_likely or (each.agrees and pair in copies) for each in evidence):
        copies.add(pair)
    elif all(each.agrees for each in evidence) and shared(theirs, ours).all():  # too few to be sure, but all there
        return True
    elif any(each.judged for each in evidence):
        copies.discard(pair)
    return pair in copies


def _new_parts(theirs: Recorder, parts: Sequence[Part], is_new: Sequence[Mask]) -> Iterator[Part]:
    for part, marks in zip(parts, is_new, strict=True):
        if marks.any():
            frame = part.frame(theirs.writer.store.path).filter(marks)
            ids = frame.get_column(MERGED_FROM, default=pl.Series(MERGED_FROM, [None] * len(frame), pl.Int64))
            yield Part.joining(frame.with_columns(ids.fill_null(_id_of(theirs))), [part])


def _gaps(theirs: Recorder) -> list[Gap]:
    """A checkpoint's loss becomes a plain gap, since checkpoints belong to the machine that read the logs."""
    last = max((part.last or 0 for part in theirs.writer.parts), default=0)
    lost = (Gap(each.gap.file, each.gap.text, each.times[1] if each.times else last) for each in theirs.tracker.lost)
    return [*theirs.writer.facts.gaps, *lost]
