"""Opens, fills and looks after a store."""

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TYPE_CHECKING

from aggregators.columns.fields import PARAMETER_PREFIX
from aggregators.columns.moments import parse_span, parse_when, reading
from logtop.api.arguments import Arguments
from logtop.api.parsing import span_of
from logtop.api.progress import Progress
from logtop.client.notices import warnings
from logtop.engine.explaining import Explainer
from logtop.engine.filling import fill, open_store, why_not_written
from logtop.engine.options import Options
from logtop.engine.repair import Repair, repair
from logtop.engine.store_snapshot import StoreSnapshot
from logtop.errors import InputError, UsageError
from logtop.formats.detection.sample import Hints
from logtop.formats.values.secrets import is_credential, is_secret_parameter
from logtop.sources.listing import list_inputs
from logtop.sources.locations import Location
from logtop.sources.paths import scheme_of, split_url
from logtop.store.recorder import Recorder
from logtop.store.store import Store

if TYPE_CHECKING:
    from logtop.engine.merging import Merge

_STOP_IT = " Stop that one, and run this again."


@dataclass(frozen=True)
class StoreInfo:
    """What a store holds. The names are those of `logtop store info --output json`."""

    requests: int
    #: The times of the first request and the last, in UTC.
    first: str | None
    last: str | None
    bytes: int
    files: int
    format_version: int
    inputs: list[str]
    #: Each has a `file` and a `reason`.
    gaps: list[dict[str, str]]


@contextmanager
def filled_store(
    arguments: Arguments, options: Options, progress: Progress, explainer: Explainer
) -> Iterator[StoreSnapshot]:
    """Adds to the store what the logs have beyond it, and gives all that it then holds."""
    with closing(store := store_for(arguments, options)):
        recorder = open_store(store, arguments.inputs, retention_of(arguments))
        with progress("Storing", None) as on_read:
            stored = fill(recorder, arguments.inputs, options.hints, on_read, explainer.counter.add_rejected)
        if arguments.inputs and not store.is_ours_to_write:
            warning = f"{store.path}: {why_not_written(store)}, so new lines are counted here and not added"
            stored = replace(stored, notices=[*warnings([warning]), *stored.notices])
        store.stop_writing()
        yield stored


def store_for(arguments: Arguments, options: Options) -> Store:
    """Returns the store, not yet opened. Raises UsageError if the options do not suit one."""
    if not (path := arguments.store):
        raise UsageError("--retain needs --store. To forget old requests in a watch, use --keep.")
    if arguments.tail is not None:
        raise UsageError("--tail would leave a hole in the store. To look at recent requests only, use --keep.")
    refuse_credentials([*options.named_fields, *dict(options.hints.fields).values()])
    _check_apart(path, arguments.inputs)
    return Store(path)


def refuse_credentials(names: Sequence[str]) -> None:
    """Raises UsageError if a store is asked for a field that it has hidden."""
    for name in names:
        if is_secret_parameter(name) if name.startswith(PARAMETER_PREFIX) else is_credential(name):
            raise UsageError(f"'{name}' is a credential, and a store keeps none. Ask the logs, without --store.")


def retention_of(arguments: Arguments) -> int | None:
    """Returns the seconds of --retain."""
    _refuse_minutes("--retain", arguments.retain or "")
    return span_of("--retain", arguments.retain, "90d")


def _refuse_minutes(option: str, text: str) -> None:
    """People read 6m as six months, and all but the last six minutes would be deleted."""
    if parse_span(text) and "m" in text:
        raise UsageError(f"{option} takes no minutes, since '{text}' reads like months. Write days, as in 180d.")


