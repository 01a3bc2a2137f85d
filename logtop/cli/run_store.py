"""`--store` for the commands that have an end, and `logtop store`."""

import json
import os
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from aggregators.columns.fields import PARAMETER_PREFIX
from aggregators.columns.moments import parse_span, parse_when, reading
from logtop.cli.arguments import options_from, span_of
from logtop.cli.output import Progress, emit, tell, tell_notice
from logtop.client.display import plural, size_text, visible
from logtop.engine.options import Options
from logtop.engine.recording import fill, open_store, why_not_written
from logtop.engine.repair import repair
from logtop.engine.store_snapshot import StoreSnapshot
from logtop.errors import InputError, UsageError
from logtop.formats.values.secrets import is_credential, is_secret_parameter
from logtop.sources.listing import list_inputs
from logtop.store.recorder import Recorder
from logtop.store.store import Store


@contextmanager
def filled_store(given: Mapping[str, Any], options: Options) -> Iterator[StoreSnapshot]:
    recorder = store_for(given, options)
    with closing(store := recorder.writer.store):
        with closing(Progress("Storing", None)) as progress:
            store_snapshot = fill(recorder, given["paths"], options.hints, progress.advance)
        if given["paths"] and not store.is_ours_to_write:
            tell(f"{store.path}: {why_not_written(store)}, so new lines are counted here and not added")
        store.stop_writing()
        yield store_snapshot


def store_for(given: Mapping[str, Any], options: Options) -> Recorder:
    if not (path := given["store"]):
        raise UsageError("--retain needs --store. To forget old requests in a watch, use --keep.")
    if given.get("tail") is not None:
        raise UsageError("--tail would leave a hole in the store. To look at recent requests only, use --keep.")
    for name in (*options.named_fields, *dict(options.hints.fields).values()):
        if is_secret_parameter(name) if name.startswith(PARAMETER_PREFIX) else is_credential(name):
            raise UsageError(f"'{name}' is a credential, and a store keeps none. Ask the logs, without --store.")
    _check_apart(path, given["paths"])
    return open_store(path, given["paths"], retention_of(given))


def retention_of(given: Mapping[str, Any]) -> int | None:
    _refuse_minutes("--retain", given["retain"] or "")
    return span_of("--retain", given["retain"], "90d")


def _refuse_minutes(option: str, text: str) -> None:
    """People read 6m as six months, and all but the last six minutes would be deleted."""
    if parse_span(text) and "m" in text:
        raise UsageError(f"{option} takes no minutes, since '{text}' reads like months. Write days, as in 180d.")


def run_info(path: str, output: str) -> None:
    with closing(_existing(path)) as store:
        contents = store.read()
    parts, recorder = contents.parts, Recorder(store, contents)
    times = [time for part in parts for time in (part.first, part.last) if time is not None]
    first, last = (f"{reading(pick(times)).isoformat()}Z" if times else None for pick in (min, max))
    facts: dict[str, Any] = {
        "requests": sum(part.height for part in parts),
        "first": first,
        "last": last,
        "bytes": sum(part.size for part in parts),
        "files": len(parts),
        "format_version": contents.version,
        "inputs": list(dict.fromkeys(each.log for each in contents.checkpoints if each.offset)),
        "gaps": [{"file": gap.file, "reason": gap.text} for gap in dict.fromkeys(recorder.notices)],
    }
    if output == "json":
        emit(json.dumps(facts) + "\n")
        return
    lines = [
        f"Requests  {facts['requests']:,}" + (f", from {first} to {last}" if times else ""),
        f"Size      {size_text(facts['bytes'])} in {plural(len(parts), 'file')}",
        f"Format    {contents.version}",
        *(f"Input     {name}" for name in facts["inputs"]),
        *(f"Gap       {gap['file']}: {gap['reason']}" for gap in facts["gaps"]),
    ]
    emit("".join(f"{visible(line)}\n" for line in lines))


def run_prune(path: str, until: str) -> None:
    _refuse_minutes("--until", until)
    try:
        moment = parse_when(until, int(time.time())).start
    except ValueError as mistake:
        raise UsageError(f"{mistake}.") from None
    with closing(store := _existing(path)):
        (recorder := _writer(store)).prune(moment)
    tell(f"removed {plural(recorder.pruned, 'request')}")


def run_repair(path: str, given: Mapping[str, Any]) -> None:
    paths, hints = given["paths"], options_from(given).hints
    list_inputs(paths)  # a mistyped path is an error before anything is changed
    _check_apart(path, paths)
    with closing(store := _existing(path)), closing(Progress("Reading", None)) as progress:
        _writer(store)
        outcome = repair(store, paths, hints, progress.advance)
    damage = (
        f"gave up {plural(outcome.files_given_up, 'damaged file')}" if outcome.files_given_up else "every file is whole"
    )
    tell(f"{damage}; added {plural(outcome.added, 'request')} from the logs")
    for notice in dict.fromkeys(outcome.notices):
        tell_notice(notice)


def _check_apart(store: str, paths: Sequence[str]) -> None:
    if any(_covers(os.path.realpath(pattern), Path(store).resolve()) for pattern in paths):
        raise UsageError("the store and the logs must be apart, or it would be read as one of them. Move --store.")


def _covers(pattern: str, store: Path) -> bool:
    homes = map(str, (store, *store.parents))
    return Path(pattern).is_relative_to(store) or any(
        home == pattern or (fnmatchcase(home, pattern) and ("**" in pattern or home.count("/") == pattern.count("/")))
        for home in homes
    )


def _existing(path: str) -> Store:
    if not (store := Store(path)).exists:
        raise InputError(f"{path}: there is no store here. Check the path.")
    return store


def _writer(store: Store) -> Recorder:
    if not (contents := store.begin_writing()):
        raise InputError(f"{store.path}: {why_not_written(store)}. Nothing was changed. A watch prunes with --retain.")
    return Recorder(store, contents)