def info(path: str) -> StoreInfo:
    """Says what the store at this path holds."""
    with closing(existing_store(path)) as store:
        contents = store.read()
    parts, gaps = contents.parts, dict.fromkeys(Recorder(store, contents).notices)
    times = [time for part in parts for time in (part.first, part.last) if time is not None]
    first, last = (f"{reading(pick(times)).isoformat()}Z" if times else None for pick in (min, max))
    return StoreInfo(
        requests=sum(part.height for part in parts),
        first=first,
        last=last,
        bytes=sum(part.size for part in parts),
        files=len(parts),
        format_version=contents.version,
        inputs=list(dict.fromkeys(_input_of(each.log) for each in contents.checkpoints if each.offset or each.times)),
        gaps=[{"file": gap.file, "reason": gap.text} for gap in gaps],
    )


def _input_of(log: str) -> str:
    """A bucket has too many objects to list."""
    return split_url(log)[0] if scheme_of(log) == "s3" else log


def prune(path: str, until: str, *, is_dry_run: bool = False) -> int:
    """Removes a store's requests from before a time, and returns how many those were."""
    _refuse_minutes("--until", until)
    try:
        moment = parse_when(until, int(time.time())).start
    except ValueError as mistake:
        raise UsageError(f"{mistake}.") from None
    with closing(store := existing_store(path)):
        if is_dry_run:
            return Recorder(store, store.read()).writer.prune(moment, is_dry_run=True)
        (recorder := _writer(store, " A watch prunes with --retain.")).prune(moment)
        recorder.prune_annotations(moment)
    return recorder.pruned


def erased(arguments: Arguments, options: Options, *, is_dry_run: bool) -> int:
    """Erases the requests of a store that pass the filters, and returns how many those were."""
    from logtop.engine.erasing import erase

    if not str(options.selection):
        raise UsageError("say which requests to erase, as in --where ip=203.0.113.7.")
    if options.late_selection.conditions:
        raise UsageError("requests cannot be erased by a field of visits.")
    with closing(store := existing_store(str(arguments.store))):
        store_for(arguments, options)
        recorder = Recorder(store, store.read()) if is_dry_run else _writer(store, _STOP_IT)
        return erase(recorder, options, is_dry_run=is_dry_run)


def merged(path: str, other: str, progress: Progress) -> "Merge":
    """Adds to a store the requests of another that it lacks. The first is made if there is none."""
    from logtop.engine.merging import merge

    with closing(theirs := existing_store(other)), closing(ours := Store(path)), progress("Merging", None) as on_read:
        if os.path.realpath(path) == os.path.realpath(other):
            raise UsageError("a store cannot be merged with itself.")
        source = Recorder(theirs, theirs.read())
        return merge(_writer(ours, _STOP_IT), source, on_read)


def repaired(path: str, paths: Sequence[Location], hints: Hints, progress: Progress) -> Repair:
    """Drops a store's damaged files, and adds what it lacks from these logs, or else from those that it knows."""
    list_inputs(paths)  # a mistyped path is an error before anything is changed
    _check_apart(path, paths)
    with closing(store := existing_store(path)), progress("Reading", None) as on_read:
        _writer(store, _STOP_IT)
        return repair(store, paths, hints, on_read)


def _check_apart(store: str, paths: Sequence[Location]) -> None:
    if any(_covers(os.path.realpath(each.path), Path(store).resolve()) for each in paths if each.path):
        raise UsageError("the store and the logs must be apart, or it would be read as one of them. Move --store.")


def _covers(pattern: str, store: Path) -> bool:
    homes = map(str, (store, *store.parents))
    return Path(pattern).is_relative_to(store) or any(
        home == pattern or (fnmatchcase(home, pattern) and ("**" in pattern or home.count("/") == pattern.count("/")))
        for home in homes
    )


def existing_store(path: str) -> Store:
    """Returns the store at a path, not yet opened. Raises InputError if there is none."""
    if not (store := Store(path)).exists:
        raise InputError(f"{path}: there is no store here. Check the path.")
    return store


def _writer(store: Store, way_out: str) -> Recorder:
    if not (contents := store.begin_writing()):
        raise InputError(f"{store.path}: {why_not_written(store)}. Nothing was changed.{way_out * store.is_writable}")
    return Recorder(store, contents)
